"""The primal-dual hybrid gradient method, for a nonsmooth loss.

These are the steps of Chambolle and Pock (2011), with the reflection, Halpern anchoring and
restarts of Lu and Yang (2024). They converge linearly on a piecewise linear objective.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg._utils.arrays import PyTree, tree_where
from jaxreg.optim._steps import (
    compute_inner_product,
    compute_step_sizes,
    evaluate_schedule,
    take_proximal_step,
)
from jaxreg.penalties import Penalty

# Restart when the step's length falls to this fraction of the first since the last restart,
RESTART_THRESHOLD = 0.2
# or when this fraction of all steps has passed since the last restart.
ARTIFICIAL_RESTART_FRACTION = 0.3


class PrimalDualState(NamedTuple):
    """The state of `primal_dual`."""

    step_count: Array
    steps_since_restart: Array
    first_squared_length: Array  # of the first step since the last restart
    primal_weight: Array  # multiplies the primal step sizes and divides the dual ones
    point: PyTree  # from which the next step is taken
    restart_point: PyTree  # the anchor of the Halpern iteration


def primal_dual(
    learning_rate: PyTree, penalty: Penalty, lam: optax.ScalarOrSchedule
) -> optax.GradientTransformationExtraArgs:
    """Create an optimizer for the saddle point of a bilinear ``value_fn`` plus ``penalty``.

    The parameters are a named tuple. Its field ``dual`` ascends, and the other fields descend. The
    product of a primal and a dual rate must be below 1 / ‖K‖², where K is the bilinear map.
    """

    def init(params: PyTree) -> PrimalDualState:
        one = jnp.ones((), params.dual.dtype)
        return PrimalDualState(
            step_count=jnp.zeros((), jnp.int32),
            steps_since_restart=jnp.zeros_like(one),
            first_squared_length=one,
            primal_weight=one,
            point=params,
            restart_point=params,
        )

    def update(
        updates: PyTree,
        state: PrimalDualState,
        params: PyTree = None,
        *,
        value_fn: Callable[[PyTree], Array],
        **extra_args: object,
    ) -> tuple[PyTree, PrimalDualState]:
        rates = compute_step_sizes(learning_rate, state.step_count, params)
        step_sizes = optax.tree.scale(state.primal_weight, rates)
        step_sizes = step_sizes._replace(dual=rates.dual / state.primal_weight)

        def take_step(gradient: PyTree) -> PyTree:
            current_lam = evaluate_schedule(lam, state.step_count)
            return take_proximal_step(penalty, current_lam, state.point, gradient, step_sizes)

        after_primal_step = take_step(jax.grad(value_fn)(state.point))
        reflected_gradient = jax.grad(value_fn)(_reflect_point(state.point, after_primal_step))
        after_dual_step = take_step(optax.tree.scale(-1, reflected_gradient))
        new_params = after_primal_step._replace(dual=after_dual_step.dual)
        new_state = _advance_state(state, new_params, step_sizes)
        return optax.tree.sub(new_params, params), new_state

    return optax.GradientTransformationExtraArgs(init, update)


def _advance_state(
    state: PrimalDualState, new_params: PyTree, step_sizes: PyTree
) -> PrimalDualState:
    """Restart at ``new_params``, or take a Halpern step toward the last restart point."""
    squared_length = sum(_compute_squared_distances(state.point, new_params, step_sizes))
    first_squared_length = jnp.where(
        state.steps_since_restart == 0, squared_length, state.first_squared_length
    )
    has_contracted = squared_length <= RESTART_THRESHOLD**2 * first_squared_length
    is_overdue = state.steps_since_restart >= ARTIFICIAL_RESTART_FRACTION * state.step_count + 10
    should_restart = has_contracted | is_overdue

    # The step sizes are balanced when the primal and the dual distance are equal.
    primal, dual = _compute_squared_distances(state.restart_point, new_params, step_sizes)
    weight_change = jnp.clip(jnp.nan_to_num((primal / dual) ** 0.25, nan=1), 0.25, 4)
    primal_weight = state.primal_weight * jnp.where(should_restart, weight_change, 1)

    anchor_weight = 1 / (state.steps_since_restart + 2)
    halpern_point = jax.tree.map(
        lambda reflected, anchor: reflected + anchor_weight * (anchor - reflected),
        _reflect_point(state.point, new_params),
        state.restart_point,
    )
    return PrimalDualState(
        step_count=optax.safe_increment(state.step_count),
        steps_since_restart=jnp.where(should_restart, 0, state.steps_since_restart + 1),
        first_squared_length=first_squared_length,
        primal_weight=jnp.clip(primal_weight, 1e-6, 1e6),
        point=tree_where(should_restart, new_params, halpern_point),
        restart_point=tree_where(should_restart, new_params, state.restart_point),
    )


def _reflect_point(point: PyTree, center: PyTree) -> PyTree:
    return jax.tree.map(lambda center_leaf, leaf: 2 * center_leaf - leaf, center, point)


def _compute_squared_distances(
    start: PyTree, end: PyTree, step_sizes: PyTree
) -> tuple[Array, Array]:
    """Return the primal and the dual squared distance, in the norm that the step sizes define."""
    change = optax.tree.sub(end, start)
    primal_change = change._replace(dual=None)
    return (
        compute_inner_product(primal_change, primal_change, step_sizes._replace(dual=None)),
        compute_inner_product(change.dual, change.dual, step_sizes.dual),
    )
