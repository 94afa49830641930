"""The RBF support vector machine, with C and gamma found by Bayesian optimisation."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.samples import Samples
from eosin.core.steps import Classifier
from eosin.learn.classifiers.gaussian import discriminants
from eosin.learn.folds import few_rows, inner_folds, spread_sample
from eosin.learn.kernels import class_scores, pair_margins, rbf, squared_distances
from eosin.learn.moments import residuals
from eosin.runtime.parallel import parallel_map

BOUNDS = np.log10([[0.1, 300], [0.01, 3]])
"""Of C and of the relative gamma."""
PRIOR_DECADES = np.array([1.0, 0.5])
SLOPES = np.geomspace(0.25, 16, 25)
"""The loss is taken at the best of these, as calibration will later choose one."""
SHARES = np.linspace(0, 0.75, 7)
USUAL_SHARE = 0.5
NEAR = 0.1
"""A squared distance, over the total variance, within which a row is as familiar as any."""


@dataclass(frozen=True, kw_only=True)
class BayesianSVM(Classifier):
    trials: int = 20
    """With 0, `C` and `gamma` are used as they are. Otherwise the search starts from them."""
    C: float = 5.0
    gamma: float = 0.25
    """Relative to the features' total variance, so that 1 is scikit-learn's 'scale'."""
    loss: Literal["hinge", "squared"] = "hinge"
    """'squared' is the least-squares SVM, in which every row has a say. Its model is larger."""
    objective: Literal["log-loss", "accuracy"] = "log-loss"
    """Log loss is smooth, so it tells settings apart on far fewer images than accuracy does."""
    inner_folds: int = 3
    tuning_rows: int = 1500
    """The search runs on a sample of at most this many rows."""
    exact_rows: int = 6000
    """Beyond this, the machine is fitted on `landmarks` rows, so that memory grows linearly."""
    landmarks: int = 2000
    discriminant: float | Literal["auto"] = 0.0
    """The share of each margin that a linear discriminant gives. 'auto' tries it on inner folds.

    The discriminant discounts whatever varies within a class, such as staining, which helps on
    new patients.
    """

    def __post_init__(self) -> None:
        self.require(0 <= self.trials <= 1000, "trials must be from 0 to 1000")
        self.require(self.C > 0 and self.gamma > 0, "C and gamma must be above 0")
        share = self.discriminant
        self.require(share == "auto" or 0 <= float(share) < 1, "discriminant must be 0 to below 1")
        self.require(self.inner_folds > 1, "inner_folds must be 2 or more")
        sizes = (self.tuning_rows, self.exact_rows, self.landmarks)
        self.require(min(sizes) >= 10, "tuning_rows, exact_rows and landmarks must be 10 or more")

    def fit(self, samples: Samples) -> Self:
        from eosin.learn.svm_solvers import solve_on_landmarks

        # Centring keeps float32 distances exact enough, whatever the features' offset.
        centre = samples.values.mean(axis=0, dtype=np.float64).astype(np.float32)
        values = samples.values - centre
        variance = float(np.einsum("ij,ij->i", values, values).mean()) or 1.0
        centred = replace(samples, values=values)
        best, history = self._search(centred, variance)
        cost, gamma, share = best[0], best[1] / variance, np.float32(best[2])
        if len(samples) <= self.exact_rows:
            kernel = rbf(squared_distances(values, values), gamma)
            weights, bias = self._solve(kernel, samples.labels, cost * samples.weights)
            used = weights.any(axis=1)
            support, weights = values[used], weights[used]
        else:
            support = values[spread_sample(samples.labels, self.landmarks, samples.seed)]
            weights, bias = solve_on_landmarks(
                values, support, gamma, samples.labels, cost * samples.weights
            )
        linear, offset = _discriminant(centred) if share else (np.zeros((len(centre), 1), "f"), 0)
        return self.with_state(
            centre=centre,
            support=support,
            weights=(1 - share) * weights,
            linear=share * linear,
            bias=(1 - share) * bias + share * offset,
            gamma=gamma,
            best=best,
            history=history,
        )

    def scores(self, values: Matrix) -> Matrix:
        state = self.state
        centred = values - state["centre"]
        gamma = float(state["gamma"])
        margins, nearest = pair_margins(centred, state["support"], gamma, state["weights"])
        scores = class_scores(margins + centred @ state["linear"] + state["bias"])
        if state["best"][2]:
            # Linear margins grow with distance, and the reason to trust them does not.
            relative = nearest * gamma / state["best"][1]
            scores = scores / np.sqrt(relative.clip(NEAR))[:, None]
        return scores

    def settled(self) -> Self:
        cost, gamma, share = self.state["best"].tolist()
        return replace(self, trials=0, C=cost, gamma=gamma, discriminant=share)

    def _solve(self, kernel: Matrix, labels: Indices, costs: Matrix) -> tuple[Matrix, Matrix]:
        from eosin.learn.svm_solvers import solve_exactly, solve_least_squares

        return (solve_exactly if self.loss == "hinge" else solve_least_squares)(
            kernel, labels, costs
        )

    def _search(self, samples: Samples, variance: float) -> tuple[Matrix, Matrix]:
        """The best (C, relative gamma, share), and (C, relative gamma, accuracy) for each trial."""
        start = np.array([self.C, self.gamma])
        # With fewer rows than features, the covariance that it needs is mostly guessed.
        is_tried = self.discriminant == "auto" and len(samples) > samples.values.shape[1]
        share = USUAL_SHARE * is_tried if self.discriminant == "auto" else self.discriminant
        if not self.trials:
            return np.append(start, share), np.empty((0, 3))
        from eosin.learn.search import maximise

        few = few_rows(samples, self.tuning_rows)
        distances = squared_distances(few.values, few.values) / np.float32(variance)
        folds = [_Fold(few, distances, *rows) for rows in inner_folds(few, self.inner_folds)]
        if not folds:
            return np.append(start, share), np.empty((0, 3))
        weights = np.concatenate([fold.scored_weights for fold in folds])

        accuracies = []
        patients = len(np.unique(few.groups))

        def margins(point: Matrix) -> list[Matrix]:
            return list(parallel_map(lambda fold: fold.margins(self, *10**point), folds))

        def judge(by_fold: list[Matrix]) -> tuple[float, float]:
            leads = np.concatenate([*map(_Fold.leads, folds, by_fold)])
            # No setting helps a class that the inner fold never saw.
            leads, counted = leads[np.isfinite(leads)], weights[np.isfinite(leads)] / weights.sum()
            losses = np.logaddexp(0, -SLOPES[:, None] * leads) @ counted
            return counted @ (leads > 0), losses.min()

        def merit(point: Matrix) -> float:
            accuracy, loss = judge(margins(point))
            accuracies.append(accuracy)
            # A prior around the start, which the evidence outweighs as patients are added.
            loss += ((point - np.log10(start)) ** 2 / PRIOR_DECADES**2).sum() / (2 * patients)
            # Small cohorts tie on accuracy; the loss then decides.
            return float(accuracies[-1] - 1e-3 * loss if self.objective == "accuracy" else -loss)

        best, tried = maximise(merit, BOUNDS, np.log10(start), self.trials, samples.seed)
        if is_tried:
            pairs = list(zip(margins(best), map(_Fold.linear_margins, folds), strict=True))
            losses = [judge([(1 - s) * a + s * b for a, b in pairs])[1] for s in SHARES]
            share = SHARES[np.argmin(losses + (SHARES - USUAL_SHARE) ** 2 / (2 * patients))]
        return np.append(10**best, share), np.column_stack([10 ** tried[:, :2], accuracies])


def _discriminant(samples: Samples) -> tuple[Matrix, Matrix]:
    """Weights and offsets of margins for each pair of classes: about ±1 at a usual pair's means."""
    centre, means, rows = residuals(samples)
    first, second = np.triu_indices(len(means), 1)
    directions = discriminants(means, rows)
    weights = directions[:, first] - directions[:, second]
    weights /= np.median(((means[first] - means[second]).T * weights).sum(axis=0)) / 2 or 1
    middles = centre + (means[first] + means[second]) / 2
    return weights.astype(np.float32), -(middles.T * weights).sum(axis=0).astype(np.float32)


class _Fold:
    """An inner fold's distances, cut once so that a trial is only an `exp` and a solve."""

    def __init__(self, samples: Samples, distances: Matrix, fit: Mask, score: Mask) -> None:
        self.samples, self.fit, self.score = samples, fit, score
        self.within = distances[np.ix_(fit, fit)]
        self.across = distances[np.ix_(score, fit)]
        self.labels: Indices = samples.labels[fit]
        self.weights = samples.weights[fit]
        self.truth = samples.labels[score, None] == np.unique(self.labels)
        self.scored_weights = samples.weights[score]

    def margins(self, machine: BayesianSVM, cost: float, gamma: float) -> Matrix:
        weights, bias = machine._solve(rbf(self.within, gamma), self.labels, cost * self.weights)
        return rbf(self.across, gamma) @ weights + bias

    def linear_margins(self) -> Matrix:
        present, labels = np.unique(self.labels, return_inverse=True)
        classes = self.samples.classes[: len(present)]
        weights, offset = _discriminant(
            replace(self.samples.take(self.fit), labels=labels, classes=classes)
        )
        return self.samples.values[self.score] @ weights + offset

    def leads(self, margins: Matrix) -> Matrix:
        """By how much each scored row's true class beats the best other class."""
        scores = class_scores(margins)
        own, other = (np.where(side, scores, -np.inf).max(1) for side in (self.truth, ~self.truth))
        leads: Matrix = own - other
        return leads
