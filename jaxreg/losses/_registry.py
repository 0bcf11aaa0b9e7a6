"""Resolve the option ``loss``."""

from jaxreg._utils.arguments import resolve_choice
from jaxreg.losses._base import Loss
from jaxreg.losses._function import LossFunction, wrap_loss_function
from jaxreg.losses._robust import huber, mae, quantile
from jaxreg.losses._squared_error import mse, rmse, rse, squared, sse

type LossLike = str | Loss | LossFunction
"""A loss or a metric: its name, a `Loss`, or a function ``(y, y_pred, weights) -> scalar``."""

LOSSES_BY_NAME: dict[str, Loss] = {
    loss.name: loss for loss in (squared, sse, mse, rmse, rse, huber(), mae)
}


def resolve_loss(loss: LossLike) -> Loss:
    """Return the `Loss` that the option ``loss`` specifies."""
    if loss is quantile or loss is huber:
        raise TypeError("loss must be made by a call, as in losses.quantile(0.9) or huber(1.5)")
    if callable(loss):
        return wrap_loss_function(loss)
    alternatives = "losses.quantile(q), or a JAX function (y, y_pred, weights)"
    return resolve_choice("loss", loss, LOSSES_BY_NAME, alternatives)
