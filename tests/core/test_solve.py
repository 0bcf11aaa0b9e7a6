"""`solve` under `jit` and `vmap`, in float32 and in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from benchmarks.workloads import compute_lasso_gaps
from helpers import DX, DY, assert_coefs, fit_sklearn_reference, make_regression_data

from jaxreg import fit, solve
from jaxreg.penalties import L1, ElasticNet

PENALTIES_BY_L1_RATIO = {1.0: "lasso", 0.0: "ridge", 0.4: ElasticNet(0.4)}


@pytest.mark.parametrize("l1_ratio", PENALTIES_BY_L1_RATIO)
@pytest.mark.parametrize("intercept", [True, False])
def test_solve_under_jit_and_vmap_matches_scikit_learn(l1_ratio, intercept, x64):
    X, y = make_regression_data()
    weights = np.arange(60) % 4
    lambdas = np.array([1, 0.3, 0.01])
    penalty = PENALTIES_BY_L1_RATIO[l1_ratio]

    def solve_at_lambda(lam):
        return solve(X, y, lam, penalty=penalty, weights=weights, intercept=intercept, tol=1e-13)

    solution = jax.device_get(jax.jit(jax.vmap(solve_at_lambda))(lambdas))
    assert solution.converged.all()
    for index, lam in enumerate(lambdas):
        actual = np.append(solution.coef[index], solution.intercept[index])
        expected = fit_sklearn_reference(X, y, lam, l1_ratio, weights, intercept=intercept)
        np.testing.assert_allclose(actual, np.hstack(expected), atol=1e-4)


@pytest.mark.parametrize("optimizer", ["auto", "fista"])
def test_solve_under_vmap_keeps_easy_hard_and_invalid_problems_independent(optimizer, x64):
    X, y = make_regression_data()
    correlated_X = X + 5 * X[:, :1]
    invalid_X = X.copy()
    invalid_X[3, 3] = np.nan
    matrices = np.stack([X, correlated_X, invalid_X])

    def solve_with_matrix(X):
        return solve(X, y, 0.01, optimizer=optimizer, tol=1e-12)

    batched = jax.device_get(jax.jit(jax.vmap(solve_with_matrix))(matrices))
    assert batched.converged.tolist() == [True, True, False]
    for index in range(2):
        assert_coefs(batched.coef[index], solve_with_matrix(matrices[index]).coef)


def test_solve_in_float32_converges():
    X, y = make_regression_data()
    solution = solve(X, y, 0.1)
    assert solution.coef.dtype == jnp.float32
    assert solution.converged and solution.steps > 0
    coefs = np.array(solution.coef, float)[None]
    assert compute_lasso_gaps(X, y, np.array([0.1]), coefs) < 1.1e-4


def test_solve_does_not_reuse_arrays_across_dtypes():
    X, y = make_regression_data()
    solve(X, y, 0.0)  # This makes float32 copies of X and y.
    with jax.enable_x64(True):
        assert solve(X.astype(np.float32), y.astype(np.float32), 0.1).coef.dtype == jnp.float32
        coef = np.array(solve(X, y, 0.0).coef)
    expected, *_ = np.linalg.lstsq(np.c_[X, np.ones(60)], y)
    assert_coefs(coef, expected[:-1], rtol=1e-10)


@pytest.mark.parametrize("use_float64", [True, False])
def test_solve_with_integer_timestamps_keeps_precision(use_float64):
    with jax.enable_x64(use_float64):
        solution = solve(1_700_000_000_000 + np.arange(4), np.array([1, 3, 5, 7]), 0.0)
    assert_coefs(np.append(solution.coef, solution.intercept), [2, 1 - 3.4e12], rtol=1e-3)


def test_solve_with_invalid_values_does_not_converge():
    assert solve(DX, DY, 0.5).converged
    assert not solve(DX, DY, -0.5).converged
    assert not solve(DX * [1e-25, 1], DY, 0.5).converged
    assert not solve(DX, DY, 0.5, weights=[1, 1, 1, -1]).converged
    assert not solve(DX, DY, 0.5, weights=[0, 0, 0, 0]).converged


# Each case has a shape of its own, so that its first call must compile.
@pytest.mark.parametrize(("optimizer", "column_count"), [("auto", 13), ("fista", 14)])
@pytest.mark.parametrize("fit_model", [fit, solve])
def test_new_values_cause_no_compilation(fit_model, optimizer, column_count, compile_events):
    def fit_with_seed(seed):
        X, y = make_regression_data(40, column_count, seed)
        penalty = L1(1 + np.arange(column_count) * (seed + 1) / 100)
        fit_model(X, y, 1 / (seed + 1), penalty=penalty, optimizer=optimizer)

    fit_with_seed(0)
    compile_count = len(compile_events)
    for seed in range(1, 20):
        fit_with_seed(seed)
    assert compile_count > 0
    assert len(compile_events) == compile_count
