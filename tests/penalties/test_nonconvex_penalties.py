"""MCP and SCAD, checked against their published derivatives."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DX, DY, make_regression_data

from jaxreg import compare, fit, optim, path, solve
from jaxreg.penalties import MCP, SCAD

X, Y = make_regression_data()
MAGNITUDES, MAGNITUDE_SPACING = np.linspace(0, 12, 120_001, retstep=True)


def compute_mcp_slope(magnitude, lam, gamma):
    return np.maximum(lam - magnitude / gamma, 0)


def compute_scad_slope(magnitude, lam, gamma):
    return np.where(magnitude <= lam, lam, np.maximum(gamma * lam - magnitude, 0) / (gamma - 1))


parametrize_penalties = pytest.mark.parametrize(
    ("penalty_class", "compute_slope"),
    [(MCP, compute_mcp_slope), (SCAD, compute_scad_slope)],
    ids=["MCP", "SCAD"],
)


def integrate_slope(compute_slope, lam, gamma):
    """Return λ times the penalty at each of `MAGNITUDES`, by the midpoint rule."""
    slopes = compute_slope(MAGNITUDES[1:] - MAGNITUDE_SPACING / 2, lam, gamma)
    return np.append(0, np.cumsum(slopes)) * MAGNITUDE_SPACING


def search_prox(z, terms):
    """Return the prox of the scalar ``z`` for the penalty values ``terms``, by grid search."""
    return np.sign(z) * MAGNITUDES[np.argmin(terms + (MAGNITUDES - abs(z)) ** 2 / 2)]


@partial(jax.jit, static_argnames="lam")
def take_step_with_zero_gradient(penalty, params, step, lam):
    optimizer = optim.proximal_gradient(step, penalty, lam)
    updates, _ = optimizer.update(jnp.zeros_like(params), optimizer.init(params), params)
    return params + updates


@parametrize_penalties
@pytest.mark.parametrize("step", [0.5, 2.4, 6.0])
def test_prox_matches_grid_search(penalty_class, compute_slope, step, x64):
    points = np.linspace(-9, 9, 61)
    terms = step * integrate_slope(compute_slope, lam=0.7, gamma=3)
    expected = [search_prox(z, terms) for z in points]
    actual = take_step_with_zero_gradient(penalty_class(3), points, step, lam=0.7)
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@parametrize_penalties
def test_value_matches_integrated_slope(penalty_class, compute_slope, x64):
    terms = integrate_slope(compute_slope, lam=0.7, gamma=3)
    value = jax.jit(penalty_class(3).with_lambda(0.7).value)(MAGNITUDES[::5000])
    assert 0.7 * value == pytest.approx(terms[::5000].sum())


@parametrize_penalties
def test_convex_objective_matches_coordinate_descent(penalty_class, compute_slope):
    """If gamma - 1 exceeds 1 / the smallest eigenvalue, the stationary point is the minimum."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = Y - Y.mean()
    lam = 0.3
    gamma = 6.0
    assert np.linalg.eigvalsh(Z.T @ Z / 60)[0] > 1 / (gamma - 1)
    terms = integrate_slope(compute_slope, lam, gamma)
    expected = np.zeros(8)
    for _ in range(40):
        for j in range(8):
            expected[j] = search_prox(expected[j] + Z[:, j] @ (y - Z @ expected) / 60, terms)

    def compute_objective(w):
        return np.mean((y - Z @ w) ** 2) / 2 + np.interp(np.abs(w), MAGNITUDES, terms).sum()

    model = fit(X, Y, lam, penalty=penalty_class(gamma))
    objective = compute_objective(model.coef * X.std(axis=0))
    assert objective == pytest.approx(compute_objective(expected), abs=1e-6 * y.var() / 2)
    np.testing.assert_array_equal(model.coef == 0, expected == 0)
    assert 0 < np.count_nonzero(expected) < 8


@parametrize_penalties
@pytest.mark.parametrize(
    ("data", "standardize"),
    [((X / 20, Y), False), (make_regression_data(30, 220), True)],
    ids=["tall_unstandardized", "wide"],
)
def test_path_is_stationary_at_every_lambda(penalty_class, compute_slope, data, standardize):
    X, y = data
    penalty = penalty_class()
    result = path(X, y, 10, penalty=penalty, standardize=standardize)
    scale = X.std(axis=0) if standardize else 1
    coefs = result.coefs * scale
    lambdas = result.lambdas[:, None]
    correlations = (y - result.predict(X).T) @ (X / scale) / len(y)
    penalty_gradients = np.sign(coefs) * compute_slope(np.abs(coefs), lambdas, penalty.gamma)
    violations = np.where(
        coefs == 0, np.abs(correlations) - lambdas, np.abs(correlations - penalty_gradients)
    )
    assert violations.max() < 1e-5
    assert set(result.certificates) == {"optimality residual"}
    assert not coefs[0].any()
    assert coefs[-1].any()


def test_solve_with_mcp_is_differentiable_in_lambda(x64):
    def compute_coef(lam):
        return solve(DX, DY, lam, penalty=MCP(3), tol=1e-12).coef[0]

    assert jax.jit(jax.grad(compute_coef))(1.0) == pytest.approx(-1.5)


def test_compare_with_mcp_records_objective_at_its_lambda():
    trace = compare(DX, DY, ["ista"], 1.0, [1.0], steps=40, penalty=MCP(3))["ista"]
    assert trace.objective.ravel()[-1] == pytest.approx(0.125 + 1.5 - 0.375)


INVALID_CALLS = {
    "above 1, not 1": lambda: MCP(1),
    "above 2, not 1.5": lambda: SCAD(1.5),
    "only with a convex penalty": lambda: fit(X, Y, 1, penalty=SCAD(), loss="mae"),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_nonconvex_penalty_raises_before_compiling(message, compile_events):
    with pytest.raises(ValueError, match=message):
        INVALID_CALLS[message]()
    assert not compile_events
