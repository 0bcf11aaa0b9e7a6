"""The exact lasso path from a Gram matrix, under ``jit`` and ``vmap``. It requires float64.

The minimizer of ``w'Gw/2 - xty'w + lam * sum(factors * |w|)`` is piecewise linear in ``lam``. The
algorithm starts at a large ``lam``, where every coefficient is zero, and decreases ``lam`` from one
knot of that path to the next. At each knot one feature enters the active set, or leaves it because
its coefficient reaches zero or a bound. Values on the grid are interpolated between knots.

The direction of the path comes from the swept Gram matrix, which holds the inverse of the active
block. Each knot changes it by one sweep (a Gauss-Jordan pivot), which is a rank-1 update. The
updates are queued and applied in blocks, so that most of the arithmetic is one matrix product.
"""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxreg._core.warm_starts.packed_symmetric import PackedSymmetricMatrix
from jaxreg._utils.arrays import AnyArray, safe_divide, safe_sqrt
from jaxreg.penalties import Bounds

# A column whose pivot is below this fraction of its variance is in the span of the active set.
MIN_RELATIVE_PIVOT = 1e-13
# A factor below this fraction of the largest factor is treated as 0.
ZERO_FACTOR_THRESHOLD = 1e-9
# The knots per block, and the largest feature count for each size but the last.
BLOCK_SIZES = (8, 16, 32, 64)
BLOCK_SIZE_MAX_FEATURES = (32, 128, 700)

# From the grid, the lasso's λ at consecutive knots and the coefficients there, to the lasso's λ for
# each grid value. The result is -1 for a grid value that lies beyond those knots.
type LambdaMapping = Callable[[Array, Array, Array], Array]

# Indexing with brackets would also compile bounds checks.
_get_entry = partial(lax.dynamic_index_in_dim, keepdims=False)
_set_entry = partial(lax.dynamic_update_index_in_dim, axis=0)


class NormalEquations(NamedTuple):
    """The normal equations for the residuals at the feasible point that is nearest to zero."""

    gram: PackedSymmetricMatrix
    diagonal: Array  # (p,) of `gram`
    xty: Array  # (p,) mean products of the columns with those residuals
    mse: Array  # of those residuals


class FixedL1Weights(NamedTuple):
    """An additional penalty ``sum(weights * |w|)`` that is not multiplied by λ."""

    weights: Array  # (p,)
    initial_signs: Array  # (p,) above λ_max, of the coefficients whose weight is positive


class HomotopyConstants(NamedTuple):
    """The values that do not change along the path."""

    factors: Array  # (p,)
    min_pivots: Array  # (p,) that a feature needs to enter the active set
    bounds: Bounds | None
    initial_lambda: Array | None  # None if no factor can be 0
    fixed_weights: FixedL1Weights | None


class HomotopyState(NamedTuple):
    """A point on the path."""

    lam: Array
    values: Array  # (p,) the coefficient if active, else the correlation with the residual
    slopes: Array  # (p,) the change in `values` per unit decrease of `lam`
    signs: Array  # (p,) 0 if inactive
    pivots: Array  # (p,) the diagonal of the swept matrix
    inactive_coef: Array | None  # (p,) 0 or a bound; None if there are no bounds


class PendingUpdates(NamedTuple):
    """Rank-1 updates that are not yet applied to the swept matrix, with their knots.

    The current matrix is ``diag(mask) matrix diag(mask) - rows' diag(inverse_pivots) rows``.
    """

    knot_lambdas: Array  # (block_size + 1,) starting with the last knot of the previous block
    knot_coefs: Array  # (block_size + 1, p)
    rows: Array  # (block_size, p)
    inverse_pivots: Array  # (block_size,) 0 in unused slots
    mask: Array  # (p,) 0 where a sweep replaced the row and column; a subtraction would cancel


class _NextKnot(NamedTuple):
    """The next change of the active set."""

    feature_index: Array  # of the feature that enters or leaves
    distances: Array  # (p,) decrease of λ until each feature changes; -1 if it enters immediately
    signs: Array  # (p,) of each coefficient while it is active
    exit_coef: Array  # (p,) the value at which each active coefficient would become inactive


class _LoopState(NamedTuple):
    matrix: PackedSymmetricMatrix  # the swept Gram matrix
    state: HomotopyState
    pending: PendingUpdates
    coefs: Array  # (L, p) the result so far
    knot_count: Array
    should_continue: Array


def follow_lasso_path(
    equations: NormalEquations,
    lambdas: Array,
    *,
    factors: Array | None = None,
    bounds: Bounds | None = None,
    map_lambdas: LambdaMapping | None = None,
    fixed_weights: FixedL1Weights | None = None,
) -> Array:
    """Return the lasso coefficients ``(L, p)``. At most about ``10 * p + 100`` knots are visited.

    Args:
        equations: The least-squares problem.
        lambdas: The descending grid ``(L,)``.
        factors: The penalty factors ``(p,)``, or ``None`` for all ones.
        bounds: The bounds on the coefficients.
        map_lambdas: If ``lambdas`` belongs to another model, its mapping to the lasso's λ.
        fixed_weights: An L1 penalty that does not depend on λ. It requires ``factors``.
    """
    feature_count = equations.gram.size
    block_size = BLOCK_SIZES[bisect_left(BLOCK_SIZE_MAX_FEATURES, feature_count)]
    perturbed_factors = _perturb_factors(factors, feature_count)
    initial_lambda = _compute_initial_lambda(equations, perturbed_factors)
    constants = HomotopyConstants(
        factors=perturbed_factors,
        min_pivots=MIN_RELATIVE_PIVOT * equations.diagonal,
        bounds=bounds,
        initial_lambda=None if factors is None else initial_lambda,
        fixed_weights=fixed_weights,
    )

    def advance_block(loop: _LoopState) -> _LoopState:
        state, pending = lax.fori_loop(
            np.uint32(0),
            np.uint32(block_size),
            partial(_advance_to_next_knot, loop.matrix, constants),
            (loop.state, _reset_pending_updates(loop.pending, loop.state)),
        )
        targets = lambdas
        if map_lambdas is not None:
            targets = map_lambdas(lambdas, pending.knot_lambdas, pending.knot_coefs)
        targets = jnp.minimum(targets, 0.75 * initial_lambda)  # still above λ_max
        is_new = (targets < pending.knot_lambdas[0])[:, None]
        coefs = jnp.where(is_new, _interpolate_knots(pending, targets), loop.coefs)

        is_incomplete = state.lam > jnp.maximum(targets[-1], 0)
        should_continue = is_incomplete & (loop.knot_count < 10 * feature_count + 100)
        matrix = lax.cond(
            should_continue,
            lambda: loop.matrix.apply_updates(pending.mask, pending.rows, pending.inverse_pivots),
            lambda: loop.matrix,
        )
        knot_count = loop.knot_count + block_size
        return _LoopState(matrix, state, pending, coefs, knot_count, should_continue)

    zeros = jnp.zeros(feature_count)
    initial_loop = _LoopState(
        matrix=equations.gram,
        state=HomotopyState(
            lam=initial_lambda,
            values=equations.xty,
            slopes=zeros,
            signs=zeros,
            pivots=equations.diagonal,
            inactive_coef=None if bounds is None else jnp.clip(0, *bounds),
        ),
        pending=_allocate_pending_updates(block_size, feature_count),
        coefs=jnp.zeros((len(lambdas), feature_count)),
        knot_count=jnp.array(0),
        should_continue=jnp.array(True),
    )
    return lax.while_loop(lambda loop: loop.should_continue, advance_block, initial_loop).coefs


def _perturb_factors(factors: Array | None, feature_count: int) -> Array:
    """Perturb the factors by about 1e-12, so that no two features have a knot at the same λ."""
    noise = np.random.default_rng(0).uniform(0.1, 1, feature_count)
    perturbation = jnp.asarray(1 + 1e-12 * noise)
    if factors is None:
        return perturbation
    return perturbation * jnp.where(factors > ZERO_FACTOR_THRESHOLD * factors.max(), factors, 0)


def _compute_initial_lambda(equations: NormalEquations, factors: Array) -> Array:
    """Return twice the Cauchy-Schwarz bound on λ_max, or 1 if that bound is 0."""
    squared_bounds = safe_divide(equations.diagonal * equations.mse, factors**2)
    initial_lambda = 2 * safe_sqrt(squared_bounds.max())
    return jnp.where(initial_lambda > 0, initial_lambda, 1)


def _allocate_pending_updates(block_size: int, feature_count: int) -> PendingUpdates:
    return PendingUpdates(
        knot_lambdas=jnp.zeros(block_size + 1),
        knot_coefs=jnp.zeros((block_size + 1, feature_count)),
        rows=jnp.zeros((block_size, feature_count)),
        inverse_pivots=jnp.zeros(block_size),
        mask=jnp.zeros(feature_count),
    )


def _reset_pending_updates(pending: PendingUpdates, state: HomotopyState) -> PendingUpdates:
    """Start an empty block at ``state``. The buffers are reused."""
    return PendingUpdates(
        knot_lambdas=_set_entry(pending.knot_lambdas, state.lam, 0),
        knot_coefs=_set_entry(pending.knot_coefs, _compute_coef(state), 0),
        rows=pending.rows,
        inverse_pivots=jnp.zeros(len(pending.inverse_pivots)),
        mask=jnp.ones(len(pending.mask)),
    )


def _find_next_knot(constants: HomotopyConstants, state: HomotopyState) -> _NextKnot:
    """Find the feature that enters or leaves the active set first as λ decreases."""
    factors = constants.factors
    fixed_weights = _get_fixed_weights(constants)
    inactive_coef = _get_inactive_coef(state)
    is_active = state.signs != 0

    # An inactive feature can only enter with the sign that its correlation would have at λ = 0.
    values_at_zero = state.values + state.lam * state.slopes
    directions = jnp.where(jnp.where(is_active, state.slopes, values_at_zero) < 0, -1.0, 1.0)

    # Features with a factor of 0 enter at the initial λ, before it starts to decrease.
    enters_immediately = None
    if constants.initial_lambda is not None:
        enters_immediately = (factors == 0) & ~is_active & (state.lam == constants.initial_lambda)
        if constants.fixed_weights is not None:
            initial_signs = constants.fixed_weights.initial_signs
            enters_immediately &= (fixed_weights == 0) | (initial_signs != 0)
            has_initial_sign = enters_immediately & (fixed_weights > 0)
            directions = jnp.where(has_initial_sign, initial_signs, directions)

    entry_signs = jnp.where(inactive_coef == 0, directions, jnp.sign(inactive_coef))
    signs = jnp.where(is_active, state.signs, entry_signs)
    stops_at_zero = (directions != signs) & (factors + fixed_weights > 0)
    exit_coef = jnp.where(stops_at_zero, 0, directions * jnp.inf)
    can_enter = state.pivots > constants.min_pivots
    if constants.bounds is not None:
        lower, upper = constants.bounds
        exit_coef = jnp.clip(exit_coef, lower, upper)
        can_enter &= jnp.where(directions > 0, inactive_coef < upper, inactive_coef > lower)

    # An active coefficient moves toward `exit_coef`, and an inactive correlation toward its L1
    # weight. The distance in λ is the slack divided by the rate at which that slack decreases.
    limits = jnp.where(is_active, exit_coef, (state.lam * factors + fixed_weights) * signs)
    slack = directions * (limits - state.values)
    rates = directions * (jnp.where(is_active, 0, factors * signs) + state.slopes)
    can_change = jnp.where(is_active, rates > 0, (rates > 1e-11 * factors) & can_enter)
    distances = jnp.where(can_change, jnp.maximum(slack, 0) / rates, jnp.inf)
    if enters_immediately is not None:
        distances = jnp.where(enters_immediately & can_enter, -1, distances)
    index = lax.argmin(distances, 0, np.uint32)  # an unsigned index needs no wraparound code
    return _NextKnot(index, distances, signs, exit_coef)


def _advance_to_next_knot(
    matrix: PackedSymmetricMatrix,
    constants: HomotopyConstants,
    slot: Array,
    carry: tuple[HomotopyState, PendingUpdates],
) -> tuple[HomotopyState, PendingUpdates]:
    """Move to the next knot, and queue its sweep at index ``slot`` of the pending updates."""
    state, pending = carry
    fixed_weights = _get_fixed_weights(constants)
    knot = _find_next_knot(constants, state)
    index = knot.feature_index
    step = jnp.clip(_get_entry(knot.distances, index), 0, state.lam)
    lam = state.lam - step
    values = state.values + step * state.slopes

    is_swept = (jnp.arange(len(values), dtype=index.dtype) == index) & (lam > 0)
    is_entering = _get_entry(state.signs, index) == 0
    signed_factor = _get_entry(knot.signs * constants.factors, index)
    inverse_pivot = 1 / _get_entry(state.pivots, index)
    row = _compute_current_row(matrix, pending, index)
    swept_slope = (_get_entry(state.slopes, index) + is_entering * signed_factor) * inverse_pivot

    entry_coef = _get_inactive_coef(state)
    if constants.initial_lambda is not None:
        # A feature that enters immediately jumps to its least-squares value.
        jump = jnp.where(
            _get_entry(knot.distances, index) < 0,
            _get_entry(values - knot.signs * fixed_weights, index) * inverse_pivot,
            0,
        )
        values = values - row * jump
        entry_coef = entry_coef + jump

    exit_correlation = lam * signed_factor + knot.signs * fixed_weights
    values = jnp.where(is_swept, jnp.where(is_entering, entry_coef, exit_correlation), values)
    swept_feature_slope = jnp.where(is_entering, swept_slope, -swept_slope - signed_factor)
    slopes = jnp.where(is_swept, swept_feature_slope, state.slopes - row * swept_slope)
    signs = jnp.where(is_swept, is_entering * knot.signs, state.signs)
    pivots = jnp.where(is_swept, -inverse_pivot, state.pivots - row * row * inverse_pivot)
    inactive_coef = None
    if state.inactive_coef is not None:
        inactive_coef = jnp.where(is_swept & ~is_entering, knot.exit_coef, state.inactive_coef)
    state = HomotopyState(lam, values, slopes, signs, pivots, inactive_coef)

    # The sweep replaces row and column `index`, so the earlier updates are zeroed in that column.
    row = jnp.where(is_swept, jnp.where(is_entering, -1.0, 1.0), row)
    is_slot = jnp.arange(len(pending.rows), dtype=slot.dtype) == slot
    column = jnp.where(is_slot, _get_entry(row, index), 0)
    return state, PendingUpdates(
        knot_lambdas=_set_entry(pending.knot_lambdas, lam, slot + 1),
        knot_coefs=_set_entry(pending.knot_coefs, _compute_coef(state), slot + 1),
        # The row is written first. It depends on the reads above, so XLA need not copy `rows`.
        rows=_set_entry(_set_entry(pending.rows, row, slot), column, index, axis=1),
        inverse_pivots=_set_entry(pending.inverse_pivots, inverse_pivot, slot),
        mask=pending.mask * ~is_swept,
    )


def _compute_current_row(
    matrix: PackedSymmetricMatrix, pending: PendingUpdates, index: Array
) -> Array:
    """Return row ``index`` of the swept matrix, with the pending updates applied."""
    correction = (_get_entry(pending.rows, index, axis=1) * pending.inverse_pivots) @ pending.rows
    return matrix.get_row(index) * pending.mask * _get_entry(pending.mask, index) - correction


def _interpolate_knots(pending: PendingUpdates, targets: Array) -> Array:
    """Return the coefficients ``(L, p)`` at those ``targets`` that lie within this block."""
    segments = lax.argmax(pending.knot_lambdas[1:] <= targets[:, None], 1, np.uint32)

    def interpolate_segment(target: Array, segment: Array) -> Array:
        start_lambda = _get_entry(pending.knot_lambdas, segment)
        end_lambda = _get_entry(pending.knot_lambdas, segment + 1)
        start_coef = _get_entry(pending.knot_coefs, segment)
        end_coef = _get_entry(pending.knot_coefs, segment + 1)
        fraction = jnp.clip(safe_divide(target - end_lambda, start_lambda - end_lambda), 0, 1)
        return end_coef + fraction * (start_coef - end_coef)

    return jax.vmap(interpolate_segment)(targets, segments)


def _get_fixed_weights(constants: HomotopyConstants) -> AnyArray:
    return 0 if constants.fixed_weights is None else constants.fixed_weights.weights


def _get_inactive_coef(state: HomotopyState) -> AnyArray:
    return 0 if state.inactive_coef is None else state.inactive_coef


def _compute_coef(state: HomotopyState) -> Array:
    return jnp.where(state.signs != 0, state.values, _get_inactive_coef(state))
