"""Prepare the arguments ``(y, y_pred, weights)`` of a loss."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._utils.arrays import AnyArray, get_array_namespace


def check_loss_inputs(
    y: AnyArray, y_pred: AnyArray, weights: AnyArray
) -> tuple[AnyArray, AnyArray, AnyArray]:
    """Convert the arguments to float vectors of one length, so that none can broadcast.

    The vectors are JAX arrays if any argument is, and float64 NumPy arrays otherwise.
    ``weights=None`` becomes a vector of ones.
    """
    xp = get_array_namespace(y, y_pred, weights)

    def convert_to_vector(name: str, values: AnyArray, row_count: int | None = None) -> AnyArray:
        # Multiplying by 1.0 promotes integers, and keeps the dtype of floats.
        array = np.asarray(values, float) if xp is np else 1.0 * xp.asarray(values)
        if array.ndim == 0 or array.size == 0 or array.size != len(array):
            raise ValueError(f"{name} must hold one number per row, but has shape {array.shape}")
        if row_count is not None and len(array) != row_count:
            raise ValueError(f"{name} has {len(array)} rows, but y has {row_count}")
        return array.ravel()

    y = convert_to_vector("y", y)
    y_pred = convert_to_vector("y_pred", y_pred, len(y))
    if weights is None:
        weights = xp.ones_like(y)
    return y, y_pred, convert_to_vector("weights", weights, len(y))


def replace_zero_weight_rows(values: Array, weights: Array) -> Array:
    """Replace the ``values`` of zero-weight rows by that of the row with the largest weight.

    A loss could overflow on a held-out row, and zero times infinity is NaN.
    """
    return jnp.where(weights > 0, values, lax.stop_gradient(values[jnp.argmax(weights)]))
