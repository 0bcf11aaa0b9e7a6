"""The results of the curves and of `bias_variance`. They hold NumPy arrays, and can be pickled."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.score_curve import Scorer
from jaxreg._plotting.diagnostics import ErrorSeries, mark_generalization_gap, plot_error_curves
from jaxreg._results.model import MAX_DISPLAY_ROWS
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOOTSTRAP_NOTE = "The true function is unknown, so bias² and noise cannot be separated."


class FoldScores(NamedTuple):
    """Arrays ``(K, L)``, with an element for each fold and model."""

    train: np.ndarray
    held_out: np.ndarray
    converged: np.ndarray


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve:
    """Training and held-out scores of L models on K folds.

    `complexity_curve` and `learning_curve` return it. The means weight each fold by its held-out
    weight.

    Attributes:
        against: What the models differ in: ``"degree"``, ``"lambda"`` or ``"rows"``.
        values: The degree, λ or number of training rows of each model, ``(L,)``.
        metric: The name of the metric.
        train: The mean training score, ``(L,)``.
        train_se: The standard error of ``train``, ``(L,)``.
        held_out: The mean held-out score, ``(L,)``.
        held_out_se: The standard error of ``held_out``, ``(L,)``.
        train_scores: The training score of each fold, ``(K, L)``.
        held_out_scores: The held-out score of each fold, ``(K, L)``.
        converged: Whether each fit converged, ``(K, L)``.
        best: The degree or λ with the best ``held_out``, and the simpler model's on a tie. It is
            None for a learning curve.

    Examples:
        >>> import jaxreg
        >>> curve = jaxreg.complexity_curve(*jaxreg.datasets.noisy_sine(), degrees=[1, 3])
        >>> curve.against, curve.best, curve.held_out_scores.shape
        ('degree', 3, (10, 2))
    """

    against: str
    values: np.ndarray
    metric: str
    train: np.ndarray
    train_se: np.ndarray
    held_out: np.ndarray
    held_out_se: np.ndarray
    train_scores: np.ndarray
    held_out_scores: np.ndarray
    converged: np.ndarray
    best: Any  # int, float or None, according to `against`

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the training and held-out scores, each with a band of one standard error.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is created.

        Returns:
            The axes.

        Examples:
            >>> import jaxreg
            >>> curve = jaxreg.complexity_curve(*jaxreg.datasets.noisy_sine(), degrees=[1, 3])
            >>> curve.plot().get_xlabel()
            'degree'
        """
        series = {
            "held-out rows": ErrorSeries(self.held_out, self.held_out_se),
            "training rows": ErrorSeries(self.train, self.train_se),
        }
        ax = _plot_result(self, series, self.metric, ax)
        if self.against == "rows":
            mark_generalization_gap(ax, self.values[-1], self.train[-1], self.held_out[-1])
        return ax

    def __repr__(self) -> str:
        columns = {"training": self.train, "held-out": self.held_out, "± se": self.held_out_se}
        title = f"Mean {self.metric} over {len(self.converged)} folds"
        return f"{title}\n{_format_result(self, columns)}"


def build_error_curve(
    against: str,
    values: np.ndarray,
    scores: FoldScores,
    scorer: Scorer,
    folds: FoldPlan,
    data: TrainingData,
) -> ErrorCurve:
    """Average ``scores`` over the folds, and select the best of ``values``."""
    simplicity = _compute_simplicity(against, values)
    train = scorer.compute_curve(simplicity, scores.train, folds, data)
    held_out = scorer.compute_curve(simplicity, scores.held_out, folds, data)
    return ErrorCurve(
        against=against,
        values=values,
        metric=scorer.metric.name,
        train=train.mean,
        train_se=train.se,
        held_out=held_out.mean,
        held_out_se=held_out.se,
        train_scores=scores.train,
        held_out_scores=scores.held_out,
        converged=scores.converged,
        best=None if against == "rows" else values[held_out.best_index].item(),
    )


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance:
    """The components of the mean squared error of L models, as returned by `bias_variance`.

    Each component is averaged over the test rows.

    Attributes:
        against: What the models differ in: ``"degree"`` or ``"lambda"``.
        values: The degree or λ of each model, ``(L,)``.
        variance: The variance of the predictions across training sets, ``(L,)``.
        bias2: The squared error of the mean prediction, minus its Monte Carlo variance, ``(L,)``.
            It is None for the bootstrap.
        noise: The variance of the noise. It is None for the bootstrap.
        bias2_plus_noise: The sum of the squared bias and the noise variance, ``(L,)``.
        error: The test error, measured on values of y that were not fitted, ``(L,)``.
        error_se: The Monte Carlo standard error of ``error``, ``(L,)``.
        converged: Whether each fit converged, ``(repeats, L)``.

    Examples:
        >>> import jaxreg
        >>> sine = jaxreg.datasets.noisy_sine()
        >>> result = jaxreg.bias_variance(sine.X, sine.truth, degrees=[1, 3], noise=0.5)
        >>> result.noise, result.converged.shape
        (0.25, (200, 2))
    """

    against: str
    values: np.ndarray
    variance: np.ndarray
    bias2: np.ndarray | None
    noise: float | None
    bias2_plus_noise: np.ndarray
    error: np.ndarray
    error_se: np.ndarray
    converged: np.ndarray

    @property
    def best(self) -> Any:
        """The degree or λ with the smallest `error`, and the simpler model's on a tie."""
        order = np.lexsort((-_compute_simplicity(self.against, self.values), self.error))
        return self.values[order[0]].item()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the test error and each of its components.

        Args:
            ax: The Matplotlib axes to draw on. By default a new figure is created.

        Returns:
            The axes.

        Examples:
            >>> import jaxreg
            >>> sine = jaxreg.datasets.noisy_sine()
            >>> result = jaxreg.bias_variance(sine.X, sine.truth, degrees=[1, 3], noise=0.5)
            >>> result.plot().get_xlabel()
            'degree'
        """
        series = {"test error": ErrorSeries(self.error, self.error_se)}
        for name, component in self._get_components().items():
            series[name] = ErrorSeries(component)
        ax = _plot_result(self, series, "mse", ax)
        if self.bias2 is None:
            ax.set_xlabel(f"{ax.get_xlabel()}\n{BOOTSTRAP_NOTE}")
        return ax

    def __repr__(self) -> str:
        sample_type = "bootstrap samples" if self.bias2 is None else "simulated training sets"
        columns = self._get_components() | {"test error": self.error, "± se": self.error_se}
        lines = [
            f"Bias and variance over {len(self.converged)} {sample_type}",
            _format_result(self, columns),
        ]
        if self.bias2 is None:
            lines.append(BOOTSTRAP_NOTE)
        return "\n".join(lines)

    def _get_components(self) -> dict[str, np.ndarray]:
        if self.bias2 is None:
            return {"variance": self.variance, "bias² + noise": self.bias2_plus_noise}
        noise = np.full_like(self.bias2, self.noise)
        return {"variance": self.variance, "bias²": self.bias2, "noise": noise}


def _compute_simplicity(against: str, values: np.ndarray) -> np.ndarray:
    """Return a non-negative tie-breaking key that, like λ, is larger for a simpler model."""
    return values if against == "lambda" else 1 / values


def _plot_result(
    result: ErrorCurve | BiasVariance,
    series: dict[str, ErrorSeries],
    metric_name: str,
    ax: "Axes | None",
) -> "Axes":
    return plot_error_curves(
        result.against,
        result.values,
        series,
        metric_name=metric_name,
        best_value=result.best,
        converged=np.asarray(result.converged.all(axis=0)),
        ax=ax,
    )


def _format_result(result: ErrorCurve | BiasVariance, columns: dict[str, np.ndarray]) -> str:
    """Format ``columns`` at evenly spaced models and at the best one."""
    is_best = result.values == result.best
    evenly_spaced = np.linspace(0, len(result.values) - 1, MAX_DISPLAY_ROWS).round().astype(int)
    displayed_indices = np.union1d(evenly_spaced, np.flatnonzero(is_best)[:1])
    parameter_name = "λ" if result.against == "lambda" else result.against
    rows: list[tuple[object, ...]] = [(parameter_name, *columns, "")]
    for index in displayed_indices:
        entries = [column[index] for column in columns.values()]
        rows.append((result.values[index], *entries, "best" if is_best[index] else ""))
    text = format_table(rows)
    unconverged_count = np.count_nonzero(~result.converged)
    if unconverged_count > 0:
        text += f"\n{unconverged_count} of {result.converged.size} fits NOT converged"
    return text
