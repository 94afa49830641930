"""The objects of one image or slide: their files, and their row in `predictions.csv`."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Labels, PathLike, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError
from eosin.core.prediction import NO_TISSUE, OK, SEPARATOR
from eosin.core.shapes import Shapes
from eosin.core.units import ASK_FOR_MPP, check_mpp, zoom
from eosin.io.geojson import geojson_writer, write_geojson
from eosin.io.images import UnreadableImage, encode_image
from eosin.io.layout import write_report
from eosin.io.masks import paint, write_mask
from eosin.io.readers.base import DamagedTile
from eosin.io.slide import Slide, is_slide, open_slide
from eosin.io.tables import escape, write_table
from eosin.metrics.census import Census
from eosin.model.model import Model
from eosin.report.objects import Pictures, draw, objects_report, outline_colours, with_fields
from eosin.report.overlays import SIDES, Overlay
from eosin.segment.base import Segmenter
from eosin.segment.objects import filled
from eosin.stain import defects
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import map_tiles
from eosin.tiling.tissue import Tissue, find_tissue
from eosin.workflows.common.inputs import as_model
from eosin.workflows.common.sources import read_source
from eosin.workflows.segmenting.counting import Counts, tissue_of_image
from eosin.workflows.segmenting.outlining import is_flat, nothing, outline_image, segmenter_of
from eosin.workflows.segmenting.slide_outliner import TILE, SlideOutliner

WHOLE_PIXELS = 2 * TILE**2
"""At the working scale. A larger image is tiled like a slide, to bound the memory."""
CLOSE_UPS, CLOSE_UP_SIDE = 3, 448
MOST_SHOWN, SHOWN_UM, SHOWN_SIDE = 80, 40, 200
"""Whole fields, the rarest class first, are shown object by object, in squares so wide."""
NOT_AVERAGED = ["orientation_deg"]


@dataclass(frozen=True, eq=False)
class _Subject:
    """An input that is ready to give its objects."""

    batches: Iterable[Shapes]
    size: tuple[int, int]
    tissue: Tissue | None
    """None if the model knows no scale."""
    overlays: list[Overlay]
    """The whole input, then any close-ups."""
    mask: Labels | None = None
    flags: tuple[str, ...] = ()


def outline(
    model: Model | PathLike,
    image: PathLike | Pixels,
    *,
    mpp: float | None = None,
    workers: int | None = None,
) -> Shapes:
    """The objects of one image or slide, with their measurements. Nothing is written."""
    check_mpp(mpp)
    ready = as_model(model)
    if not ready.role("segmenter"):
        raise EosinError(f"The model '{ready.recipe}' outlines nothing. Try 'nuclei' or 'glands'.")
    source = as_pixels(image) if isinstance(image, np.ndarray) else Path(image)
    batches = _open(ready, source, mpp, workers).batches
    return Shapes.join([nothing(segmenter_of(ready)), *batches])


def find_objects(
    model: Model, path: Path, folder: Path, *, mpp: float | None, workers: int | None
) -> dict[str, Any]:
    """Write the objects, their table, mask and report in `folder`, and return their summary."""
    segmenter, subject = segmenter_of(model), _open(model, path, mpp, workers)
    counts = Counts(segmenter.classes, subject.size, subject.tissue)
    census = _write_objects(subject, segmenter, counts, folder)
    if subject.mask is not None:
        write_mask(subject.mask, folder / "mask.png")
    is_blank = counts.tissue_mm2 == 0 or defects.NO_TISSUE in subject.flags
    tiled = subject.batches if isinstance(subject.batches, SlideOutliner) else None
    row = {
        "predicted": "",
        "status": NO_TISSUE if is_blank and not census.count else OK,
        "flags": SEPARATOR.join(flag for flag in subject.flags if flag != defects.NO_TISSUE),
        **counts.summary(),
        **census.summary(),
        "failed_tiles": len(tiled.damaged) if tiled else 0,
    }
    fields, colours = counts.fields(segmenter.kind), outline_colours(segmenter.classes)
    write_table(counts.table(), folder / "counts.csv")
    write_geojson(fields, folder / "densest.geojson", colours=colours)
    gallery = []
    if subject.tissue and counts.few and len(fields):
        few = Shapes.join(counts.few)
        # Rare objects would not show at the size of the whole.
        draw(subject.overlays[0], Shapes(shapely.centroid(few.geometry), few.table), colours)
        gallery = _gallery(open_slide(path, subject.tissue.mpp), few, fields)
    pictures = [overlay.picture() for overlay in subject.overlays]
    pictures[0] = with_fields(pictures[0], subject.size, fields, colours)
    (folder / "overlay.jpg").write_bytes(encode_image(pictures[0], "JPEG", quality=90))
    scale = subject.tissue.mpp if subject.tissue else None
    seen = Pictures(pictures[0], pictures[1:], gallery)
    page = objects_report(
        path.name, segmenter, scale, row, counts.rows, census, seen, model.settings()
    )
    write_report(page, folder)
    return row


def _write_objects(subject: _Subject, segmenter: Segmenter, counts: Counts, folder: Path) -> Census:
    columns, classes = list(nothing(segmenter).measurements.columns), segmenter.classes
    census = Census([name for name in columns if name not in NOT_AVERAGED])
    line = ",".join(["%d", "%.2f", "%.2f", *["%.6g"] * len(columns)])
    # A name is added once the missing numbers are blanked: 'malignant' holds a 'nan'.
    ends = {name: ',"' + str(escape(name)).replace('"', '""') + '"' for name in classes}
    colours = outline_colours(classes)
    with (
        geojson_writer(folder / "objects.geojson", kind="detection", colours=colours) as write,
        (folder / "measurements.csv").open(
            "w", encoding="utf-8", errors="replace", newline=""
        ) as table,
    ):
        table.write(",".join(["object", "x", "y", *columns, *["class"] * bool(classes)]) + "\r\n")
        for shapes in filter(len, subject.batches):
            numbers = census.count + 1 + np.arange(len(shapes))
            if subject.mask is not None and isinstance(subject.batches, SlideOutliner):
                paint(filled(shapes.geometry), subject.mask, census.count + 1)
            numbered = pd.concat([pd.Series(numbers, name="object"), shapes.table], axis=1)
            write(Shapes(shapes.geometry, numbered))
            values = np.column_stack([numbers, shapes.centres, shapes.table[columns]])
            table.writelines(
                (line % tuple(row)).replace("nan", "") + ends.get(name, "") + "\r\n"
                for row, name in zip(values.tolist(), shapes.labels, strict=True)
            )
            census.add(shapes.table)
            counts.add(shapes)
            for overlay in subject.overlays:
                draw(overlay, shapes, colours)
    return census


def _gallery(slide: Slide, few: Shapes, fields: Shapes) -> list[tuple[str, Pixels]]:
    """The objects of the fields close up, so that a count can be checked."""
    gallery: list[tuple[str, Pixels]] = []
    fields = fields.take(np.argsort(fields.table["count"].to_numpy(), kind="stable"))
    for name, field in zip(fields.labels, fields.geometry, strict=True):
        is_own = (few.table["label"] == name).to_numpy()
        rows = np.flatnonzero(is_own & shapely.intersects_xy(field, *few.centres.T))
        for row in rows if len(gallery) + len(rows) <= MOST_SHOWN else ():
            one = few.take(slice(row, row + 1))
            length = (one.boxes[0, 2:] - one.boxes[0, :2]).max()
            side = math.ceil(max(SHOWN_UM / slide.require_mpp(), 2 * length))
            x, y = np.rint(one.centres[0]).astype(int).tolist()
            box = (x - side // 2, y - side // 2, side, side)
            with suppress(DamagedTile):
                gallery.append((f"{name} at {x:,}; {y:,}", slide.read(box, SHOWN_SIDE)))
    return gallery


def _open(model: Model, source: Path | Pixels, mpp: float | None, workers: int | None) -> _Subject:
    segmenter = segmenter_of(model)
    if isinstance(source, Path) and is_slide(source):
        if not segmenter.needs_scale:
            raise UnreadableImage(
                source,
                "it is a slide, and the model does not know the scale of its training images. "
                "Give that with --model-mpp.",
            )
        return _open_slide(model, source, mpp, workers)
    rgb, scale = read_source(source, mpp)
    if scale is None and segmenter.needs_scale:
        name = source if isinstance(source, Path) else "The array"
        raise UnreadableImage(name, f"it has no pixel size. {ASK_FOR_MPP}")
    height, width = rgb.shape[:2]
    pixels = height * width * zoom(segmenter.scale_of(scale, rgb.shape), segmenter.mpp) ** 2
    batches: Iterable[Shapes]
    if isinstance(source, Path) and pixels > WHOLE_PIXELS:
        mask = np.zeros((height, width), np.int32)
        batches = SlideOutliner(model, open_slide(source, scale), None, workers)
    else:
        found, shapes = outline_image(model, rgb, scale)
        mask, batches = found.mask(), [shapes]
    overlays = [Overlay(rgb, (0, 0, width, height))]
    if scale is None or not segmenter.needs_scale:
        blank = (defects.NO_TISSUE,) * is_flat(rgb)
        return _Subject(batches, (width, height), None, overlays, mask, blank)
    flags = defects.find_defects(rgb)
    tissue = tissue_of_image(rgb, scale, defects.NO_COLOUR in flags)
    return _Subject(batches, (width, height), tissue, overlays, mask, flags)


def _open_slide(model: Model, path: Path, mpp: float | None, workers: int | None) -> _Subject:
    slide = open_slide(path, mpp)
    tissue = find_tissue(slide)
    is_sharp = max(tissue.overview.shape) >= SIDES[1]
    overview = tissue.overview if is_sharp else slide.thumbnail(SIDES[1])
    overlays = [Overlay(overview, (0, 0, slide.width, slide.height))]
    windows = lay_grid(slide, CLOSE_UP_SIDE, segmenter_of(model).mpp, tissue, least=0.7)
    windows = windows.take(np.random.default_rng(0).permutation(len(windows))[:CLOSE_UPS])
    for batch in map_tiles(lambda images, _: images, slide, windows, 1):
        overlays += map(Overlay, batch.result or (), map(windows.box, batch.rows))
    outliner = SlideOutliner(model, slide, tissue, workers)
    return _Subject(outliner, (slide.width, slide.height), tissue, overlays)
