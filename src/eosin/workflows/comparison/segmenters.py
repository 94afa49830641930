"""Judging segmenters. Those that need training are fitted in each fold; the rest run as set."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, did_you_mean
from eosin.core.shapes import Shapes
from eosin.deep.objects.finder import Finder
from eosin.io.cohort import read_cohorts
from eosin.io.truth import Case
from eosin.metrics.detection import detection_rates, score_tallies
from eosin.metrics.intervals import Estimate
from eosin.metrics.segmentation import mask_metrics
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.workflows.auditing.findings import examine
from eosin.workflows.common.splits import VALIDATION, Split, link, make_split
from eosin.workflows.comparison.judge import SCORE, Contest, Judge, Terms, Trial, model_bytes
from eosin.workflows.segmenting.cases import Cases
from eosin.workflows.segmenting.fitting import Fitter, make_fitter
from eosin.workflows.segmenting.judging import coarser, judge
from eosin.workflows.segmenting.outlining import segmenter_of

METRICS = ("panoptic_quality", "aji", "dice", "jaccard", "mean_f1")
"""Means over images, so that recipes can be paired image by image. Points have only the last."""
COLUMNS = (*METRICS, "precision", "recall", "f1", "object_f1", "object_dice")


@dataclass(frozen=True, eq=False)
class SegmenterJudge(Judge):
    contest: Contest
    cases: Cases
    plan: Split
    seed: int

    def shares(self, recipe: Model) -> str:
        return fingerprint(recipe.settings()) if segmenter_of(recipe).needs_training else ""

    def prepare(self, recipe: Model) -> Fitter | None:
        if not segmenter_of(recipe).needs_training:
            return None
        fitter = make_fitter(recipe, self.cases)
        if len(fitter.cases.cohort) < len(self.cases.cohort):
            lost = fitter.cases.cohort.omissions(only_failed=True)[-1]
            raise EosinError(f"It cannot use every image that the others use. {lost}")
        return fitter

    def at_once(self, prepared: Fitter | None) -> int:
        is_network = prepared and isinstance(segmenter_of(prepared.recipe), Finder)
        return 0 if is_network else super().at_once(prepared)

    def trial(self, prepared: Fitter | None, recipe: Model, fold: str) -> Trial:
        fitting, scored = self.plan.folds[fold]
        # A network trains on many threads, so it is timed by the clock.
        now = time.thread_time if self.at_once(prepared) else time.monotonic
        start = now()
        model = prepared.fit(fitting, self.plan.groups, self.seed) if prepared else recipe
        seconds, rows, ms = now() - start, np.flatnonzero(scored), None
        if fold == self.contest.folds[0]:
            case, start = self.cases.read(rows[0]), time.thread_time()
            segmenter_of(model).segment(model.filter(case.rgb), case.mpp)
            ms = 1000 * (time.thread_time() - start)
        inner = None
        if VALIDATION in self.plan.folds:  # A holdout has its own part to choose on.
            choosing = np.flatnonzero(self.plan.folds[VALIDATION][1])
            inner = float(self._tallies(model, choosing)[SCORE].mean())
        return Trial(self._tallies(model, rows), seconds, ms, model_bytes(model), inner)

    def _tallies(self, model: Model, rows: Indices) -> pd.DataFrame:
        verdicts = (judge(model, self.cases.read(row), self.cases.form) for row in rows)
        table = pd.DataFrame([verdict.tally for verdict in verdicts], rows).fillna(0)
        return table.assign(**{SCORE: table[self.contest.metric]})

    def metrics(self, table: pd.DataFrame) -> dict[str, Estimate]:
        def of_marks(sums: Any) -> dict[str, Any]:
            return {"mean_f1": sums["mean_f1"] / sums["images"], **detection_rates(sums)}

        figures = mask_metrics if self.cases.form == "masks" else of_marks
        tallies = table.select_dtypes("number")
        found = score_tallies(tallies, figures, self.contest.groups[table.index])
        return {name: found[name] for name in COLUMNS if name in found}


def judge_segmenters(data: Cohort | PathLike, recipes: Sequence[Model], terms: Terms) -> Judge:
    steps = [segmenter_of(recipe) for recipe in recipes]
    kinds = [step.kind for step in steps]
    usual = max(steps, key=lambda step: (step.needs_scale, kinds.count(step.kind)))
    cohort = read_cohorts(data, test=None, test_table=None, labelled=False, **terms.columns)[0]
    cases = Cases.find(cohort, usual, terms.mpp, terms.workers)
    make_split(cases.cohort, terms.split, terms.folds, terms.seed)  # Fails now.
    cases, truths = cases.map("Reading images", _truth_digest)
    cases = replace(cases, form=reduce(coarser, [step.gives for step in steps], cases.form))
    known = METRICS if cases.form == "masks" else METRICS[-1:]
    if (metric := terms.metric or known[0]) not in known:
        raise EosinError(
            f"--metric '{metric}' is unknown for {cases.form}. {did_you_mean(metric, known)}"
        )
    copies = examine(cases.cohort, None, terms.workers).copies
    plan = make_split(cases.cohort, terms.split, terms.folds, terms.seed, copies)
    identity = fingerprint(cases.digests, truths, plan.folds, metric)
    groups = link(cases.cohort.table["patient"], copies)
    contest = Contest(
        cases.cohort, metric, plan.kind, plan.scored, groups, identity, None, plan.warnings
    )
    return SegmenterJudge(contest, cases, plan, terms.seed)


def _truth_digest(_: int, case: Case) -> str:
    names = [None if own is None else list(own) for own in (case.classes, case.values)]
    places = case.truth.boxes if isinstance(case.truth, Shapes) else case.truth
    return fingerprint(places, names, case.mpp)
