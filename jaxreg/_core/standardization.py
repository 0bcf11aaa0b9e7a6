"""The map between the original columns and the solver's standardized columns."""

from typing import NamedTuple

import numpy as np

from jaxreg._core.statistics import SufficientStatistics
from jaxreg._utils.arrays import (
    AnyArray,
    clip_to_bounds,
    get_array_namespace,
    safe_divide,
    safe_sqrt,
)
from jaxreg.penalties import Bounds


def take_bounds(bounds: Bounds | None, indices: AnyArray) -> Bounds | None:
    """Return the lower and upper ``bounds`` at ``indices``."""
    if bounds is None:
        return None
    lower, upper = bounds
    return lower[indices], upper[indices]


class Standardization(NamedTuple):
    """The map ``(X - center) * inverse_scale``. Vectors of length p + 1 have y last."""

    center: AnyArray  # (p + 1,) zeros without an intercept
    inverse_scale: AnyArray  # (p,) 0 for a constant column, which excludes it from the model
    mean_square: AnyArray  # (p + 1,) about ``center``, in original units
    bounds: Bounds | None = None  # (p,) on the coefficients, in original units

    @classmethod
    def from_statistics(
        cls,
        statistics: SufficientStatistics,
        standardize: bool,
        intercept: bool,
        bounds: Bounds | None = None,
    ) -> Standardization:
        """Build the map of a set of rows, or the stacked maps of stacked ``statistics``."""
        mean = statistics.mean
        if intercept:
            center = mean
            mean_square = statistics.variance
        else:
            center = 0 * mean
            mean_square = statistics.variance + mean**2
        x_mean_square = mean_square[..., :-1]
        scale = safe_sqrt(x_mean_square) if standardize else x_mean_square > 0
        scale = scale.astype(mean_square.dtype)
        if bounds is not None:
            lower, upper = bounds
            ones = get_array_namespace(scale).ones_like(scale)
            bounds = lower * ones, upper * ones
        return cls(center, safe_divide(1, scale), mean_square, bounds)

    def get_slice(self, index: int) -> Standardization:
        """Return one of the stacked maps."""
        return Standardization(
            center=self.center[index],
            inverse_scale=self.inverse_scale[index],
            mean_square=self.mean_square[index],
            bounds=take_bounds(self.bounds, index),
        )

    def take_columns(self, columns: AnyArray) -> Standardization:
        """Return the map of the given ``columns`` of X."""
        column_indices = np.arange(len(self.inverse_scale))[columns]
        indices_with_y = np.append(column_indices, -1)
        return Standardization(
            center=self.center[indices_with_y],
            inverse_scale=self.inverse_scale[columns],
            mean_square=self.mean_square[indices_with_y],
            bounds=take_bounds(self.bounds, columns),
        )

    @property
    def solver_bounds(self) -> Bounds | None:
        """The bounds in standardized units.

        They are widened by a few ulps, so that `to_original_units` clips to the exact bound.
        """
        if self.bounds is None:
            return None
        xp = get_array_namespace(self.inverse_scale)

        def convert_bound(bound: AnyArray, outward_sign: int) -> AnyArray:
            finite = xp.where(xp.isinf(bound), 0, bound)  # infinity would give a NaN derivative
            scaled = safe_divide(finite, self.inverse_scale, 1e-30 * xp.sign(finite))
            margin = 4 * xp.finfo(self.inverse_scale.dtype).eps * xp.abs(scaled)
            return xp.where(xp.isinf(bound), bound, scaled + outward_sign * margin)

        lower, upper = self.bounds
        return convert_bound(lower, -1), convert_bound(upper, 1)

    @property
    def diagonal(self) -> AnyArray:
        """The mean square of each standardized column."""
        return self.mean_square[:-1] * self.inverse_scale * self.inverse_scale

    def to_solver_units(self, coef: AnyArray, intercept: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Return the standardized coefficients and offset: the inverse of `to_original_units`."""
        offset = intercept - self.center[-1] + coef @ self.center[:-1]
        return safe_divide(coef, self.inverse_scale), offset

    def to_original_units(
        self, coef: AnyArray, offset: AnyArray | None = None, dual: AnyArray | None = None
    ) -> tuple[AnyArray, AnyArray]:
        """Convert the fields of a `Params` to coefficients ``(..., p)`` and an intercept.

        ``dual`` has no counterpart in original units, and is ignored.
        """
        coef = coef * self.inverse_scale
        if self.bounds is not None:
            coef = clip_to_bounds(coef, *self.bounds)
        intercept = self.center[-1] - coef @ self.center[:-1]
        return coef, intercept if offset is None else intercept + offset
