"""The viewer's API, as the page uses it."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from PIL import Image
from slide_files import damage_tiles, positions, write_tiff
from starlette.testclient import TestClient

import eosin
from eosin.core.shapes import Shapes
from eosin.core.synthetic import draw_tissue
from eosin.io.geojson import write_geojson
from eosin.io.images import encode_image, read_scaled_image
from eosin.viewer.corrections import Corrections
from eosin.viewer.folder import read_folder
from eosin.viewer.guard import Guard


def pixels(response):
    assert response.status_code == 200, response.text
    return np.asarray(Image.open(io.BytesIO(response.content))).astype(int)


def listed(client, **choice):
    return client.get("cases", params=choice).json()["cases"]


def label(client, case, name, **more):
    return client.put(f"cases/{case}/label", json={"label": name, **more})


def test_every_request_needs_the_token_and_a_known_host(visit, run):
    client = visit(run)
    guard = client.app
    for path in ("", "api/about", "main.js", "leaflet/leaflet.js", "api/cases/0/tiles/0/0/0"):
        address = f"http://127.0.0.1/{guard.token}/{path}"
        assert client.get(address).headers["cache-control"] == "no-store"
        for host, status in {"localhost:81": 200, "[::1]": 200, "a.test": 400, "": 400}.items():
            assert client.get(address, headers={"host": host}).status_code == status
        for start in ("", "é/", f"{guard.token[:-1]}/"):
            assert client.get(f"http://127.0.0.1/{start}{path}").status_code == 403
    assert client.get(f"http://127.0.0.1/{guard.token}/%2e%2e/app.py").status_code == 404
    ticket = f"http://127.0.0.1/{guard.ticket}/"
    assert [client.get(ticket).status_code for _ in range(2)] == [200, 403]

    shared = Guard(guard._app, "0.0.0.0")
    for host, status in {"192.0.2.1:80": 200, "127.0.0.1.a.test": 400}.items():
        assert (
            TestClient(shared).get(f"/{shared.token}/", headers={"host": host}).status_code
            == status
        )


def test_a_runs_worklist_matrix_and_map_agree_with_its_predictions(visit, run):
    client, table = visit(run), pd.read_csv(run / "predictions.csv")
    assert client.get("about").json()["target"] == "tumour"
    scores = [case["probabilities"]["tumour"] for case in listed(client, target="tumour")]
    assert scores == pytest.approx(sorted(table["p_tumour"], reverse=True))
    sureness = [max(case["probabilities"].values()) for case in listed(client, order="uncertainty")]
    assert sureness == sorted(sureness)
    own = [case["probabilities"][case["label"]] for case in listed(client, order="disagreement")]
    assert own == sorted(own)
    assert len(listed(client, text="SYNTHETIC-03")) == 9
    assert len(listed(client, only="flagged")) == table["flags"].notna().sum()

    matrix = client.get("confusion").json()
    assert matrix == pd.crosstab(table["label"], table["predicted"]).to_numpy().tolist()
    assert len(listed(client, label="stroma", predicted="stroma")) == matrix[1][1]
    points = client.get("map").json()
    assert points["patient"] == list(table["patient"][points["ids"]])
    assert np.shape(points["places"]) == (72, 2)
    hits = client.get("cases/0/similar").json()
    assert [hit["name"] for hit in hits] == [table["path"][hit["case"]] for hit in hits]
    assert len(hits) == 6 and table["patient"][0] not in {hit["patient"] for hit in hits}


def test_tiles_come_from_the_right_place_and_never_from_the_label(visit, tmp_path):
    rgb = positions(1500, 1100)
    described = "Aperio Image Library\n1500x1100 |MPP = 0.5"
    path = write_tiff(tmp_path / "a.svs", rgb, levels=[1], description=described)
    sticker = np.full((275, 375, 3), (0, 0, 255), np.uint8)
    tifffile.imwrite(
        path, sticker, append=True, subfiletype=1, description="Aperio\nlabel", metadata=None
    )
    Image.fromarray(sticker).save(tmp_path / "a_label.png")
    client = visit(tmp_path)
    assert [case["name"] for case in listed(client)] == ["a.svs"]
    for level, column, row in [(0, 3, 2), (0, 5, 4), (1, 2, 1), (2, 0, 0), (3, 0, 0)]:
        step = 2**level
        wanted = rgb[256 * row * step :: step, 256 * column * step :: step][:256, :256]
        tile = pixels(client.get(f"cases/0/tiles/{level}/{column}/{row}"))
        assert np.abs(tile[: len(wanted), : wanted.shape[1]] - wanted).mean() < 2
    assert pixels(client.get("cases/0/thumbnail"))[..., 2].max() < 110
    for path in ("0/tiles/0/6/0", "0/tiles/-1/0/0", "1", "-1", "0/outlines/objects", "0/similar"):
        assert client.get(f"cases/{path}").status_code == 404
    assert client.get("cases/0/preview?box=0,0,9999999,9999999").status_code == 422


def test_a_dicom_label_is_not_shown(visit, real_data, tmp_path):
    import pydicom

    data = pydicom.dcmread(real_data / "slides" / "camelyon-overview.dcm")
    data.save_as(tmp_path / "1.dcm")
    assert "size" in visit(tmp_path).get("cases/0").json()
    data.ImageType = ["ORIGINAL", "PRIMARY", "LABEL", "NONE"]
    data.save_as(tmp_path / "1.dcm")
    assert visit(tmp_path).get("cases/0/thumbnail").status_code == 422


def test_damage_gives_a_message_and_the_server_goes_on(visit, tmp_path):
    damage_tiles(write_tiff(tmp_path / "a.tif", positions(1500, 1100)), 0)
    (tmp_path / "b.svs").write_bytes(b"II*\0 cut short")
    client = visit(tmp_path)
    assert "damaged" in client.get("cases/0/tiles/0/0/0").json()["detail"]
    assert "b.svs" in client.get("cases/1").json()["unreadable"]
    assert pixels(client.get("cases/0/tiles/0/1/0")).shape == (256, 256, 3)


def test_a_table_from_elsewhere_cannot_serve_other_files(visit, tmp_path):
    (tmp_path / "notes.txt").write_text("private")
    (tmp_path / "objects.geojson").write_text("[]")
    (tmp_path / "out").mkdir()
    rows = {"path": [tmp_path / "notes.txt"], "status": "ok", "folder": ".."}
    pd.DataFrame(rows).to_csv(tmp_path / "out" / "predictions.csv", index=False)
    client = visit(tmp_path / "out")
    for path in ("thumbnail", "preview", "tiles/0/0/0", "outlines/objects"):
        response = client.get(f"cases/0/{path}")
        assert response.status_code in (404, 422) and "private" not in response.text


def test_a_slides_map_regions_and_tiles_agree_with_its_table(visit, slide_results):
    client, tiles = visit(slide_results), pd.read_csv(slide_results / "biopsy" / "tiles.csv")
    grid = client.get("cases/0/heat").json()
    raster = np.frombuffer(client.get("cases/0/raster?layer=p_tumour").content, np.uint8)
    columns, rows = ((tiles[["x", "y"]] - grid["corner"]) // grid["step"]).astype(int).to_numpy().T
    shown = (raster.reshape(grid["size"][::-1])[rows, columns] - 1.0) / 254
    assert shown == pytest.approx(tiles["p_tumour"].fillna(-1 / 254).to_numpy(), abs=0.002)
    spots = client.get("cases/0/hotspots?layer=p_tumour&threshold=0.6").json()
    assert spots[0]["box"] == [576, 480, 288, 288]
    tile = client.get("cases/0/at?x=700&y=600").json()
    assert (tile["box"], tile["predicted"]) == ([672, 576, 96, 96], "tumour")
    again = client.get("cases/0/answer?box=672,576,96,96").json()
    assert again["probabilities"] == pytest.approx(tile["probabilities"], abs=0.01)
    assert client.get("cases/0/similar?box=576,480,288,288").json()[0]["label"] == "tumour"


def test_an_upload_is_predicted_and_a_bad_one_refused(visit, run, monkeypatch):
    client, rgb = visit(run), draw_tissue("tumour", 96, 5, 30, pure=True)

    def upload(content, name="../new.png"):
        return client.post("uploads", params={"name": name}, content=content)

    assert upload(b"not an image").json()["detail"].startswith("new.png: it is damaged")
    assert "not an image" in upload(b"text", "notes.txt").json()["detail"]
    case = client.get(f"cases/{upload(encode_image(rgb)).json()['id']}").json()
    assert case["probabilities"]["tumour"] == pytest.approx(eosin.predict(run, rgb)["p_tumour"][0])
    assert label(client, case["id"], "stroma").status_code == 422
    monkeypatch.setattr("eosin.viewer.routes.cases.MAX_UPLOAD_BYTES", 100)
    assert upload(bytes(101)).status_code == upload(iter([bytes(60)] * 2)).status_code == 413


def test_corrections_survive_a_crash_and_train_reads_them(visit, own_run, cohort):
    before = {path: path.read_bytes() for path in own_run.iterdir()}
    first, second = visit(own_run), visit(own_run)
    assert label(first, 0, "carcinoma").status_code == 422
    label(first, 0, "tumour")
    label(second, 1, "stroma")
    label(first, 2, "stroma")
    label(second, 2, None)
    with (own_run / "corrections" / "journal.jsonl").open("a") as journal:
        journal.write('{"part": "", "name": "cut sho')
    reopened = visit(own_run)
    label(reopened, 3, "normal")
    kept = {case["id"]: case["reviewed"] for case in listed(reopened, only="reviewed")}
    assert kept == {0: "tumour", 1: "stroma", 3: "normal"}

    wanted = pd.read_csv(own_run / "predictions.csv")[["path", "label", "patient"]]
    wanted.loc[list(kept), "label"] = list(kept.values())
    read = eosin.read_cohort(cohort, table=own_run / "corrections" / "labels.csv").table
    assert sorted(read[list(wanted)].values.tolist()) == sorted(wanted.values.tolist())
    assert all(path.read_bytes() == content for path, content in before.items())


def test_only_reviewed_predictions_and_tiles_become_labels(visit, own_results, slide_results):
    client, folder = visit(own_results), own_results / "corrections"
    for corner, name in {(672, 576): "tumour", (288, 384): "stroma", (384, 384): "normal"}.items():
        assert label(client, 0, name, corner=corner).status_code == 200
    label(client, 0, None, corner=(384, 384))
    assert client.get("cases/0/at?x=700&y=600").json()["reviewed"] == "tumour"
    assert not (folder / "labels.csv").exists()
    tiles = eosin.read_cohort(folder / "tiles", table=folder / "tiles.csv")
    assert list(tiles.table["label"]) == ["stroma", "tumour"] and not tiles.left_out
    assert tiles.table["patient"].nunique() == 1
    rgb, mpp = read_scaled_image(tiles.paths[1])
    slide = eosin.open_slide(slide_results.parent / "biopsy.tif")
    assert (rgb == slide.read((672, 576, 96, 96))).all() and mpp == pytest.approx(0.5)
    label(client, 0, "tumour")
    cases = eosin.read_cohort(slide_results.parent, table=folder / "labels.csv").table
    assert cases[["path", "label"]].values.tolist() == [["biopsy.tif", "tumour"]]


def test_a_test_sets_corrections_stay_out_of_the_training_table(visit, own_run, cohort, tmp_path):
    summary = json.loads((own_run / "metrics.json").read_text())
    shutil.copy(own_run / "predictions.csv", own_run / "validation.csv")
    tested = summary | {"data": str(tmp_path), "cross_validation": summary}
    (own_run / "metrics.json").write_text(json.dumps(tested))
    client = visit(own_run)
    label(client, 0, "tumour")
    assert [path.name for path in own_run.glob("corrections/*.csv")] == ["test-labels.csv"]
    assert np.sum(client.get("confusion").json()) == 72


def test_a_run_of_annotated_slides_shows_and_corrects_tiles(visit, tmp_path):
    for number in range(3):
        rgb = np.vstack([draw_tissue(kind, 288, 0, number, True) for kind in ("tumour", "stroma")])
        slide = write_tiff(
            tmp_path / "slides" / f"p{number}.tif", np.tile(rgb, (1, 4, 1)), levels=[1]
        )
        write_geojson(
            Shapes.of([shapely.box(0, 0, 1152, 288)], "tumour"), slide.with_suffix(".geojson")
        )
    small = {"tiling.size": 96, "classifier.trials": 0}
    eosin.train(tmp_path / "slides", tmp_path / "run", settings=small, patient=r"(p\d)")
    client = visit(tmp_path / "run")
    case = listed(client, text="p1.tif@96,192")[0]["id"]
    assert client.get(f"cases/{case}").json()["box"] == [96, 192, 96, 96]
    hit = client.get(f"cases/{case}/similar?box=96,192,96,96").json()[0]
    assert hit["patient"] != "p1" and pixels(client.get(f"library/{hit['row']}")).shape[0] == 96
    label(client, case, "other")
    tiles = pd.read_csv(tmp_path / "run" / "corrections" / "tiles.csv")
    assert tiles[["label", "patient"]].values.tolist() == [["other", "p1"]]


def test_a_table_is_restored_after_a_crash_and_kept_if_edited(visit, own_run):
    client, table = visit(own_run), own_run / "corrections" / "labels.csv"
    label(client, 0, "tumour")
    written = table.read_bytes()
    table.unlink()
    Corrections(read_folder(own_run)).recover()
    assert table.read_bytes() == written
    table.write_text("edited")
    label(client, 1, "tumour")
    assert [path.read_text() for path in table.parent.glob("labels-*.csv")] == ["edited"]


def test_a_users_own_corrections_folder_is_left_alone(visit, own_run):
    (own_run / "corrections").mkdir()
    (own_run / "corrections" / "labels.csv").write_text("mine")
    assert "not saved" in label(visit(own_run), 0, "tumour").json()["detail"]
    assert (own_run / "corrections" / "labels.csv").read_text() == "mine"


def test_moved_images_are_found_with_data(visit, run, cohort, tmp_path):
    assert "--data" in visit(run, data=tmp_path).get("cases/0").json()["unreadable"]
    moved = visit(run, data=shutil.copytree(cohort, tmp_path / "moved"))
    assert moved.get("cases/0").json()["size"] == [96, 96]
    assert moved.get("cases/0/similar").json()[0]["case"] is not None


def test_a_folder_of_images_can_be_questioned_with_a_model(visit, run, cohort):
    client = visit(cohort / "synthetic-01", model=run)
    case = listed(client, text="tumour")[0]
    assert (case["label"], case["probabilities"]) == ("tumour", {})
    assert client.get(f"cases/{case['id']}/answer").json()["status"] == "ok"
    hits = client.get(f"cases/{case['id']}/similar").json()
    assert "synthetic-01" not in {hit["patient"] for hit in hits}
    assert pixels(client.get(f"library/{hits[0]['row']}")).shape == (96, 96, 3)


def test_an_empty_folder_and_a_bad_port_are_refused(run, tmp_path):
    with pytest.raises(eosin.EosinError, match="no results and no images"):
        eosin.view(tmp_path)
    with pytest.raises(eosin.EosinError, match="--port"):
        eosin.view(run, port=70_000)
