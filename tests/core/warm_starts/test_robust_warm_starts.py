"""Fits with Huber's loss, the mean absolute error and the quantile loss.

To share compiled code, most cases are paths of 5 λ on 60 × 8 data.
"""

import convex
import cvxpy as cp
import jax
import numpy as np
import pytest
from helpers import assert_coefs, make_regression_data
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import mean_pinball_loss

from jaxreg import compare, cross_validate, fit, losses, path, solve
from jaxreg.penalties import L1, ElasticNet, GroupLasso

X, Y = make_regression_data()
Y[::15] += 30  # outliers
WEIGHTS = np.random.default_rng(0).integers(0, 4, 60).astype(float)
FACTORS = np.array([0, 1, 2, 1, 1, 1, 0.5, 1])
GROUP_LABELS = np.arange(8) // 2
LAMBDAS = np.geomspace(0.2, 0.01, 5)

# Each value is a pair: the argument for jaxreg, and that for CVXPY.
LOSSES = {
    "huber": (losses.huber(1.2), convex.make_huber_loss(1.2)),
    "mae": ("mae", cp.abs),
    "quantile": (losses.quantile(0.8), convex.make_quantile_loss(0.8)),
}
RAW_OPTIONS = {"intercept": False, "standardize": False}
MODEL_OPTIONS = {
    "lasso": ({}, {}),
    "weighted": ({"weights": WEIGHTS}, {"weights": WEIGHTS}),
    "raw": (RAW_OPTIONS, RAW_OPTIONS),
    "elastic_net": (
        {"penalty": ElasticNet(0.3, FACTORS)},
        {"penalty": convex.make_elastic_net_penalty(0.3, FACTORS)},
    ),
    "bounded": ({"penalty": L1(lower=0, upper=0.5)}, {"bounds": (0, 0.5)}),
    "group": (
        {"penalty": GroupLasso(GROUP_LABELS)},
        {"penalty": convex.make_group_penalty(GROUP_LABELS, [2**0.5] * 4)},
    ),
}
# 60 times this level is not an integer, so the minimizer is unique.
QUANTILE_LOSS = losses.quantile(0.83)


@pytest.mark.parametrize(
    ("loss_name", "model_name"),
    [
        ("mae", "lasso"),
        *(("huber", model_name) for model_name in MODEL_OPTIONS),
        *(("quantile", model_name) for model_name in MODEL_OPTIONS),
    ],
)
def test_path_matches_cvxpy(loss_name, model_name):
    loss, reference_loss = LOSSES[loss_name]
    options, reference_options = MODEL_OPTIONS[model_name]
    result = path(X, Y, 5, loss=loss, **options)
    convex.assert_path_is_optimal(result, [1, 4], X, Y, loss=reference_loss, **reference_options)
    assert not result.coefs[0, 1:].any()
    assert 0 < np.count_nonzero(result.coefs[1]) < 8


@pytest.mark.parametrize(("loss_name", "optimizer"), [("huber", "fista"), ("mae", "primal_dual")])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_fit_without_warm_start_has_gap_that_bounds_suboptimality(loss_name, optimizer, tol):
    loss, reference_loss = LOSSES[loss_name]
    model = fit(X, Y, 0.05, loss=loss, optimizer=optimizer, tol=tol)
    assert model.steps > 0
    assert model.certificate == "duality gap"
    assert convex.compute_suboptimality(model, X, Y, reference_loss) <= model.gap + 1e-8


@pytest.mark.parametrize("loss_name", ["huber", "mae"])
def test_path_on_wide_data_matches_cvxpy(loss_name):
    loss, reference_loss = LOSSES[loss_name]
    X, y = make_regression_data(30, 400)
    convex.assert_path_is_optimal(path(X, y, 5, loss=loss), [1, 4], X, y, loss=reference_loss)


@pytest.mark.parametrize("delta", [1.2, 0.01])
def test_huber_path_on_few_rows_needs_few_steps_for_any_delta(delta):
    X, y = make_regression_data(60, 30)
    result = path(X, y, 5, loss=losses.huber(delta), weights=WEIGHTS)
    reference_loss = convex.make_huber_loss(delta)
    convex.assert_path_is_optimal(result, [1, 4], X, y, loss=reference_loss, weights=WEIGHTS)
    assert result.steps.max() < 100
    assert not result.coefs[0].any()


@pytest.mark.parametrize("lam", [0, 0.1])
def test_quantile_fit_matches_scikit_learn(lam):
    expected = QuantileRegressor(quantile=0.83, alpha=lam).fit(X, Y).coef_
    model = fit(X, Y, lam, loss=QUANTILE_LOSS, standardize=False, tol=1e-9)
    assert_coefs(model.coef, np.where(np.abs(expected) < 1e-12, 0, expected), rtol=1e-4)


def test_cross_validate_scores_independent_fold_fits_by_quantile_loss():
    labels = np.arange(60) % 3
    is_held_out = labels == 2
    result = cross_validate(X, Y, LAMBDAS, labels, metric=QUANTILE_LOSS, loss=QUANTILE_LOSS)
    fold_path = path(X, Y, LAMBDAS, loss=QUANTILE_LOSS, weights=np.where(is_held_out, 0.0, 1.0))
    expected = [
        mean_pinball_loss(Y[is_held_out], y_pred, alpha=0.83)
        for y_pred in fold_path.predict(X[is_held_out]).T
    ]
    assert result.metric == "quantile(0.83)"
    assert result.scores[2] == pytest.approx(expected)


def test_cross_validate_computes_default_delta_from_training_rows():
    labels = np.arange(60) % 4
    is_training = labels != 0
    y = np.where(is_training, Y, 100 * Y)
    result = cross_validate(X, y, LAMBDAS, labels, loss="huber", tol=1e-11)
    training_y = Y[is_training]
    delta = np.median(np.abs(training_y - np.median(training_y))) / 2
    expected = path(X[is_training], training_y, LAMBDAS, loss=losses.huber(delta), tol=1e-11)
    assert_coefs(result.fold_coefs[0], expected.coefs)


@pytest.mark.parametrize("loss", ["huber", "mae"])
def test_path_is_invariant_to_units_and_outlier_magnitude(loss):
    expected = path(X, Y, 5, loss=loss)
    extreme_y = 1e6 * np.where(Y > 25, 1e6, Y) + 1e9
    result = path(X, extreme_y, 5, loss=loss)
    np.testing.assert_allclose(result.coefs / 1e6, expected.coefs, atol=1e-4)


@pytest.mark.parametrize("loss", ["huber", "mae"])
def test_path_with_constant_target_is_zero(loss):
    assert not path(X, np.full(60, 0.1), 5, loss=loss).coefs.any()


def test_mae_fit_with_ties_and_one_outlier_recovers_exact_line():
    x = np.arange(60.0) % 6
    y = 2 * x + 1
    y[7] += 50
    model = fit(np.column_stack([x, X[:, 1:]]), y, loss="mae", penalty=None)
    np.testing.assert_allclose([model.intercept, *model.coef], [1, 2, *np.zeros(7)], atol=1e-6)


def test_solve_with_mae_under_vmap_matches_path(x64):
    solve_batch = jax.jit(jax.vmap(lambda lam: solve(X, Y, lam, loss="mae")))
    solutions = solve_batch(np.array([0.05, 0.1]))
    expected = path(X, Y, np.geomspace(0.1, 0.01, 5), loss="mae").coefs[0]
    assert_coefs(solutions.coef[1], expected)


def test_gradient_of_solve_with_mae_raises(x64):
    compute_gradient = jax.jit(jax.grad(lambda lam: solve(X, Y, lam, loss="mae").coef[0]))
    with pytest.raises(TypeError, match="nonsmooth"):
        compute_gradient(0.1)


def test_primal_dual_outperforms_subgradient_descent_on_mae():
    comparison = compare(X, Y, ["primal_dual", "gd"], 0.05, loss="mae")
    primal_dual_best = np.nanmin(comparison["primal_dual"].suboptimality[..., -1])
    subgradient_best = np.nanmin(comparison["gd"].suboptimality[..., -1])
    assert primal_dual_best < subgradient_best / 10
    assert comparison["gd"].subgradient


INVALID_CALLS = {
    "loss='mae' is nonsmooth": lambda: fit(X, Y, 1, loss="mae", optimizer="fista"),
    "do not converge": lambda: fit(X, Y, 1, loss=losses.quantile(0.5), optimizer="adam"),
    "for the losses mae and quantile": lambda: fit(X, Y, 1, optimizer="primal_dual"),
    "between 0 and 1, not 90": lambda: losses.quantile(90),
    "delta must be a positive number": lambda: losses.huber(0),
    "made by a call": lambda: fit(X, Y, 1, loss=losses.quantile),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_robust_options_raise_before_compiling(message, compile_events):
    with pytest.raises((ValueError, TypeError), match=message):
        INVALID_CALLS[message]()
    assert not compile_events
