import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_curve

from eosin.report.curves import curve_points


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_curves_are_those_of_scikit_learn(decimals):
    rng = np.random.default_rng(decimals)
    truth = rng.random(200) < 0.3
    scores = (rng.normal(size=200) + truth).round(decimals)
    alarms, found, precision = curve_points(truth, scores)
    assert np.allclose([alarms, found], roc_curve(truth, scores, drop_intermediate=False)[:2])
    assert np.allclose([precision[::-1], found[::-1]], precision_recall_curve(truth, scores)[:2])
