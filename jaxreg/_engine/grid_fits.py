"""The fits of one target on every training set and at every λ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxreg._core.polynomial_features import PolynomialFeatures
from jaxreg._results.path_segment import PathSegment, to_dense_coefficients


@dataclass(frozen=True, eq=False)
class GridFits:
    """Solutions on a descending grid of distinct λ, presented in the order that the user gave.

    It holds no reference to the training data, so a result can keep it.
    """

    solved_lambdas: np.ndarray  # descending
    order: np.ndarray  # (L,) the index in `solved_lambdas` of each λ that the user sees
    segments: list[list[PathSegment]]  # of each training set: the K folds, and then all rows
    solved_scores: np.ndarray  # (K, len(solved_lambdas)), with no rows if nothing was scored
    column_count: int
    polynomials: dict[int, PolynomialFeatures | None]  # of each fold that has its own terms
    is_precision_limited: bool = False  # as in `Diagnostics`

    @property
    def lambdas(self) -> np.ndarray:
        """The values of λ ``(L,)``."""
        return self.solved_lambdas[self.order]

    @property
    def scores(self) -> np.ndarray:
        """The held-out scores ``(K, L)``."""
        return self.solved_scores[:, self.order]

    @property
    def gaps(self) -> np.ndarray:
        """The certificates ``(K + 1, L)``."""
        return self._join_segments([[segment.gaps for segment in fold] for fold in self.segments])

    @property
    def steps(self) -> np.ndarray:
        """The optimizer steps ``(K + 1, L)``."""
        return self._join_segments([[segment.steps for segment in fold] for fold in self.segments])

    def build_coefs(self, fold: int, indices: np.ndarray) -> np.ndarray:
        """Return the dense coefficients of one training set at ``indices`` of `lambdas`."""
        solved_count, solved_indices = len(self.solved_lambdas), self.order[indices]
        coefs = to_dense_coefficients(self.segments[fold], solved_count, self.column_count)
        is_whole_grid = np.array_equal(solved_indices, np.arange(solved_count))
        return coefs if is_whole_grid else coefs[solved_indices]

    def build_intercepts(self, indices: np.ndarray) -> np.ndarray:
        """Return the intercepts of the fits on all rows at ``indices`` of `lambdas`."""
        intercepts = np.concatenate([segment.intercepts for segment in self.segments[-1]])
        return intercepts[self.order[indices]]

    def _join_segments(self, arrays: list[list[np.ndarray]]) -> np.ndarray:
        return np.array([np.concatenate(fold) for fold in arrays])[:, self.order]


@dataclass(frozen=True, eq=False)
class GridTables:
    """The `SolutionTables` of one `GridFits` for each target."""

    fits: Sequence[GridFits]
    lambda_count: int  # of the longest grid; a shorter one repeats its last value

    def build_coefficients(self, indices: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        coefs, intercepts = [], []
        for target_index, fits in enumerate(self.fits):
            selected = self._pad_indices(fits)
            if indices is not None:
                requested = indices[target_index]
                selected = selected[requested]
            coefs.append(fits.build_coefs(-1, selected))
            intercepts.append(fits.build_intercepts(selected))
        return stack_targets(coefs), stack_targets(intercepts)

    def build_fold_coefs(self) -> np.ndarray:
        fold_count, column_count = len(self.fits[0].segments) - 1, self.fits[0].column_count
        table = np.empty((len(self.fits), fold_count, self.lambda_count, column_count))
        for target_index, fits in enumerate(self.fits):
            for fold in range(fold_count):
                coefs = fits.build_coefs(fold, self._pad_indices(fits))
                if polynomial := fits.polynomials.get(fold):
                    coefs, _ = polynomial.to_monomial_basis(coefs, np.zeros(len(coefs)))
                table[target_index, fold] = coefs
        return table

    def build_scores(self) -> np.ndarray:
        return stack_targets([fits.scores[:, self._pad_indices(fits)] for fits in self.fits])

    def select_target(self, target_index: int) -> GridTables:
        return GridTables([self.fits[target_index]], self.lambda_count)

    def _pad_indices(self, fits: GridFits) -> np.ndarray:
        return np.minimum(np.arange(self.lambda_count), len(fits.order) - 1)


def stack_targets(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack one array for each target. One with a shorter last axis repeats its last value."""
    if len(arrays) == 1:
        return arrays[0][None]
    indices = np.arange(max(array.shape[-1] for array in arrays))
    stack = np.empty((len(arrays), *arrays[0].shape[:-1], len(indices)), arrays[0].dtype)
    for array, output in zip(arrays, stack, strict=True):
        array.take(indices, axis=-1, out=output, mode="clip")
    return stack
