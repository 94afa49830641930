"""Cox's model with one covariate and Efron's ties (1977), for many covariates at once.

A general library fits them one by one and loops over event times, which is 100 times slower.
"""

from typing import NamedTuple

import numpy as np

from eosin.core.arrays import Mask, Matrix

LEAST_INFORMATION, TOLERANCE, ROUNDS = 1e-9, 1e-7, 100


class CoxFits(NamedTuple):
    """A value for each column. NaN if it does not vary among those at risk."""

    log_ratio: Matrix
    """Also NaN if the fit does not converge."""
    error: Matrix
    """The standard error of that."""
    score: Matrix
    """The score test's chi-squared, with one degree of freedom."""


class _Likelihood:
    def __init__(self, times: Matrix, events: Mask) -> None:
        # With the longest times first, everyone at risk at a time is a run from the top.
        self.order = np.argsort(-times, kind="stable")
        earliness = -times[self.order]
        self.events = np.flatnonzero(events[self.order])
        moments = earliness[self.events]
        self.last_at_risk = np.searchsorted(earliness, moments, "right") - 1
        _, self.firsts, self.tie, sizes = np.unique(
            moments, return_index=True, return_inverse=True, return_counts=True
        )
        # Events that are tied leave the risk set by equal shares.
        self.gone = ((np.arange(len(moments)) - self.firsts[self.tie]) / sizes[self.tie])[:, None]

    def slopes(self, values: Matrix, log_ratios: Matrix) -> tuple[Matrix, Matrix]:
        """Each column's gradient and information."""
        values = values[self.order]
        risks = np.exp(values * log_ratios)
        total, first, second = (
            self._at_risk(v) for v in (risks, risks * values, risks * values**2)
        )
        mean = first / total
        return (values[self.events] - mean).sum(axis=0), (second / total - mean**2).sum(axis=0)

    def _at_risk(self, terms: Matrix) -> Matrix:
        """For each event, the sum over those at risk."""
        tied = np.add.reduceat(terms[self.events], self.firsts)[self.tie]
        return np.asarray(terms.cumsum(axis=0)[self.last_at_risk] - self.gone * tied)


def fit_cox(values: Matrix, times: Matrix, events: Mask) -> CoxFits:
    """A model for each standardised column of `values`, by Newton's method."""
    likelihood, fits = _Likelihood(times, events), CoxFits(*np.full((3, values.shape[1]), np.nan))
    gradient, information = likelihood.slopes(values, np.zeros(values.shape[1]))
    columns = np.flatnonzero(information > LEAST_INFORMATION)
    fits.score[columns] = gradient[columns] ** 2 / information[columns]
    guess = (gradient[columns] / information[columns]).clip(-1, 1)
    with np.errstate(all="ignore"):  # A column that orders the events perfectly runs to infinity.
        for _ in range(ROUNDS):
            gradient, information = likelihood.slopes(values[:, columns], guess)
            step = gradient / information
            guess, is_done = guess + step, abs(step) < TOLERANCE
            fits.log_ratio[columns[is_done]] = guess[is_done]
            fits.error[columns[is_done]] = information[is_done] ** -0.5
            goes_on = ~is_done & np.isfinite(guess)
            columns, guess = columns[goes_on], guess[goes_on]
            if not len(columns):
                break
    return fits
