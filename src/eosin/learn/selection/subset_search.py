"""Searching for the set of columns that classifies held-out patients best."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.samples import Samples
from eosin.learn.classifiers.gaussian import SHRINKAGE
from eosin.learn.folds import few_rows, inner_folds
from eosin.learn.moments import class_shares, least_variance, residuals
from eosin.learn.scaling import Scale
from eosin.learn.selection.ranking import Mrmr, Selector

SEARCH_ROWS = 2000
COLUMN_COST = 0.01
"""The accuracy that is given up to do without all the columns."""

Fitness: TypeAlias = Callable[[Mask], Matrix]
"""From (subsets, columns) to each subset's merit."""


@dataclass(frozen=True, kw_only=True)
class _SubsetSearch(Selector, ABC):
    """Chooses among the `keep` columns that mRMR ranks first, judged by a linear discriminant."""

    keep: int = 128
    population: int = 20
    rounds: int = 15

    def __post_init__(self) -> None:
        self.require(0 < self.keep <= 2000, "keep must be from 1 to 2000")
        self.require(2 <= self.population <= 1000, "population must be from 2 to 1000")
        self.require(0 < self.rounds <= 1000, "rounds must be from 1 to 1000")

    @abstractmethod
    def search(self, start: Mask, fitness: Fitness, rng: np.random.Generator) -> Mask:
        """The best subset found, from a first population."""

    def choose(self, samples: Samples) -> Indices:
        pool = Mrmr(keep=self.keep).choose(samples)
        few = few_rows(replace(samples, values=samples.values[:, pool]), SEARCH_ROWS)
        few = replace(few, values=Scale().fit(few).apply(few.values))
        folds = [_Fold(few.take(fit), few.take(score)) for fit, score in inner_folds(few)]
        if not folds:
            return pool
        total = sum(fold.scored.weights.sum() for fold in folds)

        def merit(subset: Mask) -> float:
            if not subset.any():
                return -1.0
            right = sum(fold.weight_right(np.flatnonzero(subset)) for fold in folds)
            return float(right / total - COLUMN_COST * subset.mean())

        rng = np.random.default_rng(samples.seed)
        start = rng.random((self.population, len(pool))) < 0.5
        start[0] = True
        return pool[self.search(start, lambda subsets: np.array([*map(merit, subsets)]), rng)]


class _Fold:
    """An inner fold's covariance, made once so that a subset costs one small solve."""

    def __init__(self, fit: Samples, scored: Samples) -> None:
        centre, self.means, rows = residuals(fit)
        self.covariance = (1 - SHRINKAGE) * (rows.T @ rows).astype(np.float64)
        ridge = SHRINKAGE * self.covariance.diagonal().mean() + least_variance(self.means)
        self.covariance += ridge * np.eye(len(centre))
        with np.errstate(divide="ignore"):
            self.priors = np.log(class_shares(fit))
        self.scored = replace(scored, values=np.ascontiguousarray((scored.values - centre).T))

    def weight_right(self, columns: Indices) -> float:
        means = self.means[:, columns].T
        weights = np.linalg.solve(self.covariance[np.ix_(columns, columns)], means)
        scores = self.scored.values[columns].T @ weights.astype(np.float32)
        said = (scores + self.priors - (means * weights).sum(axis=0) / 2).argmax(axis=1)
        return float(self.scored.weights @ (said == self.scored.labels))


@dataclass(frozen=True, kw_only=True)
class Genetic(_SubsetSearch):
    """Tournaments of two, uniform crossover and one mutation a child. The fittest survive."""

    def search(self, start: Mask, fitness: Fitness, rng: np.random.Generator) -> Mask:
        parents, merits = start, fitness(start)
        for _ in range(self.rounds):
            a, b = rng.integers(len(parents), size=(2, 2, len(parents)))
            mothers, fathers = parents[np.where(merits[a] > merits[b], a, b)]
            children = np.where(rng.random(parents.shape) < 0.5, mothers, fathers)
            children ^= rng.random(parents.shape) < 1 / parents.shape[1]
            merits = np.concatenate([merits, fitness(children)])
            fittest = np.argsort(-merits, kind="stable")[: len(parents)]
            parents, merits = np.vstack([parents, children])[fittest], merits[fittest]
        return np.asarray(parents[0])


@dataclass(frozen=True, kw_only=True)
class Swarm(_SubsetSearch):
    """Binary particle swarm (Kennedy and Eberhart 1997): a velocity is a column's log odds."""

    def search(self, start: Mask, fitness: Fitness, rng: np.random.Generator) -> Mask:
        positions, velocities = start, np.zeros(start.shape)
        own_best, merits = start.copy(), fitness(start)
        for _ in range(self.rounds):
            for target in (own_best, own_best[merits.argmax()]):
                velocities += 2 * rng.random(start.shape) * (target.astype(float) - positions)
            velocities = velocities.clip(-4, 4)
            positions = rng.logistic(size=start.shape) < velocities
            found = fitness(positions)
            own_best[found > merits] = positions[found > merits]
            merits = np.maximum(merits, found)
        return np.asarray(own_best[merits.argmax()])
