"""The elastic net's warm start converges alone, and the optimizer loop recovers if it fails."""

import numpy as np
import pytest
from helpers import fit_sklearn_reference, make_regression_data

from jaxreg import path
from jaxreg._core.warm_starts import douglas_rachford
from jaxreg.penalties import ElasticNet

TALL_SHAPE = (90, 30)
WIDE_SHAPE = (24, 260)
LAMBDAS = np.geomspace(4, 0.02, 30)  # more than one block


def make_collinear_data(row_count, feature_count):
    """Return rows that are smooth curves, so that one eigenvalue is nearly ``feature_count``."""
    rng = np.random.default_rng(0)
    common = 30 * rng.normal(size=(row_count, 1))
    X = common + rng.normal(size=(row_count, feature_count)).cumsum(axis=1)
    y = (X[:, 3] - X[:, feature_count // 2] + rng.normal(size=row_count)) / 2
    return X, y


def compute_fenchel_gaps(X, y, result, l1_ratio, factors=1, lower=-1e99, upper=1e99):
    """Return the Fenchel gap at each λ, divided by the intercept-only objective."""
    std = X.std(axis=0)
    strengths = result.lambdas[:, None] * factors
    lasso = l1_ratio * strengths
    ridge = (1 - l1_ratio) * strengths
    residuals = y[:, None] - result.predict(X)
    correlations = residuals.T @ (X - X.mean(axis=0)) / (len(y) * np.maximum(std, 1e-9))

    def compute_linearized_terms(coefs):
        return lasso * np.abs(coefs) + ridge * coefs**2 / 2 - correlations * coefs

    minimizers = (correlations - np.clip(correlations, -lasso, lasso)) / ridge
    minimizers = np.clip(minimizers, lower * std, upper * std)
    gaps = compute_linearized_terms(result.coefs * std) - compute_linearized_terms(minimizers)
    return gaps.sum(axis=1) / (y.var() / 2)


@pytest.mark.parametrize("make_data", [make_regression_data, make_collinear_data])
@pytest.mark.parametrize(
    ("shape", "l1_ratio", "y_scale"),
    [
        (TALL_SHAPE, 0.1, 1),
        (TALL_SHAPE, 0.5, 1e3),
        (TALL_SHAPE, 0.5, 1e-3),
        (WIDE_SHAPE, 0.9, 1),
        (WIDE_SHAPE, 0.95, 1),
    ],
)
def test_warm_start_converges_without_optimizer_steps(shape, make_data, l1_ratio, y_scale):
    X, y = make_data(*shape)
    X[:, 5] = 7.0
    X[:, 6] = X[:, 0]
    result = path(X, y * y_scale, LAMBDAS * y_scale, penalty=ElasticNet(l1_ratio))
    assert not result.steps.any()
    assert compute_fenchel_gaps(X, y * y_scale, result, l1_ratio).max() <= 1e-6
    assert result.coefs[-1].any()
    assert not result.coefs[:, 5].any()


@pytest.mark.parametrize("shape", [TALL_SHAPE, WIDE_SHAPE], ids=["tall", "wide"])
def test_float32_factorization_does_not_limit_precision(shape):
    X, y = make_regression_data(*shape)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    result = path(X, y, LAMBDAS, penalty=ElasticNet(0.5), weights=weights, tol=1e-12)
    expected, _ = fit_sklearn_reference(X, y, LAMBDAS[20], 0.5, weights)
    assert not result.steps.any()
    np.testing.assert_allclose(result.coefs[20], expected, atol=1e-5)


def test_partial_factorization_uses_factors_and_bounds_of_its_columns():
    X, y = make_regression_data(200, douglas_rachford.PARTIAL_FACTOR_MIN_FEATURES)
    factors = np.random.default_rng(1).uniform(0.5, 2, X.shape[1])
    result = path(X, y, LAMBDAS, penalty=ElasticNet(0.5, factors, lower=-0.05, upper=factors))
    assert not result.steps.any()
    assert (result.coefs == -0.05).any()
    gaps = compute_fenchel_gaps(X, y, result, 0.5, factors, lower=-0.05, upper=factors)
    assert gaps.max() <= 1e-6


def test_optimizer_loop_converges_when_warm_start_fails(monkeypatch):
    monkeypatch.setattr(douglas_rachford, "RELAXATION_FACTOR", np.nan)
    X, y = make_regression_data(40, 7)
    # No other test has this shape and `max_steps`, so none reuses the patched program.
    result = path(X, y, LAMBDAS, penalty=ElasticNet(0.5), max_steps=9990)
    assert result.steps.any()
    assert compute_fenchel_gaps(X, y, result, 0.5).max() <= 1e-6
