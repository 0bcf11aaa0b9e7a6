"""The statistics of the rows that one fold holds out, and pseudo-observations that share them.

`FoldAccumulator` adds two things to `StatisticsAccumulator`: mean imputation that can be revised
after the rows are gone, and an optional QR form of the scatter.

In this module, ``imputed_indices`` are the columns that have missing values. The column after each
is its indicator, which is 1 where the value is missing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg._core.statistics import SufficientStatistics, merge_means
from jaxreg._data.accumulator import StatisticsAccumulator, omit_unit_weights
from jaxreg._linalg.qr import merge_r_factors
from jaxreg._tabular.encoder import compute_observed_means
from jaxreg._utils.arrays import safe_divide

STREAM_BLOCK_ELEMENTS = 2**21  # encoded and sorted by fold at a time
# A scatter matrix cannot distinguish a smaller fraction of a column's variance from 0.
CHOLESKY_RANK_TOLERANCE = 4 * np.finfo(float).eps


def get_block_row_count(column_count: int) -> int:
    """Return the rows to accumulate at a time: enough that merging costs less than multiplying."""
    return max(STREAM_BLOCK_ELEMENTS // column_count, 4 * column_count)


def pool_imputed_means(means: np.ndarray, observed_weights: np.ndarray) -> np.ndarray:
    """Average the observed ``means`` of k sets of rows. Both arguments have shape ``(k, p)``."""
    reference_indices = observed_weights.argmax(axis=0)
    reference = np.take_along_axis(means, reference_indices[None], 0)[0]
    weighted_deviations = observed_weights * (means - reference)
    return reference + safe_divide(weighted_deviations.sum(axis=0), observed_weights.sum(axis=0))


class FoldAccumulator(NamedTuple):
    """The statistics of some rows of ``[X, Y]``, with missing values imputed from those rows only.

    Attributes:
        statistics: Those of the imputed rows.
        is_factored: Whether ``statistics.scatter`` holds the R factor of the centered, weighted
            rows, which preserves twice as many digits as the scatter R'R.
        row_count: The number of rows.
        observed_means: The mean of the non-missing values of each column, which is also the value
            imputed for the missing ones.
    """

    statistics: SufficientStatistics
    is_factored: bool
    row_count: int
    observed_means: np.ndarray

    @classmethod
    def from_rows(
        cls,
        table: np.ndarray,
        weights: np.ndarray,
        imputed_indices: np.ndarray,
        *,
        is_factored: bool,
    ) -> FoldAccumulator:
        """Accumulate one block of rows. ``table`` is overwritten."""
        imputed_values = _impute_means(table, weights, imputed_indices)
        accumulator = StatisticsAccumulator(with_cross_products=not is_factored)
        accumulator.add_block(table, omit_unit_weights(weights))
        statistics = accumulator.get_statistics()
        if is_factored:
            table *= np.sqrt(weights)[:, None]  # `add_block` has centered it
            statistics = statistics._replace(scatter=merge_r_factors([table]))
        observed_means = statistics.mean
        observed_means[imputed_indices] = imputed_values
        return cls(statistics, is_factored, len(table), observed_means)

    @classmethod
    def merge_all(
        cls, parts: Sequence[FoldAccumulator], imputed_indices: np.ndarray
    ) -> FoldAccumulator:
        """Merge the rows of all ``parts``. The result is factored only if all of them are."""
        if len(parts) == 1:
            return parts[0]
        observed_means = pool_observed_means(parts, imputed_indices)
        reimputed = (part._reimpute(imputed_indices, observed_means) for part in parts)
        is_factored = all(part.is_factored for part in parts)
        if is_factored:
            statistics = _merge_factored_statistics([part.statistics for part in reimputed])
        else:
            accumulator = StatisticsAccumulator(with_cross_products=True)
            for part in reimputed:
                accumulator.add_statistics(part._get_unfactored_statistics())
            statistics = accumulator.get_statistics()
        row_count = sum(part.row_count for part in parts)
        return cls(statistics, is_factored, row_count, observed_means)

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each column."""
        scatter = self.statistics.scatter
        squares = (
            np.einsum("ij,ij->j", scatter, scatter) if self.is_factored else scatter.diagonal()
        )
        return np.sqrt(np.maximum(squares, 0) / self.statistics.weight_sum)

    def compute_observed_weight(self, imputed_indices: np.ndarray) -> np.ndarray:
        """Return, for each column, the total weight of the rows in which it is not missing."""
        statistics = self.statistics
        indicators = imputed_indices + 1
        observed_fractions = 1 - statistics.mean_high[indicators] - statistics.mean_low[indicators]
        observed_weights = np.full(len(statistics.mean_high), statistics.weight_sum)
        observed_weights[imputed_indices] *= np.maximum(observed_fractions, 0)
        return observed_weights

    def reindex_columns(self, source_indices: np.ndarray) -> FoldAccumulator:
        """Return the accumulator of the columns at ``source_indices``. -1 is a column of zeros."""

        def take_columns(array: np.ndarray) -> np.ndarray:
            return np.where(source_indices < 0, 0, array[..., source_indices])

        scatter = take_columns(self.statistics.scatter)
        if not self.is_factored:
            scatter = take_columns(scatter.T)
        statistics = self.statistics._replace(
            mean_high=take_columns(self.statistics.mean_high),
            mean_low=take_columns(self.statistics.mean_low),
            scatter=scatter,
        )
        return self._replace(
            statistics=statistics, observed_means=take_columns(self.observed_means)
        )

    def make_pseudo_observations(self, shift: np.ndarray) -> np.ndarray:
        """Return a few rows that, equally weighted, have these statistics less ``shift``."""
        statistics = self.statistics
        factor = self._compute_factor()
        width = len(statistics.mean_high)
        row_count = max(len(factor) + 1, min(self.row_count, width + 2))
        table = np.zeros((row_count, width))
        table[1 : len(factor) + 1] = factor / np.sqrt(statistics.weight_sum) * np.sqrt(row_count)
        if row_count > 1:
            # This Householder reflection maps the first row, which is 0, to the column means.
            # It centers the table and preserves its cross-products.
            reflector = np.full(row_count, row_count**-0.5)
            reflector[0] -= 1
            table -= np.outer(reflector, reflector @ table * (2 / (reflector @ reflector)))
        table += statistics.mean_high - shift + statistics.mean_low
        return table

    def _reimpute(self, imputed_indices: np.ndarray, means: np.ndarray) -> FoldAccumulator:
        """Impute ``means`` instead, which adds a multiple of its indicator to each column."""
        if not len(imputed_indices):
            return self
        changes = (means - self.observed_means)[imputed_indices]

        def add_indicators(array: np.ndarray) -> np.ndarray:
            array[..., imputed_indices] += changes * array[..., imputed_indices + 1]
            return array

        scatter = add_indicators(self.statistics.scatter.copy())
        if not self.is_factored:
            add_indicators(scatter.T)
        statistics = self.statistics._replace(
            mean_high=add_indicators(self.statistics.mean_high.copy()),
            mean_low=add_indicators(self.statistics.mean_low.copy()),
            scatter=scatter,
        )
        return self._replace(statistics=statistics, observed_means=means)

    def _get_unfactored_statistics(self) -> SufficientStatistics:
        if not self.is_factored:
            return self.statistics
        factor = self.statistics.scatter
        return self.statistics._replace(scatter=factor.T @ factor)

    def _compute_factor(self) -> np.ndarray:
        """Return a matrix R such that R'R is the scatter, by pivoted Cholesky if necessary."""
        from scipy.linalg import lapack

        if self.is_factored:
            return self.statistics.scatter
        norms = self.std * np.sqrt(self.statistics.weight_sum)
        inverse_norms = safe_divide(1, norms)
        correlation = self.statistics.scatter * inverse_norms * inverse_norms[:, None]
        factor, pivots, rank, _ = lapack.dpstrf(
            correlation.T, CHOLESKY_RANK_TOLERANCE, overwrite_a=True
        )
        return np.triu(factor[:rank])[:, np.argsort(pivots)] * norms


def pool_observed_means(
    accumulators: Sequence[FoldAccumulator], imputed_indices: np.ndarray
) -> np.ndarray:
    """Return the mean of the non-missing values of each column over all ``accumulators``."""
    means = [accumulator.observed_means for accumulator in accumulators]
    weights = [accumulator.compute_observed_weight(imputed_indices) for accumulator in accumulators]
    return pool_imputed_means(np.array(means), np.array(weights))


def _impute_means(
    table: np.ndarray, weights: np.ndarray, imputed_indices: np.ndarray
) -> np.ndarray:
    """Impute the observed mean of each column into ``table``, and return those means."""
    if not len(imputed_indices):
        return np.zeros(0)
    is_missing = table[:, imputed_indices + 1] == 1
    columns = np.where(is_missing, np.nan, table[:, imputed_indices])
    means = compute_observed_means(columns, weights)
    table[:, imputed_indices] = np.where(is_missing, means, columns)
    return means


def _merge_factored_statistics(parts: Sequence[SufficientStatistics]) -> SufficientStatistics:
    """Merge statistics whose ``scatter`` is an R factor, without forming any scatter matrix."""
    merged = merge_means(
        weights=np.array([part.weight_sum for part in parts]),
        mean_highs=np.array([part.mean_high for part in parts]),
        mean_lows=np.array([part.mean_low for part in parts]),
    )
    factor = merge_r_factors([*(part.scatter for part in parts), merged.deviations])
    return SufficientStatistics(merged.weight_sum, merged.mean_high, merged.mean_low, factor)
