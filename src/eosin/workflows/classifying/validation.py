"""Fitting a recipe in every fold, and on everything."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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

FIT_BYTES = 3_000_000_000
"""Roughly what the fits that run at once may hold together."""


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    held_out: pd.DataFrame
    """A row of `predictions.csv` for each scored image, indexed by its row in the cohort."""
    facts: dict[str, Any]
    extra: Any = None


def fit_fold(
    dataset: Dataset,
    groups: Indices,
    name: str,
    rows: Mask,
    scored: Mask,
    study: Callable[[Model, Matrix, Indices], Any] | None = None,
) -> tuple[Model, Fold]:
    """Fit on `rows` and predict `scored`. `study` gets the model and those features and labels."""
    table = dataset.cohort.table
    model, samples, values = dataset.samples(rows, groups)
    model = model.fit(samples)
    held = np.flatnonzero(scored)
    if not len(held):
        return model, Fold(name, pd.DataFrame(), {})
    described = dataset.described.take(held)
    # Declining the hard images would flatter the figures.
    answers = answer(model, values[held], described.flags, may_decline=False).set_axis(held)
    if (threshold := model.head.decision.threshold) is not None:
        answers["threshold"] = threshold
    known = dataset.cohort.identify(name).loc[held]
    facts = {
        "fold": name,
        "fitted_on": int(rows.sum()),
        "scored": len(held),
        "accuracy": float((known["label"] == answers["predicted"]).mean()),
        "lacks": sorted(set(model.classes) - set(table["label"][rows])),
        "search": search_history(model),
        "learning": learning_history(model),
    }
    extra = study(model, values[held], dataset.labels[held]) if study else None
    return model, Fold(name, pd.concat([known, answers], axis=1), facts, extra)


def fits_at_once(dataset: Dataset) -> int:
    """As many as memory allows: a fit holds a few copies of the features, and a kernel."""
    features = 4 * dataset.described.values.nbytes * (1 + len(dataset.copies))
    return max(1, FIT_BYTES // (features + 12 * min(len(dataset.cohort), 6000) ** 2))


def validate(
    dataset: Dataset, *splits: Split, study: Callable[[Model, Matrix, Indices], Any] | None = None
) -> tuple[Model, list[list[Fold]]]:
    """The model fitted on everything, and the folds of each split.

    The first split also groups the final model's inner folds, and its folds are passed to `study`.
    """
    everything = np.ones(len(dataset.cohort), bool)
    jobs = [(splits[0], "", everything, ~everything)]
    jobs += [(split, name, *sides) for split in splits for name, sides in split.folds.items()]

    def fit(job: tuple[Split, str, Mask, Mask]) -> Model | Fold:
        split, name, rows, scored = job
        studied = study if split is splits[0] else None
        model, fold = fit_fold(dataset, split.groups, name, rows, scored, studied)
        return fold if name else model

    if dataset.model.trains_networks:  # Each takes every core, and shows its own progress.
        log.info(
            "Training a network on all the images, then one for each of %d folds.", len(jobs) - 1
        )
        done: Any = iter([fit(job) for job in jobs])
    else:
        results = parallel_map(fit, jobs, dataset.workers, most=fits_at_once(dataset))
        done = iter(list(track(results, "Fitting", len(jobs))))
    return next(done), [[next(done) for _ in split.folds] for split in splits]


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
