"""The kinds of step that a recipe is made of.

A step is a frozen dataclass. Its own fields are its options, which are JSON values, and it checks
them in `__post_init__`. Fitting returns a copy whose `state` holds what was learned, as numeric
arrays and ONNX graphs. Options and state are all that a model file stores, so a fitted step must
work from them alone, with no library that is slow to import. Steps are called from many threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.samples import LabelledImages, Samples


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str = ""
    """Its row in the catalog."""
    state: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def options(self) -> dict[str, Any]:
        own = (item.name for item in fields(self) if item.name not in ("name", "state"))
        return {name: getattr(self, name) for name in own}

    def with_state(self, **learned: ArrayLike | bytes) -> Self:
        """A copy that holds `learned`: bytes are an ONNX graph, anything else becomes an array."""
        state = {
            key: value if isinstance(value, bytes) else np.asarray(value)
            for key, value in learned.items()
        }
        return replace(self, state=state)

    def require(self, holds: bool, rule: str) -> None:
        """Refuse an option, as in `self.require(self.k > 0, "k must be 1 or more")`."""
        if not holds:
            raise EosinError(f"In the step '{self.name or type(self).__name__}', {rule}.")

    @contextmanager
    def checking(self) -> Iterator[None]:
        """Name this step in the refusal of a function that checks its own options."""
        try:
            yield
        except EosinError as error:
            self.require(False, str(error).removesuffix("."))


@dataclass(frozen=True, kw_only=True)
class ImageStep(Step):
    """A step that reads pixels."""

    @property
    def learns(self) -> bool:
        """Whether `fit` depends on the cohort. If not, the step runs once and is cached."""
        return False

    def prepare(self, sample: Sequence[Pixels]) -> Self:
        """Set up once, before the folds: load weights, suit the image size. Must not learn."""
        return self

    def fit(self, sample: Sequence[Pixels]) -> Self:
        """Learn from a sample of one fold's training images. Called only if `learns`."""
        return self


@dataclass(frozen=True, kw_only=True)
class Filter(ImageStep, ABC):
    """Colour normalisation or enhancement."""

    def for_slide(self, tissue: Pixels) -> Self:
        """A copy that treats every tile of one slide alike, given a mosaic of its tissue."""
        return self

    def flags(self, rgb: Pixels) -> tuple[str, ...]:
        """Why `apply` leaves this image unchanged, if it does."""
        return ()

    @abstractmethod
    def apply(self, rgb: Pixels) -> Pixels: ...


@dataclass(frozen=True, kw_only=True)
class Augmentation(Step, ABC):
    @abstractmethod
    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels: ...


@dataclass(frozen=True, kw_only=True)
class Extractor(ImageStep, ABC):
    needs_scale: ClassVar[bool] = False

    @abstractmethod
    def columns(self) -> list[str]:
        """Readable names, one per feature. Called after `prepare`."""

    def using(self, segmenters: Sequence[Any]) -> Self:
        """A copy that finds its objects with these trained segmenters, if it finds any."""
        return self

    def emphasis(self) -> Matrix:
        """The spread that each column should have once it is standardised."""
        return np.ones(len(self.columns()), np.float32)

    @abstractmethod
    def extract(self, images: Sequence[Pixels], mpp: float | None) -> Matrix:
        """(images, columns), on one thread, for images of any sizes. NaN means missing."""


@dataclass(frozen=True, kw_only=True)
class Trainable(Extractor, ABC):
    """An extractor that learns from labels. It has no columns until it is trained."""

    @property
    def learns(self) -> bool:
        return True

    @abstractmethod
    def train(self, images: LabelledImages) -> tuple[Self, Mask]:
        """The trained step, and the rows that it learned: whole groups are spared, to calibrate."""


@dataclass(frozen=True, kw_only=True)
class Transform(Step, ABC):
    """Scaling or selection of features."""

    @abstractmethod
    def fit(self, samples: Samples) -> Self: ...

    @abstractmethod
    def apply(self, values: Matrix) -> Matrix: ...


@dataclass(frozen=True, kw_only=True)
class Resampler(Step, ABC):
    """Weights, drops or adds training rows. It plays no part in prediction."""

    @abstractmethod
    def resample(self, samples: Samples) -> Samples: ...


@dataclass(frozen=True, kw_only=True)
class Classifier(Step, ABC):
    @abstractmethod
    def fit(self, samples: Samples) -> Self: ...

    @abstractmethod
    def scores(self, values: Matrix) -> Matrix:
        """(rows, classes), finite: margins or log probabilities, which are calibrated later."""

    def check(self, classes: tuple[str, ...]) -> None:
        """Refuse, before any work, options that do not suit the cohort's classes."""

    def settled(self) -> Self:
        """This fitted step with its search, if it has one, fixed at the result. For refits."""
        return self
