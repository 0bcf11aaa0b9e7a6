"""The meaning of ``learning_rate="auto"`` for each optimizer."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.problem import Params, Problem
from jaxreg._utils.arrays import safe_divide
from jaxreg.optim import fista, proximal_adam
from jaxreg.optim._registry import GradientOptimizer, primal_dual
from jaxreg.penalties import NonconvexPenalty, Penalty, get_structure

type LearningRate = float | Array | Params | optax.Schedule

POWER_ITERATION_COUNT = 40
PRIMAL_DUAL_SAFETY_FACTOR = 0.93  # Power iteration underestimates the norm of X.

# The learning rate of these optimizers is a distance, not a distance per unit of gradient.
ADAPTIVE_OPTIMIZERS = (optax.adam, proximal_adam)
ADAPTIVE_INITIAL_RATE_FRACTION = 0.05  # of the estimated size of a coefficient
ADAPTIVE_RATE_HALVING_STEPS = 500


def select_learning_rate(problem: Problem, config: SolverConfig, lam: Array) -> LearningRate:
    """Return the user's learning rate or schedule, or else one that suits the problem's units."""
    if config.learning_rate is not None:
        return config.learning_rate
    if config.schedule is not None:
        return config.schedule
    factory = config.optimizer.factory
    if factory is fista:  # It backtracks if the step is too long.
        return _compute_preconditioner(problem, config)
    if factory is optax.lbfgs:  # Its line search sets the step.
        return 1.0
    if factory in ADAPTIVE_OPTIMIZERS:
        # The rate must decay, because the normalized steps do not shrink with the gradient.
        initial_rate = ADAPTIVE_INITIAL_RATE_FRACTION * estimate_coefficient_scale(problem)
        return lambda count: initial_rate / (1 + count / ADAPTIVE_RATE_HALVING_STEPS)
    return compute_lipschitz_step(problem, config, lam)


def compute_coordinate_steps(
    problem: Problem, penalty: Penalty, *, has_uneven_scales: bool = False
) -> Params:
    """Compute the step sizes that would be exact if the columns were uncorrelated.

    A penalty that is not known to be separable gets one step size for all coefficients. The prox
    of the group lasso accepts one per coefficient, but that is only worth its cost if the problem
    ``has_uneven_scales``.
    """
    null_model = problem.null_model
    structure = get_structure(penalty)
    if structure.is_separable or (structure.has_groups and has_uneven_scales):
        diagonal = problem.diagonal
    else:
        diagonal = problem.diagonal.max()
    if not structure.is_convex:  # With a longer step, the prox would be discontinuous.
        concavity = cast(NonconvexPenalty, penalty).compute_concavity(diagonal)
        diagonal = jnp.maximum(diagonal, 2 * concavity / null_model.curvature)
    unit_step = 1 / null_model.curvature
    return Params(
        coef=safe_divide(unit_step, diagonal, unit_step),
        offset=None if null_model.offset is None else unit_step,
    )


def _compute_preconditioner(problem: Problem, config: SolverConfig) -> Params:
    has_uneven_scales = not config.standardize
    return compute_coordinate_steps(problem, config.penalty, has_uneven_scales=has_uneven_scales)


def compute_primal_dual_steps(
    problem: DesignProblem, config: SolverConfig, learning_rate: LearningRate
) -> LearningRate:
    """Convert a dimensionless ``learning_rate`` to a step size per primal and dual variable."""
    if callable(learning_rate):
        schedule = learning_rate
        return lambda count: compute_primal_dual_steps(problem, config, schedule(count))
    primal_steps = _compute_preconditioner(problem, config)
    dual_steps = problem.null_model.curvature * safe_divide(problem.weights.sum(), problem.weights)
    return optax.tree.scale(learning_rate, primal_steps._replace(dual=dual_steps))


def compute_lipschitz_step(problem: Problem, config: SolverConfig, lam: Array) -> Array:
    """Estimate 1 / L, where L is the Lipschitz constant of the gradient that the optimizer gets.

    Power iteration can underestimate L, but gradient descent is stable up to a step of 2 / L. For
    primal-dual steps, the result is slightly below 1 / ‖X‖, for the preconditioned columns.
    """
    if config.optimizer.factory is primal_dual:
        steps = _compute_preconditioner(problem, config).coef
        column_scales = jnp.sqrt(steps * problem.null_model.curvature)
        operator_norm = jnp.sqrt(_estimate_max_eigenvalue(problem, column_scales))
        return safe_divide(PRIMAL_DUAL_SAFETY_FACTOR, operator_norm, 1)

    ones = jnp.ones_like(problem.diagonal)
    lipschitz_constant = _estimate_max_eigenvalue(problem, ones) * problem.null_model.max_curvature
    if isinstance(config.optimizer, GradientOptimizer):  # Its gradient includes the penalty's.
        _, penalty_curvatures = jax.jvp(jax.grad(config.penalty.value), (ones,), (ones,))
        lipschitz_constant += lam * jnp.abs(penalty_curvatures).max()
    elif not get_structure(config.penalty).is_convex:
        concavity = cast(NonconvexPenalty, config.penalty).compute_concavity(lipschitz_constant)
        lipschitz_constant = jnp.maximum(lipschitz_constant, 2 * jnp.max(concavity))
    return safe_divide(1, lipschitz_constant, 1)


def _estimate_max_eigenvalue(problem: Problem, column_scales: Array) -> Array:
    """Run power iteration on the Gram matrix of the scaled columns and of any intercept column."""

    def multiply_normalized(_: int, vector: Array) -> Array:
        unit_vector = safe_divide(vector, jnp.linalg.norm(vector))
        return column_scales * problem.gram_matvec(column_scales * unit_vector)

    diagonal = problem.diagonal
    start = jnp.asarray(np.random.default_rng(0).normal(size=len(diagonal)), diagonal.dtype)
    product = lax.fori_loop(0, POWER_ITERATION_COUNT, multiply_normalized, start)
    eigenvalue = jnp.linalg.norm(product)
    if problem.null_model.offset is None:
        return eigenvalue
    return jnp.maximum(eigenvalue, 1)  # The intercept column is orthogonal to centered columns.


def estimate_coefficient_scale(problem: Problem) -> Array:
    """Estimate how far from zero the coefficient of the column with the largest scale can be."""
    null_model = problem.null_model
    residual_scale = null_model.gradient_rms / null_model.curvature
    return safe_divide(residual_scale, jnp.sqrt(problem.diagonal.max()))
