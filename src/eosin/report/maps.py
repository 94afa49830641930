"""Pictures of a whole slide with results painted on it, a legend and a scale bar."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self, TypeAlias

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from eosin.core.arrays import Indices, Mask, Matrix, Pixels
from eosin.core.units import MICRONS
from eosin.io.slide import Slide
from eosin.tiling.rule import rescale

SIDE, LEAST_SIDE = 1200, 600
MARGIN, LINE, PANEL, SWATCH = 16, 24, 340, 16
INK, UNANSWERED = "#241c2c", "#000000"
RAMP_STEPS = 256

Legend: TypeAlias = Mapping[str, str]
"""Each line's text, and its colour as '#rrggbb'."""


def to_rgb(colour: str) -> tuple[int, ...]:
    return ImageColor.getrgb(colour)


def ramp(name: str) -> Pixels:
    """(256, RGB) of one of matplotlib's colour maps."""
    import matplotlib

    return np.asarray(matplotlib.colormaps[name](np.linspace(0, 1, RAMP_STEPS), bytes=True)[:, :3])


@dataclass(frozen=True, eq=False)
class Canvas:
    rgb: Pixels
    step: float
    """Level-0 pixels per pixel."""
    mpp: float
    """Of this picture."""

    @classmethod
    def of(cls, slide: Slide, overview: Pixels) -> Self:
        """From the picture that the tissue was found in, unless that is too small to show."""
        longest = max(overview.shape[:2])
        if longest < LEAST_SIDE:
            overview = slide.thumbnail(SIDE)
        side = min(max(*overview.shape[:2], LEAST_SIDE), SIDE)
        step = max(slide.width, slide.height) / side
        size = max(1, round(slide.width / step)), max(1, round(slide.height / step))
        rgb = np.asarray(cv2.resize(overview, size, interpolation=cv2.INTER_AREA), np.uint8)
        return cls(rgb, step, slide.require_mpp() * step)

    def shrunk(self, side: int) -> Self:
        factor = side / max(self.rgb.shape[:2])
        return type(self)(rescale(self.rgb, factor), self.step / factor, self.mpp / factor)

    def grey(self) -> Self:
        """Without the pink of eosin, which would pass for a class's colour."""
        grey = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY) // 4 * 3 + 64
        return type(self)(np.dstack([grey] * 3).astype(np.uint8), self.step, self.mpp)

    def paint(self, boxes: Indices, colours: Pixels, opacity: Matrix | float) -> Self:
        """Tint each level-0 box. Where boxes share a pixel, the last one shows."""
        layer = np.zeros((*self.rgb.shape[:2], 4), np.float32)
        starts = np.rint(boxes[:, :2].clip(0) / self.step).astype(int)
        starts = np.minimum(starts, np.array(self.rgb.shape[1::-1]) - 1)
        ends = np.maximum(
            starts + 1, np.rint((boxes[:, :2] + boxes[:, 2:]) / self.step).astype(int)
        )
        tints = np.column_stack(
            [np.broadcast_to(colours, (len(boxes), 3)), np.broadcast_to(opacity, len(boxes))]
        )
        for (left, top), (right, bottom), tint in zip(starts, ends, tints, strict=True):
            layer[top:bottom, left:right] = tint
        mixed = self.rgb + layer[..., 3:] * (layer[..., :3] - self.rgb)
        return type(self)(mixed.astype(np.uint8), self.step, self.mpp)

    def heat(self, boxes: Indices, values: Matrix, colours: Pixels) -> Self:
        """Paint values from 0 to 1. A high one is never hidden by a neighbour."""
        order = np.argsort(values, kind="stable")
        levels = np.rint(values[order].clip(0, 1) * (RAMP_STEPS - 1)).astype(int)
        return self.paint(boxes[order], colours[levels], 0.75)

    def outline(self, mask: Mask, colour: str) -> Self:
        """Draw round a mask of the whole slide, of any resolution."""
        shrunk = cv2.resize(
            mask.astype(np.uint8) * 255, self.rgb.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        found = cv2.findContours(
            (shrunk > 63).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        rgb = self.rgb.copy()
        cv2.drawContours(rgb, found, -1, to_rgb(colour), 2)
        return type(self)(rgb, self.step, self.mpp)


@cache
def _font(style: str = "") -> ImageFont.FreeTypeFont:
    import matplotlib

    return ImageFont.truetype(
        Path(matplotlib.get_data_path(), f"fonts/ttf/DejaVuSans{style}.ttf"), 14
    )


def with_legend(
    rgb: Pixels,
    mpp: float,
    title: str,
    entries: Legend,
    *,
    scale: tuple[Pixels, str, str] | None = None,
    notes: Sequence[str] = (),
) -> Pixels:
    """The picture, whose pixels are `mpp`, with a legend beside it and a scale bar below.

    `scale` is a colour ramp, with the words for its two ends.
    """
    height, width = rgb.shape[:2]
    lines = 2 + len(entries) + len(notes) + 3 * (scale is not None)
    size = width + PANEL, max(height + 2 * LINE, lines * LINE + MARGIN)
    page = Image.new("RGB", size, "white")
    page.paste(Image.fromarray(rgb))
    draw, left, top = ImageDraw.Draw(page), width + MARGIN, MARGIN

    def write(x: int, text: str, style: str = "") -> None:
        nonlocal top
        text = " ".join(text.encode(errors="replace").decode().split())[:80]
        # Cut from the middle, as a line ends with its figure.
        while draw.textlength(text, _font(style)) > size[0] - x - 4:
            text = text[: len(text) // 2 - 1] + "…" + text[len(text) // 2 + 1 :]
        draw.text((x, top), text, INK, _font(style))
        top += LINE

    write(left, title, "-Bold")
    if scale:
        colours, low, high = scale
        page.paste(Image.fromarray(np.repeat(colours[None], SWATCH, 0)), (left, top))
        top += LINE - 4
        draw.text((left + len(colours), top), high, INK, _font(), anchor="ra")
        write(left, low)
    for text, colour in entries.items():
        draw.rectangle((left, top, left + SWATCH, top + SWATCH), colour)
        write(left + LINE, text)
    top += LINE // 2
    for note in notes:
        write(left, note, "-Oblique")

    microns = _round_length(width * mpp / 4)
    end, y = MARGIN + round(microns / mpp), height + LINE
    draw.rectangle((MARGIN, y - 2, max(MARGIN, end - 1), y + 2), INK)
    words = f"{microns / MICRONS['mm']:g} mm" if microns >= MICRONS["mm"] else f"{microns:g} µm"
    draw.text((end + 8, y), words, INK, _font(), anchor="lm")
    return np.asarray(page)


def _round_length(most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= most)
