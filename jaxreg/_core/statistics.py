"""Weighted means and centered cross-products of a table, and how to merge them.

A table is X with the targets as its last columns. `compute_statistics` and
`compute_cross_products` run in NumPy or under a JAX trace. The rest is NumPy only.
"""

from typing import NamedTuple

import numpy as np

from jaxreg._utils.arrays import AnyArray, get_array_namespace


class SufficientStatistics(NamedTuple):
    """The moments of a set of rows or, with a leading axis on every field, of several sets.

    The mean is ``mean_high + mean_low``, where ``mean_high`` is one of the rows. The two-part form
    loses no precision to a large offset, and gives a constant column a scatter of exactly 0.
    """

    weight_sum: AnyArray
    mean_high: AnyArray  # (p + 1,)
    mean_low: AnyArray  # (p + 1,)
    scatter: AnyArray  # (p + 1, p + 1) centered sums of products, or only their diagonal (p + 1,)

    @property
    def has_cross_products(self) -> bool:
        """Whether ``scatter`` is the full matrix and not only its diagonal."""
        return self.scatter.ndim > self.mean_high.ndim

    @property
    def mean(self) -> AnyArray:
        """The weighted mean of each column, rounded to one float."""
        return self.mean_high + self.mean_low

    @property
    def variance(self) -> AnyArray:
        """The weighted 1/n variance of each column."""
        squares = self.scatter.diagonal(0, -2, -1) if self.has_cross_products else self.scatter
        return (squares.T / self.weight_sum).T

    def get_slice(self, index: int | slice) -> SufficientStatistics:
        """Return a view of the stacked sets at ``index``."""
        return SufficientStatistics(*[stacked[index] for stacked in self])


class MergedMeans(NamedTuple):
    """The mean of a union of k sets of rows. Several unions add a leading axis."""

    weight_sum: np.ndarray
    mean_high: np.ndarray  # (p + 1,)
    mean_low: np.ndarray  # (p + 1,)
    # (k, p + 1) the mean of each set minus that of the union, times the root of the set's weight.
    # The scatter of the union is that of the sets plus the cross-products of these rows.
    deviations: np.ndarray


def compute_statistics(
    table: AnyArray,
    weights: AnyArray | None,
    with_cross_products: bool = True,
    out: np.ndarray | None = None,
) -> SufficientStatistics:
    """Compute the statistics of one dense block of rows.

    Args:
        table: Shape ``(n, p + 1)``. A NumPy array is centered in place and, with cross-products,
            also multiplied by the square roots of ``weights``.
        weights: Shape ``(n,)``, or ``None`` for ones.
        with_cross_products: Whether to compute the full scatter matrix and not only its diagonal.
        out: A NumPy array to store the scatter in.
    """
    xp = get_array_namespace(table)
    row_weights = xp.ones(len(table), table.dtype) if weights is None else weights
    weight_sum = row_weights.sum()
    mean_high = table[row_weights.argmax()].copy()  # a row of low weight may be far from the mean
    table -= mean_high
    mean_low = row_weights @ table / weight_sum
    table -= mean_low
    scatter = compute_cross_products(table, weights, with_cross_products, out)
    return SufficientStatistics(weight_sum, mean_high, mean_low, scatter)


def compute_cross_products(
    table: AnyArray,
    weights: AnyArray | None,
    with_cross_products: bool,
    out: np.ndarray | None = None,
) -> AnyArray:
    """Compute the uncentered scatter of ``table``. The arguments are as in `compute_statistics`."""
    xp = get_array_namespace(table)
    if not with_cross_products:
        if weights is None:
            return xp.einsum("ij,ij->j", table, table, out=out)
        return xp.einsum("i,ij,ij->j", weights, table, table, out=out)
    if weights is not None:
        table *= xp.sqrt(weights)[:, None]
    return table.T @ table if out is None else np.matmul(table.T, table, out=out)


def merge_means(weights: np.ndarray, mean_highs: np.ndarray, mean_lows: np.ndarray) -> MergedMeans:
    """Merge k two-part means ``(k, p + 1)``. ``weights`` is ``(k,)``, or has one row per union."""
    weight_sum = weights.sum(axis=-1)
    reference_index = weights.argmax(axis=-1)
    mean_high = mean_highs[reference_index]
    reference_low = mean_lows[reference_index]
    deviations = mean_highs - mean_high[..., None, :]
    deviations += mean_lows
    deviations -= reference_low[..., None, :]
    correction = (weights / weight_sum[..., None])[..., None, :] @ deviations
    deviations -= correction
    deviations *= np.sqrt(weights)[..., None]
    return MergedMeans(weight_sum, mean_high, reference_low + correction[..., 0, :], deviations)


def merge_statistics(parts: SufficientStatistics, counts: np.ndarray) -> SufficientStatistics:
    """Compute the statistics of the union that contains each of ``parts`` ``counts`` times.

    ``counts`` may have one row for each of several unions, and ``parts`` is then read only once.
    A union is always a sum. If a part were subtracted from a total, one huge held-out value would
    destroy the precision of the remaining rows.
    """
    merged = merge_means(counts * parts.weight_sum, parts.mean_high, parts.mean_low)
    deviations = merged.deviations
    scatter = counts.astype(float) @ parts.scatter.reshape(len(parts.weight_sum), -1)
    if parts.has_cross_products:
        scatter = scatter.reshape(*merged.weight_sum.shape, *parts.scatter.shape[1:])
        for union_index in np.ndindex(merged.weight_sum.shape):
            scatter[union_index] += deviations[union_index].T @ deviations[union_index]
    else:
        scatter += np.einsum("...ij,...ij->...j", deviations, deviations)
    return SufficientStatistics(merged.weight_sum, merged.mean_high, merged.mean_low, scatter)
