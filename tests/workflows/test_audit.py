import base64
import json
import shutil
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import eosin
from eosin.core.prediction import Prediction
from eosin.core.synthetic import draw_tissue
from eosin.learn.doubts import contradicted
from eosin.workflows.auditing import survey as surveys
from eosin.workflows.auditing.findings import examine
from eosin.workflows.auditing.fingerprints import recognise
from eosin.workflows.auditing.survey import Survey, survey
from eosin.workflows.auditing.together import keep_together

GLASS = np.full((96, 96, 3), 243, np.uint8)


def tissue(seed, kind="tumour"):
    return draw_tissue(kind, 96, 1000 + seed)


def save(root, images):
    for name, rgb in images.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rgb).save(root / name)
    return root


def test_the_command_finds_what_was_planted(cohort, cli, tmp_path):
    data, out = shutil.copytree(cohort, tmp_path / "data"), tmp_path / "out"
    first, second = sorted(path.name for path in data.iterdir() if path.is_dir())[:2]
    planted = {
        f"{first}/tumour/<b>=a.png": tissue(0),
        f"{second}/stroma/turned.jpg": np.rot90(tissue(0)),
        f"{first}/normal/glass.png": GLASS,
        f"{second}/normal/glass.png": GLASS,
        f"{first}/tumour/soft.png": cv2.GaussianBlur(tissue(1), (0, 0), 4),
    }
    save(data, planted)
    (data / first / "tumour/cut.png").write_bytes(b"\x89PNG")
    output = cli("audit", data, "-o", out, "--quick", status=1)
    assert "cut.png" in output
    assert "Copies have different labels" in output

    copy, turned, glass, other_glass, soft = planted
    assert pd.read_csv(out / "duplicates.csv").to_dict("list") == {
        "path": [copy, turned],
        "group": [1, 1],
    }
    assert pd.read_csv(out / "findings.csv").groupby("finding")["path"].agg(list).to_dict() == {
        "blank": [glass, other_glass],
        "blurred": [soft],
        "copy has another label": [copy, turned],
        "copy has another patient": [copy, turned],
    }
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;=a.png" in page
    assert page.count("data:image/jpeg") == 5
    assert json.loads((out / "audit.json").read_text())["images"] == 77
    with pytest.raises(eosin.EosinError, match="--overwrite"):
        eosin.audit(data, out)


def test_a_clean_cohort_has_no_findings_and_its_run_says_so(cohort, run):
    assert eosin.audit(cohort, quick=True).warnings == []
    assert "No image was found to be a copy" in (run / "report.html").read_text()


def test_a_wrong_label_is_found(cohort):
    table = eosin.read_cohort(cohort).table
    row = table.index[table["label"] == "tumour"][0]
    table.loc[row, "label"] = "stroma"
    found = eosin.audit(cohort, table=table, mpp=0.5).findings
    doubted = found["path"][found["finding"] == "likely wrong label"].tolist()
    assert doubted[0] == table["path"][row]
    assert len(doubted) <= 3


def test_a_contradicted_patient_is_listed_once(cohort):
    read = eosin.read_cohort(cohort)
    read.table["patient"] = np.where(read.table.index < 18, "odd", read.table["path"])
    labels = read.table["label"]
    looks = labels.mask((read.table["patient"] == "odd") & (labels == "tumour"), "normal")
    sure = pd.get_dummies(looks, prefix="p") * 0.97 + 0.01
    held_out = Prediction(read.classes, read.table.join(sure).assign(status="ok"))
    facts = examine(read).findings(held_out).facts["doubtful_labels"]
    odd = {"patient": "odd", "label": "tumour", "contradicted": 6, "images": 6}
    assert facts == {"found": 0, "images": [], "patients": [odd | {"looks_like": "normal"}]}


def test_leaks_across_folders_a_column_and_a_test_set(tmp_path):
    images = {"train/a/p1_1.png": tissue(0), "train/b/p2_1.png": tissue(1)}
    images |= {"test/a/p1_2.png": tissue(2), "test/b/p3_1.png": tissue(1)[::-1]}
    save(tmp_path, images | {"test/b/p4_1.png": tissue(3)})
    table = pd.DataFrame({"file": ["p1_1", "p2_1", "p1_2", "p3_1", "p4_1"], "set": [*"AABBB"]})
    for data, options in [
        (tmp_path, {}),
        (tmp_path, {"table": table}),
        (tmp_path / "train", {"test": tmp_path / "test"}),
    ]:
        result = eosin.audit(data, patient=r"(p\d)_", quick=True, **options)
        (leak,) = result.summary["leaks"]
        assert (leak["images"], leak["shared_patients"], leak["copies"]) == (3, 1, 1)
        assert any("shares 1 patient (p1) and copies of 1 image" in w for w in result.warnings)


@pytest.mark.parametrize("cue", ["colour", "size", "format", "site", None])
def test_each_shortcut_is_found_only_when_present(cue, tmp_path):
    images = {}
    for number in range(32):
        is_sick = number % 2
        has = {
            name: is_sick if name == cue else number // 2 % 2 for name in ("size", "format", "site")
        }
        rgb = tissue(number)[: 64 + 16 * has["size"]]
        if cue == "colour" and is_sick:
            rgb = rgb // np.uint8([2, 1, 1])
        images[f"{is_sick}/s{has['site']}_{number}.{['png', 'bmp'][has['format']]}"] = rgb
    facts = eosin.audit(save(tmp_path, images), site=r"(s\d)_", quick=True).summary["shortcuts"]
    assert len(facts) == 4
    assert [name for name, fact in facts.items() if fact["shortcut"]] == [cue] * bool(cue)


def test_imbalance_and_a_class_from_one_patient(tmp_path):
    save(tmp_path, {f"{'ab'[n < 2]}/p{max(n, 1)}_{n}.png": tissue(n) for n in range(12)})
    warnings = " ".join(eosin.audit(tmp_path, patient=r"(p\d+)", quick=True).warnings)
    assert "'b' comes from only 1 patient" in warnings
    assert "'a' has 10 images and 'b' 2" in warnings


def test_unlabelled_single_and_unreadable_images(tmp_path):
    result = eosin.audit(save(tmp_path / "one", {"a.png": tissue(0)}), tmp_path / "out")
    assert result.duplicates.empty
    assert "no labels" in result.summary["labels_unchecked"]
    (tmp_path / "one/a.png").write_bytes(b"")
    with pytest.raises(eosin.EosinError, match=r"a\.png: the file is empty"):
        eosin.audit(tmp_path / "one")


def test_train_keeps_copies_in_one_fold_without_patient_ids(tmp_path):
    for number in range(12):
        kind = ("stroma", "tumour")[number % 2]
        rgb = tissue(number, kind)
        views = {"a.png": rgb, "b.jpg": rgb[::-1], "c.png": cv2.resize(rgb[8:, 8:], (96, 96))}
        save(tmp_path, {f"{kind}/{number}-{name}": view for name, view in views.items()})
    (tmp_path / "stroma/0-0.png").touch()
    result = eosin.train(tmp_path, folds=3)
    folds = result.predictions.groupby(result.predictions["path"].str.partition("-")[0])["fold"]
    assert folds.nunique().tolist() == [1] * 12
    assert result.summary["audit"]["duplicates"]["groups"] == 12


def surveyed(groups, pairs=()):
    table = pd.DataFrame(pairs, columns=["first", "second", "overlap"])
    return Survey([], np.array(groups), table, None, None, None)


def test_a_chain_of_crops_is_cut_only_if_it_leaves_nothing_to_hold_out():
    unknown = pd.Series([""] * 40)
    chain = [(row, row + 1, 0.5 if row % 2 else 1.0) for row in range(39)]
    groups, warnings = keep_together(surveyed([0] * 40, chain), unknown)
    assert groups.tolist() == [row // 4 * 4 for row in range(40)]
    assert "held out in blocks" in warnings[0]
    slides = [row // 10 for row in range(40)]
    groups, warnings = keep_together(surveyed(slides, [p for p in chain if p[1] % 10]), unknown)
    assert (groups.tolist(), warnings) == (slides, [])


def test_one_stray_image_does_not_join_all_patients_but_many_do():
    rows = np.arange(200)
    patients = pd.Series(rows // 40).astype(str)
    groups, warnings = keep_together(surveyed(np.where(rows % 40, rows, 0)), patients)
    assert len(set(groups)) == 200
    assert "5 images that patients share" in warnings[0]
    assert keep_together(surveyed([0, 0, 1], [(0, 1, 1.0)]), pd.Series([""] * 3))[1] == []
    assert keep_together(surveyed(rows % 40), patients)[0].tolist() == (rows % 40).tolist()


def test_a_survey_is_cached_until_a_file_changes(tmp_path, monkeypatch):
    images = {"a.png": tissue(50), "b.png": tissue(50)[::-1], "c.png": GLASS}
    paths = [save(tmp_path, images) / name for name in images]
    fresh = survey(paths)
    with monkeypatch.context() as patch:
        patch.delattr(surveys, "read_whole")
        cached = survey(paths)
    pd.testing.assert_frame_equal(cached.table, fresh.table)
    pd.testing.assert_frame_equal(cached.pairs, fresh.pairs)
    assert cached.groups.tolist() == [0, 0, 1]
    save(tmp_path, {"b.png": tissue(51)})
    assert survey(paths).groups.tolist() == [0, 1, 2]


def test_fingerprints_know_changed_training_images_and_hold_no_names(cohort, run):
    read = eosin.read_cohort(cohort)
    rgb = eosin.read_image(read.paths[-1])
    jpeg = cv2.imdecode(cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, 75))[1], 1)
    known = [rgb, np.rot90(rgb)[::-1].copy(), cv2.resize(rgb, (224, 224)), jpeg]
    new = [GLASS, *map(tissue, range(20))]
    seen = recognise(eosin.load(run), survey(known + new).glances)
    assert seen.tolist() == [True] * len(known) + [False] * len(new)

    manifest = zipfile.ZipFile(run / "model.eosin").read("manifest.json").decode()
    assert len(base64.b64decode(json.loads(manifest)["about"]["fingerprints"])) == 16 * len(read)
    assert not any(f'"{name}' in manifest for name in [*read.table["patient"], *read.table["path"]])


def test_lc25000_copies(real_data):
    truth = pd.read_csv(real_data / "lc25000-colon-sources.csv")[::3]
    groups = survey([real_data / "lc25000-colon" / name for name in truth["image"]]).groups
    fields = pd.factorize(truth["source"])[0]
    same, found = (np.triu(ids[:, None] == ids, 1) for ids in (fields, groups))
    assert (same & found).sum() >= max(0.9 * same.sum(), 0.98 * found.sum())


def test_a_class_that_the_fold_never_saw_is_not_contradicted():
    probabilities = np.array([[0.9, 0.1], [0.99, 0.01], [1.0, 0.0], [0.6, 0.4]])
    assert contradicted(probabilities, np.array([0, 1, 1, 1])).tolist() == [
        False,
        True,
        False,
        False,
    ]


def test_a_segmenter_cannot_seek_wrong_labels(cohort):
    assert "finds objects" in eosin.audit(cohort, recipe="nuclei").summary["labels_unchecked"]
