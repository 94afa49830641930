"""`embed`: the features of images and slides, for use elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from eosin.core.arrays import PathLike, Pixels
from eosin.core.errors import EosinError
from eosin.core.features import Features
from eosin.core.prediction import FAILED, NO_TISSUE, OK, SEPARATOR
from eosin.core.slide_map import DAMAGED
from eosin.core.synthetic import draw_tissue
from eosin.core.units import side_at_level0
from eosin.io.layout import ENCODER_FILE, FEATURES_FILE, MODEL_FILE
from eosin.io.ledger import Row
from eosin.io.locks import exclusive
from eosin.io.slide import is_slide, open_slide
from eosin.io.tables import write_features, write_table
from eosin.model.file import load, save
from eosin.model.model import Model
from eosin.model.recipe import Settings, load_recipe
from eosin.tiling.grid import USUAL_MPP, USUAL_SIZE
from eosin.tiling.loop import count_damage
from eosin.workflows.classifying.extraction import describe, prepare
from eosin.workflows.common.inputs import (
    Inputs,
    check_options,
    list_inputs,
    refuse_volumes,
    with_scale,
)
from eosin.workflows.common.jobs import Job, join_rows, name_jobs, plain_images
from eosin.workflows.common.runs import Run, model_digest, output_folder
from eosin.workflows.slides.sampling import sample_slides
from eosin.workflows.slides.slide_features import require_scale, stream_features, tile_slide

UNITS = ("pixels", "microns")


@exclusive
def embed(
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    recipe: PathLike | Model = "default",
    settings: Settings = (),
    mpp: float | None = None,
    model_mpp: float | None = None,
    as_slides: bool = False,
    coords: str = "pixels",
    scheduler: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """One row per input: `path, status, flags, error`, then one column per feature of an image.

    A slide's features go to `out/<stem>.h5`, with `coords` in 'pixels' or 'microns'. `recipe` may
    be a trained model or an earlier run's `encoder.eosin`, whose features are reproduced exactly.
    """
    check_options(mpp, device, workers, scheduler)
    if coords not in UNITS:
        raise EosinError(f"--coords is '{coords}'. Give 'pixels' (CLAM) or 'microns' (STAMP).")
    listed = list_inputs(inputs)
    jobs = name_jobs(
        [(n, s) for n, s in listed if as_slides or (isinstance(s, Path) and is_slide(s))]
    )
    if jobs and out is None:
        raise EosinError(
            f"{jobs[0]} is a slide, whose features go to a file. Give `out`, a folder."
        )
    images = plain_images(listed, jobs)
    model = _ready(recipe, settings, model_mpp, jobs, list(images.values()), mpp)
    with output_folder(out) as folder:
        write_bag = partial(_write_bag, model, mpp, coords == "microns")
        run = Run(folder, model_digest(model, coords), write_bag, mpp, device, workers, ".h5")
        run.begin([FEATURES_FILE, ENCODER_FILE], listed, jobs, overwrite)
        features = _describe_images(model, images, mpp, workers)
        index = join_rows(listed, features.index, jobs, run.rows(jobs, scheduler))
        values = features.values
        if jobs:
            values = np.full((len(index), values.shape[1]), np.nan, np.float32)
            values[index["path"].isin(images)] = features.values
        features = Features(values, features.columns, index)

        def write(stage: Path) -> None:
            if images:
                cells = index.astype(object).fillna("")
                write_features(replace(features, index=cells), stage / FEATURES_FILE)
            else:
                write_table(index, stage / FEATURES_FILE)
            save(model, stage / ENCODER_FILE)

        if out is not None:
            run.end(FEATURES_FILE, listed, index, write)
    return features.to_frame()


def _ready(
    recipe: PathLike | Model,
    settings: Settings,
    model_mpp: float | None,
    slides: Sequence[Job],
    images: Sequence[Path | Pixels],
    mpp: float | None,
) -> Model:
    """The model, prepared once for all inputs so that their features can be compared."""
    is_saved = not isinstance(recipe, Model) and (
        Path(recipe).suffix == ".eosin" or Path(recipe, MODEL_FILE).is_file()
    )
    model = load_recipe(load(str(recipe)) if is_saved else recipe, settings)
    refuse_volumes(model)
    model = with_scale(model, model_mpp)
    if not model.extractors:
        raise EosinError(f"The recipe '{model.recipe}' gives no features. Use it with 'predict'.")
    if is_saved or model.classes:
        if slides:
            require_scale(model, slides[0])
        return model
    if model.learns_from_pixels:
        raise EosinError(
            f"The recipe '{model.recipe}' learns from images. Train it, and pass the model's "
            "file as --recipe."
        )
    if not slides:
        return prepare(model, images, mpp)
    size, scale = model.tiling.size or USUAL_SIZE, model.tiling.mpp or USUAL_MPP
    model = model.with_steps(tiling=[replace(model.tiling, size=size, mpp=scale)])
    sample = sample_slides(model, slides, mpp, isolated=True)
    # If no slide has tiles, each one's own turn says why.
    return model.prepare([draw_tissue("stroma", size, 0)] if isinstance(sample, str) else sample)


def _describe_images(
    model: Model, images: dict[str, Path | Pixels], mpp: float | None, workers: int | None
) -> Features:
    if not images:
        return Features(np.empty((0, 0)), (), pd.DataFrame(columns=["status", "flags", "error"]))
    described = describe(model, list(images.values()), mpp, workers, cached=True)
    described.values[~described.readable] = np.nan
    index = {
        "status": np.where(described.readable, OK, FAILED),
        "flags": [SEPARATOR.join(flags) for flags in described.flags],
        "error": described.failures,
    }
    return Features(described.values, model.columns, pd.DataFrame(index, list(images)))


def _write_bag(
    model: Model, mpp: float | None, in_microns: bool, job: Job, out: Path, workers: int | None
) -> Row:
    from eosin.io.hdf5 import write_bag

    with job.as_file() as path:
        slide = open_slide(path, mpp)
        tissue, tiles = tile_slide(model, slide)
        size, scale = require_scale(model, job)
        facts = {
            "slide": str(job.path or "").encode(errors="backslashreplace").decode(),
            "mpp": tissue.mpp,
            "patch_size_level0": side_at_level0(size, scale, tissue.mpp),
            "tile_size_px": size,
            "extractor": f"eosin-{model.recipe}",
            "feat_type": "tile",
        }
        # Other tools count from the corner of the file's canvas, as OpenSlide does.
        batches = (
            (batch.result.values, tiles.boxes[batch.rows, :2] + slide.origin)
            for batch in stream_features(model, slide, tiles, workers, flagged=False)
            if batch.result
        )
        name = f"{job.name}.h5"
        rows = write_bag(out / name, len(model.columns), batches, facts, in_microns)
    counts = count_damage(slide, len(tiles), len(tiles) - rows)
    flags = DAMAGED * bool(counts["failed_tiles"])
    return {"status": OK if rows else NO_TISSUE, "flags": flags, "file": name, **counts}
