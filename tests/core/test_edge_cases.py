"""Small inputs with known solutions. Each is a class of bug that other packages have had."""

from functools import partial

import numpy as np
import pytest
from benchmarks.workloads import compute_lasso_gaps
from helpers import DX, DY, assert_coefs, make_regression_data

from jaxreg import ConvergenceWarning, cross_validate, fit, path
from jaxreg._engine.score_curve import choose_lambdas

with_and_without_warm_start = pytest.mark.parametrize("optimizer", ["auto", "fista"])
fit_precisely = partial(fit, tol=1e-12)

# Cross-validations on 8 columns with these counts share their compiled code.
LAMBDA_COUNT = 10
FOLD_COUNT = 5


@pytest.mark.parametrize("optimizer", ["auto", "fista", "proximal_gradient", "proximal_adam"])
def test_lasso_gives_exact_zeros(optimizer):
    assert_coefs(fit_precisely(DX, DY, 0.5, optimizer=optimizer).coef, [1.5, 0])


@with_and_without_warm_start
def test_lambda_above_lambda_max_gives_null_model(optimizer):
    model = fit_precisely(DX, DY + 7, 3, optimizer=optimizer)
    assert_coefs([*model.coef, model.intercept], [0, 0, 7])


@with_and_without_warm_start
def test_tolerance_is_relative_to_scale_of_y(optimizer):
    assert_coefs(fit_precisely(DX, DY * 1e-6, 0.5e-6, optimizer=optimizer).coef, [1.5e-6, 0])


@with_and_without_warm_start
@pytest.mark.parametrize(("copy_count", "weight"), [(1, 1), (2, 1), (1, 1e9)])
def test_ridge_is_invariant_to_row_count_and_total_weight(optimizer, copy_count, weight):
    X = np.tile(DX, (copy_count, 1))
    y = np.tile(DY, copy_count)
    weights = np.full(len(y), weight)
    model = fit_precisely(X, y, 1, penalty="ridge", weights=weights, optimizer=optimizer)
    assert model.converged
    np.testing.assert_allclose(model.coef, [1, 0], atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (30, 300)])
def test_reaching_max_steps_warns_and_reports_true_gap(shape):
    X, y = make_regression_data(*shape)
    with pytest.warns(ConvergenceWarning, match="max_steps=2"):
        result = path(X, y, [100, 0.1, 0.01], optimizer="fista", max_steps=2)
    assert result.converged.tolist() == [True, False, False]
    assert result.steps.tolist() == [0, 2, 2]
    expected_gaps = compute_lasso_gaps(X, y, result.lambdas, result.coefs)
    np.testing.assert_allclose(result.gaps, expected_gaps, atol=1e-9)
    assert "NOT converged" in repr(result)
    assert "NOT converged" in repr(result[1])


@pytest.mark.parametrize("penalty", ["lasso", "ridge", None])
def test_zero_lambda_gives_least_squares(penalty):
    X, y = make_regression_data(8, 7)
    model = fit_precisely(X, y, 0, penalty=penalty)
    assert_coefs([model.intercept, *model.coef], np.linalg.solve(np.c_[np.ones(8), X], y))
    assert model.certificate == "optimality residual"


@with_and_without_warm_start
def test_solution_is_invariant_to_column_order(optimizer):
    first, second, noise = np.random.default_rng(0).normal(size=(3, 200))
    X = np.c_[first, 0.999 * first + np.sqrt(1 - 0.999**2) * second]
    y = X.sum(axis=1) + 0.01 * noise
    coef = fit_precisely(X, y, 0.01, optimizer=optimizer).coef
    reversed_coef = fit_precisely(X[:, ::-1], y, 0.01, optimizer=optimizer).coef
    assert coef.all()
    assert_coefs(coef, reversed_coef[::-1])


@with_and_without_warm_start
def test_duplicate_columns_split_one_coefficient(optimizer):
    coef = fit_precisely(DX[:, [0, 0, 1]], DY, 0.5, optimizer=optimizer).coef
    assert (coef >= 0).all()
    assert_coefs([coef[0] + coef[1], coef[2]], [1.5, 0])


@with_and_without_warm_start
@pytest.mark.parametrize(
    "shape",
    [(200, 8), (40, 8), (30, 300)],
    ids=["merged partition statistics", "per-fold statistics", "design matrix"],
)
@pytest.mark.parametrize("row_index", [0, 15])
def test_held_out_value_does_not_leak_into_fold(optimizer, shape, row_index):
    X, y = make_regression_data(*shape)
    labels = np.arange(len(y)) % FOLD_COUNT
    lambdas = np.geomspace(1, 0.3, LAMBDA_COUNT)

    def fit_first_fold():
        return cross_validate(X, y, lambdas, labels, optimizer=optimizer, tol=1e-12).fold_coefs[0]

    expected = fit_first_fold()
    assert expected[:, 0].all()
    X[row_index, 0] = 1e9
    assert_coefs(fit_first_fold(), expected, rtol=1e-9)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
@pytest.mark.parametrize("shape", [(60, 8), (20, 30)])
def test_integer_weights_equal_repeated_rows(penalty, shape):
    X, y = make_regression_data(*shape)
    counts = np.random.default_rng(1).integers(0, 5, len(y))
    labels = np.arange(len(y)) % FOLD_COUNT
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = cross_validate(X, y, LAMBDA_COUNT, labels, weights=counts, penalty=penalty)
    repeated = cross_validate(X[rows], y[rows], LAMBDA_COUNT, labels[rows], penalty=penalty)
    assert_coefs(weighted.lambdas, repeated.lambdas, rtol=1e-7)
    assert_coefs(weighted.mean, repeated.mean, rtol=1e-7)
    assert_coefs(weighted.se, repeated.se, rtol=1e-7)
    assert_coefs(weighted.best_lambda, repeated.best_lambda, rtol=1e-7)
    assert_coefs(weighted.lambda_1se, repeated.lambda_1se, rtol=1e-7)


def test_fold_with_zero_weight_raises():
    X, y = make_regression_data()
    labels = np.arange(60) % 3
    with pytest.raises(ValueError, match=r"fold 1 .* zero weight"):
        cross_validate(X, y, folds=labels, weights=labels != 1)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_one_standard_error_rule_is_invariant_to_lambda_order(order):
    lambdas = np.array([1, 0.1, 0.01])[order]
    errors = np.array([1.30, 1.05, 1.00])[order]
    best_index, one_se_index = choose_lambdas(lambdas, errors, np.full(3, 0.1))
    assert lambdas[best_index] == 0.01
    assert lambdas[one_se_index] == 0.1


@with_and_without_warm_start
@pytest.mark.parametrize(("penalty", "lam"), [("lasso", 0.5), ("ridge", 0.5), (None, None)])
def test_constant_column_gets_zero_coefficient(optimizer, penalty, lam):
    X = np.c_[DX, np.full(4, 0.1)]
    weights = [0.3, 1.7, 2.9, 0.1]
    model = fit_precisely(X, DY, lam, penalty=penalty, weights=weights, optimizer=optimizer)
    assert model.coef[0] > 0.5
    assert model.coef[2] == 0


@with_and_without_warm_start
@pytest.mark.parametrize("row_count", [20, 200])
def test_dummy_with_single_one_is_zero_only_in_fold_that_holds_it_out(optimizer, row_count):
    X, y = make_regression_data(row_count, 7)
    rows = np.arange(row_count)
    X = np.c_[X, rows == 0]
    result = cross_validate(X, y, LAMBDA_COUNT, rows % FOLD_COUNT, optimizer=optimizer)
    assert np.isfinite(result.scores).all()
    assert not result.fold_coefs[0, :, -1].any()
    assert result.fold_coefs[1:, -1, -1].all()


@with_and_without_warm_start
def test_column_with_tiny_scale_is_not_treated_as_constant(optimizer):
    assert_coefs(fit_precisely(DX * [1e-12, 1], DY, 0.5, optimizer=optimizer).coef, [1.5e12, 0])


@with_and_without_warm_start
def test_column_with_large_mean_keeps_precision(optimizer):
    model = fit_precisely(1.7e9 + np.arange(4), [1, 3, 5, 7], 0, optimizer=optimizer)
    assert_coefs(model.coef, [2])


@with_and_without_warm_start
@pytest.mark.parametrize("loss", ["squared", "rmse", "rse"])
def test_constant_y_gives_exact_null_model(optimizer, loss):
    X, _ = make_regression_data()
    y = np.full(60, 0.1)
    weights = np.linspace(0.1, 3, 60)
    result = cross_validate(
        X, y, LAMBDA_COUNT, FOLD_COUNT, loss=loss, weights=weights, optimizer=optimizer
    )
    assert not result.path.coefs.any()
    assert not result.path.gaps.any()
    assert not result.gaps.any()
    assert not result.scores.any()
    assert result.model.intercept == 0.1


@pytest.mark.parametrize("seed", range(5))
def test_lasso_path_with_all_columns_tied_satisfies_kkt_conditions(seed):
    X = np.random.default_rng(seed).integers(-2, 3, (50, 100))
    X[0] = 1
    y = np.eye(50)[0]
    result = path(X, y, intercept=False, standardize=False)
    assert result.converged.all() and result.coefs[-1].any()
    residuals = y[:, None] - X @ result.coefs.T
    max_correlations = np.abs(X.T @ residuals).max(axis=0) / 50
    np.testing.assert_allclose(max_correlations, result.lambdas, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(3))
def test_ill_conditioned_powers_are_never_falsely_reported_as_converged(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, 200)
    X = x[:, None] ** np.arange(1, 16)
    y = np.sin(x) + 0.1 * rng.normal(size=200)
    lambda_max = np.abs((y - y.mean()) @ ((X - X.mean(axis=0)) / X.std(axis=0))).max() / 200
    result = path(X, y, lambda_max * np.geomspace(1, 1e-8, 33), max_steps=500)
    true_gaps = compute_lasso_gaps(X.astype(np.longdouble), y, result.lambdas, result.coefs)
    assert result.converged[:20].all()
    assert (true_gaps[result.converged] < 2e-6).all()
