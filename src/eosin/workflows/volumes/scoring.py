"""`evaluate` for volumes: Dice and Hausdorff distances on each volume's own grid."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import count, some
from eosin.core.prediction import OK, SEPARATOR
from eosin.deep.volumes.step import AT_ONCE, UNet3d
from eosin.io.outputs import staged
from eosin.metrics.detection import ratio, score_tallies
from eosin.metrics.intervals import Estimate, allow_for_luck
from eosin.metrics.segmentation import dice, hausdorff
from eosin.model.model import Model
from eosin.report.volumes import headline, slices, volume_report
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.workflows.common.results import SEEN, Result, few_patients, provenance
from eosin.workflows.common.splits import link
from eosin.workflows.volumes.scans import Scans, read_scans


def evaluate_volumes(
    model: Model,
    data: Cohort | PathLike,
    out: PathLike | None,
    known: Collection[str] | None,
    table: PathLike | pd.DataFrame | None,
    workers: int | None,
    **columns: Any,
) -> Result:
    """`known` are the training patients in lower case, or None if there is no record of them."""
    (scans,) = read_scans(data, table, None, None, workers, **columns)
    judged, result = score_unseen(model, scans, known, workers)
    if out is not None:
        with staged(Path(out)) as folder:
            result.write(folder, volume_report(result.summary, judged))
    return result


def score_unseen(
    model: Model, scans: Scans, known: Collection[str] | None, workers: int | None
) -> tuple[pd.DataFrame, Result]:
    rows, step = np.arange(len(scans.cohort)), model.role("segmenter")[0]
    judged = judge(step, scans, rows, "test", workers)
    seen = np.isin(scans.digests, model.about["digests"])
    seen |= judged["patient"].str.casefold().isin(known or ()).to_numpy()
    judged.loc[seen, "flags"] = (judged["flags"][seen] + SEPARATOR + SEEN).str.lstrip(SEPARATOR)
    facts: dict[str, Any] = {"seen_in_training": int(seen.sum())}
    warnings = []
    if seen.any():
        warnings.append(
            f"{count(int(seen.sum()), 'test volume')} ({some(judged['path'][seen])}) are training "
            "data, copies of it, or from training patients. They flatter the figures."
        )
        if not seen.all():
            facts["without_leaks"] = {"metrics": _metrics(judged[~seen], scans.copies)}
    if known is None and scans.cohort.has_patients:
        warnings.append("Patients could not be checked against the training patients.")
    figure = "new patients" if scans.cohort.has_patients and not seen.any() else "per image"
    facts |= {"split": "test", "figure": figure}
    return judged, summarise(model, scans, judged, scans.copies, warnings, facts)


def judge(
    step: UNet3d, scans: Scans, rows: Indices, fold: str, workers: int | None
) -> pd.DataFrame:
    """A line for each of `rows`, with a `picture`. A class in neither mask has no Dice."""
    labels = sorted(set(step.labels).union(*(one.labels for one in scans.surveys)))

    def judge_one(row: int) -> dict[str, Any]:
        volume, truth = scans.read(row)
        found, voxel = step.segment(volume), volume.spacing.prod()
        line: dict[str, Any] = {}
        overlaps, distances = [], []
        for label in labels:
            true, given = truth == label, found == label
            if is_present := true.any() or given.any():
                overlaps.append(dice(true, given))
                distances.append(hausdorff(true, given, volume.spacing)["hausdorff_95"])
            line[f"dice_{label}"] = overlaps[-1] if is_present else np.nan
            line[f"true_{label}_mm3"] = true.sum() * voxel
            line[f"volume_{label}_mm3"] = given.sum() * voxel
        means = {"dice": np.mean(overlaps or 1), "hausdorff_95_mm": np.mean(distances or 0)}
        picture = slices(volume.voxels, volume.spacing, truth, found)
        return means | line | {"status": OK, "flags": step.doubt(volume), "picture": picture}

    lines = track(parallel_map(judge_one, rows.tolist(), workers, AT_ONCE), "Scoring", len(rows))
    known = scans.cohort.table[["path", "patient"]].iloc[rows].assign(fold=fold)
    return known.join(pd.DataFrame(list(lines), rows))


def summarise(
    model: Model,
    scans: Scans,
    judged: pd.DataFrame,
    groups: Indices,
    warnings: Sequence[str],
    facts: Mapping[str, Any],
) -> Result:
    cohort = scans.cohort
    patients = judged["patient"].nunique() if cohort.has_patients else None
    warnings = [*warnings, *few_patients(patients, len(judged), "volume")]
    if unknown := {str(label) for one in scans.surveys for label in one.labels} - {*model.classes}:
        warnings.append(f"The model never learned these classes: {some(sorted(unknown))}.")
    if len(unlike := judged["path"][judged["flags"].str.contains("unlike")]):
        warnings.append(f"These are of another modality than the model learned: {some(unlike)}.")
    summary = {
        "task": "volumes",
        "images": len(judged),
        "patients": patients,
        "classes": model.classes,
        "metrics": _metrics(judged, groups),
        **facts,
        "warnings": [*warnings, *cohort.omissions(only_failed=True)],
        **provenance(cohort, model, None),
        "unit": "volume",
    }
    table = judged.drop(columns="picture").reset_index(drop=True)
    return Result(model, table, summary | {"headline": headline(summary)})


def _metrics(judged: pd.DataFrame, groups: Indices) -> dict[str, Estimate]:
    values = judged.filter(regex="^(dice|hausdorff)")
    units = link(judged["patient"], groups[judged.index])

    def means(sums: Mapping[str, Any]) -> dict[str, Any]:
        return {name: ratio(sums[name], sums[f"with {name}"], np.nan) for name in values.columns}

    tallies = values.fillna(0).join(values.notna().add_prefix("with "))
    size = len(set(units))
    return {
        name: allow_for_luck(estimate, size) if size > 1 and "dice" in name else estimate
        for name, estimate in score_tallies(tallies, means, units).items()
    }
