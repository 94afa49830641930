"""A cohort, its test set and a recipe, read and checked against each other before the long work."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.io.cohort import read_cohorts
from eosin.model.model import Model
from eosin.workflows.auditing.findings import Examination, examine
from eosin.workflows.auditing.survey import Surveyor
from eosin.workflows.classifying.dataset import check_classes, model_labels
from eosin.workflows.slides.slide_cohorts import as_rows, is_annotated, suit_recipe


@dataclass(frozen=True, eq=False)
class TrainingData:
    recipe: Model
    """Suited to the cohort's slides, if it has any."""
    cohort: Cohort
    test: Cohort | None


def read_training_data(
    recipe: Model,
    data: Cohort | PathLike,
    mpp: float | None,
    workers: int | None,
    *,
    table: PathLike | pd.DataFrame | None = None,
    test: Cohort | PathLike | None = None,
    test_table: PathLike | pd.DataFrame | None = None,
    **columns: Any,
) -> TrainingData:
    """`columns` are `label`, `patient` and `site`. They serve for both sets."""
    labelled = not is_annotated(data, recipe)
    files, test = read_cohorts(data, table, test, test_table, labelled=labelled, **columns)
    recipe = suit_recipe(recipe, files, mpp)
    cohort = as_rows(files, recipe, mpp, workers)
    check_classes(cohort)
    recipe.head.check(cohort.classes)
    if test is not None:
        test = as_rows(test, replace(recipe, classes=cohort.classes), mpp, workers)
        model_labels(test, cohort.classes)
    return TrainingData(recipe, cohort, test)


def audit_rows(
    cohort: Cohort, test: Cohort | None, workers: int | None, surveyor: Surveyor | None = None
) -> tuple[Examination, Indices]:
    """The audit of the files, and a number for each row that all who must share its fold have."""
    examined = examine(cohort.files, test and test.files, workers, surveyor)
    return examined, np.asarray(examined.copies[cohort.file_rows])
