"""Convert inputs to arrays, or raise an error that says what is invalid and where.

This module imports no JAX, so that a saved model predicts without it. In every function, ``name``
is the parameter that error messages refer to, and ``allow_tiny`` is as in `check_range`.
"""

import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from jaxreg._data.errors import InvalidValueError
from jaxreg._data.sparse_utils import (
    Matrix,
    compute_column_squares,
    copy_to_csr,
    find_nonempty_columns,
    is_sparse,
    to_dense,
)
from jaxreg._tabular.dataframes import get_frame_names, is_tabular
from jaxreg._utils.types import FeatureNames

# Sums of squares of larger values, or of their reciprocals, can leave the range of float64.
MAX_INPUT_MAGNITUDE = 1e100
_MAX_SUM_OF_SQUARES = MAX_INPUT_MAGNITUDE**2 / 2  # a smaller sum proves that no term is too large
_MIN_SUM_OF_SQUARES = MAX_INPUT_MAGNITUDE**-2


def make_default_names(column_count: int) -> tuple[str, ...]:
    """Return the names of unnamed features: x0, x1 and so on."""
    return tuple(f"x{index}" for index in range(column_count))


def make_target_names(y: object, target_count: int) -> tuple[str, ...]:
    """Return the column names of y if it is a data frame, else y0, y1 and so on."""
    return get_column_names(y) or tuple(f"y{index}" for index in range(target_count))


def get_column_names(X: object) -> tuple[str, ...] | None:
    """Return the column names of a data frame, or ``None`` for any other input."""
    return get_frame_names(X) if is_tabular(X) else None


def check_matrix(
    X: object, names: FeatureNames = None, *, training: bool = True, sparse: bool = False
) -> Matrix:
    """Return X as a matrix of finite numbers. A vector becomes one column.

    Args:
        X: The input, which is not copied if it is a NumPy array of numbers.
        names: One name per column.
        training: Whether X is all of the training data, and so must not be empty or tiny.
        sparse: Whether X may be sparse. It is then returned as a CSR array.
    """
    matrix = convert_matrix(X, names, training=training, sparse=sparse)
    check_range("X", matrix, names, allow_tiny=not training)
    return matrix


def convert_matrix(X: object, names: FeatureNames, *, training: bool, sparse: bool) -> Matrix:
    """Do all of `check_matrix` except `check_range`, which the caller must apply later."""
    matrix = copy_to_csr(X) if sparse and is_sparse(X) else to_numeric_array("X", X, names)
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise ValueError(f"X must have one or two dimensions, but has shape {matrix.shape}")
    row_count, column_count = matrix.shape
    if training and (row_count == 0 or column_count == 0):
        raise ValueError(f"X is empty: it has {row_count} rows and {column_count} columns")
    if names is not None and len(names) != column_count:
        raise ValueError(f"feature_names has {len(names)} names, but X has {column_count} columns")
    return matrix


def check_vector(
    name: str, values: object, row_count: int, *, allow_tiny: bool = False
) -> np.ndarray:
    """Return a new vector of ``row_count`` finite floats. ``values`` may be a single column."""
    vector = check_row_count(name, to_numeric_array(name, values), row_count)
    check_range(name, vector, None, allow_tiny=allow_tiny)
    return vector.astype(float)


def check_weights(values: object, row_count: int, *, allow_tiny: bool = False) -> np.ndarray:
    """Return the argument ``weights`` as non-negative floats. ``None`` gives ones."""
    if values is None:
        return np.ones(row_count)
    weights = check_vector("weights", values, row_count, allow_tiny=allow_tiny)
    is_negative = weights < 0
    if is_negative.any():
        row_index = int(is_negative.argmax())
        description = f"weights must not be negative, but has {weights[row_index]}"
        raise InvalidValueError(description, row_index)
    return weights


def check_targets(
    name: str, values: object, row_count: int, *, allow_tiny: bool = False
) -> np.ndarray:
    """Return a new matrix ``(row_count, T)`` of finite floats. A vector becomes one column."""
    column_names = get_column_names(values)
    array = to_numeric_array(name, values, column_names)
    if array.ndim != 2 or array.shape[1] <= 1:
        return check_vector(name, array, row_count, allow_tiny=allow_tiny)[:, None]
    check_row_count(name, array[:, 0], row_count)
    check_range(name, array, column_names, allow_tiny=allow_tiny)
    return array.astype(float, order="C")


def check_row_count(name: str, array: np.ndarray, row_count: int) -> np.ndarray:
    """Return ``array`` as a vector, which must have one value for each row of X."""
    if array.ndim == 0 or array.shape[1:] not in [(), (1,)]:
        raise ValueError(f"{name} must hold one value per row, but has shape {array.shape}")
    if len(array) != row_count:
        raise ValueError(f"{name} has {len(array)} rows, but X has {row_count}")
    return array.ravel()


def check_nonnegative_vector(name: str, values: Any) -> np.ndarray:
    """Return a scalar or a sequence, such as a λ grid, as a new vector of non-negative floats."""
    vector = np.array(to_numeric_array(name, values), float, ndmin=1)
    if vector.ndim != 1 or vector.size == 0:
        raise ValueError(f"{name} must be a flat, non-empty list, but has shape {vector.shape}")
    is_valid = np.isfinite(vector) & (vector >= 0)
    if not is_valid.all():
        index = is_valid.argmin()
        subject = f"entry {index}" if np.ndim(values) else "it"
        raise ValueError(
            f"{name} must be finite and not negative, but {subject} is {vector[index]}"
        )
    return vector


def to_numeric_array(name: str, values: Any, names: Sequence[str] | None = None) -> np.ndarray:
    """Return ``values`` as an array of any shape. A real numeric dtype is preserved."""
    if "jax" in sys.modules and isinstance(values, sys.modules["jax"].core.Tracer):
        raise TypeError(f"{name} is being traced by JAX: under jit, vmap or grad, use jaxreg.solve")
    if is_sparse(values):
        raise TypeError(f"{name} is sparse, and here it must be dense: pass {name}.toarray()")
    if np.ma.isMaskedArray(values):  # asarray would drop the mask
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "cmM":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    # Convert again, since one string in a list makes every element of ``array`` a string.
    return _convert_objects(name, np.asarray(values, dtype=object), names)


def _convert_objects(name: str, objects: np.ndarray, names: Sequence[str] | None) -> np.ndarray:
    invalid_types = {
        element_type
        for element_type in set(map(type, objects.flat))
        if not issubclass(element_type, numbers.Real | np.bool_ | Decimal)
    }
    if not invalid_types:
        return objects.astype(float)
    index = next(index for index, value in np.ndenumerate(objects) if type(value) in invalid_types)
    description = f"{name} must hold numbers, but has {objects[index]!r:.60}"
    if objects.ndim == 0:
        raise ValueError(description)
    raise InvalidValueError.from_index(description, index, names)


def check_range(
    name: str,
    array: Matrix,
    names: FeatureNames,
    *,
    allow_tiny: bool = False,
    column_squares: np.ndarray | None = None,
) -> None:
    """Raise `InvalidValueError` for NaN, infinity or a magnitude of `MAX_INPUT_MAGNITUDE` or more.

    Args:
        name: The parameter that the error refers to.
        array: A vector or a matrix. If it is valid, it is read once and not copied.
        names: The names of its columns.
        allow_tiny: Whether to accept a non-zero column whose norm is below the reciprocal of that
            limit. One chunk of a column may be so small, and so may rows to predict.
        column_squares: The sum of squares of each column, if known. That saves reading ``array``.
    """
    matrix = array[:, None] if array.ndim == 1 else array
    if allow_tiny and _has_small_norm(matrix):
        return
    if column_squares is None:
        column_squares = compute_column_squares(matrix)
    is_in_range = column_squares < _MAX_SUM_OF_SQUARES
    if not allow_tiny:
        is_in_range &= column_squares > _MIN_SUM_OF_SQUARES
    if is_in_range.all():
        return
    for column_index in np.flatnonzero(~is_in_range & find_nonempty_columns(matrix)):
        column = to_dense(matrix[:, [column_index]])[:, 0].astype(float)
        is_invalid = ~(np.abs(column) < MAX_INPUT_MAGNITUDE)
        if not allow_tiny and column_squares[column_index] <= _MIN_SUM_OF_SQUARES:
            is_invalid |= column != 0
        if is_invalid.any():
            row_index = int(is_invalid.argmax())
            value = float(column[row_index])
            raise InvalidValueError.from_index(
                f"{name} has {'NaN' if np.isnan(value) else value}",
                (int(row_index), int(column_index))[: array.ndim],
                names,
                hint="rescale it" if np.isfinite(value) else "impute it or drop the row",
            )


def _has_small_norm(matrix: Matrix) -> bool:
    """Return whether one BLAS dot product proves that no element is NaN or too large."""
    if not (isinstance(matrix, np.ndarray) and matrix.dtype == float and matrix.flags.forc):
        return False
    elements = matrix.ravel("K")
    with np.errstate(over="ignore", invalid="ignore"):
        return elements @ elements < _MAX_SUM_OF_SQUARES
