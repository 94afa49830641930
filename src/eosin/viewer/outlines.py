"""Outlines by the million, drawn into tiles. A browser could not hold them as shapes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.viewer.pictures import TILE, tile_box

if TYPE_CHECKING:
    from eosin.core.shapes import Shapes

MAX_POINTS = 200_000_000
CHUNK_BYTES = 500_000
SMALLEST_OUTLINE = 4
"""Pixels on the screen. Anything smaller is a dot."""
FEW_RINGS = 500
"""So few are regions or glands, which bear a thick line at any zoom."""
MOST_DOTS = 100_000
SUBPIXEL_BITS = 3

OWN_START = b'{"type":"FeatureCollection","features":[\n'
OWN_FEATURE = re.compile(
    rb'\{"type":"Feature","geometry":\{"type":"\w+","coordinates":([^}]+)\},"properties":'
    rb'\{"objectType":"\w+"(?:,"classification":\{"name": ("(?:[^"\\]|\\.)*"))?'
)
RING_END = re.compile(rb"\]\]+,\[\[+")
Rings = tuple[Matrix, Indices, list[str], list[str]]
"""Points, the number of points in each ring, each ring's label, and each object's label."""


@dataclass(frozen=True, eq=False)
class Outlines:
    points: Matrix
    """(points, 2), of all rings in turn."""
    spans: Indices
    """(rings, 2): where each starts and stops in `points`. Rings are ordered by their tops."""
    bounds: Matrix
    """(4, rings): left, top, right, bottom."""
    kinds: Indices
    """Each ring's position in `counts`."""
    counts: dict[str, int]
    """The objects of each label."""
    tallest: float

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls._joined(_read_rings(path), path)

    @classmethod
    def of(cls, shapes: "Shapes", image: Path) -> Self:
        return cls._joined([_rings(shapes)], image)

    @classmethod
    def _joined(cls, parts: Iterable[Rings], path: Path) -> Self:
        points, sizes, labels, objects = [np.empty((0, 2), np.float32)], [np.empty(0, int)], [], []
        total = 0
        for part in parts:
            points.append(part[0])
            sizes.append(part[1])
            labels += part[2]
            objects += part[3]
            if (total := total + len(part[0])) > MAX_POINTS:
                raise EosinError(f"{path} has over {MAX_POINTS:,} points. Open it in QuPath.")
        joined, stops = np.concatenate(points), np.cumsum(np.concatenate(sizes))
        spans = np.column_stack([np.append(0, stops)[:-1], stops])
        ends = [edge.reduceat(joined, spans[:, 0]) for edge in (np.minimum, np.maximum)]
        bounds = np.hstack(ends).T
        order = np.argsort(bounds[1])
        counts = pd.Series(objects, dtype=object).value_counts().sort_index()
        kinds = counts.index.get_indexer(pd.Index(labels, dtype=object)).astype(np.int32)
        tallest = float(np.max(bounds[3] - bounds[1], initial=0))
        ordered = np.ascontiguousarray(bounds[:, order])
        return cls(joined, spans[order], ordered, kinds[order], counts.to_dict(), tallest)  # type: ignore[arg-type]

    def draw(self, level: int, column: int, row: int, colours: Pixels) -> Pixels:
        """An RGBA tile. `colours` has an RGBA row for each label."""
        x, y, side = tile_box(level, column, row)
        zoom, margin = TILE / side, 4 * side / TILE
        band = np.array([y - self.tallest - margin, y + side + margin], np.float32)
        first, last = np.searchsorted(self.bounds[1], band)
        left, _, right, bottom = self.bounds[:, first:last]
        near = (left < x + side + margin) & (right > x - margin) & (bottom > y - margin)
        rings = first + np.flatnonzero(near)
        left, top, right, bottom = (edge[rings] for edge in self.bounds)
        small = np.maximum(right - left, bottom - top) * zoom < SMALLEST_OUTLINE

        rgba = np.zeros((TILE, TILE, 4), np.uint8)
        dots = np.flatnonzero(small)
        dots = dots[:: 1 + len(dots) // MOST_DOTS]
        across = ((left[dots] + right[dots]) / 2 - x) * zoom
        down = ((top[dots] + bottom[dots]) / 2 - y) * zoom
        radius = min(max(2 - level, level < 4), 3)
        canvas = np.zeros((TILE + 16, TILE + 16, 4), np.uint8)
        places = ((axis + 8).clip(0, TILE + 15).astype(int) for axis in (down, across))
        canvas[tuple(places)] = colours[self.kinds[rings[dots]]]
        if len(dots):
            spot = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (radius * 2 + 1,) * 2)
            rgba[:] = cv2.dilate(canvas, spot)[8:-8, 8:-8]

        large = rings[~small]
        for kind in np.unique(self.kinds[large]):
            lines = self._lines(large[self.kinds[large] == kind], (x, y), zoom)
            width = 2 if level <= 0 or len(self.spans) < FEW_RINGS else 1
            cv2.polylines(rgba, lines, True, colours[kind].tolist(), width, shift=SUBPIXEL_BITS)
        return rgba

    def _lines(self, rings: Indices, corner: tuple[float, float], zoom: float) -> list[Any]:
        starts, stops = self.spans[rings].T
        edges = np.append(0, np.cumsum(stops - starts))
        taken = np.arange(edges[-1]) + np.repeat(starts - edges[:-1], stops - starts)
        # OpenCV puts whole numbers at the centres of pixels.
        points = ((self.points[taken] - corner) * zoom - 0.5) * 2**SUBPIXEL_BITS
        whole = np.rint(points).clip(-(2**30), 2**30).astype(np.int32)
        return [whole[start:stop] for start, stop in pairwise(edges.tolist())]


def _read_rings(path: Path) -> Iterator[Rings]:
    """Eosin writes a feature to a line, so it can be read in pieces, without measurements."""
    with path.open("rb") as file:
        if file.readline(len(OWN_START)) != OWN_START:
            from eosin.io.annotations import read_annotations

            yield _rings(read_annotations(path))
            return
        lines = [b""]
        try:
            while more := file.readlines(CHUNK_BYTES):
                lines = more
                if features := [line for line in lines if line.startswith(b"{")]:
                    yield _own_rings(features)
            if lines[-1].strip() != b"]}":
                raise ValueError("it is cut short")
        except ValueError as error:
            raise EosinError(f"{path} cannot be read ({error}). Predict again.") from error


def _own_rings(lines: list[bytes]) -> Rings:
    rings: list[bytes] = []
    labels, objects = [], []
    names = {None: ""}
    for line in lines:
        if not (found := OWN_FEATURE.match(line)):
            raise ValueError("a line is not a feature")
        name: Any = found[2]
        label = names[name] if name in names else names.setdefault(name, json.loads(name))
        own = RING_END.split(found[1])
        rings += own
        labels += [label] * len(own)
        objects.append(label)
    sizes = np.array([(ring.count(b",") + 1) // 2 for ring in rings])
    numbers = b",".join(rings).translate(None, b"[]")
    points = np.fromstring(numbers, np.float32, sep=",").reshape(sizes.sum(), 2)
    if not (sizes.all() and np.isfinite(points).all()):
        raise ValueError("an outline has no points")
    return points, sizes, labels, objects


def _rings(shapes: "Shapes") -> Rings:
    import shapely

    edges = np.where(shapes.areas > 0, shapely.boundary(shapes.geometry), shapes.geometry)
    rings, owners = shapely.get_parts(edges, return_index=True)
    points, labels = shapely.get_coordinates(rings).astype(np.float32), shapes.labels
    return points, shapely.get_num_coordinates(rings), [labels[o] for o in owners], labels
