"""The step that outlines objects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from eosin.core.arrays import Labels, Matrix, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError
from eosin.core.steps import Step
from eosin.core.units import ASK_FOR_MPP, check_mpp, zoom
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.tiling.rule import rescale

if TYPE_CHECKING:
    import pandas as pd

    from eosin.segment.objects import Form, Objects

Score: TypeAlias = Callable[[Labels, Labels], float]
"""Of (truth, found); higher is better."""
Case = TypeVar("Case")

POINT_RADIUS_UM, POINT_RADIUS_PIXELS = 3.0, 6.0
LEAST_GAIN = 0.002
"""A setting moves from its default only for a mean score this much higher."""


class Example(NamedTuple):
    rgb: Pixels
    truth: Labels
    mpp: float
    scores: dict[str, float] | None = None
    """Where `fit` remembers each trial, for callers that fit on one example many times."""


@dataclass(frozen=True, kw_only=True)
class Segmenter(Step, ABC):
    mpp: float = 0.5
    """The scale it works at. Pixels that come at this scale are not resampled."""

    learns_from: ClassVar[tuple[str, ...]] = ("masks",)

    def __post_init__(self) -> None:
        check_mpp(self.mpp, "The segmenter's mpp")

    @property
    @abstractmethod
    def kind(self) -> str:
        """What it finds: 'nucleus', 'gland' or 'object'."""

    @property
    @abstractmethod
    def largest_um(self) -> float:
        """The length of the largest object that must stay whole across tiles."""

    @property
    @abstractmethod
    def context_um(self) -> float:
        """How far beyond an object the pixels that decide its outline lie."""

    @property
    def needs_training(self) -> bool:
        """Whether `segment` refuses until `fit` has been called."""
        return False

    @property
    def needs_scale(self) -> bool:
        """Whether it works in microns. If not, its measurements are in pixels."""
        return True

    @property
    def point_radius(self) -> float:
        """How near a true point a find must be, in microns or else pixels."""
        return POINT_RADIUS_UM if self.needs_scale else POINT_RADIUS_PIXELS

    @property
    def gives(self) -> "Form":
        return "masks"

    @property
    def gives_scores(self) -> bool:
        return False

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that it tells apart, if any."""
        return ()

    @property
    def masks(self) -> str:
        """What the values in its training masks stand for: 'objects' or 'classes'."""
        return "objects"

    @property
    def parts_objects(self) -> bool:
        """Whether it tells touching objects apart. If not, it is judged by its pixels."""
        return True

    @property
    def stride(self) -> int:
        """Tiles that start a multiple of this many pixels apart see an object alike."""
        return 1

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        """The options that `fit` tunes, each with the values to try."""
        return {}

    def lenient(self) -> tuple[Self, float]:
        """For curves: a copy that also gives doubtful objects, and the least score of the rest."""
        return self, -np.inf

    def for_slide(self, tissue: Pixels) -> Self:
        """A copy that treats all tiles of a slide alike, given a mosaic of it at `self.mpp`."""
        return replace(self, state={**self.state, **self.adapt(tissue)})

    def segment(self, rgb: Pixels, mpp: float | None) -> Labels:
        """The objects of an image of any size and scale, numbered from 1, in its own shape."""
        from eosin.segment.labels import resize_labels

        return resize_labels(self.outline(self.to_scale(rgb, mpp)), rgb.shape[:2])

    def find(self, rgb: Pixels) -> "Objects":
        """The objects of an image at the working scale, with their classes and scores if any."""
        from eosin.segment.labels import areas, keep
        from eosin.segment.objects import Objects

        labels = self.outline(rgb)
        is_used = areas(labels) > 0
        return Objects.of_mask(labels if is_used[1:].all() else keep(labels, is_used))

    def confidence(self, measured: "pd.DataFrame") -> Matrix:
        """For rows of `measure`: higher is surer. Only the order has a meaning."""
        return measured["score" if "score" in measured else "area_um2"].to_numpy(float)

    def fit(self, examples: Sequence[Example], score: Score) -> Self:
        """A copy with the best of `choices`, found one option at a time."""

        def score_one(step: Self, one: Example) -> float:
            known = {} if one.scores is None else one.scores
            if repr(step) not in known:
                known[repr(step)] = score(one.truth, step.outline(one.rgb))
            return known[repr(step)]

        return self.tuned([self.shrink(example) for example in examples], score_one)

    def tuned(self, cases: Sequence[Case], score: Callable[[Self, Case], float]) -> Self:
        def mean_score(step: Self) -> float:
            return float(np.nan_to_num(list(parallel_map(partial(score, step), cases))).mean())

        return self.best_by(mean_score)

    def best_by(self, score: Callable[[Self], float]) -> Self:
        best, highest = self, score(self)
        trials = [(key, value) for key, values in self.choices.items() for value in values]
        for key, value in track(trials, "Tuning the settings", len(trials)):
            if value != getattr(best, key):
                trial = replace(best, **{key: value})
                if (reached := score(trial)) > highest + LEAST_GAIN:
                    best, highest = trial, reached
        return best

    def scale_of(self, mpp: float | None, shape: tuple[int, ...]) -> float:
        """An image's scale in the units of `self.mpp`, given what its file or the user says."""
        if mpp is None:
            raise EosinError(f"Finding each {self.kind} needs the pixel size. {ASK_FOR_MPP}")
        check_mpp(mpp)
        return mpp

    def to_scale(self, rgb: Pixels, mpp: float | None) -> Pixels:
        rgb = as_pixels(rgb)
        return rescale(rgb, zoom(self.scale_of(mpp, rgb.shape), self.mpp))

    def shrink(self, example: Example) -> Example:
        """The example at the working scale."""
        from eosin.segment.labels import resize_labels

        rgb = self.to_scale(example.rgb, example.mpp)
        return Example(rgb, resize_labels(example.truth, rgb.shape[:2]), self.mpp, example.scores)

    @abstractmethod
    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        """All that is not decided locally, as arrays for `state`; one is called 'staining'."""

    def adapted(self, rgb: Pixels) -> Mapping[str, Any]:
        """The state, with the staining of the slide if that is known, or else of this image."""
        return (self if "staining" in self.state else self.for_slide(rgb)).state

    @abstractmethod
    def outline(self, rgb: Pixels) -> Labels:
        """`segment` for an image at the working scale."""
