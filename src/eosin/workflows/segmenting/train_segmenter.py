"""`train` for a segmenter: fit it to outlines, and validate that on held-out patients."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from eosin.core.arrays import Mask, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io.cohort import read_cohorts
from eosin.io.layout import MODEL_FILE, OPTIONAL_FILES, RESULT_FILES, VALIDATION_FILE
from eosin.io.outputs import check_output, staged
from eosin.io.tables import write_table
from eosin.io.truth import Case
from eosin.metrics.segmentation import agreement
from eosin.model.file import load, save
from eosin.model.model import Model
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.segment.base import Example
from eosin.workflows.auditing.findings import examine
from eosin.workflows.auditing.fingerprints import remember
from eosin.workflows.common.results import Result
from eosin.workflows.common.splits import Split, make_split
from eosin.workflows.segmenting.cases import Cases, judge
from eosin.workflows.segmenting.evaluate_segmenter import Scored, score_segmenter
from eosin.workflows.segmenting.outlining import segmenter_of

HeldOut: TypeAlias = dict[int, tuple[str, Model]]
"""By an image's row: its fold, and the model that was fitted without it."""

MAX_TRAINING_PIXELS = 500_000_000
"""At the working scale. All are held in memory, at 7 bytes each."""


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
        check_output(Path(out), (MODEL_FILE, *OPTIONAL_FILES, *RESULT_FILES), overwrite)
    kind = segmenter_of(recipe).kind
    cohort, tested = read_cohorts(data, table, test, test_table, labelled=False, **columns)
    cases = Cases.find(cohort, kind, mpp, workers)
    external = None if tested is None else Cases.find(tested, kind, mpp, workers)
    make_split(cases.cohort, split, folds, seed)  # Fails now, not after the reading.
    cases, examples = read_examples(recipe, cases)
    for line in cases.cohort.omissions(only_failed=True):
        log.warning("%s", line)
    examined = examine(cases.cohort, external.cohort if external else None, workers)
    plan = make_split(cases.cohort, split, folds, seed, examined.copies)
    final, fitted = _fit_folds(recipe, examples, plan, workers)
    model = replace(remember(final, examined.own.glances), classes=(segmenter_of(final).kind,))
    scored, result = _validate(recipe, model, cases, plan, fitted, seed, caveats)
    held_out = result.predictions
    if external is not None:
        inner = result.summary
        leaked = list(external.cohort.table["path"][examined.leaked])
        scored, result = score_segmenter(model, external, leaked)
        joined = {key: result.summary[key] + inner[key] for key in ("warnings", "failed")}
        result = replace(result, summary=result.summary | joined | {"cross_validation": inner})
    if out is not None:
        with staged(Path(out)) as folder:
            _save_and_check(model, examples[0], folder / MODEL_FILE)
            scored.write(folder, result)
            for name in OPTIONAL_FILES:
                (Path(out) / name).unlink(missing_ok=True)
            if external is not None:
                write_table(held_out, folder / VALIDATION_FILE)
    return result


def read_examples(recipe: Model, cases: Cases) -> tuple[Cases, list[Example]]:
    """Each sound case at the segmenter's scale."""
    if recipe.learns_from_pixels:
        raise EosinError("A segmenter's colour step must have a fixed target, not a learned one.")
    held = np.zeros(len(cases.cohort), np.int64)

    def shrink(row: int, case: Case) -> Example:
        if isinstance(case.truth, Shapes):
            raise EosinError(
                f"its truth is {case.form}, and training needs outlines. Give masks or "
                "annotations; 'eosin evaluate' can use this truth."
            )
        if held.sum() > MAX_TRAINING_PIXELS:
            raise MemoryError
        truth = case.truth.astype(np.int32, copy=False)
        small = segmenter_of(recipe).shrink(Example(recipe.filter(case.rgb), truth, case.mpp))
        held[row] = small.truth.size
        return small._replace(scores={})

    try:
        cases, examples = cases.map("Reading images", shrink)
    except MemoryError:
        raise EosinError(
            f"The images of {cases.cohort.root} do not fit in memory: the most is "
            f"{MAX_TRAINING_PIXELS:,} pixels at the segmenter's scale. Use fewer; tens are enough."
        ) from None
    if not any(example.truth.any() for example in examples):
        raise EosinError(f"Every truth in {cases.cohort.root} is empty. Outline some objects.")
    return cases, examples


def fit_segmenter(recipe: Model, examples: Sequence[Example], rows: Mask) -> Model:
    chosen = [examples[row] for row in np.flatnonzero(rows).tolist()]
    return recipe.with_steps(segmenter=[segmenter_of(recipe).fit(chosen, agreement)])


def _fit_folds(
    recipe: Model, examples: Sequence[Example], plan: Split, workers: int | None
) -> tuple[Model, HeldOut]:
    folds = {name: sides for name, sides in plan.folds.items() if name != "validation"}
    jobs = [*(side for side, _ in folds.values()), np.ones(len(examples), bool)]
    fits = parallel_map(partial(fit_segmenter, recipe, examples), jobs, workers)
    *models, final = track(fits, "Fitting", len(jobs))
    return final, {
        int(row): (name, model)
        for (name, (_, held)), model in zip(folds.items(), models, strict=True)
        for row in np.flatnonzero(held)
    }


def _validate(
    recipe: Model,
    model: Model,
    cases: Cases,
    plan: Split,
    fitted: HeldOut,
    seed: int,
    caveats: Sequence[str],
) -> tuple[Scored, Result]:
    rows, start = np.array(sorted(fitted)), segmenter_of(recipe)
    rivals = [] if start.needs_training else [recipe]

    def held_out(row: int) -> Model:
        return fitted[row][1]

    def judge_all(row: int) -> list[Any]:
        case = cases.read(row)
        return [judge(one, case) for one in (held_out(row), *rivals)]

    judged = track(parallel_map(judge_all, rows.tolist(), cases.workers), "Validating", len(rows))
    verdicts, *others = zip(*judged, strict=True)
    scored = Scored(cases, plan.groups, rows, verdicts, held_out, [fitted[row][0] for row in rows])
    warnings = [*caveats, *plan.warnings]
    if plan.kind in ("image", "holdout"):
        warnings.append(
            "These figures are per image. If images share patients, a new patient will probably "
            "get less. Give --patient, and no --split, to measure that."
        )
    final, before = segmenter_of(model).options, {}
    if others:
        before["untrained"] = {"metrics": replace(scored, verdicts=others[0]).metrics()}
    return scored, scored.result(
        model,
        warnings,
        split=plan.kind,
        figure={"patient": "new patients", "site": "new sites"}.get(plan.kind, "per image"),
        folds=len(set(scored.folds)),
        seed=seed,
        tuned={k: [old, final[k]] for k, old in start.options.items() if old != final[k]},
        **before,
    )


def _save_and_check(model: Model, example: Example, path: Path) -> None:
    save(model, path)
    before, after = (segmenter_of(one).outline(example.rgb) for one in (model, load(path)))
    if not np.array_equal(before, after):
        raise EosinError(
            "The saved model finds other objects than the fitted one, so none was kept. "
            f"This is a fault in Eosin, with the recipe '{model.recipe}'. Please report it."
        )
