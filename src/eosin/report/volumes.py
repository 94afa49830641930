"""The report of a network that segments volumes."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eosin.core.arrays import Indices, Matrix
from eosin.core.errors import count
from eosin.metrics.intervals import RESAMPLES
from eosin.report.learning import loss_plot
from eosin.report.methods import OPTIMISERS
from eosin.report.overlays import FOUND, TRUE
from eosin.report.page import picture_uri, render
from eosin.report.wording import bounds

CURVES = ("loss", "held_out_loss", "held_out_dice", "seconds")
SHOWN, MOST_VOLUMES, SIDE = 2, 500, 320


def headline(summary: Mapping[str, Any]) -> str:
    def stated(scores: Mapping[str, Any]) -> str:
        return (
            f"mean Dice {scores['metrics']['dice']['value']:.3f}{bounds(scores['metrics']['dice'])}"
        )

    if summary["split"] != "test":
        where = "held-out volumes" if summary["figure"] == "per image" else summary["figure"]
        return f"On {where} like these, expect {stated(summary)}."
    whose = f" from {count(summary['patients'], 'patient')}" if summary["patients"] else ""
    text = f"{count(summary['images'], 'volume')}{whose}: {stated(summary)}."
    if "without_leaks" in summary:
        return f"{text} Without those that overlap training: {stated(summary['without_leaks'])}."
    return text + " All overlap the training data." * bool(summary["seen_in_training"])


def slices(voxels: NDArray[Any], spacing: Matrix, truth: Indices, found: Indices) -> str:
    """An inline picture: the axial, coronal and sagittal slices where the masks are largest."""
    marked, panels = (truth > 0) | (found > 0), []
    for axis in range(3):
        areas = marked.sum(axis=tuple({0, 1, 2} - {axis}))
        at = areas.argmax() if areas.any() else len(areas) // 2
        extent = np.delete(spacing * voxels.shape, axis)
        height, width = np.maximum(1, extent * SIDE / extent.max()).astype(int).tolist()
        # The head goes at the top.
        grey, *masks = (
            np.asarray(a.take(at, axis))[:: -1 if axis else 1] for a in (voxels, truth, found)
        )
        grey = cv2.resize(np.nan_to_num(grey.astype(np.float32)), (width, height))
        grey = np.interp(grey, np.quantile(grey, [0.005, 0.995]), [0, 255]).astype(np.uint8)
        rgb = np.dstack([grey] * 3)
        for mask, colour, thickness in zip(masks, (TRUE, FOUND), (3, 1), strict=True):
            large = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
            for label in np.unique(large[large > 0]):
                inside = (large == label).astype(np.uint8)
                rings = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
                cv2.drawContours(rgb, rings, -1, colour, thickness)
        gaps = [((SIDE - side) // 2, (SIDE - side + 1) // 2) for side in (height, width)]
        panels.append(np.pad(rgb, [*gaps, (0, 0)]))
    return picture_uri(np.hstack(panels), 3 * SIDE)


def volume_report(summary: Mapping[str, Any], judged: pd.DataFrame) -> str:
    """`judged` has a row for each volume, with a `picture` from `slices`."""
    trained = summary.get("cross_validation", summary)
    ranked = judged.sort_values("dice", kind="stable").to_dict("records")
    curves = None
    if "folds" in trained:
        others = trained["folds"] if len(trained["folds"]) > 1 else []
        curves = [loss_plot([*(fold["learning"] for fold in others), trained["learning"]])]
    step = summary["steps"]["segmenter"][0]
    return render(
        "volumes.html",
        summary=summary,
        trained=trained,
        classes=[key.removeprefix("dice_") for key in summary["metrics"] if "dice_" in key],
        shown=ranked[:SHOWN] + ranked[SHOWN:][-SHOWN:],
        volumes=ranked[:MOST_VOLUMES],
        curves=curves,
        step=step,
        optimiser=OPTIMISERS[step["optimiser"]],
        resamples=RESAMPLES,
    )
