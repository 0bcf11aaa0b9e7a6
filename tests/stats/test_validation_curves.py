"""`complexity_curve` and `learning_curve`, compared with scikit-learn and with single fits."""

import numpy as np
import pytest
from helpers import make_regression_data
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit, validation_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import jaxreg
from jaxreg import complexity_curve, datasets, fit, learning_curve, metrics
from jaxreg._data.folds import make_folds
from jaxreg._data.training_data import TrainingData
from jaxreg._stats.nested_folds import make_nested_folds

ROW_COUNT = 90
X, Y = make_regression_data(ROW_COUNT, 3)
X = X[:, :2]
FOLD_LABELS = np.arange(ROW_COUNT) % 3
SKLEARN_SCORING = {"mse": "neg_mean_squared_error", "r2": "r2", "mae": "neg_mean_absolute_error"}
LASSO = Lasso(0.05, tol=1e-12, max_iter=10**5)


def compute_mse(y, y_pred, weights):
    return np.average((y - y_pred) ** 2, weights=weights)


def assert_within_three_standard_errors(samples, expected_mean):
    standard_error = np.std(samples, axis=0) / len(samples) ** 0.5
    assert (np.abs(np.mean(samples, axis=0) - expected_mean) < 3 * standard_error).all()


@pytest.mark.parametrize("metric", SKLEARN_SCORING)
@pytest.mark.parametrize(
    ("arguments", "regressor", "sklearn_parameter"),
    [
        ({"degrees": [2, 1, 3]}, LinearRegression(), "polynomialfeatures__degree"),
        ({"lambdas": [0.1, 1, 0.01], "degree": 2}, LASSO, "lasso__alpha"),
        ({"degrees": [2, 1, 3], "lam": 0.05}, LASSO, "polynomialfeatures__degree"),
    ],
    ids=["degrees", "lambdas", "degrees_with_lasso"],
)
def test_complexity_curve_matches_sklearn(arguments, regressor, sklearn_parameter, metric):
    values = arguments.get("degrees") or arguments["lambdas"]
    train_scores, test_scores = validation_curve(
        make_pipeline(StandardScaler(), PolynomialFeatures(2), StandardScaler(), regressor),
        X,
        Y,
        param_name=sklearn_parameter,
        param_range=values,
        cv=PredefinedSplit(FOLD_LABELS),
        scoring=SKLEARN_SCORING[metric],
    )
    curve = complexity_curve(X, Y, folds=FOLD_LABELS, metric=metric, **arguments)
    sign = 1 if metric == "r2" else -1
    assert_allclose(curve.train_scores, sign * train_scores.T)
    assert_allclose(curve.held_out_scores, sign * test_scores.T)
    assert curve.best == values[test_scores.mean(axis=1).argmax()]
    assert curve.converged.all()


def test_complexity_curve_with_metric_function_matches_builtin_metric():
    actual = complexity_curve(X, Y, degrees=3, metric=compute_mse)
    expected = complexity_curve(X, Y, degrees=3, metric="mse")
    assert actual.metric == "compute_mse"
    assert_allclose([actual.train, actual.held_out], [expected.train, expected.held_out])


def test_complexity_curve_against_lambda_matches_cross_validate():
    X, y = make_regression_data(3000, 8)
    curve = complexity_curve(X, y)
    expected = jaxreg.cross_validate(X, y)
    assert_allclose(curve.values, expected.lambdas)
    assert_allclose(curve.held_out, expected.mean)
    assert_allclose(curve.held_out_se, expected.se)
    assert curve.best == expected.best_lambda
    assert (np.diff(curve.train) <= 1e-12).all()
    assert curve.train[-1] == pytest.approx(jaxreg.ols(X, y).rss / 3000, rel=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": None},
        {"penalty": None, "intercept": False},
        {"penalty": None, "degree": 3},
        {"lam": 0.1},
        {"lam": 0.1, "penalty": "ridge", "degree": 2},
    ],
    ids=["least_squares", "no_intercept", "polynomial", "lasso", "polynomial_ridge"],
)
def test_learning_curve_points_match_fits_on_subsampled_rows(options):
    sizes = [3, 7, 20, 40]
    weights = np.random.default_rng(0).integers(0, 6, ROW_COUNT)
    # With three constant columns, this has the compiled shape of X at degree 2.
    features = X if "degree" in options else np.column_stack([X, np.full((ROW_COUNT, 3), 0.1)])
    curve = learning_curve(features, Y, sizes=sizes, folds=FOLD_LABELS, weights=weights, **options)

    folds = make_folds(FOLD_LABELS, None, 0, TrainingData.from_arrays(features, Y, weights, None))
    _, nested_folds = make_nested_folds(folds, weights, sizes, seed=0)
    for fold, size_index in np.ndindex(3, len(sizes)):
        partition_counts = nested_folds.train[len(sizes) * fold + size_index]
        is_training = (partition_counts[nested_folds.partition_ids] > 0) & (weights > 0)
        is_held_out = fold == FOLD_LABELS
        assert is_training.sum() == sizes[size_index]
        assert not is_training[is_held_out].any()
        y_pred = fit(features, Y, weights=weights * is_training, **options).predict(features)
        actual = [curve.train_scores[fold, size_index], curve.held_out_scores[fold, size_index]]
        expected = [metrics.mse(Y, y_pred, weights * mask) for mask in (is_training, is_held_out)]
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def test_learning_curve_of_least_squares_matches_expected_errors():
    """The expected errors are known for Gaussian columns, k parameters and unit noise."""
    n = np.array([20, 40, 160])
    k = 6
    curves = []
    for seed in range(40):
        X, y = datasets.sparse_correlated(200, k - 1, 2, seed=seed)
        curves.append(learning_curve(X, y, sizes=n, folds=5, seed=seed))
    assert_within_three_standard_errors([curve.train for curve in curves], 1 - k / n)
    expected_held_out = (1 + 1 / n) * (n - 2) / (n - k - 1)
    assert_within_three_standard_errors([curve.held_out for curve in curves], expected_held_out)


@pytest.mark.parametrize(("sizes", "expected"), [(3, [20, 40, 60]), ([1.0, 0.5], [30, 60])])
def test_learning_curve_converts_sizes_to_row_counts(sizes, expected):
    assert learning_curve(X, Y, sizes=sizes, folds=FOLD_LABELS).values.tolist() == expected


def test_learning_curve_with_time_series_split_trains_on_earlier_rows():
    curve = learning_curve(X, Y, sizes=[30], folds=TimeSeriesSplit(2))
    assert curve.train_scores[0, 0] == pytest.approx(jaxreg.ols(X[:30], Y[:30]).rss / 30)


def test_curve_plot_against_degree_labels_underfitting_and_overfitting():
    curve = complexity_curve(*datasets.noisy_sine(), degrees=14)
    assert 3 <= curve.best <= 7
    assert curve.held_out[-1] > 2 * curve.held_out.min()
    assert (np.diff(curve.train) < 0).all()
    assert "best" in str(curve)
    ax = curve.plot()
    assert [text.get_text() for text in ax.texts] == ["← underfitting", "overfitting →"]
    assert_allclose([line.get_ydata() for line in ax.lines[:2]], [curve.held_out, curve.train])


def test_curve_plot_against_lambda_has_underfitting_on_the_right():
    ax = complexity_curve(*datasets.noisy_sine(), degree=14, penalty="ridge").plot()
    assert ax.texts[-1].get_text() == "underfitting →"
    assert ax.get_xscale() == "log"


def test_curve_plot_against_rows_explains_the_gap():
    assert "overfitting" in learning_curve(X, Y).plot().get_xlabel()


def test_learning_curve_with_too_few_steps_reports_not_converged():
    with pytest.warns(jaxreg.ConvergenceWarning):
        curve = learning_curve(X, Y, lam=1e-3, sizes=2, folds=2, optimizer="fista", max_steps=1)
    assert not curve.converged.any()
    assert "NOT converged" in str(curve)
    assert curve.plot().get_legend().get_texts()[-1].get_text() == "not converged"


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (complexity_curve, {"degrees": 3, "lambdas": 5}, "degrees and lambdas were both given"),
        (complexity_curve, {"degrees": 3, "degree": 2}, "degrees and degree=2 were both given"),
        (complexity_curve, {"degrees": [0, 1]}, "at least 1"),
        (complexity_curve, {"degrees": []}, "empty"),
        (complexity_curve, {"degrees": 10**12}, "limit"),
        (complexity_curve, {"degrees": 2, "penalty": "ridge"}, "lam is required"),
        (complexity_curve, {"degrees": 2, "penalty": "lasso"}, "lam is required"),
        (complexity_curve, {"lam": 1}, "lam=1 requires degrees"),
        (complexity_curve, {"penalty": None}, "no λ to vary"),
        (learning_curve, {"penalty": "lasso"}, "lam is required"),
        (learning_curve, {"sizes": [82]}, "has 81 rows"),
        (learning_curve, {"sizes": [2.5]}, "integer row counts"),
    ],
)
def test_curve_with_invalid_argument_raises(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(X, Y, **arguments)
