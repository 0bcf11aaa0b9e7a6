"""The built-in losses with bounded slopes: absolute error, the quantile loss and Huber's loss."""

import numbers

from jaxreg._utils.arguments import check_positive
from jaxreg._utils.public import set_module
from jaxreg.losses._base import Loss
from jaxreg.losses._bounded_slopes import BoundedSlopes


@set_module("jaxreg.losses")
class RobustLoss(Loss):
    """A built-in loss with bounded slopes. Equal instances share their compiled code."""

    bounded_slopes: BoundedSlopes
    is_builtin = True

    def __init__(self, name: str, bounded_slopes: BoundedSlopes) -> None:
        self.name = name
        self.bounded_slopes = bounded_slopes

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, RobustLoss)
            and self.name == other.name
            and self.bounded_slopes == other.bounded_slopes
        )

    def __hash__(self) -> int:
        return hash(self.name)


class _MeanAbsoluteError(RobustLoss):
    """The mean absolute error. It is minimized at the median.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.mae([0, 4], [3, 1]))
        3.0
    """

    def __init__(self) -> None:
        super().__init__("mae", BoundedSlopes((-1.0, 1.0), is_smooth=False))
        self.__module__ = "jaxreg.losses"

    def __reduce__(self) -> str:
        return self.name  # Pickle by module and name, as a function does.


mae = _MeanAbsoluteError()


def quantile(q: float) -> Loss:
    """Create the pinball loss, which is minimized at the ``q`` quantile.

    A residual r = y - y_pred contributes q·r if it is positive, and (q - 1)·r otherwise.

    Args:
        q: The quantile, strictly between 0 and 1.

    Returns:
        A loss ``(y, y_pred, weights=None) -> scalar``.

    Raises:
        ValueError: If ``q`` is not a number between 0 and 1.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.quantile(0.75)([0, 4], [2, 2]))
        1.0
    """
    if not (isinstance(q, numbers.Real) and 0 < float(q) < 1):
        raise ValueError(f"q must be a number between 0 and 1, not {q!r}")
    return RobustLoss(f"quantile({q:g})", BoundedSlopes((float(q) - 1, float(q)), is_smooth=False))


def huber(delta: float | None = None) -> Loss:
    """Create Huber's loss: r²/2 for a residual r up to ``delta`` in size, and linear beyond.

    Args:
        delta: The threshold, in the units of y. By default, half the median absolute deviation of
            the training y.

    Returns:
        A loss ``(y, y_pred, weights=None) -> scalar``.

    Raises:
        ValueError: If ``delta`` is not a positive number.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.huber(1.0)([0, 4], [3, 1]))
        2.5
    """
    if delta is None:
        return RobustLoss("huber", BoundedSlopes(None, is_smooth=True))
    delta = check_positive("delta", delta)
    return RobustLoss(f"huber({delta:g})", BoundedSlopes((-delta, delta), is_smooth=True))
