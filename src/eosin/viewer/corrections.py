"""Reviewed labels: a journal that only grows, and the tables for training that follow from it."""

import json
import os
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from eosin.core.arrays import Pixels
from eosin.core.atomic import write_atomically
from eosin.core.errors import EosinError
from eosin.core.units import dpi_of
from eosin.io.files import RESULT_MARK
from eosin.io.images import encode_image
from eosin.io.tables import write_table
from eosin.runtime.cache import file_digest, fingerprint
from eosin.viewer.folder import Folder, file_name, tile_corner

FOLDER = "corrections"
JOURNAL = "journal.jsonl"
PREFIXES = {"": "", "test": "test-"}
"""Of file names, by part. A test set's labels stay apart, or they could be trained on."""


class Subject(NamedTuple):
    """A case, or a tile of one."""

    part: str
    name: str

    @property
    def picture(self) -> Path | None:
        """Where a tile's pixels are kept. Slides in different folders may share a name."""
        if (corner := tile_corner(self.name)) is None:
            return None
        slide = file_name(self.name)
        folder = f"{Path(slide).stem[:50].lstrip('.')}-{fingerprint(slide)[:8]}"
        return Path(f"{PREFIXES[self.part]}tiles", folder, f"{corner[0]}_{corner[1]}.png")


Labels = dict[Subject, tuple[str, str]]
"""Each subject's label, and when it was given."""


def _rewrite(table: pd.DataFrame, path: Path) -> None:
    """A table that someone has edited is set aside, under a name of its own."""
    record = path.with_name(f".{path.name}.sha256")
    if path.exists() and record.exists() and (found := file_digest(path)) != record.read_text():
        path.replace(path.with_stem(f"{path.stem}-edited-{found[:8]}"))
    write_table(table, path)
    write_atomically(record, file_digest(path))


class Corrections:
    def __init__(self, folder: Folder) -> None:
        self.path = folder.path / FOLDER
        self._folder = folder
        cases = zip(folder.table["part"], folder.table["name"], strict=True)
        self._ids = {Subject(*case): number for number, case in enumerate(cases)}
        self._slides = {(s.part, file_name(s.name)): number for s, number in self._ids.items()}
        self._labels: Labels = {}
        self._read_to = 0
        self._lock = threading.RLock()

    def labels(self) -> Labels:
        """Read on from the journal, to which a second viewer may have added."""
        with self._lock:
            if (self.path / JOURNAL).is_file():
                with (self.path / JOURNAL).open("rb") as journal:
                    journal.seek(self._read_to)
                    for line in journal:
                        if line.endswith(b"\n"):
                            self._read_to += len(line)
                            self._apply(line)
            return dict(self._labels)

    def by_case(self) -> dict[int, str]:
        return {self._ids[s]: label for s, (label, _) in self.labels().items() if s in self._ids}

    def save(
        self, subject: Subject, label: str | None, tile: tuple[Pixels, float | None] | None = None
    ) -> None:
        """Record a label, or with None withdraw it. A tile needs its pixels and their scale."""
        entry = {**subject._asdict(), "label": label, "time": f"{datetime.now(UTC):%FT%TZ}"}
        with self._lock:
            try:
                self._claim_folder()
                if tile is not None and subject.picture:
                    dpi: Any = {"dpi": (dpi_of(tile[1]),) * 2} if tile[1] else {}
                    write_atomically(self.path / subject.picture, encode_image(tile[0], **dpi))
                with (self.path / JOURNAL).open("a+b") as journal:
                    # A line that a crash cut short must not swallow this one.
                    journal.seek(max(journal.tell() - 1, 0))
                    start = b"" if journal.read(1) in (b"", b"\n") else b"\n"
                    journal.write(start + json.dumps(entry).encode() + b"\n")
                    journal.flush()
                    os.fsync(journal.fileno())
            except OSError as error:
                raise EosinError(
                    f"The label was not saved: cannot write in {self.path} ({error.strerror}). "
                    "Make it writable, or view a copy of the folder."
                ) from error
            if subject.picture and label is None:
                (self.path / subject.picture).unlink(missing_ok=True)
            self._write_tables()

    def recover(self) -> None:
        """Bring the tables up to the journal, if a crash came between the two."""
        if (journal := self.path / JOURNAL).is_file():
            written = [table.stat().st_mtime_ns for table in self.path.glob("*.csv")]
            if not written or max(written) < journal.stat().st_mtime_ns:
                self._write_tables()

    def _write_tables(self) -> None:
        with self._lock:
            labels = self.labels()
            tables = {
                f"{prefix}{kind}.csv": make(part, labels)
                for part, prefix in PREFIXES.items()
                for kind, make in (("labels", self._cases), ("tiles", self._tiles))
            }
            for name, table in tables.items():
                # `train` would leave out each row that is blank in these.
                blank = [c for c in ("patient", "site") if (table[c] == "").any()]
                try:
                    if (table["reviewed"] != "").any() or (self.path / name).exists():
                        _rewrite(table.drop(columns=blank), self.path / name)
                except OSError as error:
                    raise EosinError(
                        f"Labels are safe in {JOURNAL}, but {self.path / name} cannot be updated "
                        f"({error.strerror}). If another program has it open, close that."
                    ) from error

    def _claim_folder(self) -> None:
        if not (self.path / RESULT_MARK).exists() and not (self.path / JOURNAL).exists():
            if self.path.exists() and any(self.path.iterdir()):
                raise EosinError(f"The label was not saved: {self.path} is in use. Rename it.")
            self.path.mkdir(exist_ok=True)
            (self.path / RESULT_MARK).touch()

    def _apply(self, line: bytes) -> None:
        try:
            entry = json.loads(line)
            subject = Subject(str(entry["part"]), str(entry["name"]))
            if entry["label"] is None:
                self._labels.pop(subject, None)
            else:
                self._labels[subject] = str(entry["label"]), str(entry["time"])
        except (ValueError, KeyError, TypeError):
            pass  # Cut short by a crash, and so never reported as saved.

    def _cases(self, part: str, labels: Labels) -> pd.DataFrame:
        """Every case with a label from a person. The model's own answers are never passed on."""
        given = {self._ids[s]: entry for s, entry in labels.items() if s in self._ids}
        reviewed = pd.DataFrame(list(given.values()), list(given), ["label", "reviewed"])
        cases = self._folder.table
        # Predictions may be of files from anywhere.
        paths = cases["name" if self._folder.kind in ("run", "images") else "source"]
        table = cases[["label", "patient", "site"]].assign(original=cases["label"], reviewed="")
        table.insert(0, "path", paths)
        table.update(reviewed)
        is_file = cases["name"].map(tile_corner).isna()
        return table[(cases["part"] == part) & (table["label"] != "") & is_file]

    def _tiles(self, part: str, labels: Labels) -> pd.DataFrame:
        rows, cases = [], self._folder.table
        for subject, (label, time) in labels.items():
            slide = file_name(subject.name)
            case = self._slides.get((part, slide))
            if subject.part == part and case is not None and (picture := subject.picture):
                # Tiles of one slide must never be split between folds.
                patient, path = cases["patient"][case] or slide, "/".join(picture.parts[1:])
                rows.append((path, label, patient, cases["site"][case], time))
        return pd.DataFrame(rows, columns=["path", "label", "patient", "site", "reviewed"])
