"""Validate the fields of the built-in penalties."""

import jax
import numpy as np
from numpy.typing import ArrayLike


def is_concrete(value: object) -> bool:
    """Return whether ``value`` is neither ``None`` nor traced, so that it can be validated."""
    if value is None:
        return False
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def check_factors(values: ArrayLike, unit: str = "feature") -> np.ndarray:
    """Return a float copy of ``factors``: one finite, non-negative number per ``unit``."""
    factors = _to_float_array("factors", values)
    if factors.ndim != 1:
        raise ValueError(f"factors must hold one number per {unit}, not shape {factors.shape}")
    is_valid = np.isfinite(factors) & (factors >= 0)
    if not is_valid.all():
        index = is_valid.argmin()
        raise ValueError(
            f"factors must be finite and non-negative, but entry {index} is {factors[index]}"
        )
    return factors


def check_bound(name: str, values: ArrayLike, unbounded_value: float) -> np.ndarray:
    """Return a float copy of the bound ``name``. ``unbounded_value`` is its one valid infinity."""
    bound = _to_float_array(name, values)
    if bound.ndim > 1:
        raise ValueError(f"{name} must be a number, or one per feature, not shape {bound.shape}")
    is_invalid = np.isnan(bound) | (bound == -unbounded_value)
    if is_invalid.any():
        index = is_invalid.argmax()
        subject = f"entry {index} of {name}" if bound.ndim else name
        raise ValueError(f"{subject} is {bound.flat[index]}: for no bound, write {unbounded_value}")
    return bound


def check_bounds_are_ordered(lower: np.ndarray, upper: np.ndarray) -> None:
    """Raise ``ValueError`` unless the bounds broadcast together and ``lower <= upper``."""
    if lower.ndim and upper.ndim and len(lower) != len(upper):
        raise ValueError(f"lower has {len(lower)} entries, but upper has {len(upper)}")
    lower, upper = np.broadcast_arrays(lower, upper)
    is_reversed = lower > upper
    if is_reversed.any():
        index = is_reversed.argmax()
        location = f" at entry {index}" if lower.ndim else ""
        raise ValueError(
            f"lower exceeds upper{location}: "
            f"lower is {lower.flat[index]}, and upper is {upper.flat[index]}"
        )


def _to_float_array(name: str, values: ArrayLike) -> np.ndarray:
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
