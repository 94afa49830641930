"""k nearest neighbours. scikit-learn's take no weights, and would be needed to predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eosin.core.arrays import Matrix
from eosin.core.samples import Samples
from eosin.core.steps import Classifier
from eosin.learn.folds import few_rows
from eosin.learn.kernels import squared_distances
from eosin.learn.moments import mean_row

BLOCK_CELLS = 8_000_000


@dataclass(frozen=True, kw_only=True)
class Neighbours(Classifier):
    """Each neighbour votes with its weight. The nearer ones break a tie."""

    k: int = 5
    most_rows: int = 20_000
    """The model holds its training rows, or a sample of this many."""

    def __post_init__(self) -> None:
        self.require(0 < self.k <= 1000, "k must be from 1 to 1000")
        self.require(self.most_rows >= 10, "most_rows must be 10 or more")

    def fit(self, samples: Samples) -> Self:
        few = few_rows(samples, self.most_rows)
        # In the cohort's order, the rows would show which belong to one patient.
        few = few.take(np.random.default_rng(samples.seed).permutation(len(few)))
        centre = mean_row(few)
        votes = (few.labels[:, None] == np.arange(len(few.classes))) * few.weights[:, None]
        return self.with_state(centre=centre, rows=few.values - centre, votes=np.float32(votes))

    def scores(self, values: Matrix) -> Matrix:
        rows, k = self.state["rows"], min(self.k, len(self.state["rows"]))

        def votes(block: Matrix) -> Matrix:
            distances = squared_distances(block - self.state["centre"], rows)
            nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
            rank = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1).argsort(axis=1)
            say = 1 + 1e-3 * 0.5**rank
            return np.asarray(np.einsum("ik,ikc->ic", say, self.state["votes"][nearest]))

        blocks = np.array_split(values, 1 + len(values) * len(rows) // BLOCK_CELLS)
        totals = np.vstack([votes(block) for block in blocks])
        return np.asarray(np.log(totals / totals.sum(axis=1, keepdims=True) + 0.1 / k))
