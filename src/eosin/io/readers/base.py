"""What every reader offers, and what those share that decode a file's own tiles."""

import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.units import Box
from eosin.io.images import UnreadableImage, read_scaled_image

WHITE = 255
CACHE_BYTES = 64_000_000
CACHED_ROWS = 1024


class DamagedTile(UnreadableImage):
    """Part of a slide cannot be decoded. The rest may be sound."""


class Level(NamedTuple):
    width: int
    height: int
    across: float = 1.0
    """Level-0 pixels per pixel."""
    down: float = 1.0


class Reader(ABC):
    """Safe to call from many threads."""

    path: Path
    levels: Sequence[Level]
    """Finest first."""
    scale: tuple[float, float] | None = None
    """Microns per pixel across and down, as the file states them."""
    origin: tuple[int, int] = (0, 0)
    """Where the scanned area starts on the file's own canvas."""

    @abstractmethod
    def read(self, level: int, box: Box) -> Pixels:
        """A box that lies inside the level, in the level's pixels. Raises `DamagedTile`."""

    def damaged(self, level: int, x: int, y: int, error: Exception) -> DamagedTile:
        where = f"x {x:,}, y {y:,} of level {level}"
        reason = f"the tile at {where} is damaged ({error}). Copy or scan it again."
        return DamagedTile(self.path, reason)


class ImageReader(Reader):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._rgb, mpp = read_scaled_image(path)
        self.levels = [Level(self._rgb.shape[1], self._rgb.shape[0])]
        self.scale = (mpp, mpp) if mpp else None

    def read(self, level: int, box: Box) -> Pixels:
        x, y, width, height = box
        return self._rgb[y : y + height, x : x + width].copy()


class ChunkReader(Reader):
    """A file whose levels are grids of separately stored chunks: tiles, strips or frames."""

    def __init__(self, path: Path, levels: list[Level], chunks: list[tuple[int, int]]) -> None:
        self.path, self.levels, self._chunks = path, levels, chunks
        self._cache: OrderedDict[tuple[int, int], Pixels] = OrderedDict()
        self._lock = threading.Lock()
        # Strips span the slide, and a whole row of tiles is cut from the same ones.
        width, height = chunks[0]
        self._room = max(CACHE_BYTES, 3 * width * (CACHED_ROWS + 2 * height))

    @abstractmethod
    def decode(self, level: int, index: int) -> Pixels | None:
        """A chunk, counted row by row, or None where nothing was scanned."""

    def read(self, level: int, box: Box) -> Pixels:
        x, y, width, height = box
        across, down = self._chunks[level]
        columns = -(-self.levels[level].width // across)
        rgb = np.empty((height, width, 3), np.uint8)
        for top in range(y - y % down, y + height, down):
            for left in range(x - x % across, x + width, across):
                x0, x1 = max(x, left), min(x + width, left + across)
                y0, y1 = max(y, top), min(y + height, top + down)
                try:
                    chunk = self._chunk(level, top // down * columns + left // across)
                    rgb[y0 - y : y1 - y, x0 - x : x1 - x] = (
                        WHITE
                        if chunk is None
                        else chunk[y0 - top : y1 - top, x0 - left : x1 - left]
                    )
                except (OSError, MemoryError):  # These may pass, so are not recorded as damage.
                    raise
                except Exception as error:  # Each codec has errors of its own.
                    raise self.damaged(level, left, top, error) from error
        return rgb

    def _chunk(self, level: int, index: int) -> Pixels | None:
        key = level, index
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        chunk = self.decode(level, index)
        with self._lock:
            if chunk is not None and key not in self._cache:
                self._cache[key] = chunk
                self._room -= chunk.nbytes
                while self._room < 0:
                    self._room += self._cache.popitem(last=False)[1].nbytes
        return chunk


def on_white(rgba: Pixels, premultiplied: bool = False) -> Pixels:
    rgb, alpha = rgba[..., :3], rgba[..., 3:4]
    if alpha.min() == WHITE:
        return rgb
    shown = rgb if premultiplied else (rgb.astype(np.uint16) * alpha + 127) // WHITE
    return np.asarray(np.minimum(shown.astype(np.uint16) + (WHITE - alpha), WHITE), np.uint8)
