"""Every conversion between microns and pixels, and its rounding."""

import math
from typing import TypeAlias

from eosin.core.errors import EosinError

Box: TypeAlias = tuple[int, int, int, int]
"""x, y, width, height in pixels. Half-open."""

MICRONS = {"nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "inch": 25_400.0, "m": 1e6}
MPP_RANGE = (0.05, 50.0)
PRINTERS_DPI = (600, 720, 1000, 1200, 1440, 2400)
"""Those that lie within `MPP_RANGE`."""
SAME_SCALE = 0.03
"""Scanners of one magnification differ by about this much. Resampling it would only blur."""
ASK_FOR_MPP = "Pass --mpp (a 20x scan is usually 0.5)."


def check_mpp(mpp: float | None, option: str = "--mpp") -> None:
    if mpp is not None and not MPP_RANGE[0] <= mpp <= MPP_RANGE[1]:
        raise EosinError(
            f"{option} is {mpp:g}. Give microns per pixel, from {MPP_RANGE[0]:g} to "
            f"{MPP_RANGE[1]:g} (a 20x scan is usually 0.5)."
        )


def check_typed_mpp(mpp: float | None) -> None:
    check_mpp(mpp)
    if mpp in (10, 20, 40):
        raise EosinError(
            f"--mpp is {mpp:g}, which looks like a magnification. Give microns per pixel: a "
            f"{mpp:g}x scan is usually {10 / mpp:g}. If you do mean {mpp:g}, give {mpp + 0.01:g}."
        )


def mpp_of(pixels_per_unit: float, unit: str) -> float | None:
    """Microns per pixel, from a resolution such as 50,800 per 'inch'."""
    return MICRONS[unit] / pixels_per_unit if pixels_per_unit > 0 else None


def dpi_of(mpp: float) -> float:
    return MICRONS["inch"] / mpp


def is_plausible(mpp: float) -> bool:
    """False for a scale that describes a screen or a printer, and not the tissue."""
    return MPP_RANGE[0] <= mpp <= MPP_RANGE[1] and not any(
        math.isclose(dpi_of(mpp), dpi, rel_tol=1e-3) for dpi in PRINTERS_DPI
    )


def square_mpp(across: float, down: float) -> float | None:
    """The scale of pixels that a file states, if it is plausible and they are square."""
    is_usable = is_plausible(across) and abs(down / across - 1) <= SAME_SCALE
    return (across + down) / 2 if is_usable else None


def zoom(mpp: float, target_mpp: float) -> float:
    """By how much to enlarge pixels of `mpp` to reach `target_mpp`. Near scales count as one."""
    return 1.0 if abs(mpp / target_mpp - 1) <= SAME_SCALE else mpp / target_mpp


def scaled(length: float, factor: float) -> int:
    """A length in pixels after enlarging. Never 0."""
    return max(1, round(length * factor))


def side_at_level0(size: int, size_mpp: float, slide_mpp: float) -> int:
    """The level-0 pixels that a tile of `size` pixels at `size_mpp` spans."""
    return scaled(size, 1 / zoom(slide_mpp, size_mpp))


def to_pixels(microns: float, mpp: float) -> int:
    return scaled(microns, 1 / mpp)


def to_mm2(square_pixels: float, mpp: float) -> float:
    return square_pixels * (mpp / MICRONS["mm"]) ** 2


def span_at_level(start: float, length: float, downsample: float, wanted: int) -> tuple[int, int]:
    """The start and length, in a level's pixels, of a span of level 0.

    A length within a pixel of `wanted` becomes it, so that a level of 4.008 needs no resampling.
    """
    exact = length / downsample
    is_near = abs(exact - wanted) < min(1, SAME_SCALE * wanted)
    return round(start / downsample), wanted if is_near else scaled(exact, 1)
