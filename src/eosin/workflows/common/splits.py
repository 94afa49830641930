"""Which images are held out together."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eosin.core.arrays import Indices, Mask
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError, count, did_you_mean
from eosin.learn.folds import deal, make_folds

SPLITS = ("patient", "site", "image", "holdout")
DEFAULT_FOLDS = 5
BY_IMAGE_ROWS = 1000
VALIDATION, TEST = "validation", "test"
HOLDOUT = {"train": 0.7, VALIDATION: 0.15, TEST: 0.15}


@dataclass(frozen=True, eq=False)
class Split:
    kind: str
    groups: Indices
    """Images of one group are never on both sides, of an outer or an inner fold."""
    folds: dict[str, tuple[Mask, Mask]]
    """(fit, score) rows, by the fold's name."""
    warnings: tuple[str, ...] = ()

    @property
    def scored(self) -> tuple[str, ...]:
        """The folds that give the figures. A holdout's validation part is only to choose on."""
        return tuple(name for name in self.folds if name != VALIDATION)

    @property
    def widest(self) -> str:
        """The fold to score alone. One large patient may fill another, and says little."""
        return max(self.scored, key=lambda name: len(set(self.groups[self.folds[name][1]])))

    @property
    def fits(self) -> list[tuple[Mask, dict[str, Mask]]]:
        """The rows of each fit, and the folds that it scores. A holdout's two share one."""
        if self.kind == "holdout":
            return [(self.folds[TEST][0], {name: held for name, (_, held) in self.folds.items()})]
        return [(fit, {name: held}) for name, (fit, held) in self.folds.items()]

    @property
    def figure(self) -> str:
        """What the figures are called."""
        return {"patient": "new patients", "site": "new sites"}.get(self.kind, "per image")


def link(*ids: pd.Series | Indices) -> Indices:
    """Groups in which rows are joined by any id that they share. '' is shared with nothing."""
    size = len(ids[0])
    firsts = []
    for column in ids:
        codes = pd.factorize(np.asarray(column))[0]
        first = np.unique(codes, return_index=True)[1][codes]
        firsts.append(np.where(np.asarray(column, object) == "", np.arange(size), first))
    rows = np.tile(np.arange(size), len(ids))
    graph = coo_array((np.ones(len(rows)), (rows, np.concatenate(firsts))), (size, size))
    return np.asarray(connected_components(graph, directed=False)[1])


def make_split(
    cohort: Cohort, kind: str | None, folds: int | None, seed: int, copies: Indices | None = None
) -> Split:
    """By patient unless told otherwise. Images with one number in `copies` stay together."""
    table = cohort.table
    if kind not in (None, *SPLITS):
        raise EosinError(f"--split '{kind}' is unknown. {did_you_mean(str(kind), SPLITS)}")
    if not 0 <= seed < 2**31:
        raise EosinError(f"--seed is {seed}. Give a number from 0 to {2**31 - 1}.")
    if folds is not None and (folds < 2 or kind == "holdout"):
        raise EosinError(f"--folds is {folds}. Give 2 or more, and none with --split holdout.")
    if kind in ("patient", "site") and (table[kind] == "").any():
        raise EosinError(
            f"--split {kind} needs a {kind} for every image, and "
            f"{table['path'][table[kind] == ''].iloc[0]} has none. Pass --{kind} COLUMN or REGEX."
        )
    together = {None: ["patient"], "patient": ["patient"], "site": ["site", "patient"]}
    alone = np.arange(len(table)) if copies is None else copies
    groups = link(alone, *(table[column] for column in together.get(kind, [])))
    kind = kind or ("patient" if cohort.has_patients else "image")
    labels, units = pd.factorize(table["label"], sort=True)[0], len(np.unique(groups))
    unit = kind if kind in ("patient", "site") else cohort.files.unit
    found = f"{cohort.root} has {count(units, f'independent {unit}')}"
    if len(np.unique(alone)) < len(alone) and cohort.unit == "image":
        found += ", counting copies of an image as one ('eosin audit' shows them)"

    if kind == "holdout":
        if units < len(HOLDOUT):
            raise EosinError(f"{found}, too few for --split holdout. Add images.")
        parts = deal(labels, groups, list(HOLDOUT.values()), seed)
        fit = parts == 0
        return Split(kind, groups, {VALIDATION: (fit, parts == 1), TEST: (fit, parts == 2)})
    if units < (folds or 2):
        fix = f"Pass --folds {units}" if units > 1 else f"Add {unit}s"
        other = (
            ", or --split image for a figure that is only per image"
            if unit == kind != "image"
            else ""
        )
        raise EosinError(f"{found}, too few for {folds or DEFAULT_FOLDS} folds. {fix}{other}.")
    warnings = []
    if folds is None and units < DEFAULT_FOLDS:
        warnings.append(f"There are only {count(units, unit)}, so {units} folds were used, not 5.")
    fold = make_folds(labels, groups, folds or DEFAULT_FOLDS, seed)
    sides = {str(held + 1): (fold != held, fold == held) for held in np.unique(fold)}
    return Split(kind, groups, sides, tuple(warnings))


def image_split(
    cohort: Cohort, split: Split, seed: int, copies: Indices, is_costly: bool = False
) -> Split:
    """Enough folds by image to show, beside an honest split, what that protocol would claim."""
    if split.kind not in ("patient", "site") or cohort.unit != "image":
        return Split("image", split.groups, {})
    by_image = make_split(cohort, "image", None, seed, copies)
    needed = math.ceil(len(by_image.folds) * min(1, BY_IMAGE_ROWS / len(cohort)))
    return replace(by_image, folds=dict(list(by_image.folds.items())[: 1 if is_costly else needed]))
