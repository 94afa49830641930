"""Judging classifiers: the folds and the fits are those of `train`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, did_you_mean, some
from eosin.core.prediction import Prediction
from eosin.metrics.classification import score_classes
from eosin.metrics.intervals import Estimate
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.workflows.auditing.findings import Examination, start_survey
from eosin.workflows.classifying.dataset import Dataset, load_dataset
from eosin.workflows.classifying.groups import read_groups
from eosin.workflows.classifying.training_data import audit_rows, read_training_data
from eosin.workflows.classifying.validation import fit_fold, fits_at_once
from eosin.workflows.common.sources import read_sample
from eosin.workflows.common.splits import Split, link, make_split
from eosin.workflows.comparison.judge import SCORE, Contest, Judge, Terms, Trial, model_bytes
from eosin.workflows.slides.slide_cohorts import suit_recipe

METRICS = ("accuracy", "balanced_accuracy")
COLUMNS = (*METRICS, "sensitivity", "specificity", "precision", "f1", "mcc", "kappa", "roc_auc")
UNEVEN = 2
"""If one class is over this many times another's size, plain accuracy rewards neglecting it."""
AFTER_FEATURES = ("scale", "select", "imbalance", "classifier", "calibration", "decision")
TIMED_IMAGES = 5
TIMED_SECONDS = 0.2


@dataclass(frozen=True, eq=False)
class ClassifierJudge(Judge):
    contest: Contest
    terms: Terms
    plan: Split
    first: Dataset
    """Of the first recipe that could run. Its pass over the images decided the folds."""
    first_shares: str

    def shares(self, recipe: Model) -> str:
        return _feature_key(recipe)

    def prepare(self, recipe: Model) -> Dataset:
        first = self.first
        if _feature_key(recipe) == self.first_shares:
            return first
        dataset = _load(first.cohort, recipe, self.terms)
        if len(dataset.cohort) < len(first.cohort):
            lost = dataset.cohort.omissions(only_failed=True)
            own = [line for line in lost if line not in first.cohort.omissions()]
            raise EosinError(f"It cannot use every image that the others use. {own[0]}")
        return dataset

    def at_once(self, prepared: Dataset) -> int:
        return 0 if prepared.model.trains_networks else fits_at_once(prepared)

    def trial(self, prepared: Dataset, recipe: Model, fold: str) -> Trial:
        dataset = replace(prepared, model=_with_head(prepared.model, recipe))
        rows, scored = next(sides for sides in self.plan.fits if fold in sides[1])
        start = time.thread_time()
        model, (*choosing, fitted) = fit_fold(dataset, self.plan.groups, rows, scored)
        seconds = time.thread_time() - start
        if epochs := fitted.facts["learning"]:  # By the clock, and with any resumed epochs.
            seconds = epochs[-1]["seconds"]

        table = fitted.held_out[["label", "predicted", *(f"p_{name}" for name in model.classes)]]
        table = table.assign(**{SCORE: (table["label"] == table["predicted"]).astype(float)})
        confusion = np.array(model.about.get("inner_confusion", [[0]]))
        if choosing:  # A holdout has its own part to choose on.
            part = Prediction(model.classes, choosing[0].held_out)
            confusion = np.zeros((len(model.classes),) * 2)
            np.add.at(confusion, (part.labels, part.predicted), 1)
        is_timed = fold == self.contest.folds[0] and not model.role("pooling")
        ms = _ms_per_image(model, dataset) if is_timed else None
        inner = _from_confusion(confusion, self.contest.metric)
        return Trial(table, seconds, ms, model_bytes(model), inner)

    def metrics(self, table: pd.DataFrame) -> dict[str, Estimate]:
        model = replace(self.first.model, classes=self.contest.cohort.classes)
        groups = self.contest.groups[table.index]
        found = score_classes(Prediction(model.classes, table), groups, model.positive, model.order)
        names = (*COLUMNS, "weighted_kappa")
        return {name: found["metrics"][name] for name in names if name in found["metrics"]}


def judge_classifiers(data: Cohort | PathLike, recipes: Sequence[Model], terms: Terms) -> Judge:
    if (metric := terms.metric) not in (None, *METRICS):
        raise EosinError(f"--metric '{metric}' is unknown. {did_you_mean(str(metric), METRICS)}")
    cohort = read_training_data(recipes[0], data, terms.mpp, terms.workers, **terms.columns).cohort
    for recipe in recipes:
        recipe.head.check(cohort.classes)
    if cohort.unit == "tile" and len({(r.tiling, bool(r.role("pooling"))) for r in recipes}) > 1:
        raise EosinError(
            "These recipes would cut the annotated slides into different tiles, so their figures "
            "could not be paired. Give all the same tiling.size and tiling.mpp, and no pooling."
        )
    make_split(cohort, terms.split, terms.folds, terms.seed, cohort.file_rows)  # Fails now.
    if terms.by:
        read_groups(cohort, terms.by)
    recipe, first, examined, copies = _first_to_load(cohort, recipes, terms)
    cohort, labels, digests = first.cohort, first.labels, first.described.digests
    plan = make_split(cohort, terms.split, terms.folds, terms.seed, copies)

    scored = np.any([plan.folds[name][1] for name in plan.scored], axis=0)
    sizes = np.bincount(labels)
    metric = metric or METRICS[int(sizes.max() > UNEVEN * sizes.min())]
    weights = 1 / np.bincount(labels, scored).clip(1)[labels] if metric != "accuracy" else None
    identity = fingerprint(
        digests, cohort.classes, labels, plan.groups, plan.folds, metric, terms.seed, terms.mpp
    )
    groups = link(cohort.table["patient"], copies)
    warnings = (*plan.warnings, *_never_learned(cohort, plan), *examined.findings().warnings)
    contest = Contest(cohort, metric, plan.kind, plan.scored, groups, identity, weights, warnings)
    return ClassifierJudge(contest, terms, plan, first, _feature_key(recipe))


def _load(cohort: Cohort, recipe: Model, terms: Terms, *observe: Any) -> Dataset:
    recipe = suit_recipe(recipe, cohort.files, terms.mpp)
    if cohort.unit != "tile":
        cohort = replace(cohort, unit="slide" if recipe.role("pooling") else "image")
    return load_dataset(cohort, recipe, terms.mpp, terms.workers, terms.seed, *observe)


def _first_to_load(
    cohort: Cohort, recipes: Sequence[Model], terms: Terms
) -> tuple[Model, Dataset, Examination, Indices]:
    """The first recipe that can run, its features, and the audit made on the way."""
    errors = []
    for recipe in {_feature_key(recipe): recipe for recipe in recipes}.values():
        try:
            surveyor = start_survey(cohort)
            dataset = _load(cohort, recipe, terms, surveyor.observe)
            return recipe, dataset, *audit_rows(dataset.cohort, None, terms.workers, surveyor)
        except EosinError as error:
            errors.append(error)
    raise errors[0]


def _never_learned(cohort: Cohort, plan: Split) -> list[str]:
    labels = cohort.table["label"]
    lacking = sorted(
        {c for fit, held in plan.folds.values() for c in {*labels[held]} - {*labels[fit]}}
    )
    if not lacking:
        return []
    return [f"One fold holds out all of {some(lacking)}, so every recipe gets those wrong."]


def _feature_key(recipe: Model) -> str:
    before = {role: s for role, s in recipe.settings().items() if role not in AFTER_FEATURES}
    return fingerprint(before, recipe.copies, recipe.role("segmenter"))


def _with_head(prepared: Model, recipe: Model) -> Model:
    """The prepared image steps with the recipe's others. No fold judges familiarity."""
    head = {role: recipe.role(role) for role in AFTER_FEATURES}
    scales = zip(head["scale"], prepared.role("scale"), strict=True)
    head["scale"] = tuple(replace(own, state=ready.state) for own, ready in scales)
    return prepared.with_steps(**head, familiarity=[])


def _from_confusion(confusion: Any, metric: str) -> float | None:
    right, sizes = confusion.diagonal(), confusion.sum(axis=1)
    if not sizes.any():
        return None
    if metric == "accuracy":
        return float(right.sum() / sizes.sum())
    return float(np.mean(right[sizes > 0] / sizes[sizes > 0]))


def _ms_per_image(model: Model, dataset: Dataset) -> float | None:
    """From pixels to probabilities. The first call loads code and weights, so is not counted."""
    times: list[float] = []
    images = read_sample(dataset.sources, dataset.mpp, TIMED_IMAGES)
    for image in [*images[:1], *images]:
        start = time.thread_time()
        model.head.probabilities(model.extract([model.tiling.to_scale(*image)]))
        times.append(time.thread_time() - start)
        if sum(times[1:]) > TIMED_SECONDS:
            break
    # A worker may have been sent the features, and not see the images.
    return 1000 * float(np.median(times[1:])) if images else None
