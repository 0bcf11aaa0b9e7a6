"""The built-in losses that are functions of the mean squared error."""

from jaxreg._utils.arrays import AnyArray, get_array_namespace, safe_divide, safe_sqrt
from jaxreg.losses._base import Loss
from jaxreg.losses._gram_form import GramForm, ResidualStatistics


class SquaredErrorLoss(Loss):
    """A built-in loss with a Gram form. Each subclass has one instance, in a public module."""

    gram_form: GramForm
    is_builtin = True

    def __init__(self, module_name: str = "jaxreg.losses") -> None:
        self.__module__ = module_name

    def __reduce__(self) -> str:
        return self.name  # Pickle by module and name, as a function does.


def compute_relative_squared_error(statistics: ResidualStatistics) -> AnyArray:
    """Return RSS / TSS. For a constant y, it is 0 at a perfect fit and infinite otherwise."""
    xp = get_array_namespace(statistics.mse)
    value_for_constant_y = xp.where(statistics.mse == 0, 0, float("inf"))
    return safe_divide(statistics.mse, statistics.variance, value_for_constant_y)


class _HalfMeanSquaredError(SquaredErrorLoss):
    """Half the mean squared error, RSS / 2n. It is the default loss.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.squared([0, 4], [3, 1]))
        4.5
    """

    name = "squared"
    gram_form = GramForm(lambda statistics: statistics.mse / 2)


class _SumOfSquaredErrors(SquaredErrorLoss):
    """The sum of squared errors, RSS.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.sse([0, 4], [3, 1]))
        18.0
    """

    name = "sse"
    gram_form = GramForm(lambda statistics: statistics.mse * statistics.weight_sum)


class _MeanSquaredError(SquaredErrorLoss):
    """The mean squared error, RSS / n.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.mse([0, 4], [3, 1]))
        9.0
    """

    name = "mse"
    gram_form = GramForm(lambda statistics: statistics.mse)


class _RootMeanSquaredError(SquaredErrorLoss):
    """The root mean squared error. Its gradient at a perfect fit is 0.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.rmse([0, 4], [3, 1]))
        3.0
    """

    name = "rmse"
    gram_form = GramForm(lambda statistics: safe_sqrt(statistics.mse), homogeneity_degree=1)


class _RelativeSquaredError(SquaredErrorLoss):
    """The relative squared error, RSS / TSS = 1 − R².

    For a constant y, it is 0 at a perfect fit and infinite otherwise.

    Args:
        y: The targets, with shape (n,).
        y_pred: The predictions, with shape (n,).
        weights: One non-negative weight per row. By default, all are 1.

    Returns:
        A scalar.

    Examples:
        >>> from jaxreg import losses
        >>> float(losses.rse([0, 4], [3, 1]))
        2.25
    """

    name = "rse"
    gram_form = GramForm(compute_relative_squared_error, is_relative=True)


squared = _HalfMeanSquaredError()
sse = _SumOfSquaredErrors()
mse = _MeanSquaredError()
rmse = _RootMeanSquaredError()
rse = _RelativeSquaredError()
