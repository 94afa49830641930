"""What a cohort's truths hold, and so which recipe suits them, at which scale, in which classes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from eosin.core.arrays import Matrix
from eosin.core.errors import EosinError, count, some
from eosin.core.units import ASK_FOR_MPP
from eosin.deep.objects.finder import MOST_CLASSES, Finder
from eosin.io.truth import Case
from eosin.segment.labels import means
from eosin.segment.objects import Objects

BINARY = frozenset({"1", "255", "#ffffff"})
MOST_MASK_CLASSES = 32
SMALLEST_CROP, SMALLEST_SIDE = 64, 128
"""Pixels. Images are not shrunk to less than the second, however large their objects."""
FEW = 3
"""Objects in an image."""
MOST_IN_DOUBT, COUNTED_SHARE, COLOUR_SHARE = 8, 0.8, 0.25


@dataclass(frozen=True, eq=False)
class Stock:
    """Of one image."""

    mpp: float | None
    shape: tuple[int, ...]
    diameters: Matrix
    """In its pixels."""
    classes: list[str]
    values: list[str]
    """Each object's value in the mask."""
    colours: Matrix
    """Each object's mean colour less the image's, if it has few."""

    @classmethod
    def of(cls, _: int, case: Case) -> Self:
        truth = Objects(case.form, case.places, case.rgb.shape[:2])
        classes, values = ([] if x is None else list(x) for x in (case.classes, case.values))
        colours = np.empty((0, 3))
        if 0 < len(values) <= MOST_IN_DOUBT:
            planes = np.moveaxis(case.rgb, 2, 0)
            colours = np.column_stack([means(truth.mask(), p)[1:] - p.mean() for p in planes])
        return cls(case.mpp, truth.shape, truth.diameters(), classes, values, colours)

    def names(self, masks: str) -> list[str]:
        """Each object's class, given what the values in masks stand for. Empty if none has one."""
        return self.values if masks == "classes" and self.values else self.classes


def masks_hold_classes(stocks: Sequence[Stock]) -> bool:
    """Whether a value in the masks is a class, and not the number of an object."""
    filled = [stock for stock in stocks if stock.values]
    distinct = {value for stock in filled for value in stock.values}
    is_binary = distinct <= BINARY and all(len(set(stock.values)) == 1 for stock in filled)
    if is_binary or not 1 < len(distinct) <= MOST_MASK_CLASSES or any(s.classes for s in stocks):
        return False
    if np.mean([len(set(stock.values)) == len(stock.values) for stock in filled]) < COUNTED_SHARE:
        return True
    if max(len(stock.values) for stock in filled) > MOST_IN_DOUBT:
        return False
    # Objects are numbered or coloured in one order, so an image has no rare value without the rest.
    uses = Counter(value for stock in filled for value in set(stock.values))
    order = sorted(uses, key=lambda value: (-uses[value], len(value), value))
    if np.mean([set(s.values) == set(order[: len(s.values)]) for s in filled]) < COUNTED_SHARE:
        return True
    # One piece each of 1, 2 and 3 could be either. Only classes go with the way they look.
    colours = pd.DataFrame(np.vstack([stock.colours for stock in filled]))
    by_value = colours.groupby(np.concatenate([stock.values for stock in filled]))
    if len(colours) <= len(distinct):
        return False
    within = ((colours - by_value.transform("mean")) ** 2).sum() / (len(colours) - len(distinct))
    return bool(within.sum() < (1 - COLOUR_SHARE) * colours.var().sum())


def recipe_for(form: str, stocks: Sequence[Stock]) -> str:
    if form != "masks":
        return {"points": "points", "boxes": "faster-rcnn"}[form]
    if masks_hold_classes(stocks):
        return "unet"
    are_numbered = any(len(set(stock.values)) > 1 for stock in stocks)
    usual = np.median([len(stock.diameters) for stock in stocks if len(stock.diameters)] or [0])
    return "unet-instances" if are_numbered or usual > FEW else "unet"


def read_as(step: Finder, stocks: Sequence[Stock], paths: Sequence[str]) -> Finder:
    """The step with what the cohort's files mean: their unit, and their classes."""
    unscaled = [path for path, stock in zip(paths, stocks, strict=True) if stock.mpp is None]
    unit = step.unit if step.unit != "auto" else "px" if len(unscaled) == len(paths) else "um"
    if unit == "um" and unscaled:
        raise EosinError(
            f"{count(len(unscaled), 'image')} of {len(paths):,} have no pixel size "
            f"({some(unscaled)}). {ASK_FOR_MPP}"
        )
    if step.unit == "auto" and step.mpp and unit == "px":
        raise EosinError(f"segmenter.mpp is set, but the images have no pixel size. {ASK_FOR_MPP}")
    masks = step.masks
    if masks == "auto":
        masks = "classes" if masks_hold_classes(stocks) else "objects"
    names = Counter(name for stock in stocks for name in stock.names(masks))
    # Of spellings that differ only in case, the commonest.
    classes = {name.casefold(): name for name, _ in reversed(names.most_common()) if name}
    if len(classes) > MOST_CLASSES:
        raise EosinError(
            f"The truths name {len(classes):,} classes ({some(classes.values())}), and the most "
            f"is {MOST_CLASSES}. Give objects of one kind the same name."
        )
    return replace(step, unit=unit, masks=masks, classes=tuple(sorted(classes.values())))


def sized_for(step: Finder, stocks: Sequence[Stock]) -> Finder:
    """The step at a scale that suits the objects of these images."""
    scales = [step.scale_of(stock.mpp, stock.shape) for stock in stocks]
    diameters = np.concatenate([s.diameters * k for s, k in zip(stocks, scales, strict=True)])
    if not len(diameters):
        raise EosinError(
            "The patients that are left to train on have no objects. Mark objects in more of them."
        )
    scale = float(np.median(scales))
    side = float(np.median([min(s.shape) * k for s, k in zip(stocks, scales, strict=True)]))
    sized, coarsest = step.suited(scale, diameters), max(scale, side / SMALLEST_SIDE)
    if not step.mpp and sized.mpp > coarsest and sized.gives != "points":
        sized = replace(step, mpp=round(coarsest, 4)).suited(scale, diameters)
    # A crop that is larger than the images would mostly be their mirror images.
    fitting = sized.stride * math.ceil(max(side / sized.mpp, SMALLEST_CROP) / sized.stride)
    names = [name for s in stocks for name in s.names(step.masks) or [""] * len(s.diameters)]
    smallest = pd.Series(diameters).groupby(np.array(names)).median().min() / sized.mpp
    crop = sized.crop if step.crop else min(sized.crop, fitting)
    return replace(sized, crop=crop, smallest=round(float(smallest), 1))
