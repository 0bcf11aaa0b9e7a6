"""Fits with penalty factors of 0, and with bounds in the units of the data.

To share compiled code, the tall cases have 8 columns, 10 λ and two unpenalized features.
"""

from functools import partial

import convex
import jax
import numpy as np
import pytest
from helpers import DX, DY, assert_coefs, make_regression_data
from scipy.linalg import hadamard
from scipy.optimize import nnls

from jaxreg import compare, cross_validate, fit, path, solve
from jaxreg.penalties import L1, L2, ElasticNet

X, Y = make_regression_data()
DATA_BY_SHAPE = {"tall": (X, Y), "wide": make_regression_data(30, 300)}
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(Y)).astype(float)
ORTHONORMAL_X = hadamard(16)[:, 1:9].astype(float)
ORTHONORMAL_Y = 2 * ORTHONORMAL_X[:, 0]
PENALTY_CLASSES_BY_L1_RATIO = {1: L1, 0: L2, 0.4: partial(ElasticNet, 0.4)}


def make_factors_and_bounds(feature_count, seed=0):
    """Return factors with two zeros, and bounds: none, one-sided, two-sided and excluding zero."""
    rng = np.random.default_rng(seed)
    factors = rng.uniform(0.5, 2, feature_count)
    factors[[1, -2]] = 0
    lower = rng.choice([-np.inf, 0, -0.05], feature_count)
    upper = rng.choice([np.inf, 0, 0.1], feature_count)
    lower[4] = 0.02
    upper[4] = np.inf
    return factors, lower, upper


@pytest.mark.parametrize("l1_ratio", PENALTY_CLASSES_BY_L1_RATIO)
@pytest.mark.parametrize("optimizer", ["auto", "fista"])
def test_feature_with_zero_factor_is_not_shrunk(l1_ratio, optimizer):
    penalty = PENALTY_CLASSES_BY_L1_RATIO[l1_ratio]([0, 1, 1, 1, 1, 1, 1, 0])
    lambdas = np.geomspace(3, 1, 10)
    result = path(
        ORTHONORMAL_X, ORTHONORMAL_Y, lambdas, penalty=penalty, optimizer=optimizer, tol=1e-12
    )
    model = result[0]
    assert model.converged
    assert model.certificate == "optimality residual"
    assert_coefs(model.coef, [2, 0, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize("shape", DATA_BY_SHAPE)
@pytest.mark.parametrize("l1_ratio", PENALTY_CLASSES_BY_L1_RATIO)
@pytest.mark.parametrize("is_bounded", [False, True], ids=["unbounded", "bounded"])
def test_path_with_factors_matches_cvxpy(shape, l1_ratio, is_bounded):
    X, y = DATA_BY_SHAPE[shape]
    factors, lower, upper = make_factors_and_bounds(X.shape[1])
    bound_options = {}
    if is_bounded:
        bound_options = {"lower": lower, "upper": upper}
        factors[-2] = 1  # With this zero too, the optimizer loop is needed, and is slow to compile.
    result = path(X, y, 10, penalty=PENALTY_CLASSES_BY_L1_RATIO[l1_ratio](factors, **bound_options))
    convex.assert_path_is_optimal(
        result,
        [1, 5, 9],
        X,
        y,
        penalty=convex.make_elastic_net_penalty(l1_ratio, factors),
        bounds=(lower, upper) if is_bounded else None,
    )
    if not is_bounded and l1_ratio in (0, 1):
        assert not result.steps.any()


@pytest.mark.parametrize("seed", range(4))
def test_bounded_path_attains_bounds_exactly_and_gap_bounds_suboptimality(seed):
    _, lower, upper = make_factors_and_bounds(8, seed)
    options = {"penalty": L1(lower=lower, upper=upper), "weights": WEIGHTS}
    exact = path(X, Y, 10, **options)
    assert not exact.steps.any()
    assert exact.certificates[0] == "duality gap"
    is_on_bound = (exact.coefs == lower) | (exact.coefs == upper)
    assert is_on_bound[exact.coefs != 0].any()

    approximate = path(X, Y, exact.lambdas, **options, optimizer="ista", tol=1e-2)
    for model in exact[7], approximate[7]:
        suboptimality = convex.compute_suboptimality(
            model, X, Y, bounds=(lower, upper), weights=WEIGHTS
        )
        assert suboptimality <= 1.1 * model.gap + 1e-7


@pytest.mark.parametrize(
    ("penalty", "first_penalized_index"), [(L1([0, 0, 1, 1, 1, 1, 1, 1]), 2), (L1(upper=0), 0)]
)
def test_automatic_grid_starts_where_first_penalized_feature_enters(penalty, first_penalized_index):
    lambda_max = path(X, Y, 10, penalty=penalty).lambdas[0]
    result = path(X, Y, lambda_max * 0.999 ** np.arange(10), penalty=penalty)
    penalized_coefs = result.coefs[:2, first_penalized_index:]
    assert np.count_nonzero(penalized_coefs, axis=1).tolist() == [0, 1]


def test_cross_validate_applies_bounds_in_original_units_in_each_fold():
    penalty = L1(lower=-0.1, upper=0.3)
    labels = np.arange(60) % 3
    lambdas = np.geomspace(1, 0.01, 10)
    result = cross_validate(X, Y, lambdas, labels, penalty=penalty)
    assert result.fold_coefs.min() == -0.1
    assert result.fold_coefs.max() == 0.3
    expected = path(X[labels != 1], Y[labels != 1], lambdas, penalty=penalty)
    assert_coefs(result.fold_coefs[1], expected.coefs)


def test_lower_bound_at_zero_lambda_gives_nonnegative_least_squares():
    model = fit(X, Y, 0, penalty=L1(lower=0), tol=1e-10)
    expected, _ = nnls(X - X.mean(axis=0), Y - Y.mean())
    assert_coefs(model.coef, expected)


def test_constant_column_stays_on_its_bound():
    design = ORTHONORMAL_X.copy()
    design[:, 1] = 5
    penalty = L1(lower=[0, 1, 0, 0, 0, 0, 0, 0], upper=np.full(8, np.inf))
    model = path(design, ORTHONORMAL_Y, np.geomspace(0.5, 0.1, 10), penalty=penalty)[0]
    assert_coefs(model.coef, [1.5, 1, 0, 0, 0, 0, 0, 0])
    assert_coefs(model.intercept, -5)


def test_collinear_unpenalized_columns_and_tiny_factor_match_cvxpy():
    design = np.column_stack([X[:, :7], 2 * X[:, 0]])
    factors = np.array([0, 1e-12, 1, 1, 1, 1, 1, 0])
    result = path(design, Y, np.geomspace(0.3, 0.1, 10), penalty=L1(factors))
    penalty = convex.make_elastic_net_penalty(1, factors)
    convex.assert_path_is_optimal(result, [0], design, Y, penalty=penalty)


def test_solve_is_differentiable_with_respect_to_bound(x64):
    @jax.jit
    @jax.value_and_grad
    def compute_coef_and_derivative(upper):
        return solve(DX * 3, DY, 0.5, penalty=L1(upper=upper)).coef[0]

    assert compute_coef_and_derivative(0.25) == (0.25, 1)
    assert compute_coef_and_derivative(2.0) == (pytest.approx(0.5), 0)


INVALID_CALLS = {
    "upper at entry 1: lower is 2.0, and upper is 1.0": lambda: L1(lower=[0, 2], upper=1),
    "entry 1 of upper is nan": lambda: L2(upper=[1, np.nan]),
    "lower is inf": lambda: ElasticNet(lower=np.inf),
    "lower has 2 entries, but upper has 3": lambda: L1(lower=[0, 0], upper=[1, 1, 1]),
    "upper has 2 entries, but X has 8 columns": lambda: fit(X, Y, 1, penalty=L1(upper=[1, 1])),
    "bounds cannot go with degree": lambda: fit(X, Y, 1, penalty=L1(lower=0), degree=2),
    "sees only gradients": lambda: fit(X, Y, 1, penalty=L2(lower=0), optimizer="adam"),
    "cannot enforce": lambda: compare(X, Y, ["gd"], 1.0, penalty=L2(lower=0)),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_bounds_raise_before_compiling(message, compile_events):
    with pytest.raises(ValueError, match=message):
        INVALID_CALLS[message]()
    assert not compile_events
