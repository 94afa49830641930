"""What a TIFF's description and tags say about its pixels, as a slide or as an image."""

import re

from eosin.core.units import MICRONS, mpp_of

RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
UNIT_NAMES = {"µm": "um", "μm": "um", "\\u00B5m": "um", "micron": "um", "microns": "um"}
OME_PICTURE = re.compile(r"<(?:\w+:)?Pixels\s[^<>]*>")


def about_picture(description: str, width: int, height: int) -> str:
    """The part that describes the picture of this size. OME's text lists all of a file's."""
    pictures = OME_PICTURE.findall(description)
    return next((text for text in pictures if _size(text) == (width, height)), description)


def count_scans(description: str, width: int, height: int) -> int:
    """The pictures at the scale of this one, itself included, that are too large to be labels."""
    scale = stated_scale(about_picture(description, width, height), None, 0)
    alike = (
        _size(p) for p in OME_PICTURE.findall(description) if stated_scale(p, None, 0) == scale
    )
    return sum(16 * across * down > width * height for across, down in alike) if scale else 1


def stated_channels(description: str) -> int | None:
    """From OME's or ImageJ's text, which tell colours from focal planes and times."""
    if description.startswith("ImageJ"):
        return int(_find(r"\nchannels=(\d{1,9})", description) or 1)
    return _attribute("SizeC", description) or None


def stated_bits(description: str, stored: int, brightest: int = 0) -> int:
    """How many of the `stored` bits are used. Cameras of 12 or 14 bits write 16."""
    stated = (_attribute("SignificantBits", description), brightest.bit_length())
    return next((bits for bits in stated if 8 < bits < stored), stored)


def stated_scale(
    description: str, resolution: tuple[float, float] | None, resolution_unit: int
) -> tuple[float, float] | None:
    """Microns per pixel across and down, from OME's or Aperio's text, or else from the tags."""

    def find(pattern: str) -> str:
        return _find(pattern, description)

    def number(pattern: str) -> float:
        return float(find(pattern + r"(\d+([.,]\d*)?([eE][+-]?\d+)?)").replace(",", ".") or 0)

    def unit(pattern: str) -> str:
        name = find(pattern).replace("&#181;", "µ").replace("&#xB5;", "µ").removeprefix("Â")
        return UNIT_NAMES.get(name, name)

    across, down = (
        number(f"PhysicalSize{axis}=[\"']")
        * MICRONS.get(unit(f"PhysicalSize{axis}Unit=[\"']([^\"']*)") or "um", 0)
        for axis in "XY"
    )
    if across := across or number(r"\|\s*MPP\s*=\s*"):
        return across, down or across
    per = unit(r"(?s)^ImageJ.*\nunit=(\S+)") or RESOLUTION_UNITS.get(resolution_unit)
    if per not in MICRONS or resolution is None or resolution == (1, 1):
        return None
    x, y = (mpp_of(pixels, per) for pixels in resolution)
    return (x, y or x) if x else None


def _size(picture: str) -> tuple[int, int]:
    return _attribute("SizeX", picture), _attribute("SizeY", picture)


def _attribute(name: str, text: str) -> int:
    return int(_find(rf"\s{name}=[\"'](\d{{1,9}})[\"']", text) or 0)


def _find(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else ""
