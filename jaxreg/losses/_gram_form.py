"""Losses that depend on the residuals only through their mean square."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._utils.arrays import AnyArray, safe_sqrt
from jaxreg._utils.public import set_module
from jaxreg.losses._null_model import NullModel


@set_module("jaxreg.losses")
class ResidualStatistics(NamedTuple):
    """The statistics of a fit that a `GramForm` receives, as NumPy or JAX values.

    Attributes:
        mse: The weighted mean squared residual. It may be an array, with one entry per fit.
        variance: The weighted variance of y.
        weight_sum: The sum of the row weights.

    Examples:
        >>> from jaxreg import losses
        >>> statistics = losses.ResidualStatistics(mse=3.0, variance=4.0, weight_sum=10.0)
        >>> losses.sse.gram_form.value(statistics)
        30.0
    """

    mse: AnyArray
    variance: AnyArray
    weight_sum: AnyArray


def compute_residual_statistics(
    y: AnyArray, y_pred: AnyArray, weights: AnyArray
) -> ResidualStatistics:
    """Compute the statistics of predictions ``y_pred`` (..., n) of ``y`` (n,)."""
    weight_sum = weights.sum()
    shifted_y = y - y[weights.argmax()]  # A constant y then has a variance of exactly 0.
    centered_y = shifted_y - shifted_y @ weights / weight_sum
    return ResidualStatistics(
        mse=(y - y_pred) ** 2 @ weights / weight_sum,
        variance=centered_y**2 @ weights / weight_sum,
        weight_sum=weight_sum,
    )


@set_module("jaxreg.losses")
@dataclass(frozen=True)
class GramForm:
    """A loss as a function of the mean squared error.

    The solver evaluates such a loss from the Gram matrix, at a cost that does not grow with the
    number of rows. The loss also gets a duality gap, exact warm starts and streaming input.

    Attributes:
        value: A function from `ResidualStatistics` to the loss. It must be a positive multiple of
            ``mse ** (homogeneity_degree / 2)``, and accept both NumPy and JAX values.
        homogeneity_degree: 2 (the default) or 1. Multiplying the residuals by c multiplies the
            loss by ``c ** homogeneity_degree``.
        is_relative: Whether `value` reads the variance of y. `False` by default.

    Raises:
        ValueError: If `homogeneity_degree` is neither 1 nor 2.

    Examples:
        >>> from jaxreg import losses
        >>> class DoubleMSE(losses.Loss):
        ...     gram_form = losses.GramForm(lambda statistics: 2 * statistics.mse)
        >>> float(DoubleMSE()([1, 2, 3], [1, 2, 6]))
        6.0
    """

    value: Callable[[ResidualStatistics], AnyArray]
    _: KW_ONLY
    homogeneity_degree: int = 2
    is_relative: bool = False

    def __post_init__(self) -> None:
        if self.homogeneity_degree not in (1, 2):
            raise ValueError(f"homogeneity_degree must be 1 or 2, not {self.homogeneity_degree!r}")

    def compute_curvature(self, statistics: ResidualStatistics) -> Array:
        """Compute the gradient of the loss as a multiple of the gradient of RSS / 2n.

        Args:
            statistics: The statistics of one fit.

        Returns:
            A scalar: twice the derivative of `value` with respect to the mean squared error.

        Examples:
            >>> from jaxreg import losses
            >>> statistics = losses.ResidualStatistics(mse=3.0, variance=4.0, weight_sum=10.0)
            >>> float(losses.mse.gram_form.compute_curvature(statistics))
            2.0
        """
        return 2 * jax.grad(lambda mse: self.value(statistics._replace(mse=mse)))(statistics.mse)

    def compute_loss_gap(self, loss_value: AnyArray, dual_scale: AnyArray) -> AnyArray:
        """Compute the loss's term of the duality gap.

        Args:
            loss_value: The value of the loss at the primal point.
            dual_scale: The dual point is the slopes of the loss times this number in [0, 1].

        Returns:
            The Fenchel-Young gap of the loss, which is 0 at ``dual_scale=1``.

        Examples:
            >>> from jaxreg import losses
            >>> losses.mse.gram_form.compute_loss_gap(4.0, 0.5)
            1.0
        """
        return loss_value * (1 - dual_scale) ** self.homogeneity_degree

    def build_null_model(self, statistics: ResidualStatistics) -> NullModel:
        """Describe the intercept-only model.

        Args:
            statistics: The statistics of the intercept-only model.

        Returns:
            The null model. It has no offset, because the best constant is the mean of y.

        Examples:
            >>> from jaxreg import losses
            >>> statistics = losses.ResidualStatistics(mse=4.0, variance=4.0, weight_sum=10.0)
            >>> losses.squared.gram_form.build_null_model(statistics).loss
            2.0
        """
        gradient_rms = self.compute_curvature(statistics) * safe_sqrt(statistics.mse)
        curvature = jnp.where(gradient_rms > 0, self.compute_curvature(statistics), 1)
        return NullModel(None, self.value(statistics), gradient_rms, curvature, curvature)
