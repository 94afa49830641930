"""`predict`: apply a model to new images and slides."""

from functools import partial
from pathlib import Path

import pandas as pd

from eosin.core.arrays import PathLike, Pixels
from eosin.core.errors import EosinError
from eosin.core.slide_map import SlideMap
from eosin.io.images import peek_image
from eosin.io.layout import ABOUT_FILE, PREDICTIONS_FILE, write_summary
from eosin.io.ledger import Row
from eosin.io.locks import exclusive
from eosin.io.slide import Slide, is_slide, open_slide
from eosin.io.tables import write_table
from eosin.model.file import saved_at
from eosin.model.model import Model
from eosin.runtime.progress import log
from eosin.workflows.classifying.answers import answer_described
from eosin.workflows.classifying.extraction import describe
from eosin.workflows.common.inputs import Inputs, as_model, check_options, list_inputs, with_scale
from eosin.workflows.common.jobs import Job, join_rows, name_jobs, plain_images
from eosin.workflows.common.runs import Run, model_digest, output_folder
from eosin.workflows.slides.slide_features import require_scale

TILES_ACROSS = 8
"""An image this many times wider and higher than a model's tiles is mapped like a slide."""


@exclusive
def predict(
    model: Model | PathLike,
    inputs: Inputs,
    out: PathLike | None = None,
    *,
    mpp: float | None = None,
    model_mpp: float | None = None,
    as_slides: bool = False,
    scheduler: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """One row per input: `path, predicted, p_<class>..., status, flags, plausible, error`.

    A file that cannot be read becomes a `failed` row. With `out`, the table is written there, and
    a folder for each slide or segmented image; those that are already finished are kept.
    `model_mpp` is the scale of the training images, if the model does not know it. `scheduler` is
    the address of a Dask scheduler, whose workers see the same files.
    """
    check_options(mpp, device, workers, scheduler)
    trained = as_model(model, or_volumes=True)
    if trained.takes_volumes:
        from eosin.workflows.volumes.predicting import predict_volumes

        if mpp or model_mpp or as_slides:
            raise EosinError("Volumes take no --mpp, --model-mpp or --as-slides. Leave them out.")
        return predict_volumes(trained, inputs, out, scheduler, device, workers, overwrite)
    trained = with_scale(trained, model_mpp)
    if mpp and trained.segments and not trained.role("segmenter")[0].needs_scale:
        log.warning(
            "The model does not know the scale of its training images, so --mpp is not used and "
            "sizes are in pixels. Give that scale with --model-mpp."
        )
    listed = list_inputs(inputs)
    is_whole = as_slides or trained.segments or bool(trained.role("pooling"))
    jobs = name_jobs([item for item in listed if is_whole or _is_large(trained, item[1], mpp)])
    if jobs and not trained.segments:
        require_scale(trained, jobs[0])
    images = plain_images(listed, jobs)
    with output_folder(out) as folder:
        # A map's pictures take longer than a small slide does, and here no one would see them.
        write = _write_folder if out is not None or trained.segments else _only_answer
        run = Run(folder, model_digest(trained), partial(write, trained, mpp), mpp, device, workers)
        run.begin([PREDICTIONS_FILE, ABOUT_FILE], listed, jobs, overwrite)
        columns = ["predicted", *(f"p_{name}" for name in trained.classes), "status", "flags"]
        if trained.segments:
            answers = pd.DataFrame(columns=["predicted", "status", "flags", "error"])
        elif images:
            described = describe(trained, list(images.values()), mpp, workers)
            answers = answer_described(trained, described).set_axis(list(images))
        else:
            answers = pd.DataFrame(columns=[*columns, "plausible", "error"])
        table = join_rows(listed, answers, jobs, run.rows(jobs, scheduler))
        if out is not None:
            about = {
                "model": saved_at(model),
                "recipe": trained.recipe,
                "mpp": mpp,
                "model_mpp": model_mpp,
                "working_folder": str(Path.cwd()),
            }
            run.end(PREDICTIONS_FILE, listed, table, partial(_write_tables, table, about))
    return table


def predict_slide(
    model: Model | PathLike,
    slide: Slide | PathLike,
    *,
    mpp: float | None = None,
    model_mpp: float | None = None,
    workers: int | None = None,
) -> SlideMap:
    """One slide's tiles, regions and areas, by a classifier or by 'tissue'. Writes nothing."""
    from eosin.workflows.slides.slide_answers import TISSUE, map_slide, map_tissue

    trained = with_scale(as_model(model), model_mpp)
    opened = slide if isinstance(slide, Slide) else open_slide(slide, mpp)
    if not trained.segments:
        return map_slide(trained, opened, workers)[0]
    if trained.role("segmenter")[0].kind != TISSUE:
        raise EosinError(f"'{trained.recipe}' finds objects. Call predict with an output folder.")
    return map_tissue(opened, workers)[0]


def _is_large(model: Model, source: Path | Pixels, mpp: float | None) -> bool:
    if isinstance(source, Path) and is_slide(source):
        return True
    if model.tiling.size is None or model.tiling.mpp is None:
        return False
    side, stated = peek_image(source) if isinstance(source, Path) else (min(source.shape[:2]), None)
    return side * (stated or mpp or 0) >= TILES_ACROSS * model.tiling.size * model.tiling.mpp


def _write_tables(table: pd.DataFrame, about: Row, out: Path) -> None:
    write_table(table, out / PREDICTIONS_FILE)
    write_summary(about, out / ABOUT_FILE)


def _only_answer(model: Model, mpp: float | None, job: Job, _: Path, workers: int | None) -> Row:
    with job.as_file() as path:
        return predict_slide(model, path, mpp=mpp, workers=workers).summary


def _write_folder(model: Model, mpp: float | None, job: Job, out: Path, workers: int | None) -> Row:
    # Its libraries take longer to load than one image takes to classify.
    from eosin.workflows.slides.slide_folder import write_folder

    return write_folder(model, mpp, job, out, workers)
