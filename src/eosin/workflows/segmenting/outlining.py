"""Running a segmenter: on an image at once, and on a slide tile by tile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import cv2
import numpy as np
import shapely

from eosin.core.arrays import Labels, Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.core.tiles import Tiles
from eosin.core.units import Box, scaled, to_pixels, zoom
from eosin.io.images import resize
from eosin.io.masks import paint
from eosin.io.slide import Slide
from eosin.io.tracing import trace
from eosin.model.model import Model
from eosin.segment.base import Segmenter
from eosin.segment.labels import resize_labels
from eosin.segment.measure import POSITION, measure
from eosin.tiling.grid import MOST_ENLARGEMENT, lay_grid
from eosin.tiling.loop import MOSAIC_SIDE, map_tiles, tissue_mosaic
from eosin.tiling.seams import Views, settle, split_at_core
from eosin.tiling.tissue import Tissue
from eosin.workflows.slides.slide_features import adapt_filters

TILE = 1536
"""Pixels at the working scale. Smaller tiles spend more of their time on margins."""
MARGINS_PER_TILE = 6
LARGEST_MARGIN = 512
CELL = 16
"""Pixels at the working scale, at most. Whole cells meet any scale to about 3%."""
NEXT_LEVEL = 3.8
"""From this shrinkage, most slides have a smaller level that is much faster to read."""
MAX_AT_ONCE = 50_000_000
"""Pixels at the working scale. Segmenting takes about 60 bytes for each."""


def segmenter_of(model: Model) -> Segmenter:
    segmenter: Segmenter = model.role("segmenter")[0]
    return segmenter


def measured_shapes(labels: Labels, rgb: Pixels, mpp: float, kind: str) -> Shapes:
    """Each object's outline and measurements, in the order of their numbers."""
    return Shapes.of(trace(labels), kind, measure(labels, rgb, mpp, kind).drop(columns=[*POSITION]))


def outline_image(model: Model, rgb: Pixels, mpp: float) -> tuple[Labels, Shapes]:
    """The objects of an image, as a mask of its size and as shapes."""
    segmenter, rgb = segmenter_of(model), model.filter(rgb)
    if (factor := zoom(mpp, segmenter.mpp)) > MOST_ENLARGEMENT:
        raise EosinError(
            f"At {mpp:.3g} µm per pixel it is too coarse for work at {segmenter.mpp:.3g}. Check "
            "--mpp, or use a finer image."
        )
    if rgb.size / 3 * factor**2 > MAX_AT_ONCE:
        raise EosinError(
            f"It has over {MAX_AT_ONCE:,} pixels at {segmenter.mpp:.3g} µm per pixel. Use smaller "
            "fields; 'eosin predict' takes files of any size."
        )
    small = segmenter.to_scale(rgb, mpp)
    found = segmenter.outline(small)
    labels = resize_labels(found, rgb.shape[:2])
    outlines = trace(labels)
    # Measured at the working scale, as on slides, so that 20x and 40x scans can be compared.
    table = measure(found, small, mpp * (rgb.size / small.size) ** 0.5, segmenter.kind)
    if len(table) != len(outlines):  # The image is too coarse to show them all.
        table = measure(labels, rgb, mpp, segmenter.kind)
    return labels, Shapes.of(outlines, segmenter.kind, table.drop(columns=[*POSITION]))


def nothing(kind: str) -> Shapes:
    """No objects, with the columns that they would have."""
    return measured_shapes(np.zeros((1, 1), np.int32), np.zeros((1, 1, 3), np.uint8), 1, kind)


@dataclass(frozen=True, eq=False)
class SlideOutliner:
    """Iterate to get a slide's objects, a few thousand at a time."""

    model: Model
    slide: Slide
    tissue: Tissue | None
    """Objects that do not touch it are dropped."""
    workers: int | None = None
    shift: tuple[float, float] = (0, 0)
    """Of the grid, in shares of its step. The result should not depend on it."""
    damaged: list[Box] = field(default_factory=list)
    """Filled with the tiles that could not be read."""

    def __iter__(self) -> Iterator[Shapes]:
        slide, segmenter = self.slide, segmenter_of(self.model)
        tiles, size, overlap = self._grid()
        if not len(tiles):
            return
        model = self._adapted()
        rim = min(segmenter.context_um / slide.require_mpp(), overlap / 4)
        on_tissue = self._near_tissue()

        def kept(shapes: Shapes) -> Shapes:
            if self.tissue is None or not len(shapes):
                return shapes
            # By the outline, since a gland's centre may lie in a wide, clear lumen.
            points, owner = shapely.get_coordinates(shapes.geometry, return_index=True)
            x, y = (points / self.tissue.step).astype(int).T
            touches = on_tissue[y.clip(0, len(on_tissue) - 1), x.clip(0, on_tissue.shape[1] - 1)]
            return shapes.take(np.bincount(owner, touches, len(shapes)) > 0)

        def work(images: list[Pixels], read: Tiles) -> list[tuple[float, Shapes, Views]]:
            results = []
            for row, rgb in enumerate(images):
                box = read.box(row)
                core = self._inset(box, overlap / 2)
                own, shared = split_at_core(
                    self._outline_tile(model, resize(rgb, size, size), box),
                    core,
                    self._inset(box, rim),
                )
                results.append((core[1], kept(own), shared))
            return results

        waiting: list[Views] = []

        def settled(above: float) -> Shapes:
            whole, joined, rest = settle(Views.join(waiting), above)
            waiting[:] = [rest]
            return kept(Shapes.join([whole, *(self._measured(model, one) for one in joined)]))

        row_top = None
        for batch in map_tiles(work, slide, tiles, self.workers):
            self.damaged.extend(map(tiles.box, batch.damaged))
            for top, own, shared in batch.result or ():
                if waiting and top != row_top:
                    yield settled(top)
                row_top = top
                waiting.append(shared)
                yield own
        if waiting:
            yield settled(np.inf)

    def _grid(self) -> tuple[Tiles, int, int]:
        """The tiles, their side at the working scale, and their overlap at level 0.

        Tiles are made of whole cells, each a whole number of pixels at both scales. All then
        resample the slide alike, so that the objects do not depend on where the seams fall.
        """
        segmenter = segmenter_of(self.model)
        shrink = Fraction(1 / zoom(self.slide.require_mpp(), segmenter.mpp))
        cell, resampled = max(shrink.limit_denominator(CELL), Fraction(1, CELL)).as_integer_ratio()
        margin = to_pixels(segmenter.context_um + segmenter.largest_um / 2, segmenter.mpp)
        margin = min(margin, LARGEST_MARGIN)
        cells, shared = (
            math.ceil(pixels / resampled)
            for pixels in (max(TILE, MARGINS_PER_TILE * margin), 2 * margin)
        )
        x, y = (round(share * (cells - shared)) / (cells - shared) for share in self.shift)
        side, size, overlap = cells * cell, cells * resampled, shared * cell
        tiles = lay_grid(
            self.slide, side, None, self.tissue, overlap=overlap, shift=(x, y), least=0
        )
        # A slide resamples a large box in blocks, which are not whole cells.
        return Tiles(tiles.boxes, side if 1 < shrink < NEXT_LEVEL else size), size, overlap

    def _adapted(self) -> Model:
        """The model with one estimate of the staining for all tiles, which no shift changes."""
        segmenter = segmenter_of(self.model)
        pieces = lay_grid(self.slide, MOSAIC_SIDE, segmenter.mpp, self.tissue)
        model = adapt_filters(self.model, self.slide, pieces)
        mosaic = model.filter(tissue_mosaic(self.slide, pieces))
        return model.with_steps(segmenter=[segmenter.for_slide(mosaic)])

    def _near_tissue(self) -> Mask:
        """The tissue, widened for objects on its very edge."""
        mask = np.zeros((1, 1), bool) if self.tissue is None else self.tissue.mask
        return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8))).view(bool)

    def _inset(self, box: Box, by: float) -> Matrix:
        """Left, top, right and bottom. A side with no tile beyond it is past the slide's edge."""
        x, y, width, height = box
        ends = np.array([self.slide.width, self.slide.height])
        start, stop = np.array([x, y]), np.array([x + width, y + height])
        return np.hstack(
            [np.where(start > 0, start + by, -1), np.where(stop < ends, stop - by, ends + 1)]
        )

    def _outline_tile(self, model: Model, rgb: Pixels, box: Box) -> Shapes:
        corner, scale = np.array(box[:2]), box[2] / len(rgb)
        # The white beyond the slide would make an edge where there is none.
        first = np.rint(-corner / scale).clip(0).astype(int)
        last = np.rint(((self.slide.width, self.slide.height) - corner) / scale).astype(int)
        last = np.maximum(last, first + 1)
        rgb = model.filter(np.ascontiguousarray(rgb[first[1] : last[1], first[0] : last[0]]))
        segmenter, mpp = segmenter_of(model), self.slide.require_mpp() * scale
        shapes = measured_shapes(segmenter.outline(rgb), rgb, mpp, segmenter.kind)
        return shapes.moved(scale, tuple(corner + first * scale))

    def _measured(self, model: Model, outline: Any) -> Shapes:
        """An object that no tile saw whole, measured on pixels read for it."""
        segmenter, mpp = segmenter_of(model), self.slide.require_mpp()
        shape = Shapes.of([outline], segmenter.kind)
        corner = np.floor(shape.boxes[0, :2]).astype(int)
        extent = np.ceil(shape.boxes[0, 2:]).astype(int) - corner
        scale = max(1 / zoom(mpp, segmenter.mpp), extent.max() / TILE)
        width, height = np.ceil(extent / scale).astype(int).tolist()
        box = (int(corner[0]), int(corner[1]), scaled(width, scale), scaled(height, scale))
        rgb = model.filter(self.slide.read(box, (width, height)))
        labels = np.zeros((height, width), np.int32)
        paint(shape.moved(1 / scale, tuple(-corner / scale)).geometry, labels)
        table = measure(labels, rgb, mpp * scale, segmenter.kind).drop(columns=[*POSITION])
        return Shapes.of(shape.geometry[: len(table)], segmenter.kind, table)
