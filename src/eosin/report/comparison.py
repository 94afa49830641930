"""The page of a comparison."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from eosin.metrics.intervals import RESAMPLES
from eosin.report.figures import colour, plot
from eosin.report.page import render
from eosin.report.standings import is_worse
from eosin.report.wording import metric_name, number, p_value

Record = Mapping[str, Any]
COSTS = {"fit_seconds": "Seconds to fit", "ms_per_image": "Milliseconds for a new image"}
LEAST_COST = 1e-3
"""Where a logarithmic axis puts what takes no time."""
FEW_RECIPES = 12


def comparison_report(summary: Mapping[str, Any], has_model: bool) -> str:
    records, metric = summary["recipes"], summary["metric"]
    costs = [cost for cost in COSTS if any(record[cost] for record in records)]
    return render(
        "comparison.html",
        summary=summary,
        name=metric_name,
        p_value=p_value,
        short=_short,
        is_worse=partial(is_worse, level=summary["level"]),
        plots=[
            plot(partial(_against, records, metric, cost), COSTS[cost], metric_name(metric))
            for cost in costs
        ],
        pivot=_pivot(summary),
        has_model=has_model,
        resamples=RESAMPLES,
    )


def _short(value: float | None) -> str:
    """Two figures, which is all that a timing is good for."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value >= 0.01 else "<0.01"


def _against(records: Sequence[Record], metric: str, cost: str, axes: Axes) -> None:
    """Each recipe under its rank. Those that nothing both faster and better beats stand out."""
    points = [
        (max(record[cost] or 0, LEAST_COST), place, record["metrics"][metric])
        for place, record in enumerate(records, 1)
    ]
    front: list[tuple[float, float]] = []
    for x, place, estimate in sorted(points):
        y = estimate["value"]
        if leads := not front or y > front[-1][1]:
            front.append((x, y))
        shade = colour(0) if leads else "#8b8392"
        if estimate["low"] is not None and (leads or len(records) <= FEW_RECIPES):
            axes.vlines(x, estimate["low"], estimate["high"], shade, alpha=0.3, linewidth=1)
        axes.plot(x, y, "o", color=shade, markersize=11, markeredgecolor="white", zorder=3 + leads)
        centred: dict[str, Any] = {"ha": "center", "va": "center_baseline"}
        axes.text(x, y, str(place), color="white", size=6.5, zorder=3 + leads, **centred)
    axes.step(*zip(*front, strict=True), where="post", color=colour(0), alpha=0.4, linewidth=1)
    least, most = min(points)[0], max(points)[0]
    axes.set_xscale("log")
    axes.set_xlim(least / 1.8, most * 1.8)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 100 * least else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(
        FuncFormatter(lambda y, _: number(y, metric).replace(".0%", "%"))
    )


def _pivot(summary: Mapping[str, Any]) -> dict[str, Any] | None:
    """A grid as a table: its last axis across, and the others down."""
    records = {record["recipe"]: record for record in summary["recipes"]}
    rows: dict[str, dict[str, Record | None]] = {}
    for name, choices in summary["choices"].items():
        if len(choices) < 2:
            return None
        *down, across = choices.values()
        rows.setdefault(", ".join(down), {})[across] = records.get(name)
    *titles, last = ("recipe" if key == "base" else key for key in choices)
    return {"down": ", ".join(titles), "across": last, "rows": rows}
