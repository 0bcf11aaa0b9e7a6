"""`ols`, compared with NIST's certified values and with published tables."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxreg import datasets, evaluate, fit, ols

NIST_NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST_NAMES += [f"Wampler{number}" for number in range(1, 6)]


def load_nist_dataset(data_directory, name):
    """Return X, y and the certified values."""
    nist_directory = Path(data_directory, "nist")
    certified = json.loads((nist_directory / "certified.json").read_text())[name]
    table = np.loadtxt(nist_directory / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, 1:], table[:, 0], certified


def count_correct_digits(actual, certified):
    """Return the smallest log relative error. It is absolute where the certified value is 0."""
    certified = np.array(certified, float)
    error = np.abs(actual - certified) / np.where(certified == 0, 1, np.abs(certified))
    return -np.log10(max(np.max(error), 1e-15))


@pytest.mark.parametrize("name", NIST_NAMES)
def test_ols_on_nist_data_matches_certified_values(name, data_directory):
    X, y, certified = load_nist_dataset(data_directory, name)
    result = ols(X, y, intercept=certified["intercept"], degree=certified["degree"])
    digit_count = count_correct_digits(result.params, certified["params"])
    assert digit_count >= certified["digits_matched"]["numpy_qr_params"] - 1.5
    assert digit_count >= 7
    assert not result.not_estimable
    assert result.df_resid == certified["df_resid"]
    assert count_correct_digits(result.stderr, certified["param_sd"]) >= 8
    assert count_correct_digits(result.sigma, certified["residual_sd"]) >= 8
    assert count_correct_digits(result.r2, certified["r2"]) >= 11
    if certified["f_statistic"] == "Infinity":
        assert "exact up to rounding error" in result.summary()
    else:
        assert count_correct_digits(result.f, certified["f_statistic"]) >= 10


def test_ols_on_raw_powers_of_filip_keeps_every_column(data_directory):
    X, y, certified = load_nist_dataset(data_directory, "Filip")
    result = ols(X ** np.arange(1, 11), y)
    assert count_correct_digits(result.params, certified["params"]) >= 7


def test_ols_and_lasso_on_prostate_data_match_published_tables(data_directory):
    published = json.loads(Path(data_directory, "published.json").read_text())["prostate"]
    frame = pd.read_csv(Path(data_directory, "prostate.csv"))
    X = frame[published["terms"][1:]]
    X = (X - X.mean()) / X.std()
    y = frame["lpsa"]
    is_training = frame["train"] == 1
    X_test = X[~is_training]
    y_test = y[~is_training]

    result = ols(X[is_training], y[is_training])
    assert result.params.round(2).tolist() == published["table_3_2"]["coef"]
    assert result.stderr.round(2).tolist() == published["table_3_2"]["std_error"]
    assert result.t.round(2).tolist() == published["table_3_2"]["z"]

    lam = published["recomputed_not_published"]["lasso"]["penalty"]
    lasso = fit(X[is_training], y[is_training], lam)
    lasso_params = np.append(lasso.intercept, lasso.coef)
    for name, model, params in [("ls", result, result.params), ("lasso", lasso, lasso_params)]:
        expected = published["table_3_3"][name]
        squared_errors = (y_test - model.predict(X_test)) ** 2
        assert [round(value, 3) if value != 0 else None for value in params] == expected["coef"]
        assert round(evaluate(model, X_test, y_test)["mse"], 3) == expected["test_error"]
        assert round(squared_errors.sem(), 3) == expected["std_error"]


def test_ols_on_nine_houses_excludes_constant_columns():
    houses = datasets.nine_houses()
    result = ols(*houses, feature_names=houses.feature_names)
    assert result.params[:4].round(2).tolist() == [57640.16, 2613.42, 5839.95, -601.51]
    assert result.not_estimable == ("apartment", "row_house", "corner_house", "detached")
    assert round(result.r2, 3) == 0.806
    assert result.df_resid == 5
    assert result.summary().count("not estimable") == 4
