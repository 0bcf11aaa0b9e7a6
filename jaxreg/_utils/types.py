"""The types of the data arguments of public functions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from numpy.typing import ArrayLike


class DataFrame(Protocol):
    """A pandas, Polars or Dask data frame."""

    @property
    def columns(self) -> Any: ...


class SparseArray(Protocol):
    """A SciPy sparse array or matrix."""

    def tocsr(self) -> Any: ...


class Splitter(Protocol):
    """A scikit-learn splitter, such as ``TimeSeriesSplit``."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterable[Any]: ...


class ParsedTable(Protocol):
    """The columns that the command has read from a file."""

    @property
    def kinds(self) -> Any: ...


type MatrixLike = ArrayLike | DataFrame | SparseArray | ParsedTable
type TargetsLike = ArrayLike | DataFrame
type ChunksLike = Iterable[Any] | Callable[[], Iterable[Any]]
type FoldsLike = int | str | ArrayLike | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
type FeatureNames = Sequence[str] | None
