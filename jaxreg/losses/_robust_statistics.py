"""Weighted statistics that are insensitive to outliers, in NumPy or under a JAX trace."""

from jaxreg._utils.arrays import AnyArray, get_array_namespace

CUMULATIVE_WEIGHT_RELATIVE_TOLERANCE = 1e-12


def compute_weighted_quantile(values: AnyArray, weights: AnyArray, fraction: AnyArray) -> AnyArray:
    """Return the smallest value that has at least ``fraction`` of the weight at or below it."""
    order = get_array_namespace(values, weights).argsort(values)
    cumulative_weights = weights[order].cumsum()
    threshold = (1 - CUMULATIVE_WEIGHT_RELATIVE_TOLERANCE) * fraction * cumulative_weights[-1]
    return values[order[(cumulative_weights >= threshold).argmax()]]


def compute_robust_scale(values: AnyArray, weights: AnyArray) -> AnyArray:
    """Return the median absolute value or, if that is 0, the mean absolute value."""
    xp = get_array_namespace(values, weights)
    median = compute_weighted_quantile(xp.abs(values), weights, 0.5)
    return xp.where(median > 0, median, xp.abs(values) @ weights / weights.sum())
