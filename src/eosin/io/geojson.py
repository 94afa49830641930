"""Writing shapes as GeoJSON (RFC 7946) that QuPath imports with classes and measurements."""

import colorsys
import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import PathLike
from eosin.core.atomic import atomic
from eosin.core.shapes import Geometries, Shapes

Kind: TypeAlias = Literal["annotation", "detection"]
"""In QuPath annotations can be edited, and detections are light enough to hold by the million."""
Colours: TypeAlias = Mapping[str, Sequence[int]]

DECIMALS = 2
"""QuPath keeps hundredths of a pixel."""
BATCH = 5_000


def write_geojson(
    shapes: Shapes, path: PathLike, *, kind: Kind = "annotation", colours: Colours | None = None
) -> None:
    """`colours` gives labels their red, green and blue, from 0 to 255."""
    with geojson_writer(path, kind=kind, colours=colours) as write:
        write(shapes)


@contextmanager
def geojson_writer(
    path: PathLike, *, kind: Kind = "annotation", colours: Colours | None = None
) -> Iterator[Callable[[Shapes], None]]:
    """Yield a function that adds shapes to the file, which appears when the block ends."""
    with atomic(Path(path)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"

        def write(shapes: Shapes) -> None:
            nonlocal separator
            for start in range(0, len(shapes), BATCH):
                batch = shapes.take(slice(start, start + BATCH))
                if lines := _features(batch, kind, colours or {}):
                    file.write(separator + ",\n".join(lines))
                    separator = ",\n"

        yield write
        file.write("\n]}\n")


def _features(shapes: Shapes, kind: Kind, colours: Colours) -> list[str]:
    labels = shapes.labels
    classes = {label: _classification(label, colours) for label in set(labels)}
    geometry = _of_one_kind(_rounded(shapes.geometry))
    rows = zip(
        shapely.to_geojson(geometry),
        labels,
        _measurements(shapes.measurements),
        shapely.is_empty(geometry),
        strict=True,
    )
    return [
        f'{{"type":"Feature","geometry":{outline},"properties":{{"objectType":"{kind}"'
        f'{classes[label]},"measurements":{measured}}}}}'
        for outline, label, measured, is_empty in rows
        if not is_empty
    ]


def _rounded(geometry: Geometries) -> Geometries:
    """QuPath refuses a whole file for one outline that crosses itself, as rounding can cause."""
    rounded = shapely.transform(geometry, lambda points: points.round(DECIMALS))
    broken = ~shapely.is_valid(rounded)
    mended = shapely.make_valid(geometry[broken], method="structure", keep_collapsed=False)
    rounded[broken] = shapely.set_precision(mended, 10**-DECIMALS)
    return np.asarray(shapely.orient_polygons(rounded))


def _of_one_kind(geometry: Geometries) -> Geometries:
    """QuPath cannot parse a collection, as clipping leaves. Its parts of most dimensions stay."""
    is_mixed = shapely.get_type_id(geometry) == shapely.GeometryType.GEOMETRYCOLLECTION
    for row in np.flatnonzero(is_mixed & ~shapely.is_empty(geometry)):
        parts = shapely.get_parts(geometry[row])
        kept = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(geometry[row])]
        geometry[row] = shapely.orient_polygons(shapely.union_all(kept))
    return geometry


def _classification(label: str, colours: Colours) -> str:
    if not label:
        return ""
    hue = zlib.crc32(label.encode(errors="replace")) / 2**32
    colour = colours.get(label, [255 * part for part in colorsys.hsv_to_rgb(hue, 0.8, 0.8)])
    return ',"classification":' + json.dumps({"name": label, "color": [*map(int, colour)]})


def _measurements(table: pd.DataFrame) -> list[str]:
    """One JSON object per row, without its missing values: JSON has no NaN, and QuPath no null."""
    if table.empty:
        return ["{}"] * len(table)
    values = table.to_numpy(np.float64, na_value=np.nan)
    members = [json.dumps(str(name)).replace("%", "%%") + ":%.7g" for name in table.columns]
    whole = "{" + ",".join(members) + "}"
    known = np.isfinite(values)
    lines = [whole % tuple(row) for row in values.tolist()]
    for row in np.flatnonzero(~known.all(axis=1)):
        present = (members[column] % values[row, column] for column in np.flatnonzero(known[row]))
        lines[row] = "{" + ",".join(present) + "}"
    return lines
