"""Score the solutions of one fold on its held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.fold_statistics import CACHE_BLOCK_ELEMENTS, FoldStatistics
from jaxreg._data.sparse_utils import take_rows
from jaxreg._results.path_segment import PathSegment
from jaxreg._utils.slices import iter_slices
from jaxreg.losses import Loss, ResidualStatistics, compute_residual_statistics

EPSILON = np.finfo(float).eps
MAX_RELATIVE_SCORE_ERROR = 1e-9  # of a score from sufficient statistics, or the rows are read
MIN_LAMBDAS_PER_BLOCK = 10


def score_fold(
    metric: Loss,
    statistics: FoldStatistics,
    fold: int,
    segments: Sequence[PathSegment],
    held_out: bool = True,
) -> np.ndarray:
    """Return the score at each λ of ``segments``, on the ``held_out`` or the training rows."""
    folds = statistics.folds
    partition_counts = folds.test[fold] if held_out else folds.train[fold]
    with np.errstate(over="ignore", invalid="ignore"):  # a diverged fit is already flagged
        if _should_score_from_statistics(metric, statistics, partition_counts):
            scores = _score_from_statistics(metric, statistics, partition_counts, fold, segments)
            if scores is not None:
                return scores
        scores = _score_from_rows(metric, statistics, partition_counts, fold, segments)
    if np.isnan(scores).all() and all(np.isfinite(segment.gaps).all() for segment in segments):
        raise ValueError(f"metric is NaN at every λ in fold {fold}: is it defined for this y?")
    return scores


def score_residual_statistics(metric: Loss, residuals: ResidualStatistics, fold: int) -> np.ndarray:
    """Return the value of a ``metric`` that has a Gram form."""
    assert metric.gram_form is not None
    if metric.gram_form.is_relative and residuals.variance == 0:
        raise ValueError(
            f"metric {metric.name!r} needs y to vary among the held-out rows, "
            f"and in fold {fold} it does not: use 'mse' or fewer folds"
        )
    return metric.gram_form.value(residuals)


def _should_score_from_statistics(
    metric: Loss, statistics: FoldStatistics, partition_counts: np.ndarray
) -> bool:
    """Whether the cross-products exist, and cost less than the rows that they describe."""
    partitions = statistics.partitions
    if metric.gram_form is None or not statistics.has_cross_products or partitions is None:
        return False
    row_count, column_count = statistics.data.X.shape
    scored_weight = partition_counts @ partitions.weight_sum
    return row_count * scored_weight / partitions.weight_sum.sum() > column_count / 2


def _score_from_statistics(
    metric: Loss,
    statistics: FoldStatistics,
    partition_counts: np.ndarray,
    fold: int,
    segments: Sequence[PathSegment],
) -> np.ndarray | None:
    """Return the scores, or None if cancellation leaves them too imprecise."""
    scored = statistics.compute_union(partition_counts)
    compute_training = partial(statistics.compute_union, statistics.folds.train[fold])
    scores = []
    for segment in segments:
        residuals = _compute_residuals(scored, segment, compute_training)
        if residuals is None:
            return None
        scores.append(score_residual_statistics(metric, residuals, fold))
    return np.concatenate(scores)


def _compute_residuals(
    scored: SufficientStatistics,
    segment: PathSegment,
    compute_training: Callable[[], SufficientStatistics],
) -> ResidualStatistics | None:
    """Return the squared errors on the ``scored`` rows: residual variance plus squared bias."""
    coefs, magnitudes = segment.coefs, np.abs(segment.coefs)
    variance, mean = scored.variance, scored.mean_high + scored.mean_low
    quadratic = np.einsum("lj,lj->l", coefs @ scored.scatter[:-1, :-1], coefs)
    linear = coefs @ scored.scatter[-1, :-1]
    mse = (quadratic - 2 * linear) / scored.weight_sum + variance[-1]

    bias = mean[-1] - coefs @ mean[:-1] - segment.intercepts
    bias_error = 4 * EPSILON * (magnitudes @ np.abs(mean[:-1]) + abs(mean[-1]))
    if (bias_error**2 > MAX_RELATIVE_SCORE_ERROR**2 * mse).any():
        # Large offsets round the intercept. They cancel in a difference from the training means.
        training = compute_training()
        mean_difference = (
            scored.mean_high - training.mean_high + scored.mean_low - training.mean_low
        )
        precise_bias = mean_difference[-1] - coefs @ mean_difference[:-1]
        bias = np.where(np.abs(precise_bias - bias) <= bias_error, precise_bias, bias)
    mse += bias**2

    std = np.sqrt(variance)
    mse_error = EPSILON * (magnitudes @ std[:-1] + std[-1]) ** 2
    if not (mse_error <= MAX_RELATIVE_SCORE_ERROR * mse).all():
        return None
    return ResidualStatistics(mse, variance[-1], scored.weight_sum)


def _score_from_rows(
    metric: Loss,
    statistics: FoldStatistics,
    partition_counts: np.ndarray,
    fold: int,
    segments: Sequence[PathSegment],
) -> np.ndarray:
    data, row_weights = statistics.data, statistics.compute_row_weights(partition_counts)
    rows = np.flatnonzero(row_weights > 0)
    y, weights = data.y[rows], row_weights[rows]
    block_size = max(CACHE_BLOCK_ELEMENTS // len(rows), MIN_LAMBDAS_PER_BLOCK)
    scores = []
    for segment in segments:
        X = take_rows(data.X, rows, segment.columns)
        for block in iter_slices(len(segment.coefs), block_size):
            y_pred = segment.coefs[block] @ X.T + segment.intercepts[block, None]
            scores.append(score_predictions(metric, y, y_pred, weights, fold))
    return np.concatenate(scores)


def score_predictions(
    metric: Loss, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray, fold: int
) -> np.ndarray:
    """Return the score of each row of ``y_pred`` ``(L, n)``."""
    if metric.gram_form is not None:
        residuals = compute_residual_statistics(y, y_pred, weights)
        return score_residual_statistics(metric, residuals, fold)
    if (slopes := metric.bounded_slopes) is not None:
        return slopes.compute_mean(y - y_pred, weights, slopes.compute_bounds(y, weights))
    return np.array([float(metric(y, predictions, weights)) for predictions in y_pred])
