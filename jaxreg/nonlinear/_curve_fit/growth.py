"""Fit exponential and logistic growth or decay, with no starting values.

Both are fitted as amplitude / (saturation + exp(−rate · (t − origin))); the exponential has
saturation 0. The origin is fixed inside the range of t, so calendar years lose no precision. The
capacity is amplitude / saturation, so an infinite capacity is an ordinary point, saturation = 0.
"""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._stats.intervals import compute_t_interval
from jaxreg._utils.parallel import limit_blas_threads
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.nonlinear._curve_fit.batching import BatchResult, describe_failures, fit_batch
from jaxreg.nonlinear._curve_fit.growth_results import (
    UNBOUNDED_CAPACITY_REASON,
    ExponentialGrowth,
    GrowthFit,
    LogisticGrowth,
)
from jaxreg.nonlinear._curve_fit.result import compute_covariance
from jaxreg.nonlinear._curve_fit.series import SeriesBatch

TOLERANCE = 1e-8
COARSE_TOLERANCE = 1e-3  # a relative offset at which RSS has about six correct digits
MAX_STEPS = 300
MAX_GRID_SEARCH_ROWS = 2_000
GRID_SEARCH_BLOCK_SERIES = 256
CAPACITY_TEST_ALPHA = 0.05
EXPONENTIAL_PARAMETER_COUNT = 2  # amplitude and rate
LOGISTIC_PARAMETER_COUNT = 3  # amplitude, rate and saturation
CURVE_PARAMETER_COUNT = 4  # those three, and the origin


def evaluate_growth_curve(params: Array, t: Array) -> Array:
    """Return the curve at ``t``. The exponent is capped, so that no derivative overflows."""
    amplitude, rate, saturation, origin = params
    return amplitude / (saturation + jnp.exp(jnp.minimum(-rate * (t - origin), 300)))


def _load_series(
    t: MatrixLike, y: TargetsLike, weights: TargetsLike | None, parameter_count: int
) -> SeriesBatch:
    series = SeriesBatch.from_arrays(t, y, weights, parameter_count)
    if series.has_many_columns:
        raise ValueError(f"t must be one column, but has {series.x.shape[1]}")
    distinct_count = len(np.unique(series.x))
    if distinct_count < parameter_count:
        raise ValueError(
            f"too few points: t has {distinct_count} distinct values, "
            f"and {parameter_count} are needed"
        )
    return replace(series, x=series.x.ravel())


def _make_shape_grid(t: np.ndarray, parameter_count: int) -> np.ndarray:
    """Return the rates, saturations and origins ``(3, G)`` to try on the sorted times ``t``."""
    span = t[-1] - t[0]
    min_spacing = np.diff(np.unique(t)).min()
    max_rate_per_span = np.clip(3 * span / min_spacing, 60, 1e4)
    if parameter_count == EXPONENTIAL_PARAMETER_COUNT:
        rates = np.geomspace(0.3, max_rate_per_span, 40) / span
        rates = np.concatenate([[0], rates, -rates])
        first_time, last_time = t[0], t[-1]
        origins = np.where(rates > 0, last_time, first_time)
        return np.array([rates, 0 * rates, origins])

    rates = np.geomspace(0.3, max_rate_per_span, 14) / span
    fractions = np.linspace(0, 1, 11)
    midpoints = np.union1d(t[0] + span * fractions, np.quantile(t, fractions[:-1] + 0.05))
    # With saturation 1, the origin is the midpoint. The last two have theirs outside the data.
    saturations = np.append(np.ones(len(midpoints)), [0.1, 0.1])
    origins = np.append(midpoints, t[[0, -1]])
    grid = np.broadcast_arrays(np.append(rates, -rates)[:, None], saturations, origins)
    return np.reshape(grid, (3, -1))


def _search_starts(series: SeriesBatch, parameter_count: int) -> np.ndarray:
    """Return the best grid point ``(T, 4)`` of each series. The amplitude has a closed form."""
    order = np.argsort(series.x)
    ranks = np.linspace(0, len(order) - 1, min(len(order), MAX_GRID_SEARCH_ROWS))
    rows = order[ranks.round().astype(int)]
    t, y, weights = series.x[rows], series.y[:, rows], series.weights[:, rows]
    grid = _make_shape_grid(t, parameter_count)
    rate, saturation, origin = grid[:, :, None]
    shapes = 1 / (saturation + np.exp(np.clip(rate * (origin - t), -100, 100)))
    starts = np.empty((len(y), CURVE_PARAMETER_COUNT))
    for offset in range(0, len(y), GRID_SEARCH_BLOCK_SERIES):
        block = slice(offset, offset + GRID_SEARCH_BLOCK_SERIES)
        dots = (weights[block] * y[block]) @ shapes.T
        amplitudes = dots / np.maximum(weights[block] @ (shapes**2).T, 1e-300)
        best_indices = np.argmax(amplitudes * dots, axis=1)
        best_amplitudes = amplitudes[np.arange(len(best_indices)), best_indices]
        starts[block] = np.column_stack([best_amplitudes, grid.T[best_indices]])
    return starts


def _fit_growth_curve(series: SeriesBatch, parameter_count: int, tol: float) -> BatchResult:
    """Fit the first ``parameter_count`` parameters, and append the others with variance 0."""
    with limit_blas_threads():
        params = _search_starts(series, parameter_count)
    result = fit_batch(evaluate_growth_curve, parameter_count, series, params, tol, MAX_STEPS)
    params[:, :parameter_count] = result.params
    covariance_root = np.zeros((len(params), CURVE_PARAMETER_COUNT, LOGISTIC_PARAMETER_COUNT))
    covariance_root[:, :parameter_count, :parameter_count] = result.covariance_root
    is_undetermined = np.zeros((len(params), LOGISTIC_PARAMETER_COUNT), bool)
    is_undetermined[:, :parameter_count] = result.is_undetermined
    return result._replace(
        params=params, covariance_root=covariance_root, is_undetermined=is_undetermined
    )


def _build_growth_fit[Fit: GrowthFit](
    result_class: type[Fit],
    series: SeriesBatch,
    result: BatchResult,
    estimates: dict[str, np.ndarray],
    gradients: Sequence[Sequence[np.ndarray | float]],
) -> Fit:
    """Report ``estimates``, with their covariance by the delta method.

    ``gradients`` has the derivatives of each estimate in the amplitude, rate and saturation.
    """
    names = tuple(estimates)
    values = np.column_stack(list(estimates.values()))
    jacobian = np.empty((len(names), LOGISTIC_PARAMETER_COUNT, len(values)))
    for row, gradient in enumerate(gradients):
        for column, derivative in enumerate(gradient):
            jacobian[row, column] = derivative
    jacobian = jacobian.transpose(2, 0, 1)
    depends_on_undetermined = ((jacobian != 0) & result.is_undetermined[:, None]).any(axis=2)
    is_undetermined = depends_on_undetermined | ~np.isfinite(values)
    sigma = np.sqrt(result.rss / series.count_residual_df(len(names)))
    covariance_root = result.covariance_root * sigma[:, None, None]
    estimate_root = jacobian @ covariance_root[:, :LOGISTIC_PARAMETER_COUNT]
    return result_class(
        names=names,
        labels=series.labels,
        _has_named_params=False,
        _series=series,
        _curve=evaluate_growth_curve,
        _curve_params=result.params,
        _covariance_root=covariance_root,
        _estimates=values,
        _covariance=compute_covariance(estimate_root, is_undetermined),
        _rss=result.rss,
        _gap=result.gap,
        _steps=result.steps,
        _failure_reasons=describe_failures(
            result._replace(is_undetermined=is_undetermined), names, TOLERANCE, MAX_STEPS
        ),
    )


def exponential_growth(
    t: MatrixLike, y: TargetsLike, weights: TargetsLike | None = None
) -> ExponentialGrowth:
    """Fit y = initial · exp(rate · (t − origin)), where the origin is the earliest t.

    It needs no start, and minimizes the squared error of y itself, not of its logarithm.

    Args:
        t: The times `(n,)`, as numbers in any unit.
        y: A vector `(n,)`, or a table `(n, T)` with a column for each series.
        weights: Precisions, one for each row or for each element of `y`. For errors in proportion
            to y, pass `1 / y**2`.

    Returns:
        The fitted curve, with its rate and doubling time.

    Raises:
        ValueError: If an argument is invalid, or there are fewer than 3 points or 2 distinct times.

    Examples:
        >>> from jaxreg.nonlinear import exponential_growth
        >>> round(exponential_growth([2000, 2010, 2020, 2030], [3, 6, 12, 24]).doubling_time, 6)
        10.0
    """
    series = _load_series(t, y, weights, EXPONENTIAL_PARAMETER_COUNT)
    result = _fit_growth_curve(series, EXPONENTIAL_PARAMETER_COUNT, TOLERANCE)
    amplitude, rate, _, origin = result.params.T
    time_offset = series.x.min() - origin
    with np.errstate(all="ignore"):
        growth_factor = np.exp(rate * time_offset)
        initial = amplitude * growth_factor
        fit = _build_growth_fit(
            ExponentialGrowth,
            series,
            result,
            estimates={"initial": initial, "rate": rate},
            gradients=[(growth_factor, initial * time_offset, 0), (0, 1, 0)],
        )
    fit._warn_if_not_converged()
    return fit


def _fit_logistic_and_exponential(series: SeriesBatch) -> tuple[BatchResult, BatchResult]:
    """Fit the logistic, and the exponential that is its limit as the capacity grows."""
    exponential = _fit_growth_curve(series, EXPONENTIAL_PARAMETER_COUNT, COARSE_TOLERANCE)
    logistic = _fit_growth_curve(series, LOGISTIC_PARAMETER_COUNT, TOLERANCE)
    _, _, saturation, _ = logistic.params.T
    is_clearly_logistic = (saturation > 0) & (exponential.rss > 2 * logistic.rss)
    if not is_clearly_logistic.all():
        # The exponential may be the result, and not only the null hypothesis, so refine it.
        exponential = _fit_growth_curve(series, EXPONENTIAL_PARAMETER_COUNT, TOLERANCE)
    return logistic, exponential


def logistic_growth(
    t: MatrixLike, y: TargetsLike, weights: TargetsLike | None = None
) -> LogisticGrowth:
    """Fit y = capacity / (1 + exp(−rate · (t − midpoint))) by least squares, with no start.

    Unless an F test rejects the exponential, which is the logistic of infinite capacity, there is
    a `ConvergenceWarning`, and `capacity_fixed` and `converged` are false. If the exponential fits
    better, the result is that curve, with an infinite `capacity` and `midpoint`.

    Args:
        t: The times `(n,)`, as numbers in any unit.
        y: A vector `(n,)`, or a table `(n, T)` with a column for each series.
        weights: Precisions, one for each row or for each element of `y`.

    Returns:
        The fitted curve, with its capacity, rate and midpoint.

    Raises:
        ValueError: If an argument is invalid, or there are fewer than 4 points or 3 distinct times.

    Examples:
        >>> from jaxreg.nonlinear import logistic_growth
        >>> logistic_growth([1990, 2000, 2010, 2020], [10, 25, 50, 75]).params.round(4).tolist()
        [100.0, 0.1099, 2010.0]
    """
    series = _load_series(t, y, weights, LOGISTIC_PARAMETER_COUNT)
    logistic, exponential = _fit_logistic_and_exponential(series)
    _, _, logistic_saturation, _ = logistic.params.T
    norm_reduction = np.sqrt(exponential.rss) - np.sqrt(logistic.rss)
    is_logistic = (logistic_saturation > 0) & (norm_reduction > 10 * logistic.rounding_error)

    def select_field(logistic_field: np.ndarray, exponential_field: np.ndarray) -> np.ndarray:
        return np.where(is_logistic, logistic_field.T, exponential_field.T).T

    result = jax.tree.map(select_field, logistic, exponential)

    # The F test has one numerator degree of freedom, so its critical value is the square of t's.
    df_resid = series.count_residual_df(LOGISTIC_PARAMETER_COUNT)
    sigma = np.sqrt(logistic.rss / df_resid)
    critical_norm = compute_t_interval(0.0, sigma, df_resid, CAPACITY_TEST_ALPHA)[:, 1]
    is_bounded = is_logistic & (exponential.rss - logistic.rss > critical_norm**2)

    amplitude, rate, saturation, origin = result.params.T
    with np.errstate(all="ignore"):
        log_saturation = np.log(saturation)
        capacity = np.where(is_logistic, amplitude / saturation, np.copysign(np.inf, amplitude))
        midpoint = np.where(is_logistic, origin - log_saturation / rate, np.copysign(np.inf, rate))
        fit = _build_growth_fit(
            LogisticGrowth,
            series,
            result,
            estimates={"capacity": capacity, "rate": rate, "midpoint": midpoint},
            gradients=[
                (1 / saturation, 0, -amplitude / saturation**2),
                (0, 1, 0),
                (0, log_saturation / rate**2, -1 / (saturation * rate)),
            ],
        )
    fit._failure_reasons[~is_bounded] = UNBOUNDED_CAPACITY_REASON
    fit._warn_if_not_converged()
    return fit
