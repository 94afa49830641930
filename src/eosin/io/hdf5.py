"""A slide's features as HDF5, in the layouts that CLAM and STAMP read."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from eosin.core.arrays import Indices, Matrix

CHUNK_VALUES = 16_384


class _Draft(io.FileIO):
    """Keeps a failed write from HDF5, which could then neither close the file nor say why."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self._error else super().truncate(size)

    def check(self) -> None:
        if self._error:
            raise self._error


def write_bag(
    path: Path,
    width: int,
    batches: Iterable[tuple[Matrix, Indices]],
    facts: Mapping[str, Any],
    in_microns: bool,
) -> int:
    """Write batches of features and level-0 corners as they come. Returns the number of rows.

    CLAM takes `coords` for pixels and STAMP for microns, so the caller chooses. `facts` become
    attributes, and include `mpp`, `patch_size_level0` and `tile_size_px`.
    """
    with _Draft(path, "w+") as draft, h5py.File(draft, "w") as file:
        chunk = max(1, CHUNK_VALUES // width), width
        features = file.create_dataset(
            "features", (0, width), np.float32, maxshape=(None, width), chunks=chunk
        )
        corners = [np.empty((0, 2), np.int64)]
        for values, own in batches:
            features.resize(len(features) + len(values), 0)
            features[-len(values) :] = values
            corners.append(own.astype(np.int64))
            draft.check()
        file["feats"] = features  # STAMP's name for the same data.
        side, mpp = facts["patch_size_level0"], facts["mpp"]
        file["coords"] = np.vstack(corners) * (mpp if in_microns else 1)
        file.attrs.update(facts, unit="um" if in_microns else "px")
        if in_microns:
            file.attrs.update(tile_size_um=side * mpp, tile_size=side * mpp)
        else:
            file["coords"].attrs.update(patch_size=side, patch_level=0, patch_size_level0=side)
        rows = len(features)
    draft.check()
    return rows
