"""How far an image is from everything that the model was trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eosin.core.arrays import Mask, Matrix
from eosin.core.samples import Samples
from eosin.core.steps import Step
from eosin.learn.folds import few_rows, inner_folds
from eosin.learn.scaling import Scale

ROWS = 3000
COLUMNS = 256
"""A network's first features, of colour and fine texture, tell foreign images best."""
SHRINKAGE = 0.01


@dataclass(frozen=True, kw_only=True)
class Familiarity(Step):
    """The Mahalanobis distance from the training images, against that of held-out patients.

    H&E from another laboratory can be as distant as a blood smear. It is worth an answer with a
    flag, so an image in the colours of H&E is declined only when it is much further.
    """

    unfamiliar: float = 0.99
    """An image is flagged if it is further than this share of held-out patients' images."""
    decline: float = 1.3
    """It is declined at this multiple of that distance..."""
    decline_stained: float = 2.5
    """...or at this one, if it has the colours of H&E."""

    def __post_init__(self) -> None:
        self.require(0 < self.unfamiliar <= 1, "unfamiliar must be above 0 and at most 1")
        self.require(min(self.decline, self.decline_stained) >= 1, "decline must be 1 or more")

    def fit(self, samples: Samples) -> Self:
        few = few_rows(replace(samples, values=samples.values[:, :COLUMNS]), ROWS)
        held_out = [
            self._shaped(few.take(fit))._distances(few.values[score])
            for fit, score in inner_folds(few)
        ]
        # With nothing to hold out there is no yardstick, and nothing is called unfamiliar.
        distances = np.concatenate(held_out or [np.array([np.inf])])
        limit = np.quantile(distances, self.unfamiliar, method="higher")
        return self.with_state(**self._shaped(few).state, limit=limit)

    def judge(self, values: Matrix, stained: Mask) -> tuple[Mask, Mask]:
        """Which rows are unfamiliar, and which are so strange as to be declined."""
        distances, limit = self._distances(values[:, :COLUMNS]), self.state["limit"]
        most = np.where(stained, self.decline_stained, self.decline)
        return distances > limit, distances > most * limit

    def _shaped(self, samples: Samples) -> Self:
        scale = Scale().fit(samples)
        scaled = scale.apply(samples.values).astype(np.float64)
        covariance = scaled.T @ scaled / len(scaled) + SHRINKAGE * np.eye(scaled.shape[1])
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return self.with_state(**scale.state, whitening=whitening.astype(np.float32))

    def _distances(self, values: Matrix) -> Matrix:
        whitened = Scale(state=self.state).apply(values) @ self.state["whitening"]
        return np.asarray(np.linalg.norm(whitened, axis=1))
