"""Cross-validate ridge by factorizations: one for each fold, or one in all for leave-one-out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.grid_extension import get_max_added_decades, is_score_improving
from jaxreg._engine.lambda_grid import make_next_decade
from jaxreg._engine.request import FitRequest
from jaxreg._engine.ridge.fold_scores import (
    average_row_scores,
    is_mean_error,
    score_folds,
    score_rows,
)
from jaxreg._engine.ridge.solver import RidgeSolver
from jaxreg._engine.ridge.tables import RidgeTables
from jaxreg._engine.score_curve import ScoreCurve, average_fold_scores
from jaxreg._engine.solution import PathSolution, Selection
from jaxreg.losses import Loss


@dataclass(frozen=True)
class RidgeCrossValidation:
    """A `Shortcut` for `cross_validate`. All targets share one grid.

    With ``use_leverages``, each row is a fold, and all follow from the factorization of all rows.
    That always gives a solution, because a fallback would have to refit for each row.
    """

    use_leverages: bool

    def solve(self, request: FitRequest, data: FitData) -> PathSolution | None:
        assert request.validation is not None
        scorer, tol, grid = request.validation.scorer, request.config.tol, request.grids.get_grid(0)
        metric, folds = scorer.fold_metric, None if self.use_leverages else data.folds
        training = _copy_training_data(data.training.validate_range())
        solver = RidgeSolver(training, data.targets.Y, request.config)

        lambdas = solver.make_grid(grid.size) if grid.values is None else grid.values
        measured = _measure_grid(solver, folds, metric, lambdas)
        curves = measured.compute_curves(metric)
        for _ in range(get_max_added_decades(grid)):
            if not any(is_score_improving(measured.lambdas, curve, metric) for curve in curves):
                break
            lambdas = make_next_decade(measured.lambdas, grid.size)
            added = _measure_grid(solver, folds, metric, lambdas)
            if not (added.gaps <= tol).all():
                break
            measured = measured.append(added)
            curves = measured.compute_curves(metric)
        if folds is not None and not (measured.gaps <= tol).all():
            return None

        curves = [
            scorer.convert_curve(curve, y, training.weights)
            for curve, y in zip(curves, solver.Y.T, strict=True)
        ]
        fold_count = int(np.count_nonzero(training.weights)) if folds is None else len(folds)
        scores = None if measured.scores is None else measured.scores.swapaxes(0, 1)
        lambdas = solver.broadcast_lambdas(measured.lambdas)
        tables = RidgeTables(solver, lambdas, folds, metric if scores is None else None, scores)
        selection = Selection.from_curves(curves, fold_count)
        return tables.build_solution(measured.gaps.swapaxes(0, 1), selection)


class _GridScores(NamedTuple):
    """The held-out scores of all targets on one grid."""

    lambdas: np.ndarray  # (L,)
    gaps: np.ndarray  # (S, T, L)
    mean: np.ndarray  # (T, L)
    se: np.ndarray  # (T, L)
    scores: np.ndarray | None  # (K, T, L), or None where only their moments were computed

    def compute_curves(self, metric: Loss) -> list[ScoreCurve]:
        """Return the curve of each target."""
        return [
            ScoreCurve.from_averages(self.lambdas, mean, se, metric)
            for mean, se in zip(self.mean, self.se, strict=True)
        ]

    def append(self, other: _GridScores) -> _GridScores:
        """Return the scores on this grid followed by that of ``other``."""
        scores = None
        if self.scores is not None and other.scores is not None:
            scores = np.concatenate([self.scores, other.scores], axis=-1)
        return _GridScores(
            lambdas=np.append(self.lambdas, other.lambdas),
            gaps=np.concatenate([self.gaps, other.gaps], axis=-1),
            mean=np.hstack([self.mean, other.mean]),
            se=np.hstack([self.se, other.se]),
            scores=scores,
        )


def _measure_grid(
    solver: RidgeSolver, folds: FoldPlan | None, metric: Loss, lambdas: np.ndarray
) -> _GridScores:
    """Score ``folds``, or else each row, at ``lambdas``."""
    row_weights = solver.data.weights
    if folds is not None:
        scores, gaps = score_folds(solver, folds, metric, lambdas)
        fold_weights = folds.compute_held_out_weights(row_weights)
    else:
        gaps, fold_weights = solver.compute_gaps(lambdas)[None], row_weights[row_weights > 0]
        if is_mean_error(metric):  # n × T × L scores could exceed the memory
            mean, mean_square = average_row_scores(solver, metric, lambdas)
            with np.errstate(over="ignore", invalid="ignore"):
                se = np.sqrt(np.maximum(mean_square - mean**2, 0) / (len(fold_weights) - 1))
            return _GridScores(lambdas, gaps, mean, se, None)
        scores = score_rows(solver, metric, lambdas)
    mean, se = average_fold_scores(scores.reshape(len(scores), -1), fold_weights)
    shape = scores.shape[1:]
    return _GridScores(lambdas, gaps, mean.reshape(shape), se.reshape(shape), scores)


def _copy_training_data(data: TrainingData) -> TrainingData:
    """Copy the user's X, which may change before the result's tables are read."""
    if data.source is not None:
        return replace(data, source=_copy_training_data(data.source))
    return replace(data, X=data.X.copy())
