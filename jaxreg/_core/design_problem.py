"""Any loss, evaluated on the rows of the design matrix."""

from dataclasses import dataclass, field, replace

import jax
from jax import Array

from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.problem import Params
from jaxreg._core.sparse_matrix import SparseMatrix
from jaxreg._core.standardization import Standardization, take_bounds
from jaxreg._utils.arrays import STATIC, AnyArray, matmul_unfused, safe_sqrt
from jaxreg.losses import Loss, NullModel, compute_residual_statistics
from jaxreg.losses._inputs import replace_zero_weight_rows
from jaxreg.penalties import Bounds


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DesignProblem:
    """A `Problem` for any loss.

    All folds share ``X``. A fold is a mask in ``weights``, and its standardization is applied to
    the vectors that multiply ``X``.
    """

    # (n, p) array or `SparseMatrix`. It must be roughly centered already, or subtracting `center`
    # from its products would lose precision.
    X: AnyArray
    y: Array  # (n,)
    weights: Array  # (n,)
    center: Array  # (p,) of the columns of X
    inverse_scale: Array  # (p,)
    diagonal: Array  # (p,)
    base_prediction: Array  # the prediction when all parameters are 0
    loss: Loss = field(metadata=STATIC)
    fit_intercept: bool = field(metadata=STATIC)  # whether `Params` has an offset
    # Whether to hide the values of zero-weight rows from the loss, which might overflow on them.
    mask_zero_weight_rows: bool = field(metadata=STATIC)
    bounds: Bounds | None = None
    slope_bounds: Bounds | None = None
    cached_null_model: NullModel | None = None

    @classmethod
    def from_arrays(
        cls,
        X: AnyArray,
        y: AnyArray,
        weights: AnyArray,
        standardization: Standardization,
        loss: Loss,
        intercept: bool,
    ) -> DesignProblem:
        """Build the problem, in NumPy or under a trace. ``standardization`` describes ``X``."""
        base_prediction = standardization.center[-1]
        if loss.is_shift_invariant:
            y = y - base_prediction
            base_prediction = 0 * base_prediction
        slope_bounds = None
        if loss.bounded_slopes is not None:
            slope_bounds = loss.bounded_slopes.compute_bounds(y, weights)
        return cls(
            X=X,
            y=y,
            weights=weights,
            center=standardization.center[:-1],
            inverse_scale=standardization.inverse_scale,
            diagonal=standardization.diagonal,
            base_prediction=base_prediction,
            loss=loss,
            # For squared error on centered data, the optimal offset is 0.
            fit_intercept=intercept and loss.gram_form is None,
            mask_zero_weight_rows=loss.gram_form is None and loss.bounded_slopes is None,
            bounds=standardization.solver_bounds,
            slope_bounds=slope_bounds,
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.X, SparseMatrix)

    @property
    def is_gram(self) -> bool:
        return False

    @property
    def null_model(self) -> NullModel:
        if self.cached_null_model is not None:
            return self.cached_null_model
        return self.loss.fit_null_model(
            self.y,
            self.weights,
            self.base_prediction,
            fit_intercept=self.fit_intercept,
            slope_bounds=self.slope_bounds,
        )

    def cache_null_model(self) -> DesignProblem:
        return replace(self, cached_null_model=self.null_model)

    def _matvec(self, coef: Array) -> Array:
        """Multiply the standardized matrix by ``coef``."""
        scaled = coef * self.inverse_scale
        product = self.X.matvec(scaled) if self.is_sparse else matmul_unfused(self.X, scaled)
        return product - self.center @ scaled

    def rmatvec(self, vectors: Array) -> Array:
        """Multiply ``vectors`` (..., n) by the standardized matrix."""
        products = self.X.rmatvec(vectors) if self.is_sparse else matmul_unfused(vectors, self.X)
        return (products - vectors.sum(axis=-1, keepdims=True) * self.center) * self.inverse_scale

    def gram_matvec(self, vector: Array) -> Array:
        return self.rmatvec(self._matvec(vector) * self.weights / self.weights.sum())

    def predict(self, params: Params) -> Array:
        """Compute the predictions (n,) of ``y``."""
        intercept = self.base_prediction
        if params.offset is not None:
            intercept = intercept + params.offset
        return self._matvec(params.coef) + intercept

    def _compute_loss(self, y_pred: Array) -> Array:
        if self.loss.bounded_slopes is not None:
            assert self.slope_bounds is not None
            residuals = self.y - y_pred
            return self.loss.bounded_slopes.compute_mean(residuals, self.weights, self.slope_bounds)
        y = self.y
        if self.mask_zero_weight_rows:
            y = replace_zero_weight_rows(y, self.weights)
            y_pred = replace_zero_weight_rows(y_pred, self.weights)
        return self.loss.value(y, y_pred, self.weights)

    def _compute_smooth_loss(self, y_pred: Array, dual: Array | None) -> Array:
        if dual is None:
            return self._compute_loss(y_pred)
        return (dual * (self.y - y_pred)) @ self.weights / self.weights.sum()

    def value(self, params: Params) -> Array:
        return self._compute_loss(self.predict(params))

    def smooth_value(self, params: Params) -> Array:
        return self._compute_smooth_loss(self.predict(params), params.dual)

    def compute_slopes(self, params: Params) -> Array:
        """Compute the derivative of `smooth_value` with respect to each prediction."""
        return jax.grad(self._compute_smooth_loss)(self.predict(params), params.dual)

    def bound_gradient_error(self, params: Params, gradient: Array) -> None:
        return None  # The computed residuals are a valid dual point, whatever their rounding error.

    def take_columns(self, columns: Array) -> DesignProblem:
        return replace(
            self,
            X=self.X.take_columns(columns) if self.is_sparse else self.X[:, columns],
            center=self.center[columns],
            inverse_scale=self.inverse_scale[columns],
            diagonal=self.diagonal[columns],
            bounds=take_bounds(self.bounds, columns),
        )

    def to_dense_design(self) -> tuple[Array, Array]:
        """Return the matrix A and vector b for which the mean squared error is |b - A coef|²."""
        sqrt_weights = safe_sqrt(self.weights / self.weights.sum())
        design = (self.X - self.center) * self.inverse_scale * sqrt_weights[:, None]
        return design, (self.y - self.base_prediction) * sqrt_weights

    def to_gram_problem(self) -> GramProblem:
        """Return the equivalent `GramProblem`. The loss must have a Gram form."""
        assert self.loss.gram_form is not None
        design, target = self.to_dense_design()
        return GramProblem(
            gram=matmul_unfused(design.T, design),
            xty=target @ design,
            null_statistics=compute_residual_statistics(self.y, self.base_prediction, self.weights),
            loss=self.loss,
            bounds=self.bounds,
        )
