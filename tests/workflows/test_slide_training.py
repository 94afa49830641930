"""Training from annotated slides, and from one label per slide."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
from slide_files import damage_tiles, glass, write_tiff

import eosin
from eosin.core.shapes import Shapes
from eosin.core.synthetic import draw_tissue
from eosin.core.tiles import Tiles
from eosin.workflows.slides import bags
from eosin.workflows.slides.annotated import label_tiles

TILE = 112
SMALL = {"tiling.size": TILE, "classifier.trials": 0}
LESION = (448, 448, 672, 672)


def write_slide(path, patient, has_lesion):
    rgb = glass(1120)
    rgb[224:784, 224:784] = np.tile(draw_tissue("stroma", 280, 0, patient, pure=True), (2, 2, 1))
    if has_lesion:
        rgb[448:672, 448:672] = draw_tissue("tumour", 224, 1, patient, pure=True)
    return write_tiff(path, rgb)


def write_geojson(slide, **regions):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shapely.box(*box)),
            "properties": {"classification": {"name": name}},
        }
        for name, box in regions.items()
    ]
    slide.with_suffix(".geojson").write_text(json.dumps(features))


def write_cohort(folder, patients):
    for patient in patients:
        write_slide(folder / "normal" / f"p{patient}_a.tif", patient, False)
        write_slide(folder / "tumour" / f"p{patient}_b.tif", patient, True)
    return folder


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("labelled"), range(1, 7))


@pytest.fixture
def annotated(labelled, tmp_path):
    folder = shutil.copytree(labelled, tmp_path / "annotated")
    for number, slide in enumerate(sorted(folder.glob("tumour/*.tif"))):
        write_geojson(slide, **{"Tumor" if number else "tumor": LESION})
    return folder


def test_a_tile_takes_the_label_that_covers_it():
    tiles = Tiles(np.array([[x, 0, 100, 100] for x in range(0, 700, 100)]), 100)
    ring = shapely.box(0, 0, 340, 100) - shapely.box(99, -1, 201, 101)
    regions = Shapes.of(
        [ring, shapely.box(440, 40, 445, 45), shapely.box(601, 0, 700, 100)], ["a", "a", "Ignore*"]
    )
    # Covered, a hole, covered, partly covered, touched by a speck, clear, and to be ignored.
    assert label_tiles(tiles, regions).tolist() == ["a", "", "a", None, None, "", None]


def test_annotations_train_a_tile_classifier(annotated, tmp_path):
    test = write_cohort(tmp_path / "test", [8, 9])
    for slide in test.glob("tumour/*.tif"):
        write_geojson(slide, Tumor=LESION)
    result = eosin.train(annotated, tmp_path / "run", patient=r"p(\d+)", settings=SMALL, test=test)
    assert result.model.classes == ("Tumor", "other")
    assert (result.model.tiling.size, result.model.tiling.mpp) == (TILE, 0.5)
    held_out = pd.read_csv(tmp_path / "run/validation.csv")
    lesions = held_out[held_out["label"] == "Tumor"]
    assert len(lesions) == 6 * 4
    assert set(lesions["x"]) == set(lesions["y"]) == {448, 560}
    assert held_out["slide"].nunique() == 12
    assert result.summary["positive"] == "Tumor"
    assert result.metrics["value"]["roc_auc"] > 0.95
    assert result.summary["lesions"]["slides"] == 4
    assert "of tiles" in result.summary["headline"]


def test_without_patients_a_slide_stays_in_one_fold(annotated):
    (annotated / "tumour/p6_b.geojson").unlink()
    write_geojson(annotated / "tumour/p5_b.tif", Tumor=(5000, 5000, 6000, 6000))
    write_geojson(annotated / "tumour/p4_b.tif")
    write_geojson(annotated / "tumour/p3_b.tif", **{"": LESION})
    write_geojson(annotated / "tumour/p2_b.tif", Tumour=LESION)
    result = eosin.train(annotated, settings=SMALL | {"colour": "macenko"})
    assert len(result.model.classes) == 2
    assert (result.predictions.groupby("slide")["fold"].nunique() == 1).all()
    assert "per slide" in result.summary["headline"]
    # None may pass for a slide with no tumour.
    assert sorted(result.summary["failed"]) == [f"tumour/p{n}_b.tif" for n in range(3, 7)]


def test_with_several_classes_unmarked_tissue_is_not_used(annotated):
    shutil.rmtree(annotated / "normal")
    for slide in annotated.glob("tumour/*.tif"):
        write_geojson(slide, Stroma=(224, 224, 672, 672), Tumor=LESION)
    labels = eosin.train(annotated, settings=SMALL).predictions["label"]
    assert labels.value_counts().to_dict() == {"Stroma": 6 * 12, "Tumor": 6 * 4}


def test_slide_labels_train_attention(labelled, tmp_path, cli):
    options = ("--recipe", "mil", "--set", f"tiling.size={TILE}", "--patient", r"p(\d+)")
    assert "of slides" in cli("train", labelled, "-o", tmp_path / "run", *options)
    held_out = pd.read_csv(tmp_path / "run/predictions.csv")
    assert (held_out.groupby("patient")["fold"].nunique() == 1).all()

    new = write_cohort(tmp_path / "new", [8, 9])
    assert eosin.evaluate(tmp_path / "run", new).metrics["value"]["roc_auc"] == 1
    eosin.predict(tmp_path / "run", new / "tumour/p8_b.tif", tmp_path / "out")
    tiles = pd.read_csv(tmp_path / "out/p8_b/tiles.csv")
    assert set(tiles.nlargest(3, "attention")[["x", "y"]].stack()) <= {448, 560}
    assert tiles.filter(like="p_").empty
    assert (tmp_path / "out/p8_b/attention.png").exists()


@pytest.mark.parametrize("pooling", ["none", "vote"])
def test_each_pooling_reuses_the_bags(labelled, tmp_path, monkeypatch, pooling):
    folder = shutil.copytree(labelled, tmp_path / "slides")
    eosin.train(folder, settings=SMALL, folds=2)
    monkeypatch.setattr(bags, "describe_slide", lambda *_, **__: pytest.fail("read again"))
    (folder / "normal/broken.svs").write_bytes(b"not a slide")
    result = eosin.train(folder, settings=SMALL | {"pooling": pooling}, folds=2)
    assert result.model.role("pooling")[0].name == pooling.replace("none", "attention")
    assert result.summary["failed"] == ["normal/broken.svs"]
    assert len(result.predictions) == 12


def test_the_bag_of_a_damaged_slide_is_not_reused_for_its_sound_copy(run, tmp_path):
    model, path = eosin.load(run), tmp_path / "a.tif"

    def tiles(*damaged):
        os.utime(damage_tiles(write_slide(path, 1, False), *damaged), (1, 1))
        return len(np.asarray(bags.describe_bags(model, [path], None, 1).values.flat[0]))

    assert 0 < tiles(6) < tiles()
