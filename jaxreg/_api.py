"""`fit`, `path` and `cross_validate`.

Each validates its arguments into a `FitRequest`, loads the data, solves, and builds its result.
"""

from dataclasses import replace

from numpy.typing import ArrayLike

from jaxreg._core.config import Options
from jaxreg._engine.diagnostics import warn_if_not_converged
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.grid_argument import TargetGrids
from jaxreg._engine.request import FitRequest, ValidationSettings
from jaxreg._engine.result_builders import build_cross_validation, build_path
from jaxreg._engine.solution import PathSolution
from jaxreg._engine.strategy import select_strategy
from jaxreg._results.cross_validation import CrossValidation
from jaxreg._results.model import Model
from jaxreg._results.path import Path
from jaxreg._streaming.loading import load_training_data, reject_scalar_target
from jaxreg._streaming.stream_data import StreamData
from jaxreg._utils.types import ChunksLike, FeatureNames, FoldsLike, MatrixLike, TargetsLike
from jaxreg.losses import LossLike
from jaxreg.optim._registry import LearningRateLike, OptimizerLike
from jaxreg.penalties import PenaltyLike


def fit(
    X: MatrixLike | ChunksLike,
    y: TargetsLike | None = None,
    lam: ArrayLike | None = None,
    *,
    relax: bool = False,
    blend: ArrayLike | None = None,
    feature_names: FeatureNames = None,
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
) -> Model:
    """Minimize ``loss(y, X @ coef + intercept, weights) + lam * penalty(coef)`` at one λ.

    Args:
        X: The features ``(n, p)``: an array, a sparse matrix or a data frame. For data larger
            than memory: a memory map, a Dask collection, an iterable of ``(X, y)`` chunks, or a
            function that returns one.
        y: The target ``(n,)``, or ``(n, T)`` for T targets. With chunks, leave it out or name a
            column.
        lam: The strength λ of the penalty, or one for each target. It is required unless
            ``penalty=None``.
        relax: Whether to blend each fit with an unpenalized refit on the features that it uses.
        blend: With ``relax``, the fraction of the penalized fit, or one for each target. The
            default is 0.
        feature_names: One name for each column of X. A data frame has its own.
        loss: A loss from `jaxreg.losses`, its name, or a JAX function ``(y, y_pred, weights)``.
        penalty: ``"lasso"``, ``"ridge"``, ``None``, or an object from `jaxreg.penalties`.
        optimizer: ``"auto"``, another name, or an Optax transformation. See `Options`.
        learning_rate: ``"auto"``, a number or an Optax schedule.
        weights: One non-negative number for each row.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept, which is never penalized.
        degree: Fit all products of up to this many columns.
        tol: The largest certificate that counts as converged. The default is 1e-6.
        max_steps: The most optimizer steps for one λ. The default is 50,000.

    Returns:
        The fitted `Model`, in the units of the data.

    Raises:
        ValueError: An argument has an invalid value or shape. The message names it.
        TypeError: An argument has an invalid type, or is traced by JAX: use `solve` for that.

    Warns:
        ConvergenceWarning: A fit did not converge. The result's ``converged`` marks it.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> jaxreg.fit(X, y, lam=0.5).coef.round(6).tolist()
        [1.5, 0.0]
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weights=weights,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
        max_steps=max_steps,
    )
    reject_scalar_target(X, y)
    grids = TargetGrids.from_lam(lam, options)
    request = FitRequest.from_arguments(
        options, grids, relax=relax, blend=blend, feature_names=feature_names
    )
    solution = solve_request(request, load_training_data(X, y, request))
    return build_path(solution, request.config.tol)[0]


def path(
    X: MatrixLike | ChunksLike,
    y: TargetsLike | None = None,
    lambdas: int | ArrayLike = 100,
    *,
    relax: bool = False,
    blend: ArrayLike | None = None,
    feature_names: FeatureNames = None,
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
) -> Path:
    """Fit a model at each λ of a grid.

    Args:
        X: The features ``(n, p)``: an array, a sparse matrix or a data frame. For data larger
            than memory: a memory map, a Dask collection, an iterable of ``(X, y)`` chunks, or a
            function that returns one.
        y: The target ``(n,)``, or ``(n, T)`` for T targets. With chunks, leave it out or name a
            column.
        lambdas: A count of automatic values, or an array that is used as given. The array may
            have a row for each target.
        relax: Whether to blend each fit with an unpenalized refit on the features that it uses.
        blend: With ``relax``, the fraction of the penalized fit, or one for each target. The
            default is 0.
        feature_names: One name for each column of X. A data frame has its own.
        loss: A loss from `jaxreg.losses`, its name, or a JAX function ``(y, y_pred, weights)``.
        penalty: ``"lasso"``, ``"ridge"``, ``None``, or an object from `jaxreg.penalties`.
        optimizer: ``"auto"``, another name, or an Optax transformation. See `Options`.
        learning_rate: ``"auto"``, a number or an Optax schedule.
        weights: One non-negative number for each row.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept, which is never penalized.
        degree: Fit all products of up to this many columns.
        tol: The largest certificate that counts as converged. The default is 1e-6.
        max_steps: The most optimizer steps for one λ. The default is 50,000.

    Returns:
        A `Path` with one model for each λ, in the order of ``lambdas``.

    Raises:
        ValueError: An argument has an invalid value or shape. The message names it.
        TypeError: An argument has an invalid type, or is traced by JAX: use `solve` for that.

    Warns:
        ConvergenceWarning: A fit did not converge. The result's ``converged`` marks it.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> jaxreg.path(X, y, lambdas=[1.0, 0.5]).coefs.round(6).tolist()
        [[1.0, 0.0], [1.5, 0.0]]
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weights=weights,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
        max_steps=max_steps,
    )
    grids = TargetGrids.from_lambdas(lambdas, options)
    request = FitRequest.from_arguments(
        options, grids, relax=relax, blend=blend, feature_names=feature_names
    )
    solution = solve_request(request, load_training_data(X, y, request))
    return build_path(solution, request.config.tol)


def cross_validate(
    X: MatrixLike | ChunksLike,
    y: TargetsLike | None = None,
    lambdas: int | ArrayLike = 100,
    folds: FoldsLike = 10,
    groups: ArrayLike | None = None,
    metric: LossLike = "mse",
    rule: str = "best",
    seed: int | None = 0,
    *,
    l1_ratios: ArrayLike | None = None,
    relax: bool = False,
    blend: ArrayLike | None = None,
    feature_names: FeatureNames = None,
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
) -> CrossValidation:
    """Score each λ on held-out rows, choose one, and refit on all rows.

    Scaling, imputation and the centers of polynomial terms are learned inside each training fold.
    The exception is leave-one-out ridge or least squares, which takes one factorization of all
    rows. Each of several targets makes its own choices.

    Args:
        X: The features ``(n, p)``: an array, a sparse matrix or a data frame. For data larger
            than memory: a memory map, a Dask collection, an iterable of ``(X, y)`` chunks, or a
            function that returns one.
        y: The target ``(n,)``, or ``(n, T)`` for T targets. With chunks, leave it out or name a
            column.
        lambdas: A count of automatic values, or an array that is used as given and may have a
            row for each target. An automatic grid is extended downward while its last value is
            the best and the score is improving.
        folds: A count of shuffled folds, one label for each row, a scikit-learn splitter,
            ``(train, test)`` pairs of row indices, or ``"loo"`` to leave out each row or group.
        groups: One label for each row. No group is split between training and held-out rows.
        metric: ``"mse"``, ``"rmse"``, ``"rse"``, ``"r2"``, ``"mae"``, or a function
            ``(y, y_pred, weights)``. R² is maximized, and the others are minimized.
        rule: ``"best"``, or ``"1se"`` for the largest λ within one standard error of the best.
        seed: Shuffles the folds when ``folds`` is a count. With ``None`` they differ each time.
        l1_ratios: Values of the elastic net's ``l1_ratio`` to choose from.
        relax: Whether to blend each fit with an unpenalized refit on the features that it uses.
        blend: With ``relax``, the fractions of the penalized fit to choose from. The default is
            0, 0.25, 0.5, 0.75 and 1.
        feature_names: One name for each column of X. A data frame has its own.
        loss: A loss from `jaxreg.losses`, its name, or a JAX function ``(y, y_pred, weights)``.
        penalty: ``"lasso"``, ``"ridge"``, ``None``, or an object from `jaxreg.penalties`.
        optimizer: ``"auto"``, another name, or an Optax transformation. See `Options`.
        learning_rate: ``"auto"``, a number or an Optax schedule.
        weights: One non-negative number for each row.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept, which is never penalized.
        degree: Fit all products of up to this many columns.
        tol: The largest certificate that counts as converged. The default is 1e-6.
        max_steps: The most optimizer steps for one λ. The default is 50,000.

    Returns:
        A `CrossValidation` with the held-out scores, the chosen λ and the refitted ``model``.

    Raises:
        ValueError: An argument has an invalid value or shape. The message names it.
        TypeError: An argument has an invalid type, or is traced by JAX: use `solve` for that.

    Warns:
        ConvergenceWarning: A fit did not converge. The result's ``converged`` marks it.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> jaxreg.cross_validate(X, y, lambdas=[1.0, 0.5], folds=[0, 1, 0, 1]).best_lambda
        0.5
    """
    options = Options(
        loss=loss,
        penalty=penalty,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weights=weights,
        standardize=standardize,
        intercept=intercept,
        degree=degree,
        tol=tol,
        max_steps=max_steps,
    )
    request = FitRequest.from_arguments(
        options,
        TargetGrids.from_lambdas(lambdas, options),
        validation=ValidationSettings.from_arguments(folds, groups, metric, rule, seed),
        l1_ratios=l1_ratios,
        relax=relax,
        blend=blend,
        feature_names=feature_names,
    )
    solution = solve_request(request, load_training_data(X, y, request))
    return build_cross_validation(solution, request)


def solve_request(request: FitRequest, data: FitData) -> PathSolution:
    """Solve ``request`` by the strategy that suits it, and warn if a fit did not converge."""
    request.check_column_count(data.training.X.shape[1])
    request.grids.check_target_count(data.target_count)
    solution = select_strategy(request, data).solve(request, data)
    if isinstance(data, StreamData):
        if data.should_reload_with_qr(solution):
            data = data.reload_with_qr(request)
            solution = select_strategy(request, data).solve(request, data)
        data.warn_if_scores_are_imprecise(solution)
    warn_if_not_converged(solution.diagnostics.gaps, solution.diagnostics.steps, request.config)
    return replace(solution, target_names=data.targets.names, origin=data.origin)
