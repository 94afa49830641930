"""Nuclei as the region that best trades its fit to the stain against the length of its border."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eosin.core.arrays import Labels, Mask, Matrix
from eosin.segment.staining import blur, slope
from eosin.segment.thresholds import Thresholded

ROUNDS = 12
CAPACITY = 200
"""Flows are whole numbers: this many for a cost of 1."""


@dataclass(frozen=True, kw_only=True)
class LevelSet(Thresholded):
    """Chan and Vese's contour with local means, moved by threshold dynamics."""

    tension: float = 0.2
    """The price of border. Higher gives rounder nuclei, and drops small ones."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(0 <= self.tension <= 100, "tension must be from 0 to 100")

    @property
    def choices(self) -> Mapping[str, Sequence[Any]]:
        return {"tension": (0.05, 0.1, 0.2, 0.4), **super().choices}

    def detect(self, stain: Matrix, level: float) -> Labels:
        radius, mask = self.radius_um / self.mpp, stain > level
        total = blur(stain, radius)
        for _ in range(ROUNDS):
            region = mask.astype(np.float32)
            share, inside = blur(region, radius), blur(region * stain, radius)
            # Where one side is absent, its mean falls back on the level.
            dark = (inside + 0.02 * level) / (share + 0.02)
            pale = (total - inside + 0.02 * level) / (1.02 - share)
            curvature = 2 * blur(region, radius / 5) - 1
            mask = stain - (dark + pale) / 2 + self.tension * curvature > 0
        return self.part(mask, stain)


@dataclass(frozen=True, kw_only=True)
class GraphCut(LevelSet):
    """The exact minimum of a two-label energy, whose borders are cheap along edges of the stain."""

    def detect(self, stain: Matrix, level: float) -> Labels:
        border = self.tension / 2 / self.mpp / (1 + (slope(stain) / self.mpp / 0.15) ** 2)
        return self.part(minimum_cut(stain - level, border), stain)


def minimum_cut(gain: Matrix, border: Matrix) -> Mask:
    """The mask with the most `gain`, less the lower `border` of each two neighbours it parts."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    pixel = np.arange(gain.size).reshape(gain.shape)
    one = np.append(pixel[1:], pixel[:, 1:])
    other = np.append(pixel[:-1], pixel[:, :-1])
    one, other = np.append(one, other), np.append(other, one)
    gains, borders = (np.rint(CAPACITY * part.ravel()) for part in (gain, border))
    price = np.minimum(borders[one], borders[other])
    # A pixel that outweighs all its neighbours is settled, and only pulls on them.
    is_open = np.abs(gains) <= np.bincount(one, price, gain.size)
    mask = gains > 0
    pull = gains + np.bincount(one, price * np.sign(gains[other]) * ~is_open[other], gain.size)
    node, links = np.cumsum(is_open) - 1, is_open[one] & is_open[other]
    pull = pull[is_open]
    nodes, source, sink = np.arange(len(pull)), len(pull), len(pull) + 1
    starts = np.append(node[one[links]], np.where(pull > 0, source, nodes)).astype(np.int32)
    ends = np.append(node[other[links]], np.where(pull > 0, nodes, sink)).astype(np.int32)
    capacities = np.append(price[links], np.abs(pull)).astype(np.int32)
    graph = csr_array((capacities, (starts, ends)), shape=(sink + 1, sink + 1))
    spare = graph - maximum_flow(graph, source, sink).flow
    mask[is_open] = np.isin(nodes, breadth_first_order(spare > 0, source)[0])
    return np.asarray(mask.reshape(gain.shape))
