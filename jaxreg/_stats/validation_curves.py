"""Training and held-out scores against the degree, λ or the number of training rows."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._core.config import Options, SolverConfig
from jaxreg._data.fold_statistics import CACHE_BLOCK_ELEMENTS
from jaxreg._data.folds import FoldPlan, make_folds
from jaxreg._data.training_data import TrainingData, read_training_data
from jaxreg._engine.diagnostics import warn_if_not_converged
from jaxreg._engine.grid_argument import parse_lambda_grid
from jaxreg._engine.grid_solver import build_fold_problems, solve_grid
from jaxreg._engine.score_curve import Scorer
from jaxreg._engine.scoring import score_fold
from jaxreg._stats.curve_results import ErrorCurve, FoldScores, build_error_curve
from jaxreg._stats.least_squares_scores import score_least_squares
from jaxreg._stats.nested_folds import make_nested_folds
from jaxreg._stats.parameter_grid import ParameterGrid, can_solve_by_qr, resolve_single_lambda
from jaxreg._utils.parallel import limit_blas_threads, parallel_map
from jaxreg._utils.types import FoldsLike, MatrixLike
from jaxreg.losses import Loss, LossLike
from jaxreg.optim._registry import LearningRateLike, OptimizerLike
from jaxreg.penalties import PenaltyLike

DEFAULT_LAMBDA_COUNT = 100


def complexity_curve(
    X: MatrixLike,
    y: ArrayLike,
    degrees: int | Iterable[int] | None = None,
    lambdas: ArrayLike | None = None,
    *,
    lam: float | None = None,
    folds: FoldsLike = 10,
    groups: ArrayLike | None = None,
    metric: LossLike = "mse",
    seed: int | None = 0,
    loss: LossLike = "squared",
    penalty: PenaltyLike = "auto",
    optimizer: OptimizerLike = "auto",
    learning_rate: LearningRateLike = "auto",
    weights: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    degree: int = 1,
    tol: float | None = None,
    max_steps: int | None = None,
) -> ErrorCurve:
    """Score the training and held-out rows of each fold, at each degree or at each λ.

    Args:
        X: An ``(n, p)`` array, a data frame, or a vector for one column.
        y: The ``(n,)`` targets.
        degrees: A list of polynomial degrees, or the highest of 1, 2, and so on.
        lambdas: Instead of ``degrees``: an array of λ, or a count. The default is 100.
        lam: The λ of all fits, if ``degrees`` is given.
        folds: A number of folds, ``"loo"``, one label for each row, a scikit-learn splitter, or
            pairs of training and test indices, as in `cross_validate`.
        groups: One label for each row. No fold splits a group.
        metric: The name of a metric, or a function ``(y, y_pred, weights)`` to minimize.
        seed: The seed of the fold assignment.
        loss: A loss, its name, or a function. `Options` describes this and the following options.
        penalty: A penalty, its name, or None. ``"auto"`` means None if ``degrees`` is given
            without ``lam``, and otherwise ``"lasso"``.
        optimizer: An optimizer, or its name.
        learning_rate: ``"auto"``, a number or a schedule.
        weights: One non-negative weight for each row.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept.
        degree: Fit all products of up to this many columns. It must be 1 if ``degrees`` is given.
        tol: The convergence tolerance. The default is 1e-6.
        max_steps: The maximum number of optimizer steps for one fit. The default is 50,000.

    Returns:
        An `ErrorCurve` against ``"degree"`` or ``"lambda"``.

    Raises:
        ValueError: If an argument is invalid, or if both ``degrees`` and ``lambdas`` are given.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.noisy_sine()
        >>> jaxreg.complexity_curve(X, y, degrees=[1, 3, 12]).best
        3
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
    grid = ParameterGrid.from_arguments(degrees, lambdas, lam, options, DEFAULT_LAMBDA_COUNT)
    data = read_training_data(X, y, None, grid.options)
    scorer = Scorer.from_arguments(metric, folds, groups)
    fold_plan = make_folds(folds, groups, seed, data)
    if grid.degrees is None:
        values, scores = _score_lambda_grid(
            data, fold_plan, grid.lambdas, grid.options, scorer.fold_metric
        )
    else:
        values = grid.degrees
        scores = _score_degrees(data, fold_plan, grid, scorer.fold_metric)
    return build_error_curve(grid.against, values, scores, scorer, fold_plan, data)


def learning_curve(
    X: MatrixLike,
    y: ArrayLike,
    lam: float | None = None,
    sizes: ArrayLike = 10,
    *,
    folds: FoldsLike = 10,
    groups: ArrayLike | None = None,
    metric: LossLike = "mse",
    seed: int | None = 0,
    loss: LossLike = "squared",
    penalty: PenaltyLike = "auto",
    optimizer: OptimizerLike = "auto",
    learning_rate: LearningRateLike = "auto",
    weights: ArrayLike | None = None,
    standardize: bool = True,
    intercept: bool = True,
    degree: int = 1,
    tol: float | None = None,
    max_steps: int | None = None,
) -> ErrorCurve:
    """Score one model on the training and held-out rows, at increasing training set sizes.

    The training rows are drawn at random from those of each fold, and each training set contains
    the previous one.

    Args:
        X: An ``(n, p)`` array, a data frame, or a vector for one column.
        y: The ``(n,)`` targets.
        lam: The λ of the model.
        sizes: A count of evenly spaced sizes, a list of row counts, or a list of fractions of the
            smallest training fold.
        folds: A number of folds, ``"loo"``, one label for each row, a scikit-learn splitter, or
            pairs of training and test indices, as in `cross_validate`.
        groups: One label for each row. No fold splits a group.
        metric: The name of a metric, or a function ``(y, y_pred, weights)`` to minimize.
        seed: The seed of the fold assignment and of the row sampling.
        loss: A loss, its name, or a function. `Options` describes this and the following options.
        penalty: A penalty, its name, or None. ``"auto"`` means ``"lasso"`` if ``lam`` is given,
            and otherwise None.
        optimizer: An optimizer, or its name.
        learning_rate: ``"auto"``, a number or a schedule.
        weights: One non-negative weight for each row.
        standardize: Whether the penalty acts on standardized coefficients.
        intercept: Whether to fit an intercept.
        degree: Fit all products of up to this many columns.
        tol: The convergence tolerance. The default is 1e-6.
        max_steps: The maximum number of optimizer steps for one fit. The default is 50,000.

    Returns:
        An `ErrorCurve` against ``"rows"``.

    Raises:
        ValueError: If an argument is invalid, or if a size exceeds the smallest training fold.

    Examples:
        >>> import jaxreg
        >>> X, y = jaxreg.datasets.noisy_sine()
        >>> jaxreg.learning_curve(X, y, sizes=3, degree=3).values.tolist()
        [9, 18, 27]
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
    lambdas, options = resolve_single_lambda(lam, options)
    data = read_training_data(X, y, None, options)
    scorer = Scorer.from_arguments(metric, folds, groups)
    fold_plan = make_folds(folds, groups, seed, data)
    feature_count = data.X.shape[1]
    config = SolverConfig.from_options(options, feature_count, float)
    row_counts, nested_folds = make_nested_folds(fold_plan, data.weights, sizes, seed)
    if can_solve_by_qr(config, lambdas):
        scores = score_least_squares(
            data,
            nested_folds,
            [feature_count],
            scorer.fold_metric,
            intercept=config.intercept,
            nested_fold_count=len(row_counts),
        )
    else:
        _, scores = _score_lambda_grid(data, nested_folds, lambdas, options, scorer.fold_metric)
    scores = FoldScores(*(array.reshape(len(fold_plan), -1) for array in scores))
    return build_error_curve("rows", row_counts, scores, scorer, fold_plan, data)


def _score_degrees(
    data: TrainingData, folds: FoldPlan, grid: ParameterGrid, metric: Loss
) -> FoldScores:
    """Score each degree of ``grid``. ``data`` has the polynomial features of the highest."""
    assert grid.degrees is not None
    config = SolverConfig.from_options(grid.options, data.X.shape[1], float)
    original_data = data.source or data
    if can_solve_by_qr(config, grid.lambdas):
        feature_counts = grid.count_features_per_model(original_data.X.shape[1])
        return score_least_squares(data, folds, feature_counts, metric, intercept=config.intercept)

    scores_by_degree = []
    for degree in grid.degrees:
        expanded_data = original_data.expand_polynomial(degree, config.intercept)
        _, scores = _score_lambda_grid(expanded_data, folds, grid.lambdas, grid.options, metric)
        scores_by_degree.append(scores)
    return FoldScores(*(np.hstack(arrays) for arrays in zip(*scores_by_degree, strict=True)))


def _score_lambda_grid(
    data: TrainingData, folds: FoldPlan, lambdas: ArrayLike, options: Options, metric: Loss
) -> tuple[np.ndarray, FoldScores]:
    """Solve as `cross_validate` does, and also score the training rows. Return the λ and scores."""
    grid = parse_lambda_grid(lambdas, options)
    problems = build_fold_problems(data, folds, SolverConfig.from_options(options, data.X.shape[1]))
    fits = solve_grid(problems, grid, metric)

    def score_training_rows(fold: int) -> np.ndarray:
        statistics = problems.get_scoring_statistics(fold)
        return score_fold(metric, statistics, fold, fits.segments[fold], held_out=False)

    use_threads = data.X.size > CACHE_BLOCK_ELEMENTS
    with limit_blas_threads():
        train_scores = np.array(parallel_map(score_training_rows, range(len(folds)), use_threads))
    # The last problem is the refit on all rows, which a curve does not use.
    is_unconverged = warn_if_not_converged(fits.gaps[:-1], fits.steps[:-1], problems.config)
    scores = FoldScores(
        train=train_scores[:, fits.order], held_out=fits.scores, converged=~is_unconverged
    )
    return fits.lambdas, scores
