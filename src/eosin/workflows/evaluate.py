"""`evaluate`: score a trained model on labelled images."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from eosin.core.arrays import Mask, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count, some
from eosin.core.prediction import DECLINED, FAILED, NO_TISSUE, OK, SEPARATOR, Prediction
from eosin.io.cohort import read_cohorts
from eosin.io.layout import METRICS_FILE, MODEL_FILE, RESULT_FILES
from eosin.io.locks import exclusive
from eosin.io.outputs import check_output, staged
from eosin.model.file import saved_at
from eosin.model.model import Model
from eosin.report.features import extra_sections
from eosin.report.wording import headline
from eosin.workflows.auditing.findings import examine, start_survey
from eosin.workflows.auditing.fingerprints import recognise
from eosin.workflows.classifying.answers import answer_described
from eosin.workflows.classifying.dataset import model_labels
from eosin.workflows.classifying.extraction import Observer, describe
from eosin.workflows.classifying.groups import read_groups, score_groups
from eosin.workflows.classifying.scoring import score, write_result
from eosin.workflows.common.inputs import as_model, check_options, chosen_device, with_scale
from eosin.workflows.common.results import SEEN, Result, few_patients, provenance
from eosin.workflows.predict import predict
from eosin.workflows.slides.slide_cohorts import as_rows, is_annotated
from eosin.workflows.slides.slide_sources import row_sources


@exclusive
def evaluate(
    model: Model | PathLike,
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    by: str | None = None,
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    mpp: float | None = None,
    model_mpp: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> Result:
    """Score `model` on labelled images. With `out`, write the figures, predictions and report."""
    check_options(mpp, device, workers)
    if out is not None:
        check_output(Path(out), RESULT_FILES, overwrite)
    trained = as_model(model, or_volumes=True)
    known = None if isinstance(model, Model) else _training_patients(Path(model))
    if trained.takes_volumes:
        from eosin.workflows.volumes.scoring import evaluate_volumes

        if by or label or mpp or model_mpp:
            raise EosinError("Volumes take no --by, --label, --mpp or --model-mpp. Leave them out.")
        return evaluate_volumes(
            trained, data, out, known, table, workers, patient=patient, site=site
        )
    trained = with_scale(trained, model_mpp)
    # For the viewer, which asks the model again.
    facts = {"model": path} if (path := saved_at(model)) else {}
    if trained.segments:
        from eosin.workflows.segmenting.evaluate_segmenter import evaluate_segmenter

        if by:
            raise EosinError(
                f"'{trained.recipe}' finds objects. Leave out --by: it is for classifiers."
            )
        given: dict[str, Any] = {"table": table, "patient": patient, "site": site, "facts": facts}
        return evaluate_segmenter(
            trained, data, out, mpp=mpp, workers=workers, known=known, **given
        )
    columns: dict[str, Any] = {"label": label, "patient": patient, "site": site}
    files = read_cohorts(
        data, table, None, None, labelled=not is_annotated(data, trained), **columns
    )[0]
    cohort = as_rows(files, trained, mpp, workers)
    if by:
        read_groups(cohort, by)  # Fails now, not later.
    patients = cohort.table["patient"].str.casefold()
    leaked = None if known is None else patients.isin(known).to_numpy()
    result = score_model(trained, cohort, mpp, workers, leaked, by)
    result.summary.update(facts)
    if out is not None:
        with staged(Path(out)) as folder:
            write_result(folder, result, cohort)
    return result


def _training_patients(model: Path) -> set[str] | None:
    """From the run around the model, if it is still there. The model itself names no one."""
    folder = model if model.is_dir() else model.parent
    if not (model.is_dir() or model.name == MODEL_FILE):
        return None
    try:
        summary = json.loads((folder / METRICS_FILE).read_bytes())
        ids = summary.get("cross_validation", summary)["cohort"]["patient_ids"]
        return {name.casefold() for name in ids} or None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def score_model(
    model: Model,
    cohort: Cohort,
    mpp: float | None,
    workers: int | None,
    leaked: Mask | None = None,
    by: str | None = None,
) -> Result:
    """`leaked` marks images known to share a patient with, or to copy, a training image.

    It is None if the training patients are not known.
    """
    labels = model_labels(cohort, model.classes)
    surveyor = start_survey(cohort)
    answers = _answers(model, cohort, mpp, workers, surveyor.observe)
    examined = examine(cohort.files, None, workers, surveyor)
    seen = recognise(model, examined.survey.glances)[cohort.file_rows]
    seen = seen if leaked is None else seen | leaked
    copies = examined.copies[cohort.file_rows]
    table = pd.concat([cohort.identify("test").assign(label=labels), answers], axis=1)
    table.loc[seen, "flags"] = (table["flags"][seen] + SEPARATOR + SEEN).str.lstrip(SEPARATOR)
    failed = table[table["status"] == FAILED]
    figures = score(Prediction(model.classes, table), model, copies)
    if by:
        figures["by"] = score_groups(Prediction(model.classes, table), cohort, by, model, copies)
    cohort = cohort.without(dict(zip(failed["path"], failed["error"], strict=True)))

    declined = table["status"].isin([DECLINED, NO_TISSUE])
    answered = (table["status"] == OK).to_numpy()
    warnings = cohort.omissions(only_failed=True)
    summary: dict[str, Any] = {
        "split": "test",
        "figure": "new patients" if cohort.has_patients and not seen.any() else "per image",
        **figures,
        "declined": int(declined.sum()),
        "seen_in_training": int((seen & answered).sum()),
    }
    if leaked is None and cohort.has_patients:
        warnings.append(
            "Patients could not be checked against the training patients, whom only the run's "
            "metrics.json names. The figures hold for new patients only if none is shared."
        )
    warnings += few_patients(figures["patients"], figures["images"], cohort.unit)
    if declined.any():
        warnings.append(
            f"{count(summary['declined'], cohort.unit)} ({some(table['path'][declined])}) were "
            "declined as unlike the training data, and are not in the figures."
        )
    if seen.any():
        warnings.append(
            f"{count(int(seen.sum()), f'test {cohort.unit}')} ({some(table['path'][seen])}) are "
            "training data, copies of it, or from training patients. They flatter the figures."
        )
        if (answered & ~seen).any():
            summary["without_leaks"] = score(Prediction(model.classes, table[~seen]), model, copies)
    summary |= {"warnings": warnings, **provenance(cohort, model, mpp)}
    sections = [*extra_sections(summary)]
    if cohort.unit == "tile":
        from eosin.workflows.slides.evaluate_lesions import evaluate_lesions

        if lesions := evaluate_lesions(model, cohort.files, mpp, workers):
            summary["lesions"], sections = lesions[0], [*sections, lesions[1]]
    return Result(model, table, summary | {"headline": headline(summary)}, tuple(sections))


def _answers(
    model: Model, cohort: Cohort, mpp: float | None, workers: int | None, observe: Observer
) -> pd.DataFrame:
    if cohort.unit == "slide":
        table = predict(model, cohort.paths, mpp=mpp, device=chosen_device(), workers=workers)
        return table.drop(columns="path")
    sources = row_sources(cohort.root, cohort.table, cohort.unit)
    return answer_described(model, describe(model, sources, mpp, workers, observe=observe))
