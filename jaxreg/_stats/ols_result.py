"""The result of `ols`. It holds only NumPy arrays, and can be pickled."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._data.validation import check_vector
from jaxreg._plotting import diagnostics
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._stats.intervals import (
    compute_t_interval,
    is_prediction_interval,
)
from jaxreg._stats.ols_summary import format_notes, format_parameter_table
from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.arrays import AnyArray
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLASSICAL = "classical"  # `Inference.errors` without `robust`
MAX_LEVERAGE = 1 - 1e-10  # a larger leverage is 1 up to rounding error
FIT_PLOT_POINTS = 200


def _divide_silently(numerator: AnyArray, denominator: AnyArray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has infinite t
        return np.divide(numerator, denominator)


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """A least-squares fit with its tests and intervals, as returned by `ols`.

    Vectors over the k parameters have the intercept first. A parameter that is not estimable is
    NaN, and the others are those of the fit without it.

    Attributes:
        estimable: Whether each parameter is estimable, ``(k,)``.
        intercept: Whether the model has an intercept.
        errors: The type of standard errors: ``"classical"``, or ``"HC0"`` to ``"HC3"``.
        fitted: The fitted values, ``(n,)``.
        residuals: y minus ``fitted``, unweighted, ``(n,)``.
        leverage: The diagonal of the hat matrix, ``(n,)``.
        weights: The precision of each row, ``(n,)``.
        rss: The weighted residual sum of squares.
        ess: The explained sum of squares: about the mean, or about 0 without an intercept.
        f: The F statistic for the hypothesis that all parameters but the intercept are 0.
        features: The transformation from the columns of X to the model's features.

    Examples:
        >>> import jaxreg
        >>> result = jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4])
        >>> result.names, result.p.round(3).tolist()
        (('(intercept)', 'x0'), [0.709, 0.2])
    """

    estimable: np.ndarray
    intercept: bool
    errors: str
    fitted: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray
    weights: np.ndarray
    rss: float
    ess: float
    f: float
    features: FeatureTransformer
    _shift: np.ndarray  # subtracted from the features and y before fitting
    _coef: np.ndarray  # (k,) of the shifted features
    _covariance_factor: np.ndarray  # (k, rank) F such that F @ F.T is the covariance of `_coef`
    _single_column: np.ndarray | None = None  # X, if it has one column

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each parameter."""
        return ("(intercept)", *self.features.names) if self.intercept else self.features.names

    @property
    def not_estimable(self) -> tuple[str, ...]:
        """The names of the columns that are constant, or dependent on earlier columns."""
        names = self.names
        return tuple(names[index] for index in np.flatnonzero(~self.estimable))

    @cached_property
    def params(self) -> np.ndarray:
        """The estimates, ``(k,)``."""
        return self._to_original_basis(self._coef[:, None], y_shift=self._shift[-1])[:, 0]

    @cached_property
    def stderr(self) -> np.ndarray:
        """The standard errors of `params`, ``(k,)``."""
        factor = self._to_original_basis(self._covariance_factor)
        row_norms = np.hypot.reduce(factor, axis=1, initial=0)  # `hypot` cannot overflow
        return np.where(self.estimable, row_norms, np.nan)

    @property
    def covariance(self) -> np.ndarray:
        """The covariance matrix of `params`, ``(k, k)``."""
        factor = self._to_original_basis(self._covariance_factor)
        return factor @ factor.T

    @property
    def t(self) -> np.ndarray:
        """The t statistics, ``(k,)``."""
        return _divide_silently(self.params, self.stderr)

    @property
    def p(self) -> np.ndarray:
        """The two-sided p-values, ``(k,)``, from Student's t on `df_resid` degrees of freedom."""
        from scipy.special import stdtr

        return 2 * stdtr(self.df_resid, -np.abs(self.t))

    @property
    def n(self) -> int:
        """The number of rows with positive weight."""
        return int(np.count_nonzero(self.weights))

    @property
    def _rank(self) -> int:
        return int(self.estimable.sum())

    @property
    def df_model(self) -> int:
        """The number of estimable parameters, excluding the intercept."""
        return self._rank - int(self.intercept)

    @property
    def df_resid(self) -> int:
        """The residual degrees of freedom: `n` minus the number of estimable parameters."""
        return self.n - self._rank

    @property
    def sigma(self) -> float:
        """The residual standard deviation of a row of weight 1."""
        return (self.rss / self.df_resid) ** 0.5 if self.df_resid else np.nan

    @property
    def f_p(self) -> float:
        """The p-value of `f`."""
        from scipy.special import fdtrc

        return float(fdtrc(self.df_model, self.df_resid, self.f))

    @property
    def r2(self) -> float:
        """R². It is uncentered without an intercept, and NaN for a constant y."""
        return float(_divide_silently(self.ess, self.ess + self.rss))

    @property
    def adjusted_r2(self) -> float:
        """R², adjusted for the number of parameters."""
        if self.df_resid == 0:
            return np.nan
        return 1 - (1 - self.r2) * (self.n - int(self.intercept)) / self.df_resid

    @property
    def log_likelihood(self) -> float:
        """The maximized Gaussian log-likelihood."""
        log_precision = np.log(_divide_silently(self.n, 2 * np.pi * self.rss))
        positive_weights = self.weights[self.weights > 0]
        log_weight_sum = np.log(positive_weights).sum()
        return float(self.n * (log_precision - 1) + log_weight_sum) / 2

    @property
    def aic(self) -> float:
        """−2 log L + 2k, where k counts the estimable parameters but not σ."""
        return -2 * self.log_likelihood + 2 * self._rank

    @property
    def bic(self) -> float:
        """−2 log L + k log n, with k as for `aic`."""
        return -2 * self.log_likelihood + float(np.log(self.n)) * self._rank

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Compute a confidence interval for each parameter.

        Args:
            alpha: The significance level, in (0, 0.5]. 0.05 gives 95% intervals.

        Returns:
            The lower and upper limits, ``(k, 2)``.

        Examples:
            >>> import jaxreg
            >>> jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4]).conf_int()[1].round(2).tolist()
            [-1.03, 2.63]
        """
        return compute_t_interval(self.params, self.stderr, self.df_resid, alpha)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Predict the mean of y. Columns that are not estimable are ignored.

        Args:
            X: ``m`` rows with the columns that `ols` was given.

        Returns:
            The predictions, ``(m,)``.

        Examples:
            >>> import jaxreg
            >>> jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4]).predict([5]).round(6).tolist()
            [4.5]
        """
        return self._build_design(X) @ self._coef + self._shift[-1]

    def interval(
        self,
        X: MatrixLike,
        kind: str = "prediction",
        alpha: float = 0.05,
        weights: ArrayLike | None = None,
    ) -> np.ndarray:
        """Compute an interval around the prediction for each row.

        Args:
            X: ``m`` rows with the columns that `ols` was given.
            kind: ``"prediction"`` for a new y, or ``"confidence"`` for its mean.
            alpha: The significance level, in (0, 0.5]. 0.05 gives 95% intervals.
            weights: The positive precisions of the new rows, ``(m,)``. The default is 1.

        Returns:
            The lower and upper limits, ``(m, 2)``.

        Examples:
            >>> import jaxreg
            >>> jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4]).interval([5]).round(2).tolist()
            [[-1.95, 10.95]]
        """
        includes_noise = is_prediction_interval(kind)
        design = self._build_design(X)
        precisions = 1.0 if weights is None else check_vector("weights", weights, len(design))
        if np.any(precisions <= 0):
            raise ValueError(f"weights of new rows must be positive, not {np.min(precisions):g}")
        variance = ((design @ self._covariance_factor) ** 2).sum(axis=1)
        if includes_noise:
            variance += self.sigma**2 / precisions
        predictions = design @ self._coef + self._shift[-1]
        return compute_t_interval(predictions, np.sqrt(variance), self.df_resid, alpha)

    def summary(self, alpha: float = 0.05) -> str:
        """Format the table of parameters and the measures of fit.

        Args:
            alpha: The significance level of the table's confidence intervals.

        Returns:
            The text, which is also the ``repr`` of this result.

        Examples:
            >>> import jaxreg
            >>> jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4]).summary().splitlines()[0]
            'Least squares on 4 rows, with classical standard errors'
        """
        table = format_parameter_table(
            self.names,
            estimable=self.estimable,
            params=self.params,
            stderr=self.stderr,
            t=self.t,
            p=self.p,
            intervals=self.conf_int(alpha),
            alpha=alpha,
        )
        method = "Least squares" if (self.weights == 1).all() else "Weighted least squares"
        error_type = self.errors if self.errors == CLASSICAL else f"robust ({self.errors})"
        r2_note = "" if self.intercept else " (uncentered)"
        lines = [
            f"{method} on {self.n:,} rows, with {error_type} standard errors",
            table,
            f"Residual standard deviation {self.sigma:.6g} on {self.df_resid:,} degrees of freedom",
            f"R² {self.r2:.4f}{r2_note}, adjusted {self.adjusted_r2:.4f}; "
            f"F({self.df_model}, {self.df_resid}) = {self.f:.4g}, p = {self.f_p:.3g}",
            f"AIC {self.aic:.2f}, BIC {self.bic:.2f} (σ is not counted as a parameter)",
            *format_notes(self.not_estimable, self.df_resid, self.rss, self.ess),
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()

    def plot(self, kind: str = "residuals", ax: "Axes | None" = None) -> "Axes":
        """Draw a diagnostic plot.

        Args:
            kind: ``"residuals"`` against fitted values; ``"scale"``, their standardized size
                against fitted values; ``"qq"``, against normal quantiles; ``"leverage"``, against
                leverage; or, if X has one column, ``"fit"``: the data, the curve and its intervals.
            ax: The Matplotlib axes to draw on. By default a new figure is created.

        Returns:
            The axes.

        Examples:
            >>> import jaxreg
            >>> jaxreg.ols([1, 2, 3, 4], [1, 3, 2, 4]).plot("qq").get_xlabel()
            'normal quantile'
        """
        resolve_choice("kind", kind, dict.fromkeys(["residuals", "qq", "scale", "leverage", "fit"]))
        if kind == "fit":
            return self._plot_fit(ax)
        if kind == "residuals":
            return diagnostics.plot_residuals(self.fitted, self.residuals, self.weights, ax)
        # A row of leverage 1 has the residual 0 by construction.
        rows = np.flatnonzero((self.weights > 0) & (self.leverage < MAX_LEVERAGE))
        leverage = self.leverage[rows]
        standardized = self.residuals[rows] * np.sqrt(self.weights[rows] / (1 - leverage))
        if self.sigma != 0:
            standardized /= self.sigma
        if kind == "qq":
            return diagnostics.plot_normal_quantiles(standardized, ax)
        if kind == "scale":
            return diagnostics.plot_scale_location(self.fitted[rows], standardized, ax)
        return diagnostics.plot_leverage(rows, leverage, standardized, ax)

    def _plot_fit(self, ax: "Axes | None") -> "Axes":
        if self._single_column is None:
            column_count = self.features.column_count
            raise ValueError(f"kind='fit' needs X to have one column, not {column_count}")
        has_weight = self.weights > 0
        x = self._single_column[has_weight]
        grid = np.linspace(x.min(), x.max(), FIT_PLOT_POINTS)
        intervals = {"confidence": self.interval(grid, "confidence")}
        if (self.weights[has_weight] == 1).all():  # otherwise a new row's variance is unknown
            intervals["prediction"] = self.interval(grid, "prediction")
        return diagnostics.plot_simple_regression(
            x=x,
            fitted=self.fitted[has_weight],
            residuals=self.residuals[has_weight],
            grid=grid,
            grid_predictions=self.predict(grid),
            grid_intervals=intervals,
            x_label=self.features.names[0],
            ax=ax,
        )

    def _build_design(self, X: MatrixLike) -> np.ndarray:
        """Return the shifted features of ``X``, preceded by the intercept's column."""
        features = self.features.transform(X) - self._shift[:-1]
        return np.column_stack([np.ones(len(features)), features]) if self.intercept else features

    def _to_original_basis(self, vectors: np.ndarray, y_shift: float = 0) -> np.ndarray:
        """Convert parameter vectors ``(k, m)`` of the shifted features to those of the user's."""
        coefs = vectors[int(self.intercept) :].T
        shifted_intercepts = vectors[0] if self.intercept else 0
        intercepts = shifted_intercepts - coefs @ self._shift[:-1] + y_shift
        if self.features.terms is not None:
            coefs, intercepts = self.features.terms.to_monomial_basis(coefs, intercepts)
        converted = np.vstack([intercepts, coefs.T]) if self.intercept else coefs.T
        return np.where(self.estimable[:, None], converted, np.nan)
