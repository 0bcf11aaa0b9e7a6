"""`train_test_split` and `evaluate`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import make_regression_data
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

from jaxreg import cross_validate, evaluate, ols, train_test_split

ROWS = np.arange(100)
X_TRAIN, X_TEST, Y_TRAIN, Y_TEST, _, TEST_WEIGHTS = train_test_split(
    *make_regression_data(), np.arange(60.0)
)


@pytest.fixture(scope="module")
def cv_result():
    # Ridge needs the least compilation, and `evaluate` does not depend on the penalty.
    return cross_validate(X_TRAIN, Y_TRAIN, lambdas=10, folds=3, penalty="ridge")


def assert_closest_test_size(test_part, labels):
    assert abs(len(test_part) - 20) <= np.bincount(labels).max() / 2


def test_split_of_frame_and_list_keeps_rows_aligned():
    frame = pd.DataFrame({"a": ROWS, "text": "x"}, index=ROWS[::-1])
    X, X_test, y, y_test = train_test_split(frame, list(ROWS), test_size=0.07)
    assert len(y_test) == 7
    assert sorted([*y, *y_test]) == list(ROWS)
    assert X["a"].tolist() == y.tolist()
    assert X_test["a"].tolist() == y_test.tolist()


def test_split_is_determined_by_seed_and_test_row_count():
    _, expected = train_test_split(ROWS, test_size=0.07)
    _, same_seed = train_test_split(ROWS, test_size=7)
    _, other_seed = train_test_split(ROWS, test_size=7, seed=1)
    assert (same_seed == expected).all()
    assert (other_seed != expected).any()


def test_split_of_coo_matrix_selects_rows():
    _, X_test, _, test_rows = train_test_split(scipy.sparse.coo_matrix(np.diag(ROWS)), ROWS)
    assert (X_test.toarray() == np.diag(ROWS)[test_rows]).all()


@pytest.mark.parametrize("seed", range(10))
def test_split_with_groups_or_time_keeps_groups_intact_and_tests_latest_rows(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(20, size=100)
    train, test = train_test_split(groups, groups=groups.astype(str), seed=seed)
    assert set(train).isdisjoint(test)
    assert_closest_test_size(test, groups)

    days = rng.integers(30, size=100)
    dates = np.datetime64("2020-01-15") + days.astype("timedelta64[D]")
    for time in (days, dates, dates.astype(str), pd.Series(dates).dt.tz_localize("UTC")):
        train, test = train_test_split(days, time=time)
        assert train.max() < test.min()
        assert_closest_test_size(test, days)

    train, test = train_test_split(days, time=days, groups=days // 7)
    assert train.max() // 7 < test.min() // 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"test_size": 1.0}, "between 0 and 1"),
        ({"test_size": 100}, "training or test set empty"),
        ({"test_size": "a"}, "a fraction or a row count"),
        ({"groups": np.zeros_like(ROWS)}, "only one group"),
        ({"groups": ROWS[:5]}, "groups has 5 rows"),
        ({"time": np.zeros_like(ROWS)}, "no time"),
        ({"time": ROWS, "groups": ROWS % 2}, "splits no group"),
        ({"time": np.where(ROWS == 3, np.nan, ROWS)}, "row 3"),
        ({"time": ["9/1/2020", "10/1/2020"] * 50}, "ISO 8601"),
    ],
)
def test_split_with_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        train_test_split(ROWS, **arguments)


def test_split_with_unequal_row_counts_raises():
    with pytest.raises(ValueError, match=r"\[100, 5\]"):
        train_test_split(ROWS, ROWS[:5])


def test_evaluate_with_weights_matches_sklearn_metrics(cv_result):
    inference = ols(X_TRAIN, Y_TRAIN)
    for result, predictor in [(cv_result, cv_result.model), (inference, inference)]:
        y_pred = predictor.predict(X_TEST)
        mse = mean_squared_error(Y_TEST, y_pred, sample_weight=TEST_WEIGHTS)
        r2 = r2_score(Y_TEST, y_pred, sample_weight=TEST_WEIGHTS)
        mae = mean_absolute_error(Y_TEST, y_pred, sample_weight=TEST_WEIGHTS)
        expected = {"mse": mse, "rmse": mse**0.5, "rse": 1 - r2, "r2": r2, "mae": mae}
        assert evaluate(result, X_TEST, Y_TEST, TEST_WEIGHTS) == pytest.approx(expected)


def test_evaluate_with_path_raises(cv_result):
    with pytest.raises(ValueError, match=r"path\[i\]"):
        evaluate(cv_result.path, X_TEST, Y_TEST)


def test_evaluate_with_unequal_row_counts_raises(cv_result):
    with pytest.raises(ValueError, match="y has 48 rows, but X has 12"):
        evaluate(cv_result, X_TEST, Y_TRAIN)
