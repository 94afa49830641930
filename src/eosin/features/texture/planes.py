"""The 8-bit planes of an image, and ways to go over them in bounded memory."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, get_args

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from eosin.core.arrays import Matrix, Pixels
from eosin.core.checks import as_pixels, check_choice
from eosin.core.errors import EosinError
from eosin.stain.density import HE, optical_density, unmixing

Plane: TypeAlias = NDArray[np.uint8]
"""One channel: (row, column)."""
Window: TypeAlias = tuple[slice, slice]
Channel = Literal[
    "grey", "red", "green", "blue", "hue", "saturation", "value", "lightness", "lab-a", "lab-b",
    "haematoxylin", "eosin",
]  # fmt: skip

BLOCK_SIDE = 512
LEVELS = np.arange(256)
_SPACES = {
    name: (conversion, position)
    for conversion, names in [
        (None, ("red", "green", "blue")),
        (cv2.COLOR_RGB2HSV_FULL, ("hue", "saturation", "value")),
        (cv2.COLOR_RGB2Lab, ("lightness", "lab-a", "lab-b")),
    ]
    for position, name in enumerate(names)
}
# Hue is a circle. Cut at green, which H&E lacks, pink and red stay neighbours.
_GREEN_HUE = 85
_UNMIX = dict(zip(("haematoxylin", "eosin"), unmixing(HE), strict=True))


def channel(rgb: Pixels, name: Channel = "grey") -> Plane:
    """One channel of an RGB image, from 0 to 255.

    HSV and Lab are OpenCV's 8-bit forms, except that hue starts at green. A stain's plane is
    the light that it alone would let through, so more stain is darker.
    """
    rgb = as_pixels(rgb)
    check_choice("channel", name, get_args(Channel))
    plane = np.empty(rgb.shape[:2], np.uint8)
    for window, _ in blocks(plane):
        plane[window] = _convert(rgb[window], name)
    return plane


def _convert(rgb: Pixels, name: str) -> Any:
    if name == "grey":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    if name in _UNMIX:
        light = cv2.exp(cv2.transform(optical_density(rgb), -_UNMIX[name][None]))
        return cv2.convertScaleAbs(light, alpha=255)
    conversion, position = _SPACES[name]
    plane = cv2.extractChannel(cv2.cvtColor(rgb, conversion) if conversion else rgb, position)
    return plane - np.uint8(_GREEN_HUE) if name == "hue" else plane


def as_plane(image: ArrayLike) -> Plane:
    """Check an array that a caller passed. An RGB image is read as grey."""
    array = np.asarray(image)
    if array.ndim == 3:
        return channel(array)
    if array.dtype != np.uint8 or array.ndim != 2 or array.size == 0:
        raise EosinError(
            "Texture is measured on a uint8 array of shape (rows, columns) or (rows, columns, 3); "
            f"this one is {array.dtype} of shape {array.shape}. Convert it."
        )
    return np.ascontiguousarray(array)


def quantise(plane: Plane, levels: int) -> Plane:
    """Cut 0 to 255 into `levels` equal steps."""
    if levels == 256:
        return plane
    return np.asarray(cv2.LUT(plane, (LEVELS * levels // 256).astype(np.uint8)))


def blocks(plane: NDArray[Any], halo: int = 0, margin: int = 0) -> Iterator[tuple[Window, Window]]:
    """Cover all but a `margin` of the plane with blocks.

    Yields each block with up to `halo` pixels around it, and the block's place in that window.
    """

    def cuts(length: int) -> Iterator[tuple[slice, slice]]:
        for start in range(margin, length - margin, BLOCK_SIDE):
            first, stop = max(0, start - halo), min(start + BLOCK_SIDE, length - margin)
            yield slice(first, stop + halo), slice(start - first, stop - first)

    for rows, inner_rows in cuts(plane.shape[0]):
        for columns, inner_columns in cuts(plane.shape[1]):
            yield (rows, columns), (inner_rows, inner_columns)


def count_values(values: NDArray[Any], size: int = 256, mask: Plane | None = None) -> Matrix:
    """How often each of 0 to `size` - 1 occurs in a uint8 or uint16 plane."""
    counts = np.zeros(size)
    for window, _ in blocks(values):  # OpenCV's float32 counts are exact only for a block.
        chosen = None if mask is None else mask[window]
        counts += cv2.calcHist([values[window]], [0], chosen, [size], [0, size]).ravel()
    return counts


def magnitude(first: Any, second: Any) -> Matrix:
    """`cv2.magnitude` rounds by where the arrays lie in memory, so it is not repeatable."""
    squares = first * first
    squares += second * second
    return np.asarray(np.sqrt(squares, out=squares), np.float32)


def convolve(block: Matrix, down: Matrix, across: Matrix) -> Matrix:
    """A float32 block correlated with `outer(down, across)`, and mirrored at its edges."""
    return np.asarray(cv2.sepFilter2D(block, -1, across, down, borderType=cv2.BORDER_REFLECT))
