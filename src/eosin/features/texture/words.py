"""A bag of visual words: keypoints counted by their nearest word in a learned vocabulary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import check_choice, check_range
from eosin.core.errors import EosinError
from eosin.core.steps import Extractor
from eosin.features.texture.planes import Plane, as_plane, blocks
from eosin.features.texture.summaries import shares

Detector = Literal["orb", "sift"]
LENGTHS = {"orb": 256, "sift": 128}
MOST_WORDS = 4096
LEARNING_KEYPOINTS = 20_000
HALO = 32
ORB_PIXELS_PER_KEYPOINT = 100


def learn_words(
    images: Sequence[ArrayLike], words: int = 100, detector: Detector = "orb"
) -> Matrix:
    """(words, descriptor length): k-means centres of a sample of the images' keypoints.

    With fewer different keypoints than `words`, each of them is a word.
    """
    check_range("words", words, 2, MOST_WORDS)
    check_choice("detector", detector, LENGTHS)
    rng = np.random.default_rng(0)
    kept = [np.empty((0, LENGTHS[detector]), np.float32)]
    for plane in map(as_plane, images):
        quota = -(-LEARNING_KEYPOINTS // (len(images) * len(list(blocks(plane)))))
        kept += [rng.permutation(found)[:quota] for found in _descriptors(plane, detector)]
    sample = np.unique(np.vstack(kept), axis=0)
    if len(sample) <= words:
        return sample
    from sklearn.cluster import KMeans

    means = KMeans(words, init="random", n_init=1, max_iter=20, random_state=0).fit(sample)
    return np.asarray(means.cluster_centers_, np.float32)


def bag_of_words(image: ArrayLike, vocabulary: ArrayLike) -> Matrix:
    """(1 + words,): keypoints per 10,000 pixels, then the share of them nearest to each word.

    The shares are NaN without keypoints. `vocabulary` comes from `learn_words`.
    """
    plane, words = as_plane(image), np.asarray(vocabulary, np.float32)
    detectors = [name for name, length in LENGTHS.items() if words.shape[1:] == (length,)]
    if not detectors:
        raise EosinError(f"The vocabulary has shape {words.shape}. Make it with learn_words.")
    counts, keypoints = np.zeros(len(words)), 0
    for found in _descriptors(plane, detectors[0]):
        keypoints += len(found)
        if len(words):
            nearest = (np.vecdot(words, words) - 2 * found @ words.T).argmin(axis=1)
            counts += np.bincount(nearest, minlength=len(words))
    return np.array([1e4 * keypoints / plane.size, *shares(counts)])


def _descriptors(plane: Plane, detector: str) -> Iterator[Matrix]:
    """(keypoints, descriptor length) for each block that has any."""
    for window, inner in blocks(plane, HALO):
        block = plane[window]
        mask = np.zeros_like(block)
        mask[inner] = 1
        if detector == "orb":
            # ORB passes over a wide border, which would be all of a small patch.
            block, mask = np.pad(block, HALO, "symmetric"), np.pad(mask, HALO)
            most = 1 + int(mask.sum()) // ORB_PIXELS_PER_KEYPOINT
            finder: Any = cv2.ORB.create(most, nlevels=4, fastThreshold=10)
        else:
            finder = cv2.SIFT.create()
        _, found = finder.detectAndCompute(block, mask * 255)
        if found is not None:
            yield (np.unpackbits(found, axis=1) if detector == "orb" else found).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Words(Extractor):
    detector: Detector = "orb"
    words: int = 100

    def __post_init__(self) -> None:
        self.require(2 <= self.words <= MOST_WORDS, f"words must be from 2 to {MOST_WORDS:,}")

    @property
    def learns(self) -> bool:
        return True

    def fit(self, sample: Sequence[Pixels]) -> Self:
        return self.with_state(vocabulary=learn_words(sample, self.words, self.detector))

    def columns(self) -> list[str]:
        words = (f"{self.detector}_word{number + 1}" for number in range(self.words))
        return [f"{self.detector}_keypoint_density", *words]

    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        self.require("vocabulary" in self.state, "the words must first be learned, by training")
        values = np.full((len(images), 1 + self.words), np.nan, np.float32)
        for row, rgb in zip(values, images, strict=True):
            bag = bag_of_words(rgb, self.state["vocabulary"])
            row[: len(bag)] = bag
        return values
