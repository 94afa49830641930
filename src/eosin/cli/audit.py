"""The `audit` command."""

from typing import Annotated, Any

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import finish, say, say_report, warn

commands = typer.Typer()


@commands.command()
@o.with_options(o.Testing, o.Labelling, o.Running)
def audit(
    data: o.Data,
    out: o.Out,
    quick: Annotated[
        bool, typer.Option("--quick", help="Train no model, and so seek no wrong labels.")
    ] = False,
    recipe: o.Recipe = "default",
    **options: Any,
) -> None:
    """Find duplicates, leaks, shortcuts, wrong labels and bad images."""
    summary = eosin.audit(data, out, quick=quick, recipe=recipe, **options).summary
    say("")
    warn(*summary["warnings"])
    if summary["labels_unchecked"]:
        say(f"Wrong labels were not sought: {summary['labels_unchecked']}")
    say(summary["headline"], bold=True)
    say_report(out)
    finish(len(summary["failed"]))
