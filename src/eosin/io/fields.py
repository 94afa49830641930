"""The regions of an image within which every object has been marked."""

import numpy as np
import shapely

from eosin.core.arrays import Mask, Pixels
from eosin.core.errors import EosinError
from eosin.core.shapes import Geometries, Shapes
from eosin.io.images import MAX_PIXELS
from eosin.io.masks import paint
from eosin.io.slide import Slide

FIELD_NAMES = frozenset({"roi", "region", "region*", "field"})
FIELD_OBJECTS, FIELD_SIZE = 3, 30
"""Unnamed, a field is a rectangle round so many objects, and so many times their usual area."""
MOST_FIELDS, FIELD_GAP = 1000, 16


def without_fields(shapes: Shapes, kind: str) -> tuple[Shapes, Geometries]:
    """The objects, and the regions drawn round them to show what was annotated."""
    names = shapes.table["label"].str.casefold()
    is_kind = names.str.startswith(kind[:5]).to_numpy(bool)  # 'nucle' is of one or of many.
    is_wanted = is_kind | ~is_kind.any()
    is_field = names.isin(FIELD_NAMES).to_numpy(bool, copy=True)
    if len(shapes) and not is_field.any():
        # QuPath exports detections with the rectangle that they were found in.
        is_large = shapes.areas > FIELD_SIZE * np.median(shapes.areas[is_wanted])
        tree = shapely.STRtree(shapes.geometry[is_wanted & ~is_large])
        for row in np.flatnonzero(is_large & are_boxes(shapes))[:MOST_FIELDS]:
            is_field[row] = len(tree.query(shapes.geometry[row])) >= FIELD_OBJECTS
    fields = shapely.get_parts(shapely.union_all(shapes.geometry[is_field]))
    return shapes.take(is_wanted & ~is_field), fields[shapely.area(fields) > 0]


def are_boxes(shapes: Shapes) -> Mask:
    return np.asarray(np.isclose(shapes.areas, shapely.area(shapely.envelope(shapes.geometry))))


def side_by_side(slide: Slide, shapes: Shapes, fields: Geometries) -> tuple[Pixels, Shapes]:
    bounds = np.rint(shapely.bounds(fields)).astype(int).clip(0, (slide.width, slide.height) * 2)
    sizes = np.maximum(1, bounds[:, 2:] - bounds[:, :2])
    lefts = np.cumsum([0, *(sizes[:, 0] + FIELD_GAP)])
    shape = int(sizes[:, 1].max()), int(lefts[-1]) - FIELD_GAP
    if shape[0] * shape[1] > MAX_PIXELS:
        raise EosinError(f"its annotated fields span over {MAX_PIXELS:,} pixels. Mark fewer.")
    rgb, parts = np.full((*shape, 3), 255, np.uint8), []
    tree = shapely.STRtree(shapes.geometry)
    for field, (x, y), (width, height), left in zip(
        fields, bounds[:, :2].tolist(), sizes.tolist(), lefts.tolist(), strict=False
    ):
        within = np.zeros((height, width), np.int32)
        paint(Shapes.of([field]).moved(offset=(-x, -y)).geometry, within)
        pixels = slide.read((x, y, width, height))
        rgb[:height, left : left + width] = np.where(within[..., None], pixels, 255)
        own = shapes.take(np.sort(tree.query(field, "intersects")))
        clipped = Shapes(shapely.intersection(own.geometry, field), own.table)
        clipped = clipped.take((clipped.areas > 0) == (own.areas > 0))
        parts.append(clipped.moved(offset=(left - x, -y)))
    return rgb, Shapes.join(parts)
