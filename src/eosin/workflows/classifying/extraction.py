"""From image files or arrays to features, on all cores, through the cache."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np

import eosin
from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.steps import Filter
from eosin.core.units import ASK_FOR_MPP
from eosin.io.images import reason_of
from eosin.io.slide import Slide
from eosin.model.model import Model
from eosin.runtime.cache import Store, fingerprint
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.stain.hue import is_plainly_stained
from eosin.tiling.focus import quality_flags
from eosin.workflows.common.sources import Source, chunks, pixel_digest, read_sample, read_source
from eosin.workflows.slides.slide_features import adapt_filters, tile_slide
from eosin.workflows.slides.slide_sources import OPEN_SLIDES, SlideTile

Observer: TypeAlias = Callable[[Source, Pixels, str, Sequence[str] | None], None]
"""Is shown each source, its pixels as stored, their digest, and any flags found at that scale."""

BATCH_BYTES = 4_000_000


@dataclass(frozen=True, eq=False)
class Described:
    """One row per source."""

    values: Matrix
    flags: list[tuple[str, ...]]
    digests: list[str]
    """Of the pixels as stored."""
    failures: list[str]
    """Why the image could not be read, or ''."""
    stained: list[bool]
    """Whether it has the colours of H&E."""

    @property
    def readable(self) -> Mask:
        return np.array([not reason for reason in self.failures], bool)

    def take(self, rows: Indices) -> Self:
        lists: Any = (self.flags, self.digests, self.failures, self.stained)
        return type(self)(self.values[rows], *([items[row] for row in rows] for items in lists))

    @classmethod
    def blank(cls, values: Matrix) -> Self:
        size = len(values)
        return cls(values, [()] * size, [""] * size, [""] * size, [True] * size)


def prepare(model: Model, sources: Sequence[Source], mpp: float | None) -> Model:
    """Fix what depends on the kind of images: scale, tile size, the encoder's precision."""
    sample = read_sample(sources, mpp)
    if not sample:
        try:
            read_source(sources[0], mpp)
        except EosinError as error:
            raise EosinError(f"None of the images can be read. {error}") from error
    tiling = model.tiling
    scales = sorted(scale for _, scale in sample if scale)
    if tiling.mpp is None and len(scales) > len(sample) / 2:
        tiling = replace(tiling, mpp=scales[len(scales) // 2])
    for step in model.extractors:
        if step.needs_scale and tiling.mpp is None:
            raise EosinError(
                f"'{step.name}' measures in microns, and the images state no scale. {ASK_FOR_MPP}"
            )
    images = [tiling.to_scale(*image) for image in sample]
    side = round(float(np.median([np.sqrt(rgb.size / 3) for rgb in images])))
    return model.with_steps(tiling=[replace(tiling, size=tiling.size or side)]).prepare(images)


def source_filters(model: Model) -> Callable[[Source], tuple[Filter, ...]]:
    """A function from a source to its filters. A slide's tiles share theirs, as in `predict`."""

    @lru_cache(OPEN_SLIDES)
    def adapted(slide: Slide) -> tuple[Filter, ...]:
        return adapt_filters(model, slide, tile_slide(model, slide)[1]).filters

    def filters(source: Source) -> tuple[Filter, ...]:
        is_adapted = isinstance(source, SlideTile) and model.filters
        return adapted(source.slide) if is_adapted else model.filters  # type: ignore[union-attr]

    return filters


def describe(
    model: Model,
    sources: Sequence[Source],
    mpp: float | None,
    workers: int | None,
    *,
    cached: bool = False,
    augment: tuple[int, ...] = (),
    observe: Observer | None = None,
) -> Described:
    """Read, check and describe every source. `augment` seeds one augmented copy of each."""
    extractors, model_mpp = model.extractors, model.tiling.mpp
    keys = [fingerprint(eosin.__version__, s, model_mpp)[:24] if cached else "" for s in extractors]
    ends = np.cumsum([0, *(len(step.columns()) for step in extractors)])
    size = len(sources)
    result = Described.blank(np.zeros((size, ends[-1]), np.float32))

    filters_for = source_filters(model)

    def show(row: int) -> tuple[Pixels, str]:
        stored, scale = read_source(sources[row], mpp)
        result.digests[row] = digest = pixel_digest(stored)
        rgb = model.tiling.to_scale(stored, scale)
        flags = quality_flags(rgb)
        if observe:
            observe(sources[row], stored, digest, flags if rgb is stored else None)
        result.stained[row] = is_plainly_stained(rgb)
        if augment:
            rng = np.random.default_rng([*augment, int(digest, 16)])
            for augmentation in model.role("augment"):
                rgb = augmentation.apply(rgb, rng)
        for step in filters_for(sources[row]):
            flags += step.flags(rgb)
            rgb = step.apply(rgb)
        result.flags[row] = tuple(dict.fromkeys(flags))
        # Keyed by what the extractor is shown, so that any recipes that agree share features.
        return rgb, digest if rgb is stored or not cached else pixel_digest(rgb)

    def extract(shown: dict[int, tuple[Pixels, str]], store: Store | None) -> None:
        for key, extractor, start, end in zip(keys, extractors, ends, ends[1:], strict=False):
            names = {row: key + digest for row, (_, digest) in shown.items()}
            known = store.get(list(names.values())) if store else {}
            values = result.values[:, start:end]
            for row in (row for row in shown if names[row] in known):
                values[row] = np.frombuffer(known[names[row]], np.float32)
            if new := [row for row in shown if names[row] not in known]:
                values[new] = extractor.extract([shown[row][0] for row in new], model_mpp)
                if store:
                    store.put({names[row]: values[row].tobytes() for row in new})

    def extract_or_blame(shown: dict[int, tuple[Pixels, str]], store: Store | None) -> None:
        try:
            extract(shown, store)
        except EosinError as error:
            for row, image in shown.items():
                if len(shown) == 1:
                    result.failures[row] = reason_of(error)
                else:
                    extract_or_blame({row: image}, store)

    with Store("features") if cached else nullcontext() as store:

        def describe_chunk(rows: list[int]) -> list[int]:
            # A network runs small images a fifth faster in batches.
            shown = {}
            for row in rows:
                try:
                    shown[row] = show(row)
                except EosinError as error:
                    result.failures[row] = reason_of(error)
                if row == rows[-1] or sum(rgb.size for rgb, _ in shown.values()) > BATCH_BYTES:
                    extract_or_blame(shown, store)
                    shown = {}
            return rows

        done = parallel_map(describe_chunk, chunks(range(size), workers), workers)
        for _ in track(
            chain.from_iterable(done), "Augmenting" if augment else "Describing images", size
        ):
            pass
    return result
