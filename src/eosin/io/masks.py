"""Masks: images with 0 for background and a number for each object."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageOps

from eosin.core.arrays import Indices, PathLike
from eosin.core.atomic import atomic
from eosin.core.errors import EosinError, some
from eosin.core.shapes import Geometries
from eosin.io.images import FORMATS, IMAGE_SUFFIXES, MAX_PIXELS

MASK_SUFFIXES = IMAGE_SUFFIXES | {".mat", ".npy"}
MATLAB_NAMES = ("inst_map", "instances", "mask", "labels", "label")
REUSE = 1.5
"""With this many pieces per value, values are classes or recycled colours, and not objects."""
SPECK = 2
"""Pixels. Compression and smoothing leave mostly pieces no larger."""
FAINTEST = 32
WHITE = 0xFFFFFF


def read_mask(path: PathLike) -> Indices:
    """The objects of an instance, class, colour or binary mask, as int32 numbered from 1.

    Where values are shared, each piece that is joined by edges or corners is an object. A mask
    with noisy edges, as every JPEG has, is cut at half its brightness.
    """
    return number_objects(read_values(path))[0]


def read_values(path: PathLike) -> Indices:
    """One whole number per pixel. A colour is minus (red + 256 green + 65,536 blue)."""
    path = Path(path)
    readers = {".npy": _numpy, ".mat": _matlab}
    try:
        values = readers.get(path.suffix.lower(), _picture)(path)
        return np.asarray(_plane(values))
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise EosinError(f"{path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # The decoders raise many kinds.
        raise EosinError(
            f"{path} cannot be read as a mask ({str(error)[:200]}). Save it as a PNG with 0 for "
            "background and a whole number for each object."
        ) from error


def _check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape[:2], dtype=float) > MAX_PIXELS or np.prod(shape[2:], dtype=float) > 4:
        raise ValueError(f"its shape is {shape}, not one image of up to {MAX_PIXELS:,} pixels")


def _picture(path: Path) -> Any:
    if path.suffix.lower() in (".tif", ".tiff"):
        import tifffile

        # Pillow reads no 64-bit TIFF.
        with tifffile.TiffFile(path) as file:
            series = file.series[0]
            _check_size(series.shape)
            if series.dtype.itemsize > 1:
                return series.asarray()
    with Image.open(path, formats=FORMATS) as image:
        _check_size(image.size)
        ImageOps.exif_transpose(image, in_place=True)
        if image.format == "JPEG":
            grey = np.asarray(image.convert("L"))
            if 0 < grey.max() <= FAINTEST:
                raise ValueError("JPEG compression has blurred its small numbers into each other")
            return _halved(grey)
        if image.mode in ("LA", "RGBA"):
            black = Image.new("RGBA", image.size, "black")
            return np.asarray(Image.alpha_composite(black, image.convert("RGBA")))[..., :3]
        return np.asarray(image)


def _numpy(path: Path) -> Any:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    _check_size(array.shape)
    return np.array(array)


def _matlab(path: Path) -> Any:
    import h5py
    from scipy.io import loadmat, whosmat

    if not h5py.is_hdf5(path):
        name = _mask_variable({name: shape for name, shape, _ in whosmat(path)})
        return loadmat(path, variable_names=[name])[name]
    with h5py.File(path) as file:
        # Links, and data kept outside the file, would read other files.
        own = [n for n in file if isinstance(file.get(n, getlink=True), h5py.HardLink)]
        arrays = {name: file[name] for name in own if isinstance(file[name], h5py.Dataset)}
        shapes = {n: a.shape[::-1] for n, a in arrays.items() if not (a.external or a.is_virtual)}
        return arrays[_mask_variable(shapes)][()].T


def _mask_variable(shapes: dict[str, tuple[int, ...]]) -> str:
    planes = [name for name, shape in shapes.items() if len(shape) > 1 and min(shape[:2]) > 4]
    names = [name for name in MATLAB_NAMES if name in planes][:1] or planes
    if len(names) != 1:
        raise ValueError(f"none of its variables, {some(shapes, 8)}, is called inst_map or mask")
    _check_size(shapes[names[0]])
    return names[0]


def _plane(values: Any) -> Any:
    """One whole number per pixel."""
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}")
    if values.ndim == 3:
        # Two planes are HoVer-Net's instances and types.
        if values.shape[2] < 3 or (values[..., :3] == values[..., :1]).all():
            values = values[..., 0]
        elif values.dtype == np.uint8:
            colours = values[..., :3].astype(np.int32) @ np.array([1, 1 << 8, 1 << 16], np.int32)
            return -(colours if (colours == 0).any() else np.where(colours == WHITE, 0, colours))
        else:
            raise ValueError(f"it has {values.shape[2]} planes that differ")
    if values.dtype.kind == "f" and not (values == np.rint(values.clip(0, 2**53))).all():
        raise ValueError("it holds fractions or negative numbers")
    if values.min() < 0:
        raise ValueError("it holds negative numbers")
    return values if values.dtype == np.uint8 else values.astype(np.int64)


def _halved(grey: Any) -> Any:
    bright = grey[grey > max(FAINTEST, grey.max() / 2)]
    return grey > (np.median(bright) / 2 if len(bright) else FAINTEST)


def name_values(values: Indices) -> np.ndarray:
    """As text: a number, or a colour such as #ff8000. The background's is ''."""
    names = [
        f"#{(-value).to_bytes(3, 'little').hex()}" if value < 0 else str(value or "")
        for value in values.astype(np.int64).tolist()
    ]
    return np.array(names, object)


def number_objects(values: Any) -> tuple[Indices, Indices]:
    """The mask of objects that `read_mask` gives for these values, and each object's value."""
    from skimage.measure import label

    pieces = label(values, connectivity=2).astype(np.int32)
    sizes = np.bincount(pieces.ravel())[1:]
    of_piece = np.zeros(len(sizes) + 1, values.dtype)
    of_piece[pieces] = values
    sign = -1 if of_piece.min() < 0 else 1
    distinct, numbers = np.unique(of_piece if sign > 0 else -of_piece, return_inverse=True)
    if len(sizes) <= REUSE * (len(distinct) - 1):
        return np.asarray(numbers.astype(np.int32)[pieces]), sign * distinct[1:].astype(np.int64)
    is_grey = values.dtype == np.uint8 and len(distinct) > 2 and distinct[-1] >= 128
    if is_grey and np.median(sizes) <= SPECK:
        pieces = label(_halved(values), connectivity=2).astype(np.int32)
        return np.asarray(pieces), np.ones(pieces.max(), int)
    return np.asarray(pieces), of_piece[1:]


def write_mask(labels: Indices, path: Path) -> None:
    """A 16-bit PNG. For numbers over 65,535 it is RGB: red + 256 green + 65,536 blue."""
    if labels.max(initial=0) < 2**16:
        pixels: Indices = labels.astype(np.uint16)
    else:
        pixels = labels.astype("<u4", order="C")[..., None].view(np.uint8)[..., :3]
    with atomic(path) as draft:
        Image.fromarray(pixels).save(draft, "PNG", compress_level=1)


def paint(geometry: Geometries, labels: Indices, first: int = 1) -> Indices:
    """Number the pixels of `labels` whose centres lie in each polygon. Later ones cover earlier."""
    parts, owner = shapely.get_parts(geometry, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    edges = np.flatnonzero(ring[1:] == ring[:-1])
    start, end = points[edges] - 0.5, points[edges + 1] - 0.5
    height, width = labels.shape
    top, bottom = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0)).clip(0, height).astype(int)
    spans = bottom - top
    if spans.sum() > MAX_PIXELS // 4 + labels.size:
        raise EosinError("The outlines cross each pixel row too often to be drawn. Check them.")
    # Each edge crosses some rows of pixel centres. A row is inside between every other crossing.
    edge = np.repeat(np.arange(len(edges)), spans)
    rows = top[edge] + np.arange(len(edge)) - (np.cumsum(spans) - spans)[edge]
    (x, y), (across, down) = start[edge].T, (end - start)[edge].T
    columns = np.ceil(x + (rows - y) * across / down).clip(0, width).astype(int)
    numbers = first + owner[part[ring[edges[edge]]]]
    order = np.lexsort((columns, rows, numbers))
    left, right = order[::2], order[1::2]
    runs = np.column_stack([numbers[left], rows[left], columns[left], columns[right]])
    for number, row, begin, stop in runs.tolist():
        labels[row, begin:stop] = number
    return labels
