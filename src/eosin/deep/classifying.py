"""Classification as a task for the training loop."""

import threading
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.samples import LabelledImages
from eosin.deep import loop
from eosin.deep.augment import StainJitter, flip_and_turn
from eosin.deep.blocks import train_only_last
from eosin.deep.export import export
from eosin.deep.networks import load_network
from eosin.deep.task import Task
from eosin.features.quantise import drawn_images
from eosin.runtime.cache import fingerprint

if TYPE_CHECKING:
    from eosin.deep.finetune import Finetuned

KEPT_BYTES = 1_000_000_000
"""Tiles stay in memory up to this much. The other images are read again each time."""
MOST_VISITS = 8
"""An epoch takes at most this many tiles from a large image."""
SMALLEST_CROP = 80
OWN_OPTIONS = ("scratch", "blocks", "scales", "flips", "crop", "jitter", "balance", "focal")


class Classifying(torch.nn.Module):  # type: ignore[misc]
    """A backbone with a new last layer. It gives the backbone's features, then the class scores."""

    def __init__(self, step: "Finetuned", classes: int, seed: int = 0) -> None:
        super().__init__()
        self.step = step
        with loop.seeded(seed):
            self.backbone = load_network(step, pretrained=not step.scratch)
        self.side = side = self.backbone.side
        self.crop = max(min(side, SMALLEST_CROP), round(side * step.crop))
        try:
            with torch.no_grad():
                self.backbone(torch.zeros(1, self.crop, self.crop, 3))
        except (AssertionError, RuntimeError, ValueError):  # Most transformers take only one size.
            self.crop = side
        self.head = torch.nn.Linear(self.backbone.width, classes)
        # From zero, the new layer sends no noise back into the pretrained ones.
        torch.nn.init.zeros_(self.head.weight)
        torch.nn.init.zeros_(self.head.bias)
        self.jitter = StainJitter(step.jitter)
        if step.blocks != "all":
            train_only_last(self.backbone.body, step.blocks)

    def forward(self, rgb: Any) -> Any:
        features = self.backbone(rgb)
        return torch.cat([features, self.head(features)], 1)

    def measure(self, rgb: Any, labels: Any, weights: Any) -> tuple[Any, Any]:
        if self.training:
            rgb = self.jitter(flip_and_turn(rgb)[0] if self.step.flips else rgb)
        scores = self.head(self.backbone(rgb)).float()
        losses = torch.nn.functional.cross_entropy(scores, labels, reduction="none")
        if self.step.focal:
            losses = losses * (1 - torch.exp(-losses)).clamp(min=1e-6) ** self.step.focal
        return (weights * losses).mean(), (weights * (scores.argmax(1) == labels)).mean()


class _Tiles:
    """Each image's tiles by scale, cut exactly as they will be for prediction."""

    def __init__(self, step: "Finetuned", images: LabelledImages, side: int) -> None:
        self.step, self.images, self.side = step, images, side
        self.kept: dict[int, list[list[Pixels]]] = {}
        self.room = KEPT_BYTES
        self.lock = threading.Lock()

    def __getitem__(self, row: int) -> list[list[Pixels]]:
        if row in self.kept:
            return self.kept[row]
        by_scale: dict[int, list[Pixels]] = {}
        for scale, tile, _ in self.step.cut(self.images.read(row), self.side):
            # A view would keep the whole image alive.
            by_scale.setdefault(scale, []).append(tile.copy())
        tiles = list(by_scale.values())
        size = sum(map(len, tiles)) * 3 * self.side**2
        with self.lock:
            if size <= self.room:
                self.room -= size
                self.kept[row] = tiles
        return tiles


def make_task(step: "Finetuned", images: LabelledImages, spared: Mask) -> Task:
    network = Classifying(step, len(images.classes), images.seed)
    tiles, labels = _Tiles(step, images, network.side), images.labels.astype(np.int64)
    weights = np.ones(len(labels), np.float32)
    for side in (spared, ~spared) if step.balance else ():
        inverse = 1 / np.bincount(labels[side])[labels[side]]
        weights[side] = inverse / inverse.mean()

    def read(row: int, rng: np.random.Generator, is_learning: bool) -> tuple[NDArray[Any], ...]:
        scales = tiles[row]
        choices = scales[rng.integers(len(scales))]
        tile = choices[rng.integers(len(choices))]
        if is_learning:
            top, left = rng.integers(network.side - network.crop + 1, size=2)
            tile = tile[top : top + network.crop, left : left + network.crop]
        return tile, labels[row], weights[row]

    few = range(0, len(labels), 1 + len(labels) // 8)
    visits = int(min(MOST_VISITS, np.median([sum(map(len, tiles[row])) for row in few])))
    options = [getattr(step, name) for name in OWN_OPTIONS]
    identity = fingerprint(step.graph_identity(), options, images.identity, labels, images.classes)
    training, held_out = (np.flatnonzero(side).repeat(visits) for side in (~spared, spared))
    return Task(network, training, held_out, read, network.measure, identity)


def train_classifier(
    step: "Finetuned", images: LabelledImages, spared: Mask
) -> tuple[bytes, Matrix]:
    """The trained network's float32 graph, and its learning curves."""
    task = make_task(step, images, spared)
    curves = loop.train(task, step, images.seed, images.workers)
    return export(task.network, np.stack(drawn_images(task.network.side)[:3]), step.source), curves
