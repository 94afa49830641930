"""Judging segmenters. Those that need training are fitted in each fold; the rest run as set."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, did_you_mean
from eosin.core.shapes import Shapes
from eosin.io.cohort import read_cohorts
from eosin.io.truth import Case
from eosin.metrics.detection import detection_rates, score_tallies
from eosin.metrics.intervals import Estimate
from eosin.metrics.segmentation import mask_metrics
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.segment.base import Example
from eosin.workflows.auditing.findings import examine
from eosin.workflows.common.splits import Split, link, make_split
from eosin.workflows.comparison.judge import SCORE, Contest, Judge, Terms, Trial, model_bytes
from eosin.workflows.segmenting.cases import Cases, judge
from eosin.workflows.segmenting.outlining import segmenter_of
from eosin.workflows.segmenting.train_segmenter import fit_segmenter, read_examples
from eosin.workflows.train import train

METRICS = ("panoptic_quality", "aji", "dice", "jaccard", "mean_f1")
"""Means over images, so that recipes can be paired image by image. Points have only the last."""
COLUMNS = (*METRICS, "precision", "recall", "f1", "object_f1", "object_dice")


@dataclass(frozen=True, eq=False)
class SegmenterJudge(Judge):
    contest: Contest
    data: Cohort | PathLike
    terms: Terms
    cases: Cases
    plan: Split

    def shares(self, recipe: Model) -> str:
        step = segmenter_of(recipe)
        return fingerprint(recipe.filters, step.mpp) if step.needs_training else ""

    def prepare(self, recipe: Model) -> list[Example]:
        if not segmenter_of(recipe).needs_training:
            return []
        cases, examples = read_examples(recipe, self.cases)
        if len(cases.cohort) < len(self.cases.cohort):
            lost = cases.cohort.omissions(only_failed=True)[-1]
            raise EosinError(f"It cannot use every image that the others use. {lost}")
        return examples

    def trial(self, prepared: list[Example], recipe: Model, fold: str) -> Trial:
        fitting, scored = self.plan.folds[fold]
        start = time.thread_time()
        model = fit_segmenter(recipe, prepared, fitting) if prepared else recipe
        seconds, rows, ms = time.thread_time() - start, np.flatnonzero(scored), None
        if fold == self.contest.folds[0]:
            case, start = self.cases.read(rows[0]), time.thread_time()
            segmenter_of(model).segment(model.filter(case.rgb), case.mpp)
            ms = 1000 * (time.thread_time() - start)
        inner = None
        if "validation" in self.plan.folds:  # A holdout has its own part to choose on.
            choosing = np.flatnonzero(self.plan.folds["validation"][1])
            inner = float(self._tallies(model, choosing)[SCORE].mean())
        return Trial(self._tallies(model, rows), seconds, ms, model_bytes(model), inner)

    def _tallies(self, model: Model, rows: Indices) -> pd.DataFrame:
        table = pd.DataFrame([judge(model, self.cases.read(row)).tally for row in rows], rows)
        return table.assign(**{SCORE: table[self.contest.metric]})

    def metrics(self, table: pd.DataFrame) -> dict[str, Estimate]:
        def of_marks(sums: Any) -> dict[str, Any]:
            return {"mean_f1": sums["mean_f1"] / sums["images"], **detection_rates(sums)}

        figures = mask_metrics if self.cases.form == "masks" else of_marks
        tallies = table.select_dtypes("number")
        found = score_tallies(tallies, figures, self.contest.groups[table.index])
        return {name: found[name] for name in COLUMNS if name in found}

    def train(self, recipe: Model, out: Path | None, caveats: Sequence[str]) -> Any:
        options = self.terms.training
        return train(self.data, out, recipe=recipe, caveats=caveats, overwrite=True, **options)


def judge_segmenters(data: Cohort | PathLike, recipes: Sequence[Model], terms: Terms) -> Judge:
    kinds = [segmenter_of(recipe).kind for recipe in recipes]
    cohort = read_cohorts(data, test=None, test_table=None, labelled=False, **terms.columns)[0]
    cases = Cases.find(cohort, max(kinds, key=kinds.count), terms.mpp, terms.workers)
    make_split(cases.cohort, terms.split, terms.folds, terms.seed)  # Fails now.
    cases, truths = cases.map("Reading images", _truth_digest)
    known = METRICS if cases.form == "masks" else METRICS[-1:]
    if (metric := terms.metric or known[0]) not in known:
        raise EosinError(
            f"--metric '{metric}' is unknown for {cases.form}. {did_you_mean(metric, known)}"
        )
    copies = examine(cases.cohort, None, terms.workers).copies
    plan = make_split(cases.cohort, terms.split, terms.folds, terms.seed, copies)
    names = tuple(name for name in plan.folds if name != "validation")
    identity = fingerprint(cases.digests, truths, plan.folds, metric)
    groups = link(cases.cohort.table["patient"], copies)
    contest = Contest(cases.cohort, metric, plan.kind, names, groups, identity, None, plan.warnings)
    return SegmenterJudge(contest, data, terms, cases, plan)


def _truth_digest(_: int, case: Case) -> str:
    return fingerprint(case.truth.boxes if isinstance(case.truth, Shapes) else case.truth, case.mpp)
