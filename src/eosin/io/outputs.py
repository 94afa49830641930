"""Output folders: results appear whole, and replace nothing unasked."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eosin.core.atomic import atomic, writing
from eosin.core.errors import EosinError
from eosin.io.layout import METRICS_FILE, MODEL_FILE

COMPLETE = ".eosin-complete"


def protect_run(out: Path, names: list[str]) -> None:
    """A run's figures and held-out predictions are replaced only together with its model."""
    is_run = (out / MODEL_FILE).exists() and (out / METRICS_FILE).exists()
    if is_run and MODEL_FILE not in names and any((out / name).exists() for name in names):
        raise EosinError(
            f"{out} holds a training run, which this would spoil. Choose another folder."
        )


def check_output(out: Path, names: Iterable[str], overwrite: bool) -> None:
    """Fail now, not after the work, if `names` cannot or must not be written in `out`."""
    names = list(names)
    _deliver(out)
    protect_run(out, names)
    if not overwrite and (taken := [name for name in names if (out / name).exists()]):
        raise EosinError(
            f"{out} already holds {taken[0]}. Choose another folder, or pass --overwrite."
        )
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise EosinError(
            f"Cannot write in {out}: {error.strerror}. Choose another folder."
        ) from error


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield a hidden folder to write files in. They move to `out` once all are complete.

    Old and new files never lie side by side, and the next command finishes a move that was cut off.
    """
    _deliver(out)
    with writing(out), atomic(out / COMPLETE) as stage:
        stage.mkdir()
        yield stage
        for path in stage.iterdir():
            with path.open("r+b") as file:  # Or a power cut could leave neither old nor new.
                os.fsync(file.fileno())
    _deliver(out)


def _deliver(out: Path) -> None:
    if not (complete := out / COMPLETE).is_dir():
        return
    paths = sorted(complete.iterdir())
    for path in paths:
        (out / path.name).unlink(missing_ok=True)
    for path in paths:
        path.replace(out / path.name)
    complete.rmdir()
