"""Scanners' own formats, through OpenSlide."""

from pathlib import Path

import cv2
import numpy as np
import openslide

from eosin.core.arrays import Pixels
from eosin.core.units import Box
from eosin.io.images import UnreadableImage
from eosin.io.readers.base import WHITE, Level, Reader, on_white


def find_vendor(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


class VendorReader(Reader):
    """Shows the scanned area alone, as QuPath does. In MRXS files it lies on a larger canvas."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._slide = slide = openslide.OpenSlide(path)
        stated = slide.properties
        x, y, width, height = (
            int(stated.get(f"openslide.bounds-{name}", default))
            for name, default in zip(
                ("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True
            )
        )
        self.origin = x, y
        self.levels = [
            Level(max(1, round(width / step)), max(1, round(height / step)), step, step)
            for step in slide.level_downsamples
        ]
        if "openslide.mpp-x" in stated and "openslide.mpp-y" in stated:
            self.scale = float(stated["openslide.mpp-x"]), float(stated["openslide.mpp-y"])

    def read(self, level: int, box: Box) -> Pixels:
        step = self.levels[level].across
        corner = self.origin[0] + round(box[0] * step), self.origin[1] + round(box[1] * step)
        try:
            region = self._slide.read_region(corner, level, box[2:])
        except openslide.OpenSlideError:
            # One error spoils a handle for good, and it may have been another thread's.
            fresh = self._reopen()
            try:
                region = fresh.read_region(corner, level, box[2:])
            except openslide.OpenSlideError as error:
                raise self.damaged(level, box[0], box[1], error) from error
            self._slide = fresh
        rgba = np.asarray(region)
        if rgba[..., 3].min() < WHITE:
            return on_white(rgba)
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))

    def _reopen(self) -> openslide.OpenSlide:
        """OpenSlide opens its files anew as it reads. If they have gone, no tile is to blame."""
        try:
            return openslide.OpenSlide(self.path)
        except openslide.OpenSlideError as error:
            reason = f"it became unreadable while in use ({error}). Check its disk, and try again."
            raise UnreadableImage(self.path, reason) from error
