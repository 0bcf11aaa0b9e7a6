"""Step sizes and the proximal step, which all optimizers of this package share."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._utils.arrays import AnyArray, PyTree, broadcast_to_tree
from jaxreg.penalties import Penalty, bind_lambda


def evaluate_schedule(value_or_schedule: PyTree | optax.Schedule, step_count: Array) -> PyTree:
    """Return the value of a schedule after ``step_count`` steps, or a constant unchanged."""
    return value_or_schedule(step_count) if callable(value_or_schedule) else value_or_schedule


def compute_step_sizes(
    learning_rate: PyTree | optax.Schedule, step_count: Array, params: PyTree
) -> PyTree:
    """Return the current step size for each leaf of ``params``, in that leaf's dtype."""
    if params is None:
        raise ValueError("a proximal optimizer needs the parameters: update(grads, state, params)")
    rates = broadcast_to_tree(evaluate_schedule(learning_rate, step_count), params)
    return jax.tree.map(lambda rate, leaf: jnp.asarray(rate, leaf.dtype), rates, params)


def take_proximal_step(
    penalty: Penalty, lam: AnyArray, point: PyTree, gradient: PyTree, step_sizes: PyTree
) -> PyTree:
    """Take a gradient step from ``point``, then apply the prox with the same ``step_sizes``."""

    def descend(leaf: Array, leaf_gradient: Array, step_size: Array) -> Array:
        return (leaf - step_size * leaf_gradient).astype(leaf.dtype)

    z = jax.tree.map(descend, point, gradient, step_sizes)
    new_point = bind_lambda(penalty, lam).prox(z, optax.tree.scale(lam, step_sizes))
    return optax.tree.cast_like(new_point, point)


def compute_inner_product(left: PyTree, right: PyTree, step_sizes: PyTree = 1) -> Array:
    """Return Σ left·right / step_sizes. Coordinates whose step size is 0 are left out."""

    def compute_leaf_product(left_leaf: Array, right_leaf: Array, step_size: Array) -> Array:
        return jnp.sum(left_leaf * right_leaf * jnp.where(step_size > 0, 1 / step_size, 0))

    products = jax.tree.map(compute_leaf_product, left, right, broadcast_to_tree(step_sizes, left))
    return jnp.asarray(sum(jax.tree.leaves(products)))
