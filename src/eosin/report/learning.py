"""What a report says of a trained network: its learning curves, and its methods."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from eosin.core.errors import count
from eosin.report.figures import colour, plot

OPTIMISERS = {"sgd": "SGD with momentum", "rmsprop": "RMSProp", "adam": "Adam", "adamw": "AdamW"}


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


def training_sentences(step: Mapping[str, Any], shown: str) -> str:
    """How the encoder with these options was trained. `shown` says how it sees an image."""
    blocks = step["blocks"]
    part = {"all": "whole", 0: "in its last layer only"}.get(blocks)
    how = "trained from scratch" if step["scratch"] else "fine-tuned"
    loss = f"focal loss (gamma {step['focal']:g})" if step["focal"] else "cross-entropy"
    changes = [
        *(["flips and turns"] if step["flips"] else []),
        *([f"crops to {step['crop']:g} of the side"] if step["crop"] < 1 else []),
        *([f"stain jitter of {step['jitter']:g}"] if step["jitter"] else []),
    ]
    stopping = "; the epoch with the lowest loss on them was kept" if step["patience"] else ""
    outputs = "class scores" if step["output"] == "scores" else f"activations at '{step['layer']}'"
    return (
        f"The network {step['source']} was {how}, {part or 'in its last ' + count(blocks, 'block')}"
        f", on {step['size']} px tiles for {'up to ' * bool(step['patience'])}"
        f"{count(step['epochs'], 'epoch')} ({OPTIMISERS[step['optimiser']]}, learning rate "
        f"{step['rate']:g}, {step['schedule']} schedule, batch {step['batch']}, "
        f"{'class-weighted ' * step['balance']}{loss}), with "
        f"{', '.join(changes) or 'no augmentation'}. About {step['spare']:.0%} of the training "
        "images, grouped as in the folds, were kept from it, and only these were scored in inner "
        f"folds{stopping}. Its {outputs} ({step['precision']}), {shown}, went to the classifier."
    )
