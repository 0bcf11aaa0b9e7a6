"""Held-out scores of ridge: from one factorization for each fold, or from the leverages."""

from dataclasses import replace
from functools import partial

import numpy as np

from jaxreg._data.fold_statistics import FoldStatistics
from jaxreg._data.folds import FoldPlan
from jaxreg._engine.ridge.compression import compress_partitions, should_compress
from jaxreg._engine.ridge.solver import RidgeSolver
from jaxreg._engine.ridge.svd import RidgeSVD
from jaxreg._engine.ridge.validation_errors import LeaveOneOut, compute_fold_errors
from jaxreg._engine.scoring import score_residual_statistics
from jaxreg._utils.parallel import get_worker_count, limit_blas_threads, parallel_map
from jaxreg._utils.slices import iter_slices
from jaxreg.losses import Loss, ResidualStatistics, wrap_loss_function

MIN_THREADED_FLOPS = 2**22  # in one fold; below it, threads mostly wait for each other


def compute_signed_error(y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    """Return the error of one row."""
    return y[0] - y_pred[0]


# As the metric of leave-one-out, this makes ``scores`` the errors, with no call for each row.
SIGNED_ERROR = wrap_loss_function(compute_signed_error)


def is_mean_error(metric: Loss) -> bool:
    """Whether ``metric`` is a function of the mean squared error, or is the mean absolute error."""
    if metric.gram_form is not None:
        return True
    slopes = metric.bounded_slopes
    return slopes is not None and not metric.is_smooth and slopes.bounds == (-1, 1)


def build_fold_solver(
    solver: RidgeSolver, folds: FoldPlan, fold: int, statistics: FoldStatistics | None = None
) -> RidgeSolver:
    """Return the solver of one training set, from the ``solver`` of all rows."""
    partition_counts = folds.train[fold]
    weights = solver.data.weights * partition_counts[folds.partition_ids]
    data = replace(solver.data.refit_preprocessing(weights), weights=weights)
    known = None if statistics is None else statistics.compute_union(partition_counts)
    return RidgeSolver(data, solver.Y, solver.config, known)


def score_folds(
    solver: RidgeSolver, folds: FoldPlan, metric: Loss, lambdas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores ``(K, T, L)``, and the gaps ``(K + 1, T, L)`` with all rows last."""
    source, source_folds = solver, folds
    if metric.gram_form is not None and lambdas.all() and should_compress(solver.data, folds):
        data, Y, source_folds = compress_partitions(solver.data, solver.Y, folds, solver.config)
        source = RidgeSolver(data, Y, solver.config)
    scores = np.empty((len(folds), solver.target_count, len(lambdas)))

    def solve_training_set(fold: int) -> np.ndarray:
        if fold == len(folds):
            return solver.compute_gaps(lambdas)
        fold_solver = build_fold_solver(source, source_folds, fold, statistics)
        weights = source.data.weights * source_folds.test[fold][source_folds.partition_ids]
        scores[fold] = _score_held_out(fold_solver, weights, metric, lambdas, fold)
        return fold_solver.compute_gaps(lambdas)

    with limit_blas_threads():
        statistics = None
        if not source.data.differs_by_fold:
            statistics = FoldStatistics(source.data, source_folds, with_cross_products=False)
        row_count, column_count = source.data.X.shape
        flops = min(row_count, column_count) * row_count * column_count * solver.target_count
        use_threads = flops > MIN_THREADED_FLOPS
        gaps = parallel_map(solve_training_set, range(len(folds) + 1), use_threads=use_threads)
    return scores, np.array(gaps)


def _score_held_out(
    solver: RidgeSolver, weights: np.ndarray, metric: Loss, lambdas: np.ndarray, fold: int
) -> np.ndarray:
    """Return the scores ``(T, L)`` on the rows with these ``weights``."""
    is_squared = metric.gram_form is not None

    def compute_errors(svd: RidgeSVD, alphas: np.ndarray) -> np.ndarray:
        return compute_fold_errors(svd, solver.Y, weights, alphas, is_squared)

    scores = solver.evaluate_at_lambdas(lambdas, compute_errors)
    if not is_squared:
        return scores
    weight_sum = weights.sum()
    Y, fractions = solver.Y[weights > 0], weights[weights > 0] / weight_sum
    Y -= Y[0].copy()  # a constant target then has a variance of exactly 0
    for target_index, variance in enumerate(fractions @ (Y - fractions @ Y) ** 2):
        residuals = ResidualStatistics(scores[target_index], variance, weight_sum)
        scores[target_index] = score_residual_statistics(metric, residuals, fold)
    return scores


def solve_leave_one_out(solver: RidgeSolver, svd: RidgeSVD, alphas: np.ndarray) -> LeaveOneOut:
    """Return the fits that leave out each row.

    λ multiplies a mean loss, so the alpha that it stands for depends on the weight that remains.
    """
    weights = solver.data.weights[svd.design.rows]
    remaining, heaviest = svd.weight_sum - weights, weights.argmax()
    remaining[heaviest] = np.delete(weights, heaviest).sum()  # subtracting it could cancel
    curvature_ratio = solver.compute_curvature(svd.weight_sum) / solver.compute_curvature(remaining)
    return LeaveOneOut(svd, alphas, remaining / svd.weight_sum * curvature_ratio)


def score_rows(solver: RidgeSolver, metric: Loss, lambdas: np.ndarray) -> np.ndarray:
    """Return the leave-one-out score ``(n, T, L)`` of each row that has weight."""
    return solver.evaluate_at_lambdas(lambdas, partial(_score_rows, solver, metric, True))


def average_row_scores(solver: RidgeSolver, metric: Loss, lambdas: np.ndarray) -> np.ndarray:
    """Return the mean and the mean square ``(2, T, L)`` of `score_rows`, without storing it."""
    return solver.evaluate_at_lambdas(lambdas, partial(_score_rows, solver, metric, False))


def _score_rows(
    solver: RidgeSolver, metric: Loss, keep_rows: bool, svd: RidgeSVD, alphas: np.ndarray
) -> np.ndarray:
    leave_one_out, active_rows = solve_leave_one_out(solver, svd, alphas), svd.design.rows
    fractions, shape = svd.design.sqrt_weights**2, (solver.target_count, len(alphas))
    table = np.empty((len(active_rows) if keep_rows else 0, *shape))

    def score_blocks(blocks: list[slice]) -> np.ndarray:
        moments = np.zeros((2, *shape))
        for rows in blocks:
            for targets, errors in leave_one_out(rows):
                scores = _score_errors(solver, metric, errors, active_rows[rows], targets)
                if keep_rows:
                    table[rows, targets] = scores
                    continue
                moments[0, targets] += np.tensordot(fractions[rows], scores, 1)
                with np.errstate(over="ignore"):
                    np.square(scores, out=scores)
                    moments[1, targets] += np.tensordot(fractions[rows], scores, 1)
        return moments

    blocks = list(iter_slices(len(active_rows), leave_one_out.shrinkage.block_row_count))
    thread_count = min(get_worker_count(), len(blocks))
    with limit_blas_threads():
        parts = parallel_map(score_blocks, [blocks[i::thread_count] for i in range(thread_count)])
    return table if keep_rows else np.sum(parts, axis=0)


def _score_errors(
    solver: RidgeSolver, metric: Loss, errors: np.ndarray, rows: np.ndarray, targets: slice
) -> np.ndarray:
    """Overwrite ``errors`` ``(rows, targets, L)`` with their scores."""
    if metric is SIGNED_ERROR:
        return errors
    if metric.gram_form is not None:
        return np.square(errors, out=errors)
    if is_mean_error(metric):
        return np.abs(errors, out=errors)
    Y, weights = solver.Y[rows, targets], solver.data.weights[rows]
    for (row, target_index, lambda_index), error in np.ndenumerate(errors):
        y = Y[row, [target_index]]
        errors[row, target_index, lambda_index] = metric(y, y - error, weights[[row]])
    return errors
