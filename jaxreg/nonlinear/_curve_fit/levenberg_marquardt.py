"""Levenberg–Marquardt for one curve with k parameters.

The code is pure and traceable, and calls no LAPACK routine, so it is efficient under ``vmap``.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.arrays import safe_divide, tree_where

FLOAT64_EPSILON = 2.0**-52
# A column is dependent if less than this fraction of its norm is outside the span of the others.
RANK_TOLERANCE = 1e-12
MIN_COLUMN_NORM_RATIO = 1e-2  # a step that shrinks a Jacobian column further is rejected
INITIAL_DAMPING = 1e-2
MIN_DAMPING = 1e-30
MAX_DAMPING = 1e30  # at this damping the step is 0, so the search ends
SCALE_DECAY = 0.7  # for each accepted step
RELATIVE_DIFFERENCE_STEP = 6e-6  # the cube root of FLOAT64_EPSILON

type ResidualFunction = Callable[[Array], Array]


class Linearization(NamedTuple):
    """The least-squares problem at one point, linearized and reduced to k + 1 rows."""

    params: Array  # (k,)
    r_columns: Array  # (k + 1, k + 1): row j is column j of R, where QR = [Jacobian, residuals]
    rss: Array  # infinite where the curve or its Jacobian is not finite
    rounding_error: Array  # the norm of the rounding error in the residuals
    gap: Array  # the relative offset: the fraction of the residual norm in the tangent plane
    has_nonfinite_jacobian: Array  # the residuals are finite, but their autodiff Jacobian is not

    @property
    def column_norms(self) -> Array:
        """The norm of each column of the Jacobian."""
        return jnp.linalg.norm(self.r_columns[:-1], axis=1)


class LeastSquaresResult[ArrayT: (Array, np.ndarray)](NamedTuple):
    """The final point of one search. In a batch, each field has a leading axis."""

    params: ArrayT  # (k,)
    covariance_root: ArrayT  # (k, k): a matrix A with AAᵀ = (JᵀJ)⁻¹
    is_undetermined: ArrayT  # (k,): the parameters that the data do not determine at `params`
    rss: ArrayT
    rounding_error: ArrayT
    gap: ArrayT
    has_nonfinite_jacobian: ArrayT  # at any point that was evaluated
    steps: ArrayT


class _SearchState(NamedTuple):
    current: Linearization
    trial_params: Array  # (k,)
    predicted_reduction: Array  # of RSS at `trial_params`, according to `current`
    scale: Array  # (k,): the units in which steps are damped
    damping: Array
    damping_multiplier: Array  # applied if the next step is rejected
    has_nonfinite_jacobian: Array
    steps: Array  # -1 until the start has been evaluated


def _orthogonalize_rows(vectors: Array, weights: Array | float) -> tuple[Array, Array]:
    """Apply modified Gram–Schmidt to the rows of ``vectors``. Return the new rows and Rᵀ.

    Elements of weight 0 are left out of the inner product, so they record which linear combination
    of the original rows each row has become.
    """
    indices = jnp.arange(len(vectors))
    original_squared_norms = (vectors**2 * weights).sum(axis=1)

    def project_out(vectors: Array, pivot: Array) -> tuple[Array, Array]:
        dots = (vectors * (vectors[pivot] * weights)).sum(axis=1)
        is_dependent = dots[pivot] <= RANK_TOLERANCE**2 * original_squared_norms[pivot]
        squared_norm = jnp.where(is_dependent, 0, dots[pivot])
        coefficients = jnp.where(indices > pivot, safe_divide(dots, squared_norm), 0)
        projected = vectors - coefficients[:, None] * vectors[pivot]
        r_row = (coefficients + (indices == pivot)) * jnp.sqrt(squared_norm)
        return projected, r_row

    vectors, r_factor = jax.lax.scan(project_out, vectors, indices)
    return vectors, r_factor.T


def _estimate_jacobian(compute_residuals: ResidualFunction, params: Array) -> Array:
    """Return the transposed Jacobian ``(k, n)`` by central differences."""
    step_sizes = RELATIVE_DIFFERENCE_STEP * jnp.where(params == 0, 1, params)

    def compute_difference(step: Array) -> Array:
        return compute_residuals(params + step) - compute_residuals(params - step)

    return jax.vmap(compute_difference)(jnp.diag(step_sizes)) / (2 * step_sizes[:, None])


def _linearize_residuals(
    compute_residuals: ResidualFunction, params: Array, y_norm: Array, use_finite_differences: bool
) -> Linearization:
    residuals, jvp = jax.linearize(compute_residuals, params)
    jacobian = jax.vmap(jvp)(jnp.eye(len(params)))
    has_nonfinite_jacobian = jnp.isfinite(residuals.sum()) & ~jnp.isfinite(jacobian.sum())
    if use_finite_differences:
        # The chain rule gives 0 × ∞ even for a simple curve, such as (x / c) ** 0.5 at x = 0.
        estimate = _estimate_jacobian(compute_residuals, params)
        jacobian = jnp.where(jnp.isfinite(jacobian), jacobian, estimate)
    _, r_columns = _orthogonalize_rows(jnp.vstack([jacobian, residuals]), 1.0)
    rss = jnp.where(jnp.isfinite(r_columns).all(), residuals @ residuals, jnp.inf)
    column_norms = jnp.linalg.norm(r_columns[:-1], axis=1)
    rounding_error = 4 * FLOAT64_EPSILON * (y_norm + column_norms @ jnp.abs(params))
    offset = jnp.maximum(jnp.linalg.norm(r_columns[-1, :-1]) - rounding_error, 0)
    gap = safe_divide(offset, jnp.sqrt(rss))
    return Linearization(params, r_columns, rss, rounding_error, gap, has_nonfinite_jacobian)


def _orthogonalize_damped(point: Linearization, damping: Array) -> tuple[Array, Array]:
    """Orthogonalize the columns of R, extended by a ridge of ``damping`` ``(k,)``.

    Return the combination of parameters ``(k + 1, k)`` that each column has become, and its norm.
    The last combination belongs to the residuals, and is the damped Gauss–Newton step.
    """
    parameter_count = len(point.params)
    weights = jnp.concatenate([jnp.ones(parameter_count + 1), damping])
    extended = jnp.hstack([point.r_columns, jnp.eye(parameter_count + 1, parameter_count)])
    orthogonal, r_transposed = _orthogonalize_rows(extended, weights)
    return orthogonal[:, parameter_count + 1 :], jnp.diag(r_transposed)


def _assess_trial(state: _SearchState, trial: Linearization) -> tuple[Array, Array]:
    """Return whether to accept ``trial``, and the ratio of actual to predicted RSS reduction."""
    current = state.current
    is_start = state.steps < 0
    reduction = current.rss - trial.rss
    rss_error = 2 * current.rounding_error * jnp.sqrt(current.rss)
    # Near the optimum, RSS changes by less than its rounding error, but the gap is still accurate.
    is_below_rounding = (jnp.abs(reduction) <= rss_error) & (state.predicted_reduction <= rss_error)
    is_better = jnp.where(is_below_rounding, trial.gap < current.gap, reduction > 0)
    # A step onto a plateau can reduce RSS, and leave no gradient by which to return.
    norm_ratios = jnp.where(
        current.column_norms > 0, safe_divide(trial.column_norms, current.column_norms), 1
    )
    keeps_gradient = norm_ratios.min() >= MIN_COLUMN_NORM_RATIO * jnp.minimum(norm_ratios.max(), 1)
    gain_ratio = jnp.where(is_below_rounding | is_start, 1, reduction / state.predicted_reduction)
    return is_start | (is_better & keeps_gradient), gain_ratio


def _advance_search(state: _SearchState, trial: Linearization) -> _SearchState:
    """Accept or reject ``trial``, update the damping by Nielsen's rule, and propose a new step."""
    is_accepted, gain_ratio = _assess_trial(state, trial)
    multiplier_if_accepted = jnp.maximum(0.1, 1 - (2 * gain_ratio - 1) ** 3)
    multiplier = jnp.where(is_accepted, multiplier_if_accepted, state.damping_multiplier)
    damping = jnp.maximum(state.damping * multiplier, MIN_DAMPING)
    current = tree_where(is_accepted, trial, state.current)
    scale = jnp.maximum(jnp.where(is_accepted, SCALE_DECAY, 1) * state.scale, current.column_norms)
    combinations, _ = _orthogonalize_damped(current, damping * scale**2)
    step = combinations[-1]
    residual_change = (step[:, None] * current.r_columns[:-1]).sum(axis=0)
    rss_change = (residual_change * (2 * current.r_columns[-1] + residual_change)).sum()
    return _SearchState(
        current=current,
        trial_params=current.params + step,
        predicted_reduction=-rss_change,
        scale=scale,
        damping=damping,
        damping_multiplier=jnp.where(is_accepted, 2, 2 * state.damping_multiplier),
        has_nonfinite_jacobian=state.has_nonfinite_jacobian | trial.has_nonfinite_jacobian,
        steps=state.steps + 1,
    )


def _initialize_search(start: Array) -> _SearchState:
    """Return a state whose first iteration evaluates ``start``, so the curve is compiled once."""
    parameter_count = len(start)
    zero = jnp.zeros(())
    placeholder = Linearization(
        params=start,
        r_columns=jnp.zeros((parameter_count + 1, parameter_count + 1)),
        rss=zero,
        rounding_error=zero,
        gap=zero,
        has_nonfinite_jacobian=jnp.array(False),
    )
    return _SearchState(
        current=placeholder,
        trial_params=start,
        predicted_reduction=zero,
        scale=jnp.zeros(parameter_count),
        damping=zero + INITIAL_DAMPING,
        damping_multiplier=zero + 2,
        has_nonfinite_jacobian=jnp.array(False),
        steps=jnp.array(-1),
    )


def _build_result(state: _SearchState) -> LeastSquaresResult[Array]:
    final = state.current
    combinations, norms = _orthogonalize_damped(final, jnp.zeros(len(final.params)))
    combinations, norms = combinations[:-1], norms[:-1]
    # A dependent column has become a combination of parameters that does not change the curve.
    is_dependent = norms == 0
    is_involved = jnp.abs(combinations) * final.column_norms > 1e-6 * final.column_norms[:, None]
    return LeastSquaresResult(
        params=final.params,
        covariance_root=safe_divide(combinations, norms[:, None]).T,
        is_undetermined=is_dependent | (is_involved & is_dependent[:, None]).any(axis=0),
        rss=final.rss,
        rounding_error=final.rounding_error,
        gap=final.gap,
        has_nonfinite_jacobian=state.has_nonfinite_jacobian,
        steps=state.steps,
    )


def minimize_least_squares(
    compute_residuals: ResidualFunction,
    start: Array,
    *,
    y_norm: Array,
    tol: Array,
    max_steps: Array,
    use_finite_differences: bool,
) -> LeastSquaresResult[Array]:
    """Minimize the sum of squares of ``compute_residuals(params)``.

    Args:
        compute_residuals: Returns the weighted residuals ``(n,)``.
        start: The initial parameters ``(k,)``.
        y_norm: The norm of the weighted target, which sets the rounding error of the residuals.
        tol: The relative offset at which the search ends.
        max_steps: The maximum number of steps, accepted or rejected.
        use_finite_differences: Replace non-finite elements of the Jacobian by central differences.
    """

    def should_continue(state: _SearchState) -> Array:
        can_step = (
            (state.current.rss < jnp.inf)
            & (state.damping < MAX_DAMPING)
            & (state.steps < max_steps)
        )
        return (state.steps < 0) | (can_step & (state.current.gap > tol))

    def take_step(state: _SearchState) -> _SearchState:
        trial = _linearize_residuals(
            compute_residuals, state.trial_params, y_norm, use_finite_differences
        )
        return _advance_search(state, trial)

    return _build_result(jax.lax.while_loop(should_continue, take_step, _initialize_search(start)))
