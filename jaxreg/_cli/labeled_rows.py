"""Parse the target, the weights and the groups of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxreg._cli.total_rows import check_no_total_rows
from jaxreg._tabular.column_parsers import Categories, parse_categories
from jaxreg._tabular.raw_table import RawTable
from jaxreg._tabular.table import format_value
from jaxreg._tabular.type_inference import ColumnType


@dataclass(frozen=True)
class ColumnRoles:
    """The options that name columns, as the user spelled them."""

    target: str
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None
    log_target: bool = False


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """The rows of a table that have a target value."""

    table: RawTable
    y: np.ndarray  # (n,) in the units of the file
    fitted_y: np.ndarray  # (n,) what the model is fitted to: `y`, or its log
    weights: np.ndarray  # (n,)
    groups: Categories | None
    unlabeled_row_numbers: np.ndarray  # of the rows that were removed from `table`

    @classmethod
    def from_table(
        cls, table: RawTable, roles: ColumnRoles, *, is_batch: bool = False
    ) -> LabeledRows:
        """Parse and validate the columns in `roles`.

        With `is_batch`, the table may have no labeled row, and is not searched for totals.
        """
        target = table.resolve_name(roles.target)
        y = _parse_numeric_column(table, target)
        is_unlabeled = np.isnan(y)
        unlabeled_row_numbers = table.row_numbers[is_unlabeled]
        if len(unlabeled_row_numbers):
            table = table.select_rows(np.flatnonzero(~is_unlabeled))
            y = y[~is_unlabeled]

        # A row of totals has no weight or group, so it must be reported before those are checked.
        if not is_batch:
            if not len(y):
                raise ValueError(f"{table.source_name} has no rows with a value of {target!r}")
            check_no_total_rows(table, target, y)
        if roles.log_target:
            _check_column_values(table, target, y, y > 0, "--log-target needs values above 0")
        return cls(
            table=table,
            y=y,
            fitted_y=np.log(y) if roles.log_target else y,
            weights=_parse_weights(table, roles.weights) if roles.weights else np.ones(len(y)),
            groups=_parse_groups(table, roles.groups) if roles.groups else None,
            unlabeled_row_numbers=unlabeled_row_numbers,
        )

    def compute_target_sums(self, row_indices: np.ndarray) -> np.ndarray:
        """Return the weighted sums of `y` and of `fitted_y` over `row_indices`."""
        y, fitted_y = self.y[row_indices], self.fitted_y[row_indices]
        targets = np.array([y, fitted_y])
        return targets @ self.weights[row_indices]


def _check_column_values(
    table: RawTable, name: str, values: np.ndarray, is_valid: np.ndarray, requirement: str
) -> None:
    """Raise a ValueError that states `requirement` for the first row where not `is_valid`."""
    if is_valid.all():
        return
    row_index = int(is_valid.argmin())
    value = format_value(float(values[row_index])) or "a missing value"
    location = table.format_location(row_index, name)
    raise ValueError(f"{table.source_name} has {value} at {location}: {requirement}")


def _parse_numeric_column(table: RawTable, name: str) -> np.ndarray:
    is_boolean = table.get_column(name).infer_type() == "boolean"
    column_type: ColumnType = "boolean" if is_boolean else "number"
    return table.parse_columns({name: column_type}).values[:, 0]


def _parse_weights(table: RawTable, name: str) -> np.ndarray:
    weights = _parse_numeric_column(table, name)
    _check_column_values(table, name, weights, weights >= 0, "a weight must be 0 or more")
    return weights


def _parse_groups(table: RawTable, name: str) -> Categories:
    groups = parse_categories(table.get_column(name).to_strings())
    if "" in groups.labels:
        has_group = groups.codes != groups.labels.index("")
        codes = np.where(has_group, groups.codes, np.nan)
        _check_column_values(table, name, codes, has_group, "each row needs a group")
    return groups
