"""Fit any JAX function by least squares."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.validation import to_numeric_array
from jaxreg._utils.arguments import check_integer, check_positive
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.nonlinear._curve_fit.batching import (
    BatchResult,
    clear_compiled_fits,
    describe_failures,
    evaluate_curve,
    fit_batch,
)
from jaxreg.nonlinear._curve_fit.result import CurveFit, compute_covariance
from jaxreg.nonlinear._curve_fit.series import SeriesBatch
from jaxreg.nonlinear._curve_fit.user_curve import CurveFunction, UserCurve, VerifiedCurve

MAX_PARAMETERS = 500

type StartLike = ArrayLike | Mapping[str, ArrayLike]


def _check_start(start: StartLike) -> np.ndarray:
    """Return the values of ``start`` with shape ``(k,)`` or ``(starts, k)``."""
    if isinstance(start, Mapping):
        shapes = {np.shape(value) for value in start.values()} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(
                "each entry of start must be one number, or one for each start, "
                f"but they have shapes {sorted(shapes)}"
            )
        start = np.transpose(np.broadcast_arrays(*start.values()))
    values = np.array(to_numeric_array("start", start), float, ndmin=1)
    if values.ndim > 2 or not values.size:
        raise ValueError(f"start must have shape (k,) or (starts, k), not {values.shape}")
    if values.shape[-1] > MAX_PARAMETERS:
        raise ValueError(f"start has {values.shape[-1]} parameters; the limit is {MAX_PARAMETERS}")
    nonfinite_values = values[~np.isfinite(values)]
    if len(nonfinite_values):
        raise ValueError(f"start must be finite, but has {nonfinite_values[0]}")
    return values


def _is_compiled_curve_stale(curve: UserCurve, series: SeriesBatch, result: BatchResult) -> bool:
    """Return whether ``curve`` has changed since it was compiled, as when it reads a global."""
    index = int(np.argmin(result.rss))
    best_series = series.select_for_fit(index)
    y_pred = evaluate_curve(curve, result.params[index][None], series.x)
    with np.errstate(all="ignore"):
        residuals = np.sqrt(best_series.weights) * (y_pred - best_series.y)
        residual_norm = np.linalg.norm(np.where(best_series.weights, residuals, 0))
        if not np.isfinite(result.rss[index]):
            return bool(np.isfinite(residual_norm))
        tolerance = 1e-9 * residual_norm + 1e3 * result.rounding_error[index]
        is_consistent = abs(residual_norm - np.sqrt(result.rss[index])) <= tolerance
    return not is_consistent


def _raise_nonfinite_start(curve: UserCurve, start: np.ndarray, x: np.ndarray) -> NoReturn:
    y_pred = evaluate_curve(curve, start[None], x)[0]
    is_finite = np.isfinite(y_pred)
    if is_finite.all():
        raise ValueError("the squares of f or of its derivative overflow or are NaN at the start")
    row = is_finite.argmin()
    value = "NaN" if np.isnan(y_pred[row]) else y_pred[row]
    raise ValueError(
        f"f is {value} at the start, where x is {x[row]}: choose a start at which it is finite"
    )


def _build_curve_fit(
    curve: UserCurve,
    series: SeriesBatch,
    result: BatchResult,
    labels: tuple[str, ...] | None,
    tol: float,
    max_steps: int,
) -> CurveFit:
    parameter_count = result.params.shape[1]
    if curve.keys:
        names = tuple(map(str, curve.keys))
    else:
        names = tuple(f"params[{index}]" for index in range(parameter_count))
    is_finite = np.isfinite(result.rss)
    params = np.where(is_finite[:, None], result.params, np.nan)
    rss = np.where(is_finite, result.rss, np.nan)
    sigma = np.sqrt(rss / series.count_residual_df(parameter_count))
    unscaled_root = np.where(is_finite[:, None, None], result.covariance_root, np.nan)
    covariance_root = unscaled_root * sigma[:, None, None]
    best_params = params[[np.nanargmin(rss)]]
    best_values = evaluate_curve(curve, best_params, series.x)
    return CurveFit(
        names=names,
        labels=labels,
        _has_named_params=curve.keys is not None,
        _series=series,
        _curve=VerifiedCurve(curve, best_params, series.x, best_values),
        _curve_params=params,
        _covariance_root=covariance_root,
        _estimates=params,
        _covariance=compute_covariance(covariance_root, result.is_undetermined),
        _rss=rss,
        _gap=result.gap,
        _steps=result.steps,
        _failure_reasons=describe_failures(result, names, tol, max_steps),
    )


def fit_curve(
    f: CurveFunction,
    x: MatrixLike,
    y: TargetsLike,
    start: StartLike,
    weights: TargetsLike | None = None,
    *,
    tol: float = 1e-8,
    max_steps: int = 10_000,
) -> CurveFit:
    """Minimize the weighted sum of squares of `y - f(params, x)` by Levenberg–Marquardt.

    A fit has converged when its relative offset is at most `tol` and the data determine every
    parameter. Otherwise there is a `ConvergenceWarning`. The optimum is local, so try several
    starts.

    Args:
        f: A JAX function `(params, x)` that returns `(n,)`. Its Jacobian comes from autodiff.
        x: A vector `(n,)`, or a table `(n, p)` of numbers with no missing values.
        y: A vector `(n,)`, or a table `(n, T)` with a column for each series.
        start: The initial values of up to 500 parameters, as a vector `(k,)` or a dict of numbers.
            `f` gets its parameters in the same form. A table `(T, k)` gives many starts for one
            series, or one start for each series.
        weights: Precisions, one for each row or for each element of `y`.
        tol: The bound on the relative offset, which is the fraction of the residual norm that
            lies in the tangent plane.
        max_steps: The maximum number of steps of each fit.

    Returns:
        The estimates, their standard errors and the fitted curve.

    Raises:
        TypeError: If `f` is not a JAX function of `(params, x)`.
        ValueError: If an argument is invalid, there are no more points than parameters, or `f` is
            not finite at any of the starts.

    Examples:
        >>> from jaxreg.nonlinear import fit_curve
        >>> fit = fit_curve(lambda p, x: p[0] * x ** p[1], [1, 2, 3, 4], [2, 16, 54, 128], [1, 1])
        >>> fit.params.round(6).tolist(), fit.converged
        ([2.0, 3.0], True)
    """
    if not callable(f):
        raise TypeError(f"f must be a function f(params, x), not {f!r:.60}")
    tol = check_positive("tol", tol)
    max_steps = check_integer("max_steps", max_steps, 1)
    start_values = _check_start(start)
    starts = np.atleast_2d(start_values)
    parameter_count = starts.shape[1]
    series = SeriesBatch.from_arrays(x, y, weights, parameter_count)
    if series.labels and len(starts) not in (1, len(series.labels)):
        raise ValueError(f"start has {len(starts)} rows, but y has {len(series.labels)} series")
    curve = UserCurve(f, keys=tuple(start) if isinstance(start, Mapping) else None)
    curve.check_index_bounds(starts[0], series.x)

    result = fit_batch(curve, parameter_count, series, starts, tol, max_steps)
    if _is_compiled_curve_stale(curve, series, result):
        clear_compiled_fits()
        result = fit_batch(curve, parameter_count, series, starts, tol, max_steps)
    if not np.isfinite(result.rss).any():
        _raise_nonfinite_start(curve, starts[0], series.x)

    labels = series.labels
    if labels is None and start_values.ndim == 2:
        labels = tuple(f"start {index}" for index in range(len(starts)))
    fit = _build_curve_fit(curve, series, result, labels, tol, max_steps)
    fit._warn_if_not_converged()
    return fit
