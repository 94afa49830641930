"""Growing classification trees by Gini impurity (Breiman et al. 1984), on binned columns.

scikit-learn sorts every column that it tries at every node, which is most of a forest's time.
Here a column is binned once. With at most `BINS` different values, the trees are the same.
"""

from typing import Any

import numba
import numpy as np

from eosin.core.arrays import Matrix
from eosin.core.samples import Samples
from eosin.learn.classifiers.trees import Tree

BINS = 128
BINNING_ROWS = 2000


class Grower:
    """Grows any number of trees on one set of rows."""

    def __init__(self, samples: Samples, columns: float | str, depth: int, leaf_rows: int) -> None:
        """Each split tries a share of the `columns`, or 'sqrt' of their number."""
        self.rng = np.random.default_rng(samples.seed)
        self._values = np.ascontiguousarray(samples.values.T, np.float32)
        self._labels = samples.labels.astype(np.uint32)  # Unsigned indices are faster.
        width, size = self._values.shape
        some = self.rng.permutation(size)[:BINNING_ROWS]
        self._bins = _bin(self._values, np.sort(self._values.take(some, axis=1), axis=1))
        tried = np.sqrt(width) if isinstance(columns, str) else columns * width
        self._settings = (len(samples.classes), max(1, int(tried)), depth, leaf_rows)

    def grow(self, weights: Matrix) -> Tree:
        """A tree on the rows with any weight. Its output is each class's share of the weight."""
        arrays = (self._values, self._bins, self._labels, weights.astype(np.float64))
        column, threshold, child, totals = _grow(*arrays, *self._settings, self.rng)
        return Tree(column, threshold, child, totals / totals.sum(axis=1, keepdims=True))


@numba.njit(cache=True, nogil=True)
def _bin(values: Any, ordered: Any) -> Any:
    """Each value's bin. Edges are evenly spaced among the different values of `ordered`."""
    bins = np.empty(values.shape, np.uint8)
    edges = np.empty(BINS, np.float32)
    for column in range(len(values)):
        distinct, size = ordered[column], 1
        for value in distinct:
            if value > distinct[size - 1]:
                distinct[size] = value
                size += 1
        for edge in range(BINS):
            edges[edge] = distinct[((edge + 1) * size - 1) // BINS]
        for row in range(values.shape[1]):
            found, step = 0, BINS // 2
            while step:
                found += step * (edges[found + step - 1] < values[column, row])
                step //= 2
            bins[column, row] = found
    return bins


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _best_cut(
    bins: Any, rows: Any, labels: Any, weights: Any, total: Any, leaf_rows: int, scratch: Any
) -> tuple[float, int]:
    """The purity that one column can give and the last bin on the left, or -1 if it cannot split.

    The scratch histograms are left empty.
    """
    histogram, counts, left, filled = scratch
    low, high = BINS, 0
    for row in rows:
        found = bins[row]
        histogram[found, labels[row]] += weights[row]
        counts[found] += 1
        low, high = min(low, numba.int64(found)), max(high, numba.int64(found))
    # Most nodes are small, so which bins they fill is a branch that no processor could predict.
    size = 0
    for number in range(low, high + 1):
        filled[np.uint64(size)] = number
        size += counts[np.uint64(number)] > 0
    best, cut, passed = -1.0, -1, 0
    left.fill(0)
    for place in range(size):
        found = filled[place]
        passed += counts[found]
        counts[found] = 0
        on_left = on_right = left_squares = right_squares = 0.0
        for label in range(len(total)):
            left[label] += histogram[found, label]
            histogram[found, label] = 0
            on_left += left[label]
            left_squares += left[label] ** 2
            right = max(total[label] - left[label], 0.0)
            on_right += right
            right_squares += right**2
        if min(passed, len(rows) - passed) >= leaf_rows and on_right > 0:
            purity = left_squares / on_left + right_squares / on_right
            if purity > best:
                best, cut = purity, found
    return best, cut


@numba.njit(cache=True, nogil=True)
def _partition(values: Any, bins: Any, rows: Any, cut: int) -> tuple[int, Any]:
    """Put the left side's rows first. Gives their number, and a threshold midway in the gap."""
    size, below, above = 0, -np.inf, np.inf
    for place in range(len(rows)):
        row = rows[place]
        if bins[row] <= cut:
            below = max(below, values[row])
            rows[place], rows[size] = rows[size], row
            size += 1
        else:
            above = min(above, values[row])
    middle = np.float32((below + above) / 2)
    return size, middle if middle < above else np.float32(below)


@numba.njit(cache=True, nogil=True)
def _grow(
    values: Any,
    bins: Any,
    labels: Any,
    weights: Any,
    classes: int,
    tried: int,
    depth: int,
    leaf_rows: int,
    rng: Any,
) -> Any:
    order = np.nonzero(weights)[0].astype(np.uint32)
    room = min(2 * len(order), 2 ** (min(depth, 30) + 1))
    column, child = np.zeros(room, np.int64), np.full(room, -1)
    threshold, totals = np.zeros(room, np.float32), np.zeros((room, classes))
    counts, filled = np.zeros(BINS, np.int64), np.zeros(BINS, np.uint8)
    scratch = (np.zeros((BINS, classes)), counts, np.zeros(classes), filled)
    columns = np.arange(len(bins))
    nodes = [(0, len(order), 0)]
    node = -1
    while (node := node + 1) < len(nodes):
        start, end, level = nodes[node]
        rows, total, is_pure = order[start:end], totals[node], True
        for row in rows:
            total[labels[row]] += weights[row]
            is_pure &= labels[row] == labels[rows[0]]
        if is_pure or level == depth or len(rows) < 2 * leaf_rows:
            continue
        best, best_cut, usable = -1.0, -1, 0
        for place in range(len(columns)):
            drawn = place + int(rng.random() * (len(columns) - place))
            columns[place], columns[drawn] = columns[drawn], columns[place]
            own = bins[columns[place]]
            purity, cut = _best_cut(own, rows, labels, weights, total, leaf_rows, scratch)
            if purity > best:
                best, best_cut, column[node] = purity, cut, columns[place]
            # A column that is constant here does not count as tried.
            usable += cut >= 0
            if usable == tried:
                break
        if best_cut >= 0:
            chosen = column[node]
            size, threshold[node] = _partition(values[chosen], bins[chosen], rows, best_cut)
            child[node] = len(nodes)
            nodes.append((start, start + size, level + 1))
            nodes.append((start + size, end, level + 1))
    return column[:node].copy(), threshold[:node].copy(), child[:node].copy(), totals[:node]
