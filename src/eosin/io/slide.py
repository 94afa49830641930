"""Whole slides: pixels with a size and, if known, a scale."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from eosin.core.arrays import Mask, PathLike, Pixels
from eosin.core.errors import EosinError
from eosin.core.units import (
    ASK_FOR_MPP,
    SAME_SCALE,
    Box,
    check_mpp,
    scaled,
    span_at_level,
    square_mpp,
    zoom,
)
from eosin.io.images import IMAGE_SUFFIXES, MAX_PIXELS, UnreadableImage, resize
from eosin.io.readers.base import WHITE, DamagedTile, ImageReader, Reader
from eosin.io.readers.header import TIFF_STARTS, peek_pages

SLIDE_SUFFIXES = frozenset(
    {".svs", ".ndpi", ".mrxs", ".dcm", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi"}
    | {".avs", ".btf", ".tf2", ".tf8", ".qptiff"}
)
TIFF_SUFFIXES = (".tif", ".tiff")
LARGEST_TILED_IMAGE = 1024
LARGEST_PHOTOGRAPH = 25_000_000
MAX_SIDE = 1_000_000
BLOCK, SALVAGED_BLOCK = 2048, 256
"""Large boxes are read in blocks of about this side, in the pixels of the level that is read."""


@dataclass(frozen=True)
class Slide:
    """A slide or an image, whose pixels are read on demand. `open_slide` makes it.

    Any thread may read it, and it is pickled as its path.

    Coordinates are level-0 pixels from the corner of the scanned area, as in QuPath.
    Colour profiles are not applied, here or on images, so a tile has the same values in both.
    """

    path: Path
    given_mpp: float | None = None
    """Serves if the file states no plausible scale."""

    def __reduce__(self) -> tuple[type["Slide"], tuple[Path, float | None]]:
        return Slide, (self.path, self.given_mpp)

    @cached_property
    def _reader(self) -> Reader:
        return _open_reader(self.path)

    @property
    def width(self) -> int:
        return self._reader.levels[0].width

    @property
    def height(self) -> int:
        return self._reader.levels[0].height

    @property
    def downsamples(self) -> tuple[float, ...]:
        return tuple(level.across for level in self._reader.levels)

    @property
    def origin(self) -> tuple[int, int]:
        """Add this to get the coordinates of OpenSlide and ASAP. It is (0, 0) in most formats."""
        return self._reader.origin

    @property
    def mpp(self) -> float | None:
        """Microns per level-0 pixel."""
        scale = self._reader.scale
        return (square_mpp(*scale) if scale else None) or self.given_mpp

    def require_mpp(self) -> float:
        if self.mpp is not None:
            return self.mpp
        found = "missing"
        if scale := self._reader.scale:
            found = f"implausible ({scale[0]:.4g} by {scale[1]:.4g} µm per pixel)"
        raise UnreadableImage(self.path, f"its scale is {found}. {ASK_FOR_MPP}")

    def read(
        self, box: Box, size: int | tuple[int, int] | None = None, *, mpp: float | None = None
    ) -> Pixels:
        """A level-0 box, at an output `size` (width, height) or at a scale `mpp`.

        Whatever is transparent, unscanned or off the slide is white. Raises `DamagedTile`.
        """
        if size is None:
            factor = 1 if mpp is None else zoom(self.require_mpp(), mpp)
            size = scaled(box[2], factor), scaled(box[3], factor)
        return self._assemble(box, (size, size) if isinstance(size, int) else size)

    def thumbnail(self, side: int = 1024) -> Pixels:
        """The whole slide, at most `side` pixels long. Damaged parts are white."""
        return self.overview(max(1, max(self.width, self.height) / side))[0]

    def overview(self, downsample: float) -> tuple[Pixels, Mask]:
        """The whole slide shrunk, and where it is damaged."""
        size = scaled(self.width, 1 / downsample), scaled(self.height, 1 / downsample)
        damaged = np.zeros(size[::-1], bool)
        return self._assemble((0, 0, self.width, self.height), size, damaged), damaged

    def _assemble(
        self,
        box: tuple[float, float, float, float],
        size: tuple[int, int],
        damaged: Mask | None = None,
        block: int = BLOCK,
    ) -> Pixels:
        """Read in blocks, so that memory depends on the output and not on the box."""
        if min(*box[2:], *size) <= 0 or size[0] * size[1] > MAX_PIXELS:
            raise EosinError(
                f"Cannot read {box} of {self.path} as {size[0]:,} by {size[1]:,} pixels. Give "
                f"x, y, width and height, for 1 to {MAX_PIXELS:,} pixels."
            )
        across, down = box[2] / size[0], box[3] / size[1]
        coarsest = max(1, min(across, down) * (1 + SAME_SCALE))
        levels = self._reader.levels
        level = max(number for number, own in enumerate(levels) if own.across <= coarsest)
        steps = [max(1, int(block * levels[level].across / shrink)) for shrink in (across, down)]
        if size[0] <= steps[0] and size[1] <= steps[1]:
            try:
                return self._read_level(level, box, size)
            except DamagedTile:
                if damaged is None:
                    raise
                if block > SALVAGED_BLOCK:
                    return self._assemble(box, size, damaged, SALVAGED_BLOCK)
                damaged[:] = True
                return np.full((size[1], size[0], 3), WHITE, np.uint8)
        rgb = np.empty((size[1], size[0], 3), np.uint8)
        columns, rows = (
            pairwise([*range(0, n, step), n]) for n, step in zip(size, steps, strict=True)
        )
        for (top, bottom), (left, right) in product(rows, columns):
            width, height, part = right - left, bottom - top, np.s_[top:bottom, left:right]
            inner = box[0] + left * across, box[1] + top * down, width * across, height * down
            marks = None if damaged is None else damaged[part]
            rgb[part] = self._assemble(inner, (width, height), marks, block)
        return rgb

    def _read_level(
        self, number: int, box: tuple[float, float, float, float], size: tuple[int, int]
    ) -> Pixels:
        level = self._reader.levels[number]
        x, width = span_at_level(box[0], box[2], level.across, size[0])
        y, height = span_at_level(box[1], box[3], level.down, size[1])
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, level.width), min(y + height, level.height)
        inside = left, top, right - left, bottom - top
        if inside == (x, y, width, height):
            return resize(self._reader.read(number, inside), *size)
        rgb = np.full((height, width, 3), WHITE, np.uint8)
        if right > left and bottom > top:
            rgb[top - y : bottom - y, left - x : right - x] = self._reader.read(number, inside)
        return resize(rgb, *size)


def open_slide(path: PathLike, mpp: float | None = None) -> Slide:
    """Read a slide's header, or an image as a slide of one level.

    `mpp` serves if the file states no plausible scale.
    """
    check_mpp(mpp)
    slide = Slide(Path(path), mpp)
    if max(slide.width, slide.height) > MAX_SIDE:
        raise UnreadableImage(path, f"it claims a side of over {MAX_SIDE:,} pixels. Check it.")
    return slide


def _open_reader(path: Path) -> Reader:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES and not is_slide(path):
        return ImageReader(path)
    from eosin.io.readers.vendor import VendorReader, find_vendor

    try:
        with path.open("rb") as file:
            start = file.read(4)
        if not start:
            raise UnreadableImage(path, "the file is empty. Copy or export it again.")
        vendor = find_vendor(path)
        if start in TIFF_STARTS and vendor in (None, "generic-tiff", "aperio"):
            from eosin.io.readers.tiff import TiffReader

            # It gives OpenSlide's pixels in a third of the time.
            reader = TiffReader(path)
            if vendor != "aperio" or reader.is_plain_jpeg:
                return reader
        try:
            return VendorReader(path)
        except Exception:
            if suffix != ".dcm":
                raise
            from eosin.io.readers.dicom import DicomReader

            return DicomReader(path)
    except UnreadableImage:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableImage(path, f"{error.strerror}. Check the path.") from error
    except Exception as error:  # The parsers raise many kinds.
        reason = f"it is truncated, damaged or not a slide ({error}). Copy or export it again."
        raise UnreadableImage(path, reason) from error


def is_slide(path: PathLike) -> bool:
    """True for a scanner's format, and for a TIFF that is tiled or larger than any photograph."""
    suffix = Path(path).suffix.lower()
    if suffix not in TIFF_SUFFIXES:
        return suffix in SLIDE_SUFFIXES
    return any(
        width * height > LARGEST_PHOTOGRAPH
        or (is_tiled and max(width, height) > LARGEST_TILED_IMAGE)
        for width, height, is_tiled in peek_pages(path)
    )
