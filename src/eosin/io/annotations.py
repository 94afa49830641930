"""Reading annotations: QuPath GeoJSON, ASAP XML, Aperio XML and Pascal VOC boxes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import pandas as pd
import shapely

from eosin.core.arrays import Matrix, PathLike
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io import outlines
from eosin.io.outlines import BadOutline, area_within, cut_out, vertices

ANNOTATION_SUFFIXES = (".geojson", ".json", ".xml")
MAX_ANNOTATION_BYTES = 300_000_000
MAX_MEASUREMENTS, MAX_VALUES = 1_000, 50_000_000
LONGEST_VOC_HEAD = 4096
UNNAMED = "annotation"
"""The label of every region in a file that labels none."""

# The groups of the CAMELYON challenges, which ASAP was written for.
ASAP_LABELS = {"_0": "Tumor", "_1": "Tumor", "None": ""}
ASAP_NEGATIVE = frozenset({"_2", "exclusion", "exclude"})
QUPATH_FRAMES = ("tmaCore", "tma_core", "TMACoreObject", "root", "PathRootObject")
"""Objects that only hold others. A core's name, such as 'A-1', is no class."""
QUPATH_DETECTIONS = (
    *("detection", "cell", "tile"),
    *("PathDetectionObject", "PathCellObject", "PathTileObject"),
)


class _Drawn(NamedTuple):
    geometry: Any
    label: str
    measurements: dict[str, float] | None = None
    is_detection: bool = False


def find_annotations(image: Path) -> Path | None:
    """The annotation file with an image's name: beside it, or in `annotations/`.

    That folder lies beside the image or beside the image's own folder.
    """
    stems = dict.fromkeys([image.name, image.stem, image.stem.removesuffix(".ome")])
    here = image.absolute().parent
    for folder in (image.parent, here / "annotations", here.parent / "annotations"):
        for suffix in (*ANNOTATION_SUFFIXES, *map(str.upper, ANNOTATION_SUFFIXES)):
            for stem in stems:
                if (path := folder / f"{stem}{suffix}").is_file():
                    return path
    return None


def read_annotations(path: PathLike, *, detections: bool = True) -> Shapes:
    """The regions and points of a file, in level-0 pixels, with labels and measurements.

    Negative regions are cut out, outlines that cross themselves are mended, and rulers and lines
    are left out. Regions may still overlap: see `disjoint_regions`. Without `detections`, the
    cells and tiles that QuPath computed are left out, unless the file has nothing else.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise BadOutline(f"it is over {MAX_ANNOTATION_BYTES // 10**6} MB")
        content = path.read_bytes()
        is_xml = content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
        found = _xml(content) if is_xml else _geojson(json.loads(content))
        shown = [drawn for drawn in found if not drawn.geometry.is_empty]
        kept = shown if detections else [drawn for drawn in shown if not drawn.is_detection]
        return _shapes(kept or shown)
    except OSError as error:
        raise EosinError(f"{path}: {error.strerror}. Check the path.") from error
    except (BadOutline, json.JSONDecodeError, expat.ExpatError) as error:
        raise _unreadable(path, str(error)) from error
    except (
        *(ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError),
        shapely.errors.ShapelyError,
    ) as error:
        raise _unreadable(path, f"a part is missing or of the wrong kind: {error}") from error


def disjoint_regions(shapes: Shapes, source: PathLike = "The annotations") -> Shapes:
    """The labelled areas, none overlapping, the inner one winning. `source` is for messages."""
    try:
        return outlines.disjoint_regions(shapes)
    except BadOutline as error:
        raise _unreadable(source, str(error)) from error


def _unreadable(path: PathLike, reason: str) -> EosinError:
    return EosinError(
        f"{path} cannot be read as annotations ({reason[:200]}). Export the regions again, as "
        "GeoJSON from QuPath or as XML from ASAP or ImageScope."
    )


def _shapes(found: list[_Drawn]) -> Shapes:
    labels = [" ".join(drawn.label.split()) for drawn in found]
    rows = [drawn.measurements or {} for drawn in found]
    kinds = len(set().union(*{id(row): row for row in rows}.values()))
    if kinds > MAX_MEASUREMENTS or kinds * len(rows) > MAX_VALUES:
        raise BadOutline(f"it has {kinds:,} kinds of measurement for {len(rows):,} objects")
    measurements = pd.DataFrame(rows, index=range(len(rows)), dtype=float)
    return Shapes.of(
        [drawn.geometry for drawn in found],
        labels if any(labels) else UNNAMED,
        measurements.drop(columns="label", errors="ignore"),
    )


def _geojson(node: Any) -> Iterator[_Drawn]:
    if isinstance(node, list):
        for item in node:
            yield from _geojson(item)
    elif not isinstance(node, dict) or "type" not in node:
        raise BadOutline("it is JSON, but not GeoJSON")
    elif node["type"] == "FeatureCollection":
        yield from _geojson(node["features"])
    elif node["type"] == "Feature":
        properties = node.get("properties") or {}
        label, measurements = _qupath_label(properties), _qupath_measurements(properties)
        # Where the kind is stored has changed twice.
        kind = properties.get("objectType") or properties.get("object_type") or node.get("id")
        if kind in QUPATH_FRAMES and not properties.get("classification"):
            outline = None
        else:  # A cell's own outline is only its nucleus grown by a fixed distance.
            outline = node.get("nucleusGeometry") or node["geometry"]
        for geometry in _geometries(outline):
            yield _Drawn(geometry, label, measurements, kind in QUPATH_DETECTIONS)
        yield from _geojson(properties.get("childObjects") or properties.get("children") or [])
    else:
        yield from (_Drawn(geometry, "") for geometry in _geometries(node))


def _qupath_label(properties: dict[str, Any]) -> str:
    named = properties.get("classification")
    if isinstance(named, dict):
        named = named.get("name") or named.get("names")
    if isinstance(named, list):
        named = ": ".join(named)
    names = (named, *map(properties.get, ("label", "class", "name")))
    return next((str(name) for name in names if name not in (None, "")), "")


def _qupath_measurements(properties: dict[str, Any]) -> dict[str, float]:
    measured = properties.get("measurements") or {}
    if isinstance(measured, list):  # Before QuPath 0.4.
        measured = {item["name"]: item["value"] for item in measured}
    return {str(name): value for name, value in measured.items() if isinstance(value, int | float)}


def _geometries(node: dict[str, Any] | None) -> list[Any]:
    if not node:
        return []
    kind = node["type"]
    if kind == "GeometryCollection":
        return [geometry for part in node["geometries"] for geometry in _geometries(part)]
    if kind in ("LineString", "MultiLineString"):
        return []
    parts = node["coordinates"] if kind.startswith("Multi") else [node["coordinates"]]
    if kind in ("Point", "MultiPoint"):
        return list(shapely.points(vertices(parts)))
    if kind in ("Polygon", "MultiPolygon"):
        rings = ([vertices(ring) for ring in part] for part in parts if part)
        areas = [area_within(shell, holes) for shell, *holes in rings]
        return areas if len(areas) == 1 else [shapely.union_all(areas)]
    raise BadOutline(f"'{kind}' is no kind of GeoJSON geometry")


def stated_size(path: Path) -> tuple[int, int] | None:
    """The width and height of the image that a readable VOC file was drawn on, if it says."""
    if path.suffix.lower() != ".xml":
        return None
    with path.open("rb") as file:
        head = file.read(LONGEST_VOC_HEAD)
    sides = (
        re.search(rb"<%b>\s*([1-9]\d{0,8})\s*<" % side, head) for side in (b"width", b"height")
    )
    found = [int(side[1]) for side in sides if side]
    return (found[0], found[1]) if len(found) == 2 and b"<size>" in head else None


def _xml(content: bytes) -> Iterator[_Drawn]:
    def refuse_entity(*_: object) -> None:
        raise BadOutline("it declares an XML entity, which no annotation tool does")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    parser.EntityDeclHandler = refuse_entity
    try:
        content.decode()
    except UnicodeDecodeError:
        # ImageScope writes names in the Windows code page, and does not say so.
        if not content.startswith((b"\xff\xfe", b"\xfe\xff", b"<?xml")):
            content = content.decode("cp1252").encode()
    parser.Parse(content, True)
    root = builder.close()
    readers = {"ASAP_Annotations": _asap, "Annotations": _aperio, "annotation": _voc}
    if root.tag not in readers:
        raise BadOutline(f"it starts with <{root.tag}>, unlike ASAP, Aperio and VOC files")
    return readers[root.tag](root)


def _points(elements: list[Element]) -> Matrix:
    # Computers set to many languages write a decimal comma.
    return vertices([[point.attrib[axis].replace(",", ".") for axis in "XY"] for point in elements])


def _less(drawn: list[_Drawn], negatives: list[Any]) -> Iterator[_Drawn]:
    regions = Shapes.of([item.geometry for item in drawn]).geometry
    for item, geometry in zip(drawn, cut_out(regions, Shapes.of(negatives).geometry), strict=True):
        yield _Drawn(geometry, item.label)


def _asap(root: Element) -> Iterator[_Drawn]:
    drawn: list[_Drawn] = []
    negatives = []
    for element in root.iterfind("Annotations/Annotation"):
        points = _points(element.findall("Coordinates/Coordinate"))
        kind, group = element.get("Type", "").casefold(), element.get("PartOfGroup", "")
        label = ASAP_LABELS.get(group, group)
        if kind in ("dot", "pointset"):
            marks = points[:1] if kind == "dot" else points
            drawn += [_Drawn(point, label) for point in shapely.points(marks)]
        elif group.casefold() in ASAP_NEGATIVE:
            negatives.append(area_within(points))
        elif kind != "measurement":
            drawn.append(_Drawn(area_within(points), label))
    return _less(drawn, negatives)


def _aperio(root: Element) -> Iterator[_Drawn]:
    rectangle, ellipse, arrow, ruler, counter = "12345"
    for layer in root.iterfind("Annotation"):
        attribute = layer.find("Attributes/Attribute")
        described = "" if attribute is None else attribute.get("Value", "")
        drawn, negatives = [], []
        for region in layer.iterfind("Regions/Region"):
            points, kind = _points(region.findall("Vertices/Vertex")), region.get("Type")
            if kind in (arrow, ruler) or not len(points):
                continue
            (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
            if kind == counter and len(points) == 1:
                geometry = shapely.Point(points[0])
            elif kind == ellipse and len(points) == 2:
                angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
                circle = np.column_stack([np.cos(angles), np.sin(angles)])
                geometry = area_within(points.mean(axis=0) + circle * np.ptp(points, axis=0) / 2)
            elif kind == rectangle and len(points) == 2:
                geometry = _box(left, top, right, bottom)
            else:
                geometry = area_within(points)
            if region.get("NegativeROA") == "1":
                negatives.append(geometry)
            else:
                drawn.append(_Drawn(geometry, layer.get("Name") or region.get("Text") or described))
        yield from _less(drawn, negatives)


def _voc(root: Element) -> Iterator[_Drawn]:
    for item in root.iterfind("object"):
        left, top, right, bottom = (
            float(item.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")
        )
        # VOC counts pixels from 1 and includes the last.
        yield _Drawn(_box(left - 1, top - 1, right, bottom), item.findtext("name", ""))


def _box(left: float, top: float, right: float, bottom: float) -> Any:
    return area_within(vertices([(left, top), (right, top), (right, bottom), (left, bottom)]))
