"""Paired tests between methods, and differences between classes."""

import numpy as np
import pytest
from scipy import stats

from eosin.metrics.differences import class_differences
from eosin.metrics.paired import paired_tests, weighted_means


def by_patient(scores, times=1):
    groups = np.repeat(np.arange(len(scores)), times)
    return paired_tests(scores[groups], np.ones(len(groups)), groups)


def test_two_methods_get_scipys_exact_test_and_interval():
    scores = np.random.default_rng(0).random((9, 2)) * [1, 0.7]
    (found,) = by_patient(scores).itertuples()
    exact = stats.permutation_test(
        tuple(scores.T), lambda a, b: (a - b).mean(), permutation_type="samples"
    )
    assert found.p == found.p_adjusted == pytest.approx(exact.pvalue)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(*scores.T).confidence_interval()
    )


def test_more_images_of_the_same_patients_are_no_more_evidence():
    scores = np.random.default_rng(1).random((7, 3))
    np.testing.assert_allclose(by_patient(scores, 50), by_patient(scores), atol=1e-9)


def test_equal_methods_do_not_differ_and_a_better_one_does():
    poor = np.random.default_rng(0).random(40) / 2
    found = by_patient(np.column_stack([poor + 0.2, poor, poor]))
    assert found["p_adjusted"].tolist() == [2**-13, 2**-13, 1]
    assert found["difference"].tolist() == pytest.approx([0.2, 0.2, 0])


def test_among_many_equal_methods_a_false_finding_is_rare():
    rng = np.random.default_rng(0)
    runs = [by_patient(rng.random((10, 1)) / 2 + rng.random((10, 8)) / 2) for _ in range(200)]
    assert np.mean([run["p"].min() <= 0.05 for run in runs]) > 0.3
    assert 0.01 < np.mean([run["p_adjusted"].min() <= 0.05 for run in runs]) < 0.09
    assert all((run["p_adjusted"] >= run["p"]).all() for run in runs)


def test_one_patient_gives_a_mean_and_no_evidence():
    scores, weights, groups = np.array([[1.0, 0], [0, 0]]), np.array([3.0, 1]), np.zeros(2, int)
    (found,) = paired_tests(scores, weights, groups).itertuples()
    assert (found.difference, found.p_adjusted) == (0.75, 1) and np.isnan(found.low)
    assert weighted_means(scores, weights, groups)[0] == {"value": 0.75, "low": None, "high": None}


def test_a_difference_names_its_class_and_direction():
    labels, groups = np.arange(90) % 3, np.arange(90) // 3
    values = np.random.default_rng(0).normal(size=(90, 4))
    values[labels == 2, 0] -= 20
    values[labels == 1, 1] += 20
    values[:9, 1], values[:, 2], values[:, 3] = np.nan, 5, np.nan
    found = class_differences(values, labels, groups)
    assert found[["label", "auc"]][:2].to_numpy().tolist() == [[2, 0], [1, 1]]
    assert found["median"][1] == pytest.approx(np.nanmedian(values[labels == 1, 1]))
    assert (found["q"][:2] < 1e-6).all() and (found["q"][2:] == 1).all()


def test_quirks_of_a_few_patients_are_not_differences_between_classes():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 50)
    values = rng.normal(size=(12, 200))[groups] + 0.1 * rng.normal(size=(600, 200))
    assert class_differences(values, groups % 2, groups)["q"].min() > 0.05
    assert class_differences(values, groups % 2, np.arange(600))["q"].min() < 1e-6


def test_two_classes_get_scipys_mann_whitney_test():
    labels = np.arange(25) % 2
    values = np.random.default_rng(0).normal(size=25) + labels
    (found,) = class_differences(values[:, None], labels, np.arange(25)).itertuples()
    expected = stats.mannwhitneyu(values[1::2], values[::2], method="asymptotic")
    assert (found.auc * 12 * 13, found.q) == pytest.approx(tuple(expected))


def test_a_wide_lead_is_found_among_many_pairs_and_uneven_patients():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(16), [18, 23, 16, 16, 20, 13, 3, 3, 1, 20, 16, 8, 4, 2, 1, 1])
    scores = rng.random((len(groups), 12)) < [0.99, *[0.5] * 11]
    found = paired_tests(scores.astype(float), np.ones(len(groups)), groups)
    assert ((found["p_adjusted"] <= 0.05) == (found["first"] == 0)).all()
