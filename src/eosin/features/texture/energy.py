"""How strongly a plane responds to small separable filters: wavelets, and Laws's masks."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Matrix
from eosin.core.checks import check_choice, check_range
from eosin.features.texture.planes import Plane, as_plane, blocks, convolve
from eosin.features.texture.step import Texture
from eosin.features.texture.summaries import magnitude_sums, mean_and_sd

Family = Literal["haar", "db2"]
LOW_PASS = {
    "haar": np.ones(2) / np.sqrt(2),
    "db2": (np.array([1, 3, 3, 1]) + np.sqrt(3) * np.array([1, 1, -1, -1])) / np.sqrt(32),
}
BANDS = ("horizontal", "vertical", "diagonal")
VECTORS = {
    "level": np.array([1, 4, 6, 4, 1], np.float32),
    "edge": np.array([-1, -2, 0, 2, 1], np.float32),
    "spot": np.array([-1, 0, 2, 0, -1], np.float32),
    "wave": np.array([-1, 2, 0, -2, 1], np.float32),
    "ripple": np.array([1, -4, 6, -4, 1], np.float32),
}
MASKS = tuple(combinations_with_replacement(VECTORS, 2))[1:]
"""Level by level is left out: it measures brightness."""


def wavelets(image: ArrayLike, depth: int = 4, family: Family = "haar") -> Matrix:
    """(depth, 3 `BANDS`, 2): the mean and standard deviation of each band's absolute details.

    The transform is orthonormal, finest level first. Only coefficients that lie wholly within the
    plane are used, and a level that has none is NaN.
    """
    _check(depth, family)
    low = LOW_PASS[family]
    high = low[::-1] * (-1) ** np.arange(len(low))
    smooth: Plane | Matrix = as_plane(image)
    sums = np.zeros((depth, 3, 3))
    for totals in sums:
        height, width = (max(0, (side - len(low)) // 2 + 1) for side in smooth.shape)
        finer, smooth = smooth, np.empty((height, width), np.float32)
        for (rows, columns), _ in blocks(smooth):
            source = tuple(slice(2 * s.start, 2 * s.stop + len(low) - 2) for s in (rows, columns))
            block = finer[source].astype(np.float32)
            kept = tuple(slice(len(low) // 2, side - len(low) // 2 + 1, 2) for side in block.shape)
            smooth[rows, columns], *details = (
                convolve(block, down, across)[kept]
                for across, down in product((low, high), repeat=2)
            )
            totals += [magnitude_sums(np.ascontiguousarray(band)) for band in details]
    return mean_and_sd(sums)


def _check(depth: int, family: str) -> None:
    check_range("depth", depth, 1, 12)
    check_choice("family", family, LOW_PASS)


def laws(image: ArrayLike) -> Matrix:
    """(14 `MASKS`, 2): the mean and standard deviation of the absolute response to each mask.

    The masks are Laws's (1980) 5 × 5. Each is pooled with its transpose, over the pixels where it
    lies wholly within the plane.
    """
    plane, sums = as_plane(image), np.zeros((len(MASKS), 3))
    for window, inner in blocks(plane, 2, margin=2):
        block = plane[window].astype(np.float32)
        for totals, mask in zip(sums, MASKS, strict=True):
            for down, across in {mask, mask[::-1]}:
                totals += magnitude_sums(convolve(block, VECTORS[down], VECTORS[across])[inner])
    return mean_and_sd(sums)


@dataclass(frozen=True, kw_only=True)
class Wavelets(Texture):
    depth: int = 4
    family: Family = "haar"

    def check(self) -> None:
        _check(self.depth, self.family)

    def measures(self) -> list[str]:
        parts = product(range(1, self.depth + 1), BANDS, ("mean", "sd"))
        return [f"{self.family}_level{level}_{band}_{kind}" for level, band, kind in parts]

    def measure(self, plane: Plane) -> Matrix:
        return wavelets(plane, self.depth, self.family)


@dataclass(frozen=True, kw_only=True)
class Laws(Texture):
    def measures(self) -> list[str]:
        return [f"{first}_{second}_{kind}" for first, second in MASKS for kind in ("mean", "sd")]

    def measure(self, plane: Plane) -> Matrix:
        return laws(plane)
