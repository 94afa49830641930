"""A network applied to an array of any size, in overlapping windows with no seams."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from eosin.runtime.parallel import parallel_map

Span: TypeAlias = tuple[slice, ...]


def windows(
    shape: tuple[int, ...], side: int, margin: int, stride: int
) -> Iterator[tuple[Span, Span]]:
    """Each window, and the core that it answers for. Cores cover `shape` without overlap.

    Windows start at multiples of `stride`, so a strided network sees each pixel alike in all.
    """
    margin = -(-margin // stride) * stride

    def along(length: int) -> list[tuple[slice, slice]]:
        parts = 1 if length <= side else -(-length // max(stride, side - 2 * margin))
        step = -(-length // (parts * stride)) * stride
        return [
            (slice(max(0, at - margin), min(length, end + margin)), slice(at, end))
            for at in range(0, length, step)
            for end in [min(length, at + step)]
        ]

    for spans in itertools.product(*map(along, shape)):
        yield tuple(window for window, _ in spans), tuple(core for _, core in spans)


def pad_to(array: NDArray[Any], stride: int) -> NDArray[Any]:
    """Mirrored at its far edges to whole strides. The last axis is channels."""
    extra = [(0, -length % stride) for length in array.shape[:-1]]
    return np.pad(array, [*extra, (0, 0)], "symmetric") if np.any(extra) else array


def apply_in_windows(
    network: Callable[[NDArray[Any]], NDArray[Any]],
    array: NDArray[Any],
    side: int,
    margin: int,
    stride: int,
    workers: int | None = 1,
) -> NDArray[Any]:
    """From (..., channels) to (maps, ...), by a network that does so for a batch."""

    def run(spans: tuple[Span, Span]) -> tuple[Span, NDArray[Any]]:
        window, core = spans
        maps = network(np.ascontiguousarray(pad_to(array[window], stride))[None])[0]
        pairs = zip(window, core, strict=True)
        return core, maps[:, *(slice(c.start - w.start, c.stop - w.start) for w, c in pairs)]

    spans = list(windows(array.shape[:-1], side, margin, stride))
    if len(spans) == 1:
        return run(spans[0])[1]
    whole = None
    for core, maps in parallel_map(run, spans, workers):
        whole = np.empty((len(maps), *array.shape[:-1]), maps.dtype) if whole is None else whole
        whole[:, *core] = maps
    return np.asarray(whole)
