"""Objects found in overlapping tiles, each counted once and whole.

Every tile has a core, and the cores cover the slide without overlap. An object inside a core
belongs to that tile. One that crosses a core's edge is seen from several tiles, whose outlines may
differ a little, so they are matched by overlap and one tile's view is kept.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.shapes import Shapes

SAME_OBJECT = 0.5
"""The share of the smaller outline that two views of one object have in common."""


@dataclass(frozen=True, eq=False)
class Views:
    """Objects that cross the edge of their tile's core. Boxes are left, top, right, bottom."""

    shapes: Shapes
    cores: Matrix
    """(shapes, 4)."""
    trusted: Matrix
    """(shapes, 4): the tile, less the rim in which it may have cut an object short."""

    @classmethod
    def join(cls, parts: list["Views"]) -> Self:
        return cls(
            Shapes.join([part.shapes for part in parts]),
            np.vstack([part.cores for part in parts]),
            np.vstack([part.trusted for part in parts]),
        )

    def take(self, rows: Indices | Mask) -> Self:
        return type(self)(self.shapes.take(rows), self.cores[rows], self.trusted[rows])


def split_at_core(found: Shapes, core: Matrix, trusted: Matrix) -> tuple[Shapes, Views]:
    """A tile's own objects, and those that it shares with other tiles."""
    boxes = found.boxes
    inside = _depth(boxes, core) > 0
    shared = ~inside & (_depth(boxes[:, [2, 3, 0, 1]], core) >= 0)
    each = (int(shared.sum()), 1)
    return found.take(inside), Views(
        found.take(shared), np.tile(core, each), np.tile(trusted, each)
    )


def settle(views: Views, above: float = np.inf) -> tuple[Shapes, list[Shapes], Views]:
    """Decide the objects that end above a row, given the views of all tiles with cores above it.

    Returns those that a tile saw whole, those pieced together from several tiles (each with the
    row of its largest piece), and the views that must wait.
    """
    if not len(views.shapes):
        return views.shapes, [], views
    boxes, centres = views.shapes.boxes, views.shapes.centres
    is_cut = _depth(boxes, views.trusted) < 0
    depth = _depth(np.hstack([centres, centres]), views.cores)
    tile = np.unique(views.cores, axis=0, return_inverse=True)[1]
    group = _same_objects(views, tile, is_cut)
    waits = np.isin(group, group[boxes[:, 3] >= above])
    # A tile has not seen a group whole if it cut a part, or if another tile saw far more.
    pair = np.unique(np.column_stack([group, tile]), axis=0, return_inverse=True)[1]
    seen, most = np.bincount(pair, views.shapes.areas)[pair], np.zeros(len(group))
    np.maximum.at(most, group, seen * is_cut)
    is_cut = np.isin(pair, pair[is_cut]) | (seen < SAME_OBJECT * most[group])
    order = np.lexsort((-depth, is_cut, group))
    best = order[np.unique(group[order], return_index=True)[1]][group]
    # What only one tile saw is its own if centred in its core, or if it runs out of sight.
    is_shared = np.isin(group, group[tile != tile[best]])
    counts = ~waits & (is_shared | (depth[best] >= 0) | is_cut[best])
    whole = views.shapes.take(counts & ~is_cut & (tile == tile[best]))
    rows = np.flatnonzero(counts & is_cut[best])
    pieces = shapely.intersection(views.shapes.geometry[rows], shapely.box(*views.cores[rows].T))
    joined = []
    for number in np.unique(group[rows]):
        own = np.flatnonzero(group[rows] == number)
        largest = views.shapes.take(rows[own[[shapely.area(pieces[own]).argmax()]]])
        if (outline := _areas_of(pieces[own])).area:
            joined.append(Shapes(np.array([outline], object), largest.table))
    return whole, joined, views.take(waits)


def _depth(boxes: Matrix, within: Matrix) -> Matrix:
    """How far inside `within` each box lies; negative if it sticks out."""
    return np.asarray(((boxes - within) * [1, 1, -1, -1]).min(axis=1))


def _same_objects(views: Views, tile: Indices, is_cut: Mask) -> Indices:
    geometry = views.shapes.geometry
    one, other = shapely.STRtree(geometry).query(geometry)
    one, other = (rows[tile[one] < tile[other]] for rows in (one, other))
    a, b = geometry[one], geometry[other]
    # Outlines that were cut can agree only where both tiles see.
    cut = is_cut[one] | is_cut[other]
    both = shapely.intersection(*(shapely.box(*views.trusted[r[cut]].T) for r in (one, other)))
    a[cut], b[cut] = shapely.intersection(a[cut], both), shapely.intersection(b[cut], both)
    smaller = np.minimum(shapely.area(a), shapely.area(b))
    same = shapely.area(shapely.intersection(a, b)) > SAME_OBJECT * smaller
    graph = coo_array((np.ones(same.sum()), (one[same], other[same])), (len(tile),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def _areas_of(pieces: Any) -> Any:
    """Their union, without the lines and points that clipping leaves."""
    parts = shapely.get_parts(pieces)
    return shapely.union_all(parts[shapely.area(parts) > 0])
