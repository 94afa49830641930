"""The objects of one image or slide: their files, and their row in `predictions.csv`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Labels, PathLike, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError
from eosin.core.prediction import NO_TISSUE, OK, SEPARATOR
from eosin.core.shapes import Shapes
from eosin.core.units import ASK_FOR_MPP, check_mpp, to_mm2, zoom
from eosin.io.geojson import geojson_writer
from eosin.io.images import UnreadableImage, encode_image
from eosin.io.masks import paint, write_mask
from eosin.io.slide import is_slide, open_slide
from eosin.metrics.census import Census
from eosin.model.model import Model
from eosin.report.objects import objects_report
from eosin.report.overlays import SIDES, Overlay
from eosin.segment.objects import filled
from eosin.stain import defects
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import map_tiles
from eosin.tiling.rule import rescale
from eosin.tiling.tissue import OVERVIEW_MPP, find_tissue, tissue_mask
from eosin.workflows.common.inputs import as_model
from eosin.workflows.common.sources import read_source
from eosin.workflows.segmenting.outlining import (
    TILE,
    SlideOutliner,
    nothing,
    outline_image,
    segmenter_of,
)

WHOLE_PIXELS = 2 * TILE**2
"""At the working scale. A larger image is tiled like a slide, to bound the memory."""
CLOSE_UPS, CLOSE_UP_SIDE = 3, 448
NOT_AVERAGED = ["orientation_deg"]


@dataclass(frozen=True, eq=False)
class _Subject:
    """An input that is ready to give its objects."""

    batches: Iterable[Shapes]
    mpp: float | None
    tissue_mm2: float | None
    """Both are None if the model knows no scale."""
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
    kind, subject = segmenter_of(model).kind, _open(model, path, mpp, workers)
    census = _write_objects(
        subject, list(nothing(segmenter_of(model)).measurements.columns), folder
    )
    if subject.mask is not None:
        write_mask(subject.mask, folder / "mask.png")
    is_blank = subject.tissue_mm2 == 0 or defects.NO_TISSUE in subject.flags
    tiled = subject.batches if isinstance(subject.batches, SlideOutliner) else None
    row = {
        "predicted": "",
        "status": NO_TISSUE if is_blank and not census.count else OK,
        "flags": SEPARATOR.join(flag for flag in subject.flags if flag != defects.NO_TISSUE),
        "objects": census.count,
        "tissue_mm2": subject.tissue_mm2,
        "objects_per_mm2": census.count / subject.tissue_mm2 if subject.tissue_mm2 else None,
        **census.summary(),
        "failed_tiles": len(tiled.damaged) if tiled else 0,
    }
    pictures = [overlay.picture() for overlay in subject.overlays]
    (folder / "overlay.jpg").write_bytes(encode_image(pictures[0], "JPEG", quality=90))
    page = objects_report(path.name, kind, subject.mpp, row, census, pictures, model.settings())
    (folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
    return row


def _write_objects(subject: _Subject, columns: list[str], folder: Path) -> Census:
    census = Census([name for name in columns if name not in NOT_AVERAGED])
    line = ",".join(["%d", "%.2f", "%.2f", *["%.6g"] * len(columns)]) + "\r\n"
    with (
        geojson_writer(folder / "objects.geojson", kind="detection") as write,
        (folder / "measurements.csv").open("w", encoding="utf-8", newline="") as table,
    ):
        table.write(",".join(["object", "x", "y", *columns]) + "\r\n")
        for shapes in filter(len, subject.batches):
            numbers = census.count + 1 + np.arange(len(shapes))
            if subject.mask is not None and isinstance(subject.batches, SlideOutliner):
                paint(filled(shapes.geometry), subject.mask, census.count + 1)
            numbered = pd.concat([pd.Series(numbers, name="object"), shapes.table], axis=1)
            write(Shapes(shapes.geometry, numbered))
            values = np.column_stack([numbers, shapes.centres, shapes.table[columns]])
            table.write("".join(line % tuple(row) for row in values.tolist()).replace("nan", ""))
            census.add(shapes.table)
            for overlay in subject.overlays:
                overlay.add(shapes)
    return census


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
        return _Subject(batches, None, None, overlays, mask)
    small = rescale(rgb, min(1, scale / OVERVIEW_MPP))
    share = float(tissue_mask(small, max(scale, OVERVIEW_MPP))[0].mean())
    area = to_mm2(share * height * width, scale)
    return _Subject(batches, scale, area, overlays, mask, defects.find_defects(rgb))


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
    return _Subject(outliner, tissue.mpp, tissue.area_mm2, overlays)
