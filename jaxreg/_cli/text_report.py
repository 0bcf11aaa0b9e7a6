"""Describe the record of a fit as sections of tables and sentences, and format them as text."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from jaxreg._cli.fit_record import COEFFICIENT_KEYS, Record
from jaxreg._utils.formatting import escape_control_characters, format_table

MAX_PRINTED_COEFFICIENTS = 15
MAX_LISTED_LEVELS = 3
MAX_LEVEL_CHARACTERS = 12
MAX_TABLE_FIELD_CHARACTERS = 60
MAX_SENTENCE_CHARACTERS = 1000
LINE_WIDTH = 100
RULE_DESCRIPTIONS = {"best": "the best", "1se": "the largest within one standard error of the best"}


class Section(NamedTuple):
    """A part of the text report or the HTML report. An empty section is omitted."""

    heading: str
    table: Sequence[Sequence[str]] = ()  # its first row is the header
    sentences: Sequence[str] = ()
    text_column_count: int = 1  # the leading columns of `table`, which are left-aligned


def format_text_report(record: Record) -> str:
    """Return the report for the terminal."""
    sections = [
        build_columns_section(record),
        build_notes_section(record),
        build_model_section(record),
        build_test_section(record),
        build_coefficients_section(record, MAX_PRINTED_COEFFICIENTS),
    ]
    return "\n\n".join(
        _format_section(section) for section in sections if section.table or section.sentences
    )


def build_columns_section(record: Record) -> Section:
    header = ["column", "read as", "in the training rows", "missing values"]
    rows = [
        [column["name"], column["read_as"], _describe_values(column), _describe_missing(column)]
        for column in record["columns"]
    ]
    return Section("Columns", table=[header, *rows], text_column_count=len(header))


def build_notes_section(record: Record) -> Section:
    return Section("Notes", sentences=record["notes"])


def build_model_section(record: Record) -> Section:
    settings = record["settings"]
    sentences = [_describe_row_counts(record["rows"]), _describe_objective(record)]
    if settings["penalty"] != "none":
        rule = RULE_DESCRIPTIONS[settings["rule"]]
        sentences.append(f"λ = {record['lambda']:.4g}, {rule} over {settings['folds']} folds.")

    gap = f"{record['certificate']} up to {record['gap']:.1e}"
    if record["certified"]:
        sentences.append(f"All fits converged ({gap}).")
    else:
        sentences.append(f"Some fits have NOT converged ({gap}), so the model may not be optimal.")

    if record["log_target"]:
        sentences.append(
            f"The model is fitted to the natural log of {record['target']}. Predictions are "
            "transformed back by exp, with no correction, so they estimate a typical value and "
            "on average fall below the mean. Far from the training rows, exp magnifies errors."
        )
    return Section("Model", sentences=sentences)


def build_test_section(record: Record) -> Section:
    if record["test"] is None:
        return Section("Test", sentences=["No rows were held out, so the model is not tested."])
    scores_by_title = {"model": record["test"], "mean only": record["baseline"]}
    if record["log_target"]:
        scores_by_title["model, log scale"] = record["test_log"]
        scores_by_title["mean only, log scale"] = record["baseline_log"]
    rows = [
        [metric, *(_format_field(scores[metric]) for scores in scores_by_title.values())]
        for metric in record["test"]
    ]
    header = ["metric", *scores_by_title]
    return Section(f"Test on {record['rows']['test']:,} rows", table=[header, *rows])


def build_coefficients_section(record: Record, max_rows: int) -> Section:
    nonzero_coefficients = [row for row in record["coefficients"] if row["coefficient"]]
    rows = [
        [_format_field(row[key]) for key in COEFFICIENT_KEYS]
        for row in nonzero_coefficients[:max_rows]
    ]
    intercept_row = ["(intercept)", _format_field(record["intercept"]), "", ""]
    sentences = [
        f"A coefficient is the change in {format_fitted_target(record)} for one unit of its "
        "feature, and standardised, for one standard deviation. Rows counts the training rows in "
        "a category."
    ]
    if record["log_target"]:
        sentences.append(f"A coefficient c multiplies {record['target']} by exp(c).")
    if omitted_count := len(nonzero_coefficients) - len(rows):
        sentences.append(f"{omitted_count:,} smaller ones are in coefficients.csv.")
    return Section("Main coefficients", [COEFFICIENT_KEYS, intercept_row, *rows], sentences)


def build_worst_rows_section(record: Record) -> Section:
    first_row = record["worst_rows"][0]
    row_unit = "line" if "line" in first_row else "row"
    header = [row_unit, "actual", "predicted", *first_row["values"], "flags"]
    rows = [
        [
            str(row[row_unit]),
            _format_field(row["actual"]),
            _format_field(row["predicted"]),
            *row["values"].values(),
            row["flags"],
        ]
        for row in record["worst_rows"]
    ]
    return Section(f"Worst-predicted {get_evaluated_split(record)} rows", table=[header, *rows])


def get_evaluated_split(record: Record) -> str:
    """Return the name of the rows that the residuals and the worst rows come from."""
    return "training" if record["test"] is None else "test"


def format_fitted_target(record: Record) -> str:
    return f"log {record['target']}" if record["log_target"] else record["target"]


def _format_section(section: Section) -> str:
    lines = [section.heading]
    if section.table:
        lines.append(
            format_table(section.table, section.text_column_count, MAX_TABLE_FIELD_CHARACTERS)
        )
    for sentence in section.sentences:
        text = escape_control_characters(sentence, MAX_SENTENCE_CHARACTERS)
        lines.append(textwrap.fill(text, LINE_WIDTH, initial_indent="  ", subsequent_indent="    "))
    return "\n".join(lines)


def _format_field(value: float | str | None) -> str:
    """Format a number with four significant digits, or with all digits before the point."""
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _describe_values(column: Record) -> str:
    """Describe the most frequent levels of a category, or the range of a number or date."""
    if "values" in column:
        row_counts = {label: count for label, count in column["values"].items() if label}
        labels = sorted(row_counts, key=row_counts.__getitem__, reverse=True)
        listed = [
            escape_control_characters(label, MAX_LEVEL_CHARACTERS)
            for label in labels[:MAX_LISTED_LEVELS]
        ]
        if len(labels) > MAX_LISTED_LEVELS:
            listed.append("…")
        return f"{len(labels)}: {', '.join(listed)}"
    if column["read_as"] == "date":
        return f"{column['low']} to {column['high']}"
    if column["read_as"] == "number":
        return f"{column['low']:.10g} to {column['high']:.10g}"
    return ""


def _describe_missing(column: Record) -> str:
    if not column.get("blanks"):
        return ""
    if "values" in column:
        return f"{column['blanks']:,}, a category"
    return f"{column['blanks']:,}, imputed as {_format_field(column['fill'])}"


def _describe_row_counts(row_counts: Record) -> str:
    sentence = f"{row_counts['train']:,} rows to train on, and {row_counts['test']:,} to test on."
    if row_counts["zero_weight"]:
        sentence += f" {row_counts['zero_weight']:,} rows of weight 0 are left out."
    return sentence


def _describe_objective(record: Record) -> str:
    settings = record["settings"]
    loss = settings["loss"]
    if settings["quantile"] is not None:
        loss += f" {settings['quantile']}"
    coefficients = record["coefficients"]
    nonzero_count = sum(row["coefficient"] != 0 for row in coefficients)
    return (
        f"Penalty {settings['penalty']}, loss {loss}, degree {settings['degree']}: "
        f"{nonzero_count:,} of {len(coefficients):,} features are used."
    )
