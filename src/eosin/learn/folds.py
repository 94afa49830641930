"""The one fold maker. Outer and inner folds all keep a group's rows together."""

import numpy as np

from eosin.core.arrays import Indices, Mask
from eosin.core.samples import Samples

INNER_FOLDS = 3


def deal(labels: Indices, groups: Indices, shares: list[float], seed: int) -> Indices:
    """Each row's part, where part `i` should get `shares[i]` of every class.

    Groups are dealt largest first, each to the part that most lacks its classes. No part stays
    empty if there are groups enough. Unlike scikit-learn's `StratifiedGroupKFold`, this takes
    unequal shares, and classes with fewer rows than parts.
    """
    _, labels = np.unique(labels, return_inverse=True)
    _, groups = np.unique(groups, return_inverse=True)
    holds = np.zeros((groups.max() + 1, labels.max() + 1))
    np.add.at(holds, (groups, labels), 1)
    holds /= holds.sum(axis=0)
    order = np.random.default_rng(seed).permutation(len(holds))
    order = order[np.argsort(-(holds[order] ** 2).sum(axis=1), kind="stable")]

    share = np.array(shares)
    filled = np.zeros((len(share), holds.shape[1]))
    parts = np.zeros(len(holds), np.intp)
    for dealt, group in enumerate(order):
        sizes = filled.sum(axis=1) / share
        cost = ((filled + holds[group] / 2) @ holds[group]) / share
        if len(order) - dealt <= (sizes == 0).sum():
            cost[sizes > 0] = np.inf
        parts[group] = np.lexsort((sizes, cost.round(14)))[0]
        filled[parts[group]] += holds[group]
    return parts[groups]


def make_folds(labels: Indices, groups: Indices, folds: int, seed: int) -> Indices:
    """Each row's fold, from 0. There are fewer than `folds` if there are fewer groups."""
    folds = min(folds, len(np.unique(groups)))
    return deal(labels, groups, [1 / folds] * folds, seed)


def inner_folds(samples: Samples, folds: int = INNER_FOLDS) -> list[tuple[Mask, Mask]]:
    """(fit, score) rows for tuning or calibration. Only original rows are scored.

    A fit side may lack classes, but has at least two. With one group the list is empty.
    """
    fold = make_folds(samples.labels, samples.groups, folds, samples.seed)
    pairs = [(fold != held, (fold == held) & samples.original) for held in np.unique(fold)]
    return [
        (fit, score)
        for fit, score in pairs
        if score.any() and len(np.unique(samples.labels[fit])) > 1
    ]


def spread_sample(labels: Indices, most: int, seed: int) -> Indices:
    """At most `most` random rows, in order. Classes keep their shares, but none gets too few."""
    order = np.random.default_rng(seed).permutation(len(labels))
    sizes = np.bincount(labels)
    rank = np.empty(len(labels))
    rank[order[np.argsort(labels[order], kind="stable")]] = np.concatenate(
        [np.arange(size) for size in sizes]
    )
    assured = most // (4 * len(sizes))
    urgency = np.where(rank <= assured, -1, rank / sizes[labels])
    return np.sort(np.argsort(urgency, kind="stable")[:most])


def few_rows(samples: Samples, most: int) -> Samples:
    """The rows of `spread_sample`."""
    if len(samples) <= most:
        return samples
    return samples.take(spread_sample(samples.labels, most, samples.seed))
