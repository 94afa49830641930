"""Writing that an interruption or a full disk cannot leave half done."""

import errno
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

DRAFTS = f".partial-{'[0-9a-f]' * 12}*"
ABANDONED_SECONDS = 24 * 3600


def is_full(error: BaseException) -> bool:
    """Whether a disk, a quota or a limit on the size of files has run out."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Name `place` if it fills up. The system's error names a hidden draft, or nothing."""
    try:
        yield
    except OSError as error:
        if is_full(error):
            error.filename = str(place)
        raise


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a hidden path to write a file or folder at; on success it replaces `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    _sweep(target.parent)
    draft = target.with_name(f".partial-{uuid.uuid4().hex[:12]}{target.suffix[:16]}")
    previous = draft.with_name(f"{draft.name}.old")
    try:
        with writing(target):
            yield draft
            # A rename cannot replace a folder that holds anything.
            if draft.is_dir() and target.is_dir():
                target.replace(previous)
            draft.replace(target)
    finally:
        if previous.exists() and not target.exists():
            previous.replace(target)
        _remove(draft)
        _remove(previous)


def write_atomically(target: Path, content: str | bytes) -> None:
    with atomic(target) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@lru_cache(1024)
def _sweep(folder: Path) -> None:
    """Remove the drafts of runs that were killed long ago. Once, as a folder may be large."""
    for draft in folder.glob(DRAFTS):
        with suppress(OSError):  # Its owner has just moved it.
            if draft.suffix != ".old" and time.time() - draft.stat().st_mtime > ABANDONED_SECONDS:
                _remove(draft)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
