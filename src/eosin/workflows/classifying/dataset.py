"""A cohort as one recipe sees it, and fitting that recipe on any of its rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count, some
from eosin.core.samples import LabelledImages, Samples
from eosin.io.tables import simplify
from eosin.model.model import Model
from eosin.runtime.cache import fingerprint
from eosin.workflows.classifying.extraction import (
    Described,
    Observer,
    describe,
    prepare,
    source_filters,
)
from eosin.workflows.common.sources import Source, read_sample, read_source
from eosin.workflows.slides.bags import describe_bags, prepare_pooling
from eosin.workflows.slides.slide_sources import row_sources

MAX_CLASSES = 100
LEARNING_IMAGES = 200
USUAL_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Dataset:
    cohort: Cohort
    """Only the images that could be read."""
    model: Model
    """Prepared, but not fitted."""
    sources: list[Source]
    described: Described
    copies: list[Matrix]
    """The features of each augmented copy of the images."""
    mpp: float | None
    workers: int | None
    seed: int

    @property
    def labels(self) -> Indices:
        return pd.Index(self.cohort.classes).get_indexer(pd.Index(self.cohort.table["label"]))

    def samples(self, rows: Mask, groups: Indices) -> tuple[Model, Samples, Matrix]:
        """What to fit on `rows`: the model, its samples, and every image's features under it."""
        model, values, copies = self.model, self.described.values, [c[rows] for c in self.copies]
        learned = np.zeros(rows.sum(), bool)
        if model.learns_from_pixels:
            own = [self.sources[row] for row in np.flatnonzero(rows)]
            sample = read_sample(own, self.mpp, LEARNING_IMAGES)
            model = model.fit_pixels([model.tiling.to_scale(*image) for image in sample])
            if model.trains_networks:
                model, learned = model.train_networks(self._images(model, rows, groups))
            values = describe(model, self.sources, self.mpp, self.workers, cached=True).values
            copies = _augmented(model, own, self.mpp, self.workers, self.seed)
        times, size = 1 + len(copies), int(rows.sum())
        samples = Samples(
            np.vstack([values[rows], *copies]) if copies else values[rows],
            np.tile(self.labels[rows], times),
            np.tile(groups[rows], times),
            np.ones(times * size),
            # A network is too sure of the rows that it has learned for them to calibrate it.
            (np.arange(times * size) < size) & ~np.tile(learned, times),
            self.cohort.classes,
            self.seed,
        )
        return replace(model, about={"usual_flags": self._usual_flags(rows)}), samples, values

    def _images(self, model: Model, rows: Mask, groups: Indices) -> LabelledImages:
        own, filters_for = np.flatnonzero(rows), source_filters(model)

        def read(row: int) -> Pixels:
            source = self.sources[own[row]]
            rgb = model.tiling.to_scale(*read_source(source, self.mpp))
            for step in filters_for(source):
                rgb = step.apply(rgb)
            return rgb

        digests = [self.described.digests[row] for row in own]
        identity = fingerprint(digests, self.mpp, model.tiling, model.filters)
        labels, classes = self.labels[rows], self.cohort.classes
        return LabelledImages(
            read, labels, groups[rows], classes, identity, self.seed, self.workers
        )

    def _usual_flags(self, rows: Mask) -> list[str]:
        """Flags that are ordinary for some class, as 'no tissue' is for a class of background."""
        labels = self.labels
        sizes = np.bincount(labels[rows])
        flagged = Counter(
            (flag, labels[row])
            for row in np.flatnonzero(rows)
            for flag in self.described.flags[row]
        )
        usual = (
            f for (f, label), times in flagged.items() if times > 1 + USUAL_SHARE * sizes[label]
        )
        return sorted(set(usual))


def check_classes(cohort: Cohort) -> None:
    classes = cohort.classes
    if len(classes) < 2:
        raise EosinError(
            f"{cohort.root} has only one class ({some(classes) or 'none readable'}). Training "
            "needs two or more: put each class in its own folder, or pass --table or --label. "
            "To learn from masks, boxes or points, leave out --recipe."
        )
    if len(classes) > min(MAX_CLASSES, len(cohort) - 1):
        raise EosinError(
            f"{cohort.root} has {count(len(classes), 'class')} ({some(classes)}) for "
            f"{count(len(cohort), 'image')}. The most is {MAX_CLASSES}, with several images each. "
            "If these are not the labels, pass --label."
        )


def model_labels(cohort: Cohort, classes: Sequence[str]) -> pd.Series:
    """The cohort's labels as the model spells them."""
    spelling = {simplify(name): name for name in classes} | {name: name for name in classes}
    known = {name: spelling.get(name) or spelling.get(simplify(name)) for name in cohort.classes}
    if unknown := [name for name, found in known.items() if found is None]:
        raise EosinError(
            f"{cohort.root} has classes that the model does not: {some(unknown)}. It knows "
            f"{some(classes, 20)}. Rename the folders, or give a --table with its names."
        )
    return cohort.table["label"].map(known)


def load_dataset(
    cohort: Cohort,
    recipe: Model,
    mpp: float | None,
    workers: int | None,
    seed: int,
    observe: Observer | None = None,
) -> Dataset:
    """Run every step that learns nothing from the cohort, once. Unreadable images are left out."""
    sources: list[Source] = [*row_sources(cohort.root, cohort.table, cohort.unit)]
    if recipe.role("pooling"):
        model = fixed = prepare_pooling(recipe, cohort.paths, mpp)
        described = describe_bags(model, cohort.paths, mpp, workers)
    else:
        model = prepare(recipe, sources, mpp)
        # Where pixel steps learn, features wait for each fold, and this pass only checks images.
        fixed = model.without_features() if model.learns_from_pixels else model
        described = describe(fixed, sources, mpp, workers, cached=True, observe=observe)
    if not described.readable.all():
        failures = zip(cohort.table["path"], described.failures, strict=True)
        cohort = cohort.without({path: reason for path, reason in failures if reason})
        check_classes(cohort)
        kept = np.flatnonzero(described.readable)
        described, sources = described.take(kept), [sources[row] for row in kept]
    copies = _augmented(fixed, sources, mpp, workers, seed)
    return Dataset(cohort, model, sources, described, copies, mpp, workers, seed)


def _augmented(
    model: Model, sources: list[Source], mpp: float | None, workers: int | None, seed: int
) -> list[Matrix]:
    return [
        describe(model, sources, mpp, workers, cached=True, augment=(seed, copy)).values
        for copy in range(model.copies if model.role("augment") else 0)
    ]
