"""Gaussian processes, against scikit-learn and simulation."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sklearn_kernels
from threadpoolctl import threadpool_limits

from jaxreg import ConvergenceWarning
from jaxreg.nonlinear import RBF, Linear, Matern, Periodic, gaussian_process

LENGTH_SCALES = [0.7, 3.0, 1.5]


def make_data(row_count, seed=0, column_count=3):
    """Return X and a noisy y that depends only on the first and last columns."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (row_count, column_count))
    return X, np.sin(2 * X[:, 0]) + 0.3 * X[:, -1] ** 2 + 0.2 * rng.normal(size=row_count)


def maximize_sklearn_likelihood(kernel, X, y):
    """Return the highest log-likelihood that scikit-learn finds, in the units of y."""
    reference = GaussianProcessRegressor(kernel + sklearn_kernels.WhiteKernel(), normalize_y=True)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        reference.fit(X, y)
    return reference.log_marginal_likelihood_value_ - len(y) * np.log(y.std())


@pytest.mark.parametrize(
    ("column_count", "kernel", "sklearn_kernel"),
    [
        (3, RBF(amplitude=2, length_scale=LENGTH_SCALES), 4 * sklearn_kernels.RBF(LENGTH_SCALES)),
        *[
            (
                3,
                Matern(nu, amplitude=1, length_scale=LENGTH_SCALES),
                sklearn_kernels.Matern(LENGTH_SCALES, nu=nu),
            )
            for nu in (0.5, 1.5, 2.5)
        ],
        (
            1,
            (Periodic(3, amplitude=1, length_scale=2) + Linear(0, amplitude=3, length_scale=3))
            * RBF(length_scale=5),
            (sklearn_kernels.ExpSineSquared(2, 3) + sklearn_kernels.DotProduct(3))
            * sklearn_kernels.RBF(5),
        ),
    ],
)
def test_gaussian_process_with_fixed_kernel_matches_sklearn(column_count, kernel, sklearn_kernel):
    X, y = make_data(300, column_count=column_count)
    new_X, _ = make_data(1100, seed=1, column_count=column_count)
    model = gaussian_process(X, y, kernel, noise=0.2, mean=0, optimize=False)
    noisy_kernel = sklearn_kernel + sklearn_kernels.WhiteKernel(0.04)
    with threadpool_limits(1):
        reference = GaussianProcessRegressor(noisy_kernel, alpha=0, optimizer=None).fit(X, y)
        expected = reference.predict(new_X, return_std=True)
    assert_allclose(model.predict(new_X, return_std=True), expected, rtol=0, atol=1e-8)
    assert model.log_likelihood == pytest.approx(reference.log_marginal_likelihood_value_, abs=1e-8)


@pytest.mark.parametrize(("row_count", "seed"), [(30, 0), (50, 1), (80, 2), (260, 4)])
def test_gaussian_process_likelihood_is_at_least_that_of_sklearn(row_count, seed):
    X, y = make_data(row_count, seed)
    model = gaussian_process(X, y)
    expected = maximize_sklearn_likelihood(1 * sklearn_kernels.RBF(np.ones(3)), X, y)
    assert model.converged
    assert model.log_likelihood >= expected - 1e-7
    assert model.kernel.length_scale.argmax() == 1  # the column on which y does not depend
    refit = gaussian_process(X, y, model.kernel, model.noise, optimize=False)
    assert refit.log_likelihood == pytest.approx(model.log_likelihood, abs=1e-8)


def test_gaussian_process_with_shared_length_scale_and_restarts_keeps_it_scalar():
    X, y = make_data(60)
    model = gaussian_process(X, y, Matern(0.5, length_scale=1), restarts=2)
    expected = maximize_sklearn_likelihood(1 * sklearn_kernels.Matern(nu=0.5), X, y)
    assert model.log_likelihood >= expected - 1e-7
    assert isinstance(model.kernel.length_scale, float)


def test_gaussian_process_intervals_have_nominal_coverage():
    is_covered = []
    for seed in range(8):
        model = gaussian_process(*make_data(150, seed))
        new_X, new_y = make_data(1000, 100 + seed)
        lower, upper = model.interval(new_X).T
        is_covered.append((lower < new_y) & (new_y < upper))
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.02)
    mean, std = model.predict(new_X, return_std=True)
    assert_allclose(upper, mean + 1.959964 * std, atol=1e-6)


def test_gaussian_process_is_invariant_to_units_and_offsets():
    X, y = make_data(60)
    transformed_X = (X + 2000) * [1e-6, 1, 1e5]
    transformed = gaussian_process(transformed_X, 1e8 * y - 3e9)
    expected = gaussian_process(X, y).predict(X)
    assert_allclose(transformed.predict(transformed_X) / 1e8 + 30, expected, atol=1e-4)


def test_gaussian_process_weights_equal_repeated_rows_and_fixed_values_are_kept():
    X, y = make_data(40)
    counts = np.arange(40) % 3
    kernel = RBF(amplitude=1.5, fixed="amplitude")
    weighted = gaussian_process(X, y, kernel, noise=0.2, weights=counts)
    repeated = gaussian_process(X.repeat(counts, axis=0), y.repeat(counts), kernel, noise=0.2)
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-3)
    assert (weighted.kernel.amplitude, weighted.noise) == pytest.approx((1.5, 0.2))


def test_gaussian_process_with_periodic_kernel_finds_period_and_forecasts():
    def evaluate_signal(t):
        return 0.5 * (t - 2000) + np.sin(2 * np.pi * t / 1.3)

    rng = np.random.default_rng(0)
    t = rng.uniform(2000, 2020, 150)
    y = evaluate_signal(t) + 0.1 * rng.normal(size=150)
    model = gaussian_process(t, y, Linear() + Periodic())
    assert model.kernel.parts[1].period == pytest.approx(1.3, rel=2e-3)
    assert_allclose(model.predict(t + 10), evaluate_signal(t + 10), atol=0.2)
    assert model.plot(until=2030).lines[1].get_xdata()[-1] == 2030
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(t), model.predict(t))


@pytest.mark.parametrize("options", [{}, {"noise": 0}, {"noise": 0, "optimize": False}])
def test_gaussian_process_with_repeated_inputs_interpolates(options):
    model = gaussian_process([0, 0, 1], [1, 1, 2], **options)
    mean, std = model.predict([0, 0.5, 1], return_std=True)
    assert np.isfinite([mean, std]).all()
    assert (std >= 0).all()
    assert_allclose(mean[[0, 2]], [1, 2], atol=1e-6)


def test_gaussian_process_with_constant_column_or_target_fits():
    X, y = make_data(40)
    X[:, 1] = 0.1
    assert gaussian_process(X, y).kernel.length_scale[0] < 5
    mean, std = gaussian_process(X, np.full(40, 0.1)).predict(X + 1, return_std=True)
    assert (mean == 0.1).all()
    assert (std < 1e-15).all()


def test_gaussian_process_at_max_steps_warns():
    with pytest.warns(ConvergenceWarning, match="not at a maximum"):
        model = gaussian_process(*make_data(400), max_steps=1)
    assert not model.converged
    assert "NOT converged" in repr(model)


@pytest.mark.parametrize(
    ("row_count", "options", "message"),
    [
        (200_000, {}, "200,000 rows, too many"),
        (2, {}, "too few points"),
        (9, {"kernel": "cubic"}, "unknown kernel"),
        (9, {"kernel": RBF(length_scale=[1, 2])}, "X has 3 columns"),
        (9, {"kernel": RBF(amplitude=1e200)}, "overflows"),
        (9, {"noise": -1}, "noise must be"),
        (9, {"optimize": False}, "noise must be given"),
    ],
)
def test_gaussian_process_with_invalid_argument_raises(row_count, options, message):
    with pytest.raises(ValueError, match=message):
        gaussian_process(*make_data(row_count), **options)


def test_gaussian_process_with_nan_input_raises_with_row():
    with pytest.raises(ValueError, match="NaN at row 2"):
        gaussian_process([1, 2, np.nan], [1, 2, 3])


@pytest.mark.parametrize(
    ("kernel_class", "options", "message"),
    [
        (RBF, {"length_scale": 0}, "positive"),
        (RBF, {"fixed": "period"}, "unknown name in fixed"),
        (Matern, {"nu": 2}, "nu must be"),
    ],
)
def test_kernel_with_invalid_argument_raises(kernel_class, options, message):
    with pytest.raises(ValueError, match=message):
        kernel_class(**options)


def test_gaussian_process_plot_on_date_column_draws_predictions():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=20)})
    day_indices = np.arange(20)
    model = gaussian_process(frame, np.sin(day_indices / 3) + 0.1 * (-1) ** day_indices)
    curve = model.plot().lines[1].get_ydata()
    assert len(curve) > 20
    assert curve[[0, -1]] == pytest.approx(model.predict(frame)[[0, -1]])
