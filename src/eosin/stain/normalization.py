"""Stain normalisation that does no harm.

Every method measures a profile of the stained pixels, and maps it to the target's. What keeps that
safe is here, once: odd images pass through, and glass is neither measured nor changed.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import as_pixels, check_choice
from eosin.core.errors import EosinError
from eosin.stain import hsd, quantile, reinhard, unmixed
from eosin.stain.glass import SIDE, USUAL_GLASS, Sample, illumination, inspect, restore_glass
from eosin.stain.vectors import macenko, vahadane

REFERENCE = np.array([[0.5626, 0.7201, 0.4062, 1.9705], [0.2159, 0.8012, 0.5581, 1.0308]])
"""The customary target of Macenko's method: each stain's direction, and its 99th percentile."""


class Method(NamedTuple):
    measure: Callable[[Sample], Matrix]
    transfer: Callable[[Pixels, Matrix, Matrix, Matrix], Pixels]
    """From an image, its profile, the target's, and the image's illumination."""
    side: int = SIDE // 2
    """Of the sample's grid. Means need fewer pixels than extremes."""


METHODS = {
    "macenko": Method(partial(unmixed.measure_strength, macenko), unmixed.remix, SIDE),
    "vahadane": Method(partial(unmixed.measure_strength, vahadane), unmixed.remix),
    "khan": Method(unmixed.measure_khan, unmixed.remix),
    "reinhard": Method(reinhard.measure_moments, reinhard.match_moments),
    "quantile": Method(quantile.measure_quantiles, quantile.match_quantiles),
    "hsd": Method(hsd.measure_hsd, hsd.match_hsd),
}


@dataclass(frozen=True, eq=False)
class Staining:
    """How an image or a slide is stained, in one method's terms."""

    method: str
    profile: Matrix
    """Empty if there are flags."""
    glass: Pixels
    flags: tuple[str, ...] = ()
    """Why it cannot be measured."""


def _find(method: str) -> Method:
    check_choice("method", method, METHODS)
    return METHODS[method]


def measure(rgb: Pixels, method: str = "macenko") -> Staining:
    """How a (row, column, RGB) uint8 image is stained, or the flag that says why it cannot tell."""
    sample, flags = inspect(as_pixels(rgb), _find(method).side)
    profile = np.empty(0) if flags else METHODS[method].measure(sample)
    return Staining(method, profile, sample.glass, flags)


def transfer(rgb: Pixels, source: Staining, target: Matrix) -> Pixels:
    """A copy of an image that is stained as `source`, restained to the profile `target`."""
    rgb = as_pixels(rgb)
    if source.flags:
        return rgb.copy()
    light = illumination(source.glass)
    restained = METHODS[source.method].transfer(rgb, source.profile, target, light)
    restore_glass(rgb.ravel(), restained.ravel(), source.glass)
    return restained


def target_profile(target: Pixels | Staining | None, method: str) -> Matrix:
    """What `transfer` aims at: the profile of an image, or else of the fixed reference."""
    if target is None:
        return _default_profile(method)
    staining = target if isinstance(target, Staining) else measure(target, method)
    if staining.method != method:
        raise EosinError(
            f"The target was measured for '{staining.method}'. Measure for '{method}'."
        )
    if staining.flags:
        raise EosinError(
            f"The target is flagged '{staining.flags[0]}'. Choose an image of well-stained tissue."
        )
    return staining.profile


def typical_profile(images: Iterable[Pixels], method: str) -> Matrix:
    """The median profile of the images that have one, or else the fixed reference."""
    profiles = [own.profile for rgb in images if not (own := measure(rgb, method)).flags]
    return np.asarray(np.median(profiles, axis=0)) if profiles else _default_profile(method)


@cache
def _default_profile(method: str) -> Matrix:
    """That of ideal tissue in the reference stains, so that all methods aim at one look."""
    if method == "macenko":
        return REFERENCE
    # Weibull quantiles, which are 1 at the 99th percentile.
    tail = np.log1p(-(np.arange(64) + 0.5) / 64) / np.log(0.01)
    amounts = np.reshape(np.meshgrid(tail**0.85, tail**0.6), (2, -1)) * REFERENCE[:, 3:]
    pixels = (USUAL_GLASS * np.exp(-REFERENCE[:, :3].T @ amounts)).astype(np.uint8)
    return _find(method).measure(Sample(pixels, 1, np.full(3, USUAL_GLASS, np.uint8)))


def normalize(
    rgb: Pixels, method: str = "macenko", target: Pixels | Staining | None = None
) -> Pixels:
    """A copy of a (row, column, RGB) uint8 image, stained like `target`.

    `target` is an image, or to save time what `measure` made of one; without it, a fixed reference.
    Glass keeps its colour. An image that is blank, black, grey, tiny or of one stain comes back
    unchanged, and `measure(rgb).flags` says why.
    """
    source = measure(rgb, method)
    return transfer(rgb, source, target_profile(target, method))
