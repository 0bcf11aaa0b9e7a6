"""Cross-validation of any model that a function fits."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.folds import make_folds
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.score_curve import Scorer
from jaxreg._engine.scoring import score_residual_statistics
from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._tabular.dataframes import is_tabular, to_frame_if_series
from jaxreg._utils.formatting import warn_at_caller
from jaxreg._utils.public import set_module
from jaxreg._utils.types import FoldsLike, MatrixLike
from jaxreg.losses import Loss, LossLike, compute_residual_statistics
from jaxreg.nonlinear._curve_fit.result import CurveFit


class Predictor(Protocol):
    """A fitted model."""

    def predict(self, X: MatrixLike, /) -> np.ndarray: ...


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class HeldOut[Model: Predictor]:
    """The held-out scores of one model over K folds, and its refit on all rows.

    Attributes:
        metric: The name of the metric.
        scores: The score of each fold, `(K,)`. A fold whose model is undefined at a held-out row
            gets the worst possible score.
        converged: Whether the fit of each fold converged, `(K,)`.
        mean: The mean score, with each fold weighted by its held-out weight.
        se: The standard error of `mean`.
        model: The refit on all rows.

    Examples:
        >>> from jaxreg.nonlinear import cross_validate, exponential_growth
        >>> t, y = [0, 1, 2, 3, 4], [3, 6, 12, 24, 48]
        >>> result = cross_validate(exponential_growth, t, y, folds=5)
        >>> result.metric, result.scores.shape, round(result.model.doubling_time, 6)
        ('mse', (5,), 1.0)
    """

    metric: str
    scores: np.ndarray
    converged: np.ndarray
    mean: float
    se: float
    model: Model

    def __repr__(self) -> str:
        text = (
            f"Held-out {self.metric} over {len(self.scores)} folds: {self.mean:.6g} ± {self.se:.3g}"
        )
        if failure_count := np.count_nonzero(~self.converged):
            text += f" ({failure_count} of the fits NOT converged)"
        return text


def _select_rows(X: Any, row_indices: np.ndarray) -> MatrixLike:
    """Select rows of the user's ``X``. A frame stays one, so each fold learns its own encoding."""
    if not is_tabular(X):
        return np.asarray(X)[row_indices]
    import narwhals

    return narwhals.from_native(X, eager_only=True)[row_indices].to_native()


def _score_fold(
    metric: Loss, fold_index: int, y: np.ndarray, y_pred: np.ndarray, weights: np.ndarray
) -> float:
    """Score the predictions of one fold. A NaN prediction counts as an infinite error."""
    y_pred = np.where(np.isnan(y_pred), np.inf, y_pred)
    with np.errstate(all="ignore"):
        if metric.gram_form is None:
            return float(metric(y, y_pred, weights))
        statistics = compute_residual_statistics(y, y_pred, weights)
        return float(score_residual_statistics(metric, statistics, fold_index))


def cross_validate[Model: Predictor](
    fit: Callable[..., Model],
    X: MatrixLike,
    y: ArrayLike,
    folds: FoldsLike = 10,
    groups: ArrayLike | None = None,
    metric: LossLike = "mse",
    seed: int | None = 0,
    *,
    weights: ArrayLike | None = None,
    **options: object,
) -> HeldOut[Model]:
    """Score `fit(X, y, **options).predict` on held-out rows, and refit on all rows.

    `folds`, `groups`, `metric` and `seed` are those of `jaxreg.cross_validate` and give the same
    folds, so the scores are comparable.

    Args:
        fit: A function such as `gaussian_process` or `functools.partial(fit_curve, f)`. If it
            fits a curve from many starts, the best one is used.
        X: The features, `(n, p)` or `(n,)`.
        y: The target, `(n,)`.
        folds: A number of folds, a label for each row, a splitter, or pairs of training and
            test indices.
        groups: A label for each row. Rows with the same label stay in the same fold.
        metric: The name of a metric, or a function `(y, y_pred, weights)`.
        seed: The seed of the fold assignment. It is not passed to `fit`.
        weights: A weight for each row. `fit` gets those of its rows as `weights`.
        **options: Keyword arguments for `fit`.

    Returns:
        The scores of the folds, and the refit on all rows.

    Raises:
        TypeError: If `fit` is not callable.
        ValueError: If an argument is invalid, or `fit` rejects the rows of a fold.

    Examples:
        >>> from jaxreg.nonlinear import cross_validate, exponential_growth
        >>> t, y = [0, 1, 2, 3, 4], [3, 6, 12, 24, 48]
        >>> cross_validate(exponential_growth, t, y, folds=5).mean < 1e-9
        True
    """
    if not callable(fit):
        raise TypeError(
            f"fit must be a function such as gaussian_process, not {type(fit).__name__}"
        )
    data = TrainingData.from_arrays(X, y, weights, None)
    X = to_frame_if_series(X)
    scorer = Scorer.from_arguments(metric, folds, groups)
    fold_plan = make_folds(folds, groups, seed, data)

    def fit_rows(row_indices: np.ndarray) -> Model:
        weight_option = {} if weights is None else {"weights": data.weights[row_indices]}
        model = fit(_select_rows(X, row_indices), data.y[row_indices], **weight_option, **options)
        has_many_starts = isinstance(model, CurveFit) and model.labels
        return model.best if has_many_starts else model  # type: ignore[attr-defined]

    all_rows = np.arange(len(data.y))
    refit = fit_rows(all_rows)
    scores = np.empty(len(fold_plan))
    converged = np.empty(len(fold_plan), bool)
    for fold_index in range(len(fold_plan)):
        training_counts = fold_plan.train[fold_index][fold_plan.partition_ids].astype(int)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                model = fit_rows(np.repeat(all_rows, training_counts))
            except ValueError as error:
                raise ValueError(f"in fold {fold_index}: {error}") from error
        test_weights = fold_plan.test[fold_index][fold_plan.partition_ids] * data.weights
        test_rows = np.flatnonzero(test_weights)
        y_pred = model.predict(_select_rows(X, test_rows))
        scores[fold_index] = _score_fold(
            scorer.fold_metric, fold_index, data.y[test_rows], y_pred, test_weights[test_rows]
        )
        converged[fold_index] = getattr(model, "converged", True)

    if failure_count := np.count_nonzero(~converged):
        message = f"the fits of {failure_count} of {len(fold_plan)} folds have not converged"
        warn_at_caller(ConvergenceWarning(message))
    # The scorer averages over a λ grid, so the scores are given as a grid of one point.
    curve = scorer.compute_curve(np.ones(1), scores[:, None], fold_plan, data)
    return HeldOut(scorer.metric.name, scores, converged, curve.mean.item(), curve.se.item(), refit)
