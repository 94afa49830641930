"""Questions for the model. Its libraries load with the first, after the first picture."""

import importlib
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request, Response

from eosin.core.tiles import BOX_COLUMNS
from eosin.viewer.pictures import shrunk
from eosin.viewer.routes.parameters import TheBox, TheCase, TheState, in_turn
from eosin.viewer.state import Missing

PREVIEW = 256

router = APIRouter(prefix="/api")


def _question(name: str) -> Callable[..., Any]:
    return lambda *given: getattr(importlib.import_module("eosin.viewer.questions"), name)(*given)


@router.get("/cases/{number}/answer")
async def answer(request: Request, state: TheState, case: TheCase, box: TheBox) -> Any:
    return await in_turn(request, "search", _question("answer"), state, case, box)


@router.get("/cases/{number}/evidence")
async def evidence(
    request: Request, state: TheState, case: TheCase, box: TheBox, name: str | None = None
) -> Response:
    content = await in_turn(request, "model", _question("evidence"), state, case, box, name)
    return Response(content, media_type="image/png")


@router.get("/cases/{number}/similar")
async def similar(request: Request, state: TheState, case: TheCase, box: TheBox) -> Any:
    return await in_turn(request, "search", _question("neighbours"), state, case, box)


@router.get("/library/{row}")
def library_picture(state: TheState, row: int, box: TheBox) -> Response:
    if not 0 <= row < len(state.library.table) or (box is None and state.folder.kind == "archive"):
        raise Missing("There is no such picture.")
    hit = {"row": row, **dict(zip(BOX_COLUMNS, box or (), strict=False))}
    return Response(shrunk(state.library.picture(hit), PREVIEW), media_type="image/jpeg")


@router.get("/map")
async def feature_map(request: Request, state: TheState) -> Any:
    return await in_turn(request, "map", _question("feature_map"), state)
