"""Where a slide has tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from eosin.core.arrays import Indices, Mask, Pixels
from eosin.core.units import to_mm2
from eosin.io.slide import Slide
from eosin.tiling.masking import tissue_mask

OVERVIEW_MPP = 8.0
OVERVIEW_PIXELS = 12_000_000


@dataclass(frozen=True, eq=False)
class Tissue:
    mask: Mask
    """Over the whole slide, at low resolution."""
    overview: Pixels
    """The picture that it was found in, of the same size."""
    pen: Mask
    step: tuple[float, float]
    """Level-0 pixels per pixel, across and down."""
    mpp: float
    """Of level 0."""

    @property
    def area_mm2(self) -> float:
        return to_mm2(np.count_nonzero(self.mask) * self.step[0] * self.step[1], self.mpp)

    def choose(self, xs: Indices, ys: Indices, side: int, least: float) -> Mask:
        """(ys, xs): which squares of a grid hold over `least` tissue, or a fragment's middle."""
        mask = self.mask.view(np.uint8)
        sums = cv2.integral(mask)
        (left, right), (top, bottom) = (
            _edges(starts, side, step) for starts, step in zip((xs, ys), self.step, strict=True)
        )
        x0, x1 = left.clip(0, mask.shape[1]), right.clip(0, mask.shape[1])
        y0, y1 = top.clip(0, mask.shape[0]), bottom.clip(0, mask.shape[0])
        held = sums[np.ix_(y1, x1)] - sums[np.ix_(y0, x1)] - sums[np.ix_(y1, x0)]
        shares = (held + sums[np.ix_(y0, x0)]) / np.outer(bottom - top, right - left)
        keep: Mask = shares > least
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
            rows = slice(np.searchsorted(bottom, y, "right"), np.searchsorted(top, y + height))
            columns = slice(np.searchsorted(right, x, "right"), np.searchsorted(left, x + width))
            if (near := shares[rows, columns]).size:
                keep[rows, columns][np.unravel_index(near.argmax(), near.shape)] = True
        return keep


def _edges(starts: Indices, side: int, step: float) -> tuple[Indices, Indices]:
    first = np.rint(starts / step).astype(np.intp)
    return first, np.maximum(first + 1, np.rint((starts + side) / step).astype(np.intp))


def find_tissue(slide: Slide, most_pixels: int = OVERVIEW_PIXELS) -> Tissue:
    """Where a slide has tissue and where pen marks, found on a small overview.

    Damaged parts count as tissue, so that their tiles are tried and reported.
    """
    mpp = slide.require_mpp()
    downsample = max(1, OVERVIEW_MPP / mpp, (slide.width * slide.height / most_pixels) ** 0.5)
    rgb, damaged = slide.overview(downsample)
    mask, pen = tissue_mask(rgb, mpp * downsample)
    step = slide.width / rgb.shape[1], slide.height / rgb.shape[0]
    return Tissue(mask | damaged, rgb, pen, step, mpp)
