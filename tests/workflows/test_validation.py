"""The figures are honest: nothing that is scored has been learned from."""

import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import eosin
from eosin.core.steps import Step
from eosin.core.synthetic import KINDS, draw_tissue
from eosin.learn import head, svm
from eosin.learn.familiarity import Familiarity
from eosin.learn.scaling import Scale
from eosin.workflows.classifying import validation
from eosin.workflows.demo import draw_cohort

QUICK = {"classifier.trials": 2}


def test_no_fit_sees_a_patient_that_it_is_scored_on(cohort, monkeypatch):
    fits, inner, current = defaultdict(list), [], []
    fit_fold = validation.fit_fold

    def watch_fold(dataset, groups, rows, scored, *rest):
        patients = dataset.cohort.table["patient"].to_numpy()
        by_patient = len(set(groups)) == len(set(patients))
        ((name, held),) = scored.items() or [("", [])]
        current[:] = [(name, frozenset(groups[held]), by_patient)]
        return fit_fold(dataset, groups, rows, scored, *rest)

    def watch_fit(kind: type[Step]):
        fit = kind.fit

        def watched(self, samples):
            fits[current[0]].append(set(samples.groups))
            return fit(self, samples)

        monkeypatch.setattr(kind, "fit", watched)

    def watch_inner(samples, *rest, make=head.inner_folds):
        folds = make(samples, *rest)
        inner.extend((samples, current[0][1], *fold) for fold in folds)
        return folds

    monkeypatch.setattr(validation, "fit_fold", watch_fold)
    for module in (head, svm):
        monkeypatch.setattr(module, "inner_folds", watch_inner)
    for kind in (Scale, svm.BayesianSVM, Familiarity):
        watch_fit(kind)
    result = eosin.train(cohort, settings=QUICK | {"augment": "flip"}, workers=1)

    outer = {name: (held, seen) for (name, held, honest), seen in fits.items() if name and honest}
    assert sorted(outer) == list("12345")
    for held, seen in outer.values():
        assert len(seen) >= 9
        assert all(held.isdisjoint(groups) for groups in seen)
    assert len(inner) >= 36
    for samples, held, fit, score in inner:
        assert set(samples.groups[fit]).isdisjoint(samples.groups[score])
        assert held.isdisjoint(samples.groups)
        assert samples.original[score].all()
    assert (result.predictions.groupby("patient")["fold"].nunique() == 1).all()
    assert len(result.predictions) == 72


def test_a_patients_labels_do_not_change_their_own_predictions(cohort, monkeypatch):
    table = eosin.read_cohort(cohort).table[["path", "patient", "label"]]
    own = table["patient"] == table["patient"][0]
    swapped = table["label"].replace({"normal": "tumour", "tumour": "normal"})
    first, second = (
        eosin.train(cohort, table=labels, settings=QUICK).predictions.filter(like="p_")
        for labels in (table, table.assign(label=swapped.where(own, table["label"])))
    )
    np.testing.assert_allclose(first[own], second[own], atol=1e-6)
    assert np.abs(first[~own] - second[~own]).max(axis=None) > 0.02


def test_labels_shuffled_by_patient_score_at_chance(tmp_path):
    for patient, coin in enumerate(np.random.default_rng(0).permutation(30) % 2):
        (folder := tmp_path / f"patient{patient}" / str(coin)).mkdir(parents=True)
        for number in range(8):
            rgb = draw_tissue(KINDS[patient % 3], 96, number, patient)
            Image.fromarray(rgb).save(folder / f"{number}.bmp")
    summary = eosin.train(tmp_path, settings=QUICK).summary
    accuracy = summary["metrics"]["accuracy"]
    assert accuracy["low"] < 0.5
    assert accuracy["value"] < 0.62
    # The same labels can be learned by image, from each patient's staining.
    assert summary["by_image"]["accuracy"] > accuracy["value"] + 0.15


@pytest.mark.parametrize("has_patients", [True, False])
def test_repeating_every_image_does_not_narrow_the_interval(cohort, tmp_path, has_patients):
    rows = eosin.read_cohort(cohort).table
    labels = np.random.default_rng(0).permutation(rows["label"])

    def width(copies):
        for number, (path, patient) in enumerate(rows[["path", "patient"]].to_numpy()):
            folder = tmp_path / str(copies) / (patient if has_patients else "") / labels[number]
            folder.mkdir(parents=True, exist_ok=True)
            for copy in range(copies):
                shutil.copy(cohort / path, folder / f"{number * 10 + copy}.png")
        result = eosin.train(tmp_path / str(copies), settings={"classifier.trials": 0})
        return result.metrics["high"]["accuracy"] - result.metrics["low"]["accuracy"]

    # Counted as independent, four copies would halve it.
    assert width(4) > 0.75 * width(1)


def test_without_patients_the_figure_is_called_per_image(cohort, tmp_path, cli):
    for number, path in enumerate(sorted(cohort.glob("*/*/*.png"))):
        (tmp_path / "data" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "data" / path.parent.name / f"{number}.png")
    output = cli("train", tmp_path / "data", "-o", tmp_path / "run", "--set", "classifier.trials=0")
    assert "no patient ids" in output
    for name in ("report.html", "metrics.json"):
        assert "per image" in (tmp_path / "run" / name).read_text()
    assert "per image" in output


def test_a_fold_that_lacks_a_class_is_reported(cohort):
    table = eosin.read_cohort(cohort).table[["path", "patient", "label"]]
    table.loc[:2, "label"] = "rare"
    result = eosin.train(cohort, table=table, settings=QUICK)
    assert any("no training image of rare" in line for line in result.summary["warnings"])
    assert result.summary["per_class"]["rare"]["sensitivity"]["value"] == 0
    assert "rare" in result.model.classes


def test_sites_are_held_out_whole(cohort):
    table = eosin.read_cohort(cohort).table[["path", "patient", "label"]]
    table["site"] = pd.factorize(table["patient"])[0] % 3
    result = eosin.train(cohort, table=table, split="site", settings=QUICK)
    assert result.summary["figure"] == "new sites"
    assert len(set(zip(table["site"], result.predictions["fold"], strict=True))) == 3
    assert result.predictions["fold"].nunique() == 3


def test_holdout_fits_once_and_scores_a_stratified_15_percent(cohort, monkeypatch):
    sizes, fit = [], eosin.Model.fit
    monkeypatch.setattr(eosin.Model, "fit", lambda m, rows: sizes.append(len(rows)) or fit(m, rows))
    result = eosin.train(cohort, split="holdout", settings=QUICK)
    assert sorted(sizes) == [result.summary["folds"][0]["fitted_on"], 72]
    assert [fold["fold"] for fold in result.summary["folds"]] == ["validation", "test"]
    assert result.summary["folds"][0]["fitted_on"] in range(48, 53)
    assert result.predictions["label"].value_counts().between(3, 4).all()
    assert result.summary["figure"] == "per image"


def test_the_test_set_does_not_change_the_model(cohort, tmp_path):
    draw_cohort(tmp_path / "test", range(30, 33), 2, side=96)
    tested = eosin.train(cohort, tmp_path / "a", test=tmp_path / "test", settings=QUICK)
    eosin.train(cohort, tmp_path / "b", settings=QUICK)
    assert (tmp_path / "a/model.eosin").read_bytes() == (tmp_path / "b/model.eosin").read_bytes()
    assert len(pd.read_csv(tmp_path / "a/predictions.csv")) == 18
    assert len(pd.read_csv(tmp_path / "a/validation.csv")) == 72
    assert tested.summary["seen_in_training"] == 0


def test_evaluating_on_training_images_says_so(cohort, run):
    summary = eosin.evaluate(run, cohort).summary
    assert summary["seen_in_training"] == 72
    assert "says nothing about new patients" in summary["headline"]


def test_evaluate_knows_new_images_of_training_patients(run, tmp_path):
    draw_cohort(tmp_path, range(8, 11), 1, side=112)
    assert eosin.evaluate(run / "model.eosin", tmp_path).summary["seen_in_training"] == 3
    warnings = eosin.evaluate(eosin.load(run), tmp_path).summary["warnings"]
    assert any("could not be checked" in line for line in warnings)
