"""Counts by class, per mm² and in the densest 2 mm²."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from slide_files import write_tiff

import eosin
from eosin.core.synthetic import KINDS, draw_tissue
from eosin.io.tables import read_table
from eosin.segment.base import Segmenter

RARE, COMMON, ABSENT = '=<i>"malignant", dividing', "resting", "absent"


@dataclass(frozen=True, kw_only=True)
class BySize(Segmenter):
    """Finds exactly what was drawn. The large discs are the rare class."""

    kind, largest_um, context_um, classes = "object", 60, 8, (RARE, COMMON, ABSENT)

    def adapt(self, rgb):
        return {"staining": 0}

    def outline(self, rgb):
        return cv2.connectedComponents((rgb[..., 1] < 108).view(np.uint8))[1]

    def find(self, rgb):
        found = super().find(rgb)
        return replace(found, classes=np.where(found.diameters() > 11, RARE, COMMON))


MODEL = eosin.load_recipe("nuclei").with_steps(segmenter=[BySize(name="nuclei", mpp=4)])
CLUSTER = [(x, y) for x in (520, 680, 860) for y in (330, 670)]
"""2 mm² is 354 pixels square, and only just holds them."""


def section(shape=(800, 1000)):
    rgb = np.full((*shape, 3), 243, np.uint8)
    rgb[50:750, 50:950] = (235, 175, 210)
    for radius, centres in ((7, [*CLUSTER, (100, 100)]), (4, [(150, 600), (200, 650)])):
        for centre in centres:
            cv2.circle(rgb, centre, radius, (70, 40, 130), -1)
    return rgb


@pytest.mark.parametrize("name", ["a.svs", "a.png"])
def test_each_class_has_its_count_density_and_densest_field(tmp_path, name):
    if name == "a.svs":
        write_tiff(tmp_path / name, section(), mpp=4)
    else:
        Image.fromarray(section()).save(tmp_path / name)
    row = eosin.predict(MODEL, tmp_path / name, tmp_path / "out", mpp=4).iloc[0]
    assert row["tissue_mm2"] == pytest.approx(2.8 * 3.6, rel=0.02)
    assert [row[f"count_{name}"] for name in BySize.classes] == [7, 2, 0]
    assert [row[f"densest_2mm2_{name}"] for name in BySize.classes] == [6, 2, 0]
    assert row[f"per_mm2_{RARE}"] == pytest.approx(7 / row["tissue_mm2"])
    assert (row["objects"], row["densest_2mm2"]) == (9, 6)

    folder = tmp_path / "out" / row["folder"]
    fields = eosin.read_annotations(folder / "densest.geojson")
    assert (fields.labels, list(fields.table["count"])) == ([RARE, COMMON], [6, 2])
    assert fields.areas * 0.004**2 == pytest.approx([2, 2], rel=1e-3)
    assert fields.centres[0] == pytest.approx((690, 500), abs=2)
    assert fields.table["tissue_mm2"][0] == pytest.approx(2)
    assert list(read_table(folder / "counts.csv")["count"]) == ["9", "7", "2", "0"]
    assert list(read_table(folder / "measurements.csv")["class"]).count(RARE) == 7
    assert not pd.read_csv(folder / "measurements.csv")["class"].str.startswith("=").any()
    page = (folder / "report.html").read_text()
    assert "<i>" not in page
    assert "Part of a field is not tissue" in page
    assert page.count('alt="One of the objects"') == 8


def test_under_two_square_millimetres_there_is_no_field(tmp_path):
    Image.fromarray(section()[:380, :380]).save(tmp_path / "a.png")
    row = eosin.predict(MODEL, tmp_path / "a.png", tmp_path / "out", mpp=4).iloc[0]
    assert row[f"count_{RARE}"] == 1
    assert pd.isna(row["densest_2mm2"])
    assert "under 2 mm² of tissue" in (tmp_path / "out/a/report.html").read_text()


def test_a_grey_image_has_the_tissue_of_its_colour_original(tmp_path):
    rgb = np.full((300, 700, 3), 244, np.uint8)
    rgb[:, :300] = draw_tissue(KINDS[0], 300, 0)
    Image.fromarray(rgb).save(tmp_path / "colour.png")
    Image.fromarray(rgb).convert("L").save(tmp_path / "grey.png")
    paths = [tmp_path / "colour.png", tmp_path / "grey.png"]
    colour, grey = eosin.predict(MODEL, paths, tmp_path / "out", mpp=4)["tissue_mm2"]
    assert grey == pytest.approx(colour, rel=0.1)
    assert colour == pytest.approx(1.2**2, rel=0.2)
