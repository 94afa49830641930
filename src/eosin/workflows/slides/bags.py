"""Slides as bags of tiles, for models that learn from one label per slide."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import eosin
from eosin.core.arrays import Matrix
from eosin.core.atomic import atomic
from eosin.core.errors import EosinError
from eosin.io.images import reason_of
from eosin.io.slide import open_slide
from eosin.learn.bags.pooling import as_bags
from eosin.model.model import Model
from eosin.runtime.cache import cache_folder, fingerprint
from eosin.runtime.progress import log
from eosin.workflows.classifying.answers import answer
from eosin.workflows.classifying.extraction import Described, describe
from eosin.workflows.common.sources import Source
from eosin.workflows.slides.slide_features import SlideFeatures, describe_slide, tile_slide
from eosin.workflows.slides.slide_sources import SlideTile, Thumbnail

SAMPLED_SLIDES, SAMPLED_TILES = 8, 8


@dataclass(frozen=True)
class StoredBag:
    path: Path

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        return np.asarray(np.load(self.path), dtype)


def sample_sources(model: Model, paths: list[Path], mpp: float | None) -> list[Source]:
    """A few tiles from a few slides, to prepare the model on."""
    if model.learns_from_pixels or model.role("augment"):
        raise EosinError(
            f"The recipe '{model.recipe}' augments images or learns from their pixels, which "
            "pooling over tiles does not allow. Leave those steps out."
        )
    found: list[Source] = []
    rng, reason = np.random.default_rng(0), "it has no tissue."
    for path in (paths[row] for row in rng.permutation(len(paths))):
        try:
            slide = open_slide(path, mpp)
            tiles = tile_slide(model, slide)[1]
        except EosinError as error:
            reason = reason_of(error)
            continue
        rows = rng.permutation(len(tiles))[:SAMPLED_TILES]
        found += [SlideTile(path, slide.require_mpp(), tiles.size, tiles.box(row)) for row in rows]
        if len(found) >= SAMPLED_SLIDES * SAMPLED_TILES:
            break
    if not found:
        raise EosinError(f"None of the slides can be used. {path}: {reason}")
    return found


def describe_bags(
    model: Model, paths: list[Path], mpp: float | None, workers: int | None
) -> Described:
    """One bag per slide, kept in the cache, so that an interrupted run goes on where it was."""
    described = describe(model.without_features(), [*map(Thumbnail, paths)], None, workers)
    steps = fingerprint(eosin.__version__, model.tiling, model.filters, model.extractors, mpp)
    bags = [StoredBag(cache_folder())] * len(paths)
    for row in np.flatnonzero(described.readable):
        stat = paths[row].stat()
        key = fingerprint(steps, described.digests[row], stat.st_size, stat.st_mtime_ns)
        bags[row] = StoredBag(cache_folder() / "bags" / f"{key[:32]}.npy")
        try:
            _store(model, paths[row], mpp, workers, bags[row].path)
        except EosinError as error:
            described.failures[row] = reason_of(error)
    return replace(described, values=as_bags(*bags), flags=[()] * len(paths))


def _store(model: Model, path: Path, mpp: float | None, workers: int | None, target: Path) -> None:
    with suppress(OSError, ValueError, EOFError):
        np.load(target, "r")
        return
    described = describe_slide(model, open_slide(path, mpp), workers=workers)
    if len(described.damaged):
        log.warning("%s: %d damaged tiles were left out.", path, len(described.damaged))
    if not len(described.features):
        raise EosinError("it has no readable tissue.")
    with atomic(target) as draft:
        np.save(draft, described.features.values)


def answer_bag(model: Model, described: SlideFeatures) -> tuple[pd.DataFrame, Matrix | None]:
    """The slide's row, and each tile's attention if the model has any. Tiles get no class.

    Attention is for the positive class of two, or else for the predicted class.
    """
    bag = described.features.values
    row = answer(model, as_bags(bag))
    attention = model.role("pooling")[0].attention(bag)
    shown = model.positive or row["predicted"].iloc[0]
    if attention is None or not row["predicted"].iloc[0]:
        return row, None
    return row, attention[:, model.classes.index(shown)]
