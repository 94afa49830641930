"""Messages and progress on the terminal."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from eosin.core.errors import count
from eosin.io.layout import REPORT_FILE
from eosin.runtime.progress import Advance, listening, log

if TYPE_CHECKING:
    import pandas as pd

LOG_SECONDS = 10
MOST_FAILURES = 20
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

_warned: set[str] = set()


def say(text: str, *, bold: bool = False) -> None:
    # A file's name must not be able to drive the terminal.
    typer.secho(CONTROL.sub("?", text), bold=bold)


def complain(text: str) -> None:
    typer.secho(CONTROL.sub("?", text), err=True, fg="yellow")


def warn(*warnings: str) -> None:
    """Each once: a result lists again what was logged on the way to it."""
    for warning in warnings:
        if warning not in _warned:
            _warned.add(warning)
            complain(f"Warning: {warning}")


def say_report(out: Path) -> None:
    say(f"Report: {out / REPORT_FILE}")


def say_table(rows: Sequence[Sequence[str]], left: int) -> None:
    """The first `left` columns are aligned left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = *map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])
        say("  ".join(cells).rstrip())


def finish(failed: int, total: int | None = None) -> NoReturn:
    raise typer.Exit(0 if not failed else 2 if failed == total else 1)


def finish_rows(table: "pd.DataFrame") -> NoReturn:
    """List the `failed` rows of a table of inputs, and exit accordingly."""
    failed = table[table["status"] == "failed"]
    for path, error in zip(failed["path"][:MOST_FAILURES], failed["error"], strict=False):
        complain(f"Failed: {error}" if error.startswith(path) else f"Failed: {path}: {error}")
    if len(failed):
        complain(f"{len(failed):,} of {count(len(table), 'input')} failed.")
    finish(len(failed), len(table))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            warn(record.getMessage())
        else:
            say(record.getMessage())


@contextmanager
def _bar(label: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns()[1:], TextColumn("left"))
    title = TextColumn("{task.description}", markup=False)
    with Progress(
        title, *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def _lines(label: str, total: int) -> Iterator[Advance]:
    """For a log file: an occasional line in place of a bar."""
    start = last = time.monotonic()
    done, lock = 0, threading.Lock()

    def advance(more: int) -> None:
        nonlocal done, last
        with lock:
            done += more
            if (now := time.monotonic()) - last >= LOG_SECONDS and 0 < done < total:
                left, last = (now - start) * (total - done) / done, now
                typer.echo(f"{label}: {done:,} of {total:,}, about {left:,.0f} s left", err=True)

    yield advance


@contextmanager
def showing_progress() -> Iterator[None]:
    log.addHandler(_Handler())
    log.setLevel(logging.INFO)
    log.propagate = False
    with listening(_bar if sys.stderr.isatty() else _lines):
        yield
