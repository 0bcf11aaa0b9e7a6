"""The ridge solutions for a grid of λ, by direct linear algebra.

Ridge regression solves ``(G + alpha·I) w = X'y``, where G is the Gram matrix. With few values of
alpha, each gets a Cholesky factorization. With many, G is reduced to tridiagonal form once, after
which each alpha costs O(p) plus its part of one matrix product. On wide data the same system is
solved with the n × n matrix XX'. Penalty factors are absorbed into the scale of the columns, and
unpenalized columns are regressed out first.
"""

from functools import partial
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.least_squares import solve_least_squares
from jaxreg._core.problem import Problem
from jaxreg._utils.arrays import call_sequentially, matmul_unfused, safe_divide, safe_sqrt

# Up to this many λ, one Cholesky factorization for each is faster than one tridiagonal reduction.
CHOLESKY_MAX_LAMBDAS = 4


def solve_ridge_path(
    problem: Problem, factors: Array, unpenalized_indices: Array | None, lambdas: Array
) -> Array:
    """Return the ridge coefficients ``(L, p)`` for a loss that is a multiple of squared error."""
    alphas = lambdas / problem.null_model.curvature  # the equivalent λ for the loss RSS / 2n
    column_scale = safe_divide(1, safe_sqrt(factors))
    if problem.is_gram:
        gram_problem = cast(GramProblem, problem)
        matrix, target = gram_problem.gram, gram_problem.xty
    else:
        matrix, target = cast(DesignProblem, problem).to_dense_design()

    if unpenalized_indices is not None:
        # Regress the other columns and the target on the unpenalized columns, and keep residuals.
        basis = matrix[:, unpenalized_indices]
        augmented = jnp.column_stack([matrix, target])
        rows = unpenalized_indices if problem.is_gram else slice(None)
        projection = solve_least_squares(basis[rows], augmented[rows], len(target))
        matrix = matrix - basis @ projection[:, :-1]
        target = target - basis @ projection[:, -1]

    matrix = matrix * column_scale
    if problem.is_gram:
        scaled_gram = matrix * column_scale[:, None]
        coefs = _solve_shifted_systems(scaled_gram, target * column_scale, alphas) * column_scale
    else:
        dual_coefs = _solve_shifted_systems(matmul_unfused(matrix, matrix.T), target, alphas)
        coefs = matmul_unfused(dual_coefs, matrix) * column_scale

    if unpenalized_indices is None:
        return coefs
    unpenalized_coefs = projection[:, -1] - coefs @ projection[:, :-1].T
    return coefs.at[:, unpenalized_indices].set(unpenalized_coefs)


def _solve_shifted_systems(matrix: Array, target: Array, alphas: Array) -> Array:
    """Solve ``(matrix + alpha·I) x = target`` for each alpha. ``matrix`` is semi-definite."""
    if len(alphas) <= CHOLESKY_MAX_LAMBDAS:
        return lax.map(partial(_solve_by_cholesky, matrix, target), alphas)

    # The Householder reduction takes half the time of an eigendecomposition.
    reflectors, diagonal, off_diagonal, taus = call_sequentially(lax.linalg.tridiagonal, matrix)

    def apply_reflectors(columns: Array, *, transpose: bool) -> Array:
        if len(columns) == 1:
            return columns
        multiply = partial(lax.linalg.ormqr, transpose=transpose)
        reflected = call_sequentially(multiply, reflectors[1:, :-1], taus, columns[1:])
        return columns.at[1:].set(reflected)

    reduced_target = apply_reflectors(target[:, None], transpose=True)[:, 0]
    reduced_solutions = _solve_tridiagonal(diagonal, off_diagonal, reduced_target, alphas)
    return apply_reflectors(reduced_solutions, transpose=False).T


def _solve_by_cholesky(matrix: Array, target: Array, alpha: Array) -> Array:
    shifted = matrix + alpha * jnp.eye(len(target))
    return call_sequentially(partial(jax.scipy.linalg.solve, assume_a="pos"), shifted, target)


def _solve_tridiagonal(diagonal: Array, off_diagonal: Array, target: Array, alphas: Array) -> Array:
    """Solve a symmetric tridiagonal system plus each alpha, by the Thomas algorithm: ``(p, L)``."""

    def eliminate_row(
        previous: tuple[Array, Array], row: tuple[Array, Array, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        previous_pivot, previous_solution = previous
        diagonal_entry, lower_entry, target_entry = row
        pivot = diagonal_entry + alphas - lower_entry * lower_entry / previous_pivot
        pivot = jnp.maximum(pivot, alphas)  # only rounding error can make it smaller
        partial_solution = (target_entry - lower_entry * previous_solution) / pivot
        return (pivot, partial_solution), (pivot, partial_solution)

    def substitute_row(
        next_solution: Array, row: tuple[Array, Array, Array]
    ) -> tuple[Array, Array]:
        pivot, partial_solution, upper_entry = row
        solution = partial_solution - upper_entry * next_solution / pivot
        return solution, solution

    rows = diagonal, jnp.pad(off_diagonal, (1, 0)), target
    elimination = lax.scan(eliminate_row, (alphas, 0 * alphas), rows)
    pivots, partial_solutions = elimination[1]
    eliminated_rows = pivots, partial_solutions, jnp.pad(off_diagonal, (0, 1))
    _, solutions = lax.scan(substitute_row, 0 * alphas, eliminated_rows, reverse=True)
    return solutions
