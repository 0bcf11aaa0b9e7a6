"""Average the folds' scores at each λ, and choose λ from the averages."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg import metrics
from jaxreg._data.folds import FoldPlan, is_row_level_loo
from jaxreg._data.training_data import TrainingData
from jaxreg.losses import Loss, LossLike, compute_residual_statistics


class ScoreCurve(NamedTuple):
    """The mean score at each λ, its standard error, and the indices that the two rules choose."""

    mean: np.ndarray
    se: np.ndarray
    best_index: int
    one_se_index: int

    @classmethod
    def from_fold_scores(
        cls, lambdas: np.ndarray, scores: np.ndarray, weights: np.ndarray, metric: Loss
    ) -> ScoreCurve:
        """Average ``scores`` ``(K, L)`` with the folds' held-out ``weights``."""
        return cls.from_averages(lambdas, *average_fold_scores(scores, weights), metric)

    @classmethod
    def from_averages(
        cls, lambdas: np.ndarray, mean: np.ndarray, se: np.ndarray, metric: Loss
    ) -> ScoreCurve:
        """Apply both rules to a curve of ``metric``."""
        return cls(mean, se, *choose_lambdas(lambdas, to_minimization_score(mean, metric), se))


def average_fold_scores(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean of ``scores`` ``(K, L)`` and its standard error, NaN if K is 1."""
    with np.errstate(all="ignore"):
        fractions = (weights / weights.sum())[:, None]
        mean = (fractions * scores).sum(axis=0)  # BLAS could round equal columns differently
        if len(scores) == 1:
            return mean, np.full_like(mean, np.nan)
        return mean, np.sqrt((fractions * (scores - mean) ** 2).sum(axis=0) / (len(scores) - 1))


def to_minimization_score(scores: np.ndarray, metric: Loss) -> np.ndarray:
    """Return ``scores`` on a scale where less is better."""
    return 1 - scores if metric.is_maximized else scores


def choose_lambdas(lambdas: np.ndarray, errors: np.ndarray, se: np.ndarray) -> tuple[int, int]:
    """Return the indices of the least error, and of the largest λ within one ``se`` of it."""
    errors = np.where(np.isnan(errors), np.inf, errors)

    def find_largest_lambda(max_error: float) -> int:
        return int(np.argmax(np.where(errors <= max_error, lambdas, -1)))

    best_index = find_largest_lambda(errors.min())
    margin = se[best_index] if se[best_index] > 0 else 0  # one fold has an se of NaN
    return best_index, find_largest_lambda(errors[best_index] + margin)


class Scorer(NamedTuple):
    """The user's metric, and the metric that each fold is scored by.

    They differ for leave-one-out. One row has no R² and no root mean, so each fold gives its
    squared error, and the user's metric is computed from the mean of those.
    """

    metric: Loss
    fold_metric: Loss

    @classmethod
    def from_arguments(cls, metric: LossLike, folds: Any, groups: Any) -> Scorer:
        """Resolve the argument ``metric`` for these ``folds`` and ``groups``."""
        resolved = metrics.resolve_metric(metric)
        is_pooled = is_row_level_loo(folds, groups) and resolved.gram_form is not None
        return cls(resolved, metrics.mse if is_pooled else resolved)

    def compute_curve(
        self, lambdas: np.ndarray, scores: np.ndarray, folds: FoldPlan, data: TrainingData
    ) -> ScoreCurve:
        """Average the folds' ``scores`` ``(K, L)`` into a curve of the user's metric."""
        weights = folds.compute_held_out_weights(data.weights)
        curve = ScoreCurve.from_fold_scores(lambdas, scores, weights, self.fold_metric)
        return self.convert_curve(curve, data.y, data.weights)

    def convert_curve(self, curve: ScoreCurve, y: np.ndarray, weights: np.ndarray) -> ScoreCurve:
        """Convert a curve of `fold_metric`, and its standard error, to the user's metric."""
        if self.metric is self.fold_metric:
            return curve
        assert self.metric.gram_form is not None
        statistics = compute_residual_statistics(y, y, weights)
        mse = np.array([curve.mean, curve.mean + curve.se])
        mean, mean_plus_se = self.metric.gram_form.value(statistics._replace(mse=mse))
        return curve._replace(mean=mean, se=np.abs(mean_plus_se - mean))
