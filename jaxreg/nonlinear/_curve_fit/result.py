"""The result of `fit_curve`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from jaxreg._plotting import nonlinear as plots
from jaxreg._plotting.base import MAX_LABELED_LINES
from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._results.model import MAX_DISPLAY_ROWS, get_target_index
from jaxreg._stats.intervals import (
    compute_t_interval,
    format_interval_headers,
    is_prediction_interval,
)
from jaxreg._utils.formatting import format_table, warn_at_caller
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike
from jaxreg.nonlinear._curve_fit.batching import Curve, compute_curve_stderr, evaluate_curve
from jaxreg.nonlinear._curve_fit.series import SeriesBatch
from jaxreg.nonlinear._validation import warn_if_not_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type PerFit[Scalar] = Scalar | np.ndarray  # a scalar for one fit, and (T,) for many
type PerParameter = np.ndarray | dict[str, PerFit[float]]


def compute_covariance(covariance_root: np.ndarray, is_undetermined: np.ndarray) -> np.ndarray:
    """Return AAᵀ for each root A, with infinite rows and columns for undetermined parameters."""
    is_infinite = is_undetermined[:, :, None] | is_undetermined[:, None]
    return np.where(is_infinite, np.inf, covariance_root @ covariance_root.mT)


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class CurveFit:
    """A curve with k parameters, fitted by least squares.

    With T series or starts, each numeric property gains a leading axis of length T, predictions
    have shape `(n, T)`, and `fit[i]` is one of the fits. Standard errors and intervals come from
    the tangent plane, so they are approximate. A fit can be pickled if its function can.

    Attributes:
        names: The names of the parameters, in order.
        labels: The names of the series or starts, or None for a single fit.
        certificate: The name of the quantity in `gap`, `"relative offset"`.

    Examples:
        >>> from jaxreg.nonlinear import exponential_growth
        >>> fit = exponential_growth([0, 1, 2, 3], [3, 6, 12, 24])
        >>> fit.names, fit.params.round(4).tolist(), fit.df_resid
        (('initial', 'rate'), [3.0, 0.6931], 2)
    """

    names: tuple[str, ...]
    labels: tuple[str, ...] | None
    _has_named_params: bool  # whether `start` was a dict
    _series: SeriesBatch
    _curve: Curve
    # The remaining fields have a leading axis of length T, even if T is 1.
    _curve_params: np.ndarray  # the arguments of `_curve`
    _covariance_root: np.ndarray  # A, where AAᵀ is the covariance of `_curve_params`
    _estimates: np.ndarray  # the reported parameters; a growth curve reparameterizes its own
    _covariance: np.ndarray  # of `_estimates`
    _rss: np.ndarray
    _gap: np.ndarray
    _steps: np.ndarray
    _failure_reasons: np.ndarray  # the empty string for a fit that converged

    certificate: ClassVar[str] = "relative offset"
    _title: ClassVar[str] = "Curve"

    def _unbatch(self, values: np.ndarray) -> Any:
        """Remove the leading axis of ``values`` if this is a single fit."""
        if self.labels:
            return values
        return values.item() if values.ndim == 1 else values[0]

    def _unbatch_parameters(self, values: np.ndarray) -> PerParameter:
        """Unbatch ``values`` ``(T, k, ...)``, as a dict by parameter name if ``start`` was one."""
        if not self._has_named_params:
            return self._unbatch(values)
        return {name: self._unbatch(values[:, index]) for index, name in enumerate(self.names)}

    @property
    def _stderr(self) -> np.ndarray:
        return np.sqrt(np.diagonal(self._covariance, axis1=1, axis2=2))

    @property
    def _df_resid(self) -> np.ndarray:
        return np.broadcast_to(self._series.count_residual_df(len(self.names)), len(self))

    @property
    def _sigma(self) -> np.ndarray:
        return np.sqrt(self._rss / self._df_resid)

    @property
    def _converged(self) -> np.ndarray:
        return self._failure_reasons == ""

    @property
    def targets(self) -> tuple[str, ...] | None:
        """The names of the series, or None if there is only one."""
        return self._series.labels

    @property
    def params(self) -> PerParameter:
        """The estimates, `(k,)`, or a dict if `start` was one."""
        return self._unbatch_parameters(self._estimates)

    @property
    def stderr(self) -> PerParameter:
        """The standard errors of `params`; infinite where the data do not determine one."""
        return self._unbatch_parameters(self._stderr)

    @property
    def covariance(self) -> np.ndarray:
        """The covariance `(k, k)` of the estimates: σ² (JᵀWJ)⁻¹ for the Jacobian J."""
        return self._unbatch(self._covariance)

    @property
    def rss(self) -> PerFit[float]:
        """The weighted residual sum of squares."""
        return self._unbatch(self._rss)

    @property
    def df_resid(self) -> PerFit[int]:
        """The number of points with a positive weight, minus the number of parameters."""
        return self._unbatch(self._df_resid)

    @property
    def sigma(self) -> PerFit[float]:
        """The residual standard deviation of a row of weight 1."""
        return self._unbatch(self._sigma)

    @property
    def gap(self) -> PerFit[float]:
        """The relative offset: the fraction of the residual norm that lies in the tangent plane."""
        return self._unbatch(self._gap)

    @property
    def steps(self) -> PerFit[int]:
        """The number of Levenberg–Marquardt steps, accepted or rejected."""
        return self._unbatch(self._steps)

    @property
    def converged(self) -> PerFit[bool]:
        """Whether `gap` is at most `tol` and the data determine every parameter."""
        return self._unbatch(self._converged)

    @property
    def problem(self) -> PerFit[str]:
        """The reason why `converged` is false, or the empty string."""
        return self._unbatch(self._failure_reasons)

    @property
    def best(self) -> Self:
        """Of many starts, the fit with the lowest RSS. A converged fit wins a tie."""
        if self.targets:
            raise ValueError("best compares starts on one series: for one of many, write fit[i]")
        adjusted_rss = np.where(self._converged, 1 - 1e-9, 1) * self._rss
        return self[int(np.nanargmin(adjusted_rss))]

    def __len__(self) -> int:
        return len(self._rss)

    def __getitem__(self, key: int | str) -> Self:
        """Return one of many fits, by its index or its label."""
        index = get_target_index(self.labels or ("0",), key)
        return replace(
            self,
            labels=None,
            _series=self._series.select_for_fit(index),
            _curve_params=self._curve_params[[index]],
            _covariance_root=self._covariance_root[[index]],
            _estimates=self._estimates[[index]],
            _covariance=self._covariance[[index]],
            _rss=self._rss[[index]],
            _gap=self._gap[[index]],
            _steps=self._steps[[index]],
            _failure_reasons=self._failure_reasons[[index]],
        )

    def _compute_parameter_intervals(self, alpha: float) -> np.ndarray:
        """Return the confidence intervals of the estimates, ``(T, k, 2)``."""
        stderr = self._stderr
        with np.errstate(invalid="ignore"):
            intervals = compute_t_interval(self._estimates, stderr, self._df_resid[:, None], alpha)
        return np.where(np.isinf(stderr)[..., None], [-np.inf, np.inf], intervals)

    def conf_int(self, alpha: float = 0.05) -> PerParameter:
        """Return the confidence interval of each parameter, from Student's t.

        Args:
            alpha: One minus the confidence level, in (0, 0.5].

        Returns:
            The lower and upper bounds, `(k, 2)`, or a dict of `(2,)` if `start` was one.

        Examples:
            >>> from jaxreg.nonlinear import exponential_growth
            >>> exponential_growth([0, 1, 2, 3], [3, 7, 11, 24]).conf_int().shape
            (2, 2)
        """
        return self._unbatch_parameters(self._compute_parameter_intervals(alpha))

    def predict(self, x: MatrixLike) -> np.ndarray:
        """Evaluate the curve. A value that is not finite gives a `RuntimeWarning`.

        Args:
            x: New points with the columns of the training x. For one column, a number is accepted.

        Returns:
            The values, `(n,)` or `(n, T)`.

        Raises:
            ValueError: If `x` is invalid, or `f` has changed since it was fitted.

        Examples:
            >>> from jaxreg.nonlinear import exponential_growth
            >>> exponential_growth([0, 1, 2, 3], [3, 6, 12, 24]).predict(4).round(6).tolist()
            [48.0]
        """
        values = evaluate_curve(self._curve, self._curve_params, self._series.load_new_x(x))
        y_pred = values.T if self.labels else values[0]
        warn_if_not_finite(y_pred, "the curve")
        return y_pred

    def interval(self, x: MatrixLike, kind: str = "prediction", alpha: float = 0.05) -> np.ndarray:
        """Return an interval at each new point.

        Args:
            x: New points, as for `predict`.
            kind: `"prediction"` for a new y of weight 1, or `"confidence"` for the curve.
            alpha: One minus the coverage probability, in (0, 0.5].

        Returns:
            The lower and upper bounds, `(n, 2)` or `(n, T, 2)`.

        Examples:
            >>> from jaxreg.nonlinear import exponential_growth
            >>> exponential_growth([0, 1, 2, 3], [3, 7, 11, 24]).interval(4).shape
            (1, 2)
        """
        includes_noise = is_prediction_interval(kind)
        new_x = self._series.load_new_x(x)
        std = compute_curve_stderr(self._curve, self._curve_params, self._covariance_root, new_x).T
        if includes_noise:
            std = np.hypot(std, self._sigma)
        y_pred = evaluate_curve(self._curve, self._curve_params, new_x).T
        intervals = compute_t_interval(y_pred, std, self._df_resid, alpha)
        if not self.labels:
            intervals = intervals[:, 0]
        warn_if_not_finite(intervals, "the interval")
        return intervals

    def _warn_if_not_converged(self) -> None:
        """Warn if a series has failed. Some starts are expected to, so only the best one counts."""
        failed_indices = np.flatnonzero(~self._converged)
        if not len(failed_indices):
            return
        if self.targets:
            first = failed_indices[0]
            message = (
                f"{len(failed_indices)} of {len(self)} fits have not converged. "
                f"The first is series {self.targets[first]!r}: {self._failure_reasons[first]}"
            )
            warn_at_caller(ConvergenceWarning(message))
        elif not self.best.converged:
            warn_at_caller(ConvergenceWarning(f"the fit has not converged: {self.best.problem}"))

    def _get_training_points(self, fit_index: int) -> plots.Points:
        """Return the points that have a positive weight in fit ``fit_index``."""
        series = self._series.select_for_fit(fit_index)
        has_weight = series.weights[0] > 0
        x = series.x if series.has_many_columns else series.x.ravel()
        return plots.Points(x[has_weight], series.y[0, has_weight])

    def plot(self, ax: "Axes | None" = None, until: float | None = None) -> "Axes":
        """Draw the data and the curve. A single converged fit also gets its 95% interval.

        If x has several columns, the plot shows y against the fitted values of the first fit.

        Args:
            ax: The Matplotlib axes to draw on. By default, those of a new figure.
            until: Extend the curve to this x.

        Returns:
            The axes.

        Examples:
            >>> from jaxreg.nonlinear import exponential_growth
            >>> ax = exponential_growth([0, 1, 2, 3], [3, 7, 11, 24]).plot(until=5)
        """
        points = self._get_training_points(0)
        if self._series.has_many_columns:
            y_pred = self[0].predict(points.x)
            return plots.plot_observed_vs_predicted(points.y, y_pred, "fitted value", ax)
        x_label = self._series.features.names[0]
        grid = plots.make_curve_grid(self._series.x, until)
        curves = plots.Points(grid, self.predict(grid))
        if self.labels:
            indices = range(min(len(self), MAX_LABELED_LINES))
            series = [self._get_training_points(index) for index in indices]
            labels = [plots.format_fit_label(self.labels[i], self._converged[i]) for i in indices]
            return plots.plot_curves(series, curves, x_label, labels, ax)
        band = None
        if self._converged[0]:
            kind = plots.select_interval_kind(self._series.weights[0])
            band = plots.IntervalBand(self.interval(grid, kind), kind)
        label = plots.format_fit_label("fit", self._converged[0])
        return plots.plot_curve(points, curves, x_label, label, ax, band)

    def _format_notes(self) -> list[str]:
        """Return the lines that a subclass adds to the summary of a single fit."""
        return []

    def _summarize_many_fits(self, labels: tuple[str, ...]) -> str:
        rows = [
            (label, *self._estimates[i], self._rss[i], "yes" if self._converged[i] else "NO")
            for i, label in enumerate(labels[:MAX_DISPLAY_ROWS])
        ]
        lines = [
            f"{self._title}: {np.count_nonzero(self._converged)} of {len(self)} fits converged",
            format_table([("", *self.names, "RSS", "converged"), *rows]),
        ]
        if len(self) > MAX_DISPLAY_ROWS:
            lines.append(f"  and {len(self) - MAX_DISPLAY_ROWS} more")
        return "\n".join(lines)

    def summary(self, alpha: float = 0.05) -> str:
        """Return the table of parameters and the measures of fit, or a row for each of many fits.

        Args:
            alpha: One minus the confidence level of the intervals.

        Returns:
            The text that `print` shows.

        Examples:
            >>> from jaxreg.nonlinear import exponential_growth
            >>> exponential_growth([0, 1, 2, 3], [3, 6, 12, 24]).summary().splitlines()[-1]
            'Doubling time 1; initial is the value at 0'
        """
        if self.labels:
            return self._summarize_many_fits(self.labels)
        if self.converged:
            status = f"converged ({self.certificate} {self.gap:.1e})"
        else:
            status = f"NOT converged: {self.problem}"
        header = ("", "estimate", "std. error", *format_interval_headers(alpha))
        lower, upper = self._compute_parameter_intervals(alpha)[0].T
        rows = zip(self.names, self._estimates[0], self._stderr[0], lower, upper, strict=True)
        lines = [
            f"{self._title} on {self.df_resid + len(self.names):,} points, {status}",
            format_table([header, *rows]),
            f"Residual standard deviation {self.sigma:.6g} on {self.df_resid:,} degrees of freedom",
        ]
        return "\n".join(lines + self._format_notes())

    def __repr__(self) -> str:
        return self.summary()
