"""A table of named columns in numeric form, and the lookup of columns by name."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxreg._tabular.type_inference import ColumnType
from jaxreg._tabular.value_parsers import SECONDS_PER_DAY, normalize_column_name

MAX_SUGGESTED_NAMES = 5
MAX_LISTED_NAMES = 20


@dataclass(frozen=True, eq=False)
class NumericTable:
    """Named columns as numbers.

    A missing value is NaN, a date is in days since 1970, and a category is an index into the
    column's `labels`.
    """

    names: tuple[str, ...]
    kinds: tuple[ColumnType, ...]
    values: np.ndarray  # (n, columns)
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by categorical column

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, rows: np.ndarray | slice) -> NumericTable:
        return replace(self, values=self.values[rows])

    def select_columns(self, names: Sequence[str]) -> NumericTable:
        """Return the columns that match `names`, in that order and under those names."""
        if tuple(names) == self.names:
            return self
        indices = find_column_indices(names, self.names, "X")
        selected = NumericTable(
            names=tuple(self.names[index] for index in indices),
            kinds=tuple(self.kinds[index] for index in indices),
            values=self.values[:, indices],
            labels=self.labels,
        )
        return selected.rename_columns(names)

    def rename_columns(self, names: Sequence[str]) -> NumericTable:
        if tuple(names) == self.names:
            return self
        labels = {
            new_name: self.labels.get(old_name, ())
            for new_name, old_name in zip(names, self.names, strict=True)
        }
        return replace(self, names=tuple(names), labels=labels)


def format_value(value: float, column_type: ColumnType | None = None) -> str:
    """Format a number, boolean or date of a `NumericTable`. NaN gives the empty string."""
    if np.isnan(value):
        return ""
    if np.isinf(value):
        return str(value)
    if column_type == "date":
        timestamp = np.datetime64(round(value * SECONDS_PER_DAY), "s")
        return str(timestamp).removesuffix("T00:00:00")
    if column_type == "boolean":
        return str(bool(value))
    return repr(value).removesuffix(".0")


def find_column_indices(
    requested_names: Sequence[str], available_names: Sequence[str], source_name: str
) -> list[int]:
    """Return the index in `available_names` of each of `requested_names`.

    A name with no exact match is matched without regard to case, spaces and underscores.

    Raises:
        ValueError: If a name has no match or several. The message starts with `source_name`.
    """
    name_counts = Counter(available_names)
    index_by_name = {name: index for index, name in enumerate(available_names)}
    inexact_matches: dict[str, list[str]] = {}
    if not name_counts.keys() >= set(requested_names):
        for name in name_counts.keys() - set(requested_names):
            inexact_matches.setdefault(normalize_column_name(name), []).append(name)

    indices = []
    for name in requested_names:
        if name in name_counts:
            matches = [name]
        else:
            matches = inexact_matches.pop(normalize_column_name(name), [])
        if not matches:
            suggestion = _suggest_column_names(name, available_names)
            raise ValueError(f"{source_name} has no column named {name!r}. {suggestion}")
        if len(matches) > 1 or name_counts[matches[0]] > 1:
            raise ValueError(f"{source_name} has more than one column named {name!r}: rename one")
        indices.append(index_by_name[matches[0]])
    return indices


def check_unique_names(names: Sequence[str], source_name: str) -> None:
    """Raise a ValueError if `names` has a duplicate."""
    if len(set(names)) < len(names):
        find_column_indices(names, names, source_name)


def _suggest_column_names(name: str, available_names: Sequence[str]) -> str:
    """List the `available_names` that are similar to `name`, or else the first ones."""

    def format_names(names: Sequence[str]) -> str:
        return ", ".join(f"{listed_name!r:.60}" for listed_name in names)

    requested_key = normalize_column_name(name)
    name_by_key = {normalize_column_name(available): available for available in available_names}
    similar_keys = difflib.get_close_matches(requested_key, name_by_key)
    similar_keys += [key for key in name_by_key if requested_key in key]
    if similar_keys:
        similar_names = [name_by_key[key] for key in dict.fromkeys(similar_keys)]
        return f"Near matches: {format_names(similar_names[:MAX_SUGGESTED_NAMES])}"
    ellipsis = ", …" if len(available_names) > MAX_LISTED_NAMES else ""
    return f"It has {format_names(available_names[:MAX_LISTED_NAMES])}{ellipsis}"
