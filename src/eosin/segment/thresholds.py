"""Nuclei by thresholds and clusters: decide which pixels are nuclear, then part the clumps."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from eosin.core.arrays import Labels, Mask, Matrix, Pixels
from eosin.segment.nuclei import NucleusSegmenter
from eosin.segment.staining import DARKNESS, blur, nuclear_stain, opened, sample_tissue, slope

FAINTEST = 0.36
"""No nucleus has less stain. Without this floor, Otsu's method would split bare cytoplasm too."""


@dataclass(frozen=True, kw_only=True)
class Thresholded(NucleusSegmenter, ABC):
    """A method that starts from a level of stain: Otsu's, unless `level` says otherwise."""

    strictness: float = 1.0
    """Multiplies the level. Higher gives fewer and smaller nuclei."""
    smoothing_um: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.strictness > 0, "strictness must be above 0")
        self.require(0 <= self.smoothing_um <= 20, "smoothing_um must be from 0 to 20")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        own = {"strictness": (0.8, 0.9, 1.0, 1.1, 1.25), "smoothing_um": (0.25, 0.5, 1.0)}
        return {**own, **super().choices}

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        state = super().adapt(rgb)
        stain = sample_tissue(rgb, self.stain(rgb, state))
        level = self.level(stain) if np.ptp(stain) > 0.05 else 0
        return {**state, "level": np.array([max(level, FAINTEST)])}

    def level(self, stain: Matrix) -> float:
        """From a sample of the tissue's nuclear stain."""
        from skimage.filters import threshold_otsu

        return float(threshold_otsu(stain))

    def stain(self, rgb: Pixels, state: Mapping[str, Any]) -> Matrix:
        return blur(nuclear_stain(rgb, state["staining"]), self.smoothing_um / self.mpp)

    def outline(self, rgb: Pixels) -> Labels:
        state = self.adapted(rgb)
        level = float(state["level"][0]) * self.strictness
        return self.of_nuclear_size(self.detect(self.stain(rgb, state), level))

    @abstractmethod
    def detect(self, stain: Matrix, level: float) -> Labels: ...

    def part(self, mask: Mask, stain: Matrix) -> Labels:
        """Split touching nuclei at their necks, and along pale lines."""
        from eosin.segment.labels import depth, fill_holes, split

        radius = self.radius_um / self.mpp
        mask = fill_holes(mask, radius**2)
        mask = opened(mask.astype(np.float32), radius / 6) > 0
        height = blur(np.minimum(depth(mask) / radius, 2) + 0.5 * stain, radius / 6)
        return split(mask, height, radius / 2)


@dataclass(frozen=True, kw_only=True)
class Otsu(Thresholded):
    def detect(self, stain: Matrix, level: float) -> Labels:
        return self.part(stain > level, stain)


@dataclass(frozen=True, kw_only=True)
class MultiOtsu(Otsu):
    """Of several levels of stain, the darkest are nuclei."""

    strictness: float = 0.8
    levels: int = 3
    nuclear_levels: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        holds = 1 <= self.nuclear_levels < self.levels <= 5
        self.require(holds, "levels must be 2 to 5, and nuclear_levels from 1 to one fewer")

    def level(self, stain: Matrix) -> float:
        from skimage.filters import threshold_multiotsu

        counts, edges = np.histogram(stain, 64)
        if np.count_nonzero(counts) < self.levels:
            return super().level(stain)
        cuts = threshold_multiotsu(classes=self.levels, hist=(counts, edges[1:]))
        return float(cuts[-self.nuclear_levels])


@dataclass(frozen=True, kw_only=True)
class MeanShift(Otsu):
    """Flattens each region to the mode of its colour (Comaniciu and Meer) before the threshold."""

    colour_radius: float = 20.0
    """In 8-bit levels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 <= self.colour_radius <= 255, "colour_radius must be from 1 to 255")

    def outline(self, rgb: Pixels) -> Labels:
        reach = max(1, round(self.radius_um / self.mpp / 2))
        modes = cv2.pyrMeanShiftFiltering(
            np.ascontiguousarray(rgb), reach, self.colour_radius, maxLevel=0
        )
        step = self if "staining" in self.state else self.for_slide(rgb)
        return Otsu.outline(step, np.asarray(modes))


@dataclass(frozen=True, kw_only=True)
class KMeans(Otsu):
    """Clusters the colours. The cluster with the most nuclear stain is the nuclei."""

    strictness: float = 0.9
    clusters: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(2 <= self.clusters <= 12, "clusters must be 2 to 12")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {"clusters": (2, 3, 4, 5), **super().choices}

    def adapt(self, rgb: Pixels) -> dict[str, Any]:
        from scipy.cluster.vq import kmeans

        state = super().adapt(rgb)
        colours = sample_tissue(rgb, self._colours(rgb, self.stain(rgb, state)))
        ranked = colours[colours[:, 0].argsort(kind="stable")]
        start = ranked[((np.arange(self.clusters) + 0.5) / self.clusters * len(ranked)).astype(int)]
        centres = kmeans(colours, start, thresh=1e-4)[0]
        return {**state, "centres": centres[centres[:, 0].argsort()]}

    def outline(self, rgb: Pixels) -> Labels:
        from scipy.cluster.vq import vq

        state = self.adapted(rgb)
        stain = self.stain(rgb, state)
        colours = self._colours(rgb, stain / self.strictness).reshape(-1, 3)
        cluster = vq(colours, state["centres"])[0].reshape(stain.shape)
        mask = (cluster == len(state["centres"]) - 1) & (stain > FAINTEST)
        return self.of_nuclear_size(self.part(mask, stain))

    def _colours(self, rgb: Pixels, stain: Matrix) -> Matrix:
        return np.dstack([stain, blur(DARKNESS[rgb[..., 1:]], self.smoothing_um / self.mpp)])


@dataclass(frozen=True, kw_only=True)
class MSER(Thresholded):
    """Maximally stable extremal regions (Matas et al.); of nested ones, the best shaped is kept."""

    def detect(self, stain: Matrix, level: float) -> Labels:
        area = np.pi * (self.radius_um / self.mpp) ** 2
        detector = cv2.MSER.create(2, max(5, int(area / 12)), max(6, int(4 * area)), 1.0, 0.0)
        detector.setPass2Only(True)  # Bright regions only.
        # OpenCV leaves out the outermost pixels.
        grey = np.pad((stain * 100).clip(0, 255).astype(np.uint8), 1)
        steepness, ranked = slope(stain), []
        for points in detector.detectRegions(grey)[0]:
            x, y = np.asarray(points).T - 1
            inside = stain[y, x]
            if inside.mean() > level:
                # 1 for a filled ellipse, and less for a clump.
                dx, dy = x - x.mean(), y - y.mean()
                spread = np.sqrt(max((dx @ dx) * (dy @ dy) - (dx @ dy) ** 2, 0)) / len(x)
                fullness = min(1, len(x) / (4 * np.pi * spread + 1e-6))
                edge = steepness[y, x][inside < inside.min() + 0.1].mean()
                ranked.append((fullness**8 * edge * len(x) ** 0.5, y, x))
        labels = np.zeros(stain.shape, np.int32)
        for number, (_, y, x) in enumerate(sorted(ranked, key=lambda region: -region[0]), 1):
            if not labels[y, x].any():
                labels[y, x] = number
        return labels
