"""Figures as words, the same in the terminal and on the page."""

from collections.abc import Mapping
from typing import Any

from eosin.core.errors import count

METRIC_NAMES = {
    "f1": "F1",
    "roc_auc": "Area under the ROC curve",
    "pr_auc": "Area under the precision-recall curve",
    "mcc": "Matthews correlation",
    "kappa": "Cohen's kappa",
    "weighted_kappa": "Quadratic weighted kappa",
    "brier": "Brier score",
    "coverage": "True class among the plausible ones",
    "aji": "AJI",
    "dice": "Dice",
    "jaccard": "Jaccard",
    "mean_f1": "F1 per image",
    "object_f1": "Object F1",
    "object_dice": "Object Dice",
}
NOT_SHARES = {*METRIC_NAMES, "calibration_error", "panoptic_quality"} - {"coverage"}
"""These are given as decimals, and the rest in percent."""


def metric_name(key: str) -> str:
    return METRIC_NAMES.get(key) or key.replace("top_", "top-").replace("_", " ").capitalize()


def percent(value: float | None) -> str:
    return "–" if value is None else f"{100 * value:.1f}%"


def number(value: float | None, metric: str = "f1") -> str:
    return percent(value) if value is None or metric not in NOT_SHARES else f"{value:.3f}"


def interval(estimate: Mapping[str, float | None], metric: str = "f1") -> str:
    if estimate["low"] is None:
        return "no interval"
    return f"{number(estimate['low'], metric)} to {number(estimate['high'], metric)}"


def bounds(estimate: Mapping[str, float | None], metric: str = "f1") -> str:
    """To follow a figure in a sentence."""
    return "" if estimate["low"] is None else f" (95% interval {interval(estimate, metric)})"


def synthetic_note(summary: Mapping[str, Any]) -> str:
    """To start a headline."""
    return "Synthetic data. " if summary["synthetic"] else ""


def _accuracy(figures: Mapping[str, Any], unit: str) -> str:
    estimate = figures["metrics"]["accuracy"]
    return f"{percent(estimate['value'])} of {unit}s{bounds(estimate, 'accuracy')}"


def detection_line(summary: Mapping[str, Any]) -> str:
    """Of two classes: how well the positive one is found."""
    found = (
        f"{name} {percent(estimate['value'])} ({interval(estimate, name)})"
        for name in ("sensitivity", "specificity")
        for estimate in [summary["metrics"][name]]
    )
    return f"For '{summary['positive']}': {', '.join(found)}."


def headline(summary: Mapping[str, Any]) -> str:
    """How well the model should do, in a sentence or two."""
    start, unit = synthetic_note(summary), summary["unit"]
    right, whole = _accuracy(summary, unit), "image" if unit == "image" else "slide"
    if summary["split"] != "test":
        if summary["figure"] == "per image":
            return (
                f"{start}The model was right on {right}. This figure is per {whole}: "
                "expect less on new patients."
            )
        who = "new sites" if summary["split"] == "site" else "new patients like these"
        return f"{start}On {who}, expect the model to be right on {right}."
    size = f"{count(summary['patients'], 'patient')}" if summary["patients"] else "no patient ids"
    text = f"{start}On the test set ({size}), the model was right on {right}."
    if summary["declined"]:
        text += f" It declined {summary['declined']:,} more."
    if "without_leaks" in summary:
        return (
            f"{text} That is too high for new patients: {summary['seen_in_training']:,} of the "
            f"{unit}s overlap the training data. On the others it was right on "
            f"{_accuracy(summary['without_leaks'], unit)}."
        )
    if summary["seen_in_training"]:
        return (
            f"{text} They all overlap the training data, so this says nothing about new patients."
        )
    return text + (f" This figure is per {whole}." if summary["figure"] == "per image" else "")


def group_lines(summary: Mapping[str, Any]) -> list[str]:
    """A line for each group of `--by`, in the summary of `train` or `evaluate`."""
    groups = summary["by"]["groups"] if summary.get("by") else {}
    return [
        f"{name}: {number(accuracy['value'], 'accuracy')} of {count(figures['images'], 'image')} "
        f"({interval(accuracy, 'accuracy')})"
        for name, figures in groups.items()
        for accuracy in [figures["metrics"]["accuracy"]]
    ]


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"
