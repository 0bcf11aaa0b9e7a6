"""The solver loop, vectorized over a descending grid of λ."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.minimize import SolveResult, minimize_objective
from jaxreg._core.problem import Params, Problem, get_null_params
from jaxreg._core.solver_plan import WarmStartMethod, select_problem_warm_start
from jaxreg._core.warm_starts.douglas_rachford import make_douglas_rachford_start
from jaxreg._core.warm_starts.exact import compute_exact_start
from jaxreg._core.warm_starts.majorization import make_majorization_solver
from jaxreg._utils.arrays import safe_divide, tree_where

# The values of λ in a block step together, and so all wait for the slowest.
LAMBDA_BLOCK_SIZE = 8
SPARSE_LAMBDA_BLOCK_SIZE = 16  # A sparse product with 16 vectors costs little more than with one.
DOUGLAS_RACHFORD_LAMBDA_BLOCK_SIZE = 20  # They share one factorization.

# With no steps to take, all λ are checked at once if there are few, or their residuals are small.
UNBLOCKED_CHECK_MAX_LAMBDAS = 32
UNBLOCKED_CHECK_MAX_ELEMENTS = 2**17


class WarmStart(NamedTuple):
    """The last two solutions before a grid of λ, from which its starts are extrapolated."""

    lambdas: Array  # (2,)
    params: Params  # with a leading axis of length 2


def get_block_size(problem: Problem, config: SolverConfig) -> int:
    """Return the number of values of λ that step together."""
    if problem.is_sparse:
        return SPARSE_LAMBDA_BLOCK_SIZE
    if select_problem_warm_start(problem, config) is WarmStartMethod.DOUGLAS_RACHFORD:
        return DOUGLAS_RACHFORD_LAMBDA_BLOCK_SIZE
    return LAMBDA_BLOCK_SIZE


def make_cold_start(problem: Problem, lam: Array) -> WarmStart:
    """Return the null model twice, so that extrapolation stays at the null model."""
    single_start = WarmStart(lam, get_null_params(problem))
    return jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), single_start)


def _extrapolate_starts(warm_start: WarmStart, lambdas: Array) -> Params:
    """Evaluate the line through the two solutions of ``warm_start`` at ``lambdas``."""
    previous = warm_start.lambdas
    distances = safe_divide(previous[-1] - lambdas, previous[-2] - previous[-1])
    distances = jnp.clip(distances, 0, len(lambdas))  # Farther out, the line is mostly noise.
    return jax.tree.map(
        lambda leaf: leaf[-1] + jnp.multiply.outer(distances, leaf[-1] - leaf[-2]),
        warm_start.params,
    )


def solve_from_starts(
    problem: Problem, config: SolverConfig, lambdas: Array, starts: Params
) -> SolveResult:
    """Solve at each of ``lambdas`` from the corresponding entry of ``starts``."""
    solve = partial(minimize_objective, problem, config)
    row_count, _ = problem.shape
    fits_in_one_block = (
        problem.is_gram
        or len(lambdas) <= UNBLOCKED_CHECK_MAX_LAMBDAS
        or len(lambdas) * row_count <= UNBLOCKED_CHECK_MAX_ELEMENTS
    )
    if config.max_steps == 0 and fits_in_one_block:
        return jax.vmap(solve)(lambdas, starts)
    return lax.map(lambda pair: solve(*pair), (lambdas, starts), batch_size=LAMBDA_BLOCK_SIZE)


def solve_lambda_grid(
    problem: Problem, config: SolverConfig, lambdas: Array, warm_start: WarmStart | None = None
) -> SolveResult:
    """Solve at each of the descending ``lambdas``.

    If there is no exact start, blocks of λ are solved in sequence, beginning from ``warm_start``
    or else from the null model.
    """
    method = select_problem_warm_start(problem, config)
    if method.is_exact:
        starts = compute_exact_start(problem, config, lambdas)
        return solve_from_starts(problem, config, lambdas, starts)

    block_size = min(get_block_size(problem, config), len(lambdas))
    blocks = jnp.pad(lambdas, (0, -len(lambdas) % block_size), mode="edge").reshape(-1, block_size)
    if method is WarmStartMethod.MAJORIZATION:
        solve = make_majorization_solver(problem, config)
    else:
        solve = partial(minimize_objective, problem, config)
    refine_starts = None
    if method is WarmStartMethod.DOUGLAS_RACHFORD:
        refine_starts = make_douglas_rachford_start(problem, config)

    def take_last_two(leaf: Array) -> Array:
        return jnp.stack([leaf[max(block_size - 2, 0)], leaf[-1]])

    def solve_block(previous: WarmStart, block: Array) -> tuple[WarmStart, SolveResult]:
        starts = _extrapolate_starts(previous, block)
        if refine_starts is not None:
            starts = refine_starts(block, starts)
        else:  # A coefficient that reaches zero usually stays there.
            keeps_sign = starts.coef * previous.params.coef[-1] > 0
            starts = starts._replace(coef=jnp.where(keeps_sign, starts.coef, 0))
        results = jax.vmap(solve)(block, starts)
        latest = jax.tree.map(take_last_two, WarmStart(block, results.params))
        # A solution that diverged must not be the start of the next block.
        is_finite = jnp.isfinite(take_last_two(results.gap)).all()
        return tree_where(is_finite, latest, previous), results

    if warm_start is None:
        warm_start = make_cold_start(problem, lambdas[0])
    _, results = lax.scan(solve_block, warm_start, blocks)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:])[: len(lambdas)], results)
