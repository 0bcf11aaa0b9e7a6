"""Score least squares on many training sets, from one R factor for each partition of the rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxreg._data.fold_statistics import CACHE_BLOCK_ELEMENTS, FoldStatistics
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.scoring import score_fold, score_residual_statistics
from jaxreg._linalg import qr
from jaxreg._linalg.r_factor import fit_min_norm_model, fit_nested_models
from jaxreg._results.path_segment import PathSegment
from jaxreg._stats.curve_results import FoldScores
from jaxreg._utils.parallel import limit_blas_threads, parallel_map
from jaxreg.losses import Loss, compute_residual_statistics

# Polynomial features that are centered on all rows can serve a fold only if they are independent
# by this multiple of their rounding error. Otherwise the fit depends on the center.
POLYNOMIAL_RANK_SAFETY_FACTOR = 1e6
SHIFT_SAMPLE_ROWS = 15
MIN_ROWS_PER_FACTORIZED_PARTITION = 100


class _FoldFit(NamedTuple):
    """The L models of one training set."""

    data: TrainingData  # with the features that the coefficients refer to
    coefs: np.ndarray  # (L, p)
    intercepts: np.ndarray  # (L,)


def score_least_squares(
    data: TrainingData,
    folds: FoldPlan,
    feature_counts: list[int],
    metric: Loss,
    *,
    intercept: bool,
    nested_fold_count: int = 1,
) -> FoldScores:
    """Fit and score L nested models on each fold.

    Args:
        data: The training data.
        folds: The training and held-out sets.
        feature_counts: The number of leading features in each of the L models.
        metric: The score of one model on one set of rows.
        intercept: Whether to fit an intercept.
        nested_fold_count: The folds come in groups of this size. Within a group, the held-out set
            is the same and each training set contains the previous one, so one R factor is updated.
    """
    use_threads = data.X.size > CACHE_BLOCK_ELEMENTS
    groups = [
        range(start, start + nested_fold_count) for start in range(0, len(folds), nested_fold_count)
    ]
    with limit_blas_threads():
        scorer = _LeastSquaresScorer(data, folds, feature_counts, metric, intercept=intercept)
        group_scores = parallel_map(scorer.score_nested_folds, groups, use_threads)
    train = np.concatenate([train for train, _ in group_scores])
    held_out = np.concatenate([held_out for _, held_out in group_scores])
    return FoldScores(train=train, held_out=held_out, converged=np.isfinite(train))


def _estimate_shift(data: TrainingData, *, intercept: bool) -> np.ndarray:
    """Return a shift of ``[X, y]`` for all folds: a sample median, which is robust to outliers."""
    if not intercept:
        return np.zeros(data.X.shape[1] + 1)
    active_rows = np.flatnonzero(data.weights)
    sample = active_rows[np.linspace(0, len(active_rows) - 1, SHIFT_SAMPLE_ROWS).astype(int)]
    return np.median(np.column_stack([data.X[sample], data.y[sample]]), axis=0)


class _LeastSquaresScorer:
    """The read-only state that the threads of `score_least_squares` share."""

    def __init__(
        self,
        data: TrainingData,
        folds: FoldPlan,
        feature_counts: list[int],
        metric: Loss,
        *,
        intercept: bool,
    ) -> None:
        self._data = data
        self._folds = folds
        self._training_folds = replace(folds, test=folds.train[:-1])  # scores the training rows
        self._column_counts = [int(intercept) + count for count in feature_counts]
        self._metric = metric
        self._intercept = intercept
        self._shift = _estimate_shift(data, intercept=intercept)
        self._partition_factors = self._factorize_partitions()

    def score_nested_folds(self, group: range) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and held-out scores ``(len(group), L)`` of one group of folds."""
        train_scores = np.empty((len(group), len(self._column_counts)))
        held_out_scores = np.empty_like(train_scores)
        partition_counts = self._folds.train[group.start : group.stop].astype(float)
        r_factor = np.empty((0, int(self._intercept) + len(self._shift)))
        fits_on_shared_data = {}
        for index, added_counts in enumerate(np.diff(partition_counts, axis=0, prepend=0)):
            r_factor = self._add_partitions(r_factor, added_counts)
            fit, train_scores[index] = self._fit_fold(group[index], r_factor)
            if fit.data is self._data:
                fits_on_shared_data[index] = fit
            else:
                held_out_scores[index] = self._score_rows(self._folds, group.start, [fit])
        if fits_on_shared_data:  # they have the same held-out set, so one pass scores them all
            fits = list(fits_on_shared_data.values())
            scores = self._score_rows(self._folds, group.start, fits)
            held_out_scores[list(fits_on_shared_data)] = scores.reshape(len(fits), -1)
        return train_scores, held_out_scores

    def _factorize_partitions(self) -> list[np.ndarray] | None:
        """Return the R factor of each partition, if merging those is faster than reading rows."""
        data = self._data
        row_count, feature_count = data.X.shape
        partition_count = self._folds.train.shape[1]
        min_row_count = partition_count * max(2 * feature_count, MIN_ROWS_PER_FACTORIZED_PARTITION)
        if data.X.size <= CACHE_BLOCK_ELEMENTS or row_count < min_row_count:
            return None

        def factorize_partition(partition: int) -> np.ndarray:
            weights = data.weights * (self._folds.partition_ids == partition)
            return qr.compute_r_factor(data, weights, self._shift, self._intercept)

        return parallel_map(factorize_partition, range(partition_count))

    def _add_partitions(self, r_factor: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Update ``r_factor`` with the rows of each partition, repeated ``counts`` times."""
        if self._partition_factors is None:
            weights = self._data.weights * counts[self._folds.partition_ids]
            return qr.compute_r_factor(self._data, weights, self._shift, self._intercept, r_factor)
        added_factors = [
            self._partition_factors[partition] * counts[partition] ** 0.5
            for partition in np.flatnonzero(counts)
        ]
        return qr.merge_r_factors([r_factor, *added_factors])

    def _fit_fold(self, fold: int, r_factor: np.ndarray) -> tuple[_FoldFit, np.ndarray]:
        """Return the models of the training set with this R factor, and their training scores."""
        data = self._data
        shift = self._shift
        weights = data.weights * self._folds.train[fold][self._folds.partition_ids]
        row_count = int(np.count_nonzero(weights))
        is_polynomial = data.polynomial is not None
        safety_factor = POLYNOMIAL_RANK_SAFETY_FACTOR if is_polynomial else 1
        params, is_full_rank = fit_nested_models(
            r_factor, self._column_counts, row_count, safety_factor
        )
        # Imputed values depend on the training set. So does a minimum-norm polynomial, through the
        # center of its features.
        if data.has_imputed_values or (is_polynomial and not is_full_rank.all()):
            data = data.refit_preprocessing(weights)
            shift = qr.compute_shift(data, weights, self._intercept)
            r_factor = qr.compute_r_factor(data, weights, shift, self._intercept)
            params, is_full_rank = fit_nested_models(r_factor, self._column_counts, row_count)
        for model in np.flatnonzero(~is_full_rank):
            params[model] = fit_min_norm_model(
                r_factor, self._column_counts[model], row_count, intercept=self._intercept
            )

        coefs = params[:, int(self._intercept) :]
        shifted_intercepts = params[:, 0] if self._intercept else 0
        fit = _FoldFit(data, coefs, intercepts=shifted_intercepts + shift[-1] - coefs @ shift[:-1])
        if self._metric.gram_form is None:
            return fit, self._score_rows(self._training_folds, fold, [fit])
        # The orthogonal factor preserves norms, so the R factor gives the residual sum of squares.
        rss = ((params @ r_factor[:, :-1].T - r_factor[:, -1]) ** 2).sum(axis=1)
        statistics = compute_residual_statistics(data.y, 0, weights)
        statistics = statistics._replace(mse=rss / weights.sum())
        return fit, score_residual_statistics(self._metric, statistics, fold)

    def _score_rows(self, folds: FoldPlan, fold: int, fits: list[_FoldFit]) -> np.ndarray:
        """Score all models of ``fits``, which have the same data, on ``folds.test[fold]``."""
        statistics = FoldStatistics(
            fits[0].data, folds, with_cross_products=False, precompute_partitions=False
        )
        intercepts = np.concatenate([fit.intercepts for fit in fits])
        segment = PathSegment(
            start_index=0,
            columns=slice(None),
            coefs=np.concatenate([fit.coefs for fit in fits]),
            intercepts=intercepts,
            gaps=np.zeros(len(intercepts)),
            steps=np.zeros(len(intercepts)),
        )
        return score_fold(self._metric, statistics, fold, [segment])
