"""The commands for looking at results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import complain, say, say_table

commands = typer.Typer()

Moved = Annotated[
    Path | None, Option("--data", metavar="DIR", help="Where a run's images are, if they moved.")
]
PatientPattern = Annotated[
    str | None, Option("--patient", metavar="REGEX", help="Its first group is read from a path.")
]


@commands.command()
def view(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A run, predictions, or a folder of slides or images.")
    ],
    model: Annotated[
        Path | None, Option(metavar="RUN|FILE", help="The model to question, if DIR names none.")
    ] = None,
    data: Moved = None,
    patient: PatientPattern = None,
    mpp: o.Mpp = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Others can reach any but the default.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option(metavar="N", help="Default: any free one.", show_default=False)
    ] = 0,
    browser: Annotated[bool, Option(help="Open the link.")] = True,
) -> None:
    """Look at slides and results in the browser, and correct labels."""

    def announce(link: str) -> None:
        say(link, bold=True)
        say("Whoever has this link can see the images. Press Ctrl-C to stop.")

    eosin.view(
        folder,
        model=model,
        data=data,
        patient=patient,
        mpp=mpp,
        host=host,
        port=port,
        browser=browser,
        announce=announce,
    )


@commands.command()
def similar(
    run: Annotated[Path, Argument(metavar="RUN", help="A run, or a folder of embedded slides.")],
    image: Annotated[Path, Argument(metavar="IMAGE", help="An image or slide. See --region.")],
    k: Annotated[int, Option("-k", metavar="N", help="How many to list.")] = 10,
    region: Annotated[
        tuple[int, int, int, int] | None,
        Option(metavar="X Y WIDTH HEIGHT", help="A part of IMAGE, in level-0 pixels."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, Option(metavar="PATIENT", help="The query's patient, if no path tells.")
    ] = None,
    everyone: Annotated[
        bool, Option("--everyone", help="Keep the query's own patient and duplicates.")
    ] = False,
    patient: PatientPattern = None,
    data: Moved = None,
    mpp: o.Mpp = None,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="Also write the list as CSV.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """List the cases of other patients that look most like an image."""
    from eosin.io.outputs import check_output
    from eosin.io.tables import write_table

    if out is not None:
        check_output(out.parent, [out.name], overwrite)
    library = eosin.open_library(run, patient=patient, data=data)
    table = eosin.similar(
        library, image, k, region=region, leave_out=leave_out or (), everyone=everyone, mpp=mpp
    )
    if out is not None:
        write_table(table, out)
    if table.empty:
        complain(f"{run} holds nothing from another patient. --everyone keeps the query's own.")
        return
    shown = table.assign(similarity=table["similarity"].map("{:.3f}".format)).astype(str)
    order = dict.fromkeys(["similarity", *table.columns[1:], "path"])
    columns = [[name, *shown[name]] for name in order if (shown[name] != "").any()]
    say_table([*zip(*columns, strict=True)], left=len(columns))
