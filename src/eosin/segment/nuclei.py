"""What all ways of finding nuclei share, and the default one."""

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from eosin.core.arrays import Indices, Labels, Matrix, Pixels
from eosin.segment.base import Segmenter
from eosin.segment.staining import (
    blueness,
    blur,
    centre_and_spread,
    disc,
    estimate_staining,
    nuclear_stain,
    peaks,
)

if TYPE_CHECKING:
    import pandas as pd

SEEDS = {0.3: 0.55, 0.45: 0.55, 0.65: 0.0, 0.94: 0.0, 1.375: 0.0}
"""Radii as multiples of `radius_um`, each with the least stain: only large nuclei are hollow."""
LEAST_BLOB = 0.03
MERIT = (1, 0.45, 0.1, -0.55)
"""Of a contour's edge strength, how squarely the edge faces out, its stain and its unevenness."""
CLEAR_MERIT = 0.52
USUAL = (0.72, 0.65)
"""The median size and merit of clear contours in most tissue."""


class _Candidates(NamedTuple):
    stain: Matrix
    seeds: Indices
    corners: Matrix
    size: Matrix
    """The radius, as a multiple of `radius_um`."""
    merit: Matrix

    def typical(self) -> Matrix:
        """As `USUAL`, for this tissue. A few contours move it little."""
        clear = np.column_stack([self.size, self.merit])[self.merit > CLEAR_MERIT]
        return np.asarray(np.median(np.vstack([clear, [USUAL] * 10]), axis=0))


@dataclass(frozen=True, kw_only=True)
class NucleusSegmenter(Segmenter, ABC):
    radius_um: float = 4.0
    """Of a typical nucleus."""
    min_area_um2: float = 4.0

    kind = "nucleus"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 <= self.radius_um / self.mpp <= 50, "radius_um must span 1 to 50 pixels")
        self.require(self.min_area_um2 >= 0, "min_area_um2 must be 0 or more")

    @property
    def largest_um(self) -> float:
        return 9 * self.radius_um

    @property
    def context_um(self) -> float:
        return 6 * self.radius_um

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        radii = [um for um in (2.5, 3.0, 4.0, 5.0, 6.5) if 1 <= um / self.mpp <= 50]
        return {"radius_um": radii, "min_area_um2": (2.0, 3.0, 4.0, 8.0, 14.0)}

    def confidence(self, measured: "pd.DataFrame") -> Matrix:
        size = np.sqrt(super().confidence(measured).clip(max=np.pi * self.radius_um**2))
        return np.asarray(size * measured["haematoxylin_mean_od"] * measured["solidity"])

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        return {"staining": estimate_staining(rgb)}

    def of_nuclear_size(self, labels: Labels) -> Labels:
        from eosin.segment.labels import tidy

        most = np.pi * (self.largest_um / self.mpp / 2) ** 2
        return tidy(labels, self.min_area_um2 / self.mpp**2, most)


@dataclass(frozen=True, kw_only=True)
class Nuclei(NucleusSegmenter):
    """Fits a contour round every dark blob, and keeps the best of those that overlap."""

    min_area_um2: float = 3.0
    threshold: float = 0.44
    """The least merit of a contour. Lower finds fainter nuclei, and more that are not nuclei."""
    overlap: float = 0.15
    """The share of a nucleus that better ones may hide."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 <= self.overlap < 1, "overlap must be from 0 to below 1")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        own = {"threshold": (0.32, 0.36, 0.4, 0.44, 0.48, 0.52, 0.56), "overlap": (0.08, 0.15, 0.3)}
        return {**own, **super().choices}

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        colours = self._colours(rgb)
        return {**colours, "typical": self._candidates(rgb, colours).typical()}

    def outline(self, rgb: Pixels) -> Labels:
        from eosin.segment.labels import means
        from eosin.segment.painting import paint

        # Without a slide's state, one set of contours serves to adapt and to outline.
        found = self._candidates(rgb, self.state or self._colours(rgb))
        size, clear_merit = self.state["typical"] if self.state else found.typical()
        # Among large nuclei a small contour is a nucleolus; among faint ones less is asked.
        merit = (
            found.merit
            - 0.05 * (size - USUAL[0]) / found.size
            - 0.08 * np.abs(np.log(found.size / size))
            - 0.4 * (clear_merit - USUAL[1])
        )
        best = np.argsort(-merit, kind="stable")[: (merit >= self.threshold).sum()]
        height, width = found.stain.shape
        labels = self.of_nuclear_size(
            paint(found.corners[best], found.seeds[best], height, width, self.overlap)
        )
        # A smooth contour cuts corners: take the pixels beside it that are nearly as dark.
        beside = cv2.dilate(labels.astype(np.float32), disc(1)).astype(np.int32)
        least = (0.75 * means(labels, found.stain)).astype(np.float32)
        return np.where((labels == 0) & (found.stain > least.take(beside)), beside, labels)

    def _colours(self, rgb: Pixels) -> dict[str, Any]:
        sparse = np.ascontiguousarray(rgb[::2, ::2])
        return {**super().adapt(rgb), "hue": centre_and_spread(sparse, blueness(sparse, 0.5))}

    def _candidates(self, rgb: Pixels, colours: Mapping[str, Any]) -> _Candidates:
        from eosin.segment.contours import fit_contours

        stain = nuclear_stain(rgb, colours["staining"], cytoplasm_at=0.175)
        stain += (stain - blur(stain, 0.6 / self.mpp)) / 2  # Sharpens thin gaps between nuclei.
        sizes = [share * self.radius_um / self.mpp for share in SEEDS]
        found = [_blobs(stain, r, least) for r, least in zip(sizes, SEEDS.values(), strict=True)]
        seeds, radii = np.vstack(found), np.repeat(sizes, [len(blobs) for blobs in found])
        reach = round(self.context_um / self.mpp)
        # Mirrored, a nucleus that the image's edge cuts is still a closed shape.
        padded = np.pad(stain, reach, "symmetric")
        corners, verdicts = fit_contours(padded, reach, seeds, radii, float(self.mpp))
        closed = verdicts[:, 4] > 0
        seeds, corners, verdicts = seeds[closed], corners[closed], verdicts[closed]
        size = verdicts[:, 4] / self.radius_um

        inner = 0.6 * corners[:, ::3] + 0.4 * corners[:, ::6].mean(axis=1, keepdims=True)
        x, y = (
            (np.rint(inner).astype(int) + seeds[:, None]).clip(0, np.array(stain.shape[::-1]) - 1).T
        )
        usual_hue, hue_spread = colours["hue"]
        hue = (blueness(rgb, 0.5 / self.mpp)[y, x].mean(axis=0) - usual_hue) / hue_spread
        merit = verdicts[:, :4] @ MERIT - 0.175 / size + 0.1 * np.tanh(hue / 2)
        return _Candidates(stain, seeds, corners, size, merit)


def _blobs(stain: Matrix, radius: float, least: float) -> Indices:
    """The (x, y) centres of dark spots of about this radius."""
    y, x = peaks(blur(stain, 0.37 * radius) - blur(stain, 0.6 * radius), LEAST_BLOB)
    return np.column_stack([x, y]).compress(stain[y, x] > least, axis=0)
