"""The commands of the main job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import complain, finish, say
from eosin.report.standings import group_lines
from eosin.report.wording import detection_line

if TYPE_CHECKING:
    from eosin.workflows.common.results import Result

commands = typer.Typer()


def _show(result: "Result", out: Path) -> None:
    summary = result.summary
    say("")
    for warning in summary["warnings"]:
        complain(f"Warning: {warning}")
    if "cross_validation" in summary:
        say(f"Within the training data: {summary['cross_validation']['headline']}")
    say(summary["headline"], bold=True)
    if summary.get("positive"):
        say(f"  {detection_line(summary)}")
    for line in group_lines(summary):
        say(f"  {line}")
    say(f"Report: {out / 'report.html'}")


@commands.command()
def demo(out: o.Out = Path("eosin-demo"), overwrite: o.Overwrite = False) -> None:
    """Train and predict on a small synthetic cohort."""
    _show(eosin.demo(out, overwrite=overwrite), out / "run")
    say(f"Predictions for new synthetic images: {out / 'predictions' / 'predictions.csv'}")
    say(f"A synthetic slide's heat map: {out / 'predictions' / 'synthetic-slide' / 'report.html'}")


@commands.command()
def train(
    data: o.Data,
    out: o.Out,
    recipe: o.Recipe = "default",
    settings: o.Settings = None,
    split: o.Split = None,
    folds: o.Folds = None,
    test: Annotated[Path | None, typer.Option(metavar="DATA", help="An external test set.")] = None,
    test_table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its table, if not that of --table.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Of two classes, the one looked for.")
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(metavar="X", help="Find this share of it, such as 0.95.")
    ] = None,
    by: o.By = None,
    seed: o.Seed = 0,
    table: o.Table = None,
    label: o.Label = None,
    patient: o.Patient = None,
    site: o.Site = None,
    mpp: o.Mpp = None,
    device: o.Device = "auto",
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Train a classifier, and measure it on held-out patients."""
    result = eosin.train(
        data,
        out,
        recipe=recipe,
        settings=settings or (),
        split=split,
        folds=folds,
        test=test,
        test_table=test_table,
        positive=positive,
        sensitivity=sensitivity,
        by=by,
        seed=seed,
        table=table,
        label=label,
        patient=patient,
        site=site,
        mpp=mpp,
        device=device,
        workers=workers,
        overwrite=overwrite,
    )
    _show(result, out)
    say(f"Model:  {out / 'model.eosin'}")
    finish(len(result.summary["failed"]))


@commands.command()
def evaluate(
    model: o.ModelName,
    data: o.Data,
    out: o.Out,
    settings: o.Settings = None,
    by: o.By = None,
    table: o.Table = None,
    label: o.Label = None,
    patient: o.Patient = None,
    site: o.Site = None,
    mpp: o.Mpp = None,
    model_mpp: o.ModelMpp = None,
    device: o.Device = "auto",
    workers: o.Workers = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Score a model on labelled images."""
    result = eosin.evaluate(
        eosin.load_recipe(model, settings) if settings else model,
        data,
        out,
        by=by,
        table=table,
        label=label,
        patient=patient,
        site=site,
        mpp=mpp,
        model_mpp=model_mpp,
        device=device,
        workers=workers,
        overwrite=overwrite,
    )
    _show(result, out)
    finish(len(result.summary["failed"]))
