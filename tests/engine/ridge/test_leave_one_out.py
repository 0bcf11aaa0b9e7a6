"""`folds="loo"`: the closed form, compared with refitting without each row."""

import pickle

import numpy as np
import pytest
from helpers import make_regression_data
from scipy import sparse
from sklearn.linear_model import RidgeCV

import jaxreg
from jaxreg import cross_validate, metrics, penalties
from jaxreg._engine.ridge import svd
from jaxreg._linalg import tiled_design

GRID = np.array([0.3, 30, 1e-3, 0])


def refit_without_each_row(
    X, y, lam, weights=None, factors=None, standardize=True, intercept=True, loss=None
):
    """Return each row's held-out error and the coefficients without it, by least squares."""
    n, p = X.shape
    weights = np.ones(n) if weights is None else weights
    factors = np.ones(p) if factors is None else factors
    scale = np.sqrt(np.average((X - np.average(X, 0, weights) * intercept) ** 2, 0, weights))
    errors = []
    coefs = []
    for row in np.flatnonzero(weights):
        train_weights = weights * (np.arange(n) != row)
        x_mean = np.average(X, 0, train_weights) * intercept
        y_mean = np.average(y, 0, train_weights) * intercept
        alpha = lam / 2 if loss == "sse" else lam * train_weights.sum()
        penalty_rows = np.diag(np.sqrt(alpha * factors) / (1 if standardize else scale))
        A = np.vstack([np.sqrt(train_weights)[:, None] * (X - x_mean) / scale, penalty_rows])
        b = np.append(np.sqrt(train_weights) * (y - y_mean), np.zeros(p))
        coef = np.linalg.lstsq(A, b, rcond=1e-12)[0] / scale
        coefs.append(coef)
        errors.append(y[row] - y_mean - (X[row] - x_mean) @ coef)
    return np.array(errors), np.array(coefs)


def assert_matches_refitting(X, y, grid=GRID, factors=None, rtol=1e-7, **options):
    cv = cross_validate(X, y, grid, "loo", penalty=penalties.L2(factors), **options)
    weights = options.get("weights", np.ones(len(y)))
    for index, lam in enumerate(grid):
        errors, coefs = refit_without_each_row(X, y, lam, factors=factors, **options)
        magnitudes = np.abs(errors)
        atol = rtol * np.median(magnitudes)
        np.testing.assert_allclose(np.sqrt(cv.scores[:, index]), magnitudes, rtol, atol)
        np.testing.assert_allclose(cv.fold_coefs[:, index], coefs, rtol, rtol * np.abs(coefs).max())
        assert cv.mean[index] == pytest.approx(np.average(errors**2, 0, weights[weights > 0]), rtol)
    assert cv.converged.all()
    assert cv.converged.shape == cv.scores.shape
    assert cv.path.converged.all()


@pytest.mark.parametrize("shape", [(40, 6), (15, 40), (12, 11), (12, 12)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_loo_with_and_without_weights_matches_refitting(shape, standardize, intercept):
    X, y = make_regression_data(*shape)
    assert_matches_refitting(X, y, standardize=standardize, intercept=intercept)
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    weights[3] = 0
    assert_matches_refitting(X, y, standardize=standardize, intercept=intercept, weights=weights)


@pytest.mark.parametrize("loss", ["squared", "sse"])
@pytest.mark.parametrize("largest_weight", [20.0, 1e3, 1e7])
def test_loo_with_dominant_weight_matches_refitting(largest_weight, loss):
    X, y = make_regression_data(30, 4)
    weights = np.append(largest_weight, np.arange(1, 30) / 15)
    assert_matches_refitting(X, y, weights=weights, loss=loss, rtol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
def test_loo_with_leverage_one_and_dependent_columns_matches_refitting(shape):
    X, y = make_regression_data(*shape)
    X[:, 3] = np.arange(len(y)) == 7
    X[:, 4] = X[:, 0] - X[:, 1]
    X[-1] = X[-2]
    assert_matches_refitting(X, y, np.append(GRID, 1e-9), rtol=1e-6)


def test_loo_with_leverage_near_one_matches_refitting():
    X, y = make_regression_data(40, 4)
    X[5, 0] = 1e7
    assert_matches_refitting(X, y, standardize=False, rtol=1e-5)


def test_loo_with_nearly_dependent_columns_matches_refitting():
    X, y = make_regression_data(40, 6)
    X[:, 5] = X[:, 0] + 1e-6 * X[:, 5]
    assert_matches_refitting(X, y, rtol=1e-6)


def test_loo_is_invariant_to_large_offset():
    X, y = make_regression_data(40, 6)
    X = X[:, :5].round(3) * 1000
    expected = cross_validate(X, y, folds="loo", penalty=None)
    actual = cross_validate(X + 1.7e12, y, folds="loo", penalty=None)
    assert actual.mean == pytest.approx(expected.mean, 1e-7)


@pytest.mark.parametrize("shape", [(40, 6), (15, 40)])
def test_loo_with_unpenalized_columns_matches_refitting(shape):
    X, y = make_regression_data(*shape)
    factors = np.append([0, 0], np.linspace(0.5, 3, shape[1] - 2))
    assert_matches_refitting(X, y, factors=factors, weights=1.0 + np.arange(len(y)) % 3)
    X[:, 1] = np.arange(len(y)) == 7  # an unpenalized column that fits only one row
    assert_matches_refitting(X, y, factors=factors)
    assert_matches_refitting(X[:, :3], y, factors=np.zeros(3))


def test_loo_with_several_targets_matches_ridgecv_and_separate_target():
    X, y = make_regression_data(90, 40)
    Y = y[:, None] + np.random.default_rng(1).normal(size=(90, 7)) * np.arange(7)
    grid = np.geomspace(1e3, 1e-3, 80)
    options = {"penalty": "ridge", "standardize": False}
    cv = cross_validate(X, Y, grid, "loo", **options)
    reference = RidgeCV(89 * grid, alpha_per_target=True, store_cv_results=True).fit(X, Y)
    np.testing.assert_allclose(cv.scores, reference.cv_results_.swapaxes(0, 1), 1e-7, 1e-12)
    np.testing.assert_allclose(89 * cv.best_lambda, reference.alpha_)
    assert len(set(cv.best_lambda)) > 2
    options["weights"] = np.linspace(1, 2, 90)
    joint = cross_validate(X, Y, grid, "loo", **options)
    separate = cross_validate(X, Y[:, 3], grid, "loo", **options)
    np.testing.assert_allclose(joint.target(3).scores, separate.scores, 1e-7, 1e-12)


@pytest.mark.parametrize("metric", ["mse", "mae", lambda y, y_pred, _: np.abs(y_pred / y).sum()])
def test_loo_matches_one_explicit_fold_per_row(metric):
    X, y = make_regression_data(30, 4)
    options = {"penalty": "ridge", "standardize": False, "weights": 1.0 + np.arange(30) % 4}
    actual = cross_validate(X, y, 10, "loo", metric=metric, **options)
    expected = cross_validate(X, y, 10, range(30), metric=metric, **options)
    for name in ["lambdas", "scores", "mean", "se", "best_lambda", "lambda_1se", "fold_coefs"]:
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), 1e-7)
    np.testing.assert_allclose(actual.path.predict(X), expected.path.predict(X))


@pytest.mark.parametrize("metric", ["r2", "rmse", "rse"])
def test_loo_pools_metric_over_rows(metric):
    X, y = make_regression_data(30, 4)
    cv = cross_validate(X, y, GRID, "loo", metric=metric, penalty="ridge")
    predictions = [y - refit_without_each_row(X, y, lam)[0] for lam in GRID]
    expected = [metrics.METRICS_BY_NAME[metric](y, y_pred) for y_pred in predictions]
    np.testing.assert_allclose(cv.mean, expected)
    assert cv.metric == metric
    assert cv.best_lambda < 30
    assert (cv.se > 0).all()


@pytest.mark.parametrize(("row_count", "groups"), [(6, None), (30, np.arange(30) % 6)])
def test_loo_with_lasso_or_groups_equals_explicit_folds(row_count, groups):
    X, y = make_regression_data(30, 4)
    data = X[:row_count], y[:row_count]
    actual = cross_validate(*data, [1, 0.1], "loo", groups)
    expected = cross_validate(*data, [1, 0.1], np.arange(row_count) % 6)
    np.testing.assert_array_equal(actual.scores, expected.scores)


def test_loo_with_degree_matches_refitting():
    X, y = make_regression_data(30, 3)
    cv = cross_validate(X[:, 0], y, folds="loo", penalty=None, degree=3)
    errors, coefs = refit_without_each_row(X[:, :1] ** [1, 2, 3], y, 0)
    np.testing.assert_allclose(cv.scores[:, 0], errors**2, 1e-7)
    np.testing.assert_allclose(cv.fold_coefs[:, 0], coefs, 1e-7)


@pytest.mark.parametrize("shape", [(2500, 5), (8, 2500)])
def test_loo_on_sparse_matrix_with_small_tiles_matches_dense(shape, monkeypatch):
    X, y = make_regression_data(*shape)
    X *= np.random.default_rng(0).random(shape) < 0.4
    expected = cross_validate(X, y, GRID, "loo", penalty="ridge")
    monkeypatch.setattr(tiled_design, "TILE_ELEMENTS", 1)
    monkeypatch.setattr(svd, "VECTOR_BATCH_ELEMENTS", 1)
    actual = cross_validate(sparse.csr_array(X), y, GRID, "loo", penalty="ridge")
    np.testing.assert_allclose(actual.scores, expected.scores, 1e-7, 1e-12)
    np.testing.assert_allclose(actual.path.coefs, expected.path.coefs, 1e-7, 1e-12)


def test_loo_result_copies_its_data_and_pickles():
    X, y = make_regression_data(30, 4)
    cv = cross_validate(X, y, [0.3], "loo", penalty="ridge")
    errors, _ = refit_without_each_row(X, y, 0.3)
    X[:] = 0
    y[:] = 0
    np.testing.assert_allclose(pickle.loads(pickle.dumps(cv)).scores[:, 0], errors**2)
    assert "30 folds" in repr(cv)


def test_loo_on_constant_data_gives_no_nan():
    X, y = make_regression_data(30, 4)
    assert not cross_validate(X, np.full_like(y, 0.1), 10, "loo", penalty="ridge").mean.any()
    cv = cross_validate(np.full_like(X, 0.1), y, GRID, "loo", penalty="ridge")
    np.testing.assert_allclose(cv.mean, y.var() * (30 / 29) ** 2)


def test_loo_with_invalid_input_raises_before_compiling(compile_events):
    with pytest.raises(ValueError, match="at least 2 rows"):
        cross_validate([1, 2], [1, 2], folds="loo", penalty="ridge", weights=[1, 0])
    with pytest.raises(ValueError, match=r"20,001 rows.*Only ridge"):
        cross_validate(np.arange(20_001), np.arange(20_001), folds="loo")
    with pytest.raises(ValueError, match="10,000 of both rows and columns"):
        cross_validate(sparse.eye_array(10_001), np.arange(10_001), folds="loo", penalty="ridge")
    with pytest.raises(ValueError, match="'loo', labels or splits, not 'LOO'"):
        cross_validate([1, 2], [1, 2], folds="LOO")
    assert not compile_events


@pytest.mark.parametrize("metric", ["rmse", "r2"])
def test_loo_pools_rows_identically_in_every_function(metric):
    X, y = make_regression_data(12, 3)
    options = {"folds": "loo", "metric": metric}
    expected = cross_validate(X, y, penalty=None, **options).mean[0]
    actual = [
        jaxreg.complexity_curve(X, y, degrees=[1], **options).held_out[0],
        jaxreg.learning_curve(X, y, sizes=[11], **options).held_out[0],
        jaxreg.nonlinear.cross_validate(jaxreg.ols, X, y, **options).mean,
    ]
    assert actual == pytest.approx([expected] * 3)
