"""Single fits on a working set of columns, and compilation for a new number of rows."""

import tracemalloc

import numpy as np
import pytest
from benchmarks import workloads

from jaxreg import cross_validate, fit, path
from jaxreg import sklearn as estimators
from jaxreg._engine import single_fit, strategy
from jaxreg.penalties import L1, ElasticNet

X, Y = workloads.generate_synthetic_data(400, 120, 0.7, 8)
X[:, 5] += 1.7e9
X[:, 6] = 0.1
X[:, 7] = 0
X[:, 8:40] = X[:, 8:40] * 3 + 2
X[:, 100] = X[:, 101] + 0.3 * (X[:, 100] - Y / 4)  # informative only together with column 101
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(Y))
FACTORS = np.linspace(0.5, 2, 120)


@pytest.fixture
def working_set_results(monkeypatch):
    """Use a working set on small data too, and list each attempt's result (None if it failed)."""
    results, solve = [], single_fit.SingleFitWorkingSet.solve

    def record_result(*arguments):
        results.append(solve(*arguments))
        return results[-1]

    monkeypatch.setattr(strategy, "SINGLE_FIT_MIN_FEATURES", 1)
    monkeypatch.setattr(single_fit, "ROW_BLOCK_ELEMENTS", 5000)
    monkeypatch.setattr(single_fit, "get_initial_capacity", lambda feature_count: 16)
    monkeypatch.setattr(single_fit.SingleFitWorkingSet, "solve", record_result)
    return results


@pytest.mark.parametrize(
    ("matrix", "lam", "options"),
    [
        (X, 0.3, {}),
        (np.asfortranarray(X), 0.7, {"weights": WEIGHTS, "standardize": False}),
        (np.delete(X, 5, 1).astype(np.float32), 0.7, {"intercept": False, "weights": WEIGHTS}),
        (X, 0.7, {"penalty": ElasticNet(0.8, FACTORS), "tol": 1e-12, "loss": "mse"}),
    ],
)
def test_working_set_fit_equals_fit_on_all_columns(working_set_results, matrix, lam, options):
    model = fit(matrix, Y + 1, lam, **options)
    expected = path(matrix, Y + 1, [lam, lam], **options)[0]
    assert working_set_results[0] is not None
    assert 3 < np.count_nonzero(model.coef) < 40
    np.testing.assert_array_equal(model.coef != 0, expected.coef != 0)
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-5)
    np.testing.assert_allclose(model.predict(matrix), expected.predict(matrix), atol=1e-4)
    np.testing.assert_allclose(model.features.scale, expected.features.scale, 1e-9)
    assert model.converged
    assert model.certificate == expected.certificate


def test_working_set_fit_solves_null_models_and_falls_back_for_dense(working_set_results):
    assert not fit(X, Y, 100.0).coef.any()
    assert not fit(X, np.zeros_like(Y), 1.0).coef.any()
    dense = fit(X, Y, 1e-3)
    assert [result is None for result in working_set_results] == [False, False, True]
    assert dense.converged
    assert np.count_nonzero(dense.coef) > 100


def test_working_set_fit_keeps_unpenalized_column(working_set_results):
    model = fit(X, Y, 100.0, penalty=L1(np.arange(120) != 60))
    assert working_set_results[0] is not None
    assert np.flatnonzero(model.coef).tolist() == [60]
    np.testing.assert_allclose(model.coef[60], np.polyfit(X[:, 60], Y, 1)[0])


def test_working_set_fit_with_infinite_value_raises_with_location(working_set_results):
    invalid = X.copy()
    invalid[3, 9] = np.inf
    with pytest.raises(ValueError, match="X has inf at row 3, column 9"):
        fit(invalid, Y, 1.0)


def test_working_set_fit_allocates_neither_copy_nor_gram_matrix():
    matrix, y = workloads.generate_synthetic_data(1500, 1500, 0.0, 5)
    fit(matrix, y, 0.2)  # compile before measuring
    tracemalloc.start()
    model = fit(matrix, y, 0.2)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < matrix.nbytes / 2
    assert workloads.compute_lasso_gaps(matrix, y, np.array([0.2]), model.coef[None]) < 1e-10


@pytest.mark.parametrize(
    ("penalty", "sklearn_estimators"),
    [
        ("lasso", [estimators.Lasso(), estimators.LassoCV(alphas=10, cv=3)]),
        (ElasticNet(0.5), [estimators.ElasticNet(), estimators.ElasticNetCV(alphas=10, cv=3)]),
        ("ridge", [estimators.Ridge(), estimators.RidgeCV()]),
        (None, [estimators.LinearRegression()]),
    ],
)
def test_every_fitting_function_on_new_row_count_compiles_nothing(
    penalty, sklearn_estimators, compile_events
):
    matrix, y = workloads.generate_synthetic_data(5000, 8, 0.5, 2)
    lam = None if penalty is None else 0.1
    lambda_count = 1 if penalty is None else 10

    def fit_all(row_count):
        data = matrix[:row_count], y[:row_count]
        fit(*data, lam, penalty=penalty)
        path(*data, lambda_count, penalty=penalty)
        cross_validate(*data, lambda_count, 3, penalty=penalty)
        for estimator in sklearn_estimators:
            estimator.fit(*data)

    fit_all(300)
    compile_events.clear()
    fit_all(301)
    fit_all(5000)
    assert not compile_events


@pytest.mark.parametrize("column_count", [12, 20, 200])
def test_least_squares_and_ridge_on_few_rows_match_closed_form(column_count):
    matrix, y = workloads.generate_synthetic_data(20, column_count, 0.5, 3)
    matrix = matrix * np.geomspace(1, 100, column_count) + 5
    weights = 1.0 + np.arange(20) % 3
    normalized_weights = weights / weights.sum()
    centered = (matrix - normalized_weights @ matrix) * np.sqrt(normalized_weights)[:, None]
    target = (y - normalized_weights @ y) * np.sqrt(normalized_weights)
    scale = np.linalg.norm(centered, axis=0)
    design = centered / scale
    least_squares = np.linalg.pinv(design, 1e-10) @ target
    ridge = np.linalg.solve(design.T @ design + 0.3 * np.eye(column_count), design.T @ target)
    for lam, expected in [(0, least_squares), (0.3, ridge)]:
        model = fit(matrix, y, lam, penalty="ridge", weights=weights)
        np.testing.assert_allclose(model.coef * scale, expected, atol=1e-9)
        assert model.converged
        assert model.targets is None
    estimator = estimators.LinearRegression().fit(matrix, y, weights)
    np.testing.assert_allclose(estimator.coef_, np.linalg.pinv(centered, 1e-10) @ target, atol=1e-9)
    assert estimator.rank_ == min(column_count, 19)
