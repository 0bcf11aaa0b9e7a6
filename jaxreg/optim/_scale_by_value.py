"""Scale a gradient by the value of the function that was differentiated."""

import optax
from jax import Array

from jaxreg._utils.arrays import PyTree


def scale_by_value(factor: float = 2.0) -> optax.GradientTransformationExtraArgs:
    """Create a transformation that multiplies the updates by ``factor * value``.

    With the default ``factor`` it turns the gradient of f into the gradient of f². As the first
    transformation in a chain, it makes any optimizer take the same steps on RMSE as on MSE.

    Args:
        factor: The constant multiplier.

    Returns:
        An Optax transformation. Call it as ``update(grads, state, value=value)``.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg import optim
        >>> transformation = optim.scale_by_value()
        >>> grads = jnp.ones(2)
        >>> updates, state = transformation.update(grads, transformation.init(grads), value=3.0)
        >>> updates.tolist()
        [6.0, 6.0]
    """

    def init(params: PyTree) -> optax.EmptyState:
        return optax.EmptyState()

    def update(
        updates: PyTree,
        state: optax.EmptyState,
        params: PyTree = None,
        *,
        value: Array,
        **extra_args: object,
    ) -> tuple[PyTree, optax.EmptyState]:
        scaled_updates = optax.tree.scale(factor * value, updates)
        return optax.tree.cast_like(scaled_updates, updates), state

    return optax.GradientTransformationExtraArgs(init, update)
