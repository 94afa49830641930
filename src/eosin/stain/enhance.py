"""Contrast, sharpness and noise."""

import cv2
import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import as_pixels, check_range, check_window
from eosin.stain.defects import NO_TISSUE, find_defects

LEAST_REGION = 16
"""In pixels. The histogram of a smaller square is too sparse to equalise."""


def clahe(rgb: Pixels, limit: float = 2.0, grid: int = 8) -> Pixels:
    """Contrast-limited adaptive histogram equalisation of lightness (Zuiderveld, 1994).

    The image is cut into `grid` by `grid` regions. No level of a region's histogram counts for
    more than `limit` times the mean. A small image gets fewer regions, and a blank one is kept.
    """
    check_range("limit", limit, 0.01, 256.0)
    check_range("grid", grid, 1, 64)
    rgb = as_pixels(rgb)
    rows, columns = (min(grid, side // LEAST_REGION) for side in rgb.shape[:2])
    if not rows * columns or NO_TISSUE in find_defects(rgb):
        return rgb.copy()
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(limit, (columns, rows)).apply(lab[..., 0])
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB), np.uint8)


def unsharp(rgb: Pixels, sigma: float = 1.0, amount: float = 1.0) -> Pixels:
    """Add `amount` times the difference from a Gaussian blur of `sigma` pixels."""
    check_range("sigma", sigma, 0.1, 100.0)
    check_range("amount", amount, 0.0, 100.0)
    rgb = as_pixels(rgb)
    blurred = cv2.GaussianBlur(rgb, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
    return np.asarray(cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0), np.uint8)


def wiener(rgb: Pixels, size: int = 3, noise: float | None = None) -> Pixels:
    """Smooth each colour most where its `size` by `size` window is most even (Lim, 1990).

    `noise` is a variance in squared levels. By default it is the mean of the windows' variances.
    """
    check_window("size", size, 99)
    check_range("noise", noise or 0, 0.0, 65536.0)
    channels = []
    for channel in cv2.split(as_pixels(rgb)):
        mean, variance = _local_moments(np.asarray(channel, np.uint8), size)
        floor = max(float(variance.mean()) if noise is None else noise, 1e-6)
        kept = 1 - floor / np.maximum(variance, floor)
        channels.append(cv2.convertScaleAbs(mean + kept * (channel - mean)))
    return np.asarray(cv2.merge(channels), np.uint8)


def window_variance(rgb: Pixels, size: int) -> float:
    """What `wiener` takes for noise, over all three colours."""
    return float(_local_moments(rgb, size)[1].mean())


def _local_moments(image: Pixels, size: int) -> tuple[Matrix, Matrix]:
    mean = np.asarray(cv2.boxFilter(image, cv2.CV_32F, (size, size)), np.float32)
    return mean, np.asarray(cv2.sqrBoxFilter(image, cv2.CV_32F, (size, size)) - mean * mean)
