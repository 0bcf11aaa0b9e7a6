"""The arguments and options of the subcommands, as annotations for Typer."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer.models import OptionInfo


def _make_option(panel: str, help_text: str, *flags: str, minimum: int | None = None) -> OptionInfo:
    """Return an option that ``--help`` lists under the heading `panel`."""
    return typer.Option(*flags, help=help_text, rich_help_panel=panel, min=minimum)


InputFile = Annotated[Path, typer.Argument(help="A CSV, TSV, Parquet or xlsx file.")]
Target = Annotated[str, typer.Option(help="The column to predict.")]

Drop = Annotated[
    list[str] | None, _make_option("Columns", "Columns to exclude. Repeat it, or use commas.")
]
Categorical = Annotated[list[str] | None, _make_option("Columns", "Columns to read as categories.")]
Groups = Annotated[
    str | None, _make_option("Columns", "Keep rows with equal values of this column together.")
]
Weights = Annotated[str | None, _make_option("Columns", "The column of row weights.")]
LogTarget = Annotated[bool, _make_option("Columns", "Fit the log of the target.", "--log-target")]

Penalty = Annotated[
    str, _make_option("Model", "lasso, ridge, elastic-net, group-lasso, mcp, scad or none.")
]
L1Ratio = Annotated[
    float | None, _make_option("Model", "The L1 fraction of the elastic net: 0.5 if unset.")
]
Loss = Annotated[
    str, _make_option("Model", "squared, mse, sse, rmse, rse, huber, mae or quantile.")
]
Quantile = Annotated[
    float | None, _make_option("Model", "The quantile for --loss quantile, such as 0.9.")
]
Degree = Annotated[int, _make_option("Model", "Use products of up to this many features.")]

TestFraction = Annotated[
    float, _make_option("Testing", "The fraction of rows to test on. It may be 0.")
]
Folds = Annotated[
    int | None, _make_option("Testing", "The number of folds: 10 if unset.", minimum=2)
]
Rule = Annotated[Literal["best", "1se"], _make_option("Testing", "The rule that selects λ.")]
Seed = Annotated[int, _make_option("Testing", "The seed of the split and the folds.", minimum=0)]

Encoding = Annotated[str | None, _make_option("File", "Such as cp1252 or utf-16. UTF-8 if unset.")]
Separator = Annotated[str | None, _make_option("File", "One character, or tab. Detected if unset.")]
SheetName = Annotated[str | None, _make_option("File", "The sheet of a workbook.")]
DecimalMark = Annotated[
    Literal["point", "comma"] | None, _make_option("File", "The decimal mark in 1.234 and 1,234.")
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, _make_option("File", "The order of day and month in 01/02/2024.")
]
