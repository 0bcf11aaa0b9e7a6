"""Ordinary and weighted least squares by QR factorization, with the parameters' covariance."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.training_data import TrainingData
from jaxreg._linalg import qr
from jaxreg._linalg.least_squares import solve_min_norm
from jaxreg._linalg.r_factor import (
    bound_rounding_error,
    find_independent_columns,
    invert_upper_triangular,
)
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._stats.ols_result import CLASSICAL, MAX_LEVERAGE, Inference
from jaxreg._utils.arguments import check_boolean, resolve_choice
from jaxreg._utils.parallel import get_worker_count, limit_blas_threads, parallel_map
from jaxreg._utils.types import FeatureNames, MatrixLike

# Each robust estimator divides a row's squared residual by this power of 1 − leverage.
LEVERAGE_EXPONENTS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
MAX_RANK = 10_000  # the running time is cubic in the rank
MIN_ELEMENTS_PER_THREAD = 2**19
MIN_THREAD_ROWS_PER_COLUMN = 4
# The covariance factor is the square root of a rounded matrix, so it has half the digits.
WALD_RANK_CUTOFF = 1e-7


class _FactorizedFit(NamedTuple):
    """A least-squares fit on the ``k`` shifted columns, of which ``rank`` are estimable."""

    intercept: bool
    shift: np.ndarray  # (p + 1,) subtracted from [X, y]
    r_factor: np.ndarray  # of all k columns and y
    estimable: np.ndarray  # (k,)
    basis: np.ndarray  # (k, rank) maps the weighted columns to orthonormal ones
    effects: np.ndarray  # (rank,) the coefficients of the orthonormal columns
    coef: np.ndarray  # (k,)


class _ResidualAnalysis(NamedTuple):
    """What a second pass computes from a range of rows. Sums are in the orthonormal basis."""

    residuals: np.ndarray  # (rows,)
    leverage: np.ndarray  # (rows,)
    correction: np.ndarray  # (rank,) the effects of the residuals, which are 0 in exact arithmetic
    score_products: np.ndarray  # (rank, rank) the robust covariance; a scalar 0 if it is not used


def ols(
    X: MatrixLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    degree: int = 1,
    *,
    robust: bool | str = False,
    feature_names: FeatureNames = None,
) -> Inference:
    """Fit by least squares, and return the coefficients with their tests and intervals.

    A column that is constant, or that is a linear combination of earlier columns to within
    rounding error, is reported as not estimable.

    Args:
        X: An ``(n, p)`` array, a data frame, or a vector for a simple regression.
        y: The ``(n,)`` targets.
        weights: The ``(n,)`` precisions: row i has the variance σ² / ``weights[i]``. Rows of
            weight 0 are excluded.
        intercept: Whether to fit an intercept.
        degree: Fit all products of up to this many columns.
        robust: ``"HC0"`` to ``"HC3"`` for heteroscedasticity-consistent standard errors.
            ``True`` means ``"HC3"``.
        feature_names: One name for each column of ``X``.

    Returns:
        An `Inference`.

    Raises:
        ValueError: If an argument is invalid, if ``X`` has more than 10,000 rows and more than
            10,000 columns, or if ``robust`` is ``"HC2"`` or ``"HC3"`` and a row has leverage 1.

    Examples:
        >>> import jaxreg
        >>> result = jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4])
        >>> result.params.round(6).tolist(), round(result.r2, 6)
        ([0.5, 0.8], 0.64)
    """
    intercept = check_boolean("intercept", intercept)
    covariance_type = _resolve_covariance_type(robust)
    data = TrainingData.from_arrays(
        X, y, weights, feature_names, degree, intercept, drop_first=intercept
    )
    row_count, column_count = data.X.shape
    if min(row_count, column_count) > MAX_RANK:
        raise ValueError(
            f"X is {row_count:,} × {column_count:,}, and ols takes at most {MAX_RANK:,} columns"
        )
    thread_count = _count_threads(data)
    with limit_blas_threads():
        fit = _fit_by_qr(data, thread_count, intercept=intercept)
        analysis = _analyze_residuals(data, fit, covariance_type, thread_count)
        return _build_inference(data, fit, analysis, covariance_type)


def _resolve_covariance_type(robust: bool | str) -> str:
    if robust is True:
        return "HC3"
    if robust is False:
        return CLASSICAL
    resolve_choice("robust", robust, LEVERAGE_EXPONENTS, "True or False")
    return robust


def _count_threads(data: TrainingData) -> int:
    rows_per_column = int(np.count_nonzero(data.weights)) // data.X.shape[1]
    thread_count = min(
        get_worker_count(),
        data.X.size // MIN_ELEMENTS_PER_THREAD,
        rows_per_column // MIN_THREAD_ROWS_PER_COLUMN,
    )
    return max(thread_count, 1)


def _fit_by_qr(data: TrainingData, thread_count: int, *, intercept: bool) -> _FactorizedFit:
    shift = qr.compute_shift(data, data.weights, intercept)

    def factorize_rows(rows: np.ndarray) -> np.ndarray:
        weights = data.weights * np.bincount(rows, minlength=len(data.weights))
        return qr.compute_r_factor(data, weights, shift, intercept)

    thread_rows = np.array_split(np.flatnonzero(data.weights), thread_count)
    thread_factors = parallel_map(factorize_rows, thread_rows)
    r_factor = qr.merge_r_factors(thread_factors) if thread_count > 1 else thread_factors[0]

    estimable = _find_estimable_columns(data, r_factor[:, :-1], shift, intercept=intercept)
    rank = int(estimable.sum())
    if estimable.all():
        full_rank_factor = r_factor
    else:
        estimable_or_y = np.append(estimable, True)
        full_rank_factor = qr.merge_r_factors([r_factor[:, estimable_or_y]])
    basis = np.zeros((len(estimable), rank))
    basis[estimable] = invert_upper_triangular(full_rank_factor[:rank, :rank])
    effects = full_rank_factor[:rank, -1]
    return _FactorizedFit(intercept, shift, r_factor, estimable, basis, effects, basis @ effects)


def _find_estimable_columns(
    data: TrainingData, r_factor: np.ndarray, shift: np.ndarray, *, intercept: bool
) -> np.ndarray:
    """Return a mask of the parameters whose columns are independent of the earlier ones."""
    first_feature = int(intercept)
    # The inputs were rounded before centering: a column in kelvins is not exactly a column in
    # degrees Celsius plus 273.15. So the error bound includes each column's offset.
    offsets = np.abs(shift[:-1])
    monomial_index = None
    if data.polynomial is not None:
        offsets[: len(data.polynomial.centre)] += np.abs(data.polynomial.centre)
        # Monomial 0 is the constant, which has a column only if there is an intercept.
        monomial_index = data.polynomial.monomial_index
        monomial_index = monomial_index._replace(
            term=monomial_index.term - 1 + first_feature,
            lower=monomial_index.lower - 1 + first_feature,
        )
    column_errors = bound_rounding_error(r_factor, int(np.count_nonzero(data.weights)))
    column_errors[first_feature:] += 2 * np.finfo(float).eps * offsets * np.sqrt(data.weights.sum())
    return find_independent_columns(r_factor, column_errors, monomial_index)


def _analyze_residuals(
    data: TrainingData, fit: _FactorizedFit, covariance_type: str, thread_count: int
) -> _ResidualAnalysis:
    """Run `_analyze_rows` on all rows, in ``thread_count`` threads."""
    thread_rows = np.array_split(np.arange(len(data.y)), thread_count)
    analyses = parallel_map(partial(_analyze_rows, data, fit, covariance_type), thread_rows)
    if thread_count == 1:
        return analyses[0]
    return _ResidualAnalysis(
        residuals=np.concatenate([analysis.residuals for analysis in analyses]),
        leverage=np.concatenate([analysis.leverage for analysis in analyses]),
        correction=np.sum([analysis.correction for analysis in analyses], axis=0),
        score_products=np.sum([analysis.score_products for analysis in analyses], axis=0),
    )


def _analyze_rows(
    data: TrainingData, fit: _FactorizedFit, covariance_type: str, rows: np.ndarray
) -> _ResidualAnalysis:
    rank = len(fit.effects)
    is_robust = covariance_type != CLASSICAL
    residuals = np.empty(len(rows))
    leverage = np.empty(len(rows))
    correction = np.zeros(rank)
    score_products = np.zeros((rank, rank) if is_robust else ())
    start = 0
    for block_rows, block in qr.iter_row_blocks(data, rows, fit.shift, fit.intercept):
        span = slice(start, start + len(block_rows))
        start = span.stop
        design = block[:, :-1]
        weights = data.weights[block_rows]
        residuals[span] = block[:, -1] - design @ fit.coef
        orthonormal = design @ fit.basis
        leverage[span] = weights * np.einsum("ij,ij->i", orthonormal, orthonormal)
        weighted_residuals = weights * residuals[span]
        correction += weighted_residuals @ orthonormal
        if is_robust:
            exponent = LEVERAGE_EXPONENTS[covariance_type]
            if exponent > 0:
                _check_leverage(block_rows, leverage[span], covariance_type)
                weighted_residuals /= (1 - leverage[span]) ** (exponent / 2)
            scores = np.multiply(orthonormal, weighted_residuals[:, None], out=orthonormal)
            score_products += scores.T @ scores
    return _ResidualAnalysis(residuals, leverage, correction, score_products)


def _check_leverage(rows: np.ndarray, leverage: np.ndarray, covariance_type: str) -> None:
    invalid_rows = rows[leverage > MAX_LEVERAGE]
    if len(invalid_rows) > 0:
        raise ValueError(
            f"row {invalid_rows[0]} has leverage 1, like the only row of a category, so "
            f"robust={covariance_type!r} is undefined: use robust='HC1', or drop the row"
        )


def _build_inference(
    data: TrainingData, fit: _FactorizedFit, analysis: _ResidualAnalysis, covariance_type: str
) -> Inference:
    rss = float(data.weights @ analysis.residuals**2)
    row_count = int(np.count_nonzero(data.weights))
    covariance_factor = _factorize_covariance(analysis, covariance_type, rss, row_count)
    slopes = slice(int(fit.intercept), None)
    slope_effects = fit.effects[slopes]
    column_norms = np.linalg.norm(fit.r_factor[slopes, slopes], axis=0)
    feature_scale = column_norms[:-1] / np.sqrt(data.weights.sum())
    original_X = (data.source or data).X
    return Inference(
        estimable=fit.estimable,
        intercept=fit.intercept,
        errors=covariance_type,
        fitted=data.y - analysis.residuals,
        residuals=analysis.residuals,
        leverage=analysis.leverage,
        weights=data.weights,
        rss=rss,
        ess=float(slope_effects @ slope_effects),
        f=_compute_f_statistic(slope_effects, covariance_factor[slopes], covariance_type),
        features=FeatureTransformer.from_training_data(data, feature_scale),
        _shift=fit.shift,
        _coef=fit.coef + fit.basis @ analysis.correction,  # one step of iterative refinement
        _covariance_factor=fit.basis @ covariance_factor,
        _single_column=original_X[:, 0].astype(float) if original_X.shape[1] == 1 else None,
    )


def _factorize_covariance(
    analysis: _ResidualAnalysis, covariance_type: str, rss: float, row_count: int
) -> np.ndarray:
    """Return F such that ``F @ F.T`` is the covariance of the effects. It is NaN if undefined."""
    rank = len(analysis.correction)
    df_resid = row_count - rank
    if df_resid == 0:
        return np.full((rank, rank), np.nan)
    if covariance_type == CLASSICAL:
        return np.eye(rank) * np.sqrt(rss / df_resid)
    df_correction = row_count / df_resid if covariance_type == "HC1" else 1
    eigenvalues, eigenvectors = np.linalg.eigh(analysis.score_products * df_correction)
    return eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))


def _compute_f_statistic(
    effects: np.ndarray, covariance_factor: np.ndarray, covariance_type: str
) -> float:
    """Return the Wald F statistic for the hypothesis that all ``effects`` are 0."""
    if len(effects) == 0 or not np.isfinite(covariance_factor).all():
        return np.nan
    if not covariance_factor.any():
        return np.inf if effects.any() else np.nan
    if covariance_type == CLASSICAL:
        sigma = covariance_factor[-1, -1]
        return float(np.mean((effects / sigma) ** 2))
    whitened = solve_min_norm(covariance_factor, effects, WALD_RANK_CUTOFF)
    if whitened.rank < len(effects):
        return np.nan
    return float(whitened.coef @ whitened.coef / len(effects))
