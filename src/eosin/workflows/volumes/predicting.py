"""`predict` for volumes: a mask on each input's own grid, and its classes' volumes."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eosin.core.arrays import PathLike
from eosin.core.errors import EosinError
from eosin.core.prediction import DECLINED, OK
from eosin.deep.volumes.step import AT_ONCE, UNet3d
from eosin.io.files import RESULT_MARK
from eosin.io.layout import PREDICTIONS_FILE
from eosin.io.ledger import Row
from eosin.io.tables import write_table
from eosin.io.volume_files import NIFTI, find_volumes
from eosin.io.volumes import read_volume, write_volume_mask
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.runtime.extras import require_extra
from eosin.runtime.parallel import count_workers
from eosin.workflows.common.inputs import Inputs
from eosin.workflows.common.jobs import Job, join_rows, name_jobs
from eosin.workflows.common.runs import Run, model_digest, output_folder

MASK_FILE = "mask.nii.gz"


class _VolumeRun(Run):
    def _version(self, job: Job) -> str:
        path = Path(str(job.path))
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        stamps = [(file.name, file.stat()) for file in files if file.is_file()]
        return fingerprint([(name, facts.st_size, facts.st_mtime_ns) for name, facts in stamps])


def predict_volumes(
    model: Model,
    inputs: Inputs,
    out: PathLike | None,
    scheduler: str | None,
    device: str,
    workers: int | None,
    overwrite: bool,
) -> pd.DataFrame:
    """One row per volume: `path, predicted, volume_<class>_mm3..., status, flags, error`."""
    require_extra("volumes", "Reading NIfTI and DICOM volumes")
    paths = _list_volumes(inputs)
    listed = [(str(path), path) for path in paths]
    # A series' folder is often named by a UID, whose last part is no suffix.
    named = name_jobs([(NIFTI.sub("", path.absolute().name) + ".nii", path) for path in paths])
    jobs = [replace(job, label=str(path)) for job, path in zip(named, paths, strict=True)]
    sizes = [f"volume_{name}_mm3" for name in model.classes]
    empty = pd.DataFrame(columns=["predicted", *sizes, "status", "flags", "error", "folder"])
    with output_folder(out) as folder:
        write = partial(_write_mask, model.role("segmenter")[0])
        # On a cluster, no number means one thread a job.
        workers = workers if workers or scheduler else min(count_workers(), AT_ONCE)
        run = _VolumeRun(folder, model_digest(model), write, None, device, workers)
        run.begin([PREDICTIONS_FILE], listed, jobs, overwrite)
        table = join_rows(listed, empty, jobs, run.rows(jobs, scheduler))
        run.end(
            PREDICTIONS_FILE, listed, table, lambda to: write_table(table, to / PREDICTIONS_FILE)
        )
    return table if out is not None else table.drop(columns="folder")


def _list_volumes(inputs: Inputs) -> list[Path]:
    paths: list[Path] = []
    for item in [inputs] if isinstance(inputs, str) or not isinstance(inputs, Iterable) else inputs:
        if not isinstance(item, str | os.PathLike):
            raise EosinError("An array has no spacing or orientation. Give a NIfTI file's path.")
        path = Path(item)
        paths += [path / name for name in find_volumes(path)] if path.is_dir() else [path]
    if not paths:
        raise EosinError("No volumes were given. Give NIfTI files, or folders of DICOM slices.")
    return list(dict.fromkeys(paths))


def _write_mask(step: UNet3d, job: Job, out: Path, workers: int | None) -> Row:
    volume = read_volume(Path(str(job.path)))
    if doubt := step.doubt(volume):
        return {"status": DECLINED, "flags": doubt}
    mask = step.segment(volume, workers)
    (out / job.name).mkdir()
    (out / job.name / RESULT_MARK).touch()
    write_volume_mask(mask, volume, out / job.name / MASK_FILE)
    voxel = float(volume.spacing.prod())
    sizes = {f"volume_{n}_mm3": round(int(np.sum(mask == n)) * voxel, 3) for n in step.labels}
    return {**sizes, "status": OK, "folder": job.name}
