"""Augmentations that change colours and leave every pixel in its place."""

from dataclasses import dataclass

import cv2
import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.steps import Augmentation
from eosin.stain.density import HE, from_density, optical_density, unmixing


@dataclass(frozen=True, kw_only=True)
class BrightnessContrast(Augmentation):
    brightness: float = 0.1
    """The most that all levels are multiplied by, either side of 1."""
    contrast: float = 0.1
    """The same for their distance from the image's mean."""

    def __post_init__(self) -> None:
        for option, value in self.options.items():
            self.require(0 <= value < 1, f"{option} must be from 0 to below 1")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        brightness, contrast = 1 + rng.uniform(-1, 1, 2) * (self.brightness, self.contrast)
        mean = np.mean(cv2.mean(rgb)[:3])
        levels = brightness * (mean + contrast * (np.arange(256) - mean))
        return np.asarray(cv2.LUT(rgb, np.rint(levels).clip(0, 255).astype(np.uint8)), np.uint8)


@dataclass(frozen=True, kw_only=True)
class StainJitter(Augmentation):
    """As another laboratory would stain it. Density is only scaled, so white stays white."""

    strength: float = 0.25
    """The most that each stain's amount is multiplied by, either side of 1."""
    hue: float = 0.08
    """The most that is added to a stain's density in each colour."""

    def __post_init__(self) -> None:
        self.require(0 <= self.strength < 1, "strength must be from 0 to below 1")
        self.require(0 <= self.hue <= 0.5, "hue must be from 0 to 0.5")

    def apply(self, rgb: Pixels, rng: np.random.Generator) -> Pixels:
        stains = (HE + rng.uniform(-self.hue, self.hue, HE.shape)).clip(0)
        stains *= 1 + rng.uniform(-self.strength, self.strength, (2, 1))
        # What neither stain explains is kept.
        change = np.eye(3) + (stains - HE).T @ unmixing(HE)
        return from_density(np.asarray(cv2.transform(optical_density(rgb), change)))
