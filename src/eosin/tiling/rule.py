"""The scale and tile size that a model works at."""

from dataclasses import dataclass

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.core.steps import Step
from eosin.core.units import check_mpp, scaled, zoom
from eosin.io.images import MAX_PIXELS, resize


def rescale(rgb: Pixels, factor: float) -> Pixels:
    height, width = (scaled(side, factor) for side in rgb.shape[:2])
    if height * width > MAX_PIXELS:
        raise EosinError(f"enlarged {factor:.3g} times it would be too large. Check --mpp.")
    return resize(rgb, width, height)


@dataclass(frozen=True, kw_only=True)
class Tiling(Step):
    size: int | None = None
    """The side of a slide's tiles in pixels. Training sets it to that of a typical image."""
    mpp: float | None = None
    """Microns per pixel. Training sets it to the images' own, if that is known."""

    def __post_init__(self) -> None:
        self.require(self.size is None or 1 <= self.size <= 10_000, "size must be 1 to 10,000")
        check_mpp(self.mpp)

    def to_scale(self, rgb: Pixels, mpp: float | None) -> Pixels:
        """An image of `mpp` at this scale. If either is unknown, the image is used as it is."""
        if mpp is None or self.mpp is None:
            return rgb
        return rescale(rgb, zoom(mpp, self.mpp))
