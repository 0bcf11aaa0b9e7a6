"""Convergence measures: the duality gap and the optimality residual, both dimensionless."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.problem import Params, Problem, bind_penalty
from jaxreg._core.step_size import compute_coordinate_steps
from jaxreg._utils.arrays import AnyArray, safe_divide, safe_sqrt
from jaxreg.losses import Loss
from jaxreg.losses._bounded_slopes import compute_dual_point
from jaxreg.penalties import Penalty, get_penalty_factors, get_structure, get_unpenalized_indices

DUALITY_GAP = "duality gap"
OPTIMALITY_RESIDUAL = "optimality residual"

# The loss's term of the duality gap, when the dual point is scaled by a number in [0, 1].
type LossGapFunction = Callable[[AnyArray], Array]


def has_duality_gap(loss: Loss, penalty: Penalty) -> bool:
    """Return whether a duality gap exists at every positive λ."""
    return (
        loss.has_conjugate
        and hasattr(penalty, "conjugate")
        and get_unpenalized_indices(penalty) is None
    )


class LossEvaluation(NamedTuple):
    """The loss at a primal point, and the corresponding dual point."""

    value: Array
    gradient: Params
    compute_loss_gap: LossGapFunction | None  # None if the loss has no known conjugate


def evaluate_loss(problem: Problem, params: Params) -> LossEvaluation:
    """Evaluate everything that the convergence measures need from the loss at ``params``."""
    if problem.loss.bounded_slopes is not None:  # Such a loss has no Gram form.
        return _evaluate_at_dual_point(cast(DesignProblem, problem), params)
    value, gradient = jax.value_and_grad(problem.value)(params)
    gram_form = problem.loss.gram_form
    if gram_form is None:
        return LossEvaluation(value, gradient, None)
    return LossEvaluation(value, gradient, lambda scale: gram_form.compute_loss_gap(value, scale))


def _evaluate_at_dual_point(problem: DesignProblem, params: Params) -> LossEvaluation:
    """Evaluate a loss with bounded slopes. The gradient is that of a feasible dual point."""
    assert problem.loss.bounded_slopes is not None and problem.slope_bounds is not None
    dual_point = compute_dual_point(
        problem.loss.bounded_slopes,
        problem.y - problem.predict(params),
        problem.weights,
        problem.slope_bounds,
        params.dual,
        fit_intercept=problem.fit_intercept,
    )
    return LossEvaluation(
        value=dual_point.compute_loss_gap(0),  # The dual objective is 0 at the origin.
        gradient=Params(-problem.rmatvec(dual_point.weighted_slopes), dual_point.offset_gradient),
        compute_loss_gap=dual_point.compute_loss_gap,
    )


def compute_gap(problem: Problem, penalty: Penalty, lam: Array, params: Params) -> Array:
    """Compute the convergence measure at ``params``; see `compute_gap_from_evaluation`."""
    evaluation = evaluate_loss(problem, params)
    return compute_gap_from_evaluation(problem, penalty, lam, params, evaluation)


def compute_gap_from_evaluation(
    problem: Problem,
    penalty: Penalty,
    lam: Array,
    params: Params,
    evaluation: LossEvaluation,
    gradient_error: Array | None = None,
    *,
    first_attempt: bool = False,
) -> Array:
    """Compute the duality gap if one exists, and else the optimality residual. NaN is failure.

    With ``gradient_error``, a bound on the rounding error of the gradient, the result is the worst
    case. With ``first_attempt``, the residual is not compiled in addition to the gap, so a fit at
    λ = 0 is reported as not converged.
    """
    penalty = bind_penalty(penalty, problem, lam)
    is_valid = jnp.isfinite(evaluation.value) & (lam >= 0)

    def compute_residual() -> Array:
        return _compute_optimality_residual(
            problem, penalty, lam, params, evaluation, gradient_error
        )

    if not has_duality_gap(problem.loss, penalty):
        return jnp.where(is_valid, compute_residual(), jnp.nan)

    gap = _compute_duality_gap(problem, penalty, lam, params.coef, evaluation, gradient_error)
    factors = get_penalty_factors(penalty)
    if factors is not None:  # Traced factors can be 0 without `has_duality_gap` knowing.
        gap = jnp.where((lam == 0) | (factors == 0).any(), compute_residual(), gap)
    elif not first_attempt:
        gap = jnp.where(lam == 0, compute_residual(), gap)
    return jnp.where(is_valid, gap, jnp.nan)


def _compute_duality_gap(
    problem: Problem,
    penalty: Any,  # It has `conjugate`, and may have `lambda_max`; both are optional in `Penalty`.
    lam: Array,
    coef: Array,
    evaluation: LossEvaluation,
    gradient_error: Array | None,
) -> Array:
    """Bound the objective's excess over its minimum, as a fraction of the null objective.

    The dual point is the slopes of the loss times a scale s in [0, 1]. With v = -gradient and the
    penalty P, the Fenchel gap at the coefficients w is

        loss_gap(s) + λ·P(w) + λ·P*(s·v/λ) - s·v'w.

    Two scales are tried: 1, which suits ridge, and the largest at which P* is minimal, which suits
    the lasso. ``gradient_error`` moves each entry of v in the direction that widens the gap.
    """
    compute_loss_gap = evaluation.compute_loss_gap
    assert compute_loss_gap is not None
    v = -evaluation.gradient.coef
    inner_product = v @ coef
    if gradient_error is not None:
        v = v + jnp.copysign(gradient_error, v)
        inner_product = inner_product - gradient_error @ jnp.abs(coef)

    penalty_value = lam * penalty.value(coef)
    penalty_at_zero = lam * penalty.value(jnp.zeros_like(coef))
    # A constraint may exclude zero.
    penalty_at_zero = jnp.where(jnp.isfinite(penalty_at_zero), penalty_at_zero, 0)

    gap: AnyArray
    if get_structure(penalty).is_lasso and problem.bounds is None:
        gap = jnp.inf  # P* is 0 or infinite, so the second scale is never worse than 1.
    else:
        gap = compute_loss_gap(1) + penalty_value + lam * penalty.conjugate(v / lam) - inner_product

    if problem.bounds is not None:  # For features on a bound, P* keeps growing but is finite.
        rounding_margin = 1 - 8 * jnp.finfo(v.dtype).eps
        scale = lam / jnp.maximum(lam, penalty.lambda_max(-v, coef)) * rounding_margin
        conjugate = lam * penalty.conjugate(scale * v / lam)
        scaled_gap = compute_loss_gap(scale) + penalty_value + conjugate - scale * inner_product
        gap = jnp.fmin(gap, scaled_gap)
    elif hasattr(penalty, "lambda_max"):
        scale = lam / jnp.maximum(lam, penalty.lambda_max(-v))
        conjugate = -penalty_at_zero  # The minimum of P* is -P(0).
        scaled_gap = compute_loss_gap(scale) + penalty_value + conjugate - scale * inner_product
        gap = jnp.minimum(gap, scaled_gap)
    return _normalize_gap(gap, problem.null_model.loss + penalty_at_zero)


def _compute_optimality_residual(
    problem: Problem,
    penalty: Penalty,
    lam: Array,
    params: Params,
    evaluation: LossEvaluation,
    gradient_error: Array | None,
) -> Array:
    """Compute the largest entry of the proximal gradient, relative to its bound at the null."""
    gradient = evaluation.gradient
    null_model = problem.null_model
    step = compute_coordinate_steps(problem, penalty).coef
    z = params.coef - step * gradient.coef
    # In this order of operations, a gradient that is too small to change `coef` still counts.
    proximal_gradient = jnp.abs(gradient.coef + (z - penalty.prox(z, lam * step)) / step)
    if gradient_error is not None:
        proximal_gradient += gradient_error
    largest_entry = (proximal_gradient * safe_divide(1, safe_sqrt(problem.diagonal))).max()
    if gradient.offset is not None:
        largest_entry = jnp.maximum(largest_entry, jnp.abs(gradient.offset))
    residual = _normalize_gap(largest_entry, null_model.gradient_rms)

    if not problem.loss.is_smooth:  # The dual point must also be a subgradient of the loss.
        assert evaluation.compute_loss_gap is not None
        loss_gap = _normalize_gap(evaluation.compute_loss_gap(1), null_model.loss)
        residual = jnp.maximum(residual, loss_gap)
    gram_form = problem.loss.gram_form
    if gram_form is not None and gram_form.homogeneity_degree == 1:
        # RMSE is not differentiable at a perfect fit, but without a penalty that fit is optimal.
        relative_loss = _normalize_gap(evaluation.value, null_model.loss)
        residual = jnp.where(lam == 0, jnp.minimum(residual, relative_loss), residual)
    return residual


def _normalize_gap(gap: Array, reference: Array) -> Array:
    """Return ``gap / reference``, or 0 if ``gap`` is not positive, even when ``reference`` is 0."""
    return jnp.where(gap <= 0, 0, gap / reference)
