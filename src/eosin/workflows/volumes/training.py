"""`train` for volumes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Mask, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.deep.volumes.step import UNet3d
from eosin.io.layout import MODEL_FILE, RUN_FILES, VALIDATION_FILE
from eosin.io.outputs import check_output
from eosin.io.tables import write_table
from eosin.model.file import load, save
from eosin.model.model import Model
from eosin.report.volumes import CURVES, volume_report
from eosin.runtime.extras import require_extra
from eosin.workflows.common.results import Result, joined, split_caveat, staged_run
from eosin.workflows.common.splits import make_split
from eosin.workflows.volumes.scans import read_scans
from eosin.workflows.volumes.scoring import judge, score_unseen, summarise


def train_volumes(
    recipe: Model,
    data: Cohort | PathLike,
    out: PathLike | None,
    *,
    split: str | None,
    folds: int | None,
    test: Cohort | PathLike | None,
    test_table: PathLike | pd.DataFrame | None,
    seed: int,
    table: PathLike | pd.DataFrame | None,
    mpp: float | None,
    workers: int | None,
    overwrite: bool,
    caveats: Sequence[str],
    **columns: Any,
) -> Result:
    """Without `folds`, one fold is scored, and the network that was spared it is the model."""
    require_extra("deep", "Training a network")
    if mpp is not None or set(recipe.settings()) != {"tiling", "segmenter"}:
        raise EosinError("Volumes take no --mpp and no step but the segmenter. Leave them out.")
    if out is not None:
        check_output(Path(out), RUN_FILES, overwrite)
    scans, *tests = read_scans(data, table, test, test_table, workers, **columns)
    cohort, plan = scans.cohort, make_split(scans.cohort, split, folds, seed, scans.copies)
    learning = []

    def fit(learned: Mask, watched: Mask) -> UNet3d:
        start: UNet3d = recipe.role("segmenter")[0]
        step, curves = start.fit(scans.read, scans.surveys, learned, watched, seed, workers)
        learning.append([dict(zip(CURVES, epoch, strict=True)) for epoch in curves.tolist()])
        return step

    names, parts = plan.scored if folds else (plan.widest,), []
    for name in names:
        learned, held = plan.folds[name]
        step = fit(learned, held)
        parts.append(judge(step, scans, np.flatnonzero(held), name, workers))
    if folds:
        learned = np.ones(len(cohort), bool)
        step = fit(learned, learned)
    about = {"digests": sorted(np.array(scans.digests)[learned].tolist())}
    classes = tuple(map(str, step.labels))
    model = replace(recipe.with_steps(segmenter=[step]), classes=classes, about=about)
    patients = sorted(set(cohort.table["patient"][learned]) - {""})
    facts = {
        "split": plan.kind,
        "figure": plan.figure,
        "cohort": {"images": len(cohort), "learned": int(learned.sum()), "patient_ids": patients},
        "folds": [{"fold": n, "learning": rows} for n, rows in zip(names, learning, strict=False)],
        "learning": learning[-1],
        "seed": seed,
    }
    judged = pd.concat(parts).sort_index()
    warnings = [*split_caveat(cohort, plan), *caveats, *plan.warnings]
    result = validated = summarise(model, scans, judged, plan.groups, warnings, facts)
    for external in tests:
        known = {name.casefold() for name in patients} or None
        judged, tested = score_unseen(model, external, known, workers)
        result = joined(validated, tested)
    if out is not None:
        with staged_run(Path(out)) as folder:
            save(model, folder / MODEL_FILE)
            volume, saved = scans.read(0)[0], load(folder / MODEL_FILE).role("segmenter")[0]
            if not np.array_equal(step.segment(volume, workers), saved.segment(volume, workers)):
                raise EosinError("The saved model differs from the fitted one. Please report this.")
            result.write(folder, volume_report(result.summary, judged))
            if tests:
                write_table(validated.predictions, folder / VALIDATION_FILE)
    return result
