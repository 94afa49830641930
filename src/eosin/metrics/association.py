"""Tests of many measurements against one clinical variable, with the patient as the unit.

All work on ranks, so no outlier and no choice of scale can make a finding.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import gammaln

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.metrics.cox import fit_cox

LEAST_PATIENTS, LEAST_IN_GROUP, LEAST_EVENTS = 6, 3, 5
SMALLEST_P, LARGEST_LOG_RATIO = 1e-300, 50
Z = float(stats.norm.ppf(0.975))
COLUMNS = ("patients", "effect", "low", "high", "p")


def compare_groups(values: Matrix, groups: Indices, patients: Indices) -> pd.DataFrame:
    """`COLUMNS` for each column of `values`, by the Kruskal-Wallis test.

    For two groups that is Mann and Whitney's, and the effect is Cliff's delta: the chance that a
    value of group 1 is above one of group 0, less the chance that it is below. For more, the
    effect is epsilon squared: the share of the ranks' variance that lies between groups.
    """

    def test(rows: Mask, ranks: Matrix) -> Any:
        member = np.eye(groups.max() + 1)[groups[rows]]
        sizes = member.sum(axis=0)
        if sizes.min() < LEAST_IN_GROUP:
            return np.nan
        p, means = (
            _rank_test(ranks, member[:, 1:], patients[rows]),
            member.T @ ranks / sizes[:, None],
        )
        if len(sizes) == 2:
            delta = 2 * (means[1] - means[0]) / len(ranks)
            return np.column_stack([delta, *_delta_interval(delta, *sizes), p])
        return np.column_stack([sizes @ means**2 / (ranks**2).sum(0), p * np.nan, p * np.nan, p])

    return _each(values, patients, test)


def correlate(values: Matrix, variable: Matrix, patients: Indices) -> pd.DataFrame:
    """`COLUMNS` for each column of `values`: Spearman's rho, with Bonett and Wright's interval."""

    def test(rows: Mask, ranks: Matrix) -> Any:
        other = _centred_ranks(variable[rows])
        if not other.any():
            return np.nan
        rho = other @ ranks / np.sqrt(other @ other * (ranks**2).sum(axis=0))
        middle = np.arctanh(rho.clip(-1 + 1e-12, 1 - 1e-12))
        half = Z * np.sqrt((1 + rho**2 / 2) / (len(set(patients[rows])) - 3))
        p = _rank_test(ranks, other[:, None], patients[rows])
        return np.column_stack([rho, np.tanh(middle - half), np.tanh(middle + half), p])

    return _each(values, patients, test)


def hazard_ratios(values: Matrix, times: Matrix, events: Mask) -> pd.DataFrame:
    """`COLUMNS` for each column of `values`, a row per patient, by Cox's model.

    The ratio is per standard deviation of the values' normal scores. The test is the score test,
    which stays finite when a measurement orders the events perfectly and the ratio does not.
    """

    def test(rows: Mask, ranks: Matrix) -> Any:
        if events[rows].sum() < LEAST_EVENTS:
            return np.nan
        normal = stats.zscore(stats.norm.ppf(0.5 + ranks / len(ranks)))
        fits = fit_cox(normal, times[rows], events[rows])
        logs = fits.log_ratio[:, None] + Z * fits.error[:, None] * [0, -1, 1]
        logs[~(abs(logs).max(axis=1) < LARGEST_LOG_RATIO)] = np.nan
        # As in `_rank_test`, ties must not shrink the variance.
        untied = (ranks**2).mean(axis=0) / ((len(ranks) ** 2 - 1) / 12)
        chi2 = np.minimum(fits.score, stats.chi2.isf(SMALLEST_P, 1)) * untied
        return np.column_stack([np.exp(logs), stats.chi2.sf(chi2, 1)])

    return _each(values, np.arange(len(times)), test)


def kaplan_meier(times: Matrix, events: Mask) -> tuple[Matrix, Matrix]:
    """The corners of the curve: times from 0 to the last, and the share with no event by then."""
    curve = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf
    return np.append(0, curve.quantiles), np.append(1, curve.probabilities)


def false_discovery(p: Matrix) -> Matrix:
    """q-values by Benjamini and Yekutieli, which hold however the tests depend on each other."""
    return np.asarray(stats.false_discovery_control(p, method="by"))


def _each(values: Matrix, patients: Indices, test: Callable[[Mask, Matrix], Any]) -> pd.DataFrame:
    """Call `test(rows, centred ranks)` on the known values. NaN where nothing can be tested."""
    result = np.full((values.shape[1], len(COLUMNS)), np.nan)
    for rows, columns in _missing_alike(values):
        result[columns, 0] = known = len(set(patients[rows]))
        if known >= LEAST_PATIENTS:
            ranks = _centred_ranks(values[np.ix_(rows, columns)])
            if (varies := ranks.any(axis=0)).any():
                result[columns[varies], 1:] = test(rows, ranks[:, varies])
    return pd.DataFrame(result, columns=list(COLUMNS))


def _missing_alike(values: Matrix) -> Iterator[tuple[Mask, Indices]]:
    known, alike = np.isfinite(values), dict[bytes, list[int]]()
    for column, pattern in enumerate(known.T):
        alike.setdefault(pattern.tobytes(), []).append(column)
    return ((known[:, columns[0]], np.array(columns)) for columns in alike.values())


def _centred_ranks(values: Matrix) -> Matrix:
    return np.asarray(stats.rankdata(values, axis=0) - (len(values) + 1) / 2)


def _rank_test(ranks: Matrix, design: Matrix, patients: Indices) -> Matrix:
    """p-values for any dependence of each column of ranks on the design's columns."""
    size, freedom = design.shape
    design = design - design.mean(axis=0)
    scores = design.T @ ranks
    # The variance is that of ranks without ties. The usual correction lets a measurement that is
    # 0 for all but a few patients reach p-values that no permutation could.
    chi2 = (scores * np.linalg.solve(design.T @ design, scores)).sum(0) / (size * (size + 1) / 12)
    numbers = np.unique(patients, return_inverse=True)[1]
    units = numbers.max() + 1
    alike = np.unique(design, axis=0, return_counts=True)[1]
    most, least = size - 1, np.exp(gammaln(alike + 1).sum() - gammaln(size + 1))
    if units < size:
        # A patient has several rows, so the variance comes from each patient's sum.
        own = np.zeros((units, ranks.shape[1], freedom))
        np.add.at(own, numbers, ranks[:, :, None] * design[:, None, :])
        inverse = np.linalg.pinv(np.einsum("pma,pmb->mab", own, own), hermitian=True)
        chi2 = np.einsum("am,mab,bm->m", scores, inverse, scores)
        most, least = units, 0.5**units
    # With few patients, chi-squared gives too high a p and the F distribution too low a one.
    by_f = stats.beta.sf(chi2 / most, freedom / 2, max(1, most - freedom) / 2)
    p = np.sqrt(stats.chi2.sf(chi2, freedom)) * np.sqrt(by_f)
    return np.asarray(p.clip(max(2 * least, SMALLEST_P), 1))


def _delta_interval(delta: Matrix, one: float, other: float) -> tuple[Matrix, Matrix]:
    """Newcombe's score interval: the true values from which `delta` is within `Z` errors."""
    share = np.linspace(0, 1, 4001)
    spread = 1 + ((one + other) / 2 - 1) * ((1 - share) / (2 - share) + share / (1 + share))
    reach, true = 2 * Z * np.sqrt(share * (1 - share) * spread / (one * other)), 2 * share - 1
    highest = np.maximum.accumulate(true + reach)
    lowest = np.minimum.accumulate((true - reach)[::-1])[::-1]
    return np.interp(delta, highest, true), np.interp(delta, lowest, true)
