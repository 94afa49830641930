"""Every file that a release wrote opens whole, and gives the answers that it gave then."""

import json
import shutil
import socket
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient
from stored.answers import IMAGES, MPP, answers

import eosin
from eosin.model import catalog
from eosin.runtime.extras import has_extra
from eosin.viewer.app import make_app
from eosin.viewer.folder import read_folder
from eosin.viewer.state import State

HERE = Path(__file__).parent
MODELS = sorted(HERE.glob("*/*.eosin"))
RUNS = sorted(HERE.glob("*/run"))
PROBABILITY = 0.002
ROUGHER = {"default-int8": 0.03}
"""Processors round 8-bit products in their own ways."""


def each(paths):
    return pytest.mark.parametrize(
        "path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}"
    )


@pytest.fixture(autouse=True)
def _nothing_but_the_file(monkeypatch, tmp_path):
    monkeypatch.setenv("EOSIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))


def assert_same_classes(found, expected, tolerance):
    assert list(found["status"]) == list(expected["status"])
    now, then = found.filter(like="p_"), expected.filter(like="p_")
    assert list(now) == list(then)
    np.testing.assert_allclose(now, then, atol=tolerance)
    second, first = np.sort(then.to_numpy())[:, -2:].T
    is_clear = first - second > 2 * tolerance
    assert list(found["predicted"][is_clear]) == list(expected["predicted"][is_clear])


def assert_same_objects(found, expected):
    # A speck of a few pixels, or which of two pixels is a peak, can turn on the last bit.
    found, expected = (table.query("not 0 < area < 20") for table in (found, expected))
    assert len(found) == len(expected) > 0
    apart = np.linalg.norm(expected[["x", "y"]].values[:, None] - found[["x", "y"]].values, axis=2)
    matched = found.iloc[apart.argmin(axis=1)]
    assert apart.min(axis=1).max() < 1.5
    assert list(matched["label"]) == list(expected["label"])
    np.testing.assert_allclose(matched["area"], expected["area"], rtol=0.05)


@each(MODELS + RUNS)
def test_it_gives_the_stored_answers(path, lacking):
    model = eosin.load(path)
    expected = pd.read_csv(path.with_suffix(".csv"), dtype={"label": str})
    if model.recipe == "unet3d":
        if not has_extra("volumes"):
            lacking("the 'volumes' extra is not installed")
        pd.testing.assert_frame_equal(answers(model), expected, check_dtype=False, rtol=0.02)
    elif model.segments:
        assert_same_objects(answers(model), expected)
    else:
        assert_same_classes(answers(model), expected, ROUGHER.get(path.stem, PROBABILITY))


@each(MODELS)
def test_saving_it_again_loses_nothing(path, tmp_path):
    eosin.save(eosin.load(path), tmp_path / "again.eosin")
    then, now = (
        json.loads(zipfile.Path(file, "manifest.json").read_bytes())
        for file in (path, tmp_path / "again.eosin")
    )
    for key in ("recipe", "classes", "copies", "about", "sha256"):
        assert now[key] == then[key]
    for role, steps in then["steps"].items():
        for old, new in zip(steps, now["steps"][role], strict=True):
            assert old.items() <= new.items()


@each(sorted(HERE.glob("*/catalog.jsonl")))
def test_every_released_step_still_takes_its_options(path):
    for role, name, options in map(json.loads, path.read_text().splitlines()):
        made = json.loads(json.dumps(catalog.make_step(role, name, options).options))
        assert options.items() <= made.items()


def test_every_kind_of_step_that_learns_is_in_a_stored_model():
    manifests = (json.loads(zipfile.Path(path, "manifest.json").read_bytes()) for path in MODELS)
    stored = {
        catalog.find(role, step["name"]).where
        for manifest in manifests
        for role, steps in manifest["steps"].items()
        for step in steps
    }
    # The other segmenters are only their options, which the test above covers.
    needed = {row.where for row in catalog.rows() if row.role != "segmenter" or row.extra}
    assert not needed - stored, "Add a recipe to tests/stored/make.py, and run it."


@each(RUNS)
def test_a_run_finds_the_same_similar_cases(path):
    library = eosin.open_library(path, data=IMAGES / "cohort")
    found = eosin.similar(library, IMAGES / "new/2.png", 5, mpp=MPP)
    expected = pd.read_csv(path.with_name("similar.csv"))
    assert [Path(name).parts[-3:] for name in found["path"]] == [
        Path(name).parts[-3:] for name in expected["path"]
    ]
    np.testing.assert_allclose(found["similarity"], expected["similarity"], atol=PROBABILITY)


@each(RUNS)
def test_a_run_recognises_its_training_images(path):
    result = eosin.evaluate(path / "model.eosin", IMAGES / "cohort", mpp=MPP)
    assert result.predictions["flags"].str.contains("seen in training").all()


@each(RUNS)
def test_a_run_opens_in_the_viewer(path, tmp_path):
    folder = read_folder(shutil.copytree(path, tmp_path / "run"), data=IMAGES / "cohort")
    table = pd.read_csv(path / "predictions.csv")
    with TestClient(make_app(State(folder))) as client:
        assert client.get("/api/cases").json()["total"] == len(table)
        confusion = client.get("/api/confusion").json()
        assert confusion == pd.crosstab(table["label"], table["predicted"]).to_numpy().tolist()
        for part in ("thumbnail", "answer", "similar"):
            assert client.get(f"/api/cases/0/{part}").status_code == 200
