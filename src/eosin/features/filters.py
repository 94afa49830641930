"""The recipe steps that change an image before it is described: colour, then enhancement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from eosin import stain
from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.core.steps import Filter
from eosin.io.images import read_image
from eosin.stain.defects import FLAGS
from eosin.stain.density import Part
from eosin.stain.enhance import window_variance

FIXED, LEARNED, STORED = "fixed", "learned", "stored"


@dataclass(frozen=True, kw_only=True)
class Normalization(Filter):
    method: Literal["macenko", "vahadane", "khan", "reinhard", "quantile", "hsd"] = "macenko"
    target: str = FIXED
    """'fixed', 'learned' from each fold's training images, or the path of an image."""

    @property
    def learns(self) -> bool:
        return self.target == LEARNED

    def prepare(self, sample: Sequence[Pixels]) -> Self:
        if self.target in (FIXED, LEARNED, STORED):
            return self
        try:
            profile = stain.target_profile(read_image(self.target), self.method)
        except EosinError as error:
            raise EosinError(
                f"The target of '{self.name}' is '{FIXED}', '{LEARNED}' or an image. {error}"
            ) from error
        # The path may name a patient, so it stays out of the model file.
        return replace(self, target=STORED).with_state(target=profile)

    def fit(self, sample: Sequence[Pixels]) -> Self:
        return self.with_state(target=stain.typical_profile(sample, self.method))

    def for_slide(self, tissue: Pixels) -> Self:
        source = stain.measure(tissue, self.method)
        flags = np.array([FLAGS.index(flag) for flag in source.flags], int)
        own = {"source": source.profile, "glass": source.glass, "flags": flags}
        return self.with_state(**{**self.state, **own})

    def _source(self, rgb: Pixels) -> "stain.Staining":
        if "source" not in self.state:
            return stain.measure(rgb, self.method)
        flags = tuple(FLAGS[number] for number in self.state["flags"])
        return stain.Staining(self.method, self.state["source"], self.state["glass"], flags)

    def flags(self, rgb: Pixels) -> tuple[str, ...]:
        return self._source(rgb).flags

    def apply(self, rgb: Pixels) -> Pixels:
        if self.target == FIXED:
            return stain.transfer(rgb, self._source(rgb), stain.target_profile(None, self.method))
        self.require("target" in self.state, "the target must first be set, by training")
        return stain.transfer(rgb, self._source(rgb), self.state["target"])


@dataclass(frozen=True, kw_only=True)
class Deconvolution(Filter):
    show: Part = "haematoxylin"
    stains: Literal["ruifrok", "macenko", "vahadane"] = "ruifrok"
    """The usual pair, or how each image's own are estimated."""

    def for_slide(self, tissue: Pixels) -> Self:
        return self.with_state(stains=stain.estimate_stains(tissue, self.stains))

    def apply(self, rgb: Pixels) -> Pixels:
        stains = self.state.get("stains", stain.HE)
        if not self.state and self.stains != "ruifrok":
            stains = stain.estimate_stains(rgb, self.stains)
        return stain.deconvolve(rgb, self.show, stains)


@dataclass(frozen=True, kw_only=True)
class Enhancement(Filter):
    def __post_init__(self) -> None:
        with self.checking():
            self.apply(np.zeros((1, 1, 3), np.uint8))


@dataclass(frozen=True, kw_only=True)
class Clahe(Enhancement):
    limit: float = 2.0
    grid: int = 8

    def apply(self, rgb: Pixels) -> Pixels:
        return stain.clahe(rgb, self.limit, self.grid)


@dataclass(frozen=True, kw_only=True)
class Unsharp(Enhancement):
    sigma: float = 1.0
    amount: float = 1.0

    def apply(self, rgb: Pixels) -> Pixels:
        return stain.unsharp(rgb, self.sigma, self.amount)


@dataclass(frozen=True, kw_only=True)
class Wiener(Enhancement):
    size: int = 3
    noise: float | None = None

    def for_slide(self, tissue: Pixels) -> Self:
        if self.noise is not None:
            return self
        return replace(self, noise=window_variance(tissue, self.size))

    def apply(self, rgb: Pixels) -> Pixels:
        return stain.wiener(rgb, self.size, self.noise)
