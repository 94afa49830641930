"""The figures of a set of labelled predictions, as `metrics.json` holds them."""

from functools import partial
from pathlib import Path
from typing import Any

from eosin.core.arrays import Indices, Pixels
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.core.prediction import Prediction
from eosin.metrics.classification import score_classes
from eosin.model.model import Model
from eosin.report.classifier import classifier_report
from eosin.workflows.common.results import Result
from eosin.workflows.common.sources import read_source
from eosin.workflows.common.splits import link
from eosin.workflows.slides.slide_sources import row_sources


def score(prediction: Prediction, model: Model, copies: Indices | None = None) -> dict[str, Any]:
    """Metrics per image and per patient, of the rows that were answered.

    `copies` numbers the cohort's rows so that duplicates, like a patient's images, count once.
    """
    answered, classes = prediction.answered(), prediction.classes
    table = answered.table
    if table.empty:
        raise EosinError(
            "No image could be scored: each was unreadable, or unlike the model's training data. "
            "Check the model and --mpp; 'eosin predict' gives the status of each image."
        )
    positive = model.positive
    scorer = partial(score_classes, positive=positive, order=model.order)
    groups = link(table["patient"], *([] if copies is None else [copies[table.index]]))
    figures = {
        "images": len(table),
        "patients": None,
        "classes": list(classes),
        "positive": positive or None,
        "threshold": model.head.decision.threshold,
        **scorer(answered, groups),
    }
    if (table["patient"] == "").any():
        del figures["metrics"]["patient_recognition_rate"]
        return figures
    right = (table["label"] == table["predicted"]).groupby(table["patient"])
    if right.ngroups != len(set(groups)):
        by_own_id = scorer(answered, table["patient"])["metrics"]["patient_recognition_rate"]
        figures["metrics"]["patient_recognition_rate"] = by_own_id
    # Held-out rows carry their own fold's threshold.
    thresholds = table.get("threshold", model.head.decision.threshold)
    patients = answered.by_patient(positive, thresholds)
    per_patient = scorer(patients, patients.table["patient"])["metrics"]
    return figures | {"patients": right.ngroups, "per_patient": per_patient}


def write_result(folder: Path, result: Result, cohort: Cohort) -> None:
    """Write `RESULT_FILES`. The predictions' index points into `cohort`."""
    sources = row_sources(cohort.root, cohort.table, cohort.unit)

    def picture(row: int) -> Pixels:
        return read_source(sources[row], None)[0]

    prediction = Prediction(tuple(result.summary["classes"]), result.predictions)
    result.write(folder, classifier_report(result.summary, prediction, picture, result.sections))
