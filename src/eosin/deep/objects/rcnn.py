"""Faster R-CNN (Ren et al. 2015) and Mask R-CNN (He et al. 2017). Once trained, they need no torch.

A trunk gives one map, at an eighth of the image's size, of features and of each anchor's score and
correction. Windows are joined in that map, before there are any boxes, so none is lost or doubled.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from eosin.core.arrays import Indices, Matrix, Pixels
from eosin.deep.objects.boxes import anchor_boxes, corrected, is_sized, paste, pool, suppress
from eosin.deep.objects.finder import CALIBRATION_CROPS, LEAST_SCORE, WEIGHTS, Finder, Marked
from eosin.runtime.inference import Run, network_of
from eosin.segment.objects import Form, Objects
from eosin.tiling.windows import windows

CELL = 8
"""The stride of the trunk's map."""
RATIOS = (0.5, 1.0, 2.0)
MOST_ANCHORS, ANCHORS_PER_OCTAVE = 8, 1.5
BOX_POOL, MASK_POOL = 7, 14
CHANGE_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
LEAST_PROPOSAL, PROPOSAL_OVERLAP, PROPOSALS_PER_CELL = 0.1, 0.7, 2
SAME_OBJECT = 0.7
"""The IoU above which boxes of two classes are taken for one object."""
OUTSIDE = (124, 116, 104)
"""The colour beyond an image's edges. A mirror would double the objects there."""
WINDOW, BOXES_AT_ONCE = 2048, 256
WINDOW_MARGIN = 8
"""In strides: all that a position of a ResNet-18 sees."""
HEADS = ("box_head", "mask_head")


@dataclass(frozen=True, eq=False)
class Candidates:
    boxes: Matrix
    scores: Matrix
    numbers: Indices
    """Of their classes."""
    shape: tuple[int, ...]
    outliner: "_Outliner | None" = None


@dataclass(frozen=True, eq=False)
class _Outliner:
    """Draws a candidate's mask when it is first wanted, since most never are."""

    head: Run
    features: Matrix
    drawn: dict[int, Matrix] = field(default_factory=dict)

    def masks(self, seen: Candidates, rows: Indices) -> list[Matrix]:
        new = np.array([row for row in rows.tolist() if row not in self.drawn], int)
        for start in range(0, len(new), BOXES_AT_ONCE):
            some = new[start : start + BOXES_AT_ONCE]
            masks = self.head(pool(self.features, seen.boxes[some] / CELL, MASK_POOL))
            own = masks[np.arange(len(some)), seen.numbers[some]]
            self.drawn.update(zip(some.tolist(), own, strict=True))
        return [self.drawn[row] for row in rows.tolist()]


@dataclass(frozen=True, kw_only=True)
class FasterRCNN(Finder):
    anchors: tuple[float, ...] = ()
    """Their sides, in pixels at the working scale. By default they span the objects' sizes."""
    width: int = 96
    """The channels of the map that boxes are found in."""
    overlap: float = 0.5
    """The IoU above which two boxes of a class are taken for one object. Training chooses it."""

    learns_from = ("boxes", "masks")
    diameters = (24, 56)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(len(self.anchors) <= MOST_ANCHORS, f"there are over {MOST_ANCHORS} anchors")
        self.require(
            all(4 <= side <= 2048 for side in self.anchors), "an anchor must be 4 to 2,048"
        )
        self.require(8 <= self.width <= 512, "width must be from 8 to 512")
        self.require(0.1 <= self.overlap <= 0.9, "overlap must be from 0.1 to 0.9")

    @property
    def gives(self) -> Form:
        return "boxes"

    @property
    def stride(self) -> int:
        return 16 if self.longest < 64 else 32

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {
            "threshold": [*(n / 20 for n in range(2, 20)), 0.98],
            "overlap": (0.3, 0.4, 0.6),
        }

    def suited(self, scale: float, diameters: Matrix) -> Self:
        least, small, usual = np.percentile(diameters, [2, 5, 50])
        # A class of much smaller objects must stay in sight. In masks, those are mostly cut ones.
        ruling = np.clip(3.5 * small, usual / 2, usual) if self.gives == "boxes" else usual
        scaled = replace(self, mpp=self.mpp or self.scale_for(scale, float(ruling)))
        step = Finder.suited(scaled, scale, diameters)
        shortest, longest = np.clip([least / step.mpp, step.longest], CELL, 2048) * np.pi**0.5 / 2
        number = min(MOST_ANCHORS, 1 + math.ceil(ANCHORS_PER_OCTAVE * np.log2(longest / shortest)))
        anchors = step.anchors or tuple(np.geomspace(shortest, longest, number).round().tolist())
        crop = step.crop or np.clip(max(4 * step.diameter, 1.75 * step.longest), 128, 384)
        return replace(step, anchors=anchors, crop=math.ceil(crop / step.stride) * step.stride)

    def learn(
        self, examples: Sequence[Marked], watched: Sequence[Marked], seed: int, workers: int | None
    ) -> Self:
        from eosin.deep.checkpoint import pack
        from eosin.deep.objects.rcnn_training import train_rcnn

        network, curves, crops = train_rcnn(self, examples, watched, seed, workers)
        sample = crops.sample(CALIBRATION_CROPS)
        learned: dict[str, Any] = {"curves": curves, WEIGHTS: pack(network)}
        learned |= network.graphs(np.stack(sample[:3]))
        return self.holding(learned, "trunk", sample, examples, workers)

    def look(self, rgb: Pixels) -> Candidates:
        # The heads take batches of every size, which a GPU would record one by one.
        heads = {n: network_of(self.state[n]).run_on_cpu for n in HEADS if n in self.state}
        return self.look_with(rgb, network_of(self.state["trunk"]), **heads)

    def look_with(
        self, rgb: Pixels, trunk: Run, box_head: Run, mask_head: Run | None = None
    ) -> Candidates:
        shape = rgb.shape[:2]
        features, anchored = self._maps(rgb, trunk)
        proposals = self._proposals(anchored, shape)
        parts = [(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, int))]
        for start in range(0, len(proposals), BOXES_AT_ONCE):
            some = proposals[start : start + BOXES_AT_ONCE]
            judged = box_head(pool(features, some / CELL, BOX_POOL))
            rows, numbers = np.nonzero(judged[..., 0] > min(LEAST_SCORE, self.threshold))
            boxes = corrected(some[rows], judged[rows, numbers, 1:] / CHANGE_WEIGHTS, shape)
            sized = is_sized(boxes, 1)
            parts.append((boxes[sized], judged[rows, numbers, 0][sized], numbers[sized]))
        boxes, scores, numbers = map(np.concatenate, zip(*parts, strict=True))
        outliner = _Outliner(mask_head, features) if mask_head else None
        return Candidates(boxes, scores, numbers, shape, outliner)

    def decide(self, seen: Candidates) -> Objects:
        import shapely

        rows = np.flatnonzero(seen.scores >= self.threshold)
        for groups, overlap in (
            (seen.numbers, self.overlap),
            (0 * seen.numbers, max(self.overlap, SAME_OBJECT)),
        ):
            rows = rows[suppress(seen.boxes[rows], seen.scores[rows], groups[rows], overlap)]
        if seen.outliner:
            places, shown = paste(seen.outliner.masks(seen, rows), seen.boxes[rows], seen.shape)
            rows = rows[shown]
        else:
            places = shapely.box(*seen.boxes[rows].T)
        classes = self.names_of(seen.numbers[rows])
        return Objects(self.gives, places, seen.shape, classes, seen.scores[rows])

    def _maps(self, rgb: Pixels, trunk: Run) -> tuple[Matrix, Matrix]:
        """(row, column, feature), and (row, column, anchor) of a logit and four corrections."""
        import cv2

        down, across = (-length % self.stride for length in rgb.shape[:2])
        padded = cv2.copyMakeBorder(rgb, 0, down, 0, across, cv2.BORDER_CONSTANT, value=OUTSIDE)
        cells = (padded.shape[0] // CELL, padded.shape[1] // CELL)
        features = np.empty((*cells, self.width), np.float32)
        anchored = np.empty((*cells, len(RATIOS) * len(self.anchors), 5), np.float32)
        unit = self.stride // CELL
        for window, core in windows(cells, WINDOW // CELL, WINDOW_MARGIN * unit, unit):
            pixels = padded[tuple(slice(CELL * span.start, CELL * span.stop) for span in window)]
            maps = np.moveaxis(trunk(np.ascontiguousarray(pixels)[None])[0], 0, 2)
            pairs = zip(window, core, strict=True)
            maps = maps[tuple(slice(c.start - w.start, c.stop - w.start) for w, c in pairs)]
            features[core], logits, changes = np.split(
                maps, [self.width, self.width + anchored.shape[2]], axis=2
            )
            anchored[core] = np.concatenate(
                [logits[..., None], changes.reshape(*logits.shape, 4)], 3
            )
        return features, anchored

    def _proposals(self, anchored: Matrix, shape: tuple[int, ...]) -> Matrix:
        """Chosen by score, not by rank, so that a crowd elsewhere does not hide an object."""
        y, x, kind = np.nonzero(anchored[..., 0] >= math.log(LEAST_PROPOSAL / (1 - LEAST_PROPOSAL)))
        most = PROPOSALS_PER_CELL * math.prod(anchored.shape[:2])
        best = np.argsort(-anchored[y, x, kind, 0], kind="stable")[:most]
        y, x, kind = y[best], x[best], kind[best]
        anchors = anchor_boxes(self.anchors, RATIOS)[kind] + CELL * np.column_stack([x, y, x, y])
        boxes = corrected(anchors, anchored[y, x, kind, 1:], shape)
        sized = is_sized(boxes, 1e-3)
        boxes, logits = boxes[sized], anchored[y, x, kind, 0][sized]
        return boxes[suppress(boxes, logits, np.zeros(len(boxes), int), PROPOSAL_OVERLAP)]


@dataclass(frozen=True, kw_only=True)
class MaskRCNN(FasterRCNN):
    learns_from = ("masks",)  # type: ignore[assignment]

    @property
    def gives(self) -> Form:
        return "masks"
