"""Read a Parquet file: all of it, in batches, or as a sample. Polars is imported on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxreg._tabular.dataframes import convert_to_raw_table
from jaxreg._tabular.raw_table import RawTable
from jaxreg._tabular.value_parsers import NON_CATEGORICAL_NA_VALUES

if TYPE_CHECKING:
    import polars

PARQUET_SUFFIXES = {".parquet", ".pq"}
BATCH_ELEMENTS = 2**22
MIN_BATCH_COLUMNS = 8  # a narrower batch has as many rows as one of this width
SAMPLE_SEGMENT_COUNT = 16
SAMPLES_PER_BATCH = 4  # the size of a batch over that of a sample
MIN_SAMPLE_VALUES = 100  # observed values of each column, if the file has as many


class ParquetFile:
    """A Parquet file of which only the metadata has been read. Its rows are numbered from 1."""

    def __init__(self, path: Path) -> None:
        import polars

        self.path = path
        with self._translate_errors():
            self._scan = polars.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self.names = self._scan.collect_schema().names()
            self.row_count: int = self._scan.select(polars.len()).collect().item()

    def read_rows(self, start: int, row_count: int, names: Sequence[str] | None = None) -> RawTable:
        """Read up to `row_count` rows from index `start`, of the columns `names` or of all."""
        import polars

        column_indices = range(len(self.names)) if names is None else map(self.names.index, names)
        with self._translate_errors():
            # Select by index, because Polars interprets names such as "*" and "^a$" as patterns.
            frame = self._scan.select(polars.nth(*column_indices)).slice(start, row_count).collect()
        return _convert_frame(frame, np.arange(start, start + len(frame)))

    def iter_batches(self, names: Sequence[str]) -> Iterator[RawTable]:
        """Yield all rows of the columns `names`, about `BATCH_ELEMENTS` values at a time."""
        batch_rows = max(BATCH_ELEMENTS // max(len(names), MIN_BATCH_COLUMNS), 1)
        for start in range(0, self.row_count, batch_rows):
            yield self.read_rows(start, batch_rows, names)

    def read_sample(self) -> RawTable:
        """Read evenly spaced segments, and more rows for each column that is missing in those."""
        import polars

        index_name = "_" * (1 + max(map(len, self.names)))  # longer than any column name
        with self._translate_errors():
            parts = self._read_segments(index_name)
            subsample = polars.concat(parts)[::SAMPLE_SEGMENT_COUNT]
            for column_index in range(1, subsample.width):  # column 0 is the row index
                is_observed = _make_observed_filter(column_index, subsample.dtypes[column_index])
                observed_count = subsample.select(is_observed.sum()).item()
                if observed_count < MIN_SAMPLE_VALUES // SAMPLE_SEGMENT_COUNT:
                    observed_rows = self._scan.with_row_index(index_name).filter(is_observed)
                    parts.append(observed_rows.head(MIN_SAMPLE_VALUES).collect(engine="streaming"))
            frame = polars.concat(parts).unique(index_name).sort(index_name)
        return _convert_frame(frame.drop(index_name), frame[index_name].to_numpy().astype(int))

    def _read_segments(self, index_name: str) -> "list[polars.DataFrame]":
        """Read segments from the first row to the last, with row indices in `index_name`."""
        segment_elements = BATCH_ELEMENTS // (SAMPLES_PER_BATCH * SAMPLE_SEGMENT_COUNT)
        column_count = max(len(self.names), MIN_BATCH_COLUMNS)
        segment_rows = max(segment_elements // column_count, MIN_SAMPLE_VALUES)
        last_start = max(self.row_count - segment_rows, 0)
        starts = np.linspace(0, last_start, SAMPLE_SEGMENT_COUNT).astype(int).tolist()
        return [
            self._scan.slice(start, segment_rows).collect().with_row_index(index_name, start)
            for start in starts
        ]

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        import polars

        try:
            yield
        except polars.exceptions.PolarsError as error:
            raise ValueError(f"{self.path} cannot be read as Parquet: {error}") from None


def _convert_frame(frame: "polars.DataFrame", row_indices: np.ndarray) -> RawTable:
    """Convert `frame`, whose columns are renamed in place so that no name acts as a pattern."""
    names = frame.columns
    frame.columns = [str(index) for index in range(frame.width)]
    return replace(convert_to_raw_table(frame, names), row_numbers=row_indices + 1)


def _make_observed_filter(column_index: int, dtype: "polars.DataType") -> "polars.Expr":
    """Return an expression that is true where the column's value is not missing."""
    import polars

    column = polars.nth(column_index)
    if dtype.is_temporal() or dtype.is_nested() or dtype == polars.Binary:
        return column.is_not_null()
    strings = column.cast(polars.String).str.strip_chars().str.to_lowercase()
    return ~strings.is_in(list(NON_CATEGORICAL_NA_VALUES)).fill_null(True)
