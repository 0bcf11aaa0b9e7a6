"""Array and pytree helpers. Those that use `get_array_namespace` run in NumPy or in JAX."""

import dataclasses
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

type AnyArray = Any  # a NumPy or JAX array, or a scalar
type PyTree = Any

# Metadata that makes a field of a registered dataclass static, and so part of the jit cache key.
STATIC = {"static": True}
# At this level LLVM compiles 20% faster, and the code is as fast. Valid only on an outermost jit.
FAST_COMPILE_OPTIONS = {"xla_backend_optimization_level": 1}


def get_array_namespace(*arrays: AnyArray) -> ModuleType:
    """Return ``jax.numpy`` if any argument is a JAX array, else ``numpy``.

    A formula written against the result is traceable, and also runs on the host uncompiled.
    """
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, Array):  # isinstance is slow here
            return jnp
    return np


def safe_divide(numerator: AnyArray, denominator: AnyArray, otherwise: AnyArray = 0.0) -> AnyArray:
    """Return the quotient, or ``otherwise`` where ``denominator`` is 0, with a finite gradient."""
    xp = get_array_namespace(numerator, denominator, otherwise)
    is_zero = denominator == 0
    return xp.where(is_zero, otherwise, numerator / xp.where(is_zero, 1, denominator))


def safe_sqrt(value: AnyArray) -> AnyArray:
    """Return the square root, with result and gradient 0 where rounding made ``value`` <= 0."""
    xp = get_array_namespace(value)
    is_nonpositive = value <= 0
    return xp.where(is_nonpositive, 0, xp.sqrt(xp.where(is_nonpositive, 1, value)))


def safe_abs(value: AnyArray) -> AnyArray:
    """Return the absolute value, with gradient 0 at 0. That of ``jnp.abs`` is 1."""
    return value * get_array_namespace(value).sign(value)


def clip_to_bounds(value: AnyArray, lower: AnyArray, upper: AnyArray) -> AnyArray:
    """Clip ``value``. On a bound, the derivative is the bound's; ``jnp.clip`` averages the two."""
    xp = get_array_namespace(value, lower, upper)
    return xp.where(value <= lower, lower, xp.where(value >= upper, upper, value))


def matmul_unfused(a: Array, b: Array, multiply: Callable[..., Array] = jnp.matmul) -> Array:
    """Return ``multiply(a, b)`` between XLA barriers: a large fused product is much slower."""
    a, b = jax.lax.optimization_barrier((a, b))
    return jax.lax.optimization_barrier(multiply(a, b))


def get_diagonal(matrix: AnyArray) -> AnyArray:
    """Return the diagonal as one strided slice. ``jnp.diagonal`` compiles to four kernels."""
    if get_array_namespace(matrix) is np:
        return matrix.diagonal()
    return jax.lax.slice(matrix.ravel(), [0], [matrix.size], [len(matrix) + 1])


def call_sequentially[T](function: Callable[..., T], *arrays: AnyArray) -> T:
    """Call a ``function`` that uses LAPACK. Under ``vmap`` it runs on one matrix at a time.

    A batched LAPACK call blocks one of XLA's threads while it waits for the others, so as many
    concurrent calls as there are cores would deadlock.
    """
    if get_array_namespace(*arrays) is np:
        return function(*arrays)
    # The lambda hides the defaults of ``function``, which would otherwise be traced as arguments.
    return jax.custom_batching.sequential_vmap(lambda *operands: function(*operands))(*arrays)


def broadcast_to_tree(value: PyTree, tree: PyTree) -> PyTree:
    """Return ``value`` if it has the structure of ``tree``, else ``value`` at every leaf."""
    if jax.tree.structure(value) == jax.tree.structure(tree):  # type: ignore[operator]
        return value
    return jax.tree.map(lambda _: value, tree)


def tree_where[T](condition: AnyArray, if_true: T, if_false: T) -> T:
    """Apply ``jnp.where`` to every pair of leaves of two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def replace_unchecked[T](instance: T, **fields: object) -> T:
    """Copy a dataclass with new ``fields``, without running its ``__post_init__``."""
    copy = object.__new__(type(instance))
    vars(copy).update(vars(instance), **fields)
    return copy


def register_pytree_dataclass[T](cls: type[T]) -> type[T]:
    """Register a dataclass as a pytree that is unflattened without running ``__post_init__``.

    JAX unflattens pytrees with tracers and placeholders as leaves, which would fail validation.
    """
    field_names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    def flatten_instance(instance: T) -> tuple[list[object], None]:
        return [getattr(instance, name) for name in field_names], None

    def unflatten_instance(_: None, leaves: Iterable[object]) -> T:
        instance = object.__new__(cls)
        vars(instance).update(zip(field_names, leaves, strict=True))
        return instance

    jax.tree_util.register_pytree_node(cls, flatten_instance, unflatten_instance)
    return cls
