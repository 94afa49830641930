"""Counts by class, per mm² of tissue, and in the densest 2 mm², in bounded memory."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Pixels
from eosin.core.shapes import Shapes
from eosin.core.units import to_mm2
from eosin.tiling.masking import tissue_mask
from eosin.tiling.rule import rescale
from eosin.tiling.tissue import OVERVIEW_MPP, Tissue

FIELD_MM2 = 2
"""About ten high-power fields, the area in which mitoses are counted."""
DENSEST = "densest_2mm2"
CORNERS = ["left", "top", "right", "bottom"]
COLUMNS = ["class", "count", "per_mm2", DENSEST, *CORNERS, "field_tissue_mm2"]
ALL = ""
"""The class of the row that counts every object."""
FEW = 5000
TINT = np.array([0.7, 1.3, 0.7])
"""The share of a grey pixel's optical density that each channel is given."""


def tissue_of_image(rgb: Pixels, mpp: float, is_grey: bool) -> Tissue:
    small = rescale(rgb, min(1, mpp / OVERVIEW_MPP))
    if is_grey:  # Tissue is known by its colour, so all that is dark is given some.
        glass = max(float(np.percentile(small, 95)), 230)
        levels = glass * (np.arange(256)[:, None] / glass).clip(max=1) ** TINT
        small = np.asarray(cv2.LUT(small, levels.astype(np.uint8)[:, None]))
    mask, pen = tissue_mask(small, max(mpp, OVERVIEW_MPP))
    step = rgb.shape[1] / small.shape[1], rgb.shape[0] / small.shape[0]
    return Tissue(mask, small, pen, step, mpp)


class Counts:
    """Add an input's objects in batches, then read the rest."""

    def __init__(
        self, classes: Sequence[str], size: tuple[int, int], tissue: Tissue | None
    ) -> None:
        """`size` is the input's width and height. With no scale there is no `tissue`."""
        self.classes, self.tissue = classes, tissue
        self.few: list[Shapes] | None = []
        """The objects themselves, unless there are too many to look at one by one."""
        self._counts: Counter[str] = Counter()
        self._hotspots = None
        if tissue and tissue.area_mm2 >= FIELD_MM2:
            from eosin.metrics.hotspots import Hotspots

            self._hotspots = Hotspots(size, FIELD_MM2 / to_mm2(1, tissue.mpp))

    @property
    def tissue_mm2(self) -> float | None:
        """None with no scale, or if there are objects where no tissue was recognised."""
        if self.tissue is None or (self._counts[ALL] and not self.tissue.area_mm2):
            return None
        return self.tissue.area_mm2

    def add(self, shapes: Shapes) -> None:
        for labels in [[ALL] * len(shapes), *([shapes.labels] if self.classes else [])]:
            self._counts.update(labels)
            if self._hotspots:
                self._hotspots.add(shapes.centres, labels)
        if self.few is not None and self._counts[ALL] <= FEW:
            self.few.append(shapes)
        else:
            self.few = None

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Of `COLUMNS`: all objects, then each class. What cannot be known is None."""
        return [dict.fromkeys(COLUMNS) | self._row(name) for name in (ALL, *self.classes)]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, dtype=object).replace({"class": {ALL: "(all)"}})

    def summary(self) -> dict[str, Any]:
        """For `predictions.csv`."""
        every, *each = self.rows
        return {
            "objects": every["count"],
            "tissue_mm2": self.tissue_mm2,
            "objects_per_mm2": every["per_mm2"],
            DENSEST: every[DENSEST],
            **{f"{key}_{row['class']}": row[key] for key in COLUMNS[1:4] for row in each},
        }

    def fields(self, kind: str) -> Shapes:
        """The densest field of each class, or of all objects, called `kind`, if there are none."""
        rows = [row for row in self.rows[bool(self.classes) :] if row[DENSEST]]
        return Shapes.of(
            [shapely.box(*(row[corner] for corner in CORNERS)) for row in rows],
            [row["class"] or kind for row in rows],
            pd.DataFrame(
                [(row[DENSEST], row["field_tissue_mm2"]) for row in rows],
                columns=["count", "tissue_mm2"],
            ),
        )

    def _row(self, name: str) -> dict[str, Any]:
        number = self._counts[name]
        row: dict[str, Any] = {"class": name, "count": number}
        if self.tissue_mm2:
            row["per_mm2"] = number / self.tissue_mm2
        if not (self._hotspots and self.tissue):
            return row
        if not number:
            return row | {DENSEST: 0}
        most, box = self._hotspots.densest(name)
        (left, top), (right, bottom) = np.rint(np.reshape(box, (2, 2)) / self.tissue.step).astype(
            int
        )
        share = float(self.tissue.mask[top:bottom, left:right].mean())
        place = {corner: round(at, 2) for corner, at in zip(CORNERS, box, strict=True)}
        return row | {DENSEST: most, **place, "field_tissue_mm2": FIELD_MM2 * share}
