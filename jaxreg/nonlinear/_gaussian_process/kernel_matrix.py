"""Evaluate a kernel and its gradient in square tiles.

The kernel is compiled for one tile shape, which serves any number of rows. A tile fits in the CPU
cache, and a symmetric matrix needs only the tiles of one triangle.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array

from jaxreg.nonlinear._gaussian_process.kernel_base import Kernel

MAX_TILE_ROWS = 128


@dataclass(frozen=True)
class KernelLayout:
    """The structure of a kernel whose hyperparameters are one vector. It is a static argument."""

    kernel: Kernel  # with None for every hyperparameter
    shapes: tuple[tuple[int, ...], ...]  # of each hyperparameter: () or (p,)

    @classmethod
    def from_kernel(cls, kernel: Kernel) -> Self:
        """Return the layout of a kernel that has a value for every hyperparameter."""
        structure = kernel._replace_hyperparameters(itertools.repeat(None))
        return cls(structure, tuple(map(np.shape, _list_hyperparameters(kernel))))

    @property
    def sizes(self) -> list[int]:
        """The number of vector elements of each hyperparameter."""
        return [shape[0] if shape else 1 for shape in self.shapes]

    def split_vector[Vector: (Array, np.ndarray)](self, vector: Vector) -> Iterator[Vector]:
        """Yield the slice of ``vector`` that belongs to each hyperparameter."""
        for start, stop in itertools.pairwise(itertools.accumulate(self.sizes, initial=0)):
            yield vector[start:stop]

    def build_kernel(self, vector: np.ndarray) -> Kernel:
        """Return the kernel that has the hyperparameters in ``vector``."""
        slices = zip(self.split_vector(vector), self.shapes, strict=True)
        return self.kernel._replace_hyperparameters(part.reshape(shape) for part, shape in slices)

    def compute_covariance(self, vector: Array, a: Array, b: Array) -> Array:
        """Return the covariance of the points ``a`` and ``b``, each of shape ``(p, ...)``."""
        return self.kernel._compute_covariance(self.split_vector(vector), a, b)


def _list_hyperparameters(kernel: Kernel) -> list[float | np.ndarray]:
    return [value for part in kernel.parts for value in part._get_hyperparameters().values()]


def flatten_hyperparameters(kernel: Kernel) -> np.ndarray:
    """Return the hyperparameters of ``kernel`` as the vector that its layout describes."""
    return np.hstack(_list_hyperparameters(kernel))


class Tile(NamedTuple):
    """Consecutive rows of X, repeated as padding up to the tile size."""

    rows: slice
    row_count: int  # without the padding
    points: np.ndarray  # (p, tile size)


def select_tile_size(training_row_count: int) -> int:
    """Return the number of rows in a tile: half the maximum if that holds all training rows."""
    small_size = MAX_TILE_ROWS // 2
    return small_size if training_row_count <= small_size else MAX_TILE_ROWS


def split_into_tiles(X: np.ndarray, tile_size: int) -> list[Tile]:
    """Split the rows of ``X`` into tiles of one shape."""
    tiles = []
    for start in range(0, len(X), tile_size):
        rows = slice(start, start + tile_size)
        padded = np.resize(X[rows], (tile_size, X.shape[1]))
        tiles.append(Tile(rows, len(X[rows]), padded.T.copy()))
    return tiles


@partial(jax.jit, static_argnums=0)
def _compute_tile(layout: KernelLayout, vector: Array, a: Array, b: Array) -> Array:
    return layout.compute_covariance(vector, a[:, :, None], b[:, None, :])


@partial(jax.jit, static_argnums=0)
def _compute_tile_diagonal(layout: KernelLayout, vector: Array, points: Array) -> Array:
    return layout.compute_covariance(vector, points, points)


@partial(jax.jit, static_argnums=0)
def compute_tile_gradients(
    layout: KernelLayout, vector: Array, a: Array, b: Array, cotangent: Array
) -> Array:
    """Return, for each point i of ``a``, the gradient of Σⱼ cotangentᵢⱼ k(aᵢ, bⱼ) in ``vector``."""

    def compute_row_sum(vector: Array, point: Array, row_cotangent: Array) -> Array:
        return (layout.compute_covariance(vector, point[:, None], b) * row_cotangent).sum()

    return jax.vmap(jax.grad(compute_row_sum), in_axes=(None, 1, 0))(vector, a, cotangent)


def compute_prior_variance(
    layout: KernelLayout, vector: np.ndarray, tiles: list[Tile]
) -> np.ndarray:
    """Return the diagonal of the kernel matrix."""
    diagonals = [
        np.asarray(_compute_tile_diagonal(layout, vector, tile.points))[: tile.row_count]
        for tile in tiles
    ]
    return np.concatenate(diagonals)


def compute_kernel_matrix(
    layout: KernelLayout,
    vector: np.ndarray,
    row_tiles: list[Tile],
    column_tiles: list[Tile],
    *,
    upper_only: bool = False,
) -> np.ndarray:
    """Return the covariances of two sets of rows. ``upper_only`` leaves the lower tiles at 0."""
    row_count = sum(tile.row_count for tile in row_tiles)
    column_count = sum(tile.row_count for tile in column_tiles)
    matrix = np.zeros((row_count, column_count))
    for index, row_tile in enumerate(row_tiles):
        selected_tiles = column_tiles[index:] if upper_only else column_tiles
        # Dispatch a whole row of tiles before reading any, so that XLA runs asynchronously.
        blocks = [
            _compute_tile(layout, vector, row_tile.points, tile.points) for tile in selected_tiles
        ]
        for tile, block in zip(selected_tiles, blocks, strict=True):
            unpadded = np.asarray(block)[: row_tile.row_count, : tile.row_count]
            matrix[row_tile.rows, tile.rows] = unpadded
    return matrix
