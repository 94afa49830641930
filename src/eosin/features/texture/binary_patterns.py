"""Local binary patterns: which points on a circle round a pixel are at least as bright as it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias, get_args

import cv2
import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosin.core.arrays import Matrix
from eosin.core.checks import check_choice, check_range
from eosin.features.texture.planes import Plane, as_plane, count_values
from eosin.features.texture.step import Texture
from eosin.features.texture.summaries import shares

Labels: TypeAlias = NDArray[np.unsignedinteger[Any]]
Labelling = Literal["default", "uniform", "nri_uniform"]
Summary = Literal["uniform", "nri_uniform", "fourier"]

STRIP_PIXELS = 65_536
ROUNDING = 1e-9
"""Interpolating between equal pixels is out by less than this."""


def local_binary_pattern(
    image: ArrayLike, points: int = 8, radius: float = 1.0, method: Labelling = "uniform"
) -> Labels:
    """(rows, columns): each pixel's label, equal to `skimage.feature.local_binary_pattern`'s."""
    _check(points, radius, method, Labelling)
    return _label(as_plane(image), points, radius, method, margin=0)[0]


def lbp(
    image: ArrayLike, points: int = 8, radius: float = 1.0, method: Summary = "uniform"
) -> Matrix:
    """The share of each label among the pixels whose circle lies within the plane.

    'uniform' gives `points` + 2 shares (Ojala, Pietikäinen and Mäenpää 2002), and 'nri_uniform'
    tells their rotations apart. 'fourier' gives the magnitudes of the Fourier transform over those
    rotations (Ahonen, Matas, He and Pietikäinen 2009), then the three labels that have none.
    """
    _check(points, radius, method, Summary)
    uniform = method == "uniform"
    labels, _ = _label(
        as_plane(image), points, radius, "uniform" if uniform else "nri_uniform", math.ceil(radius)
    )
    share = shares(count_values(labels, points + 2 if uniform else points * (points - 1) + 3))
    if method != "fourier":
        return share
    spectra = np.abs(np.fft.rfft(share[1:-2].reshape(points - 1, points)))
    return np.concatenate([spectra.ravel(), share[[0, -2, -1]]])


def completed_lbp(image: ArrayLike, points: int = 8, radius: float = 1.0) -> Matrix:
    """(points + 2, points + 2, 2): joint shares of sign, magnitude and centre.

    After Guo, Zhang and Zhang (2010). The magnitude pattern marks differences of at least the
    plane's mean difference, and the centre is 1 for a pixel at least as bright as its mean.
    """
    _check(points, radius)
    plane, margin, size = as_plane(image), math.ceil(radius), points + 2
    signs, mean = _label(plane, points, radius, "uniform", margin, -ROUNDING)
    least = max(mean - ROUNDING, ROUNDING)
    magnitudes, _ = _label(plane, points, radius, "uniform", margin, least, absolute=True)
    joint = np.multiply(signs, size, dtype=np.uint16)
    joint += magnitudes
    joint *= 2
    joint += plane[margin:-margin, margin:-margin] >= math.ceil(cv2.mean(plane)[0] - ROUNDING)
    return shares(count_values(joint, 2 * size * size)).reshape(size, size, 2)


def _check(points: int, radius: float, method: str = "uniform", methods: Any = Summary) -> None:
    check_range("points", points, 4, 24)
    check_range("radius", radius, 1.0, 64.0)
    check_choice("method", method, get_args(methods))


@cache
def _circle(points: int, radius: float) -> Matrix:
    """(points, 2): steps down and across, rounded as scikit-image rounds them."""
    angles = 2 * np.pi * np.arange(points) / points
    return np.column_stack([-radius * np.sin(angles), radius * np.cos(angles)]).round(5)


def _label(
    plane: Plane,
    points: int,
    radius: float,
    method: Labelling,
    margin: int,
    least: float = 0.0,
    absolute: bool = False,
) -> tuple[Labels, float]:
    """The labels of all but a `margin` of the plane, and the mean absolute difference there."""
    height, width = (max(0, side - 2 * margin) for side in plane.shape)
    kind = {"default": np.uint32, "uniform": np.uint8, "nri_uniform": np.uint16}[method]
    labels = np.empty((height, width), kind)
    if not labels.size:
        return labels, math.nan
    pad, rows = math.ceil(radius) + 1, max(8, STRIP_PIXELS // width)
    padded = cv2.copyMakeBorder(plane, pad, pad, pad, pad, cv2.BORDER_CONSTANT)
    circle, total = _circle(points, radius), np.zeros(width)
    for top in range(0, height, rows):
        codes = np.zeros((min(rows, height - top), width), np.uint32)
        strip = padded[margin + top : margin + top + len(codes) + 2 * pad].astype(np.float64)
        _compare(strip, pad, margin + top, margin, circle, least, absolute, codes, total)
        labels[top : top + rows] = codes if method == "default" else _uniform(codes, points, method)
    return labels, total.sum() / (points * labels.size)


@numba.njit(cache=True, nogil=True)
def _compare(
    strip: Matrix,
    pad: int,
    top: int,
    left: int,
    circle: Matrix,
    least: float,
    absolute: bool,
    codes: Labels,
    total: Matrix,
) -> None:
    """Set a bit of `codes` for each point that differs from the centre by `least` or more.

    Ties hang on rounding, so the arithmetic is scikit-image's, from the place in the whole plane.
    """
    height, width = codes.shape
    rightward = np.empty(width)
    for point in range(len(circle)):
        down, across = circle[point, 0], circle[point, 1]
        rise, shift, bit = math.floor(down), math.floor(across), np.uint32(1 << point)
        for x in range(width):
            rightward[x] = (left + x + across) - (left + x + shift)
        for y in range(height):
            downward = (top + y + down) - (top + y + rise)
            upper = strip[pad + y + rise, pad + left + shift :]
            lower = strip[pad + y + rise + 1, pad + left + shift :]
            centre, code = strip[pad + y, pad + left :], codes[y]
            for x in range(width):
                above = (1 - rightward[x]) * upper[x] + rightward[x] * upper[x + 1]
                below = (1 - rightward[x]) * lower[x] + rightward[x] * lower[x + 1]
                difference = (1 - downward) * above + downward * below - centre[x]
                total[x] += abs(difference)
                code[x] |= bit * ((abs(difference) if absolute else difference) >= least)


def _uniform(codes: Labels, points: int, method: Labelling) -> Labels:
    """A pattern is uniform if its ones make a single arc."""
    ones = np.bitwise_count(codes)
    starts = codes & ~((codes << 1) | (codes >> (points - 1)))
    several = (starts & (starts - 1)) > 0
    if method == "uniform":
        return np.asarray(np.maximum(ones, several * np.uint8(points + 1)))
    turn = (points - np.bitwise_count(starts - 1)) * (starts > 1)
    labels = ((ones.astype(np.uint16) - 1) * points + turn + 1) * (ones > 0)
    return np.asarray(np.maximum(labels, several * np.uint16(points * (points - 1) + 2)))


@dataclass(frozen=True, kw_only=True)
class Circles(Texture):
    points: int = 8
    radii: tuple[float, ...] = (1.0,)

    def check(self) -> None:
        for radius in self.radii:
            _check(self.points, radius)

    def arcs(self) -> list[str]:
        return [*(f"{ones}of{self.points}" for ones in range(self.points + 1)), "irregular"]

    def at_each_radius(self, names: list[str]) -> list[str]:
        return [f"{radius:g}px_{name}" for radius in self.radii for name in names]


@dataclass(frozen=True, kw_only=True)
class LBP(Circles):
    radii: tuple[float, ...] = (1.0, 2.0, 3.0)
    method: Summary = "uniform"

    def measures(self) -> list[str]:
        names = none, *turning, every, irregular = self.arcs()
        if self.method == "nri_uniform":
            turns = [f"{arc}_turn{turn}" for arc in turning for turn in range(self.points)]
            names = [none, *turns, every, irregular]
        elif self.method == "fourier":
            waves = [f"{arc}_harmonic{k}" for arc in turning for k in range(self.points // 2 + 1)]
            names = [*waves, none, every, irregular]
        return self.at_each_radius(names)

    def measure(self, plane: Plane) -> Matrix:
        return np.array([lbp(plane, self.points, radius, self.method) for radius in self.radii])


@dataclass(frozen=True, kw_only=True)
class CompletedLBP(Circles):
    joint: bool = False
    """Keep the whole joint histogram. Otherwise sign and magnitude are each split by the centre."""

    def measures(self) -> list[str]:
        signs, sizes = ([f"{part}_{arc}" for arc in self.arcs()] for part in ("sign", "magnitude"))
        names = [f"{sign}_{size}" for sign in signs for size in sizes]
        names = names if self.joint else signs + sizes
        return self.at_each_radius([f"{name}_{c}" for name in names for c in ("dark", "bright")])

    def measure(self, plane: Plane) -> Matrix:
        joint = np.array([completed_lbp(plane, self.points, radius) for radius in self.radii])
        return joint if self.joint else np.hstack([joint.sum(axis=2), joint.sum(axis=1)])
