"""Validated training data: a matrix, built from an array or a data frame, with y and weights."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxreg._core.config import Options
from jaxreg._core.polynomial_features import PolynomialFeatures
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.errors import InvalidValueError
from jaxreg._data.sparse_utils import Matrix, get_row_bytes, is_sparse
from jaxreg._data.validation import (
    MAX_INPUT_MAGNITUDE,
    check_matrix,
    check_range,
    check_vector,
    check_weights,
    convert_matrix,
    get_column_names,
    make_default_names,
)
from jaxreg._tabular.dataframes import (
    get_series_names,
    is_tabular,
    read_training_table,
    to_frame_if_series,
)
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._tabular.table import NumericTable
from jaxreg._utils.arguments import check_integer
from jaxreg._utils.parallel import parallel_map
from jaxreg._utils.types import FeatureNames


@dataclass(frozen=True)
class TrainingData:
    """Validated training data. ``X`` may be the caller's array, in any dtype, and is read-only.

    For a data frame, ``X`` and ``names`` describe the features that ``encoder`` produces. With a
    degree above 1, they describe the polynomial features instead.
    """

    X: Matrix  # (n, p)
    y: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)
    names: tuple[str, ...] | None
    polynomial: PolynomialFeatures | None = None
    source: TrainingData | None = None  # the data before polynomial expansion
    is_centered: bool = False  # whether the polynomial features are products of centered columns
    encoder: TableEncoder | None = None
    is_range_unchecked: bool = False  # whether `validate_range` has yet to be called

    @classmethod
    def from_arrays(
        cls,
        X: object,
        y: Any,
        weights: Any = None,
        names: Sequence[object] | None = None,
        degree: int = 1,
        intercept: bool = True,
        *,
        drop_first: bool = False,
        allow_sparse: bool = False,
        defer_range_check: bool = False,
    ) -> TrainingData:
        """Validate the inputs, encode a data frame, and build any polynomial features.

        Args:
            X: An array, a data frame or a series.
            y: One value per row.
            weights: One non-negative value per row, or ``None`` for ones.
            names: One name per column of X, or ``None`` for those of a data frame.
            degree: The degree of the polynomial features.
            intercept: Whether the model has an intercept, so that they may be centered.
            drop_first: Whether to drop the first level of each categorical column.
            allow_sparse: Whether X may be a SciPy sparse array.
            defer_range_check: Whether the check of the values of X may be left to
                `validate_range`, which the caller must then call. That saves a pass over X.
        """
        X = to_frame_if_series(X)
        names = get_series_names(X) if names is None else tuple(map(str, names))
        original_names = None if names is None else get_column_names(X)
        is_range_unchecked = False
        if is_tabular(X):
            matrix = read_training_table(X, names)
        elif defer_range_check and weights is None and degree == 1:
            matrix = convert_matrix(X, names, training=True, sparse=allow_sparse)
            is_range_unchecked = True
        else:
            matrix = check_matrix(X, names, sparse=allow_sparse)
        y = check_vector("y", y, matrix.shape[0])
        weights = check_weights(weights, len(y))
        if not weights.any():
            raise ValueError("weights are all zero, so there is nothing to fit")
        if isinstance(matrix, NumericTable):
            features, encoder = _encode_table(
                matrix, weights, original_names, drop_first=drop_first
            )
            data = cls(features, y, weights, encoder.feature_names, encoder=encoder)
        else:
            data = cls(matrix, y, weights, names, is_range_unchecked=is_range_unchecked)
        return data.expand_polynomial(degree, intercept)

    def validate_range(self, statistics: SufficientStatistics | None = None) -> TrainingData:
        """Run a deferred `check_range` on X. The ``statistics`` of all rows save a pass over it."""
        if not self.is_range_unchecked:
            return self
        column_squares = None
        if statistics is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                mean_squares = statistics.variance + statistics.mean**2
                column_squares = mean_squares[:-1] * statistics.weight_sum
        check_range("X", self.X, self.names, column_squares=column_squares)
        return replace(self, is_range_unchecked=False)

    @property
    def has_imputed_values(self) -> bool:
        """Whether X had missing values, which each training set must impute from its own rows."""
        encoder = (self.source or self).encoder
        return encoder is not None and bool(encoder.missing_counts.any())

    @property
    def differs_by_fold(self) -> bool:
        """Whether each training set needs a separate X, from `refit_preprocessing`."""
        return self.polynomial is not None or self.has_imputed_values

    def count_rows(self, weights: np.ndarray) -> int:
        """Return the number of input rows that the non-zero ``weights`` represent."""
        return int(np.count_nonzero(weights))

    def count_distinct_rows(self) -> int:
        """Return the number of distinct rows of non-zero weight, capped at p + 1."""
        row_hashes = set()
        for row_index in map(int, np.flatnonzero(self.weights)):
            row_hashes.add(hash(get_row_bytes(self.X, row_index)))
            if len(row_hashes) > self.X.shape[1]:
                break
        return len(row_hashes)

    def has_precise_rows(self) -> bool:
        """Whether the rows are more precise than their cross-products. A stream's may not be."""
        return True

    def expand_polynomial(self, degree: int, intercept: bool) -> TrainingData:
        """Return the same rows with their polynomial features up to ``degree`` as columns."""
        degree = check_integer("degree", degree, 1)
        if degree == 1:
            return self
        if is_sparse(self.X):
            raise ValueError(
                f"degree needs a dense X if it is above 1, and it is {degree}: polynomial features "
                "are centered, so they are not sparse"
            )
        polynomial, features = _fit_polynomial(self.X, self.weights, degree, is_centered=intercept)
        names = polynomial.get_names(self.names or make_default_names(self.X.shape[1]))
        try:
            check_range("a polynomial term of X", features, names)
        except InvalidValueError as error:
            raise copy.replace(error, hint="rescale X, or lower the degree") from None
        return TrainingData(
            features,
            self.y,
            self.weights,
            names,
            polynomial=polynomial,
            source=self,
            is_centered=intercept,
        )

    def refit_preprocessing(self, weights: np.ndarray) -> TrainingData:
        """Return the same rows, with imputation and polynomial centering fitted to ``weights``."""
        source = self.source or self
        X = source.X
        if source.encoder and self.has_imputed_values:
            X = source.encoder.reimpute(X, weights)
        if self.polynomial is None:
            return replace(self, X=X)
        polynomial, features = _fit_polynomial(
            X, weights, self.polynomial.degree, is_centered=self.is_centered
        )
        return replace(self, X=features, polynomial=polynomial)


def read_training_data(
    X: object,
    y: object,
    names: FeatureNames,
    options: Options,
    *,
    allow_sparse: bool = False,
    defer_range_check: bool = False,
) -> TrainingData:
    """Call `TrainingData.from_arrays` with the weights, degree and intercept of ``options``."""
    return TrainingData.from_arrays(
        X,
        y,
        weights=options.get("weights"),
        names=names,
        degree=options.get("degree", 1),
        intercept=options.get("intercept", True),
        allow_sparse=allow_sparse,
        defer_range_check=defer_range_check,
    )


def _fit_polynomial(
    X: np.ndarray, weights: np.ndarray, degree: int, *, is_centered: bool
) -> tuple[PolynomialFeatures, np.ndarray]:
    with np.errstate(over="ignore", invalid="ignore"):  # `check_range` reports an overflow
        columns = np.asfortranarray(X, float)
        return PolynomialFeatures.from_training_rows(columns, weights, degree, is_centered)


def _encode_table(
    table: NumericTable,
    weights: np.ndarray,
    original_names: tuple[str, ...] | None,
    *,
    drop_first: bool,
) -> tuple[np.ndarray, TableEncoder]:
    """Fit an encoder to ``table``, and return the validated features with it."""
    encoder = TableEncoder.from_table(table, weights, drop_first, parallel_map)
    has_seen_all_rows = bool(weights.all())
    X = encoder.encode(table, is_complete=has_seen_all_rows)
    # The encoder knows the range of each column, which usually saves another pass over X.
    if not (has_seen_all_rows and X.size and _has_moderate_range(encoder)):
        X = check_matrix(X, encoder.feature_names)
    if original_names and len(set(original_names)) == len(original_names):  # else ambiguous
        encoder = replace(encoder, original_names=original_names)
    return X, encoder


def _has_moderate_range(encoder: TableEncoder) -> bool:
    """Return whether every column is so far within the limits that `check_range` must pass."""
    magnitudes = np.fmax(np.abs(encoder.minimums), np.abs(encoder.maximums))
    is_moderate = (magnitudes > MAX_INPUT_MAGNITUDE**-0.5) & (magnitudes < MAX_INPUT_MAGNITUDE**0.5)
    return bool((is_moderate | (magnitudes == 0)).all())
