"""Objects of any kind, from a classifier of pixels that is trained on masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, Self

import cv2
import numpy as np

from eosin.core.arrays import Indices, Labels, Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.units import MPP_RANGE
from eosin.runtime.parallel import parallel_map
from eosin.segment.base import Example, Score, Segmenter
from eosin.segment.glands import Glands
from eosin.segment.nuclei import Nuclei
from eosin.segment.staining import DARKNESS, blueness, blur, disc, estimate_staining, nuclear_stain

OUTSIDE, RIM, CORE = range(3)
SIGMAS = (0.7, 1.5, 3.0, 6.0, 12.0)
"""In pixels."""
MARGIN = 60
RADIUS = 24
"""Larger objects are shrunk to this many pixels, so that the filters span them."""
LARGEST_NUCLEUS_UM = 10
"""As a radius."""
TRAINING_PIXELS, HIDDEN, EPOCHS = 100_000, 32, 10
BAND_PIXELS = 400_000
MOST_TUNED_ON = 8


@dataclass(frozen=True, kw_only=True)
class PixelClassifier(Segmenter):
    """A perceptron over a bank of filters tells cores, rims and background; cores take the rims."""

    finds: Literal["auto", "nucleus", "gland", "object"] = "auto"
    """Training turns 'auto' into 'nucleus' or 'object', by size."""
    radius_um: float = 4.0
    """Of a typical object. Training measures it, and coarsens `mpp` to suit."""
    threshold: float = 0.5
    """The least probability of being in an object."""
    core: float = 0.5
    """The least probability of a core. Higher parts more touching objects."""
    guided: bool = True
    """Whether objects of the untrained segmenter, where the pixels agree, serve as cores."""
    least_share: float = 0.1
    """The least area, as a share of a typical object's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.radius_um > 0, "radius_um must be above 0")
        self.require(self.least_share >= 0, "least_share must be 0 or more")
        holds = 0 < self.threshold < 1 and 0 < self.core < 1
        self.require(holds, "threshold and core must be between 0 and 1")

    @property
    def kind(self) -> str:
        return "object" if self.finds == "auto" else self.finds

    @property
    def largest_um(self) -> float:
        return 9 * self.radius_um

    @property
    def context_um(self) -> float:
        return MARGIN * self.mpp + (self._guide.context_um if self._guide else 0)

    @property
    def needs_training(self) -> bool:
        return "hidden" not in self.state

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {
            "guided": (True, False),
            "core": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8),
            "threshold": (0.3, 0.4, 0.5, 0.6),
            "least_share": (0.05, 0.1, 0.2, 0.3),
        }

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        return self._guide.adapt(rgb) if self._guide else {"staining": estimate_staining(rgb)}

    @property
    def _guide(self) -> Segmenter | None:
        """Its outlines are among the filters: they know of shape, which pixels alone do not."""
        if not 0.4 <= self.mpp <= 4:
            return None
        return (Nuclei if self.kind == "nucleus" else Glands)(mpp=self.mpp)

    def fit(self, examples: Sequence[Example], score: Score) -> Self:
        step = self._sized(examples)
        small = [step.shrink(example) for example in examples]
        each = 1 + TRAINING_PIXELS // len(small)
        values, classes = zip(
            *parallel_map(lambda one: step._sample(one, each), small), strict=True
        )
        step = step.with_state(**_train(np.vstack(values), np.concatenate(classes)))
        few = small[:: 1 + (len(small) - 1) // MOST_TUNED_ON]
        known = list(parallel_map(lambda one: (one.truth, step._classify(one.rgb)), few))
        return step.tuned(known, lambda trial, one: score(one[0], trial._objects(*one[1])))

    def outline(self, rgb: Pixels) -> Labels:
        return self._objects(*self._classify(rgb))

    def _classify(self, rgb: Pixels) -> tuple[Matrix, Labels]:
        """(class, row, column) probabilities, and the guide's objects."""
        if self.needs_training:
            raise EosinError(
                "The pixel classifier learns from masks. Run: eosin train DATA -o RUN --recipe "
                "pixel-classifier"
            )
        state, guess, bands = self.state, self._guess(rgb), []
        for values in self._filtered(rgb, guess):
            hidden = state["hidden"] @ values.reshape(len(values), -1) + state["hidden_bias"]
            scores = state["output"] @ np.maximum(hidden, 0, out=hidden) + state["output_bias"]
            odds = np.exp(scores - scores.max(axis=0))
            bands.append((odds / odds.sum(axis=0)).reshape(-1, *values.shape[1:]))
        return np.concatenate(bands, axis=1), guess

    def _objects(self, probabilities: Matrix, guess: Labels) -> Labels:
        from eosin.segment.labels import components, fill_holes, flood, keep, means, tidy

        radius = self.radius_um / self.mpp
        area = np.pi * radius**2
        outside, core = (blur(probabilities[kind], radius / 10) for kind in (OUTSIDE, CORE))
        mask = fill_holes(1 - outside > self.threshold, area / 2)
        agreed = keep(guess, self.guided & (means(guess, 1 - outside) > self.threshold)) * mask
        own = components((core > self.core) & mask & (agreed == 0))
        own = tidy(own, self.least_share * area * (1 if self.guided else 0.25))
        cores = np.where(own > 0, own + agreed.max(), agreed)
        return tidy(flood(-core, cores, mask), self.least_share * area)

    def _sized(self, examples: Sequence[Example]) -> Self:
        areas = [
            np.unique(one.truth[one.truth > 0], return_counts=True)[1] * one.mpp**2
            for one in examples
        ]
        if not sum(map(len, areas)):
            raise EosinError("No training mask holds an object. Check the masks.")
        radius = float(np.sqrt(np.median(np.concatenate(areas)) / np.pi))
        finds = self.finds
        if finds == "auto":
            finds = "nucleus" if radius <= LARGEST_NUCLEUS_UM else "object"
        mpp = max(self.mpp, round(radius / RADIUS, 2), min(one.mpp for one in examples))
        return replace(self, finds=finds, radius_um=round(radius, 2), mpp=min(mpp, MPP_RANGE[1]))

    def _sample(self, example: Example, most: int) -> tuple[Matrix, Indices]:
        """Some pixels' filter values, and their classes."""
        rgb, truth = example.rgb, example.truth
        is_rim = _rims(truth, max(1, self.radius_um / self.mpp / 6))
        classes = np.where(truth > 0, np.where(is_rim, RIM, CORE), OUTSIDE).ravel()
        # Borders decide the outcome, and where objects are few a plain sample would miss them.
        weights = 1.0 + is_rim.ravel() + (classes != OUTSIDE) * 0.1 / max(0.001, (truth > 0).mean())
        chosen = np.random.default_rng(0).choice(
            truth.size, min(most, truth.size), p=weights / weights.sum()
        )
        chosen, start, rows = np.sort(chosen), 0, []
        for values in self._filtered(rgb, self._guess(rgb)):
            flat = values.reshape(len(values), -1)
            first, last = np.searchsorted(chosen, [start, start + flat.shape[1]])
            rows.append(flat[:, chosen[first:last] - start].T)
            start += flat.shape[1]
        return np.vstack(rows), classes[chosen]

    def _guess(self, rgb: Pixels) -> Labels:
        if not self._guide:
            return np.zeros(rgb.shape[:2], np.int32)
        return replace(self._guide, state=self.state if "staining" in self.state else {}).outline(
            rgb
        )

    def _filtered(self, rgb: Pixels, guess: Labels) -> Iterator[Matrix]:
        """(filter, row, column) for one band of rows after another, to bound the memory."""
        staining = self.state["staining"] if "staining" in self.state else estimate_staining(rgb)
        rows = max(128, BAND_PIXELS // rgb.shape[1])
        for top in range(0, len(rgb), rows):
            above = min(top, MARGIN)
            band = slice(top - above, top + rows + MARGIN)
            planes = chain(_filters(rgb[band], staining), _hints(guess[band]))
            yield np.array([plane[above : above + rows] for plane in planes])


def _rims(labels: Labels, radius: float) -> Mask:
    """Both sides of every border."""
    return np.asarray(
        cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, disc(radius)) > 0
    )


def _hints(guess: Labels) -> Iterator[Matrix]:
    for mask in (guess > 0, _rims(guess, 1)):
        yield from (blur(mask.astype(np.float32), sigma) for sigma in SIGMAS[:4])


def _filters(rgb: Pixels, staining: Matrix) -> Iterator[Matrix]:
    """At each scale: colour, texture, and the slope and curvatures of the nuclear stain."""
    stain = nuclear_stain(rgb, staining)
    green, blue = DARKNESS[rgb[..., 1]], DARKNESS[rgb[..., 2]]
    hue = blueness(rgb, 0)
    grain, mottling = (np.abs(plane - blur(plane, 2)) for plane in (stain, hue))
    for sigma in SIGMAS:
        yield from (blur(plane, sigma) for plane in (green, blue, hue, grain, mottling))
        smooth = blur(stain, sigma)
        x, y, xx, yy, xy = (
            cv2.Sobel(smooth, -1, *order) for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
        )
        yield from (smooth, np.sqrt(x * x + y * y), xx + yy, np.sqrt((xx - yy) ** 2 + 4 * xy * xy))


def _train(values: Matrix, classes: Indices) -> dict[str, Matrix]:
    """Each layer as (outputs, inputs) weights and a column of biases."""
    from sklearn.neural_network import MLPClassifier

    centre, spread = values.mean(axis=0), values.std(axis=0) + 1e-4
    values, rng = (values - centre) / spread, np.random.default_rng(0)
    network = MLPClassifier(
        (HIDDEN,), batch_size=min(256, len(values)), learning_rate_init=0.003, random_state=0
    )
    for _ in range(EPOCHS):
        rows = rng.integers(len(values), size=TRAINING_PIXELS)
        network.partial_fit(values[rows], classes[rows], classes=[OUTSIDE, RIM, CORE])
    (hidden, output), (hidden_bias, output_bias) = network.coefs_, network.intercepts_
    return {
        "hidden": hidden.T / spread,
        "hidden_bias": (hidden_bias - centre / spread @ hidden)[:, None],
        "output": output.T,
        "output_bias": output_bias[:, None],
    }
