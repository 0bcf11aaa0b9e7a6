"""The interface of a covariance function, and sums and products of kernels."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.public import set_module

REPEATED_TERM_SCALE_DIVISOR = 8


class InitializationContext(NamedTuple):
    """The data from which a kernel initializes the hyperparameters that the user left out."""

    X: np.ndarray
    y: np.ndarray  # centered
    amplitude: float | None  # None if another factor of a product has the amplitude
    length_scale_factor: float


@set_module("jaxreg.nonlinear")
class Kernel:
    """A covariance function: `RBF`, `Matern`, `Periodic`, `Linear`, or a sum or product of them.

    Hyperparameters are in the units of X and y. A given value is where the search starts, unless
    it is named in `fixed`. A value of None is initialized from the data.

    Examples:
        >>> from jaxreg.nonlinear import RBF, Periodic
        >>> RBF(length_scale=50) + RBF() * Periodic(period=1, fixed="period")
        RBF(length_scale=50) + RBF() * Periodic(period=1, fixed=('period',))
    """

    def __add__(self, other: Kernel) -> Kernel:
        return SumKernel(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel) -> Kernel:
        return ProductKernel(self, other) if isinstance(other, Kernel) else NotImplemented

    @property
    def parts(self) -> tuple[SimpleKernel, ...]:
        """The simple kernels in this sum or product, from left to right."""
        raise NotImplementedError

    def _compute_covariance(self, hyperparameters: Iterator[Array], a: Array, b: Array) -> Array:
        """Return the covariance of points ``(p, ...)``, taking values from ``hyperparameters``."""
        raise NotImplementedError

    def _initialize_from_data(self, context: InitializationContext) -> Self:
        """Return a copy in which no hyperparameter is None."""
        raise NotImplementedError

    def _replace_hyperparameters(self, values: Iterator[np.ndarray | None]) -> Self:
        """Return a kernel of the same structure, taking its hyperparameters from ``values``."""
        raise NotImplementedError


def _check_hyperparameter(name: str, value: ArrayLike, *, is_signed: bool) -> float | np.ndarray:
    array = np.asarray(value)
    max_ndim = 0 if name == "amplitude" else 1
    is_numeric = array.dtype.kind in "iuf" and array.ndim <= max_ndim
    if is_numeric and np.isfinite(array).all() and (is_signed or (array > 0).all()):
        return array.astype(float) if array.ndim else float(array)
    expected = "a finite number" if is_signed else "a positive number"
    if max_ndim:
        expected += ", or one for each column"
    raise ValueError(f"{name} must be {expected}, not {value!r:.60}")


def _format_argument(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_format_argument, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else repr(value)


@dataclass(frozen=True, repr=False)
class SimpleKernel(Kernel):
    """``amplitude²`` times a function of two points that a subclass defines."""

    _: KW_ONLY
    length_scale: ArrayLike | None = None
    amplitude: float | None = None
    fixed: str | tuple[str, ...] = ()  # always a tuple after `__post_init__`

    _HYPERPARAMETER_NAMES: ClassVar[tuple[str, ...]] = ("amplitude", "length_scale")
    _LOCATION_NAMES: ClassVar[tuple[str, ...]] = ()  # these have any sign, and are never fitted

    def __post_init__(self) -> None:
        fixed = (self.fixed,) if isinstance(self.fixed, str) else tuple(self.fixed)
        object.__setattr__(self, "fixed", fixed)
        for name in fixed:
            resolve_choice("name in fixed", name, dict.fromkeys(self._HYPERPARAMETER_NAMES))
        for name, value in self._get_hyperparameters().items():
            if value is not None:
                is_signed = name in self._LOCATION_NAMES
                checked_value = _check_hyperparameter(name, value, is_signed=is_signed)
                object.__setattr__(self, name, checked_value)

    @property
    def parts(self) -> tuple[SimpleKernel, ...]:
        """This kernel alone."""
        return (self,)

    def _get_hyperparameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._HYPERPARAMETER_NAMES}

    def _is_fitted(self, name: str) -> bool:
        return name not in self.fixed and name not in self._LOCATION_NAMES

    def _compute_unscaled(self, a: Array, b: Array, *hyperparameters: Array) -> Array:
        """Return the covariance at amplitude 1. ``hyperparameters`` excludes the amplitude."""
        raise NotImplementedError

    def _compute_covariance(self, hyperparameters: Iterator[Array], a: Array, b: Array) -> Array:
        amplitude, *per_column_values = [next(hyperparameters) for _ in self._HYPERPARAMETER_NAMES]
        broadcastable = [jnp.expand_dims(value, range(1, a.ndim)) for value in per_column_values]
        return amplitude[0] ** 2 * self._compute_unscaled(a, b, *broadcastable)

    def _compute_initial_values(self, context: InitializationContext) -> dict[str, ArrayLike]:
        """Return an initial value for each hyperparameter but the amplitude."""
        std = np.where(np.ptp(context.X, axis=0) > 0, context.X.std(axis=0), 1)
        return {"length_scale": context.length_scale_factor * np.sqrt(len(std)) * std}

    def _initialize_from_data(self, context: InitializationContext) -> Self:
        values = self._get_hyperparameters()
        column_count = context.X.shape[1]
        for name, value in values.items():
            if np.shape(value) not in [(), (column_count,)]:
                raise ValueError(
                    f"{name} has {len(value)} values, but X has {column_count} columns"
                )
        defaults = {"amplitude": context.amplitude or 1.0} | self._compute_initial_values(context)
        values |= {name: default for name, default in defaults.items() if values[name] is None}
        fixed = tuple(self.fixed)
        if context.amplitude is None and self.amplitude is None:
            fixed += ("amplitude",)  # only one amplitude of a product is identifiable
        return replace(self, **values, fixed=fixed)

    def _replace_hyperparameters(self, values: Iterator[np.ndarray | None]) -> Self:
        changes: dict[str, Any] = {name: next(values) for name in self._HYPERPARAMETER_NAMES}
        return replace(self, **changes)

    def __repr__(self) -> str:
        positional_names = [field.name for field in fields(self) if not field.kw_only]
        arguments = {name: getattr(self, name) for name in positional_names}
        arguments |= self._get_hyperparameters()
        arguments["fixed"] = self.fixed or None
        texts = [
            f"{name}={_format_argument(value)}"
            for name, value in arguments.items()
            if value is not None
        ]
        return f"{type(self).__name__}({', '.join(texts)})"


@dataclass(frozen=True, repr=False)
class CompositeKernel(Kernel):
    """A binary operation on two kernels."""

    left: Kernel
    right: Kernel

    @property
    def parts(self) -> tuple[SimpleKernel, ...]:
        """The simple kernels of both operands, from left to right."""
        return self.left.parts + self.right.parts

    def _replace_hyperparameters(self, values: Iterator[np.ndarray | None]) -> Self:
        left = self.left._replace_hyperparameters(values)
        right = self.right._replace_hyperparameters(values)
        return type(self)(left, right)


class SumKernel(CompositeKernel):
    """``left + right``."""

    def _compute_covariance(self, hyperparameters: Iterator[Array], a: Array, b: Array) -> Array:
        left = self.left._compute_covariance(hyperparameters, a, b)
        right = self.right._compute_covariance(hyperparameters, a, b)
        return left + right

    def _initialize_from_data(self, context: InitializationContext) -> Self:
        # Terms that start equal stay equal, so a repeated type starts at a shorter length scale.
        repeat_count = sum(type(part) is type(self.right) for part in self.left.parts)
        divisor = REPEATED_TERM_SCALE_DIVISOR**repeat_count
        right_context = context._replace(
            amplitude=(context.amplitude or 1.0) / 2,
            length_scale_factor=context.length_scale_factor / divisor,
        )
        return type(self)(
            self.left._initialize_from_data(context),
            self.right._initialize_from_data(right_context),
        )

    def __repr__(self) -> str:
        return f"{self.left} + {self.right}"


class ProductKernel(CompositeKernel):
    """``left * right``."""

    def _compute_covariance(self, hyperparameters: Iterator[Array], a: Array, b: Array) -> Array:
        left = self.left._compute_covariance(hyperparameters, a, b)
        right = self.right._compute_covariance(hyperparameters, a, b)
        return left * right

    def _initialize_from_data(self, context: InitializationContext) -> Self:
        right_context = context._replace(amplitude=None)
        return type(self)(
            self.left._initialize_from_data(context),
            self.right._initialize_from_data(right_context),
        )

    def __repr__(self) -> str:
        return " * ".join(
            f"({factor})" if isinstance(factor, SumKernel) else str(factor)
            for factor in (self.left, self.right)
        )
