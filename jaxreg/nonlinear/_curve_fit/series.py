"""The validated data of a curve fit: one or many series of y on the same x."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxreg._data.validation import check_matrix, check_targets, get_column_names
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.nonlinear._validation import load_prediction_rows, load_training_arrays


@dataclass(frozen=True, eq=False)
class SeriesBatch:
    """T series on the same n points, without the points that have weight 0 in every series."""

    x: np.ndarray  # (n,) or (n, p), with as many dimensions as the user's x
    y: np.ndarray  # (T, n)
    weights: np.ndarray  # (T, n)
    features: FeatureTransformer
    labels: tuple[str, ...] | None  # the names of the series, or None if T is 1

    @classmethod
    def from_arrays(
        cls, x: MatrixLike, y: TargetsLike, weights: TargetsLike | None, parameter_count: int
    ) -> Self:
        """Validate the user's data for a curve with ``parameter_count`` parameters."""
        column_names = get_column_names(x)
        # The curve reads the columns by index, so none is encoded or imputed.
        X = check_matrix(x, column_names)
        y_table = _check_series_table("y", y, len(X))
        labels = _get_series_labels(y, y_table.shape[1])

        if weights is None:
            row_weights = None
            weight_table: np.ndarray = np.broadcast_to(1.0, y_table.shape)
        else:
            weight_table = _check_series_table("weights", weights, len(X))
            if weight_table.shape[1] not in (1, y_table.shape[1]):
                raise ValueError(
                    f"weights has shape {weight_table.shape}, but y has {y_table.shape}"
                )
            # A negative weight is passed on, so that the shared validation reports its row.
            min_weights = weight_table.min(axis=1)
            row_weights = np.where(min_weights < 0, min_weights, weight_table.max(axis=1))
            weight_table = np.broadcast_to(weight_table, y_table.shape)

        arrays = load_training_arrays(X, y_table[:, 0], row_weights, column_names)
        _check_point_counts(weight_table, labels, parameter_count)
        has_weight = weight_table.any(axis=1)
        return cls(
            x=arrays.X[:, 0] if np.ndim(x) == 1 else arrays.X,  # type: ignore[arg-type]
            y=y_table[has_weight].T,
            weights=weight_table[has_weight].T,
            features=arrays.features,
            labels=labels,
        )

    @property
    def has_many_columns(self) -> bool:
        """Whether x has more than one column."""
        return self.x.size > len(self.x)

    def count_residual_df(self, parameter_count: int) -> np.ndarray:
        """Return the residual degrees of freedom of each series, ``(T,)``."""
        return np.count_nonzero(self.weights, axis=1) - parameter_count

    def select_for_fit(self, fit_index: int) -> Self:
        """Return the series of fit ``fit_index``. Fits from many starts all have series 0."""
        index = fit_index if self.labels else 0
        return replace(self, y=self.y[index][None], weights=self.weights[index][None], labels=None)

    def load_new_x(self, x: MatrixLike) -> np.ndarray:
        """Validate new values of x, and give them as many dimensions as the training x."""
        rows = load_prediction_rows(self.features, x)
        return rows[:, 0] if self.x.ndim == 1 else rows


def _check_series_table(name: str, values: TargetsLike, row_count: int) -> np.ndarray:
    """Return the argument ``name``, a vector or a column for each series, as ``(n, T)``."""
    shape = tuple(getattr(values, "shape", ()))
    if len(shape) == 2 and shape[0] != row_count and shape[1] == row_count:
        raise ValueError(f"{name} has shape {shape}, but each series is a column: pass {name}.T")
    return check_targets(name, values, row_count)


def _get_series_labels(y: TargetsLike, series_count: int) -> tuple[str, ...] | None:
    if series_count == 1:
        return None
    return get_column_names(y) or tuple(map(str, range(series_count)))


def _check_point_counts(
    weight_table: np.ndarray, labels: tuple[str, ...] | None, parameter_count: int
) -> None:
    """Raise if a series has no residual degree of freedom."""
    point_counts = np.count_nonzero(weight_table, axis=0)
    is_too_short = point_counts <= parameter_count
    if not is_too_short.any():
        return
    index = int(is_too_short.argmax())
    subject = f"series {labels[index]!r}" if labels else "y"
    qualifier = "" if point_counts[index] == len(weight_table) else " with a positive weight"
    raise ValueError(
        f"too few points: {subject} has {point_counts[index]}{qualifier}, and {parameter_count} "
        f"parameters with their standard errors need at least {parameter_count + 1}"
    )
