"""Nuclei that spread from seeds at the centres of dark blobs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from eosin.core.arrays import Labels, Matrix
from eosin.segment.staining import blur, peaks, slope
from eosin.segment.thresholds import Thresholded

LEAST_BLOB = 0.05
SIGMAS = (0.35, 0.5, 0.7)
"""As multiples of the nucleus's radius."""


@dataclass(frozen=True, kw_only=True)
class Watershed(Thresholded):
    """Seeds and the pale background flood the stain's gradient, and meet at the steepest edge."""

    blobs: Literal["log", "dog"] = "log"
    """The Laplacian of a Gaussian, or the difference of two."""

    def detect(self, stain: Matrix, level: float) -> Labels:
        from eosin.segment.labels import flood

        response = self.response(stain)
        seeds = self.seeds(stain, response, level)
        markers = np.where(stain < 0.85 * level, 1, 0)
        # A seed takes the top of its blob with it, or it would stop at the chromatin's own edges.
        basins = flood(-response, seeds, (response > 0) & (stain > level))
        tops = np.append(0, response[seeds > 0]).take(basins)
        markers = np.where((basins > 0) & (response > 0.5 * tops), basins + 1, markers)
        markers[(response < 0) & (markers == 0) & (stain < level)] = 1
        return (flood(slope(stain), markers) - 1).clip(0)

    def response(self, stain: Matrix) -> Matrix:
        """The most that any size of blob answers, on one scale for all sizes."""

        def at(sigma: float) -> Matrix:
            if self.blobs == "log":
                return np.asarray(cv2.Laplacian(blur(stain, sigma), -1)) * -(sigma**2)
            return (blur(stain, sigma / 1.26) - blur(stain, sigma * 1.26)) / 0.46

        return np.asarray(np.max([at(s * self.radius_um / self.mpp) for s in SIGMAS], axis=0))

    def seeds(self, stain: Matrix, response: Matrix, level: float) -> Labels:
        """Single pixels, numbered in reading order."""
        rows, columns = peaks(response * (stain > level), LEAST_BLOB, self.radius_um / self.mpp / 2)
        seeds = np.zeros(stain.shape, np.int32)
        seeds[rows, columns] = np.arange(len(rows)) + 1
        return seeds


@dataclass(frozen=True, kw_only=True)
class RegionGrowing(Watershed):
    """Each seed takes its darkest neighbours first, for as long as they resemble it."""

    tolerance: float = 0.4
    """How much paler than its seed a pixel may be, as a share of the seed's stain."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.tolerance < 1, "tolerance must be between 0 and 1")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {"tolerance": (0.25, 0.33, 0.4, 0.5), **super().choices}

    def detect(self, stain: Matrix, level: float) -> Labels:
        from eosin.segment.labels import flood, keep, nearest, tidy

        seeds = self.seeds(stain, self.response(stain), level)
        radius = self.radius_um / self.mpp
        near = nearest(seeds)[1] < 2 * radius
        grown = flood(-blur(stain, radius / 5), seeds, near & (stain > 0.8 * level))
        least = np.append(0, blur(stain, radius / 5)[seeds > 0]) * (1 - self.tolerance)
        pieces = tidy(grown * (stain >= least.take(grown)), 0)
        return keep(pieces, np.bincount(pieces[seeds > 0], minlength=pieces.max() + 1) > 0)
