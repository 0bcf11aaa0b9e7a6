"""The exact lasso path, and the float32 bound on gradients outside a working set."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg._core.config import SolverConfig
from jaxreg._core.gradient_bound import make_gradient_upper_bound
from jaxreg._core.solve import build_design_problem


def compute_lasso_gaps(X, y, result):
    """Return the duality gap at each λ, divided by the intercept-only objective."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = y - y.mean()
    coefs = result.coefs * X.std(axis=0)
    residuals = y - coefs @ Z.T
    primal = (residuals**2).mean(axis=1) / 2 + result.lambdas * np.abs(coefs).sum(axis=1)
    max_correlations = np.abs(residuals @ Z).max(axis=1) / len(y)
    dual_points = residuals * np.minimum(result.lambdas / max_correlations, 1)[:, None]
    dual = (dual_points * (y - dual_points / 2)).mean(axis=1)
    return (primal - dual) / (y.var() / 2)


def test_path_on_collinear_columns_satisfies_kkt_conditions_precisely():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 24)).cumsum(axis=1).cumsum(axis=1)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        y = X[:, :3].sum(axis=1) + 0.3 * rng.normal(size=100)
        lambda_max = np.abs(X.T @ y).max() / 100
        result = jaxreg.path(X, y, lambda_max * np.geomspace(1, 1e-6, 20))
        coef = result.coefs[-1]
        correlations = (y - y.mean() - X @ coef) @ X / 100
        violations = np.abs(correlations - result.lambdas[-1] * np.sign(coef))
        assert np.count_nonzero(coef) > 12
        assert not result.steps.any()
        assert violations[coef != 0].max() < 1e-12 * lambda_max


@pytest.mark.parametrize("feature_count", [400, 4000], ids=["all_columns", "working_sets"])
def test_path_on_wide_data_needs_no_optimizer_step(feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, feature_count)) * rng.lognormal(size=feature_count) + 100
    X[:, -50:] = X[:, :50] * (1 + 1e-9 * rng.normal(size=(40, 50)))  # duplicates in float32
    y = X[:, :5].sum(axis=1) + rng.normal(size=40)
    result = jaxreg.path(X, y, 30)
    assert compute_lasso_gaps(X, y, result).max() < 1e-6
    assert np.count_nonzero(result.coefs[-1]) > 20
    assert not result.steps.any()


@jax.jit
def compute_bound_and_gradient(X, weights, slopes):
    config = SolverConfig.from_options({}, X.shape[1], float)
    problem, _ = build_design_problem(X, X[:, 1], weights, config)
    return jnp.abs(make_gradient_upper_bound(problem)(slopes)), jnp.abs(problem.rmatvec(slopes))


@pytest.mark.parametrize("slope_scale", [1, 1e9], ids=["float32", "too_large_for_float32"])
def test_gradient_upper_bound_is_valid_and_tight(slope_scale, x64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 3000))
    weights = rng.uniform(size=50)
    weights[0] = 0
    X[0] = 1e90  # beyond the range of float32
    slopes = slope_scale * rng.normal(size=(4, 50)) * weights / weights.sum()
    bound, gradient = compute_bound_and_gradient(X, weights, slopes)
    excess = np.asarray(bound) - np.asarray(gradient)
    assert 0 <= excess.min() <= excess.max() < 1e-4
