"""Slides that are stored as several files, each of which could pass for an input."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

INDEX_SUFFIXES = (".vms", ".vmu")
MAX_INDEX_BYTES = 1_000_000


def find_companions(folder: Path, names: Sequence[str]) -> dict[str, str]:
    """Of a folder's files, the parts of a slide, each with the file that stands for it."""
    found: dict[str, str] = {}
    for index in (name for name in names if name.lower().endswith(INDEX_SUFFIXES)):
        found |= dict.fromkeys(_listed(folder / index), index)
    dicom = [name for name in names if name.lower().endswith(".dcm")]
    if len(dicom) > 1:
        facts = {name: known for name in dicom if (known := _series_and_width(folder / name))}
        finest: dict[str, str] = {}
        for name in sorted(facts, key=lambda name: -facts[name][1]):
            if (first := finest.setdefault(facts[name][0], name)) != name:
                found[name] = first
    return found


def slide_stamp(path: Path) -> list[int]:
    """Numbers that change when the file does, or one that holds the pixels for it."""
    parts = []
    if path.suffix.lower() == ".mrxs":
        parts = sorted(path.with_suffix("").glob("[!.]*"))
    elif path.suffix.lower() in INDEX_SUFFIXES:
        parts = [path.parent / name for name in _listed(path)]
    found = [file.stat() for file in (path, *filter(Path.is_file, parts))]
    return [number for facts in found for number in (facts.st_size, facts.st_mtime_ns)]


def _listed(index: Path) -> list[str]:
    """The pictures that a Hamamatsu index names."""
    try:
        with index.open(errors="replace") as file:
            text = file.read(MAX_INDEX_BYTES)
    except OSError:  # Opening it as a slide says what is wrong.
        return []
    lines = (line.partition("=") for line in text.splitlines())
    return [name.strip() for key, _, name in lines if re.match("ImageFile|MapFile|MacroImage", key)]


def _series_and_width(path: Path) -> tuple[str, int] | None:
    """A DICOM slide has a file for each level, its label and its overview, all of one series."""
    import pydicom

    try:
        with warnings.catch_warnings(action="ignore"):
            tags = ["SeriesInstanceUID", "TotalPixelMatrixColumns"]
            data = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=[*tags])
            return str(data.SeriesInstanceUID), int(data.TotalPixelMatrixColumns)
    except Exception:  # Opening it as a slide says what is wrong.
        return None
