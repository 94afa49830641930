"""Which named features a model leans on, and how they differ between the classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eosin.core.arrays import Indices, Matrix
from eosin.core.errors import count, some
from eosin.core.samples import Samples
from eosin.learn.head import Head
from eosin.learn.importance import alike_columns, losses_from_swapping
from eosin.learn.scaling import Scale, is_known
from eosin.metrics.differences import class_differences
from eosin.metrics.intervals import Estimate
from eosin.metrics.paired import weighted_means
from eosin.model.model import Model
from eosin.runtime.parallel import parallel_map
from eosin.workflows.classifying.dataset import Dataset
from eosin.workflows.classifying.validation import Fold
from eosin.workflows.common.splits import link

SWAPPED_ROWS = 600
"""Over all the folds. A smaller cohort's images are used several times."""
MOST_CLUSTERS = 40
MOST_DIFFERENCES = 200
FALSE_DISCOVERIES = 0.05


class HeldOut(NamedTuple):
    head: Head
    values: Matrix
    labels: Indices


def keep_held_out(model: Model, values: Matrix, labels: Indices) -> HeldOut | None:
    """The `keep` for `validate`. A network's features have no names to report."""
    is_named = model.role("features") and not model.role("pooling")
    return HeldOut(model.head, values, labels) if is_named else None


def explain_features(
    dataset: Dataset, model: Model, folds: Sequence[Fold], groups: Indices
) -> dict[str, Any] | None:
    """The summary's `features`, from folds that were shown to `keep_held_out`."""
    held: list[HeldOut] = [fold.kept for fold in folds]
    if held[0] is None:
        return None
    rows = np.concatenate([fold.held_out.index for fold in folds])
    values, labels = np.vstack([own.values for own in held]), dataset.labels[rows]
    groups = link(dataset.cohort.table["patient"], groups)[rows]
    names, steps = np.array(model.columns), model.extractors
    owner = np.repeat(np.arange(len(steps)), [len(step.columns()) for step in steps])
    # A vocabulary that each fold learns anew has columns that mean something else in each.
    is_named = [step in model.role("features") and not step.learns for step in steps]
    named = np.flatnonzero(np.take(is_named, owner))

    clusters = _clusters(values, labels, named)
    kinds = [np.flatnonzero(owner == number) for number in range(len(steps))] if steps[1:] else []
    losses = _losses(dataset, held, values, groups, [*clusters, *kinds])
    features = [
        {"name": str(names[cluster[0]]), "alike": names[cluster[1:]].tolist(), "importance": loss}
        for cluster, loss in zip(clusters, losses, strict=False)
    ]
    families = [
        {"name": step.name, "columns": len(columns), "importance": loss}
        for step, columns, loss in zip(steps, kinds, losses[len(clusters) :], strict=False)
    ]
    gaps = ~is_known(values)
    return {
        "named": sorted(features, key=_importance, reverse=True),
        "families": sorted(families, key=_importance, reverse=True),
        "differences": _differences(values[:, named], labels, groups, names[named], model.classes),
        "constant": names[np.setdiff1d(named, _varying(values))].tolist(),
        "missing": names[gaps.any(axis=0)].tolist(),
        "images_missing": int(gaps.any(axis=1).sum()),
    }


def feature_warnings(features: dict[str, Any] | None) -> list[str]:
    if not features or not features["missing"]:
        return []
    return [
        f"{count(features['images_missing'], 'image')} lacked a value for some of "
        f"{count(len(features['missing']), 'feature')} ({some(features['missing'])}). "
        "The training mean stood in."
    ]


def _differences(
    values: Matrix, labels: Indices, groups: Indices, names: Any, classes: tuple[str, ...]
) -> list[dict[Any, Any]]:
    """The features that differ between classes by more than chance, the clearest first."""
    if not len(names) or len(set(labels)) < 2:
        return []
    found = class_differences(np.where(is_known(values), values, np.nan), labels, groups)
    found.insert(0, "name", names)
    found.insert(1, "class", np.take(classes, found.pop("label")))
    found = found[found["q"] <= FALSE_DISCOVERIES]
    found = found.sort_values("auc", key=lambda auc: -(auc - 0.5).abs(), kind="stable")
    return found[:MOST_DIFFERENCES].to_dict("records")


def _importance(entry: dict[str, Any]) -> float:
    return float(entry["importance"]["value"])


def _varying(values: Matrix) -> Indices:
    return np.flatnonzero(Scale().fit(Samples.of(values, np.zeros(len(values), int))).state["gain"])


def _clusters(values: Matrix, labels: Indices, named: Indices) -> list[Indices]:
    usable = np.intersect1d(named, _varying(values))
    if not len(usable):
        return []
    samples = Samples.of(values[:, usable], labels)
    scaled = Samples.of(Scale().fit(samples).apply(samples.values), labels)
    return [usable[cluster] for cluster in alike_columns(scaled, MOST_CLUSTERS)]


def _losses(
    dataset: Dataset, held: list[HeldOut], values: Matrix, groups: Indices, sets: list[Indices]
) -> list[Estimate]:
    """For each set of columns, the mean loss on images that the fold's model never saw."""
    if not sets:
        return []
    rng = np.random.default_rng(dataset.seed)
    starts = np.cumsum([0, *(len(own.labels) for own in held)])
    drawn = np.sort(np.resize(rng.permutation(len(values)), SWAPPED_ROWS))
    jobs = []
    for own, start, end in zip(held, starts, starts[1:], strict=False):
        rows = drawn[(start <= drawn) & (drawn < end)] - start
        # Features that were learned in another fold would be foreign to this one.
        pool = own.values if dataset.model.learns_from_pixels else values
        if len(rows):
            jobs.append((own, rows, pool[rng.integers(len(pool), size=len(rows))]))

    def swap(job: tuple[HeldOut, Indices, Matrix]) -> Matrix:
        (head, own, labels), rows, donors = job
        return losses_from_swapping(head.probabilities, own[rows], labels[rows], donors, sets)

    losses = np.vstack(list(parallel_map(swap, jobs, dataset.workers)))
    return weighted_means(losses, np.ones(len(drawn)), groups[drawn])
