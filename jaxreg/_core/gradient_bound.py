"""The gradient for all columns of wide data, with only the precision needed to exclude columns."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.design_problem import DesignProblem
from jaxreg._utils.arrays import matmul_unfused, safe_divide, safe_sqrt

FLOAT32_MIN_ELEMENTS = 2**17  # From this size of X, the product dominates the cost of a check.
FLOAT32_MAX_ELEMENTS = 2**25  # Up to this size, each thread may hold a float32 copy of X.
MAX_RELATIVE_ROUNDING_ERROR = 0.02  # of a gradient entry, as a fraction of λ


def make_gradient_upper_bound(problem: DesignProblem) -> Callable[[Array], Array]:
    """Return a faster `DesignProblem.rmatvec` that never underestimates an entry's magnitude.

    The function takes slopes (L, n) that are divided by λ. It multiplies unit vectors in float32,
    and adds the worst-case rounding error. The signs of the entries may be lost.
    """
    row_count, column_count = problem.shape
    needs_signs = problem.bounds is not None
    has_suitable_size = FLOAT32_MIN_ELEMENTS <= row_count * column_count <= FLOAT32_MAX_ELEMENTS
    if problem.is_sparse or needs_signs or not has_suitable_size:
        return problem.rmatvec

    sqrt_weights = safe_sqrt(problem.weights / problem.weights.sum())[:, None]
    column_norms = safe_sqrt(problem.diagonal)
    normalizer = safe_divide(problem.inverse_scale, column_norms)
    unit_columns = (problem.X - problem.center) * normalizer * sqrt_weights
    unit_columns = jnp.where(sqrt_weights > 0, unit_columns, 0).astype(jnp.float32)
    cosine_error = (row_count + 4) * float(jnp.finfo(jnp.float32).eps) / 2

    def bound_gradients(slopes: Array) -> Array:
        residuals = safe_divide(slopes, sqrt_weights.T)
        residual_norms = jnp.linalg.norm(residuals, axis=1, keepdims=True)

        def multiply_in_float32() -> Array:
            unit_residuals = safe_divide(residuals, residual_norms).astype(jnp.float32)
            cosines = matmul_unfused(unit_residuals, unit_columns)
            cosine_bounds = jnp.abs(cosines).astype(residual_norms.dtype) + cosine_error
            return cosine_bounds * residual_norms * column_norms

        max_error = cosine_error * residual_norms.max() * column_norms.max()
        return lax.cond(
            max_error < MAX_RELATIVE_ROUNDING_ERROR,
            multiply_in_float32,
            lambda: problem.rmatvec(slopes),
        )

    return bound_gradients
