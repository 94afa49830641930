"""What a run's images and a slide archive share as things to search."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from eosin.core.arrays import Mask, Matrix, Pixels
from eosin.core.atomic import write_atomically
from eosin.core.samples import Samples
from eosin.learn.scaling import Scale
from eosin.model.model import Model

DIMENSIONS = 255
"""An archive adds one, and FAISS is fastest at a multiple of 16."""
SAMPLE_ROWS = 4000
UNREADABLE = (SafetensorError, OSError, ValueError, LookupError, TypeError)
"""What reading a damaged `write_arrays` file may raise."""


@dataclass(frozen=True, eq=False)
class Projection:
    """Standardised features, and their main principal axes."""

    scale: Scale
    axes: Matrix

    @classmethod
    def fit(cls, sample: Matrix, model: Model) -> Self:
        from sklearn.utils.extmath import randomized_svd

        emphasis = np.concatenate([step.emphasis() for step in model.extractors])
        unlabelled = Samples.of(sample, np.zeros(len(sample), int))
        scale = Scale().with_state(emphasis=emphasis).fit(unlabelled)
        kept = min(DIMENSIONS, *sample.shape)
        axes = randomized_svd(scale.apply(sample), kept, n_iter=2, random_state=0)[2]
        return cls(scale, axes.T.astype(np.float32))

    @classmethod
    def of(cls, arrays: Mapping[str, Any]) -> Self:
        state = {name: arrays[name] for name in ("mean", "gain", "emphasis")}
        return cls(Scale(state=state), arrays["axes"])

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {**self.scale.state, "axes": self.axes}

    def apply(self, values: Matrix) -> Matrix:
        return self.scale.apply(values) @ self.axes


class Library(ABC):
    folder: Path
    model: Model
    """Queries are described by it."""
    table: pd.DataFrame
    """A row per case: `path` (absolute), `name`, `label`, `patient`, `group`, `digest`."""
    patient_pattern: str | None
    """Reads a patient from a path, if the patients here came from one."""

    @property
    def holds_slides(self) -> bool:
        """Whether a case is a whole slide, and not an image or a tile."""
        return False

    @abstractmethod
    def search(self, values: Matrix, k: int, allowed: Mask) -> pd.DataFrame:
        """The nearest to one row of features: `row` in `table`, `similarity`, and a tile's box."""

    @abstractmethod
    def picture(self, hit: Mapping[Any, Any]) -> Pixels:
        """The pixels of one result of `search`."""

    def kin(self, rows: Collection[int], patients: Collection[str] = ()) -> Mask:
        """These rows and patients, whoever else has a copy of the rows, and all their copies."""
        groups, ids = self.table["group"], self.table["patient"].str.casefold()
        copies = groups.isin(groups.iloc[list(rows)])
        own = {*ids[copies], *map(str.casefold, patients)} - {""}
        return groups.isin(groups[copies | ids.isin(own)]).to_numpy()


def unit(vectors: Matrix) -> Matrix:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


def write_arrays(path: Path, about: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Save arrays and a JSON value, in a format that holds no code."""
    members = {**arrays, "about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    write_atomically(path, save({key: np.ascontiguousarray(a) for key, a in members.items()}))


def read_arrays(path: Path) -> tuple[Any, dict[str, NDArray[Any]]]:
    arrays = load_file(path)
    return json.loads(arrays.pop("about").tobytes()), arrays
