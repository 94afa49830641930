"""An image with its true objects: masks, points, boxes or annotations."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Indices, Mask, Pixels
from eosin.core.errors import EosinError, count
from eosin.core.shapes import Geometries, Shapes
from eosin.io.annotations import ANNOTATION_SUFFIXES, read_annotations
from eosin.io.coco import find_coco, is_coco, read_coco
from eosin.io.files import TRUTH_SUFFIX
from eosin.io.images import MAX_PIXELS, UnreadableImage
from eosin.io.marks import MARK_SUFFIXES, read_marks
from eosin.io.masks import MASK_SUFFIXES, name_values, number_objects, paint, read_values
from eosin.io.slide import LARGEST_PHOTOGRAPH, Slide, open_slide

FOLDERS = ("masks", "labels", "annotations", "boxes", "points")
"""Beside `images/`. Where several hold a file for one image, the first is used."""
DRAWN_SUFFIXES = (*ANNOTATION_SUFFIXES, *MARK_SUFFIXES)
SUFFIXES = (".npy", ".mat", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jpg", ".jpeg")
"""Lossless first."""
WHERE = (
    "Put its mask, points, boxes or annotations under its own name in masks/, points/, boxes/ or "
    "annotations/ beside images/, or beside it as NAME_mask.png, or list it in a COCO file."
)
FIELD_NAMES = frozenset({"roi", "region", "region*", "field"})
FIELD_OBJECTS, FIELD_SIZE = 3, 30
"""Unnamed, a field is a rectangle round so many objects, and so many times their usual area."""
MOST_FIELDS, FIELD_GAP = 1000, 16
MOST_NUCLEUS_UM2 = 1000
STRAY_SHARE = 0.1
OVERHANG = 2
"""Pixels. Tools that count from 1 put a box this far past the edge."""


@dataclass(frozen=True, eq=False)
class Case:
    rgb: Pixels
    mpp: float | None
    truth: Indices | Shapes
    """A mask of the image's size, or else points or boxes."""
    form: Literal["masks", "points", "boxes"]
    is_partial: bool = False
    """Whether only marked fields are annotated. They lie side by side in `rgb`, on white."""
    classes: np.ndarray | None = None
    """Each object's class as text, from its annotation or from `types/`; '' if it has none."""
    values: np.ndarray | None = None
    """Each object's value in its mask, as text. That may be its class too."""
    doubts: tuple[str, ...] = ()
    """What was wrong with a truth that can still be used."""

    @property
    def is_empty(self) -> bool:
        return not (len(self.truth) if isinstance(self.truth, Shapes) else self.truth.any())


def find_truths(images: Sequence[Path], types: bool = False) -> list[Path | None]:
    """Each image's truth, or its map of types. Folders within `images/` are mirrored."""

    @cache
    def listing(folder: Path) -> dict[str, Path]:
        try:
            return {entry.name.casefold(): folder / entry.name for entry in os.scandir(folder)}
        except OSError:
            return {}

    @cache
    def by_owner(folder: Path) -> dict[str, list[Path]]:
        owners: dict[str, list[Path]] = {}
        ranks = {suffix: rank for rank, suffix in enumerate((*SUFFIXES, *DRAWN_SUFFIXES))}
        files = [path for path in listing(folder).values() if path.suffix.lower() in ranks]
        for path in sorted(files, key=lambda path: (ranks[path.suffix.lower()], path)):
            for stem in {path.stem, TRUTH_SUFFIX.sub("", path.stem)}:
                owners.setdefault(stem.casefold(), []).append(path)
        return owners

    def find(image: Path) -> Path | None:
        for folder in _truth_folders(image, listing, types):
            for stem in (image.name, image.stem, image.stem.removesuffix(".ome")):
                for path in by_owner(folder).get(stem.casefold(), ()):
                    # Beside the image, a picture of the same name is the image or a copy of it.
                    is_picture = path.suffix.lower() in SUFFIXES[2:]
                    if folder != image.parent or not is_picture or path.stem != stem:
                        return path
        return None

    paths = [Path(os.path.normpath(image.absolute())) for image in images]
    own = [find(path) for path in paths]
    listed = iter(
        find_coco([p for p, truth in zip(paths, own, strict=True) if not (truth or types)])
    )
    return [truth or next(listed, None) for truth in own]


def _truth_folders(
    image: Path, listing: Callable[[Path], dict[str, Path]], types: bool
) -> list[Path]:
    above = next((p for p in image.parents if p.name.casefold() == "images"), None)
    beside = listing(above.parent) if above else {}
    inner = image.parent.relative_to(above or image.parent)
    mirrored = [
        beside[name] / inner for name in (["types"] if types else FOLDERS) if name in beside
    ]
    return mirrored if types else [*mirrored, image.parent, image.parent / "annotations"]


def read_case(
    image: Path, truth: Path, mpp: float | None, kind: str = "object", types: Path | None = None
) -> Case:
    """Where some annotations are classed as `kind`, such as 'gland', only those are true."""
    slide = open_slide(image, mpp)
    scale, size = slide.mpp, (slide.width, slide.height)
    if truth.suffix.lower() in MASK_SUFFIXES:
        mask, values = number_objects(_read_fitting(truth, slide))
        largest = np.bincount(mask.ravel())[1:].max(initial=0)
        is_huge = 2 * largest > mask.size and largest * (scale or 0) ** 2 > MOST_NUCLEUS_UM2
        if kind == "nucleus" and is_huge:
            raise UnreadableImage(
                image,
                f"one nucleus in {truth.name} covers most of it. If the mask is black on white, "
                "invert it.",
            )
        classes = None if types is None else _commonest(mask, _read_fitting(types, slide))
        rgb = slide.read((0, 0, *size))
        return Case(rgb, scale, mask, "masks", classes=classes, values=name_values(values))

    read = read_marks if truth.suffix.lower() in MARK_SUFFIXES else read_annotations
    shapes, crowds = read_coco(truth, image, size) if is_coco(truth) else (read(truth), [])
    shapes, doubts = _on_image(shapes, slide, truth)
    shapes, fields = _without_fields(shapes, kind)
    is_area = shapes.areas > 0
    # The objects of a crowd are not marked, so they can be neither learned nor scored.
    hidden = shapely.union_all(crowds) - shapely.union_all(shapes.geometry) if len(crowds) else None
    if len(fields):
        fields = shapely.difference(fields, hidden) if hidden else fields
        rgb, shapes = _side_by_side(slide, shapes, fields[~shapely.is_empty(fields)])
    elif size[0] * size[1] <= LARGEST_PHOTOGRAPH:
        rgb = slide.read((0, 0, *size))
        if hidden:
            covered = paint(Shapes.of([hidden]).geometry, np.zeros(rgb.shape[:2], np.int32))
            rgb = np.where(covered[..., None], np.uint8(255), rgb)
    else:
        raise UnreadableImage(
            image,
            f"it is too large to be annotated whole. In {truth.name}, draw a region round each "
            "area in which every object is marked, and class it as ROI.",
        )

    def case(objects: Indices | Shapes, form: Any, named: Shapes) -> Case:
        classes = np.array(named.labels, object) if any(named.labels) else None
        return Case(rgb, scale, objects, form, bool(len(fields)), classes, doubts=doubts)

    if is_area.sum() < len(is_area) / 2:
        points = shapes.take(shapes.areas == 0)
        return case(points, "points", points)
    shapes = shapes.take(shapes.areas > 0)
    if len(shapes) and _is_box(shapes).all() and truth.parent.name.casefold() != "masks":
        return case(shapes, "boxes", shapes)
    shapes = shapes.take(np.argsort(-shapes.areas, kind="stable"))
    mask = paint(shapes.geometry, np.zeros(rgb.shape[:2], np.int32))
    is_seen = np.bincount(mask.ravel(), minlength=len(shapes) + 1)[1:] > 0
    numbers = np.append(0, np.cumsum(is_seen)).astype(np.int32)
    return case(numbers[mask], "masks", shapes.take(is_seen))


def _read_fitting(path: Path, slide: Slide) -> Indices:
    values = read_values(path)
    if values.shape != (slide.height, slide.width):
        raise UnreadableImage(
            slide.path,
            f"it is {slide.width} by {slide.height} pixels, and its mask "
            f"{Path(path.parent.name, path.name)} is {values.shape[1]} by {values.shape[0]}. "
            "Export both at one size.",
        )
    return values


def _commonest(mask: Indices, types: Indices) -> np.ndarray:
    """The type that most of each object's pixels have, of those that have one."""
    typed = (mask > 0) & (types != 0)
    pairs = pd.DataFrame({"object": mask[typed], "type": types[typed]}).value_counts()
    commonest = pairs.reset_index().drop_duplicates("object").set_index("object")["type"]
    return name_values(commonest.reindex(range(1, mask.max() + 1), fill_value=0).to_numpy())


def _on_image(shapes: Shapes, slide: Slide, truth: Path) -> tuple[Shapes, tuple[str, ...]]:
    """The part of each shape that is on the image, and a sentence if any lay beyond it."""
    if truth.suffix.lower() == ".xml" and any(slide.origin):  # ASAP counts from the glass.
        shapes = shapes.moved(offset=(-slide.origin[0], -slide.origin[1]))
    frame = shapely.box(0, 0, slide.width, slide.height)
    inside = shapely.intersects(shapes.geometry, frame) & ~(
        (shapes.areas > 0) & shapely.touches(shapes.geometry, frame)
    )
    if (~inside).sum() > STRAY_SHARE * len(shapes):
        raise UnreadableImage(
            slide.path,
            f"{(~inside).sum():,} of the {len(shapes):,} objects in {truth.name} lie outside its "
            f"{slide.width} by {slide.height} pixels. Give their positions in its own pixels.",
        )
    is_box, geometry = _is_box(shapes) & (shapes.areas > 0), shapes.geometry.copy()
    overhangs = inside & is_box & ~shapely.within(geometry, shapely.buffer(frame, OVERHANG))
    geometry[inside & is_box] = shapely.envelope(
        shapely.intersection(geometry[inside & is_box], frame)
    )
    doubts = tuple(
        f"{truth.name} has {count(int(rows.sum()), noun)} {where} its image, {fate}."
        for rows, noun, where, fate in (
            (~inside, "object", "outside", "left out"),
            (overhangs, "rectangle", "partly outside", "cut to fit"),
        )
        if rows.any()
    )
    return Shapes(geometry, shapes.table).take(inside), doubts


def _without_fields(shapes: Shapes, kind: str) -> tuple[Shapes, Geometries]:
    """The objects, and the regions drawn round them to show what was annotated."""
    names = shapes.table["label"].str.casefold()
    is_kind = names.str.startswith(kind[:5]).to_numpy(bool)  # 'nucle' is of one or of many.
    is_wanted = is_kind | ~is_kind.any()
    is_field = names.isin(FIELD_NAMES).to_numpy(bool, copy=True)
    if len(shapes) and not is_field.any():
        # QuPath exports detections with the rectangle that they were found in.
        is_large = shapes.areas > FIELD_SIZE * np.median(shapes.areas[is_wanted])
        tree = shapely.STRtree(shapes.geometry[is_wanted & ~is_large])
        for row in np.flatnonzero(is_large & _is_box(shapes))[:MOST_FIELDS]:
            is_field[row] = len(tree.query(shapes.geometry[row])) >= FIELD_OBJECTS
    fields = shapely.get_parts(shapely.union_all(shapes.geometry[is_field]))
    return shapes.take(is_wanted & ~is_field), fields[shapely.area(fields) > 0]


def _is_box(shapes: Shapes) -> Mask:
    return np.asarray(np.isclose(shapes.areas, shapely.area(shapely.envelope(shapes.geometry))))


def _side_by_side(slide: Slide, shapes: Shapes, fields: Geometries) -> tuple[Pixels, Shapes]:
    bounds = np.rint(shapely.bounds(fields)).astype(int).clip(0, (slide.width, slide.height) * 2)
    sizes = np.maximum(1, bounds[:, 2:] - bounds[:, :2])
    lefts = np.cumsum([0, *(sizes[:, 0] + FIELD_GAP)])
    shape = int(sizes[:, 1].max()), int(lefts[-1]) - FIELD_GAP
    if shape[0] * shape[1] > MAX_PIXELS:
        raise EosinError(f"its annotated fields span over {MAX_PIXELS:,} pixels. Mark fewer.")
    rgb, parts = np.full((*shape, 3), 255, np.uint8), []
    tree = shapely.STRtree(shapes.geometry)
    for field, (x, y), (width, height), left in zip(
        fields, bounds[:, :2].tolist(), sizes.tolist(), lefts.tolist(), strict=False
    ):
        within = np.zeros((height, width), np.int32)
        paint(Shapes.of([field]).moved(offset=(-x, -y)).geometry, within)
        pixels = slide.read((x, y, width, height))
        rgb[:height, left : left + width] = np.where(within[..., None], pixels, 255)
        own = shapes.take(np.sort(tree.query(field, "intersects")))
        clipped = Shapes(shapely.intersection(own.geometry, field), own.table)
        clipped = clipped.take((clipped.areas > 0) == (own.areas > 0))
        parts.append(clipped.moved(offset=(left - x, -y)))
    return rgb, Shapes.join(parts)
