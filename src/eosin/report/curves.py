"""The plots of a classifier's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from eosin.core.arrays import Mask, Matrix
from eosin.core.prediction import Prediction
from eosin.metrics.classification import confidence_bins
from eosin.report.figures import colour, plot

UNIT = {"xlim": (-0.01, 1.01), "ylim": (-0.01, 1.02)}
MOST_IN_LEGEND = 12


def _diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle=":", linewidth=1)


def curve_points(truth: Mask, scores: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """False positive rate, sensitivity and precision as the threshold falls through the scores.

    scikit-learn gives the same, but takes most of a second to import.
    """
    levels = np.unique(-scores, return_inverse=True)[1]
    false, hits = (np.append(0, np.bincount(levels, rows).cumsum()) for rows in (~truth, truth))
    return false / false[-1], hits / hits[-1], np.append(1, hits[1:] / (hits + false)[1:])


def ranking_curves(prediction: Prediction, positive: str | None) -> tuple[str, str]:
    """ROC and precision-recall curves, of each class against the rest."""
    labels, probabilities = prediction.labels, prediction.probabilities
    shown = [
        (number, name)
        for number, name in enumerate(prediction.classes)
        if positive in (None, name) and 0 < (labels == number).sum() < len(labels)
    ]

    def draw(axes: Axes, is_roc: bool) -> None:
        lines = []
        for position, (number, _) in enumerate(shown):
            alarms, found, precision = curve_points(labels == number, probabilities[:, number])
            x, y = (alarms, found) if is_roc else (found[::-1], precision[::-1])
            lines += axes.plot(
                x, y, color=colour(position), drawstyle="default" if is_roc else "steps-post"
            )
        if is_roc:
            _diagonal(axes)
            if 0 < len(shown) <= MOST_IN_LEGEND:
                axes.legend(lines, [f" {name[:30]}" for _, name in shown], loc="lower right")
        axes.set(**UNIT)

    return (
        plot(lambda axes: draw(axes, True), "False positive rate", "Sensitivity"),
        plot(lambda axes: draw(axes, False), "Sensitivity", "Precision"),
    )


def confidence_curves(prediction: Prediction) -> tuple[str, str]:
    """Calibration, and accuracy against the share of images deferred."""
    right = prediction.labels == prediction.predicted
    confidence = prediction.probabilities[np.arange(len(right)), prediction.predicted]

    def calibration(axes: Axes) -> None:
        bins = np.unique(confidence_bins(confidence), return_inverse=True)[1]
        sizes = np.bincount(bins)
        x, y = (np.bincount(bins, values) / sizes for values in (confidence, right))
        _diagonal(axes)
        axes.plot(x, y, color=colour(0), linewidth=1)
        axes.scatter(x, y, 8 + 160 * sizes / len(right), color=colour(0), clip_on=False)
        axes.set(**UNIT)

    def deferral(axes: Axes) -> None:
        kept = np.arange(1, len(right) + 1)
        accuracy = right[np.argsort(-confidence, kind="stable")].cumsum() / kept
        enough = kept >= 0.1 * len(right)
        axes.plot(100 - 100 * kept[enough] / len(right), 100 * accuracy[enough], color=colour(1))

    return (
        plot(calibration, "Stated probability", "Share right"),
        plot(deferral, "Least confident images deferred (%)", "Accuracy on the rest (%)"),
    )


def search_curves(
    folds: Sequence[dict[str, Any]], final: Sequence[dict[str, float]]
) -> tuple[str, str]:
    """The best score so far in each search, and where the final model's search looked."""

    def progress(axes: Axes) -> None:
        for trials in [*(fold["search"] for fold in folds), final]:
            best = 100 * np.maximum.accumulate([trial["accuracy"] for trial in trials])
            shade = colour(0) if trials is final else "#b9b2c0"
            axes.step(np.arange(len(best)) + 1, best, where="post", color=shade)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))

    def tried(axes: Axes) -> None:
        cost, gamma, accuracy = np.array([list(trial.values()) for trial in final]).T
        rank = accuracy.argsort().argsort()
        axes.scatter(np.log10(cost), np.log10(gamma), 50, rank, cmap="RdPu", edgecolors="#777777")

    return (
        plot(progress, "Trial", "Best inner accuracy (%)"),
        plot(tried, "log₁₀ C", "log₁₀ relative gamma"),
    )
