"""The forms in which the verbs take cohorts, models and images."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from eosin.core.arrays import PathLike, Pixels
from eosin.core.checks import as_pixels
from eosin.core.cohort import Cohort
from eosin.core.errors import EosinError
from eosin.core.units import check_mpp, check_typed_mpp, zoom
from eosin.deep.device import select_device
from eosin.io.files import find_images
from eosin.io.layout import model_file
from eosin.io.volume_files import NIFTI, refuse_nifti
from eosin.model.file import load
from eosin.model.model import Model
from eosin.model.recipe import built_in, load_recipe
from eosin.runtime.inference import accelerator
from eosin.runtime.parallel import count_workers
from eosin.runtime.progress import log

T = TypeVar("T")
R = TypeVar("R")
Inputs: TypeAlias = PathLike | Pixels | Iterable[PathLike | Pixels]
"""Files, folders, or arrays: (row, column, RGB), or a stack of them."""


def check_options(
    mpp: float | None, device: str, workers: int | None, scheduler: str | None = None
) -> None:
    check_typed_mpp(mpp)
    select_device(local_device(device, scheduler))
    count_workers(workers)


def local_device(device: str, scheduler: str | None) -> str:
    """With a cluster, the GPU that is asked for is the workers'. This machine may have none."""
    return "auto" if scheduler and re.fullmatch(r"cuda(:[0-9]{1,3})?", device) else device


def chosen_device() -> str:
    """The device in use, for a verb that calls another."""
    return chosen.name if (chosen := accelerator()) else "cpu"


def on_device(device: str, function: Callable[[T], R]) -> Callable[[T], R]:
    """`function`, for a worker of a cluster, which has not seen the command's options."""
    return partial(_on_device, device, function)


def _on_device(device: str, function: Callable[[T], R], item: T) -> R:
    select_device(device)
    return function(item)


def announce(cohort: Cohort) -> Cohort:
    """Say what was understood, so that a misreading shows before the long work."""
    log.info("%s: %s", cohort.root, cohort.describe(with_failed=False))
    for line in cohort.omissions(only_failed=True):
        log.warning("%s", line)
    return cohort


def as_model(model: Model | PathLike, or_volumes: bool = False) -> Model:
    """A trained model, or a recipe's name or file if that needs no training."""
    if not isinstance(model, Model):
        path = Path(model)
        # `predict tissue ... -o tissue` leaves a folder of the recipe's name.
        is_saved = model_file(path).is_file()
        is_recipe = path.suffix.lower() == ".toml" or (not is_saved and str(model) in built_in())
        model = load_recipe(model) if is_recipe else load(model)
    if not or_volumes:
        refuse_volumes(model)
    if not (model.classes or (model.segments and not model.role("segmenter")[0].needs_training)):
        raise EosinError(f"The recipe '{model.recipe}' is not trained. Pass it to train first.")
    return model


def refuse_volumes(model: Model) -> None:
    if model.takes_volumes:
        raise EosinError(
            f"'{model.recipe}' is for CT and MRI volumes, which only train, predict and evaluate "
            "take. Choose a model or recipe for images."
        )


def with_scale(model: Model, model_mpp: float | None) -> Model:
    """The model, told the scale of the images that it was trained on."""
    check_mpp(model_mpp, "--model-mpp")
    if (
        model_mpp
        and model.segments
        and getattr(step := model.role("segmenter")[0], "unit", "") == "px"
    ):
        return model.with_steps(segmenter=[replace(step, unit="um", mpp=step.mpp * model_mpp)])
    own = model.role("segmenter")[0].mpp if model.segments else model.tiling.mpp
    if model_mpp is None or (own is not None and zoom(own, model_mpp) == 1):
        return model
    if own is not None:
        raise EosinError(
            f"--model-mpp is {model_mpp:g}, but the model works at {own:g} µm per pixel. Leave it "
            "out. For the scale of an input, pass --mpp."
        )
    return model.with_steps(tiling=[replace(model.tiling, mpp=model_mpp)])


def list_inputs(inputs: Inputs) -> list[tuple[str, Path | Pixels]]:
    """Each image or slide, with its name in the results. Folders are searched at any depth."""
    is_one = (
        isinstance(inputs, str)
        or not isinstance(inputs, Iterable)
        or (isinstance(inputs, np.ndarray) and inputs.ndim != 4 and inputs.dtype.kind not in "OU")
    )
    items: Any = [inputs] if is_one else inputs
    found: dict[str, Path | Pixels] = {}
    unread: list[str] = []
    for number, item in enumerate(items):
        if not isinstance(item, str | os.PathLike):
            found[f"array {number}"] = as_pixels(item)
        elif (path := Path(item)).is_dir():
            images, others = find_images(path)
            if not images:
                unread += others
                log.warning("%s holds no images.", path)
            found |= {str(path / name): path / name for name in images}
        else:
            found[str(path)] = path
    if all(map(NIFTI.search, found)):
        refuse_nifti([*found, *unread])
    if not found:
        raise EosinError("No images were found. Give image files, or folders that hold them.")
    return list(found.items())
