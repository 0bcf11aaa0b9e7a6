"""The mapping from new rows to the features that a model was fitted on."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg._data.sparse_utils import to_dense
from jaxreg._data.validation import check_matrix, make_default_names
from jaxreg._tabular.dataframes import (
    get_frame_names,
    is_tabular,
    read_prediction_table,
    to_frame_if_series,
)
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._tabular.table import NumericTable
from jaxreg._utils.types import MatrixLike

if TYPE_CHECKING:  # these modules import JAX, which a loaded model does not need
    from jaxreg._core.polynomial_features import PolynomialFeatures
    from jaxreg._data.training_data import TrainingData


@dataclass(frozen=True, eq=False)
class FeatureTransformer:
    """The features of a fitted model, and the preprocessing that produces them from ``X``.

    Attributes:
        given_names: The column names of the training data, or None for an array. With an
            ``encoder``, these are the names of the encoded columns.
        scale: ``(p,)`` standard deviation of each feature, or its root mean square if the model
            has no intercept.
        terms: The polynomial expansion if ``degree > 1``. ``scale`` and ``names`` then have
            one entry for each polynomial feature.
        encoder: The encoder of categories, dates and missing values, if ``X`` was a data frame.
    """

    given_names: tuple[str, ...] | None
    scale: np.ndarray
    terms: PolynomialFeatures | None = None
    encoder: TableEncoder | None = None

    @classmethod
    def from_training_data(cls, data: TrainingData, scale: np.ndarray) -> FeatureTransformer:
        """Return the transformer that repeats the preprocessing of ``data``."""
        source = data.source or data
        return cls(source.names, scale, data.polynomial, source.encoder)

    @property
    def column_count(self) -> int:
        """The number of columns after encoding and before polynomial expansion."""
        return len(self.terms.centre if self.terms else self.scale)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each feature, in the order of the coefficients."""
        names = self.given_names or make_default_names(self.column_count)
        return self.terms.get_names(names) if self.terms else names

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Validate, encode and expand new rows. A data frame's columns are matched by name."""
        X = to_frame_if_series(X)
        names = self.given_names
        if self.encoder:
            X = self.encoder.encode(self._read_table(X, self.encoder))
        elif is_tabular(X):
            names = names or get_frame_names(X)
            X = read_prediction_table(X, names, ["number"] * len(names)).values
        # The names are for error messages, and apply only if X has one column for each.
        if not names or getattr(X, "shape", ())[1:] != (len(names),):
            names = None
        array = check_matrix(X, names, training=False, sparse=not self.terms)
        _check_column_count(X, array.shape[1], self.column_count)
        return self.terms.expand(array) if self.terms else array

    def describe_flags(self, X: MatrixLike) -> list[str]:
        """Return, for each row, the reasons why its prediction is unreliable, or ``""``."""
        if self.encoder is None:
            raise ValueError("flags requires a model that was fitted on a data frame")
        return self.encoder.describe_flags(self._read_table(to_frame_if_series(X), self.encoder))

    @staticmethod
    def _read_table(X: MatrixLike, encoder: TableEncoder) -> NumericTable:
        """Return the columns of ``X`` that ``encoder`` reads, under their training names."""
        if is_tabular(X):
            column_names = encoder.resolve_column_names(get_frame_names(X))
            table = read_prediction_table(X, column_names, encoder.kinds)
            return table.rename_columns(encoder.names)
        if not set(encoder.kinds) <= {"number", "boolean"}:
            raise TypeError(
                "X must be a data frame, because the model has categorical or date columns; "
                f"got {type(X).__name__}"
            )
        array = to_dense(check_matrix(X, training=False, sparse=True))
        _check_column_count(X, array.shape[1], len(encoder.names))
        return NumericTable(encoder.names, encoder.kinds, array)


def _check_column_count(X: Any, actual: int, expected: int) -> None:
    if actual != expected:
        hint = ": for a single row, pass [row]" if np.ndim(X) == 1 else ""
        raise ValueError(f"X has {actual} columns, but the model has {expected}{hint}")
