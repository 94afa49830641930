"""A cohort of volumes with masks, checked before any long work."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from eosin.core.arrays import Indices, PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count
from eosin.deep.volumes.step import AT_ONCE, Classes, Survey
from eosin.io.cohort import read_cohorts
from eosin.io.images import reason_of
from eosin.io.volume_files import WHERE, find_mask, find_volumes
from eosin.io.volumes import Volume, read_volume, read_volume_mask
from eosin.runtime.cache import fingerprint
from eosin.runtime.extras import require_extra
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.common.splits import link


@dataclass(frozen=True, eq=False)
class Scans:
    cohort: Cohort
    surveys: tuple[Survey, ...] = ()
    digests: tuple[str, ...] = ()
    """Of each volume's voxels, whatever their type and order in the file."""

    @property
    def copies(self) -> Indices:
        return link(pd.Series(self.digests))

    def read(self, row: int) -> tuple[Volume, Classes]:
        path = self.cohort.root / self.cohort.table["path"].iloc[row]
        if (mask := find_mask(path)) is None:
            raise EosinError(f"it has no mask. {WHERE}")
        volume = read_volume(path)
        return volume, read_volume_mask(mask, volume)

    def checked(self, workers: int | None) -> Self:
        """Without the volumes that cannot be used, which are named."""

        def attempt(row: int) -> tuple[Survey, str, str] | str:
            try:
                volume, mask = self.read(row)
            except EosinError as error:
                return reason_of(error)
            digest = fingerprint(volume.voxels[::2, ::2, ::2].astype("float32"))[:16]
            return Survey.of(volume, mask), digest, volume.patient

        rows, root = range(len(self.cohort)), self.cohort.root
        outcomes = track(parallel_map(attempt, rows, workers, AT_ONCE), "Checking", len(rows))
        done = dict(zip(self.cohort.table["path"], list(outcomes), strict=True))
        failures = {path: why for path, why in done.items() if isinstance(why, str)}
        if not (sound := [one for one in done.values() if not isinstance(one, str)]):
            first = next(iter(failures))
            raise EosinError(f"No volume in {root} can be used. {first}: {failures[first]}")
        surveys, digests, patients = zip(*sound, strict=True)
        cohort = self.cohort.without(failures)
        if any(patients) and not any(cohort.table["patient"]):
            notes = (*cohort.notes, "Patients come from the DICOM headers.")
            cohort = replace(cohort, table=cohort.table.assign(patient=patients), notes=notes)
        whose = count(cohort.table["patient"].nunique(), "patient") * cohort.has_patients
        log.info("%s: %s, %s", root, count(len(cohort), "volume"), whose or "no patient ids")
        for line in cohort.omissions(only_failed=True):
            log.warning("%s", line)
        return type(self)(cohort, surveys, digests)


def read_scans(
    data: Cohort | PathLike,
    table: PathLike | pd.DataFrame | None,
    test: Cohort | PathLike | None,
    test_table: PathLike | pd.DataFrame | None,
    workers: int | None,
    **columns: Any,
) -> list[Scans]:
    """The cohort, and its test set if it has one."""
    require_extra("volumes", "Reading NIfTI and DICOM volumes")
    both = read_cohorts(data, table, test, test_table, labelled=False, find=_find, **columns)
    return [Scans(cohort).checked(workers) for cohort in both if cohort is not None]


def _find(root: Path) -> tuple[list[str], dict[str, str]]:
    if not (volumes := find_volumes(root)):
        raise EosinError(f"{root} holds no volumes. Give NIfTI files or DICOM series, with masks.")
    return volumes, {}
