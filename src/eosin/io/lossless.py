"""Scanned pixels as lossless files that state their scale."""

import struct
import zlib

import imagecodecs

from eosin.core.arrays import Pixels
from eosin.core.units import dpi_of
from eosin.io.images import encode_image

PNG_HEADER_BYTES = 33
INCHES_PER_METRE = 1 / 0.0254


def encode_tiff(rgb: Pixels, mpp: float | None) -> bytes:
    scale = {"dpi": (dpi_of(mpp),) * 2} if mpp else {}
    return encode_image(rgb, "TIFF", compression="tiff_deflate", **scale)


def encode_png(rgb: Pixels, mpp: float | None) -> bytes:
    """In half the time that Pillow takes, which tries every filter on every row."""
    # A scan's bytes are mostly noise, in which a search for repeats longer than runs finds little.
    png = bytes(
        imagecodecs.png_encode(rgb, strategy=zlib.Z_RLE, filter=imagecodecs.PNG.FILTER.PAETH)
    )
    if not mpp:
        return png
    per_metre = round(dpi_of(mpp) * INCHES_PER_METRE)
    body = struct.pack(">4sIIB", b"pHYs", per_metre, per_metre, 1)
    chunk = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
    return png[:PNG_HEADER_BYTES] + chunk + png[PNG_HEADER_BYTES:]
