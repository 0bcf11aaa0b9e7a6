"""The result of `cross_validate`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from jaxreg._plotting.paths import Curve, plot_score_curve, plot_target_curves
from jaxreg._results.convergence import format_convergence_summary
from jaxreg._results.model import Model, format_target_table, get_target_index
from jaxreg._results.model_record import PerTarget, select_optional_entry
from jaxreg._results.path import Path
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNITLESS_METRICS = ("r2", "rse")


class LazyTables(Protocol):
    """Builds the large arrays of a `CrossValidation` when they are first read."""

    def build_path(self) -> Path: ...
    def build_scores(self) -> np.ndarray: ...
    def build_fold_coefs(self) -> np.ndarray: ...
    def select_target(self, target_index: int, /) -> LazyTables: ...


class Candidate(NamedTuple):
    """The score curve of one combination of ``l1_ratio`` and ``blend``.

    With T targets, each array has a leading axis of length T.

    Attributes:
        l1_ratio: The elastic net's mixing ratio, or None if ``l1_ratios`` was not given.
        blend: The weight of the penalized fit, or None without ``relax=True``.
        lambdas: ``(L,)`` grid of this candidate.
        mean: ``(L,)`` mean held-out score.
        se: ``(L,)`` standard error of ``mean``.
    """

    l1_ratio: float | None
    blend: float | None
    lambdas: np.ndarray
    mean: np.ndarray
    se: np.ndarray


@set_module("jaxreg")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation:
    """The held-out scores of K folds at L values of λ, the chosen λ, and the refit on all rows.

    All attributes except ``candidates`` describe the chosen ``l1_ratio`` and ``blend``. The result
    holds NumPy arrays and can be pickled. If ``y`` has T columns, each array has a leading axis of
    length T, and each chosen value is a ``(T,)`` array.

    Attributes:
        lambdas: ``(L,)`` grid of λ.
        metric: The name of the metric.
        mean: ``(L,)`` mean held-out score, with each fold weighted by its held-out weight.
        se: ``(L,)`` standard error of ``mean``. It is NaN with one fold.
        best_lambda: The λ with the best mean; the largest, on a tie.
        lambda_1se: The largest λ whose mean is within one standard error of the best mean.
        model: The `Model` of `path` at the λ that ``rule`` chose.
        l1_ratio: The chosen entry of ``l1_ratios``, or None if that was not given.
        blend: The chosen ``blend`` with ``relax=True``. Otherwise None.
        candidates: Each combination of ``l1_ratio`` and ``blend`` that was tried, with its
            ``lambdas``, ``mean`` and ``se``. It is empty if neither was tuned.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> cv = jaxreg.cross_validate(X, y, lambdas=[1.0, 0.5], folds=[0, 1, 0, 1])
        >>> cv.mean.round(6).tolist(), cv.best_lambda
        ([1.0, 0.25], 0.5)
        >>> cv.model.coef.round(6).tolist()
        [1.5, 0.0]
        >>> cv.scores.shape, cv.fold_coefs.shape
        ((2, 2), (2, 2, 2))
    """

    lambdas: np.ndarray
    metric: str
    mean: np.ndarray
    se: np.ndarray
    best_lambda: PerTarget
    lambda_1se: PerTarget
    model: Model
    l1_ratio: PerTarget = None
    blend: PerTarget = None
    candidates: tuple[Candidate, ...] = ()
    _fold_count: int
    _gaps: np.ndarray  # (K + 1, L) with the refit last, or (1, L) if the refit determines all folds
    _steps: np.ndarray  # shaped like _gaps
    _tol: float
    _certificate: str
    _tables: LazyTables

    @cached_property
    def path(self) -> Path:
        """The `Path` fitted on all rows."""
        return self._tables.build_path()

    @cached_property
    def scores(self) -> np.ndarray:
        """The ``(K, L)`` held-out score of each fold at each λ.

        With ``folds="loo"``, the metrics ``"r2"``, ``"rse"`` and ``"rmse"`` are pooled over the
        rows, and this holds each row's squared error.
        """
        return self._tables.build_scores()

    @cached_property
    def fold_coefs(self) -> np.ndarray:
        """The ``(K, L, p)`` coefficients of each fold at each λ, built when first read."""
        return self._tables.build_fold_coefs()

    @property
    def gaps(self) -> np.ndarray:
        """The ``(K, L)`` value of the certificate of each fold's fit at each λ.

        For leave-one-out ridge and least squares, every row is that of the fit on all rows, from
        which the folds are derived. The same holds for `converged` and `steps`.
        """
        return self._select_folds(self._gaps)

    @property
    def converged(self) -> np.ndarray:
        """The ``(K, L)`` booleans that are true where `gaps` is at most ``tol``."""
        return self._select_folds(self._gaps <= self._tol)

    @property
    def steps(self) -> np.ndarray:
        """The ``(K, L)`` number of optimizer steps of each fold's fit at each λ."""
        return self._select_folds(self._steps)

    def _select_folds(self, table: np.ndarray) -> np.ndarray:
        """Drop the refit's row from ``table``, or repeat it for each fold if it is the only row."""
        *target_shape, fit_count, lambda_count = table.shape
        if fit_count > 1:
            return table[..., :-1, :]
        return np.broadcast_to(table, (*target_shape, self._fold_count, lambda_count))

    def target(self, which: int | str) -> CrossValidation:
        """Select one target of a multi-target result.

        Args:
            which: The index or the name of a column of ``y``.

        Returns:
            The single-target result.

        Raises:
            ValueError: If the result has a single target, or if not exactly one is named ``which``.
            IndexError: If the index ``which`` is out of range.

        Examples:
            >>> import jaxreg
            >>> X, Y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [[-2, -1], [-2, 1], [2, -1], [2, 1]]
            >>> cv = jaxreg.cross_validate(X, Y, lambdas=[1.0, 0.5], folds=[0, 1, 0, 1])
            >>> cv.target(0).best_lambda
            0.5
        """
        index = get_target_index(self.model.targets, which)
        candidates = tuple(
            candidate._replace(
                lambdas=candidate.lambdas[index], mean=candidate.mean[index], se=candidate.se[index]
            )
            for candidate in self.candidates
        )
        return replace(
            self,
            lambdas=self.lambdas[index],
            mean=self.mean[index],
            se=self.se[index],
            best_lambda=self.best_lambda[index].item(),
            lambda_1se=self.lambda_1se[index].item(),
            model=self.model.target(index),
            l1_ratio=select_optional_entry(self.l1_ratio, index),
            blend=select_optional_entry(self.blend, index),
            candidates=candidates,
            _gaps=self._gaps[index],
            _steps=self._steps[index],
            _tables=self._tables.select_target(index),
        )

    def _select_at_model_lambda(self, table: np.ndarray) -> np.ndarray:
        """Return each target's entry of the ``(T, L)`` ``table`` at the λ of its model."""
        lambda_indices = (self.lambdas == self.model.lam[:, None]).argmax(axis=1)
        return table[np.arange(len(table)), lambda_indices]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot the mean score against log λ.

        The plot has a band of one standard error, a vertical line at each of ``best_lambda`` and
        ``lambda_1se``, the curves of the other candidates, and a mark at any λ where a fit did not
        converge. With several targets, each has one line, with a dot at the λ of its model.

        Args:
            ax: The Matplotlib axes to draw on. The default is a new figure.

        Returns:
            The axes.

        Examples:
            >>> import jaxreg
            >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
            >>> cv = jaxreg.cross_validate(X, y, lambdas=[1.0, 0.5], folds=[0, 1, 0, 1])
            >>> cv.plot().get_ylabel()
            'held-out mse'
        """
        converged = np.asarray((self._gaps <= self._tol).all(axis=-2))
        label = f"held-out {self.metric}"
        if self.model.targets:
            return self._plot_targets(self.model.targets, converged, label, ax)
        other_candidates = [
            Curve(_format_hyperparameters(candidate), candidate.lambdas, candidate.mean)
            for candidate in self.candidates
            if _get_hyperparameters(candidate) != _get_hyperparameters(self)
        ]
        return plot_score_curve(
            Curve(_format_hyperparameters(self) or "mean over folds", self.lambdas, self.mean),
            self.se,
            converged,
            label=label,
            chosen_lambdas={"best": self.best_lambda, "1-SE": self.lambda_1se},
            other_candidates=other_candidates,
            ax=ax,
        )

    def _plot_targets(
        self, targets: tuple[str, ...], converged: np.ndarray, label: str, ax: Axes | None
    ) -> Axes:
        mean = self.mean
        if self.metric not in UNITLESS_METRICS:  # the targets may have different units
            baseline = mean[np.arange(len(mean)), self.lambdas.argmax(axis=1)]
            mean = safe_divide(mean, baseline[:, None])
            label += ", relative to largest λ"
        return plot_target_curves(
            self.lambdas,
            mean,
            converged,
            names=targets,
            label=label,
            chosen_points=(self.model.lam, self._select_at_model_lambda(mean)),
            ax=ax,
        )

    def __repr__(self) -> str:
        status = format_convergence_summary(self._gaps <= self._tol, self._gaps, self._certificate)
        lines = [
            f"Cross-validation over {self.lambdas.shape[-1]} values of λ, {self._fold_count} folds "
            f"and the refit: {status}"
        ]
        if self.model.targets:
            lines.append(self._format_targets(self.model.targets))
        else:
            if self.candidates:
                best = _format_hyperparameters(self)
                lines.append(f"Best of {len(self.candidates)} candidates: {best}")
            lines.append(self._format_rules())
        return "\n".join(lines)

    def _format_targets(self, targets: tuple[str, ...]) -> str:
        columns = _get_hyperparameters(self) | {
            "λ": self.model.lam,
            self.metric: self._select_at_model_lambda(self.mean),
            "± se": self._select_at_model_lambda(self.se),
            "features": np.count_nonzero(self.model.coef, axis=1),
        }
        return format_target_table(targets, columns)

    def _format_rules(self) -> str:
        rows: list[tuple[object, ...]] = [("rule", "λ", self.metric, "± se", "features")]
        for rule, lam in [("best", self.best_lambda), ("1se", self.lambda_1se)]:
            index = np.argmax(self.lambdas == lam)
            name = f"{rule} (model)" if lam == self.model.lam else rule
            support_size = np.count_nonzero(self.path.coefs[index])
            rows.append((name, lam, self.mean[index], self.se[index], support_size))
        return format_table(rows)


def _get_hyperparameters(result: Candidate | CrossValidation) -> dict[str, PerTarget]:
    """Return those of ``l1_ratio`` and ``blend`` that were tuned, by display name."""
    values = {"l1_ratio": result.l1_ratio, "blend": result.blend}
    return {name: value for name, value in values.items() if value is not None}


def _format_hyperparameters(result: Candidate | CrossValidation) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in _get_hyperparameters(result).items())
