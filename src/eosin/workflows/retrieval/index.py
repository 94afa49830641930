"""FAISS's inverted lists, for an archive that is too large to scan."""

from collections.abc import Iterable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from eosin.core.arrays import Indices, Mask, Matrix


def build_lists(sample: Matrix, blocks: Iterable[Matrix], lists: int) -> NDArray[Any]:
    """The bytes of an index of `blocks`, at one byte a number."""
    index = faiss.index_factory(sample.shape[1], f"IVF{lists},SQ8")
    index.cp.min_points_per_centroid = 1  # Or it prints advice.
    index.train(sample)
    for block in blocks:
        index.add(block)
    return np.asarray(faiss.serialize_index(index))


class Lists:
    def __init__(self, stored: NDArray[Any]) -> None:
        self._index = faiss.deserialize_index(stored)

    def nearest(self, vector: Matrix, wanted: int, kept: Mask, scanned: int) -> Indices:
        """Among the rows that are `kept`, of which about `scanned` are compared."""
        bitmap = np.packbits(kept, bitorder="little")
        lists, selector = self._index.nlist, faiss.IDSelectorBitmap(bitmap)
        probes = max(lists * scanned // int(np.count_nonzero(kept)), lists // 50, 1)
        while True:
            options = faiss.SearchParametersIVF(sel=selector, nprobe=min(probes, lists))
            rows: Indices = self._index.search(vector, wanted, params=options)[1][0]
            # The nearest lists may hold nothing but the query's own slide.
            if rows.min() >= 0 or probes >= lists:
                return rows[rows >= 0]
            probes *= 4
