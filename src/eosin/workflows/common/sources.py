"""Reading one image, whether it is a file, an array or a part of a slide."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.io.images import read_scaled_image
from eosin.runtime.parallel import batches, count_workers

T = TypeVar("T")
Source: TypeAlias = Path | Pixels | Callable[[], tuple[Pixels, float | None]]
"""An image file, an array, or a function that reads pixels and their scale."""

SAMPLE_IMAGES = 32
SAMPLE_PIXELS = 50_000_000
CHUNK = 16


def read_source(source: Source, mpp: float | None) -> tuple[Pixels, float | None]:
    """Pixels and their scale. `mpp` serves where the source states none."""
    if isinstance(source, np.ndarray):
        return source, mpp
    rgb, own = read_scaled_image(source) if isinstance(source, Path) else source()
    return rgb, own or mpp


def read_sample(
    sources: Sequence[Source], mpp: float | None, most: int = SAMPLE_IMAGES
) -> list[tuple[Pixels, float | None]]:
    """A few readable images, picked at random but the same each time."""

    def readable() -> Iterable[tuple[Pixels, float | None]]:
        pixels = 0
        for row in np.random.default_rng(0).permutation(len(sources)):
            try:
                image = read_source(sources[row], mpp)
            except EosinError:  # `describe` reports it.
                continue
            yield image
            if (pixels := pixels + image[0].size // 3) > SAMPLE_PIXELS:
                return

    return list(islice(readable(), most))


def pixel_digest(rgb: Pixels) -> str:
    digest = hashlib.sha256(str(rgb.shape).encode())
    digest.update(np.ascontiguousarray(rgb).data)
    return digest.hexdigest()[:32]


def chunks(items: Sequence[T], workers: int | None) -> Iterator[list[T]]:
    """Enough at a time to hide a task's overhead, and few enough to keep every worker busy."""
    return batches(items, min(CHUNK, 1 + len(items) // (16 * count_workers(workers))))
