"""Maps of objects as a task for the training loop."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from eosin.core.arrays import Matrix, Pixels
from eosin.deep import loop
from eosin.deep.augment import ColourJitter
from eosin.deep.checkpoint import unpack
from eosin.deep.networks import load_pyramid
from eosin.deep.objects.crops import WATCHED_CROPS, Crops
from eosin.deep.objects.finder import WEIGHTS, Marked
from eosin.deep.objects.mining import train_with_mining
from eosin.deep.objects.unet import FCN, UNet
from eosin.deep.task import Task
from eosin.runtime.parallel import parallel_map

if TYPE_CHECKING:
    from eosin.deep.objects.mappers import Mapper

CROWDING = 3.0
"""The weight that is added where two objects come close."""


def build_network(step: "Mapper", seed: int = 0) -> Any:
    with loop.seeded(seed):
        encoder = load_pyramid(step.source, not step.scratch, step.stride)
        return {"unet": UNet, "fcn": FCN}[step.decoder](encoder, step.planes + len(step.classes))


class _Loss(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, step: "Mapper", network: Any, weights: Matrix) -> None:
        super().__init__()
        self.step, self.network, self.jitter = step, network, ColourJitter(step.jitter)
        self.register_buffer("weights", torch.tensor([0, *weights]).float(), persistent=False)

    def measure(self, rgb: Any, planes: Any, classes: Any) -> tuple[Any, Any]:
        maps = self.network(self.jitter(rgb) if self.training else rgb).float()
        presence, depth, crowded = (planes.permute(3, 0, 1, 2).contiguous() / 255).unbind()
        logits = maps[:, 0].contiguous()
        found, weight = logits.sigmoid(), 1 + CROWDING * crowded
        errors = functional.binary_cross_entropy_with_logits(logits, presence, reduction="none")
        dice = (2 * (found * presence).sum() + 1) / ((found**2 + presence**2).sum() + 1)
        if self.step.gives == "points":
            # The quality focal loss (Li et al. 2020): easy background counts for almost nothing.
            loss = (errors * (found - presence) ** 2).sum() / (presence.sum() + self.step.crop)
        else:
            loss = (errors * weight).mean() + 1 - dice
        if self.step.planes > 1:
            missed = functional.smooth_l1_loss(
                maps[:, 1].contiguous().sigmoid(), depth, reduction="none", beta=0.1
            )
            counted = weight * (presence + crowded + found.detach()).clamp(max=1)
            loss = loss + 3 * (missed * counted).sum() / (counted.sum() + self.step.crop)
        if self.step.classes:
            # Every other pixel is enough to learn a class by.
            scores, wanted = maps[:, self.step.planes :, ::2, ::2], classes[:, ::2, ::2].long()
            wrong = functional.cross_entropy(scores, (wanted - 1).clamp(min=0), reduction="none")
            share = 1 if self.step.masks == "classes" else 0.3
            loss = loss + share * (wrong * self.weights[wanted]).sum() / ((wanted > 0).sum() + 1)
        return loss, dice.detach()


def train_mapper(
    step: "Mapper",
    examples: Sequence[Marked],
    watched: Sequence[Marked],
    seed: int,
    workers: int | None,
) -> tuple[Any, Matrix, Crops]:
    """The trained network, its learning curves, and the crops that it learned from."""
    network, crops = (
        unpack(build_network(step, seed), step.state.get(WEIGHTS)),
        Crops(step, examples),
    )
    loss, others = _Loss(step, network, crops.class_weights()), Crops(step, watched or examples)
    own, theirs = (
        list(parallel_map(lambda one: step.targets(one.truth), side, workers))
        for side in (examples, watched)
    )

    def make_task(learned: Crops) -> Task:
        def read(example: int, rng: np.random.Generator, augment: bool) -> tuple[NDArray[Any], ...]:
            source, targets = (others, theirs or own) if example else (learned, own)
            cut = source.cut(rng, augment)
            planes, classes = targets[cut.image]
            return source.pixels(cut, rng, augment), cut.warp(planes), cut.warp(classes, False)

        training, held_out = np.zeros(learned.per_epoch, int), np.ones(WATCHED_CROPS, int)
        identity = learned.identity() + others.identity()
        return Task(loss, training, held_out, read, loss.measure, identity)

    def find(rgb: Pixels) -> Any:
        with torch.no_grad():
            seen = step.look_with(lambda batch: network(torch.from_numpy(batch)).numpy(), rgb)
        return step.decide(seen)

    return network, train_with_mining(crops, make_task, find, seed, workers), crops
