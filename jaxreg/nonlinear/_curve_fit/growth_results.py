"""The results of `exponential_growth` and `logistic_growth`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxreg._stats.intervals import compute_t_interval
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.public import set_module
from jaxreg.nonlinear._curve_fit.result import CurveFit, PerFit

# Do not reword this: pickled results store it, and `LogisticGrowth` compares the stored text.
UNBOUNDED_CAPACITY_REASON = (
    "the data cannot fix the capacity, as growth or decay with no limit fits them as well"
)


@dataclass(frozen=True, eq=False, repr=False)
class GrowthFit(CurveFit):
    """The properties that both growth curves have."""

    def _get_estimates(self, name: str) -> np.ndarray:
        return self._estimates[:, self.names.index(name)]

    @property
    def rate(self) -> PerFit[float]:
        """The growth rate per unit of t. It is negative for decay."""
        return self._unbatch(self._get_estimates("rate"))

    @property
    def doubling_time(self) -> PerFit[float]:
        """log 2 / `rate`, which is negative for decay. A logistic has it far below capacity."""
        return self._unbatch(safe_divide(np.log(2), self._get_estimates("rate"), np.inf))

    @property
    def half_life(self) -> PerFit[float]:
        """The negative of `doubling_time`."""
        return -self.doubling_time

    def _format_notes(self) -> list[str]:
        name = "Half-life" if self.rate < 0 else "Doubling time"
        return [f"{name} {abs(self.half_life):.6g}"]


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class ExponentialGrowth(GrowthFit):
    """A `CurveFit` of y = initial · exp(rate · (t − origin)).

    Attributes:
        names: `("initial", "rate")`, the order of `params`.

    Examples:
        >>> from jaxreg.nonlinear import exponential_growth
        >>> fit = exponential_growth([2000, 2010, 2020, 2030], [3, 6, 12, 24])
        >>> round(fit.initial, 6), fit.origin
        (3.0, 2000.0)
    """

    _title: ClassVar[str] = "Exponential curve"

    @property
    def initial(self) -> PerFit[float]:
        """The value of the curve at `origin`."""
        return self._unbatch(self._get_estimates("initial"))

    @property
    def origin(self) -> float:
        """The earliest t."""
        return float(self._series.x.min())

    def _format_notes(self) -> list[str]:
        [time_note] = super()._format_notes()
        return [f"{time_note}; initial is the value at {self.origin:.12g}"]


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class LogisticGrowth(GrowthFit):
    """A `CurveFit` of y = capacity / (1 + exp(−rate · (t − midpoint))).

    Attributes:
        names: `("capacity", "rate", "midpoint")`, the order of `params`.

    Examples:
        >>> from jaxreg.nonlinear import logistic_growth
        >>> fit = logistic_growth([0, 1, 2, 3], [10, 25, 50, 75])
        >>> round(fit.capacity, 6), round(fit.midpoint, 6), fit.capacity_fixed
        (100.0, 2.0, True)
    """

    _title: ClassVar[str] = "Logistic curve"

    @property
    def capacity(self) -> PerFit[float]:
        """The limit of the curve. It is infinite where an exponential is the best fit."""
        return self._unbatch(self._get_estimates("capacity"))

    @property
    def midpoint(self) -> PerFit[float]:
        """The t at which the curve is at half its capacity."""
        return self._unbatch(self._get_estimates("midpoint"))

    @property
    def _is_unbounded(self) -> np.ndarray:
        return self._failure_reasons == UNBOUNDED_CAPACITY_REASON

    @property
    def capacity_fixed(self) -> PerFit[bool]:
        """Whether an F test rejects an infinite capacity at the 5% level."""
        return self._unbatch(~self._is_unbounded)

    def _compute_parameter_intervals(self, alpha: float) -> np.ndarray:
        """Form the capacity's interval for 1 / capacity, in which the curve is nearly linear."""
        intervals = super()._compute_parameter_intervals(alpha)
        amplitude, _, saturation, _ = self._curve_params.T
        with np.errstate(all="ignore"):
            magnitude = np.abs(self._get_estimates("capacity"))
            stderr = self._stderr[:, 0]
            reciprocal_bounds = compute_t_interval(
                1 / magnitude, stderr / magnitude**2, self._df_resid, alpha
            )
            swapped_bounds = reciprocal_bounds[:, ::-1]
            magnitude_bounds = 1 / np.maximum(swapped_bounds, 0)
        magnitude_bounds[self._is_unbounded, 1] = np.inf
        capacity_bounds = np.sort(np.copysign(magnitude_bounds, amplitude[:, None]), axis=1)
        has_capacity = (saturation > 0) & np.isfinite(stderr)
        intervals[has_capacity, 0] = capacity_bounds[has_capacity]
        return intervals
