"""The squares that a segmenter or detector learns from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from eosin.core.arrays import Indices, Matrix, Pixels
from eosin.deep.objects.finder import Finder, Marked
from eosin.runtime.cache import fingerprint

EPOCH_PIXELS, EPOCH_PASSES, LEAST_BATCHES = 32_000_000, 5, 12
"""An epoch is so many passes over the images, within these bounds on its time."""
WATCHED_CROPS = 32
ZOOM, STRETCH = 1.3, 1.15
"""The most by which a crop is enlarged or shrunk, and lengthened."""
UPRIGHT_SHARE = 0.4
"""These crops are only flipped and turned, so the network also sees pixels as sharp as they are."""
BLURRED_SHARE = 0.15
ON_OBJECT, ON_MISTAKE = 0.3, 0.3
"""The shares of crops that are laid on an object, and on a false find where some are known."""


@dataclass(frozen=True, eq=False)
class Cut:
    """Where one crop comes from."""

    image: int
    matrix: Matrix
    """(2, 3): from (x, y, 1) in the image to (x, y) in the crop, both counting pixel centres."""
    side: int

    def warp(self, array: NDArray[Any], smooth: bool = True) -> NDArray[Any]:
        """Beyond its edges the image is mirrored."""
        flags = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST
        size = (self.side, self.side)
        return cv2.warpAffine(array, self.matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)


class Crops:
    """Squares from anywhere in the examples, with more of them on rare classes and on mistakes."""

    def __init__(
        self, step: Finder, examples: Sequence[Marked], mistakes: Matrix | None = None
    ) -> None:
        """`mistakes` has a row of image, x and y for each false find."""
        self.step, self.examples = step, examples
        self.mistakes = np.empty((0, 3)) if mistakes is None else mistakes
        self.sizes = np.array([example.rgb.shape[1::-1] for example in examples])
        self._pixels = np.cumsum(self.sizes.prod(axis=1))
        self.objects = np.vstack([_places(*pair) for pair in enumerate(examples)])
        self.classes = np.concatenate([step.numbers_of(example.truth) for example in examples])
        self._weights = np.cumsum(1 / np.bincount(self.classes + 1)[self.classes + 1])

    @property
    def per_epoch(self) -> int:
        pixels = min(EPOCH_PIXELS, EPOCH_PASSES * int(self._pixels[-1]))
        return max(LEAST_BATCHES * self.step.batch, pixels // self.step.crop**2)

    @property
    def are_rare(self) -> bool:
        """Whether a square taken at random would seldom hold an object."""
        covered = len(self.objects) * (self.step.crop + self.step.diameter) ** 2
        return bool(covered < self._pixels[-1] / 2)

    def identity(self) -> str:
        digests = [fingerprint(example.rgb, example.truth.mask()) for example in self.examples]
        return fingerprint(self.step, digests, self.objects, self.classes, self.mistakes)

    def class_weights(self) -> Matrix:
        """Halfway to giving each class the same total weight. An object's mean weight is 1."""
        counts = np.bincount(self.classes + 1, minlength=1 + len(self.step.classes))[1:].clip(1)
        return np.asarray(counts**-0.5 * counts.sum() / max(1, np.sqrt(counts).sum()))

    def cut(self, rng: np.random.Generator, augment: bool, turn: bool = True) -> Cut:
        """Without `turn`, crops keep their sides parallel to the image's, as boxes need."""
        side, linear = self.step.crop, np.eye(2)
        is_upright = not augment or rng.random() < UPRIGHT_SHARE
        if augment:
            linear = rng.permutation(linear) * rng.choice([-1, 1], 2)
        if not is_upright:
            angle = rng.uniform(0, math.tau) * turn
            cosine, sine = math.cos(angle), math.sin(angle)
            zooms = ZOOM ** rng.uniform(-1, 1) * STRETCH ** rng.uniform(-1, 1, 2)
            linear = np.diag(zooms) @ [[cosine, -sine], [sine, cosine]] @ linear
        image, centre = self._place(rng)
        # A crop may overhang a little, or the image's edges would seldom be seen.
        size = self.sizes[image]
        inset = np.minimum(size / 2, 0.4 * side)
        offset = (side - 1) / 2 - linear @ centre.clip(inset, size - inset)
        return Cut(image, np.column_stack([linear, np.rint(offset)]), side)

    def pixels(self, cut: Cut, rng: np.random.Generator, augment: bool) -> Pixels:
        rgb = cut.warp(self.examples[cut.image].rgb)
        if augment and rng.random() < BLURRED_SHARE:
            return np.asarray(cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.2)))
        return rgb

    def sample(self, number: int) -> list[Pixels]:
        """Unchanged squares, the same each time, such as int8 takes its ranges from."""
        rng = np.random.default_rng(0)
        return [self.pixels(self.cut(rng, False), rng, False) for _ in range(number)]

    def _place(self, rng: np.random.Generator) -> tuple[int, Matrix]:
        draw = rng.random()
        if draw < ON_OBJECT and len(self.objects):
            place = self.objects[_drawn(self._weights, rng)]
        elif draw > 1 - ON_MISTAKE and len(self.mistakes):
            place = self.mistakes[rng.integers(len(self.mistakes))]
        else:
            image = _drawn(self._pixels, rng)
            return image, rng.random(2) * self.sizes[image]
        return int(place[0]), place[1:] + rng.uniform(-0.4, 0.4, 2) * self.step.crop


def _drawn(cumulative: Matrix | Indices, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative, rng.random() * cumulative[-1]))


def _places(image: int, example: Marked) -> Matrix:
    centres = shapely.get_coordinates(shapely.centroid(example.truth.geometry()))
    return np.column_stack([np.full(len(centres), image), centres])
