"""What routes take, and how slow ones wait their turn."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import Depends, Path, Query, Request
from starlette.requests import ClientDisconnect

from eosin.core.units import Box
from eosin.viewer.state import Case, State

T = TypeVar("T")

QUEUES = ("model", "search", "previews", "outlines", "map")


async def _state(request: Request) -> State:
    state: State = request.app.state.viewer
    return state


TheState = Annotated[State, Depends(_state)]


async def _case(state: TheState, number: int) -> Case:
    return state.case(number)


async def _box(
    box: Annotated[str | None, Query(pattern=r"^(-?\d{1,7},){2}\d{1,7},\d{1,7}$")] = None,
) -> Box | None:
    if box is None:
        return None
    x, y, width, height = map(int, box.split(","))
    return x, y, width, height


TheCase = Annotated[Case, Depends(_case)]
TheBox = Annotated[Box | None, Depends(_box)]
Level = Annotated[int, Path(ge=-5, le=16)]
"""Each is half the size of the last. Those below 0 are enlarged."""
Place = Annotated[int, Path(ge=0, le=1_000_000)]


async def in_turn(request: Request, queue: str, work: Callable[..., T], *arguments: Any) -> T:
    """One job of a kind at a time leaves threads for tiles. A job nobody waits for is dropped."""
    async with request.app.state.queues[queue]:
        if await request.is_disconnected():
            raise ClientDisconnect
        return await to_thread.run_sync(work, *arguments, abandon_on_cancel=True)
