"""`train` for a segmenter or detector: fit it, and validate that on held-out patients."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.io.cohort import read_cohorts
from eosin.io.layout import MODEL_FILE, RUN_FILES, VALIDATION_FILE
from eosin.io.outputs import check_output
from eosin.io.tables import write_table
from eosin.model.file import load, save
from eosin.model.model import Model
from eosin.runtime.inference import on_cpu
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.auditing.findings import examine
from eosin.workflows.auditing.fingerprints import remember
from eosin.workflows.common.results import Result, joined, split_caveat, staged_run
from eosin.workflows.common.splits import Split, make_split
from eosin.workflows.segmenting.cases import Cases
from eosin.workflows.segmenting.evaluate_segmenter import Scored, score_segmenter
from eosin.workflows.segmenting.fitting import HeldOut, make_fitter
from eosin.workflows.segmenting.judging import judge
from eosin.workflows.segmenting.outlining import outline_image, segmenter_of


def train_segmenter(
    recipe: Model,
    data: Cohort | PathLike,
    out: PathLike | None = None,
    *,
    split: str | None = None,
    folds: int | None = None,
    test: Cohort | PathLike | None = None,
    test_table: PathLike | pd.DataFrame | None = None,
    seed: int = 0,
    table: PathLike | pd.DataFrame | None = None,
    mpp: float | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    caveats: Sequence[str] = (),
    **columns: str | None,
) -> Result:
    """The options are those of `train`. `columns` are its `patient` and `site`."""
    if out is not None:
        check_output(Path(out), RUN_FILES, overwrite)
    cohort, tested = read_cohorts(data, table, test, test_table, labelled=False, **columns)
    cases = Cases.find(cohort, segmenter_of(recipe), mpp, workers)
    external = None if tested is None else Cases.find(tested, None, mpp, workers)
    make_split(cases.cohort, split, folds, seed)  # Fails now, not after the reading.
    fitter = make_fitter(recipe, cases)
    cases = replace(fitter.cases, segmenter=segmenter_of(fitter.recipe))
    if external is not None:
        external = replace(external, segmenter=cases.segmenter).checked()
    for line in (*cases.warnings, *(external.warnings if external else ())):
        log.warning("%s", line)
    examined = examine(cases.cohort, external.cohort if external else None, workers)
    # Images with objects are dealt evenly among the folds, as a classifier's classes are.
    strata = replace(cases.cohort, table=cases.cohort.table.assign(label=fitter.strata))
    plan = make_split(strata, split, folds, seed, examined.copies)
    final, fitted = fitter.validate(plan, seed, folds is not None)
    step = segmenter_of(final)
    model = replace(remember(final, examined.own.glances), classes=step.classes or (step.kind,))
    scored, result = _validate(recipe, model, cases, plan, fitted, seed, caveats)
    held_out = result.predictions
    if external is not None:
        leaked = list(external.cohort.table["path"][examined.leaked])
        scored, outer = score_segmenter(model, external, leaked)
        result = joined(result, outer)
    if out is not None:
        with staged_run(Path(out)) as folder:
            _save_and_check(model, cases, folder / MODEL_FILE)
            scored.write(folder, result)
            if external is not None:
                write_table(held_out, folder / VALIDATION_FILE)
    return result


def _validate(
    recipe: Model,
    model: Model,
    cases: Cases,
    plan: Split,
    fitted: HeldOut,
    seed: int,
    caveats: Sequence[str],
) -> tuple[Scored, Result]:
    rows, start, final = np.array(sorted(fitted)), segmenter_of(recipe), segmenter_of(model)
    rivals = [] if start.needs_training else [recipe]

    def held_out(row: int) -> Model:
        return fitted[row][1]

    def judge_all(row: int) -> list[Any]:
        case = cases.read(row)
        return [judge(one, case, cases.form) for one in (held_out(row), *rivals)]

    judged = track(parallel_map(judge_all, rows.tolist(), cases.workers), "Validating", len(rows))
    verdicts, *others = zip(*judged, strict=True)
    scored = Scored(cases, plan.groups, rows, verdicts, held_out, [fitted[row][0] for row in rows])
    facts: dict[str, Any] = {}
    if others:
        facts["untrained"] = {"metrics": replace(scored, verdicts=others[0]).metrics()}
    changed = list(start.options)
    if "curves" in final.state:
        names = ("loss", "held_out_loss", "held_out_score", "seconds")
        facts["learning"] = [
            dict(zip(names, row, strict=True)) for row in final.state["curves"].tolist()
        ]
        changed = list(final.choices)
    patients = set(cases.cohort.table["patient"]) - {""}
    before, after = start.options, final.options
    return scored, scored.result(
        model,
        [*caveats, *plan.warnings, *split_caveat(cases.cohort, plan)],
        split=plan.kind,
        figure=plan.figure,
        folds=len(set(scored.folds)),
        seed=seed,
        cohort={"images": len(cases.cohort), "patient_ids": sorted(patients)},
        tuned={key: [before[key], after[key]] for key in changed if before[key] != after[key]},
        **facts,
    )


def _save_and_check(model: Model, cases: Cases, path: Path) -> None:
    save(model, path)
    case = cases.read(0)
    with on_cpu():
        before, after = (outline_image(one, case.rgb, case.mpp)[0] for one in (model, load(path)))
    if not np.array_equal(before.mask(), after.mask()):
        raise EosinError(
            "The saved model finds other objects than the fitted one, so none was kept. "
            f"This is a fault in Eosin, with the recipe '{model.recipe}'. Please report it."
        )
