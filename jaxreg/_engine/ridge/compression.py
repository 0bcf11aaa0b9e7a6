"""Replace each partition of tall data by a few pseudo-observations, so folds need not reread it."""

from dataclasses import replace

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._data.folds import FoldPlan
from jaxreg._data.sparse_utils import to_dense
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.ridge.svd import RidgeSVD
from jaxreg._utils.parallel import limit_blas_threads, parallel_map

MIN_COMPRESSION_RATIO = 3
SHIFT_SAMPLE_ROWS = 7  # an odd number, so that the median is one of the values


def should_compress(data: TrainingData, folds: FoldPlan) -> bool:
    """Return whether all folds share the same features, and compression removes enough rows."""
    row_count, feature_count = data.X.shape
    compressed_row_count = (feature_count + 2) * folds.train.shape[1]
    return not data.differs_by_fold and row_count >= MIN_COMPRESSION_RATIO * compressed_row_count


def compress_partitions(
    data: TrainingData, Y: np.ndarray, folds: FoldPlan, config: SolverConfig
) -> tuple[TrainingData, np.ndarray, FoldPlan]:
    """Return the data, targets and folds with at most p + 2 rows for each partition.

    Each partition keeps its weight, its means, its products with X and each target's sum of
    squares, so every fold has the same squared errors as before. With an intercept, the rows are
    also shifted, so that a large offset loses no precision.
    """
    partitions = np.flatnonzero(np.bincount(folds.partition_ids, data.weights))
    active_rows = np.flatnonzero(data.weights)
    sample = active_rows[np.linspace(0, len(active_rows) - 1, SHIFT_SAMPLE_ROWS).astype(int)]
    x_shift = _compute_median(to_dense(data.X[sample])) * config.intercept
    Y = Y - _compute_median(Y[sample]) * config.intercept
    centering_config = replace(config, intercept=True)

    def compress_partition(partition: int) -> tuple[np.ndarray, np.ndarray, float]:
        weights = data.weights * (folds.partition_ids == partition)
        svd = RidgeSVD(replace(data, weights=weights), Y, centering_config, is_penalized=False)
        return *_make_pseudo_observations(svd, x_shift), svd.weight_sum

    with limit_blas_threads():
        compressed = parallel_map(compress_partition, partitions.tolist())
    x_blocks, y_blocks, weight_sums = zip(*compressed, strict=True)
    row_counts = np.array([len(block) for block in x_blocks])
    weights = np.repeat(weight_sums / row_counts, row_counts)
    compressed_Y = np.vstack(y_blocks)
    compressed_data = TrainingData(np.vstack(x_blocks), compressed_Y[:, 0], weights, None)
    compressed_folds = replace(folds, partition_ids=np.repeat(partitions, row_counts))
    return compressed_data, compressed_Y, compressed_folds


def _compute_median(sample: np.ndarray) -> np.ndarray:
    """Return the median of each column, which is a shift that no single outlier can move."""
    return np.sort(sample, axis=0)[len(sample) // 2].astype(float)


def _make_pseudo_observations(svd: RidgeSVD, x_shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rank + 2 equally weighted rows of X and Y with the moments that ``svd`` describes."""
    rank = len(svd.z)
    # Uncorrelated columns with mean 0 and mean square 1. The last carries the residuals.
    basis = np.linalg.qr(np.tri(rank + 2))[0][:, 1:] * np.sqrt(rank + 2)
    scale = np.sqrt(svd.standardization.mean_square[:-1])
    X = basis[:, :-1] @ svd.to_design_coefs(np.eye(rank)).T * scale
    X += (svd.design.mean_high - x_shift) + svd.design.mean_low
    residual_norms = np.linalg.norm(svd.project_onto_residual_space(svd.target), axis=0)
    return X, basis @ np.vstack([svd.z, residual_norms]) + svd.y_mean
