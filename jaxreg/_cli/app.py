"""The ``jaxreg`` command.

Each subcommand imports its own dependencies, so that ``--help`` and ``predict`` never import JAX.
"""

import gc
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxreg._cli import arguments
from jaxreg._utils.formatting import escape_control_characters

if TYPE_CHECKING:
    from jaxreg._tabular.readers import FileReader

MAX_MESSAGE_CHARACTERS = 2000
MODEL_FILE_NAME = "model.json"
COEFFICIENTS_FILE_NAME = "coefficients.csv"
REPORT_FILE_NAME = "report.html"
DECIMAL_MARK_BY_NAME = {"point": ".", "comma": ","}

app = typer.Typer(
    help="Regression by autodiff, with a convergence certificate for each fit.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command("fit")
def run_fit_command(
    file: arguments.InputFile,
    target: arguments.Target,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the results.", file_okay=False)
    ],
    drop: arguments.Drop = None,
    categorical: arguments.Categorical = None,
    groups: arguments.Groups = None,
    weights: arguments.Weights = None,
    log_target: arguments.LogTarget = False,
    penalty: arguments.Penalty = "lasso",
    l1_ratio: arguments.L1Ratio = None,
    loss: arguments.Loss = "squared",
    quantile: arguments.Quantile = None,
    degree: arguments.Degree = 1,
    test: arguments.TestFraction = 0.2,
    folds: arguments.Folds = None,
    rule: arguments.Rule = "best",
    seed: arguments.Seed = 0,
    print_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    encoding: arguments.Encoding = None,
    separator: arguments.Separator = None,
    sheet: arguments.SheetName = None,
    decimal: arguments.DecimalMark = None,
    dates: arguments.DateOrder = None,
) -> None:
    """Split, cross-validate, refit and test. Write the model, its coefficients and a report."""
    model_path = output_directory / MODEL_FILE_NAME
    coefficients_path = output_directory / COEFFICIENTS_FILE_NAME
    report_path = output_directory / REPORT_FILE_NAME
    with _handle_errors():
        from jaxreg._cli.column_analysis import ColumnAnalysis
        from jaxreg._cli.labeled_rows import ColumnRoles

        # The file is read before JAX is imported, so that invalid input fails quickly.
        roles = ColumnRoles(target, drop or (), categorical or (), groups, weights, log_target)
        reader = _make_reader(file, encoding, separator, sheet, decimal, dates)
        is_batched = reader.should_read_in_batches()
        analysis = None if is_batched else ColumnAnalysis.from_file(reader, roles)
        _check_output_paths([model_path, coefficients_path, report_path], [file])

        from jaxreg._cli.fit import FitSettings, fit_in_memory
        from jaxreg._cli.options import Objective

        objective = Objective(penalty, loss, degree, l1_ratio, quantile)
        settings = FitSettings(test_fraction=test, fold_count=folds, rule=rule, seed=seed)
        if analysis is None:
            from jaxreg._cli.fit_streaming import fit_large_file

            report = fit_large_file(reader, roles, objective, settings)
        else:
            report = fit_in_memory(analysis, objective, settings)

        from jaxreg._cli.fit_record import build_record, format_coefficients_csv, format_json
        from jaxreg._cli.html_report import format_html_report
        from jaxreg._cli.text_report import format_text_report
        from jaxreg._results.serialization import to_json
        from jaxreg._utils.atomic_write import write_atomically

        record = build_record(report)
        contents = {
            model_path: to_json(report.model),
            coefficients_path: format_coefficients_csv(record),
            report_path: format_html_report(report, record),
        }
        output_directory.mkdir(parents=True, exist_ok=True)
        write_atomically(contents)
    if print_json:
        typer.echo(format_json(record))
    else:
        typer.echo(format_text_report(record) + "\n")
        file_names = ", ".join(path.name for path in contents)
        _print_message(f"Wrote {file_names} to {output_directory}", to_stderr=False)


@app.command("predict")
def run_predict_command(
    model: Annotated[Path, typer.Argument(help="A model.json, or the directory that contains it.")],
    file: arguments.InputFile,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write to this file, not to standard output.")
    ] = None,
    keep: Annotated[list[str] | None, typer.Option(help="Copy this column, such as an id.")] = None,
    encoding: arguments.Encoding = None,
    separator: arguments.Separator = None,
    sheet: arguments.SheetName = None,
    decimal: arguments.DecimalMark = None,
    dates: arguments.DateOrder = None,
) -> None:
    """Write CSV with a prediction for each row, and flags on the unreliable ones."""
    with _handle_errors():
        from jaxreg._cli.predict import iter_prediction_csv
        from jaxreg._results.model import load
        from jaxreg._utils.atomic_write import write_atomically

        model_path = model / MODEL_FILE_NAME if model.is_dir() else model
        reader = _make_reader(file, encoding, separator, sheet, decimal, dates)
        notes: list[str] = []
        csv_parts = iter_prediction_csv(load(model_path), reader, keep or (), notes)
        if output_path is None:
            for part in csv_parts:
                typer.echo(part.encode(), nl=False)
        else:
            _check_output_paths([output_path], [model_path, file])
            write_atomically({output_path: csv_parts})
    for note in notes:
        _print_message(note)


@app.command("compare")
def run_compare_command(
    file: arguments.InputFile,
    target: arguments.Target,
    optimizers: Annotated[
        str | None, typer.Option(help="Comma-separated names. If unset, three that suit the loss.")
    ] = None,
    lam: Annotated[
        list[float] | None,
        typer.Option(help="Repeat it for several λ. If unset, cross-validation selects one."),
    ] = None,
    steps: Annotated[int, typer.Option(help="The number of steps in each run.")] = 1000,
    plot: Annotated[
        Path | None, typer.Option(help="Plot the runs to this PNG, SVG or PDF file.")
    ] = None,
    drop: arguments.Drop = None,
    categorical: arguments.Categorical = None,
    weights: arguments.Weights = None,
    log_target: arguments.LogTarget = False,
    penalty: arguments.Penalty = "lasso",
    l1_ratio: arguments.L1Ratio = None,
    loss: arguments.Loss = "squared",
    quantile: arguments.Quantile = None,
    degree: arguments.Degree = 1,
    encoding: arguments.Encoding = None,
    separator: arguments.Separator = None,
    sheet: arguments.SheetName = None,
    decimal: arguments.DecimalMark = None,
    dates: arguments.DateOrder = None,
) -> None:
    """Compare optimizers on all rows, each at its best learning rate."""
    with _handle_errors():
        from jaxreg._cli.column_analysis import ColumnAnalysis
        from jaxreg._cli.compare import run_comparison
        from jaxreg._cli.labeled_rows import ColumnRoles
        from jaxreg._cli.options import Objective

        roles = ColumnRoles(
            target, drop or (), categorical or (), weights=weights, log_target=log_target
        )
        reader = _make_reader(file, encoding, separator, sheet, decimal, dates)
        analysis = ColumnAnalysis.from_file(reader, roles)
        if plot is not None:
            _check_output_paths([plot], [file])
        for note in analysis.notes:
            _print_message(note)
        objective = Objective(penalty, loss, degree, l1_ratio, quantile)
        typer.echo(run_comparison(analysis, objective, optimizers, lam, steps, plot))


@app.command("demo")
def run_demo_command(
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the plots.", file_okay=False)
    ] = Path(),
) -> None:
    """Cross-validate a lasso on the diabetes data, test it, and write two plots."""
    with _handle_errors():
        from jaxreg._cli.demo import run_demo

        run_demo(output_directory)


@app.command("migrate")
def run_migrate_command(
    old_path: Annotated[
        Path,
        typer.Argument(metavar="OLD", help="The pickle. Use only a trusted one: it can run code."),
    ],
    new_path: Annotated[Path, typer.Argument(metavar="NEW", help="The file to write.")],
) -> None:
    """Rewrite a pickle saved by jaxreg 0.1.0 so that this version opens it."""
    with _handle_errors():
        from jaxreg._cli.migrate import migrate_pickle

        migrate_pickle(old_path, new_path)
    _print_message(f"Wrote {new_path}", to_stderr=False)


def run_cli() -> None:
    """Configure the process, and run the command. Only the entry points may call this."""
    cache_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", os.path.join(cache_directory, "jaxreg"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # some encodings have no λ
    gc.set_threshold(1_000_000)  # importing JAX allocates many objects and almost no garbage
    try:
        app(prog_name="jaxreg")
    finally:
        gc.freeze()  # skips the traversal of those objects at interpreter shutdown


def _make_reader(
    path: Path,
    encoding: str | None,
    separator: str | None,
    sheet_name: str | None,
    decimal_name: str | None,
    date_order: str | None,
) -> "FileReader":
    from jaxreg._tabular.readers import DEFAULT_ENCODING, FileReader

    if separator in ("tab", r"\t"):
        separator = "\t"
    if separator is not None and len(separator) != 1:
        raise ValueError(f"--separator must be one character, or tab, not {separator!r}")
    return FileReader(
        path,
        encoding=encoding or DEFAULT_ENCODING,
        separator=separator,
        sheet_name=sheet_name,
        decimal_mark=DECIMAL_MARK_BY_NAME[decimal_name] if decimal_name else None,
        date_order=date_order,
    )


def _check_output_paths(output_paths: list[Path], input_paths: list[Path]) -> None:
    """Raise a ValueError if an output path is a directory or one of the inputs."""
    for path in output_paths:
        if path.is_dir():
            raise ValueError(f"{path} is a directory, so it cannot be written as a file")
        if path.is_file() and any(map(path.samefile, input_paths)):
            raise ValueError(f"--out would overwrite the input {path}")


def _print_message(message: str, *, to_stderr: bool = True) -> None:
    typer.echo(escape_control_characters(message, MAX_MESSAGE_CHARACTERS), err=to_stderr)


def _print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
    _print_message(f"Warning: {message}")


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ModuleNotFoundError):
        return f'this needs the package {error.name}, which comes with the extra "all"'
    return str(error) or type(error).__name__


@contextmanager
def _handle_errors() -> Iterator[None]:
    """Print each warning and expected error as one line. After an error, exit with status 1."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            yield
    except BrokenPipeError:  # Typer exits silently
        raise
    except (ValueError, OSError, ModuleNotFoundError, MemoryError) as error:
        _print_message(f"Error: {_format_error(error)}")
        raise typer.Exit(1) from error
