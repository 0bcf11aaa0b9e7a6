"""The grid of learning rates for each optimizer of a comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpy.typing import ArrayLike

from jaxreg._comparison.optimizer_specs import OptimizerEntry
from jaxreg._core.config import SolverConfig
from jaxreg._core.problem import Problem
from jaxreg._core.step_size import (
    ADAPTIVE_OPTIMIZERS,
    compute_lipschitz_step,
    estimate_coefficient_scale,
)
from jaxreg._data.validation import check_nonnegative_vector
from jaxreg._utils.arguments import resolve_choice
from jaxreg.optim._primal_dual import primal_dual
from jaxreg.optim._registry import OPTIMIZERS_BY_NAME, GradientOptimizer, PrebuiltOptimizer

AUTOMATIC_RATE_COUNT = 13
# The range of the automatic rates, in multiples of 1 / L. Gradient descent diverges above 2 / L.
LIPSCHITZ_RATE_RANGE = (2.0**-9, 2.0**3)
# The range for an adaptive optimizer such as Adam, in multiples of the coefficients' scale.
ADAPTIVE_RATE_RANGE = (2.0**-11, 2.0**1)

type LearningRatesLike = str | ArrayLike | Mapping[str, str | ArrayLike]


def check_rate_names(learning_rates: LearningRatesLike, entries: Sequence[OptimizerEntry]) -> None:
    """Raise ``ValueError`` if ``learning_rates`` is a mapping with a key that names no entry."""
    if isinstance(learning_rates, Mapping):
        entries_by_name = {entry.name: entry for entry in entries}
        for name in learning_rates:
            resolve_choice("optimizer in learning_rates", name, entries_by_name)


def make_rate_grid(
    learning_rates: LearningRatesLike, entry: OptimizerEntry, problem: Problem, lambdas: np.ndarray
) -> np.ndarray:
    """Return the ascending rates ``(R, L)``. They are NaN for a prebuilt transformation."""
    factory = entry.config.optimizer.factory
    if isinstance(factory, PrebuiltOptimizer):
        return np.full((1, len(lambdas)), np.nan)
    if isinstance(learning_rates, Mapping):
        learning_rates = learning_rates.get(entry.name, "auto")
    if not (isinstance(learning_rates, str) and learning_rates == "auto"):
        rates = np.unique(check_nonnegative_vector("learning_rates", learning_rates))
        if rates[0] == 0:
            raise ValueError("learning_rates must be positive, but one is 0")
        return np.outer(rates, np.ones(len(lambdas)))
    if factory is optax.lbfgs:  # its line search sets the step size
        return np.ones((1, len(lambdas)))
    return _make_automatic_rate_grid(entry.config, problem, lambdas)


def _make_automatic_rate_grid(
    config: SolverConfig, problem: Problem, lambdas: np.ndarray
) -> np.ndarray:
    lipschitz_steps, coef_scales = _compute_rate_scales(
        problem, _canonicalize_optimizer(config), lambdas
    )
    lipschitz_range = np.outer(LIPSCHITZ_RATE_RANGE, lipschitz_steps)
    adaptive_range = np.outer(ADAPTIVE_RATE_RANGE, np.where(coef_scales > 0, coef_scales, 1))

    factory = config.optimizer.factory
    if any(factory is optimizer.factory for optimizer in OPTIMIZERS_BY_NAME.values()):
        min_rates, max_rates = adaptive_range if factory in ADAPTIVE_OPTIMIZERS else lipschitz_range
        return np.geomspace(min_rates, max_rates, AUTOMATIC_RATE_COUNT)

    # A custom optimizer may be adaptive or not, so its grid covers both ranges.
    min_rates = np.minimum(lipschitz_range[0], adaptive_range[0])
    max_rates = np.maximum(lipschitz_range[1], adaptive_range[1])
    doubling_count = int(np.ceil(np.log2(max_rates / min_rates).max()))
    return np.geomspace(min_rates, max_rates, doubling_count + 1)


def _canonicalize_optimizer(config: SolverConfig) -> SolverConfig:
    """Substitute one optimizer for all with the same rate scales, so that they compile once."""
    if config.optimizer.factory is primal_dual:
        return config
    name = "gd" if isinstance(config.optimizer, GradientOptimizer) else "fista"
    return replace(config, optimizer=OPTIMIZERS_BY_NAME[name])


@jax.jit
def _compute_rate_scales(
    problem: Problem, config: SolverConfig, lambdas: Array
) -> tuple[Array, Array]:
    """Return the step size 1 / L and the scale of the coefficients, each ``(L,)``."""
    problem = problem.cache_null_model()
    lipschitz_steps = jax.vmap(lambda lam: compute_lipschitz_step(problem, config, lam))(lambdas)
    return lipschitz_steps, jnp.full_like(lipschitz_steps, estimate_coefficient_scale(problem))
