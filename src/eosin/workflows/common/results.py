"""What `train` and `evaluate` give, whatever the task."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import eosin
from eosin.core.cohort import Cohort
from eosin.core.errors import count
from eosin.io.layout import (
    METRICS_FILE,
    OPTIONAL_FILES,
    PREDICTIONS_FILE,
    write_report,
    write_summary,
)
from eosin.io.outputs import staged
from eosin.io.tables import write_table
from eosin.model import catalog
from eosin.model.model import Model
from eosin.workflows.common.splits import Split

FEW_PATIENTS = 20
SEEN = "seen in training"
"""The flag of a test image that is a training image, its copy, or of a training patient."""


@dataclass(frozen=True, eq=False)
class Result:
    """What `train` and `evaluate` return."""

    model: Model
    predictions: pd.DataFrame
    summary: dict[str, Any]
    """The content of `metrics.json`."""
    sections: tuple[str, ...] = ()
    """More of the report, as HTML."""

    @property
    def metrics(self) -> pd.DataFrame:
        """One row per metric: `value`, and the 95% interval's `low` and `high`."""
        return pd.DataFrame(self.summary["metrics"], dtype=float).T

    def __repr__(self) -> str:
        return f"<Result: {self.summary['headline']}>"

    def write(self, folder: Path, page: str) -> None:
        """Write `RESULT_FILES`, with `page` as the report."""
        write_table(self.predictions, folder / PREDICTIONS_FILE)
        write_summary(self.summary, folder / METRICS_FILE)
        write_report(page, folder)


def joined(validated: Result, tested: Result) -> Result:
    """The external set's result, which carries the cross-validation's inside it."""
    inner, outer = validated.summary, tested.summary
    summary = outer | {
        "cross_validation": inner,
        "warnings": outer["warnings"] + inner["warnings"],
        "failed": outer["failed"] + inner["failed"],
    }
    return replace(tested, summary=summary, sections=tested.sections + validated.sections)


@contextmanager
def staged_run(out: Path) -> Iterator[Path]:
    """`staged`, for a run. What only an earlier run had would pass for this one's, so it goes."""
    with staged(out) as folder:
        yield folder
        for name in OPTIONAL_FILES:
            (out / name).unlink(missing_ok=True)


def few_patients(patients: int | None, scored: int, unit: str = "image") -> list[str]:
    """A warning if the figures rest on few patients, or without ids on few `scored` rows."""
    if (units := patients or scored) >= FEW_PATIENTS:
        return []
    so = "even the intervals are rough" if units > 1 else "there are no intervals"
    return [f"With {count(units, 'patient' if patients else unit)}, {so}."]


def split_caveat(cohort: Cohort, plan: Split) -> list[str]:
    """A warning if the split lets a patient be on both sides."""
    if plan.kind in ("patient", "site"):
        return []
    noun = cohort.files.unit
    fix = "Leave out --split" if cohort.has_patients else "Name the patients with --patient"
    return [
        f"These figures are per {noun}. {noun.capitalize()}s of one patient may be on both "
        f"sides of a split, so a new patient will probably get less. {fix} to measure that."
    ]


def describe_steps(model: Model) -> dict[str, list[dict[str, Any]]]:
    """The model's settings, with the catalog's line on each step."""
    return {
        role: [step | {"summary": catalog.find(role, step["name"]).summary} for step in steps]
        for role, steps in model.settings().items()
    }


def omitted(*cohorts: Cohort) -> dict[str, Any]:
    """The inputs that failed, for the summary."""
    return {"failed": [name for cohort in cohorts for name in (*cohort.failed, *cohort.missing)]}


def provenance(cohort: Cohort, model: Model, mpp: float | None) -> dict[str, Any]:
    """For the summary: the data, the inputs that failed, and the settings."""
    return {
        "unit": cohort.unit,
        **omitted(cohort),
        "data": str(cohort.root.resolve()),
        "mpp": mpp,
        "synthetic": cohort.is_synthetic or bool(model.about.get("synthetic")),
        "notes": [*cohort.notes, *cohort.omissions()],
        "recipe": model.recipe,
        "copies": model.copies,
        "steps": describe_steps(model),
        "eosin": eosin.__version__,
    }
