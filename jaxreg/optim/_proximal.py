"""Proximal gradient descent and proximal Adam."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._utils.arrays import PyTree
from jaxreg.optim._steps import compute_step_sizes, evaluate_schedule, take_proximal_step
from jaxreg.penalties import Penalty, resolve_penalty


class ProximalState(NamedTuple):
    """The state of `proximal_gradient`."""

    step_count: Array


class ProximalAdamState(NamedTuple):
    """The state of `proximal_adam`."""

    adam: optax.ScaleByAdamState


def proximal_gradient(
    learning_rate: optax.ScalarOrSchedule, penalty: Penalty | str, lam: optax.ScalarOrSchedule
) -> optax.GradientTransformationExtraArgs:
    """Create a proximal gradient descent (ISTA) optimizer.

    Args:
        learning_rate: The step size, or a schedule. The method converges at any rate below 2 / L,
            where L bounds the curvature of the smooth part.
        penalty: A penalty object, ``"lasso"`` or ``"ridge"``.
        lam: The multiplier of the penalty, or a schedule.

    Returns:
        An Optax transformation. Call it as ``update(grads, state, params)``, where ``grads`` is
        the gradient of the smooth part only.

    Examples:
        >>> import jax.numpy as jnp, optax
        >>> from jaxreg import optim
        >>> optimizer = optim.proximal_gradient(1.0, "lasso", lam=0.5)
        >>> params = jnp.ones(2)
        >>> grads = params - jnp.array([2.0, 0.25])
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> optax.apply_updates(params, updates).tolist()
        [1.5, 0.0]
    """
    resolved_penalty = resolve_penalty(penalty)

    def init(params: PyTree) -> ProximalState:
        return ProximalState(step_count=jnp.zeros((), jnp.int32))

    def update(
        updates: PyTree, state: ProximalState, params: PyTree = None, **extra_args: object
    ) -> tuple[PyTree, ProximalState]:
        step_sizes = compute_step_sizes(learning_rate, state.step_count, params)
        current_lam = evaluate_schedule(lam, state.step_count)
        new_params = take_proximal_step(resolved_penalty, current_lam, params, updates, step_sizes)
        change = optax.tree.sub(new_params, params)
        return change, ProximalState(optax.safe_increment(state.step_count))

    return optax.GradientTransformationExtraArgs(init, update)


def proximal_adam(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty | str,
    lam: optax.ScalarOrSchedule,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> optax.GradientTransformationExtraArgs:
    """Create an Adam optimizer that applies the prox with Adam's step size for each coordinate.

    A prox with the unscaled learning rate would converge to the wrong point. At ``lam=0`` this
    equals ``optax.adam``. It is suitable for minibatches.

    Args:
        learning_rate: The step size, or a schedule.
        penalty: ``"lasso"``, ``"ridge"``, or a penalty whose prox takes one step per coordinate.
        lam: The multiplier of the penalty, or a schedule.
        b1: The decay rate of the first moment.
        b2: The decay rate of the second moment.
        eps: The constant added to the square root of the second moment.

    Returns:
        An Optax transformation. Call it as ``update(grads, state, params)``, where ``grads`` is
        the gradient of the smooth part only.

    Examples:
        >>> import jax.numpy as jnp, optax
        >>> from jaxreg import optim
        >>> optimizer = optim.proximal_adam(1.0, "lasso", lam=0.5)
        >>> params = jnp.ones(2)
        >>> grads = params - jnp.array([2.0, 0.25])
        >>> updates, state = optimizer.update(grads, optimizer.init(params), params)
        >>> [round(value, 3) for value in optax.apply_updates(params, updates).tolist()]
        [1.5, 0.0]
    """
    resolved_penalty = resolve_penalty(penalty)
    adam = optax.scale_by_adam(b1, b2, eps)

    def init(params: PyTree) -> ProximalAdamState:
        return ProximalAdamState(adam.init(params))

    def update(
        updates: PyTree, state: ProximalAdamState, params: PyTree = None, **extra_args: object
    ) -> tuple[PyTree, ProximalAdamState]:
        rates = compute_step_sizes(learning_rate, state.adam.count, params)
        _, adam_state = adam.update(optax.tree.cast_like(updates, params), state.adam)
        first_moment = optax.tree.bias_correction(adam_state.mu, b1, adam_state.count)
        second_moment = optax.tree.bias_correction(adam_state.nu, b2, adam_state.count)
        step_sizes = jax.tree.map(
            lambda rate, moment: rate / (jnp.sqrt(moment) + eps), rates, second_moment
        )
        current_lam = evaluate_schedule(lam, state.adam.count)
        new_params = take_proximal_step(
            resolved_penalty, current_lam, params, first_moment, step_sizes
        )
        return optax.tree.sub(new_params, params), ProximalAdamState(adam_state)

    return optax.GradientTransformationExtraArgs(init, update)
