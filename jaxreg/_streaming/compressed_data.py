"""A few weighted rows with the same sufficient statistics, in each fold, as a whole stream."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from jaxreg._data.targets import Targets
from jaxreg._data.training_data import TrainingData
from jaxreg._data.validation import MAX_INPUT_MAGNITUDE
from jaxreg._streaming.fold_accumulator import FoldAccumulator, pool_imputed_means
from jaxreg._streaming.statistics import StreamStatistics
from jaxreg._utils.parallel import limit_blas_threads, parallel_map
from jaxreg._utils.types import FeatureNames

MIN_THREADED_COLUMNS = 200


class ImputationState(NamedTuple):
    """Per-fold means and observed weights, for mean imputation from any set of folds."""

    indices: np.ndarray  # (g,) the imputed columns; the column after each marks its missing values
    values: np.ndarray  # (rows, g) those columns, with each fold imputed by its own means
    fold_means: np.ndarray  # (K, g)
    observed_weights: np.ndarray  # (K, g) the weight behind each mean
    current_means: np.ndarray  # (g,) the means that X is imputed with now


@dataclass(frozen=True, kw_only=True)
class CompressedData(TrainingData):
    """Pseudo-observations. Any fit by squared error on them is the fit on the stream.

    ``origin`` is subtracted from them. In so few rows, an offset such as that of a timestamp
    would cost precision.
    """

    targets: Targets
    fold_ids: np.ndarray  # (rows,) the fold that holds each row out
    fold_labels: list[Any]  # the label of each fold in the stream
    fold_row_counts: np.ndarray  # (K,) in the stream
    fold_stds: np.ndarray  # (K, p + T)
    origin: np.ndarray  # (p + T,)
    imputation: ImputationState
    distinct_row_count: int
    is_factored: bool  # whether the rows come from QR factors, and not from cross-products

    @classmethod
    def from_statistics(
        cls, statistics: StreamStatistics, names: FeatureNames, intercept: bool
    ) -> CompressedData:
        """Build the pseudo-observations of each fold."""
        labels = _sort_fold_labels(statistics)
        folds, imputed = [statistics.folds[label] for label in labels], statistics.imputed_indices
        fold_means = np.array([fold.observed_means for fold in folds])
        observed_weights = np.array([fold.compute_observed_weight(imputed) for fold in folds])
        origin = np.zeros(fold_means.shape[1])
        if intercept:
            means = np.where(observed_weights > 0, fold_means, statistics.compute_observed_means())
            origin = _select_median_by_magnitude(means)
            origin[imputed + 1] = 0
        with limit_blas_threads():
            tables = parallel_map(
                lambda fold: fold.make_pseudo_observations(origin),
                folds,
                use_threads=len(origin) > MIN_THREADED_COLUMNS,
            )
        column_count = len(origin) - len(statistics.targets)
        X = np.vstack([table[:, :column_count] for table in tables])
        Y = np.vstack([table[:, column_count:] for table in tables])
        row_counts = np.array([len(table) for table in tables])
        weight_sums = np.array([fold.statistics.weight_sum for fold in folds])
        weights = np.repeat(weight_sums / row_counts, row_counts)

        encoder = statistics.build_encoder()
        if encoder is not None:
            encoder = encoder if names is None else encoder.rename_columns(names)
            names = encoder.feature_names
        names = None if names is None else tuple(map(str, names))
        fold_stds = np.array([fold.std for fold in folds])
        _reject_underflow(folds, fold_stds, names, column_count)
        imputation = ImputationState(
            indices=imputed,
            values=X[:, imputed],
            fold_means=fold_means[:, imputed],
            observed_weights=observed_weights[:, imputed],
            current_means=np.zeros(0),
        )
        data = cls(
            X=X,
            y=Y[:, 0].copy(),
            weights=weights,
            names=names,
            encoder=encoder,
            targets=Targets(Y, statistics.targets if Y.shape[1] > 1 else None),
            fold_ids=np.repeat(np.arange(len(folds)), row_counts),
            fold_labels=labels,
            fold_row_counts=np.array([fold.row_count for fold in folds]),
            fold_stds=fold_stds,
            origin=origin,
            imputation=imputation,
            distinct_row_count=len(statistics.row_checksums),
            is_factored=all(fold.is_factored for fold in folds),
        )
        return data.refit_preprocessing(weights)

    def count_rows(self, weights: np.ndarray) -> int:
        return int(self.fold_row_counts[self._find_weighted_folds(weights)].sum())

    def count_distinct_rows(self) -> int:
        return min(self.distinct_row_count, self.X.shape[1] + 1)

    def has_precise_rows(self) -> bool:
        return self.is_factored

    def refit_preprocessing(self, weights: np.ndarray) -> CompressedData:
        state = self.imputation
        if not len(state.indices):
            return self
        has_weight = self._find_weighted_folds(weights)
        means = pool_imputed_means(state.fold_means[has_weight], state.observed_weights[has_weight])
        X = self.X.copy()
        missing_markers = X[:, state.indices + 1]
        X[:, state.indices] = (
            state.values + (means - state.fold_means)[self.fold_ids] * missing_markers
        )
        return replace(self, X=X, imputation=state._replace(current_means=means))

    def _find_weighted_folds(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.fold_ids, weights) > 0


def _select_median_by_magnitude(means: np.ndarray) -> np.ndarray:
    """Return each column's entry of median magnitude. An outlier can only move it toward zero."""
    median_rows = np.abs(means).argsort(axis=0)[[(len(means) - 1) // 2]]
    return np.take_along_axis(means, median_rows, axis=0)[0]


def _sort_fold_labels(statistics: StreamStatistics) -> list[Any]:
    if not statistics.folds:
        raise ValueError("weights are all zero, so there is nothing to fit")
    try:
        labels = sorted(statistics.labels)
    except TypeError as error:
        raise ValueError(f"folds has labels of mixed types: {error}") from error
    for fold, label in enumerate(labels):
        if label not in statistics.folds:
            raise ValueError(
                f"folds: fold {fold} has no held-out rows, or only rows of zero weight"
            )
    return labels


def _reject_underflow(
    folds: list[FoldAccumulator], fold_stds: np.ndarray, names: FeatureNames, column_count: int
) -> None:
    """Raise a ValueError for a column of tiny values. One chunk alone cannot show that."""
    min_magnitude = 1 / MAX_INPUT_MAGNITUDE
    means = [np.abs(fold.statistics.mean_high) + np.abs(fold.statistics.mean_low) for fold in folds]
    magnitudes = (means + fold_stds).max(axis=0)
    is_tiny = (magnitudes > 0) & (magnitudes < min_magnitude)
    if is_tiny[:column_count].any():
        index = int(is_tiny.argmax())
        location = f"column {index} ({names[index]!r})" if names else f"column {index}"
        raise ValueError(f"X has only values below {min_magnitude} in {location}: rescale it")
    if is_tiny.any():
        raise ValueError(f"y has only values below {min_magnitude}: rescale it")
    if 0 < sum(fold.statistics.weight_sum for fold in folds) < min_magnitude:
        raise ValueError(f"weights has only values below {min_magnitude}: rescale it")
