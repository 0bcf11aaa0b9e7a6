"""Polynomial features, and the option ``degree``."""

import pickle
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import fit_sklearn_reference, log_cosh, make_regression_data
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose
from sklearn import preprocessing

from jaxreg import compare, cross_validate, fit, ols, path, solve
from jaxreg._core.polynomial_features import PolynomialFeatures

X, Y = make_regression_data(60, 3)
FOLD_LABELS = np.arange(60) % 3


def compute_monomials(X, degree):
    return preprocessing.PolynomialFeatures(degree, include_bias=False).fit_transform(X)


@pytest.mark.parametrize("seed", range(8))
def test_terms_coefficients_and_names_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    column_count = rng.integers(1, 5)
    degree = rng.integers(2, 6)
    X = rng.normal(1, 1, (30, column_count))
    weights = rng.uniform(size=30)
    polynomial, table = PolynomialFeatures.from_training_rows(X, weights, degree)
    centered_X = X - np.average(X, axis=0, weights=weights)
    assert_allclose(table, compute_monomials(centered_X, degree), rtol=1e-9)

    coefs = rng.normal(size=(2, table.shape[1]))
    intercepts = rng.normal(size=2)
    monomial_coefs, monomial_intercepts = polynomial.to_monomial_basis(coefs, intercepts)
    predictions = compute_monomials(X, degree) @ monomial_coefs.T + monomial_intercepts
    assert_allclose(predictions, table @ coefs.T + intercepts, rtol=1e-8)

    reference = preprocessing.PolynomialFeatures(degree, include_bias=False).fit(X)
    expected_names = tuple(name.replace(" ", "*") for name in reference.get_feature_names_out())
    assert polynomial.get_names([f"x{index}" for index in range(column_count)]) == expected_names


@pytest.mark.parametrize("intercept", [True, False])
def test_traced_terms_keep_dtype_and_match_numpy(intercept):
    def expand_and_convert(X, weights, coef):
        polynomial, table = PolynomialFeatures.from_training_rows(X, weights, 3, intercept)
        return table, *polynomial.to_monomial_basis(coef, coef[0])

    inputs = np.c_[X[:, :2], FOLD_LABELS > 0], FOLD_LABELS.astype(float), np.linspace(0, 1, 19)
    traced_outputs = jax.jit(expand_and_convert)(*inputs)
    for actual, expected in zip(traced_outputs, expand_and_convert(*inputs), strict=True):
        assert actual.dtype == jnp.float32
        assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("intercept", [True, False])
def test_penalty_acts_on_centered_terms_and_coef_is_for_monomials(intercept):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = fit(frame, Y, 0.05, degree=2, intercept=intercept)
    table = compute_monomials(X - X.mean(axis=0) if intercept else X, 2)
    expected_coef, expected_intercept = fit_sklearn_reference(table, Y, 0.05, intercept=intercept)
    expected_predictions = table @ expected_coef + expected_intercept
    assert 0 < np.count_nonzero(expected_coef) < 9
    assert "a*c" in model.features.names
    assert_allclose(model.centred.coef, expected_coef, rtol=1e-6)
    predictions = compute_monomials(X, 2) @ model.coef + model.intercept
    assert_allclose(predictions, expected_predictions, rtol=1e-6)

    unpickled = pickle.loads(pickle.dumps(model))
    assert_allclose(unpickled.predict(frame[["c", "b", "a"]]), expected_predictions, rtol=1e-6)
    with pytest.raises(ValueError, match="X has 9 columns, but the model has 3"):
        model.predict(table)


@pytest.mark.parametrize("degree", [3, 10, 20])
def test_high_degree_on_calendar_years_matches_chebyshev_fit(degree):
    years = np.arange(1900.0, 2021)
    y = np.sin(years / 9) + np.random.default_rng(0).normal(0, 0.1, len(years))
    midpoints = years[1:] - 0.5
    expected = Chebyshev.fit(years, y, degree)(midpoints)
    inference = ols(years, y, degree=degree)
    model = fit(years, y, penalty=None, degree=degree)
    assert not inference.not_estimable and model.converged
    assert_allclose(inference.predict(midpoints), expected, rtol=0, atol=1e-8)
    assert_allclose(model.predict(midpoints), expected, rtol=0, atol=1e-8)


def test_monomial_coefficients_of_calendar_years_are_exact():
    roots = [2001, 2004, 2009]
    expected = np.poly([Fraction(root) for root in roots])[::-1].astype(float)
    years = np.arange(2000, 2011)
    y = np.prod(years[:, None] - roots, axis=1)
    assert_allclose(ols(years, y, degree=3).params, expected, rtol=1e-13)


def test_predictions_are_invariant_to_shifted_columns():
    original = path(X, Y, [0.3, 0.01], degree=2)
    shifted = path(X + 2000, Y, [0.3, 0.01], degree=2)
    assert_allclose(shifted.predict(X + 2000), original.predict(X), rtol=1e-8)
    assert "x0*x1" in [line.get_label() for line in shifted.plot().lines]


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge"}, {"loss": log_cosh, "tol": 1e-9}])
def test_each_fold_equals_fit_on_its_training_rows(options):
    result = cross_validate(X, Y, [0.02, 0.3], FOLD_LABELS, degree=2, **options)
    for fold in range(3):
        is_held_out = fold == FOLD_LABELS
        expected = path(X[~is_held_out], Y[~is_held_out], [0.02, 0.3], degree=2, **options)
        squared_errors = (expected.predict(X[is_held_out]) - Y[is_held_out, None]) ** 2
        assert_allclose(result.fold_coefs[fold], expected.coefs, rtol=1e-5, atol=1e-6)
        assert_allclose(result.scores[fold], squared_errors.mean(axis=0), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
def test_held_out_row_does_not_leak_into_centering():
    X_with_outlier = X.copy()
    X_with_outlier[0, 1] = 1e9
    lambdas = [0.3, 0.02, 0]
    clean = cross_validate(X, Y, lambdas, FOLD_LABELS, degree=2)
    contaminated = cross_validate(X_with_outlier, Y, lambdas, FOLD_LABELS, degree=2)
    assert_allclose(contaminated.fold_coefs[0], clean.fold_coefs[0], rtol=1e-10)
    assert not np.allclose(contaminated.fold_coefs[1], clean.fold_coefs[1])


def test_integer_weights_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 4, 60)
    rows = np.repeat(np.arange(60), counts)
    weighted = cross_validate(X, Y, 20, FOLD_LABELS, weights=counts, degree=2)
    repeated = cross_validate(X[rows], Y[rows], 20, FOLD_LABELS[rows], degree=2)
    assert_allclose(weighted.lambdas, repeated.lambdas, rtol=1e-8)
    assert_allclose(weighted.mean, repeated.mean, rtol=1e-8)
    assert_allclose(weighted.model.coef, repeated.model.coef, rtol=1e-7)


def test_automatic_grid_is_extended_while_score_improves():
    y = X[:, 0] ** 2 + 1e-4 * Y
    result = cross_validate(X, y, 20, FOLD_LABELS, degree=2)
    assert len(result.lambdas) > 20
    assert result.scores.shape == (3, len(result.lambdas))
    assert result.model.coef[3] == pytest.approx(1, rel=1e-4)


def test_score_with_more_terms_than_rows_matches_scikit_learn():
    X, y = make_regression_data(30, 20)
    labels = FOLD_LABELS[:30]
    result = cross_validate(X, y, [0.5, 0.2], labels, degree=2)
    is_training = labels != 1
    table = compute_monomials(X - X[is_training].mean(axis=0), 2)
    coef, intercept = fit_sklearn_reference(table[is_training], y[is_training], 0.2)
    residuals = (y - table @ coef - intercept)[~is_training]
    assert result.scores[1, 1] == pytest.approx(np.mean(residuals**2), rel=1e-6)


def test_redundant_terms_of_dummies_get_zero_coefficients():
    dummy = 0.1 + 0.2 * (np.arange(60) % 2)
    columns = np.c_[dummy, 0.7 - dummy, X[:, 0]]
    model = fit(columns, Y + 9 * dummy, 0.01, penalty="ridge", degree=2)
    zero_names = np.array(model.features.names)[model.coef == 0]
    assert zero_names.tolist() == ["x0^2", "x0*x1", "x1^2"]


@pytest.mark.parametrize(
    ("shape", "degree", "message"),
    [
        ((5, 300), 5, "terms, and the limit"),
        ((3_000_000, 30), 4, "GB of memory"),
        ((5, 1), 10**9, "the limit is 100"),
        ((5, 1), 0, "degree must be an integer"),
        ((5, 1), 2.0, "degree must be an integer"),
    ],
)
@pytest.mark.parametrize("fit_model", [ols, path])
def test_invalid_or_too_large_degree_raises(fit_model, shape, degree, message):
    with pytest.raises(ValueError, match=message):
        fit_model(np.broadcast_to(1.0, shape), np.ones(shape[0]), degree=degree)


def test_overflow_error_names_the_term():
    with pytest.raises(ValueError, match=r"x0\^4.*lower the degree"):
        ols(1e30 * X[:, 0], Y, degree=12)


QUADRATIC_X = np.random.default_rng(0).uniform(1, 4, (50, 2))
QUADRATIC_Y = 1 + 2 * QUADRATIC_X[:, 0] * QUADRATIC_X[:, 1] - QUADRATIC_X[:, 1] ** 2
QUADRATIC_PARAMS = [1, 0, 0, 0, 2, -1]


@pytest.mark.parametrize("use_float64", [True, False])
def test_solve_with_degree_recovers_polynomial(use_float64):
    with jax.enable_x64(use_float64):
        solution = solve(QUADRATIC_X, QUADRATIC_Y, penalty=None, degree=2, tol=1e-6)
    assert_allclose(np.append(solution.intercept, solution.coef), QUADRATIC_PARAMS, atol=1e-3)


def test_compare_with_degree_recovers_polynomial():
    options = {"penalty": None, "degree": 2}
    trace = compare(QUADRATIC_X, QUADRATIC_Y, "fista", steps=200, iterates=True, **options)["fista"]
    params = np.append(trace.intercepts[-1, 0, 0, -1], trace.coefs[-1, 0, 0, -1])
    assert_allclose(params, QUADRATIC_PARAMS, atol=1e-3)


def test_score_with_many_rows_uses_each_folds_centering():
    X, y = make_regression_data(5000, 3)
    labels = np.arange(5000) % 3
    is_held_out = labels == 0
    result = cross_validate(X, y, [0.01], labels, degree=2)
    model = fit(X[~is_held_out], y[~is_held_out], 0.01, degree=2)
    residuals = (y - model.predict(X))[is_held_out]
    assert_allclose(result.scores[0, 0], np.mean(residuals**2), rtol=1e-8)
