"""Estimating an image's own haematoxylin and eosin from a sample of its pixels."""

from collections.abc import Callable
from dataclasses import replace

import numba
import numpy as np

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import as_pixels, check_choice
from eosin.stain.density import HE, unit
from eosin.stain.glass import FEWEST, Sample, inspect

TRANSPARENT = 0.15
ENOUGH_DENSE = 4000
"""With fewer pixels that are not transparent, their extremes depend on the sample."""
NARROWEST = np.radians(4)
"""Stains closer than this would turn noise into colour when they are unmixed."""
SPARSITY = 0.1
FACTORISED_PIXELS = 2048
ROUNDS = 100


def percentile(values: Matrix, share: float) -> Matrix:
    """Along the last axis, by nearest rank: many times faster than numpy's on small arrays."""
    rank = round(share * (values.shape[-1] - 1))
    return np.partition(values, rank)[..., rank]


def _dense(sample: Sample) -> Pixels:
    """The pixels that are not transparent in any colour."""
    lightest = (sample.light * np.exp(-TRANSPARENT) - 1).astype(np.uint8)
    return sample.pixels.compress((sample.pixels <= lightest[:, None]).all(0), 1)


def macenko(sample: Sample) -> Matrix:
    """The extreme directions in the plane of the two main components (Macenko et al., 2009)."""
    dense = _dense(sample)
    if dense.shape[1] < ENOUGH_DENSE and (closer := sample.closer()) is not sample:
        dense = _dense(closer)
    is_faded = dense.shape[1] < FEWEST
    density = sample.density().clip(0) if is_faded else replace(sample, pixels=dense).density()
    mean = density.mean(1)
    centred = density - mean[:, None]
    plane = np.linalg.eigh(np.vecdot(centred[:, None], centred))[1][:, :0:-1].T
    # Angles are counted from the mean colour, so that they do not wrap around.
    x, y = plane @ mean
    plane = unit([[x, y], [-y, x]]) @ plane if x or y else plane
    along, across = plane.astype(np.float32) @ density
    slopes = across / np.maximum(along, np.float32(1e-6))
    ends = np.arctan([percentile(slopes, 0.01), percentile(slopes, 0.99)])
    return _in_order(np.column_stack([np.cos(ends), np.sin(ends)]) @ plane)


def vahadane(sample: Sample) -> Matrix:
    """Sparse non-negative factorisation into stains and amounts (Vahadane et al., 2016)."""
    few = sample.density()[:, :: 1 + len(sample) // FACTORISED_PIXELS]
    return _in_order(_factorise(np.ascontiguousarray(few.clip(0)), HE.astype(np.float32)))


def _in_order(stains: Matrix) -> Matrix:
    """Haematoxylin, which absorbs more red, first. The usual pair if these are not two stains."""
    stains = unit(stains)
    if not abs(stains[0] @ stains[1]) < np.cos(NARROWEST):
        return HE
    return stains if stains[0, 0] > stains[1, 0] else stains[::-1]


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _factorise(density: Matrix, stains: Matrix) -> Matrix:
    """Minimise |density - stains' amounts|² / 2 + SPARSITY |amounts|, by each in turn."""
    zero, one, penalty = np.float32(0), np.float32(1), np.float32(SPARSITY)
    for _ in range(ROUNDS):
        hr, hg, hb = stains[0]
        er, eg, eb = stains[1]
        overlap = hr * er + hg * eg + hb * eb
        if overlap > np.cos(NARROWEST):
            break
        inverse = one / (one - overlap * overlap)
        shared = h_red = h_green = h_blue = e_red = e_green = e_blue = zero
        for index in range(density.shape[1]):
            red, green, blue = density[0, index], density[1, index], density[2, index]
            # With two stains the lasso has a closed form.
            h_alone = hr * red + hg * green + hb * blue - penalty
            e_alone = er * red + eg * green + eb * blue - penalty
            h = max(zero, min((h_alone - overlap * e_alone) * inverse, h_alone))
            e = max(zero, min((e_alone - overlap * h_alone) * inverse, e_alone))
            shared += h * e
            h_red, h_green, h_blue = h_red + h * red, h_green + h * green, h_blue + h * blue
            e_red, e_green, e_blue = e_red + e * red, e_green + e * green, e_blue + e * blue
        _point(stains[0], h_red - shared * er, h_green - shared * eg, h_blue - shared * eb)
        hr, hg, hb = stains[0]
        _point(stains[1], e_red - shared * hr, e_green - shared * hg, e_blue - shared * hb)
    return stains


@numba.njit(cache=True, nogil=True)
def _point(stain: Matrix, red: float, green: float, blue: float) -> None:
    """Turn a stain to the nearest non-negative direction, if there is one."""
    red, green, blue = max(red, 0), max(green, 0), max(blue, 0)
    length = np.sqrt(red * red + green * green + blue * blue)
    if length > 0:
        stain[0], stain[1], stain[2] = red / length, green / length, blue / length


ESTIMATORS: dict[str, Callable[[Sample], Matrix]] = {
    "macenko": macenko,
    "vahadane": vahadane,
    "ruifrok": lambda sample: HE,
}


def estimate_stains(rgb: Pixels, method: str = "macenko") -> Matrix:
    """This image's haematoxylin and eosin as (stain, RGB), to pass to `separate`.

    An image that does not show two stains gets the usual pair, `HE`.
    """
    check_choice("method", method, ESTIMATORS)
    sample, flags = inspect(as_pixels(rgb))
    return HE if flags else ESTIMATORS[method](sample)
