"""Score a fitted model by all built-in metrics."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.training_data import TrainingData
from jaxreg._data.validation import check_targets
from jaxreg._utils.types import MatrixLike, TargetsLike
from jaxreg.metrics import METRICS_BY_NAME


class Predictor(Protocol):
    """A fitted model, such as the result of `fit` or `ols`."""

    def predict(self, X: Any, /) -> Any: ...


class ModelSelection(Protocol):
    """A result with a selected model, such as that of `cross_validate`."""

    @property
    def model(self) -> Predictor: ...


def evaluate(
    model: Predictor | ModelSelection,
    X: MatrixLike,
    y: TargetsLike,
    weights: ArrayLike | None = None,
) -> dict[str, Any]:
    """Score ``model.predict(X)`` against ``y`` by the five built-in metrics.

    Args:
        model: An object whose ``predict`` returns one prediction for each row and target, or the
            result of `cross_validate`, whose selected model is scored.
        X: The ``n`` test rows.
        y: The targets, ``(n,)`` or ``(n, T)``. If a data frame has all of the model's target
            names, its columns are matched by name.
        weights: One non-negative weight for each row.

    Returns:
        A dict with the keys ``"mse"``, ``"rmse"``, ``"rse"``, ``"r2"`` and ``"mae"``. Each value is
        a float, or an array ``(T,)`` for a model of several targets.

    Raises:
        ValueError: If ``y`` does not have the shape of the predictions, or ``model`` is a `Path`.

    Examples:
        >>> import jaxreg
        >>> model = jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4])
        >>> scores = jaxreg.evaluate(model, [5, 0], [5, 0])
        >>> round(scores["mse"], 6), round(scores["r2"], 6)
        (0.25, 0.96)
    """
    predictor = model if hasattr(model, "predict") else model.model
    y_pred = predictor.predict(X)
    target_names = getattr(predictor, "targets", None)
    if y_pred.ndim == 2 and target_names:
        return _score_targets(y, y_pred, weights, target_names)
    if y_pred.shape[1:] not in [(), (1,)]:
        raise ValueError(
            f"model makes {y_pred.shape[1]} predictions per row: pass one model, such as path[i]"
        )
    return _score_target(y, y_pred, weights)


def _score_targets(
    y: Any, y_pred: np.ndarray, weights: ArrayLike | None, target_names: tuple[str, ...]
) -> dict[str, np.ndarray]:
    if hasattr(y, "columns") and len(set(target_names) & set(y.columns)) == len(target_names):
        y = y[list(target_names)]
    targets = check_targets("y", y, len(y_pred))
    if targets.shape != y_pred.shape:
        raise ValueError(f"y has {targets.shape[1]} columns, but the model has {len(target_names)}")
    scores_by_target = [
        _score_target(target, predictions, weights)
        for target, predictions in zip(targets.T, y_pred.T, strict=True)
    ]
    return {
        name: np.array([scores[name] for scores in scores_by_target]) for name in METRICS_BY_NAME
    }


def _score_target(
    y: TargetsLike, y_pred: np.ndarray, weights: ArrayLike | None
) -> dict[str, float]:
    data = TrainingData.from_arrays(y_pred, y, weights, None)  # validates all three arrays
    return {
        name: float(metric(data.y, y_pred, data.weights))
        for name, metric in METRICS_BY_NAME.items()
    }
