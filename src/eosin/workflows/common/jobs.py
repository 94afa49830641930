"""The one loop over inputs that get files of their own: here, or on a cluster; and resumable."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

import eosin
from eosin.core.arrays import PathLike, Pixels
from eosin.core.errors import EosinError, count
from eosin.core.prediction import FAILED
from eosin.deep.device import select_device
from eosin.io.images import encode_image, reason_of
from eosin.io.ledger import FOLDER, Entry, Ledger, Row
from eosin.io.outputs import check_output, protect_run
from eosin.io.slide import is_slide, open_slide
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.runtime.cluster import cluster_map
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track

Listed: TypeAlias = Sequence[tuple[str, Path | Pixels]]
"""Each input with its label."""

RESERVED = ("about.json", "predictions.csv", "features.csv", "encoder.eosin")
TEXT_COLUMNS = ("predicted", "flags", "plausible", "error", "folder", "file")
LONGEST_NAME = 200
"""In bytes. File systems allow 255."""


@dataclass(frozen=True, eq=False)
class Job:
    label: str
    """The input as the user named it."""
    source: Path | Pixels
    """An absolute path, as a worker has another working folder."""
    name: str
    """Of its results in the output folder."""

    def __str__(self) -> str:
        return self.label

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        if isinstance(self.source, Path):
            yield self.source
            return
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{self.name}.png")
            path.write_bytes(encode_image(self.source, compress_level=1))
            yield path


def name_jobs(inputs: Listed) -> list[Job]:
    """Each is named by its stem. Stems that clash, in any case, gain a digest of the path."""
    stems = [Path(label).stem.strip(". ") or "slide" for label, _ in inputs]
    times = Counter(stem.casefold() for stem in (*stems, *RESERVED))
    jobs: dict[str, Job] = {}
    for (label, source), stem in zip(inputs, stems, strict=True):
        source = source.absolute() if isinstance(source, Path) else source
        if times[stem.casefold()] > 1 or len(stem.encode(errors="replace")) > LONGEST_NAME:
            stem = f"{stem[: LONGEST_NAME // 4]}-{fingerprint(str(source))[:8]}"
        while stem in jobs:  # One file, given by two paths.
            stem += "-2"
        jobs[stem] = Job(label, source, stem)
    return list(jobs.values())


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
            done = cluster_map(alone.work_remotely, waiting, scheduler, _killed_workers)
            rows.update(zip(waiting, track(done, "Inputs", len(waiting)), strict=True))
        elif waiting:
            slides = [job for job in waiting if job.path and is_slide(job.path)]
            for number, job in enumerate(slides, 1):
                if len(slides) > 1:
                    log.info("Slide %d of %d: %s", number, len(slides), job)
                rows[job] = self.work(job)
            images = [job for job in waiting if job not in rows]
            many = len(images) > 1
            done = parallel_map(self.work, images, self.workers) if many else map(self.work, images)
            rows.update(
                zip(images, track(done, "Images", len(images)) if many else done, strict=True)
            )
        return [rows[job] for job in jobs]

    def work_remotely(self, job: Job) -> Row:
        if not (self.out / FOLDER).is_dir():
            raise EosinError(f"A worker cannot see {self.out}. Choose a folder that all share.")
        select_device(self.device)
        return self.work(job)

    def work(self, job: Job) -> Row:
        ledger, wanted = Ledger(self.out), self._entry(job)
        try:
            wanted = replace(wanted, version=self._version(job))
            return ledger.make(wanted, lambda stage: self.write(job, stage, self.workers))
        except EosinError as error:
            reason = reason_of(error).replace(str(job.path or job.label), job.label)
        except Exception as error:  # Whatever one slide does, the others get their turn.
            log.debug("%s failed.", job, exc_info=True)
            reason = f"{type(error).__name__}: {error}"
        # Another model's files must not pass for this run's. This model's are still true.
        ledger.withdraw_unless_from(wanted)
        return {"status": FAILED, "error": reason}

    def _entry(self, job: Job) -> Entry:
        return Entry(job.name + self.suffix, self.maker, [_identity(job.source)])

    def _version(self, job: Job) -> str:
        if job.path is None:
            return fingerprint(self.mpp)
        # --mpp, added for one slide that lacked a scale, leaves the others finished.
        mpp = open_slide(job.path, self.mpp).mpp if is_slide(job.path) else self.mpp
        facts = job.path.stat()
        return fingerprint(facts.st_size, facts.st_mtime_ns, mpp)

    def _finished(self, job: Job) -> Row | None:
        ledger = Ledger(self.out)
        try:
            if ledger.knows(job.name + self.suffix):
                return ledger.finished(replace(self._entry(job), version=self._version(job)))
        except (EosinError, OSError):
            pass  # Working on it reports the fault.
        return None


def _killed_workers(_: Job) -> Row:
    return {"status": FAILED, "error": "every worker that took it died. Give them more memory."}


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


def join_rows(
    inputs: Listed,
    images: pd.DataFrame,
    jobs: Sequence[Job],
    rows: Sequence[Row],
) -> pd.DataFrame:
    """One table in the order of `inputs`, from plain images' rows, by label, and the jobs' rows."""
    table = images
    if jobs:
        own = pd.DataFrame(list(rows), [job.label for job in jobs], dtype=object)
        counts = [c for c in own if all(type(value) is int for value in own[c].dropna())]
        own = own.infer_objects().astype({c: "Int64" for c in counts if own[c].notna().any()})
        table = pd.concat([images, own]) if len(images) else own
        table = table.reindex(columns=[*dict.fromkeys([*images.columns, *own.columns])])
        texts = [name for name in TEXT_COLUMNS if name in table]
        table = table.astype(dict.fromkeys(texts, object)).fillna(dict.fromkeys(texts, ""))
    return table.loc[[label for label, _ in inputs]].rename_axis("path").reset_index()
