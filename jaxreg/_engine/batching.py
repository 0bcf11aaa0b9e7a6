"""Solve several training sets in one compiled call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import jax
import numpy as np
from jax import Array

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.minimize import SolveResult
from jaxreg._core.path import LAMBDA_BLOCK_SIZE, solve_from_starts, solve_lambda_grid
from jaxreg._core.problem import Params, Problem
from jaxreg._core.solver_plan import WarmStartMethod, plan_attempts, select_problem_warm_start
from jaxreg._utils.arrays import FAST_COMPILE_OPTIONS
from jaxreg._utils.parallel import get_worker_count

FOLD_BATCH_ELEMENTS = 2**16  # in all the problems that are solved together


def get_fold_batch_size(problem: Problem, config: SolverConfig, fold_count: int) -> int:
    """Return how many of ``fold_count`` such problems to batch, balancing the threads' load."""
    warm_start = select_problem_warm_start(problem, replace(config, first_attempt=True))
    row_count, feature_count = problem.shape
    problem_elements = feature_count**2
    if not problem.is_gram:
        is_expensive = not config.loss.is_smooth or warm_start is WarmStartMethod.HUBER_PATH
        if is_expensive or problem.is_sparse:
            return 1  # one fold is enough work for a thread
        if not warm_start.is_exact:
            problem_elements = LAMBDA_BLOCK_SIZE * (row_count + feature_count)
    if warm_start.is_exact and fold_count * problem_elements <= FOLD_BATCH_ELEMENTS:
        return fold_count  # this finishes before a second thread could start
    worker_count = get_worker_count()
    max_batch_size = max(FOLD_BATCH_ELEMENTS // problem_elements, 1)
    batches_per_worker = math.ceil(fold_count / (worker_count * max_batch_size))
    return math.ceil(fold_count / (worker_count * batches_per_worker))


def solve_batch(
    problems: Sequence[Problem],
    config: SolverConfig,
    lambdas: np.ndarray,
    starts: Sequence[Params] | None = None,
) -> list[SolveResult]:
    """Solve each of ``problems`` at every λ, and return one result of NumPy arrays for each.

    Good warm starts rarely need a step, so the first attempt usually compiles no optimizer loop.
    """
    first_problem = problems[0]
    if starts:
        attempts = [replace(config, max_steps=0), config]
        retry_per_lambda = False
    else:
        attempts = plan_attempts(first_problem, config)
        # The method differs only if the retry is the interior-point method. That is expensive and
        # needs no neighboring solution, so it repeats only the values of λ that failed.
        first_method = select_problem_warm_start(first_problem, attempts[0])
        retry_per_lambda = select_problem_warm_start(first_problem, config) is not first_method

    X = None
    if not first_problem.is_gram:
        X = cast(DesignProblem, first_problem).X
        problems = [_replace_design_matrix(problem, None) for problem in problems]
    stacked_problems = _stack_trees(problems)
    stacked_starts = _stack_trees(starts) if starts else None

    def solve_grid(attempt: SolverConfig, grid: np.ndarray) -> SolveResult:
        result = _solve_folds(stacked_problems, X, attempt, grid, stacked_starts)
        return jax.tree.map(np.asarray, result)

    result = solve_grid(attempts[0], lambdas)
    is_final = ((result.gap <= config.tol) | result.precision_limited).all(axis=0)
    if retry_per_lambda:
        result = _retry_lambdas(result, ~is_final, lambdas, partial(solve_grid, config))
    elif len(attempts) > 1 and not is_final.all():
        result = solve_grid(config, lambdas)
    leaves, tree_structure = jax.tree.flatten(result)
    return [jax.tree.unflatten(tree_structure, fold) for fold in zip(*leaves, strict=True)]


def _retry_lambdas(
    result: SolveResult,
    failed: np.ndarray,
    lambdas: np.ndarray,
    solve_grid: Callable[[np.ndarray], SolveResult],
) -> SolveResult:
    """Return a copy of ``result`` in which each ``failed`` λ is solved again separately."""
    result = jax.tree.map(np.array, result)
    for index in np.flatnonzero(failed):
        new_leaves = jax.tree.leaves(solve_grid(lambdas[[index]]))
        for leaf, new_leaf in zip(jax.tree.leaves(result), new_leaves, strict=True):
            leaf[:, [index]] = new_leaf
    return result


@partial(jax.jit, compiler_options=FAST_COMPILE_OPTIONS)
def _solve_folds(
    problems: Problem, X: Array | None, config: SolverConfig, lambdas: Array, starts: Params | None
) -> SolveResult:
    """Solve the stacked ``problems``. ``X`` is a separate argument because all folds share it."""

    def solve_fold(problem: Problem, fold_starts: Params | None) -> SolveResult:
        if X is not None:
            problem = _replace_design_matrix(problem, X)
        problem = problem.cache_null_model()
        if fold_starts is None:
            return solve_lambda_grid(problem, config, lambdas)
        return solve_from_starts(problem, config, lambdas, fold_starts)

    fold_count = len(jax.tree.leaves(problems)[0])
    if fold_count == 1:
        # A vmapped loop copies its state at each iteration, which is expensive for a large fold.
        result = solve_fold(*jax.tree.map(lambda leaf: leaf[0], (problems, starts)))
        return jax.tree.map(lambda leaf: leaf[None], result)
    if config.max_steps == 0:  # there is no loop to vectorize, and `map` compiles faster
        return jax.lax.map(lambda fold: solve_fold(*fold), (problems, starts))
    return jax.vmap(solve_fold)(problems, starts)


def _replace_design_matrix(problem: Problem, X: Array | None) -> Problem:
    return replace(cast(DesignProblem, problem), X=X)  # type: ignore[arg-type, unused-ignore]


def _stack_trees[T](trees: Sequence[T]) -> T:
    """Stack the leaves of ``trees`` along a new leading axis. A single tree is not copied."""
    if len(trees) == 1:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], trees[0])
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)
