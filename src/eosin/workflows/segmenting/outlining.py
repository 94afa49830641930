"""Running a segmenter on an image, and measuring what it finds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.core.units import zoom
from eosin.model.model import Model
from eosin.segment.base import Segmenter
from eosin.segment.measure import POSITION, measure
from eosin.segment.objects import Objects
from eosin.tiling.grid import MOST_ENLARGEMENT

FLAT = 12
"""Levels. An image whose pixels all lie this close holds only noise."""
MAX_AT_ONCE = 50_000_000
"""Pixels at the working scale. Segmenting takes about 60 bytes for each."""


def segmenter_of(model: Model) -> Segmenter:
    segmenter: Segmenter = model.role("segmenter")[0]
    return segmenter


def measured_shapes(
    segmenter: Segmenter, found: Objects, rgb: Pixels, size: float, placed: Objects | None = None
) -> Shapes:
    """The objects with their classes, scores and measurements. `size` is that of a pixel.

    `placed` are the same objects at another scale, if their shapes are wanted at that one.
    """
    shapes = (found if placed is None else placed).shapes(segmenter.kind)
    table = pd.DataFrame(index=shapes.table.index)
    if found.form == "masks":
        table = measure(found.mask(), rgb, size, segmenter.kind).drop(columns=[*POSITION])
    elif found.form == "boxes":
        boxes = Shapes.of(found.geometry()).boxes
        width, height = (size * (boxes[:, 2:] - boxes[:, :2])).T
        table = table.assign(area_um2=width * height, width_um=width, height_um=height)
    if not segmenter.needs_scale:
        table = table.rename(columns=lambda name: name.replace("_um", "_px"))
    return Shapes(shapes.geometry, pd.concat([shapes.table, table], axis=1))


def outline_image(model: Model, rgb: Pixels, mpp: float | None) -> tuple[Objects, Shapes]:
    """The objects of an image, in its own pixels, and the same as measured shapes."""
    segmenter, rgb = segmenter_of(model), model.filter(rgb)
    scale = segmenter.scale_of(mpp, rgb.shape)
    if (factor := zoom(scale, segmenter.mpp)) > MOST_ENLARGEMENT and segmenter.needs_scale:
        raise EosinError(
            f"At {mpp:.3g} µm per pixel it is too coarse for work at {segmenter.mpp:.3g}. Check "
            "--mpp, or use a finer image."
        )
    if rgb.size / 3 * factor**2 > MAX_AT_ONCE:
        raise EosinError(
            f"It has over {MAX_AT_ONCE:,} pixels at the model's scale. Use smaller fields; "
            "'eosin predict' takes files of any size."
        )
    small, size = segmenter.to_scale(rgb, mpp), scale if segmenter.needs_scale else 1.0
    # A network has never seen a flat image, and may find anything in one.
    found = (
        _none(segmenter, small.shape[:2])
        if segmenter.gives_scores and is_flat(rgb)
        else segmenter.find(small)
    )
    whole = found.resized(rgb.shape[:2])
    # The image may be too coarse to show them all.
    if len(whole) != len(found) or rgb.shape == small.shape:
        return whole, measured_shapes(segmenter, whole, rgb, size)
    # Measured at the working scale, as on slides, so that 20x and 40x scans can be compared.
    size *= (rgb.size / small.size) ** 0.5
    return whole, measured_shapes(segmenter, found, small, size, whole)


def nothing(segmenter: Segmenter) -> Shapes:
    """No objects, with the columns that they would have."""
    return measured_shapes(segmenter, _none(segmenter, (1, 1)), np.zeros((1, 1, 3), np.uint8), 1)


def is_flat(rgb: Pixels) -> bool:
    # One row settles it for nearly every image.
    return all(np.ptp(part, axis=(0, 1)).max() <= FLAT for part in (rgb[len(rgb) // 2, None], rgb))


def _none(segmenter: Segmenter, shape: tuple[int, ...]) -> Objects:
    scores = np.empty(0) if segmenter.gives_scores else None
    return replace(Objects.none(segmenter.gives, shape), scores=scores)
