"""Segmenters through predict, evaluate, train and compare."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image
from slide_files import damage_tiles, write_tiff

import eosin
from eosin.core.errors import EosinError
from eosin.core.shapes import Shapes
from eosin.io.geojson import write_geojson
from eosin.io.masks import paint, write_mask
from eosin.io.slide import open_slide
from eosin.io.tracing import trace
from eosin.metrics import census
from eosin.metrics.segmentation import aji
from eosin.segment.base import Segmenter
from eosin.tiling.seams import Views, settle, split_at_core
from eosin.workflows.segmenting import objects, slide_outliner
from eosin.workflows.slides.lesions import ScoredSlide, score_lesions

PINK, PURPLE = (235, 175, 210), (70, 40, 130)


@dataclass(frozen=True, kw_only=True)
class Dark(Segmenter):
    """Finds exactly what was drawn, so that any error is the workflow's."""

    kind, largest_um, context_um = "object", 12, 2

    def adapt(self, rgb):
        return {"staining": 0}

    def outline(self, rgb):
        return cv2.connectedComponents((rgb[..., 1] < 108).view(np.uint8))[1]


DARK = eosin.load_recipe("nuclei").with_steps(segmenter=[Dark(name="nuclei")])


def discs(side, seed=0, step=30):
    rng, mask = np.random.default_rng(seed), np.zeros((side, side), np.int32)
    places = [(x, y) for y in range(15, side - 10, step) for x in range(15, side - 10, step)]
    for number, place in enumerate(places, 1):
        cv2.circle(
            mask, (place + rng.integers(-4, 5, 2)).tolist(), int(rng.integers(6, 9)), number, -1
        )
    return mask


def stained(mask):
    return np.where(mask[..., None] > 0, PURPLE, PINK).astype(np.uint8)


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path)
    return path


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(slide_outliner, "TILE", 200)
    monkeypatch.setattr(objects, "WHOLE_PIXELS", 200**2)


@pytest.mark.parametrize(("mpp", "shift"), [(0.5, (0, 0)), (0.5, (0.4, 0.7)), (0.37, (0.9, 0.2))])
def test_objects_on_seams_are_counted_once_and_whole(tmp_path, small_tiles, mpp, shift):
    mask = discs(520)
    cv2.circle(mask, (260, 260), 170, 0, 70)
    cv2.circle(mask, (260, 260), 170, 1000, 30)  # A ring that no tile sees whole.
    mask[np.isin(mask, np.flatnonzero(np.bincount(mask.ravel()) < 100))] = 0
    slide = open_slide(save(tmp_path / "a.png", stained(mask)), mpp)
    found = Shapes.join(list(slide_outliner.SlideOutliner(DARK, slide, None, 1, shift)))
    assert len(found) == len(np.unique(mask)) - 1
    assert aji(mask, paint(found.geometry, np.zeros_like(mask))) > (0.999 if mpp == 0.5 else 0.9)
    assert found.table["area_um2"].max() == pytest.approx((mask == 1000).sum() * mpp**2, rel=0.02)


@pytest.mark.parametrize("nudge", [-0.6, 0, 0.6])
def test_tiles_that_disagree_about_whose_object_it_is_count_it_once(nudge):
    parts = []
    for left, x in ((0, 100 + nudge), (100, 100 - nudge)):
        core = np.array([left, 0, left + 100, 100.0])
        seen = Shapes.of([shapely.Point(x, 50).buffer(8)])
        parts.append(split_at_core(seen, core, core + np.array([-30, -30, 30, 30]))[1])
    whole, joined, waiting = settle(Views.join(parts))
    assert (len(whole), joined, len(waiting.shapes)) == (1, [], 0)


@pytest.mark.parametrize("side", [150, 330], ids=["whole", "tiled"])
def test_an_images_files_agree_with_each_other(tmp_path, small_tiles, side):
    truth = discs(side)
    image = save(tmp_path / "<b>.png", stained(truth))
    row = eosin.predict(DARK, image, tmp_path / "out", mpp=0.5).iloc[0]
    folder = tmp_path / "out" / row["folder"]
    mask, table = (
        np.array(Image.open(folder / "mask.png")),
        pd.read_csv(folder / "measurements.csv"),
    )
    shapes = eosin.read_annotations(folder / "objects.geojson")
    assert (row["objects"], aji(truth, mask)) == (truth.max(), 1)
    assert np.array_equal(paint(shapes.geometry, np.zeros_like(mask)), mask)
    assert list(table["object"]) == list(mask[table["y"].astype(int), table["x"].astype(int)])
    assert list(table["area_um2"]) == list(np.bincount(mask.ravel())[1:] / 4)
    assert list(table["area_um2"]) == list(shapes.table["area_um2"])
    assert row["area_um2_sd"] == pytest.approx(table["area_um2"].std())
    assert row["tissue_mm2"] == pytest.approx((side * 0.0005) ** 2)
    assert "in <b>.png" not in (folder / "report.html").read_text()


def test_a_slide_counts_objects_on_tissue_and_reports_damage(tmp_path, small_tiles):
    rgb, mask = np.full((1100, 1100, 3), 243, np.uint8), discs(500)
    rgb[100:600, 300:800] = stained(mask)
    cv2.circle(rgb, (60, 1000), 6, (60, 60, 60), -1)  # Dust.
    slide = write_tiff(tmp_path / "a.tif", rgb)
    found = eosin.outline(DARK, slide)
    assert len(found) == mask.max()
    assert found.centres.mean(axis=0) == pytest.approx((540, 340), abs=2)
    row = eosin.predict(DARK, damage_tiles(slide, 7), tmp_path / "out").iloc[0]
    assert row["failed_tiles"] > 0
    assert 0 < row["objects"] < mask.max()


def test_nothing_found_keeps_the_columns_and_no_scale_is_refused(tmp_path):
    blank = save(tmp_path / "blank.png", np.full((64, 64, 3), 250, np.uint8))
    table = eosin.predict(DARK, blank, tmp_path / "out", mpp=0.5)
    assert list(table.loc[0, ["status", "objects"]]) == ["no_tissue", 0]
    assert "area_um2_mean" in table
    assert "area_um2" in pd.read_csv(tmp_path / "out/blank/measurements.csv")
    assert json.loads((tmp_path / "out/blank/objects.geojson").read_text())["features"] == []
    assert "area_um2" in eosin.outline(DARK, blank, mpp=0.5).measurements
    with pytest.raises(EosinError, match=r"blank\.png.*--mpp"):
        eosin.outline(DARK, blank)


def test_a_census_samples_evenly_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(census, "SAMPLE", 100)
    counted = census.Census(["a"])
    for part in np.array_split(np.arange(1000.0), 27):
        counted.add(pd.DataFrame({"a": part}))
    assert list(counted.sample("a")) == list(range(0, 1000, 16))
    assert counted.summary()["a_mean"] == 499.5


@pytest.mark.parametrize("form", ["masks", "annotations", "points", "boxes"])
def test_evaluate_gives_the_figures_worked_by_hand(tmp_path, form):
    """Of 9 objects in each image, one is not in the truth, and two true ones are not drawn."""
    (tmp_path / form).mkdir()
    for seed in range(2):
        mask = discs(90, seed)
        save(tmp_path / f"images/{seed}.png", stained(mask * (mask > 2)))
        truth = Shapes.of(trace(mask * (mask < 9)))
        path = tmp_path / form / str(seed)
        if form == "masks":
            write_mask(mask * (mask < 9), path.with_suffix(".png"))
        elif form == "annotations":
            write_geojson(truth, path.with_suffix(".geojson"))
        else:
            header = "x,y" if form == "points" else "xmin,ymin,xmax,ymax"
            rows = truth.centres if form == "points" else truth.boxes
            np.savetxt(path.with_suffix(".csv"), rows, "%g", ",", header=header, comments="")
    figures = eosin.evaluate(DARK, tmp_path, mpp=0.5).metrics["value"]
    assert list(figures[["precision", "recall", "f1"]]) == pytest.approx([6 / 7, 6 / 8, 12 / 15])
    assert figures["sensitivity_at_1"] == 6 / 8
    assert 6 / 7 * 6 / 8 <= figures["map"] + 1e-9 <= 6 / 8 + 1e-6
    assert figures.get("panoptic_quality", 0.8) == pytest.approx(0.8)
    assert ("aji" in figures) == (form in ("masks", "annotations"))


@pytest.fixture(scope="module")
def outlined(tmp_path_factory):
    """Four patients with two images each."""
    folder = tmp_path_factory.mktemp("outlined")
    for seed in range(8):
        mask, name = discs(90, seed), f"p{seed // 2}_{seed}.png"
        noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 25, (90, 90)), (0, 0), 2)
        save(
            folder / "images" / name,
            (stained(mask) + noise[..., None]).clip(0, 255).astype(np.uint8),
        )
        write_mask(mask, folder / "masks" / name)
    return folder


def test_evaluate_names_the_images_that_it_cannot_use(cli, outlined, tmp_path):
    for name in ("good", "bare", "small", "inverted"):
        save(tmp_path / f"data/{name}.png", stained(discs(90)))
    write_mask(discs(90), tmp_path / "data/good_anno.png")
    write_mask((discs(90) == 0).astype(np.int32), tmp_path / "data/inverted_anno.png")
    write_mask(discs(60), tmp_path / "data/small_anno.png")
    said = cli(
        "evaluate", "nuclei", tmp_path / "data", "-o", tmp_path / "out", "--mpp", 0.5, status=1
    )
    assert "(bare.png): it has no truth" in said
    assert "small_anno.png is 60 by 60" in said
    assert "inverted_anno.png covers most of it" in said
    assert json.loads((tmp_path / "out/metrics.json").read_text())["metrics"]["f1"]["value"] > 0.8
    with pytest.raises(EosinError, match="--mpp"):
        eosin.evaluate("nuclei", outlined)


def test_training_holds_patients_out_and_its_model_knows_its_images(outlined, tmp_path):
    """The recipe starts with a least area that no object has."""
    options = {"patient": r"(p\d)", "mpp": 0.5, "settings": ["segmenter.min_area_um2=200"]}
    result = eosin.train(outlined, tmp_path, recipe="nuclei-otsu", folds=2, **options)
    assert (result.summary["split"], result.predictions["fold"].nunique()) == ("patient", 2)
    assert (result.predictions.groupby("patient")["fold"].nunique() == 1).all()
    assert result.summary["untrained"]["metrics"]["f1"]["value"] == 0
    assert result.summary["untrained"]["metrics"]["f1"]["high"] > 0
    assert result.metrics.loc["f1", "value"] > 0.9
    again = eosin.evaluate(tmp_path / "model.eosin", outlined, mpp=0.5)
    assert again.metrics.loc["f1", "value"] > 0.9
    assert "says nothing about new patients" in again.summary["headline"]


def test_compare_ranks_segmenters(outlined, tmp_path):
    settings = ["segmenter.min_area_um2=200,4"]
    eosin.compare(outlined, tmp_path, recipes=["nuclei-otsu"], settings=settings, mpp=0.5, folds=2)
    best, worst = pd.read_csv(tmp_path / "comparison.csv")["panoptic_quality"]
    assert (best > 0.7, worst) == (True, 0)


def test_froc_of_tiles_worked_by_hand():
    boxes = np.array([[x, 0, 100, 100] for x in range(0, 2000, 100)])
    scores = np.zeros((2, 20))
    scores[0, [1, 2, 3, 9, 15]] = 0.9, 0.9, 0.9, 0.5, 0.99
    scores[1, [4, 5, 12]] = 0.7, 0.6, 0.2
    # The last is too small to count.
    drawn = [shapely.box(x, 0, x + width, 100) for x, width in ((100, 300), (800, 300), (1500, 90))]
    slides = [
        ScoredSlide("a", boxes, scores[0], Shapes.of(drawn), 1),
        ScoredSlide("b", boxes, scores[1], Shapes.of(), 1),
        ScoredSlide("c", boxes[:0], scores[1, :0], Shapes.of(), 1),
    ]
    figures, section = score_lesions(slides)
    assert (figures["lesions"], figures["ignored"]) == (2, 1)
    # One false alarm in three slides outranks the second lesion.
    assert figures["metrics"]["froc"]["value"] == pytest.approx((0.5 + 5) / 6)
    assert "0.917" in section


def test_a_gland_is_kept_though_its_centre_is_glass(tmp_path):
    rgb = np.full((1100, 1100, 3), 243, np.uint8)
    cv2.circle(rgb, (550, 550), 300, PINK, 200)
    cv2.circle(rgb, (550, 550), 230, PURPLE, 20)
    assert len(eosin.outline(DARK, write_tiff(tmp_path / "a.tif", rgb))) == 1


def test_an_image_too_coarse_to_show_the_objects_is_refused():
    with pytest.raises(EosinError, match="too coarse"):
        eosin.outline(DARK, stained(discs(60)), mpp=8)
