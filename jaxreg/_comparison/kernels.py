"""Compiled functions that run one optimizer for a fixed number of steps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap_from_evaluation, evaluate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.minimize import OptimizerCarry, count_evaluations, make_step_functions
from jaxreg._core.problem import Params, Problem, get_null_params
from jaxreg._utils.arrays import AnyArray
from jaxreg.losses import compute_residual_statistics
from jaxreg.penalties import Penalty, bind_lambda

type StepFunction = Callable[[Array, OptimizerCarry], OptimizerCarry]  # takes the step's index


class RunInputs(NamedTuple):
    """The arguments that all runs of one optimizer share."""

    problem: Problem
    minibatch_source: DesignProblem | None  # the same problem on the rows, for a minibatch run
    config: SolverConfig


class RunSettings(NamedTuple):
    """The arguments that differ between runs: scalars, or one entry per run."""

    rate: AnyArray
    lam: AnyArray
    seed: AnyArray


class StepRecord(NamedTuple):
    """The measurements before the first step and after each step."""

    objective: AnyArray
    gap: AnyArray
    nonzeros: AnyArray
    evaluations: AnyArray  # of the gradient, in the preceding step
    params: Params | None


@partial(jax.jit, static_argnames=["batch_size", "step_count", "record_iterates"])
def run_with_records(
    inputs: RunInputs,
    all_settings: RunSettings,
    *,
    batch_size: int | None,
    step_count: int,
    record_iterates: bool,
) -> StepRecord:
    """Run once for each entry of ``all_settings``, and return ``(runs, step_count + 1)`` arrays."""
    inputs = inputs._replace(problem=inputs.problem.cache_null_model())
    problem = inputs.problem
    penalty = inputs.config.penalty

    def run_once(settings: RunSettings) -> StepRecord:
        initial_carry, take_step = _prepare_run(inputs, settings, batch_size)

        def record_and_step(
            carry: OptimizerCarry, step_index: Array
        ) -> tuple[OptimizerCarry, StepRecord]:
            params, optimizer_state = carry
            evaluation = evaluate_loss(problem, params)
            return take_step(step_index, carry), StepRecord(
                objective=evaluation.value + _compute_penalty(penalty, settings.lam, params.coef),
                gap=compute_gap_from_evaluation(problem, penalty, settings.lam, params, evaluation),
                nonzeros=jnp.count_nonzero(params.coef).astype(jnp.int32),
                evaluations=count_evaluations(optimizer_state, step_index),
                params=params if record_iterates else None,
            )

        _, records = lax.scan(record_and_step, initial_carry, jnp.arange(step_count + 1))
        return records

    return jax.vmap(run_once)(all_settings)


@partial(jax.jit, static_argnames="batch_size")
def run_without_records(
    inputs: RunInputs,
    settings: RunSettings,
    step_count: int,
    repeat_count: int,
    *,
    batch_size: int | None,
) -> Array:
    """Repeat one run ``repeat_count`` times, for timing. The result only keeps the work alive."""
    inputs = inputs._replace(problem=inputs.problem.cache_null_model())
    initial_carry, take_step = _prepare_run(inputs, settings, batch_size)

    def repeat_run(repeat_index: Array, coef_sum: Array) -> Array:
        # The count appears to depend on the index, so XLA cannot hoist the run out of the loop.
        opaque_step_count = jnp.where(repeat_index < 0, 0, step_count)
        params, _ = lax.fori_loop(0, opaque_step_count, take_step, initial_carry)
        return coef_sum + params.coef

    initial_params, _ = initial_carry
    return lax.fori_loop(0, repeat_count, repeat_run, initial_params.coef)


@jax.jit
def compute_reference_objectives(
    problem: Problem, config: SolverConfig, lambdas: Array, params: Params
) -> tuple[Array, Array]:
    """Return the objective of ``params`` at each λ, and the divisor of the suboptimality."""
    losses = jax.vmap(problem.value)(params)
    objectives = losses + jax.vmap(partial(_compute_penalty, config.penalty))(lambdas, params.coef)
    null_model = problem.null_model
    if problem.loss.has_conjugate:
        return objectives, null_model.loss
    # A custom loss may include any additive constant, so its scale comes from its derivatives.
    return objectives, null_model.gradient_rms**2 / (2 * null_model.curvature)


def _compute_penalty(penalty: Penalty, lam: Array, coef: Array) -> Array:
    return lam * bind_lambda(penalty, lam).value(coef)


def _prepare_run(
    inputs: RunInputs, settings: RunSettings, batch_size: int | None
) -> tuple[OptimizerCarry, StepFunction]:
    """Return the initial parameters and optimizer state, and the function that takes one step."""
    make_functions = partial(
        make_step_functions, inputs.problem, inputs.config, settings.lam, settings.rate
    )
    initialize, take_full_step = make_functions()
    initial_carry = initialize(get_null_params(inputs.problem))
    source = inputs.minibatch_source
    if source is None or batch_size is None:
        return initial_carry, lambda _, carry: take_full_step(carry)

    key = jax.random.key(settings.seed)
    cumulative_weights = jnp.cumsum(source.weights)

    def take_minibatch_step(step_index: Array, carry: OptimizerCarry) -> OptimizerCarry:
        step_key = jax.random.fold_in(key, step_index)
        minibatch_loss = _sample_minibatch_loss(source, cumulative_weights, step_key, batch_size)
        _, take_step = make_functions(minibatch_loss)
        return take_step(carry)

    return initial_carry, take_minibatch_step


def _sample_minibatch_loss(
    problem: DesignProblem, cumulative_weights: Array, key: Array, batch_size: int
) -> Callable[[Params], Array]:
    """Return the loss on ``batch_size`` rows, sampled in proportion to their weights."""
    weight_sum = cumulative_weights[-1]
    samples = weight_sum * (1 - jax.random.uniform(key, (batch_size,)))
    row_indices = jnp.searchsorted(cumulative_weights, samples)
    minibatch = replace(
        problem,
        X=problem.X[row_indices],
        y=problem.y[row_indices],
        weights=jnp.full(batch_size, weight_sum / batch_size),
    )
    gram_form = problem.loss.gram_form
    if gram_form is None:
        return minibatch.value

    # Only the MSE comes from the minibatch: a relative loss divides by the variance of all of y.
    statistics = compute_residual_statistics(problem.y, problem.base_prediction, problem.weights)

    def compute_loss(params: Params) -> Array:
        mse = jnp.mean((minibatch.y - minibatch.predict(params)) ** 2)
        return gram_form.value(statistics._replace(mse=mse))

    return compute_loss
