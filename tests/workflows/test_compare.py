"""`compare`, from the grid to the page."""

import json
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import eosin
from eosin import EosinError
from eosin.core.cohort import Cohort
from eosin.features.texture.step import Texture
from eosin.metrics.paired import weighted_means
from eosin.workflows.comparison.classifiers import ClassifierJudge
from eosin.workflows.comparison.grid import list_candidates, read_grid
from eosin.workflows.comparison.judge import Contest, Judge, Trial
from eosin.workflows.comparison.ranking import rank
from eosin.workflows.comparison.studies import FOLDER, load_study

LIGHT = {"encoder": "none", "features": "histogram"}
GRID = {"classifier": ["knn", "lda", "naive-bayes"]}
TIMES = ["fit_seconds", "ms_per_image"]


def compare(data, out=None, **options):
    return eosin.compare(data, out, **{"settings": LIGHT, "grid": GRID, "folds": 3} | options)


@pytest.fixture(scope="module")
def compared(cohort):
    return compare(cohort)


def test_commas_part_values_only_outside_brackets_and_quotes():
    settings = ["a=x,y+z", "b=[1,2],[3]", 'c="p,q",{ k = 1, m = 2 }', "d=o'neil,o'hara", "e=0.5"]
    assert read_grid(settings, {"f": np.array([1, 2])}) == {
        "a": ["x", "y+z"],
        "b": [[1, 2], [3]],
        "c": ["p,q", {"k": 1, "m": 2}],
        "d": ["o'neil", "o'hara"],
        "e": [0.5],
        "f": [1, 2],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to compare"),
        ({"settings": ["classifier=knn,knnn"]}, "Did you mean 'knn'"),
        ({"settings": ["classifier=knn,knn"]}, "listed twice"),
        ({"settings": ["classifier=knn", "classifier=lda"]}, "set twice"),
        ({"settings": ["classifier"]}, "has no value"),
        ({"grid": {"classifier": "knn"}}, "Give a list"),
        ({"grid": {"classifier.C": range(1, 10**4)}}, "the most is 200"),
        ({"recipes": ["default", "nuclei"]}, "cannot be ranked together"),
        ({"recipes": ["unet3d", "nuclei"]}, "is for CT and MRI volumes"),
        ({"study": "inception"}, "no study 'inception'"),
        ({"grid": GRID, "metric": "acuracy"}, "Did you mean 'accuracy'"),
    ],
)
def test_a_bad_request_fails_before_the_data_is_looked_for(options, message):
    with pytest.raises(EosinError, match=message):
        eosin.compare("no such folder", **options)


def test_a_study_is_a_file_of_recipes_and_a_grid(tmp_path):
    (tmp_path / "mine.toml").write_text('features = "lbp"\nclassifier = "knn"')
    file = tmp_path / "study.toml"
    file.write_text('recipes = ["mine.toml"]\n[grid]\nclassifier.k = [1, 7]')
    study = load_study(file)
    found = list_candidates(study.recipes, study.grid)
    assert {c.name: c.model.head.classifier.k for c in found} == {
        "mine classifier.k=1": 1,
        "mine classifier.k=7": 7,
    }
    file.write_text("fold = 3")
    with pytest.raises(EosinError, match="Did you mean 'folds'"):
        load_study(file)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.toml")), ids=lambda file: file.stem)
def test_shipped_studies_load(file):
    study = load_study(file.stem)
    assert len(list_candidates(study.recipes, study.grid)) > 1


def test_each_recipe_gets_the_folds_and_answers_of_train(cohort, compared):
    trained = eosin.train(cohort, settings=LIGHT | {"classifier": "lda"}, folds=3)
    own = compared.predictions.query("recipe == 'default classifier=lda'").reset_index(drop=True)
    columns = list(own.columns.drop(["recipe", "score"]))
    pd.testing.assert_frame_equal(own[columns], trained.predictions[columns], check_dtype=False)
    assert (compared.predictions.groupby("patient")["fold"].nunique() == 1).all()
    row = compared.table.set_index("classifier").loc["lda"]
    assert [row["accuracy"], row["accuracy_low"]] == trained.metrics.loc["accuracy"].tolist()[:2]
    assert compared.table["accuracy"].is_monotonic_decreasing


def test_an_interrupted_comparison_resumes(cohort, compared, tmp_path, monkeypatch):
    real, calls, limit = ClassifierJudge.trial, [], 5

    def counted(*arguments):
        if len(calls) == limit:
            raise KeyboardInterrupt
        calls.append(arguments)
        return real(*arguments)

    monkeypatch.setattr(ClassifierJudge, "trial", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(cohort, tmp_path, workers=1)
    saved = sorted((tmp_path / ".unfinished").iterdir())
    assert len(saved) == 5 and not (tmp_path / "comparison.csv").exists()
    saved[0].write_text('{"table": ')
    shutil.copytree(tmp_path / ".unfinished", tmp_path / "other" / ".unfinished")
    calls, limit = [], None
    resumed = compare(cohort, tmp_path)
    assert len(calls) == 9 - 4 and not (tmp_path / ".unfinished").exists()
    pd.testing.assert_frame_equal(
        resumed.table.drop(columns=TIMES), compared.table.drop(columns=TIMES)
    )
    with pytest.raises(EosinError, match="--overwrite"):
        compare(cohort, tmp_path)
    calls = []
    compare(cohort, tmp_path / "other", seed=1)
    assert len(calls) == 9


def test_a_cluster_gives_the_same_table(cohort, compared, lacking):
    try:
        from distributed import LocalCluster
    except ImportError:
        lacking("Dask is not installed")
    options = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        found = compare(cohort, scheduler=cluster.scheduler_address)
    pd.testing.assert_frame_equal(
        found.table.drop(columns=TIMES), compared.table.drop(columns=TIMES)
    )


def test_features_are_made_once_for_all_classifiers(cohort, monkeypatch, tmp_path):
    monkeypatch.setenv("EOSIN_CACHE", str(tmp_path))
    real, calls = Texture.extract, []
    monkeypatch.setattr(Texture, "extract", lambda *given: calls.extend(given[1]) or real(*given))
    compare(cohort, workers=1)
    assert 72 <= len(calls) <= 72 + 3 * 6  # Each recipe also times a few images.


def test_copies_stay_in_one_fold_and_uneven_classes_weigh_the_same(cohort, tmp_path):
    files = sorted(cohort.glob("*/stroma/*.png"))[:5] + sorted(cohort.glob("*/tumour/*.png"))
    for number, file in enumerate(files):
        (tmp_path / file.parent.name).mkdir(exist_ok=True)
        for copy in "ab":
            shutil.copy(file, tmp_path / file.parent.name / f"{copy}{number}.png")
    found = compare(tmp_path)
    originals = found.predictions["path"].str.extract(r"(\d+)")[0]
    assert (found.predictions.groupby(originals)["fold"].nunique() == 1).all()
    assert found.summary["metric"] == "balanced_accuracy"
    scores = found.table["balanced_accuracy"]
    np.testing.assert_allclose(found.table["behind"][1:], scores[0] - scores[1:], atol=1e-12)


def test_a_holdout_is_ranked_without_its_test_part(cohort):
    found = compare(cohort, split="holdout", folds=None)
    assert found.table["validation"].is_monotonic_decreasing
    assert set(found.predictions["fold"]) == {"test"}
    assert found.summary["nested"]["picks"] == {"test": found.summary["best"]}


@dataclass
class Coins(Judge):
    contest: Contest
    trial = train = None

    def metrics(self, table):
        scores, groups = table[["score"]].to_numpy(), self.contest.groups[table.index]
        return {"accuracy": weighted_means(scores, np.ones(len(table)), groups)[0]}


def test_picking_the_best_of_many_coins_is_worth_a_coin(tmp_path):
    rng, rows = np.random.default_rng(0), np.arange(12)
    cohort = Cohort(tmp_path, pd.DataFrame(index=rows))
    judge = Coins(Contest(cohort, "accuracy", "patient", ("1", "2"), rows, ""))

    def toss(fold):
        return Trial(pd.DataFrame({"score": rng.integers(2, size=6)}, rows[fold::2], dtype=float))

    runs = [rank(judge, {str(n): [toss(0), toss(1)] for n in range(8)}) for _ in range(12)]
    assert np.mean([run.records[0]["metrics"]["accuracy"]["value"] for run in runs]) > 0.65
    assert abs(np.mean([run.nested["estimate"]["value"] for run in runs]) - 0.5) < 0.08


def test_the_command_goes_on_past_a_recipe_that_fails_and_trains_the_winner(cli, cohort, tmp_path):
    files = {"=a<b>": "lbp", "scaled": "morphometry", "plain": "histogram"}
    recipes = []
    for name, features in files.items():
        (tmp_path / f"{name}.toml").write_text(f'features = "{features}"')
        recipes += ["--recipe", tmp_path / f"{name}.toml"]
    out, options = tmp_path / "out", ["--folds", 2, "--by", r"/(\d)\.png", "--train"]
    said = cli(
        "compare", cohort, "-o", out, *recipes, "--set", "classifier=lda,knn", *options, status=1
    )
    assert "Failed: scaled classifier=lda" in said and "--mpp" in said

    table, summary = (
        pd.read_csv(out / "comparison.csv"),
        json.loads((out / "metrics.json").read_text()),
    )
    assert table["status"].tolist() == ["ok"] * 4 + ["failed"] * 2
    assert "'=a<b> classifier=knn" in set(table["recipe"])
    assert len(pd.read_csv(out / "pairs.csv")) == 6
    assert sum(group["images"] for group in summary["by"]["groups"].values()) == 72
    page = (out / "report.html").read_text()
    assert "=a&lt;b&gt;" in page and "=a<b>" not in page
    assert eosin.load(out / "best").head.classifier.name == table["classifier"][0]
    assert "won a comparison" in (out / "best" / "report.html").read_text()
