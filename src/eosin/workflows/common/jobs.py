"""The inputs that get files of their own: their names, and their rows in the table of all."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from eosin.core.arrays import Pixels
from eosin.io.images import encode_image
from eosin.io.layout import ABOUT_FILE, ENCODER_FILE, FEATURES_FILE, PREDICTIONS_FILE
from eosin.io.ledger import Row
from eosin.io.slide import is_slide
from eosin.runtime.cache import fingerprint

Listed: TypeAlias = Sequence[tuple[str, Path | Pixels]]
"""Each input with its label."""

RESERVED = (ABOUT_FILE, PREDICTIONS_FILE, FEATURES_FILE, ENCODER_FILE)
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

    @property
    def is_slide(self) -> bool:
        return self.path is not None and is_slide(self.path)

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


def plain_images(inputs: Listed, jobs: Sequence[Job]) -> dict[str, Path | Pixels]:
    """The inputs that are not jobs, by label."""
    taken = {job.label for job in jobs}
    return {label: source for label, source in inputs if label not in taken}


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
