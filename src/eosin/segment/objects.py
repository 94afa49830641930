"""The objects of one image, true or found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Indices, Labels, Mask, Matrix
from eosin.core.shapes import Geometries, Shapes
from eosin.io.masks import paint
from eosin.io.tracing import trace
from eosin.segment.labels import areas, keep, resample_labels

Form: TypeAlias = Literal["masks", "boxes", "points"]

DOT_RADIUS = 2
"""Pixels. A point is drawn this large in a mask."""


@dataclass(frozen=True, eq=False)
class Objects:
    form: Form
    places: Labels | Geometries
    """A mask that is numbered from 1 without gaps, or else shapely's boxes or points."""
    shape: tuple[int, ...]
    """The image's rows and columns."""
    classes: np.ndarray | None = None
    """Each object's class, as text. None if they are all of one kind."""
    scores: Matrix | None = None

    @classmethod
    def of_mask(
        cls, labels: Labels, classes: np.ndarray | None = None, scores: Matrix | None = None
    ) -> Self:
        return cls("masks", labels, labels.shape, classes, scores)

    @classmethod
    def none(cls, form: Form, shape: tuple[int, ...]) -> Self:
        places = np.zeros(shape, np.int32) if form == "masks" else np.empty(0, object)
        return cls(form, places, shape, np.empty(0, object))

    def __len__(self) -> int:
        return int(self.places.max(initial=0)) if self.form == "masks" else len(self.places)

    def geometry(self) -> Geometries:
        return trace(self.mask()) if self.form == "masks" else np.asarray(self.places)

    def mask(self) -> Labels:
        """Boxes are filled, the smaller over the larger."""
        if self.form == "masks":
            return np.asarray(self.places)
        drawn = filled(self.geometry())
        order = np.argsort(-shapely.area(drawn), kind="stable")
        labels = paint(drawn[order], np.zeros(self.shape, np.int32))
        return np.asarray(np.append(0, order + 1).astype(np.int32)[labels])

    def shapes(self, kind: str = "") -> Shapes:
        """Labelled by class, or else as `kind`, and with their `score` if they have one."""
        scores = None if self.scores is None else pd.DataFrame({"score": self.scores})
        return Shapes.of(self.geometry(), kind if self.classes is None else self.classes, scores)

    def numbers_in(self, classes: Sequence[str]) -> Indices:
        """Each object's position among these classes, or -1."""
        known = {name: number for number, name in enumerate(classes)}
        names = [""] * len(self) if self.classes is None else self.classes
        return np.array([known.get(name, -1) for name in names], int)

    def diameters(self) -> Matrix:
        """In pixels, of discs of the same areas."""
        masks = self.form == "masks"
        return np.asarray(
            2 * np.sqrt((areas(self.mask())[1:] if masks else shapely.area(self.places)) / np.pi)
        )

    def take(self, wanted: Mask) -> Self:
        if self.form == "masks":
            return self._with(keep(self.mask(), np.append(False, wanted)), wanted)
        return self._with(self.places[wanted], wanted)

    def resized(self, shape: tuple[int, ...]) -> Self:
        """On the same image at another size. An object that is too small for it is lost."""
        if shape == self.shape:
            return self
        if self.form == "masks":
            labels, is_used = resample_labels(self.mask(), shape)
            return replace(self, places=labels, shape=shape).take(is_used[1:])
        scale = np.divide(shape, self.shape)[::-1]
        places = shapely.transform(self.geometry(), lambda points: points * scale)
        return replace(self, places=places, shape=shape)

    def as_form(self, form: Form) -> Self:
        """Outlines as their boxes, or either as their centres."""
        if form == self.form:
            return self
        geometry = self.geometry()
        if form == "points":
            return replace(self, form=form, places=shapely.centroid(geometry))
        # An outline joins the middles of its pixels' edges, so its bounds are theirs.
        return replace(self, form=form, places=shapely.box(*shapely.bounds(geometry).T))

    def _with(self, places: Labels | Geometries, rows: Mask) -> Self:
        classes, scores = (None if x is None else x[rows] for x in (self.classes, self.scores))
        return replace(self, places=places, classes=classes, scores=scores)


def filled(geometry: Geometries) -> Geometries:
    """With each point as a dot, so that all can be painted."""
    is_point = shapely.get_dimensions(geometry) == 0
    dots = geometry.copy()
    dots[is_point] = shapely.buffer(geometry[is_point], DOT_RADIUS, quad_segs=2)
    return dots
