"""The report of the objects found in one image or slide."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from eosin.core.arrays import Pixels
from eosin.core.shapes import Shapes
from eosin.io.geojson import Colours
from eosin.metrics.census import Census
from eosin.report.methods import named_steps
from eosin.report.overlays import FOUND, SIDES, TRUE, Overlay
from eosin.report.page import picture_uri, render
from eosin.segment.base import Segmenter

BARS = 30
UNITS = {"um2": " (µm²)", "um": " (µm)", "px2": " (px²)", "px": " (px)", "od": " (optical density)"}
OUTLINES = (FOUND, TRUE, (0, 230, 60), (255, 130, 0), (0, 0, 0), (255, 255, 255))
"""Those of the palette for maps are too like the stains to show as thin lines."""


class Pictures(NamedTuple):
    whole: Pixels
    close_ups: Sequence[Pixels]
    gallery: Sequence[tuple[str, Pixels]]
    """The objects of the densest fields, with captions."""


def outline_colours(classes: Sequence[str]) -> Colours:
    def further(number: int) -> list[int]:
        return [round(255 * part) for part in colorsys.hsv_to_rgb(number * 0.618 % 1 * 0.6, 1, 0.9)]

    return {
        name: OUTLINES[n] if n < len(OUTLINES) else further(n) for n, name in enumerate(classes)
    }


def draw(overlay: Overlay, shapes: Shapes, colours: Colours) -> None:
    for name, rows in shapes.table.groupby("label").indices.items():
        red, green, blue = colours.get(str(name), FOUND)
        overlay.add(shapes.take(np.asarray(rows)), (red, green, blue))


def with_fields(picture: Pixels, size: tuple[int, int], fields: Shapes, colours: Colours) -> Pixels:
    """The picture of an input of this width and height, with its densest fields framed."""
    picture, scale = picture.copy(), np.divide(picture.shape[1::-1], size)
    for name, box in zip(fields.labels, fields.boxes, strict=True):
        corners = np.rint(box.reshape(2, 2) * scale).astype(int).tolist()
        for colour, thickness in (((0, 0, 0), 5), (colours.get(name, FOUND), 2)):
            cv2.rectangle(picture, corners[0], corners[1], colour, thickness)
    return picture


def plural(kind: str, number: int = 2) -> str:
    return kind if number == 1 else "nuclei" if kind == "nucleus" else f"{kind}s"


def objects_report(
    name: str,
    segmenter: Segmenter,
    mpp: float | None,
    row: Mapping[str, Any],
    counts: Sequence[Mapping[str, Any]],
    census: Census,
    pictures: Pictures,
    steps: Mapping[str, Sequence[Mapping[str, Any]]],
) -> str:
    """`row` is the input's summary. `counts` has a row for all objects, then one for each class."""
    return render(
        "objects.html",
        name=name,
        found=f"{census.count:,} {plural(segmenter.kind, census.count)}",
        kinds=plural(segmenter.kind),
        form=segmenter.gives,
        mpp=mpp,
        row=row,
        counts=counts,
        colours={key: bytes(rgb).hex() for key, rgb in outline_colours(segmenter.classes).items()},
        whole=picture_uri(pictures.whole, SIDES[1]),
        close_ups=[picture_uri(rgb, SIDES[1]) for rgb in pictures.close_ups],
        gallery=[(caption, picture_uri(rgb)) for caption, rgb in pictures.gallery],
        spreads=[spread for column in census.columns if (spread := _spread(census, column))],
        method=named_steps([s for role in steps if role != "tiling" for s in steps[role]]),
    )


def _spread(census: Census, column: str) -> dict[str, Any] | None:
    values = census.sample(column)
    if not len(values):
        return None
    least, *quartiles, most = np.percentile(values.astype(float), [0.5, 25, 50, 75, 99.5])
    counts = np.histogram(values, BARS, (least - 1e-3, most + 1e-3))[0]
    stem, _, unit = column.rpartition("_")
    words = stem + UNITS[unit] if unit in UNITS else column
    return {
        "column": column,
        "name": words[0].upper() + words[1:].replace("_", " "),
        "quartiles": quartiles,
        "range": (least, most),
        "bars": counts / max(1, counts.max()),
    }
