"""The built-in covariance functions of `gaussian_process`."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxreg._utils.arrays import safe_sqrt
from jaxreg._utils.public import set_module
from jaxreg.nonlinear._gaussian_process.kernel_base import (
    InitializationContext,
    Kernel,
    SimpleKernel,
)

MAX_PERIODOGRAM_CYCLES = 1_000  # over the range of x
PERIODOGRAM_STEP_CYCLES = 0.125
PERIODOGRAM_BLOCK_FREQUENCIES = 64


def _compute_squared_distance(a: Array, b: Array, length_scale: Array) -> Array:
    return (((a - b) * (1 / length_scale)) ** 2).sum(axis=0)


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, repr=False)
class RBF(SimpleKernel):
    """amplitude² · exp(−r² / 2), for the distance r in length scales: very smooth functions.

    Attributes:
        length_scale: One number that all columns share, or one for each column. By default each
            column has its own, initialized from the data.
        amplitude: The prior standard deviation, in the units of y.
        fixed: The name or names of the hyperparameters that are not fitted.

    Examples:
        >>> from jaxreg.nonlinear import RBF
        >>> RBF(length_scale=[1, 2], amplitude=3, fixed="amplitude")
        RBF(amplitude=3, length_scale=[1, 2], fixed=('amplitude',))
    """

    def _compute_unscaled(self, a: Array, b: Array, *hyperparameters: Array) -> Array:
        [length_scale] = hyperparameters
        return jnp.exp(-0.5 * _compute_squared_distance(a, b, length_scale))


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, repr=False)
class Matern(SimpleKernel):
    """The Matérn kernel, whose functions are rougher than those of `RBF`.

    Attributes:
        nu: 0.5, 1.5 or 2.5, for functions with 0, 1 or 2 derivatives. It is never fitted.
        length_scale: One number that all columns share, or one for each column.
        amplitude: The prior standard deviation, in the units of y.
        fixed: The name or names of the hyperparameters that are not fitted.

    Examples:
        >>> from jaxreg.nonlinear import Matern
        >>> Matern(1.5, length_scale=2)
        Matern(nu=1.5, length_scale=2)
    """

    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in (0.5, 1.5, 2.5):
            raise ValueError(f"nu must be 0.5, 1.5 or 2.5, not {self.nu!r}; RBF is its limit")

    def _compute_unscaled(self, a: Array, b: Array, *hyperparameters: Array) -> Array:
        [length_scale] = hyperparameters
        distance = safe_sqrt(2 * self.nu * _compute_squared_distance(a, b, length_scale))
        decay = jnp.exp(-distance)
        if self.nu == 0.5:
            return decay
        if self.nu == 1.5:
            return (1 + distance) * decay
        return (1 + distance + distance**2 / 3) * decay


def _estimate_period(x: np.ndarray, y: np.ndarray) -> float:
    """Return the peak of the periodogram of detrended ``y``.

    The likelihood has too many local maxima in the period for a gradient search to find it.
    """
    spacings = np.diff(np.unique(x))
    span = np.ptp(x)
    if len(spacings) < 4:
        return 2 * float(span) or 1.0
    unit_x = (x - x.min()) / span
    detrended = y - np.polyval(np.polyfit(unit_x, y, 2), unit_x)
    nyquist_cycles = span / np.median(spacings) / 2
    max_cycles = np.clip(nyquist_cycles, 2, MAX_PERIODOGRAM_CYCLES)
    cycles = np.arange(1, max_cycles, PERIODOGRAM_STEP_CYCLES)
    blocks = np.array_split(cycles, len(cycles) // PERIODOGRAM_BLOCK_FREQUENCIES + 1)
    magnitudes = [abs(np.exp(2j * np.pi * block[:, None] * unit_x) @ detrended) for block in blocks]
    return span / cycles[np.concatenate(magnitudes).argmax()]


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, repr=False)
class Periodic(SimpleKernel):
    """amplitude² · exp(−2 Σ sin²(π (x − x′) / period) / length_scale²): periodic functions.

    Attributes:
        period: One number, or one for each column. By default it starts at the peak of the
            periodogram.
        length_scale: One number, or one for each column. It is dimensionless.
        amplitude: The prior standard deviation, in the units of y.
        fixed: The name or names of the hyperparameters that are not fitted.

    Examples:
        >>> from jaxreg.nonlinear import Periodic
        >>> Periodic(12, fixed="period")
        Periodic(period=12, fixed=('period',))
    """

    period: ArrayLike | None = None

    _HYPERPARAMETER_NAMES: ClassVar[tuple[str, ...]] = ("amplitude", "length_scale", "period")

    def _compute_unscaled(self, a: Array, b: Array, *hyperparameters: Array) -> Array:
        length_scale, period = hyperparameters
        phase_a = jnp.pi * a / period
        phase_b = jnp.pi * b / period
        # The angle-difference identity needs O(n) sines instead of n².
        sines = jnp.sin(phase_a) * jnp.cos(phase_b) - jnp.cos(phase_a) * jnp.sin(phase_b)
        return jnp.exp(-2 * _compute_squared_distance(sines, jnp.zeros(()), length_scale))

    def _compute_initial_values(self, context: InitializationContext) -> dict[str, ArrayLike]:
        length_scale = np.full(context.X.shape[1], context.length_scale_factor**0.5)
        values: dict[str, ArrayLike] = {"length_scale": length_scale}
        if self.period is None:
            values["period"] = [_estimate_period(column, context.y) for column in context.X.T]
        return values


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, repr=False)
class Linear(SimpleKernel):
    """amplitude² · (1 + Σ (x − centre)(x′ − centre) / length_scale²): linear functions.

    Attributes:
        centre: One number, or one for each column. By default the column means. It is never fitted.
        length_scale: One number that all columns share, or one for each column.
        amplitude: The prior standard deviation at `centre`, in the units of y.
        fixed: The name or names of the hyperparameters that are not fitted.

    Examples:
        >>> from jaxreg.nonlinear import Linear, Periodic
        >>> (Linear(2000) + Periodic()).parts
        (Linear(centre=2000), Periodic())
    """

    centre: ArrayLike | None = None

    _HYPERPARAMETER_NAMES: ClassVar[tuple[str, ...]] = ("amplitude", "length_scale", "centre")
    _LOCATION_NAMES: ClassVar[tuple[str, ...]] = ("centre",)

    def _compute_unscaled(self, a: Array, b: Array, *hyperparameters: Array) -> Array:
        length_scale, center = hyperparameters
        return 1 + (((a - center) / length_scale) * ((b - center) / length_scale)).sum(axis=0)

    def _compute_initial_values(self, context: InitializationContext) -> dict[str, ArrayLike]:
        return super()._compute_initial_values(context) | {"centre": context.X.mean(axis=0)}


KERNELS_BY_NAME: dict[str, Kernel] = {
    "rbf": RBF(),
    "matern": Matern(),
    "periodic": Periodic(),
    "linear": Linear(),
}
