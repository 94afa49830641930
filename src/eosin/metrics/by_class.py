"""How well objects are found and named, class by class. Counts are pooled over images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eosin.core.arrays import Indices
from eosin.metrics.detection import Matches, ratio


def tally_objects(typed: Matches, classes: Sequence[str]) -> dict[str, float]:
    """From matches in which a hit also has the right class."""
    labels = np.array(typed.labels, object)
    every = Counter([*typed.truth_labels, *labels[typed.kept]])
    hits = Counter(labels[typed.kept & typed.hits])
    return {f"f1 of {name}": every[name] for name in classes} | {
        f"f1 in {name}": 2 * hits[name] for name in classes
    }


def tally_pixels(truth: Indices, found: Indices, classes: Sequence[str]) -> dict[str, float]:
    """From maps of each pixel's class, counted from 1."""
    true, given, both = (
        np.bincount(values.ravel(), minlength=len(classes) + 1)[1:].tolist()
        for values in (truth, found, truth[truth == found])
    )
    return {f"dice of {name}": true[at] + given[at] for at, name in enumerate(classes)} | {
        f"dice in {name}": 2 * both[at] for at, name in enumerate(classes)
    }


def class_metrics(sums: Mapping[str, Any]) -> dict[str, Any]:
    """`f1_<class>` and `dice_<class>`, and their means over classes: `class_f1`, `class_dice`.

    A class that is neither true nor found anywhere has no figure.
    """
    figures = {}
    for metric in ("f1", "dice"):
        names = [key.split(" ", 2)[2] for key in sums if key.startswith(f"{metric} of ")]
        each = [ratio(sums[f"{metric} in {n}"], sums[f"{metric} of {n}"], np.nan) for n in names]
        if names:
            known = np.isfinite(each).sum(axis=0)
            figures[f"class_{metric}"] = ratio(np.nansum(each, axis=0), known, np.nan)
            figures |= {f"{metric}_{name}": one for name, one in zip(names, each, strict=True)}
    return figures
