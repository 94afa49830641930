"""Ordinary image files, to and from 8-bit RGB."""

import io
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import (
    BmpImagePlugin,
    Image,
    ImageOps,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
    WebPImagePlugin,
)

from eosin.core.arrays import PathLike, Pixels
from eosin.core.errors import EosinError
from eosin.core.units import mpp_of, square_mpp
from eosin.io.readers.description import about_picture, stated_bits, stated_channels, stated_scale

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"})
# Named by their readers, which loads them. Otherwise Pillow would load all of its forty.
FORMATS = (
    JpegImagePlugin.JpegImageFile.format,
    PngImagePlugin.PngImageFile.format,
    TiffImagePlugin.TiffImageFile.format,
    BmpImagePlugin.BmpImageFile.format,
    WebPImagePlugin.WebPImageFile.format,
)
MAX_PIXELS = 100_000_000
TOO_LARGE = f"it has over {MAX_PIXELS:,} pixels. Save it as a tiled TIFF, to read as a slide."
COARSEST_DPI_MPP = 4
BITS, DESCRIPTION, BRIGHTEST, RESOLUTION = 258, 270, 281, (282, 283)
"""TIFF's tags."""

# MAX_PIXELS is checked instead, with a message that names the file.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It remarks on each odd tag without naming the file. Real damage is raised.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


class UnreadableImage(EosinError):
    def __init__(self, path: PathLike, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


def reason_of(error: EosinError) -> str:
    """The message without the file's name, for a table that has it in another column."""
    return error.reason if isinstance(error, UnreadableImage) else str(error)


def read_image(path: PathLike) -> Pixels:
    """The image upright, as (row, column, RGB) uint8. Transparent areas are white."""
    return read_scaled_image(path)[0]


def read_scaled_image(path: PathLike) -> tuple[Pixels, float | None]:
    """The image, and its microns per pixel if the file states a microscope's.

    Colour profiles are not applied, here or on slides, so a tile has the same values in both.
    """
    try:
        if Path(path).stat().st_size == 0:
            raise UnreadableImage(path, "the file is empty. Copy or export it again.")
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImage(path, TOO_LARGE)
            if image.mode == "F":
                raise UnreadableImage(path, "it has floating-point pixels. Export it as RGB.")
            if _is_beyond_pillow(image):
                return _read_tiff(Path(path))
            mpp = _stated_mpp(image)
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image), mpp
    except UnreadableImage:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(path, TOO_LARGE) from error
    except UnidentifiedImageError as error:
        with suppress(Exception):  # Pillow does not know JPEG 2000 or JPEG XL in a TIFF.
            return _read_tiff(Path(path))
        reason = "it is damaged, or not a PNG, JPEG, TIFF, BMP or WebP image. Export it again."
        raise UnreadableImage(path, reason) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableImage(path, f"{error.strerror}. Check the path.") from error
    except Exception as error:  # Pillow's decoders raise many kinds.
        reason = f"it is truncated or damaged ({error}). Copy or export it again."
        raise UnreadableImage(path, reason) from error


def _is_beyond_pillow(image: Image.Image) -> bool:
    """It would give a TIFF's first channel as grey, and 12 bits in 16 as nearly black."""
    if not (tags := getattr(image, "tag_v2", None)):
        return False
    text = about_picture(str(tags.get(DESCRIPTION, "")), *image.size)
    stored, brightest = (int(np.max(tags.get(tag, 0))) for tag in (BITS, BRIGHTEST))
    is_split = len(image.getbands()) == 1 and (stated_channels(text) or 1) > 1
    return is_split or stored == 12 or stated_bits(text, stored, brightest) < stored


def _read_tiff(path: Path) -> tuple[Pixels, float | None]:
    from eosin.io.readers.tiff import TiffReader

    reader = TiffReader(path)
    width, height = reader.levels[0][:2]
    if width * height > MAX_PIXELS:
        raise UnreadableImage(path, TOO_LARGE)
    return reader.read(0, (0, 0, width, height)), square_mpp(
        *reader.scale
    ) if reader.scale else None


def peek_image(path: PathLike) -> tuple[int, float | None]:
    """The shorter side and the stated scale, from the header. 0 if it cannot be read."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return min(image.size), _stated_mpp(image)
    except Exception:  # Reading it says what is wrong.
        return 0, None


def _stated_mpp(image: Image.Image) -> float | None:
    tags = getattr(image, "tag_v2", {})
    # Microscopes' software states the scale in the description, or names its unit there.
    if isinstance(text := tags.get(DESCRIPTION), str):
        across, down = (float(tags.get(tag, 0)) for tag in RESOLUTION)
        if scale := stated_scale(about_picture(text, *image.size), (across, down), 0):
            return square_mpp(*scale)
    x, y = (mpp_of(float(dots), "inch") for dots in image.info.get("dpi", (0, 0)))
    # Most files state a printer's resolution, which says nothing about the tissue.
    return square_mpp(x, y or x) if x and x <= COARSEST_DPI_MPP else None


def _rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def resize(rgb: Pixels, width: int, height: int) -> Pixels:
    if rgb.shape[:2] == (height, width):
        return rgb
    shrinks = width * height < rgb.shape[0] * rgb.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, (width, height), interpolation=method), np.uint8)


def encode_image(rgb: Pixels, kind: str = "PNG", **options: Any) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, kind, **options)
    return buffer.getvalue()
