"""The field of a given area that holds the most objects, as mitotic counts are reported."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from eosin.core.arrays import Indices, Matrix

FINEST, COARSEST = 512, 16
"""The steps in which a field moves by its own side. For 2 mm², from 2.8 to 88 µm each."""
MOST_CELLS = 1_000_000


class Hotspot(NamedTuple):
    objects: int
    box: tuple[float, float, float, float]
    """Left, top, right and bottom."""


class Hotspots:
    """Centres counted in cells, which grow if they become many, so that memory is bounded."""

    def __init__(self, size: tuple[int, int], area: float) -> None:
        """The image's width and height, and a field's area, in pixels.

        A field is a square, or on a narrow image a rectangle that spans it.
        """
        self.size = np.array(size, float)
        short = min(math.sqrt(area), *size)
        self.field = np.array([short, area / short])[:: 1 if size[0] <= size[1] else -1]
        self.steps = FINEST
        self._numbers: dict[str, int] = {}
        self._cells = [np.empty((0, 4), np.int32)]
        self._rows, self._allowed = 0, MOST_CELLS

    def add(self, centres: Matrix, labels: list[str]) -> None:
        numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
        places = centres.clip(0, self.size - 1e-3) // (self.field / self.steps)
        self._cells.append(
            np.column_stack([numbers, places, np.ones(len(labels))]).astype(np.int32)
        )
        self._rows += len(labels)
        if self._rows > self._allowed:
            self._coarsen()

    def densest(self, label: str) -> Hotspot:
        """Of a label that has been added. An object is in the field if its centre is."""
        cells = np.vstack([part[part[:, 0] == self._numbers[label], 1:] for part in self._cells])
        cells = cells[np.argsort(cells[:, 0], kind="stable")]
        most, *last = _fullest(cells, self.steps)
        held = cells[((cells[:, :2] <= last) & (cells[:, :2] + self.steps > last)).all(axis=1), :2]
        # Of the places that hold these objects, the one that has them in its middle.
        first = (held.min(axis=0) + held.max(axis=0) + 2 - self.steps) // 2
        cell = self.field / self.steps
        corner = np.minimum(first, np.ceil(self.size / cell - 1e-6) - self.steps).clip(0) * cell
        return Hotspot(most, (*corner.tolist(), *(corner + self.field).tolist()))

    def _coarsen(self) -> None:
        cells = np.vstack(self._cells)
        while True:
            shape = cells[:, :3].max(axis=0) + 1
            keys, merged = np.unique(
                np.ravel_multi_index(tuple(cells.T[:3]), shape), return_inverse=True
            )
            columns = (*np.unravel_index(keys, shape), np.bincount(merged, cells[:, 3]))
            cells = np.column_stack(columns).astype(np.int32)
            if 2 * len(cells) <= MOST_CELLS or self.steps == COARSEST:
                break
            cells[:, 1:3] //= 2
            self.steps //= 2
        self._cells, self._rows = [cells], len(cells)
        self._allowed = max(MOST_CELLS, 2 * len(cells))


@njit(cache=True, nogil=True)
def _fullest(cells: Indices, steps: int) -> tuple[int, int, int]:
    """The most in any square, and its last column and row. Cells are x, y and count, by x."""
    ending_at = np.zeros(cells[:, 1].max() + steps, np.int64)
    best, passed = (0, 0, 0), 0
    for at in range(len(cells)):
        x, y, count = cells[at]
        while cells[passed, 0] <= x - steps:
            ending_at[cells[passed, 1] : cells[passed, 1] + steps] -= cells[passed, 2]
            passed += 1
        for row in range(y, y + steps):
            ending_at[row] += count
            if ending_at[row] > best[0]:
                best = (ending_at[row], int(x), int(row))
    return best
