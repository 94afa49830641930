"""A run's images or slides, as a library to search. It names patients, so is not in the model."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.core.errors import EosinError
from eosin.core.tiles import BOX_COLUMNS
from eosin.io.images import read_image
from eosin.io.layout import CASES_FILE
from eosin.learn.bags.pooling import Mean
from eosin.model.file import load
from eosin.model.model import Model
from eosin.workflows.classifying.extraction import describe
from eosin.workflows.retrieval.library import (
    SAMPLE_ROWS,
    UNREADABLE,
    Library,
    Projection,
    read_arrays,
    unit,
    write_arrays,
)
from eosin.workflows.slides.slide_sources import SlideTile, Thumbnail

if TYPE_CHECKING:
    from eosin.workflows.classifying.dataset import Dataset

OTHER_DIRECTIONS = 0.3
"""The weight of differences that do not tell classes apart, against those that do."""
MOST_FOR_METRIC = 20_000


def mean_tiles(bags: Matrix) -> Matrix:
    """What slides are compared by. The model's attention would bring in their own labels."""
    return Mean().apply(bags)


def save_cases(
    folder: Path, model: Model, dataset: "Dataset", groups: Indices, patient: str | None = None
) -> None:
    """Store what `eosin similar` and `eosin view` need of the training images.

    `model` is fitted, `groups` numbers duplicates alike, and `patient` is the option of that name.
    """
    values = dataset.described.values
    if model.role("pooling"):
        values = mean_tiles(values)
    elif model.learns_from_pixels:
        values = describe(model, dataset.sources, dataset.mpp, dataset.workers, cached=True).values
    sample = np.random.default_rng(0).permutation(len(values))[:SAMPLE_ROWS]
    projection = Projection.fit(values[sample], model)
    of_tiles = ["slide", "mpp", "size", *BOX_COLUMNS] * (dataset.cohort.unit == "tile")
    listed = dataset.cohort.table[["path", "label", "patient", "site", *of_tiles]]
    about = {
        "data": str(dataset.cohort.root.resolve()),
        "mpp": dataset.mpp,
        "patient": patient,
        "table": listed.assign(group=groups, digest=dataset.described.digests).to_dict("list"),
    }
    vectors = projection.apply(values).astype(np.float16)
    write_arrays(folder / CASES_FILE, about, {"vectors": vectors, **projection.arrays()})


class Cases(Library):
    def __init__(self, folder: Path, data: Path | None = None) -> None:
        """`data` is the folder of the images, if it has moved."""
        self.folder = folder
        try:
            about, arrays = read_arrays(folder / CASES_FILE)
            self.root = data.resolve() if data else Path(about["data"])
            self.mpp: float | None = about["mpp"]
            self.patient_pattern = about["patient"]
            self.vectors = arrays["vectors"].astype(np.float32)
            self._projection = Projection.of(arrays)
            table = pd.DataFrame(about["table"], index=range(len(self.vectors)))
            paths = [str(self.root / name) for name in table.get("slide", table["path"])]
            self.table = table.assign(name=table["path"], path=paths)
            self._labels = pd.factorize(table["label"])[0]
        except UNREADABLE as error:
            raise EosinError(
                f"{folder / CASES_FILE} is damaged ({error}). Copy it again, or train again."
            ) from error
        self._space = lru_cache(maxsize=4)(self._fit_space)

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        return load(self.folder)

    @property
    def holds_slides(self) -> bool:
        return bool(self.model.role("pooling"))

    def search(self, values: Matrix, k: int, allowed: Mask) -> pd.DataFrame:
        if len(values) != len(self._projection.axes):
            raise EosinError(f"{self.folder / CASES_FILE} is of another model. Train again.")
        return self.search_vector(self._projection.apply(values[None])[0], k, allowed)

    def search_vector(self, vector: Matrix, k: int, allowed: Mask) -> pd.DataFrame:
        rows = np.flatnonzero(allowed)
        if not len(rows):
            return pd.DataFrame({"row": rows, "similarity": np.empty(0)})
        centre, directions, points = self._space(allowed.tobytes())
        similarity = points @ unit((vector - centre) @ directions)
        best = np.argsort(-similarity, kind="stable")[:k]
        boxes = self.table.filter(BOX_COLUMNS).iloc[rows[best]].reset_index(drop=True)
        return boxes.assign(row=rows[best], similarity=similarity[best].astype(float))

    def picture(self, hit: Mapping[Any, Any]) -> Pixels:
        case = self.table.iloc[hit["row"]]
        if self.holds_slides:
            return Thumbnail(Path(case["path"]))()[0]
        if "slide" not in case:
            return read_image(case["path"])
        size, x, y, width, height = map(int, case[["size", *BOX_COLUMNS]])
        return SlideTile(Path(case["path"]), case["mpp"], size, (x, y, width, height))()[0]

    def _fit_space(self, allowed: bytes) -> tuple[Matrix, Matrix, Matrix]:
        # Fitted on the candidates alone, or an image's own label would choose its neighbours.
        rows = np.frombuffer(allowed, bool)
        vectors, labels = self.vectors[rows], self._labels[rows]
        step = 1 + len(vectors) // MOST_FOR_METRIC
        centre, directions = class_metric(vectors[::step], labels[::step])
        return centre, directions, unit((vectors - centre) @ directions)


def class_metric(vectors: Matrix, labels: Indices) -> tuple[Matrix, Matrix]:
    """A centre and a linear map that damp what varies within a class, such as staining.

    It is Fisher's discriminant with shrinkage, which keeps the other directions at a lower weight
    so that cases of one class are still ordered by their looks.
    """
    classes, labels = np.unique(labels, return_inverse=True)
    means = np.array([vectors[labels == label].mean(axis=0) for label in range(len(classes))])
    centre, residuals = means.mean(axis=0), vectors - means[labels]
    within = (residuals.T @ residuals).astype(np.float64) / len(vectors)
    within += (np.trace(within) / len(within) + 1e-6) * np.eye(len(within))
    whitening = np.linalg.inv(np.linalg.cholesky(within)).T
    telling = np.linalg.svd((means - centre) @ whitening, full_matrices=False)[2]
    telling = telling[: len(classes) - 1]
    weighting = (
        OTHER_DIRECTIONS * np.eye(len(within)) + (1 - OTHER_DIRECTIONS) * telling.T @ telling
    )
    return centre, (whitening @ weighting).astype(np.float32)
