import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from volume_files import RADII, TINY, draw_scan, draw_scans, write_nifti, write_series

import eosin
from eosin import EosinError
from eosin.deep.volumes import training as unet3d
from eosin.deep.volumes.step import Survey, UNet3d
from eosin.io.volume_files import find_mask, find_volumes, holds_volumes
from eosin.io.volumes import read_volume
from eosin.viewer.folder import read_folder
from eosin.workflows.volumes.scans import read_scans

WITHOUT_TORCH = "import sys; sys.modules.update(torch=None); from eosin.cli import main; main()"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    data = draw_scans(folder / "data", range(10))
    volume, mask = draw_scan(10)
    write_nifti(volume, data / "images" / "unmasked.nii.gz")
    write_nifti(volume, data / "images" / "shifted.nii.gz")
    mask.SetOrigin((0, 0, 0))
    write_nifti(mask, data / "masks" / "shifted.nii.gz")
    result = eosin.train(data, folder / "run", settings=TINY, patient=r"(\w+)\.nii", workers=1)
    return folder, result


@pytest.fixture
def fits(trained, monkeypatch):
    """Replaces training by the trained graph, and records the rows that it is given."""
    calls, graph = [], trained[1].model.role("segmenter")[0].state["graph"]

    def train(step, examples, learned, watched, patch, *_):
        calls.append((step, learned, watched, patch))
        return graph, np.ones((1, 4))

    monkeypatch.setattr(unet3d, "train_unet3d", train)
    return calls


def voxels_of(image):
    return sitk.GetArrayFromImage(image)


def test_it_learns_and_names_what_it_left_out(trained):
    folder, result = trained
    assert result.model.recipe == "unet3d" and result.model.classes == ("1", "2")
    assert result.metrics.loc[["dice", "dice_1", "dice_2"], "value"].min() > 0.85
    assert result.metrics.loc["hausdorff_95_mm", "value"] <= 2
    assert result.summary["failed"] == ["images/shifted.nii.gz", "images/unmasked.nii.gz"]
    warnings = " ".join(result.summary["warnings"])
    assert "another grid" in warnings and "has no mask" in warnings
    learned = set(result.summary["cohort"]["patient_ids"])
    assert len(learned) == 8 and len(set(result.predictions["patient"]) - learned) == 2
    assert (folder / "run" / "report.html").read_text().count('alt="Slices"') == 2


def test_storage_does_not_change_the_answer_and_torch_is_not_needed(trained, tmp_path):
    volume, truth = draw_scan(20)
    stored = {code: sitk.DICOMOrient(volume, code) for code in ("LPS", "RAS", "IRP", "ASL")}
    for code, image in stored.items():
        write_nifti(image, tmp_path / "in" / f"{code}.nii.gz")
        write_series(image, tmp_path / "in" / f"{code}.1.2")
    (tmp_path / "in" / "broken.nii").write_text("not a volume")
    command = [
        sys.executable,
        "-c",
        WITHOUT_TORCH,
        "predict",
        trained[0] / "run",
        "in",
        "-o",
        "out",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "broken.nii" in done.stderr, done.stderr
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert table["status"].value_counts().to_dict() == {"ok": 8, "failed": 1}
    expected = voxels_of(sitk.ReadImage(tmp_path / "out" / "LPS" / "mask.nii.gz"))
    assert (expected == voxels_of(truth)).mean() > 0.97
    assert set(table["volume_1_mm3"].dropna()) == {3 * (expected == 1).sum()}
    for name in table["folder"].dropna():
        mask = sitk.ReadImage(tmp_path / "out" / name / "mask.nii.gz")
        assert np.array_equal(voxels_of(sitk.DICOMOrient(mask, "LPS")), expected)
        if name in stored:
            assert mask.IsSameImageGeometryAs(stored[name])


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 0.5), (1.5, 0.75, 1.0)])
def test_other_spacings_give_the_same_cubic_millimetres(trained, tmp_path, spacing):
    path = write_nifti(draw_scan(21, spacing)[0], tmp_path / "scan.nii")
    found = eosin.predict(trained[1].model, path)[["volume_1_mm3", "volume_2_mm3"]].iloc[0]
    # Resampling there and back rounds off a ball four voxels across by up to a quarter of it.
    shares = found.astype(float) / (4 / 3 * np.pi * np.array(RADII) ** 3)
    assert shares.between(0.72, 1.05).all()


def test_an_oblique_volume_keeps_its_grid_and_a_changed_series_is_done_again(trained, tmp_path):
    volume = draw_scan(22)[0]
    volume.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, 1.4, 0.1).GetMatrix())
    eosin.predict(trained[0] / "run", write_nifti(volume, tmp_path / "a.nii"), tmp_path / "one")
    mask = sitk.ReadImage(tmp_path / "one" / "a" / "mask.nii.gz")
    assert mask.IsSameImageGeometryAs(volume, 1e-4, 1e-4)
    masks = []
    for seed in (23, 24):
        series = write_series(draw_scan(seed)[0], tmp_path / "series")
        eosin.predict(trained[0] / "run", series, tmp_path / "two")
        masks.append(read_volume(tmp_path / "two" / "series" / "mask.nii.gz").voxels)
    assert not np.array_equal(*masks)


def test_a_volume_of_many_windows_has_no_seams(trained, tmp_path, monkeypatch):
    long = sitk.Tile([draw_scan(seed)[0] for seed in range(8)], (8, 1, 1))
    volume, step = read_volume(write_nifti(long, tmp_path / "a.nii")), trained[1].model
    pieced = step.role("segmenter")[0].segment(volume)
    monkeypatch.setattr("eosin.deep.volumes.step.WINDOW", 1000)
    assert pieced.any() and (pieced != step.role("segmenter")[0].segment(volume)).mean() < 1e-4


def test_evaluate_scores_empty_masks_and_flags_training_data(trained, tmp_path):
    data = draw_scans(tmp_path / "data", [30, 31])
    seen = trained[1].summary["cohort"]["patient_ids"][0]
    for part, image in zip(("images", "masks"), draw_scan(int(seen[1:])), strict=True):
        write_nifti(sitk.DICOMOrient(image, "RAI"), data / part / "renamed.nii")
    write_nifti(draw_scan(31)[1] * 0, data / "masks" / "p31.nii.gz")
    result = eosin.evaluate(trained[0] / "run", data, tmp_path / "out")
    table = result.predictions
    assert list(table["flags"]) == ["", "", "seen in training"]
    assert table["dice"][0] > 0.85 and table["dice"][1] == 0
    assert table["hausdorff_95_mm"][1] == pytest.approx(np.linalg.norm([24, 27, 32]))
    summary = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert summary["metrics"]["dice"]["value"] == pytest.approx(table["dice"].mean())
    assert summary["without_leaks"]["metrics"]["dice"]["value"] == pytest.approx(
        table["dice"][0] / 2
    )


def test_folds_keep_patients_apart_and_the_final_network_learns_all(fits, tmp_path):
    data, test = draw_scans(tmp_path / "data", range(6)), draw_scans(tmp_path / "test", [8, 9])
    names = [f"p{n}" for n in range(6)]
    table = pd.DataFrame({"file": [*names, "p8", "p9"], "patient": list("aabbccad")})
    result = eosin.train(data, tmp_path / "run", folds=3, table=table, test=test)
    assert [int(learned.sum()) for _, learned, _, _ in fits] == [4, 4, 4, 6]
    held_out = pd.read_csv(tmp_path / "run" / "validation.csv")
    assert len(held_out) == 6 and held_out.groupby("patient")["fold"].nunique().max() == 1
    assert list(result.predictions["flags"]) == ["seen in training", ""]


def test_the_coarsest_map_of_a_patch_is_three_deep(fits, tmp_path):
    eosin.train(draw_scans(tmp_path, range(5)), settings={"segmenter.patch": 16})
    assert list(fits[0][-1]) == [24, 16, 16]


def test_dicom_headers_name_the_patients(fits, tmp_path):
    for seed, patient in enumerate("aabb"):
        volume, mask = draw_scan(seed)
        write_series(volume, tmp_path / "images" / f"s{seed}", patient)
        write_nifti(sitk.DICOMOrient(mask, "RAS"), tmp_path / "masks" / f"s{seed}.nii.gz")
    result = eosin.train(tmp_path)
    assert result.summary["split"] == "patient" and result.summary["patients"] == 1
    assert len(result.predictions) == 2 and result.metrics.loc["dice", "value"] > 0.85


def test_ct_has_one_window_and_the_other_modality_is_declined(trained, fits, tmp_path):
    model = eosin.train(draw_scans(tmp_path / "ct", range(5), ct=True)).model
    np.testing.assert_allclose(model.role("segmenter")[0].state["window"], [-225, 225], atol=15)
    ct, mri = tmp_path / "ct/images/p0.nii.gz", trained[0] / "data/images/p0.nii.gz"
    assert list(eosin.predict(model, [ct, mri])["status"]) == ["ok", "declined"]
    assert list(eosin.predict(trained[1].model, [ct, mri])["status"]) == ["declined", "ok"]


def test_large_volumes_are_coarsened_by_their_finest_axes_first():
    spacing = np.array([5, 0.7, 0.7])
    survey = Survey(spacing, spacing * (60, 512, 512), True, frozenset({1}), np.zeros(3))
    x, y, z = UNet3d()._planned([survey]).spacing
    assert z == 5 and x == y and 0.95 < np.prod(survey.extent / (z, y, x)) / 128**3 <= 1.001


def test_bad_volumes_fail_by_name(trained, tmp_path):
    volume = draw_scan(0)[0]
    gap = write_series(volume, tmp_path / "gap")
    (gap / "1.2.3.7.dcm").unlink()
    write_series(volume, write_series(volume, tmp_path / "two"), series="1.2.4")
    whole = write_nifti(volume, tmp_path / "whole.nii.gz").read_bytes()
    (tmp_path / "cut.nii.gz").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "cut.nii").write_bytes(write_nifti(volume, tmp_path / "a.nii").read_bytes()[:9000])
    write_nifti(sitk.JoinSeries([volume, volume]), tmp_path / "times.nii")
    volume.SetSpacing((1000, 1000, 1000))
    write_nifti(volume, tmp_path / "huge.nii")
    reasons = {
        "gap": "not evenly stacked",
        "two": "2 readable series",
        "two/1.2.3.0.dcm": "the folder of its slices",
        "cut.nii.gz": "cut short",
        "cut.nii": "cut short",
        "times.nii": "one grey 3-D volume",
        "huge.nii": "check its header",
        "absent.nii": "does not exist",
    }
    table = eosin.predict(trained[1].model, [tmp_path / name for name in reasons])
    assert set(table["status"]) == {"failed"}
    for reason, error in zip(reasons.values(), table["error"], strict=True):
        assert reason in error


def test_a_compressed_file_is_not_mistaken_for_its_neighbour(tmp_path):
    one, other = draw_scan(0)[0], draw_scan(1)[0]
    write_nifti(one, tmp_path / "a.nii")
    assert np.array_equal(
        read_volume(write_nifti(other, tmp_path / "a.nii.gz")).voxels, voxels_of(other)
    )


def test_masks_of_fractions_or_of_nothing_are_refused(tmp_path):
    for seed in range(3):
        volume, mask = draw_scan(seed)
        write_nifti(volume, tmp_path / f"p{seed}.nii")
        fraction = sitk.Cast(mask, sitk.sitkFloat32) * (0.5 * (seed == 0))
        write_nifti(fraction, tmp_path / f"p{seed}_mask.nii")
    (scans,) = read_scans(tmp_path, None, None, None, 1)
    assert len(scans.cohort) == 2 and "0 to 255" in scans.cohort.left_out["p0.nii"]
    with pytest.raises(EosinError, match="is empty"):
        eosin.train(tmp_path)


def test_layouts_are_found_and_slides_are_not_volumes(cohort, tmp_path):
    volume, mask = draw_scan(0)
    write_nifti(volume, tmp_path / "imagesTr" / "a.nii.gz")
    truth = write_nifti(mask, tmp_path / "labelsTr" / "a.nii.gz")
    write_series(volume, tmp_path / "slide", modality="SM")
    for file in write_series(volume, tmp_path / "bare").iterdir():
        file.rename(file.with_name(file.stem.replace(".", "")))
    assert find_volumes(tmp_path) == ["bare", "imagesTr/a.nii.gz"] and holds_volumes(tmp_path)
    assert find_mask(tmp_path / "imagesTr" / "a.nii.gz") == truth
    stray = shutil.copytree(cohort, tmp_path / "histology")
    write_nifti(volume, stray / "scan.nii.gz")
    assert not holds_volumes(stray)


def test_other_verbs_say_that_they_take_no_volumes(trained, cohort, tmp_path):
    model, data, out = trained[0] / "run" / "model.eosin", trained[0] / "data", tmp_path / "out"
    image = next(cohort.rglob("*.png"))
    for call in (
        lambda: eosin.audit(data, out),
        lambda: eosin.audit(cohort, out, recipe="unet3d"),
        lambda: eosin.embed(data, out),
        lambda: eosin.embed(cohort, out, recipe=model),
        lambda: eosin.normalize(data / "images" / "p0.nii.gz", out),
        lambda: eosin.compare(data, out, recipes=["default", "texture"]),
        lambda: eosin.compare(cohort, out, recipes=["nuclei", "unet3d"]),
        lambda: eosin.predict("nuclei", data),
        lambda: eosin.predict_slide(model, image),
        lambda: eosin.explain(model, image, out),
        lambda: eosin.similar(model.parent, image),
        lambda: read_folder(model.parent),
        lambda: eosin.predict(model, cohort),
        lambda: eosin.train(cohort, recipe="unet3d"),
    ):
        with pytest.raises(EosinError, match=r"is a volume|MRI volumes|[Nn]o volumes"):
            call()


def test_the_real_series_is_read_upright(real_data):
    volume = read_volume(real_data / "hippocampus" / "dicom-series")
    assert volume.voxels.shape == (32, 51, 35) and volume.spacing.tolist() == [1, 1, 1]
