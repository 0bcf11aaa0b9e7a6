"""`fit_curve`, against NIST's certified values and SciPy."""

import json
import pickle
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from formulas import NIST
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import jaxreg
from jaxreg import ConvergenceWarning
from jaxreg.nonlinear import fit_curve

X = np.linspace(0, 4, 30)
Y = 3 * np.exp(-0.8 * X) + 1 + 0.05 * np.random.default_rng(0).normal(size=30)
START = [1, 1, 0]


def evaluate_decay(params, x, xp=jnp):
    return params[0] * xp.exp(-params[1] * x) + params[2]


def fit_scipy_reference(curve, y, start, **options):
    """Return SciPy's estimates and covariance."""

    def evaluate(x, *params):
        return curve(params, x, np)

    return optimize.curve_fit(evaluate, X, y, start, xtol=1e-14, ftol=1e-14, **options)


@pytest.mark.parametrize("name", NIST)
def test_fit_curve_on_nist_problem_matches_six_digits_from_both_starts(name, data_directory):
    nist_directory = Path(data_directory) / "nist"
    expected = json.loads((nist_directory / "certified.json").read_text())[name]
    y, x = np.loadtxt(nist_directory / f"{name}.csv", delimiter=",", skiprows=1).T
    for start in expected["start1"], expected["start2"]:
        fit = fit_curve(NIST[name], x, y, np.array(start, float))
        assert fit.converged
        assert fit.df_resid == expected["df_resid"]
        assert_allclose(fit.params, np.array(expected["params"], float), rtol=1e-6)
        assert_allclose(fit.stderr, np.array(expected["param_sd"], float), rtol=1e-6)
        assert_allclose(fit.rss, float(expected["rss"]), rtol=1e-6)


def test_fit_curve_with_weights_matches_scipy():
    weights = np.linspace(0.5, 3, 30)
    fit = fit_curve(evaluate_decay, X, Y, START, weights)
    params, covariance = fit_scipy_reference(evaluate_decay, Y, START, sigma=weights**-0.5)
    assert_allclose(fit.params, params, rtol=1e-7)
    assert_allclose(fit.covariance, covariance, rtol=1e-5)
    expected_bounds = stats.t.interval(0.9, 27, params, np.sqrt(np.diag(covariance)))
    assert_allclose(fit.conf_int(0.1), np.transpose(expected_bounds), rtol=1e-6)
    assert_allclose(fit.predict(2), evaluate_decay(params, np.array([2.0]), np), rtol=1e-7)


def test_fit_curve_linear_with_named_parameters_matches_ols():
    def evaluate_plane(params, x):
        return params["c"] + params["b"] * x[:, 0] + params["a"] * x[:, 1]

    frame = pd.DataFrame({"u": X, "v": X**2})
    fit = fit_curve(evaluate_plane, frame, Y, {"c": 0, "b": 0, "a": 0})
    expected = jaxreg.ols(frame, Y)
    assert list(fit.params) == ["c", "b", "a"]
    assert_allclose(list(fit.params.values()), expected.params, rtol=1e-7)
    assert_allclose(list(fit.stderr.values()), expected.stderr, rtol=1e-7)
    reordered = frame[["v", "u"]]
    assert_allclose(fit.interval(reordered), expected.interval(frame), rtol=1e-6)
    assert jaxreg.evaluate(fit, reordered, Y) == pytest.approx(jaxreg.evaluate(expected, frame, Y))
    assert fit.plot().get_xlabel() == "fitted value"


def test_fit_curve_many_series_equal_separate_fits():
    targets = pd.DataFrame({"a": Y, "b": 2 * Y + 1, "c": Y[::-1]})
    weights = np.ones((30, 3))
    weights[:5, 1] = 0
    starts = [START, START, [0.1, -1, 0]]
    fits = fit_curve(evaluate_decay, X, targets, starts, weights)
    assert fits.converged.all()
    assert fits.df_resid.tolist() == [27, 22, 27]
    for index, name in enumerate(targets):
        expected = fit_curve(evaluate_decay, X, targets[name], starts[index], weights[:, index])
        assert_allclose(fits.params[index], expected.params, rtol=1e-7)
        assert_allclose(fits[name].stderr, expected.stderr, rtol=1e-6)
        assert_allclose(fits.predict(X)[:, index], expected.predict(X), rtol=1e-7)
    assert "3 of 3 fits converged" in repr(fits)
    assert len(fits.plot().get_legend().texts) == 3


def test_fit_curve_many_starts_flags_overflow_and_selects_best():
    fits = fit_curve(evaluate_decay, X, Y, [[1, -1000, 0], START, [5, 3, 2]])
    assert fits.converged.tolist() == [False, True, True]
    assert "at the start" in fits.problem[0]
    assert np.isnan(fits.params[0]).all()
    expected_params, _ = fit_scipy_reference(evaluate_decay, Y, START)
    assert_allclose(fits.best.params, expected_params, rtol=1e-7)


def test_fit_curve_with_nan_autodiff_jacobian_matches_scipy():
    def evaluate_hill(params, x, xp=jnp):  # the chain rule gives NaN at x = 0
        return params[0] + 5 / (1 + (x / params[1]) ** params[2])

    y = evaluate_hill([1, 2, 0.6], X) + (Y - Y.round(1)) / 10
    fit = fit_curve(evaluate_hill, X, y, [0, 1, 1])
    expected_params, _ = fit_scipy_reference(evaluate_hill, y, [0, 1, 1])
    assert_allclose(fit.params, expected_params, rtol=1e-6)
    assert X[0] == 0
    assert np.isfinite(fit.interval(X)).all()


def test_fit_curve_at_max_steps_warns_at_caller():
    with pytest.warns(ConvergenceWarning, match="after 2 steps") as caught:
        fit = fit_curve(evaluate_decay, X, Y, START, max_steps=2)
    assert not fit.converged
    assert "NOT converged" in repr(fit)
    assert caught[0].filename == __file__


def test_fit_curve_started_on_plateau_names_undetermined_parameters():
    with pytest.warns(ConvergenceWarning, match=r"do not determine params\[0\], params\[1\] at"):
        fit = fit_curve(evaluate_decay, X + 1, Y, [1, 1e4, 0])
    assert not fit.converged


def test_fit_curve_with_redundant_parameters_gives_infinite_stderr():
    def evaluate_line(params, x):
        return params["a"] * params["b"] * x + params["c"]

    with pytest.warns(ConvergenceWarning, match="do not determine a, b at"):
        fit = fit_curve(evaluate_line, X, Y, {"a": 1, "b": 2, "c": 0})
    assert fit.stderr["a"] == fit.stderr["b"] == np.inf
    assert np.isfinite(fit.stderr["c"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": X[:3], "y": Y[:3]}, "too few points: y has 3"),
        ({"weights": X > 3.8}, "2 with a positive weight"),
        ({"start": [1, -1000, 0]}, "f is inf at the start"),
        (
            {"f": lambda params, x: jnp.log(params[0] - x), "start": [-1]},
            "f is NaN at the start, where x is 0",
        ),
        ({"start": [1, np.nan, 0]}, "start must be finite"),
        ({"start": []}, "start must have shape"),
        ({"start": [1, 1]}, "past the end of start, of length 2"),
        ({"y": np.where(X > 1, np.nan, Y)}, "y has NaN at row 8"),
        ({"y": np.stack([Y, Y])}, r"pass y\.T"),
        ({"y": np.c_[Y, Y], "start": np.ones((3, 3))}, "3 rows, but y has 2 series"),
        ({"weights": -X}, "must not be negative"),
        ({"f": lambda params, x: np.exp(params[0] * x), "start": [1]}, "jax.numpy"),
        ({"f": lambda x, a, b: a * x + b, "start": [1, 1]}, r"f\(params, x\)"),
        ({"f": lambda params, x: params, "start": [1, 1]}, "each of the 30 rows"),
    ],
)
def test_fit_curve_with_invalid_argument_raises(arguments, message):
    valid_arguments = {"f": evaluate_decay, "x": X, "y": Y, "start": START}
    with pytest.raises((ValueError, TypeError), match=message):
        fit_curve(**valid_arguments | arguments)


def test_curve_fit_after_pickling_predicts_identically():
    fit = fit_curve(evaluate_decay, X, Y, START)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))


def test_curve_fit_plot_extends_to_until():
    fit = fit_curve(evaluate_decay, X, Y, START)
    curve = fit.plot(until=6).lines[1]
    assert_allclose(curve.get_xydata()[-1], [6, fit.predict(6)[0]])


def test_curve_fit_predict_with_overflow_warns_with_row():
    fit = fit_curve(evaluate_decay, X, Y, START)
    x = X.copy()
    x[1] = -1e4
    with pytest.warns(RuntimeWarning, match="first at row 1"):
        fit.predict(x)


# A changed closure discards all compiled fits, so this test is last.
def test_fit_curve_reuses_compiled_code_until_closure_changes(compile_events):
    def evaluate_line(params, x):
        return params[0] * x + offset

    offset = 0.0
    first_fit = fit_curve(evaluate_line, X, 2 * X, 1)
    compile_events.clear()
    assert fit_curve(evaluate_line, X, 3 * X, 5, tol=1e-9).params == pytest.approx([3])
    assert not compile_events
    offset = 7.0
    assert fit_curve(evaluate_line, X, 3 * X + 7, 1).params == pytest.approx([3])
    with pytest.raises(ValueError, match="f has changed"):
        first_fit.predict(X)
