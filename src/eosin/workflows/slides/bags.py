"""Slides as bags of tiles, for models that learn from one label per slide."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import eosin
from eosin.core.arrays import Matrix
from eosin.core.atomic import write_atomically
from eosin.core.errors import EosinError
from eosin.io.companions import slide_stamp
from eosin.io.images import reason_of
from eosin.io.slide import open_slide
from eosin.learn.bags.pooling import as_bags
from eosin.model.model import Model
from eosin.runtime.cache import cache_folder, fingerprint
from eosin.runtime.progress import log
from eosin.workflows.classifying.answers import answer
from eosin.workflows.classifying.extraction import Described, describe
from eosin.workflows.common.jobs import name_jobs
from eosin.workflows.slides.sampling import sample_slides
from eosin.workflows.slides.slide_features import SlideFeatures, describe_slide
from eosin.workflows.slides.slide_sources import Thumbnail


@dataclass(frozen=True)
class StoredBag:
    path: Path

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Matrix:
        return np.asarray(np.load(self.path), dtype)


def prepare_pooling(model: Model, paths: list[Path], mpp: float | None) -> Model:
    """The model, prepared on a few tiles of a few slides."""
    if model.learns_from_pixels or model.role("augment"):
        raise EosinError(
            f"The recipe '{model.recipe}' augments images or learns from their pixels, which "
            "pooling over tiles does not allow. Leave those steps out."
        )
    # Neighbours in a cohort are usually of one class.
    mixed = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))]
    sample = sample_slides(model, name_jobs([(str(path), path) for path in mixed]), mpp)
    if isinstance(sample, str):
        raise EosinError(f"None of the slides can be used. {sample}")
    return model.prepare(sample)


def describe_bags(
    model: Model, paths: list[Path], mpp: float | None, workers: int | None
) -> Described:
    """One bag per slide, kept in the cache, so that an interrupted run goes on where it was."""
    described = describe(model.without_features(), [*map(Thumbnail, paths)], None, workers)
    steps = fingerprint(eosin.__version__, model.tiling, model.filters, model.extractors, mpp)
    bags = [StoredBag(cache_folder())] * len(paths)
    for row in np.flatnonzero(described.readable):
        key = fingerprint(steps, described.digests[row], *slide_stamp(paths[row]))
        try:
            bags[row] = _store(model, paths[row], mpp, workers, key[:32])
        except EosinError as error:
            described.failures[row] = reason_of(error)
    return replace(described, values=as_bags(*bags), flags=[()] * len(paths))


def _store(model: Model, path: Path, mpp: float | None, workers: int | None, key: str) -> StoredBag:
    target = cache_folder() / "bags" / f"{key}.npy"
    with suppress(OSError, ValueError, EOFError):
        np.load(target, "r")
        return StoredBag(target)
    described = describe_slide(model, open_slide(path, mpp), workers=workers)
    if not len(described.features):
        raise EosinError("it has no readable tissue.")
    if len(described.damaged):
        log.warning("%s: %d damaged tiles were left out.", path, len(described.damaged))
        # Never looked up: a sound copy of the slide can have the same size and date.
        target = target.with_stem(f"{key}-damaged")
    content = io.BytesIO()
    np.save(content, described.features.values)  # Given a file, it would hide a full disk's errno.
    write_atomically(target, content.getvalue())
    return StoredBag(target)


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
