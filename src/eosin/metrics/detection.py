"""How well detections agree with true points, boxes or lesions.

First match each image with `match_boxes`, `match_points` or `match_lesions`; then pass the results
to `score_detections`. A measurement named `score` ranks the detections. With nothing to find and
nothing found, precision, recall and the F scores are 1; with only one of the two, they are 0.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.shapes import Shapes
from eosin.metrics.intervals import Estimate, bootstrap

FROC_FALSE_POSITIVES = (0.25, 0.5, 1, 2, 4, 8)
"""Per image, as in the CAMELYON16 challenge."""


@dataclass(frozen=True, eq=False)
class Matches:
    """One image's detections, judged."""

    hits: Mask
    scores: Matrix | None
    labels: list[str]
    truth_labels: list[str]
    least: float = -np.inf
    """Detections that score less are only there for the curves."""

    @property
    def kept(self) -> Mask:
        return np.ones(len(self.hits), bool) if self.scores is None else self.scores >= self.least

    @property
    def tally(self) -> dict[str, float]:
        return {
            "true_objects": len(self.truth_labels),
            "found_objects": int(self.kept.sum()),
            "matched": int(self.hits[self.kept].sum()),
        }


def ratio(top: Any, bottom: Any, empty: Any) -> Any:
    """`top / bottom`, or `empty` where there is nothing to divide by."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), empty)


def match_boxes(truth: Shapes, found: Shapes, iou: float = 0.5) -> Matches:
    """By Pascal VOC's rule: a detection claims the box of its class that it overlaps most."""
    rows, columns = _same_class(truth, found, shapely.STRtree(truth.geometry).query(found.geometry))
    one, other = found.boxes[rows], truth.boxes[columns]
    sides = np.minimum(one[:, 2:], other[:, 2:]) - np.maximum(one[:, :2], other[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = sum((box[:, 2:] - box[:, :2]).prod(axis=1) for box in (one, other))
    overlap = ratio(shared, areas - shared, 0)
    order = np.lexsort((columns, -overlap, rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    best = best[overlap[best] >= iou]
    return _claim(truth, found, rows[best], columns[best])


def match_points(truth: Shapes, found: Shapes, radius: float) -> Matches:
    """A detection claims a point within `radius` pixels of its centre, or inside its outline."""
    centres, tree = shapely.centroid(found.geometry), shapely.STRtree(truth.geometry)
    near = np.hstack([tree.query(centres, "dwithin", radius), tree.query(found.geometry, "covers")])
    rows, columns = _same_class(truth, found, np.unique(near, axis=1))
    order = np.argsort(shapely.distance(centres[rows], truth.geometry[columns]), kind="stable")
    return _claim(truth, found, rows[order], columns[order])


def match_lesions(
    lesions: Shapes, found: Shapes, tolerance: float = 0, ignored: Mask | None = None
) -> Matches:
    """By CAMELYON16's rule: a lesion gets the best score of the detections centred in it.

    Its other detections count neither way, nor do `ignored` lesions and the detections in them.
    `tolerance` widens the lesions, in pixels. Classes play no part.
    """
    counted = np.ones(len(lesions), bool) if ignored is None else ~ignored
    scores = found.table["score"].to_numpy(float) if len(found) else np.empty(0)
    tree = shapely.STRtree(shapely.centroid(found.geometry))
    owners, rows = tree.query(lesions.geometry, "dwithin", tolerance)
    best = pd.Series(scores[rows]).groupby(owners).max()
    true, false = best[counted[best.index]].to_numpy(), np.delete(scores, rows)
    hits = np.arange(len(true) + len(false)) < len(true)
    return Matches(hits, np.concatenate([true, false]), [""] * len(hits), [""] * counted.sum())


def _same_class(truth: Shapes, found: Shapes, pairs: Indices) -> tuple[Indices, Indices]:
    rows, columns = pairs
    same = found.table["label"].to_numpy()[rows] == truth.table["label"].to_numpy()[columns]
    return rows[same], columns[same]


def _claim(truth: Shapes, found: Shapes, rows: Indices, columns: Indices) -> Matches:
    """Pair them one to one. Each detection's candidates come best first."""
    if "score" not in found.table and len(found):
        graph = csr_array((np.ones(len(rows)), (rows, columns)), (len(found), len(truth)))
        hits = maximum_bipartite_matching(graph, "column") >= 0
        return Matches(hits, None, found.labels, truth.labels)
    scores = found.table["score"].to_numpy(float) if len(found) else np.empty(0)
    hits, taken = np.zeros(len(found), bool), np.zeros(len(truth), bool)
    order = np.lexsort((rows, -scores[rows]))
    for row, column in zip(rows[order], columns[order], strict=True):
        if not hits[row] and not taken[column]:
            hits[row] = taken[column] = True
    return Matches(hits, scores, found.labels, truth.labels)


def detection_rates(sums: Mapping[str, Any]) -> dict[str, Any]:
    """From the numbers of `true_objects`, `found_objects` and those `matched`."""
    true, found, matched = sums["true_objects"], sums["found_objects"], sums["matched"]
    nothing = true + found == 0
    return {
        "precision": ratio(matched, found, nothing),
        "recall": ratio(matched, true, nothing),
        "f1": ratio(2 * matched, true + found, nothing),
        "f2": ratio(5 * matched, 4 * true + found, nothing),
    }


def _group_numbers(groups: Any, images: int) -> Indices:
    return np.arange(images) if groups is None else pd.factorize(np.asarray(groups))[0]


def score_tallies(
    tallies: pd.DataFrame, metrics: Callable[[Mapping[str, Any]], dict[str, Any]], groups: Any
) -> dict[str, Estimate]:
    """Intervals for metrics that depend only on the sums of a table with a row per image."""
    sums = tallies.assign(images=1).groupby(_group_numbers(groups, len(tallies))).sum()
    values = sums.to_numpy(float)
    return bootstrap(
        lambda drawn: metrics(dict(zip(sums.columns, (drawn @ values).T, strict=True))), len(sums)
    )


class _Ranking:
    """The detections of one class, or of all, best first."""

    def __init__(self, images: Sequence[Matches], label: str | None = None) -> None:
        scores = np.concatenate([np.asarray(image.scores) for image in images])
        labels = np.array([name for image in images for name in image.labels], object)
        rows = np.arange(len(scores)) if label is None else np.flatnonzero(labels == label)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        self.hits = np.concatenate([image.hits for image in images])[rows]
        self.images = np.repeat(np.arange(len(images)), [len(image.hits) for image in images])[rows]
        # No threshold can part equal scores, so their order must not matter.
        self.cuts = np.flatnonzero(np.diff(scores[rows], append=-np.inf))
        self.thresholds = scores[rows][self.cuts]
        self.true = np.array(
            [len(i.truth_labels) if label is None else i.truth_labels.count(label) for i in images]
        )

    def curve(self, weights: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """Recall, precision and false positives per image, at each threshold."""
        drawn, true = weights[self.images], weights @ self.true
        hits, found = np.cumsum(drawn * self.hits)[self.cuts], np.cumsum(drawn)[self.cuts]
        return ratio(hits, true, np.nan), ratio(hits, found, 0), (found - hits) / weights.sum()

    def average_precision(self, weights: Matrix) -> tuple[float, float]:
        """All-point and 11-point (Everingham et al. 2010). Undefined with nothing to find."""
        if not weights @ self.true:
            return np.nan, np.nan
        recall, precision, _ = self.curve(weights)
        envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
        eleven = envelope[np.searchsorted(recall, np.arange(11) / 10 - 1e-12)]
        return float(np.diff(recall, prepend=0) @ envelope[:-1]), float(eleven.mean())

    def sensitivities(self, weights: Matrix) -> Matrix:
        """The best that stay within each rate of `FROC_FALSE_POSITIVES`."""
        recall, _, false = self.curve(weights)
        reached = np.append(0, recall)[np.searchsorted(false, FROC_FALSE_POSITIVES, "right")]
        return np.where(weights @ self.true, reached, np.nan)


def detection_curve(images: Sequence[Matches]) -> pd.DataFrame:
    """The PR and FROC curves: `threshold, recall, precision, false_positives` (per image)."""
    ranking = _Ranking(images)
    columns = (ranking.thresholds, *ranking.curve(np.ones(len(images))))
    names = ("threshold", "recall", "precision", "false_positives")
    return pd.DataFrame(dict(zip(names, columns, strict=True)))


def score_detections(images: Sequence[Matches], groups: Any = None) -> dict[str, Estimate]:
    """`precision`, `recall`, `f1` and `f2` with 95% intervals, given each image's patient.

    Detections that have scores also get `froc`, the mean of `sensitivity_at_<false positives>`,
    and `map` and `map_11_point`: the means, over the classes that occur in the truth, of
    `ap_<class>` and `ap_11_point_<class>`.
    """
    rates = score_tallies(pd.DataFrame([image.tally for image in images]), detection_rates, groups)
    if any(image.scores is None for image in images):
        return rates
    numbers, everything = _group_numbers(groups, len(images)), _Ranking(images)
    classes = sorted({name for image in images for name in image.truth_labels})
    rankings = {name: _Ranking(images, name) for name in classes}

    def ranked(weights: Matrix) -> dict[str, float]:
        reached = everything.sensitivities(weights)
        names = (f"sensitivity_at_{rate}" for rate in FROC_FALSE_POSITIVES)
        figures = {"froc": float(reached.mean()), **dict(zip(names, reached, strict=True))}
        areas = {name: ranking.average_precision(weights) for name, ranking in rankings.items()}
        for which, key in enumerate(("ap", "ap_11_point")):
            known = [area[which] for area in areas.values() if not np.isnan(area[which])]
            figures[f"m{key}"] = float(np.mean(known)) if known else np.nan
            figures |= {f"{key}_{name}": area[which] for name, area in areas.items() if name}
        return figures

    def statistics(drawn: Matrix) -> dict[str, Matrix]:
        rows = [ranked(weights[numbers]) for weights in drawn]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    return rates | bootstrap(statistics, int(numbers.max()) + 1)
