"""What an output folder holds and what made it, so that a killed run can resume.

Each result has an entry: a small JSON file that claims the result's files before they move into
place, and vouches for them afterwards. Only a vouched result is reused, and only claimed files
are ever removed.
"""

import json
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from eosin.core.atomic import write_atomically, writing
from eosin.core.errors import EosinError

FOLDER = ".eosin"
WITNESS = ".own"
"""The suffix of a file beside a draft. If it is gone, so are some of the draft's files."""
STAMPED_BYTES = 1_000_000

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    name: str
    maker: str
    """A digest of the model and its settings."""
    sources: list[str]
    """The inputs that it answers for."""
    version: str = ""
    """Changes whenever those inputs do."""
    files: dict[str, str] = field(default_factory=dict)
    """A stamp for each, by its path in the output folder. '' while it is only claimed."""
    row: Row | None = None


@dataclass(frozen=True)
class Ledger:
    out: Path

    def check(self, wanted: Entry, targets: Iterable[str]) -> None:
        """Refuse if making `wanted`, in the files or folders `targets`, would lose work."""
        old = self._read(wanted.name)
        present = {file: now for file in (old.files if old else ()) if (now := self._stamp(file))}
        found = [t for t in targets if t not in present and _holds_anything(self.out / t)]
        if old:  # The user may keep files of their own in a result's folder.
            found = [t for t in found if not (self.out / t).is_dir()]
        if old and present:
            first = max(present)
            if old.sources and old.maker != wanted.maker:
                found.append(f"{first}, from another model or other settings")
            elif not set(old.sources) <= set(wanted.sources):
                found.append(f"{first}, from other inputs")
            edited = (file for file, now in present.items() if old.files[file] not in ("", now))
            found += [f"{file}, which has been edited" for file in edited]
        if found:
            raise EosinError(
                f"{self.out} already holds {found[0]}. Choose another folder, or pass --overwrite."
            )

    def finished(self, wanted: Entry) -> Row | None:
        """The row of an earlier result from the same model and input, if it is all still there."""
        old = self._read(wanted.name)
        if old is None or replace(old, files={}, row=None) != wanted:
            return None
        return old.row if all(self._stamp(f) == stamp for f, stamp in old.files.items()) else None

    def make(self, wanted: Entry, write: Callable[[Path], Row | None]) -> Row:
        """Call `write` on a hidden stand-in for the output folder, then move its files in."""
        with writing(self.out), self._draft(wanted.name) as stage:
            # Through JSON, so that a fresh row is exactly what a resumed run will read.
            row: Row = json.loads(
                json.dumps(write(stage) or {}, default=lambda number: number.item())
            )
            made = sorted(p.relative_to(stage).as_posix() for p in stage.rglob("*") if p.is_file())
            # The cluster of a stopped run may still be at work, and each removes the other's.
            if not stage.with_suffix(WITNESS).exists():
                raise EosinError(f"another run is writing its results in {self.out}.")
            self._withdraw(wanted, claim=made)
            for file in made:
                (self.out / file).parent.mkdir(exist_ok=True)
                (stage / file).replace(self.out / file)
            self._write(replace(wanted, files={file: self._stamp(file) for file in made}, row=row))
        return row

    @contextmanager
    def _draft(self, name: str) -> Iterator[Path]:
        self.discard_drafts(name)
        stage = self._drafts(name) / uuid.uuid4().hex[:12]
        try:
            stage.mkdir(parents=True)
            stage.with_suffix(WITNESS).touch()
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            with suppress(OSError):
                stage.with_suffix(WITNESS).unlink(missing_ok=True)
                stage.parent.rmdir()

    def discard_drafts(self, name: str) -> None:
        """Remove what a killed run left. The rename takes a draft and its witness together."""
        with suppress(OSError):
            gone = self._drafts(name).rename(self._drafts(uuid.uuid4().hex))
            shutil.rmtree(gone)

    def _drafts(self, name: str) -> Path:
        return self.out / FOLDER / f"{name}.partial"

    def knows(self, name: str) -> bool:
        return self._read(name) is not None

    def withdraw_unless_from(self, wanted: Entry) -> None:
        """Remove the earlier result of this name, if another model or input gave it."""
        old = self._read(wanted.name)
        if old and (old.maker, old.sources) != (wanted.maker, wanted.sources):
            self._withdraw(wanted)

    def _withdraw(self, wanted: Entry, claim: Iterable[str] = ()) -> None:
        old = self._read(wanted.name)
        earlier = list(old.files) if old else []
        if files := dict.fromkeys([*earlier, *claim], ""):
            self._write(replace(wanted, files=files))
        for file in earlier:
            (self.out / file).unlink(missing_ok=True)

    def _stamp(self, file: str) -> str:
        path = self.out / file
        if not path.is_file():
            return ""
        with path.open("rb") as stream:
            return f"{path.stat().st_size}:{zlib.crc32(stream.read(STAMPED_BYTES))}"

    def _read(self, name: str) -> Entry | None:
        """None if it is missing or damaged, or claims a file outside the output folder."""
        try:
            entry = Entry(**json.loads((self.out / FOLDER / f"{name}.json").read_bytes()))
            is_sound = isinstance(entry.files, dict) and isinstance(entry.row, dict | None)
            set(entry.sources)
        except (OSError, ValueError, TypeError):
            return None
        paths = (Path(file) for file in entry.files)
        return entry if is_sound and not any(p.anchor or ".." in p.parts for p in paths) else None

    def _write(self, entry: Entry) -> None:
        write_atomically(self.out / FOLDER / f"{entry.name}.json", json.dumps(asdict(entry)))


def _holds_anything(path: Path) -> bool:
    if path.is_dir():
        return any(not child.name.startswith(".") for child in path.iterdir())
    return path.exists()
