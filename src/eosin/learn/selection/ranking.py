"""Keeping some of the columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from eosin.core.arrays import Indices, Matrix
from eosin.core.samples import Samples
from eosin.core.steps import Transform
from eosin.learn.classifiers.gaussian import discriminants
from eosin.learn.folds import few_rows
from eosin.learn.moments import centred_rows, column_squares, residuals, variance_ratios

MOST_ROWS = 5000
"""Correlations and searches use a sample of this many rows."""
BLOCK_COLUMNS = 512


def unit_columns(samples: Samples) -> Matrix:
    """(columns, rows), whose dot products are correlations. A constant column is all 0."""
    rows = centred_rows(few_rows(samples, MOST_ROWS))[1]
    lengths = np.sqrt(column_squares(rows)).clip(1e-30)
    return np.ascontiguousarray((rows / lengths.astype(np.float32)).T)


def by_relevance(samples: Samples) -> tuple[Indices, Matrix]:
    """The columns that vary (or else the first), best first, and their variance ratios."""
    ratios, varies = variance_ratios(samples), np.ptp(samples.values, axis=0) > 0
    order = np.argsort(-ratios, kind="stable")
    order = order[varies[order]] if varies.any() else order[:1]
    return order, ratios[order]


@dataclass(frozen=True, kw_only=True)
class Selector(Transform, ABC):
    keep: int = 100
    """The most columns to keep."""

    def __post_init__(self) -> None:
        self.require(self.keep > 0, "keep must be 1 or more")

    @abstractmethod
    def choose(self, samples: Samples) -> Indices: ...

    def fit(self, samples: Samples) -> Self:
        return self.with_state(columns=np.sort(self.choose(samples)))

    def apply(self, values: Matrix) -> Matrix:
        return np.asarray(values.take(self.state["columns"], axis=1))


@dataclass(frozen=True, kw_only=True)
class Anova(Selector):
    def choose(self, samples: Samples) -> Indices:
        return by_relevance(samples)[0][: self.keep]


@dataclass(frozen=True, kw_only=True)
class CorrelationPruning(Selector):
    """Of columns that are nearly the same, keeps the one that best tells the classes apart."""

    keep: int = 2000
    limit: float = 0.9
    """No two kept columns are more correlated than this."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 < self.limit < 1, "limit must be between 0 and 1")

    def choose(self, samples: Samples) -> Indices:
        order, units = by_relevance(samples)[0], unit_columns(samples)
        kept: list[int] = []
        for block in np.array_split(order, 1 + len(order) // BLOCK_COLUMNS):
            own = units[block]
            is_free = np.abs(own @ units[kept].T).max(axis=1, initial=0) <= self.limit
            for place, likeness in enumerate(np.abs(own @ own.T)):
                if is_free[place]:
                    kept.append(block[place])
                    is_free &= likeness <= self.limit
            if len(kept) >= self.keep:
                break
        return np.array(kept[: self.keep])


@dataclass(frozen=True, kw_only=True)
class Mrmr(Selector):
    """Minimum redundancy, maximum relevance: F over mean correlation (Ding and Peng 2005)."""

    def choose(self, samples: Samples) -> Indices:
        order, relevance = by_relevance(samples)
        units = unit_columns(samples)[order]
        redundancy, chosen = np.zeros(len(order)), [0]
        while len(chosen) < min(self.keep, len(order)):
            redundancy += np.abs(units @ units[chosen[-1]]).clip(1e-3)
            merit = relevance / redundancy
            merit[chosen] = -1
            chosen.append(int(merit.argmax()))
        return order[chosen]


@dataclass(frozen=True, kw_only=True)
class RecursiveElimination(Selector):
    """Drops the columns that a linear discriminant weighs least, and refits (Guyon et al. 2002)."""

    drop: float = 0.3
    """The share of the columns that goes in each round."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0.01 <= self.drop < 1, "drop must be from 0.01 to below 1")

    def choose(self, samples: Samples) -> Indices:
        kept = by_relevance(samples)[0]
        _, means, rows = residuals(few_rows(samples, MOST_ROWS))
        spreads = np.sqrt(column_squares(rows) + column_squares(means) / len(means)).clip(1e-30)
        means, rows = (np.divide(part, spreads, dtype=np.float32) for part in (means, rows))
        while len(kept) > self.keep:
            strength = column_squares(discriminants(means[:, kept], rows.take(kept, axis=1)).T)
            kept = kept[np.argsort(-strength)[: max(self.keep, int(len(kept) * (1 - self.drop)))]]
        return kept
