"""The intercept-only model, and how to fit it for an arbitrary smooth loss."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._utils.arrays import safe_divide, safe_sqrt
from jaxreg._utils.public import set_module

ROOT_SEARCH_MAX_STEPS = 200


@set_module("jaxreg.losses")
class NullModel(NamedTuple):
    """The intercept-only model. It sets the units of step sizes and of the convergence measure.

    Attributes:
        offset: The best constant prediction minus the base prediction, or `None` if the solver
            has no offset to fit.
        loss: The value of the loss.
        gradient_rms: The root mean square over the rows of the slope of the loss.
        curvature: The curvature of the loss along a change in predictions with mean square 1.
        max_curvature: The larger of `curvature` and the curvature at a perfect fit.
        dual: For a nonsmooth loss, its slope in each row, with shape (n,). Otherwise `None`.

    Examples:
        >>> from jaxreg.losses import NullModel
        >>> NullModel(None, loss=2.0, gradient_rms=2.0, curvature=1.0, max_curvature=1.0).loss
        2.0
    """

    offset: Array | None
    loss: Array
    gradient_rms: Array
    curvature: Array
    max_curvature: Array
    dual: Array | None = None


def fit_smooth_null_model(
    compute_loss: Callable[[Array], Array],
    y: Array,
    weights: Array,
    base_prediction: Array,
    *,
    fit_intercept: bool,
) -> NullModel:
    """Fit the best constant prediction numerically. ``compute_loss`` takes predictions (n,).

    Without ``fit_intercept``, the constant is ``base_prediction``.
    """

    def compute_loss_at_offset(offset: Array) -> Array:
        return compute_loss(jnp.full_like(y, base_prediction + offset))

    normalized_weights = weights / weights.sum()
    offset = jnp.zeros_like(base_prediction)
    if fit_intercept:
        scale = safe_sqrt(normalized_weights @ (y - base_prediction) ** 2) + abs(base_prediction)
        offset = find_increasing_root(jax.grad(compute_loss_at_offset), scale)
    value, slopes = jax.value_and_grad(compute_loss)(jnp.full_like(y, base_prediction + offset))
    gradient_rms = safe_sqrt(safe_divide(slopes**2, normalized_weights).sum())

    residual_rms = safe_sqrt(normalized_weights @ (y - base_prediction - offset) ** 2)
    secant_curvature = safe_divide(gradient_rms, residual_rms)
    curvature = jnp.fmax(secant_curvature, jax.grad(jax.grad(compute_loss_at_offset))(offset))
    curvature = jnp.where(curvature > 0, curvature, 1)

    compute_slope_near_y = jax.grad(lambda shift: compute_loss(y + shift))
    slope_at_y, curvature_at_y = jax.value_and_grad(compute_slope_near_y)(0 * offset)
    # A non-zero slope means that y_pred = y is not the perfect fit, as with a link function.
    max_curvature = jnp.fmax(curvature, jnp.where(slope_at_y == 0, curvature_at_y, 0))

    if not fit_intercept:
        return NullModel(None, value, gradient_rms, curvature, max_curvature)
    # For a constant y, the slopes are rounding error and define no scale.
    is_y_constant = ((y == y[weights.argmax()]) | (weights == 0)).all()
    gradient_rms = jnp.where(is_y_constant, curvature, gradient_rms)
    return NullModel(offset, value, gradient_rms, curvature, max_curvature)


class _RootSearchState(NamedTuple):
    point: Array
    step_size: Array
    is_bracketed: Array
    step_count: Array


def find_increasing_root(function: Callable[[Array], Array], scale: Array) -> Array:
    """Find the root of an increasing ``function``.

    The search starts at 0 with a step of ``scale``, doubles the step until it brackets the root,
    and then bisects.
    """
    scale = jnp.where(scale > 0, scale, 1)
    initial_sign = jnp.sign(function(0 * scale))

    def should_continue(state: _RootSearchState) -> Array:
        is_resolvable = state.step_size > jnp.finfo(scale.dtype).eps * scale
        return is_resolvable & (initial_sign != 0) & (state.step_count < ROOT_SEARCH_MAX_STEPS)

    def take_step(state: _RootSearchState) -> _RootSearchState:
        trial_point = state.point - initial_sign * state.step_size
        has_initial_sign = function(trial_point) * initial_sign > 0  # False for NaN
        is_bracketed = state.is_bracketed | ~has_initial_sign
        return _RootSearchState(
            point=jnp.where(has_initial_sign, trial_point, state.point),
            step_size=state.step_size * jnp.where(is_bracketed, 0.5, 2),
            is_bracketed=is_bracketed,
            step_count=state.step_count + 1,
        )

    initial_state = _RootSearchState(
        point=0 * scale, step_size=scale, is_bracketed=jnp.array(False), step_count=jnp.array(0)
    )
    return lax.while_loop(should_continue, take_step, initial_state).point
