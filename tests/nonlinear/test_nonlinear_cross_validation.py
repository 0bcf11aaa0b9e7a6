"""`nonlinear.cross_validate`, against that of the linear models."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

import jaxreg
from jaxreg import nonlinear

# A curve compiles once for each row count, so every training set here has 20 rows.
X = np.random.default_rng(0).uniform(1, 3, (30, 2))
NOISE = 0.05 * np.random.default_rng(1).normal(size=30)
TIMES = np.arange(30.0)
LOGISTIC_Y = 9 / (1 + np.exp(0.3 * (20 - TIMES))) + NOISE


def evaluate_plane(params, x):
    return params[0] + x @ params[1:]


@pytest.mark.parametrize(
    "options",
    [
        {"folds": 3, "seed": 4, "weights": 1 + np.arange(30) % 4},
        {"folds": 3, "groups": np.arange(30) // 2, "metric": "r2"},
        {"folds": [(np.r_[:10, :10], np.r_[10:30]), (np.r_[10:30], np.r_[:10])], "metric": "mae"},
        {"folds": TimeSeriesSplit(2, max_train_size=20, test_size=5)},
    ],
    ids=["weights", "groups", "index_pairs", "splitter"],
)
def test_cross_validate_linear_curve_matches_linear_cross_validation(options):
    frame = pd.DataFrame(X)
    y = X[:, 0] / X[:, 1]
    fit_plane = partial(nonlinear.fit_curve, evaluate_plane)
    result = nonlinear.cross_validate(fit_plane, frame, y, start=np.zeros(3), **options)
    expected = jaxreg.cross_validate(X, y, [0.0], **options)
    assert_allclose(result.scores, expected.scores[:, 0], rtol=1e-6)
    assert (result.mean, result.se) == pytest.approx((expected.mean[0], expected.se[0]))
    assert jaxreg.evaluate(result, frame, y) == pytest.approx(jaxreg.evaluate(expected, X, y))


def test_cross_validate_with_unconverged_fold_warns():
    early_rows = np.arange(30) % 10  # they end before the midpoint
    folds = [(early_rows, np.arange(10, 30))]
    with pytest.warns(jaxreg.ConvergenceWarning, match="1 of 1 folds"):
        result = nonlinear.cross_validate(nonlinear.logistic_growth, TIMES, LOGISTIC_Y, folds)
    assert result.model.converged
    assert "NOT converged" in repr(result)


def test_cross_validate_with_failing_fold_raises_with_fold_index():
    fit_exponential = nonlinear.exponential_growth
    with pytest.raises(ValueError, match="in fold 0: too few points"):
        nonlinear.cross_validate(fit_exponential, TIMES, LOGISTIC_Y, folds=[([0, 1], [2])])
