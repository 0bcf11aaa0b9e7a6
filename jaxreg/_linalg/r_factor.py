"""Rank detection and nested fits from the R factor of ``[1, X, y]``.

Unlike a Gram matrix, an R factor does not square the condition number. All functions but
`find_independent_columns` accept NumPy arrays and JAX tracers.
"""

from collections.abc import Sequence

import jax
import numpy as np

from jaxreg._core.least_squares import compute_rank_cutoff, solve_least_squares
from jaxreg._core.polynomial_features import MonomialIndex
from jaxreg._linalg.least_squares import solve_min_norm
from jaxreg._utils.arrays import AnyArray, call_sequentially, get_array_namespace, safe_divide

# The `column_count` of the rank cutoff for one column's error. It is constant because the rank
# tests below add up the errors of the columns in each dependency themselves.
COLUMN_ERROR_TERM_COUNT = 4


def bound_rounding_error(r_factor: AnyArray, row_count: int) -> AnyArray:
    """Bound the norm of the rounding error in each column of the R factor of ``row_count`` rows."""
    column_norms = get_array_namespace(r_factor).linalg.norm(r_factor, axis=0)
    return compute_rank_cutoff(row_count, COLUMN_ERROR_TERM_COUNT) * column_norms


def invert_upper_triangular(matrix: AnyArray) -> AnyArray:
    """Invert an upper triangular matrix, in a third of the operations of a general inverse."""
    from scipy import linalg

    xp = get_array_namespace(matrix)
    solve_triangular = (linalg if xp is np else jax.scipy.linalg).solve_triangular

    def invert_matrix(upper: AnyArray) -> AnyArray:
        return solve_triangular(upper, xp.eye(len(upper)), check_finite=False)

    return call_sequentially(invert_matrix, matrix)


def _invert_r_factor(r_factor: AnyArray, column_errors: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Return the inverse of a square R factor, and whether each prefix of columns has full rank.

    A column counts as dependent if perturbing it and the earlier columns by ``column_errors``
    could make it so.
    """
    xp = get_array_namespace(r_factor)
    has_pivot = xp.abs(r_factor.diagonal()) > column_errors
    # Replacing a column without a pivot by a unit vector avoids a division by zero, and does not
    # change the earlier columns of the inverse.
    inverse = invert_upper_triangular(xp.where(has_pivot, r_factor, xp.eye(len(r_factor))))
    is_independent = has_pivot & (column_errors @ xp.abs(inverse) < 1)
    return inverse, xp.cumsum(~is_independent) == 0


def find_independent_columns(
    r_factor: np.ndarray, column_errors: np.ndarray, monomial_index: MonomialIndex | None
) -> np.ndarray:
    """Return a mask of the columns that are independent of the earlier columns in the mask.

    Args:
        r_factor: The R factor of the design matrix.
        column_errors: A bound on the norm of each column's rounding error.
        monomial_index: For polynomial features, their structure, in the column indices of
            ``r_factor``. A multiple of a dependent monomial is dependent too, even if rounding
            error makes it appear independent.
    """
    row_count, column_count = r_factor.shape
    if row_count >= column_count:
        _, is_full_rank = _invert_r_factor(r_factor[:column_count], column_errors)
        if is_full_rank.all():
            return np.ones(column_count, bool)

    # Gram-Schmidt, which also maintains the inverse R factor of the independent columns.
    max_rank = min(row_count, column_count)
    basis = np.zeros((max_rank, row_count))
    inverse = np.zeros((max_rank, max_rank))
    is_independent = np.zeros(column_count, bool)
    is_candidate = np.ones(column_count, bool)
    rank = 0
    for index, column in enumerate(r_factor.T):
        projection = basis[:rank] @ column
        residual = column - projection @ basis[:rank]
        residual -= (basis[:rank] @ residual) @ basis[:rank]  # one reorthogonalization suffices
        residual_norm = np.linalg.norm(residual)
        coef = inverse[:rank, :rank] @ projection
        residual_error = column_errors[index] + np.abs(coef) @ column_errors[is_independent]
        if is_candidate[index] and residual_norm > residual_error:
            basis[rank] = residual / residual_norm
            inverse[: rank + 1, rank] = np.append(-coef, 1) / residual_norm
            is_independent[index] = True
            rank += 1
            if rank == max_rank:
                break
        elif monomial_index is not None:
            is_candidate[monomial_index.term[monomial_index.lower == index]] = False
    return is_independent


def fit_nested_models(
    r_factor: AnyArray, column_counts: Sequence[int], row_count: int, safety_factor: float = 1
) -> tuple[AnyArray, AnyArray]:
    """Regress the last column on each prefix of the others, with one triangular inverse.

    Args:
        r_factor: The R factor of ``k`` columns followed by y.
        column_counts: The number of leading columns in each model.
        row_count: The number of rows that were factorized.
        safety_factor: Multiplies the rounding error bounds in the rank test.

    Returns:
        The zero-padded coefficients ``(len(column_counts), k)``, and whether each model has full
        rank. The coefficients of a rank-deficient model are invalid: use `fit_min_norm_model`.
    """
    xp = get_array_namespace(r_factor)
    column_count = r_factor.shape[1] - 1
    max_rank = min(len(r_factor), column_count)
    column_errors = safety_factor * bound_rounding_error(r_factor[:, :max_rank], row_count)
    inverse, is_full_rank = _invert_r_factor(r_factor[:max_rank, :max_rank], column_errors)
    last_columns = np.minimum(column_counts, max_rank) - 1
    prefix_coefs = xp.cumsum(inverse * r_factor[:max_rank, -1], axis=1).T
    padding = xp.zeros((len(column_counts), column_count - max_rank))
    coefs = xp.concatenate([prefix_coefs[last_columns], padding], axis=1)
    return coefs, is_full_rank[last_columns] & (np.asarray(column_counts) <= max_rank)


def fit_min_norm_model(
    r_factor: AnyArray, column_count: int, row_count: int, *, intercept: bool
) -> AnyArray:
    """Fit one rank-deficient model of `fit_nested_models`, on ``column_count`` leading columns.

    As in `jaxreg.fit`, the solution has minimum norm in standardized units, intercept excluded.
    """
    xp = get_array_namespace(r_factor)
    start = int(intercept)
    features = slice(start, column_count)
    # Without the intercept's row and column, the R factor is that of the centered data.
    design = r_factor[start:, features]
    target = r_factor[start:, -1]
    column_norms = xp.linalg.norm(design, axis=0)
    is_nonconstant = column_norms > bound_rounding_error(r_factor[:, features], row_count)
    if xp is np:
        cutoff = compute_rank_cutoff(row_count, design.shape[1])
        column_scale = column_norms * is_nonconstant
        coef = solve_min_norm(design, target, cutoff, column_scale=column_scale).coef
    else:
        coef = solve_least_squares(design * is_nonconstant, target, row_count) * is_nonconstant
    # Shape (1,) with an intercept, and (0,) without.
    offset = safe_divide(r_factor[:start, -1] - r_factor[:start, features] @ coef, r_factor[0, 0])
    padding = xp.zeros(r_factor.shape[1] - 1 - column_count)
    return xp.concatenate([offset, coef, padding])
