"""Losses: callables ``(y, y_pred, weights=None) -> scalar``.

Gradients come from automatic differentiation, so any smooth JAX function with that signature can
be passed as ``loss``. Subclass `Loss` to give a loss parameters, a name, a `GramForm` or
`BoundedSlopes`.

Examples:
    >>> from jaxreg import losses
    >>> float(losses.mse([1, 2, 3], [1, 2, 6]))
    3.0
"""

from jaxreg.losses._base import Loss
from jaxreg.losses._bounded_slopes import BoundedSlopes
from jaxreg.losses._function import LossFunction as LossFunction
from jaxreg.losses._function import wrap_loss_function as wrap_loss_function
from jaxreg.losses._gram_form import GramForm, ResidualStatistics
from jaxreg.losses._gram_form import compute_residual_statistics as compute_residual_statistics
from jaxreg.losses._inputs import check_loss_inputs as check_loss_inputs
from jaxreg.losses._null_model import NullModel
from jaxreg.losses._registry import LOSSES_BY_NAME as LOSSES_BY_NAME
from jaxreg.losses._registry import LossLike
from jaxreg.losses._registry import resolve_loss as resolve_loss
from jaxreg.losses._robust import RobustLoss as RobustLoss
from jaxreg.losses._robust import huber, mae, quantile
from jaxreg.losses._robust_statistics import compute_robust_scale as compute_robust_scale
from jaxreg.losses._robust_statistics import compute_weighted_quantile as compute_weighted_quantile
from jaxreg.losses._squared_error import mse, rmse, rse, squared, sse

__all__ = [
    "BoundedSlopes",
    "GramForm",
    "Loss",
    "LossLike",
    "NullModel",
    "ResidualStatistics",
    "huber",
    "mae",
    "mse",
    "quantile",
    "rmse",
    "rse",
    "squared",
    "sse",
]
