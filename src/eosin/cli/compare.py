"""The command that ranks recipes."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer
from typer import Option

import eosin
from eosin.cli import options as o
from eosin.cli.terminal import complain, finish, say, say_report, say_table, warn
from eosin.io.layout import BEST_FOLDER, MODEL_FILE
from eosin.report.wording import interval, metric_name, number, p_value

commands = typer.Typer()


@commands.command()
@o.with_options(o.Splitting, o.Labelling, o.Running)
def compare(
    data: o.Data,
    out: o.Out,
    recipes: Annotated[
        list[str] | None, Option("--recipe", metavar="NAME|FILE.toml", help="Repeat it for each.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=A,B", help="Values to try, as in classifier=svm,knn."),
    ] = None,
    study: Annotated[
        str | None,
        Option(metavar="NAME|FILE.toml", help="Recipes, grid and split, as in inception-bosvm."),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to rank by, such as balanced_accuracy.")
    ] = None,
    by: o.By = None,
    train: Annotated[bool, Option("--train", help="Also train the winner, into OUT/best.")] = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask scheduler.")
    ] = None,
    **options: Any,
) -> None:
    """Rank recipes on the same folds. Run it again to resume."""
    result = eosin.compare(
        data,
        out,
        recipes=recipes or (),
        settings=settings or (),
        study=study,
        metric=metric,
        by=by,
        train=train,
        scheduler=scheduler,
        **options,
    )
    summary = result.summary
    _show_ranking(summary)
    for name, reason in summary["refused"].items():
        complain(f"Failed: {name}: {reason}")
    warn(*summary["warnings"])
    say(summary["headline"], bold=True)
    say_report(out)
    if train:
        say(f"Model:  {out / BEST_FOLDER / MODEL_FILE}")
    finish(len(summary["failed"]) + len(summary["refused"]))


def _show_ranking(summary: Mapping[str, Any]) -> None:
    metric = summary["metric"]
    rows = [["Recipe", metric_name(metric), "95% interval", "p", "Fit, s"]]
    for record in summary["recipes"]:
        found, behind = record["metrics"][metric], record["behind"]
        figures = [number(found["value"], metric), interval(found, metric)]
        p = p_value(behind["p_adjusted"]) if behind else ""
        rows.append([record["recipe"], *figures, p, f"{record['fit_seconds']:.2f}"])
    if summary["recipes"][0]["validation"] is not None:  # It decides the order.
        parts = ["Validation", *(number(own["validation"], metric) for own in summary["recipes"])]
        rows = [[name, part, *cells] for part, (name, *cells) in zip(parts, rows, strict=True)]
    say("")
    say_table(rows, left=1)
    say("")
