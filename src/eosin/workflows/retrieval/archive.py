"""A folder of embedded slides, as a library to search.

Tiles are shortlisted by compressed vectors, and the stored features put them in order. The
measure is distance: an angle about the mean says nothing of an archive's commonest tissue.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.io import names
from eosin.io.layout import ENCODER_FILE
from eosin.io.slide import open_slide
from eosin.model.file import load
from eosin.runtime.extras import require_extra
from eosin.runtime.progress import Advance, log, task
from eosin.workflows.retrieval.bags import (
    list_slides,
    open_bag,
    read_corners,
    read_offsets,
    read_rows,
)
from eosin.workflows.retrieval.library import (
    SAMPLE_ROWS,
    UNREADABLE,
    Library,
    Projection,
    read_arrays,
    write_arrays,
)
from eosin.workflows.slides.slide_sources import SlideTile

INDEX_FILE = "similar.safetensors"
INDEX_VERSION = 1
SCANNED_TILES = 60_000
"""About this many are compared with a query. A smaller archive is scanned whole."""
TRAINING_PER_LIST = 40
SPARE_CANDIDATES = 20
BLOCK_ROWS = 8192


class Archive(Library):
    def __init__(self, folder: Path, patient: str | None = None) -> None:
        """The first use builds an index, and keeps it in the folder until the slides change."""
        self.folder, self.patient_pattern = folder, patient
        self.model = load(folder / ENCODER_FILE)
        slides = list_slides(folder)
        if len(foreign := slides["file"][slides["columns"] != len(self.model.columns)]):
            raise EosinError(f"{folder / foreign.iloc[0]} is of another encoder. Move it away.")
        paths = list(slides["path"])
        patients = names.guess_patients(paths)[0]
        if patient:
            patients = names.by_pattern("--patient", patient, paths, "")
        self.table = slides.assign(
            name=paths, label="", patient=patients, group=slides.index, digest=""
        )
        self._starts = np.append(0, np.cumsum(slides["tiles"]))
        self._is_large = bool(self._starts[-1] > SCANNED_TILES)
        if self._is_large:
            require_extra("search", f"{folder} holds over {SCANNED_TILES:,} tiles. Searching it")
        self._files = [folder / name for name in slides["file"]]
        self._stamps = [*map(_stamp, self._files)]
        arrays = self._stored_index()
        self._offsets = arrays["offsets"]
        self._projection, self._corners = Projection.of(arrays), arrays["corners"]
        self._usual = arrays["usual"]
        """The squared distance between two random tiles, which is a similarity of 0.5."""
        if self._is_large:
            from eosin.workflows.retrieval.index import Lists

            self._lists = Lists(arrays["index"])
        else:
            self._vectors = arrays["index"]

    def search(self, values: Matrix, k: int, allowed: Mask) -> pd.DataFrame:
        query = self._projection.scale.apply(values[None])
        tiles = np.sort(
            self._shortlist(np.pad(query @ self._projection.axes, [(0, 0), (0, 1)]), k, allowed)
        )
        rows = np.searchsorted(self._starts, tiles, "right") - 1
        found = [np.empty((0, len(values)), np.float32)]
        for row in np.unique(rows):
            path, own = self._files[row], tiles[rows == row]
            if _stamp(path) != self._stamps[row]:
                raise EosinError(f"{path} has changed since it was indexed. Open the folder again.")
            found += read_rows(path, own - self._starts[row], self._offsets[own], len(values))
        apart = self._projection.scale.apply(np.vstack(found)) - query
        similarity = 0.5 ** (np.vecdot(apart, apart) / self._usual)
        best = np.argsort(-similarity, kind="stable")[:k]
        (x, y), side = self._corners[tiles[best]].T, self.table["side"].to_numpy()[rows[best]]
        boxes = {"x": x, "y": y, "width": side, "height": side}
        return pd.DataFrame(
            {"row": rows[best], **boxes, "similarity": similarity[best].astype(float)}
        )

    def picture(self, hit: Mapping[Any, Any]) -> Pixels:
        slide = self.table.iloc[hit["row"]]
        box = int(hit["x"]), int(hit["y"]), int(slide["side"]), int(slide["side"])
        return SlideTile(Path(slide["path"]), slide["mpp"], self.model.tiling.size or 1, box)()[0]

    def _shortlist(self, vector: Matrix, k: int, allowed: Mask) -> Indices:
        kept = np.repeat(allowed, self.table["tiles"])
        wanted = min(2 * k + SPARE_CANDIDATES, int(np.count_nonzero(kept)))
        if not wanted:
            return np.empty(0, int)
        if self._is_large:
            return self._lists.nearest(vector, wanted, kept, SCANNED_TILES)
        distances = np.vecdot(self._vectors, self._vectors) - 2 * (self._vectors @ vector[0])
        return np.argpartition(np.where(kept, distances, np.inf), wanted - 1)[:wanted]

    def _stored_index(self) -> dict[str, Any]:
        stamp = [INDEX_VERSION, self._is_large, *self._stamps]
        with suppress(*UNREADABLE):
            about, arrays = read_arrays(self.folder / INDEX_FILE)
            if about == [stamp, _checksum(arrays)]:
                return arrays
        arrays = self._build_index()
        try:
            write_arrays(self.folder / INDEX_FILE, [stamp, _checksum(arrays)], arrays)
        except UNREADABLE as error:
            log.warning("The index cannot be kept in %s (%s).", self.folder, error)
        return arrays

    def _build_index(self) -> dict[str, Any]:
        total = int(self._starts[-1])
        lists = round(total**0.5) if self._is_large else 1
        size = min(total, max(SAMPLE_ROWS, TRAINING_PER_LIST * lists))
        chosen = np.zeros(total, bool)
        chosen[np.random.default_rng(0).choice(total, size, replace=False)] = True
        with task("Indexing tiles", 2 * total) as advance:
            sample = np.vstack([own[chosen[at:][: len(own)]] for at, own in self._blocks(advance)])
            projection = Projection.fit(sample[:: max(1, size // SAMPLE_ROWS)], self.model)
            blocks = (_compress(values, projection) for _, values in self._blocks(advance))
            if self._is_large:
                from eosin.workflows.retrieval.index import build_lists

                index = build_lists(_compress(sample, projection), blocks, lists)
            else:
                index = np.vstack([*blocks])
        places = zip(*map(self._read_places, self.table.itertuples()), strict=True)
        corners, offsets = map(np.concatenate, places)
        usual = 2 * projection.scale.apply(sample).var(axis=0).sum(keepdims=True).clip(1e-6)
        own = {"index": index, "corners": corners, "usual": usual}
        return own | {"offsets": offsets} | projection.arrays()

    def _blocks(self, advance: Advance) -> Iterator[tuple[int, Matrix]]:
        """Every tile's features, each block with the number of its first tile."""
        for path, first in zip(self._files, self._starts, strict=False):
            with open_bag(path) as file:
                features = file["features"].astype(np.float32)
                for start in range(0, len(features), BLOCK_ROWS):
                    yield first + start, features[start : start + BLOCK_ROWS]
                    advance(min(BLOCK_ROWS, len(features) - start))

    def _read_places(self, slide: Any) -> tuple[Indices, Indices]:
        """Where each tile lies on the slide, and where its features lie in the file."""
        origin = 0, 0
        with suppress(EosinError):  # Features are often kept without their slides.
            origin = open_slide(slide.path).origin
        with open_bag(self.folder / slide.file) as file:
            return read_corners(file) - np.array(origin, np.int32), read_offsets(file)


def _compress(values: Matrix, projection: Projection) -> Matrix:
    """The principal axes, then the length of what they miss, which adds to any distance."""
    scaled = projection.scale.apply(values)
    kept = scaled @ projection.axes
    missed = np.sqrt((np.vecdot(scaled, scaled) - np.vecdot(kept, kept)).clip(0))
    return np.column_stack([kept, missed])


def _stamp(path: Path) -> list[Any]:
    facts = path.stat()
    return [path.name, facts.st_size, facts.st_mtime_ns]


def _checksum(arrays: Mapping[str, Any]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(arrays[name]).data) for name in sorted(arrays)]
