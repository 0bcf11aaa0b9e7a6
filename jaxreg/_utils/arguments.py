"""Validation of scalar arguments: choices, numbers, booleans and seeds."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np


def resolve_choice[T](
    name: str, value: object, choices: Mapping[str, T], alternatives: str = ""
) -> T:
    """Return ``choices[value]``, or raise a ValueError that lists what ``name`` accepts.

    ``alternatives`` describes any accepted values that are not in ``choices``.
    """
    if isinstance(value, str) and value in choices:
        return choices[value]
    accepted = ", ".join(map(repr, choices))
    if alternatives:
        accepted += f", or {alternatives}"
    raise ValueError(f"unknown {name} {value!r}: use one of {accepted}")


def check_integer(name: str, value: object, minimum: int, maximum: float = np.inf) -> int:
    """Return ``value``, which must be an integer from ``minimum`` to ``maximum`` inclusive."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    if int(value) > maximum:
        raise ValueError(f"{name} is {value:,}, and the limit is {maximum:,}")
    return int(value)


def check_positive(name: str, value: Any, zero: bool = False) -> float:
    """Return ``value``, which must be a finite number above 0. ``zero`` also allows 0."""
    is_real_scalar = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf"
    if is_real_scalar and (0 < value < np.inf or (zero and value == 0)):
        return float(value)
    expected = "a positive number or 0" if zero else "a positive number"
    raise ValueError(f"{name} must be {expected}, not {value!r}")


def check_boolean(name: str, value: object) -> bool:
    """Return ``value``, which must equal True or False."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def make_rng(seed: int | None) -> np.random.Generator:
    """Return the generator for the argument ``seed``. ``None`` seeds it from system entropy."""
    return np.random.default_rng(None if seed is None else check_integer("seed", seed, 0))
