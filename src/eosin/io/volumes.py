"""CT and MRI volumes and their masks, from NIfTI files and DICOM series."""

import gzip
import itertools
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eosin.core.arrays import Matrix
from eosin.core.errors import count
from eosin.io.images import UnreadableImage
from eosin.io.volume_files import NIFTI

MAX_VOXELS, MAX_SIDE = 500_000_000, 4096
MAX_BYTES = 9 * MAX_VOXELS
SLACK = 0.1
"""In voxels: how far two positions may differ and be the same. Headers round them."""


@dataclass(frozen=True, eq=False)
class Volume:
    voxels: NDArray[Any]
    """However the file stores them, the axes run nearest to up, back, and the patient's left."""
    spacing: Matrix
    """In mm, for each axis."""
    corners: Matrix
    """Of the eight corner voxels, in the scanner's mm."""
    stored_as: str
    """The directions of the file's own axes, such as 'RAS'."""
    direction: tuple[float, ...]
    patient: str = ""


def read_volume(path: Path) -> Volume:
    """A NIfTI file, a folder that holds one DICOM series, or a DICOM file of many frames."""
    with _itk(path) as itk:
        image, patient = _read_series(itk, path) if path.is_dir() else (_read_file(itk, path), "")
        stored_as = itk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(
            image.GetDirection()
        )
        image = itk.DICOMOrient(image, "LPS")
        ends = itertools.product(*((0, side - 1) for side in image.GetSize()))
        corners = np.array([image.TransformIndexToPhysicalPoint(end) for end in ends])
        voxels = itk.GetArrayFromImage(image)
    spacing = np.array(image.GetSpacing()[::-1])
    return Volume(voxels, spacing, corners, stored_as, image.GetDirection(), patient)


def read_volume_mask(path: Path, volume: Volume) -> NDArray[np.uint8]:
    """A class for each of `volume.voxels`, and 0 for none. The file's axes may be in any order."""
    try:
        mask = read_volume(path)
    except UnreadableImage as error:
        raise UnreadableImage(path, f"its mask {path.name}: {error.reason}") from error
    shift = np.linalg.norm(mask.corners - volume.corners, axis=1).max()
    if mask.voxels.shape != volume.voxels.shape or shift > SLACK * volume.spacing.max():
        own, other = (" × ".join(map(str, one.voxels.shape[::-1])) for one in (volume, mask))
        raise UnreadableImage(
            path,
            f"its mask {path.name} is on another grid: {other} voxels against {own}, with corners "
            f"up to {shift:.3g} mm apart. Resample the mask to the volume.",
        )
    classes = mask.voxels.astype(np.uint8)
    if not np.array_equal(classes, mask.voxels):
        raise UnreadableImage(
            path, f"its mask {path.name} holds other values than 0 to 255. Number the classes."
        )
    return classes


def write_volume_mask(mask: NDArray[np.uint8], volume: Volume, path: Path) -> None:
    """On the grid of the volume's file, with the axes in that file's order."""
    with _itk(path) as itk:
        image = itk.GetImageFromArray(mask)
        image.SetSpacing(volume.spacing[::-1].tolist())
        image.SetOrigin(volume.corners[0].tolist())
        image.SetDirection(volume.direction)
        itk.WriteImage(itk.DICOMOrient(image, volume.stored_as), _text(path))


@contextmanager
def _itk(path: Path) -> Iterator[Any]:
    import SimpleITK

    itk: Any = SimpleITK
    itk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        yield itk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UnreadableImage(path, "it is cut short or damaged. Copy it again.") from error
    except (RuntimeError, FileNotFoundError, PermissionError) as error:
        found = "cannot be read as NIfTI or DICOM" if path.exists() else "does not exist"
        raise UnreadableImage(path, f"it {found}. Copy or export it again.") from error


def _read_file(itk: Any, path: Path) -> Any:
    if not NIFTI.search(path.name):
        return _read_checked(_header(itk, path), path)
    # ITK would take the voxels of x.nii.gz from an x.nii beside it, and fill a short file with 0.
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "volume.nii")
        opened = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
        with opened as source, plain.open("wb") as copy:
            while copy.tell() < MAX_BYTES and (block := source.read(2**24)):
                copy.write(block)
        header = _header(itk, plain, "Nifti")
        offset, bits = (float(header.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
        if plain.stat().st_size < min(MAX_BYTES, offset + np.prod(header.GetSize()) * bits / 8):
            raise EOFError
        return _read_checked(header, path)


def _read_checked(header: Any, path: Path) -> Any:
    size = header.GetSize()
    _check_size(path, size, header.GetNumberOfComponents())
    header.SetExtractSize([*size[:3], *[0] * len(size[3:])])
    return header.Execute()


def _read_series(itk: Any, folder: Path) -> tuple[Any, str]:
    reader = itk.ImageSeriesReader()
    if len(series := reader.GetGDCMSeriesIDs(_text(folder))) != 1:
        found = f"{len(series):,} readable series"
        raise UnreadableImage(folder, f"it holds {found}. Give each series a folder of its own.")
    files = reader.GetGDCMSeriesFileNames(str(folder))
    first = _header(itk, Path(files[0]))
    patient = first.GetMetaData("0010|0020").strip() if first.HasMetaDataKey("0010|0020") else ""
    if len(files) == 1:
        return _read_file(itk, Path(files[0])), patient
    _check_size(folder, (*first.GetSize()[:2], len(files)), first.GetNumberOfComponents())
    reader.SetFileNames(files)
    # Otherwise the first slice decides, and another's rescaled values may not fit its type.
    reader.SetOutputPixelType(itk.sitkFloat32)
    image = reader.Execute()
    for number, file in enumerate(files):
        index = image.TransformPhysicalPointToContinuousIndex(_header(itk, Path(file)).GetOrigin())
        if np.abs(np.subtract(index, (0, 0, number))).max() > SLACK:
            raise UnreadableImage(
                folder,
                "its slices are not evenly stacked: some are missing, repeated or tilted. Copy "
                "the series again, or convert it to NIfTI with a tool that resamples it.",
            )
    return image, patient


def _header(itk: Any, path: Path, kind: str = "GDCM") -> Any:
    reader = itk.ImageFileReader()
    reader.SetImageIO(f"{kind}ImageIO")
    reader.SetFileName(_text(path))
    reader.ReadImageInformation()
    return reader


def _text(path: Path) -> str:
    """ITK ends the process if it is given a name that is not Unicode."""
    if str(path) != str(path).encode(errors="replace").decode():
        raise UnreadableImage(path, "its path is not valid Unicode. Rename it.")
    return str(path)


def _check_size(path: Path, size: tuple[int, ...], channels: int) -> None:
    found = f"it has {' × '.join(map(str, size))} voxels, of {count(channels, 'channel')}"
    if len(size) < 3 or min(size[:3]) < 2 or channels * np.prod(size[3:]) > 1:
        raise UnreadableImage(
            path, f"{found}. Give one grey 3-D volume; for DICOM, the folder of its slices."
        )
    if max(size) > MAX_SIDE or np.prod(size) > MAX_VOXELS:
        raise UnreadableImage(
            path, f"{found}. Crop it to at most {MAX_VOXELS:,}, and {MAX_SIDE:,} a side."
        )
