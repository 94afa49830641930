"""The report of a trained or evaluated segmenter."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from eosin.core.arrays import Pixels
from eosin.core.errors import count
from eosin.metrics.intervals import RESAMPLES, Estimate
from eosin.report.methods import named_steps
from eosin.report.objects import plural
from eosin.report.page import picture_uri, render
from eosin.report.wording import bounds, synthetic_note

METRICS = {
    "f1": ("F1", "Of all objects together"),
    "precision": ("Precision", "The share of found objects that match"),
    "recall": ("Recall", "The share of true objects that are matched"),
    "f2": ("F2", "Like F1, but a miss counts four times as much as a false find"),
    "mean_f1": ("F1 per image", "Mean over images"),
    "aji": ("Aggregated Jaccard index", "Overlap, object by object; mean over images"),
    "panoptic_quality": ("Panoptic quality", "F1 times the matches' overlap; mean over images"),
    "dice": ("Dice", "Of all the objects' pixels; mean over images"),
    "jaccard": ("Jaccard", "Of all the objects' pixels; mean over images"),
    "object_f1": ("Object F1", "GlaS contest: a match covers half of the true object"),
    "object_dice": ("Object Dice", "GlaS contest: objects count by their area"),
    "object_hausdorff": ("Object Hausdorff", "GlaS contest: pixels, lower is better"),
    "hausdorff": ("Hausdorff", "The greatest distance between borders; pixels"),
    "hausdorff_95": ("Hausdorff, 95th percentile", "Pixels"),
    "hausdorff_average": ("Hausdorff, average", "Pixels"),
    "class_f1": ("F1 by class", "Mean over classes; a match must also have the right class"),
    "class_dice": ("Dice by class", "Mean over classes, of all images' pixels together"),
    "map": ("Average precision", "The area under the precision-recall curve"),
    "map_11_point": ("Average precision, 11-point", "As in Pascal VOC 2007"),
    "froc": ("FROC", "Mean recall at 1/4 to 8 false finds per image"),
}
MOST_IMAGES = 500
CURVE_POINTS = 500


def _leading(summary: Mapping[str, Any]) -> list[str]:
    """The metrics that such objects are usually judged by, the usual one first."""
    typed = ["class_f1"] * (len(summary["classes"]) > 1 and "class_f1" in summary["metrics"])
    if summary["task"] == "detection":
        is_ranked = summary["truth"] == "boxes" and summary["steps"]["segmenter"][0].get("epochs")
        first, last = ("map", "f1") if is_ranked else ("f1", "map")
        return [first, "precision", "recall", last, *typed]
    if not summary["parts_objects"]:
        return [*["class_dice"] * len(typed), "dice", "jaccard", "hausdorff_95"]
    if summary["kind"] == "nucleus":
        return ["f1", "aji", "panoptic_quality", "dice", *typed]
    return ["object_dice", "object_f1", "f1", "dice", *typed]


def ranking(summary: Mapping[str, Any]) -> str:
    """The column by which images are the worst and the best."""
    return "f1" if summary["parts_objects"] or summary["task"] == "detection" else "dice"


def _stated(metrics: Mapping[str, Estimate], key: str) -> str:
    estimate = metrics[key]
    name = METRICS[key][0].replace("Object", "object").replace("Average", "average")
    return f"{name} {estimate['value']:.3f}{bounds(estimate)}"


def headline(summary: Mapping[str, Any]) -> str:
    key, kinds = _leading(summary)[0], plural(summary["kind"])
    figure = _stated(summary["metrics"], key)
    start = synthetic_note(summary)
    if summary["split"] != "test":
        where = {"per image": "held-out images", "new sites": "new sites"}
        text = f"{start}On {where.get(summary['figure'], 'new patients like these')}, "
        text += f"expect {kinds} to be found with {figure}."
        if "untrained" in summary:
            text += f" Untrained, it scores {summary['untrained']['metrics'][key]['value']:.3f}."
        return text
    whose = f" from {count(summary['patients'], 'patient')}" if summary["patients"] else ""
    text = (
        f"{start}In {count(summary['images'], 'image')}{whose}, {kinds} were found with {figure}."
    )
    if "without_leaks" in summary:
        others = _stated(summary["without_leaks"]["metrics"], key)
        return f"{text} Some overlap the training data; the others give {others}."
    if summary["seen_in_training"]:
        return f"{text} All overlap the training data, so this says nothing about new patients."
    return text


def segmenter_report(
    summary: Mapping[str, Any],
    table: pd.DataFrame,
    curve: pd.DataFrame,
    pictures: Mapping[int, Pixels],
) -> str:
    """`pictures` are overlays, by the index of `table`. `curve` is a `detection_curve`."""
    steps = [step for role, used in summary["steps"].items() if role != "tiling" for step in used]
    trained = summary.get("cross_validation", summary)
    return render(
        "segmenter.html",
        summary=summary,
        trained=trained,
        kinds=plural(summary["kind"]),
        names=METRICS,
        leading=_leading(summary),
        pictures=[
            (table.loc[row], picture_uri(rgb, max(rgb.shape))) for row, rgb in pictures.items()
        ],
        curves=detection_plots(curve) if summary["true_objects"] and len(curve) else (),
        ranking=ranking(summary),
        learning=_loss_curves(trained["learning"]) if "learning" in trained else (),
        images=table.sort_values(ranking(summary), kind="stable")[:MOST_IMAGES],
        method=named_steps(steps),
        resamples=RESAMPLES,
    )


def _loss_curves(epochs: Sequence[Mapping[str, float]]) -> tuple[str]:
    from eosin.report.learning import loss_plot

    return (loss_plot([epochs]),)


def detection_plots(curve: pd.DataFrame) -> tuple[str, str]:
    """The precision-recall and FROC curves."""
    from eosin.report.figures import colour, plot

    few = pd.concat([curve.iloc[:: 1 + len(curve) // CURVE_POINTS], curve.tail(1)])

    def line(x: str, y: str, shade: int, **limits: Any) -> Any:
        return lambda axes: (
            axes.plot(few[x], few[y], color=colour(shade), marker="." if len(few) < 20 else ""),
            axes.set(ylim=(0, 1.02), **limits),
        )

    return (
        plot(line("recall", "precision", 0, xlim=(0, 1.01)), "Recall", "Precision"),
        plot(line("false_positives", "recall", 1), "False finds per image", "Recall"),
    )
