"""The size, shape and staining of every object in an image."""

from typing import Any

import cv2
import numpy as np
import pandas as pd
from numba import njit

from eosin.core.arrays import Indices, Labels, Matrix, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError
from eosin.core.units import check_mpp
from eosin.segment.labels import numbered
from eosin.stain.density import DENSITY, HE, unmixing

POSITION = ("label", "x", "y")
"""The object's number, and its centre in pixels, where the first pixel spans 0 to 1."""
MEASUREMENTS = (
    *("area_um2", "perimeter_um", "major_axis_um", "minor_axis_um", "eccentricity", "solidity"),
    *("compactness", "circularity", "orientation_deg"),
    *("haematoxylin_mean_od", "haematoxylin_sd_od", "eosin_mean_od", "eosin_sd_od"),
)
LUMEN = ("lumen_fraction", "lumen_circularity")
"""Glands have these too."""
LUMEN_DENSITY = 0.15
LEAST_LUMEN_UM2 = 50.0


def measure(labels: Labels, rgb: Pixels, mpp: float, kind: str = "nucleus") -> pd.DataFrame:
    """One row per object, in the order of their numbers: `POSITION`, then `MEASUREMENTS`.

    The axes are those of the ellipse with the same second moments, and the perimeter is Crofton's
    in four directions. Circularity is 4π area / perimeter², and compactness is the diameter of a
    disc of the same area over the major axis. Stains are unmixed with fixed vectors, so that
    objects can be compared between images.
    """
    rgb, labels = as_pixels(rgb), np.asarray(labels)
    check_mpp(mpp, "mpp")
    if labels.shape != rgb.shape[:2] or labels.dtype.kind not in "biu":
        raise EosinError(
            f"The mask is {labels.shape} of {labels.dtype}, and the image is {rgb.shape[:2]}. Give "
            "a mask of whole numbers, of the image's size."
        )
    labels, numbers = numbered(labels)
    present, table = _measure(labels, rgb, mpp)
    if kind == "gland":
        table |= _lumens(labels, rgb, mpp, present, table["area_um2"])
    return pd.DataFrame({"label": numbers[present], **table})


def _measure(labels: Labels, rgb: Pixels, mpp: float) -> tuple[Indices, dict[str, Any]]:
    # A writable copy only where needed: numba compiles again for each layout.
    sums, spans = _sums(labels, np.require(rgb, np.uint8, ["C", "W"]), DENSITY, unmixing(HE))
    present = np.flatnonzero(sums[:, 0])
    area = sums[present, 0]
    x, y, xx, yy, xy, crossings, h, hh, e, ee = sums[present, 1:].T / area
    # A pixel is a square, not a point, so that a line one pixel wide still has a width.
    xx, yy, xy = xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y
    spread = np.hypot((xx - yy) / 2, xy)
    major, minor = (4 * np.sqrt((xx + yy) / 2 + sign * spread) for sign in (1, -1))
    perimeter = crossings * area * np.pi / 8
    values = (
        *(x + 0.5, y + 0.5, area * mpp**2, perimeter * mpp, major * mpp, minor * mpp),
        np.sqrt(1 - (minor / major) ** 2),
        area / _hull_areas(labels, spans)[present],
        (2 * np.sqrt(area / np.pi) / major).clip(max=1),
        (4 * np.pi * area / perimeter**2).clip(max=1),
        np.degrees(np.arctan2(-2 * xy, xx - yy) / 2) % 180,
        *(h, np.sqrt((hh - h * h).clip(0)), e, np.sqrt((ee - e * e).clip(0))),
    )
    return present, dict(zip((*POSITION[1:], *MEASUREMENTS), values, strict=True))


def _lumens(
    labels: Labels, rgb: Pixels, mpp: float, present: Indices, area: Matrix
) -> dict[str, Matrix]:
    """The share of each gland that is clear, and the circularity of its largest clear space."""
    from skimage.measure import label

    green = cv2.GaussianBlur(np.ascontiguousarray(rgb[..., 1]), (0, 0), max(0.5, 1.5 / mpp))
    clear = np.where(green >= 256 * np.exp(-2 * LUMEN_DENSITY), labels, 0)
    spaces = label(clear, connectivity=1).astype(np.int32)
    owners = np.zeros(spaces.max(initial=0) + 1, np.int32)
    owners[spaces] = clear
    numbers, table = _measure(spaces, rgb, mpp)
    lumens = pd.DataFrame(table, owners[numbers]).sort_values("area_um2")
    by_gland = lumens[lumens["area_um2"] >= LEAST_LUMEN_UM2].groupby(level=0)
    fraction = by_gland["area_um2"].sum().reindex(present, fill_value=0).to_numpy() / area
    circularity = by_gland["circularity"].last().reindex(present).to_numpy()
    return dict(zip(LUMEN, (fraction, circularity), strict=True))


@njit(cache=True, nogil=True)
def _sums(labels: Labels, rgb: Pixels, density: Matrix, unmix: Matrix) -> tuple[Matrix, Indices]:
    """By number: the sums that `_measure` unpacks, and the first and last row."""
    height, width = labels.shape
    count = max(0, labels.max()) + 1 if labels.size else 1
    sums, spans = np.zeros((count, 11)), np.zeros((count, 2), np.int64)
    for y in range(height):
        for x in range(width):
            number = labels[y, x]
            if number <= 0:
                continue
            if not sums[number, 0]:
                spans[number, 0] = y
            spans[number, 1] = y
            crossings = 0.0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    inside = 0 <= y + dy < height and 0 <= x + dx < width
                    if not inside or labels[y + dy, x + dx] != number:
                        crossings += 0.5**0.5 if dx and dy else 1.0
            h = e = 0.0
            for channel in range(3):
                h += density[rgb[y, x, channel]] * unmix[0, channel]
                e += density[rgb[y, x, channel]] * unmix[1, channel]
            u, v = float(x), float(y)
            terms = (1.0, u, v, u * u, v * v, u * v, crossings, h, h * h, e, e * e)
            for term in range(11):
                sums[number, term] += terms[term]
    return sums, spans


@njit(cache=True, nogil=True)
def _hull_areas(labels: Labels, spans: Indices) -> Matrix:
    """The pixels whose centres lie in the convex hull of the middles of an object's pixel edges."""
    heights = spans[:, 1] - spans[:, 0] + 1
    starts = np.cumsum(heights) - heights
    # Each row's leftmost column, and its rightmost negated: both sides are then lower hulls.
    sides = np.full((2, heights.sum()), np.inf)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] > 0:
                row = starts[labels[y, x]] + y - spans[labels[y, x], 0]
                sides[0, row], sides[1, row] = min(sides[0, row], x), -x
    areas = heights.astype(np.float64)
    ys, xs = np.empty(2 * heights.max() + 1), np.empty(2 * heights.max() + 1)
    for number in range(1, len(spans)):
        height = heights[number]
        for side in range(2):
            ends, size = sides[side, starts[number] : starts[number] + height], 0
            for half in range(2 * height + 1):
                above, below = ends[max(half - 1, 0) // 2], ends[min(half // 2, height - 1)]
                v, u = (half - 1) / 2, min(above, below) - half % 2 / 2
                if u == np.inf:
                    continue
                while size > 1 and (xs[size - 1] - xs[size - 2]) * (v - ys[size - 2]) >= (
                    u - xs[size - 2]
                ) * (ys[size - 1] - ys[size - 2]):
                    size -= 1
                ys[size], xs[size], size = v, u, size + 1
            for edge in range(size - 1):
                slope = (xs[edge + 1] - xs[edge]) / (ys[edge + 1] - ys[edge])
                for row in range(int(np.ceil(ys[edge])), int(np.ceil(ys[edge + 1]))):
                    areas[number] -= np.ceil(xs[edge] + slope * (row - ys[edge]) - 1e-9)
    return areas
