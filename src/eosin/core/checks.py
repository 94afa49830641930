"""Checks of what callers pass to the plain array functions."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError, did_you_mean


def as_pixels(array: Any) -> Pixels:
    """Check an array that a caller passed as an image."""
    rgb = np.asarray(array)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.size == 0:
        raise EosinError(
            f"An image is a uint8 array of shape (rows, columns, 3); this one is {rgb.dtype} of "
            f"shape {rgb.shape}. Convert it, or use eosin.read_image."
        )
    return np.ascontiguousarray(rgb)


def check_range(option: str, value: object, low: float, high: float) -> None:
    """Refuse a value outside its limits. If the limits are whole numbers, so must it be."""
    whole = isinstance(low, int)
    if not (isinstance(value, Integral if whole else Real) and low <= float(value) <= high):
        kind = "a whole number" if whole else "a number"
        raise EosinError(f"'{option}' is {value!r}. Give {kind} from {low:g} to {high:g}.")


def check_window(option: str, side: int, most: int) -> None:
    """Refuse the side of a square that has no middle pixel."""
    check_range(option, side, 3, most)
    if side % 2 == 0:
        raise EosinError(f"'{option}' is {side}. Give an odd number.")


def check_choice(option: str, value: object, known: Collection[str]) -> None:
    if not isinstance(value, str) or value not in known:
        raise EosinError(f"'{option}' is {value!r}. {did_you_mean(str(value), known)}")
