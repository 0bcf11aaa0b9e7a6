"""The linear models' input validation, adapted to the non-linear models."""

import numbers
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.sparse_utils import to_dense
from jaxreg._data.training_data import TrainingData
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._utils.formatting import warn_at_caller
from jaxreg._utils.types import FeatureNames, MatrixLike


class TrainingArrays(NamedTuple):
    """Float copies of the training rows that have a positive weight."""

    X: np.ndarray  # (n, p)
    y: np.ndarray  # (n,)
    weights: np.ndarray  # (n,)
    features: FeatureTransformer


def load_training_arrays(
    X: MatrixLike, y: ArrayLike, weights: ArrayLike | None, feature_names: FeatureNames
) -> TrainingArrays:
    """Validate and encode the training data, and drop the rows of weight 0."""
    data = TrainingData.from_arrays(X, y, weights, feature_names)
    has_weight = data.weights > 0
    matrix = np.asarray(data.X[has_weight], float)
    features = FeatureTransformer.from_training_data(data, matrix.std(axis=0))
    return TrainingArrays(matrix, data.y[has_weight], data.weights[has_weight], features)


def load_prediction_rows(features: FeatureTransformer, X: MatrixLike) -> np.ndarray:
    """Validate and encode new rows. A scalar is one row of a model with one column."""
    rows = features.transform([X] if isinstance(X, numbers.Real) else X)
    return np.asarray(to_dense(rows), float)


def warn_if_not_finite(values: np.ndarray, subject: str) -> None:
    """Warn if any row of ``values`` has no finite element. ``subject`` starts the message."""
    trailing_axes = tuple(range(1, values.ndim))
    failed_rows = np.flatnonzero(~np.isfinite(values).any(axis=trailing_axes))
    if len(failed_rows):
        message = (
            f"{subject} is undefined or overflows at {len(failed_rows)} of {len(values)} rows, "
            f"first at row {failed_rows[0]}"
        )
        warn_at_caller(RuntimeWarning(message))
