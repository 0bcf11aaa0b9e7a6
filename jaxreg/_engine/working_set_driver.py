"""The host loop of the working-set solver. The set size is a static shape, so the host grows it."""

import math
from collections.abc import Iterator

import jax
import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.minimize import SolveResult
from jaxreg._core.problem import Params
from jaxreg._core.solver_plan import WarmStartMethod, select_warm_start
from jaxreg._core.sparse_matrix import should_densify
from jaxreg._core.standardization import Standardization
from jaxreg._core.working_set import select_working_set_start, solve_path_on_working_sets
from jaxreg._results.path_segment import PathSegment
from jaxreg._utils.arrays import FAST_COMPILE_OPTIONS
from jaxreg.penalties import get_structure

# Each set size is compiled separately, so the sizes start large and grow geometrically.
SET_SIZE_MULTIPLE = 32
DEFAULT_INITIAL_COLUMNS = 256
LASSO_MAX_INITIAL_COLUMNS = 480
ELASTIC_NET_MAX_INITIAL_COLUMNS = 1024  # its warm start uses only as many as it needs
SPARSE_INITIAL_COLUMNS = 2048  # below this, the rows dominate the cost of a sparse set

_solve_path = jax.jit(
    solve_path_on_working_sets,
    static_argnums=(4, 5),  # the set size, and whether this is the first attempt
    compiler_options=FAST_COMPILE_OPTIONS,
)


def solve_with_working_sets(
    problem: DesignProblem,
    standardization: Standardization,
    config: SolverConfig,
    lambdas: np.ndarray,
    start_index: int,
) -> Iterator[PathSegment]:
    """Yield the solutions at ``lambdas``, which begin at ``start_index`` of the full grid."""
    set_sizes = _iter_set_sizes(problem, config)
    set_size = next(set_sizes)
    solved_count = 0
    progress = None
    first_attempt = True  # compile no optimizer loop until a warm start fails to converge
    while solved_count < len(lambdas):
        if select_working_set_start(problem, config, set_size) is WarmStartMethod.EXTRAPOLATION:
            first_attempt = False
        state = _solve_path(problem, config, lambdas, progress, set_size, first_attempt)
        progress = state.progress
        new_count = min(int(np.asarray(progress.solved_count)), len(lambdas))
        if new_count > solved_count:
            solved = slice(solved_count, new_count)
            columns, result = _copy_to_host(state.columns, state.results, solved)
            support, params = _align_to_common_columns(columns, result.params)
            yield PathSegment.from_result(
                start_index + solved_count, result._replace(params=params), standardization, support
            )
        solved_count = new_count
        if np.asarray(state.needs_larger_set):
            set_size = next(set_sizes)
        if np.asarray(state.needs_iterations):
            first_attempt = False


def _copy_to_host(
    columns: jax.Array, result: SolveResult, lambda_slice: slice
) -> tuple[np.ndarray, SolveResult]:
    """Slice with NumPy, because slicing a JAX array compiles a kernel for each length."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[lambda_slice], (columns, result))


def _iter_set_sizes(problem: DesignProblem, config: SolverConfig) -> Iterator[int]:
    """Yield the working-set sizes to try in turn, without end."""
    row_count, feature_count = problem.shape
    size = DEFAULT_INITIAL_COLUMNS
    sufficient_size = 0  # unknown
    if get_structure(config.penalty).is_lasso:  # its support has at most n columns; add a margin
        block_count = math.ceil((4 / 3 * row_count + 16) / SET_SIZE_MULTIPLE)
        size = sufficient_size = SET_SIZE_MULTIPLE * block_count
        while size > LASSO_MAX_INITIAL_COLUMNS:
            size = math.ceil(size / 3)
    elif select_warm_start(config, row_count, feature_count) is WarmStartMethod.DOUGLAS_RACHFORD:
        # The elastic net's support usually ends slightly larger than n.
        block_count = math.ceil(1.15 * row_count / SET_SIZE_MULTIPLE + 1)
        size = min(SET_SIZE_MULTIPLE * block_count, ELASTIC_NET_MAX_INITIAL_COLUMNS)
    if not should_densify(problem.X, size):
        size = SPARSE_INITIAL_COLUMNS
        sufficient_size = 0
    while True:
        yield min(size, feature_count)
        size = min(3 * size, sufficient_size) if size < sufficient_size else 2 * size


def _align_to_common_columns(columns: np.ndarray, params: Params) -> tuple[np.ndarray, Params]:
    """Return the union of the supports, and ``params`` on it. Each λ has a row of ``columns``."""
    lambda_count, set_size = columns.shape
    nonzero_indices = np.flatnonzero(params.coef != 0)
    nonzero_columns = columns.ravel()[nonzero_indices]
    support = np.flatnonzero(np.bincount(nonzero_columns) > 0)
    index_in_support = np.empty(nonzero_columns.max(initial=0) + 1, int)
    index_in_support[support] = np.arange(len(support))
    coef = np.zeros((lambda_count, len(support)))
    values = params.coef.ravel()[nonzero_indices]
    coef[nonzero_indices // set_size, index_in_support[nonzero_columns]] = values
    return support, params._replace(coef=coef)
