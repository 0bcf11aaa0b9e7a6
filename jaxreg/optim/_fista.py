"""FISTA with adaptive restart and backtracking."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._utils.arrays import PyTree, tree_where
from jaxreg.optim._steps import (
    compute_inner_product,
    compute_step_sizes,
    evaluate_schedule,
    take_proximal_step,
)
from jaxreg.penalties import Penalty, resolve_penalty

# A rejected step shrinks to this fraction of the size that the measured curvature allows.
BACKTRACK_SAFETY_FACTOR = 0.8
# The limit of one reduction: the curvature over a long step is a poor estimate of the local one.
MIN_BACKTRACK_FACTOR = 0.1
# An accepted step grows by this factor, up to the learning rate.
STEP_GROWTH_FACTOR = 1.02


class FistaState(NamedTuple):
    """The state of `fista`."""

    step_count: Array
    steps_since_restart: Array
    step_scale: Array  # the fraction of the learning rate that is in use
    velocity: PyTree  # the last change in the parameters
    previous_point: PyTree  # the extrapolated point from which the last step was taken
    previous_gradient: PyTree  # at `previous_point`


def fista(
    learning_rate: optax.ScalarOrSchedule, penalty: Penalty | str, lam: optax.ScalarOrSchedule
) -> optax.GradientTransformationExtraArgs:
    """Create an accelerated proximal gradient (FISTA) optimizer.

    The smooth part must be the same function at every step. FISTA steps from a point extrapolated
    beyond the parameters, and evaluates the gradient there through ``value_fn``. Changes that
    earlier transformations in a chain made to ``grads`` are added to that gradient. The momentum
    restarts whenever it points in an ascent direction.

    Args:
        learning_rate: The maximum step size, or a schedule. A step that is too long for the
            curvature is retried with a smaller size, so no rate causes divergence.
        penalty: A penalty object, ``"lasso"`` or ``"ridge"``.
        lam: The multiplier of the penalty, or a schedule.

    Returns:
        An Optax transformation. Call it as ``update(grads, state, params, value_fn=smooth)``.
        Also passing ``grad=grads`` saves one gradient evaluation.

    Examples:
        >>> import jax, jax.numpy as jnp, optax
        >>> from jaxreg import optim
        >>> def smooth(params):
        ...     return jnp.sum((params - jnp.array([2.0, 0.25])) ** 2) / 2
        >>> optimizer = optim.fista(1.0, "lasso", lam=0.5)
        >>> @jax.jit
        ... def take_step(params, state):
        ...     grads = jax.grad(smooth)(params)
        ...     updates, state = optimizer.update(grads, state, params, value_fn=smooth, grad=grads)
        ...     return optax.apply_updates(params, updates), state
        >>> params, state = take_step(jnp.ones(2), optimizer.init(jnp.ones(2)))
        >>> params.tolist()
        [1.5, 0.0]
    """
    resolved_penalty = resolve_penalty(penalty)

    def init(params: PyTree) -> FistaState:
        zeros = optax.tree.zeros_like(params)
        scalar_dtype = jnp.result_type(jnp.float32, *jax.tree.leaves(params))
        return FistaState(
            step_count=jnp.zeros((), jnp.int32),
            steps_since_restart=jnp.zeros((), scalar_dtype),
            step_scale=jnp.ones((), scalar_dtype),
            velocity=zeros,
            previous_point=zeros,
            previous_gradient=zeros,
        )

    def update(
        updates: PyTree,
        state: FistaState,
        params: PyTree = None,
        *,
        value_fn: Callable[[PyTree], Array] | None = None,
        grad: PyTree = None,
        **extra_args: object,
    ) -> tuple[PyTree, FistaState]:
        rates = compute_step_sizes(learning_rate, state.step_count, params)
        if value_fn is None:
            raise TypeError("fista needs the smooth part: update(grads, state, params, value_fn=f)")
        momentum = state.steps_since_restart / (state.steps_since_restart + 3)
        point = optax.tree.add_scale(params, momentum, state.velocity)
        point = optax.tree.cast_like(point, params)
        gradient = jax.grad(value_fn)(point)
        if updates is not grad:  # an earlier transformation in the chain may have changed it
            grad = jax.grad(value_fn)(params) if grad is None else grad
            gradient = optax.tree.add(gradient, optax.tree.sub(updates, grad))
        gradient = optax.tree.cast_like(gradient, params)

        is_accepted, step_scale = _backtrack_step_scale(state, point, gradient, rates)
        point = tree_where(is_accepted, point, state.previous_point)
        gradient = tree_where(is_accepted, gradient, state.previous_gradient)

        step_sizes = optax.tree.scale(step_scale, rates)
        current_lam = evaluate_schedule(lam, state.step_count)
        new_params = take_proximal_step(resolved_penalty, current_lam, point, gradient, step_sizes)
        velocity = optax.tree.sub(new_params, params)
        gradient_mapping = optax.tree.sub(point, new_params)
        is_descent = compute_inner_product(gradient_mapping, velocity, step_sizes) <= 0
        steps_since_restart = jnp.where(is_accepted & is_descent, state.steps_since_restart + 1, 0)
        return velocity, FistaState(
            step_count=optax.safe_increment(state.step_count),
            steps_since_restart=steps_since_restart,
            step_scale=step_scale,
            velocity=velocity,
            previous_point=point,
            previous_gradient=gradient,
        )

    return optax.GradientTransformationExtraArgs(init, update)


def _backtrack_step_scale(
    state: FistaState, point: PyTree, gradient: PyTree, rates: PyTree
) -> tuple[Array, Array]:
    """Return whether the step that led to ``point`` is accepted, and the next ``step_scale``."""
    step_sizes = optax.tree.scale(state.step_scale, rates)
    curvature_ratio = _compute_curvature_ratio(state, point, gradient, step_sizes)
    is_accepted = curvature_ratio <= 1  # false for NaN
    backtrack_factor = jnp.fmax(BACKTRACK_SAFETY_FACTOR / curvature_ratio, MIN_BACKTRACK_FACTOR)
    increased_scale = jnp.minimum(state.step_scale * STEP_GROWTH_FACTOR, 1)
    return is_accepted, jnp.where(is_accepted, increased_scale, state.step_scale * backtrack_factor)


def _compute_curvature_ratio(
    state: FistaState, point: PyTree, gradient: PyTree, step_sizes: PyTree
) -> Array:
    """Return curvature times step size along the last displacement. Above 1 it was too long."""
    displacement = optax.tree.sub(point, state.previous_point)
    gradient_change = optax.tree.sub(gradient, state.previous_gradient)
    curvature = compute_inner_product(displacement, gradient_change)
    squared_length = compute_inner_product(displacement, displacement, step_sizes)
    # Over a displacement of about 100 rounding errors, the change in the gradient is only noise.
    relative_noise = (100 * jnp.finfo(squared_length.dtype).eps) ** 2
    noise_level = relative_noise * compute_inner_product(point, point, step_sizes)
    is_unreliable = (state.step_count == 0) | (squared_length < noise_level) | (squared_length == 0)
    return jnp.where(is_unreliable, 0, curvature / squared_length)
