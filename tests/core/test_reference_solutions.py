"""`fit` and `path` against scikit-learn, SciPy and closed forms."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pytest
from benchmarks.workloads import compute_lasso_gaps
from helpers import DX, DY, assert_coefs, fit_sklearn_reference, log_cosh, make_regression_data
from scipy.optimize import minimize, nnls
from sklearn.datasets import load_diabetes
from sklearn.linear_model import PoissonRegressor

from jaxreg import ConvergenceWarning, fit, metrics, optim, path
from jaxreg.penalties import L1, L2, ElasticNet

PENALTIES_BY_L1_RATIO = {1.0: "lasso", 0.0: "ridge", 0.4: ElasticNet(0.4)}
TALL = (60, 8)
WIDE = (25, 250)


def make_weights(row_count):
    return np.random.default_rng(1).uniform(0.2, 2, row_count)


@functools.cache
def fit_weighted_reference(shape, l1_ratio, standardize, intercept):
    X, y = make_regression_data(*shape)
    weights = make_weights(len(y))
    return fit_sklearn_reference(X, y, 0.3, l1_ratio, weights, standardize, intercept)


@pytest.mark.parametrize(("standardize", "intercept"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize("l1_ratio", PENALTIES_BY_L1_RATIO)
@pytest.mark.parametrize("optimizer", ["auto", "fista"])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_fit_matches_scikit_learn(shape, optimizer, l1_ratio, standardize, intercept):
    X, y = make_regression_data(*shape)
    model = fit(
        X,
        y,
        0.3,
        penalty=PENALTIES_BY_L1_RATIO[l1_ratio],
        optimizer=optimizer,
        weights=make_weights(len(y)),
        standardize=standardize,
        intercept=intercept,
        tol=1e-13,
    )
    expected_coef, expected_intercept = fit_weighted_reference(
        shape, l1_ratio, standardize, intercept
    )
    assert expected_coef.any() and model.certificate == "duality gap"
    np.testing.assert_allclose(model.coef, expected_coef, atol=1e-5)
    assert model.intercept == pytest.approx(expected_intercept, abs=1e-4)
    np.testing.assert_array_equal(model.coef == 0, expected_coef == 0)


@pytest.mark.parametrize(("penalty_class", "l1_ratio", "power"), [(L1, 1.0, 1), (L2, 0.0, 0.5)])
@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_penalty_factors_equal_rescaled_columns(penalty_class, l1_ratio, power, shape):
    X, y = make_regression_data(*shape)
    factors = np.random.default_rng(2).uniform(0.3, 3, X.shape[1])
    model = fit(X, y, 0.2, penalty=penalty_class(factors), standardize=False)
    scales = factors**power
    expected_coef, _ = fit_sklearn_reference(X / scales, y, 0.2, l1_ratio, standardize=False)
    np.testing.assert_allclose(model.coef, expected_coef / scales, atol=1e-7)


@pytest.mark.parametrize("loss", ["sse", "mse", "rse"])
@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_multiples_of_squared_loss_rescale_lambda(loss, penalty):
    X, y = make_regression_data()
    factor = {"sse": 2 * len(y), "mse": 2, "rse": 2 / y.var()}[loss]
    actual = path(X, y, 5, loss=loss, penalty=penalty)
    expected = path(X, y, 5, penalty=penalty)
    assert_coefs(actual.lambdas, expected.lambdas * factor)
    assert_coefs(actual.coefs, expected.coefs)


def test_rmse_without_penalty_converges_at_perfect_fit():
    X, _ = make_regression_data()
    coef = np.arange(1, 9)
    assert_coefs(fit(X, X @ coef, penalty=None, loss="rmse").coef, coef)


@pytest.mark.parametrize("optimizer", ["auto", "fista"])
def test_rmse_with_lasso_is_square_root_lasso(optimizer):
    X, y = make_regression_data()
    model = fit(X, y, 0.1, loss="rmse", optimizer=optimizer, tol=1e-11)
    assert model.certificate == "duality gap"
    if optimizer == "auto":
        assert model.steps == 0
    expected_coef, _ = fit_sklearn_reference(X, y, 0.1 * metrics.rmse(y, model.predict(X)))
    assert_coefs(model.coef, expected_coef)


@pytest.mark.parametrize("shape", [(30, 100), (30, 400)])
def test_square_root_lasso_converges_where_it_interpolates(shape):
    X, y = make_regression_data(*shape)
    result = path(X, y, loss="rmse")
    assert result.converged.all()
    assert metrics.rmse(y, result[-1].predict(X)) < 1e-5


def fit_log_cosh_lasso_with_scipy(X, y, lam):
    """Return the coefficients and the intercept, optimizing over positive and negative parts."""
    row_count, column_count = X.shape

    def split_variables(variables):
        return variables[:column_count] - variables[column_count:-1], variables[-1]

    def compute_value_and_gradient(variables):
        coef, intercept = split_variables(variables)
        residuals = y - X @ coef - intercept
        slopes = np.tanh(residuals)
        correlations = X.T @ slopes / row_count
        value = np.log(np.cosh(residuals)).mean() + lam * variables[:-1].sum()
        return value, np.r_[lam - correlations, lam + correlations, -slopes.mean()]

    result = minimize(
        compute_value_and_gradient,
        np.zeros(2 * column_count + 1),
        jac=True,
        bounds=[(0, None)] * (2 * column_count) + [(None, None)],
        options={"ftol": 0, "gtol": 1e-12},
    )
    return split_variables(result.x)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_log_cosh_lasso_matches_scipy(shape):
    X, y = make_regression_data(*shape)
    y[0] += 50
    scales = X.std(axis=0)
    standardized_X = (X - X.mean(axis=0)) / scales
    expected_coef, expected_intercept = fit_log_cosh_lasso_with_scipy(standardized_X, y, 0.1)
    model = fit(X, y, 0.1, loss=log_cosh, tol=1e-10)
    assert model.certificate == "optimality residual"
    assert 0 < np.count_nonzero(model.coef) < X.shape[1]
    np.testing.assert_allclose(model.coef * scales, expected_coef, atol=1e-4)
    np.testing.assert_allclose(model.predict(X).mean(), expected_intercept, atol=1e-4)


def poisson(y, log_rate, weights):
    return jnp.average(jnp.exp(log_rate) - y * log_rate, weights=weights)


def test_loss_with_intercept_far_from_y_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    y = rng.poisson(np.exp(7 + X @ [0.3, -0.2, 0]))
    options = {"loss": poisson, "penalty": "ridge", "standardize": False}
    model = fit(X, y, 5.0, tol=1e-10, **options)
    expected = PoissonRegressor(alpha=5.0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_coefs([*model.coef, model.intercept], [*expected.coef_, expected.intercept_])
    constant_model = fit(X, np.full(80, 3), 5.0, **options)
    assert_coefs([*constant_model.coef, constant_model.intercept], [0, 0, 0, np.log(3)])


@dataclass
class NonNegative:
    """A user's penalty that is not a pytree, and has neither `lambda_max` nor `conjugate`."""

    slope: float = 0.0

    def value(self, coef):
        return self.slope * coef.sum()

    def prox(self, z, step):
        return jnp.maximum(z - self.slope * step, 0)


def test_custom_penalty_matches_nonnegative_least_squares():
    X, y = make_regression_data()
    penalty = NonNegative()
    model = fit(X, y, 1, penalty=penalty, tol=1e-10)
    assert model.certificate == "optimality residual"
    expected_coef, _ = nnls(X - X.mean(axis=0), y - y.mean())
    assert_coefs(model.coef, expected_coef)

    penalty.slope = 1.0
    nonzero_counts = np.count_nonzero(path(X, y, 30, penalty=penalty).coefs, axis=1)
    assert nonzero_counts[0] == 0
    assert nonzero_counts[-1] == np.count_nonzero(model.coef)


def make_clipped_fista(learning_rate, penalty, lam):
    return optax.chain(optax.clip(9), optim.fista(learning_rate, penalty, lam))


OPTIMIZER_CASES = {
    **{
        name: {"optimizer": name}
        for name in ["gd", "momentum", "nesterov", "adam", "lbfgs", "ista"]
    },
    "transformation": {"optimizer": optax.sgd(0.1, momentum=0.5)},
    "factory": {"optimizer": optax.sgd, "learning_rate": 0.1},
    "schedule": {"optimizer": "gd", "learning_rate": optax.linear_schedule(0.01, 0.1, 50)},
    "proximal chain": {"optimizer": optim.Proximal(make_clipped_fista)},
}


@pytest.mark.parametrize("case", OPTIMIZER_CASES)
def test_optimizer_without_warm_start_reaches_ridge_solution(case):
    X, y = make_regression_data()
    result = path(X, y, [10, 0.1], penalty="ridge", tol=1e-10, **OPTIMIZER_CASES[case])
    assert result.steps.all()
    for model in result:
        expected_coef, _ = fit_sklearn_reference(X, y, model.lam, 0)
        np.testing.assert_allclose(model.coef, expected_coef, atol=1e-3)


def test_divergence_is_flagged_and_does_not_affect_later_lambdas():
    lambdas = np.geomspace(1e3, 0.01, 40)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        result = path(DX, DY, lambdas, penalty="ridge", optimizer="gd", learning_rate=0.5)
    is_stable = 0.5 * (1 + lambdas) < 2
    np.testing.assert_array_equal(result.converged, is_stable)


@pytest.mark.parametrize("l1_ratio", PENALTIES_BY_L1_RATIO)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
def test_duality_gap_bounds_true_suboptimality(l1_ratio, seed):
    X, y = make_regression_data(seed=seed)

    def compute_objective(coef, intercept):
        w = coef * X.std(axis=0)
        penalty = l1_ratio * np.abs(w).sum() + (1 - l1_ratio) * w @ w / 2
        return np.mean((y - X @ coef - intercept) ** 2) / 2 + 0.05 * penalty

    penalty = PENALTIES_BY_L1_RATIO[l1_ratio]
    model = fit(X, y, 0.05, penalty=penalty, optimizer="fista", max_steps=10)
    minimum = compute_objective(*fit_sklearn_reference(X, y, 0.05, l1_ratio))
    excess = compute_objective(model.coef, model.intercept) - minimum
    assert 0 < excess / (y.var() / 2) <= model.gap


def test_explicit_lambdas_keep_their_order_and_duplicates():
    result = path(DX, DY, [0.5, 3, 0, 0.5, 1])
    assert result.lambdas.tolist() == [0.5, 3, 0, 0.5, 1]
    assert_coefs(result.coefs[:, 0], [1.5, 0, 2, 1.5, 1])
    assert_coefs(result.predict([[1, 0]]), [[1.5, 0, 2, 1.5, 1]])


@pytest.mark.parametrize("l1_ratio", PENALTIES_BY_L1_RATIO)
@pytest.mark.parametrize(("scale", "standardize"), [(1, True), (1e6, True), (1e-4, False)])
def test_automatic_grid_spans_null_model_to_least_squares(l1_ratio, scale, standardize):
    X, y = make_regression_data()
    X, y = X * scale, y * scale
    result = path(X, y, penalty=PENALTIES_BY_L1_RATIO[l1_ratio], standardize=standardize)
    least_squares_r2 = metrics.r2(y, fit(X, y, penalty=None).predict(X))
    assert metrics.r2(y, result[0].predict(X)) < 0.03
    assert metrics.r2(y, result[-1].predict(X)) > least_squares_r2 - 1e-3
    if l1_ratio == 1:
        assert not result.coefs[0].any() and result.coefs[1].any()


@pytest.mark.parametrize("options", [{}, {"optimizer": "fista"}, {"max_steps": 0}])
def test_growing_working_sets_converge_on_all_columns(options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 800))
    y = rng.normal(size=250)
    result = path(X, y, 30, **options)
    assert np.count_nonzero(result.coefs[-1]) > 220
    assert compute_lasso_gaps(X, y, result.lambdas, result.coefs).max() <= 1e-6


@pytest.mark.parametrize("seed", range(12))
def test_degenerate_designs_converge(seed):
    """Dummy columns with copies and sums among them, in tall and in wide data."""
    rng = np.random.default_rng(seed)
    row_count, column_count = [(40, 30), (20, 30), (20, 240)][seed % 3]
    X = (rng.random((row_count, column_count)) < rng.uniform(0.05, 0.5)).astype(float)
    dependent_count = column_count // 3
    first_terms = X[:, rng.integers(column_count, size=dependent_count)]
    second_terms = X[:, rng.integers(column_count, size=dependent_count)]
    X[:, :dependent_count] = first_terms + second_terms if seed % 2 else first_terms
    y = X[:, :4].sum(axis=1) + rng.integers(-1, 2, row_count)
    result = path(X, y)
    assert compute_lasso_gaps(X, y, result.lambdas, result.coefs).max() <= 1e-6


def test_diabetes_features_enter_in_published_order(data_directory):
    published = json.loads(Path(data_directory, "published.json").read_text())["diabetes"]
    X, y = load_diabetes(return_X_y=True)
    entry_indices = (path(X, y, 2000).coefs != 0).argmax(axis=0)
    assert (np.argsort(entry_indices) + 1).tolist() == published["entry_order"]
