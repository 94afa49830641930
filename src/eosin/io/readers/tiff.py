"""Plain, OME and Aperio TIFF, tiled or in strips, decoded chunk by chunk with tifffile."""

import logging
import re
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from eosin.core.arrays import Pixels
from eosin.io.images import MAX_PIXELS, UnreadableImage
from eosin.io.readers.base import WHITE, ChunkReader, Level, on_white
from eosin.io.readers.description import (
    about_picture,
    count_scans,
    stated_bits,
    stated_channels,
    stated_scale,
)

MAX_PAGES = 256
LEAST_SHRINK = 1.4
"""From level to level. A page nearer in size is another picture."""
RAW_ROWS = 16
"""Uncompressed strips can be of any height, so they are read this many rows at a time."""
JPEG_END = b"\xff\xd9"

# What it would print about a damaged file is raised here instead.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader(ChunkReader):
    def __init__(self, path: Path) -> None:
        # An OME file may name other files; only this one is read.
        self._tiff = tiff = tifffile.TiffFile(path, is_ome=False)
        weakref.finalize(self, tiff.close)
        self._file_lock = threading.Lock()
        pages: list[Any] = [page.aspage() for page in tiff.pages[:MAX_PAGES]]
        base = max(pages, key=lambda page: page.imagewidth * page.imagelength)
        width, height = base.imagewidth, base.imagelength
        # The first page may be a thumbnail, of another scale, but OME's text is only there.
        text = tiff.pages.first.description
        about = about_picture(text if "<OME" in text else base.description, width, height)
        if base.pages and (scans := count_scans(text, width, height)) > 1:
            raise UnreadableImage(path, f"it holds {scans} scans. Export each as a file.")
        self._planes = _pyramid(pages, _colours(path, pages, base, stated_channels(about)))
        pages = [planes[0] for planes in self._planes]
        for planes in self._planes:
            _check(path, planes, tiff.filehandle.size)
        levels = [
            Level(p.imagewidth, p.imagelength, width / p.imagewidth, height / p.imagelength)
            for p in pages
        ]
        super().__init__(path, levels, [_chunk_size(page) for page in pages])
        resolution = base.resolution if "XResolution" in base.tags else None
        self.scale = stated_scale(about, resolution, base.resolutionunit)
        brightest = int(np.max(base.tags.valueof("MaxSampleValue", 0)))
        self._bits = stated_bits(about, base.bitspersample, brightest)
        # A page reads these from the file on first use, which is not safe while others decode.
        self._tables = {p.offset: (p.decode, p.jpegtables) for level in self._planes for p in level}
        self._palettes = [page.colormap for page in pages]

    @property
    def is_plain_jpeg(self) -> bool:
        """Whether no tile needs a vendor's special treatment."""
        return all(
            page.compression == COMPRESSION.JPEG and all(page.databytecounts)
            for page, *_ in self._planes
        )

    def decode(self, level: int, index: int) -> Pixels | None:
        page = self._planes[level][0]
        parts = [
            self._samples(plane, colour, index)
            for plane in self._planes[level]
            for colour in range(plane.shaped[0])
        ]
        if any(part is None for part in parts):
            return None
        samples = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        if page.photometric == PHOTOMETRIC.PALETTE:
            samples = _eight_bits(self._palettes[level].T[samples[..., 0]], 16)
        else:
            samples = _eight_bits(samples, self._bits)
        if samples.shape[2] < 3:
            grey = samples[..., :1].repeat(3, axis=2)
            return np.asarray(WHITE - grey if page.photometric == PHOTOMETRIC.MINISWHITE else grey)
        if samples.shape[2] > 3 and page.extrasamples and page.extrasamples[0]:
            return on_white(samples, page.extrasamples[0] == tifffile.EXTRASAMPLE.ASSOCALPHA)
        return np.asarray(samples[..., :3])

    def _samples(self, page: Any, colour: int, index: int) -> Any:
        """(row, column, sample) of one chunk of one of a page's separately stored colours."""
        if _is_raw(page):
            _, _, height, width, samples = page.shaped
            line, top = width * samples * page.dtype.itemsize, index * RAW_ROWS
            start = page.dataoffsets[0] + (colour * height + top) * line
            stored = self._bytes(start, min(RAW_ROWS, height - top) * line)
            kind = page.dtype.newbyteorder(self._tiff.byteorder)
            return np.frombuffer(stored, kind).reshape(-1, width, samples)
        index += colour * len(page.dataoffsets) // page.shaped[0]
        if not page.databytecounts[index]:
            return None
        stored = self._bytes(page.dataoffsets[index], page.databytecounts[index])
        # The decoder would fill the rest with grey.
        if page.compression == COMPRESSION.JPEG and stored.rfind(JPEG_END) < 0:
            raise ValueError("its JPEG data has no end")
        decode, tables = self._tables[page.offset]
        return decode(stored, index, jpegtables=tables)[0][0]

    def _bytes(self, start: int, length: int) -> bytes:
        with self._file_lock:
            self._tiff.filehandle.seek(start)
            stored = self._tiff.filehandle.read(length)
        if len(stored) < length:
            raise OSError(f"{self.path} was cut short while in use")
        return stored


def _eight_bits(samples: Any, bits: int) -> Any:
    if bits > 8:
        return np.minimum(samples >> (bits - 8), WHITE).astype(np.uint8)
    return samples if bits == 8 else samples * np.uint8(WHITE // (2**bits - 1))


def _colours(path: Path, pages: list[Any], base: Any, channels: int | None) -> list[Any]:
    """The page of the finest level; or its three pages, if each holds one colour."""
    twins = [page for page in pages if page.shape == base.shape]
    if base.samplesperpixel > 1 or channels == 1 or (not channels and len(twins) != 3):
        return [base]
    if len(twins) != 3 or channels not in (None, 3):
        found = f"it has {channels} channels on {len(twins)} pages"
        raise UnreadableImage(path, f"{found}. Export one focal plane as RGB.")
    return twins


def _pyramid(pages: list[Any], planes: list[Any]) -> list[list[Any]]:
    """The pages of each level, finest first."""
    base = planes[0]
    below = [[page.aspage() for page in (plane.pages or [])[:MAX_PAGES]] for plane in planes]
    candidates = [list(level) for level in zip(*below, strict=False)]
    if not candidates and len(planes) == 1:
        candidates = [[page] for page in pages]
    levels = [planes]
    for level in sorted(candidates, key=lambda level: -level[0].imagewidth):
        page = level[0]
        # Labels, photographs of the glass and masks are stored beside the levels.
        shrink = page.imagewidth / base.imagewidth
        if (
            0 < page.imagewidth <= levels[-1][0].imagewidth / LEAST_SHRINK
            and abs(page.imagelength - base.imagelength * shrink)
            <= 2 + 2 * base.imagelength / base.imagewidth
            and page.is_tiled == base.is_tiled
            and page.samplesperpixel == base.samplesperpixel
            and not re.search("label|macro", page.description, re.IGNORECASE)
        ):
            levels.append(level)
    return levels


def _is_raw(page: Any) -> bool:
    return bool(not page.is_tiled and page.is_final)


def _chunk_size(page: Any) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, RAW_ROWS if _is_raw(page) else min(page.rowsperstrip, page.imagelength)


def _check(path: Path, planes: list[Any], file_size: int) -> None:
    for page in planes:
        across, down = _chunk_size(page)
        ends = np.add(page.dataoffsets, page.databytecounts, dtype=np.float64)
        if ends.max() > file_size:
            found = f"{file_size:,} of at least {ends.max():,.0f} bytes"
            raise UnreadableImage(path, f"it is truncated ({found}). Copy it again.")
        if len(ends) < np.prod(page.chunked, dtype=float) or (
            _is_raw(page) and page.nbytes > file_size
        ):
            raise UnreadableImage(path, "it is damaged: it lacks tiles. Copy or export it again.")
        if across * down > MAX_PIXELS:
            raise UnreadableImage(path, "it is compressed as one piece. Save it as a tiled TIFF.")
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            name = getattr(page.compression, "name", page.compression)
            raise UnreadableImage(path, f"its compression, {name}, is unknown. Export it again.")
        is_colour = page.photometric <= PHOTOMETRIC.PALETTE or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        )
        if not is_colour or page.dtype not in (np.uint8, np.uint16) or page.samplesperpixel > 4:
            raise UnreadableImage(path, "its pixels are not 8 or 16-bit RGB. Export it as RGB.")
