"""The command that links measurements to clinical data."""

from pathlib import Path
from typing import Annotated

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import say, say_report, warn

commands = typer.Typer()

SHOWN = 5


@commands.command()
def associate(
    measurements: Annotated[
        Path,
        typer.Argument(
            metavar="MEASUREMENTS", help="A folder from predict or embed, or a table of numbers."
        ),
    ],
    table: Annotated[
        Path, typer.Option(metavar="FILE", help="Clinical data: a row per patient or per image.")
    ],
    out: o.Out,
    patient: o.Patient = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Test only these. Default: all.")
    ] = None,
    time: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Follow-up. Default: found by name.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN[=VALUE]", help="Whether that time ended in the event."),
    ] = None,
    fdr: Annotated[float, typer.Option(metavar="X", help="The false discovery rate.")] = 0.05,
    overwrite: o.Overwrite = False,
) -> None:
    """Test measurements against clinical variables, by patient."""
    result = eosin.associate(
        measurements,
        table,
        out,
        patient=patient,
        variables=variable or (),
        time=time or (),
        event=event or (),
        fdr=fdr,
        overwrite=overwrite,
    )
    for note in result.attrs["notes"][1:]:
        say(note)
    warn(*result.attrs["warnings"])
    say("")
    say(result.attrs["headline"], bold=True)
    for row in result[result["significant"]][:SHOWN].itertuples():
        effect = f"{row.effect_size} {row.effect:.2f}"
        say(f"  {row.measurement} and {row.variable}: {effect}, q = {row.q:.2g}")
    say_report(out)
