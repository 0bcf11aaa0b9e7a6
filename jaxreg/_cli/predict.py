"""``jaxreg predict``: apply a saved model to the rows of a file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxreg._cli.output import escape_csv_formulas, format_csv_rows, format_escaped_csv
from jaxreg._results.model import Model
from jaxreg._tabular.raw_table import RawTable
from jaxreg._tabular.readers import FileReader


def iter_prediction_csv(
    model: Model, reader: FileReader, keep: Sequence[str], notes: list[str]
) -> Iterator[str]:
    """Yield CSV text with one row per row of the file, in one part per batch.

    The columns `keep` are copied to the output. Messages for the user are appended to `notes`.
    """
    batches: Iterable[RawTable]
    if reader.should_read_in_batches():
        sample = reader.read_sample()
        names = sample.resolve_names(_get_input_names(model, sample)) + sample.resolve_names(keep)
        batches = reader.iter_batches(list(dict.fromkeys(names)), sample.parse_options)
    else:
        result = reader.read_table(_get_known_names(model))
        sample = result.table
        batches = [sample]
        notes.extend(result.notes)

    input_names = _get_input_names(model, sample)
    kept_names = list(dict.fromkeys(sample.resolve_names(keep)))
    prediction_names = [f"prediction {target}" for target in model.targets or ()] or ["prediction"]
    output_names = [*prediction_names, "flags"]
    for name in kept_names:
        if name in output_names:
            raise ValueError(f"--keep {name!r} would give two columns of that name")

    # The header is part of the first batch, so an error in that batch leaves no output.
    header = format_escaped_csv([kept_names + output_names])
    row_count = 0
    flagged_count = 0
    for batch in batches:
        predictions, flags = _predict_batch(model, batch, input_names)
        columns = [
            escape_csv_formulas(batch.get_column(name).to_strings().tolist()) for name in kept_names
        ]
        columns += predictions.reshape(batch.row_count, len(prediction_names)).T.tolist()
        columns.append(escape_csv_formulas(flags))
        yield header + format_csv_rows(zip(*columns, strict=True))
        header = ""
        row_count += batch.row_count
        flagged_count += sum(map(bool, flags))
    if flagged_count:
        notes.append(f"{flagged_count:,} of {row_count:,} rows have flags.")


def _get_known_names(model: Model) -> tuple[str, ...]:
    """Return all column names that `model` accepts, which identify the header row."""
    encoder = model.features.encoder
    if encoder is None:
        return model.features.given_names or ()
    return encoder.names + (encoder.original_names or ())


def _get_input_names(model: Model, table: RawTable) -> tuple[str, ...]:
    """Return the columns to read. A model of an unnamed array reads all of them, in order."""
    encoder = model.features.encoder
    if encoder is None:
        return model.features.given_names or table.names
    return encoder.resolve_column_names(table.names)


def _predict_batch(
    model: Model, table: RawTable, names: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Return the predictions and the flags for the columns `names` of `table`."""
    encoder = model.features.encoder
    if encoder is not None:
        X = table.parse_columns(dict(zip(names, encoder.kinds, strict=True)))
        return model.predict(X), model.flags(X)

    X = table.parse_columns(dict.fromkeys(names, "number"))
    missing_indices = np.argwhere(np.isnan(X.values))
    if len(missing_indices):
        row_index, column_index = missing_indices[0].tolist()
        location = table.format_location(row_index, names[column_index])
        raise ValueError(
            f"{table.source_name} has a missing value at {location}, "
            "and a model that was fitted on an array cannot impute it"
        )
    return model.predict(X), [""] * table.row_count
