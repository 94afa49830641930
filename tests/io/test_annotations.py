import json
import random
import re

import numpy as np
import pandas as pd
import pytest
import shapely

from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io import annotations
from eosin.io.annotations import disjoint_regions, read_annotations
from eosin.io.geojson import write_geojson
from eosin.io.masks import paint, read_mask
from eosin.metrics.segmentation import dice


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def feature(rings, label="Tumor", **properties):
    geometry = {"type": "Polygon", "coordinates": rings}
    properties |= {"classification": {"name": label}}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def vertices(tag, points):
    return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in points)


QUPATH = json.dumps([feature([square(0, 0, 10), square(2, 2, 4)], measurements={"a": 1})])
ASAP = (
    "<ASAP_Annotations><Annotations>"
    + "".join(
        f'<Annotation Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        f"{vertices('Coordinate', points)}</Coordinates></Annotation>"
        for group, points in (("_0", square(0, 0, 10)), ("_2", square(2, 2, 4)))
    )
    + "</Annotations></ASAP_Annotations>"
)
APERIO = (
    '<Annotations><Annotation Name="Tumor"><Regions>'
    + "".join(
        f'<Region Type="0" NegativeROA="{negative}"><Vertices>{vertices("Vertex", points)}'
        "</Vertices></Region>"
        for negative, points in enumerate((square(0, 0, 10), square(2, 2, 4)))
    )
    + "</Regions></Annotation></Annotations>"
)
VOC = (
    "<annotation><object><name>Tumor</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>12</xmax>"
    "<ymax>7</ymax></bndbox></object></annotation>"
)


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "drawn").write_text(text if isinstance(text, str) else json.dumps(text))
        return read_annotations(tmp_path / "drawn")

    return from_text


@pytest.mark.parametrize(
    "text", [QUPATH, ASAP, APERIO, VOC], ids=["qupath", "asap", "aperio", "voc"]
)
def test_each_format_gives_the_region_less_its_hole(read, text):
    shapes = read(text)
    assert (shapes.labels, list(shapes.areas), list(shapes.boxes[0, :2])) == (
        ["Tumor"],
        [84],
        [0, 0],
    )


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("asap/A_tumor_057.xml", {}),
        ("asap/CMU-1_detection.xml", {"malignant": 22, "benign": 1, "cell": 1}),
        ("asap/CMU-1_segmentation.xml", {"malignant": 2, "benign": 2}),
        ("qupath/qupath05.geojson", {"I": 2, "UT": 1}),
        ("qupath/test_cell_detections.geojson", {"Other": 2}),
        ("qupath/test_object_classification.geojson", {"Other": 1}),
    ],
)
def test_real_exports(real_data, name, labels):
    shapes = read_annotations(real_data / "annotations" / name)
    assert shapes.table["label"].value_counts().to_dict() == labels
    assert shapely.is_valid(shapes.geometry).all()


def test_an_aperio_export_has_its_stated_areas_and_lies_on_its_mask(real_data):
    path = real_data / "annotations/aperio/TCGA-HT-8564-01Z-00-DX1.xml"
    shapes = read_annotations(path)
    stated = np.abs(np.array(re.findall(r' Area="([-\d.]+)"', path.read_text()), float))
    assert np.median(np.abs(shapes.areas / stated - 1)) < 0.01
    mask = read_mask(real_data / "monuseg/test/masks" / f"{path.stem}.png")
    assert dice(mask, paint(shapes.geometry, np.zeros_like(mask))) > 0.9


def test_written_shapes_read_back(tmp_path):
    ring = shapely.Polygon(square(0, 0, 10), [square(2, 2, 4)])
    measured = pd.DataFrame({'100% "µm"': [1.5, np.nan]})
    write_geojson(Shapes.of([ring, shapely.Point(3, 4)], ['a"b', "ü"], measured), tmp_path / "s")
    shapes = read_annotations(tmp_path / "s")
    assert shapes.labels == ['a"b', "ü"]
    assert shapes.geometry[0].equals(ring)
    pd.testing.assert_frame_equal(shapes.measurements, measured)


def test_a_bow_tie_keeps_both_halves_and_the_inner_region_wins(read):
    assert list(read(feature([[[0, 0], [4, 4], [4, 0], [0, 4]]])).areas) == [8]
    nested = read([feature([square(2, 2, 4)], "in"), feature([square(0, 0, 10)], "out")])
    assert list(disjoint_regions(nested).areas) == [16, 84]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "XML entity"),
        ("[" * 100_000, "wrong kind"),
        (feature([square(0, 0, 1e12)]), "pair of numbers"),
        (feature([np.random.default_rng(0).random((1500, 2)).tolist()]), "crosses itself"),
        (feature([square(0, 0, 1)], measurements=dict.fromkeys(range(1001), 1)), "1,001 kinds"),
        ({"images": []}, "not GeoJSON"),
    ],
    ids=["entity", "depth", "far", "scribble", "measurements", "other"],
)
def test_refusals_name_the_file_and_the_reason(read, content, reason):
    with pytest.raises(EosinError, match=f"drawn cannot be read.*{reason}"):
        read(content)


def test_size_limits(read, monkeypatch):
    with pytest.raises(EosinError, match="each overlap"):
        disjoint_regions(Shapes.of([shapely.box(0, 0, 9, 9 + n) for n in range(400)], "a"))
    monkeypatch.setattr(annotations, "MAX_ANNOTATION_BYTES", 100)
    with pytest.raises(EosinError, match="it is over"):
        read(QUPATH)


@pytest.mark.parametrize(
    "text", [QUPATH, ASAP, APERIO, VOC], ids=["qupath", "asap", "aperio", "voc"]
)
def test_damaged_files_give_valid_shapes_or_a_message(read, text):
    rng, outcomes = random.Random(0), set()
    odd = ["", "0", "7", "-3", "1e400", "NaN", "null", "[]", "{}", '"', "true", "Point", "5", "é"]
    for _ in range(150):
        tokens = re.findall(r"\w+|\W", text)
        words = [place for place, token in enumerate(tokens) if token.isalnum()]
        numbers = [place for place in words if tokens[place].isdigit()]
        for _ in range(rng.randint(1, 3)):
            places = rng.choice([numbers, numbers, words, range(len(tokens))])
            tokens[rng.choice(places)] = rng.choice([*odd, rng.choice(tokens)])
        try:
            shapes = read("".join(tokens))
            assert shapely.is_valid(shapes.geometry).all()
            assert np.isfinite(disjoint_regions(shapes).areas).all()
            outcomes.add("read")
        except EosinError as error:
            assert "drawn" in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_qupaths_cores_are_no_regions_and_its_cells_can_be_left_out(tmp_path):
    cell = feature([square(2, 2, 1)], "Immune", objectType="cell")
    core = feature([square(0, 0, 50)], objectType="tmaCore", name="A-1")
    del core["properties"]["classification"]
    core["properties"]["children"] = [feature([square(0, 0, 10)], childObjects=[cell])]
    (path := tmp_path / "a.geojson").write_text(json.dumps(core))
    assert list(read_annotations(path).labels) == ["Tumor", "Immune"]
    assert list(read_annotations(path, detections=False).labels) == ["Tumor"]
    path.write_text(json.dumps(cell))
    assert list(read_annotations(path, detections=False).labels) == ["Immune"]


def test_no_collection_is_written_since_qupath_would_refuse_the_file(tmp_path):
    clipped = shapely.GeometryCollection([shapely.box(0, 0, 2, 2), shapely.Point(5, 5)])
    write_geojson(Shapes.of([clipped]), tmp_path / "a.geojson")
    (written,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert shapely.geometry.shape(written["geometry"]).equals(shapely.box(0, 0, 2, 2))
