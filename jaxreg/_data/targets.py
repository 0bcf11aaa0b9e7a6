"""Multiple targets: read them, broadcast arguments over them, and stack their results."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxreg._core.config import Options
from jaxreg._data.sparse_utils import append_columns, is_sparse
from jaxreg._data.training_data import TrainingData, read_training_data
from jaxreg._data.validation import check_targets, make_target_names
from jaxreg._utils.types import FeatureNames


class Targets(NamedTuple):
    """The columns of y."""

    Y: np.ndarray  # (n, T)
    names: tuple[str, ...] | None  # None for a single target

    def broadcast_per_target(self, name: str, values: np.ndarray) -> np.ndarray:
        """Broadcast ``values``, the argument ``name``, from length 1 or T to ``(T,)``."""
        target_count = self.Y.shape[1]
        if len(values) not in (1, target_count):
            expected = "one number"
            if self.names:
                expected += f", or one for each of {target_count} targets"
            raise ValueError(f"{name} must be {expected}, but has {len(values)}")
        return np.broadcast_to(values, target_count)


def read_targets(
    X: Any, y: Any, names: FeatureNames, options: Options
) -> tuple[TrainingData, Targets]:
    """Read X and a y that may have several columns. The data's y is the first of them.

    The range check of X may be deferred: see `TrainingData.validate_range`.
    """
    try:
        shape = np.shape(y)
    except ValueError:  # y is ragged, which `read_training_data` reports
        shape = ()
    if len(shape) != 2 or shape[1] < 2 or is_sparse(y):
        data = read_training_data(X, y, names, options, allow_sparse=True, defer_range_check=True)
        return data, Targets(data.y[:, None], None)
    row_count, target_count = shape
    Y = check_targets("y", y, row_count)
    data = read_training_data(X, Y[:, 0], names, options, allow_sparse=True)
    return data, Targets(Y, make_target_names(y, target_count))


def append_target_columns(data: TrainingData, Y: np.ndarray) -> TrainingData:
    """Return data whose table is ``[X, Y]``: y is the last target, and X gains the others."""
    X = append_columns(data.X, Y[:, :-1]) if Y.shape[1] > 1 else data.X
    return replace(data, X=X, y=Y[:, -1].copy())
