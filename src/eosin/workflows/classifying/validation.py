"""Fitting a recipe in every fold, and on everything."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.errors import some
from eosin.core.prediction import Prediction
from eosin.model.model import Model
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.classifying.answers import answer
from eosin.workflows.classifying.dataset import Dataset
from eosin.workflows.common.splits import Split

Keep: TypeAlias = Callable[[Model, Matrix, Indices], Any]
"""Is shown a fold's model, and its held-out features and labels."""

FIT_BYTES = 3_000_000_000
"""Roughly what the fits that run at once may hold together."""


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    held_out: pd.DataFrame
    """A row of `predictions.csv` for each scored image, indexed by its row in the cohort."""
    facts: dict[str, Any]
    kept: Any = None
    """What `Keep` gave."""


def fit_fold(
    dataset: Dataset,
    groups: Indices,
    rows: Mask,
    scored: Mapping[str, Mask],
    keep: Keep | None = None,
) -> tuple[Model, list[Fold]]:
    """Fit once on `rows`, and predict each named set of other rows."""
    model, samples, values = dataset.samples(rows, groups)
    model = model.fit(samples)
    lacks = sorted(set(model.classes) - set(dataset.cohort.table["label"][rows]))

    def fold(name: str, held: Indices) -> Fold:
        flags = dataset.described.take(held).flags
        # Declining the hard images would flatter the figures.
        answers = answer(model, values[held], flags, may_decline=False).set_axis(held)
        if (threshold := model.head.decision.threshold) is not None:
            answers["threshold"] = threshold
        known = dataset.cohort.identify(name).loc[held]
        facts = {
            "fold": name,
            "fitted_on": int(rows.sum()),
            "scored": len(held),
            "accuracy": float((known["label"] == answers["predicted"]).mean()),
            "lacks": lacks,
            "search": search_history(model),
            "learning": learning_history(model),
        }
        kept = keep(model, values[held], dataset.labels[held]) if keep else None
        return Fold(name, pd.concat([known, answers], axis=1), facts, kept)

    return model, [fold(name, np.flatnonzero(held)) for name, held in scored.items()]


def fits_at_once(dataset: Dataset) -> int:
    """As many as memory allows: a fit holds a few copies of the features, and a kernel."""
    features = 4 * dataset.described.values.nbytes * (1 + len(dataset.copies))
    return max(1, FIT_BYTES // (features + 12 * min(len(dataset.cohort), 6000) ** 2))


def validate(
    dataset: Dataset, *splits: Split, keep: Keep | None = None
) -> tuple[Model, list[list[Fold]]]:
    """The model fitted on everything, and the folds of each split.

    The first split also groups the final model's inner folds, and its folds are shown to `keep`.
    """
    jobs: list[tuple[Split, Mask, dict[str, Mask]]]
    jobs = [(splits[0], np.ones(len(dataset.cohort), bool), {})]
    jobs += [(split, *sides) for split in splits for sides in split.fits]

    def fit(job: tuple[Split, Mask, dict[str, Mask]]) -> Model | list[Fold]:
        split, rows, scored = job
        own = keep if split is splits[0] else None
        model, folds = fit_fold(dataset, split.groups, rows, scored, own)
        return folds if scored else model

    if dataset.model.trains_networks:  # Each takes every core, and shows its own progress.
        log.info("Training a network on all the images, then %d more to validate.", len(jobs) - 1)
        done: Any = iter([fit(job) for job in jobs])
    else:
        results = parallel_map(fit, jobs, dataset.workers, most=fits_at_once(dataset))
        done = iter(list(track(results, "Fitting", len(jobs))))
    return next(done), [[fold for _ in split.fits for fold in next(done)] for split in splits]


def gather(folds: list[Fold], classes: tuple[str, ...]) -> Prediction:
    return Prediction(classes, pd.concat([fold.held_out for fold in folds]).sort_index())


def missing_classes(folds: list[Fold]) -> list[str]:
    """A warning for each fold that was fitted without some class."""
    return [
        f"Fold {fold.name} had no training image of {some(fold.facts['lacks'])}, so it could not "
        "name any such image rightly. Those that it held out count as errors."
        for fold in folds
        if fold.facts["lacks"]
    ]


def learning_history(model: Model) -> list[dict[str, float]]:
    """Each epoch of the encoder's training, if it was trained."""
    curves = [step.state["curves"] for step in model.role("encoder") if "curves" in step.state]
    names = ("loss", "held_out_loss", "held_out_accuracy", "seconds")
    return [dict(zip(names, row, strict=True)) for first in curves[:1] for row in first.tolist()]


def search_history(model: Model) -> list[dict[str, float]]:
    """Each trial of the classifier's search, if it made one."""
    history = model.head.classifier.state.get("history", np.empty((0, 3)))
    return [dict(zip(("C", "gamma", "accuracy"), row, strict=True)) for row in history.tolist()]
