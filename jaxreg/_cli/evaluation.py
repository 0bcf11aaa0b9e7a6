"""Evaluate a model on the rows of a file, one batch at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxreg._cli.column_analysis import ColumnAnalysis
from jaxreg._results.model import Model
from jaxreg._tabular.encoder import TableEncoder
from jaxreg.losses import ResidualStatistics, compute_residual_statistics
from jaxreg.metrics import METRICS_BY_NAME

WORST_ROW_COUNT = 10
WORST_ROW_COLUMN_COUNT = 4  # the feature columns that are shown for each of those rows
MAX_RESIDUAL_POINTS = 2**18  # above this, points that overlap in the plot are removed
RESIDUAL_GRID_SIZE = 1024  # bins along each axis of that plot


class WorstRow(NamedTuple):
    """A row with one of the largest absolute errors."""

    row_number: int
    actual: float
    predicted: float
    values: dict[str, str]  # of the id and the most important columns, as in the file
    flags: str


class _BatchErrors(NamedTuple):
    """The statistics of one batch from which every metric of all batches can be computed."""

    residuals: ResidualStatistics
    y_mean: float
    mae: float


class ScoreAccumulator:
    """The metrics of a model, and of the baseline that always predicts `training_mean`."""

    def __init__(self, training_mean: float) -> None:
        self._training_mean = training_mean
        self._model_errors: list[_BatchErrors] = []
        self._baseline_errors: list[_BatchErrors] = []

    def add_batch(self, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> None:
        self._model_errors.append(_compute_batch_errors(y, y_pred, weights))
        self._baseline_errors.append(_compute_batch_errors(y, self._training_mean, weights))

    def compute_model_scores(self) -> dict[str, float]:
        return _compute_pooled_scores(self._model_errors)

    def compute_baseline_scores(self) -> dict[str, float]:
        return _compute_pooled_scores(self._baseline_errors)


class ModelEvaluator:
    """The scores, residuals and worst rows of a model over the batches added so far.

    Attributes:
        scores: In the units of the file.
        fitted_scale_scores: On the scale of the fit, which differs with ``--log-target``.
        residual_points: (points, 2) Predictions and residuals, on the scale of the fit.
        worst_rows: In decreasing order of absolute error.
    """

    def __init__(self, model: Model, training_means: np.ndarray) -> None:
        """`training_means` are those of `LabeledRows.y` and of `LabeledRows.fitted_y`."""
        y_mean, fitted_y_mean = training_means
        self.model = model
        self.scores = ScoreAccumulator(y_mean)
        self.fitted_scale_scores = ScoreAccumulator(fitted_y_mean)
        self.residual_points = np.empty((0, 2))
        self.worst_rows: list[WorstRow] = []

    def add_batch(self, analysis: ColumnAnalysis, row_indices: np.ndarray) -> None:
        """Evaluate the model on the rows `row_indices` of `analysis`."""
        if not len(row_indices):
            return
        y = analysis.rows.y[row_indices]
        fitted_y = analysis.rows.fitted_y[row_indices]
        weights = analysis.rows.weights[row_indices]
        fitted_y_pred = replace(self.model, log_target=False).predict(analysis.X[row_indices])
        with np.errstate(over="ignore", invalid="ignore"):
            y_pred = np.exp(fitted_y_pred) if analysis.log_target else fitted_y_pred
            self.scores.add_batch(y, y_pred, weights)
            self.fitted_scale_scores.add_batch(fitted_y, fitted_y_pred, weights)

        points = np.column_stack([fitted_y_pred, fitted_y - fitted_y_pred])
        self.residual_points = subsample_points(np.vstack([self.residual_points, points]))

        worst = np.argsort(-np.abs(y_pred - y), kind="stable")[:WORST_ROW_COUNT]
        self.worst_rows += self._describe_rows(analysis, row_indices[worst], y_pred[worst])
        self.worst_rows.sort(key=lambda row: -abs(row.predicted - row.actual))
        del self.worst_rows[WORST_ROW_COUNT:]

    def _describe_rows(
        self, analysis: ColumnAnalysis, row_indices: np.ndarray, y_pred: np.ndarray
    ) -> list[WorstRow]:
        table = analysis.rows.table
        names = analysis.likely_ids[:1] + _find_important_columns(self.model)
        columns = {
            name: table.get_column(name).select_rows(row_indices).to_strings().tolist()
            for name in names
        }
        flags = self.model.flags(analysis.X[row_indices])
        return [
            WorstRow(
                row_number=int(table.row_numbers[row_index]),
                actual=analysis.rows.y[row_index].item(),
                predicted=y_pred[rank].item(),
                values={name: values[rank] for name, values in columns.items()},
                flags=flags[rank],
            )
            for rank, row_index in enumerate(row_indices)
        ]


def get_encoder(model: Model) -> TableEncoder:
    """Return the encoder of a `model` that was fitted on a table."""
    assert model.features.encoder is not None
    return model.features.encoder


def compute_standardized_coefficients(model: Model) -> np.ndarray:
    return (model.centred or model).coef * model.features.scale


def subsample_points(points: np.ndarray) -> np.ndarray:
    """Keep one of the `points`, (n, 2), per bin of a grid, if there are too many to plot."""
    if len(points) <= MAX_RESIDUAL_POINTS:
        return points
    ranges = np.ptp(points, axis=0)
    normalized = (points - points.min(axis=0)) / np.where(ranges > 0, ranges, 1)
    bins = (normalized * (RESIDUAL_GRID_SIZE - 1)).astype(int)
    _, first_indices = np.unique(bins @ [RESIDUAL_GRID_SIZE, 1], return_index=True)
    return points[first_indices]


def _find_important_columns(model: Model) -> list[str]:
    """Return the columns whose degree-1 features have the largest standardized coefficients."""
    encoder = get_encoder(model)
    column_indices = [feature.column_index for feature in encoder.features]
    magnitudes = np.abs(compute_standardized_coefficients(model))[: len(column_indices)]
    importances = np.bincount(column_indices, magnitudes)
    ranking = np.argsort(-importances, kind="stable")
    return [encoder.names[index] for index in ranking[:WORST_ROW_COLUMN_COUNT]]


def _compute_batch_errors(
    y: np.ndarray, y_pred: np.ndarray | float, weights: np.ndarray
) -> _BatchErrors:
    weight_sum = weights.sum()
    return _BatchErrors(
        residuals=compute_residual_statistics(y, y_pred, weights),
        y_mean=y[0] + (y - y[0]) @ weights / weight_sum,  # exact for a constant y
        mae=np.abs(y - y_pred) @ weights / weight_sum,
    )


def _compute_pooled_scores(batches: Sequence[_BatchErrors]) -> dict[str, float]:
    weight_sums = np.array([batch.residuals.weight_sum for batch in batches])
    fractions = weight_sums / weight_sums.sum()
    y_means = np.array([batch.y_mean for batch in batches])
    with np.errstate(over="ignore", invalid="ignore"):
        within_variance = fractions @ [batch.residuals.variance for batch in batches]
        between_variance = compute_residual_statistics(y_means, y_means, weight_sums).variance
        statistics = ResidualStatistics(
            mse=fractions @ [batch.residuals.mse for batch in batches],
            variance=within_variance + between_variance,
            weight_sum=weight_sums.sum(),
        )
        mae = fractions @ [batch.mae for batch in batches]  # the only metric with no Gram form
        return {
            name: float(mae if metric.gram_form is None else metric.gram_form.value(statistics))
            for name, metric in METRICS_BY_NAME.items()
        }
