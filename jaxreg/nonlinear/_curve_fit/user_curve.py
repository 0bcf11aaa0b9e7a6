"""Wrappers that validate the user's curve function."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxreg.nonlinear._curve_fit.batching import evaluate_curve

# The first argument is an array or a dict of scalars, according to the type of `start`.
type CurveFunction = Callable[[Any, Any], ArrayLike]


@dataclass(frozen=True)
class UserCurve:
    """The user's function, applied to a parameter vector. Equal instances share compiled code."""

    function: CurveFunction
    keys: tuple[Hashable, ...] | None  # of the parameters, if the function takes a dict

    def __hash__(self) -> int:
        return hash(self.keys)  # a callable object need not be hashable

    def _call_function(self, params: Array | np.ndarray, x: Array | np.ndarray) -> ArrayLike:
        if self.keys:
            return self.function(dict(zip(self.keys, params, strict=True)), x)
        return self.function(params, x)

    def check_index_bounds(self, params: np.ndarray, x: np.ndarray) -> None:
        """Call the function on NumPy arrays, since JAX clamps an out-of-bounds index silently."""
        try:
            with jax.enable_x64(True), np.errstate(all="ignore"):
                self._call_function(params.copy(), x.copy())
        except IndexError as error:
            raise ValueError(
                f"f reads past the end of start, of length {len(params)}, "
                f"or of x, of shape {x.shape}: {error}"
            ) from error
        except AttributeError, TypeError:
            pass  # The function needs JAX arrays, or has an error that `__call__` will report.

    def __call__(self, params: Array, x: Array) -> Array:
        try:
            values = jnp.asarray(self._call_function(params, x))
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "f must be a JAX function: use jax.numpy instead of numpy or math, "
                "and jnp.where instead of if"
            ) from error
        except TypeError as error:
            raise TypeError(f"f is called as f(params, x), and that failed: {error}") from error
        if values.shape not in [(), (len(x),), (len(x), 1)] or jnp.iscomplexobj(values):
            raise ValueError(
                f"f must return one real number for each of the {len(x)} rows of x, "
                f"but returned {values.dtype} of shape {values.shape}"
            )
        return jnp.broadcast_to(values.ravel(), (len(x),))


@dataclass(frozen=True, eq=False)
class VerifiedCurve:
    """A fitted curve that raises if it has changed, as a closure over a loop variable does."""

    curve: UserCurve
    params: np.ndarray  # (1, k)
    x: np.ndarray
    expected_values: np.ndarray  # (1, n): the curve at `params` and `x` when it was fitted

    def __call__(self, params: Array, x: Array) -> Array:
        with jax.ensure_compile_time_eval():
            values = evaluate_curve(self.curve, self.params, self.x)
        if not np.allclose(values, self.expected_values, rtol=1e-9, atol=0, equal_nan=True):
            raise ValueError(
                "f has changed since it was fitted, as it does if it reads a loop variable: "
                "bind the value, as in functools.partial(f, k=k), and fit again"
            )
        return self.curve(params, x)
