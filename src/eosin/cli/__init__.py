"""The command line: it parses, calls and prints.

Commands import their workflow when they run, so that `--help` loads no numerical library.
"""

import atexit
import gc
import signal
import sys

import typer

import eosin
from eosin.cli import about, apply, associate, audit, classify, compare, normalize, view
from eosin.cli.terminal import complain, showing_progress
from eosin.core.errors import EosinError

INTERRUPTED = 130
"""The status with which Typer ends, silently, on Ctrl-C."""

app = typer.Typer(
    help="Validated cancer classifiers from labelled H&E images. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (classify, compare, audit, apply, normalize, view, associate, about):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    if version:
        typer.echo(f"eosin {eosin.__version__}")


def _spare_the_collector() -> None:
    """Libraries load half a million objects that live to the end. Do not keep searching them."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)


def main() -> None:
    """Exit status: 0 all done; 1 finished, but some inputs failed; 2 nothing could be done."""
    _spare_the_collector()
    # A scheduler's stop then tidies up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with showing_progress():
            app(prog_name="eosin")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            complain("Stopped before the end. No file was left half written.")
        raise
    except EosinError as error:
        complain(f"Error: {error}")
        sys.exit(2)
    except MemoryError:
        complain("Error: out of memory. Pass a smaller --workers, or close other programs.")
        sys.exit(2)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        complain(f"Error: {where}{error.strerror or error}. Check the path and the free space.")
        sys.exit(2)
