"""COCO JSON: one file with the boxes or outlines of many images."""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from eosin.core.errors import EosinError
from eosin.core.shapes import Geometries, Shapes
from eosin.io.annotations import MAX_ANNOTATION_BYTES
from eosin.io.images import MAX_PIXELS, UnreadableImage
from eosin.io.outlines import BadOutline, area_within, vertices

FOLDERS = ("annotations", "boxes")
FILES_KEPT = 8
LONGEST_COUNT = 60
"""Bits."""

_parsing = threading.Lock()


class _Entry(NamedTuple):
    """One of a file's `images`."""

    file: Path
    parts: tuple[str, ...]
    id: str
    size: tuple[int, int]


@dataclass(frozen=True, eq=False)
class _File:
    entries: dict[str, list[_Entry]]
    """By the image's name, in one case."""
    objects: dict[str, list[dict[str, Any]]]
    classes: dict[str, str]
    has_outlines: bool


def is_coco(path: Path) -> bool:
    return _parsed(path) is not None


def find_coco(images: Sequence[Path]) -> list[Path | None]:
    """The COCO file that lists each image, given absolute paths."""

    @cache
    def listed(folder: Path) -> dict[str, list[_Entry]]:
        entries: dict[str, list[_Entry]] = {}
        for path in sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]")):
            for name, own in file.entries.items() if (file := _parsed(path)) else ():
                entries.setdefault(name, []).extend(own)
        return entries

    def find(image: Path) -> _Entry | None:
        above = [p for p in image.parents if p.name.casefold() == "images"][:1]
        near = [image.parent, *above, *(folder.parent for folder in above)]
        inner = [base / name for base in (*near, image.parent.parent) for name in FOLDERS]
        # The folder above may hold other projects' files, so there the path must match too.
        for folder, least in [*((f, 1) for f in (*near, *inner)), (image.parent.parent, 2)]:
            if entry := _entry_of(image, listed(folder).get(image.name.casefold(), []), least):
                return entry
        return None

    found = [find(image) for image in images]
    owners: dict[_Entry, Path] = {}
    for image, entry in zip(images, found, strict=True):
        if entry and owners.setdefault(entry, image) != image:
            raise EosinError(
                f"{entry.file} lists '{'/'.join(entry.parts)}', which could be {owners[entry]} or "
                f"{image}. Give each file_name its folder."
            )
    return [entry.file if entry else None for entry in found]


def read_coco(path: Path, image: Path, size: tuple[int, int]) -> tuple[Shapes, Geometries]:
    """The objects of an image of this width and height, and its crowds of unmarked objects."""
    file = _parsed(path)
    entry = file and _entry_of(image.absolute(), file.entries.get(image.name.casefold(), []))
    if not file or not entry:
        raise UnreadableImage(image, f"{path.name} does not list it. Add it to its 'images'.")
    if all(entry.size) and entry.size != size:
        raise UnreadableImage(
            image,
            f"it is {size[0]} by {size[1]} pixels, and {path.name} says {entry.size[0]} by "
            f"{entry.size[1]}. Export both at one size.",
        )
    items = file.objects.get(entry.id, [])
    single = [item for item in items if not item.get("iscrowd")]
    outlined = file.has_outlines and path.parent.name.casefold() != "boxes"
    with _reading(path):
        crowds = [_geometry(item, size, True) for item in items if item.get("iscrowd")]
        numbers = [str(item.get("category_id", "")) for item in single]
        shapes = Shapes.of(
            [_geometry(item, size, outlined) for item in single],
            [file.classes.get(number, number) for number in numbers],
        )
    return shapes.take(~shapely.is_empty(shapes.geometry)), Shapes.of(crowds).geometry


def _entry_of(image: Path, entries: Sequence[_Entry], least: int = 1) -> _Entry | None:
    """The one whose path ends most like the image's, in at least so many parts."""
    own = [part.casefold() for part in reversed(image.parts)]

    def likeness(entry: _Entry) -> tuple[int, bool]:
        same = [a == b.casefold() for a, b in zip(own, reversed(entry.parts), strict=False)]
        # COCO's own layout has train/1.jpg in instances_train.json, and val/1.jpg in another.
        return [*same, False].index(False), own[1] in entry.file.stem.casefold()

    ranked = sorted(((likeness(entry), entry) for entry in entries), reverse=True)
    if not ranked or ranked[0][0][0] < least:
        return None
    (shared, _), best = ranked[0]
    longer = [best.parts[-length:] for length in range(shared + 1, len(best.parts) + 1)]
    tied = [entry for score, entry in ranked if score == ranked[0][0]]
    if any(folder.joinpath(*tail).is_file() for tail in longer for folder in image.parents):
        return None  # It lists another image of this name.
    if len(tied) > 1:
        raise EosinError(
            f"{image} is listed in {tied[1].file} and again in {tied[0].file.name}. Keep one, or "
            "give each file_name its folder."
        )
    return best


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EosinError(f"{path}: {error.strerror}. Check the path.") from error
    except (
        *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError),
        shapely.errors.ShapelyError,
    ) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise EosinError(f"{path} cannot be read as COCO ({reason}). Export it again.") from error


def _parsed(path: Path) -> _File | None:
    if path.suffix.lower() != ".json" or not path.is_file():
        return None
    with _parsing, _reading(path):
        status = path.stat()
        return _parse(path, status.st_mtime_ns, status.st_size)


@lru_cache(FILES_KEPT)
def _parse(path: Path, changed: int, length: int) -> _File | None:
    with path.open("rb") as source:
        content = source.read(min(length, MAX_ANNOTATION_BYTES))
    if b'"file_name"' not in content and b'"image_id"' not in content:
        return None
    if length > MAX_ANNOTATION_BYTES:
        raise BadOutline(f"it is over {MAX_ANNOTATION_BYTES // 10**6} MB: split it by patient")
    root = json.loads(content)
    if not isinstance(root, dict) or not {"images", "annotations"} <= root.keys():
        return None
    entries: dict[str, list[_Entry]] = {}
    objects: dict[str, list[dict[str, Any]]] = {}
    for image in root["images"]:
        steps = image["file_name"].replace("\\", "/").split("/")
        parts = tuple(part for part in steps if part not in ("", ".", ".."))
        size = int(image.get("width") or 0), int(image.get("height") or 0)
        if (number := str(image["id"])) in objects:
            raise BadOutline(f"two images have the id {number}")
        objects[number] = []
        entries.setdefault(parts[-1].casefold(), []).append(_Entry(path, parts, number, size))
    for item in root["annotations"]:
        objects.get(str(item["image_id"]), []).append(item)
    classes = {str(kind["id"]): str(kind["name"]) for kind in root.get("categories", ())}
    has_outlines = all(i.get("segmentation") or i.get("iscrowd") for i in root["annotations"])
    return _File(entries, objects, classes, has_outlines)


def _geometry(item: dict[str, Any], size: tuple[int, int], outlined: bool) -> Any:
    drawn = item.get("segmentation")
    if not drawn or (item.get("bbox") and not outlined):
        corner, extent = vertices(np.reshape(item["bbox"], (2, 2)))
        if (extent < 0).any():
            raise BadOutline(f"the bbox {item['bbox']} is not left, top, width and height")
        return shapely.box(*corner, *(corner + extent)) if extent.all() else shapely.Polygon()
    if isinstance(drawn, dict):
        outline = _from_runs(drawn, size)
    else:
        rings = drawn if isinstance(drawn[0], list) else [drawn]
        outline = shapely.union_all([area_within(vertices(np.reshape(r, (-1, 2)))) for r in rings])
    return outline if outlined else shapely.envelope(outline)


def _from_runs(encoded: dict[str, Any], size: tuple[int, int]) -> Any:
    """Runs go down each column in turn, and are alternately outside and inside."""
    from eosin.io.tracing import trace

    (width, height), counts = size, encoded["counts"]
    runs = np.array(_unpacked(counts) if isinstance(counts, str) else counts, np.int64)
    if (
        list(encoded["size"]) != [height, width]
        or runs.min() < 0
        or sum(runs.tolist()) != width * height
    ):
        raise BadOutline(f"a run-length mask does not cover its image of {width} by {height}")
    starts, stops = np.cumsum(runs)[: len(runs) // 2 * 2].reshape(-1, 2)[runs[1::2] > 0].T
    if not len(starts):
        return shapely.Polygon()
    left, right = starts[0] // height, -(-stops[-1] // height)
    if (right - left) * height > MAX_PIXELS:
        raise BadOutline(f"a run-length mask spans over {MAX_PIXELS:,} pixels")
    steps = np.zeros((right - left) * height + 1, np.int8)
    steps[starts - left * height] += 1
    steps[stops - left * height] -= 1
    inside = np.cumsum(steps[:-1], dtype=np.int8).reshape(-1, height).T
    top, bottom = np.flatnonzero(inside.any(axis=1))[[0, -1]]
    outline = trace(np.ascontiguousarray(inside[top : bottom + 1]))[0]
    return shapely.transform(outline, lambda points: points + np.array([left, top]))


def _unpacked(text: str) -> list[int]:
    """Five bits a letter, signed. From the fourth on, a count is a change from the last but one."""
    counts: list[int] = []
    value = shift = 0
    for letter in text.encode():
        bits = letter - ord("0")
        value, shift = value | (bits & 31) << shift, shift + 5
        if shift > LONGEST_COUNT:
            raise BadOutline("a run-length mask is not in COCO's code")
        if not bits & 32:
            value -= bool(bits & 16) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
