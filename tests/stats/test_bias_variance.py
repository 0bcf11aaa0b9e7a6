"""`bias_variance`, compared with closed forms and with loops of single fits."""

import numpy as np
import pytest
from helpers import log_cosh, make_regression_data
from numpy.testing import assert_allclose

import jaxreg
from jaxreg import bias_variance, datasets, fit

SINE = datasets.noisy_sine(40)


def sample_uniform_rows(rng):
    return rng.uniform(size=(40, 1))


def sample_varying_row_count(rng):
    return np.ones(rng.integers(9, 99))


def compute_unweighted_loss(y, y_pred, weights):
    return (y - y_pred).var()


def simulate_on_random_rows(**arguments):
    return bias_variance(sample_uniform_rows, SINE.truth, noise=0.3, repeats=300, **arguments)


def assert_components_sum_to_error(result):
    component_sum = result.bias2 + result.variance + result.noise
    assert (np.abs(component_sum - result.error) < 3 * result.error_se).all()


def test_simulation_with_ridge_matches_closed_form():
    data = datasets.sparse_correlated(50, 8, 3)
    X_test = datasets.sparse_correlated(30, 8, seed=1).X
    lambdas = np.array([0.1, 0, 3, 0.5])
    repeats = 20_000
    result = bias_variance(
        data.X,
        data.truth,
        lambdas=lambdas,
        noise=2,
        X_test=X_test,
        penalty="ridge",
        repeats=repeats,
    )
    Z = (data.X - data.X.mean(axis=0)) / data.X.std(axis=0)
    Z_test = (X_test - data.X.mean(axis=0)) / data.X.std(axis=0)
    for index, lam in enumerate(lambdas):
        smoother = 1 / 50 + Z_test @ np.linalg.solve(Z.T @ Z + 50 * lam * np.eye(8), Z.T)
        expected_bias2 = np.mean((smoother @ data.truth(data.X) - data.truth(X_test)) ** 2)
        variance_of_mean = result.variance[index] / repeats
        tolerance = 3 * (expected_bias2 * variance_of_mean) ** 0.5 + 2 * variance_of_mean
        assert abs(result.bias2[index] - expected_bias2) < tolerance
        expected_variance = 4 * (smoother**2).sum(axis=1).mean()
        assert result.variance[index] == pytest.approx(expected_variance, rel=0.015)
    assert result.noise == 4
    assert result.converged.all()
    assert_components_sum_to_error(result)


def test_simulation_with_least_squares_on_fixed_rows_has_variance_k_over_n():
    result = bias_variance(SINE.X, SINE.truth, degrees=9, noise=0.3, repeats=5000)
    assert_allclose(result.variance, 0.09 * np.arange(2, 11) / 40, rtol=0.04)
    y_mean = SINE.truth(SINE.X)
    expected_bias2 = [jaxreg.ols(SINE.X, y_mean, degree=degree).rss / 40 for degree in range(1, 10)]
    assert_allclose(result.bias2, expected_bias2, rtol=1e-3, atol=2e-5)
    assert_components_sum_to_error(result)


@pytest.mark.parametrize("grid", [{"degrees": 6}, {"lambdas": 6, "degree": 5}])
def test_simulation_on_random_rows_has_components_that_sum_to_error(grid):
    result = simulate_on_random_rows(**grid)
    assert_components_sum_to_error(result)
    assert result.bias2[0] > 5 * result.bias2[-1]
    assert result.variance[0] < result.variance[-1]
    plotted = [line.get_ydata() for line in result.plot().lines[:3]]
    assert_allclose(np.sort(plotted), np.sort([result.error, result.variance, result.bias2]))


def test_simulation_repeated_is_seeded_and_does_not_recompile(compile_events):
    first = simulate_on_random_rows(degrees=6)
    compile_events.clear()
    assert (first.error == simulate_on_random_rows(degrees=6, seed=0).error).all()
    assert (first.error != simulate_on_random_rows(degrees=6, seed=1).error).all()
    assert not compile_events


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": None},
        {"lam": 0.05},
        {"lam": 0.05, "penalty": jaxreg.penalties.ElasticNet(0.5), "tol": 1e-13},
        {"lam": 0.05, "penalty": "ridge", "loss": log_cosh, "tol": 1e-9},
    ],
    ids=["least_squares", "lasso", "elastic_net", "custom_loss"],
)
def test_bootstrap_matches_loop_of_fits_scored_out_of_bag(options):
    X, y = make_regression_data(30, 3)
    X[:, 2] = np.arange(30) < 2  # a rare category, which is absent from some samples
    weights = np.arange(1, 31) % 4 + 1
    result = bias_variance(X, y, degrees=[2, 1], repeats=12, weights=weights, **options)

    rngs = np.random.default_rng(0).spawn(12)
    counts = np.array([np.bincount(rng.integers(30, size=30), minlength=30) for rng in rngs])
    # Columns of zeros change no fit, and let degree 1 reuse the compiled shape of degree 2.
    X_by_degree = {2: X, 1: np.pad(X, [(0, 0), (0, 6)])}
    for index, (degree, features) in enumerate(X_by_degree.items()):
        predictions = [
            fit(features, y, weights=weights * count, degree=degree, **options).predict(features)
            for count in counts
        ]
        out_of_bag = np.ma.array(predictions, mask=counts > 0)
        expected_variance = np.ma.average(out_of_bag.var(axis=0, ddof=1), weights=weights)
        expected_error = np.ma.average((out_of_bag - y) ** 2, axis=1, weights=weights).mean()
        assert_allclose(result.variance[index], expected_variance, rtol=1e-5)
        assert_allclose(result.error[index], expected_error, rtol=1e-5)


def test_bootstrap_reports_only_the_sum_of_bias_and_noise():
    result = bias_variance(*datasets.noisy_sine(400), degrees=5)
    assert result.bias2 is None
    assert result.noise is None
    assert "cannot be separated" in str(result)
    assert "cannot be separated" in result.plot().get_xlabel()
    assert result.bias2_plus_noise[-1] == pytest.approx(0.09, rel=0.15)
    assert_allclose(result.bias2_plus_noise + result.variance, result.error, rtol=0.02)


def test_bias_variance_with_too_few_steps_reports_not_converged():
    X, y = make_regression_data()
    with pytest.warns(jaxreg.ConvergenceWarning):
        result = bias_variance(X, y, lambdas=[1e-3], repeats=9, optimizer="fista", max_steps=1)
    assert not result.converged.any()
    assert "NOT converged" in str(result)


@pytest.mark.parametrize(
    ("X", "y", "arguments", "message"),
    [
        (SINE.X, SINE.truth, {}, "noise must be"),
        (SINE.X, SINE.y, {"noise": 1}, "require the true function"),
        (sample_uniform_rows, SINE.y, {}, "require the true function"),
        (SINE.X, SINE.y, {"repeats": 1}, "at least 2"),
        (SINE.X, SINE.y, {"repeats": 10**9}, "1,000,000"),
        (SINE.X, SINE.y, {"lambdas": 10**12}, "100,000"),
        (SINE.X, SINE.truth, {"noise": 1, "X_test": np.zeros(10**6), "lambdas": 10**5}, "memory"),
        (SINE.X, SINE.y, {"seed": -1}, "seed must be .* at least 0"),
        (SINE.X, SINE.y, {"loss": compute_unweighted_loss, "lambdas": [1.0]}, "ignores"),
        (SINE.X, lambda X: X[:3], {"noise": 1}, r"y\(X\) has 3 rows"),
        (SINE.X, SINE.truth, {"noise": 1, "X_test": np.ones((2, 2))}, "2 columns"),
        (sample_varying_row_count, SINE.truth, {"noise": 1}, "one shape"),
    ],
)
def test_bias_variance_with_invalid_argument_raises(X, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        bias_variance(X, y, **arguments)
