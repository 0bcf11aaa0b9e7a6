"""Reduce three models to the lasso path that `homotopy` follows.

A multiple of squared error with an L1 penalty is the lasso with a rescaled λ. The square-root
lasso, whose loss is the RMSE, has the same path of solutions, and differs only in which point of
the path belongs to each λ. Huber's loss is squared error with one extra coefficient per row, which
absorbs the part of that row's residual beyond delta and has a fixed L1 weight.
"""

from typing import cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.problem import Params, Problem, get_null_params
from jaxreg._core.warm_starts.homotopy import (
    FixedL1Weights,
    LambdaMapping,
    NormalEquations,
    follow_lasso_path,
)
from jaxreg._core.warm_starts.packed_symmetric import PackedSymmetricMatrix
from jaxreg._utils.arrays import get_diagonal, matmul_unfused, safe_divide, safe_sqrt


def solve_lasso_path(
    problem: Problem, factors: Array, lambdas: Array, tol: Array, *, has_factors: bool
) -> Array:
    """Return the lasso coefficients ``(L, p)`` for a loss with a Gram form.

    ``has_factors=False`` states that ``factors`` is all ones, which compiles to less code.
    """
    assert problem.loss.gram_form is not None
    if problem.loss.gram_form.homogeneity_degree == 1:
        equations = _build_normal_equations(problem)
        map_lambdas = _make_square_root_mapping(equations, factors, tol)
    else:
        lambdas = lambdas / problem.null_model.curvature  # the equivalent λ for the loss RSS / 2n
        equations = _build_normal_equations(problem)
        map_lambdas = None
    return follow_lasso_path(
        equations,
        lambdas,
        factors=factors if has_factors else None,
        bounds=problem.bounds,
        map_lambdas=map_lambdas,
    )


def solve_huber_lasso_path(problem: DesignProblem, factors: Array, lambdas: Array) -> Params:
    """Return the solutions for Huber's loss, from a lasso with p + n columns."""
    assert problem.slope_bounds is not None
    row_count, feature_count = problem.shape
    _, delta = problem.slope_bounds
    design, target = problem.to_dense_design()
    root_weights = safe_sqrt(problem.weights / problem.weights.sum())

    # The extra columns are those of the identity matrix, with the intercept's column projected out.
    intercept_column = root_weights * problem.fit_intercept
    feature_gram = matmul_unfused(design.T, design)
    row_gram = jnp.eye(row_count) - jnp.outer(intercept_column, intercept_column)
    gram = jnp.block([[feature_gram, design.T], [design, row_gram]])
    xty = jnp.append(target @ design, target - intercept_column * (intercept_column @ target))

    null_residuals = problem.y - problem.predict(get_null_params(problem))
    outlier_signs = jnp.sign(null_residuals) * (jnp.abs(null_residuals) > delta)
    fixed_weights = FixedL1Weights(
        weights=jnp.pad(delta * root_weights, (feature_count, 0)),
        initial_signs=jnp.pad(outlier_signs, (feature_count, 0)),
    )
    equations = NormalEquations(
        gram=PackedSymmetricMatrix.from_dense(gram),
        diagonal=get_diagonal(gram),
        xty=xty,
        mse=delta**2,
    )
    path = follow_lasso_path(
        equations, lambdas, factors=jnp.pad(factors, (0, row_count)), fixed_weights=fixed_weights
    )
    path = jnp.where(jnp.isfinite(path).all(axis=1, keepdims=True), path, 0)
    coefs = path[:, :feature_count]
    if not problem.fit_intercept:
        return Params(coefs)
    return Params(coefs, offset=(target - path[:, feature_count:]) @ intercept_column)


def _build_normal_equations(problem: Problem) -> NormalEquations:
    if problem.is_gram:
        gram_problem = cast(GramProblem, problem)
        gram = PackedSymmetricMatrix.from_dense(gram_problem.gram)
        xty = gram_problem.xty
        mse = gram_problem.null_statistics.mse
    else:
        design, target = cast(DesignProblem, problem).to_dense_design()
        gram = PackedSymmetricMatrix.from_outer_products(design)
        xty = target @ design
        mse = target @ target
    if problem.bounds is not None:  # the path starts at the feasible point nearest to zero
        null_coef = get_null_params(problem).coef
        gram_product = problem.gram_matvec(null_coef)
        residual_xty = xty - gram_product
        mse = mse + null_coef @ (gram_product - 2 * xty)
        xty = residual_xty
    return NormalEquations(gram, problem.diagonal, xty, mse)


def _make_square_root_mapping(
    equations: NormalEquations, factors: Array, tol: Array
) -> LambdaMapping:
    """Map λ of RMSE + λ‖w‖₁ to the lasso's parameter mu, which solves mu = λ·RMSE(mu)."""
    # At a perfect fit the gradient of the RMSE is undefined. Stop just before it, at an MSE where
    # the gradient still gives a duality gap below `tol`.
    min_mse = (tol / 2) ** 2 * equations.mse

    def map_lambdas(lambdas: Array, knot_mus: Array, knot_coefs: Array) -> Array:
        mse = equations.mse - knot_coefs @ equations.xty
        mse = mse - knot_mus * (jnp.abs(knot_coefs) @ factors)

        def find_mu(lam: Array) -> Array:
            return _find_root(knot_mus, knot_mus**2 - lam**2 * jnp.maximum(mse, 0))

        return jnp.maximum(jax.vmap(find_mu)(lambdas), _find_root(knot_mus, mse - min_mse))

    return map_lambdas


def _find_root(knot_mus: Array, values: Array) -> Array:
    """Return the mu at which ``values`` first falls to 0, or -1 if it does not.

    Between knots the MSE is linear in mu², and so is ``values``.
    """
    after = jnp.argmax(values <= 0)
    before = jnp.maximum(after - 1, 0)
    fraction = safe_divide(values[after], values[after] - values[before])
    mu = safe_sqrt(knot_mus[before] ** 2 * fraction + knot_mus[after] ** 2 * (1 - fraction))
    return jnp.where(values[after] <= 0, jnp.maximum(mu, knot_mus[after]), -1)
