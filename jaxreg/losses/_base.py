"""The base class of all losses and metrics."""

from collections.abc import Callable
from functools import cached_property

from jax import Array
from numpy.typing import ArrayLike

from jaxreg._utils.arrays import AnyArray
from jaxreg._utils.public import set_module
from jaxreg.losses._bounded_slopes import BoundedSlopes, SlopeBounds, fit_robust_null_model
from jaxreg.losses._gram_form import GramForm, compute_residual_statistics
from jaxreg.losses._inputs import check_loss_inputs, replace_zero_weight_rows
from jaxreg.losses._null_model import NullModel, fit_smooth_null_model
from jaxreg.losses._robust_statistics import compute_weighted_quantile


@set_module("jaxreg.losses")
class Loss:
    """A loss or a metric: a callable ``(y, y_pred, weights=None) -> scalar``.

    To define one, subclass `Loss` and do one of the following. Everything else has a default.

    - Write `value`, as a smooth JAX function. Convergence is then measured by the optimality
      residual.
    - Set `gram_form`, if the loss is a function of the mean squared error.
    - Set `bounded_slopes`, if it is a variant of Huber's loss or of the quantile loss.

    The last two imply `value`, and provide a duality gap and warm starts.

    An instance is traced before each fit, and compiled code is cached by its class and by what it
    computes. So it need not be hashable, and equal instances share their compiled code.

    Attributes:
        gram_form: A `GramForm`, or `None` (the default).
        bounded_slopes: A `BoundedSlopes`, or `None` (the default).
        is_maximized: Whether larger values are better, as with R². Such an object can be a
            ``metric`` but not a ``loss``. `False` by default.
        is_builtin: Whether jaxreg defines the loss, which is then not traced before a fit.

    Examples:
        >>> import jax.numpy as jnp
        >>> from jaxreg import losses
        >>> class LogCosh(losses.Loss):
        ...     def value(self, y, y_pred, weights):
        ...         return jnp.average(jnp.log(jnp.cosh(y - y_pred)), weights=weights)
        >>> float(LogCosh()([1.0, 2.0], [1.0, 2.0]))
        0.0
    """

    gram_form: GramForm | None = None
    bounded_slopes: BoundedSlopes | None = None
    is_maximized: bool = False
    is_builtin: bool = False

    @cached_property  # Unlike a property, it allows a subclass to assign `self.name`.
    def name(self) -> str:
        """The name in results and messages. By default, the name of the class."""
        loss_class: type = type(self)
        return loss_class.__name__

    @property
    def __name__(self) -> str:
        """The same as `name`, for code that expects a function."""
        return self.name

    @property
    def definition(self) -> object:
        """What identifies the code of the loss in the cache of compiled code: its class."""
        return type(self)

    @property
    def is_smooth(self) -> bool:
        """Whether gradient steps converge. A nonsmooth loss needs the primal-dual optimizer."""
        return self.bounded_slopes is None or self.bounded_slopes.is_smooth

    @property
    def has_conjugate(self) -> bool:
        """Whether the convex conjugate is known, which the duality gap requires."""
        return self.gram_form is not None or self.bounded_slopes is not None

    @property
    def is_shift_invariant(self) -> bool:
        """Whether adding a constant to both y and y_pred leaves the value unchanged.

        The solver then centers y, which preserves precision when y has a large mean. By default,
        only a loss with `gram_form` or `bounded_slopes` is assumed to be.
        """
        return self.gram_form is not None or self.bounded_slopes is not None

    def __call__(
        self, y: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None = None
    ) -> AnyArray:
        """Validate the arguments and evaluate the loss.

        NumPy arrays and lists are converted to float64. JAX arrays keep their dtype, and can be
        traced.

        Args:
            y: The targets, with shape (n,) or (n, 1).
            y_pred: The predictions, with shape (n,) or (n, 1).
            weights: One non-negative weight per row. By default, all are 1.

        Returns:
            A scalar.

        Raises:
            ValueError: If the arguments do not all have one number per row.

        Examples:
            >>> from jaxreg import losses
            >>> float(losses.mae([1, 2], [1, 6], weights=[3, 1]))
            1.0
        """
        return self.value(*check_loss_inputs(y, y_pred, weights))

    def value(self, y: AnyArray, y_pred: AnyArray, weights: AnyArray) -> AnyArray:
        """Evaluate the loss on validated arguments.

        Args:
            y: The targets, a float array with shape (n,).
            y_pred: The predictions, likewise.
            weights: The row weights, likewise. Cross-validation holds rows out by setting their
                weight to 0, so the value must not depend on such rows.

        Returns:
            A float scalar.

        Raises:
            NotImplementedError: If the subclass neither overrides this method nor sets
                `gram_form` or `bounded_slopes`.

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> float(losses.mse.value(np.zeros(2), np.ones(2), np.ones(2)))
            1.0
        """
        if self.gram_form is not None:
            value = self.gram_form.value(compute_residual_statistics(y, y_pred, weights))
            return value[()]  # Convert a 0-d NumPy array to a scalar.
        if self.bounded_slopes is not None:
            bounds = self.bounded_slopes.compute_bounds(y, weights)
            return self.bounded_slopes.compute_mean(y - y_pred, weights, bounds)
        raise NotImplementedError(
            f"{type(self).__name__} must define value(y, y_pred, weights), "
            "or set gram_form or bounded_slopes"
        )

    def compute_center(self, y: AnyArray, get_weights: Callable[[], AnyArray]) -> AnyArray | None:
        """Compute the value of y around which the intercept is fitted.

        Args:
            y: The targets, with shape (n,).
            get_weights: A function that returns the row weights, which are built on demand.

        Returns:
            `None` for the mean of y. With `bounded_slopes`, the weighted median, because an
            outlier could move the mean arbitrarily far.

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> float(losses.mae.compute_center(np.array([1.0, 2.0, 90.0]), lambda: np.ones(3)))
            2.0
        """
        if self.bounded_slopes is None:
            return None
        return compute_weighted_quantile(y, get_weights(), 0.5)

    def fit_null_model(
        self,
        y: Array,
        weights: Array,
        base_prediction: Array,
        *,
        fit_intercept: bool,
        slope_bounds: SlopeBounds | None = None,
    ) -> NullModel:
        """Fit the intercept-only model, under a JAX trace.

        Args:
            y: The targets, with shape (n,). They are centered if `is_shift_invariant`.
            weights: The row weights, with shape (n,).
            base_prediction: The prediction when all parameters are 0. It is 0 if
                `is_shift_invariant`.
            fit_intercept: Whether to fit an offset from ``base_prediction``.
            slope_bounds: The result of ``bounded_slopes.compute_bounds``, if already known.

        Returns:
            The null model. Without `gram_form` or `bounded_slopes`, it is found by bisection.

        Examples:
            >>> import numpy as np
            >>> from jaxreg import losses
            >>> y, weights = np.array([-2.0, 2.0]), np.ones(2)
            >>> float(losses.squared.fit_null_model(y, weights, 0.0, fit_intercept=False).loss)
            2.0
        """
        if self.gram_form is not None:
            statistics = compute_residual_statistics(y, base_prediction, weights)
            return self.gram_form.build_null_model(statistics)
        if self.bounded_slopes is not None:
            if slope_bounds is None:
                slope_bounds = self.bounded_slopes.compute_bounds(y, weights)
            return fit_robust_null_model(
                self.bounded_slopes, y, weights, slope_bounds, fit_intercept=fit_intercept
            )

        def compute_loss(y_pred: Array) -> Array:
            masked_y = replace_zero_weight_rows(y, weights)
            return self.value(masked_y, replace_zero_weight_rows(y_pred, weights), weights)

        return fit_smooth_null_model(
            compute_loss, y, weights, base_prediction, fit_intercept=fit_intercept
        )

    def __repr__(self) -> str:
        return f"<jaxreg function {self.name}>"
