"""The worklist, corrections and uploads."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Query, Request

from eosin.core.errors import EosinError
from eosin.io.images import IMAGE_SUFFIXES
from eosin.io.slide import is_slide
from eosin.metrics.classes import guess_order, guess_positive
from eosin.report.palette import class_colours
from eosin.viewer import worklist
from eosin.viewer.corrections import Subject
from eosin.viewer.folder import FIGURE, printable, tile_corner, tile_name
from eosin.viewer.routes.parameters import TheCase, TheState, in_turn
from eosin.viewer.state import Case, State

MAX_UPLOAD_BYTES = 100_000_000
UNSCORED = ("images", "archive")

router = APIRouter(prefix="/api")


@router.get("/about")
def about(state: TheState) -> dict[str, Any]:
    folder, classes = state.folder, state.classes
    target = folder.summary.get("positive") or (guess_order(classes) or [""])[-1]
    trained = folder.summary.get("cross_validation", folder.summary)
    return {
        "name": printable(folder.path.resolve().name),
        "kind": folder.kind,
        "cases": len(folder.table),
        "classes": classes,
        "colours": class_colours(classes),
        "target": target or (guess_positive(classes) if classes else ""),
        "headline": folder.summary.get("headline", ""),
        "has_scores": folder.has_scores,
        "has_model": folder.model is not None,
        "can_question": bool(folder.model) and (folder.has_scores or folder.kind in UNSCORED),
        "has_library": state.library_folder is not None,
        "has_map": folder.kind == "run" and state.library_folder == folder.path,
        "is_trained": folder.segments and "folds" in trained,
        "has_slide_library": state.library_folder is not None
        and folder.summary.get("unit") == "slide",
        "most_upload_bytes": MAX_UPLOAD_BYTES,
        "warnings": folder.warnings,
    }


def _card(case: Case, reviewed: dict[int, str]) -> dict[str, Any]:
    listed = {key: case[key] for key in ("id", "name", "label", "patient", "part")}
    return listed | worklist.told(case) | {"reviewed": reviewed.get(case["id"])}


@router.get("/cases")
def cases(state: TheState, choice: Annotated[worklist.Choice, Query()]) -> dict[str, Any]:
    table, reviewed = state.folder.table, state.corrections.by_case()
    ids = worklist.choose(table, choice, list(reviewed))
    page = table.loc[ids[choice.start : choice.start + worklist.PAGE]]
    cards = [_card(case, reviewed) for case in page.assign(id=page.index).to_dict("records")]
    return {"total": len(ids), "reviewed": len(reviewed), "cases": cards}


@router.get("/confusion")
def confusion(state: TheState) -> list[list[int]]:
    return worklist.confusion(state.folder.table, state.classes)


@router.get("/cases/{number}")
def detail(state: TheState, case: TheCase) -> dict[str, Any]:
    """A case whose image cannot be opened still has its result."""
    card = _card(case, state.corrections.by_case())
    try:
        slide, box = state.slide(case), state.own_box(case)
    except EosinError as error:
        moved = state.folder.kind == "run" and not Path(case["source"]).exists()
        return card | {"unreadable": printable(str(error)) + " If it moved, pass --data." * moved}
    return card | {
        "size": (slide.width, slide.height),
        "mpp": slide.mpp,
        "box": box,
        "is_slide": is_slide(slide.path) or state.has_tiles(case),
        "outlines": state.outline_names(case),
        "figures": _figures(state, case),
    }


def _figures(state: State, case: Case) -> list[tuple[str, float]]:
    """What `predict` measured of the case, or what a segmenter scored on it."""
    measured = [
        (name, value)
        for name, value in state.stated(case).get("row", {}).items()
        if isinstance(value, int | float) and value and not name.startswith(("p_", "mm2_"))
    ]
    return [*measured, *worklist.prefixed(case, FIGURE).items()]


@router.put("/cases/{number}/label")
def set_label(
    state: TheState,
    case: TheCase,
    label: Annotated[str | None, Body()] = None,
    corner: Annotated[tuple[int, int] | None, Body()] = None,
) -> dict[str, int]:
    """Label the case, or the model's tile at `corner`. No label withdraws the last."""
    if case["part"] == "upload":
        raise EosinError("A dropped image is not kept, so it cannot be labelled.")
    if label is not None and label not in state.classes:
        raise EosinError(f"'{label[:100]}' is not one of the classes.")
    name, tile = tile_name(case["name"], corner) if corner else case["name"], None
    if label is not None and (corner := tile_corner(name)):
        from eosin.workflows.similar import read_region

        slide = state.slide(case)
        side = state.tile_side(slide)
        tile = read_region(slide, (*corner, side, side), state.model), state.model.tiling.mpp
    state.corrections.save(Subject(case["part"], name), label, tile)
    return {"reviewed": len(state.corrections.by_case())}


@router.post("/uploads")
async def upload(request: Request, state: TheState, name: str) -> dict[str, int]:
    name = Path(name).name[-200:]
    if (suffix := Path(name).suffix.lower()) not in IMAGE_SUFFIXES | {".svs"}:
        raise EosinError(f"{name} is not an image. Drop a PNG, JPEG, TIFF, BMP, WebP or SVS file.")
    too_large = HTTPException(
        413, f"{name} is over {MAX_UPLOAD_BYTES // 10**6} MB. Use 'eosin predict' for it."
    )
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise too_large
    file = Path(tempfile.mkdtemp(dir=request.app.state.uploads), f"upload{suffix}")
    try:
        with file.open("wb") as stream:
            async for chunk in request.stream():
                if stream.tell() + len(chunk) > MAX_UPLOAD_BYTES:
                    raise too_large
                stream.write(chunk)
        return {"id": (await in_turn(request, "model", state.add_upload, file, name))["id"]}
    except BaseException as error:
        shutil.rmtree(file.parent, ignore_errors=True)
        if isinstance(error, EosinError):
            raise EosinError(str(error).replace(str(file.resolve()), name)) from error
        raise
