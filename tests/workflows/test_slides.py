import errno
import json
import os
import pickle
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from slide_files import TISSUE, crash_on_b, damage_tiles, glass, mounted, write_tiff

import eosin
from eosin.core.synthetic import KINDS
from eosin.runtime.progress import listening
from eosin.workflows.common import inputs, runs
from eosin.workflows.common.jobs import name_jobs
from eosin.workflows.demo import draw_slide
from eosin.workflows.slides import slide_folder

SMALL = np.s_[512:768, 512:768]


@pytest.fixture(scope="module")
def model(run):
    return eosin.load(run)


@pytest.fixture(scope="module")
def section(tmp_path_factory):
    path = tmp_path_factory.mktemp("section") / "section.tif"
    return path, draw_slide(path, 1500, 1100, patient=30)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_tiff(tmp_path_factory.mktemp("small") / "small.tif", mounted(where=SMALL))


@pytest.fixture
def slides(small, tmp_path):
    (tmp_path / "in").mkdir()
    return [Path(shutil.copy(small, tmp_path / "in" / f"{name}.tif")) for name in "ab"]


@pytest.fixture
def in_process(monkeypatch):
    """Slides are worked on here, where a test can replace the work."""
    monkeypatch.setattr(runs, "isolated_map", lambda function, jobs, lost: map(function, jobs))


@pytest.fixture
def worked(monkeypatch, in_process):
    """The names of the slides worked on. Their files are few, to spare the time of pictures."""
    names = []

    def write(model, mpp, job, out, workers):
        names.append(job.name)
        (out / job.name).mkdir()
        for name in ("tiles.csv", "slide.json"):
            (out / job.name / name).write_text(f"{job.name} {model.about.get('note')}")
        return {"status": "ok", "predicted": "tumour", "folder": job.name, "tiles": 3}

    monkeypatch.setattr(slide_folder, "write_folder", write)
    return names


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_command_maps_a_cohort_and_survives_its_bad_slides(cli, run, section, tmp_path):
    path, truth = section
    write_tiff(tmp_path / "in" / "blank.tif", glass())
    damage_tiles(
        write_tiff(tmp_path / "in" / "<b>torn.tif", mounted(where=np.s_[512:700, 400:700])), 11
    )
    (tmp_path / "in" / "cut.svs").write_bytes(path.read_bytes()[:9000])
    said = cli("predict", run, path, tmp_path / "in", "-o", tmp_path / "out", status=1)
    assert "cut.svs: it is truncated" in said and "torn.tif: left out" in said
    rows = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert rows["status"].tolist() == ["ok", "ok", "no_tissue", "failed"]
    assert rows.filter(like="p_").sum(axis=1).tolist() == pytest.approx([1, 1, 0, 0])
    assert rows["predicted"][2:].isna().all() and "mixed" in rows["flags"][0]
    torn = pd.read_csv(tmp_path / "out" / "<b>torn" / "tiles.csv")
    assert (torn["status"] == "failed").sum() == rows["failed_tiles"][1] > 0
    assert "<b>torn" not in (tmp_path / "out" / "<b>torn" / "report.html").read_text()

    folder = tmp_path / "out" / "section"
    tiles = pd.read_csv(folder / "tiles.csv").query("status == 'ok'")
    under = [np.unique(truth[t.y : t.y + 96, t.x : t.x + 96]) for t in tiles.itertuples()]
    right = [
        KINDS[k[0]] == p for k, p in zip(under, tiles["predicted"], strict=True) if len(k) == 1
    ]
    assert len(right) > 50 and np.mean(right) > 0.8
    areas = pd.read_csv(folder / "areas.csv").set_index("label")["area_mm2"]
    assert dict(areas) == pytest.approx(
        dict(tiles["predicted"].value_counts() * 0.048**2), rel=0.02
    )
    drawn = dict.fromkeys(KINDS, 0)
    for feature in json.loads((folder / "regions.geojson").read_text())["features"]:
        polygon = shapely.geometry.shape(feature["geometry"])
        assert polygon.is_valid
        drawn[feature["properties"]["classification"]["name"]] += polygon.area * 0.0005**2
    assert drawn == pytest.approx(dict(areas))
    about = json.loads((folder / "slide.json").read_text())
    assert (about["path"], about["mpp"], about["width"]) == (str(path), 0.5, 1500)
    red, green, _ = eosin.read_image(folder / "heatmap.png")[390, 780].astype(int)
    assert about["colours"]["tumour"] == "#cc3377" and red > green + 40


def test_a_tile_gets_the_answer_of_the_same_pixels_as_an_image(model, small):
    tiles, slide = eosin.predict_slide(model, small).tiles, eosin.open_slide(small)
    images = eosin.predict(model, [slide.read(tuple(box)) for box in tiles.iloc[:, :4].to_numpy()])
    assert images["predicted"].tolist() == tiles["predicted"].tolist()
    np.testing.assert_allclose(images.filter(like="p_"), tiles.filter(like="p_"), atol=1e-4)


def test_a_finer_scan_is_read_at_the_models_scale(model, tmp_path):
    fine = cv2.resize(mounted(where=np.s_[96:384, 96:384])[:640, :640], None, fx=2, fy=2)
    found = eosin.predict_slide(model, write_tiff(tmp_path / "a.tif", fine, 0.25))
    assert found.tiles["width"].tolist() == [192] * 9
    assert found.summary["predicted"] == "tumour"
    assert found.areas["area_mm2"].sum() == pytest.approx(0.144**2)


def test_a_model_of_unknown_scale_waits_to_be_told(model, small):
    unscaled = model.with_steps(tiling=[replace(model.tiling, mpp=None)])
    with pytest.raises(eosin.EosinError, match=r"small\.tif is a slide.*--model-mpp"):
        eosin.predict(unscaled, small)
    told = eosin.predict_slide(unscaled, small, model_mpp=0.5)
    assert told.tiles.equals(eosin.predict_slide(model, small).tiles)
    with pytest.raises(eosin.EosinError, match=r"works at 0\.5"):
        eosin.predict(model, small, model_mpp=0.25)


def test_a_large_plain_image_is_mapped_if_its_scale_is_known(model, worked, tmp_path):
    rgb = mounted()[:800, :800]
    eosin.predict(model, [rgb[:200], rgb], tmp_path, mpp=0.5)
    assert worked == ["array 1"]


def test_tissue_marks_blur_and_pen(tmp_path):
    rgb = cv2.line(mounted(), (100, 100), (1100, 100), (35, 60, 165), 100)
    rgb[512:768, 512:768] = cv2.GaussianBlur(rgb, (0, 0), 5)[512:768, 512:768]
    row = eosin.predict("tissue", write_tiff(tmp_path / "a.tif", rgb), tmp_path / "out").iloc[0]
    assert row["tissue_mm2"] == pytest.approx(rgb[TISSUE].size / 3 * 0.0005**2, rel=0.05)
    tiles = pd.read_csv(tmp_path / "out" / "a" / "tiles.csv")
    assert tiles.query("flags == 'blurred'")[["x", "y"]].to_numpy().tolist() == [[512, 512]]
    marks = json.loads((tmp_path / "out" / "a" / "artefacts.geojson").read_text())["features"]
    assert [mark["properties"]["classification"]["name"] for mark in marks] == ["pen", "blurred"]


def test_embed_writes_what_clam_and_stamp_read(model, small, tmp_path):
    blank = write_tiff(tmp_path / "blank.tif", glass())
    rows = eosin.embed([small, blank], tmp_path / "px", recipe=model)
    assert rows["status"].tolist() == ["ok", "no_tissue"]
    assert pd.read_csv(tmp_path / "px" / "features.csv")["file"].tolist() == [
        "small.h5",
        "blank.h5",
    ]
    encoder = tmp_path / "px" / "encoder.eosin"
    eosin.embed(small, tmp_path / "um", recipe=encoder, coords="microns")
    with (
        h5py.File(tmp_path / "px" / "small.h5") as px,
        h5py.File(tmp_path / "um" / "small.h5") as um,
    ):
        assert (px["coords"].attrs["patch_size"], um.attrs["tile_size_um"]) == (96, 48)
        assert np.array_equal(px["coords"][:] * 0.5, um["coords"])
        assert np.array_equal(px["features"], um["feats"])
        last = eosin.open_slide(small).read((*px["coords"][-1].tolist(), 96, 96))
        np.testing.assert_allclose(px["features"][-1], model.extract([last])[0], atol=1e-4)
    with pytest.raises(eosin.EosinError, match="other settings"):
        eosin.embed(small, tmp_path / "px", recipe=model, coords="microns")


def test_a_run_stopped_at_any_rename_resumes_to_the_same_files(model, slides, worked, tmp_path):
    rename, left = Path.replace, [1000]

    def stopping(self, target):
        left[0] -= 1
        if left[0] < 0:
            raise KeyboardInterrupt
        return rename(self, target)

    light = model.with_steps(encoder=[], familiarity=[])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        eosin.predict(light, slides, tmp_path / "whole")
        for moment in range(1000 - left[0]):
            out, left[0] = tmp_path / str(moment), moment
            with pytest.raises(KeyboardInterrupt):
                eosin.predict(light, slides, out)
            had_begun_b, left[0] = worked[-1] == "b", 1000
            worked.clear()
            eosin.predict(light, slides, out)
            assert not (had_begun_b and "a" in worked)
            assert contents(out) == contents(tmp_path / "whole")


def test_only_missing_and_changed_slides_are_done_again(model, slides, worked, tmp_path):
    out = tmp_path / "out"
    first = eosin.predict(model, slides[:1], out)
    assert eosin.predict(model, slides, out, mpp=0.3)[:1].equals(first)
    assert worked == ["a", "b"]
    (out / "a" / "notes.txt").write_text("mine")
    os.utime(slides[0], (0, 0))
    (out / "b" / "tiles.csv").unlink()
    eosin.predict(model, slides, out)
    assert worked == ["a", "b"] * 2 and (out / "a" / "notes.txt").read_text() == "mine"


def test_nothing_is_replaced_unasked_or_reused_across_models(model, slides, worked, tmp_path):
    out, other = tmp_path / "out", replace(model, about={**model.about, "note": "other"})
    eosin.predict(model, slides, out)
    before = contents(out)
    with pytest.raises(eosin.EosinError, match="other inputs"):
        eosin.predict(model, slides[:1], out)
    with pytest.raises(eosin.EosinError, match="another model"):
        eosin.predict(other, slides, out)
    assert contents(out) == before
    (out / "a" / "tiles.csv").write_text("corrected")
    with pytest.raises(eosin.EosinError, match=r"tiles\.csv, which has been edited"):
        eosin.predict(model, slides, out)
    slides[1].write_bytes(slides[1].read_bytes()[:999])
    assert eosin.predict(other, slides, out, overwrite=True)["status"].tolist() == ["ok", "failed"]
    assert (out / "a" / "tiles.csv").read_text() == "a other"
    assert not (out / "b" / "tiles.csv").exists()

    (tmp_path / "own" / "a").mkdir(parents=True)
    (tmp_path / "own" / "a" / "tiles.csv").touch()
    with pytest.raises(eosin.EosinError, match="already holds a"):
        eosin.predict(model, slides, tmp_path / "own")


def test_a_ledger_cannot_claim_files_outside_its_folder(model, slides, worked, tmp_path):
    eosin.predict(model, slides, tmp_path / "out")
    entry = tmp_path / "out" / ".eosin" / "a.json"
    entry.write_text(entry.read_text().replace("a/tiles.csv", "../in/b.tif"))
    eosin.predict(model, slides, tmp_path / "out", overwrite=True)
    assert slides[1].exists() and worked == ["a", "b", "a"]


def test_slides_of_one_name_get_folders_of_their_own(model, slides, worked, tmp_path):
    twins = [shutil.copy(slides[0], tmp_path / name) for name in ("A.tif", "predictions.csv.tif")]
    folders = eosin.predict(model, [*slides, *twins], tmp_path / "out")["folder"]
    assert folders.str.casefold().nunique() == 4 and folders[1] == "b"
    assert all((tmp_path / "out" / name / "tiles.csv").exists() for name in folders)


def test_an_unforeseen_fault_fails_one_slide(model, slides, monkeypatch, in_process, tmp_path):
    def write(model, mpp, job, out, workers):
        return {"status": "ok", "tiles": 1 // (job.name == "b")}

    monkeypatch.setattr(slide_folder, "write_folder", write)
    rows = eosin.predict(model, slides, tmp_path / "out")
    assert rows["status"].tolist() == ["failed", "ok"] and "ZeroDivisionError" in rows["error"][0]


def test_a_crash_in_native_code_fails_one_slide(slides, tmp_path, caplog):
    paths = [*slides, shutil.copy(slides[0], tmp_path / "c.svs")]
    jobs = name_jobs([(str(path), Path(path)) for path in paths])
    shown = []
    with listening(lambda label, total: nullcontext(lambda done: shown.append((label, done)))):
        rows = runs.Run(tmp_path / "out", "model", crash_on_b, None, "cpu", 1).rows(jobs)
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"]
    assert "crashed (Segmentation fault" in rows[1]["error"]
    assert shown == [("a", 1), ("b", 1), ("c", 1)] and "Working on c" in caplog.messages
    assert {str(path) for path in contents(tmp_path / "out")} == {
        *("a.txt", "c.txt", ".eosin/a.json", ".eosin/c.json")
    }


def test_a_full_disk_stops_the_run_at_once(model, slides, worked, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*out'"):
        patch.setattr(Path, "write_text", full)
        eosin.predict(model, slides, tmp_path / "out")
    assert worked == ["a"]
    assert eosin.predict(model, slides, tmp_path / "out")["status"].tolist() == ["ok", "ok"]


def test_a_sound_copy_of_a_damaged_slide_is_read_though_its_date_is_the_same(model, tmp_path):
    path, rgb = tmp_path / "a.tif", mounted(where=np.s_[512:700, 400:700])
    os.utime(damage_tiles(write_tiff(path, rgb), 11), (1, 1))
    assert eosin.embed(path, tmp_path / "out", recipe=model)["failed_tiles"][0] > 0
    os.utime(write_tiff(path, rgb), (1, 1))
    assert eosin.embed(path, tmp_path / "out", recipe=model)["failed_tiles"][0] == 0


def test_without_a_folder_no_map_is_drawn(model, small, worked):
    row = eosin.predict(model, small).iloc[0]
    assert not worked and row["p_tumour"] == eosin.predict_slide(model, small).summary["p_tumour"]


def test_with_a_cluster_the_gpu_is_asked_of_the_workers(model, small, tmp_path, monkeypatch):
    asked = []

    def cluster(work, jobs, scheduler, lost):
        asked.append(scheduler)
        return map(pickle.loads(pickle.dumps(work)), jobs)

    monkeypatch.setattr(inputs, "select_device", asked.append)
    monkeypatch.setattr(runs, "cluster_map", cluster)
    eosin.predict(model, small, device="cuda:1", scheduler="cluster")
    assert asked == ["auto", "cluster", "cuda:1"]


def test_the_demo_maps_its_slide(monkeypatch, tmp_path):
    for name, value in {"PATIENTS": 5, "IMAGES_PER_CLASS": 3, "SLIDE_SIZE": (1280, 896)}.items():
        monkeypatch.setattr(f"eosin.workflows.demo.{name}", value)
    eosin.demo(tmp_path)
    folder = tmp_path / "predictions" / "synthetic-slide"
    assert (pd.read_csv(folder / "areas.csv")["area_mm2"] > 0).all()
    assert "synthetic model" in (folder / "report.html").read_text()
