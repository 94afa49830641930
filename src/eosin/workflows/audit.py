"""`audit`: what in a cohort would make a model's figures misleading."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import eosin
from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.core.prediction import Prediction
from eosin.io.cohort import read_cohorts
from eosin.io.layout import REPORT_FILE, write_report, write_summary
from eosin.io.locks import exclusive
from eosin.io.outputs import check_output, staged
from eosin.io.tables import write_table
from eosin.model.model import Model
from eosin.model.recipe import load_recipe
from eosin.report.page import render
from eosin.workflows.auditing.findings import Examination, examine
from eosin.workflows.classifying.dataset import check_classes, load_dataset
from eosin.workflows.classifying.validation import gather, validate
from eosin.workflows.common.inputs import announce, check_options, refuse_volumes
from eosin.workflows.common.results import omitted
from eosin.workflows.common.splits import make_split
from eosin.workflows.slides.slide_cohorts import is_annotated, suit_recipe

DUPLICATES, FLAGGED, FACTS = "duplicates.csv", "findings.csv", "audit.json"
FILES = (DUPLICATES, FLAGGED, FACTS, REPORT_FILE)


@dataclass(frozen=True, eq=False)
class Audit:
    """What `audit` returns."""

    duplicates: pd.DataFrame
    """`path, group` of each image that has a copy."""
    findings: pd.DataFrame
    """`path, label, patient, finding`: a row for each thing to check about an image."""
    summary: dict[str, Any]
    """The content of `audit.json`."""

    @property
    def warnings(self) -> list[str]:
        return list(self.summary["warnings"])

    def __repr__(self) -> str:
        return f"<Audit: {self.summary['headline']}>"


@exclusive
def audit(
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    test: Cohort | PathLike | None = None,
    test_table: PathLike | pd.DataFrame | None = None,
    quick: bool = False,
    recipe: PathLike | Model = "default",
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    mpp: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Audit:
    """Look for copies, leaks, shortcuts, wrong labels and bad images. Labels are optional.

    Wrong labels are found by cross-validating `recipe`, which `quick` skips.
    """
    check_options(mpp, device, workers)
    unfitted = load_recipe(recipe)
    refuse_volumes(unfitted)
    if out is not None:
        check_output(Path(out), FILES, overwrite)
    columns: dict[str, Any] = {"label": label, "patient": patient, "site": site}
    labelled = False if is_annotated(data, unfitted) else None
    cohort, external = read_cohorts(data, table, test, test_table, labelled=labelled, **columns)
    examined = examine(announce(cohort), external and announce(external), workers).readable()
    held_out, skipped = None, "--quick skips this check."
    if not quick:
        try:
            held_out = _cross_validate(examined, unfitted, mpp, workers)
        except EosinError as error:
            skipped = str(error)
    findings = examined.findings(held_out)

    read = [cohort for cohort in (examined.cohort, examined.test) if cohort is not None]
    warnings = [line for c in read for line in c.omissions(only_failed=True)] + findings.warnings
    things = count(len(warnings), "thing") if warnings else "nothing"
    images = count(findings.facts["images"], "synthetic image" if read[0].is_synthetic else "image")
    summary = {
        "headline": f"The audit of {images} found {things} to look at.",
        "warnings": warnings,
        **findings.facts,
        "labels_unchecked": skipped if held_out is None else None,
        **omitted(*read),
        "data": str(read[0].root.resolve()),
        "notes": [line for c in read for line in (*c.notes, *c.omissions())],
        "eosin": eosin.__version__,
    }
    result = Audit(findings.duplicates, findings.flagged, summary)
    if out is not None:
        with staged(Path(out)) as folder:
            write_table(result.duplicates, folder / DUPLICATES)
            write_table(result.findings, folder / FLAGGED)
            write_summary(summary, folder / FACTS)
            write_report(render("audit.html", summary=summary, section=findings.html), folder)
    return result


def _cross_validate(
    examined: Examination, recipe: Model, mpp: float | None, workers: int | None
) -> Prediction:
    cohort = examined.cohort
    if recipe.segments:
        raise EosinError(f"'{recipe.recipe}' finds objects. Give a classifier's --recipe.")
    if not any(cohort.classes):
        raise EosinError("The files have no labels.")
    check_classes(cohort)
    recipe = suit_recipe(recipe, cohort, mpp)
    if recipe.role("pooling"):
        cohort = replace(cohort, unit="slide")
    split = make_split(cohort, None, None, 0, examined.copies)
    dataset = load_dataset(cohort, recipe, mpp, workers, 0)
    if len(dataset.cohort) < len(cohort):
        raise EosinError(dataset.cohort.omissions(only_failed=True)[-1])
    model, (folds,) = validate(dataset, split)
    return gather(folds, model.classes)
