"""Convert pandas and Polars data frames to tables, through Narwhals.

Frames are annotated as ``Any`` because neither library is imported here.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxreg._tabular.raw_table import RawColumn, RawTable
from jaxreg._tabular.string_column import StringColumn
from jaxreg._tabular.table import NumericTable, check_unique_names, find_column_indices
from jaxreg._tabular.type_inference import ColumnType
from jaxreg._tabular.value_parsers import SECONDS_PER_DAY

if TYPE_CHECKING:
    from narwhals import Series

MICROSECONDS_PER_DAY = SECONDS_PER_DAY * 1e6
UNSUPPORTED_OBJECT_TYPES = (Collection, complex, np.complexfloating)  # `bytes` is a Collection


def is_tabular(X: object) -> bool:
    """Return whether `X` has named columns."""
    return hasattr(type(X), "columns") or isinstance(X, NumericTable | RawTable)


def to_frame_if_series(X: Any) -> Any:
    """Convert a non-numeric series to a data frame. Return anything else unchanged."""
    is_series = hasattr(type(X), "to_frame") and hasattr(type(X), "dtype")
    return X.to_frame() if is_series and not _is_numeric_dtype(X.dtype) else X


def get_series_names(X: object) -> tuple[str] | None:
    """Return ``(X.name,)`` if `X` is a series whose name is a non-empty string."""
    name = getattr(X, "name", None) if hasattr(type(X), "to_frame") else None
    return (name,) if isinstance(name, str) and name else None


def get_frame_names(frame: Any) -> tuple[str, ...]:
    """Return the column names of a data frame or table, as strings."""
    if isinstance(frame, NumericTable | RawTable):
        return frame.names
    if hasattr(type(frame), "collect"):
        raise TypeError("X is a lazy frame: pass X.collect()")
    columns = frame.columns
    return tuple(map(str, columns.tolist() if hasattr(columns, "tolist") else columns))


def read_training_table(X: Any, names: Sequence[str] | None = None) -> NumericTable:
    """Parse every column of `X` as its inferred type. `names` replace the frame's column names."""
    if isinstance(X, NumericTable):
        return X
    frame_names = get_frame_names(X)
    names = frame_names if names is None else tuple(names)
    if len(names) != len(frame_names):
        raise ValueError(
            f"feature_names has {len(names)} names, but X has {len(frame_names)} columns"
        )
    if 0 in X.shape:
        raise ValueError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns")
    check_unique_names(names, "X")
    if _is_numeric_frame(X):
        return _wrap_numeric_frame(X, names)
    return convert_to_raw_table(X, names).parse_columns(dict.fromkeys(names))


def read_prediction_table(
    X: Any, names: tuple[str, ...], kinds: Sequence[ColumnType]
) -> NumericTable:
    """Parse the columns `names` of `X` as their training types `kinds`. Ignore other columns."""
    if isinstance(X, NumericTable):
        return X.select_columns(names)
    if not isinstance(X, RawTable):
        frame_names = get_frame_names(X)
        if set(kinds) <= {"number", "boolean"} and _is_numeric_frame(X):
            return _wrap_numeric_frame(X, frame_names).select_columns(names)
        column_indices = set(find_column_indices(names, frame_names, "X"))
        X = convert_to_raw_table(X, frame_names, column_indices)
    return X.parse_columns(dict(zip(names, kinds, strict=True)))


def convert_to_raw_table(
    frame: Any, names: Sequence[str], column_indices: set[int] | None = None
) -> RawTable:
    """Convert the columns at `column_indices`, or all. `names` has one name per frame column."""
    import narwhals as nw

    narwhals_frame = nw.from_native(frame, eager_only=True)
    columns = {
        names[index]: _convert_series(series)
        for index, series in enumerate(narwhals_frame.iter_columns())
        if column_indices is None or index in column_indices
    }
    return RawTable(tuple(columns), list(columns.values()), np.arange(len(narwhals_frame)))


def _is_numeric_dtype(dtype: Any) -> bool:
    """Return whether a pandas or Polars `dtype` converts directly to a NumPy number."""
    if isinstance(dtype, np.dtype):
        return dtype.kind in "iuf"
    return hasattr(dtype, "is_float") and (dtype.is_float() or dtype.is_integer())


def _is_numeric_frame(frame: Any) -> bool:
    """Return whether `frame` converts to one array, with no work per column."""
    return hasattr(type(frame), "dtypes") and all(map(_is_numeric_dtype, set(frame.dtypes)))


def _wrap_numeric_frame(frame: Any, names: tuple[str, ...]) -> NumericTable:
    column_type: ColumnType = "number"
    return NumericTable(names, (column_type,) * len(names), np.asarray(frame))


def _convert_series(series: "Series[Any]") -> RawColumn:
    import narwhals as nw

    dtype = series.dtype
    is_missing = series.is_null().to_numpy()
    if dtype.is_nested() or dtype == nw.Binary:
        return RawColumn(np.zeros(len(is_missing)), unsupported_dtype=str(dtype))
    observed = series.drop_nulls() if is_missing.any() else series

    if dtype == nw.Boolean:
        return _make_float_column(observed.cast(nw.Float64).to_numpy(), is_missing, "boolean")
    if dtype.is_numeric():
        return _make_float_column(observed.cast(nw.Float64).to_numpy(), is_missing, "number")
    if dtype in (nw.Date, nw.Datetime):
        days = observed.dt.timestamp("us").to_numpy() / MICROSECONDS_PER_DAY
        return _make_float_column(days, is_missing, "date")
    if dtype == nw.Duration:
        days = observed.to_numpy() / np.timedelta64(1, "D")
        return _make_float_column(days, is_missing, "number")
    if dtype in (nw.Categorical, nw.Enum):
        strings = _convert_strings(observed, is_missing, has_string_dtype=False)
        return RawColumn(strings, "category")
    if dtype == nw.String:
        return RawColumn(_convert_strings(observed, is_missing, has_string_dtype=True))
    return _convert_objects(observed.to_list(), is_missing)


def _make_float_column(
    observed_values: np.ndarray, is_missing: np.ndarray, column_type: ColumnType
) -> RawColumn:
    if not is_missing.any():
        return RawColumn(observed_values, column_type)
    values = np.full(len(is_missing), np.nan)
    values[~is_missing] = observed_values
    return RawColumn(values, column_type)


def _convert_strings(
    observed: "Series[Any]", is_missing: np.ndarray, *, has_string_dtype: bool
) -> StringColumn:
    """Dictionary-encode the `observed` strings. Missing rows get index 0, the empty string."""
    import narwhals as nw

    observed = observed.cast(nw.String)
    distinct_values = observed.unique().to_list()
    indices = np.zeros(len(is_missing), int)
    if distinct_values:
        codes = range(1, len(distinct_values) + 1)
        encoded = observed.replace_strict(distinct_values, codes, return_dtype=nw.Int64)
        indices[~is_missing] = encoded.to_numpy()
    strings = ["", *map(str, distinct_values)]
    return StringColumn(strings, indices, has_string_dtype=has_string_dtype)


def _convert_objects(observed_objects: list[object], is_missing: np.ndarray) -> RawColumn:
    """Convert Python objects of any types to strings. Missing rows get the empty string."""
    for object_type in dict.fromkeys(map(type, observed_objects)):
        if issubclass(object_type, UNSUPPORTED_OBJECT_TYPES) and not issubclass(object_type, str):
            return RawColumn(np.zeros(len(is_missing)), unsupported_dtype=object_type.__name__)
    indices = np.zeros(len(is_missing), int)
    indices[~is_missing] = np.arange(1, len(observed_objects) + 1)
    return RawColumn(StringColumn(["", *map(str, observed_objects)], indices))
