"""The commands of the main job."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import finish, say, say_report, warn
from eosin.io.layout import MODEL_FILE, PREDICTIONS_FILE, REPORT_FILE
from eosin.report.wording import detection_line, group_lines

if TYPE_CHECKING:
    from eosin.workflows.common.results import Result

commands = typer.Typer()


def _show(result: "Result", out: Path) -> None:
    summary = result.summary
    say("")
    warn(*summary["warnings"])
    if "cross_validation" in summary:
        say(f"Within the training data: {summary['cross_validation']['headline']}")
    say(summary["headline"], bold=True)
    if summary.get("positive"):
        say(f"  {detection_line(summary)}")
    for line in group_lines(summary):
        say(f"  {line}")
    say_report(out)


@commands.command()
def demo(out: o.Out = Path("eosin-demo"), overwrite: o.Overwrite = False) -> None:
    """Train and predict on a small synthetic cohort."""
    _show(eosin.demo(out, overwrite=overwrite), out / "run")
    say(f"Predictions for new synthetic images: {out / 'predictions' / PREDICTIONS_FILE}")
    say(f"A synthetic slide's heat map: {out / 'predictions' / 'synthetic-slide' / REPORT_FILE}")


@commands.command()
@o.with_options(o.Splitting, o.Testing, o.Labelling, o.Running)
def train(
    data: o.Data,
    out: o.Out,
    recipe: o.Recipe = "default",
    settings: o.Settings = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Of two classes, the one looked for.")
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(metavar="X", help="Find this share of it, such as 0.95.")
    ] = None,
    by: o.By = None,
    **options: Any,
) -> None:
    """Train a classifier or a segmenter, and measure it on held-out patients."""
    result = eosin.train(
        data,
        out,
        recipe=recipe,
        settings=settings or (),
        positive=positive,
        sensitivity=sensitivity,
        by=by,
        **options,
    )
    _show(result, out)
    say(f"Model:  {out / MODEL_FILE}")
    finish(len(result.summary["failed"]))


@commands.command()
@o.with_options(o.Labelling, o.Running)
def evaluate(
    model: o.ModelName,
    data: o.Data,
    out: o.Out,
    settings: o.Adjustments = None,
    by: o.By = None,
    model_mpp: o.ModelMpp = None,
    **options: Any,
) -> None:
    """Score a model on labelled images."""
    result = eosin.evaluate(
        eosin.load_recipe(model, settings) if settings else model,
        data,
        out,
        by=by,
        model_mpp=model_mpp,
        **options,
    )
    _show(result, out)
    finish(len(result.summary["failed"]))
