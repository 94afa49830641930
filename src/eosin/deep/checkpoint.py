"""The state of a training run in the cache, so that a killed run goes on where it was."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from eosin.core.atomic import atomic
from eosin.runtime.cache import cache_folder
from eosin.runtime.progress import log

KEPT_BYTES = 5_000_000_000
"""Beyond this, the oldest checkpoints are deleted."""


def _path(key: str) -> Path:
    return cache_folder() / "checkpoints" / f"{key[:32]}.pt"


def load_checkpoint(key: str) -> dict[str, Any] | None:
    """None if there is none, or if it is damaged."""
    with suppress(Exception):  # torch raises many kinds for a damaged file.
        with zipfile.ZipFile(_path(key)) as archive:
            if archive.testzip():  # torch does not check the sums that it writes.
                return None
        return dict(torch.load(_path(key), "cpu", weights_only=True))
    return None


def save_checkpoint(key: str, state: dict[str, Any]) -> None:
    path = _path(key)
    try:
        with atomic(path) as draft:
            torch.save(state, draft)
    except (OSError, RuntimeError) as error:
        log.warning("No checkpoint could be written in %s (%s). Going on.", path.parent, error)
        return
    with suppress(FileNotFoundError):  # Another run is pruning too.
        total = 0
        for file in sorted(path.parent.glob("*.pt"), key=lambda file: -file.stat().st_mtime):
            total += file.stat().st_size
            if total > KEPT_BYTES and file != path:
                file.unlink()


def pack(network: Any) -> bytes:
    torch.save(network.state_dict(), buffer := io.BytesIO())
    return buffer.getvalue()


def unpack(network: Any, weights: bytes | None) -> Any:
    """The network, with what `pack` gave, if anything."""
    if weights is not None:
        network.load_state_dict(torch.load(io.BytesIO(weights), "cpu", weights_only=True))
    return network
