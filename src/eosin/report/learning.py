"""A trained network's learning curves."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from eosin.report.figures import colour, plot

Epochs: TypeAlias = Sequence[Mapping[str, float]]


def _draw(axes: Axes, runs: Sequence[Epochs], styles: Mapping[str, str], factor: float = 1) -> None:
    """The last run is the final network's."""
    for epochs in runs:
        shade = colour(0) if epochs is runs[-1] else "#b9b2c0"
        for key, style in styles.items():
            values = [factor * epoch[key] for epoch in epochs]
            axes.plot(np.arange(len(values)) + 1, values, style, color=shade, markersize=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def loss_plot(runs: Sequence[Epochs]) -> str:
    return plot(
        lambda axes: _draw(axes, runs, {"loss": ":o", "held_out_loss": "-o"}), "Epoch", "Loss"
    )


def learning_curves(folds: Sequence[Mapping[str, Any]], final: Epochs) -> tuple[str, str]:
    """Loss and accuracy after each epoch, for each fold's network and the final one."""
    runs, accuracy = [*(fold["learning"] for fold in folds), final], {"held_out_accuracy": "-o"}
    return (
        loss_plot(runs),
        plot(lambda axes: _draw(axes, runs, accuracy, 100), "Epoch", "Balanced accuracy (%)"),
    )
