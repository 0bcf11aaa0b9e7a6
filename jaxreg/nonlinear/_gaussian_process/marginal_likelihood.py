"""The log marginal likelihood of a Gaussian process, and its derivatives.

Only the kernel is differentiated by autodiff. The derivative of the log-likelihood in the matrix K
is (ααᵀ − K⁻¹) / 2, and LAPACK inverts K in a third of the work of differentiating its factor.

A ``hyperparameters`` vector holds those of the kernel, and then the noise standard deviation.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._utils.parallel import limit_blas_threads
from jaxreg.nonlinear._gaussian_process.kernel_matrix import (
    MAX_TILE_ROWS,
    KernelLayout,
    Tile,
    compute_kernel_matrix,
    compute_tile_gradients,
    select_tile_size,
    split_into_tiles,
)

# The smallest noise variance, relative to the signal variance, at which K factorizes reliably.
RELATIVE_JITTER = 1e-10
MIN_THREADED_BLAS_ROWS = 2_500  # with fewer, BLAS threads lose more by spinning than they gain
# In a tile on the diagonal, an element above the diagonal also represents its transpose.
DIAGONAL_TILE_WEIGHTS = np.triu(np.ones((MAX_TILE_ROWS, MAX_TILE_ROWS))) - np.eye(MAX_TILE_ROWS) / 2


@contextmanager
def configure_linear_algebra(training_row_count: int) -> Iterator[None]:
    """Enable float64 in JAX, and limit BLAS to one thread for a small matrix."""
    import scipy.linalg  # noqa: F401  # SciPy's BLAS must be loaded before it can be limited

    is_small = training_row_count < MIN_THREADED_BLAS_ROWS
    with jax.enable_x64(True), limit_blas_threads() if is_small else nullcontext():
        yield


class Factorization(NamedTuple):
    """The covariance K of the training targets, including the noise, in factorized form."""

    cholesky: np.ndarray  # (n, n), lower triangular
    alpha: np.ndarray  # (n,) K⁻¹ y
    log_likelihood: float
    noise_variance: float  # at a row of weight 1, including the jitter
    signal_variance: float  # the mean prior variance


class LikelihoodDerivatives(NamedTuple):
    """The gradient of the log-likelihood, and the inputs of the information matrix."""

    gradient: np.ndarray
    rounding_error: float  # an estimate, for the log-likelihood
    inverse: np.ndarray  # the lower triangle of K⁻¹
    alpha: np.ndarray


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """The marginal likelihood of the centered ``y``, as a function of the hyperparameters."""

    layout: KernelLayout
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    @property
    def tile_size(self) -> int:
        """The number of rows in a tile."""
        return select_tile_size(len(self.y))

    @cached_property
    def tiles(self) -> list[Tile]:
        """The training rows, in tiles."""
        return split_into_tiles(self.X, self.tile_size)

    def factorize(
        self, hyperparameters: np.ndarray, *, add_jitter: bool = True
    ) -> Factorization | None:
        """Factorize K, or return None if it is not numerically positive definite.

        Adding the jitter keeps the likelihood smooth in the noise. Without ``add_jitter`` it is
        only a lower bound on the noise variance, so a larger given noise is used exactly.
        """
        from scipy.linalg import lapack

        kernel_vector, noise = hyperparameters[:-1], hyperparameters[-1]
        row_count = len(self.y)
        matrix = compute_kernel_matrix(
            self.layout, kernel_vector, self.tiles, self.tiles, upper_only=True
        )
        signal_variance = float(matrix.diagonal().mean())
        jitter = RELATIVE_JITTER * signal_variance * self.weights.mean()
        noise_variance = noise**2 + jitter if add_jitter else max(noise**2, jitter)
        matrix.flat[:: row_count + 1] += noise_variance / self.weights
        cholesky, error_code = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if error_code or not np.isfinite(cholesky.diagonal()).all():
            return None
        alpha, _ = lapack.dpotrs(cholesky, self.y, lower=True)
        log_determinant = 2 * np.log(cholesky.diagonal()).sum()
        deviance = self.y @ alpha + log_determinant + row_count * np.log(2 * np.pi)
        return Factorization(cholesky, alpha, float(-deviance / 2), noise_variance, signal_variance)

    def compute_derivatives(
        self, hyperparameters: np.ndarray, factorization: Factorization
    ) -> LikelihoodDerivatives:
        """Differentiate the log-likelihood. This overwrites ``factorization.cholesky``."""
        from scipy.linalg import lapack

        kernel_vector, noise = hyperparameters[:-1], hyperparameters[-1]
        alpha, tile_size = factorization.alpha, self.tile_size
        inverse, _ = lapack.dpotri(factorization.cholesky, lower=True, overwrite_c=True)
        variance_gradient = ((alpha**2 - inverse.diagonal()) / self.weights).sum() / 2
        # The jitter is proportional to the mean of the diagonal, so each element affects it.
        jitter_gradient = variance_gradient * RELATIVE_JITTER * self.weights.mean() / len(alpha)

        def build_cotangent(row_tile: Tile, column_tile: Tile) -> np.ndarray:
            rows, columns = row_tile.rows, column_tile.rows
            cotangent = np.zeros((tile_size, tile_size))
            cotangent[: row_tile.row_count, : column_tile.row_count] = (
                np.outer(alpha[rows], alpha[columns]) - inverse.T[rows, columns]
            )
            if rows == columns:
                cotangent *= DIAGONAL_TILE_WEIGHTS[:tile_size, :tile_size]
                cotangent.flat[: row_tile.row_count * tile_size : tile_size + 1] += jitter_gradient
            return cotangent

        kernel_gradient = np.zeros(len(kernel_vector))
        for index, row_tile in enumerate(self.tiles):
            blocks = [
                compute_tile_gradients(
                    self.layout,
                    kernel_vector,
                    row_tile.points,
                    column_tile.points,
                    build_cotangent(row_tile, column_tile),
                )
                for column_tile in self.tiles[index:]
            ]
            row_gradients = sum(np.asarray(block) for block in blocks)
            kernel_gradient += np.sum(row_gradients, axis=0)
        gradient = np.append(kernel_gradient, 2 * noise * variance_gradient)
        sensitivity = inverse.trace() + alpha @ alpha
        rounding_error = np.finfo(float).eps * factorization.signal_variance * sensitivity
        return LikelihoodDerivatives(gradient, rounding_error, inverse, alpha)

    def compute_information(
        self, hyperparameters: np.ndarray, derivatives: LikelihoodDerivatives
    ) -> np.ndarray:
        """Return the average of the observed and expected information, (∂K α)ᵀ K⁻¹ (∂K α) / 2."""
        from scipy.linalg import blas

        kernel_vector, noise = hyperparameters[:-1], hyperparameters[-1]
        row_count = len(self.y)
        products = np.zeros((row_count, len(hyperparameters)))  # ∂K α, for each hyperparameter
        for column_tile in self.tiles:
            cotangent = np.zeros((self.tile_size, self.tile_size))
            cotangent[:, : column_tile.row_count] = derivatives.alpha[column_tile.rows]
            blocks = [
                compute_tile_gradients(
                    self.layout, kernel_vector, row_tile.points, column_tile.points, cotangent
                )
                for row_tile in self.tiles
            ]
            products[:, :-1] += np.concatenate(blocks)[:row_count]
        products[:, -1] = 2 * noise * derivatives.alpha / self.weights
        return products.T @ blas.dsymm(0.5, derivatives.inverse, products, lower=True)
