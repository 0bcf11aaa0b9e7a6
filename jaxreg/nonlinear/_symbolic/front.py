"""Turn the programs that the search found into a Pareto front of simplified formulas.

Importing this module imports SymPy, so the public modules import it inside functions.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from sympy import Expr

from jaxreg.nonlinear._symbolic.fitness import EXACT_FIT_ERROR
from jaxreg.nonlinear._symbolic.programs import Programs
from jaxreg.nonlinear._symbolic.result import Formula
from jaxreg.nonlinear._symbolic.sympy_export import (
    Values,
    bind_columns,
    build_expression,
    count_nodes,
    evaluate_expression,
    expand_expression,
    format_expression,
    round_constants,
    to_sympy_number,
)
from jaxreg.nonlinear._validation import TrainingArrays


class FrontBuilder:
    """Fits, simplifies and ranks formulas on all training rows."""

    def __init__(self, data: TrainingArrays) -> None:
        self._y = data.y
        self._features = data.features
        self._columns = bind_columns(data.features.names, data.X)
        self._normalized_weights = data.weights / data.weights.sum()
        # An RMSE below this is only rounding.
        self._exact_rmse = float(EXACT_FIT_ERROR**0.5 * data.y.std() + 1e-15 * np.abs(data.y).max())

    def _compute_rmse(self, y_pred: Values) -> float:
        return float(np.sqrt(self._normalized_weights @ (self._y - y_pred) ** 2))

    def _simplify_expression(self, expression: Expr) -> Iterator[Formula]:
        """Yield ``expression`` with rounded constants, unless its error is not finite or grows."""
        unrounded_rmse = self._compute_rmse(evaluate_expression(expression, self._columns))
        # Rounding may add a thousandth to the error, and far less than one standard error.
        relative_tolerance = min(1e-3, 0.1 / len(self._y))
        max_rmse = max(unrounded_rmse * (1 + relative_tolerance), self._exact_rmse)
        rounded = round_constants(
            expression, self._columns, lambda y_pred: self._compute_rmse(y_pred) <= max_rmse
        )
        rmse = self._compute_rmse(evaluate_expression(rounded, self._columns))
        if rmse <= 1.01 * max_rmse < np.inf:
            text = format_expression(rounded)
            yield Formula(text, count_nodes(rounded), rmse, rounded, self._features)

    def _generate_candidates(self, expressions: Iterable[Expr]) -> Iterator[Formula]:
        """Yield the constant, then each expression that improves on all before it, fitted to y."""
        y, weights = self._y, self._normalized_weights
        y_mean = y[0] + weights @ (y - y[0])  # exact for a constant y
        best_rmse = self._compute_rmse(y_mean)
        yield from self._simplify_expression(to_sympy_number(y_mean))
        for expression in expressions:
            outputs = evaluate_expression(expression, self._columns) + np.zeros(len(y))
            centered = outputs - weights @ outputs
            slope = weights @ (centered * (y - y_mean)) / (weights @ centered**2)
            rmse = self._compute_rmse(y_mean + slope * centered)
            if rmse < best_rmse and best_rmse > self._exact_rmse:
                best_rmse = rmse
                intercept = y_mean - slope * weights @ outputs
                fitted = to_sympy_number(slope) * expression + to_sympy_number(intercept)
                yield from self._simplify_expression(fitted)
                if rmse <= self._exact_rmse:  # expansion merges redundant constants
                    yield from self._simplify_expression(expand_expression(fitted))

    def build_front(
        self, programs: Programs, operators: tuple[str, ...], column_scales: np.ndarray
    ) -> tuple[Formula, ...]:
        """Return, in order of size, the formulas that are more accurate than all smaller ones.

        ``programs`` are in order of size, and read the columns multiplied by ``column_scales``.
        """
        scaled_columns = [
            to_sympy_number(scale) * symbol
            for scale, symbol in zip(column_scales, self._columns, strict=True)
        ]
        expressions = (
            build_expression(programs.take(index), operators, scaled_columns)
            for index in range(programs.program_count)
        )

        def clip_rmse(formula: Formula) -> float:
            return max(formula.rmse, self._exact_rmse)

        candidates = self._generate_candidates(expressions)
        front: list[Formula] = []
        for formula in sorted(candidates, key=lambda formula: (formula.size, clip_rmse(formula))):
            if not front or clip_rmse(formula) < front[-1].rmse * (1 - 1e-6):
                front.append(formula)
        return tuple(front)

    def select_by_bic(self, front: tuple[Formula, ...]) -> Formula:
        """Return the formula of lowest BIC, with each node counted as one parameter."""
        row_count = len(self._y)
        min_rmse = self._exact_rmse or 1.0

        def compute_bic(formula: Formula) -> float:
            log_rmse = np.log(max(formula.rmse, min_rmse))
            return 2 * row_count * log_rmse + formula.size * np.log(row_count)

        return min(front, key=compute_bic)
