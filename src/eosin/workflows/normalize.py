"""`normalize`: a copy of images and slides in which all are stained alike."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from eosin import stain
from eosin.core.arrays import Matrix, PathLike, Pixels
from eosin.core.atomic import atomic, write_atomically
from eosin.core.errors import EosinError, count
from eosin.core.prediction import FAILED, OK, SEPARATOR
from eosin.core.slide_map import DAMAGED
from eosin.io.files import RESULT_MARK
from eosin.io.images import read_image, read_scaled_image, reason_of
from eosin.io.locks import exclusive
from eosin.io.lossless import encode_png, encode_tiff
from eosin.io.outputs import check_output
from eosin.io.pyramid import TILE, write_pyramid
from eosin.io.slide import TIFF_SUFFIXES, Slide, is_slide, open_slide
from eosin.io.tables import write_table
from eosin.runtime.parallel import count_workers, parallel_map
from eosin.runtime.progress import log, track
from eosin.tiling.grid import lay_grid
from eosin.tiling.loop import map_tiles, tissue_mosaic
from eosin.tiling.tissue import find_tissue
from eosin.workflows.common.inputs import check_options
from eosin.workflows.common.mirror import plan_mirror

TABLE = "normalized.csv"
UNCHANGED = "unchanged"


@exclusive
def normalize(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    method: str = "macenko",
    target: PathLike | Pixels | None = None,
    mpp: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write lossless copies in `out`. One row per input: `path, copy, status, flags, error`.

    `target` is an image or a slide to match; without it, a fixed reference. An input that shows no
    two stains is copied `unchanged`, with a flag. Masks, annotations and tables are copied as they
    are. For arrays, see `eosin.stain.normalize`.
    """
    check_options(mpp, device, workers)
    profile = _target_profile(target, method, mpp)
    folder = Path(out)
    mirror = plan_mirror(inputs, folder, TABLE)
    check_output(folder, [TABLE, *mirror.images.values(), *mirror.companions.values()], overwrite)
    if mirror.is_inside:  # Or the copies would join the cohort that they were made from.
        write_atomically(folder / RESULT_MARK, "")

    def copy(path: Path) -> dict[str, str]:
        new = folder / mirror.images[path]
        try:
            if path in slides:
                flags = _copy_slide(open_slide(path, mpp), new, method, profile, workers)
            else:
                flags = _copy_image(path, new, method, profile, mpp)
        except EosinError as error:
            reason = reason_of(error)
            return {"copy": "", "status": FAILED, "flags": "", "error": reason}
        status = UNCHANGED if set(flags) - {DAMAGED} else OK
        return {"copy": str(new), "status": status, "flags": SEPARATOR.join(flags), "error": ""}

    slides = dict.fromkeys(filter(is_slide, mirror.images))
    images = [path for path in mirror.images if path not in slides]
    done = list(track(parallel_map(copy, images, workers), "Normalising", len(images)))
    rows = dict(zip([*images, *slides], [*done, *map(copy, slides)], strict=True))
    table = pd.DataFrame([{"path": str(path), **rows[path]} for path in mirror.images])
    if (table["status"] != FAILED).any():
        write_table(table, folder / TABLE)
        for path, name in mirror.companions.items():
            with atomic(folder / name) as draft:
                shutil.copyfile(path, draft)
    return table


def _target_profile(target: PathLike | Pixels | None, method: str, mpp: float | None) -> Matrix:
    if target is None or isinstance(target, np.ndarray):
        return stain.target_profile(target, method)
    rgb = _stain_sample(open_slide(target, mpp)) if is_slide(target) else read_image(target)
    staining = stain.measure(rgb, method)
    try:
        return stain.target_profile(staining, method)
    except EosinError as error:
        raise EosinError(f"{target}: {error}") from None


def _copy_image(
    path: Path, new: Path, method: str, profile: Matrix, mpp: float | None
) -> tuple[str, ...]:
    rgb, stated = read_scaled_image(path)
    source = stain.measure(rgb, method)
    encode = encode_tiff if new.suffix.lower() in TIFF_SUFFIXES else encode_png
    write_atomically(new, encode(stain.transfer(rgb, source, profile), stated or mpp))
    return source.flags


def _stain_sample(slide: Slide) -> Pixels:
    """Pieces of the slide's tissue, above a strip of its glass, which they may not show."""
    tissue = find_tissue(slide)
    mosaic = tissue_mosaic(slide, lay_grid(slide, TILE, None, tissue))
    bare = tissue.overview[::4, ::4][~(tissue.mask | tissue.pen)[::4, ::4]]
    bare = bare[(bare.min(axis=1) < 255) & bare.any(axis=1)]  # Unscanned areas are not glass.
    if not len(bare) or not tissue.mask.any():
        return mosaic
    strip = np.full((len(mosaic) // 8, *mosaic.shape[1:]), np.median(bare, axis=0), np.uint8)
    return np.vstack([mosaic, strip])


def _copy_slide(
    slide: Slide, new: Path, method: str, profile: Matrix, workers: int | None
) -> tuple[str, ...]:
    source = stain.measure(_stain_sample(slide), method)
    damaged: list[int] = []

    def restained() -> Iterator[Pixels]:
        for batch in map_tiles(
            lambda images, _: [stain.transfer(rgb, source, profile) for rgb in images],
            slide,
            lay_grid(slide, TILE, None),
            workers,
        ):
            damaged.extend(batch.damaged)
            tiles = dict(zip(batch.rows, batch.result or (), strict=True))
            tiles |= {row: np.full((TILE, TILE, 3), 255, np.uint8) for row in batch.damaged}
            yield from (tiles[row] for row in sorted(tiles))

    scale = slide.require_mpp()
    write_pyramid(new, restained(), slide.width, slide.height, scale, count_workers(workers))
    if not damaged:
        return source.flags
    log.warning("%s: the copy is white in %s.", slide.path, count(len(damaged), "damaged tile"))
    return (*source.flags, DAMAGED)
