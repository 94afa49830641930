"""Augmentations that move pixels. What enters at an edge is the image's own reflection."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Pixels
from eosin.core.steps import Augmentation


def warp(rgb: Pixels, linear: ArrayLike, shift: ArrayLike = (0, 0)) -> Pixels:
    """Apply a 2 × 2 matrix about the centre, then a shift, both in (x, y)."""
    height, width = rgb.shape[:2]
    centre = np.array([width - 1, height - 1]) / 2
    matrix = np.column_stack([linear, centre - np.asarray(linear) @ centre + np.asarray(shift)])
    moved = cv2.warpAffine(rgb, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.uint8)


@dataclass(frozen=True, kw_only=True)
class Flip(Augmentation):
    vertical: bool = True
    """Flip up-down as well as left-right."""

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        down, across = rng.choice([1, -1], 2)
        return np.ascontiguousarray(rgb[:: down if self.vertical else 1, ::across])


@dataclass(frozen=True, kw_only=True)
class Translate(Augmentation):
    pixels: int = 30

    def __post_init__(self) -> None:
        self.require(0 <= self.pixels <= 10_000, "pixels must be from 0 to 10,000")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        return warp(rgb, np.eye(2), rng.integers(-self.pixels, self.pixels + 1, 2))


@dataclass(frozen=True, kw_only=True)
class Stretch(Augmentation):
    amount: float = 0.1

    def __post_init__(self) -> None:
        self.require(0 <= self.amount < 1, "amount must be from 0 to below 1")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        return warp(rgb, np.diag(1 + rng.uniform(-self.amount, self.amount, 2)))


@dataclass(frozen=True, kw_only=True)
class Rotate(Augmentation):
    degrees: float | None = None
    """The most either way. By default it makes quarter turns, which blur nothing."""

    def __post_init__(self) -> None:
        self.require(self.degrees is None or 0 <= self.degrees <= 180, "degrees must be 0 to 180")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        if self.degrees is None:
            return np.ascontiguousarray(np.rot90(rgb, int(rng.integers(4))))
        angle = rng.uniform(-self.degrees, self.degrees)
        return warp(rgb, cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2])


@dataclass(frozen=True, kw_only=True)
class Zoom(Stretch):
    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        return warp(rgb, np.eye(2) * (1 + rng.uniform(-self.amount, self.amount)))


@dataclass(frozen=True, kw_only=True)
class Shear(Augmentation):
    degrees: float = 10.0

    def __post_init__(self) -> None:
        self.require(0 <= self.degrees <= 45, "degrees must be from 0 to 45")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        slant = np.array(
            [[1, np.tan(np.radians(rng.uniform(-self.degrees, self.degrees)))], [0, 1]]
        )
        return warp(rgb, slant.T if rng.integers(2) else slant)


@dataclass(frozen=True, kw_only=True)
class Crop(Augmentation):
    """A smaller image, so that the scale stays true."""

    share: float = 0.8
    """Of each side."""

    def __post_init__(self) -> None:
        self.require(0 < self.share <= 1, "share must be above 0 and at most 1")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        height, width = (max(1, round(side * self.share)) for side in rgb.shape[:2])
        top, left = rng.integers([rgb.shape[0] - height + 1, rgb.shape[1] - width + 1])
        return np.ascontiguousarray(rgb[top : top + height, left : left + width])
