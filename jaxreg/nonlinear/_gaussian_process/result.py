"""The result of `gaussian_process`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, overload

import numpy as np

from jaxreg._plotting import nonlinear as plots
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._results.model import MAX_DISPLAY_ROWS
from jaxreg._stats.intervals import compute_t_interval, is_prediction_interval
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike
from jaxreg.nonlinear._gaussian_process.kernel_base import Kernel
from jaxreg.nonlinear._gaussian_process.kernel_matrix import (
    compute_kernel_matrix,
    compute_prior_variance,
    flatten_hyperparameters,
    split_into_tiles,
)
from jaxreg.nonlinear._gaussian_process.marginal_likelihood import (
    Factorization,
    MarginalLikelihood,
    configure_linear_algebra,
)
from jaxreg.nonlinear._validation import load_prediction_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PREDICTION_BLOCK_ROWS = 1_024


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class GaussianProcess:
    """A Gaussian process, conditioned on its training rows.

    Intervals treat the fitted hyperparameters as known, so on few rows they are too narrow.

    Attributes:
        kernel: The kernel, with its fitted hyperparameters.
        noise: The standard deviation of y about the function, at a row of weight 1.
        mean: The prior mean.
        log_likelihood: The log marginal likelihood.
        gap: The gain in `log_likelihood` that a Newton step predicts; 0 if nothing was fitted.
        converged: Whether `gap` is at most `tol`.
        steps: The number of L-BFGS steps in the final search.
        features: The training columns; `features.names` has their names.
        certificate: The name of the quantity in `gap`, `"Newton gain"`.

    Examples:
        >>> from jaxreg.nonlinear import gaussian_process
        >>> model = gaussian_process([0, 1, 2], [1, 3, 2], noise=0.1, optimize=False)
        >>> model.mean, round(model.noise, 6), model.converged
        (2.0, 0.1, True)
    """

    kernel: Kernel
    noise: float
    mean: float
    log_likelihood: float
    gap: float
    converged: bool
    steps: int
    features: FeatureTransformer
    _likelihood: MarginalLikelihood
    _factorization: Factorization

    certificate: ClassVar[str] = "Newton gain"

    def _compute_posterior(
        self, X: np.ndarray, *, with_variance: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of the function. A variance that is not requested is 0."""
        from scipy.linalg import solve_triangular

        likelihood, layout = self._likelihood, self._likelihood.layout
        kernel_vector = flatten_hyperparameters(self.kernel)
        mean, variance = np.zeros((2, len(X)))
        with configure_linear_algebra(len(likelihood.y)):
            for start in range(0, len(X), PREDICTION_BLOCK_ROWS):
                rows = slice(start, start + PREDICTION_BLOCK_ROWS)
                tiles = split_into_tiles(X[rows], likelihood.tile_size)
                covariance = compute_kernel_matrix(layout, kernel_vector, tiles, likelihood.tiles)
                mean[rows] = self.mean + covariance @ self._factorization.alpha
                if with_variance:
                    whitened = solve_triangular(
                        self._factorization.cholesky, covariance.T, lower=True, check_finite=False
                    )
                    prior_variance = compute_prior_variance(layout, kernel_vector, tiles)
                    variance[rows] = np.maximum(prior_variance - (whitened**2).sum(axis=0), 0)
        return mean, variance

    @overload
    def predict(self, X: MatrixLike, return_std: Literal[False] = False) -> np.ndarray: ...

    @overload
    def predict(
        self, X: MatrixLike, return_std: Literal[True]
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @overload
    def predict(
        self, X: MatrixLike, return_std: bool
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]: ...

    def predict(
        self, X: MatrixLike, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean at new rows.

        Args:
            X: New rows with the training columns. For one column, a number is accepted.
            return_std: Also return the standard deviation of a new observation, noise included.

        Returns:
            The mean `(n,)`, or with `return_std` the mean and the standard deviation.

        Examples:
            >>> from jaxreg.nonlinear import gaussian_process
            >>> model = gaussian_process([0, 1, 2], [1, 3, 2], noise=0.1, optimize=False)
            >>> model.predict([1, 100]).round(1).tolist()
            [3.0, 2.0]
        """
        rows = load_prediction_rows(self.features, X)
        mean, variance = self._compute_posterior(rows, with_variance=return_std)
        if return_std:
            return mean, np.sqrt(variance + self.noise**2)
        return mean

    def _compute_interval(self, rows: np.ndarray, kind: str, alpha: float) -> np.ndarray:
        noise_variance = self.noise**2 if is_prediction_interval(kind) else 0.0
        mean, variance = self._compute_posterior(rows, with_variance=True)
        return compute_t_interval(mean, np.sqrt(variance + noise_variance), np.inf, alpha)

    def interval(self, X: MatrixLike, kind: str = "prediction", alpha: float = 0.05) -> np.ndarray:
        """Return an interval at each new row.

        Args:
            X: New rows, as for `predict`.
            kind: `"prediction"` for a new y of weight 1, or `"confidence"` for the function.
            alpha: One minus the coverage probability, in (0, 0.5].

        Returns:
            The lower and upper bounds, `(n, 2)`.

        Examples:
            >>> from jaxreg.nonlinear import gaussian_process
            >>> model = gaussian_process([0, 1, 2], [1, 3, 2], noise=0.1, optimize=False)
            >>> model.interval([100]).round(1).tolist()
            [[0.4, 3.6]]
        """
        return self._compute_interval(load_prediction_rows(self.features, X), kind, alpha)

    def plot(self, ax: "Axes | None" = None, until: float | None = None) -> "Axes":
        """Draw the data, the posterior mean and its 95% interval.

        If X has several columns, the plot shows y against the posterior mean.

        Args:
            ax: The Matplotlib axes to draw on. By default, those of a new figure.
            until: Extend the curve to this x.

        Returns:
            The axes.

        Examples:
            >>> from jaxreg.nonlinear import gaussian_process
            >>> model = gaussian_process([0, 1, 2], [1, 3, 2], noise=0.1, optimize=False)
            >>> ax = model.plot(until=4)
        """
        X = self._likelihood.X
        y = self._likelihood.y + self.mean
        if X.shape[1] > 1:
            y_pred, _ = self._compute_posterior(X, with_variance=False)
            return plots.plot_observed_vs_predicted(y, y_pred, "posterior mean", ax)
        grid = plots.make_curve_grid(X, until)
        kind = plots.select_interval_kind(self._likelihood.weights)
        bounds = self._compute_interval(grid[:, None], kind, alpha=0.05)
        return plots.plot_curve(
            data=plots.Points(X[:, 0], y),
            curve=plots.Points(grid, bounds.mean(axis=1)),
            x_label=self.features.names[0],
            curve_label=plots.format_fit_label("posterior mean", self.converged),
            ax=ax,
            band=plots.IntervalBand(bounds, kind),
        )

    def _format_length_scales(self) -> Iterator[str]:
        """Yield a table with a row for each column of X and a column for each simple kernel."""
        names, parts = self.features.names, self.kernel.parts
        header = ("length scale", *(type(part).__name__ for part in parts))
        scales = [np.broadcast_to(np.asarray(part.length_scale), len(names)) for part in parts]
        rows = zip(names[:MAX_DISPLAY_ROWS], *scales, strict=False)
        amplitudes = ("(amplitude)", *(part.amplitude for part in parts))
        yield format_table([header, *rows, amplitudes])
        if len(names) > MAX_DISPLAY_ROWS:
            yield f"  and {len(names) - MAX_DISPLAY_ROWS} more columns"

    def __repr__(self) -> str:
        has_many_columns = len(self.features.names) > 1
        status = "converged" if self.converged else "NOT converged"
        lines = [
            f"Gaussian process on {len(self._likelihood.y):,} rows: log-likelihood "
            f"{self.log_likelihood:.6g}, {status} ({self.certificate} {self.gap:.1e})",
            f"  {self._likelihood.layout.kernel if has_many_columns else self.kernel}",
            f"  noise {self.noise:.4g}, prior mean {self.mean:.6g}",
        ]
        if has_many_columns:
            lines.extend(self._format_length_scales())
        return "\n".join(lines)
