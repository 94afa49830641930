"""Where the copy of each input goes, so that a folder keeps its layout and loses nothing."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath

from eosin.core.arrays import PathLike
from eosin.core.errors import EosinError, some
from eosin.io.annotations import ANNOTATION_SUFFIXES
from eosin.io.files import find_images
from eosin.io.masks import MASK_SUFFIXES
from eosin.io.slide import SLIDE_SUFFIXES, TIFF_SUFFIXES
from eosin.io.volume_files import NIFTI, refuse_nifti
from eosin.runtime.progress import log

COMPANION_SUFFIXES = {*MASK_SUFFIXES, *ANNOTATION_SUFFIXES, ".csv", ".tsv", ".xlsx", ".xls"}


@dataclass(frozen=True)
class Mirror:
    images: dict[Path, str]
    """Each image or slide, and its copy's path in the output folder."""
    companions: dict[Path, str]
    """The masks, annotations and tables beside them."""
    is_inside: bool
    """Whether the output folder lies in one of the inputs."""


def plan_mirror(inputs: PathLike | Iterable[PathLike], out: Path, reserved: str) -> Mirror:
    """One folder's contents go straight into `out`. Several inputs each keep their own name."""
    given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not all(isinstance(item, str | os.PathLike) for item in given):
        raise EosinError("Give files or folders. For an array, use eosin.stain.normalize(rgb).")
    roots = list({os.path.abspath(item): Path(item) for item in given}.items())  # noqa: PTH100
    above = Path(os.path.commonpath([root for root, _ in roots] or ["."]))
    names = [Path(root).name for root, _ in roots]
    if len({name.casefold() for name in names}) < len(names):
        names = [Path(root).relative_to(above).as_posix() for root, _ in roots]

    images: dict[Path, str] = {}
    companions: dict[Path, str] = {}
    is_inside = False
    unread: list[str] = []
    for (_, root), name in zip(roots, names, strict=True):
        if not root.is_dir():
            images[root] = name
            continue
        found, others = find_images(root)
        unread += others
        folder = PurePosixPath(name if len(roots) > 1 else "")
        images |= {root / path: str(folder / path) for path in found}
        kept = dict.fromkeys(p for p in others if Path(p).suffix.lower() in COMPANION_SUFFIXES)
        if left_out := [path for path in others if path not in kept]:
            log.info("%s: not images, masks or tables, so not copied: %s", root, some(left_out))
        companions |= {root / path: str(folder / path) for path in kept if path != reserved}
        if (real := out.resolve()).is_relative_to(root.resolve()):
            is_inside, part = True, real.relative_to(root.resolve())
            if any(Path(path).is_relative_to(part) for path in [*found, *others]):
                raise EosinError(f"{out} holds some of the inputs. Choose a folder of its own.")
    if all(NIFTI.search(path.name) for path in images):
        refuse_nifti([*map(str, images), *unread])
    if not images:
        raise EosinError("No images were found. Give image files, or folders that hold them.")

    mirror = Mirror(_lossless(images, [reserved, *companions.values()]), companions, is_inside)
    sources = {os.path.realpath(path) for path in [*images, *companions]}
    for name in [*mirror.images.values(), *companions.values()]:
        if os.path.realpath(out / name) in sources:
            raise EosinError(f"{out / name} is an input and would be lost. Choose another folder.")
    return mirror


def _lossless(images: dict[Path, str], others: list[str]) -> dict[Path, str]:
    """Slides and TIFFs become TIFFs, and the rest PNGs. Of namesakes, a.jpg becomes a.jpg.png."""
    kept = (".png", *TIFF_SUFFIXES)
    taken, copies = {name.casefold() for name in others}, {}
    # Files whose name need not change have the first claim on it.
    for source in sorted(images, key=lambda path: path.suffix.lower() not in kept):
        name, suffix = images[source], source.suffix
        new = suffix if suffix.lower() in kept else ".png"
        new = ".tif" if suffix.lower() in SLIDE_SUFFIXES else new
        for attempt in count():
            copy = [name.removesuffix(suffix), name, f"{name}.{attempt}"][min(attempt, 2)] + new
            if copy.casefold() not in taken:
                break
        taken.add(copy.casefold())
        copies[source] = copy
    return {source: copies[source] for source in images}
