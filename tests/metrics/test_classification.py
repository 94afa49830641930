import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from eosin.core.prediction import Prediction
from eosin.metrics.classes import guess_disease, guess_order, guess_positive
from eosin.metrics.classification import score_classes


def prediction_of(labels, probabilities):
    names = np.array(list("abcdefg"[: np.shape(probabilities)[1]]))
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in names])
    table = table.assign(label=names[labels], predicted=names[np.argmax(probabilities, axis=1)])
    return Prediction(tuple(names.tolist()), table)


def values(scores):
    return {name: estimate["value"] for name, estimate in scores["metrics"].items()}


def test_two_classes_worked_by_hand():
    positive = np.array([0.95, 0.85, 0.35, 0.65, 0.25, 0.15, 0.15, 0.05])
    prediction = prediction_of([1, 1, 1, 0, 0, 0, 0, 0], np.column_stack([1 - positive, positive]))
    scores = score_classes(prediction, list("pppqqqqr"), positive="b")
    assert scores["confusion"] == [[4, 1], [1, 2]]
    expected = {
        "accuracy": 6 / 8,
        "error_rate": 2 / 8,
        "sensitivity": 2 / 3,
        "specificity": 4 / 5,
        "false_positive_rate": 1 / 5,
        "precision": 2 / 3,
        "balanced_accuracy": (2 / 3 + 4 / 5) / 2,
        "mcc": 7 / 15,
        "roc_auc": 14 / 15,
        "patient_recognition_rate": (2 / 3 + 3 / 4 + 1) / 3,
        # Bins of confidence: 0.6s (two wrong at 0.65), 0.7s, 0.8s and 0.9s (all right).
        "calibration_error": (2 * 0.65 + 0.25 + 3 * 0.15 + 2 * 0.05) / 8,
    }
    assert {name: values(scores)[name] for name in expected} == pytest.approx(expected)


@given(st.integers(0, 10_000), st.integers(3, 6), st.booleans())
def test_metrics_agree_with_scikit_learn(seed, classes, has_ties):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(40) % classes)
    odds = rng.integers(1, 4, (40, classes)) if has_ties else rng.random((40, classes))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    prediction = prediction_of(labels, probabilities)
    said, truth = prediction.predicted, np.eye(classes)[labels]
    ours = values(score_classes(prediction, np.zeros(40), order=prediction.classes))
    expected = {
        "accuracy": reference.accuracy_score(labels, said),
        "balanced_accuracy": reference.balanced_accuracy_score(labels, said),
        "precision": reference.precision_score(labels, said, average="macro", zero_division=0),
        "f1": reference.f1_score(labels, said, average="macro"),
        "mcc": reference.matthews_corrcoef(labels, said),
        "kappa": reference.cohen_kappa_score(labels, said),
        "weighted_kappa": reference.cohen_kappa_score(labels, said, weights="quadratic"),
        "roc_auc": reference.roc_auc_score(truth, probabilities),
        "pr_auc": reference.average_precision_score(truth, probabilities),
        "brier": reference.brier_score_loss(labels, probabilities),
    }
    if not has_ties:
        expected["top_2_accuracy"] = reference.top_k_accuracy_score(labels, probabilities)
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_repeating_every_image_leaves_the_intervals_as_they_are():
    rng = np.random.default_rng(0)
    labels, patients = np.arange(120) % 3, np.arange(120) // 10
    probabilities = rng.dirichlet(np.ones(3), 120)
    once = score_classes(prediction_of(labels, probabilities), patients)["metrics"]
    rows = np.tile(np.arange(120), 10)
    often = score_classes(prediction_of(labels[rows], probabilities[rows]), patients[rows])
    for name, estimate in once.items():
        assert often["metrics"][name] == pytest.approx(estimate), name


def test_intervals_cover_the_truth_when_patients_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        right = rng.random(240) < rng.beta(8, 2, 12).repeat(20)
        prediction = prediction_of(np.zeros(240, int), np.column_stack([right, ~right]) * 1.0)
        estimate = score_classes(prediction, np.arange(240) // 20)["metrics"]["accuracy"]
        covered.append(estimate["low"] <= 0.8 <= estimate["high"])
    assert np.mean(covered) >= 0.88


def test_a_perfect_score_on_few_patients_is_not_certain():
    labels = np.arange(20) % 2
    scores = score_classes(prediction_of(labels, np.eye(2)[labels]), np.arange(20) // 4)
    assert scores["metrics"]["accuracy"]["low"] == pytest.approx(0.025 ** (1 / 5))


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (("0", "1"), "1"),
        (("malignant", "normal"), "malignant"),
        (("Tumor", "non-tumor"), "Tumor"),
        (("annotation", "other"), "annotation"),
        (("colon_aca", "colon_n"), "colon_aca"),
    ],
)
def test_the_positive_class_is_the_disease(classes, positive):
    assert guess_positive(classes) == positive


def test_adipose_is_no_disease():
    assert guess_disease(("01_TUMOR", "07_ADIPOSE", "02_STROMA")) == "01_TUMOR"


def test_grades_are_ordered():
    assert guess_order(("grade II", "grade III", "grade I")) == ("grade I", "grade II", "grade III")
    assert guess_order(("stroma", "tumour", "fat")) == ()


def test_patients_who_score_alike_still_leave_doubt():
    right = np.arange(36) % 9 > 0
    prediction = prediction_of(np.zeros(36, int), np.column_stack([right, ~right]) * 1.0)
    estimate = score_classes(prediction, np.arange(36) // 9)["metrics"]["accuracy"]
    assert estimate["low"] < 0.5 < estimate["value"] < estimate["high"]


def test_with_four_patients_the_interval_is_students():
    right = np.concatenate([np.arange(20) < hits for hits in (9, 12, 14, 15)])
    prediction = prediction_of(np.zeros(80, int), np.column_stack([right, ~right]) * 1.0)
    estimate = score_classes(prediction, np.arange(80) // 20)["metrics"]["accuracy"]
    assert (estimate["low"], estimate["high"]) == pytest.approx((0.415, 0.835), abs=0.015)


def test_a_patient_is_judged_by_the_models_own_threshold():
    prediction = prediction_of([0, 0, 0], [[0.7, 0.3], [0.6, 0.4], [0.9, 0.1]])
    table = prediction.table.assign(patient=list("ppq"), status="ok")
    assert list(Prediction(("a", "b"), table).by_patient().table["predicted"]) == ["a", "a"]
    assert list(Prediction(("a", "b"), table).by_patient("b", 0.2).table["predicted"]) == ["b", "a"]


def test_with_one_true_class_there_is_no_specificity():
    scores = values(score_classes(prediction_of([0] * 6, np.eye(3)[[0] * 6]), np.arange(6)))
    assert [scores[name] for name in ("specificity", "pr_auc", "roc_auc", "mcc")] == [None] * 4


def test_one_error_does_not_narrow_the_interval_of_three_patients():
    prediction = prediction_of([0] * 300, np.eye(2)[[1] + [0] * 299])
    assert score_classes(prediction, np.arange(300) % 3)["metrics"]["accuracy"]["low"] < 0.3


@pytest.mark.parametrize(
    "order",
    [
        ("3+3", "3+4", "4+3", "3+5", "4+4", "5+5"),
        ("3+3", "4+3", "3+5"),
        ("Gleason 6 (3+3)", "Gleason 7 (3 + 4)", "Gleason 10 (5+5)"),
        ("negative", "3+4=7", "4+3=7"),
        ("6", "3+4", "7", "4+3", "GS 10"),
    ],
)
def test_gleason_scores_go_by_their_sum_and_then_the_primary_pattern(order):
    assert guess_order(sorted(order)) == guess_order(order[::-1]) == order
    assert guess_order([*order, "stroma"]) == ()
