"""The solver loop: run any Optax optimizer until the convergence measure is within tolerance."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap_from_evaluation, evaluate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem, SurrogateFactory
from jaxreg._core.problem import Params, ParamsPenalty, Problem, bind_penalty
from jaxreg._core.step_size import LearningRate, compute_primal_dual_steps, select_learning_rate
from jaxreg._utils.arrays import AnyArray, clip_to_bounds
from jaxreg.optim import Proximal
from jaxreg.optim._registry import FistaState, primal_dual

CONVERGENCE_CHECK_INTERVAL = 10  # in steps; a check costs about as much as one step
FLOAT32_SURROGATE_MIN_FEATURES = 96  # From this width, the Gram product dominates a step's cost.
# The loop aims below `tol`, so that the gap is still within it when recomputed in another way.
TOLERANCE_SAFETY_FACTOR = 0.9

type OptimizerCarry = tuple[Params, optax.OptState]


class SolveResult(NamedTuple):
    """The result at one λ, or at several along a leading axis."""

    params: Params
    gap: AnyArray
    steps: AnyArray
    precision_limited: AnyArray  # whether `gap` exceeds the tolerance only by its rounding error


def make_step_functions(
    problem: Problem,
    config: SolverConfig,
    lam: Array,
    learning_rate: LearningRate,
    loss: Callable[[Params], Array] | None = None,
) -> tuple[Callable[[Params], OptimizerCarry], Callable[[OptimizerCarry], OptimizerCarry]]:
    """Return the functions that initialize the optimizer for one λ and take one step.

    If given, ``loss`` replaces ``problem.value``, for example with its value on a minibatch.
    """
    bound_penalty = bind_penalty(config.penalty, problem, lam)
    compute_loss: Callable[[Params], Array]
    if config.optimizer.factory is primal_dual:  # A nonsmooth loss has no Gram form.
        penalty = ParamsPenalty(bound_penalty, problem.slope_bounds)
        compute_loss = problem.smooth_value
        design_problem = cast(DesignProblem, problem)
        learning_rate = compute_primal_dual_steps(design_problem, config, learning_rate)
    else:
        penalty = ParamsPenalty(bound_penalty)
        compute_loss = problem.value if loss is None else loss

    is_proximal = isinstance(config.optimizer, Proximal)
    if is_proximal:
        transformation = config.optimizer.factory(learning_rate, penalty, lam)
    else:
        transformation = config.optimizer.factory(learning_rate)
    optimizer = optax.with_extra_args_support(transformation)

    def compute_objective(params: Params) -> Array:
        """Evaluate what the optimizer differentiates. A proximal one applies the penalty itself."""
        value = compute_loss(params)
        return value if is_proximal else value + lam * penalty.value(params)

    def initialize_carry(params: Params) -> OptimizerCarry:
        return params, optimizer.init(params)

    def take_step(carry: OptimizerCarry) -> OptimizerCarry:
        params, state = carry
        if _stores_gradient(state):
            value, grad = optax.value_and_grad_from_state(compute_objective)(params, state=state)
        else:
            value, grad = jax.value_and_grad(compute_objective)(params)
        updates, state = optimizer.update(
            grad, state, params, value=value, grad=grad, value_fn=compute_objective
        )
        return optax.apply_updates(params, updates), state

    return initialize_carry, take_step


def _find_state_fields(state: optax.OptState, name: str) -> list[AnyArray]:
    return [value for _, value in optax.tree.get_all_with_path(state, name) if value is not None]


def _stores_gradient(state: optax.OptState) -> bool:
    """Return whether a line search has stored the value and gradient at the current point."""
    field_names = ["num_linesearch_steps", "value", "grad"]
    return all(len(_find_state_fields(state, name)) == 1 for name in field_names)


def count_evaluations(state: optax.OptState, steps: Array) -> Array:
    """Count the loss evaluations of step number ``steps``, including those of a line search."""
    # A stored gradient saves the evaluation at the current point, except in the first step.
    count = jnp.where(_stores_gradient(state), steps == 1, 1)
    # After another transformation in a chain, FISTA evaluates its extrapolated point as well.
    if isinstance(state, tuple) and any(isinstance(part, FistaState) for part in state[1:]):
        count += 1
    count += sum(_find_state_fields(state, "num_linesearch_steps"))
    return jnp.where(steps > 0, count, 0)


class _GapInterval(NamedTuple):
    """The range of the convergence measure, given rounding error, and the gradient it came from."""

    lower: Array
    upper: Array
    gradient: Params


class _LoopState(NamedTuple):
    carry: OptimizerCarry
    gap: Array
    gradient: Params | None  # at the last convergence check; only a surrogate needs it
    steps: Array


def minimize_objective(
    problem: Problem, config: SolverConfig, lam: Array, start: Params
) -> SolveResult:
    """Step from ``start`` until the gap is within ``tol`` or is NaN, or ``max_steps`` is reached.

    A start that has converged takes no step. Under ``vmap``, a finished element stops changing.
    """
    if problem.bounds is not None:
        start = start._replace(coef=clip_to_bounds(start.coef, *problem.bounds))
    params = start
    steps = jnp.zeros((), jnp.int32)
    interval = _compute_gap_interval(problem, config, lam, start)
    if config.max_steps > 0:  # Otherwise no loop is compiled.
        params, steps = _run_optimizer(problem, config, lam, start, interval)
        interval = _compute_gap_interval(problem, config, lam, params)
    has_converged = interval.upper <= config.tol
    precision_limited = (interval.lower <= config.tol) & ~has_converged
    return SolveResult(params, interval.upper, steps, precision_limited)


def _run_optimizer(
    problem: Problem, config: SolverConfig, lam: Array, start: Params, start_interval: _GapInterval
) -> tuple[Params, Array]:
    """Run the loop, and return the final parameters and the number of steps."""
    learning_rate = select_learning_rate(problem, config, lam)
    make_steps = partial(make_step_functions, problem, config, lam, learning_rate)
    steps_per_check = math.gcd(CONVERGENCE_CHECK_INTERVAL, config.max_steps)
    make_surrogate = _select_surrogate(problem, config)

    def should_continue(state: _LoopState) -> Array:
        exceeds_tol = state.gap > TOLERANCE_SAFETY_FACTOR * config.tol  # False for NaN
        return exceeds_tol & (state.steps < config.max_steps)

    def step_and_check(state: _LoopState) -> _LoopState:
        surrogate = None
        if make_surrogate is not None and state.gradient is not None:
            params, _ = state.carry
            surrogate = make_surrogate(params, state.gradient)
        _, take_step = make_steps(surrogate)
        carry = lax.fori_loop(0, steps_per_check, lambda _, carry: take_step(carry), state.carry)
        params, _ = carry
        evaluation = evaluate_loss(problem, params)
        return _LoopState(
            carry=carry,
            gap=compute_gap_from_evaluation(problem, config.penalty, lam, params, evaluation),
            gradient=None if make_surrogate is None else evaluation.gradient,
            steps=state.steps + steps_per_check,
        )

    initialize_carry, _ = make_steps()
    initial_state = _LoopState(
        carry=initialize_carry(start),
        gap=start_interval.lower,
        gradient=None if make_surrogate is None else start_interval.gradient,
        steps=jnp.zeros((), jnp.int32),
    )
    final_state = lax.while_loop(should_continue, step_and_check, initial_state)
    params, _ = final_state.carry
    return params, final_state.steps


def _select_surrogate(problem: Problem, config: SolverConfig) -> SurrogateFactory | None:
    """Return the float32 surrogate for the steps between checks, if it applies and is faster."""
    if not (problem.is_gram and config.allow_exact_start):
        return None
    gram_problem = cast(GramProblem, problem)
    _, column_count = problem.shape
    is_quadratic = gram_problem.gram_form.homogeneity_degree == 2
    if is_quadratic and column_count >= FLOAT32_SURROGATE_MIN_FEATURES:
        return gram_problem.make_float32_surrogate()
    return None


def _compute_gap_interval(
    problem: Problem, config: SolverConfig, lam: Array, params: Params
) -> _GapInterval:
    evaluation = evaluate_loss(problem, params)
    compute_gap = partial(
        compute_gap_from_evaluation, problem, config.penalty, lam, params, evaluation
    )
    gradient_error = problem.bound_gradient_error(params, evaluation.gradient.coef)
    upper = compute_gap(gradient_error, first_attempt=config.first_attempt)
    # A first attempt is retried if `upper` is too large, so it does not compile a second gap.
    estimate = upper if gradient_error is None or config.first_attempt else compute_gap()
    return _GapInterval(estimate - jnp.abs(upper - estimate), upper, evaluation.gradient)
