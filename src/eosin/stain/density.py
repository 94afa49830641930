"""Optical density and colour deconvolution (Ruifrok and Johnston, 2001).

Stains dim light by factors, so their optical densities, the natural logarithms of those factors,
add up. A set of stains is a (stains, RGB) matrix whose rows have unit length, haematoxylin first.
"""

from typing import Literal, get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import as_pixels, check_choice
from eosin.core.errors import EosinError

Part = Literal["haematoxylin", "eosin", "channels"]


def unit(rows: ArrayLike) -> Matrix:
    vectors = np.asarray(rows, float)
    return np.asarray(vectors / np.sqrt((vectors**2).sum(-1, keepdims=True)))


HE = unit([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
"""Ruifrok and Johnston's haematoxylin and eosin."""
DENSITY = np.log(256 / np.arange(1, 257)).astype(np.float32)
"""The optical density of each 8-bit level. Counting from 1 keeps black finite."""


def optical_density(rgb: Pixels) -> Matrix:
    """float32, of the same shape: 0 for white and 5.5 for black."""
    return np.asarray(cv2.LUT(as_pixels(rgb), DENSITY))


def from_density(density: Matrix) -> Pixels:
    """The inverse of `optical_density`."""
    return np.asarray(np.rint(256 * np.exp(-density.clip(0, DENSITY[0])) - 1), np.uint8)


def unmixing(stains: Matrix) -> Matrix:
    """The (stains, RGB) matrix that turns densities into amounts, by least squares."""
    return np.linalg.solve(stains @ stains.T, stains)


def separate(rgb: Pixels, stains: ArrayLike = HE) -> Matrix:
    """The amount of each of two or three stains: (row, column, stain), float32.

    Amounts are optical densities: about 0 on glass, and 1 for a nucleus's haematoxylin. Noise and
    foreign colours can make them negative.
    """
    return np.asarray(cv2.transform(optical_density(rgb), unmixing(_checked(stains))))


def _checked(stains: ArrayLike) -> Matrix:
    vectors = np.asarray(stains, float)
    is_usable = vectors.shape in ((2, 3), (3, 3)) and np.isfinite(vectors).all()
    if not is_usable or np.linalg.matrix_rank(vectors) < len(vectors):
        raise EosinError(
            f"The stains are {vectors.tolist()}. Give two or three different rows, each the "
            "optical density of one stain in red, green and blue."
        )
    return unit(vectors)


def mix(amounts: Matrix, stains: ArrayLike = HE) -> Pixels:
    """The image that holds these (row, column, stain) amounts: the inverse of `separate`."""
    return from_density(amounts @ unit(stains).astype(np.float32))


def deconvolve(rgb: Pixels, show: Part = "haematoxylin", stains: ArrayLike = HE) -> Pixels:
    """The image as one of two stains alone would show it.

    With 'channels', red is the light that haematoxylin lets through, green that of eosin, and blue
    that of whatever neither explains.
    """
    parts = get_args(Part)
    check_choice("show", show, parts)
    pair = _checked(stains)[:2]
    amounts = separate(rgb, [*pair, np.cross(*pair)])
    if show == "channels":
        amounts[..., 2] = np.abs(amounts[..., 2])
        return from_density(amounts)
    own = slice(parts.index(show), parts.index(show) + 1)
    return mix(amounts[..., own], pair[own])
