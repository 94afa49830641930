"""From a slide to the features of its tiles: for `predict`, `embed` and training alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.features import Features
from eosin.core.tiles import Tiles
from eosin.io.slide import Slide
from eosin.model.model import Model
from eosin.stain.hue import is_plainly_stained
from eosin.tiling.focus import quality_flags
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import Batch, map_tiles, tissue_mosaic
from eosin.tiling.tissue import Tissue, find_tissue

Flags: TypeAlias = list[tuple[str, ...]]


class TileFeatures(NamedTuple):
    """One batch of tiles."""

    values: Matrix
    flags: Flags
    stained: Mask
    """Which have the colours of H&E."""


@dataclass(frozen=True, eq=False)
class SlideFeatures:
    features: Features
    """A row for each tile that could be read, indexed by `x, y, width, height`."""
    flags: Flags
    damaged: Tiles
    stained: Mask


def require_scale(model: Model, path: object) -> tuple[int, float]:
    """The side and the scale of the model's tiles, which the slide at `path` needs."""
    if model.tiling.size is None or model.tiling.mpp is None:
        raise EosinError(
            f"{path} is a slide, but the model was trained on images of unknown scale. "
            "Pass their microns per pixel as --model-mpp (a 20x scan is usually 0.5)."
        )
    return model.tiling.size, model.tiling.mpp


def tile_slide(model: Model, slide: Slide) -> tuple[Tissue, Tiles]:
    """The slide's tissue, and the model's tiles on it."""
    size, mpp = require_scale(model, slide.path)
    tissue = find_tissue(slide)
    return tissue, lay_grid(slide, size, mpp, tissue)


def adapt_filters(model: Model, slide: Slide, tiles: Tiles) -> Model:
    """The model with filters that treat all of this slide's tiles alike."""
    if not model.filters:
        return model
    mosaic = tissue_mosaic(slide, tiles)
    for role in ("colour", "enhance"):
        adapted = []
        for step in model.role(role):
            adapted.append(step.for_slide(mosaic))
            mosaic = adapted[-1].apply(mosaic)
        model = model.with_steps(**{role: adapted})
    return model


def flag_tile(model: Model, rgb: Pixels) -> tuple[str, ...]:
    flags = quality_flags(rgb)
    return tuple(
        dict.fromkeys(flags + [flag for step in model.filters for flag in step.flags(rgb)])
    )


def stream_features(
    model: Model, slide: Slide, tiles: Tiles, workers: int | None = None, *, flagged: bool = True
) -> Iterator[Batch[TileFeatures]]:
    """Batches of features and flags, in the order of `tiles`."""
    adapted = adapt_filters(model, slide, tiles)

    def describe(images: list[Pixels], _: Tiles) -> TileFeatures:
        flags = [flag_tile(adapted, rgb) if flagged else () for rgb in images]
        stained = np.array([flagged and is_plainly_stained(rgb) for rgb in images])
        return TileFeatures(adapted.extract(images), flags, stained)

    return map_tiles(describe, slide, tiles, workers)


def describe_slide(
    model: Model, slide: Slide, tiles: Tiles | None = None, workers: int | None = None
) -> SlideFeatures:
    """All the features at once, of `tiles` or else of the tiles on tissue. `model` is prepared."""
    tiles = tile_slide(model, slide)[1] if tiles is None else tiles
    values = np.empty((len(tiles), len(model.columns)), np.float32)
    read, stained = np.zeros((2, len(tiles)), bool)
    flags: Flags = []
    for batch in stream_features(model, slide, tiles, workers):
        if batch.result:
            values[len(flags) : len(flags) + len(batch.rows)] = batch.result.values
            flags += batch.result.flags
            read[batch.rows], stained[batch.rows] = True, batch.result.stained
    features = Features(values[: len(flags)], model.columns, tiles.take(read).to_frame())
    return SlideFeatures(features, flags, tiles.take(~read), stained[read])
