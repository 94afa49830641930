"""Support vector machines on dot products: the linear and the sigmoid kernel."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from eosin.core.arrays import Indices, Matrix
from eosin.core.samples import Samples
from eosin.core.steps import Classifier
from eosin.learn.folds import few_rows, inner_folds
from eosin.learn.head import Head
from eosin.learn.kernels import BLOCK_ROWS, class_scores
from eosin.learn.layers import forward, layers_state
from eosin.learn.moments import column_squares, mean_row

BOUNDS = np.log10([[0.1, 300], [0.02, 3]])
"""Of C and of gamma."""


@dataclass(frozen=True, kw_only=True)
class DotSVM(Classifier):
    """Dot products are of centred rows, and relative to the features' total variance."""

    kernel: Literal["linear", "sigmoid"] = "linear"
    trials: int = 0
    """Of Bayesian optimisation. With 0, `C` and `gamma` are used as they are."""
    C: float = 10.0
    gamma: float = 0.5
    offset: float = -1.0
    """The sigmoid kernel is tanh(gamma × dot product + offset)."""
    tuning_rows: int = 1500
    exact_rows: int = 6000
    """Beyond this, machines fitted on parts of the rows are averaged, so time grows linearly."""

    def __post_init__(self) -> None:
        self.require(0 <= self.trials <= 1000, "trials must be from 0 to 1000")
        self.require(self.C > 0 and self.gamma > 0, "C and gamma must be above 0")
        sizes = (self.tuning_rows, self.exact_rows)
        self.require(min(sizes) >= 10, "tuning_rows and exact_rows must be 10 or more")

    def fit(self, samples: Samples) -> Self:
        from eosin.learn.svm_solvers import solve_exactly

        tuned, centre = self._tuned(samples), mean_row(samples)
        values = samples.values - centre
        variance = float(np.average(column_squares(values.T), weights=samples.weights)) or 1.0
        gain = (tuned.gamma if self.kernel == "sigmoid" else 1) / variance
        parts = _parts(samples, self.exact_rows)
        pairs = len(samples.classes) * (len(samples.classes) - 1) // 2
        weights, bias = np.zeros((len(values), pairs), np.float32), np.zeros(pairs, np.float32)
        # Each class then weighs as much in a part as in the whole.
        costs = tuned.C * len(parts) * samples.weights / np.bincount(np.concatenate(parts))
        for rows in parts:
            own = values[rows]
            found = solve_exactly(self._kernel(own, own, gain), samples.labels[rows], costs[rows])
            weights[rows] += found[0] / len(parts)
            bias += found[1] / len(parts)
        best = np.array([tuned.C, tuned.gamma])
        if self.kernel == "linear":
            state = layers_state(centre, [gain * (values.T @ weights)], [bias])
            return self.with_state(**state, best=best)
        used = weights.any(axis=1)
        return self.with_state(
            centre=centre,
            support=values[used],
            weights=weights[used],
            bias=bias,
            gain=gain,
            best=best,
        )

    def scores(self, values: Matrix) -> Matrix:
        state = self.state
        if self.kernel == "linear":
            return class_scores(forward(state, values))
        support, gain = state["support"], float(state["gain"])
        blocks = np.array_split(values - state["centre"], 1 + len(values) // (BLOCK_ROWS // 4))
        margins = np.vstack([self._kernel(b, support, gain) @ state["weights"] for b in blocks])
        return class_scores(margins + state["bias"])

    def settled(self) -> Self:
        cost, gamma = self.state["best"].tolist()
        return replace(self, trials=0, C=cost, gamma=gamma)

    def _kernel(self, a: Matrix, b: Matrix, gain: float) -> Matrix:
        products = a @ b.T
        products *= gain
        if self.kernel == "sigmoid":
            products += self.offset
            np.tanh(products, out=products)
        return products

    def _tuned(self, samples: Samples) -> "DotSVM":
        """This step with the settings that do best on inner folds."""
        if not self.trials:
            return self
        from eosin.learn.search import maximise

        few = few_rows(samples, self.tuning_rows)
        folds = [(few.take(fit), few.take(score)) for fit, score in inner_folds(few)]
        names = ("C", "gamma") if self.kernel == "sigmoid" else ("C",)

        def at(point: Matrix) -> DotSVM:
            return replace(self, trials=0, **dict(zip(names, (10**point).tolist(), strict=True)))

        def accuracy(point: Matrix) -> float:
            right = total = 0.0
            for fit, score in folds:
                scores = Head(classifier=at(point)).fit_classifier(fit).scores(score.values)
                # Small cohorts tie on accuracy; the wider margin then wins.
                lead = scores[np.arange(len(score)), score.labels]
                right += score.weights @ ((scores.argmax(1) == score.labels) + 1e-3 * np.tanh(lead))
                total += score.weights.sum()
            return right / total

        if not folds:
            return self
        start = np.log10([getattr(self, name) for name in names])
        return at(maximise(accuracy, BOUNDS[: len(names)], start, self.trials, samples.seed)[0])


def _parts(samples: Samples, most: int) -> list[Indices]:
    """Parts of about `most` rows that each hold every class. A rare class's rows recur."""
    count = -(-len(samples) // most)
    if count == 1:
        return [np.arange(len(samples))]
    rng = np.random.default_rng(samples.seed)
    members = [rng.permutation(np.flatnonzero(samples.labels == c)) for c in set(samples.labels)]
    return [
        np.concatenate([rows if len(rows) < 10 * count else rows[part::count] for rows in members])
        for part in range(count)
    ]
