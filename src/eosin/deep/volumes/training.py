"""A 3-D U-Net (Çiçek et al. 2016), and what the training loop needs to teach it from patches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.ndimage import affine_transform
from scipy.spatial.transform import Rotation
from torch import nn

from eosin.core.arrays import Indices, Mask, Matrix
from eosin.deep.export import export
from eosin.deep.loop import seeded, train
from eosin.deep.task import Task
from eosin.deep.volumes.step import STRIDE, Classes, UNet3d

WATCHED_PATCHES, PLACES = 8, 1000
ON_A_CLASS = 0.5
"""The share of patches that are sure to hold an outlined voxel."""
TURN, ZOOM, CONTRAST = 0.12, 0.08, 0.15
"""Standard deviations: in radians, and of two logarithms."""


def _convolution(inputs: int, outputs: int, stride: int = 1) -> Any:
    layer = nn.Conv3d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class _Network(nn.Module):  # type: ignore[misc]
    """From (batch, z, y, x, 1) to (batch, classes, z, y, x). Skips are added, which is cheaper."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        levels = [(width << level, width << level + 1) for level in range(STRIDE.bit_length() - 1)]
        self.first = nn.Sequential(_convolution(1, width), _convolution(width, width))
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(fine, coarse, 2), _convolution(coarse, coarse))
            for fine, coarse in levels
        )
        self.up = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in levels)
        self.merge = nn.ModuleList(_convolution(fine, fine) for fine, _ in levels)
        self.last = nn.Conv3d(width, classes, 1)
        self.last.bias.data[0] = 3  # Most voxels are background.

    def logits(self, voxels: Any) -> Any:
        skips = [self.first(voxels.permute(0, 4, 1, 2, 3))]
        for down in self.down:
            skips.append(down(skips[-1]))
        maps = skips.pop()
        for up, merge in zip(self.up[::-1], self.merge[::-1], strict=True):
            maps = merge(up(maps) + skips.pop())
        return self.last(maps).float()

    def forward(self, voxels: Any) -> Any:
        return self.logits(voxels).softmax(1)


def train_unet3d(
    step: UNet3d,
    examples: Sequence[tuple[Matrix, Classes]],
    learned: Mask,
    watched: Mask,
    patch: Indices,
    identity: str,
    seed: int,
    workers: int | None,
) -> tuple[bytes, Matrix]:
    """The trained graph and its learning curves. Classes in `examples` are counted from 1."""
    classes, spacing = len(step.labels) + 1, np.array(step.spacing[::-1])
    with seeded(seed):
        network = _Network(step.width, classes).to(memory_format=torch.channels_last_3d)
    places = [
        [at[:: 1 + len(at) // PLACES].copy() for at in each if len(at)]
        for each in ([np.argwhere(mask == c) for c in range(1, classes)] for _, mask in examples)
    ]

    def read(example: int, rng: np.random.Generator, augment: bool) -> tuple[Matrix, Indices]:
        row = rng.choice(np.flatnonzero(learned if example < step.patches else watched))
        voxels, mask = examples[row]
        # Patches may hang a little over the edge, or its voxels would seldom be seen.
        middle = (np.array(mask.shape) - 1) / 2
        room = np.maximum(0, middle - patch / 2) + patch / 8
        centre = middle + room * rng.uniform(-1, 1, 3)
        if places[row] and rng.random() < ON_A_CLASS:
            place = rng.choice(places[row][rng.integers(len(places[row]))])
            centre = (place + patch * rng.uniform(-0.3, 0.3, 3)).clip(middle - room, middle + room)
        matrix = np.eye(3)
        if augment:
            turn = Rotation.from_rotvec(rng.normal(0, TURN, 3)).as_matrix()
            matrix = turn * np.exp(rng.normal(0, ZOOM, 3)) * spacing / spacing[:, None]
            matrix[:, 2] *= rng.choice([-1, 1]) if step.mirror else 1
        corner = np.rint(centre - matrix @ (patch - 1) / 2)
        values, truth = (
            affine_transform(array, matrix, corner, tuple(patch), order=order, mode="reflect")
            for array, order in ((voxels, 1), (mask, 0))
        )
        if augment:
            gain, shift = rng.normal(0, CONTRAST / (3 if len(step.state["window"]) else 1), 2)
            values = values * np.exp(gain) + shift + rng.normal(0, rng.uniform(0, 0.1), patch)
        return values[..., None].astype(np.float32), truth

    def measure(voxels: Any, truth: Any) -> tuple[Any, Any]:
        logs = network.logits(voxels).contiguous().log_softmax(1)
        true = (
            truth[:, None] == torch.arange(classes, device=truth.device).view(-1, 1, 1, 1)
        ).float()
        shares, over = logs.exp(), (0, 2, 3, 4)
        dice = ((2 * (shares * true).sum(over) + 1) / ((shares + true).sum(over) + 1))[1:].mean()
        return 1 - dice - classes * (logs * true).mean(), dice.detach()

    numbers = np.arange(step.patches + WATCHED_PATCHES)
    task = Task(network, numbers[: step.patches], numbers[step.patches :], read, measure, identity)
    curves = train(task, step, seed, workers)
    example = np.random.default_rng(0).normal(size=(3, *STRIDE * np.arange(2, 5), 1))
    return export(network, example.astype(np.float32), step.name, STRIDE), curves
