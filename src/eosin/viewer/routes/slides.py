"""Pixels, and the layers over them."""

from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from PIL import ImageColor

from eosin.core.slide_map import ATTENTION
from eosin.core.tiles import BOX_COLUMNS
from eosin.report.palette import class_colours
from eosin.viewer import pictures
from eosin.viewer.corrections import Subject
from eosin.viewer.folder import tile_name
from eosin.viewer.heat import Heat
from eosin.viewer.routes.parameters import Level, Place, TheBox, TheCase, TheState, in_turn
from eosin.viewer.state import TRUTH, Case, Missing, State
from eosin.viewer.worklist import told

THUMBNAIL, PREVIEW = 128, 512
ON_TISSUE = ("#ffe100", "#00e5ff", "#004488", "#ff7f00", "#00a060", "#ffffff", "#000000")
"""For objects: far from both stains, and from each other to colour-blind eyes."""
TRUE = ON_TISSUE[1]
"""As in a segmenter's report."""

router = APIRouter(prefix="/api/cases/{number}")


@router.get("/tiles/{level}/{column}/{row}")
def tile(state: TheState, case: TheCase, level: Level, column: Place, row: Place) -> Response:
    def read() -> bytes | None:
        return pictures.read_tile(state.slide(case), level, column, row)

    if level < 0 or not (content := state.pictures.get((case["source"], level, column, row), read)):
        raise Missing("That tile is off the slide.")
    return Response(content, media_type="image/jpeg")


@router.get("/thumbnail")
async def thumbnail(request: Request, state: TheState, case: TheCase) -> Response:
    def read() -> bytes:
        # Opened apart, or a scroll down the worklist would close the slide that is on the screen.
        return pictures.read_preview(state.open(case), state.own_box(case), THUMBNAIL)

    content = await in_turn(request, "previews", state.pictures.get, case["id"], read)
    return Response(content, media_type="image/jpeg")


@router.get("/preview")
def preview(state: TheState, case: TheCase, box: TheBox) -> Response:
    return Response(pictures.read_preview(state.slide(case), box, PREVIEW), media_type="image/jpeg")


def _heat(state: State, case: Case) -> Heat:
    if (heat := state.heat(case)) is None:
        raise Missing("This case has no scores for its tiles.")
    return heat


@router.get("/heat")
def heat(state: TheState, case: TheCase) -> dict[str, Any] | None:
    return _heat(state, case).about() if state.has_tiles(case) else None


@router.get("/raster")
def raster(state: TheState, case: TheCase, layer: str) -> Response:
    return Response(_heat(state, case).raster(layer), media_type="application/octet-stream")


@router.get("/hotspots")
def hotspots(state: TheState, case: TheCase, layer: str, threshold: float) -> list[dict[str, Any]]:
    return _heat(state, case).hotspots(layer, threshold)


Coordinate = Annotated[float, Query(ge=0, le=1e7)]


@router.get("/at")
def tile_at(state: TheState, case: TheCase, x: Coordinate, y: Coordinate) -> dict[str, Any]:
    """The tile under a point, with its result if it has one."""
    found = state.heat(case)
    if found is None or (row := found.at(x, y)) is None:
        side = state.tile_side(state.slide(case))
        row = dict(
            zip(BOX_COLUMNS, (int(x - x % side), int(y - y % side), side, side), strict=True)
        )
    box = [row[name] for name in BOX_COLUMNS]
    subject = Subject(case["part"], tile_name(case["name"], (box[0], box[1])))
    weight = row.get(ATTENTION, np.nan)
    return told(row) | {
        "box": box,
        "attention": weight if np.isfinite(weight) else None,
        "reviewed": state.corrections.labels().get(subject, [None])[0],
    }


def _colours(state: State, case: Case, name: str) -> dict[str, str]:
    labels, has_truth = state.outlines(case, name).counts, TRUTH in state.outline_names(case)
    known = class_colours(state.classes) if name == "regions" else {}
    first = {"tissue": 4, "artefacts": 2}.get(name, 0)
    palette = [TRUE] if name == TRUTH else [c for c in ON_TISSUE if c != TRUE or not has_truth]
    return {
        label: known.get(label, palette[position % len(palette)])
        for position, label in enumerate(labels, first)
    }


@router.get("/outlines/{name}")
async def outlines(request: Request, state: TheState, case: TheCase, name: str) -> list[Any]:
    """Each label's count and colour. This answers once the outlines are loaded."""

    def load() -> list[Any]:
        counts, colours = state.outlines(case, name).counts, _colours(state, case, name)
        return [{"label": k, "count": counts[k], "colour": colours[k]} for k in counts]

    return await in_turn(request, "outlines", load)


@router.get("/outlines/{name}/{level}/{column}/{row}")
def outline_tile(
    state: TheState, case: TheCase, name: str, level: Level, column: Place, row: Place
) -> Response:
    colours = [ImageColor.getcolor(c, "RGBA") for c in _colours(state, case, name).values()]
    palette = np.array(colours, np.uint8).reshape(-1, 4)
    drawn = state.outlines(case, name).draw(level, column, row, palette)
    return Response(pictures.png(drawn), media_type="image/png")
