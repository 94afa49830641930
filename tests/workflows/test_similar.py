"""Similar cases, in a run and in an archive of slides, and explanations."""

import shutil
import sys
import zipfile
from contextlib import nullcontext

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from slide_files import mounted, write_tiff

import eosin
from eosin.core.synthetic import draw_tissue
from eosin.io.hdf5 import write_bag
from eosin.workflows.explain import hide, log_odds

OWN = "synthetic-03"


@pytest.fixture(scope="module")
def library(run):
    return eosin.open_library(run)


def test_the_command_lists_other_patients_of_the_same_class(cli, run, cohort, tmp_path):
    output = cli("similar", run, cohort / OWN / "tumour/2.png", "-k", 5, "-o", tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    assert len(table) == 5 and table["similarity"].is_monotonic_decreasing
    assert OWN not in set(table["patient"]) and table["label"].mode()[0] == "tumour"
    assert table["path"][0] in output
    with zipfile.ZipFile(run / "model.eosin") as model:
        assert not any(OWN.encode() in model.read(name) for name in model.namelist())


def test_the_querys_patient_is_known_by_pixels_copy_path_or_name(library, cohort, tmp_path):
    rgb, new = eosin.read_image(cohort / OWN / "tumour/2.png"), draw_tissue("tumour", 96, 99, 3)
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "turned.jpg", quality=90)
    (tmp_path / OWN / "tumour").mkdir(parents=True)
    Image.fromarray(new).save(tmp_path / OWN / "tumour" / "new.png")

    def patients(image, **options):
        return set(eosin.similar(library, image, 72, **options)["patient"])

    assert OWN in patients(new) and OWN in patients(rgb, everyone=True)
    others = patients(new) - {OWN}
    assert patients(rgb) == patients(tmp_path / "turned.jpg") == others
    assert patients(tmp_path / OWN / "tumour/new.png") == patients(new, leave_out=[OWN]) == others


def test_copies_filed_under_another_patient_are_left_out(run):
    library = eosin.open_library(run)
    library.table.loc[[20, 40], "group"] = library.table["group"][[0, 1]].to_numpy()
    # Row 20 copies the query, so its patient may be the query's. Row 40 copies a sibling.
    assert list(np.flatnonzero(library.kin([0]))) == [*range(9), *range(18, 27), 40]


def test_a_querys_own_label_plays_no_part(run, cohort):
    first, second = eosin.open_library(run), eosin.open_library(run)
    second._labels[second.table["patient"] == OWN] = 0
    image = cohort / OWN / "tumour/2.png"
    assert eosin.similar(first, image).equals(eosin.similar(second, image))


def test_bad_requests_name_the_fix(library, run, tmp_path):
    rgb = draw_tissue("tumour", 96, 0)
    bad = {"-k": {"k": 0}, "not on the image": {"region": (96, 0, 9, 9)}}
    for message, options in (bad | {"Did you mean": {"leave_out": "synthetic-3"}}).items():
        with pytest.raises(eosin.EosinError, match=message):
            eosin.similar(library, rgb, **options)
    with pytest.raises(eosin.EosinError, match="eosin train"):
        eosin.similar(tmp_path, rgb)
    (tmp_path / "cases.safetensors").write_bytes((run / "cases.safetensors").read_bytes()[:-9])
    with pytest.raises(eosin.EosinError, match="damaged"):
        eosin.similar(tmp_path, rgb)


def test_an_archive_is_searched_by_a_region(run, tmp_path):
    query = write_tiff(tmp_path / "p1_a.tif", mounted("tumour"))
    for name, seed in {"p1_b": 4, "p2_a": 2}.items():
        rgb = mounted("stroma")
        rgb[384:576, 384:576] = draw_tissue("tumour", 192, seed, 1, pure=True)
        write_tiff(tmp_path / f"{name}.tif", rgb)
    shutil.copy(query, tmp_path / "p3_copy.tif")
    eosin.embed(tmp_path, tmp_path / "out", recipe=run, coords="microns")
    archive = eosin.open_library(tmp_path / "out", patient=r"(p\d)_.*tif")
    with pytest.raises(eosin.EosinError, match="--region"):
        eosin.similar(archive, query)
    hits = eosin.similar(archive, query, 2, region=(384, 384, 288, 288))
    assert set(hits["patient"]) == {"p2"}
    assert hits[["x", "y"]].isin([384, 480]).all(axis=None)
    itself = eosin.similar(archive, query, 1, region=(480, 480, 96, 96), everyone=True)
    assert itself["similarity"][0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("scanned", [150, 1000], ids=["lists", "scan"])
def test_the_index_finds_the_exact_nearest_and_follows_the_folder(
    library, tmp_path, monkeypatch, scanned
):
    monkeypatch.setattr("eosin.workflows.retrieval.archive.SCANNED_TILES", scanned)
    rng, width = np.random.default_rng(0), len(library.model.columns)
    centres = rng.normal(size=(12, width))
    values = (rng.normal(size=(900, 12)) * 0.2 + np.eye(12)[np.arange(900) // 75]) @ centres
    facts = {"slide": "", "mpp": 0.5, "patch_size_level0": 96, "tile_size_px": 96}
    for number, rows in enumerate(np.split(np.arange(900), 3)):
        batch = values[rows], np.column_stack([rows, rows])
        write_bag(tmp_path / f"{number}.h5", width, [batch], facts, False)
    with h5py.File(tmp_path / "1.h5", "r+") as file:
        del file["features"]
        file.create_dataset("features", data=file["feats"], compression="gzip")
    eosin.save(library.model, tmp_path / "encoder.eosin")
    with monkeypatch.context() as without_faiss:
        without_faiss.setitem(sys.modules, "faiss", None)
        with (
            pytest.raises(eosin.EosinError, match="'search' extra")
            if scanned < 900
            else nullcontext()
        ):
            eosin.open_library(tmp_path)
    archive = eosin.open_library(tmp_path)
    points = archive._projection.scale.apply(values)
    for row in range(0, 900, 100):
        found = archive.search(np.float32(values[row]), 10, ~archive.kin([]))["x"]
        assert set(found) == set(np.argsort(np.linalg.norm(points - points[row], axis=1))[:10])
    assert (archive.search(np.float32(values[0]), 10, ~archive.kin([0]))["x"] >= 300).sum() == 10

    (tmp_path / "0.h5").unlink()
    assert (
        eosin.open_library(tmp_path).search(np.float32(values[899]), 1, np.ones(2, bool))["x"][0]
        == 899
    )
    with h5py.File(tmp_path / "3.h5", "w") as file:
        file["features"] = h5py.ExternalLink("1.h5", "features")
    with pytest.raises(eosin.EosinError, match=r"3\.h5"):
        eosin.open_library(tmp_path)


def test_hiding_the_highlighted_pixels_changes_the_score_most(library):
    model, falls = library.model, []
    for seed in range(4):
        rgb = draw_tissue("stroma", 96, seed, 40, pure=True)
        lesion = np.s_[48 * (seed // 2) :, 48 * (seed % 2) :]
        rgb[lesion][:48, :48] = draw_tissue("tumour", 48, seed, 40, pure=True)
        evidence = eosin.explain(model, rgb, "tumour").evidence
        assert evidence[lesion][:48, :48].mean() > evidence.mean()
        top = evidence > np.quantile(evidence, 0.75)
        masks = top, np.roll(top, (48, 48), (0, 1)), evidence < np.quantile(evidence, 0.25)
        odds = log_odds(model, model.extract([rgb, *(hide(rgb, mask) for mask in masks)]), 2)
        falls.append(odds[0] - odds[1:])
    highlighted, elsewhere, lowest = np.transpose(falls)
    assert (highlighted > elsewhere).all() and (highlighted > lowest).all()


def test_an_explanation_is_of_the_prediction_and_of_the_images_size(library):
    rgb = draw_tissue("normal", 160, 0, 41)[:120]
    found = eosin.explain(library.model, rgb, mpp=0.25)
    predicted = eosin.predict(library.model, rgb, mpp=0.25).iloc[0]
    assert found.evidence.shape == (120, 160) and found.name == predicted["predicted"]
    assert found.probabilities["normal"] == pytest.approx(predicted["p_normal"])
    with pytest.raises(eosin.EosinError, match="Did you mean 'tumour'"):
        eosin.explain(library.model, rgb, "tumor")


def test_a_query_without_tissue_gets_a_warning(library, caplog):
    eosin.similar(library, draw_tissue("tumour", 96, 99, 3))
    assert "flagged" not in caplog.text
    eosin.similar(library, np.full((96, 96, 3), 245, np.uint8))
    assert "flagged 'no tissue'" in caplog.text
