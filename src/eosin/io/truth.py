"""An image with its true objects: masks, points, boxes or annotations."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Indices, Pixels
from eosin.core.errors import count
from eosin.core.shapes import Shapes
from eosin.io.annotations import read_annotations, stated_size
from eosin.io.coco import is_coco, read_coco
from eosin.io.fields import are_boxes, side_by_side, without_fields
from eosin.io.images import UnreadableImage
from eosin.io.marks import MARK_SUFFIXES, read_marks
from eosin.io.masks import MASK_SUFFIXES, name_values, number_objects, paint, read_values
from eosin.io.slide import LARGEST_PHOTOGRAPH, Slide, open_slide

MOST_NUCLEUS_UM2 = 1000
STRAY_SHARE = 0.1
OVERHANG = 2
"""Pixels. Tools that count from 1 put a box this far past the edge."""


@dataclass(frozen=True, eq=False)
class Case:
    rgb: Pixels
    mpp: float | None
    truth: Indices | Shapes
    """A mask of the image's size, or else points or boxes."""
    form: Literal["masks", "points", "boxes"]
    is_partial: bool = False
    """Whether only marked fields are annotated. They lie side by side in `rgb`, on white."""
    classes: np.ndarray | None = None
    """Each object's class as text, from its annotation or from `types/`; '' if it has none."""
    values: np.ndarray | None = None
    """Each object's value in its mask, as text. That may be its class too."""
    doubts: tuple[str, ...] = ()
    """What was wrong with a truth that can still be used."""

    @property
    def places(self) -> Any:
        """The mask, or the geometries."""
        return self.truth.geometry if isinstance(self.truth, Shapes) else self.truth

    @property
    def is_empty(self) -> bool:
        return not (len(self.truth) if isinstance(self.truth, Shapes) else self.truth.any())


def read_case(
    image: Path, truth: Path, mpp: float | None, kind: str = "object", types: Path | None = None
) -> Case:
    """Where some annotations are classed as `kind`, such as 'gland', only those are true."""
    slide = open_slide(image, mpp)
    scale, size = slide.mpp, (slide.width, slide.height)
    if truth.suffix.lower() in MASK_SUFFIXES:
        mask, values = number_objects(_read_fitting(truth, slide))
        largest = np.bincount(mask.ravel())[1:].max(initial=0)
        is_huge = 2 * largest > mask.size and largest * (scale or 0) ** 2 > MOST_NUCLEUS_UM2
        if kind == "nucleus" and is_huge:
            raise UnreadableImage(
                image,
                f"one nucleus in {truth.name} covers most of it. If the mask is black on white, "
                "invert it.",
            )
        classes = None if types is None else _commonest(mask, _read_fitting(types, slide))
        rgb = slide.read((0, 0, *size))
        return Case(rgb, scale, mask, "masks", classes=classes, values=name_values(values))

    read = read_marks if truth.suffix.lower() in MARK_SUFFIXES else read_annotations
    shapes, crowds = (
        read_coco(truth, image, size) if is_coco(truth) else (read(truth), np.empty(0, object))
    )
    shapes, doubts = _on_image(shapes, slide, truth)
    shapes, fields = without_fields(shapes, kind)
    is_area = shapes.areas > 0
    # The objects of a crowd are not marked, so they can be neither learned nor scored.
    hidden = shapely.union_all(crowds) - shapely.union_all(shapes.geometry) if len(crowds) else None
    if len(fields):
        fields = shapely.difference(fields, hidden) if hidden else fields
        rgb, shapes = side_by_side(slide, shapes, fields[~shapely.is_empty(fields)])
    elif size[0] * size[1] <= LARGEST_PHOTOGRAPH:
        rgb = slide.read((0, 0, *size))
        if hidden:
            covered = paint(Shapes.of([hidden]).geometry, np.zeros(rgb.shape[:2], np.int32))
            rgb = np.where(covered[..., None], np.uint8(255), rgb)
    else:
        raise UnreadableImage(
            image,
            f"it is too large to be annotated whole. In {truth.name}, draw a region round each "
            "area in which every object is marked, and class it as ROI.",
        )

    def case(objects: Indices | Shapes, form: Any, named: Shapes) -> Case:
        classes = np.array(named.labels, object) if any(named.labels) else None
        return Case(rgb, scale, objects, form, bool(len(fields)), classes, doubts=doubts)

    if is_area.sum() < len(is_area) / 2:
        points = shapes.take(shapes.areas == 0)
        return case(points, "points", points)
    shapes = shapes.take(shapes.areas > 0)
    if len(shapes) and are_boxes(shapes).all() and truth.parent.name.casefold() != "masks":
        return case(shapes, "boxes", shapes)
    shapes = shapes.take(np.argsort(-shapes.areas, kind="stable"))
    mask = paint(shapes.geometry, np.zeros(rgb.shape[:2], np.int32))
    is_seen = np.bincount(mask.ravel(), minlength=len(shapes) + 1)[1:] > 0
    numbers = np.append(0, np.cumsum(is_seen)).astype(np.int32)
    return case(numbers[mask], "masks", shapes.take(is_seen))


def _read_fitting(path: Path, slide: Slide) -> Indices:
    values = read_values(path)
    if values.shape != (slide.height, slide.width):
        raise UnreadableImage(
            slide.path,
            f"it is {slide.width} by {slide.height} pixels, and its mask "
            f"{Path(path.parent.name, path.name)} is {values.shape[1]} by {values.shape[0]}. "
            "Export both at one size.",
        )
    return values


def _commonest(mask: Indices, types: Indices) -> np.ndarray:
    """The type that most of each object's pixels have, of those that have one."""
    typed = (mask > 0) & (types != 0)
    pairs = pd.DataFrame({"object": mask[typed], "type": types[typed]}).value_counts()
    commonest = pairs.reset_index().drop_duplicates("object").set_index("object")["type"]
    return name_values(commonest.reindex(range(1, mask.max() + 1), fill_value=0).to_numpy())


def _on_image(shapes: Shapes, slide: Slide, truth: Path) -> tuple[Shapes, tuple[str, ...]]:
    """The part of each shape that is on the image, and a sentence if any lay beyond it."""
    if (drawn := stated_size(truth)) and drawn != (slide.width, slide.height):
        raise UnreadableImage(
            slide.path,
            f"it is {slide.width} by {slide.height} pixels, and {truth.name} was drawn on one of "
            f"{drawn[0]} by {drawn[1]}. Export both at one size.",
        )
    if len(shapes) and 0 < shapes.boxes.max() <= 1 < min(slide.width, slide.height):
        raise UnreadableImage(
            slide.path, f"the positions in {truth.name} are all from 0 to 1. Give them in pixels."
        )
    if truth.suffix.lower() == ".xml" and any(slide.origin):  # ASAP counts from the glass.
        shapes = shapes.moved(offset=(-slide.origin[0], -slide.origin[1]))
    frame = shapely.box(0, 0, slide.width, slide.height)
    inside = shapely.intersects(shapes.geometry, frame) & ~(
        (shapes.areas > 0) & shapely.touches(shapes.geometry, frame)
    )
    if (~inside).sum() > STRAY_SHARE * len(shapes):
        raise UnreadableImage(
            slide.path,
            f"{(~inside).sum():,} of the {len(shapes):,} objects in {truth.name} lie outside its "
            f"{slide.width} by {slide.height} pixels. Give their positions in its own pixels.",
        )
    is_box, geometry = are_boxes(shapes) & (shapes.areas > 0), shapes.geometry.copy()
    overhangs = inside & is_box & ~shapely.within(geometry, shapely.buffer(frame, OVERHANG))
    geometry[inside & is_box] = shapely.envelope(
        shapely.intersection(geometry[inside & is_box], frame)
    )
    doubts = tuple(
        f"{truth.name} has {count(int(rows.sum()), noun)} {where} its image, {fate}."
        for rows, noun, where, fate in (
            (~inside, "object", "outside", "left out"),
            (overhangs, "rectangle", "partly outside", "cut to fit"),
        )
        if rows.any()
    )
    return Shapes(geometry, shapes.table).take(inside), doubts
