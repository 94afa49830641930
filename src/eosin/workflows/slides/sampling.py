"""The few tiles that a model is prepared on, before it meets every tile of every slide."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from eosin.core.arrays import Pixels
from eosin.core.errors import EosinError
from eosin.io.images import reason_of
from eosin.io.slide import open_slide
from eosin.model.model import Model
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import sample_tiles
from eosin.tiling.tissue import OVERVIEW_PIXELS, find_tissue
from eosin.workflows.common.jobs import Job
from eosin.workflows.common.runs import map_slides
from eosin.workflows.slides.slide_features import require_scale

SAMPLED_SLIDES, SAMPLED_TILES = 4, 8
ROUGH_PIXELS = 100_000
"""Of the picture in which the tissue is sought."""


def sample_slides(
    model: Model, jobs: Sequence[Job], mpp: float | None, *, isolated: bool = False
) -> list[Pixels] | str:
    """Tiles of the first few slides that have any. If none has, what is wrong with the last."""
    sample = partial(_sample, *require_scale(model, jobs[0]), mpp)
    found: list[list[Pixels]] = []
    reason = ""
    done = (sample(job) for job in jobs)
    if isolated:
        done = map_slides(sample, jobs, lambda _, how: f"the process that read it {how}.")
    with closing(done):
        for job, result in zip(jobs, done, strict=False):
            if isinstance(result, str):
                reason = f"{job}: {result}"
                continue
            found.append(result)
            if len(found) == SAMPLED_SLIDES:
                break
    return [rgb for tiles in found for rgb in tiles] or reason


def _sample(size: int, scale: float, mpp: float | None, job: Job) -> list[Pixels] | str:
    try:
        with job.as_file() as path:
            slide = open_slide(path, mpp)
            # Small fragments show only at the usual resolution.
            for most in (ROUGH_PIXELS, OVERVIEW_PIXELS):
                grid = lay_grid(slide, size, scale, find_tissue(slide, most))
                if tiles := sample_tiles(slide, grid, SAMPLED_TILES):
                    return tiles
    except Exception as error:  # Its own turn reports it.
        return reason_of(error) if isinstance(error, EosinError) else f"{error}."
    return "it has no tissue."
