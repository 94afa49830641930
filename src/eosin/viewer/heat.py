"""A slide's tile scores, as rasters and as a list of the regions to see first."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix
from eosin.core.errors import EosinError
from eosin.core.prediction import DECLINED, OK
from eosin.core.slide_map import ATTENTION
from eosin.core.tiles import BOX_COLUMNS
from eosin.io.tables import unescape
from eosin.tiling.grid import MAX_GRID

TISSUE, PREDICTED = "tissue", "predicted"
TEXT = ("predicted", "status", "flags", "plausible")
MOST_HOTSPOTS = 50
TOP = 254
"""In a raster 0 is no tile, and 1 to 255 are the values from 0 to 1."""


class Heat:
    """The rows of a `tiles.csv`, on a grid whose cells are one step of the tiles."""

    def __init__(self, path: Path) -> None:
        try:
            self.table = table = _read_tiles(path)
            corners, sizes = table[["x", "y"]].to_numpy(), table[["width", "height"]].to_numpy()
            gaps = np.concatenate([np.diff(np.unique(axis)) for axis in corners.T])
            self.step = int(min(sizes.min(), *gaps, sizes.max()))
            first = corners.min(axis=0)
            cells = (corners - first) // max(self.step, 1)
            width, height = (cells.max(axis=0) + 1).tolist()
            if self.step < 1 or width * height > MAX_GRID:
                raise ValueError("its tiles lie on no grid")
        except (ValueError, KeyError, OverflowError) as error:
            raise EosinError(f"{path} cannot be read ({error}). Predict again.") from error
        # Where tiles overlap, a cell is the middle of its tile.
        self.corner: list[float] = (first + (sizes[0] - self.step) / 2).tolist()
        self.rows = np.full((height, width), -1, np.int32)
        self.rows[cells[:, 1], cells[:, 0]] = np.arange(len(table))
        self.classes = [name[2:] for name in table.columns if name.startswith("p_")]

    def about(self) -> dict[str, Any]:
        layers = [f"p_{name}" for name in self.classes] + [PREDICTED] * bool(self.classes)
        return {
            "layers": [*[ATTENTION] * (ATTENTION in self.table), *layers, TISSUE],
            "classes": self.classes,
            "corner": self.corner,
            "step": self.step,
            "size": self.rows.shape[::-1],
        }

    def values(self, layer: str) -> Matrix:
        """From 0 to 1 for each tile, or NaN."""
        table = self.table
        if layer not in self.about()["layers"]:
            raise EosinError(f"This slide has no layer '{layer}'.")
        if layer == TISSUE:
            return np.where(table["status"].isin([OK, DECLINED]), 1.0, np.nan)
        if layer == PREDICTED:
            position = pd.Index(self.classes).get_indexer(pd.Index(table["predicted"]))
            return np.where(position < 0, np.nan, position / TOP)
        values: Matrix = table[layer].to_numpy()
        # Attention sums to one over the slide, so it is shown against the slide's highest.
        return values / max(table[layer].max(), 1e-30) if layer == ATTENTION else values

    def raster(self, layer: str) -> bytes:
        """A byte for each cell, row by row."""
        levels = np.nan_to_num(1 + np.rint(self.values(layer).clip(0, 1) * TOP))
        return np.append(levels, 0).astype(np.uint8)[self.rows].tobytes()

    def at(self, x: float, y: float) -> dict[Any, Any] | None:
        """The row of the tile under a point."""
        column, row = ((np.array([x, y]) - self.corner) // self.step).astype(int)
        height, width = self.rows.shape
        if not (0 <= row < height and 0 <= column < width) or self.rows[row, column] < 0:
            return None
        return self.table.iloc[[self.rows[row, column]]].to_dict("records")[0]

    def hotspots(self, layer: str, threshold: float) -> list[dict[str, Any]]:
        """Joined tiles at or above the threshold, those with the greatest summed score first."""
        values = self.values(layer)
        above = np.append(values >= threshold, False)[self.rows]
        count, patches, stats, _ = cv2.connectedComponentsWithStats(above.view(np.uint8))
        tiles = pd.DataFrame({"row": self.rows[above], "value": values[self.rows[above]]})
        sums = np.bincount(patches[above], tiles["value"], count)[1:]
        best = tiles.groupby(patches[above])["value"].idxmax()
        found = []
        for patch in np.argsort(-sums, kind="stable")[:MOST_HOTSPOTS] + 1:
            box = stats[patch, :4] * self.step + [*self.corner, 0, 0]
            peak = tiles["row"][best[patch]]
            found.append(
                {
                    "box": box.tolist(),
                    "tiles": int(stats[patch, cv2.CC_STAT_AREA]),
                    "peak": float(values[peak]),
                    "peak_box": self.table[BOX_COLUMNS].iloc[peak].tolist(),
                }
            )
        return found


def _read_tiles(path: Path) -> pd.DataFrame:
    # A slide may have millions of rows, for which `read_table` would take a minute.
    header = pd.read_csv(path, nrows=0).columns
    numbers = [name for name in header if name.startswith("p_") or name == ATTENTION]
    kinds: Any = dict.fromkeys(BOX_COLUMNS, np.int64) | dict.fromkeys(numbers, np.float64)
    kinds |= dict.fromkeys(TEXT, "category")
    table = pd.read_csv(
        path, dtype=kinds, keep_default_na=False, na_values={name: [""] for name in numbers}
    )
    return table.assign(**{name: table[name].map(unescape) for name in TEXT if name in table})
