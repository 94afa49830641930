"""The commands that apply a model or a recipe to new images and slides."""

from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import MOST_FAILURES, finish_rows, say, warn
from eosin.core.errors import count, some
from eosin.io.layout import PREDICTIONS_FILE

if TYPE_CHECKING:
    import pandas as pd

commands = typer.Typer()


def _finish(table: "pd.DataFrame") -> NoReturn:
    if "failed_tiles" in table:
        damaged = table[table["failed_tiles"].fillna(0) > 0]
        for row in damaged[:MOST_FAILURES].to_dict("records"):
            left_out = count(int(row["failed_tiles"]), "damaged tile")
            warn(f"{row['path']}: left out {left_out}. Copy or scan it again.")
        if len(damaged) > MOST_FAILURES:
            warn(f"{len(damaged):,} slides have damaged tiles. See 'failed_tiles'.")
    finish_rows(table)


@commands.command()
@o.with_options(o.Slides, o.Running)
def predict(
    model: o.ModelName,
    inputs: o.Inputs,
    out: o.Out,
    settings: o.Adjustments = None,
    **options: Any,
) -> None:
    """Apply a model to new images and slides. Run it again to resume."""
    table = eosin.predict(
        eosin.load_recipe(model, settings) if settings else model, inputs, out, **options
    )
    outcomes = table["predicted"].where(table["predicted"] != "", table["status"]).value_counts()
    say(f"{count(len(table), 'input')}: {', '.join(f'{n:,} {k}' for k, n in outcomes.items())}")
    if "objects" in table:
        say(f"Found {count(int(table['objects'].sum()), 'object')}.")
    say(f"Predictions: {out / PREDICTIONS_FILE}")
    if folders := [out / name for name in table.get("folder", ()) if name]:
        say(f"Results by input: {some(folders)}")
    _finish(table)


@commands.command()
@o.with_options(o.Slides, o.Running)
def embed(
    inputs: o.Inputs,
    out: o.Out,
    recipe: o.Recipe = "default",
    settings: o.Settings = None,
    coords: Annotated[
        str, typer.Option(metavar="pixels|microns", help="CLAM reads pixels, and STAMP microns.")
    ] = "pixels",
    **options: Any,
) -> None:
    """Write the features of images and slides. Run it again to resume."""
    table = eosin.embed(
        inputs, out, recipe=recipe, settings=settings or (), coords=coords, **options
    )
    say(f"Features of {count(int((table['status'] == 'ok').sum()), 'input')} are in {out}")
    if blank := list(table["path"][table["status"] == "no_tissue"]):
        warn(f"no tissue was found on {some(blank)}.")
    _finish(table)
