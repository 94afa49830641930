"""The one loop over jobs: here, or on a cluster; and resumable."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

import eosin
from eosin.core.arrays import PathLike, Pixels
from eosin.core.atomic import is_full
from eosin.core.errors import EosinError, count
from eosin.core.prediction import FAILED
from eosin.io.companions import slide_stamp
from eosin.io.images import reason_of
from eosin.io.ledger import FOLDER, Entry, Ledger, Row
from eosin.io.outputs import check_output, protect_run
from eosin.io.slide import open_slide
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.runtime.cluster import cluster_map
from eosin.runtime.isolation import isolated_map
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.workflows.common.inputs import on_device
from eosin.workflows.common.jobs import Job, Listed

R = TypeVar("R")


def map_slides(
    function: Callable[[Job], R], jobs: Sequence[Job], lost: Callable[[Job, str], R]
) -> Generator[R, None, None]:
    """One at a time. Of several, one that crashes a decoder must not take the rest with it."""
    if len(jobs) > 1:
        yield from isolated_map(function, jobs, lost)
    else:
        yield from map(function, jobs)


def model_digest(model: Model, *settings: object) -> str:
    parts = model.classes, dict(model.about), dict(model.steps)
    return fingerprint(eosin.__version__, *parts, *settings)


@dataclass(frozen=True, eq=False)
class Run:
    """One command's work in one output folder."""

    out: Path
    maker: str
    """A digest of the model and the settings. A result of another maker is never reused."""
    write: Callable[[Job, Path, int | None], Row]
    """Writes a job's files in a stand-in for `out`, on some cores. It must be picklable."""
    mpp: float | None
    device: str
    workers: int | None
    suffix: str = ""
    """Of the one file that a job writes. Without it, a job writes a folder."""

    def begin(self, files: list[str], inputs: Listed, jobs: Sequence[Job], overwrite: bool) -> None:
        """Refuse now if the run would replace other work. `files` are its table and the like.

        A run with jobs can be repeated, to resume it or to add inputs, as no answer is lost.
        """
        if not jobs:
            check_output(self.out, files, overwrite)
            return
        protect_run(self.out, files)
        ledger = Ledger(self.out)
        table = Entry(files[0], self.maker, [_identity(source) for _, source in inputs])
        if overwrite:
            # If this run is killed, an old table must not pass for that of the new folders.
            ledger.withdraw_unless_from(table)
            return
        ledger.check(table, files)
        for entry in map(self._entry, jobs):
            ledger.check(entry, [entry.name])

    def end(
        self, name: str, inputs: Listed, table: pd.DataFrame, write: Callable[[Path], None]
    ) -> None:
        """Write the run's own files, the first of which is the table `name`."""
        statuses = zip(inputs, table["status"], strict=True)
        answered = [_identity(source) for (_, source), status in statuses if status != FAILED]
        Ledger(self.out).make(Entry(name, self.maker, answered), write)

    def rows(self, jobs: Sequence[Job], scheduler: str | None = None) -> list[Row]:
        """A row for each job, in order. A job that fails gives a `failed` row."""
        rows = {job: row for job in jobs if (row := self._finished(job)) is not None}
        if rows:
            log.info("Keeping %s that an earlier run finished.", count(len(rows), "result"))
        waiting = [job for job in jobs if job not in rows]
        if scheduler and waiting:
            # Dask runs as many jobs on a worker as it has threads.
            alone = replace(self, workers=self.workers or 1)
            (self.out / FOLDER).mkdir(parents=True, exist_ok=True)
            work = on_device(self.device, alone.work_remotely)
            done = cluster_map(work, waiting, scheduler, self._killed_workers)
            rows.update(zip(waiting, track(done, "Inputs", len(waiting)), strict=True))
        else:
            rows |= self._slide_rows([job for job in waiting if job.is_slide])
            rows |= self._image_rows([job for job in waiting if job not in rows])
        return [rows[job] for job in jobs]

    def _slide_rows(self, slides: Sequence[Job]) -> dict[Job, Row]:
        rows = {}
        with closing(map_slides(self.work, slides, self._crashed)) as done:
            for number, job in enumerate(slides, 1):
                if len(slides) > 1:
                    log.info("Slide %d of %d: %s", number, len(slides), job)
                rows[job] = next(done)
        return rows

    def _image_rows(self, images: Sequence[Job]) -> dict[Job, Row]:
        if len(images) < 2:  # It may use every core itself.
            return {job: self.work(job) for job in images}
        done = track(parallel_map(self.work, images, self.workers), "Images", len(images))
        return dict(zip(images, done, strict=True))

    def work_remotely(self, job: Job) -> Row:
        if not (self.out / FOLDER).is_dir():
            raise EosinError(f"A worker cannot see {self.out}. Choose a folder that all share.")
        return self.work(job)

    def work(self, job: Job) -> Row:
        try:
            wanted = replace(self._entry(job), version=self._version(job))
            return Ledger(self.out).make(wanted, lambda stage: self.write(job, stage, self.workers))
        except EosinError as error:
            return self._fail(job, reason_of(error).replace(str(job.path or job), job.label))
        except Exception as error:  # Whatever one slide does, the others get their turn.
            if is_full(error):  # They would each be worked through, and then fail too.
                raise
            log.debug("%s failed.", job, exc_info=True)
            return self._fail(job, f"{type(error).__name__}: {error}")

    def _crashed(self, job: Job, how: str) -> Row:
        Ledger(self.out).discard_drafts(self._entry(job).name)
        return self._fail(job, f"the process that read it {how}. Try it alone, or copy it again.")

    def _killed_workers(self, job: Job) -> Row:
        return self._fail(job, "every worker that took it died. Give them more memory.")

    def _fail(self, job: Job, reason: str) -> Row:
        # Another model's files must not pass for this run's. This model's are still true.
        Ledger(self.out).withdraw_unless_from(self._entry(job))
        return {"status": FAILED, "error": reason}

    def _entry(self, job: Job) -> Entry:
        return Entry(job.name + self.suffix, self.maker, [_identity(job.source)])

    def _version(self, job: Job) -> str:
        if job.path is None:
            return fingerprint(self.mpp)
        # --mpp, added for one slide that lacked a scale, leaves the others finished.
        mpp = open_slide(job.path, self.mpp).mpp if job.is_slide else self.mpp
        return fingerprint(*slide_stamp(job.path), mpp)

    def _finished(self, job: Job) -> Row | None:
        ledger, entry = Ledger(self.out), self._entry(job)
        if not ledger.knows(entry.name):
            return None
        try:
            row = ledger.finished(replace(entry, version=self._version(job)))
        except (EosinError, OSError):  # Working on it reports the fault.
            return None
        # A sound copy of a damaged slide can have the same size and date.
        return None if row and row.get("failed_tiles") else row


def _identity(source: Path | Pixels) -> str:
    return str(source.resolve()) if isinstance(source, Path) else fingerprint(source)


@contextmanager
def output_folder(out: PathLike | None) -> Iterator[Path]:
    """`out`, or without it a folder that is thrown away."""
    if out is not None:
        check_output(Path(out), (), True)
        yield Path(out).absolute()
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
