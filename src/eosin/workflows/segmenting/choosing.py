"""The default recipe for images whose labels are masks, boxes or points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from eosin.core.arrays import PathLike
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.io.cohort import read_cohort
from eosin.io.files import find_images
from eosin.io.slide import is_slide
from eosin.runtime.progress import log

PEEKED = 48


def choose_recipe(data: Cohort | PathLike, mpp: float | None, **columns: Any) -> str:
    """'default' if the images have classes to tell apart. Otherwise the recipe for their truths."""
    if isinstance(data, Cohort):
        paths = data.paths
    else:
        images, others = find_images(Path(data))
        paths = [Path(data) / name for name in images if others]
    paths = paths[:: 1 + len(paths) // PEEKED]
    # The annotations of a slide label its tiles.
    if not paths or is_slide(paths[0]):
        return "default"
    from eosin.io.truth_files import find_truths

    if not any(find_truths(paths)):
        return "default"
    try:
        cohort = data if isinstance(data, Cohort) else read_cohort(data, labelled=None, **columns)
    except EosinError:  # Training says what is wrong.
        cohort = None
    if cohort is None or len(set(cohort.classes) - {""}) > 1:
        log.info("To learn the objects marked in these images, name a recipe: see 'eosin list'.")
        return "default"
    from eosin.workflows.segmenting.cases import Cases
    from eosin.workflows.segmenting.inventory import Stock, recipe_for

    few = replace(cohort, table=cohort.table[:: 1 + len(cohort) // PEEKED].reset_index(drop=True))
    cases, stocks = Cases.find(few, None, mpp, None, quiet=True).map("Looking at truths", Stock.of)
    recipe = recipe_for(cases.form, stocks)
    log.info("The labels are %s, so the recipe is '%s'.", cases.form, recipe)
    return recipe
