"""Working sets for wide data: solve on a few columns, then check all with one matrix product.

A round solves a window of consecutive λ on the working set. It accepts the leading results at
which no other column violates its KKT condition, because there the gap on the working set is also
the gap on all columns. The next working set holds the active columns, and those that came closest
to violating their condition.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gradient_bound import make_gradient_upper_bound
from jaxreg._core.minimize import SolveResult
from jaxreg._core.path import (
    WarmStart,
    get_block_size,
    make_cold_start,
    solve_from_starts,
    solve_lambda_grid,
)
from jaxreg._core.problem import Params, bind_penalty, get_null_params
from jaxreg._core.solver_plan import WarmStartMethod, select_warm_start, should_use_gram
from jaxreg._core.sparse_matrix import should_densify
from jaxreg._core.warm_starts.exact import compute_exact_start
from jaxreg._utils.arrays import tree_where
from jaxreg.penalties import GroupLasso, Penalty, SeparablePenalty, get_structure

EXACT_START_WINDOW_SIZE = 24  # values of λ in a round
KKT_TREND_FACTOR = 0.7  # how far KKT ratios are extrapolated, in half windows
MAX_KKT_RATIO = 1e30  # the ratio of a column that no λ keeps at zero
# With a nonconvex penalty, results farther than this many λ ahead may be at other local minima.
NONCONVEX_LOOKAHEAD_LAMBDAS = 2

# A working set is too small if more than this fraction of it is active.
MAX_ACTIVE_FRACTION = 0.8
DOUGLAS_RACHFORD_MAX_ACTIVE_FRACTION = 0.93  # Each spare column enlarges its factorization.
# It is also too small after this many consecutive rounds that accept no result.
MAX_STALLED_ROUNDS = 4


class PathProgress(NamedTuple):
    """The progress along the grid of λ. It carries over to a working set of another size."""

    solved_count: Array  # the number of accepted results
    kkt_ratio: Array  # (p,) above 1 if the column must enter; infinite if it is active
    warm_start: WarmStart  # on all columns


class WorkingSetState(NamedTuple):
    """The state of the rounds with one size of working set.

    Entries from index ``progress.solved_count`` on are not final.
    """

    progress: PathProgress
    columns: Array  # (L + window size, set size) the working set at each λ
    results: SolveResult  # (L + window size, ...) on those columns
    stalled_round_count: Array
    needs_larger_set: Array
    needs_iterations: Array  # whether a first attempt stopped at a start that has not converged


def select_working_set_start(
    problem: DesignProblem, config: SolverConfig, size: int
) -> WarmStartMethod:
    """Select the warm start on working sets of ``size`` columns."""
    if not should_densify(problem.X, size):
        return WarmStartMethod.EXTRAPOLATION
    row_count, _ = problem.shape
    method = select_warm_start(replace(config, first_attempt=True), row_count, size)
    if method in (WarmStartMethod.INTERIOR_POINT, WarmStartMethod.MAJORIZATION):
        return WarmStartMethod.EXTRAPOLATION  # `solve_lambda_grid` applies these, block by block.
    return method


def solve_path_on_working_sets(
    problem: DesignProblem,
    config: SolverConfig,
    lambdas: Array,
    progress: PathProgress | None,
    size: int,
    first_attempt: bool,
) -> WorkingSetState:
    """Continue along ``lambdas`` with working sets of ``size`` columns, while they suffice.

    With ``first_attempt``, it compiles no solver loop, and stops at the first
    warm start that has not converged.
    """
    if first_attempt:
        config = replace(config, max_steps=0, first_attempt=True)
    solver = _WorkingSetSolver(problem.cache_null_model(), config, lambdas, size)

    def should_continue(state: WorkingSetState) -> Array:
        has_lambdas_left = state.progress.solved_count < len(lambdas)
        return has_lambdas_left & ~state.needs_larger_set & ~state.needs_iterations

    if progress is None:
        progress = solver.make_initial_progress()
    return lax.while_loop(should_continue, solver.run_round, solver.make_initial_state(progress))


_compute_gaps = jax.vmap(compute_gap, in_axes=(None, None, 0, 0))


class _WorkingSetSolver:
    """The constants and the steps of the rounds with one size of working set, under a trace."""

    def __init__(
        self, problem: DesignProblem, config: SolverConfig, lambdas: Array, set_size: int
    ) -> None:
        self.problem = problem
        self.config = config
        self.lambdas = lambdas
        self.set_size = set_size
        _, self.column_count = problem.shape
        penalty = bind_penalty(config.penalty, problem, lambdas[0])
        self.penalty = cast(SeparablePenalty | GroupLasso, penalty)
        self.method = select_working_set_start(problem, config, set_size)
        if self.method.is_exact:
            self.window_size = min(EXACT_START_WINDOW_SIZE, len(lambdas))
        else:
            self.window_size = min(get_block_size(problem, config), len(lambdas))
        self.padded_lambdas = jnp.pad(lambdas, (0, self.window_size), mode="edge")
        self.bound_gradients = make_gradient_upper_bound(problem)

    def make_initial_progress(self) -> PathProgress:
        """Rank the columns by their KKT ratios at the null model."""
        subproblem = self.problem
        params = jax.tree.map(lambda leaf: leaf[None], get_null_params(self.problem))
        if self.problem.bounds is None and not self.problem.is_sparse:
            # All coefficients are 0, so one column gives the same predictions as all of X.
            subproblem = self.problem.take_columns(jnp.arange(1))
            params = params._replace(coef=params.coef[:, :1])
        return PathProgress(
            solved_count=jnp.array(0),
            kkt_ratio=self._compute_kkt_ratios(subproblem, params, self.lambdas[:1])[0],
            warm_start=make_cold_start(self.problem, self.lambdas[0]),
        )

    def make_initial_state(self, progress: PathProgress) -> WorkingSetState:
        """Allocate the buffers for the results."""
        zeros = jnp.zeros(len(self.padded_lambdas))
        params = Params(
            coef=jnp.zeros((len(zeros), self.set_size)),
            offset=None if self.problem.null_model.offset is None else zeros,
        )
        return WorkingSetState(
            progress=progress,
            columns=params.coef.astype(jnp.int32),
            results=SolveResult(params, zeros, zeros.astype(jnp.int32), zeros.astype(bool)),
            stalled_round_count=jnp.array(0),
            needs_larger_set=jnp.array(False),
            needs_iterations=jnp.array(False),
        )

    def run_round(self, state: WorkingSetState) -> WorkingSetState:
        """Solve the next window of λ on the highest-ranked columns, and accept a prefix of it."""
        progress = state.progress
        start_index = progress.solved_count
        # XLA has a fast top_k only for float32; it sorts other dtypes in full.
        _, columns = lax.top_k(progress.kkt_ratio.astype(jnp.float32), self.set_size)
        lambdas = lax.dynamic_slice_in_dim(self.padded_lambdas, start_index, self.window_size)
        subproblem = self.problem.take_columns(columns)
        results = self._solve_window(subproblem, columns, lambdas, progress.warm_start)

        kkt_ratios = self._compute_kkt_ratios(subproblem, results.params, lambdas)
        has_converged = results.gap <= self.config.tol
        accepted_count = self._count_accepted(columns, kkt_ratios, has_converged)
        if not self.config.first_attempt:
            results = self._correct_gaps(results, columns, lambdas, has_converged)
        earlier_steps = lax.dynamic_slice_in_dim(state.results.steps, start_index, self.window_size)
        results = results._replace(steps=results.steps + earlier_steps)

        next_index = jnp.minimum(accepted_count, self.window_size - 1)
        is_active = self._find_active_columns(results.params.coef, next_index)
        warm_start = progress.warm_start
        if not self.method.is_exact:
            latest = self._make_warm_start(results.params, columns, lambdas, accepted_count)
            warm_start = tree_where(accepted_count > 0, latest, warm_start)
        stalled_round_count = jnp.where(accepted_count > 0, 0, state.stalled_round_count + 1)

        def write_window(buffer: Array, window: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(buffer, window, start_index, axis=0)

        primal_results = results._replace(params=results.params._replace(dual=None))
        return WorkingSetState(
            progress=PathProgress(
                solved_count=start_index + accepted_count,
                kkt_ratio=self._rank_columns(kkt_ratios, columns, is_active, next_index),
                warm_start=warm_start,
            ),
            columns=write_window(state.columns, jnp.tile(columns, (self.window_size, 1))),
            results=jax.tree.map(write_window, state.results, primal_results),
            stalled_round_count=stalled_round_count,
            needs_larger_set=self._needs_larger_set(is_active, stalled_round_count),
            needs_iterations=~jnp.append(has_converged, True)[accepted_count],
        )

    def _solve_window(
        self, subproblem: DesignProblem, columns: Array, lambdas: Array, warm_start: WarmStart
    ) -> SolveResult:
        """Solve ``subproblem``, which has only ``columns``. The gaps are computed from its rows."""
        config = replace(self.config, penalty=cast(Penalty, self.penalty.take_columns(columns)))
        if self.method.is_exact:
            starts = compute_exact_start(subproblem, config, lambdas)
            return solve_from_starts(subproblem, config, lambdas, starts)

        start_params = warm_start.params._replace(coef=warm_start.params.coef[:, columns])
        warm_start = warm_start._replace(params=start_params)
        use_gram = (
            self.method is WarmStartMethod.EXTRAPOLATION
            and not subproblem.is_sparse
            and should_use_gram(self.config, *subproblem.shape)
        )
        if not use_gram:
            return solve_lambda_grid(subproblem, config, lambdas, warm_start)
        results = solve_lambda_grid(subproblem.to_gram_problem(), config, lambdas, warm_start)
        gaps = _compute_gaps(subproblem, config.penalty, lambdas, results.params)
        return results._replace(gap=gaps)

    def _compute_kkt_ratios(
        self, subproblem: DesignProblem, params: Params, lambdas: Array
    ) -> Array:
        """Compute each column's gradient (L, p), as a multiple of the value at which it enters."""
        slopes = jax.vmap(subproblem.compute_slopes)(params)
        gradients = self.bound_gradients(slopes / lambdas[:, None])
        return jnp.minimum(jax.vmap(self.penalty.compute_kkt_ratio)(gradients), MAX_KKT_RATIO)

    def _count_accepted(self, columns: Array, kkt_ratios: Array, has_converged: Array) -> Array:
        """Count the leading results of a window that are final."""
        thresholds = jnp.ones(self.column_count).at[columns].set(jnp.inf)
        satisfies_kkt = ~(kkt_ratios > thresholds).any(axis=1)
        # More columns would not help a result that has not converged, but a second attempt would.
        is_final = jnp.where(has_converged, satisfies_kkt, not self.config.first_attempt)
        return jnp.argmin(jnp.append(is_final, False))

    def _correct_gaps(
        self, results: SolveResult, columns: Array, lambdas: Array, has_converged: Array
    ) -> SolveResult:
        """Recompute the gaps on all columns if any result has not converged, as it is accepted."""

        def compute_full_gaps() -> Array:
            params = self._scatter_coefficients(results.params, columns)
            return _compute_gaps(self.problem, cast(Penalty, self.penalty), lambdas, params)

        gaps = lax.cond(has_converged.all(), lambda: results.gap, compute_full_gaps)
        return results._replace(gap=gaps)

    def _find_active_columns(self, coefs: Array, next_index: Array) -> Array:
        """Flag the columns of the working set that are non-zero from ``next_index`` on."""
        if get_structure(self.penalty).is_convex:
            lookahead = self.window_size
        else:
            lookahead = NONCONVEX_LOOKAHEAD_LAMBDAS
        distances = jnp.arange(self.window_size) - next_index
        is_pending = (distances >= 0) & (distances < lookahead)
        return ((coefs != 0) & is_pending[:, None]).any(axis=0)

    def _rank_columns(
        self, kkt_ratios: Array, columns: Array, is_active: Array, next_index: Array
    ) -> Array:
        """Score each column by the larger of its current and its extrapolated KKT ratio."""
        recent_increase = jnp.maximum(kkt_ratios[-1] - kkt_ratios[self.window_size // 2], 0)
        extrapolated = kkt_ratios[-1] + KKT_TREND_FACTOR * recent_increase
        scores = jnp.maximum(kkt_ratios[next_index], extrapolated)
        return scores.at[columns].add(jnp.where(is_active, jnp.inf, 0))

    def _make_warm_start(
        self, params: Params, columns: Array, lambdas: Array, accepted_count: Array
    ) -> WarmStart:
        """Return the last two accepted solutions, on all columns."""
        indices = jnp.maximum(accepted_count - jnp.array([2, 1]), 0)
        last_two = jax.tree.map(lambda leaf: leaf[indices], params)
        return WarmStart(lambdas[indices], self._scatter_coefficients(last_two, columns))

    def _needs_larger_set(self, is_active: Array, stalled_round_count: Array) -> Array:
        if self.method is WarmStartMethod.DOUGLAS_RACHFORD:
            max_active_fraction = DOUGLAS_RACHFORD_MAX_ACTIVE_FRACTION
        else:
            max_active_fraction = MAX_ACTIVE_FRACTION
        is_nearly_full = is_active.sum() > max_active_fraction * self.set_size
        has_stalled = stalled_round_count >= MAX_STALLED_ROUNDS
        return (self.set_size < self.column_count) & (is_nearly_full | has_stalled)

    def _scatter_coefficients(self, params: Params, columns: Array) -> Params:
        """Expand coefficients (L, set size) for ``columns`` to (L, p), with zeros elsewhere."""
        zeros = jnp.zeros((len(params.coef), self.column_count))
        return params._replace(coef=zeros.at[:, columns].set(params.coef))
