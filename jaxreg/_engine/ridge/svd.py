"""Ridge on one training set, for every λ and every target, from one factorization.

With the design matrix U·σ·V' and z = U'y, the solution at α is V·σ·z / (σ² + α). Here α is λ in
the units of the loss RSS / 2n.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.fold_statistics import compute_data_statistics
from jaxreg._data.training_data import TrainingData
from jaxreg._linalg.tiled_design import FULL_SLICE, ThinSVD, TiledDesignMatrix, compute_rank_cutoff
from jaxreg._utils.arrays import safe_divide, safe_sqrt
from jaxreg._utils.slices import iter_slices

VECTOR_BATCH_ELEMENTS = 2**21


class RidgeSVD:
    """The thin SVD, of rank r, of the rows of ``data`` with positive weight, and ``Y`` on it.

    The intercept and the unpenalized columns, of rank q, are projected out first. If
    ``is_penalized`` is false, it is valid only at α = 0, where dependent columns get the solution
    of minimum standardized norm. Passing the ``statistics`` of the rows saves a pass over them.

    Attributes:
        target: ``(n, T)`` centered and weighted targets, less their unpenalized fit.
        z: ``(r, T)`` coordinates of ``target`` in U.
        unpenalized_basis: ``(n, q)`` orthonormal basis of the unpenalized columns.
        unpenalized_inverse: Maps coordinates in that basis to standardized coefficients.
        design_loadings: ``(q, p)`` coordinates of the design's columns in that basis.
        target_loadings: ``(q, T)`` coordinates of the targets in that basis.
    """

    def __init__(
        self,
        data: TrainingData,
        Y: np.ndarray,
        config: SolverConfig,
        is_penalized: bool,
        statistics: SufficientStatistics | None = None,
    ) -> None:
        if statistics is None:
            statistics = compute_data_statistics(data, with_cross_products=False)
        self.config = config
        self.weight_sum = float(statistics.weight_sum)
        self.standardization = Standardization.from_statistics(
            statistics, config.standardize or not is_penalized, config.intercept
        )
        factors = getattr(config.penalty, "factors", None) if is_penalized else None
        self.factors = np.ones(data.X.shape[1]) if factors is None else np.asarray(factors)

        rows = np.flatnonzero(data.weights)
        normalized_weights = data.weights[rows] / self.weight_sum
        sqrt_weights = np.sqrt(normalized_weights)
        self.target = Y[rows]
        self.y_mean = np.zeros(Y.shape[1])
        if config.intercept:  # center in two steps, so that a large offset loses no precision
            mean_high = Y[data.weights.argmax()]
            self.target -= mean_high
            mean_low = normalized_weights @ self.target
            self.target -= mean_low
            self.y_mean = mean_high + mean_low
        self.target *= sqrt_weights[:, None]
        self.null_mse = np.einsum("it,it->t", self.target, self.target)

        inverse_scale = safe_divide(self.standardization.inverse_scale, np.sqrt(self.factors))
        self.design = TiledDesignMatrix(
            data.X,
            rows,
            sqrt_weights,
            statistics.mean_high[:-1] * config.intercept,
            statistics.mean_low[:-1] * config.intercept,
            inverse_scale,
        )
        column_rms = safe_sqrt(self.standardization.mean_square[:-1])
        self._inverse_rms = safe_divide(1, column_rms)
        self.unpenalized_indices = np.flatnonzero(self.factors == 0)
        self._project_out_unpenalized()
        self.thin_svd = ThinSVD.from_design(self.design, (column_rms * inverse_scale).max())
        self.eigenvalues = self.thin_svd.values**2
        self.z = self._compute_coordinates(self.target)

    @cached_property
    def xty(self) -> np.ndarray:
        """The ``(p, T)`` products of the columns with the targets: minus the gradient at zero."""
        return self.design.rmatvec(self.target)

    @property
    def interpolates(self) -> bool:
        """Whether least squares would fit every row exactly."""
        rank = len(self.eigenvalues) + self.unpenalized_basis.shape[1] + int(self.config.intercept)
        return rank >= len(self.target)

    def _project_out_unpenalized(self) -> None:
        """Replace the targets and the design by their residuals on the unpenalized columns."""
        n, p = self.design.shape
        basis = np.empty((n, 0))
        self.unpenalized_inverse = np.empty((0, 0))
        if len(self.unpenalized_indices):
            standardized = replace(self.design, inverse_scale=self._inverse_rms)
            columns = standardized.get_block(FULL_SLICE, self.unpenalized_indices)
            left, values, right = np.linalg.svd(columns, full_matrices=False)
            in_rank = values > compute_rank_cutoff(n, p) * values[0]
            basis = left[:, in_rank]
            self.unpenalized_inverse = right[in_rank].T / values[in_rank]
        self.unpenalized_basis = basis
        self.design_loadings = self.design.rmatvec(basis).T
        self.target_loadings = basis.T @ self.target
        if basis.size:
            self.design = replace(self.design, projection=(basis, self.design_loadings))
            self.target -= basis @ self.target_loadings

    def _compute_coordinates(self, vectors: np.ndarray) -> np.ndarray:
        """Return U' times the ``(n, c)`` ``vectors``."""
        if not self.design.is_tall:
            return self.thin_svd.vectors.T @ vectors
        products = self.xty if vectors is self.target else self.design.rmatvec(vectors)
        return self.thin_svd.vectors.T @ products / self.thin_svd.values[:, None]

    def compute_left_vectors(self, rows: slice) -> np.ndarray:
        """Return ``U[rows]``."""
        if self.design.is_tall:
            return self.design.get_block(rows, FULL_SLICE) @ self._design_to_left_vectors
        return self.thin_svd.vectors[rows]

    @cached_property
    def _design_to_left_vectors(self) -> np.ndarray:
        """V / σ, for a tall design."""
        return self.thin_svd.vectors / self.thin_svd.values

    def project_onto_residual_space(self, vectors: np.ndarray) -> np.ndarray:
        """Return the part of the ``(n, c)`` ``vectors`` that no coefficients or intercept fit."""
        constant = self.design.sqrt_weights * self.config.intercept
        basis = self.unpenalized_basis
        vectors = vectors - np.outer(constant, constant @ vectors) - basis @ (basis.T @ vectors)
        coordinates = self._compute_coordinates(vectors)
        if self.design.is_tall:
            return vectors - self.design.matvec(self._design_to_left_vectors @ coordinates)
        return vectors - self.thin_svd.vectors @ coordinates

    def to_design_coefs(self, coordinates: np.ndarray) -> np.ndarray:
        """Return V·σ times the ``(r, c)`` ``coordinates``: coefficients on the design's columns."""
        if self.design.is_tall:
            return self.thin_svd.vectors @ (self.thin_svd.values[:, None] * coordinates)
        return self.design.rmatvec(self.thin_svd.vectors @ coordinates)

    def to_original_units(self, design_coefs: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """Return ``(p, c)`` coefficients in the units of the data, including unpenalized ones.

        ``loadings`` holds the ``(q, c)`` coordinates of the targets in `unpenalized_basis`.
        """
        coefs = design_coefs * self.design.inverse_scale[:, None]
        indices = self.unpenalized_indices
        standardized = self.unpenalized_inverse @ (loadings - self.design_loadings @ design_coefs)
        coefs[indices] = standardized * self._inverse_rms[indices, None]
        return coefs

    def project_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return centered ``(h, p)`` ``rows`` times V·σ in original units, without forming it."""
        scaled = rows * self.design.inverse_scale
        indices = self.unpenalized_indices
        if len(indices):
            standardized = rows[:, indices] * self._inverse_rms[indices]
            scaled -= standardized @ self.unpenalized_inverse @ self.design_loadings
        if self.design.is_tall:
            return scaled @ self.thin_svd.vectors * self.thin_svd.values
        return self.design.matvec(scaled.T).T @ self.thin_svd.vectors

    def _iter_solutions(
        self, targets: np.ndarray, alphas: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield batches of the (target index, α) pairs, each with its design coefficients."""
        batch_size = VECTOR_BATCH_ELEMENTS // max(self.design.shape[1], len(self.eigenvalues))
        for batch in iter_slices(len(targets), batch_size):
            coordinates = self.z[:, targets[batch]] / (self.eigenvalues[:, None] + alphas[batch])
            yield batch, self.to_design_coefs(coordinates)

    def compute_coefs(self, alphas: np.ndarray) -> np.ndarray:
        """Return the ``(T, L, p)`` coefficients at the ``(T, L)`` ``alphas``."""
        targets = np.indices(alphas.shape)[0].ravel()
        coefs = np.empty((alphas.size, self.design.shape[1]))
        for batch, design_coefs in self._iter_solutions(targets, alphas.ravel()):
            block = self.to_original_units(design_coefs, self.target_loadings[:, targets[batch]])
            np.add(block.T, 0.0, out=coefs[batch])  # adding 0.0 turns -0.0 into 0.0
        return coefs.reshape(*alphas.shape, -1)

    def compute_gaps(self, alphas: np.ndarray) -> np.ndarray:
        """Return the duality gap at the ``(T, L)`` ``alphas``, or the optimality residual at 0.

        Ridge's gap is |gradient|² / 2α. The errors of the factorization bound that gradient for all
        solutions at once. Only where the bound exceeds ``tol`` is it computed from the rows.
        """
        relative_squares = safe_divide(self._bound_gradients(alphas) ** 2, self.null_mse[:, None])
        gaps = safe_divide(relative_squares, alphas, np.inf)
        targets, lambda_indices = np.nonzero(~(gaps <= self.config.tol))
        for batch in iter_slices(len(targets), VECTOR_BATCH_ELEMENTS // max(self.design.shape)):
            entries = targets[batch], lambda_indices[batch]
            gaps[entries] = self._compute_gaps_from_rows(targets[batch], alphas[entries])
        return gaps

    def _bound_gradients(self, alphas: np.ndarray) -> np.ndarray:
        """Return ``(T, L)`` upper bounds on the norm of the gradient at each solution."""
        values = self.thin_svd.values
        errors = np.abs(self.z.T)
        errors *= self.thin_svd.eigenvector_errors * (
            values if self.design.is_tall else values.max(initial=0)
        )
        eigenvalues = self.eigenvalues[:, None]
        if (alphas == alphas[0]).all():
            bounds = errors @ (1 / (eigenvalues + alphas[0]))
        else:
            pairs = zip(errors, alphas, strict=True)
            bounds = np.array([error @ (1 / (eigenvalues + grid)) for error, grid in pairs])
        bounds += self._residual_gradient_bound[:, None]
        return bounds

    def _compute_gaps_from_rows(self, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        coefs = np.hstack([batch for _, batch in self._iter_solutions(targets, alphas)])
        residuals = self.target[:, targets] - self.design.matvec(coefs)
        gradients = self.design.rmatvec(residuals) - alphas * coefs
        squares = safe_divide(gradients**2, self.null_mse[targets])
        return safe_divide(squares.sum(axis=0), alphas, safe_sqrt(squares.max(axis=0)))

    @cached_property
    def _residual_gradient_bound(self) -> np.ndarray:
        """A ``(T,)`` bound on the part of the gradient at zero outside the singular vectors."""
        if self.design.is_tall:
            return np.linalg.norm(self.xty - self.to_design_coefs(self.z), axis=0)
        residuals = self.target - self.thin_svd.vectors @ self.z
        if self.interpolates:  # the residuals are rounding error, so a loose bound suffices
            return np.linalg.norm(residuals, axis=0) * self.thin_svd.values.max(initial=0)
        return np.linalg.norm(self.design.rmatvec(residuals), axis=0)
