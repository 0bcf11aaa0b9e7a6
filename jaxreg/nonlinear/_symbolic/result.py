"""The results of `symbolic_regression`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from jaxreg._plotting import nonlinear as plots
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._utils.arguments import resolve_choice
from jaxreg._utils.formatting import format_table
from jaxreg._utils.public import set_module
from jaxreg._utils.types import MatrixLike
from jaxreg.nonlinear._validation import load_prediction_rows, warn_if_not_finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sympy import Expr


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False)
class Formula:
    """One formula on the Pareto front of accuracy against size.

    Attributes:
        formula: Text that `sympy.sympify` parses. A column whose name SymPy would misread is
            written as `Symbol('floor space')`.
        size: The number of operators, columns and constants.
        rmse: The weighted root mean squared error on all training rows.
        expression: The formula as a SymPy expression.
        features: The training columns; `features.names` has their names.

    Examples:
        >>> from jaxreg.nonlinear import symbolic_regression
        >>> smallest = symbolic_regression([1, 2, 3, 4], [2, 8, 18, 32]).front[0]
        >>> smallest.formula, smallest.size
        ('15', 1)
    """

    formula: str
    size: int
    rmse: float
    expression: "Expr" = field(repr=False)
    features: FeatureTransformer = field(repr=False)

    def _evaluate_rows(self, rows: np.ndarray) -> np.ndarray:
        from jaxreg.nonlinear._symbolic.sympy_export import bind_columns, evaluate_expression

        with np.errstate(all="ignore"):
            values = evaluate_expression(self.expression, bind_columns(self.features.names, rows))
        return values + np.zeros(len(rows))  # a constant formula gives a scalar

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Evaluate the formula. Where it is undefined it is NaN, with a `RuntimeWarning`.

        Args:
            X: New rows with the training columns. For one column, a number is accepted.

        Returns:
            The values, `(n,)`.

        Examples:
            >>> from jaxreg.nonlinear import symbolic_regression
            >>> symbolic_regression([1, 2, 3, 4], [2, 8, 18, 32]).predict([5]).tolist()
            [50.0]
        """
        y_pred = self._evaluate_rows(load_prediction_rows(self.features, X))
        warn_if_not_finite(y_pred, "the formula")
        return y_pred


@set_module("jaxreg.nonlinear")
@dataclass(frozen=True, eq=False, repr=False)
class SymbolicFit(Formula):
    """The `Formula` that minimizes n log MSE + size · log n, and the front that it is on.

    Attributes:
        front: In order of size, each formula that is more accurate than all smaller ones.
        generations: The number of generations that were run.
        evaluations: The number of candidates that were generated and scored.

    Examples:
        >>> from jaxreg.nonlinear import symbolic_regression
        >>> fit = symbolic_regression([1, 2, 3, 4], [2, 8, 18, 32])
        >>> fit.formula == fit.front[-1].formula
        True
    """

    front: tuple[Formula, ...]
    generations: int
    evaluations: int
    _training_data: tuple[np.ndarray, np.ndarray]  # X and y

    def _plot_front(self, ax: "Axes | None") -> "Axes":
        sizes = [formula.size for formula in self.front]
        errors = np.array([formula.rmse for formula in self.front])
        return plots.plot_pareto_front(np.array(sizes), errors, sizes.index(self.size), ax)

    def _plot_fit(self, ax: "Axes | None") -> "Axes":
        X, y = self._training_data
        if X.shape[1] > 1:
            return plots.plot_observed_vs_predicted(y, self._evaluate_rows(X), "formula", ax)
        grid = plots.make_curve_grid(X)
        data = plots.Points(X[:, 0], y)
        curve = plots.Points(grid, self._evaluate_rows(grid[:, None]))
        return plots.plot_curve(data, curve, self.features.names[0], self.formula, ax)

    def plot(self, kind: str = "front", ax: "Axes | None" = None) -> "Axes":
        """Draw the front or the fit.

        Args:
            kind: `"front"` for error against size, or `"fit"` for the formula against the data.
            ax: The Matplotlib axes to draw on. By default, those of a new figure.

        Returns:
            The axes.

        Examples:
            >>> from jaxreg.nonlinear import symbolic_regression
            >>> ax = symbolic_regression([1, 2, 3, 4], [2, 8, 18, 32]).plot("fit")
        """
        draw = resolve_choice("kind", kind, {"front": self._plot_front, "fit": self._plot_fit})
        return draw(ax)

    def __repr__(self) -> str:
        rows = [
            ("*" if formula.size == self.size else "", formula.size, formula.rmse)
            for formula in self.front
        ]
        table_lines = format_table([("", "size", "RMSE"), *rows]).split("\n")
        texts = ["formula", *(formula.formula for formula in self.front)]
        lines = [
            f"y = {self.formula}",
            f"The best of {self.evaluations:,} candidates, by size:",
            *(f"{line}  {text}" for line, text in zip(table_lines, texts, strict=True)),
        ]
        return "\n".join(lines)
