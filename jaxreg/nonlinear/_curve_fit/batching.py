"""Fit or evaluate one curve for many series or starts, in vmapped blocks that run on threads."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg._utils.formatting import escape_control_characters
from jaxreg._utils.parallel import parallel_map
from jaxreg.nonlinear._curve_fit.levenberg_marquardt import (
    LeastSquaresResult,
    minimize_least_squares,
)
from jaxreg.nonlinear._curve_fit.series import SeriesBatch

MAX_BLOCK_FITS = 64  # a block runs until its slowest fit ends
SMALL_BLOCK_FITS = 8  # for batches of up to two such blocks
MAX_BLOCK_JACOBIAN_ELEMENTS = 2**15  # so that the Jacobians of a block stay in the CPU cache
DIFFERENCE_STEP_STDERRS = 1e-4

type Curve = Callable[[Array, Array], Array]
type BatchResult = LeastSquaresResult[np.ndarray]


@partial(jax.jit, static_argnums=(0, 1, 2))
def _fit_block(
    curve: Curve,
    fitted_count: int,
    use_finite_differences: bool,
    x: Array,
    tol: Array,
    max_steps: Array,
    starts: Array,
    y: Array,
    weights: Array,
) -> LeastSquaresResult[Array]:
    """Fit ``curve`` once for each row of ``starts``, ``y`` and ``weights``."""

    def fit_series(start: Array, y: Array, weights: Array) -> LeastSquaresResult[Array]:
        sqrt_weights = jnp.sqrt(weights)

        def compute_residuals(params: Array) -> Array:
            y_pred = curve(start.at[:fitted_count].set(params), x)
            return jnp.where(sqrt_weights > 0, sqrt_weights * (y_pred - y), 0)

        return minimize_least_squares(
            compute_residuals,
            start[:fitted_count],
            y_norm=jnp.linalg.norm(sqrt_weights * y),
            tol=tol,
            max_steps=max_steps,
            use_finite_differences=use_finite_differences,
        )

    return jax.vmap(fit_series)(starts, y, weights)


def clear_compiled_fits() -> None:
    """Discard the compiled solvers, so that the next fit traces its curve again."""
    _fit_block.clear_cache()  # type: ignore[attr-defined]


def _select_block_size(fit_count: int, jacobian_elements: int) -> int:
    """Return the number of fits in a block. Each size compiles separately, so there are few."""
    if fit_count == 1:
        return 1
    block_size = SMALL_BLOCK_FITS if fit_count <= 2 * SMALL_BLOCK_FITS else MAX_BLOCK_FITS
    return min(block_size, max(MAX_BLOCK_JACOBIAN_ELEMENTS // jacobian_elements, 1))


def fit_batch(
    curve: Curve,
    fitted_count: int,
    series: SeriesBatch,
    starts: np.ndarray,
    tol: float,
    max_steps: int,
) -> BatchResult:
    """Fit the first ``fitted_count`` parameters in each row of ``starts``. The others are fixed.

    ``starts`` and ``series`` are broadcast against each other.
    """
    fit_count = max(len(starts), len(series.y))
    per_fit_arrays = [
        np.broadcast_to(array, (fit_count, array.shape[1]))
        for array in (starts, series.y, series.weights)
    ]
    block_size = _select_block_size(fit_count, len(series.x) * fitted_count)

    def fit_subset(fit_indices: np.ndarray, *, use_finite_differences: bool) -> BatchResult:
        def fit_one_block(offset: int) -> list[np.ndarray]:
            # The last block is padded by repeating its fits.
            indices = np.resize(fit_indices[offset : offset + block_size], block_size)
            arrays = [array[indices] for array in per_fit_arrays]
            result = _fit_block(
                curve, fitted_count, use_finite_differences, series.x, tol, max_steps, *arrays
            )
            return [np.asarray(field) for field in result]

        blocks = parallel_map(fit_one_block, range(0, len(fit_indices), block_size))
        return LeastSquaresResult._make(
            np.concatenate(field)[: len(fit_indices)] for field in zip(*blocks, strict=True)
        )

    result = fit_subset(np.arange(fit_count), use_finite_differences=False)
    retry_indices = np.flatnonzero(result.has_nonfinite_jacobian & ~_is_converged(result, tol))
    if len(retry_indices):
        retried = fit_subset(retry_indices, use_finite_differences=True)
        for field, retried_field in zip(result, retried, strict=True):
            field[retry_indices] = retried_field
    return result


def _is_converged(result: BatchResult, tol: float) -> np.ndarray:
    """Return whether each fit is at an isolated stationary point."""
    return np.isfinite(result.rss) & (result.gap <= tol) & ~result.is_undetermined.any(axis=1)


def describe_failures(
    result: BatchResult, names: Sequence[str], tol: float, max_steps: int
) -> np.ndarray:
    """Return the reason why each fit has not converged, or the empty string if it has."""
    reasons = np.full(len(result.rss), "", object)
    for index in np.flatnonzero(~_is_converged(result, tol)):
        undetermined_names = ", ".join(
            escape_control_characters(name)
            for name, is_undetermined in zip(names, result.is_undetermined[index], strict=True)
            if is_undetermined
        )
        gap = result.gap[index]
        if not np.isfinite(result.rss[index]):
            reason = "the curve or its derivative is NaN or overflows at the start"
        elif undetermined_names:
            reason = (
                f"the data do not determine {undetermined_names} "
                "at the point where the search ended"
            )
        elif result.steps[index] >= max_steps:
            reason = f"the relative offset is still {gap:.1e} after {max_steps:,} steps"
        else:
            reason = f"no step improves the fit, but the relative offset is {gap:.1e}"
        reasons[index] = reason
    return reasons


def evaluate_curve(curve: Curve, params: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return the curve ``(T, n)`` for each row of ``params``.

    It is not compiled, so the result reflects the current globals and closure of ``curve``.
    """
    with jax.enable_x64(True):
        device_x = jnp.asarray(x)
        device_params = jnp.asarray(params)
        if len(params) == 1:
            return np.array(curve(device_params[0], device_x))[None]
        return np.array(jax.vmap(curve, in_axes=(0, None))(device_params, device_x))


def compute_curve_stderr(
    curve: Curve, params: np.ndarray, covariance_root: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """Return the standard error ``(T, n)`` of each fitted curve at ``x``, by the delta method."""

    def compute_stderr(params: Array, covariance_root: Array) -> Array:
        def compute_difference(step: Array) -> Array:
            return curve(params + step, device_x) - curve(params - step, device_x)

        _, jvp = jax.linearize(lambda params: curve(params, device_x), params)
        derivatives = jax.vmap(jvp, in_axes=1)(covariance_root)
        # Central differences replace the derivatives for which the chain rule gives NaN.
        steps = DIFFERENCE_STEP_STDERRS * covariance_root
        estimates = jax.vmap(compute_difference, in_axes=1)(steps) / (2 * DIFFERENCE_STEP_STDERRS)
        return jnp.linalg.norm(jnp.where(jnp.isnan(derivatives), estimates, derivatives), axis=0)

    with jax.enable_x64(True):
        device_x = jnp.asarray(x)
        return np.array(jax.jit(jax.vmap(compute_stderr))(params, covariance_root))
