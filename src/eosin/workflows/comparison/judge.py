"""What `compare` needs to know of a task: the images, the folds, and how to try a recipe."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import pandas as pd

from eosin.core.arrays import Indices, Matrix
from eosin.core.cohort import Cohort
from eosin.metrics.intervals import Estimate
from eosin.model.model import Model

SCORE = "score"


@dataclass(frozen=True, kw_only=True, eq=False)
class Terms:
    """The options of `compare` that a judge needs."""

    metric: str | None
    split: str | None
    folds: int | None
    seed: int
    columns: dict[str, Any]
    """`table`, `label`, `patient` and `site`, as `read_cohort` takes them."""
    mpp: float | None
    workers: int | None
    by: str | None = None


@dataclass(frozen=True, eq=False)
class Contest:
    """All that is the same for every recipe."""

    cohort: Cohort
    """The images that could be read."""
    metric: str
    """The name of the weighted mean of the images' scores."""
    split: str
    folds: tuple[str, ...]
    """Each is one trial of each recipe."""
    groups: Indices
    """Images of one group (a patient, or copies) are resampled and tested as one."""
    identity: str
    """A fingerprint of the pixels, truth, folds and options. Saved trials must match it."""
    weights: Matrix | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe on one fold."""

    table: pd.DataFrame
    """Plain values for each held-out image, indexed by its row in the cohort.

    Its `SCORE` is from 0 to 1, and higher is better.
    """
    fit_seconds: float = 0.0
    """To fit the recipe once, after `prepare`."""
    ms_per_image: float | None = None
    """To answer for a new image. One fold's figure is enough."""
    model_bytes: int = 0
    inner: float | None = None
    """The metric, measured without this fold's images. If None, the other folds' scores serve."""


class Judge(ABC):
    """Judges are sent to Dask workers, so they and what they prepare must pickle."""

    contest: Contest

    def shares(self, recipe: Model) -> str:
        """Recipes with the same answer are prepared once."""
        return ""

    def prepare(self, recipe: Model) -> Any:
        """The work that the folds have in common, such as features."""
        return None

    def at_once(self, prepared: Any) -> int:
        """How many trials may run together. 0 means in turn, each with the whole machine."""
        return 1024

    @abstractmethod
    def trial(self, prepared: Any, recipe: Model, fold: str) -> Trial:
        """An `EosinError` puts this recipe out, and the others go on."""

    @abstractmethod
    def metrics(self, table: pd.DataFrame) -> dict[str, Estimate]:
        """A recipe's columns in the ranking, the contest's metric among them, from its trials."""


def model_bytes(model: Model) -> int:
    """Of what was learned or loaded, which is nearly all of a model file."""
    parts = [part for step in model.role(*model.steps) for part in step.state.values()]
    return sum(len(part) if isinstance(part, bytes) else part.nbytes for part in parts)
