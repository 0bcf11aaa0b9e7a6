"""Score the folds of a stream by reading it again, for a metric such as the MAE."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxreg._data.sparse_utils import to_dense
from jaxreg._engine.fit_data import FoldFits
from jaxreg._results.path_segment import to_dense_coefficients
from jaxreg._streaming.chunks import Chunk
from jaxreg._streaming.compressed_data import CompressedData
from jaxreg._streaming.sources import ChunkSource
from jaxreg._streaming.statistics import TASK_BLOCK_ELEMENTS
from jaxreg._tabular.encoder import MapFunction, TableEncoder
from jaxreg._tabular.table import NumericTable
from jaxreg._utils.slices import iter_slices
from jaxreg.losses import Loss

MIN_BLOCK_ROWS = 64
SAME_ROWS_TOLERANCE = 1e-9  # on a fold's weight and mean y, between the two passes


class _FoldModels(NamedTuple):
    """The models to score on one fold's rows, once the origin is subtracted from those."""

    label: Any
    coefs: np.ndarray  # (L, p)
    intercepts: np.ndarray  # (L,)


class _FoldSums(NamedTuple):
    """Weighted sums over one fold's rows."""

    weight: float
    y: float
    losses: np.ndarray  # (L,)


@dataclass(frozen=True)
class SecondPassScorer:
    """A `SourceScorer`. Each call takes one pass over ``source``, for all folds together."""

    metric: Loss  # a mean over rows, with fixed parameters
    source: ChunkSource
    data: CompressedData

    def __call__(self, target_index: int, fold_fits: Sequence[FoldFits]) -> np.ndarray:
        encoder = self.data.encoder
        if encoder is not None and encoder.original_names:
            encoder = encoder.rename_columns(encoder.original_names)
        models = [self._build_models(fold, fits) for fold, fits in enumerate(fold_fits)]
        # This travels to Dask's workers, so it holds neither the source nor the compressed rows.
        sum_chunk = partial(
            _sum_chunk, self.metric, models, target_index, encoder, self.data.origin
        )
        sums = self.source.reduce(sum_chunk, _add_chunk_sums)
        scores = []
        for fold in range(len(models)):
            if sums is None or not self._has_same_rows(fold, target_index, sums[fold]):
                raise ValueError(
                    f"metric {self.metric.name!r} reads the chunks again, and fold {fold} then had "
                    "other rows: give the same rows in the same order each time, or use 'mse'"
                )
            scores.append(sums[fold].losses / sums[fold].weight)
        return np.array(scores)

    def _build_models(self, fold: int, fits: FoldFits) -> _FoldModels:
        fold_data, segments = fits
        assert isinstance(fold_data, CompressedData)
        start, stop = segments[0].start_index, segments[-1].lambda_slice.stop
        coefs = to_dense_coefficients(segments, stop, fold_data.X.shape[1])[start:]
        # The rows will be imputed with the means of all folds. The markers correct for that.
        imputed = fold_data.imputation.indices
        mean_change = fold_data.imputation.current_means - self.data.imputation.current_means
        coefs[:, imputed + 1] += coefs[:, imputed] * mean_change
        intercepts = np.concatenate([segment.intercepts for segment in segments])
        return _FoldModels(self.data.fold_labels[fold], coefs, intercepts)

    def _has_same_rows(self, fold: int, target_index: int, sums: _FoldSums) -> bool:
        """Whether the fold has the weight and the mean y that it had in the first pass."""
        is_held_out = self.data.fold_ids == fold
        weights, y = self.data.weights[is_held_out], self.data.targets.Y[is_held_out, target_index]
        weight_error = abs(sums.weight / weights.sum() - 1)
        mean_error = abs(sums.y / weights.sum() - np.average(y, weights=weights))
        max_mean_error = SAME_ROWS_TOLERANCE * np.abs(y).max()
        return bool(weight_error <= SAME_ROWS_TOLERANCE and mean_error <= max_mean_error)


def _sum_chunk(
    metric: Loss,
    models_by_fold: Sequence[_FoldModels],
    target_index: int,
    encoder: TableEncoder | None,
    origin: np.ndarray,
    chunk: Chunk,
    map_function: MapFunction,
) -> list[_FoldSums]:
    slopes = metric.bounded_slopes
    assert slopes is not None and slopes.bounds is not None
    bounds = slopes.bounds
    X_origin, y_origin = np.split(origin, [len(origin) - len(chunk.targets)])

    def sum_fold(models: _FoldModels) -> _FoldSums:
        rows = np.flatnonzero((chunk.labels == models.label) & (chunk.weights > 0))
        block_size = max(TASK_BLOCK_ELEMENTS // max(models.coefs.shape), MIN_BLOCK_ROWS)
        weight_sum, y_sum, losses = 0.0, 0.0, np.zeros(len(models.coefs))
        for span in iter_slices(len(rows), block_size):
            block = chunk[rows[span]]
            X = (
                block.X
                if encoder is None
                else encoder.encode(_align_column_types(block.X, encoder))
            )
            y = block.Y[:, target_index] - y_origin[target_index]
            with np.errstate(over="ignore", invalid="ignore"):  # a diverged fit is already flagged
                errors = y - models.coefs @ (to_dense(X) - X_origin).T
                errors -= models.intercepts[:, None]
                losses += slopes.compute_mean(errors, block.weights, bounds) * block.weights.sum()
            weight_sum += block.weights.sum()
            y_sum += block.weights @ y
        return _FoldSums(weight_sum, y_sum, losses)

    return list(map_function(sum_fold, models_by_fold))


def _align_column_types(table: NumericTable, encoder: TableEncoder) -> NumericTable:
    """Give a column whose values are all missing in this chunk the type that it had in others."""
    labels = dict(table.labels)
    for index in np.flatnonzero(np.array(table.kinds) != encoder.kinds):
        labels[table.names[index]] = [""]
        table.values[:, index] = 0 if encoder.kinds[index] == "category" else np.nan
    return replace(table, kinds=encoder.kinds, labels=labels)


def _add_chunk_sums(parts: Sequence[list[_FoldSums]]) -> list[_FoldSums]:
    return [
        _FoldSums(
            weight=sum(sums.weight for sums in fold_parts),
            y=sum(sums.y for sums in fold_parts),
            losses=np.sum([sums.losses for sums in fold_parts], axis=0),
        )
        for fold_parts in zip(*parts, strict=True)
    ]
