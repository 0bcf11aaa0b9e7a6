"""Exponential and logistic growth, which need no start."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from jaxreg import ConvergenceWarning
from jaxreg.nonlinear import exponential_growth, logistic_growth

YEARS = np.linspace(1990, 2020, 30)
STEPS = np.linspace(0, 10, len(YEARS))  # the same length, so that compiled code is shared


def evaluate_logistic(t, capacity, rate, midpoint):
    return capacity / (1 + np.exp(-rate * (t - midpoint)))


def evaluate_exponential(t, initial, rate):
    return initial * np.exp(rate * (t - YEARS[0]))


def add_noise(y, std, series_count=None):
    """Return a noisy copy of ``y``, or a column for each of ``series_count`` copies."""
    shape = len(y) if series_count is None else (series_count, len(y))
    return (y + std * np.random.default_rng(0).normal(size=shape)).T


def test_exponential_growth_on_calendar_years_is_exact():
    fit = exponential_growth(2000 + STEPS, 5 * np.exp(0.3 * STEPS))
    assert fit.converged
    assert fit.origin == 2000
    assert (fit.rate, fit.initial) == pytest.approx((0.3, 5), rel=1e-10)
    assert fit.doubling_time == pytest.approx(np.log(2) / 0.3)
    assert "Doubling time 2.31" in repr(fit)
    assert fit.predict(2020) == pytest.approx(5 * np.exp(6))


@pytest.mark.parametrize("amplitude", [1e-30, -4, 1e30])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (1.7e9, 86400), (-50, -1)])
class TestAnyUnitsSignAndOrder:
    @pytest.mark.parametrize("rate", [-2, -1e-3, 1.5])
    def test_exponential_growth_recovers_rate(self, amplitude, origin, unit, rate):
        fit = exponential_growth(origin + unit * STEPS, amplitude * np.exp(rate * STEPS))
        assert fit.rate * unit == pytest.approx(rate, rel=1e-8)
        assert fit.half_life == pytest.approx(-np.log(2) * unit / rate)

    @pytest.mark.parametrize("rate", [-2, -0.3, 1.5])
    def test_logistic_growth_recovers_parameters(self, amplitude, origin, unit, rate):
        fit = logistic_growth(origin + unit * STEPS, evaluate_logistic(STEPS, amplitude, rate, 4))
        actual = (fit.capacity, fit.rate * unit, (fit.midpoint - origin) / unit)
        assert_allclose(actual, (amplitude, rate, 4), rtol=1e-7)


@pytest.mark.parametrize(
    ("fit_growth", "curve", "start"),
    [
        (logistic_growth, evaluate_logistic, (80, -0.3, 2008)),
        (exponential_growth, evaluate_exponential, (80, -0.1)),
    ],
)
def test_growth_estimates_and_covariance_match_scipy(fit_growth, curve, start):
    y = add_noise(evaluate_logistic(YEARS, 80, -0.3, 2008), 2)
    fit = fit_growth(YEARS, y)
    params, covariance = optimize.curve_fit(curve, YEARS, y, start, ftol=1e-15)
    assert_allclose(fit.params, params, rtol=1e-6)
    assert_allclose(fit.covariance, covariance, rtol=1e-3)


def test_logistic_growth_on_nist_rat42_matches_certified_values(data_directory):
    nist_directory = Path(data_directory) / "nist"
    expected = json.loads((nist_directory / "certified.json").read_text())["Rat42"]
    y, t = np.loadtxt(nist_directory / "Rat42.csv", delimiter=",", skiprows=1).T
    fit = logistic_growth(t, y)
    capacity, offset, rate = np.array(expected["params"], float)
    capacity_stderr, _, rate_stderr = np.array(expected["param_sd"], float)
    assert_allclose(fit.params, [capacity, rate, offset / rate], rtol=1e-7)
    assert_allclose(fit.stderr[:2], [capacity_stderr, rate_stderr], rtol=1e-6)


def test_logistic_growth_on_random_curves_is_as_good_as_scipy_started_at_truth():
    rng = np.random.default_rng(1)
    true_params = rng.uniform([1, 0.1, 1992], [1000, 1.5, 2018], (100, 3))
    true_params[::2, 1] *= -1
    series = [
        evaluate_logistic(YEARS, capacity, rate, midpoint) + 0.03 * capacity * rng.normal(size=30)
        for capacity, rate, midpoint in true_params
    ]
    scipy_rss = []
    with warnings.catch_warnings(action="ignore"):
        fits = logistic_growth(YEARS, np.transpose(series))
        for y, start in zip(series, true_params, strict=True):
            params, _ = optimize.curve_fit(evaluate_logistic, YEARS, y, start, maxfev=10**5)
            scipy_rss.append(((evaluate_logistic(YEARS, *params) - y) ** 2).sum())
    assert (fits.rss <= np.array(scipy_rss) * (1 + 1e-8)).all()
    assert fits.converged.mean() > 0.8


def test_logistic_growth_intervals_have_nominal_coverage():
    true_params = np.array([80, 0.25, 2012])
    y = add_noise(evaluate_logistic(YEARS, *true_params), 2, series_count=2000)
    fits = logistic_growth(YEARS, y)
    lower, upper = np.moveaxis(fits.conf_int(), -1, 0)
    coverage = ((lower < true_params) & (true_params < upper)).mean(axis=0)
    assert_allclose(coverage, 0.95, atol=0.015)
    true_value = evaluate_logistic(2025, *true_params)
    lower, upper = fits.interval([2025], "confidence")[0].T
    assert np.mean((lower < true_value) & (true_value < upper)) > 0.93


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(evaluate_exponential(YEARS, 1, 0.2), id="growth"),
        pytest.param(evaluate_exponential(YEARS, 1, -0.2), id="decay"),
        pytest.param(np.exp(0.005 * (YEARS - 1990) ** 2), id="superexponential"),
        pytest.param(add_noise(evaluate_logistic(YEARS, 1000, 0.15, 2040), 2), id="early_logistic"),
        pytest.param(add_noise(np.full(30, 5.0), 0.1), id="noise"),
        pytest.param(np.full(30, 5.0), id="constant"),
        pytest.param(np.zeros(30), id="zero"),
    ],
)
def test_logistic_growth_with_unbounded_capacity_warns(y):
    with pytest.warns(ConvergenceWarning, match="cannot fix the capacity"):
        fit = logistic_growth(YEARS, y)
    assert not fit.capacity_fixed
    assert not fit.converged
    assert "cannot fix" in repr(fit)
    assert fit.conf_int()[0, 1] == np.inf
    assert not np.isnan([fit.params, fit.stderr]).any()
    assert np.isfinite(fit.predict(YEARS)).all()


def test_logistic_growth_on_exponential_data_has_nominal_false_positive_rate():
    y = add_noise(evaluate_exponential(YEARS, 1, 0.1), 0.5, series_count=1000)
    with pytest.warns(ConvergenceWarning, match="of 1000 fits"):
        fits = logistic_growth(YEARS, y)
    assert 0.01 < fits.capacity_fixed.mean() < 0.04  # one side of a test at 5%
    assert np.median(fits.rate) == pytest.approx(0.1, rel=0.05)


def test_exponential_growth_on_constant_has_zero_rate():
    assert exponential_growth(YEARS, np.full(30, 2.0)).rate == 0


def test_exponential_growth_on_zeros_warns():
    with pytest.warns(ConvergenceWarning, match="do not determine"):
        exponential_growth(YEARS, np.zeros(30))


def test_logistic_growth_on_step_function_warns():
    with pytest.warns(ConvergenceWarning):
        logistic_growth(YEARS, YEARS > 2005)  # a step has no finite rate


@pytest.mark.parametrize(
    ("fit_growth", "t", "y", "message"),
    [
        (logistic_growth, [1, 2, 3], [1, 2, 4], "too few points: y has 3"),
        (logistic_growth, [1, 1, 2, 2], [1, 2, 3, 4], "2 distinct"),
        (exponential_growth, np.c_[YEARS, YEARS], YEARS, "one column"),
    ],
)
def test_growth_with_invalid_times_raises(fit_growth, t, y, message):
    with pytest.raises(ValueError, match=message):
        fit_growth(t, y)
