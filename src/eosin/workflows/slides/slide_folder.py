"""The folder that `predict` writes for one slide, or for one image that is segmented."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.shapes import Shapes
from eosin.core.slide_map import ATTENTION, SlideMap, boxes_of
from eosin.io.files import RESULT_MARK
from eosin.io.geojson import write_geojson
from eosin.io.images import encode_image
from eosin.io.layout import write_report
from eosin.io.ledger import Row
from eosin.io.slide import Slide, is_slide, open_slide
from eosin.io.tables import write_table
from eosin.model.model import Model
from eosin.report import slide as pictures
from eosin.report.maps import Canvas, to_rgb
from eosin.report.palette import class_colours
from eosin.tiling.focus import BLURRED
from eosin.tiling.regions import measured, merge_tiles, outline_mask
from eosin.tiling.tissue import Tissue
from eosin.workflows.common.jobs import Job
from eosin.workflows.slides.slide_answers import TISSUE, map_slide, map_tissue

HEATMAP = "heatmap.png"


def kind_of(model: Model) -> str:
    if model.segments:
        return TISSUE if model.role("segmenter")[0].kind == TISSUE else "objects"
    return ATTENTION if model.role("pooling") else "classes"


def write_folder(model: Model, mpp: float | None, job: Job, out: Path, workers: int | None) -> Row:
    """Apply any kind of model to one input. Returns its row of `predictions.csv`."""
    folder, kind = out / job.name, kind_of(model)
    folder.mkdir()
    (folder / RESULT_MARK).touch()
    with job.as_file() as path:
        slide = open_slide(path, mpp)
        about = {
            "name": Path(job.label).name,
            "path": job.path and str(job.path),
            "width": slide.width,
            "height": slide.height,
            "mpp": slide.mpp,
            "origin": slide.origin,
            "kind": kind,
            "recipe": model.recipe,
            "synthetic": bool(model.about.get("synthetic")),
            "classes": [TISSUE] if kind == TISSUE else model.classes,
            "colours": pictures.MARKS if kind == TISSUE else class_colours(model.classes),
        }
        if kind == "objects":
            from eosin.workflows.segmenting.objects import find_objects

            row = find_objects(model, path, folder, mpp=mpp, workers=workers)
        elif kind == TISSUE:
            row = _write_tissue(slide, folder, about, workers)
        else:
            row = _write_classes(model, slide, folder, about, workers)
    known = {key: value for key, value in row.items() if value == value}  # JSON has no NaN.
    text = json.dumps(about | {"row": known}, indent=1, default=lambda number: number.item())
    (folder / "slide.json").write_text(text)
    return known | {"folder": job.name}


def _write_classes(
    model: Model, slide: Slide, folder: Path, about: Mapping[str, Any], workers: int | None
) -> Row:
    found, tissue = map_slide(model, slide, workers)
    canvas, maps = Canvas.of(slide, tissue.overview), {}
    if ATTENTION in found.tiles:
        maps["attention.png"] = pictures.attention_map(canvas, found.tiles)
    if f"p_{model.classes[0]}" in found.tiles:
        maps[HEATMAP] = pictures.class_map(canvas, found, about["colours"])
    maps = maps or {HEATMAP: pictures.tissue_map(canvas, tissue, found.tiles)}
    outlines = measured(outline_mask(tissue.mask, tissue.step), TISSUE, tissue.mpp)
    write_geojson(outlines, folder / "tissue.geojson")
    return _write_map(slide, canvas, found, maps, folder, about)


def _write_tissue(slide: Slide, folder: Path, about: Mapping[str, Any], workers: int | None) -> Row:
    found, tissue = map_tissue(slide, workers)
    colours = {label: to_rgb(colour) for label, colour in pictures.MARKS.items()}
    blurred = boxes_of(found.tiles[pictures.has_flag(found.tiles, BLURRED)])
    artefacts = [
        measured(outline_mask(tissue.pen, tissue.step), "pen", tissue.mpp),
        measured(merge_tiles(blurred, slide.width, slide.height), BLURRED, tissue.mpp),
    ]
    write_geojson(found.regions, folder / "objects.geojson", colours=colours)
    write_geojson(Shapes.join(artefacts), folder / "artefacts.geojson", colours=colours)
    (folder / "mask.png").write_bytes(_numbered(slide, tissue))
    canvas = Canvas.of(slide, tissue.overview)
    maps = {HEATMAP: pictures.tissue_map(canvas, tissue, found.tiles)}
    return _write_map(slide, canvas, found, maps, folder, about)


def _numbered(slide: Slide, tissue: Tissue) -> bytes:
    """A PNG with a number for each piece: of a plain image's own size, and small for a slide."""
    numbers = cv2.connectedComponents(tissue.mask.view(np.uint8), connectivity=4)[1]
    numbers = numbers.clip(0, 2**16 - 1).astype(np.uint16)
    if not is_slide(slide.path):
        size = slide.width, slide.height
        numbers = cv2.resize(numbers, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.imencode(".png", numbers)[1].tobytes()


def _write_map(
    slide: Slide,
    canvas: Canvas,
    found: SlideMap,
    maps: Mapping[str, Pixels],
    folder: Path,
    about: Mapping[str, Any],
) -> Row:
    colours = {label: to_rgb(colour) for label, colour in about["colours"].items()}
    write_table(found.tiles, folder / "tiles.csv")
    if about["kind"] != ATTENTION or len(found.regions):
        write_table(found.areas, folder / "areas.csv")
        write_geojson(found.regions, folder / "regions.geojson", colours=colours)
    for name, rgb in maps.items():
        (folder / name).write_bytes(encode_image(rgb, compress_level=3))
    write_report(pictures.slide_page(slide, canvas, found, maps, about), folder)
    return found.summary
