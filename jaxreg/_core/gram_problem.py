"""Squared error as a quadratic form in the Gram matrix: a step costs p² operations, not n·p."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.problem import Params
from jaxreg._core.standardization import Standardization, take_bounds
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._utils.arrays import (
    STATIC,
    get_array_namespace,
    get_diagonal,
    matmul_unfused,
    safe_divide,
    safe_sqrt,
)
from jaxreg.losses import GramForm, Loss, NullModel, ResidualStatistics
from jaxreg.penalties import Bounds

# From a point and the gradient there, it builds a function that has the loss's gradient nearby.
type SurrogateFactory = Callable[[Params, Params], Callable[[Params], Array]]


@jax.custom_jvp
def _evaluate_quadratic_form(gram: Array, coef: Array) -> Array:
    return coef @ matmul_unfused(coef, gram)


@_evaluate_quadratic_form.defjvp
def _differentiate_quadratic_form(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    """Use the symmetry of the matrix. Plain autodiff would multiply by it twice."""
    gram, coef = primals
    gram_tangent, coef_tangent = tangents
    product = matmul_unfused(coef, gram)
    return coef @ product, 2 * product @ coef_tangent + coef @ (gram_tangent @ coef)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GramProblem:
    """A `Problem` for a loss that has a Gram form."""

    gram: Array  # (p, p) mean cross-products of the standardized columns
    xty: Array  # (p,) their mean products with y
    null_statistics: ResidualStatistics  # of the intercept-only model
    loss: Loss = field(metadata=STATIC)
    bounds: Bounds | None = None

    @classmethod
    def from_statistics(
        cls, statistics: SufficientStatistics, standardization: Standardization, loss: Loss
    ) -> GramProblem:
        """Standardize ``statistics``, which has cross-products, in NumPy or under a trace."""
        inverse_scale = standardization.inverse_scale
        scatter = statistics.scatter
        weight_sum = statistics.weight_sum
        gram = scatter[:-1, :-1] * (inverse_scale / weight_sum)
        gram *= inverse_scale[:, None]
        xty = scatter[-1, :-1] * (inverse_scale / weight_sum)

        # The scatter is centered on the mean. With an intercept, so are the columns.
        mean_offset = statistics.mean_high + statistics.mean_low - standardization.center
        if get_array_namespace(mean_offset) is jnp or mean_offset.any():
            scaled_offset = mean_offset[:-1] * inverse_scale
            gram += scaled_offset[:, None] * scaled_offset
            xty += mean_offset[-1] * scaled_offset

        null_statistics = ResidualStatistics(
            mse=standardization.mean_square[-1],
            variance=scatter[-1, -1] / weight_sum,
            weight_sum=weight_sum,
        )
        return cls(gram, xty, null_statistics, loss, standardization.solver_bounds)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.xty), len(self.xty)

    @property
    def is_sparse(self) -> bool:
        return False

    @property
    def is_gram(self) -> bool:
        return True

    @property
    def slope_bounds(self) -> None:
        return None

    @property
    def gram_form(self) -> GramForm:
        assert self.loss.gram_form is not None
        return self.loss.gram_form

    @property
    def diagonal(self) -> Array:
        return get_diagonal(self.gram)

    @property
    def null_model(self) -> NullModel:
        return self.gram_form.build_null_model(self.null_statistics)

    def cache_null_model(self) -> GramProblem:
        return self  # It takes only a few scalar operations.

    def _compute_residual_statistics(self, coef: Array) -> ResidualStatistics:
        null_mse = self.null_statistics.mse
        mse = null_mse - 2 * self.xty @ coef + _evaluate_quadratic_form(self.gram, coef)
        return self.null_statistics._replace(mse=mse)

    def value(self, params: Params) -> Array:
        return self.gram_form.value(self._compute_residual_statistics(params.coef))

    def smooth_value(self, params: Params) -> Array:
        return self.value(params)

    def make_float32_surrogate(self) -> SurrogateFactory:
        """Return a factory of local surrogates for a quadratic loss, whose product is in float32.

        Only the change from the expansion point is multiplied by the Gram matrix, so float32 is
        precise enough, at half the cost. Both factors are scaled to near 1, to stay in its range.
        """
        column_rms = safe_sqrt(self.diagonal)
        y_rms = safe_sqrt(self.null_statistics.mse)
        inverse_rms = safe_divide(1, column_rms)
        correlation = (self.gram * inverse_rms * inverse_rms[:, None]).astype(jnp.float32)
        curvature = self.null_model.curvature

        def make_surrogate(point: Params, gradient: Params) -> Callable[[Params], Array]:
            def evaluate_surrogate(params: Params) -> Array:
                change = (params.coef - point.coef) * safe_divide(column_rms, y_rms)
                product = matmul_unfused(correlation, lax.stop_gradient(change).astype(jnp.float32))
                gradient_change = product * (column_rms * y_rms * curvature)
                # Only the gradient of this value is meaningful.
                return (gradient.coef + gradient_change) @ params.coef

            return evaluate_surrogate

        return make_surrogate

    def gram_matvec(self, vector: Array) -> Array:
        return self.gram @ vector

    def bound_gradient_error(self, params: Params, gradient: Array) -> Array:
        # Large coefficients of nearly dependent columns cancel, which loses precision.
        column_rms = safe_sqrt(self.diagonal)
        statistics = self._compute_residual_statistics(params.coef)
        magnitude = safe_sqrt(self.null_statistics.mse) + column_rms @ jnp.abs(params.coef)
        residual_error = 4 * jnp.finfo(self.gram.dtype).eps * magnitude
        bound = self.gram_form.compute_curvature(statistics) * residual_error * column_rms
        if self.gram_form.homogeneity_degree == 2:
            return bound

        # With degree 1, the gradient is divided by the root of the MSE, which is inexact too.
        mse_error = residual_error * magnitude
        bound += jnp.abs(gradient) * safe_divide(mse_error, jnp.abs(statistics.mse))
        rmse_error = safe_sqrt(jnp.where(magnitude == 0, 1, mse_error))
        return jnp.where(statistics.mse <= 0, magnitude * column_rms / rmse_error, bound)

    def take_columns(self, columns: Array) -> GramProblem:
        return replace(
            self,
            gram=self.gram[columns][:, columns],
            xty=self.xty[columns],
            bounds=take_bounds(self.bounds, columns),
        )
