"""`similar`: the cases that look most like an image, from other patients."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from eosin.core.arrays import Mask, Matrix, PathLike, Pixels
from eosin.core.checks import as_pixels
from eosin.core.errors import EosinError, did_you_mean, some
from eosin.core.tiles import BOX_COLUMNS
from eosin.core.units import Box
from eosin.features.copies.grouping import find_copies
from eosin.features.copies.sketch import sketch
from eosin.io import names
from eosin.io.layout import CASES_FILE, MODEL_FILE
from eosin.io.slide import Slide, is_slide, open_slide
from eosin.model.file import load
from eosin.model.model import Model
from eosin.runtime.progress import log
from eosin.stain.defects import NO_TISSUE, ONE_STAIN, find_defects
from eosin.workflows.common.inputs import check_options, refuse_volumes
from eosin.workflows.common.sources import pixel_digest, read_source
from eosin.workflows.retrieval.cases import Cases, mean_tiles
from eosin.workflows.retrieval.library import Library
from eosin.workflows.slides.bags import describe_bags
from eosin.workflows.slides.slide_features import adapt_filters, tile_slide
from eosin.workflows.slides.slide_sources import Thumbnail

MAX_RESULTS = 1000
MAX_REGION_PIXELS = 25_000_000
CHECKED_FOR_COPIES = 24


def open_library(
    folder: PathLike, *, patient: str | None = None, data: PathLike | None = None
) -> Library:
    """A run's images or an archive of embedded slides, to pass to `similar` many times.

    `patient` is a pattern that reads patients from paths. `data` is where a run's images are now.
    """
    path = Path(folder)
    if (path / CASES_FILE).is_file():
        cases = Cases(path, None if data is None else Path(data))
        if patient:
            names.by_pattern("--patient", patient, list(cases.table["path"]), "")
            cases.patient_pattern = patient
        return cases
    if any(path.glob("*.h5")):
        from eosin.workflows.retrieval.archive import Archive

        return Archive(path, patient)
    if (path / MODEL_FILE).is_file():
        refuse_volumes(load(path))
    raise EosinError(
        f"{path} holds no {CASES_FILE} and no .h5 files. Give the folder that 'eosin train' wrote, "
        "or the one that 'eosin embed' wrote for slides."
    )


def similar(
    library: Library | PathLike,
    image: PathLike | Pixels,
    k: int = 10,
    *,
    region: Box | None = None,
    leave_out: Sequence[str] = (),
    everyone: bool = False,
    mpp: float | None = None,
) -> pd.DataFrame:
    """The `k` nearest cases: `path, label, patient, similarity`, and for tiles their boxes.

    `region` is x, y, width and height in level-0 pixels; a slide needs one, unless the run
    learned from whole slides. The query's own patient, its duplicates and the patients in
    `leave_out` are left out, unless `everyone`.
    """
    check_options(mpp, "auto", None)
    if not 1 <= k <= MAX_RESULTS:
        raise EosinError(f"-k is {k}. Give 1 to {MAX_RESULTS:,}.")
    found = library if isinstance(library, Library) else open_library(library)
    leave_out = [leave_out] if isinstance(leave_out, str) else leave_out
    known = sorted(set(found.table["patient"]) - {""})
    for name in leave_out:
        if name.casefold() not in map(str.casefold, known):
            raise EosinError(f"{found.folder} has no patient '{name}'. {did_you_mean(name, known)}")
    path = None if isinstance(image, np.ndarray) else Path(image)
    if found.holds_slides:
        stored, values = _describe_slide(found, path, region, mpp)
    else:
        stored, values = _describe_image(found.model, image, region, mpp)
    if everyone:
        hits = found.search(values, k, ~found.kin([], leave_out))
    else:
        hits, own = nearest_others(found, stored, values, k, path, leave_out)
        whose = found.table["patient"].where(found.table["patient"] != "", found.table["path"])
        if own.any():
            log.info("Left out as the query's own, or as asked: %s", some(whose[own].unique()))
    listed = found.table[["path", "label", "patient"]].iloc[hits["row"]].reset_index(drop=True)
    return listed.join(hits[[name for name in (*BOX_COLUMNS, "similarity") if name in hits]])


def _describe_image(
    model: Model, image: PathLike | Pixels, region: Box | None, mpp: float | None
) -> tuple[Pixels, Matrix]:
    """The query's pixels and features."""
    if isinstance(image, np.ndarray):
        stored, scale = _crop(as_pixels(image), region), mpp
    elif is_slide(path := Path(image)):
        if region is None:
            raise EosinError(f"{path} is a slide. Choose a part with --region X Y WIDTH HEIGHT.")
        slide = open_slide(path, mpp)
        stored, scale, model = read_region(slide, region, model), None, for_slide(model, slide)
    else:
        stored, scale = read_source(path, mpp)
        stored = _crop(stored, region)
    if defects := [flag for flag in find_defects(stored) if flag != ONE_STAIN]:
        log.warning(
            "The query is flagged '%s', so its nearest cases say nothing about disease. Choose an "
            "image or a --region with stained tissue.",
            defects[0],
        )
    return stored, model.extract([model.tiling.to_scale(stored, scale)])[0]


def _describe_slide(
    library: Library, path: Path | None, region: Box | None, mpp: float | None
) -> tuple[Pixels, Matrix]:
    """A whole slide's thumbnail and features."""
    if path is None or region is not None:
        raise EosinError(
            f"{library.folder} compares whole slides. Give a slide's file and no --region. To "
            "search for a part, 'eosin embed' the slides and give that folder."
        )
    described = describe_bags(library.model, [path], mpp, None)
    if reason := described.failures[0]:
        raise EosinError(f"{path}: {reason}")
    return Thumbnail(path)()[0], mean_tiles(described.values)[0]


def read_region(slide: Slide, box: Box, model: Model) -> Pixels:
    """A box of a slide at the model's scale."""
    _check_region(box, slide.width, slide.height)
    # An image of unknown scale is used as it is, as in `predict`.
    mpp = model.tiling.mpp if slide.mpp or is_slide(slide.path) else None
    shrink = mpp / slide.require_mpp() if mpp else 1
    if box[2] * box[3] > MAX_REGION_PIXELS * shrink**2:
        raise EosinError(
            f"The region has over {MAX_REGION_PIXELS:,} pixels at the model's scale. Choose less."
        )
    return slide.read(box, mpp=mpp)


def for_slide(model: Model, slide: Slide) -> Model:
    """The model with the colour correction that it gives all tiles of this slide."""
    if not (model.filters and is_slide(slide.path)):
        return model
    return adapt_filters(model, slide, tile_slide(model, slide)[1])


def _check_region(box: Box, width: int, height: int) -> None:
    x, y, across, down = box
    if min(across, down) < 1 or not (-across < x < width and -down < y < height):
        raise EosinError(
            f"The region {box} is not on the image, which is {width:,} by {height:,} pixels. "
            "Give x, y, width and height."
        )


def _crop(rgb: Pixels, box: Box | None) -> Pixels:
    if box is None:
        return rgb
    _check_region(box, rgb.shape[1], rgb.shape[0])
    x, y, width, height = box
    return rgb[max(y, 0) : y + height, max(x, 0) : x + width].copy()


def nearest_others(
    library: Library,
    rgb: Pixels,
    values: Matrix,
    k: int,
    path: Path | None = None,
    patients: Collection[str] = (),
) -> tuple[pd.DataFrame, Mask]:
    """The nearest results that are not the query's own, and which rows of the library are.

    A query is recognised by its path, by its pixels, or as a copy of one of its neighbours.
    """
    table, patients = library.table, [*patients, *_patients_in(path, library)]
    is_it = (table["digest"] == pixel_digest(rgb)) | table["path"].isin(
        [] if path is None else [str(path.absolute()), str(path.resolve())]
    )
    rows = set(np.flatnonzero(is_it).tolist())
    while True:
        own = library.kin(rows, patients)
        hits = library.search(values, max(k, CHECKED_FOR_COPIES), ~own)
        if not (copies := _copies_among(library, hits, rgb)):
            return hits.head(k), own
        rows |= copies


def _patients_in(path: Path | None, library: Library) -> list[str]:
    """The patients that a path names, read as those of the library were."""
    if path is None:
        return []
    text, table = path.absolute().as_posix(), library.table
    found = [names.extract(pattern, [text])[0] for pattern in names.PATIENT_PATTERNS.values()]
    if library.patient_pattern:
        # The pattern was written for paths below some folder, which could be any of these.
        endings = [text.split("/", start)[-1] for start in range(text.count("/") + 1)]
        with suppress(re.error, IndexError):  # It was a column's name.
            found += names.extract(library.patient_pattern, endings)
    folders = zip(names.folder_above(list(table["path"]), 2), table["patient"], strict=True)
    if all(folder == patient for folder, patient in folders):
        found += names.folder_above([text], 2)
    return found


def _copies_among(library: Library, hits: pd.DataFrame, rgb: Pixels) -> set[int]:
    if NO_TISSUE in find_defects(rgb):  # One blank looks like any other.
        return set()
    rows, pictures = [], [rgb]
    for hit in hits.to_dict("records"):
        with suppress(EosinError, OSError):  # Search works without the images.
            pictures.append(library.picture(hit))
            rows.append(int(hit["row"]))
    groups = find_copies([*map(sketch, pictures)], [*map(pixel_digest, pictures)], 1)[0]
    return {row for row, group in zip(rows, groups[1:], strict=True) if group == groups[0]}
