"""Running a segmenter on a slide, tile by tile."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial

import cv2
import numpy as np
import shapely

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.shapes import Shapes
from eosin.core.tiles import Tiles
from eosin.core.units import Box, scaled, to_pixels, zoom
from eosin.io.images import resize
from eosin.io.slide import Slide
from eosin.model.model import Model
from eosin.segment.objects import Objects
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import MOSAIC_SIDE, map_tiles, tissue_mosaic
from eosin.tiling.seams import Views, settle, split_at_core
from eosin.tiling.tissue import Tissue
from eosin.workflows.segmenting.outlining import measured_shapes, segmenter_of
from eosin.workflows.slides.slide_features import adapt_filters

TILE = 1536
"""Pixels at the working scale. Smaller tiles spend more of their time on margins."""
MARGINS_PER_TILE = 6
LARGEST_MARGIN = 512
CELL = 16
"""Pixels at the working scale, at most. Whole cells meet any scale to about 3%."""
NEXT_LEVEL = 3.8
"""From this shrinkage, most slides have a smaller level that is much faster to read."""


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

    @property
    def _scale(self) -> float:
        """Of level 0, in the segmenter's units."""
        slide, segmenter = self.slide, segmenter_of(self.model)
        mpp = slide.require_mpp() if segmenter.needs_scale else None
        return segmenter.scale_of(mpp, (slide.height, slide.width))

    def __iter__(self) -> Iterator[Shapes]:
        slide, segmenter = self.slide, segmenter_of(self.model)
        tiles, size, overlap = self._grid()
        if not len(tiles):
            return
        model = self._adapted()
        rim = min(segmenter.context_um / self._scale, overlap / 4)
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
            return kept(Shapes.join([whole, *map(partial(self._measured, model), joined)]))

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
        shrink = Fraction(1 / zoom(self._scale, segmenter.mpp))
        cell, resampled = max(shrink.limit_denominator(CELL), Fraction(1, CELL)).as_integer_ratio()
        margin = to_pixels(segmenter.context_um + segmenter.largest_um / 2, segmenter.mpp)
        margin = min(margin, LARGEST_MARGIN)
        cells, shared = (
            math.ceil(pixels / resampled)
            for pixels in (max(TILE, MARGINS_PER_TILE * margin), 2 * margin)
        )
        # A network also needs them to start whole strides apart, and to share an even width.
        run = segmenter.stride // math.gcd(segmenter.stride, resampled)
        runs = math.ceil((cells - shared) / run)
        shared += shared % 2 * (segmenter.stride > 1)
        cells = runs * run + shared
        x, y = (round(share * runs) / runs for share in self.shift)
        side, size, overlap = cells * cell, cells * resampled, shared * cell
        tiles = lay_grid(
            self.slide, side, None, self.tissue, overlap=overlap, shift=(x, y), least=0
        )
        # A slide resamples a large box in blocks, which are not whole cells.
        return Tiles(tiles.boxes, side if 1 < shrink < NEXT_LEVEL else size), size, overlap

    def _adapted(self) -> Model:
        """The model with one estimate of the staining for all tiles, which no shift changes."""
        segmenter = segmenter_of(self.model)
        pieces = lay_grid(
            self.slide, MOSAIC_SIDE, segmenter.mpp if segmenter.needs_scale else None, self.tissue
        )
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
        segmenter = segmenter_of(model)
        size = scale * (self._scale if segmenter.needs_scale else 1)
        shapes = measured_shapes(segmenter, segmenter.find(rgb), rgb, size)
        return shapes.moved(scale, tuple(corner + first * scale))

    def _measured(self, model: Model, shape: Shapes) -> Shapes:
        """An object that no tile saw whole, measured on pixels read for it."""
        segmenter = segmenter_of(model)
        corner = np.floor(shape.boxes[0, :2]).astype(int)
        extent = np.ceil(shape.boxes[0, 2:]).astype(int) - corner
        scale = max(1 / zoom(self._scale, segmenter.mpp), extent.max() / TILE)
        width, height = np.ceil(extent / scale).astype(int).tolist()
        box = (int(corner[0]), int(corner[1]), scaled(width, scale), scaled(height, scale))
        rgb = model.filter(self.slide.read(box, (width, height)))
        if segmenter.gives == "boxes":
            shape = Shapes(shapely.envelope(shape.geometry), shape.table)
        found = Objects(
            "boxes", shape.moved(1 / scale, tuple(-corner / scale)).geometry, (height, width)
        )
        if segmenter.gives == "masks":
            found = Objects.of_mask(found.mask())
        size = scale * (self._scale if segmenter.needs_scale else 1)
        anew = measured_shapes(segmenter, found, rgb, size).measurements
        return Shapes(
            shape.geometry, shape.table.assign(**{name: anew[name] for name in anew.columns})
        ).take(slice(len(anew)))
