"""Segmenters whose network draws maps: regions, touching objects, and points."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from eosin.core.arrays import Labels, Matrix, Pixels
from eosin.deep.objects.finder import CALIBRATION_CROPS, CONTEXT_STRIDES, WEIGHTS, Finder, Marked
from eosin.runtime.inference import Run, network_of
from eosin.segment import maps
from eosin.segment.labels import areas, components, fill_holes
from eosin.segment.objects import Form, Objects
from eosin.tiling.windows import apply_in_windows

WINDOW = 2048
SMALL_OBJECT = 40
"""Pixels across. Smaller objects gain nothing from the encoder's last stage."""
SLIVER = 0.1
"""As a share of a typical area. A smaller piece of one class takes the class that it touches."""
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)
CELL_MPP, CELL_PIXELS = 0.5, 14.0
"""Points have no size, so they are taken to be cells."""


@dataclass(frozen=True, kw_only=True)
class Mapper(Finder, ABC):
    """The maps are logits: of being an object, any of the step's own, then one for each class."""

    decoder: Literal["unet", "fcn"] = "unet"

    planes: ClassVar[int] = 1

    @property
    def stride(self) -> int:
        return 16 if self.diameter < SMALL_OBJECT else 32

    def suited(self, scale: float, diameters: Matrix) -> Self:
        step = super().suited(scale, diameters)
        crop = step.crop or (128 if step.diameter < SMALL_OBJECT else 192)
        return replace(step, crop=-(-crop // step.stride) * step.stride)

    def learn(
        self, examples: Sequence[Marked], watched: Sequence[Marked], seed: int, workers: int | None
    ) -> Self:
        from eosin.deep.checkpoint import pack
        from eosin.deep.export import export
        from eosin.deep.objects.map_training import train_mapper

        network, curves, crops = train_mapper(self, examples, watched, seed, workers)
        sample = crops.sample(CALIBRATION_CROPS)
        graph = export(network, np.stack(sample[:3]), self.source, self.stride)
        learned = {"graph": graph, "curves": curves, WEIGHTS: pack(network)}
        return self.holding(learned, "graph", sample, examples, workers)

    def look(self, rgb: Pixels) -> Matrix:
        return self.look_with(network_of(self.state["graph"]), rgb)

    def look_with(self, network: Run, rgb: Pixels) -> Matrix:
        return apply_in_windows(network, rgb, WINDOW, CONTEXT_STRIDES * self.stride, self.stride)

    @abstractmethod
    def targets(self, truth: Objects) -> tuple[Pixels, Pixels]:
        """(row, column, 3) of presence, depth and crowding; and each pixel's class, from 1."""

    def _class_map(self, truth: Objects, labels: Labels) -> Pixels:
        return np.asarray(np.append(0, self.numbers_of(truth) + 1).astype(np.uint8)[labels])


@dataclass(frozen=True, kw_only=True)
class Regions(Mapper):
    """Each connected piece of a class is one object."""

    least_share: float = 0.05
    """The least area, as a share of a typical object's."""
    sure: float = 0.0
    """The least mean probability of an object's pixels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(self.least_share >= 0, "least_share must be 0 or more")
        self.require(0 <= self.sure < 1, "sure must be from 0 to below 1")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {
            "threshold": THRESHOLDS,
            "least_share": (0.02, 0.05, 0.1, 0.2),
            "sure": (0.0, 0.7, 0.8, 0.9),
        }

    @property
    def parts_objects(self) -> bool:
        return False

    @property
    def _least_area(self) -> float:
        # Dice would not notice if a whole class of small objects were dropped.
        across = self.diameter if self.parts_objects else self.smallest or self.diameter
        return self.least_share * np.pi * across**2 / 4

    def targets(self, truth: Objects) -> tuple[Pixels, Pixels]:
        planes = np.zeros((*truth.shape, 3), np.uint8)
        planes[truth.mask() > 0, 0] = 255
        return planes, self._class_map(truth, truth.mask())

    def decide(self, seen: Matrix) -> Objects:
        labels = self._labels(seen, seen[0] > maps.logit(self.threshold))
        means = maps.mean_maps(labels, seen)
        classes = self.names_of(means[:, self.planes :].argmax(axis=1)) if self.classes else None
        wanted = (areas(labels)[1:] >= max(1, self._least_area)) & (means[:, 0] >= self.sure)
        return Objects.of_mask(labels, classes, means[:, 0]).take(wanted)

    def _labels(self, seen: Matrix, mask: Any) -> Labels:
        if not self.classes:
            return components(mask)
        sliver = SLIVER * np.pi * (self.smallest or self.diameter) ** 2 / 4
        return maps.pieces_of(mask * (1 + seen[1:].argmax(axis=0).astype(np.int32)), sliver)


@dataclass(frozen=True, kw_only=True)
class Instances(Regions):
    """A second map gives each pixel's depth in its object, and a watershed parts its necks."""

    neck: float = 0.6
    """The deepest neck that parts two objects, as a share of their depth. Higher parts more."""

    planes = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.neck < 1, "neck must be between 0 and 1")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {"neck": (0.4, 0.5, 0.6, 0.7, 0.8), **super().choices}

    @property
    def parts_objects(self) -> bool:
        return True

    def targets(self, truth: Objects) -> tuple[Pixels, Pixels]:
        planes, classes = super().targets(truth)
        planes[..., 1], planes[..., 2] = maps.depths(truth.mask()), maps.crowding(truth.mask())
        return planes, classes

    def _labels(self, seen: Matrix, mask: Any) -> Labels:
        mask = fill_holes(mask, self._least_area)
        return maps.basins(mask, seen[1], self.neck)


@dataclass(frozen=True, kw_only=True)
class Points(Mapper):
    """Each peak of a heat map is a cell's centre."""

    threshold: float = 0.4
    apart: int = 4
    """Pixels. A peak is the highest point within this distance."""

    learns_from = ("points", "boxes", "masks")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(1 <= self.apart <= 50, "apart must be from 1 to 50")

    @property
    def gives(self) -> Form:
        return "points"

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {"threshold": [n / 40 for n in range(6, 33)], "apart": (3, 4, 5, 6, 8, 12)}

    def suited(self, scale: float, diameters: Matrix) -> Self:
        mpp = self.mpp or (max(scale, CELL_MPP) if self.needs_scale else scale)
        return super(Points, replace(self, mpp=mpp)).suited(scale, np.array([CELL_PIXELS * mpp]))

    def targets(self, truth: Objects) -> tuple[Pixels, Pixels]:
        planes = np.zeros((*truth.shape, 3), np.uint8)
        planes[..., 0], owners = maps.heat(truth.shapes().centres, truth.shape)
        return planes, self._class_map(truth, owners)

    def decide(self, seen: Matrix) -> Objects:
        import shapely

        centres, values = maps.summits(seen, self.threshold, self.apart)
        classes = self.names_of(values[:, 1:].argmax(axis=1)) if self.classes else None
        return Objects("points", shapely.points(centres), seen.shape[1:], classes, values[:, 0])
