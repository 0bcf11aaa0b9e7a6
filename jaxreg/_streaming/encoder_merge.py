"""Merge the encoders that were fitted to separate chunks of a data frame."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxreg._tabular.encoder import TableEncoder, check_level_count
from jaxreg._tabular.type_inference import ColumnType, sort_category_labels


def merge_encoders(encoders: Sequence[TableEncoder]) -> TableEncoder:
    """Return the encoder of the rows of all ``encoders``, with placeholder ``imputed_values``."""
    names = encoders[0].names
    kinds = tuple(_resolve_column_type(encoders, index) for index in range(len(names)))
    missing_counts = np.sum([encoder.missing_counts for encoder in encoders], axis=0)
    levels = {}
    for index, name in enumerate(names):
        level_counts = Counter[str]()
        for encoder in encoders:
            level_counts += Counter(encoder.levels.get(name, {}))
        # A chunk in which the column is entirely missing may have inferred the wrong type.
        # A categorical column counts its missing values as the level "".
        if kinds[index] == "category":
            level_counts += Counter({"": int(missing_counts[index])})
            missing_counts[index] = 0
            check_level_count(name, len(level_counts))
            labels = sort_category_labels(level_counts)
            levels[name] = {label: level_counts[label] for label in labels}
        else:
            missing_counts[index] += level_counts[""]
    is_numeric = [np.array(encoder.kinds) != "category" for encoder in encoders]
    minimums = np.where(is_numeric, [encoder.minimums for encoder in encoders], np.nan)
    maximums = np.where(is_numeric, [encoder.maximums for encoder in encoders], np.nan)
    return TableEncoder(
        names=names,
        kinds=kinds,
        imputed_values=encoders[0].imputed_values,
        minimums=np.fmin.reduce(minimums),
        maximums=np.fmax.reduce(maximums),
        missing_counts=missing_counts,
        levels=levels,
    )


def _resolve_column_type(encoders: Sequence[TableEncoder], column_index: int) -> ColumnType:
    """Return the type of a column in the chunks that have a value in it."""
    observed_types = {
        encoder.kinds[column_index]
        for encoder in encoders
        if _has_observed_value(encoder, column_index)
    }
    if len(observed_types) > 1:
        name = encoders[0].names[column_index]
        conflict = " in one chunk and a ".join(sorted(observed_types))
        raise ValueError(f"column {name!r} is read as a {conflict} in another: give it one type")
    return observed_types.pop() if observed_types else encoders[0].kinds[column_index]


def _has_observed_value(encoder: TableEncoder, column_index: int) -> bool:
    levels = encoder.levels.get(encoder.names[column_index])
    if levels is None:
        return not np.isnan(encoder.minimums[column_index])
    return any(levels)
