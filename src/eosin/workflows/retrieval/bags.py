"""Reading the slides' features that `embed` wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Matrix
from eosin.core.errors import EosinError

MAX_TILES = 50_000_000


@contextmanager
def open_bag(path: Path) -> Iterator[Any]:
    try:
        with h5py.File(path, "r", locking=False, rdcc_nbytes=0) as file:
            for name in ("features", "coords"):
                # Links, and data kept outside the file, would read other files.
                is_own = isinstance(file.get(name, getlink=True), h5py.HardLink)
                if not is_own or file[name].external or file[name].is_virtual:
                    raise ValueError(f"it holds no '{name}' of its own")
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise EosinError(
            f"{path} is damaged, or 'eosin embed' did not write it ({error}). Embed that slide "
            "again, or move the file away."
        ) from error


def list_slides(folder: Path) -> pd.DataFrame:
    """A row per `.h5` file: `file`, the slide's `path` and `mpp`, `tiles`, `columns` and `side`."""
    rows = []
    for path in sorted(folder.glob("[!.]*.h5")):
        with open_bag(path) as file:
            tiles, columns = file["features"].shape
            if file["coords"].shape != (tiles, 2):
                raise ValueError("its coords do not fit its features")
            rows.append(
                {
                    "file": path.name,
                    "path": str(file.attrs["slide"] or path),
                    "mpp": float(file.attrs["mpp"]),
                    "side": int(file.attrs["patch_size_level0"]),
                    "tiles": tiles,
                    "columns": columns,
                }
            )
    total = sum(row["tiles"] for row in rows)
    if not 0 < total <= MAX_TILES:
        raise EosinError(f"{folder} holds {total:,} tiles. An archive has 1 to {MAX_TILES:,}.")
    return pd.DataFrame(rows)


def read_offsets(file: Any) -> Indices:
    """Where in the file each row of features starts, or -1 if it is not stored as it is."""
    features = file["features"]
    (rows, columns), (height, width) = features.shape, features.chunks or (0, 0)
    offsets = np.full(rows, -1)
    is_plain = features.dtype == "<f4" and not features.id.get_create_plist().get_nfilters()
    if is_plain and width == columns:

        def note(chunk: Any) -> None:
            own = offsets[chunk.chunk_offset[0] :][:height]
            own[:] = chunk.byte_offset + 4 * columns * np.arange(len(own))

        features.id.chunk_iter(note)
    return offsets


def read_rows(path: Path, rows: Indices, offsets: Indices, columns: int) -> list[Matrix]:
    """A search reads a row from each of dozens of files, and HDF5 takes 2 ms to open one."""
    if offsets.min() < 0:
        with open_bag(path) as file:
            return [file["features"][row].astype(np.float32) for row in rows]
    found: list[Matrix] = []
    with path.open("rb", buffering=0) as plain:
        for offset in offsets:
            plain.seek(offset)
            found.append(np.frombuffer(plain.read(4 * columns), "<f4"))
    return found


def read_corners(file: Any) -> Indices:
    """In level-0 pixels, from the corner of the file's canvas."""
    step = file.attrs["mpp"] if file.attrs.get("unit") == "um" else 1
    return np.asarray(np.rint(file["coords"][()] / step), np.int32)
