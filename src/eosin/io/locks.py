"""One run at a time in an output folder."""

import inspect
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from itertools import takewhile
from pathlib import Path
from typing import IO, ParamSpec, TypeVar

from eosin.core.atomic import DRAFTS
from eosin.core.errors import EosinError

P = ParamSpec("P")
R = TypeVar("R")

LOCK = ".eosin-lock"


def exclusive(verb: Callable[P, R]) -> Callable[P, R]:
    """Decorate a verb, so that it holds the folder `out`, if it is given one, while it runs."""
    signature = inspect.signature(verb)

    @wraps(verb)
    def locked(*args: P.args, **kwargs: P.kwargs) -> R:
        out = signature.bind(*args, **kwargs).arguments.get("out")
        if out is None:
            return verb(*args, **kwargs)
        with holding(Path(out)):
            return verb(*args, **kwargs)

    return locked


@contextmanager
def holding(out: Path) -> Iterator[None]:
    """Refuse if another run is writing in `out`. The system releases a killed run's hold."""
    path = out.absolute() / LOCK
    with ExitStack() as stack:
        try:
            new = list(takewhile(lambda folder: not folder.exists(), path.parents))
            stack.callback(_remove_empty, new)
            out.mkdir(parents=True, exist_ok=True)
            _take(path, stack)
            for abandoned in out.glob(DRAFTS):
                shutil.rmtree(abandoned, ignore_errors=True)
        except BlockingIOError:
            raise EosinError(
                f"Another run is writing in {out}. Wait for it, or choose another folder."
            ) from None
        except OSError:
            pass  # `check_output` reports an unwritable folder. Some file systems have no locks.
        yield


def _take(path: Path, stack: ExitStack) -> None:
    if sys.platform == "win32":
        try:
            path.unlink(missing_ok=True)  # Windows refuses while anyone has it open.
            file: IO[bytes] = path.open("xb")
        except (PermissionError, FileExistsError):
            raise BlockingIOError from None
        stack.callback(_discard, path)
        stack.enter_context(file)
    else:
        import fcntl

        file = stack.enter_context(path.open("ab"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Its last holder may have removed it between the two lines above.
        if not (path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno()))):
            _take(path, stack)
        else:
            stack.callback(_discard, path)


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()
