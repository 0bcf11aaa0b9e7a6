"""The held-out errors of ridge at every α and target, without forming coefficients."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev

from jaxreg._engine.ridge.svd import VECTOR_BATCH_ELEMENTS, RidgeSVD
from jaxreg._linalg.tiled_design import FULL_SLICE
from jaxreg._utils.slices import iter_slices

ERROR_BLOCK_ELEMENTS = 2**17  # small enough to stay in cache
MIN_BLOCK_ROWS = 256  # for an efficient matrix product when there are many targets
LOW_RANK_RELATIVE_TOLERANCE = 1e-10  # for each entry of the approximated shrinkage matrix
HIGH_LEVERAGE = 0.99  # above this, 1 - leverage suffers from cancellation

type TargetBlock = tuple[slice, np.ndarray]  # some targets, and (rows, targets, alphas) values


class ShrinkageOperator:
    """Computes Σⱼ A[i, j]·z[j, t] / (σⱼ² + α) for all rows i, targets t and values of α.

    The ``matrix`` 1 / (σ² + α) has low numerical rank, so for many targets it is applied as two
    thin factors.
    """

    def __init__(self, svd: RidgeSVD, alphas: np.ndarray) -> None:
        self.z = svd.z
        eigenvalues = svd.eigenvalues[:, None]
        self.matrix = 1 / (eigenvalues + alphas)
        self._left_factor = self.matrix
        self._right_factor: np.ndarray | None = None
        rank, target_count = self.z.shape
        if target_count > 4 and rank > 32 and len(alphas) > 16:
            self._factorize(np.sqrt(eigenvalues), np.sqrt(alphas))

    def _factorize(self, row_scale: np.ndarray, column_scale: np.ndarray) -> None:
        """Use low-rank factors of the balanced matrix, if they are smaller and accurate."""
        balanced = self.matrix * row_scale * column_scale
        left, values, right = np.linalg.svd(balanced, full_matrices=False)
        rank = np.count_nonzero(values > LOW_RANK_RELATIVE_TOLERANCE * balanced.min() / 4)
        left = left[:, :rank] * values[:rank]
        right = right[:rank]
        is_smaller = rank * sum(balanced.shape) < balanced.size
        if is_smaller and np.allclose(left @ right, balanced, LOW_RANK_RELATIVE_TOLERANCE, atol=0):
            self._left_factor = left / row_scale
            self._right_factor = right / column_scale

    @property
    def block_row_count(self) -> int:
        """The number of rows to pass to `iter_sums` at a time."""
        rank, target_count = self.z.shape
        row_elements = max(target_count * self.matrix.shape[1], rank)
        return max(ERROR_BLOCK_ELEMENTS // row_elements, MIN_BLOCK_ROWS)

    def iter_sums(self, A: np.ndarray) -> Iterator[TargetBlock]:
        """Yield the sums for the ``(rows, r)`` matrix ``A``, a block of targets at a time."""
        rank, target_count = self.z.shape
        alpha_count = self.matrix.shape[1]
        for targets in iter_slices(target_count, ERROR_BLOCK_ELEMENTS // (len(A) * alpha_count)):
            z = self.z[:, targets]
            column_count = z.shape[1] * self._left_factor.shape[1]
            sums = A @ (z[:, :, None] * self._left_factor[:, None, :]).reshape(rank, column_count)
            if self._right_factor is not None:
                sums = sums.reshape(-1, len(self._right_factor)) @ self._right_factor
            yield targets, sums.reshape(len(A), -1, alpha_count)


def compute_fold_errors(
    svd: RidgeSVD, Y: np.ndarray, weights: np.ndarray, alphas: np.ndarray, squared: bool
) -> np.ndarray:
    """Return the ``(T, L)`` mean squared, or else absolute, error under held-out ``weights``."""
    rows = np.flatnonzero(weights)
    target_count = Y.shape[1]
    p = svd.design.shape[1]
    sqrt_weights = np.sqrt(weights[rows] / weights.sum())
    held_out = replace(
        svd.design, rows=rows, sqrt_weights=sqrt_weights, inverse_scale=np.ones(p), projection=None
    )
    blocks = iter_slices(len(rows), VECTOR_BATCH_ELEMENTS // p)
    A = np.vstack([svd.project_rows(held_out.get_block(block, FULL_SLICE)) for block in blocks])
    null_residuals = (Y[rows] - svd.y_mean) * sqrt_weights[:, None]
    if len(svd.unpenalized_indices):
        null_coefs = svd.to_original_units(np.zeros((p, target_count)), svd.target_loadings)
        null_residuals -= held_out.matvec(null_coefs)

    means = np.zeros((target_count, len(alphas)))
    shrinkage = ShrinkageOperator(svd, alphas)
    for block in iter_slices(len(A), shrinkage.block_row_count):
        for targets, errors in shrinkage.iter_sums(A[block]):
            errors -= null_residuals[block, targets, None]
            if squared:
                means[targets] += np.einsum("itl,itl->tl", errors, errors)
            else:
                means[targets] += np.tensordot(sqrt_weights[block], np.abs(errors, out=errors), 1)
    return means


class LeaveOneOut:
    """Computes each row's leave-one-out error: its residual divided by 1 - its leverage.

    Both are written as the least-squares value plus α times a sum, so that neither cancels.
    ``alpha_scale`` holds the ``(n,)`` factors by which leaving out each row changes α.
    """

    def __init__(self, svd: RidgeSVD, alphas: np.ndarray, alpha_scale: np.ndarray) -> None:
        self.svd = svd
        self.alphas = alphas
        self.alpha_scale = alpha_scale
        points = alpha_scale if alphas.any() else np.ones_like(alpha_scale)
        nodes, self._node_weights = _compute_interpolation_weights(points)
        self.shrinkage = ShrinkageOperator(svd, np.outer(nodes, alphas).ravel())

    def _interpolate_sums(self, sums: np.ndarray, rows: slice) -> np.ndarray:
        """Map ``(rows, c, nodes·L)`` sums at the nodes to ``(rows, c, L)`` at each row's α."""
        if self._node_weights.shape[1] == 1:
            return sums
        sums_by_node = sums.reshape(*sums.shape[:2], -1, len(self.alphas))
        interpolated = self._node_weights[rows, None, None] @ sums_by_node
        return interpolated[:, :, 0]

    def __call__(self, rows: slice) -> Iterator[TargetBlock]:
        """Yield the errors of ``rows``, which indexes the rows with positive weight."""
        svd = self.svd
        U = svd.compute_left_vectors(rows)
        squares = U * U
        leverage = squares.sum(axis=1)
        one_minus_leverage, residuals = self._evaluate_least_squares(rows, U, leverage)
        # At leverage 1, α cancels from the quotient, which also gives the limit at α = 0.
        row_alphas = np.outer(self.alpha_scale[rows], self.alphas)
        row_alphas = np.where(one_minus_leverage[:, None] > 0, row_alphas, 1)
        leverage_sums = (squares @ self.shrinkage.matrix)[:, None]
        denominators = self._interpolate_sums(leverage_sums, rows)[:, 0] * row_alphas
        denominators += one_minus_leverage[:, None]

        is_isolated = (one_minus_leverage == 0) & (leverage <= svd.thin_svd.subspace_error**2)
        isolated = np.flatnonzero(is_isolated)
        if len(isolated):  # an unpenalized column fits only this row, and vanishes without it
            directions = svd.unpenalized_basis[rows][isolated] @ svd.unpenalized_inverse.T
            squared_norms = (directions * directions).sum(axis=1, keepdims=True)
            directions = directions @ svd.unpenalized_inverse / squared_norms
            U = U.copy()
            U[isolated] = (
                -directions @ svd.design_loadings @ svd.to_design_coefs(np.eye(U.shape[1]))
            )
            residuals[isolated] = directions @ svd.target_loadings
            denominators[isolated] = 1

        denominators *= svd.design.sqrt_weights[rows, None]
        reciprocals = np.reciprocal(denominators, out=denominators)[:, None]
        for targets, sums in self.shrinkage.iter_sums(U):
            errors = self._interpolate_sums(sums, rows)
            errors *= row_alphas[:, None]
            errors += residuals[:, targets, None]
            errors *= reciprocals
            yield targets, errors

    def compute_coefs(self) -> np.ndarray:
        """Return the ``(n, p, T, L)`` coefficients of the fits without each row."""
        n, p = self.svd.design.shape
        coefs = np.empty((n, p, self.svd.z.shape[1], len(self.alphas)))
        for rows in iter_slices(n, self.shrinkage.block_row_count):
            errors = np.hstack([block for _, block in self(rows)])
            for offset, left_vector in enumerate(self.svd.compute_left_vectors(rows)):
                row = rows.start + offset
                coefs[row] = self._compute_row_coefs(row, left_vector, errors[offset])
        return coefs

    def _compute_row_coefs(
        self, row: int, left_vector: np.ndarray, errors: np.ndarray
    ) -> np.ndarray:
        """Leaving out ``row`` equals fitting all rows with its y replaced by its prediction."""
        svd = self.svd
        change = errors * svd.design.sqrt_weights[row]
        coordinates = svd.z[..., None] - np.multiply.outer(left_vector, change)
        coordinates /= svd.eigenvalues[:, None, None] + self.alpha_scale[row] * self.alphas
        loading_change = np.multiply.outer(svd.unpenalized_basis[row], change)
        loadings = svd.target_loadings[..., None] - loading_change
        design_coefs = svd.to_design_coefs(coordinates.reshape(len(coordinates), change.size))
        coefs = svd.to_original_units(design_coefs, loadings.reshape(len(loadings), change.size))
        return coefs.reshape(len(coefs), *change.shape)

    def _evaluate_least_squares(
        self, rows: slice, U: np.ndarray, leverage: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return 1 - the leverage of each of ``rows``, and its residuals, at α = 0."""
        svd = self.svd
        if svd.interpolates:
            return np.zeros(len(U)), np.zeros_like(svd.target[rows])
        one_minus_leverage = 1 - leverage - (svd.unpenalized_basis[rows] ** 2).sum(axis=1)
        if svd.config.intercept:
            one_minus_leverage -= svd.design.sqrt_weights[rows] ** 2
        residuals = svd.target[rows] - U @ svd.z

        n = len(svd.target)
        high_leverage_rows = np.flatnonzero(one_minus_leverage < 1 - HIGH_LEVERAGE)
        for batch in iter_slices(len(high_leverage_rows), VECTOR_BATCH_ELEMENTS // n):
            indices = high_leverage_rows[batch]
            unit_vectors = (np.arange(n)[:, None] == rows.start + indices).astype(float)
            projected = svd.project_onto_residual_space(unit_vectors)
            projected = svd.project_onto_residual_space(projected)  # removes the rounding error
            projected *= np.linalg.norm(projected, axis=0) > svd.thin_svd.subspace_error
            one_minus_leverage[indices] = (projected**2).sum(axis=0)
            residuals[indices] = projected.T @ svd.target
        return one_minus_leverage, residuals


def _compute_interpolation_weights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Chebyshev nodes, and ``(n, nodes)`` weights that interpolate 1 / (σ² + α·point).

    Only a row with over half of the weight can have a point below 1/2. It gets a separate node.
    """
    is_outlier = points < 0.5
    low = points[~is_outlier].min()
    high = points[~is_outlier].max()
    nodes = np.array([low])
    weights = np.ones((len(points), 1))
    if high - low > 1e-14:
        node_count = int(np.log(1e-13) / np.log((high - low) / (4 * low))) + 1
        unit_nodes = chebyshev.chebpts1(node_count)
        unit_points = np.clip((2 * points - low - high) / (high - low), -1, 1)
        node_vandermonde = chebyshev.chebvander(unit_nodes, node_count - 1)
        weights = chebyshev.chebvander(unit_points, node_count - 1)
        weights = weights @ np.linalg.inv(node_vandermonde)
        nodes = (low + high + unit_nodes * (high - low)) / 2
    if is_outlier.any():
        nodes = np.append(nodes, points[is_outlier])
        weights = np.column_stack([weights * ~is_outlier[:, None], is_outlier])
    return nodes, weights
