"""Ridge from one factorization per fold, which serves wide data and several targets."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import make_regression_data
from multi_target_helpers import WEIGHTS, make_multi_target_data
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

from jaxreg import cross_validate, metrics, path
from jaxreg._engine.ridge import fold_scores
from jaxreg.penalties import L2


def fit_ridge_reference(X, Y, alpha, weights, factors, intercept=True, standardize=True):
    """Return (p, T) coefficients and the intercepts, by least squares with penalty rows."""
    weights = weights / weights.sum()
    x_mean = weights @ X * intercept
    y_mean = weights @ Y * intercept
    scale = np.sqrt(weights @ (X - x_mean) ** 2)
    strengths = np.sqrt(alpha * (np.ones(len(scale)) if factors is None else factors))
    penalty_rows = np.diag(strengths if standardize else strengths / scale)
    sqrt_weights = np.sqrt(weights)[:, None]
    A = np.vstack([sqrt_weights * (X - x_mean) / scale, penalty_rows])
    B = np.vstack([sqrt_weights * (Y - y_mean), np.zeros((len(scale), Y.shape[1]))])
    coefs = np.linalg.lstsq(A, B, 1e-11)[0] / scale[:, None]
    return coefs, y_mean - x_mean @ coefs


@pytest.mark.parametrize("unpenalized_count", [0, 2])
@pytest.mark.parametrize("standardize", [True, False])
def test_scores_on_wide_data_match_normal_equations(unpenalized_count, standardize):
    X, y = make_regression_data(24, 50)
    original_X = X.copy()
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.2, 3, 24)
    factors = rng.uniform(0.5, 2, 50)
    factors[:unpenalized_count] = 0
    labels = np.arange(24) % 4
    grid = [3.0, 0.01]
    cv = cross_validate(
        X, y, grid, labels, penalty=L2(factors), weights=weights, standardize=standardize
    )
    for (fold, lambda_index), score in np.ndenumerate(cv.scores):
        train_weights = weights * (labels != fold) / weights[labels != fold].sum()
        centered = X - train_weights @ X
        target = y - train_weights @ y
        gram = centered.T * train_weights @ centered
        ridge = grid[lambda_index] * factors * (gram.diagonal() if standardize else 1)
        coef = np.linalg.solve(gram + np.diag(ridge), train_weights * target @ centered)
        errors = (target - centered @ coef) ** 2
        assert score == pytest.approx(np.average(errors, weights=weights * (labels == fold)))
        np.testing.assert_allclose(cv.fold_coefs[fold, lambda_index], coef, atol=1e-9)
    assert cv.converged.all()
    np.testing.assert_array_equal(X, original_X)


@pytest.mark.parametrize(
    ("shape", "metric", "loss", "factors", "options"),
    [
        ((60, 8), "r2", "sse", None, {}),
        ((60, 8), "mae", "mse", None, {"intercept": False}),
        ((60, 8), "rmse", "squared", np.arange(8.0) + 1, {"standardize": False}),
        ((60, 8), "mse", "squared", np.arange(8.0) // 2, {}),
        ((30, 50), "mse", "squared", np.arange(50.0) // 2, {}),
    ],
)
def test_results_for_several_targets_equal_fit_per_fold(shape, metric, loss, factors, options):
    X, Y = make_multi_target_data(*shape)
    weights = WEIGHTS[: len(X)]
    grid = [0.1, 10, 0, 1e-3]
    splitter = TimeSeriesSplit(3)
    model_options = {"loss": loss, "penalty": L2(factors), "weights": weights, **options}
    cv = cross_validate(X, Y, grid, splitter, metric=metric, **model_options)
    compute_score = metrics.METRICS_BY_NAME[metric]

    def fit_rows(rows, lam):
        alpha = lam / {"squared": 1, "mse": 2, "sse": 2 * weights[rows].sum()}[loss]
        return fit_ridge_reference(X[rows], Y[rows], alpha, weights[rows], factors, **options)

    for index, lam in enumerate(grid):
        coefs, intercepts = fit_rows(slice(None), lam)
        np.testing.assert_allclose(cv.path.predict(X)[..., index], X @ coefs + intercepts, 1e-7)
        for fold, (train, test) in enumerate(splitter.split(X)):
            coefs, intercepts = fit_rows(train, lam)
            np.testing.assert_allclose(cv.fold_coefs[:, fold, index], coefs.T, 1e-6)
            pairs = zip(Y[test].T, (X[test] @ coefs + intercepts).T, strict=True)
            scores = [compute_score(y, y_pred, weights[test]) for y, y_pred in pairs]
            np.testing.assert_allclose(cv.scores[:, fold, index], scores, 1e-7)
    assert cv.converged.all()
    assert not cv.steps.any()


@pytest.mark.parametrize("intercept", [True, False])
def test_compressing_tall_partitions_keeps_scores(intercept, monkeypatch):
    X, Y = make_multi_target_data(400, 8)
    if intercept:
        X[:, 0] += 1.7e9
    X[:, 1] = 0.1
    X[:, 2] = np.arange(400) == 7
    X[5, 3] = 1e6
    Y[:, 0] = X[:, 4] + 1e-6 * Y[:, 0]
    options = {"penalty": "ridge", "folds": TimeSeriesSplit(3), "metric": "r2"}
    options |= {"weights": np.arange(400) % 3, "intercept": intercept}
    compressed = cross_validate(X, Y, [10, 0.1, 1e-6], **options)
    monkeypatch.setattr(fold_scores, "should_compress", lambda *_: False)
    expected = cross_validate(X, Y, [10, 0.1, 1e-6], **options)
    np.testing.assert_allclose(1 - compressed.scores, 1 - expected.scores, 1e-6, 1e-15)
    assert (compressed.scores != expected.scores).any()
    assert not compressed.steps.any()


def test_scores_on_long_grid_match_sklearn():
    X, Y = make_multi_target_data(150, 50, 20)
    grid = np.geomspace(1e3, 1e-4, 100)
    labels = np.arange(150) % 3
    cv = cross_validate(X, Y, grid, labels, penalty="ridge", standardize=False)
    for fold in range(3):
        test = labels == fold
        for index in range(0, 100, 11):
            reference = Ridge(100 * grid[index]).fit(X[~test], Y[~test])
            errors = reference.predict(X[test]) - Y[test]
            np.testing.assert_allclose(cv.scores[:, fold, index], (errors**2).mean(axis=0), 1e-8)


def test_gaps_bound_true_gaps_despite_inaccurate_factorization(monkeypatch):
    X, Y = make_multi_target_data()
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda gram: eigh(gram + 1e-4 * np.eye(8)[::-1]))
    result = path(X, Y, [10, 0.1], penalty="ridge", tol=1e-3)
    Z = (X - X.mean(0)) / X.std(0)
    coefs = result.coefs * X.std(0)
    residuals = (Y - Y.mean(0)).T[:, None] - coefs @ Z.T
    gradients = residuals @ Z / 60 - result.lambdas[..., None] * coefs
    true_gaps = (gradients**2).sum(axis=2) / result.lambdas / Y.var(0)[:, None]
    assert (true_gaps > 1e-13).all()
    assert (true_gaps <= result.gaps).all()
    assert (result.gaps < 100 * true_gaps).all()
    # At this tolerance, the iterative solver takes over.
    assert path(X, Y, [10, 0.1], penalty="ridge", tol=1e-14).gaps.max() <= 1e-14


@pytest.mark.parametrize("folds", [3, "loo"])
def test_peak_memory_for_many_targets_is_below_half_of_path(folds):
    X, Y = make_multi_target_data(300, 200, 400)
    tracemalloc.start()
    cv = cross_validate(X, Y, np.geomspace(1e3, 1e-3, 200), folds, penalty="ridge")
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 400 * 200 * 200 * 8 / 2
    selected = pickle.loads(pickle.dumps(cv)).target(7)
    np.testing.assert_allclose(selected.path[selected.mean.argmin()].coef, cv.model.coef[7], 1e-8)
