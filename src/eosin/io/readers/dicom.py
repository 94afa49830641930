"""DICOM slides that lack attributes which OpenSlide insists on, as some converters write them."""

import logging
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import generate_frames

from eosin.core.arrays import Pixels
from eosin.core.units import MICRONS
from eosin.io.images import MAX_PIXELS, UnreadableImage
from eosin.io.readers.base import ChunkReader, Level

MAX_BYTES = 500_000_000
SAMPLED_SEAMS = 100

# It remarks on every value that is longer than the standard allows.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").propagate = False


class DicomReader(ChunkReader):
    """One level, whose compressed frames are held in memory.

    A file that states no order for them may have them row by row or column by column.
    """

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableImage(path, "it is not standard DICOM. Export it again.")
        data = pydicom.dcmread(path)
        if "TotalPixelMatrixColumns" not in data:
            raise UnreadableImage(path, "it is DICOM, but not a slide. Export it as PNG.")
        width, height = int(data.TotalPixelMatrixColumns), int(data.TotalPixelMatrixRows)
        frames = -(-width // data.Columns) * -(-height // data.Rows)
        syntax = data.file_meta.TransferSyntaxUID
        self._is_jpeg = syntax == pydicom.uid.JPEGBaseline8Bit
        if not (self._is_jpeg or syntax in pydicom.uid.JPEG2000TransferSyntaxes):
            raise UnreadableImage(path, f"its frames are {syntax.name}. Export it with JPEG.")
        self._frames = list(generate_frames(data.PixelData, number_of_frames=frames))
        if len(self._frames) != frames or data.Columns * data.Rows > MAX_PIXELS:
            raise ValueError(f"it has {len(self._frames):,} of {frames:,} frames")
        if data.get("DimensionOrganizationType", "TILED_FULL") != "TILED_FULL":
            raise ValueError("its frames are in no fixed order")
        super().__init__(path, [Level(width, height)], [(data.Columns, data.Rows)])
        if "DimensionOrganizationType" not in data and self._runs_down():
            down = -(-height // data.Rows)
            self._frames = [frame for row in range(down) for frame in self._frames[row::down]]
        for group in data.get("SharedFunctionalGroupsSequence", ()):
            for measures in group.get("PixelMeasuresSequence", ()):
                down, across = (float(mm) * MICRONS["mm"] for mm in measures.PixelSpacing)
                self.scale = across, down

    def _runs_down(self) -> bool:
        """Whether each frame continues the last one's bottom edge better than its right edge."""
        across = down = 0.0
        for index in range(0, len(self._frames) - 1, 1 + len(self._frames) // SAMPLED_SEAMS):
            first, second = (self.decode(0, index + n).astype(np.int16) for n in (0, 1))
            across += np.abs(first[:, -1] - second[:, 0]).mean()
            down += np.abs(first[-1] - second[0]).mean()
        return down < across

    def decode(self, level: int, index: int) -> Pixels:
        # Such files misstate their colour space, so each frame's own markers decide it.
        decode = imagecodecs.jpeg8_decode if self._is_jpeg else imagecodecs.jpeg2k_decode
        return np.asarray(decode(self._frames[index]))
