"""What to learn from in a cohort of slides: its annotations, or each slide's label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.io.files import find_images
from eosin.io.slide import is_slide, open_slide
from eosin.model.catalog import make_step
from eosin.model.model import Model
from eosin.runtime.progress import log
from eosin.tiling.grid import USUAL_MPP, USUAL_SIZE
from eosin.workflows.common.inputs import announce

PEEKED_FILES = 25


def _few(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:: 1 + len(paths) // PEEKED_FILES]


def are_slides(paths: Sequence[Path]) -> bool:
    return 2 * sum(map(is_slide, _few(paths))) > len(_few(paths))


def uses_annotations(paths: Sequence[Path], model: Model) -> bool:
    if model.role("pooling") or not are_slides(paths):
        return False
    from eosin.io.annotations import find_annotations

    return any(map(find_annotations, paths))


def is_annotated(data: Cohort | PathLike, model: Model) -> bool:
    """Whether `model` will take its labels from annotations, so that the files need none."""
    if isinstance(data, Cohort):
        return uses_annotations(data.paths, model)
    return uses_annotations([Path(data) / name for name in find_images(Path(data))[0]], model)


def suit_recipe(recipe: Model, cohort: Cohort, mpp: float | None) -> Model:
    """The recipe, with a tile size and scale for slides, and pooling if they have only labels."""
    if not (recipe.role("pooling") or are_slides(cohort.paths)):
        return recipe
    scales = []
    for path in _few(cohort.paths):
        with suppress(EosinError):  # The slide is reported when its turn comes.
            scales.append(open_slide(path, mpp).require_mpp())
    size, scale = recipe.tiling.size, recipe.tiling.mpp or max(USUAL_MPP, median(scales or [0]))
    recipe = recipe.with_steps(tiling=[replace(recipe.tiling, size=size or USUAL_SIZE, mpp=scale)])
    if recipe.role("pooling") or uses_annotations(cohort.paths, recipe):
        return recipe
    log.info("These slides have no annotations, so attention will learn from their labels.")
    return recipe.with_steps(pooling=[make_step("pooling", "attention")])


def as_rows(cohort: Cohort, model: Model, mpp: float | None, workers: int | None) -> Cohort:
    """One row for each thing that `model` classifies: an image, a tile or a slide.

    It is announced, so that a misreading shows before the long work.
    """
    if uses_annotations(cohort.paths, model):
        from eosin.workflows.slides.annotated import tile_cohort

        cohort = tile_cohort(cohort, model, mpp, workers)
    elif model.role("pooling") or are_slides(cohort.paths):
        cohort = replace(cohort, unit="slide")
    return announce(cohort)
