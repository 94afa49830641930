"""How well found objects agree with true ones.

Masks are integer arrays of one shape: 0 is background, and each object has its own number.
Two empty masks agree perfectly: overlaps are 1 and distances 0. If only one is empty, overlaps are
0 and distances are the image's diagonal. Distances are in pixels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import ndimage
from scipy.spatial import KDTree

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.core.errors import EosinError
from eosin.metrics.detection import Matches, detection_rates, ratio, score_tallies
from eosin.metrics.intervals import Estimate

PER_IMAGE = (
    *("dice", "jaccard", "aji", "panoptic_quality", "mean_f1"),
    *("hausdorff", "hausdorff_95", "hausdorff_average"),
)
"""A set's figure is the mean of its images'. The other metrics pool the objects of all images."""


@dataclass(frozen=True, eq=False)
class _Overlaps:
    """The pairs of objects that share pixels. Objects are counted from 0."""

    truth: Indices
    found: Indices
    shared: Matrix
    truth_areas: Matrix
    found_areas: Matrix

    @classmethod
    def of(cls, truth: Indices, found: Indices) -> Self:
        if np.shape(truth) != np.shape(found):
            raise EosinError(
                f"The masks are {np.shape(truth)} and {np.shape(found)}. Give both at one size."
            )
        (truth, truth_areas), (found, found_areas) = _numbered(truth), _numbered(found)
        both, size = (truth > 0) & (found > 0), max(1, len(found_areas))
        codes = (truth[both] - 1).astype(np.int64) * size + found[both] - 1
        pairs, shared = np.unique(codes, return_counts=True)
        return cls(pairs // size, pairs % size, shared.astype(float), truth_areas, found_areas)

    @property
    def swapped(self) -> Self:
        return type(self)(self.found, self.truth, self.shared, self.found_areas, self.truth_areas)

    @property
    def summed_areas(self) -> Matrix:
        return self.truth_areas[self.truth] + self.found_areas[self.found]

    @property
    def iou(self) -> Matrix:
        return self.shared / (self.summed_areas - self.shared)

    @property
    def objects(self) -> int:
        return len(self.truth_areas) + len(self.found_areas)

    def best(self, by: Matrix) -> Indices:
        """For each true object that has pairs, the one that is highest `by`."""
        order = np.lexsort((-by, self.truth))
        return order[np.unique(self.truth[order], return_index=True)[1]]

    def dice(self) -> float:
        pixels = self.truth_areas.sum() + self.found_areas.sum()
        return float(ratio(2 * self.shared.sum(), pixels, 1))

    def f1(self) -> float:
        return float(ratio(2 * (self.iou > 0.5).sum(), self.objects, 1))

    def panoptic_quality(self) -> float:
        return float(ratio(2 * self.iou[self.iou > 0.5].sum(), self.objects, 1))

    def aji(self) -> float:
        best = self.best(self.iou)
        shared, chosen = self.shared[best].sum(), self.found[best]
        unused = np.delete(self.found_areas, chosen).sum()
        union = self.truth_areas.sum() + self.found_areas[chosen].sum() - shared + unused
        return float(ratio(shared, union, 1))

    def weighted_dice(self) -> float:
        """Each true object's Dice with the one it overlaps most, times its area, summed."""
        best = self.best(self.shared)
        dices = 2 * self.shared[best] / self.summed_areas[best]
        return float(dices @ self.truth_areas[self.truth[best]])

    def half_covered(self) -> int:
        """True objects that a found one overlaps most, and covers at least half of."""
        best = self.swapped.best(self.shared)
        owners = self.truth[best]
        return len(np.unique(owners[self.shared[best] >= self.truth_areas[owners] / 2]))


def _numbered(mask: Indices) -> tuple[Indices, Matrix]:
    """The mask with its objects numbered from 1 without gaps, and their areas."""
    mask = np.asarray(mask)
    if mask.dtype.kind not in "biu" or mask.min(initial=0) < 0:
        raise EosinError(
            f"A mask holds whole numbers from 0; this one is {mask.dtype}, or negative."
        )
    if mask.max(initial=0) > mask.size:
        mask = np.searchsorted(np.union1d(mask, np.zeros(1, mask.dtype)), mask)
    mask = mask.astype(np.int32, copy=False)
    areas = np.bincount(mask.ravel(), minlength=1)
    areas[0] = 0
    if not areas[1:].all():
        mask = np.cumsum(areas > 0, dtype=np.int32)[mask]
    return mask, areas[areas > 0].astype(float)


def dice(truth: Indices, found: Indices) -> float:
    """Of the two foregrounds."""
    return _Overlaps.of(truth, found).dice()


def jaccard(truth: Indices, found: Indices) -> float:
    """Of the two foregrounds."""
    return _jaccard(dice(truth, found))


def _jaccard(dice: float) -> float:
    return dice / (2 - dice)


def f1(truth: Indices, found: Indices) -> float:
    """Of objects, where a pair matches if its intersection over union is above 0.5."""
    return _Overlaps.of(truth, found).f1()


def aji(truth: Indices, found: Indices) -> float:
    """The aggregated Jaccard index (Kumar et al. 2017)."""
    return _Overlaps.of(truth, found).aji()


def panoptic_quality(truth: Indices, found: Indices) -> float:
    """`f1` times the mean intersection over union of the matches (Kirillov et al. 2019)."""
    return _Overlaps.of(truth, found).panoptic_quality()


def agreement(truth: Indices, found: Indices) -> float:
    """What training maximises: `panoptic_quality`, averaged with `aji`, which is never flat."""
    pairs = _Overlaps.of(truth, found)
    return (pairs.aji() + pairs.panoptic_quality()) / 2


def match_masks(
    truth: Indices,
    found: Indices,
    scores: Matrix | None,
    truth_classes: np.ndarray | None = None,
    found_classes: np.ndarray | None = None,
) -> Matches:
    """As `f1` matches them. Scores and any classes are in the order of the objects' numbers."""
    pairs = _Overlaps.of(truth, found)
    true, given = (
        np.full(len(areas), "", object) if classes is None else classes
        for classes, areas in (
            (truth_classes, pairs.truth_areas),
            (found_classes, pairs.found_areas),
        )
    )
    is_hit = (pairs.iou > 0.5) & (true[pairs.truth] == given[pairs.found])
    return Matches(np.isin(np.arange(len(given)), pairs.found[is_hit]), scores, [*given], [*true])


def object_dice(truth: Indices, found: Indices) -> float:
    """The GlaS contest's (Sirinukunwattana et al. 2017): each object counts by its area."""
    pairs = _Overlaps.of(truth, found)
    own = pairs.weighted_dice(), pairs.truth_areas.sum()
    return float(_both_ways(*own, pairs.swapped.weighted_dice(), pairs.found_areas.sum(), 1))


def _both_ways(truth_sum: Any, truth_area: Any, found_sum: Any, found_area: Any, empty: int) -> Any:
    """The mean of two area-weighted means, or the one that exists."""
    means = ratio(truth_sum, truth_area, 0) + ratio(found_sum, found_area, 0)
    return ratio(means, 1 * (truth_area > 0) + (found_area > 0), empty)


def hausdorff(truth: Indices, found: Indices, spacing: Any = 1) -> dict[str, float]:
    """Between the borders of the foregrounds: `hausdorff`, `hausdorff_95`, `hausdorff_average`.

    The first two take the worse direction. The average is over the pixels of both borders.
    """
    one, other = (np.argwhere(_border(np.asarray(mask) > 0)) * spacing for mask in (truth, found))
    if len(one) and len(other):
        ways = [KDTree(b, balanced_tree=False).query(a)[0] for a, b in ((one, other), (other, one))]
    else:
        ways = [
            [np.linalg.norm(np.multiply(np.shape(truth), spacing)) if len(one) or len(other) else 0]
        ]
    return {
        "hausdorff": float(max(map(np.max, ways))),
        "hausdorff_95": float(max(np.percentile(way, 95) for way in ways)),
        "hausdorff_average": float(np.concatenate(ways).mean()),
    }


def _border(mask: Mask) -> Mask:
    return np.asarray(mask & ~ndimage.binary_erosion(mask))


def _weighted_hausdorff(pairs: _Overlaps, truth: Indices, found: Indices) -> float:
    """Each true object's Hausdorff distance to its partner, times its area, summed.

    The partner is the object that it overlaps most, or else the one at the least distance.
    """
    import cv2

    if not len(pairs.truth_areas) or not len(pairs.found_areas):
        return float(pairs.truth_areas.sum() * np.linalg.norm(truth.shape))
    own, others = (
        np.array([(r.start, c.start, r.stop, c.stop) for r, c in ndimage.find_objects(mask)])
        for mask in (truth, found)
    )

    def between(one: int, other: int) -> float:
        top, left = np.minimum(own[one, :2], others[other, :2])
        bottom, right = np.maximum(own[one, 2:], others[other, 2:])
        a, b = truth[top:bottom, left:right] == one + 1, found[top:bottom, left:right] == other + 1
        return max(
            float(cv2.distanceTransform((~to).view(np.uint8), cv2.DIST_L2, 0)[start].max())
            for start, to in ((a, b), (b, a))
        )

    best, tree = pairs.best(pairs.shared), KDTree(others)
    partners = dict(zip(pairs.truth[best], pairs.found[best], strict=True))

    def to_partner(one: int) -> float:
        if one in partners:
            return between(one, partners[one])
        # Two objects are at least as far apart as any side of their boxes.
        first = tree.query(own[one], p=np.inf)[1]
        least = between(one, first)
        near = np.array(tree.query_ball_point(own[one], least, p=np.inf), int)
        for bound, other in sorted(zip(abs(others[near] - own[one]).max(1), near, strict=True)):
            if bound < least and other != first:
                least = min(least, between(one, other))
        return least

    return float(pairs.truth_areas @ [to_partner(one) for one in range(len(own))])


def tally(truth: Indices, found: Indices) -> dict[str, float]:
    """What `score_masks` needs to know of one image."""
    pairs = _Overlaps.of(truth, found)
    truth, found = _numbered(truth)[0], _numbered(found)[0]
    return {
        "true_objects": len(pairs.truth_areas),
        "found_objects": len(pairs.found_areas),
        "matched": int((pairs.iou > 0.5).sum()),
        "half_covered": pairs.half_covered(),
        "dice": pairs.dice(),
        "jaccard": _jaccard(pairs.dice()),
        "aji": pairs.aji(),
        "panoptic_quality": pairs.panoptic_quality(),
        "mean_f1": pairs.f1(),
        **hausdorff(truth, found),
        "truth_area": pairs.truth_areas.sum(),
        "found_area": pairs.found_areas.sum(),
        "truth_dice": pairs.weighted_dice(),
        "found_dice": pairs.swapped.weighted_dice(),
        "truth_distance": _weighted_hausdorff(pairs, truth, found),
        "found_distance": _weighted_hausdorff(pairs.swapped, found, truth),
    }


def mask_metrics(sums: Mapping[str, Any]) -> dict[str, Any]:
    """Every metric, from the tallies of some `images`, summed."""
    truth_area, found_area = sums["truth_area"], sums["found_area"]
    return {
        **detection_rates(sums),
        **{name: sums[name] / sums["images"] for name in PER_IMAGE},
        "object_f1": ratio(
            2 * sums["half_covered"], sums["true_objects"] + sums["found_objects"], 1
        ),
        "object_dice": _both_ways(
            sums["truth_dice"], truth_area, sums["found_dice"], found_area, 1
        ),
        "object_hausdorff": _both_ways(
            sums["truth_distance"], truth_area, sums["found_distance"], found_area, 0
        ),
    }


def score_masks(tallies: pd.DataFrame, groups: Any = None) -> dict[str, Estimate]:
    """Every metric with its 95% interval, from a `tally` per image and each image's patient."""
    return score_tallies(tallies, mask_metrics, groups)
