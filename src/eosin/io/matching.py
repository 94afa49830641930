"""Matching a table's rows to files, when its names may lack the folder and the extension."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eosin.core.errors import EosinError, some
from eosin.io.images import IMAGE_SUFFIXES
from eosin.io.slide import SLIDE_SUFFIXES
from eosin.io.tables import simplify
from eosin.io.volume_files import NIFTI

FILE_COLUMNS = (
    *("path", "file", "filename", "filepath", "image", "imageid", "imagename", "imagepath"),
    *("name", "slide", "slideid"),
)


def _plain(name: str) -> str:
    # macOS stores accents apart from their letters.
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold().removeprefix("./")


def _stem(name: str) -> str:
    if NIFTI.search(name):
        return NIFTI.sub("", name)
    stem, dot, suffix = name.rpartition(".")
    return stem.removesuffix(".ome") if dot + suffix in IMAGE_SUFFIXES | SLIDE_SUFFIXES else name


def _endings(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


class FileIndex:
    """Finds the files that a name may mean."""

    def __init__(self, root: Path, paths: Sequence[str]) -> None:
        self._exact = set(paths)
        self._whole: dict[str, list[str]] = {}
        self._by_ending: dict[str, list[str]] = {}
        above = _plain(root.resolve().as_posix())
        for path in paths:
            for spelling in {_plain(path), _stem(_plain(path))}:
                self._whole.setdefault(spelling, []).append(path)
                for ending in _endings(f"{above}/{spelling}"):
                    self._by_ending.setdefault(ending, []).append(path)

    def find(self, name: str) -> list[str]:
        """The files whose path ends with `name`, perhaps saved in another format."""
        if name in self._exact:
            return [name]
        return self._by_ending.get(_plain(name)) or self._by_ending.get(_stem(_plain(name)), [])

    def find_moved(self, name: str) -> list[str]:
        """The files that `name` meant when their folder was somewhere else."""
        endings = [*_endings(_plain(name)), *_endings(_stem(_plain(name)))]
        return next(filter(None, map(self._whole.get, endings)), [])


@dataclass(frozen=True, eq=False)
class Matched:
    rows: pd.DataFrame
    """The rows that have a file, indexed by its path."""
    key: str
    """The column that was matched."""
    missing: tuple[str, ...] = ()
    """The names that have no file."""


def match_files(
    table: pd.DataFrame, root: Path, paths: Sequence[str], source: str
) -> Matched | None:
    """Join a table that has a row per file. None if no column names any file."""
    index = FileIndex(root, paths)
    for find in (index.find, index.find_moved):
        if column := _file_column(table, find, source):
            break
    else:
        return None
    names = table[column]
    if find(column) and simplify(column) not in FILE_COLUMNS:
        raise EosinError(f"{source} starts with the image '{column}'. Add a header row above it.")
    if unclear := next((name for name in names if len(find(name)) > 1), None):
        # Another column, such as the patient or the split, may name the folder.
        longer = (table[other] + "/" + names for other in table.columns.drop(column))
        needed = [bool(find(name)) for name in names]
        settled = next((n for n in longer if all(len(find(p)) == 1 for p in n[needed])), None)
        if settled is None:
            files = find(unclear)
            raise EosinError(
                f"'{unclear}' in {source} fits {len(files)} files: {some(files)}. Write its folder "
                "and extension in the table, or rename one of the files."
            )
        names = settled
    files = [next(iter(find(name)), "") for name in names]
    has_file = np.array(files) != ""
    missing = (name or f"row {number}" for number, name in names[~has_file].items())
    return Matched(table.set_axis(files)[has_file], column, tuple(missing))


def _file_column(table: pd.DataFrame, find: Callable[[str], list[str]], source: str) -> str | None:
    hits = {name: sum(bool(find(cell)) for cell in set(table[name])) for name in table.columns}
    most = max(hits.values())
    # Where files are numbered, any column of numbers names some by chance.
    ranks = {
        name: (simplify(name) in FILE_COLUMNS, simplify(name).endswith("id"), hits[name])
        for name in table.columns
        if 2 * hits[name] > most
    }
    if not ranks:
        return None
    top = max(ranks.values())
    first, *rivals = (name for name, rank in ranks.items() if rank == top)
    for rival in rivals:
        pairs = zip(map(find, table[first]), map(find, table[rival]), strict=True)
        if any(ours and theirs and ours[0] not in theirs[:1] for ours, theirs in pairs):
            raise EosinError(
                f"The columns '{first}' and '{rival}' of {source} both name the images, and they "
                "disagree. Call only the right one 'file'."
            )
    return first


def match_patients(
    table: pd.DataFrame, paths: Sequence[str], patients: Sequence[str], columns: Sequence[str]
) -> Matched | None:
    """Join a clinical table. None unless one of `columns` names most of the files' patients."""
    files = pd.DataFrame({"path": paths, "key": [*map(_plain, patients)]})
    files = files[files["key"] != ""]
    for column in columns:
        rows = table.drop_duplicates()
        keys = pd.Index([*map(_plain, rows[column])])
        named = files[files["key"].isin(keys)]
        if 2 * named["key"].nunique() > files["key"].nunique():
            rows, keys = rows[keys.isin(named["key"])], keys[keys.isin(named["key"])]
            if keys.has_duplicates:
                raise EosinError(
                    f"The table names no files, and has several rows for the patient "
                    f"'{rows[column][keys.duplicated()].iloc[0]}'. Keep one, or add file names."
                )
            return Matched(
                rows.iloc[keys.get_indexer(pd.Index(named["key"]))].set_axis(named["path"]), column
            )
    return None
