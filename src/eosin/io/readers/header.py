"""The sizes of a TIFF's pages, from its bytes. A TIFF library takes ten times as long."""

import struct
from contextlib import suppress
from pathlib import Path
from typing import IO

from eosin.core.arrays import PathLike

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PEEKED_PAGES = 8
"""A thumbnail, a label and a photograph of the glass may come before the scan."""
MOST_TAGS = 4096
WIDTH, HEIGHT, TILE_WIDTH = 256, 257, 322


def peek_pages(path: PathLike) -> list[tuple[int, int, bool]]:
    """The width and height of the first pages, and whether each is tiled. Damage ends the list."""
    pages: list[tuple[int, int, bool]] = []
    with (
        suppress(OSError, ValueError, KeyError, OverflowError, struct.error),
        Path(path).open("rb") as file,
    ):
        start = file.read(4)
        order = "<" if start[:2] == b"II" else ">"
        is_big = TIFF_STARTS.index(start) >= 2
        place, number, entry = ("Q", "Q", "HH8x8s") if is_big else ("I", "H", "HH4x4s")
        file.seek(8 if is_big else 4)
        while len(pages) < PEEKED_PAGES and (offset := _read(file, order + place)):
            file.seek(offset)
            size = min(_read(file, order + number), MOST_TAGS) * struct.calcsize(order + entry)
            entries = struct.iter_unpack(order + entry, file.read(size))
            tags = {tag: (kind, value) for tag, kind, value in entries}
            width, height = (
                struct.unpack_from(order + {3: "H", 4: "I", 16: "Q"}[kind], value)[0]
                for kind, value in (tags[WIDTH], tags[HEIGHT])
            )
            pages.append((width, height, TILE_WIDTH in tags))
    return pages


def _read(file: IO[bytes], layout: str) -> int:
    return int(struct.unpack(layout, file.read(struct.calcsize(layout)))[0])
