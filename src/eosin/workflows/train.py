"""`train`: from labelled images to a validated classifier."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.core.prediction import Prediction
from eosin.io.layout import MODEL_FILE, RUN_FILES, VALIDATION_FILE
from eosin.io.locks import exclusive
from eosin.io.outputs import check_output
from eosin.io.tables import write_table
from eosin.io.volume_files import holds_volumes
from eosin.model.file import load, save
from eosin.model.model import Model
from eosin.model.recipe import Settings, load_recipe
from eosin.report.features import extra_sections
from eosin.report.wording import headline
from eosin.runtime.inference import on_cpu
from eosin.runtime.progress import log
from eosin.workflows.auditing.findings import Findings, start_survey
from eosin.workflows.auditing.fingerprints import remember
from eosin.workflows.classifying.dataset import Dataset, load_dataset
from eosin.workflows.classifying.extraction import describe
from eosin.workflows.classifying.groups import read_groups, score_groups
from eosin.workflows.classifying.importance import explain_features, feature_warnings, keep_held_out
from eosin.workflows.classifying.scoring import score, write_result
from eosin.workflows.classifying.training_data import audit_rows, read_training_data
from eosin.workflows.classifying.validation import (
    Fold,
    gather,
    learning_history,
    missing_classes,
    search_history,
    validate,
)
from eosin.workflows.common.inputs import check_options
from eosin.workflows.common.results import (
    Result,
    few_patients,
    joined,
    provenance,
    split_caveat,
    staged_run,
)
from eosin.workflows.common.splits import TEST, VALIDATION, Split, image_split, make_split
from eosin.workflows.evaluate import score_model
from eosin.workflows.retrieval.cases import save_cases
from eosin.workflows.segmenting.choosing import choose_recipe


@exclusive
def train(
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    recipe: PathLike | Model = "default",
    settings: Settings = (),
    split: str | None = None,
    folds: int | None = None,
    test: Cohort | PathLike | None = None,
    test_table: PathLike | pd.DataFrame | None = None,
    positive: str | None = None,
    sensitivity: float | None = None,
    by: str | None = None,
    seed: int = 0,
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    mpp: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
    caveats: Sequence[str] = (),
) -> Result:
    """Validate a recipe on held-out patients, then fit it on every image.

    The options are those of `eosin train`; `settings` is `--set`. With `out`, the model, report,
    figures and predictions are written there.
    """
    check_options(mpp, device, workers)
    if recipe == "default" and not isinstance(data, Cohort) and holds_volumes(Path(data)):
        recipe = "unet3d"
    if recipe == "default" and not (label or by or positive or sensitivity):
        recipe = choose_recipe(data, mpp, table=table, patient=patient, site=site)
    unfitted = load_recipe(recipe, settings)
    if unfitted.segments:
        if label or by or positive or sensitivity:
            raise EosinError(
                f"'{unfitted.recipe}' finds objects. Leave out --label, --by, --positive and "
                "--sensitivity, which are for classifiers."
            )
        given: dict[str, Any] = {"table": table, "patient": patient, "site": site, "mpp": mpp}
        given |= {"split": split, "folds": folds, "test": test, "test_table": test_table}
        given |= {"seed": seed, "workers": workers, "overwrite": overwrite, "caveats": caveats}
        if unfitted.takes_volumes:
            from eosin.workflows.volumes.training import train_volumes

            return train_volumes(unfitted, data, out, **given)
        from eosin.workflows.segmenting.train_segmenter import train_segmenter

        return train_segmenter(unfitted, data, out, **given)
    asked: dict[str, Any] = {"positive": positive, "sensitivity": sensitivity}
    if asked := {key: value for key, value in asked.items() if value is not None}:
        unfitted = unfitted.with_steps(decision=[replace(unfitted.head.decision, **asked)])
    if out is not None:
        check_output(Path(out), RUN_FILES, overwrite)
    columns: dict[str, Any] = {"table": table, "label": label, "patient": patient, "site": site}
    read = read_training_data(
        unfitted, data, mpp, workers, test=test, test_table=test_table, **columns
    )
    make_split(read.cohort, split, folds, seed, read.cohort.file_rows)  # Fails now, not later.
    if by:
        read_groups(read.test or read.cohort, by)

    surveyor = start_survey(read.cohort, read.test)
    dataset = load_dataset(read.cohort, read.recipe, mpp, workers, seed, surveyor.observe)
    cohort = dataset.cohort
    for line in cohort.omissions(only_failed=True):
        log.warning("%s", line)
    examined, copies = audit_rows(cohort, read.test, workers, surveyor)
    plan = make_split(cohort, split, folds, seed, copies)
    beside = image_split(cohort, plan, seed, copies, dataset.model.trains_networks)
    model, (validated, by_image) = validate(dataset, plan, beside, keep=keep_held_out)
    model = remember(model, examined.own.glances)
    model = replace(model, about={**model.about, "synthetic": cohort.is_synthetic})
    held_out = gather(validated, model.classes)
    findings = examined.findings(None if cohort.unit == "tile" else held_out)
    result = _validated(
        model,
        dataset,
        plan,
        validated,
        by_image,
        copies,
        findings,
        caveats,
        None if read.test else by,
    )
    validation = result.predictions
    if read.test is not None:
        leaked = examined.leaked[read.test.file_rows]
        result = joined(result, score_model(model, read.test, mpp, workers, leaked, by))
    if out is not None:
        with staged_run(Path(out)) as folder:
            _save_and_check(model, dataset, folder / MODEL_FILE)
            write_result(folder, result, read.test or cohort)
            save_cases(folder, model, dataset, copies, patient)
            if read.test is not None:
                write_table(validation, folder / VALIDATION_FILE)
    return result


def _validated(
    model: Model,
    dataset: Dataset,
    plan: Split,
    folds: list[Fold],
    by_image: list[Fold],
    copies: Indices,
    findings: Findings,
    caveats: Sequence[str],
    by: str | None,
) -> Result:
    cohort, held_out = dataset.cohort, gather(folds, model.classes)
    extra = {}
    if plan.kind == "holdout":
        parts = {
            name: Prediction(model.classes, rows) for name, rows in held_out.table.groupby("fold")
        }
        held_out, extra = parts[TEST], {VALIDATION: score(parts[VALIDATION], model, copies)}
    if by_image:
        rows = gather(by_image, model.classes).table
        extra["by_image"] = {
            "accuracy": float((rows["label"] == rows["predicted"]).mean()),
            "images": len(rows),
        }
    if by:
        extra["by"] = score_groups(held_out, cohort, by, model, copies)
    if features := explain_features(dataset, model, folds, plan.groups):
        extra["features"] = features
    figures = score(held_out, model, copies)
    warnings = [
        *split_caveat(cohort, plan),
        *few_patients(figures["patients"], figures["images"], cohort.unit),
        *caveats,
        *cohort.omissions(only_failed=True),
        *plan.warnings,
        *missing_classes(folds),
        *feature_warnings(features),
        *findings.warnings,
    ]
    summary = {
        "split": plan.kind,
        "figure": plan.figure,
        **figures,
        **extra,
        "cohort": {
            "images": len(cohort),
            "patients": cohort.has_patients * cohort.table["patient"].nunique(),
            "patient_ids": sorted(set(cohort.table["patient"]) - {""}),
        },
        "folds": [fold.facts for fold in folds],
        "search": search_history(model),
        "learning": learning_history(model),
        "audit": findings.facts,
        "warnings": warnings,
        **provenance(cohort, model, dataset.mpp),
        "seed": dataset.seed,
    }
    summary["headline"] = headline(summary)
    return Result(model, held_out.table, summary, (*extra_sections(summary), findings.html))


def _save_and_check(model: Model, dataset: Dataset, path: Path) -> None:
    save(model, path)
    rows = np.arange(0, len(dataset.sources), max(1, len(dataset.sources) // 4))

    def probabilities(version: Model) -> Any:
        if model.role("pooling"):
            return version.head.probabilities(dataset.described.values[rows])
        few = [dataset.sources[row] for row in rows]
        return version.head.probabilities(
            describe(version, few, dataset.mpp, dataset.workers).values
        )

    with on_cpu():  # A GPU's rounding depends on what else is in the batch.
        is_same = np.allclose(probabilities(model), probabilities(load(path)), atol=1e-6)
    if not is_same:
        raise EosinError(
            f"The saved model gives other scores than the fitted one, so none was kept. "
            f"This is a fault in Eosin, with the recipe '{model.recipe}'. Please report it."
        )
