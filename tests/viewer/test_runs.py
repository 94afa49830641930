"""Runs of segmenters and of whole slides."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from slide_files import glass, write_tiff

import eosin
from eosin.core.synthetic import draw_tissue
from eosin.io.masks import write_mask

GRID = {"segmenter.min_area_um2": [200, 4]}


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    """Three images of nine nuclei, in rows and columns at 15, 45 and 75 px."""
    folder = tmp_path_factory.mktemp("discs")
    (folder / "images").mkdir()
    for seed in range(3):
        rng, mask = np.random.default_rng(seed), np.zeros((90, 90), np.int32)
        for number, place in enumerate(np.ndindex(3, 3), 1):
            cv2.circle(mask, (15 + 30 * np.array(place)).tolist(), 6 + seed, number, -1)
        noise = cv2.GaussianBlur(rng.normal(0, 25, (90, 90)), (0, 0), 2)[..., None]
        rgb = np.where(mask[..., None] > 0, (70, 40, 130), (235, 175, 210)) + noise
        Image.fromarray(rgb.clip(0, 255).astype(np.uint8)).save(folder / f"images/{seed}.png")
        write_mask(mask, folder / f"masks/{seed}.png")
    return folder


def counts(client):
    names = client.get("cases/0").json()["outlines"]
    return {
        n: sum(one["count"] for one in client.get(f"cases/0/outlines/{n}").json()) for n in names
    }


@pytest.mark.parametrize(("least", "found"), [(4, 9), (200, 0)])
def test_an_evaluated_recipe_shows_what_it_found_beside_the_truth(
    visit, discs, tmp_path, least, found
):
    recipe = eosin.load_recipe("nuclei-otsu", {"segmenter.min_area_um2": least})
    eosin.evaluate(recipe, discs, tmp_path, mpp=0.5)
    client = visit(tmp_path)
    assert counts(client) == {"objects": found, "truth": 9}
    assert dict(client.get("cases/0").json()["figures"])["found_objects"] == found
    drawn = np.asarray(Image.open(io.BytesIO(client.get("cases/0/outlines/truth/0/0/0").content)))
    assert drawn[45, 36:42, 3].any() and not drawn[45, 45, 3]


def test_a_winner_is_kept_as_it_was_ranked_and_can_be_viewed(visit, discs, tmp_path):
    result = eosin.compare(discs, tmp_path, recipes="nuclei-otsu", grid=GRID, mpp=0.5, train=True)
    assert eosin.load(tmp_path / "best").settings() == result.best.settings()
    ranked = result.table["panoptic_quality"][0]
    assert result.trained.metrics["value"]["panoptic_quality"] == pytest.approx(ranked)
    assert f"panoptic quality {ranked:.3f}" in result.summary["headline"]
    assert "won a comparison" in (tmp_path / "best/report.html").read_text(encoding="utf-8")
    client = visit(tmp_path / "best")
    assert counts(client) == {"objects": 9, "truth": 9}
    assert not client.get("about").json()["is_trained"]

    eosin.evaluate(tmp_path / "best", discs, tmp_path / "scored", mpp=0.5)
    assert visit(tmp_path / "scored").get("about").json()["has_model"]


def test_slides_with_one_label_each_have_similar_slides(visit, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    for patient, kind in enumerate(["stroma", "tumour"] * 3):
        rgb = glass()
        rgb[192:672, 192:672] = draw_tissue(kind, 480, patient, 1, pure=True)
        write_tiff(data / kind / f"p{patient}.tif", rgb)
    settings = {"encoder": "none", "features": "histogram", "tiling.size": 96}
    eosin.train(data, run, recipe="mil", settings=settings, patient=r"p(\d)", folds=2)

    client = visit(run)
    assert client.get("about").json()["has_slide_library"]
    case, hits = client.get("cases/0").json(), client.get("cases/0/similar").json()
    assert len(hits) == 5 and case["patient"] not in {hit["patient"] for hit in hits}
    assert hits[0]["label"] == case["label"]
    assert client.get(f"library/{hits[0]['row']}").headers["content-type"] == "image/jpeg"

    copy = shutil.copy(data / case["name"], tmp_path / "renamed.tif")
    assert list(eosin.similar(run, copy)["patient"]) == [hit["patient"] for hit in hits]
    with pytest.raises(eosin.EosinError, match="compares whole slides"):
        eosin.similar(run, copy, region=(0, 0, 96, 96))
