"""From objects to the maps that a network learns, and from its maps back to objects."""

import math

import cv2
import numpy as np
from numba import njit

from eosin.core.arrays import Indices, Labels, Mask, Matrix, Pixels
from eosin.segment.labels import areas, components, depth, nearest, tidy

DEEPEST = 10.0
"""Pixels. Depth stops here, so a large object has one summit whatever its shape."""
CROWDED = 7
"""Pixels. Two objects within a square of this side are close."""
HEAT_SIGMA = 3.0
NOISE = 8
"""Of 255 levels of depth. A dip this small is never a neck."""


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _extremes(labels: Labels, side: int) -> tuple[Matrix, Matrix]:
    """The lowest and the highest value in the square round each pixel."""
    values, square = labels.astype(np.float32), np.ones((side, side), np.uint8)
    return np.asarray(cv2.erode(values, square)), np.asarray(cv2.dilate(values, square))


def depths(labels: Labels) -> Pixels:
    """From near 0 at an object's outline to 255 at its deepest. The image's edge is no outline."""
    lowest, highest = _extremes(labels, 3)
    distance = (depth((lowest == highest) & (labels > 0)) + 0.5).clip(max=DEEPEST)
    deepest = np.full(labels.max() + 1, 0.5, np.float32)
    np.maximum.at(deepest, labels.ravel(), distance.ravel())
    return np.asarray(np.rint(255 * distance / deepest[labels]) * (labels > 0), np.uint8)


def crowding(labels: Labels) -> Pixels:
    """255 where two objects are close."""
    lowest = _extremes(np.where(labels > 0, labels, labels.max() + 1), CROWDED)[0]
    return np.asarray(255 * (lowest < _extremes(labels, CROWDED)[1]), np.uint8)


def heat(centres: Matrix, shape: tuple[int, ...]) -> tuple[Pixels, Labels]:
    """A bell up to 255 on each (x, y), and the number of the centre that each bell belongs to."""
    dots = np.zeros(shape, np.int32)
    if not len(centres):
        return dots.astype(np.uint8), dots
    rows, columns = centres[:, ::-1].astype(int).clip(0, np.subtract(shape, 1)).T
    dots[rows, columns] = 1 + np.arange(len(centres))
    owners, distance = nearest(dots)
    bells = 255 * np.exp(-0.5 * (distance / HEAT_SIGMA) ** 2)
    return np.rint(bells).astype(np.uint8), owners * (distance <= 1.5 * HEAT_SIGMA)


def summits(maps: Matrix, threshold: float, apart: int) -> tuple[Matrix, Matrix]:
    """The first map's peaks as (x, y), and at each its probability and the other maps' values."""
    # Smoothing parts the equal neighbours that 8 bits leave.
    height = cv2.GaussianBlur(np.ascontiguousarray(maps[0]), (5, 5), 0.8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * apart + 1,) * 2)
    is_peak = (height >= cv2.dilate(height, disc)) & (height > logit(threshold))
    centres = cv2.connectedComponentsWithStats(is_peak.view(np.uint8))[3][1:]
    columns, rows = centres.astype(int).T
    values = maps[:, rows, columns].T.astype(float)
    values[:, 0] = 1 / (1 + np.exp(-height[rows, columns]))
    return np.column_stack([columns, rows]) + 0.5, values


def pieces_of(classes: Labels, sliver: float) -> Labels:
    """Each connected piece of a class, once those under `sliver` pixels have joined a neighbour."""
    pieces, whole = tidy(classes, 0), components(classes > 0)
    is_large = (areas(pieces) >= sliver)[pieces] & (pieces > 0)
    if is_large.any():
        near = nearest(classes * is_large)[0]
        classes = np.where(np.isin(whole, whole[is_large]), near, classes)
    return tidy(classes, 0)


def basins(mask: Mask, depth_logits: Matrix, neck: float) -> Labels:
    """Share the mask among the summits of depth that a neck parts: a watershed that merges.

    A neck is less deep than the share `neck` of the lower summit. One threshold for all would
    break up large pale objects, or else join small ones.
    """
    pixels = np.flatnonzero(mask)
    levels = (255 / (1 + np.exp(-depth_logits.ravel()[pixels]))).astype(np.uint8)
    order = np.argsort(~levels, kind="stable")
    return _flood(pixels[order], levels[order], len(mask), mask.shape[1], neck)


@njit(cache=True, nogil=True)
def _flood(pixels: Indices, levels: Pixels, height: int, width: int, neck: float) -> Labels:
    """Deepest first, each pixel joins the basin of its deepest neighbour, or starts one."""
    turns = np.zeros((height, width), np.int32)
    # By turn, from 1. A basin is known by the turn of its summit.
    basin = np.arange(len(pixels) + 1, dtype=np.int32)

    def summit(turn: int) -> int:
        while basin[turn] != turn:
            basin[turn] = basin[basin[turn]]
            turn = basin[turn]
        return turn

    for turn in range(1, len(basin)):
        y, x = divmod(pixels[turn - 1], width)
        own = deepest = turn
        for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
            if 0 <= v < height and 0 <= u < width and turns[v, u]:
                other = summit(turns[v, u])
                lower, higher = max(own, other), min(own, other)
                if own == turn or levels[turn - 1] + NOISE >= neck * levels[lower - 1]:
                    basin[lower], own = higher, higher
                elif turns[v, u] < deepest:
                    own = other
                deepest = min(deepest, turns[v, u])
        basin[turn], turns[y, x] = own, turn
    numbers = np.cumsum(basin == np.arange(len(basin))) - 1
    for turn in range(1, len(basin)):
        y, x = divmod(pixels[turn - 1], width)
        turns[y, x] = numbers[summit(turn)]
    return turns


@njit(cache=True, nogil=True)
def mean_maps(labels: Labels, maps: Matrix) -> Matrix:
    """(objects, maps): the mean probability by the first map, and the means of the others."""
    sums, sizes = np.zeros((labels.max() + 1, len(maps))), np.zeros((labels.max() + 1, 1))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            number = labels[y, x]
            if number:
                sizes[number, 0] += 1
                sums[number, 0] += 1 / (1 + np.exp(-maps[0, y, x]))
                for plane in range(1, len(maps)):
                    sums[number, plane] += maps[plane, y, x]
    means: Matrix = sums[1:] / np.maximum(sizes[1:], 1)
    return means
