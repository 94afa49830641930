"""Finding the file that holds each image's true objects."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from eosin.io.annotations import ANNOTATION_SUFFIXES
from eosin.io.coco import find_coco
from eosin.io.files import TRUTH_SUFFIX
from eosin.io.marks import MARK_SUFFIXES

FOLDERS = ("masks", "labels", "annotations", "boxes", "points")
"""Beside `images/`. Where several hold a file for one image, the first is used."""
DRAWN_SUFFIXES = (*ANNOTATION_SUFFIXES, *MARK_SUFFIXES)
SUFFIXES = (".npy", ".mat", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jpg", ".jpeg")
"""Lossless first."""
WHERE = (
    "Put its mask, points, boxes or annotations under its own name in masks/, points/, boxes/ or "
    "annotations/ beside images/, or beside it as NAME_mask.png, or list it in a COCO file."
)


def find_truths(images: Sequence[Path], types: bool = False) -> list[Path | None]:
    """Each image's truth, or its map of types. Folders within `images/` are mirrored."""

    @cache
    def listing(folder: Path) -> dict[str, Path]:
        try:
            return {entry.name.casefold(): folder / entry.name for entry in os.scandir(folder)}
        except OSError:
            return {}

    @cache
    def by_owner(folder: Path) -> dict[str, list[Path]]:
        owners: dict[str, list[Path]] = {}
        ranks = {suffix: rank for rank, suffix in enumerate((*SUFFIXES, *DRAWN_SUFFIXES))}
        files = [path for path in listing(folder).values() if path.suffix.lower() in ranks]
        for path in sorted(files, key=lambda path: (ranks[path.suffix.lower()], path)):
            for stem in {path.stem, TRUTH_SUFFIX.sub("", path.stem)}:
                owners.setdefault(stem.casefold(), []).append(path)
        return owners

    def find(image: Path) -> Path | None:
        for folder in _truth_folders(image, listing, types):
            for stem in (image.name, image.stem, image.stem.removesuffix(".ome")):
                for path in by_owner(folder).get(stem.casefold(), ()):
                    # Beside the image, a picture of the same name is the image or a copy of it.
                    is_picture = path.suffix.lower() in SUFFIXES[2:]
                    if folder != image.parent or not is_picture or path.stem != stem:
                        return path
        return None

    paths = [Path(os.path.normpath(image.absolute())) for image in images]
    own = [find(path) for path in paths]
    listed = iter(
        find_coco([p for p, truth in zip(paths, own, strict=True) if not (truth or types)])
    )
    return [truth or next(listed, None) for truth in own]


def _truth_folders(
    image: Path, listing: Callable[[Path], dict[str, Path]], types: bool
) -> list[Path]:
    above = next((p for p in image.parents if p.name.casefold() == "images"), None)
    beside = listing(above.parent) if above else {}
    inner = image.parent.relative_to(above or image.parent)
    mirrored = [
        beside[name] / inner for name in (["types"] if types else FOLDERS) if name in beside
    ]
    return mirrored if types else [*mirrored, image.parent, image.parent / "annotations"]
