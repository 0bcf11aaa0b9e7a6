"""The automatic grid of λ, in the units of the loss, the penalty and y."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.config import Options, SolverConfig
from jaxreg._core.minimize import minimize_objective
from jaxreg._core.problem import Problem, bind_penalty, get_null_params
from jaxreg._data.training_data import TrainingData
from jaxreg._utils.arrays import safe_divide, tree_where
from jaxreg.penalties import L2, Penalty, get_bounds, get_structure, get_unpenalized_indices

LAMBDA_MIN_RATIO = 1e-3  # the smallest λ over λ_max
WIDE_LAMBDA_MIN_RATIO = 1e-2  # wide data interpolates at a larger λ
RIDGE_MAX_CURVATURE_RATIO = 100  # to the curvature along y, which leaves about 1% of the fit
RIDGE_MIN_CURVATURE_RATIO = 1e-4  # to the curvature along a typical column
INFINITE_LAMBDA = 1e100  # fixes every penalized coefficient at the minimum of the penalty


def make_automatic_grid(
    problem: Problem, penalty: Penalty, data: TrainingData, count: int
) -> np.ndarray:
    """Return ``count`` descending values of λ, evenly spaced in log λ."""
    bounds = get_bounds(penalty)
    bounds_exclude_zero = bounds is not None and np.any(np.clip(0, *bounds))
    unpenalized_config = None
    if bounds_exclude_zero or get_unpenalized_indices(penalty) is not None:
        options = Options(loss=problem.loss, penalty=penalty, tol=1e-10, max_steps=10_000)
        unpenalized_config = SolverConfig.from_options(options, data.X.shape[1], float)
    aspect_ratio = _compute_wide_aspect_ratio(data)
    lambda_range = _compute_lambda_range(problem, penalty, aspect_ratio, unpenalized_config)
    largest, smallest = map(float, lambda_range)
    if not 0 < smallest < largest < np.inf:  # X is uncorrelated with y: every λ gives the same fit
        return np.geomspace(1.0, LAMBDA_MIN_RATIO, count)
    return np.geomspace(largest, smallest, count)


def make_next_decade(lambdas: np.ndarray, max_count: int) -> np.ndarray:
    """Continue an automatic grid down by a factor of about 10, in at most ``max_count`` values."""
    ratio = lambdas[-1] / lambdas[-2]
    # The quotient is often an integer up to rounding error, which must not add a value.
    count = np.ceil(np.log(0.1) / np.log(ratio) * (1 - 1e-9))
    return lambdas[-1] * ratio ** np.arange(1, min(count, max_count) + 1)


def _compute_wide_aspect_ratio(data: TrainingData) -> float:
    """Return the columns per distinct row if that is at least 1, else 0.

    A repeated row is equivalent to a weight, so it counts once.
    """
    aspect_ratio = data.X.shape[1] / data.count_distinct_rows()
    return aspect_ratio if aspect_ratio >= 1 else 0.0


@jax.jit
def _compute_lambda_range(
    problem: Problem, penalty: Any, aspect_ratio: Array, unpenalized_config: SolverConfig | None
) -> tuple[Array, Array]:
    """Return the largest and smallest λ of the grid.

    ``unpenalized_config`` fits the coefficients that are non-zero at every λ, if there are any.
    """
    problem = problem.cache_null_model()
    params = get_null_params(problem)
    if unpenalized_config is not None:
        lam = jnp.array(INFINITE_LAMBDA)
        params = minimize_objective(problem, unpenalized_config, lam, params).params
    gradient = jax.grad(problem.smooth_value)(params).coef
    penalty = bind_penalty(penalty, problem, 1.0)
    if not hasattr(penalty, "lambda_max"):
        return _compute_ridge_range(problem, penalty, gradient, aspect_ratio)

    margin = 0.0
    if problem.loss.bounded_slopes is not None:
        margin = 1e-3  # at λ_max itself, a robust loss can have solutions other than zero
    elif unpenalized_config is not None:
        margin = 1e-7  # the gradient comes from an iterative solve
    lambda_max = penalty.lambda_max(gradient) * (1 + margin)
    lambda_min = lambda_max * jnp.where(aspect_ratio > 0, WIDE_LAMBDA_MIN_RATIO, LAMBDA_MIN_RATIO)
    structure = get_structure(penalty)
    if structure.is_lasso or structure.has_groups or not structure.is_convex:
        return lambda_max, lambda_min  # λ_max is finite, so skip compiling the fallback
    if structure.is_elastic_net_family and not structure.is_ridge:
        # Extend the grid until the ridge term is negligible too.
        mean_factor = jnp.mean(penalty.get_factors(gradient))
        min_curvature = _compute_min_curvature(problem, aspect_ratio) / mean_factor
        ridge_limit = 10 * problem.null_model.curvature * min_curvature / (1 - penalty.l1_ratio)
        lambda_min = jnp.minimum(lambda_min, ridge_limit)
    ridge_range = _compute_ridge_range(problem, penalty, gradient, aspect_ratio)
    return tree_where(jnp.isfinite(lambda_max), (lambda_max, lambda_min), ridge_range)


def _compute_min_curvature(problem: Problem, aspect_ratio: Array) -> Array:
    """Return a small multiple of the geometric mean of the non-zero Gram diagonal."""
    is_nonzero = problem.diagonal > 0
    log_diagonal = jnp.log(jnp.where(is_nonzero, problem.diagonal, 1))
    geometric_mean = jnp.exp(safe_divide(log_diagonal.sum(), is_nonzero.sum()))
    return RIDGE_MIN_CURVATURE_RATIO * geometric_mean * jnp.maximum(aspect_ratio, 1)


def _compute_ridge_range(
    problem: Problem, penalty: Penalty, gradient: Array, aspect_ratio: Array
) -> tuple[Array, Array]:
    """Return the range for a penalty with no finite λ_max: it spans the curvatures of the loss."""
    null_model = problem.null_model
    diagonal = problem.diagonal
    newton_step = safe_divide(gradient, diagonal * null_model.curvature)  # for each column alone
    ridge_ratio = safe_divide(L2().value(newton_step), penalty.value(-newton_step))
    lambda_unit = null_model.curvature * jnp.where(ridge_ratio > 0, ridge_ratio, 1)
    curvature_along_y = jnp.maximum(
        diagonal.max(), safe_divide(gradient @ gradient, null_model.gradient_rms**2)
    )
    largest = RIDGE_MAX_CURVATURE_RATIO * lambda_unit * curvature_along_y
    return largest, lambda_unit * _compute_min_curvature(problem, aspect_ratio)
