"""A warm start for the elastic net: Douglas-Rachford splitting (ADMM) on a block of λ values.

Each step applies the prox of the penalty and then the prox of the loss. The second is a linear
solve with the Gram matrix plus a diagonal, so the few large eigenvalues that slow gradient steps
down have no effect. One Cholesky factorization serves every λ in the block.

The diagonal is rho, the ADMM penalty parameter, with one value per feature. If rho were 0 for the
active features and infinite for the others, a step would be a Newton step. So rho is small for a
feature that is active at every λ in the block, and large for one that is far from entering. With
many features, those far from entering are left out of the factorization.

A round factorizes, takes steps in float32, and ends with a float64 gradient on all columns. Only
the change since the start of the round passes through float32, so the next round corrects the
rounding error.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from jaxreg._core.config import SolverConfig
from jaxreg._core.convergence import compute_gap_from_evaluation, evaluate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.minimize import TOLERANCE_SAFETY_FACTOR
from jaxreg._core.problem import Params, Problem, bind_penalty
from jaxreg._utils.arrays import call_sequentially, matmul_unfused, safe_divide, safe_sqrt
from jaxreg.penalties import ElasticNetBase

GAP_CHECK_INTERVAL_STEPS = 5  # an estimate of the gap costs about one step
MAX_GAP_CHECKS_PER_ROUND = 8
MAX_ROUNDS = 30  # after which the optimizer loop continues
RELAXATION_FACTOR = 1.75  # 1 is the plain step, and the method diverges above 2

# Multipliers of rho, relative to a feature that may or may not be active. An inactive feature is
# "near" entering or "far" from it when its KKT ratio, divided by λ, is below these thresholds.
ACTIVE_RHO_MULTIPLIER = 0.25
NEAR_RHO_MULTIPLIER = 3
FAR_RHO_MULTIPLIER = 10
NEAR_KKT_THRESHOLD = 0.95
FAR_KKT_THRESHOLD = 0.85
MIN_RHO = 1e-4  # keeps the condition number within the precision of float32

# The fractions of the columns that a factorization may cover, besides all of them, and the feature
# count from which these smaller factorizations save more time than they take to compile.
PARTIAL_FACTOR_FRACTIONS = (0.35, 0.7)
PARTIAL_FACTOR_MIN_FEATURES = 384
WOODBURY_MIN_COLUMNS_PER_ROW = 1.75

type ColumnIndices = Array | slice
type LinearOperator = Callable[[Array], Array]  # on vectors (block_size, k)


class GramOperators(NamedTuple):
    """Operators in float32, on k columns that are scaled to a mean square of 1."""

    multiply: LinearOperator  # by the Gram matrix
    solve: LinearOperator  # with the Gram matrix plus diag(rho)


class BlockState(NamedTuple):
    """The iterates of a block of λ. At a solution, ``subgradient`` equals ``-gradient``."""

    coef: Array  # (block_size, p)
    gradient: Array  # (block_size, p) of the loss
    subgradient: Array  # (block_size, p) of λ times the penalty
    max_gap: Array
    round_count: Array


class _RoundState(NamedTuple):
    point: Array  # (block_size, k) the splitting variable, whose prox is the coefficients
    has_converged: Array
    check_count: Array | int


def make_douglas_rachford_start(
    problem: Problem, config: SolverConfig
) -> Callable[[Array, Params], Params]:
    """Return a function from a block of λ and initial guesses to the solutions at those λ.

    After `MAX_ROUNDS` it returns the last iterates. Coefficients that are not finite become 0.
    """
    return _DouglasRachfordSolver(problem, config).solve_block


class _DouglasRachfordSolver:
    """The values that all blocks of λ share. An instance exists only during one trace."""

    def __init__(self, problem: Problem, config: SolverConfig) -> None:
        self.problem = problem
        self.config = config
        self.penalty = cast(ElasticNetBase, bind_penalty(config.penalty, problem, 1.0))
        self.null_model = problem.null_model
        feature_count = len(problem.diagonal)
        column_std = safe_sqrt(jnp.where(problem.diagonal > 0, problem.diagonal, 1))
        self.factorize = _make_factorizer(problem, column_std)
        self.curvatures = self.null_model.curvature * column_std**2  # of the loss, per feature
        gradient_rms = self.null_model.gradient_rms
        gradient_scale = jnp.where(gradient_rms > 0, gradient_rms, 1)
        self.coef_scales = gradient_scale * column_std / self.curvatures
        self.partial_factor_sizes = []
        if feature_count >= PARTIAL_FACTOR_MIN_FEATURES:
            self.partial_factor_sizes = [
                8 * round(fraction * feature_count / 8) for fraction in PARTIAL_FACTOR_FRACTIONS
            ]

    def solve_block(self, lambdas: Array, guesses: Params) -> Params:
        def should_continue(state: BlockState) -> Array:
            is_above_tol = state.max_gap > TOLERANCE_SAFETY_FACTOR * self.config.tol  # NaN stops
            return is_above_tol & (state.round_count < MAX_ROUNDS)

        gradient = jax.vmap(jax.grad(self.problem.value))(guesses).coef
        initial_state = BlockState(
            coef=guesses.coef,
            gradient=gradient,
            subgradient=-gradient,
            max_gap=jnp.array(jnp.inf),
            round_count=jnp.array(0),
        )
        state = lax.while_loop(should_continue, partial(self._run_round, lambdas), initial_state)
        return Params(jnp.where(jnp.isfinite(state.coef), state.coef, 0))

    def _run_round(self, lambdas: Array, state: BlockState) -> BlockState:
        """Take steps on the smallest column subset that holds every feature near entering."""
        rho, max_kkt_ratios = self._compute_rho(lambdas, state)
        sizes = self.partial_factor_sizes
        subsets: list[ColumnIndices] = []
        if sizes:
            _, order = lax.top_k(max_kkt_ratios.astype(jnp.float32), max(sizes))
            subsets = [order[:size] for size in sizes]
        branches = [partial(self._take_steps, columns) for columns in [*subsets, slice(None)]]
        candidate_count = jnp.sum(max_kkt_ratios > FAR_KKT_THRESHOLD)
        branch_index = (candidate_count > jnp.array(sizes)).sum()
        coef, subgradient = lax.switch(branch_index, branches, lambdas, rho, state)
        gradient, gaps = jax.vmap(self._compute_gradient_and_gap)(lambdas, coef)
        subgradient = jnp.where(jnp.isnan(subgradient), -gradient, subgradient)
        return BlockState(coef, gradient, subgradient, gaps.max(), state.round_count + 1)

    def _compute_rho(self, lambdas: Array, state: BlockState) -> tuple[Array, Array]:
        """Return each feature's rho relative to its curvature, and its largest KKT ratio over λ."""
        penalty = self.penalty
        projected = penalty.project_gradient(-state.subgradient, state.coef)
        kkt_ratios = jax.vmap(penalty.compute_kkt_ratio)(projected / lambdas[:, None])
        max_kkt_ratios = jnp.maximum(kkt_ratios, state.coef != 0).max(axis=0)
        multipliers = jnp.where(
            max_kkt_ratios < FAR_KKT_THRESHOLD,
            FAR_RHO_MULTIPLIER,
            jnp.where(max_kkt_ratios < NEAR_KKT_THRESHOLD, NEAR_RHO_MULTIPLIER, 1),
        )
        multipliers = jnp.where(kkt_ratios.min(axis=0) > 1, ACTIVE_RHO_MULTIPLIER, multipliers)

        # The curvature along the path estimates that of the slowest components of the error.
        coef_change = state.coef[-1] - state.coef[0]
        gradient_change = state.gradient[-1] - state.gradient[0]
        path_curvature = safe_divide(
            coef_change @ gradient_change, coef_change**2 @ self.curvatures, 1
        )
        path_curvature = jnp.clip(path_curvature, 1e-3, 8)

        strength = lambdas.mean() * penalty.get_factors(max_kkt_ratios) / self.curvatures
        lasso_strength = strength * penalty.l1_ratio / self.coef_scales
        ridge_strength = strength * (1 - penalty.l1_ratio)
        # Without standardization, a small λ barely penalizes a column whose scale is far above the
        # others', so that column gets a smaller rho.
        typical_scale = jnp.exp(jnp.log(self.coef_scales).mean())
        reduction = jnp.maximum(10 * self.coef_scales / typical_scale, 1000 * lasso_strength)
        reduction = jnp.minimum(reduction, 1)

        rho = 0.45 * path_curvature**0.7 * multipliers * reduction  # fitted to measured step counts
        return jnp.maximum(rho, MIN_RHO) + jnp.minimum(ridge_strength, 1e6), max_kkt_ratios

    def _take_steps(
        self, columns: ColumnIndices, lambdas: Array, rho: Array, state: BlockState
    ) -> tuple[Array, Array]:
        """Take steps on ``columns``. Return all coefficients, and a subgradient: NaN elsewhere."""
        initial_coef = state.coef[:, columns]
        gradient = state.gradient[:, columns]
        subgradient = state.subgradient[:, columns]
        penalty = self.penalty.take_columns(columns)
        coef_scales = self.coef_scales[columns]
        curvatures = self.curvatures[columns]
        operators = self.factorize(columns, rho[columns].astype(jnp.float32))
        step_sizes = 1 / (rho[columns] * curvatures)
        solve_scales = rho[columns] / coef_scales
        apply_prox = partial(penalty.prox, step=lambdas[:, None] * step_sizes)
        origin = initial_coef + step_sizes * gradient  # whose loss prox is `initial_coef`

        def take_step(_: int, point: Array) -> Array:
            coef = apply_prox(point)
            right_side = (2 * coef - point - origin) * solve_scales
            change = operators.solve(right_side.astype(jnp.float32)) * coef_scales
            return point + RELAXATION_FACTOR * (initial_coef + change - coef)

        def compute_fenchel_gap(lam: Array, coef: Array, gradient: Array) -> Array:
            penalty_terms = penalty.value(coef) + penalty.conjugate(-gradient / lam)
            return lam * penalty_terms + gradient @ coef

        def advance_to_next_check(current: _RoundState) -> _RoundState:
            point = lax.fori_loop(0, GAP_CHECK_INTERVAL_STEPS, take_step, current.point)
            coef = apply_prox(point)
            scaled_change = ((coef - initial_coef) / coef_scales).astype(jnp.float32)
            gradient_change = operators.multiply(scaled_change) * (coef_scales * curvatures)
            gap = jax.vmap(compute_fenchel_gap)(lambdas, coef, gradient + gradient_change).max()
            max_gap = TOLERANCE_SAFETY_FACTOR**2 * self.config.tol * self.null_model.loss
            return _RoundState(point, gap <= max_gap, current.check_count + 1)

        def should_continue(current: _RoundState) -> Array:
            return ~current.has_converged & (current.check_count < MAX_GAP_CHECKS_PER_ROUND)

        initial = _RoundState(
            initial_coef + step_sizes * subgradient, has_converged=jnp.array(False), check_count=0
        )
        point = lax.while_loop(should_continue, advance_to_next_check, initial).point
        coef = apply_prox(point)
        all_nan = jnp.full_like(state.subgradient, jnp.nan)
        return (
            state.coef.at[:, columns].set(coef),
            all_nan.at[:, columns].set((point - coef) / step_sizes),
        )

    def _compute_gradient_and_gap(self, lam: Array, coef: Array) -> tuple[Array, Array]:
        params = Params(coef)
        evaluation = evaluate_loss(self.problem, params)
        gap = compute_gap_from_evaluation(
            self.problem, self.config.penalty, lam, params, evaluation
        )
        return evaluation.gradient.coef, gap


def _make_factorizer(
    problem: Problem, column_std: Array
) -> Callable[[ColumnIndices, Array], GramOperators]:
    """Return a function from column indices and their rho to the operators on those columns."""
    inverse_std = 1 / column_std
    if problem.is_gram:
        gram = cast(GramProblem, problem).gram
        scaled_gram = (gram * inverse_std * inverse_std[:, None]).astype(jnp.float32)
        return lambda columns, rho: _factorize_gram(scaled_gram[columns][:, columns], rho)

    design, _ = cast(DesignProblem, problem).to_dense_design()
    transposed_design = (design * inverse_std).astype(jnp.float32).T

    def factorize_columns(columns: ColumnIndices, rho: Array) -> GramOperators:
        selected = transposed_design[columns]
        column_count, row_count = selected.shape
        if column_count > WOODBURY_MIN_COLUMNS_PER_ROW * row_count:
            return _factorize_by_woodbury(selected, rho)
        return _factorize_gram(matmul_unfused(selected, selected.T), rho)

    return factorize_columns


def _factorize_gram(gram: Array, rho: Array) -> GramOperators:
    factor = _compute_cholesky(gram, rho)

    def solve_with_factor(lower_factor: Array, vectors: Array) -> Array:
        return cho_solve((lower_factor, True), vectors.T).T

    return GramOperators(
        multiply=lambda vectors: matmul_unfused(gram, vectors.T).T,
        solve=partial(call_sequentially, solve_with_factor, factor),
    )


def _factorize_by_woodbury(transposed_design: Array, rho: Array) -> GramOperators:
    """Factorize an n × n matrix for ``transposed_design`` ``(k, n)``, by Woodbury's identity."""
    scaled = transposed_design / rho[:, None]
    factor = _compute_cholesky(matmul_unfused(scaled.T, transposed_design), 1.0)
    correction_root = call_sequentially(partial(solve_triangular, lower=True), factor, scaled.T)
    compute_correction = _make_gram_operator(correction_root)
    return GramOperators(
        multiply=_make_gram_operator(transposed_design.T),
        solve=lambda vectors: vectors / rho - compute_correction(vectors),
    )


def _make_gram_operator(matrix: Array) -> LinearOperator:
    """Return the operator that multiplies by ``matrix' matrix`` without forming that product."""
    transposed = lax.optimization_barrier(matrix.T)
    return lambda vectors: matmul_unfused(transposed, matmul_unfused(matrix, vectors.T)).T


def _compute_cholesky(matrix: Array, diagonal: Array | float) -> Array:
    """Return the lower Cholesky factor of ``matrix + diag(diagonal)``, upper triangle uncleared."""
    indices = jnp.arange(len(matrix))
    matrix = matrix.at[indices, indices].add(diagonal)
    # The transpose is the same matrix, already in the column-major layout that LAPACK reads.
    return call_sequentially(lambda symmetric: lax.linalg.cholesky_p.bind(symmetric.T), matrix)
