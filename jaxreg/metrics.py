"""Metrics: callables ``(y, y_pred, weights=None) -> scalar``.

NumPy arrays and lists are scored in float64. JAX arrays keep their dtype and can be traced.
`mse`, `rmse`, `rse` and `mae` are the same objects as in `jaxreg.losses`.

Examples:
    >>> from jaxreg import metrics
    >>> float(metrics.r2([1, 2, 3], [1, 2, 4])), float(metrics.mae([1, 2, 3], [1, 2, 6]))
    (0.5, 1.0)
"""

import numpy as np

from jaxreg._utils.arguments import resolve_choice
from jaxreg.losses import (
    GramForm,
    Loss,
    LossLike,
    mae,
    mse,
    rmse,
    rse,
    wrap_loss_function,
)
from jaxreg.losses._squared_error import SquaredErrorLoss

__all__ = ["mae", "mse", "r2", "rmse", "rse"]


class _RSquared(SquaredErrorLoss):
    """The fraction of the variance of y that the predictions explain, 1 − RSS / TSS.

    Larger values are better, so it cannot be used as a loss.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar that is at most 1.

    Examples:
        >>> from jaxreg import metrics
        >>> float(metrics.r2([1, 2, 3], [1, 2, 4]))
        0.5
    """

    name = "r2"
    is_maximized = True
    gram_form = GramForm(lambda statistics: 1 - rse.gram_form.value(statistics), is_relative=True)


r2 = _RSquared(module_name=__name__)

METRICS_BY_NAME: dict[str, Loss] = {metric.name: metric for metric in (mse, rmse, rse, r2, mae)}


def resolve_metric(metric: LossLike) -> Loss:
    """Return the `Loss` that the option ``metric`` specifies.

    A user's metric is called once on two rows, so that a wrong signature fails before any fit.
    """
    signature = "a function (y, y_pred, weights) -> scalar"
    if not callable(metric):
        return resolve_choice("metric", metric, METRICS_BY_NAME, f"{signature} to minimize")
    resolved = wrap_loss_function(metric, default_name="score")
    if not resolved.is_builtin:
        try:
            float(resolved(np.array([1.0, 2.0]), np.array([2.0, 1.0]), np.ones(2)))
        except TypeError as error:
            raise TypeError(f"metric must be a name or {signature}, but: {error}") from error
    return resolved
