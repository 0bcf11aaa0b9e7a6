"""Select the feature columns of a file, and describe the columns that may be misinterpreted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxreg._cli.labeled_rows import ColumnRoles, LabeledRows
from jaxreg._tabular.raw_table import RawColumn, RawTable
from jaxreg._tabular.readers import FileReader
from jaxreg._tabular.string_column import StringColumn
from jaxreg._tabular.table import NumericTable
from jaxreg._tabular.type_inference import ColumnType
from jaxreg._tabular.value_parsers import normalize_column_name

MIN_ID_ROWS = 20  # with fewer rows, distinct values are no evidence of an id
MIN_TEXT_ID_DISTINCT_FRACTION = 0.9
MIN_INTEGER_ID_DENSITY = 0.8  # the fraction of the integers in its range that an id column has
MAX_LISTED_UNLABELED_ROWS = 5

ID_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(p?id|uuid|key|index|rownames|unnamed)([\W_]|$))|[a-z]I[Dd]$"
)
POSTAL_CODE_NAME_PATTERN = re.compile(r"zip(code)?|post(al)?code|plz")
CODE_NAME_PATTERN = re.compile(r".*(code|class|type)")


@dataclass(frozen=True, eq=False)
class ColumnAnalysis:
    """Labeled rows, with their feature columns and the findings about the file."""

    rows: LabeledRows
    X: NumericTable
    target: str  # as the file spells it
    log_target: bool
    column_roles: dict[str, str]  # "target", "groups" or "weights", by column name
    excluded_columns: dict[str, str]  # for each column that is not in `X`, its role or the reason
    likely_ids: list[str]
    reader_notes: Sequence[str]
    column_notes: list[str]
    unlabeled_row_count: int
    first_unlabeled_row_numbers: list[int]

    @classmethod
    def from_file(cls, reader: FileReader, roles: ColumnRoles) -> ColumnAnalysis:
        result = reader.read_table([roles.target])
        return cls.from_table(result.table, roles, reader_notes=result.notes)

    @classmethod
    def from_table(
        cls,
        table: RawTable,
        roles: ColumnRoles,
        *,
        reader_notes: Sequence[str] = (),
        sample_fraction: float = 1,
    ) -> ColumnAnalysis:
        """Analyze `table`, which has `sample_fraction` of the rows of its file."""
        target = table.resolve_name(roles.target)
        column_roles = _resolve_column_roles(table, roles)
        dropped_names = _resolve_name_lists(table, roles.drop)
        excluded_columns = dict.fromkeys(dropped_names, "dropped") | column_roles
        categorical_names = _resolve_name_lists(table, roles.categorical)
        if target in categorical_names:
            raise ValueError(f"the target {target!r} must be a number, and cannot be categorical")

        rows = LabeledRows.from_table(table, roles)
        column_types: dict[str, ColumnType | None] = {
            name: "category" if name in categorical_names or _is_postal_code_name(name) else None
            for name in table.names
            if name not in excluded_columns
        }
        X = rows.table.parse_columns(column_types)
        findings = {
            name: _inspect_column(rows.table, X, index, sample_fraction)
            for index, name in enumerate(X.names)
            if name not in categorical_names
        }
        for name, finding in findings.items():
            if finding.exclusion_reason:
                excluded_columns[name] = f"left out: {finding.exclusion_reason}"
        feature_columns = [name for name in X.names if name not in excluded_columns]
        if not feature_columns:
            raise ValueError(f"{table.source_name} has no column left to predict {target!r} from")

        unlabeled_numbers = rows.unlabeled_row_numbers
        return cls(
            rows=rows,
            X=X.select_columns(feature_columns),
            target=target,
            log_target=roles.log_target,
            column_roles=column_roles,
            excluded_columns=excluded_columns,
            likely_ids=[name for name, finding in findings.items() if finding.is_likely_id],
            reader_notes=reader_notes,
            column_notes=[finding.note for finding in findings.values() if finding.note],
            unlabeled_row_count=len(unlabeled_numbers),
            first_unlabeled_row_numbers=unlabeled_numbers[:MAX_LISTED_UNLABELED_ROWS].tolist(),
        )

    @property
    def notes(self) -> list[str]:
        """Everything that the user should know about how the file was interpreted."""
        notes = list(self.reader_notes)
        if self.unlabeled_row_count:
            notes.append(self._describe_unlabeled_rows())
        return notes + self.column_notes

    def with_rows(self, rows: LabeledRows) -> ColumnAnalysis:
        """Return this analysis for other `rows` of the same file, parsed as the same types."""
        column_types = dict(zip(self.X.names, self.X.kinds, strict=True))
        X = rows.table.parse_columns(column_types, can_override_types=True)
        return replace(self, rows=rows, X=X)

    def _describe_unlabeled_rows(self) -> str:
        count = self.unlabeled_row_count
        numbers = ", ".join(map(str, self.first_unlabeled_row_numbers))
        if count > len(self.first_unlabeled_row_numbers):
            numbers += ", …"
        subject = "1 row has" if count == 1 else f"{count:,} rows have"
        row_unit = self.rows.table.row_unit
        return f"{subject} no {self.target}, and so no part in the fit: {row_unit} {numbers}."


class _ColumnFinding(NamedTuple):
    note: str | None = None
    exclusion_reason: str | None = None
    is_likely_id: bool = False


def _resolve_column_roles(table: RawTable, roles: ColumnRoles) -> dict[str, str]:
    """Return the role of the target, groups and weights columns, which must be distinct."""
    column_roles = {table.resolve_name(roles.target): "target"}
    for role, requested_name in [("groups", roles.groups), ("weights", roles.weights)]:
        if not requested_name:
            continue
        name = table.resolve_name(requested_name)
        if name in column_roles:
            raise ValueError(f"{name!r} cannot be both the {column_roles[name]} and the {role}")
        column_roles[name] = role
    return column_roles


def _resolve_name_lists(table: RawTable, option_values: Sequence[str]) -> list[str]:
    """Resolve the values of a repeatable option: each one name, or comma-separated names."""
    column_keys = set(map(normalize_column_name, table.names))
    names = []
    for value in option_values:
        is_single_name = normalize_column_name(value) in column_keys  # a name may have a comma
        parts = [value] if is_single_name else value.split(",")
        names += [table.resolve_name(part.strip()) for part in parts if part.strip()]
    return names


def _is_postal_code_name(name: str) -> bool:
    return bool(POSTAL_CODE_NAME_PATTERN.fullmatch(normalize_column_name(name)))


def _inspect_column(
    table: RawTable, X: NumericTable, column_index: int, sample_fraction: float
) -> _ColumnFinding:
    name = X.names[column_index]
    values = X.values[:, column_index]
    observed_values = values[~np.isnan(values)]
    if not len(observed_values):
        return _ColumnFinding(exclusion_reason="all blank")
    distinct_values = np.unique(observed_values)
    column_type = X.kinds[column_index]
    if column_type == "category":
        return _inspect_category(name, X.labels[name], len(distinct_values), len(observed_values))
    if column_type == "number" and not (distinct_values % 1).any():
        return _inspect_integers(
            table, name, distinct_values, len(observed_values), sample_fraction
        )
    return _ColumnFinding()


def _is_id_by_name(name: str, distinct_count: int, row_count: int) -> bool:
    return bool(ID_NAME_PATTERN.search(name)) and 2 * distinct_count > row_count


def _inspect_category(
    name: str, labels: Sequence[str], distinct_count: int, row_count: int
) -> _ColumnFinding:
    is_mostly_distinct = (
        row_count >= MIN_ID_ROWS and distinct_count > MIN_TEXT_ID_DISTINCT_FRACTION * row_count
    )
    if is_mostly_distinct or _is_id_by_name(name, distinct_count, row_count):
        return _ColumnFinding(
            note=f"{name!r} looks like an id or free text, and is left out.",
            exclusion_reason="an id, or free text",
            is_likely_id=True,
        )
    first_label_by_key: dict[str, str] = {}
    for label in labels:
        first_label = first_label_by_key.setdefault(label.casefold(), label)
        if first_label != label:
            note = f"{name!r} has both {first_label!r} and {label!r}, as two categories."
            return _ColumnFinding(note)
    return _ColumnFinding()


def _inspect_integers(
    table: RawTable, name: str, distinct_values: np.ndarray, row_count: int, sample_fraction: float
) -> _ColumnFinding:
    distinct_count = len(distinct_values)
    is_sequential = (
        row_count >= MIN_ID_ROWS
        and distinct_count == row_count
        and row_count > MIN_INTEGER_ID_DENSITY * sample_fraction * float(np.ptp(distinct_values))
    )
    if is_sequential or _is_id_by_name(name, distinct_count, row_count):
        note = f"{name!r} looks like an id, and is used as a number: consider --drop {name!r}"
        if distinct_count < row_count:
            note += f", or --groups {name!r}, as {row_count - distinct_count:,} rows repeat one"
        return _ColumnFinding(f"{note}.", is_likely_id=True)
    has_code_name = CODE_NAME_PATTERN.fullmatch(normalize_column_name(name))
    if distinct_count > 2 and (has_code_name or _has_leading_zeros(table.get_column(name))):
        note = f"{name!r} may be a code, but is used as a number: see --categorical."
        return _ColumnFinding(note)
    return _ColumnFinding()


def _has_leading_zeros(column: RawColumn) -> bool:
    """Return whether any integer in `column` is written with a leading zero."""
    if not isinstance(column.values, StringColumn):
        return False
    strings = column.values.strings
    candidates = strings[np.strings.startswith(strings, "0")]
    return bool((np.strings.isdigit(candidates) & (np.strings.str_len(candidates) > 1)).any())
