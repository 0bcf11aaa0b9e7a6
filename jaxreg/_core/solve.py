"""One fit as a pure JAX function."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import ArrayLike

from jaxreg._core.config import Options, SolverConfig, check_lambda
from jaxreg._core.convergence import compute_gap
from jaxreg._core.custom_loss import validate_loss
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.implicit_diff import attach_implicit_gradient
from jaxreg._core.least_squares import solve_least_squares
from jaxreg._core.minimize import SolveResult, minimize_objective
from jaxreg._core.polynomial_features import PolynomialFeatures, count_terms
from jaxreg._core.problem import Params, Problem, get_null_params
from jaxreg._core.solver_plan import select_problem_warm_start, should_use_gram
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import compute_statistics
from jaxreg._core.warm_starts.exact import compute_exact_start
from jaxreg._utils.arrays import AnyArray
from jaxreg._utils.public import set_module
from jaxreg.losses import LossLike, check_loss_inputs
from jaxreg.optim._registry import LearningRateLike, OptimizerLike
from jaxreg.penalties import PenaltyLike

SHIFT_SAMPLE_ROWS = 7  # The shift of X is the median of about this many rows.


@set_module("jaxreg")
class Solution(NamedTuple):
    """The result of `solve`: a pytree of JAX arrays, in the units of the data.

    Attributes:
        coef: The coefficients, with shape (p,). With ``degree > 1``, one per polynomial term.
        intercept: The intercept, which is 0 with ``intercept=False``.
        gap: The relative duality gap, or the optimality residual if there is no duality gap. It is
            NaN if the input has invalid values.
        converged: Whether `gap` is at most ``tol``.
        steps: The number of optimizer steps.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> solution = jaxreg.solve(X, y, lam=0.5)
        >>> solution.coef.tolist(), bool(solution.converged)
        ([1.5, 0.0], True)
    """

    coef: Array
    intercept: Array
    gap: Array
    converged: Array
    steps: Array


def solve(
    X: ArrayLike,
    y: ArrayLike,
    lam: ArrayLike | None = None,
    *,
    loss: LossLike = "squared",
    penalty: PenaltyLike = "lasso",
    optimizer: OptimizerLike = "auto",
    learning_rate: LearningRateLike = "auto",
    weights: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    degree: int = 1,
    tol: float | None = None,
    max_steps: int | None = None,
) -> Solution:
    """Fit one model as a pure function, which works under ``jit``, ``vmap`` and ``grad``.

    It computes in the dtype of the data, which is float32 unless JAX's x64 mode is enabled. With a
    smooth loss, ``coef`` and ``intercept`` are differentiable with respect to ``lam``, the arrays
    of the penalty, ``weights``, ``X`` and ``y``.

    Invalid values cannot raise an error under a trace. Instead, NaN, a negative ``lam`` or a
    negative weight gives ``converged=False``. `Options` describes the keyword arguments in full.

    Args:
        X: A dense array of numbers, with shape (n, p) or (n,).
        y: The targets, with shape (n,).
        lam: The penalty strength λ, a scalar. It is required unless ``penalty=None``.
        loss: A loss name, a `losses.Loss`, or a JAX function ``(y, y_pred, weights)``.
        penalty: `"lasso"`, `"ridge"`, `None`, or a penalty object.
        optimizer: `"auto"`, an optimizer name, or an Optax transformation or its factory.
        learning_rate: `"auto"`, a number, or an Optax schedule.
        weights: One non-negative weight per row.
        standardize: Whether the penalty acts on the coefficients of standardized columns.
        intercept: Whether to fit an unpenalized intercept.
        degree: The maximum degree of polynomial terms.
        tol: The bound on ``gap``. By default 1e-6 in float64 and 1e-4 in float32.
        max_steps: The maximum number of optimizer steps, 50,000 by default.

    Returns:
        The coefficients, the intercept and the convergence status.

    Raises:
        ValueError: If a shape or an option is invalid.
        TypeError: If the data is not a dense array of numbers, the loss cannot be traced, or the
            solution for a nonsmooth loss is differentiated.

    Examples:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> jax.vmap(lambda lam: jaxreg.solve(X, y, lam).coef)(jnp.array([1.0, 0.5])).tolist()
        [[1.0, 0.0], [1.5, 0.0]]
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        optimizer=optimizer,
        learning_rate=learning_rate,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
        max_steps=max_steps,
    )
    data = _convert_data(X, y, weights, intercept=intercept)
    row_count, column_count = data.X.shape
    dtype = data.X.dtype
    config = SolverConfig.from_options(options, count_terms(row_count, column_count, degree), dtype)
    validated_loss = validate_loss(config.loss, row_count, dtype, weighted=weights is not None)
    config = replace(config, loss=validated_loss)
    return _solve(data, jnp.asarray(check_lambda(lam, options), dtype), config, degree)


class _Data(NamedTuple):
    """The arrays of `solve`, in one float dtype. The user's matrix is ``X + shift``."""

    X: Array  # (n, p)
    shift: AnyArray  # (p,)
    y: Array  # (n,)
    weights: Array  # (n,)


def _convert_data(X: AnyArray, y: AnyArray, weights: AnyArray, *, intercept: bool) -> _Data:
    X, shift = _convert_to_float_array("X", X, allow_shift=intercept)
    y, _ = _convert_to_float_array("y", y)
    if X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2 or X.size == 0:
        raise ValueError(f"X must be a table with rows and columns, but has shape {X.shape}")
    if weights is not None:
        weights, _ = _convert_to_float_array("weights", weights)
    y, _, weights = check_loss_inputs(y, y, weights)
    if len(y) != len(X):
        raise ValueError(f"y has {len(y)} rows, but X has {len(X)}")
    dtype = jnp.result_type(X, y, jnp.float32)
    shift = np.broadcast_to(shift, X.shape[1]).astype(dtype)
    return _Data(X.astype(dtype), shift, y.astype(dtype), weights.astype(dtype))


def _convert_to_float_array(
    name: str, values: AnyArray, *, allow_shift: bool = False
) -> tuple[Array, AnyArray]:
    """Return ``values - shift`` as a JAX array of floats, and ``shift``.

    The shift is 0, unless ``allow_shift`` is set and the conversion rounds host data to float32.
    It then removes large column means, which would otherwise use up all the precision.
    """
    if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(values)):
        array = jnp.asarray(values)
        if not jnp.issubdtype(array.dtype, jnp.floating):
            array = array.astype(float)
        return array, 0

    host_array = np.asarray(values)
    if hasattr(values, "tocsr") or host_array.dtype.kind not in "biuf":
        raise TypeError(
            f"solve takes only dense arrays of numbers, but {name} is a {type(values).__name__} "
            f"that converts to dtype {host_array.dtype}: use jaxreg.fit"
        )
    if host_array.dtype.kind != "f":
        host_array = host_array.astype(float)
    shift: AnyArray = 0
    has_rows = host_array.ndim > 0 and host_array.size > 0
    if allow_shift and has_rows and host_array.dtype != jnp.result_type(host_array):
        stride = max(len(host_array) // SHIFT_SAMPLE_ROWS, 1)
        shift = np.median(host_array[::stride], axis=0)
        host_array = host_array - shift
    # Pass a new view, or JAX may reuse a float32 copy that an earlier call made of the same array.
    return jnp.asarray(host_array.view()), shift


def build_design_problem(
    X: Array, y: Array, weights: Array, config: SolverConfig
) -> tuple[DesignProblem, Standardization]:
    """Return the standardized problem, and the map from its solution to the units of ``X``."""
    statistics = compute_statistics(jnp.column_stack([X, y]), weights, with_cross_products=False)
    standardization = config.make_standardization(statistics, y, lambda: weights)
    remaining_standardization = standardization
    if config.intercept:
        X = X - statistics.mean_high[:-1] - statistics.mean_low[:-1]
        remaining_center = standardization.center.at[:-1].set(0)
        remaining_standardization = standardization._replace(center=remaining_center)
    problem = DesignProblem.from_arrays(
        X, y, weights, remaining_standardization, config.loss, config.intercept
    )
    return problem.cache_null_model(), standardization


@partial(jax.jit, static_argnames="degree")
def _solve(data: _Data, lam: Array, config: SolverConfig, degree: int) -> Solution:
    X = data.X
    polynomial = None
    if degree > 1:
        polynomial, X = PolynomialFeatures.from_training_rows(
            X, data.weights, degree, config.intercept
        )
    config = _cast_floats(config, X.dtype)
    problem, standardization = build_design_problem(X, data.y, data.weights, config)

    # The derivatives come from the optimality condition, so none may flow through the solver.
    result = lax.stop_gradient(_find_minimum(*lax.stop_gradient((problem, config, lam))))
    is_valid = _has_valid_values(X, data.y, data.weights, standardization)
    gap = jnp.where(is_valid, result.gap, jnp.nan)
    params = attach_implicit_gradient(problem, config.penalty, lam, result.params)

    coef, intercept = standardization.to_original_units(params.coef, params.offset)
    if polynomial is None:
        intercept -= coef @ data.shift
    else:
        polynomial = replace(polynomial, centre=polynomial.centre + data.shift)
        coef, intercept = polynomial.to_monomial_basis(coef, intercept)
    return Solution(coef, intercept, gap, converged=gap <= config.tol, steps=result.steps)


def _cast_floats(config: SolverConfig, dtype: np.dtype) -> SolverConfig:
    def cast_leaf(leaf: Array) -> Array:
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast_leaf, config)


def _has_valid_values(
    X: Array, y: Array, weights: Array, standardization: Standardization
) -> Array:
    """Return whether no weight is negative, and no column's square underflows or overflows."""
    table = jnp.column_stack([X, y])
    is_varying = ((table != table[weights.argmax()]) & (weights[:, None] > 0)).any(axis=0)
    float_info = jnp.finfo(X.dtype)
    mean_square = standardization.mean_square
    is_in_range = (mean_square > float_info.tiny / float_info.eps) & (mean_square < jnp.inf)
    return (weights >= 0).all() & (is_in_range | ~is_varying).all()


def _find_minimum(design_problem: DesignProblem, config: SolverConfig, lam: Array) -> SolveResult:
    """Solve in the faster form. The gap of the result is always computed from the rows."""
    use_gram = should_use_gram(config, *design_problem.shape)
    problem: Problem = design_problem.to_gram_problem() if use_gram else design_problem
    start = _compute_start(problem, design_problem, config, lam)
    result = minimize_objective(problem, config, lam, start)
    if not use_gram or design_problem.X.dtype == jnp.float64:
        return result._replace(gap=compute_gap(design_problem, config.penalty, lam, result.params))

    # A float32 Gram matrix is too imprecise to reach `tol`, so continue on the rows. An infinite
    # tolerance prevents further steps once `max_steps` is used up.
    tol = jnp.where(result.steps < config.max_steps, config.tol, jnp.inf)
    refined = minimize_objective(design_problem, replace(config, tol=tol), lam, result.params)
    return refined._replace(steps=result.steps + refined.steps)


def _compute_start(
    problem: Problem, design_problem: DesignProblem, config: SolverConfig, lam: Array
) -> Params:
    def compute_penalized_start() -> Params:
        if not select_problem_warm_start(problem, config).is_exact:
            return get_null_params(problem)
        starts = compute_exact_start(problem, config, lam[None])
        return jax.tree.map(lambda leaf: leaf[0], starts)

    def compute_least_squares_start() -> Params:
        design, target = design_problem.to_dense_design()
        return Params(solve_least_squares(design, target, len(target)))

    if config.allow_exact_start and config.loss.gram_form is not None:
        return lax.cond(lam == 0, compute_least_squares_start, compute_penalized_start)
    return compute_penalized_start()
