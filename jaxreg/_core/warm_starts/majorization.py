"""A solver for Huber's loss on tall data that makes few passes over the rows.

The curvature of Huber's loss is at most that of squared error. So the quadratic with Huber's
gradient at the current point and the Hessian of squared error lies above the loss, and minimizing
it decreases the objective. Each round computes one gradient from the rows, then takes several
optimizer steps on that quadratic. Those steps use the Gram matrix, and cost p² instead of n·p.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap_from_evaluation, evaluate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.minimize import TOLERANCE_SAFETY_FACTOR, SolveResult, minimize_objective
from jaxreg._core.problem import Params, Problem
from jaxreg._core.solver_plan import MAJORIZATION_MAX_TOTAL_STEPS
from jaxreg._utils.arrays import tree_where
from jaxreg.losses import squared

STEPS_PER_ROUND = 20
MAX_ROUNDS = MAJORIZATION_MAX_TOTAL_STEPS // STEPS_PER_ROUND  # then the steps are on the rows
MAX_RELAXATION_FACTOR = 1.8  # the objective decreases for any factor below 2


class _RoundState(NamedTuple):
    params: Params
    is_above_tol: Array
    round_count: Array


def make_majorization_solver(
    problem: Problem, config: SolverConfig
) -> Callable[[Array, Params], SolveResult]:
    """Return a faster `minimize_objective` as a function of λ and a start, for a dense problem."""
    problem = cast(DesignProblem, problem)
    assert problem.slope_bounds is not None
    _, delta = problem.slope_bounds
    quadratic = replace(problem, loss=squared).to_gram_problem()
    round_config = replace(
        config, loss=squared, tol=0.0, max_steps=STEPS_PER_ROUND, learning_rate=None, schedule=None
    )

    def solve(lam: Array, start: Params) -> SolveResult:
        # Only rows with residuals within delta contribute curvature, so a longer step is better.
        is_inlier = jnp.abs(problem.y - problem.predict(start)) <= delta
        inlier_fraction = jnp.average(is_inlier, weights=problem.weights)
        relaxation_factor = jnp.minimum(1 / inlier_fraction, MAX_RELAXATION_FACTOR)

        def run_round(state: _RoundState) -> _RoundState:
            params = state.params
            evaluation = evaluate_loss(problem, params)
            gap = compute_gap_from_evaluation(problem, config.penalty, lam, params, evaluation)
            is_above_tol = gap > TOLERANCE_SAFETY_FACTOR * config.tol
            xty = quadratic.gram_matvec(params.coef) - relaxation_factor * evaluation.gradient.coef
            surrogate = replace(quadratic, xty=xty)
            surrogate_result = minimize_objective(
                surrogate, round_config, relaxation_factor * lam, Params(params.coef)
            )
            offset = None
            if problem.fit_intercept:
                offset = params.offset - relaxation_factor * evaluation.gradient.offset
            params = tree_where(is_above_tol, Params(surrogate_result.params.coef, offset), params)
            return _RoundState(params, is_above_tol, state.round_count + is_above_tol)

        def should_continue(state: _RoundState) -> Array:
            return state.is_above_tol & (state.round_count < MAX_ROUNDS)

        initial_state = _RoundState(
            start, is_above_tol=jnp.array(True), round_count=jnp.zeros((), jnp.int32)
        )
        state = lax.while_loop(should_continue, run_round, initial_state)
        result = minimize_objective(problem, config, lam, state.params)
        return result._replace(steps=result.steps + STEPS_PER_ROUND * state.round_count)

    return solve
