"""Operations on images of object numbers."""

import cv2
import numpy as np
from numba import njit

from eosin.core.arrays import Indices, Labels, Mask, Matrix
from eosin.segment.staining import peaks


def keep(labels: Labels, wanted: Mask) -> Labels:
    """Only the objects whose number is true in `wanted`, numbered from 1."""
    wanted = wanted & (np.arange(len(wanted)) > 0)
    return np.asarray((np.cumsum(wanted) * wanted).astype(np.int32).take(labels))


def numbered(labels: Labels) -> tuple[Labels, Indices]:
    """A mask whose numbers are small enough to index a table by, and what each stands for."""
    if labels.min(initial=0) >= 0 and (highest := int(labels.max(initial=0))) <= labels.size:
        return np.require(labels, np.int32, ["C", "W"]), np.arange(highest + 1)
    numbers = np.union1d(labels[labels > 0], np.zeros(1, labels.dtype))
    return np.searchsorted(numbers, labels).astype(np.int32), numbers


def areas(labels: Labels) -> np.ndarray:
    """In pixels, by number; the first is the background's."""
    return np.bincount(labels.ravel(), minlength=1)


def means(labels: Labels, values: Matrix) -> Matrix:
    """Of the pixels' values, by number. A number that is not used gets 0."""
    return np.asarray(np.bincount(labels.ravel(), values.ravel()) / areas(labels).clip(1))


def components(mask: Mask) -> Labels:
    """Pixels are joined by their sides."""
    return np.asarray(cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[1], np.int32)


def sides_touched(labels: Labels) -> np.ndarray:
    """By number: how many of the image's four edges the object reaches."""
    edges = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
    return np.asarray(
        np.array([np.bincount(edge, minlength=labels.max() + 1) > 0 for edge in edges]).sum(0)
    )


def fill_holes(mask: Mask, most: float, most_at_edge: float = 0) -> Mask:
    """With the gaps of under `most` pixels, and smaller ones that one edge of the image closes."""
    gaps = components(~mask)
    limits = np.array([most, most_at_edge, 0, 0, 0])[sides_touched(gaps)]
    return np.asarray(mask | (areas(gaps) < limits).take(gaps))


def depth(mask: Mask) -> Matrix:
    """Each pixel's distance from the nearest one outside the mask."""
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5))


def nearest(cores: Labels) -> tuple[Labels, Matrix]:
    """For each pixel, the number of the nearest object and the distance to it."""
    outside = (cores == 0).astype(np.uint8)
    distance, pixel = cv2.distanceTransformWithLabels(
        outside, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    # OpenCV numbers the objects' pixels from 1, in reading order.
    owners = np.append(np.int32(0), cores[cores > 0])
    return owners[np.asarray(pixel, np.int32)], np.asarray(distance)


def resize_labels(labels: Labels, shape: tuple[int, ...]) -> Labels:
    """With smooth outlines: the nearest pixel's number would make steps, which add perimeter."""
    if labels.shape == shape:
        return labels
    resized, is_used = resample_labels(numbered(labels)[0], shape)
    return resized if is_used[1:].all() else keep(resized, is_used)


def resample_labels(labels: Labels, shape: tuple[int, ...]) -> tuple[Labels, Mask]:
    """The mask at another size with its numbers as they were, and which of them are left."""
    return _vote(np.require(labels, np.int32, ["C", "W"]), *map(_neighbours, labels.shape, shape))


def _neighbours(old: int, new: int) -> tuple[Indices, Matrix]:
    """For each new pixel along an axis: the three nearest old ones, and their weights."""
    place = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    near = np.rint(place).astype(np.int64) + np.arange(-1, 2)
    # Bilinear weights are too narrow: at twice the size the nearest pixel would always win.
    return near.clip(0, old - 1).astype(np.uint32), np.exp(-((near - place) ** 2))


@njit(cache=True, nogil=True)
def _vote(
    labels: Labels, down: tuple[Indices, Matrix], across: tuple[Indices, Matrix]
) -> tuple[Labels, Mask]:
    """Each new pixel takes the number with the most weight. Also gives the numbers that won."""
    (rows, row_weights), (columns, column_weights) = down, across
    result, votes = np.empty((len(rows), len(columns)), np.int32), np.zeros(labels.max() + 1)
    is_used, agreed = np.zeros(len(votes), np.bool_), np.empty(labels.shape[1], np.int32)
    for y in range(len(rows)):
        above, here, below = labels[rows[y, 0]], labels[rows[y, 1]], labels[rows[y, 2]]
        for x in range(len(agreed)):
            agreed[x] = here[x] if (above[x] == here[x]) & (here[x] == below[x]) else -1
        for x in range(len(columns)):
            winner = here[columns[x, 1]]
            if (
                not winner
                == agreed[columns[x, 0]]
                == agreed[columns[x, 1]]
                == agreed[columns[x, 2]]
            ):
                for v in range(3):
                    for u in range(3):
                        number = labels[rows[y, v], columns[x, u]]
                        votes[number] += row_weights[y, v] * column_weights[x, u]
                        if votes[number] > votes[winner]:
                            winner = number
                for v in range(3):
                    for u in range(3):
                        votes[labels[rows[y, v], columns[x, u]]] = 0
            result[y, x], is_used[winner] = winner, True
    return result, is_used


def tidy(labels: Labels, least: float, most: float = np.inf) -> Labels:
    """Each connected piece of `least` to `most` pixels as an object, numbered in reading order."""
    pieces = _pieces(np.ascontiguousarray(labels, np.int32))
    sizes = areas(pieces)
    return keep(pieces, (sizes >= least) & (sizes <= most))


@njit(cache=True, nogil=True)
def _pieces(labels: Labels) -> Labels:
    height, width = labels.shape
    pieces, count = np.zeros((height, width), np.int32), 0
    for row in range(height):
        for column in range(width):
            number = labels[row, column]
            if number <= 0 or pieces[row, column]:
                continue
            count += 1
            pieces[row, column], waiting = count, [(row, column)]
            while waiting:
                y, x = waiting.pop()
                for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    inside = 0 <= v < height and 0 <= u < width
                    if inside and labels[v, u] == number and not pieces[v, u]:
                        pieces[v, u] = count
                        waiting.append((v, u))
    return pieces


def split(mask: Mask, height: Matrix, apart: float) -> Labels:
    """Share the mask among the summits of `height` that are at least `apart` pixels from higher."""
    summits = np.zeros(mask.shape, bool)
    summits[peaks(np.where(mask, height, -np.inf), -np.inf, apart)] = True
    pieces = components(mask)
    basins = flood(-height, components(summits), mask)
    # A small piece beside a large one may have no summit of its own.
    return np.where(basins > 0, basins, (pieces + basins.max()) * mask)


def flood(ground: Matrix, markers: Labels, mask: Mask | None = None) -> Labels:
    """The watershed: each marker spreads over the lowest ground first."""
    from skimage.segmentation import watershed

    return np.asarray(watershed(ground, markers, mask=mask), np.int32)
