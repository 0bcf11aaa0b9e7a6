"""Minimum-norm least squares on the host."""

from typing import NamedTuple

import numpy as np

from jaxreg._utils.arrays import safe_divide

LAPACK_BLOCK_COLUMNS = 32
# LAPACK only estimates the condition number, and in the 1-norm, so the test keeps a margin.
CONDITION_SAFETY_FACTOR = 100


class LeastSquaresSolution(NamedTuple):
    """The result of `solve_min_norm`."""

    coef: np.ndarray  # (p,) or (p, T), as the targets are (m,) or (m, T)
    rank: int
    singular_values: np.ndarray  # of the scaled design; may be empty unless they were requested


def solve_min_norm(
    design: np.ndarray,
    targets: np.ndarray,
    cutoff: float,
    *,
    column_scale: np.ndarray | None = None,
    with_singular_values: bool = False,
) -> LeastSquaresSolution:
    """Solve least squares. Dependent columns get the solution of minimum norm.

    Args:
        design: The ``(m, p)`` design matrix, or its R factor.
        targets: The right-hand sides, ``(m,)`` or ``(m, T)``.
        cutoff: Singular values below this fraction of the largest count as 0. It normally comes
            from `jaxreg._core.least_squares.compute_rank_cutoff`.
        column_scale: The ``(p,)`` scales that the columns are divided by before the rank is
            determined, so that the norm of ``coef * column_scale`` is minimized. A column of
            scale 0 gets the coefficient 0. By default the columns are not scaled.
        with_singular_values: Compute the singular values even if the solve does not need them.
    """
    if column_scale is None:
        return _solve_unscaled(design, targets, cutoff, with_singular_values)
    inverse_scale = safe_divide(1, column_scale)
    solution = _solve_unscaled(design * inverse_scale, targets, cutoff, with_singular_values)
    return solution._replace(coef=(solution.coef.T * inverse_scale).T)


def _solve_unscaled(
    design: np.ndarray, targets: np.ndarray, cutoff: float, with_singular_values: bool
) -> LeastSquaresSolution:
    """Select the least expensive method for the structure of ``design``."""
    from scipy.linalg import bandwidth

    row_count, column_count = design.shape
    if 0 < row_count < column_count:
        return _solve_underdetermined(design, targets, cutoff)
    if 0 < row_count == column_count:
        lower_bandwidth, _ = bandwidth(design)
        if lower_bandwidth == 0:
            return _solve_upper_triangular(design, targets, cutoff, with_singular_values)
    return _solve_by_svd(design, targets, cutoff)


def _solve_by_svd(design: np.ndarray, targets: np.ndarray, cutoff: float) -> LeastSquaresSolution:
    coef, _, rank, singular_values = np.linalg.lstsq(design, targets, cutoff)
    return LeastSquaresSolution(coef, int(rank), singular_values)


def _solve_underdetermined(
    design: np.ndarray, targets: np.ndarray, cutoff: float
) -> LeastSquaresSolution:
    """Solve in an orthonormal basis of the row space, which contains the minimum-norm solution."""
    from scipy.linalg import lapack

    row_count, column_count = design.shape
    block_columns = min(LAPACK_BLOCK_COLUMNS, row_count)
    reflectors, block_reflectors, _ = lapack.dgeqrt(block_columns, design.T)
    reduced = _solve_by_svd(np.triu(reflectors[:row_count]).T, targets, cutoff)
    coordinates = reduced.coef.reshape(row_count, -1)
    padded = np.zeros((column_count, coordinates.shape[1]))
    padded[:row_count] = coordinates
    coef, _ = lapack.dgemqrt(reflectors, block_reflectors, padded)
    return reduced._replace(coef=coef.reshape(column_count, *targets.shape[1:]))


def _solve_upper_triangular(
    r_factor: np.ndarray, targets: np.ndarray, cutoff: float, with_singular_values: bool
) -> LeastSquaresSolution:
    """Solve by back substitution if ``r_factor`` has full rank, and otherwise by SVD."""
    from scipy.linalg import lapack, solve_triangular

    column_count = len(r_factor)
    # `dgecon` takes an LU factorization, and an upper triangular matrix is its own.
    reciprocal_condition, _ = lapack.dgecon(r_factor, np.linalg.norm(r_factor, 1))
    is_well_conditioned = reciprocal_condition > CONDITION_SAFETY_FACTOR * column_count * cutoff
    singular_values = np.empty(0)
    if with_singular_values or not is_well_conditioned:
        solution = _solve_by_svd(r_factor, targets, cutoff)
        if solution.rank < column_count:
            return solution
        singular_values = solution.singular_values
    coef = solve_triangular(r_factor, targets, check_finite=False)
    return LeastSquaresSolution(coef, column_count, singular_values)
