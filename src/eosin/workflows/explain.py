"""`explain`: which pixels drove a result. It only needs scores, so it serves every classifier."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix, PathLike, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError, did_you_mean
from eosin.learn.bags.pooling import as_bags
from eosin.model.model import Model
from eosin.runtime.parallel import batches, parallel_map
from eosin.workflows.common.inputs import as_model, check_options
from eosin.workflows.common.sources import read_source

MOST_WINDOWS, FEWEST_WINDOWS = 64, 36
PIXEL_BUDGET = 20_000_000
"""Larger images get fewer windows, down to the fewest."""
MAX_EXPLAINED_PIXELS = 25_000_000


@dataclass(frozen=True, eq=False)
class Explanation:
    name: str
    """The class that is explained."""
    probabilities: "pd.Series[float]"
    """By class, of the whole image."""
    evidence: Matrix
    """(row, column): how far the class's log odds fall when the area around a pixel is hidden.

    It is counted from the image's median fall, so positive areas speak most for the class.
    """


def explain(
    model: Model | PathLike,
    image: PathLike | Pixels,
    name: str | None = None,
    *,
    mpp: float | None = None,
    workers: int | None = None,
) -> Explanation:
    """Map the evidence for the class `name`, by default the predicted one.

    Soft windows of the image are faded in turn to its mean colour, and each copy is scored.
    """
    check_options(mpp, "auto", workers)
    trained = as_model(model)
    if not trained.extractors:
        raise EosinError(f"'{trained.recipe}' finds objects. Only a classifier can be explained.")
    if name is not None and name not in trained.classes:
        raise EosinError(f"The model has no class '{name}'. {did_you_mean(name, trained.classes)}")
    stored, scale = read_source(
        as_pixels(image) if isinstance(image, np.ndarray) else Path(image), mpp
    )
    rgb = trained.tiling.to_scale(stored, scale)
    if rgb.size // 3 > MAX_EXPLAINED_PIXELS:
        raise EosinError(f"The image has over {MAX_EXPLAINED_PIXELS:,} pixels. Explain a part.")

    whole = _probabilities(trained, trained.extract([rgb]))
    chosen = trained.classes.index(name) if name else trained.head.decision.decide(whole)[0][0]
    # The filters run first, or a stain normaliser would answer to each window as well.
    unfiltered = trained.with_steps(colour=[], enhance=[])
    falls = _falls(unfiltered, trained.filter(rgb), int(chosen), workers)
    # A plain patch shifts the score wherever it lies, which says nothing of what it hides.
    falls -= np.median(falls)
    evidence = cv2.resize(falls, stored.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    probabilities = pd.Series(whole[0], index=list(trained.classes))
    return Explanation(trained.classes[chosen], probabilities, np.asarray(evidence, np.float32))


def log_odds(model: Model, values: Matrix, position: int) -> Matrix:
    """Of one class against the rest. Unlike a probability, it moves when the model is sure."""
    probabilities = _probabilities(model, values).clip(1e-300)
    rest = np.delete(probabilities, position, axis=1).sum(axis=1)
    return np.asarray(np.log(probabilities[:, position] / rest))


def _probabilities(model: Model, values: Matrix) -> Matrix:
    """To a model of whole slides, each image is a slide of one tile."""
    return model.head.probabilities(as_bags(*values[:, None]) if model.role("pooling") else values)


def hide(rgb: Pixels, shares: Matrix) -> Pixels:
    """The image faded to its mean colour, each pixel by its share from 0 to 1."""
    plain = np.empty_like(rgb)
    plain[:] = np.rint(cv2.mean(rgb)[:3])
    hidden = shares.astype(np.float32)
    return np.asarray(cv2.blendLinear(plain, rgb, hidden, 1 - hidden), np.uint8)


def _falls(model: Model, rgb: Pixels, position: int, workers: int | None) -> Matrix:
    """(windows down, windows across)."""
    height, width = rgb.shape[:2]
    windows = min(max(PIXEL_BUDGET // (height * width), FEWEST_WINDOWS), MOST_WINDOWS)
    down = min(max(round((windows * height / width) ** 0.5), 1), windows)
    rows, columns = _profiles(height, down), _profiles(width, windows // down)

    def describe(pairs: list[tuple[Matrix, Matrix]]) -> Matrix:
        return np.vstack([model.extract([hide(rgb, np.outer(*pair))]) for pair in pairs])

    hidden = parallel_map(describe, batches(product(rows, columns), 4), workers)
    odds = log_odds(model, np.vstack([model.extract([rgb]), *hidden]), position)
    return np.asarray(odds[0] - odds[1:], np.float32).reshape(len(rows), len(columns))


def _profiles(length: int, cells: int) -> Matrix:
    """(cells, length): 1 over a cell, fading out over its neighbours, as an edge is a texture."""
    distance = np.abs((np.arange(length) + 0.5) * cells / length - np.arange(cells)[:, None] - 0.5)
    return np.asarray((1.4 - distance) / 0.8, np.float32).clip(0, 1)
