"""`ols`, compared with statsmodels, and on dependent, rescaled and degenerate data."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import DX, DY, make_regression_data
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from jaxreg import datasets, ols

STATSMODELS_ATTRIBUTES = {
    "params": "params",
    "stderr": "bse",
    "t": "tvalues",
    "p": "pvalues",
    "f": "fvalue",
    "f_p": "f_pvalue",
    "r2": "rsquared",
    "adjusted_r2": "rsquared_adj",
    "aic": "aic",
    "bic": "bic",
    "log_likelihood": "llf",
    "df_resid": "df_resid",
    "rss": "ssr",
}
THREADED_SHAPE = (24_000, 45)  # large enough for two threads
SHAPES_AND_ROBUST = [
    *(((60, 4), robust) for robust in [False, "HC0", "HC1", "HC2", "HC3"]),
    *(((25, 8), robust) for robust in ["HC0", "HC1", "HC2"]),
    *((THREADED_SHAPE, robust) for robust in [False, "HC3"]),
]


@pytest.fixture(autouse=True, scope="module")
def _limit_blas_threads():
    """Idle BLAS threads busy-wait, which multiplies the CPU time of statsmodels."""
    with threadpool_limits(1):
        yield


@pytest.mark.parametrize(("shape", "robust"), SHAPES_AND_ROBUST)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_ols_matches_statsmodels(shape, robust, is_weighted, intercept):
    X, y = make_regression_data(*shape)
    weights = np.random.default_rng(1).uniform(0.2, 5, len(y)) if is_weighted else np.ones(len(y))
    design = sm.add_constant(X) if intercept else X
    expected = sm.WLS(y, design, weights).fit(cov_type=robust or "nonrobust", use_t=True)
    actual = ols(X, y, weights, intercept=intercept, robust=robust)
    for name, statsmodels_name in STATSMODELS_ATTRIBUTES.items():
        expected_value = getattr(expected, statsmodels_name)
        assert_allclose(getattr(actual, name), expected_value, rtol=1e-8, atol=1e-290, err_msg=name)
    assert_allclose(actual.residuals, expected.resid, rtol=0, atol=1e-8)
    assert_allclose(actual.conf_int(0.1), expected.conf_int(0.1), rtol=1e-8)
    assert_allclose(actual.covariance, expected.cov_params(), rtol=1e-8, atol=1e-14)

    prediction = expected.get_prediction(design[:7], weights=weights[:7])
    assert_allclose(actual.predict(X[:7]), prediction.predicted_mean, rtol=1e-8)
    assert_allclose(actual.interval(X[:7], "confidence"), prediction.conf_int(), rtol=1e-8)
    prediction_interval = actual.interval(X[:7], weights=weights[:7])
    assert_allclose(prediction_interval, prediction.conf_int(obs=True), rtol=1e-8)


def test_ols_with_degree_reports_uncentered_monomials():
    X, y = make_regression_data(80, 3)
    a, b = X[:, :2].T
    design = np.column_stack([np.ones(80), a, b, a * a, a * b, b * b])
    expected = sm.OLS(y, design).fit(cov_type="HC3")
    actual = ols(X[:, :2], y, degree=2, robust=True, feature_names=["a", "b"])
    assert actual.names == ("(intercept)", "a", "b", "a^2", "a*b", "b^2")
    assert_allclose(actual.params, expected.params, rtol=1e-8)
    assert_allclose(actual.stderr, expected.bse, rtol=1e-8)
    assert_allclose(actual.f, expected.fvalue, rtol=1e-8)


def test_ols_with_duplicate_column_names_the_later_one():
    result = ols(DX[:, [0, 0, 1]], DY, feature_names=["x", "duplicate", "z"])
    assert result.not_estimable == ("duplicate",)
    assert result.params[1] == pytest.approx(2)


@pytest.mark.parametrize("seed", range(10))
def test_ols_with_dependent_columns_matches_fit_without_them(seed):
    X, y = make_regression_data(200, 4, seed)
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 3, 200)
    one_hot = np.eye(3)[rng.integers(3, size=200)]
    dependent = [X[:, 0] + 273.15, np.full(200, 0.1), 1e6 * X[:, 1] - X[:, 0] / 7, np.zeros(200)]
    redundant_X = np.column_stack([X[:, :2], *dependent, X[:, 2:], one_hot])
    actual = ols(redundant_X, y, weights)
    expected = ols(np.column_stack([X, one_hot[:, :2]]), y, weights)
    assert actual.not_estimable == ("x2", "x3", "x4", "x5", "x10")
    for name in ["params", "stderr", "p"]:
        assert_allclose(getattr(actual, name)[actual.estimable], getattr(expected, name), rtol=1e-8)
        assert np.isnan(getattr(actual, name)[~actual.estimable]).all()
    assert_allclose([actual.aic, actual.f], [expected.aic, expected.f])
    assert_allclose(actual.predict(redundant_X), expected.fitted)


def test_ols_with_dependent_monomial_excludes_its_multiples():
    X, y = make_regression_data(50, 3)
    celsius = X[:, 0] / 1000
    dummy = 0.1 + 0.2 * (np.arange(50) % 2)
    columns = np.column_stack([celsius, celsius + 273.15, dummy])
    actual = ols(columns, y, degree=2, feature_names=["c", "k", "d"])
    assert actual.not_estimable == ("k", "c*k", "k^2", "k*d", "d^2")
    expected = ols(np.column_stack([celsius, dummy, celsius**2, celsius * dummy]), y)
    assert_allclose(actual.t[actual.estimable], expected.t, rtol=1e-7)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("degree", [1, 2])
def test_ols_test_statistics_are_scale_invariant(robust, degree):
    X, y = make_regression_data(60, 4)
    expected = ols(X, y, degree=degree, robust=robust)
    actual = ols(X * [1e-12, 1, 1e15, 3], y * 1e-9, degree=degree, robust=robust)
    assert_allclose([actual.t, actual.p], [expected.t, expected.p], rtol=1e-9)
    assert_allclose(actual.f, expected.f, rtol=1e-9)


def test_ols_with_large_offset_keeps_precision():
    assert ols(1.7e9 + np.arange(4), [1, 3, 5, 7]).params[1] == pytest.approx(2, rel=1e-12)


def test_ols_ignores_zero_weight_rows_and_scale_of_weights():
    X, y = make_regression_data(40, 3)
    X[0] = 1e9
    actual = ols(X, y, weights=1e6 * (np.arange(40) > 4), robust=True)
    expected = ols(X[5:], y[5:], robust=True)
    assert_allclose(actual.p, expected.p, rtol=1e-9)
    assert_allclose(actual.aic, expected.aic, rtol=1e-9)
    assert actual.n == 35


def test_ols_with_more_columns_than_rows_interpolates_without_tests():
    X, y = make_regression_data(4, 9)
    result = ols(X, y)
    assert result.estimable.tolist() == [True] * 4 + [False] * 6
    assert np.isnan(result.p).all()
    assert "the tests are undefined" in result.summary()
    assert_allclose(result.predict(X), y)


def test_ols_with_constant_y_reports_exact_fit():
    X, _ = make_regression_data(4, 9)
    result = ols(X[:, 0], np.full(4, 0.1))
    assert result.params.tolist() == [0.1, 0]
    assert np.isnan(result.r2)
    assert "exact" in result.summary()


def test_ols_with_zero_column_and_no_intercept_estimates_nothing():
    assert ols(np.zeros(4), DY, intercept=False).not_estimable == ("x0",)


def test_ols_with_one_row_fits_the_intercept():
    assert ols([1.0], [2.0]).params[0] == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ols(DX, DY, robust="HC9"), "unknown robust"),
        (lambda: ols(DX, DY).conf_int(0.95), "0.05 gives 95%"),
        (lambda: ols(DX, DY).interval(DX, "both"), "unknown kind"),
        (lambda: ols(DX, DY).interval(DX, weights=[1, 1, 0, 1]), "positive"),
        (lambda: ols(DX, DY).plot("histogram"), "unknown kind"),
        (lambda: ols(DX, DY).plot("fit"), "one column"),
        (lambda: ols([0, 0, 0, 1], [1, 2, 4, 3], robust=True), "row 3 has leverage 1"),
        (lambda: ols([0, np.nan], [1, 2]), "NaN at row 1"),
    ],
)
def test_ols_with_invalid_argument_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_inference_after_pickling_escapes_names_and_plots_statsmodels_residuals():
    X, y = datasets.study_time()
    name = "$\\bad{$\x1b[31m"  # invalid mathtext, and a terminal escape sequence
    result = pickle.loads(pickle.dumps(ols(X, y, feature_names=[name])))
    assert "\x1b" not in result.summary()
    assert f"{result.params[1]:.6g}" in str(result)

    influence = sm.OLS(y, sm.add_constant(X)).fit().get_influence()
    assert_allclose(result.leverage, influence.hat_matrix_diag)
    standardized = influence.resid_studentized_internal
    expected_y_by_kind = {
        "residuals": result.residuals,
        "qq": np.sort(standardized),
        "scale": np.abs(standardized) ** 0.5,
        "leverage": standardized,
        "fit": y,
    }
    for kind, expected_y in expected_y_by_kind.items():
        ax = result.plot(kind)
        ax.figure.canvas.draw()
        assert_allclose(ax.lines[0].get_ydata(), expected_y)
        assert ax.get_xlabel()
        assert ax.get_ylabel()
