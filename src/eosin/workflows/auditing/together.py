"""Which copies to keep in one fold, when keeping them all together leaves nothing to hold out."""

import numpy as np
import pandas as pd

from eosin.core.arrays import Indices
from eosin.core.errors import count
from eosin.features.copies.grouping import SAME_FIELD, Groups
from eosin.workflows.auditing.survey import Survey
from eosin.workflows.common.splits import link

LARGEST_SHARE, FEWEST_GROUPS = 2 / 3, 3
BLOCKS = 10
STRAY_SHARE = 0.05


def keep_together(survey: Survey, patients: pd.Series) -> tuple[Indices, list[str]]:
    """A number for each image, shared by those that a fold must not part, and any warnings.

    These are the groups of copies, with two exceptions where validation would be impossible.
    """
    groups, warnings = survey.groups, []
    if _too_coarse(groups) and not _too_coarse(blocks := _cut_chains(survey)):
        groups = blocks
        if (patients == "").any():
            warnings.append(
                "Overlapping crops chain most of the images together, so they were held out in "
                "blocks. Crops at the edge of a block overlap the next, which flatters the "
                "figures. Add images of other slides."
            )
    alone = np.arange(len(groups))
    if _too_coarse(link(groups, patients)) and not _too_coarse(link(alone, patients)):
        shared = (patients.groupby(groups).transform("nunique") > 1).to_numpy()
        # If many images are shared, the ids are wrong, and holding out by them would leak.
        if 0 < shared.mean() <= STRAY_SHARE:
            groups = patients.groupby([groups, patients]).ngroup().to_numpy()
            warnings.append(
                f"The {count(int(shared.sum()), 'image')} that patients share would join most "
                "patients into one, so they are on both sides of the folds. Remove them: "
                "'eosin audit' lists them."
            )
    return groups, warnings


def _too_coarse(groups: Indices) -> bool:
    sizes = np.unique(groups, return_counts=True)[1]
    return len(sizes) < FEWEST_GROUPS or bool(sizes.max() > LARGEST_SHARE * len(groups))


def _cut_chains(survey: Survey) -> Indices:
    """Join the pairs again, the most overlapping first, but partial ones only into small blocks."""
    blocks = Groups(len(survey.groups))
    pairs = survey.pairs.sort_values("overlap", ascending=False, kind="stable")
    for first, second, overlap in zip(
        pairs["first"], pairs["second"], pairs["overlap"], strict=True
    ):
        joined = blocks.size(first) + blocks.size(second)
        if overlap >= SAME_FIELD or joined <= len(survey.groups) / BLOCKS:
            blocks.join(first, second)
    return blocks.numbers()
