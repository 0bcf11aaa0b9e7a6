"""The scores, folds, grid and resource use of `cross_validate`."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_coefs, fit_sklearn_reference, log_cosh, make_regression_data
from sklearn import model_selection
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxreg import cross_validate, fit, metrics, path
from jaxreg._data.folds import make_folds
from jaxreg._data.training_data import TrainingData

SKLEARN_SCORERS = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "r2": "r2",
}
SPLITTERS = [
    model_selection.KFold(3),
    model_selection.TimeSeriesSplit(3, gap=2),
    model_selection.ShuffleSplit(8, test_size=0.3, random_state=0),
    model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
]


def compute_pipeline_scores(X, y, lam, splitter):
    """Return scikit-learn's score of each fold, by metric name."""
    pipeline = make_pipeline(StandardScaler(), Lasso(lam, tol=1e-13, max_iter=10**6))
    results = model_selection.cross_validate(pipeline, X, y, cv=splitter, scoring=SKLEARN_SCORERS)
    return {
        metric: results[f"test_{metric}"] * (-1 if scorer.startswith("neg") else 1)
        for metric, scorer in SKLEARN_SCORERS.items()
    }


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda splitter: type(splitter).__name__)
@pytest.mark.parametrize("shape", [(1000, 8), (40, 8), (30, 250)])
def test_scores_match_pipeline_that_scales_inside_each_fold(splitter, shape):
    X, y = make_regression_data(*shape)
    lambdas = [0.1, 1]
    expected = [compute_pipeline_scores(X, y, lam, splitter) for lam in lambdas]
    for metric in SKLEARN_SCORERS:
        actual = cross_validate(X, y, lambdas, splitter, metric=metric).scores
        assert_coefs(actual.T, [scores[metric] for scores in expected], rtol=1e-7)


@pytest.mark.parametrize("row_count", [50, 1000])
@pytest.mark.parametrize("intercept", [True, False])
def test_weights_apply_to_fits_scores_and_mean(row_count, intercept):
    X, y = make_regression_data(row_count)
    weights = np.random.default_rng(0).exponential(size=row_count)
    labels = np.arange(row_count) % 3
    cv = cross_validate(X, y, [0.2], labels, weights=weights, intercept=intercept)
    scores = []
    for fold in range(3):
        test = labels == fold
        coef, offset = fit_sklearn_reference(
            X[~test], y[~test], 0.2, weights=weights[~test], intercept=intercept
        )
        scores.append(np.average((y - X @ coef - offset)[test] ** 2, weights=weights[test]))
    fold_weights = np.bincount(labels, weights)
    mean = np.average(scores, weights=fold_weights)
    variance = np.average((scores - mean) ** 2, weights=fold_weights)
    assert_coefs(cv.scores[:, 0], scores)
    assert_coefs(cv.mean, [mean])
    assert_coefs(cv.se, [np.sqrt(variance / 2)])


def test_scores_of_nearly_perfect_fit_are_accurate():
    X, _ = make_regression_data(1000)
    y = X @ np.arange(8) + 1e-9 * np.random.default_rng(0).normal(size=1000)
    cv = cross_validate(X, y, folds=3, penalty=None)
    assert cv.mean == pytest.approx([1e-18], rel=0.2, abs=0)


@pytest.mark.parametrize("options", [{"loss": log_cosh}, {"loss": "sse"}, {"penalty": "ridge"}])
@pytest.mark.parametrize("shape", [(60, 8), (24, 250)])
def test_fold_coefs_equal_fit_on_training_rows(options, shape):
    X, y = make_regression_data(*shape)
    y[0] = 1e6  # an outlier, with weight 0
    weights = np.arange(len(y)) > 0
    train = np.arange(len(y)) % 3 > 0
    cv = cross_validate(X, y, [0.2], [(train, ~train)], weights=weights, tol=1e-10, **options)
    expected = fit(X[train], y[train], 0.2, tol=1e-10, **options)
    assert expected.coef.any()
    assert np.isnan(cv.se).all()
    np.testing.assert_allclose(cv.fold_coefs[0, 0], expected.coef, atol=1e-6)


def test_repeated_training_indices_count_as_repeated_rows():
    X, y = make_regression_data()
    train = np.random.default_rng(0).integers(50, size=50)
    cv = cross_validate(X, y, [0.1], [(train, np.arange(50, 60))])
    assert_coefs(cv.fold_coefs[0, 0], fit_sklearn_reference(X[train], y[train], 0.1)[0])


@pytest.mark.parametrize(("metric", "find_best"), [("mse", np.argmin), ("r2", np.argmax)])
def test_rule_chooses_lambda_of_refitted_model(metric, find_best):
    X, y = make_regression_data()
    best = cross_validate(X, y, metric=metric, rule="best")
    one_se = cross_validate(X, y, metric=metric, rule="1se")
    assert best.best_lambda == best.lambdas[find_best(best.mean)]
    assert best.model.lam == best.best_lambda < best.lambda_1se == one_se.model.lam
    for model in (best.model, one_se.model):
        assert_coefs(model.coef, fit_sklearn_reference(X, y, model.lam)[0])


def test_metric_function_is_used_for_scores():
    X, y = make_regression_data()
    cv = cross_validate(X, y, 10, 3, metric=lambda *vectors: 2 * metrics.mse(*vectors))
    assert_coefs(cv.scores, 2 * cross_validate(X, y, 10, 3).scores)


def test_seed_determines_fold_assignment():
    X, y = make_regression_data()
    scores = cross_validate(X, y, 10, 3, seed=1).scores
    assert (cross_validate(X, y, 10, 3, seed=1).scores == scores).all()
    assert (cross_validate(X, y, 10, 3, seed=2).scores != scores).all()


@pytest.mark.parametrize("folds", [4, model_selection.GroupKFold(4)])
def test_groups_are_each_held_out_by_exactly_one_fold(folds):
    groups = np.random.default_rng(0).choice(list("abcdefghi"), 60)
    data = TrainingData.from_arrays(*make_regression_data(), None, None)
    plan = make_folds(folds, groups, 0, data)
    held_out = [set(groups[test[plan.partition_ids] > 0]) for test in plan.test]
    assert len(held_out) == 4
    assert sorted(group for fold in held_out for group in fold) == list("abcdefghi")


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge"}, {"optimizer": "fista"}])
def test_grid_is_extended_only_if_automatic(options):
    X, _ = make_regression_data(200)
    y = X @ np.arange(8) + 1e-4 * np.random.default_rng(1).normal(size=200)
    grid = path(X, y, 10, **options).lambdas
    automatic = cross_validate(X, y, 10, 3, **options)
    explicit = cross_validate(X, y, grid, 3, **options)
    np.testing.assert_array_equal(explicit.lambdas, grid)
    assert explicit.best_lambda == grid[-1]
    assert_coefs(automatic.lambdas[:10], grid)
    assert automatic.mean.min() < explicit.mean.min() / 10
    assert_coefs(np.diff(np.log(automatic.lambdas)), np.log(grid[1] / grid[0]))
    assert automatic.fold_coefs.shape == (3, len(automatic.lambdas), 8)


def test_grid_that_contains_best_lambda_is_not_extended():
    assert len(cross_validate(*make_regression_data()).lambdas) == 100


def test_new_row_count_compiles_nothing(compile_events):
    cross_validate(*make_regression_data(500, 11))  # no other test here has 11 columns
    assert compile_events
    compile_events.clear()
    cross_validate(*make_regression_data(777, 11))
    assert not compile_events


@pytest.fixture(scope="module", params=[np.float64, np.float32])
def tall_data(request):
    X, y = make_regression_data(150_000, 100)
    return X.astype(request.param, copy=False), y


@pytest.mark.parametrize("options", [{}, {"metric": "mae"}, {"penalty": None}])
def test_peak_memory_on_tall_data_is_below_one_copy(options, tall_data):
    X, y = tall_data
    tracemalloc.start()
    cross_validate(X, y, 10, **options)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < X.size * 8


def test_concurrent_calls_match_sequential_calls():
    datasets = [make_regression_data(300, 100, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda data: cross_validate(*data, 10).scores, datasets))
    assert_coefs(actual, [cross_validate(*data, 10).scores for data in datasets], rtol=1e-9)
