"""The choice of strategy, and what a shortcut's result keeps."""

import logging
import pickle

import numpy as np
import pytest
from helpers import make_regression_data
from numpy.testing import assert_allclose

from jaxreg import cross_validate, fit, losses

X, Y = make_regression_data()
LAMBDAS = [1.0, 0.1]


class ScaledSquaredError(losses.Loss):
    def __init__(self, scale):
        self.scale = scale
        self.gram_form = losses.GramForm(lambda statistics: self.scale * statistics.mse)


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        (Y, {}, "GridSearch"),
        (Y, {"penalty": "ridge", "folds": "loo"}, "RidgeCrossValidation(use_leverages=True)"),
        (np.c_[Y, -Y], {"penalty": "ridge"}, "RidgeCrossValidation(use_leverages=False)"),
    ],
)
def test_select_strategy_logs_its_choice(y, options, expected, caplog):
    with caplog.at_level(logging.DEBUG, "jaxreg"):
        cross_validate(X, y, LAMBDAS, **options)
    [message] = [message for message in caplog.messages if message.startswith("strategy")]
    assert expected in message
    assert ("Ridge" in message) == ("Ridge" in expected)


def test_custom_loss_takes_no_shortcut_and_follows_its_attributes(caplog):
    loss, targets = ScaledSquaredError(0.5), np.c_[Y, -Y]
    with caplog.at_level(logging.DEBUG, "jaxreg"):
        fit(X, targets, 1.0, loss=loss, penalty="ridge")
    assert "GridSearch" in caplog.text
    assert "RidgePath" not in caplog.text
    loss.scale = 2.0
    expected = fit(X, targets, 0.25, penalty="ridge")
    assert_allclose(fit(X, targets, 1.0, loss=loss, penalty="ridge").coef, expected.coef)


def test_leave_one_out_with_lambda_metric_pickles():
    cv = cross_validate(X, Y, LAMBDAS, "loo", metric=lambda y, p, w: abs(y - p)[0], penalty="ridge")
    assert_allclose(pickle.loads(pickle.dumps(cv)).scores, cv.scores)


def test_lazy_ridge_tables_ignore_later_changes_to_lambdas():
    expected = cross_validate(X, Y, LAMBDAS, "loo", penalty="ridge")
    cv = cross_validate(X, Y, LAMBDAS, "loo", penalty="ridge")
    cv.lambdas[:] *= 30
    assert_allclose(cv.path.coefs, expected.path.coefs)
    assert_allclose(cv.scores, expected.scores)
