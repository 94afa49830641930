"""The arithmetic between an R-CNN's networks, as torchvision does it, without torch.

Boxes are (boxes, 4): left, top, right and bottom, in pixels.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numba import njit

from eosin.core.arrays import Indices, Labels, Mask, Matrix

MOST_GROWTH = np.log(1000 / 16)
LEAST_SHOWN = 0.5
"""An outline is dropped if surer ones cover more than this share of it."""


def anchor_boxes(sizes: Sequence[float], ratios: Sequence[float]) -> Matrix:
    """Centred on 0: every size of the first ratio of height to width, then of the next."""
    tall = np.sqrt(np.array(ratios, np.float32))[:, None]
    half = np.stack([1 / tall, tall], axis=2) * np.array(sizes, np.float32)[:, None] / 2
    return np.concatenate([-half, half], axis=2).reshape(-1, 4).round()


def corrected(boxes: Matrix, changes: Matrix, shape: tuple[int, ...]) -> Matrix:
    """Moved by shares of their sides and grown by logarithms, then cut at the image's edges."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres = boxes[:, :2] + sides * (0.5 + changes[:, :2])
    half = sides * np.exp(np.minimum(changes[:, 2:], MOST_GROWTH)) / 2
    return np.hstack([centres - half, centres + half]).clip(0, shape[1::-1] * 2).astype(np.float32)


def is_sized(boxes: Matrix, least: float) -> Mask:
    return np.asarray((boxes[:, 2:] - boxes[:, :2] >= least).all(axis=1))


def suppress(boxes: Matrix, scores: Matrix, groups: Indices, overlap: float) -> Indices:
    """The rows, surest first, that have no IoU above `overlap` with a surer one of their group."""
    order = np.argsort(-scores, kind="stable")
    if not len(order):
        return order
    boxes = boxes[order].astype(np.float64)
    # Boxes that overlap so far have corners within a share of their sides, so few pairs are tried.
    reach = (boxes[:, 2:] - boxes[:, :2]) * (1 / overlap - 1) + 1
    band = np.median(reach[:, 1])
    keys = boxes[:, 1] // band * (length := boxes[:, 2].max() + 1) + boxes[:, 0]
    lows, highs = (boxes[:, :2] - reach).clip(0), np.minimum(boxes[:, :2] + reach, boxes[:, 2:])
    near = np.column_stack([lows[:, 0], highs[:, 0], lows[:, 1] // band, highs[:, 1] // band])
    by_key = np.argsort(keys)
    kept = _survivors(
        boxes, groups[order].astype(np.int64), overlap, near, keys[by_key], by_key, length
    )
    return order[kept]


@njit(cache=True, nogil=True)
def _survivors(
    boxes: Matrix,
    groups: Indices,
    overlap: float,
    near: Matrix,
    keys: Matrix,
    by_key: Indices,
    length: float,
) -> Mask:
    kept = np.ones(len(boxes), np.bool_)
    for one in range(len(boxes)):
        if not kept[one]:
            continue
        left, top, right, bottom = boxes[one]
        for band in range(int(near[one, 2]), int(near[one, 3]) + 1):
            at = np.searchsorted(keys, band * length + near[one, 0])
            while at < len(keys) and keys[at] <= band * length + near[one, 1]:
                other, at = by_key[at], at + 1
                if other > one and kept[other] and groups[other] == groups[one]:
                    x, y, u, v = boxes[other]
                    across, down = min(right, u) - max(left, x), min(bottom, v) - max(top, y)
                    shared = max(across, 0) * max(down, 0)
                    either = (right - left) * (bottom - top) + (u - x) * (v - y) - shared
                    kept[other] = shared <= overlap * either
    return kept


def pool(features: Matrix, boxes: Matrix, side: int) -> Matrix:
    """RoIAlign with one sample a bin: (boxes, side, side, channels). Boxes are in cells."""
    from scipy.sparse import csr_array

    height, width, channels = features.shape
    places = (np.arange(side, dtype=np.float32) + 0.5) / side

    def along(start: Matrix, stop: Matrix, length: int) -> tuple[Indices, Matrix]:
        at = start[:, None] + places * np.maximum(stop - start, 1)[:, None]
        low, share = np.divmod(at.clip(0, length - 1), 1)
        cells = np.stack([low, np.minimum(low + 1, length - 1)], axis=2).astype(np.int32)
        return cells, np.stack([1 - share, share], axis=2) * (at <= length)[..., None]

    rows, down = along(boxes[:, 1], boxes[:, 3], height)
    columns, across = along(boxes[:, 0], boxes[:, 2], width)
    cells = rows[:, :, None, :, None] * width + columns[:, None, :, None, :]
    weights = down[:, :, None, :, None] * across[:, None, :, None, :]
    starts = np.arange(0, cells.size + 1, 4, dtype=np.int32)
    mixing = csr_array((weights.ravel(), cells.ravel(), starts), (len(starts) - 1, height * width))
    return np.asarray(mixing @ features.reshape(-1, channels)).reshape(-1, side, side, channels)


def paste(masks: Sequence[Matrix], boxes: Matrix, shape: tuple[int, ...]) -> tuple[Labels, Mask]:
    """Each box's square of probabilities as an object, and which show. The first cover the rest."""
    labels, shown, number = np.zeros(shape, np.int32), np.zeros(len(boxes), bool), 0
    for row, (mask, box) in enumerate(zip(masks, boxes.astype(float), strict=True)):
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        scale = len(mask) / (box[2:] - box[:2])
        # torchvision samples its true masks as if a pixel's centre were its corner.
        offset = ((left, top) - box[:2]) * scale - 0.5
        inside = (
            cv2.warpAffine(
                mask,
                np.column_stack([np.diag(scale), offset]),
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            > 0.5
        )
        place = labels[top:bottom, left:right]
        own = inside & (place == 0)
        if own.sum() > LEAST_SHOWN * inside.sum():
            _, pieces, sizes, _ = cv2.connectedComponentsWithStats(own.view(np.uint8))
            number, shown[row] = number + 1, True
            place[pieces == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()] = number
    return labels, shown
