"""From overlapping contours to a mask."""

import numpy as np
from numba import njit

from eosin.core.arrays import Indices, Labels, Matrix


@njit(cache=True, nogil=True)
def paint(corners: Matrix, seeds: Indices, height: int, width: int, overlap: float) -> Labels:
    """Draw contours in order, leaving out those that are more than `overlap` taken already.

    One that lies wholly inside a later one is a nucleolus, and becomes part of it.
    """
    labels, spans = np.zeros((height, width), np.int32), np.empty((height, 2), np.int64)
    sizes, covered = np.zeros(len(seeds) + 1, np.int64), np.zeros(len(seeds) + 1, np.int64)
    for seed in range(len(seeds)):
        first, last = _cover(corners[seed], seeds[seed, 0], seeds[seed, 1], width, spans)
        area = taken = 0
        for y in range(first, last):
            for x in range(spans[y, 0], spans[y, 1]):
                area, taken = area + 1, taken + (labels[y, x] > 0)
        if taken > overlap * area:
            continue
        under = [labels[y, x] for y in range(first, last) for x in range(spans[y, 0], spans[y, 1])]
        for number in under:
            covered[number] += 1
        for y in range(first, last):
            for x in range(spans[y, 0], spans[y, 1]):
                if not labels[y, x] or covered[labels[y, x]] == sizes[labels[y, x]]:
                    labels[y, x] = seed + 1
                    sizes[seed + 1] += 1
        for number in under:
            covered[number] = 0
    return labels


@njit(error_model="numpy")
def _cover(ring: Matrix, x: int, y: int, width: int, spans: Indices) -> tuple[int, int]:
    """The rows that a polygon covers; `spans` gets the columns of each. Both are half-open."""
    first, last = len(spans), 0
    for corner in range(len(ring)):
        row = y + int(np.ceil(ring[corner, 1]))
        first, last = min(first, max(row, 0)), max(last, min(row, len(spans)))
    for row in range(first, last):
        spans[row, 0], spans[row, 1] = width, 0
    for corner in range(len(ring)):
        x0, y0, x1, y1 = ring[corner - 1, 0], ring[corner - 1, 1], ring[corner, 0], ring[corner, 1]
        top, bottom = y + int(np.ceil(min(y0, y1))), y + int(np.ceil(max(y0, y1)))
        for row in range(max(top, first), min(bottom, last)):
            column = x + int(np.ceil(x1 + (row - y - y1) * (x0 - x1) / (y0 - y1)))
            spans[row, 0] = min(spans[row, 0], max(column, 0))
            spans[row, 1] = max(spans[row, 1], min(column, width))
    return first, last
