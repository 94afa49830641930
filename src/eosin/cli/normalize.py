"""The command that writes stain-normalised copies."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import finish, finish_rows, say
from eosin.core.errors import count

commands = typer.Typer()

Method = Annotated[
    str, typer.Option(metavar="NAME", help="macenko, vahadane, reinhard, khan, quantile or hsd.")
]
Target = Annotated[
    Path | None,
    typer.Option(metavar="IMAGE", help="An image or slide to match. Default: a fixed reference."),
]


@commands.command()
@o.with_options(o.Running)
def normalize(
    inputs: o.Inputs,
    out: o.Out,
    method: Method = "macenko",
    target: Target = None,
    **options: Any,
) -> None:
    """Write lossless copies that are all stained alike."""
    table = eosin.normalize(inputs, out, method=method, target=target, **options)
    say(f"Normalised {(table['status'] == 'ok').sum():,} of {count(len(table), 'input')}.")
    unchanged = table["flags"][table["status"] == "unchanged"].value_counts()
    if len(unchanged):
        say(f"Copied unchanged: {', '.join(f'{n:,} {flag}' for flag, n in unchanged.items())}.")
    if (table["status"] != "failed").any():
        say(f"The copies are listed in {out / 'normalized.csv'}")
    damaged = table["flags"].str.contains("damaged")
    if damaged.any() and (table["status"] != "failed").all():
        finish(int(damaged.sum()))
    finish_rows(table)
