"""`demo`: the main job from start to end, on drawn images."""

from itertools import product
from pathlib import Path

import numpy as np

from eosin.core.arrays import Indices, PathLike
from eosin.core.atomic import write_atomically
from eosin.core.cohort import SYNTHETIC_MARK
from eosin.core.synthetic import KINDS, MPP, draw_section, draw_tissue
from eosin.io.images import encode_image
from eosin.io.outputs import check_output
from eosin.io.pyramid import TILE, write_pyramid
from eosin.runtime.parallel import parallel_map
from eosin.runtime.progress import track
from eosin.workflows.common.results import Result
from eosin.workflows.predict import predict
from eosin.workflows.train import train

PATIENTS, NEW_PATIENTS, IMAGES_PER_CLASS, SIDE = 20, 2, 5, 128
COHORT, NEW_IMAGES, RUN, PREDICTIONS = "synthetic-cohort", "synthetic-new", "run", "predictions"
SLIDE, SLIDE_SIZE = "synthetic-slide", (3072, 2048)


def draw_cohort(folder: Path, patients: range, per_class: int, side: int = SIDE) -> None:
    """Write `<patient>/<class>/<number>.png`, and the file that marks them as synthetic."""

    def draw(job: tuple[int, int]) -> None:
        patient, number = job
        kind = KINDS[number % len(KINDS)]
        path = folder / f"synthetic-{patient:02}" / kind / f"{number}.png"
        write_atomically(
            path, encode_image(draw_tissue(kind, side, number, patient), compress_level=1)
        )

    write_atomically(folder / SYNTHETIC_MARK, "These images are drawn. They show no real tissue.\n")
    jobs = [(patient, number) for patient in patients for number in range(per_class * len(KINDS))]
    for _ in track(parallel_map(draw, jobs), "Drawing synthetic images", len(jobs)):
        pass


def draw_slide(path: Path, width: int, height: int, patient: int = 0) -> Indices:
    """Write a section as a pyramidal TIFF. Returns each pixel's place in `KINDS`, or -1."""
    rgb, truth = draw_section(width, height, patient)
    padded = np.pad(rgb, ((0, TILE), (0, TILE), (0, 0)), "edge")
    corners = product(range(0, height, TILE), range(0, width, TILE))
    tiles = (padded[top : top + TILE, left : left + TILE] for top, left in corners)
    write_pyramid(path, tiles, width, height, MPP)
    return truth


def demo(out: PathLike = "eosin-demo", *, overwrite: bool = False) -> Result:
    """Draw a synthetic cohort in `out`, train on it, and predict new images and a slide."""
    folder = Path(out)
    check_output(folder, (COHORT, NEW_IMAGES, RUN, PREDICTIONS), overwrite)
    draw_cohort(folder / COHORT, range(1, PATIENTS + 1), IMAGES_PER_CLASS)
    draw_cohort(folder / NEW_IMAGES, range(PATIENTS + 1, PATIENTS + NEW_PATIENTS + 1), 2)
    draw_slide(folder / NEW_IMAGES / f"{SLIDE}.tif", *SLIDE_SIZE, PATIENTS + 1)
    result = train(folder / COHORT, folder / RUN, mpp=MPP, overwrite=True)
    predict(folder / RUN, folder / NEW_IMAGES, folder / PREDICTIONS, overwrite=True)
    return result
