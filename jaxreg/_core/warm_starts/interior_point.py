"""A warm start for Huber's loss and the quantile loss: a primal-dual interior-point method.

The objective is a weighted sum of hinges (two linear segments that meet at zero) plus a ridge term.
There is one hinge for each row's residual and one for each coefficient's absolute value. A hinge
splits its argument into a positive and a negative part, the primal slacks. Its slope is a dual
variable between two bounds, and the distances to those bounds are the dual slacks. At the minimum,
each primal slack times its dual slack is zero. For Huber's loss, a multiple of the slope is first
subtracted from the residual, which makes the hinge quadratic near zero.

The predictor-corrector steps of Mehrotra (1992) keep all slacks positive while those products go
to zero. Each iteration needs one p × p Cholesky factorization. It requires float64.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.problem import Params
from jaxreg._utils.arrays import (
    call_sequentially,
    matmul_unfused,
    safe_divide,
    safe_sqrt,
    tree_where,
)
from jaxreg.losses import compute_robust_scale
from jaxreg.penalties import ElasticNetBase

TARGET_GAP_FRACTION = 1e-3  # of `tol`
MAX_ITERATIONS = 60
FRACTION_TO_BOUNDARY = 0.9995  # the longest step, relative to the one that makes a slack zero
RELATIVE_JITTER = 1e-14  # added to the diagonal, for linearly dependent columns


class InteriorPoint(NamedTuple):
    """An iterate or a direction. The hinges are the n rows followed by the p coefficients."""

    theta: Array  # the coefficients of columns with a mean square of 1, then any offset
    primal_slack: Array  # (2, n + p) the positive and the negative part of each argument
    dual_slack: Array  # (2, n + p) from each slope to its upper and to its lower bound


class _ObjectiveWeights(NamedTuple):
    """The part of the objective that depends on λ."""

    hinge: Array  # (n + p,)
    ridge: Array  # one per entry of theta
    centering: Array  # (n + p,) the relative target for each hinge's product of slacks


def solve_by_interior_point(
    problem: DesignProblem, penalty: ElasticNetBase, lambdas: Array, tol: Array
) -> Params:
    """Return the solution at each λ, with its dual variables if the loss is nonsmooth."""
    return lax.map(_InteriorPointSolver(problem, penalty, tol).solve, lambdas)


class _InteriorPointSolver:
    """The problem, scaled so that columns, residuals and slopes are all of order 1."""

    def __init__(self, problem: DesignProblem, penalty: ElasticNetBase, tol: Array) -> None:
        assert problem.slope_bounds is not None
        self.penalty = penalty
        self.fit_intercept = problem.fit_intercept
        self.is_smooth = problem.loss.is_smooth
        self.row_count, self.feature_count = problem.shape

        min_slope, max_slope = problem.slope_bounds
        self.slope_scale = jnp.maximum(max_slope, -min_slope)
        self.max_row_slope = max_slope / self.slope_scale
        self.min_slopes = self._fill_hinges(rows=min_slope / self.slope_scale, coefs=-1)
        self.max_slopes = self._fill_hinges(rows=self.max_row_slope, coefs=1)

        self.inverse_std = safe_divide(1, safe_sqrt(problem.diagonal))
        design = (problem.X - problem.center) * (problem.inverse_scale * self.inverse_std)
        intercept_column = jnp.ones((self.row_count, 1 if self.fit_intercept else 0))
        self.design = jnp.column_stack([design, intercept_column])

        self.null_offset = 0 if problem.null_model.offset is None else problem.null_model.offset
        null_residuals = problem.y - self.null_offset
        y_scale = compute_robust_scale(null_residuals, problem.weights)
        self.y_scale = jnp.where(y_scale > 0, y_scale, 1)
        self.target = null_residuals / self.y_scale
        self.row_weights = problem.weights / problem.weights.sum()

        loss_scale = self.y_scale * self.slope_scale
        self.target_gap = TARGET_GAP_FRACTION * tol * problem.null_model.loss / loss_scale
        self.smoothing: Array | int = 0  # Huber's delta for each hinge
        if self.is_smooth:
            scaled_delta = self.slope_scale / self.y_scale
            self.smoothing = jnp.pad(
                jnp.full(self.row_count, scaled_delta), (0, self.feature_count)
            )
            # The optimizer loop derives the slopes from the residuals, which magnifies errors.
            self.target_gap *= 1e-3 * jnp.minimum(scaled_delta, 1)

    def solve(self, lam: Array) -> Params:
        """Return the solution at one λ."""
        weights = self._compute_weights(lam)

        def should_continue(state: tuple[InteriorPoint, Array]) -> Array:
            point, iteration = state
            is_above_target = _compute_gap(point, weights) > self.target_gap
            return is_above_target & (self.target_gap > 0) & (iteration < MAX_ITERATIONS)

        def run_iteration(state: tuple[InteriorPoint, Array]) -> tuple[InteriorPoint, Array]:
            point, iteration = state
            new_point = self._take_mehrotra_step(point, weights)
            is_finite = jnp.isfinite(_compute_gap(new_point, weights) + new_point.theta.sum())
            next_point = tree_where(is_finite, new_point, point)
            return next_point, jnp.where(is_finite, iteration + 1, MAX_ITERATIONS)

        theta = jnp.zeros(self.design.shape[1])
        residuals = self._compute_residuals(theta)
        initial_point = InteriorPoint(
            theta=theta,
            primal_slack=jnp.maximum(jnp.stack([residuals, -residuals]), 0) + weights.centering,
            dual_slack=jnp.stack([self.max_slopes, -self.min_slopes]),
        )
        point, _ = lax.while_loop(should_continue, run_iteration, (initial_point, jnp.array(0)))
        return self._convert_to_params(point, weights)

    def _compute_weights(self, lam: Array) -> _ObjectiveWeights:
        factors = self.penalty.get_factors(self.inverse_std)
        strength = lam * factors * self.inverse_std / self.slope_scale
        hinge = jnp.append(self.row_weights, strength * self.penalty.l1_ratio)
        ridge = strength * self.inverse_std * self.y_scale * (1 - self.penalty.l1_ratio)
        # A hinge with more weight than a typical row gets a proportionally smaller product.
        centering = 1 / jnp.maximum(hinge / (self.row_weights @ self.row_weights), 1)
        return _ObjectiveWeights(hinge, self._pad_for_offset(ridge), centering)

    def _take_mehrotra_step(
        self, point: InteriorPoint, weights: _ObjectiveWeights
    ) -> InteriorPoint:
        """Take a predictor and a corrector step, which share one factorization."""
        row_count = self.row_count
        primal_slack, dual_slack = point.primal_slack, point.dual_slack
        slopes = self.max_slopes - dual_slack[0]
        # The derivative of each slope with respect to its residual, with the slacks eliminated.
        curvatures = 1 / ((primal_slack / dual_slack).sum(axis=0) + self.smoothing)
        residuals = self._compute_residuals(point.theta) - self.smoothing * slopes
        factor = self._factorize_newton_matrix(weights.hinge * curvatures, weights.ridge)

        def compute_direction(products: Array) -> InteriorPoint:
            """Return Newton's direction toward ``primal_slack * dual_slack == products``."""
            shifted = residuals - products[0] / dual_slack[0] + products[1] / dual_slack[1]
            weighted_slopes = weights.hinge * (slopes + curvatures * shifted)
            right_side = matmul_unfused(weighted_slopes[:row_count], self.design)
            right_side += self._pad_for_offset(weighted_slopes[row_count:])
            right_side -= weights.ridge * point.theta
            theta_change = call_sequentially(_solve_with_cholesky, factor, right_side)
            slope_change = curvatures * (shifted - self._multiply_by_design(theta_change))
            dual_change = jnp.stack([-slope_change, slope_change])
            primal_change = (products - primal_slack * dual_change) / dual_slack - primal_slack
            return InteriorPoint(theta_change, primal_change, dual_change)

        predictor = compute_direction(jnp.zeros_like(primal_slack))
        gap = _compute_gap(point, weights)
        mean_product = gap / (2 * weights.centering @ weights.hinge)
        predicted_gap = _compute_gap(self._move_point(point, predictor, weights), weights)
        centering_target = (predicted_gap / gap) ** 3 * mean_product * weights.centering
        second_order_term = predictor.primal_slack * predictor.dual_slack
        corrector = compute_direction(centering_target - second_order_term)
        return self._move_point(point, corrector, weights)

    def _factorize_newton_matrix(self, hinge_curvatures: Array, ridge: Array) -> Array:
        row_curvatures = hinge_curvatures[: self.row_count, None]
        matrix = matmul_unfused(self.design.T, self.design * row_curvatures)
        coef_curvatures = self._pad_for_offset(hinge_curvatures[self.row_count :])
        diagonal = jnp.diagonal(matrix) * RELATIVE_JITTER + coef_curvatures + ridge
        diagonal += jnp.diagonal(matrix) == 0  # a constant column would make the matrix singular
        factorize = partial(lax.linalg.cholesky, symmetrize_input=False)
        return call_sequentially(factorize, matrix + jnp.diag(diagonal))

    def _move_point(
        self, point: InteriorPoint, direction: InteriorPoint, weights: _ObjectiveWeights
    ) -> InteriorPoint:
        """Take the longest step along ``direction``, up to 1, that keeps the slacks positive."""
        primal_step = _compute_max_step(point.primal_slack, direction.primal_slack)
        dual_step = _compute_max_step(point.dual_slack, direction.dual_slack)
        # Only in a linear program may the primal and the dual step differ.
        is_quadratic = weights.ridge.any() | self.is_smooth
        primal_step, dual_step = jnp.where(
            is_quadratic, jnp.minimum(primal_step, dual_step), jnp.array([primal_step, dual_step])
        )
        return InteriorPoint(
            theta=point.theta + primal_step * direction.theta,
            primal_slack=point.primal_slack + primal_step * direction.primal_slack,
            dual_slack=point.dual_slack + dual_step * direction.dual_slack,
        )

    def _convert_to_params(self, point: InteriorPoint, weights: _ObjectiveWeights) -> Params:
        row_count = self.row_count
        scaled_coef = point.theta[: self.feature_count]
        # A coefficient is exactly zero at the minimum if its slope is strictly within its bounds.
        zero_threshold = point.dual_slack[:, row_count:].min(axis=0) * 1e-3
        is_zero = (weights.hinge[row_count:] > 0) & (jnp.abs(scaled_coef) < zero_threshold)
        coef = jnp.where(is_zero, 0, scaled_coef * self.inverse_std * self.y_scale)
        offset = None
        if self.fit_intercept:
            offset = self.null_offset + point.theta[-1] * self.y_scale
        dual = None
        if not self.is_smooth:
            dual = self.slope_scale * (self.max_row_slope - point.dual_slack[0, :row_count])
        return Params(coef, offset, dual)

    def _fill_hinges(self, *, rows: Array, coefs: int) -> Array:
        return jnp.append(jnp.full(self.row_count, rows), jnp.full(self.feature_count, coefs))

    def _pad_for_offset(self, per_feature: Array) -> Array:
        return jnp.pad(per_feature, (0, self.design.shape[1] - self.feature_count))

    def _multiply_by_design(self, theta: Array) -> Array:
        """Multiply by the design matrix stacked on the identity, with one row for each hinge."""
        return jnp.append(matmul_unfused(self.design, theta), theta[: self.feature_count])

    def _compute_residuals(self, theta: Array) -> Array:
        return jnp.pad(self.target, (0, self.feature_count)) - self._multiply_by_design(theta)


def _compute_gap(point: InteriorPoint, weights: _ObjectiveWeights) -> Array:
    return (point.primal_slack * point.dual_slack).sum(axis=0) @ weights.hinge


def _compute_max_step(slack: Array, change: Array) -> Array:
    return FRACTION_TO_BOUNDARY / jnp.maximum((-change / slack).max(), FRACTION_TO_BOUNDARY)


def _solve_with_cholesky(lower_factor: Array, right_side: Array) -> Array:
    return cho_solve((lower_factor, True), right_side)
