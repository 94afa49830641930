"""Boxes, and their masks, as a task for the training loop."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from scipy.ndimage import find_objects
from torchvision.ops import box_iou

from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.deep import loop
from eosin.deep.augment import ColourJitter
from eosin.deep.checkpoint import unpack
from eosin.deep.objects.boxes import is_sized
from eosin.deep.objects.crops import WATCHED_CROPS, Crops, Cut
from eosin.deep.objects.finder import WEIGHTS, Marked
from eosin.deep.objects.mining import train_with_mining
from eosin.deep.objects.rcnn import CELL, OUTSIDE, FasterRCNN
from eosin.deep.objects.rcnn_network import Detector
from eosin.deep.task import Task
from eosin.segment.labels import areas
from eosin.segment.objects import Objects

LEAST_SEEN = 0.25
"""The share of an object that a crop must show for it to count."""
IGNORED = -1
"""torchvision's label for a box that its second stage does not learn from."""


class Targets:
    """One image's true objects, as any crop shows them."""

    def __init__(self, step: FasterRCNN, truth: Objects) -> None:
        self.mask = truth.mask() if truth.form == "masks" else None
        self.boxes = shapely.bounds(truth.geometry()) if self.mask is None else np.empty((0, 4))
        self.areas = shapely.area(truth.geometry()) if self.mask is None else areas(self.mask)[1:]
        numbers = step.numbers_of(truth)
        self.labels = np.where(numbers < 0, IGNORED, numbers + 1)

    def within(self, cut: Cut) -> tuple[Matrix, Indices]:
        """Rows of a box, its label and its number in the mask, padded with zeros; and that mask."""
        linear = cut.matrix[:, :2]
        mask: Any
        if self.mask is None:
            mask, rows = np.zeros((1, 1), np.int32), np.arange(len(self.boxes))
            corners = (self.boxes.reshape(-1, 2, 2) - 0.5) @ linear.T + cut.matrix[:, 2] + 0.5
            boxes = np.sort(corners, axis=1).reshape(-1, 4).clip(0, cut.side)
            seen = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        else:
            mask = cv2.warpAffine(self.mask, cut.matrix, (cut.side,) * 2, flags=cv2.INTER_NEAREST)
            spans = find_objects(mask)
            rows = np.flatnonzero([span is not None for span in spans])
            edges = [(x.start, y.start, x.stop, y.stop) for y, x in filter(None, spans)]
            boxes, seen = np.reshape(edges, (-1, 4)), areas(mask)[rows + 1]
        whole = self.areas[rows] * abs(np.linalg.det(linear))
        counted = (seen >= LEAST_SEEN * whole) & is_sized(boxes, 2)
        table = np.zeros(((cut.side // CELL) ** 2, 6), np.float32)
        found = np.column_stack([boxes, self.labels[rows], rows + 1])[counted][: len(table)]
        table[: len(found)] = found
        return table, mask


def _beyond(cut: Cut, size: Indices) -> Mask:
    """The pixels of a crop that lie off an image of this width and height."""
    back, steps = cv2.invertAffineTransform(cut.matrix), np.arange(cut.side)
    x, y = (across * steps + (down * steps + start + 0.5)[:, None] for across, down, start in back)
    return np.asarray((x < 0) | (y < 0) | (x >= size[0]) | (y >= size[1]))


class _Loss(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network, self.jitter = network, ColourJitter(network.step.jitter)

    def measure(self, rgb: Any, tables: Any, masks: Any) -> tuple[Any, Any]:
        targets = []
        for table, mask in zip(tables, masks, strict=True):
            own = table[table[:, 5] > 0]
            apart = mask == own[:, 5, None, None].int()
            targets.append({"boxes": own[:, :4], "labels": own[:, 4].long(), "masks": apart})
        features = self.network.model.backbone(self.jitter(rgb) if self.training else rgb)
        loss = self.network.losses(rgb, features, targets)
        if self.training:
            return loss, torch.zeros_like(loss)
        return loss, loss.new_tensor(_f1(self.network.detections(rgb, features), targets))


def _f1(found: list[dict[str, Any]], targets: list[dict[str, Any]]) -> float:
    """Of the boxes that are likelier than not, at an IoU of 0.5, whatever their classes."""
    hits = total = 0
    for own, true in zip(found, targets, strict=True):
        pairs = box_iou(own["boxes"][own["scores"] > 0.5], true["boxes"]) >= 0.5
        hits += min(int(pairs.any(0).sum()), int(pairs.any(1).sum()))
        total += sum(pairs.shape)
    return 2 * hits / total if total else 1.0


def eager_parts(network: Detector) -> dict[str, Any]:
    """The arguments of `look_with` for a network that is not yet exported."""

    def run(part: Any, batch: NDArray[Any]) -> Any:
        with torch.no_grad():
            return part(torch.from_numpy(batch)).numpy()

    return {name: partial(run, part) for name, part in network.parts().items()}


def train_rcnn(
    step: FasterRCNN,
    examples: Sequence[Marked],
    watched: Sequence[Marked],
    seed: int,
    workers: int | None,
) -> tuple[Detector, Matrix, Crops]:
    """The trained network, its learning curves, and the crops that it learned from."""
    with loop.seeded(seed):
        network = unpack(Detector(step), step.state.get(WEIGHTS))
    loss, crops, others = _Loss(network), Crops(step, examples), Crops(step, watched or examples)
    own, theirs = ([Targets(step, one.truth) for one in side] for side in (examples, watched))

    def make_task(learned: Crops) -> Task:
        def read(example: int, rng: np.random.Generator, augment: bool) -> tuple[NDArray[Any], ...]:
            source, targets = (others, theirs or own) if example else (learned, own)
            cut = source.cut(rng, augment, turn=step.gives == "masks")
            rgb = source.pixels(cut, rng, augment)
            rgb[_beyond(cut, source.sizes[cut.image])] = OUTSIDE
            return rgb, *targets[cut.image].within(cut)

        training, held_out = np.zeros(learned.per_epoch, int), np.ones(WATCHED_CROPS, int)
        identity = learned.identity() + others.identity()
        return Task(loss, training, held_out, read, loss.measure, identity, static=False)

    def find(rgb: Pixels) -> Objects:
        return step.decide(step.look_with(rgb, **eager_parts(network)))

    return network, train_with_mining(crops, make_task, find, seed, workers), crops
