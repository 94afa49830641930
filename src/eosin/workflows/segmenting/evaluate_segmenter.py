"""`evaluate` for a segmenter: its objects against masks, points or boxes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Mask, PathLike, Pixels
from eosin.core.cohort import Cohort
from eosin.core.errors import count, some
from eosin.core.prediction import OK
from eosin.io.cohort import read_cohorts
from eosin.io.outputs import staged
from eosin.metrics.by_class import class_metrics
from eosin.metrics.detection import detection_curve, score_detections, score_tallies
from eosin.metrics.intervals import Estimate, allow_for_luck
from eosin.metrics.segmentation import PER_IMAGE, score_masks
from eosin.model.model import Model
from eosin.report.segmenter import headline, ranking, segmenter_report
from eosin.runtime.parallel import parallel_map
from eosin.segment.objects import Form
from eosin.workflows.auditing.findings import examine
from eosin.workflows.auditing.fingerprints import recognise
from eosin.workflows.common.results import SEEN, Result, few_patients, provenance
from eosin.workflows.common.splits import link
from eosin.workflows.segmenting.cases import Cases
from eosin.workflows.segmenting.judging import Verdict, coarser, draw, judge
from eosin.workflows.segmenting.outlining import segmenter_of

COUNTS = ("true_objects", "found_objects", "matched")
SHOWN = 2
"""Of the worst images, and of the best."""


@dataclass(frozen=True, eq=False)
class Scored:
    """Some of the cases, each judged by a model that was not fitted on it."""

    cases: Cases
    copies: Indices
    """For each case, a number that its copies share."""
    rows: Indices
    verdicts: Sequence[Verdict]
    models: Callable[[int], Model]
    """By row of the cases."""
    folds: Sequence[str] | str = "test"

    @property
    def form(self) -> Form:
        return coarser(self.cases.form, segmenter_of(self.models(int(self.rows[0]))).gives)

    def metrics(self, among: Mask | None = None) -> dict[str, Estimate]:
        chosen = np.arange(len(self.rows)) if among is None else np.flatnonzero(among)
        groups = link(self.cases.cohort.table["patient"], self.copies)[self.rows[chosen]]
        verdicts = [self.verdicts[position] for position in chosen.tolist()]
        metrics = score_detections([verdict.matches for verdict in verdicts], groups)
        tallies = pd.DataFrame([verdict.tally for verdict in verdicts]).fillna(0)
        if self.form == "masks":
            metrics = score_masks(tallies, groups) | metrics
        typed = [(v.typed, group) for v, group in zip(verdicts, groups, strict=True) if v.typed]
        if any(matches.truth_labels for matches, _ in typed):
            ranked = score_detections(*zip(*typed, strict=True))
            metrics |= {key: ranked[key] for key in ranked if key.startswith(("map", "ap_"))}
            metrics |= score_tallies(tallies, class_metrics, groups)
        units = len(set(groups))
        return {
            name: estimate if units < 2 or "hausdorff" in name else allow_for_luck(estimate, units)
            for name, estimate in metrics.items()
        }

    def table(self) -> pd.DataFrame:
        """A row per image, indexed by its row of the cases."""
        columns = [*COUNTS, *(PER_IMAGE if self.form == "masks" else ["mean_f1"])]
        tallies = pd.DataFrame([verdict.tally for verdict in self.verdicts], self.rows)[columns]
        known = self.cases.cohort.table[["path", "patient"]].iloc[self.rows].assign(fold=self.folds)
        table = known.join(tallies.rename(columns={"mean_f1": "f1"}))
        return table.assign(status=OK, flags="")

    def result(self, model: Model, warnings: Sequence[str], **facts: Any) -> Result:
        cohort, table = self.cases.cohort, self.table()
        patients = table["patient"].nunique() if cohort.has_patients else None
        step, few = segmenter_of(model), few_patients(patients, len(table))
        if few and len(table) < len(cohort):
            few = [f"Only one fold was scored. {few[0]} --folds 5 scores every image."]
        warnings = [*warnings, *self.cases.warnings, *few]
        named = {name for v in self.verdicts if v.typed for name in v.typed.truth_labels}
        if unknown := sorted(named - {"", *step.classes}):
            warnings.append(
                f"The truth has classes that the model lacks ({some(unknown)}). It knows "
                f"{some(step.classes, 8)}. If they are the same, spell them alike."
            )
        notes = [*cohort.notes]
        if self.cases.partial:
            notes.append(f"{count(self.cases.partial, 'image')}: only marked fields were scored.")
        summary = {
            "task": "segmentation" if self.form == "masks" else "detection",
            "truth": self.form,
            "kind": step.kind,
            "classes": list(step.classes),
            "parts_objects": step.parts_objects,
            f"point_radius_{'um' if step.needs_scale else 'px'}": step.point_radius,
            "images": len(table),
            "patients": patients,
            **{name: int(table[name].sum()) for name in COUNTS},
            "metrics": self.metrics(),
            **facts,
            "warnings": warnings,
            **provenance(cohort, model, self.cases.mpp),
            "notes": notes,
        }
        return Result(model, table, summary | {"headline": headline(summary)})

    def write(self, folder: Path, result: Result) -> None:
        """Write the predictions, figures and report."""
        ranked = result.predictions.sort_values(ranking(result.summary), kind="stable").index
        shown = list(dict.fromkeys([*ranked[:SHOWN], *ranked[-SHOWN:]]))

        def picture(row: int) -> Pixels:
            return draw(self.models(row), self.cases.read(row))

        pictures = dict(zip(shown, parallel_map(picture, shown, self.cases.workers), strict=True))
        curve = detection_curve([verdict.matches for verdict in self.verdicts])
        result.write(folder, segmenter_report(result.summary, result.predictions, curve, pictures))


def evaluate_segmenter(
    model: Model,
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    table: PathLike | pd.DataFrame | None = None,
    mpp: float | None = None,
    workers: int | None = None,
    caveats: Sequence[str] = (),
    facts: Mapping[str, Any] | None = None,
    known: set[str] | None = None,
    **columns: Any,
) -> Result:
    """`columns` are the `patient` and `site` of `read_cohort`. `facts` join the summary.

    `known` are the training patients in lower case, or None if they are not known.
    """
    cohort = read_cohorts(data, table, None, None, labelled=False, **columns)[0]
    cases = Cases.find(cohort, segmenter_of(model), mpp, workers)
    rows = cases.cohort.table
    shared = rows["path"][rows["patient"].str.casefold().isin(known or ())]
    is_unsure = known is None and bool(model.classes)
    scored, result = score_segmenter(model, cases, None if is_unsure else list(shared))
    if known and not cohort.has_patients:
        unchecked = "These images may be of training patients. Pass --patient, as for training."
        caveats = [*caveats, unchecked]
    result.summary.update(facts or {}, warnings=[*caveats, *result.summary["warnings"]])
    if out is not None:
        with staged(Path(out)) as folder:
            scored.write(folder, result)
    return result


def score_segmenter(
    model: Model, cases: Cases, leaked: Sequence[str] | None
) -> tuple[Scored, Result]:
    """`leaked` are the paths known to share a patient with, or to copy, a training image.

    It is None if the training patients are not known.
    """
    cases = replace(cases, segmenter=segmenter_of(model)).checked()
    cases, verdicts = cases.map("Scoring images", lambda _, case: judge(model, case, cases.form))
    table = cases.cohort.table
    examined = examine(cases.cohort, None, cases.workers)
    scored = Scored(cases, examined.copies, np.arange(len(table)), verdicts, lambda _: model)
    seen = recognise(model, examined.survey.glances) | table["path"].isin(leaked or ()).to_numpy()
    warnings, facts = [], {}
    if seen.any():
        warnings.append(
            f"Training images, their copies or their patients make up "
            f"{count(int(seen.sum()), 'test image')} ({some(table['path'][seen])}), which flatters "
            "the figures."
        )
        if not seen.all():
            facts["without_leaks"] = {"metrics": scored.metrics(~seen)}
    are_new = cases.cohort.has_patients and leaked is not None and not seen.any()
    result = scored.result(
        model,
        warnings,
        split="test",
        figure="new patients" if are_new else "per image",
        seen_in_training=int(seen.sum()),
        **facts,
    )
    flagged = result.predictions.assign(flags=np.where(seen, SEEN, ""))
    return scored, replace(result, predictions=flagged)
