"""Finding volumes and their masks in a folder. This needs no extra."""

import re
from collections.abc import Iterable
from pathlib import Path

from eosin.core.errors import EosinError
from eosin.io.files import find_images

NIFTI = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
MASK = re.compile(r"(^|/)(masks|labels)(tr|ts)?/|[_-](anno|mask|seg)\.nii(\.gz)?$", re.IGNORECASE)
MAYBE_DICOM = re.compile(r"(\.(dcm|dicom|ima|\d+)|(^|/)(?!DICOMDIR)[^./]+)$", re.IGNORECASE)
WHERE = "Put it under the same name in masks/ beside images/, or beside it as NAME_mask.nii.gz."
SNIFFED = 3
"""Of each folder's files."""


def find_volumes(root: Path) -> list[str]:
    """The NIfTI files and the folders of DICOM series, relative and sorted, without the masks."""
    images, others = find_images(root)
    volumes = []
    folders: dict[str, list[str]] = {}
    for name in (*images, *others):
        if NIFTI.search(name):
            volumes += [] if MASK.search(name) else [name]
        elif MAYBE_DICOM.search(name):
            folders.setdefault(name.rpartition("/")[0] or ".", []).append(name)
    for folder, names in folders.items():
        if any(_is_slice(root / name) for name in names[:SNIFFED]):
            volumes.append(folder)
    return sorted(volumes)


def find_mask(volume: Path) -> Path | None:
    *above, _ = volume.absolute().parts
    stem = NIFTI.sub("", volume.name)
    places = [Path(*above, stem + ending) for ending in ("_mask", "_seg", "_anno", "-mask", "-seg")]
    for at, folder in enumerate(above):
        if images := re.fullmatch("images(tr|ts)?", folder, re.IGNORECASE):
            places += [
                Path(*above[:at], truth + (images[1] or ""), *above[at + 1 :], stem + ending)
                for truth in ("masks", "labels")
                for ending in ("", "_mask", "_seg")
            ]
    files = (Path(f"{place}{suffix}") for place in places for suffix in (".nii.gz", ".nii"))
    return next(filter(Path.is_file, files), None)


def holds_volumes(root: Path) -> bool:
    """Whether `train` should learn from volumes: some have masks, or there is nothing else."""
    if not root.is_dir():
        return False
    images, others = find_images(root)
    if not any(map(NIFTI.search, others)):
        return False
    return not images or any(find_mask(root / name) for name in find_volumes(root))


def refuse_nifti(names: Iterable[str]) -> None:
    """For a verb that found no images, only these files."""
    if name := next(filter(NIFTI.search, names), None):
        raise EosinError(
            f"{name} is a volume, which only the recipe 'unet3d' and its models take, in train, "
            "predict and evaluate. Give images here."
        )


def _is_slice(path: Path) -> bool:
    """Whether it is DICOM from a body scanner, and not a part of a slide."""
    import pydicom

    try:
        data = pydicom.dcmread(path, specific_tags=["Rows", "Modality"], stop_before_pixels=True)
        return "Rows" in data and data.get("Modality") != "SM"
    except Exception:  # Whatever a damaged or foreign file makes the reader raise.
        return False
