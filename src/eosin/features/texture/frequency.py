"""Local spectra: the magnitudes of Gabor filters, and local phase quantisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from eosin.core.arrays import Matrix
from eosin.core.checks import check_range, check_window
from eosin.features.texture.planes import Plane, as_plane, blocks, convolve, magnitude
from eosin.features.texture.step import Texture
from eosin.features.texture.summaries import magnitude_sums, mean_and_sd, shares

WAVELENGTHS = (3.0, 6.0, 12.0, 24.0)
SIGMA_PER_WAVELENGTH = 3 * math.sqrt(math.log(2) / 2) / math.pi
"""For a bandwidth of one octave."""
NEIGHBOUR_CORRELATION = 0.9
ROUNDING = 1e-4
"""Per pixel of the window: a coefficient below this is a 0 that float32 has rounded."""


def gabor(
    image: ArrayLike, wavelengths: Sequence[float] = WAVELENGTHS, orientations: int = 6
) -> Matrix:
    """(wavelengths, orientations, 2): the mean and standard deviation of each filter's magnitude.

    The filters are those of `skimage.filters.gabor`, at frequency 1 / wavelength in pixels and at
    equal steps of angle from 0. A wavelength longer than the plane's shorter side is NaN.
    """
    _check_gabor(wavelengths, orientations)
    plane = as_plane(image)
    sums = np.zeros((len(wavelengths), orientations, 3))
    for wavelength, totals in zip(wavelengths, sums, strict=True):
        if wavelength > min(plane.shape):
            continue
        for window, inner in blocks(plane, math.ceil(3 * SIGMA_PER_WAVELENGTH * wavelength)):
            block = plane[window].astype(np.float32)
            for turn in range(orientations // 2 + 1):
                waves = _waves(block, *_gabor_factors(wavelength, math.pi * turn / orientations))
                for number, parts in zip((turn, -turn), waves, strict=False):
                    totals[number] += magnitude_sums(magnitude(*parts)[inner])
    return mean_and_sd(sums)


def _check_gabor(wavelengths: Sequence[float], orientations: int) -> None:
    for wavelength in wavelengths:
        check_range("wavelengths", wavelength, 2.0, 128.0)
    check_range("orientations", orientations, 1, 36)


@cache
def _gabor_factors(wavelength: float, angle: float) -> tuple[Matrix, Matrix]:
    """A round Gabor filter is the product of a wave down and a wave across."""
    sigma, heading = SIGMA_PER_WAVELENGTH * wavelength, (math.sin(angle), math.cos(angle))
    reach = math.ceil(3 * sigma * max(heading))
    places = np.arange(-reach, reach + 1)
    envelope = np.exp(-0.5 * (places / sigma) ** 2) / (math.sqrt(2 * math.pi) * sigma)
    down, across = (_wave(envelope, round(part, 12) / wavelength) for part in heading)
    return down, across


def _wave(envelope: Matrix, frequency: float) -> Matrix:
    """Rows of cosine and sine under an envelope. At frequency 0 there is no sine."""
    phase = 2 * np.pi * frequency * (np.arange(len(envelope)) - len(envelope) // 2)
    return np.asarray(envelope * [np.cos(phase), np.sin(phase)], np.float32)[: 1 + (frequency > 0)]


def _waves(block: Matrix, down: Matrix, across: Matrix) -> list[tuple[Matrix, Matrix]]:
    """The real and imaginary response to a wave and, if it is slanted, to its mirror image."""
    products = [convolve(block, first, second) for first in down for second in across]
    if len(products) == 2:
        return [(products[0], products[1])]
    cos_cos, cos_sin, sin_cos, sin_sin = products
    return [(cos_cos - sin_sin, cos_sin + sin_cos), (cos_cos + sin_sin, cos_sin - sin_cos)]


def lpq(image: ArrayLike, window: int = 7, *, whiten: bool = True) -> Matrix:
    """(256,): the share of each local phase code (Ojansivu and Heikkilä 2008).

    From the lowest, the bits say whether the real and imaginary parts are positive, for the
    longest waves in a `window` that run across, down, down to the right and up to the right.
    `whiten` first decorrelates the parts, by the symmetric transform, which is unique.
    """
    _check_window(window)
    plane, counts = as_plane(image), np.zeros(256)
    for place, inner in blocks(plane, window // 2, margin=window // 2):
        parts = np.array([part[inner] for part in _spectrum(plane[place], window)]).reshape(8, -1)
        positive = (_whitening(window) @ parts if whiten else parts) > ROUNDING * window**2
        codes = sum(bits.view(np.uint8) << bit for bit, bits in enumerate(positive))
        counts += np.bincount(codes, minlength=256)
    return shares(counts)


def _check_window(window: int) -> None:
    check_window("window", window, 31)


def _spectrum(plane: Plane, window: int) -> list[Matrix]:
    block = plane.astype(np.float32)
    still, wave = (_wave(np.ones(window), frequency) for frequency in (0, 1 / window))
    pairs = ((still, wave), (wave, still), (wave, wave))
    return [part for pair in pairs for parts in _waves(block, *pair) for part in parts]


@cache
def _whitening(window: int) -> Matrix:
    """(8, 8), for pixels whose correlation falls exponentially with distance."""
    impulse = np.pad(np.ones((1, 1), np.uint8), window // 2)
    filters = np.reshape(_spectrum(impulse, window), (8, -1)).astype(float)
    places = np.argwhere(np.ones((window, window)))
    correlation = NEIGHBOUR_CORRELATION ** np.linalg.norm(places[:, None] - places, axis=2)
    variances, axes = np.linalg.eigh(filters @ correlation @ filters.T)
    return np.asarray(axes * np.sqrt(variances.min() / variances) @ axes.T, np.float32)


@dataclass(frozen=True, kw_only=True)
class Gabor(Texture):
    wavelengths: tuple[float, ...] = WAVELENGTHS
    """In pixels."""
    orientations: int = 6
    ranked: bool = True
    """Order the orientations from strongest to weakest, since tissue has no up."""

    def check(self) -> None:
        _check_gabor(self.wavelengths, self.orientations)

    def measures(self) -> list[str]:
        turns = [
            f"rank{turn + 1}" if self.ranked else f"{180 * turn / self.orientations:.0f}deg"
            for turn in range(self.orientations)
        ]
        return [f"{w:g}px_{t}_{s}" for w in self.wavelengths for t in turns for s in ("mean", "sd")]

    def measure(self, plane: Plane) -> Matrix:
        values = gabor(plane, self.wavelengths, self.orientations)
        return -np.sort(-values, axis=1) if self.ranked else values


@dataclass(frozen=True, kw_only=True)
class LPQ(Texture):
    window: int = 7
    whiten: bool = True

    def check(self) -> None:
        _check_window(self.window)

    def measures(self) -> list[str]:
        return [f"{self.window}px_phases_{code:08b}" for code in range(256)]

    def measure(self, plane: Plane) -> Matrix:
        return lpq(plane, self.window, whiten=self.whiten)
