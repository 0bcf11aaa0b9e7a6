"""The rank cutoff of least squares, and least squares under a JAX trace."""

from functools import partial

import jax.numpy as jnp
from numpy.typing import DTypeLike

from jaxreg._utils.arrays import AnyArray, call_sequentially, safe_divide


def compute_rank_cutoff(row_count: int, column_count: int, dtype: DTypeLike = float) -> float:
    """Return the fraction of the largest singular value below which another is rounding error."""
    epsilon = float(jnp.finfo(dtype).eps)
    return 4 * epsilon * (column_count + row_count**0.5)


def solve_least_squares(design: AnyArray, target: AnyArray, row_count: int) -> AnyArray:
    """Solve least squares by SVD, since the Gram matrix would square the condition number.

    Dependent columns get the solution of minimum norm after scaling each column to unit norm.
    The host counterpart is `jaxreg._linalg.least_squares.solve_min_norm`.

    Args:
        design: The ``(m, p)`` design matrix, or its R factor.
        target: The right-hand side, ``(m,)`` or ``(m, T)``.
        row_count: The number of rows of the design matrix before it was factorized.
    """
    inverse_norms = safe_divide(1, jnp.linalg.norm(design, axis=0))
    cutoff = compute_rank_cutoff(row_count, design.shape[1], design.dtype)
    solve = partial(jnp.linalg.lstsq, rcond=cutoff)
    scaled_coef = call_sequentially(solve, design * inverse_norms, target)[0]
    return (scaled_coef.T * inverse_norms).T
