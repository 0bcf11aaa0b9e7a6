"""Evaluate a user's loss and penalty before solving, so that a failure reports its cause."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._core.compatibility import PROXIMAL_OPTIMIZER_HINT
from jaxreg._core.config import SolverConfig
from jaxreg._core.problem import Problem
from jaxreg.optim import proximal_adam
from jaxreg.optim._registry import GradientOptimizer
from jaxreg.penalties import Penalty, get_structure

PROBE_POINT_SCALE = 1e6  # Points of this size are assumed to violate any constraint.


@jax.jit
def _compute_null_loss(problem: Problem) -> Array:
    return problem.null_model.loss


def check_null_loss(problem: Problem) -> None:
    """Raise if a user's loss is not finite at the intercept-only model, where the solver starts."""
    if problem.loss.is_builtin:
        return
    null_loss = _compute_null_loss(problem)
    if not np.isfinite(null_loss):
        raise ValueError(
            f"loss is {null_loss} for the intercept-only model: "
            "check that it is defined for this y, and does not overflow"
        )


def check_custom_penalty(config: SolverConfig, column_count: int) -> None:
    """Raise if the optimizer cannot minimize a user's penalty."""
    if get_structure(config.penalty).is_builtin:
        return
    probe_point = PROBE_POINT_SCALE * np.random.default_rng(0).normal(size=column_count)
    if isinstance(config.optimizer, GradientOptimizer):
        _check_gradient_suffices(config.penalty, probe_point)
    elif config.optimizer.factory is proximal_adam:
        _check_prox_takes_coordinate_steps(config.penalty, probe_point)


def _check_gradient_suffices(penalty: Penalty, probe_point: np.ndarray) -> None:
    # With a step of 0, prox is the projection onto the feasible set.
    points = [jnp.array(probe_point), jnp.array(-probe_point)]
    if not np.allclose([penalty.prox(point, 0.0) for point in points], points):
        cause = "holds a constraint"
    elif not np.isfinite(jax.grad(penalty.value)(jnp.zeros(len(probe_point)))).all():
        cause = "has no finite gradient at zero"
    else:
        return
    raise ValueError(
        f"penalty {cause}, so an optimizer that sees only gradients cannot minimize it: "
        f"{PROXIMAL_OPTIMIZER_HINT}"
    )


def _check_prox_takes_coordinate_steps(penalty: Penalty, probe_point: np.ndarray) -> None:
    try:
        result = penalty.prox(jnp.array(probe_point), jnp.ones(len(probe_point)))
        is_supported = result.shape == probe_point.shape
    except TypeError, ValueError:
        is_supported = False
    if not is_supported:
        raise ValueError(
            "optimizer 'proximal_adam' needs a prox that takes one step per coordinate, and "
            "this penalty's does not: use 'fista' or 'proximal_gradient'"
        )
