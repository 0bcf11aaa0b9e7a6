"""The options that all entry points share, and the `SolverConfig` that they resolve to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypedDict

import jax
import numpy as np
import optax
from numpy.typing import ArrayLike, DTypeLike

from jaxreg._core.compatibility import (
    check_bounds_with_degree,
    check_compatibility,
    check_penalty_sizes,
)
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._utils.arguments import check_boolean, check_integer, check_positive
from jaxreg._utils.arrays import STATIC, AnyArray, get_array_namespace
from jaxreg._utils.public import set_module
from jaxreg.losses import Loss, LossLike, resolve_loss
from jaxreg.optim._registry import (
    OPTIMIZERS_BY_NAME,
    LearningRateLike,
    OptimizerLike,
    OptimizerSpec,
    PrebuiltOptimizer,
    resolve_optimizer,
)
from jaxreg.penalties import (
    Penalty,
    PenaltyLike,
    get_bounds,
    get_unpenalized_indices,
    resolve_penalty,
)

DEFAULT_MAX_STEPS = 50_000
DEFAULT_TOL_FLOAT64 = 1e-6
DEFAULT_TOL_FLOAT32 = 1e-4


@set_module("jaxreg")
class Options(TypedDict, total=False):
    """The keyword arguments that `fit`, `path`, `cross_validate`, `solve` and others share.

    Every function takes them with the same defaults. Use this type to annotate a dictionary of
    options that is passed to several calls.

    Attributes:
        loss: What is minimized, apart from the penalty. One of the names `"squared"` (the default,
            RSS / 2n), `"sse"`, `"mse"`, `"rmse"`, `"rse"`, `"huber"` and `"mae"`; a `losses.Loss`,
            such as `losses.quantile(0.9)`; or a smooth JAX function
            ``(y, y_pred, weights) -> scalar``.
        penalty: What λ multiplies. `"lasso"` (the default), `"ridge"`, an object of
            `jaxreg.penalties`, or any object with the methods ``value(coef)`` and
            ``prox(z, step)``. With `None` there is no penalty, and `lam` is omitted.
        optimizer: `"auto"` (the default) uses an exact warm start where one exists, followed by
            FISTA, or by primal-dual steps for a nonsmooth loss. Any other optimizer runs without
            exact warm starts: one of the names `"fista"`, `"ista"`, `"proximal_gradient"`,
            `"proximal_adam"`, `"primal_dual"`, `"gd"`, `"momentum"`, `"nesterov"`, `"adam"` and
            `"lbfgs"`; an Optax transformation; a function from a learning rate to one; or an
            `optim.Proximal`.
        learning_rate: `"auto"` (the default) derives it from the curvature of the problem.
            Otherwise a positive number or an Optax schedule. It must be `"auto"` if `optimizer` is
            an Optax transformation, which already has a learning rate.
        weights: One non-negative number per row. Integer weights give the same fit as repeated
            rows. By default, all rows have weight 1.
        standardize: Whether the penalty acts on the coefficients of columns that are divided by
            their weighted 1/n standard deviation in the training rows. The results are in the
            original units either way, and a constant column gets a coefficient of exactly 0.
            `True` by default.
        intercept: Whether to fit an intercept, which is never penalized. If `False`, the columns
            are not centered, and `standardize` divides them by their root mean square. `True` by
            default.
        degree: Fit all products of up to this many columns. From 1 (the default) to 100.
        tol: A fit has converged when its relative duality gap, or its optimality residual if it
            has no duality gap, is at most `tol`. By default 1e-6 in float64 and 1e-4 in float32.
        max_steps: The maximum number of optimizer steps for one λ, 50,000 by default. A fit that
            does not reach `tol` has ``converged=False``, and except in `solve`, the call issues a
            `ConvergenceWarning`.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> options = jaxreg.Options(penalty="lasso", standardize=True)
        >>> jaxreg.fit(X, y, lam=0.5, **options).coef.round(6).tolist()
        [1.5, 0.0]
    """

    loss: LossLike
    penalty: PenaltyLike
    optimizer: OptimizerLike
    learning_rate: LearningRateLike
    weights: ArrayLike | None
    standardize: bool
    intercept: bool
    degree: int
    tol: float | None
    max_steps: int | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SolverConfig:
    """The validated options, except ``weights`` and ``degree``, as a pytree.

    A new value in a field that is not static causes no new compilation.
    """

    penalty: Penalty
    tol: AnyArray
    learning_rate: AnyArray  # None if it is automatic or a schedule
    unpenalized_indices: AnyArray  # the features whose factor is known to be 0, or None
    schedule: optax.Schedule | None = field(metadata=STATIC)
    loss: Loss = field(metadata=STATIC)
    optimizer: OptimizerSpec = field(metadata=STATIC)
    allow_exact_start: bool = field(metadata=STATIC)  # true for optimizer="auto" in float64
    max_steps: int = field(metadata=STATIC)
    standardize: bool = field(metadata=STATIC)
    intercept: bool = field(metadata=STATIC)
    # Whether a result that has not converged will be solved again; see `plan_attempts`.
    first_attempt: bool = field(default=False, metadata=STATIC)

    @classmethod
    def from_options(
        cls, options: Options, column_count: int | None = None, dtype: DTypeLike = float
    ) -> SolverConfig:
        """Validate ``options``, and fill in the defaults for data of this ``dtype``.

        If ``column_count`` is None, call `check_column_count` once it is known.
        """
        optimizer_option = options.get("optimizer", "auto")
        learning_rate_option = options.get("learning_rate", "auto")
        optimizer = resolve_optimizer(optimizer_option)
        penalty = resolve_penalty(options.get("penalty", "lasso"))
        if isinstance(optimizer.factory, PrebuiltOptimizer) and not _is_auto(learning_rate_option):
            raise ValueError(
                f"learning_rate={learning_rate_option!r} cannot change an optimizer that is "
                "already built: pass its factory, as in optimizer=optax.adam"
            )
        loss = resolve_loss(options.get("loss", "squared"))
        if _is_auto(optimizer_option) and not loss.is_smooth:
            optimizer = OPTIMIZERS_BY_NAME["primal_dual"]

        degree = options.get("degree", 1)
        check_bounds_with_degree(penalty, degree)
        if column_count is not None:
            check_penalty_sizes(penalty, column_count, degree)
        check_compatibility(loss, penalty, optimizer)

        is_float64 = np.dtype(dtype) == np.float64
        return cls(
            penalty=penalty,
            tol=_resolve_tol(options.get("tol"), is_float64=is_float64),
            learning_rate=_resolve_constant_learning_rate(learning_rate_option),
            unpenalized_indices=get_unpenalized_indices(penalty),
            schedule=learning_rate_option if callable(learning_rate_option) else None,
            loss=loss,
            optimizer=optimizer,
            allow_exact_start=is_float64 and _is_auto(optimizer_option),
            max_steps=_resolve_max_steps(options.get("max_steps")),
            standardize=check_boolean("standardize", options.get("standardize", True)),
            intercept=check_boolean("intercept", options.get("intercept", True)),
        )

    def check_column_count(self, column_count: int, degree: int) -> None:
        """Raise unless each array of the penalty has ``column_count`` entries.

        With ``degree > 1``, ``column_count`` is the number of polynomial features.
        """
        check_penalty_sizes(self.penalty, column_count, degree)

    def make_standardization(
        self, statistics: SufficientStatistics, y: AnyArray, get_weights: Callable[[], AnyArray]
    ) -> Standardization:
        """Return the map to the solver's columns, for the training rows of ``statistics``."""
        standardization = Standardization.from_statistics(
            statistics, self.standardize, self.intercept, get_bounds(self.penalty)
        )
        y_center = self.loss.compute_center(y, get_weights) if self.intercept else None
        if y_center is None:
            return standardization
        xp = get_array_namespace(y_center)
        return standardization._replace(center=xp.append(standardization.center[:-1], y_center))


def check_lambda(lam: AnyArray, options: Options) -> AnyArray:
    """Return the λ of a single fit. It is required with a penalty, and is 0 without one."""
    if options.get("penalty", "lasso") is None:
        if lam is not None and (isinstance(lam, jax.core.Tracer) or np.any(lam != 0)):
            raise ValueError(f"lam is {lam}, but penalty=None has no λ")
        return 0.0
    if lam is None:
        raise ValueError("lam is required unless penalty=None; cross_validate can choose it")
    if np.ndim(lam) > 0:
        raise ValueError(f"lam must be one number, not shape {np.shape(lam)}: use path or vmap")
    return lam


def _is_auto(option: object) -> bool:
    return isinstance(option, str) and option == "auto"


def _resolve_tol(tol: float | None, *, is_float64: bool) -> AnyArray:
    if tol is None:
        return DEFAULT_TOL_FLOAT64 if is_float64 else DEFAULT_TOL_FLOAT32
    return _check_positive_unless_traced("tol", tol)


def _resolve_max_steps(max_steps: int | None) -> int:
    return DEFAULT_MAX_STEPS if max_steps is None else check_integer("max_steps", max_steps, 0)


def _resolve_constant_learning_rate(learning_rate: LearningRateLike) -> AnyArray:
    if _is_auto(learning_rate) or callable(learning_rate):
        return None
    return _check_positive_unless_traced("learning_rate", learning_rate)


def _check_positive_unless_traced(name: str, value: object) -> AnyArray:
    return value if isinstance(value, jax.core.Tracer) else check_positive(name, value)
