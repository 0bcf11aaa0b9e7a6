"""The implicit derivatives of `solve`, against closed forms and finite differences.

Where the warm start is exact, ``max_steps=0`` avoids compiling a solver loop that takes no step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import DX, DY, assert_coefs, log_cosh, make_regression_data
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LassoLars, Ridge

from jaxreg import solve
from jaxreg.penalties import L1, L2, ElasticNet


@pytest.mark.parametrize("use_float64", [True, False])
@pytest.mark.parametrize(
    ("penalty", "lambdas", "expected"),
    [("lasso", [0.5, 3], [[-1, 0], [0, 0]]), ("ridge", [1.0, 0], [[-0.5, 0], [-2, 0]])],
)
def test_forward_and_reverse_derivatives_match_closed_form(penalty, lambdas, expected, use_float64):
    def compute_coef(lam):
        return solve(DX, DY, lam, penalty=penalty, max_steps=0 if use_float64 else None).coef

    def compute_jacobians(lam):
        # One linearization serves both modes, so the solver is compiled once.
        coef, jvp = jax.linearize(compute_coef, lam)
        [reverse] = jax.vmap(jax.linear_transpose(jvp, lam))(jnp.eye(2, dtype=coef.dtype))
        return jvp(jnp.ones_like(lam)), reverse

    with jax.enable_x64(use_float64):
        forward, reverse = jax.jit(jax.vmap(compute_jacobians))(np.array(lambdas))
    assert_coefs(forward, expected)
    assert_coefs(reverse, expected)


@pytest.mark.parametrize(("penalty", "lam"), [("ridge", 0.1), ("lasso", 0.01)])
def test_float32_derivative_with_very_different_column_scales_is_accurate(penalty, lam):
    X, y = load_breast_cancer(return_X_y=True)

    def compute_mse(lam):
        solution = solve(X, y, lam, penalty=penalty, standardize=False)
        return jnp.mean((y - X @ solution.coef - solution.intercept) ** 2)

    def compute_reference_mse(lam):
        model = Ridge(lam * len(y), solver="svd") if penalty == "ridge" else LassoLars(lam)
        return np.mean((y - model.fit(X, y).predict(X)) ** 2)

    difference = compute_reference_mse(1.001 * lam) - compute_reference_mse(0.999 * lam)
    assert_coefs(float(jax.jit(jax.grad(compute_mse))(lam)), difference / (0.002 * lam), rtol=0.02)


def test_second_derivative_matches_closed_form(x64):
    def compute_coef(lam):  # 2 / (1 + λ)
        return solve(DX, DY, lam, penalty="ridge", max_steps=0).coef[0]

    assert_coefs(jax.jit(jax.grad(jax.grad(compute_coef)))(1.0), 4 / (1 + 1) ** 3)


class EuclideanNorm(NamedTuple):
    """A user's penalty whose prox couples the coordinates."""

    strength: jax.Array

    def value(self, coef):
        return self.strength * jnp.linalg.norm(coef)

    def prox(self, z, step):
        return z * jnp.maximum(1 - step * self.strength / jnp.linalg.norm(z), 0)


PENALTY_FACTORIES = {
    "lasso": lambda factors, parameter: L1(factors),
    "ridge": lambda factors, parameter: L2(factors),
    "elastic net": lambda factors, parameter: ElasticNet(parameter, factors),
    "euclidean norm": lambda factors, parameter: EuclideanNorm(parameter),
}


@pytest.mark.parametrize(
    ("penalty_name", "shape", "options"),
    [
        ("lasso", (40, 6), {"max_steps": 0}),
        ("lasso", (15, 40), {"max_steps": 0}),
        ("lasso", (40, 6), {"loss": log_cosh}),
        ("lasso", (40, 6), {"loss": "rmse", "intercept": False, "max_steps": 0}),
        ("ridge", (15, 40), {"standardize": False, "max_steps": 0}),
        ("elastic net", (40, 6), {"loss": "sse"}),
        ("euclidean norm", (40, 6), {"loss": "rse"}),
    ],
)
def test_gradient_for_every_input_matches_finite_differences(penalty_name, shape, options, x64):
    rng = np.random.default_rng(1)
    row_count, column_count = shape
    X, y = make_regression_data(*shape)
    if options.get("intercept", True):
        X[:, -1] = 3.0  # a constant column
    inputs = {
        "lam": np.array([0.1, 0.3]),
        "X": X,
        "y": y,
        "weights": rng.uniform(0.5, 2, row_count),
        "factors": rng.uniform(0.5, 2, column_count),
        "parameter": np.float64(0.4),
    }
    projection = rng.normal(size=column_count)
    projection[-1] = 0

    def compute_output(inputs):
        solution = solve(
            inputs["X"],
            inputs["y"],
            inputs["lam"],
            penalty=PENALTY_FACTORIES[penalty_name](inputs["factors"], inputs["parameter"]),
            weights=inputs["weights"],
            tol=1e-14,
            **options,
        )
        return solution.coef @ projection + solution.intercept

    batch_axes = dict.fromkeys(inputs) | {"lam": 0}
    compiled = jax.jit(jax.vmap(jax.value_and_grad(compute_output), in_axes=[batch_axes]))
    _, gradients = jax.device_get(compiled(inputs))
    assert gradients["lam"].all()
    for name, point in inputs.items():
        direction = 1.0 if name == "lam" else rng.normal(size=np.shape(point))
        if name == "X":
            direction[:, -1] = 0
        above, _ = jax.device_get(compiled(inputs | {name: point + 1e-4 * direction}))
        below, _ = jax.device_get(compiled(inputs | {name: point - 1e-4 * direction}))
        actual = (gradients[name] * direction).reshape(2, -1).sum(axis=1)
        assert np.isfinite(gradients[name]).all()
        expected = (above - below) / 2e-4
        np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-3, err_msg=name)


def test_forward_mode_equals_reverse_mode_and_is_zero_for_inactive_columns(x64):
    X, y = make_regression_data(30, 5)

    def compute_coef(y):
        coef = solve(X, y, 0.3, max_steps=0).coef
        return coef, coef

    forward, coef = jax.device_get(jax.jit(jax.jacfwd(compute_coef, has_aux=True))(y))
    reverse, _ = jax.jit(jax.jacrev(compute_coef, has_aux=True))(y)
    np.testing.assert_allclose(forward, reverse, atol=1e-12)
    np.testing.assert_array_equal(forward.any(axis=1), coef != 0)


@pytest.mark.parametrize("options", [{"max_steps": 0}, {"loss": log_cosh}])
def test_derivative_for_zero_weight_matches_finite_difference(options, x64):
    X, y = make_regression_data(30, 3)

    def compute_coef(weight):
        weights = jnp.ones(30).at[4].set(weight)
        return solve(X, y, 0.01, weights=weights, tol=1e-14, **options).coef

    compiled = jax.jit(lambda weight: jax.jvp(compute_coef, (weight,), (1.0,)))
    coef, derivative = jax.device_get(compiled(0.0))
    perturbed_coef, _ = jax.device_get(compiled(1e-6))
    assert_coefs(derivative, (perturbed_coef - coef) / 1e-6, rtol=1e-3)


def test_derivative_for_parameter_in_closure_of_loss_matches_closed_form(x64):
    def compute_coef(scale):  # 2 - λ / scale
        def loss(y, y_pred, weights):
            return scale * jnp.average((y - y_pred) ** 2, weights=weights) / 2

        return solve(DX, DY, 0.5, loss=loss).coef[0]

    assert_coefs(jax.jit(jax.grad(compute_coef))(2.0), 0.5 / 2**2)


def test_duplicate_columns_have_derivative_for_their_sum_but_not_for_each(x64):
    def compute_outputs(lam, factors):
        X = DX[:, [0, 0, 1]]
        coef = solve(X, DY, lam, penalty=L1(factors), optimizer="fista", tol=1e-12).coef
        return {"sum": coef.sum(), "first": coef[0]}

    jacobians = jax.jit(jax.jacrev(compute_outputs, argnums=(0, 1)))(0.5, np.ones(3))
    sum_by_lambda, _ = jacobians["sum"]
    _, first_by_factors = jacobians["first"]
    assert_coefs(sum_by_lambda, -1)
    assert np.isnan(first_by_factors).any()
