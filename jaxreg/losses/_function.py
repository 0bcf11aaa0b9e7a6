"""Adapt a plain function to the `Loss` interface."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from jaxreg._utils.arrays import AnyArray
from jaxreg.losses._base import Loss

type LossFunction = Callable[[AnyArray, AnyArray, AnyArray], AnyArray]


class FunctionLoss(Loss):
    """A `Loss` whose value is ``function(y, y_pred, weights)``."""

    def __init__(self, function: LossFunction, name: str) -> None:
        self.function = function
        self.name = name

    def __call__(
        self, y: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None = None
    ) -> AnyArray:
        if weights is None:
            return super().__call__(y, y_pred)
        # Skip validation: a metric is called once per fold and λ, on arrays that are valid.
        return self.function(y, y_pred, weights)

    def value(self, y: AnyArray, y_pred: AnyArray, weights: AnyArray) -> AnyArray:
        return self.function(y, y_pred, weights)

    @property
    def definition(self) -> FunctionLoss:
        """The wrapper itself, which compares equal to another of the same function."""
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionLoss) and self.function == other.function

    def __hash__(self) -> int:
        return hash(type(self.function))  # The function may be an unhashable callable object.


def wrap_loss_function(function: LossFunction, default_name: str = "loss") -> Loss:
    """Return ``function`` as a `Loss`, or unchanged if it is one.

    The result has the function's ``__name__`` as its name, or else ``default_name``.
    """
    if isinstance(function, Loss):
        return function
    if isinstance(function, type) and issubclass(function, Loss):
        raise TypeError(
            f"expected an instance of {function.__name__}, not the class: "
            f"write {function.__name__}()"
        )
    return FunctionLoss(function, getattr(function, "__name__", default_name))
