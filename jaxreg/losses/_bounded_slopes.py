"""Losses whose slope in each residual lies in an interval: Huber's, absolute and quantile."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._utils.arrays import (
    AnyArray,
    clip_to_bounds,
    get_array_namespace,
    safe_divide,
    safe_sqrt,
)
from jaxreg._utils.public import set_module
from jaxreg.losses._null_model import NullModel, find_increasing_root
from jaxreg.losses._robust_statistics import compute_robust_scale, compute_weighted_quantile

# Residuals are clipped at this multiple of their robust scale in the loss of the null model, so
# that outliers cannot loosen the tolerance, which is relative to that loss.
NULL_RESIDUAL_MAX_SCALES = 10

type SlopeBounds = tuple[AnyArray, AnyArray]


@set_module("jaxreg.losses")
@dataclass(frozen=True)
class BoundedSlopes:
    """A loss as a mean of per-row terms whose slope in the residual r = y - y_pred is bounded.

    Such a loss gets a duality gap, robust warm starts, and an intercept that starts at the median.

    Attributes:
        bounds: The smallest and the largest slope, with ``lower < 0 < upper``. If `None`, they are
            plus and minus half the median absolute deviation of the training y.
        is_smooth: If `True`, a term is r²/2 while r is within the bounds, and linear beyond, as in
            Huber's loss. If `False`, it is ``upper * r`` for positive r and ``lower * r`` for
            negative r, as in the quantile loss.

    Raises:
        ValueError: If `bounds` is not `None` or a finite pair with ``lower < 0 < upper``.

    Examples:
        >>> from jaxreg import losses
        >>> class AsymmetricHuber(losses.Loss):
        ...     bounded_slopes = losses.BoundedSlopes((-1.0, 2.0), is_smooth=True)
        >>> float(AsymmetricHuber()([3.0], [0.0]))
        4.0
    """

    bounds: tuple[float, float] | None
    _: KW_ONLY
    is_smooth: bool

    def __post_init__(self) -> None:
        if self.bounds is None:
            return
        bounds = tuple(float(bound) for bound in self.bounds)
        if len(bounds) != 2 or not -jnp.inf < bounds[0] < 0 < bounds[1] < jnp.inf:
            raise ValueError(
                f"bounds must be a finite pair with lower < 0 < upper, not {self.bounds!r}"
            )
        object.__setattr__(self, "bounds", bounds)  # Python floats are hashable and weakly typed.

    def compute_bounds(self, y: AnyArray, weights: AnyArray) -> SlopeBounds:
        """Return `bounds`, or estimate them from ``y`` if they are `None`.

        Args:
            y: The training targets, with shape (n,).
            weights: The row weights, with shape (n,).

        Returns:
            The smallest and the largest slope.

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> losses.mae.bounded_slopes.compute_bounds(np.zeros(2), np.ones(2))
            (-1.0, 1.0)
        """
        if self.bounds is not None:
            return self.bounds
        scale = compute_robust_scale(y - compute_weighted_quantile(y, weights, 0.5), weights)
        delta = get_array_namespace(scale).where(scale > 0, scale / 2, 1)
        return -delta, delta

    def compute_slopes(self, residuals: AnyArray, bounds: SlopeBounds) -> AnyArray:
        """Compute the derivative of each row's term with respect to its residual.

        Args:
            residuals: ``y - y_pred``, with any shape.
            bounds: The result of `compute_bounds`.

        Returns:
            The slopes, with the shape of ``residuals``. The slope of a zero residual is 0.

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> losses.mae.bounded_slopes.compute_slopes(np.array([-3.0, 2.0]), (-1, 1)).tolist()
            [-1.0, 1.0]
        """
        lower, upper = bounds
        if self.is_smooth:
            return clip_to_bounds(residuals, lower, upper)
        xp = get_array_namespace(residuals)
        # Multiplying by 0 propagates NaN.
        return xp.where(residuals > 0, upper, xp.where(residuals < 0, lower, 0 * residuals))

    def compute_terms(self, residuals: AnyArray, slopes: AnyArray) -> AnyArray:
        """Compute the Lagrangian of each row.

        Args:
            residuals: ``y - y_pred``, with any shape.
            slopes: Slopes within the bounds, with the shape of ``residuals``.

        Returns:
            Each row's loss if ``slopes`` is the result of `compute_slopes`, and otherwise a lower
            bound on it.

        Examples:
            >>> from jaxreg import losses
            >>> losses.huber(1.0).bounded_slopes.compute_terms(3.0, 1.0)
            2.5
        """
        if self.is_smooth:
            return slopes * (residuals - slopes / 2)
        return slopes * residuals

    def compute_mean(self, residuals: AnyArray, weights: AnyArray, bounds: SlopeBounds) -> AnyArray:
        """Compute the loss: the weighted mean of the rows' terms.

        Args:
            residuals: ``y - y_pred``, with shape (..., n).
            weights: The row weights, with shape (n,).
            bounds: The result of `compute_bounds`.

        Returns:
            The loss, with shape (...).

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> residuals, weights = np.array([-3.0, 1.0]), np.ones(2)
            >>> float(losses.mae.bounded_slopes.compute_mean(residuals, weights, (-1, 1)))
            2.0
        """
        terms = self.compute_terms(residuals, self.compute_slopes(residuals, bounds))
        return terms @ weights / weights.sum()


def fit_robust_null_model(
    bounded_slopes: BoundedSlopes,
    y: Array,
    weights: Array,
    bounds: SlopeBounds,
    *,
    fit_intercept: bool,
) -> NullModel:
    """Fit the best constant prediction, in units that are insensitive to outliers.

    Without ``fit_intercept``, the constant is 0.
    """
    normalized_weights = weights / weights.sum()

    def compute_offset_gradient(offset: Array) -> Array:
        return -normalized_weights @ bounded_slopes.compute_slopes(y - offset, bounds)

    if not fit_intercept:
        offset = None
    elif bounded_slopes.is_smooth:
        offset = find_increasing_root(compute_offset_gradient, compute_robust_scale(y, weights))
    else:
        lower, upper = bounds
        offset = compute_weighted_quantile(y, weights, upper / (upper - lower))

    residuals = y if offset is None else y - offset
    slopes = bounded_slopes.compute_slopes(residuals, bounds)
    if fit_intercept and not bounded_slopes.is_smooth:
        # Rows with a zero residual take the subgradient that makes the mean slope 0.
        is_zero = residuals == 0
        subgradient = -safe_divide(normalized_weights @ slopes, normalized_weights @ is_zero)
        slopes = jnp.where(is_zero, subgradient, slopes)

    scale = compute_robust_scale(residuals, weights)
    max_residual = NULL_RESIDUAL_MAX_SCALES * scale
    clipped_residuals = jnp.clip(residuals, -max_residual, max_residual)
    value = bounded_slopes.compute_mean(clipped_residuals, weights, bounds)
    gradient_rms = safe_sqrt(normalized_weights @ slopes**2)
    curvature = jnp.where(gradient_rms * scale > 0, safe_divide(gradient_rms, scale), 1)
    if bounded_slopes.is_smooth:
        max_curvature = 1 + 0 * gradient_rms  # The curvature of r²/2, in the dtype of the data.
        return NullModel(offset, value, gradient_rms, jnp.minimum(curvature, 1), max_curvature)
    return NullModel(offset, value, gradient_rms, curvature, curvature, dual=slopes)


class DualPoint(NamedTuple):
    """A feasible point of the dual problem. At the minimum, it is the slopes of the loss."""

    weighted_slopes: Array  # (n,) the dual variables times the normalized weights
    offset_gradient: Array | None  # None without an intercept
    # The loss's term of the duality gap, when the point is scaled by a number in [0, 1].
    compute_loss_gap: Callable[[AnyArray], Array]


def compute_dual_point(
    bounded_slopes: BoundedSlopes,
    residuals: Array,
    weights: Array,
    bounds: SlopeBounds,
    dual: Array | None,
    *,
    fit_intercept: bool,
) -> DualPoint:
    """Make the optimizer's ``dual`` feasible or, if it is None, the slopes of the loss."""
    normalized_weights = weights / weights.sum()
    slopes = bounded_slopes.compute_slopes(residuals, bounds)
    feasible_dual = slopes if dual is None else jnp.clip(dual, *bounds)
    offset_gradient = None
    if fit_intercept:
        # An intercept requires a dual with mean 0, so scale down the sign with the larger sum.
        positive_sum = normalized_weights @ jnp.maximum(feasible_dual, 0)
        negative_sum = normalized_weights @ jnp.maximum(-feasible_dual, 0)
        smaller_sum = jnp.minimum(positive_sum, negative_sum)
        offset_gradient = negative_sum - positive_sum
        feasible_dual *= jnp.where(
            feasible_dual > 0,
            safe_divide(smaller_sum, positive_sum),
            safe_divide(smaller_sum, negative_sum),
        )

    def compute_loss_gap(dual_scale: AnyArray) -> Array:
        primal_terms = bounded_slopes.compute_terms(residuals, slopes)
        dual_terms = bounded_slopes.compute_terms(residuals, dual_scale * feasible_dual)
        return (primal_terms - dual_terms) @ normalized_weights

    return DualPoint(normalized_weights * feasible_dual, offset_gradient, compute_loss_gap)
