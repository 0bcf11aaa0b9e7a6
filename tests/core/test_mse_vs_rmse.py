"""The identity ∇RMSE = ∇MSE / (2·RMSE), and its consequences for optimizers."""

from pathlib import Path

import numpy as np
import optax
import pytest
from helpers import assert_coefs, fit_sklearn_reference, make_regression_data

from jaxreg import compare, fit, metrics, optim


@pytest.fixture(params=["simulated", "prostate"])
def data(request):
    """Standardized data. Both sets have 97 rows and 8 columns, so they share compiled code."""
    if request.param == "simulated":
        X, y = make_regression_data(97, 8)
    else:
        file = Path(request.getfixturevalue("data_directory"), "prostate.csv")
        table = np.loadtxt(file, delimiter=",", skiprows=1)
        X, y = table[:, :8], table[:, 8]
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def compute_iterates(data, loss, factory, learning_rates):
    """Return the coefficients, with shape (learning rates, steps + 1, p)."""
    X, y = data
    optimizers = {"optimizer": factory}
    result = compare(
        X, y, optimizers, None, learning_rates, 300, loss=loss, penalty=None, iterates=True
    )
    return result["optimizer"].coefs[:, 0, 0]


def make_momentum(learning_rate):
    return optax.sgd(learning_rate, momentum=0.9)


def rescale_updates(factory):
    return lambda learning_rate: optax.chain(factory(learning_rate), optim.scale_by_value())


def rescale_gradients(factory):
    return lambda learning_rate: optax.chain(optim.scale_by_value(), factory(learning_rate))


# Each new function object would be compiled again, so these are built once.
FACTORIES = [optax.sgd, make_momentum, optax.adam]
WITH_RESCALED_UPDATES = {factory: rescale_updates(factory) for factory in FACTORIES}
WITH_RESCALED_GRADIENTS = {factory: rescale_gradients(factory) for factory in FACTORIES}


def test_gradient_descent_on_rmse_matches_mse_only_with_varying_learning_rate(data):
    mse_iterates = compute_iterates(data, "mse", optax.sgd, [0.05])
    rescaled_iterates = compute_iterates(data, "rmse", WITH_RESCALED_UPDATES[optax.sgd], [0.05])
    assert np.abs(rescaled_iterates - mse_iterates).max() < 1e-12
    constant_rate_iterates = compute_iterates(data, "rmse", optax.sgd, np.geomspace(0.01, 1, 200))
    assert np.abs(constant_rate_iterates - mse_iterates).max(axis=(1, 2)).min() > 1e-3


@pytest.mark.parametrize("factory", [make_momentum, optax.adam])
def test_stateful_optimizer_on_rmse_matches_mse_only_with_rescaled_gradients(data, factory):
    mse_iterates = compute_iterates(data, "mse", factory, [0.01])
    by_gradients = compute_iterates(data, "rmse", WITH_RESCALED_GRADIENTS[factory], [0.01])
    by_updates = compute_iterates(data, "rmse", WITH_RESCALED_UPDATES[factory], [0.01])
    assert np.abs(by_gradients - mse_iterates).max() < 1e-12
    assert np.abs(by_updates - mse_iterates).max() > 1e-3


def test_adam_on_rmse_matches_mse_only_in_first_step(data):
    [mse_iterates] = compute_iterates(data, "mse", optax.adam, [0.01])
    [rmse_iterates] = compute_iterates(data, "rmse", optax.adam, [0.01])
    assert_coefs(rmse_iterates[1], mse_iterates[1], rtol=1e-6)
    assert np.abs(rmse_iterates - mse_iterates).max() > 1e-3


@pytest.mark.parametrize(("threshold_multiple", "should_converge"), [(0.9, False), (1.1, True)])
def test_gradient_descent_on_rmse_converges_only_if_minimum_exceeds_threshold(
    data, threshold_multiple, should_converge
):
    """The threshold is learning_rate · L / 2, where L is the largest eigenvalue of X'X / n."""
    X, y = data
    learning_rate = 0.1
    threshold = learning_rate * np.linalg.eigvalsh(X.T @ X / len(y))[-1] / 2
    least_squares = fit(X, y, penalty=None)
    residuals = y - least_squares.predict(X)
    rescaled_y = y - residuals + residuals / residuals.std() * threshold_multiple * threshold
    [mse_iterates] = compute_iterates((X, rescaled_y), "mse", optax.sgd, [learning_rate])
    [rmse_iterates] = compute_iterates((X, rescaled_y), "rmse", optax.sgd, [learning_rate])
    assert np.abs(mse_iterates[-1] - least_squares.coef).max() < 1e-4
    last_step_size = np.abs(rmse_iterates[-1] - rmse_iterates[-2]).max()
    assert (last_step_size < 1e-6) == should_converge


@pytest.mark.parametrize(("loss", "rate_factor"), [("mse", 1), ("rmse", 1000)])
def test_rescaling_y_requires_new_learning_rate_only_for_rmse(data, loss, rate_factor):
    X, y = data
    scaled_iterates = compute_iterates((X, 1000 * y), loss, optax.sgd, [0.05 * rate_factor])
    expected = compute_iterates(data, loss, optax.sgd, [0.05])
    np.testing.assert_allclose(scaled_iterates / 1000, expected, atol=1e-12)


def test_rmse_with_lasso_is_scale_equivariant_square_root_lasso(data):
    X, y = data
    model = fit(X, y, 0.1, loss="rmse")
    assert model.certificate == "duality gap"
    assert 0 < np.count_nonzero(model.coef) < 8
    expected_coef, _ = fit_sklearn_reference(X, y, 0.1 * metrics.rmse(y, model.predict(X)))
    assert_coefs(model.coef, expected_coef)
    assert_coefs(fit(X, 1000 * y, 0.1, loss="rmse").coef, 1000 * model.coef)
    assert not np.allclose(fit(X, y, 0.1, loss="mse").coef, model.coef, atol=1e-3)
