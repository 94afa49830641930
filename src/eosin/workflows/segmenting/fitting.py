"""Fitting a segmenter to some of the cases: by tuning its settings, or by training a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from eosin.core.arrays import Indices, Mask
from eosin.core.errors import EosinError, count, some
from eosin.core.units import zoom
from eosin.deep.objects.finder import Finder, Marked, pooled
from eosin.learn.folds import deal
from eosin.metrics.segmentation import agreement
from eosin.model.model import Model
from eosin.runtime.extras import require_extra
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import log, track
from eosin.segment.base import Example, Segmenter
from eosin.workflows.common.splits import Split
from eosin.workflows.segmenting.cases import Cases
from eosin.workflows.segmenting.inventory import Stock, read_as, recipe_for, sized_for
from eosin.workflows.segmenting.judging import truth_of
from eosin.workflows.segmenting.outlining import segmenter_of

HeldOut: TypeAlias = dict[int, tuple[str, Model]]
"""By an image's row: its fold, and a model that was neither fitted nor tuned on it."""

MAX_TRAINING_PIXELS = 500_000_000
"""At the working scale. All are held in memory, at up to 11 bytes each."""
TUNING_VALUES = 120_000_000
"""Of the held-out images' maps, about one for each pixel and class, that are kept for tuning."""
SPARED = 0.15


@dataclass(frozen=True, eq=False)
class Fitter(ABC):
    recipe: Model
    cases: Cases
    """Those that are sound."""
    stocks: Sequence[Stock]

    @property
    def strata(self) -> Indices:
        """Whether each image has objects. Both sides of a split need some that do."""
        return np.array([len(stock.diameters) > 0 for stock in self.stocks], int)

    @abstractmethod
    def fit(self, rows: Mask, groups: Indices, seed: int) -> Model:
        """A model that has seen only these rows."""

    @abstractmethod
    def validate(self, plan: Split, seed: int, every_fold: bool) -> tuple[Model, HeldOut]:
        """The final model, and those to score."""

    def with_step(self, step: Any) -> Model:
        return self.recipe.with_steps(segmenter=[step])


def make_fitter(recipe: Model, cases: Cases) -> Fitter:
    """Reads every case, so that all that is wrong is known before any training."""
    if recipe.learns_from_pixels:
        raise EosinError("A segmenter's colour step must have a fixed target, not a learned one.")
    step = segmenter_of(recipe)
    if isinstance(step, Finder):
        require_extra("deep", f"Training '{recipe.recipe}'")
    cases, stocks = cases.map("Reading images", Stock.of)
    if not any(len(stock.diameters) for stock in stocks):
        raise EosinError(f"Every truth in {cases.cohort.root} is empty. Outline some objects.")
    if cases.form not in step.learns_from:
        raise EosinError(
            f"The truths in {cases.cohort.root} are {cases.form}, and '{recipe.recipe}' needs "
            f"{' or '.join(step.learns_from)}. Use --recipe {recipe_for(cases.form, stocks)}."
        )
    if not isinstance(step, Finder):
        return _Tuner(recipe, cases, stocks)
    paths = list(cases.cohort.table["path"])
    step = read_as(step, stocks, paths)
    if step.classes:
        log.info("  Classes: %s.", some(step.classes, 20))
    if step.masks == "classes":
        log.info("  If the masks' values number objects instead, --set segmenter.masks=objects.")
    if empty := [path for path, s in zip(paths, stocks, strict=True) if not len(s.diameters)]:
        log.info(
            "  With no objects, and learned as that: %s (%s).",
            count(len(empty), "image"),
            some(empty),
        )
    if not step.needs_scale:
        log.info("  The images have no pixel size, so sizes are in pixels. --mpp gives microns.")
    return _Trainer(recipe.with_steps(segmenter=[step]), cases, stocks)


def _check_memory(cases: Cases, step: Segmenter, stocks: Sequence[Stock]) -> None:
    zooms = [zoom(step.scale_of(stock.mpp, stock.shape), step.mpp) for stock in stocks]
    if np.square(zooms) @ [math.prod(stock.shape) for stock in stocks] > MAX_TRAINING_PIXELS:
        raise EosinError(
            f"The images of {cases.cohort.root} do not fit in memory: the most is "
            f"{MAX_TRAINING_PIXELS:,} pixels at the segmenter's scale. Use fewer."
        )


@dataclass(frozen=True, eq=False)
class _Tuner(Fitter):
    @cached_property
    def _examples(self) -> list[Example]:
        step = segmenter_of(self.recipe)
        _check_memory(self.cases, step, self.stocks)

        def shrink(row: int) -> Example:
            case = self.cases.read(row)
            truth, mpp = truth_of(case, step).mask(), step.scale_of(case.mpp, case.rgb.shape)
            return step.shrink(Example(self.recipe.filter(case.rgb), truth, mpp, {}))

        return list(parallel_map(shrink, range(len(self.stocks)), self.cases.workers))

    def fit(self, rows: Mask, groups: Indices, seed: int) -> Model:
        chosen = [self._examples[row] for row in np.flatnonzero(rows).tolist()]
        return self.with_step(segmenter_of(self.recipe).fit(chosen, agreement))

    def validate(self, plan: Split, seed: int, every_fold: bool) -> tuple[Model, HeldOut]:
        jobs = [*(plan.folds[name][0] for name in plan.scored), np.ones(len(self._examples), bool)]
        fit = partial(self.fit, groups=plan.groups, seed=seed)
        *models, final = track(parallel_map(fit, jobs, self.cases.workers), "Fitting", len(jobs))
        return final, {
            int(row): (name, model)
            for name, model in zip(plan.scored, models, strict=True)
            for row in np.flatnonzero(plan.folds[name][1])
        }


@dataclass(frozen=True, eq=False)
class _Trainer(Fitter):
    """A network learns from one side, and its thresholds are chosen on the other."""

    def fit(self, rows: Mask, groups: Indices, seed: int) -> Model:
        spared = rows & (self._deal(rows, groups, [1 - SPARED, SPARED], seed) == 1)
        if (spared == rows).all():
            spared = np.zeros_like(rows)
        trial = self._train(rows & ~spared, spared, seed)
        return self.with_step(_tuned(trial.step, [(trial, spared)]))

    def validate(self, plan: Split, seed: int, every_fold: bool) -> tuple[Model, HeldOut]:
        held_out: HeldOut = {}
        trials = []
        for name in plan.scored if every_fold else [plan.widest]:
            learned, held = plan.folds[name]
            sizes = (count(int(rows.sum()), "image") for rows in (learned, held))
            log.info(
                "Learning from %s, and holding out %s by %s.",
                *sizes,
                plan.kind.replace("holdout", "image"),
            )
            trial = self._train(learned, ~learned, seed)
            trials.append((trial, ~learned))
            # Each half is scored with the thresholds that the other half chose.
            halves = self._deal(held, plan.groups, [0.5, 0.5], seed)
            for half in (held & (halves == 0), held & (halves == 1)):
                model = self.with_step(_tuned(trial.step, [(trial, ~learned & ~half)]))
                held_out |= dict.fromkeys(np.flatnonzero(half).tolist(), (name, model))
        return self.with_step(_tuned(self._on_everything(trial.step, seed), trials)), held_out

    def _on_everything(self, step: Finder, seed: int) -> Finder:
        """The last fold's network goes on a little, with the images that were kept from it."""
        log.info("Going on with all %s.", count(len(self.stocks), "image"))
        examples = self._read(step, np.ones(len(self.stocks), bool))
        more = step.going_on(self.recipe.role("segmenter")[0].precision)
        final = more.learn(examples, [], seed, self.cases.workers)
        state = {**final.state, "curves": step.state["curves"]}
        return replace(final, epochs=step.epochs, rate=step.rate, state=state)

    def _read(self, step: Finder, rows: Mask) -> list[Marked]:
        def read(row: int) -> Marked:
            case = self.cases.read(row)
            rgb = step.to_scale(self.recipe.filter(case.rgb), case.mpp)
            return Marked(rgb, truth_of(case, step).resized(rgb.shape[:2]))

        return list(parallel_map(read, np.flatnonzero(rows).tolist(), self.cases.workers))

    def _deal(self, rows: Mask, groups: Indices, shares: list[float], seed: int) -> Indices:
        parts = np.zeros(len(rows), int)
        parts[rows] = deal(self.strata[rows], groups[rows], shares, seed)
        return parts

    def _train(self, learned: Mask, held: Mask, seed: int) -> "_Trial":
        untrained: Finder = self.recipe.role("segmenter")[0]
        step = sized_for(untrained, [self.stocks[row] for row in np.flatnonzero(learned).tolist()])
        _check_memory(self.cases, step, self.stocks)
        watched, others = self._read(step, held), np.flatnonzero(held).tolist()
        step = step.learn(self._read(step, learned), watched, seed, self.cases.workers)
        pixels = sum(math.prod(one.truth.shape) for one in watched)
        every = 1 + pixels * (2 + len(step.classes)) // TUNING_VALUES
        truths = dict(zip(others[::every], watched[::every], strict=True))
        seen = parallel_map(lambda one: step.look(one.rgb), truths.values(), self.cases.workers)
        return _Trial(step, truths, dict(zip(truths, list(seen), strict=True)), self.cases.workers)


@dataclass(frozen=True, eq=False)
class _Trial:
    """A trained network, and what it made of held-out images, by row."""

    step: Finder
    truths: dict[int, Marked]
    seen: dict[int, Any]
    workers: int | None
    known: dict[object, tuple[float, float]] = field(default_factory=dict)

    def merits(self, settings: dict[str, Any], rows: Mask) -> list[tuple[float, float]]:
        step = replace(self.step, **settings)

        def merit(row: int) -> tuple[float, float]:
            if (key := (row, *settings.values())) not in self.known:
                self.known[key] = step.merit(self.truths[row].truth, step.decide(self.seen[row]))
            return self.known[key]

        return list(parallel_map(merit, [row for row in self.truths if rows[row]], self.workers))


def _tuned(step: Finder, trials: Sequence[tuple[_Trial, Mask]]) -> Finder:
    """The step with the `choices` that do best on those rows of each trial."""

    def score(candidate: Finder) -> float:
        settings = {key: getattr(candidate, key) for key in step.choices}
        return pooled(merit for trial, rows in trials for merit in trial.merits(settings, rows))

    return step.best_by(score).finished()
