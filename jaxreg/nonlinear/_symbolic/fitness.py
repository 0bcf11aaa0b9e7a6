"""Score formulas and tune their constants.

A formula is scored with its optimal intercept and slope, so the search only has to find its shape.
Its error is the fraction of the variance of y that it leaves unexplained.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxreg.nonlinear._symbolic.genetic_operators import GeneticOperators
from jaxreg.nonlinear._symbolic.interpreter import Interpreter
from jaxreg.nonlinear._symbolic.programs import MAX_TUNED_CONSTANTS, Programs

EXACT_FIT_ERROR = 1e-22  # an error this small is only rounding
INITIAL_DAMPING = 1e-4
SCALED_TERM_EXTRA_NODES = 3  # "+", "*" and the factor


class ScoredPopulation(NamedTuple):
    """Formulas and their errors."""

    programs: Programs
    errors: np.ndarray  # infinite for a formula that fails

    def take(self, indices: np.ndarray) -> ScoredPopulation:
        """Return the formulas at ``indices``."""
        return ScoredPopulation(self.programs.take(indices), self.errors[indices])

    def concatenate(self, other: ScoredPopulation) -> ScoredPopulation:
        """Return these formulas, followed by ``other``."""
        programs = self.programs.concatenate(other.programs)
        return ScoredPopulation(programs, np.append(self.errors, other.errors))

    def select_pareto_front(self) -> ScoredPopulation:
        """Return, in order of size, the formulas for which no smaller one has a lower error."""
        ranked = self.take(np.lexsort((self.errors, self.programs.sizes)))
        return ranked.take(np.flatnonzero(ranked.errors == np.minimum.accumulate(ranked.errors)))

    def select_best(self, count: int) -> ScoredPopulation:
        """Return the best formula of each size, and then the next best, favoring small sizes.

        Of formulas with equal errors, only the smallest is kept.
        """
        sizes = self.programs.sizes
        log_errors = np.round(np.log(np.maximum(self.errors, EXACT_FIT_ERROR)), 6)
        order = np.lexsort((sizes, log_errors))
        _, first_indices = np.unique(log_errors[order], return_index=True)
        order = order[first_indices]
        ordered_sizes = sizes[order]
        by_size = np.argsort(ordered_sizes, kind="stable")
        order = order[by_size]
        sorted_sizes = sizes[order]
        ranks_within_size = np.arange(len(order)) - np.searchsorted(sorted_sizes, sorted_sizes)
        has_failed = np.isinf(self.errors[order])
        sort_keys = np.where(has_failed, np.inf, ranks_within_size * (sorted_sizes + 5))
        return self.take(order[np.argsort(sort_keys, kind="stable")[:count]])


def _zero_nonfinite(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, nan=0, posinf=0, neginf=0)


@dataclass(frozen=True, eq=False)
class FitnessEvaluator:
    """Scores formulas on the rows of ``interpreter``."""

    interpreter: Interpreter
    y: np.ndarray
    weights: np.ndarray

    @cached_property
    def _normalized_weights(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def _center_and_weight(self, values: np.ndarray) -> np.ndarray:
        """Transform the last axis, so that dot products are weighted covariances."""
        means = values @ self._normalized_weights
        return (values - means[..., None]) * np.sqrt(self._normalized_weights)

    @cached_property
    def _unit_target(self) -> np.ndarray:
        centered = self._center_and_weight(self.y)
        return centered / (np.linalg.norm(centered) or 1)

    def _compute_errors(self, outputs: np.ndarray) -> np.ndarray:
        centered = self._center_and_weight(outputs)
        variances = np.vecdot(centered, centered)
        slopes = centered @ self._unit_target / variances
        residuals = self._unit_target - slopes[:, None] * centered
        errors = np.vecdot(residuals, residuals)
        # The slope would amplify outputs that vary only by rounding into an irreproducible fit.
        first_squares = outputs[:, 0] ** 2
        min_variances = 1e-16 * np.maximum(first_squares, 1e-4)
        is_valid = (variances > min_variances) & (variances < 1e100) & np.isfinite(errors)
        return np.where(is_valid, errors, np.inf)

    def score(self, programs: Programs) -> ScoredPopulation:
        """Return ``programs`` with their errors."""
        return ScoredPopulation(programs, self._compute_errors(self.interpreter.evaluate(programs)))

    def add_best_terms(
        self, bases: Programs, terms: Programs, genetic_operators: GeneticOperators
    ) -> Programs:
        """Add to each base the multiple of another base or term that best fits its residuals."""
        base_count, row_count = bases.program_count, len(self.y)
        candidates = bases.concatenate(terms)
        outputs = self._center_and_weight(self.interpreter.evaluate(candidates))
        outputs = np.nan_to_num(outputs, nan=0)
        norms = np.linalg.norm(outputs, axis=1)
        outputs /= norms[:, None]

        # Regress y on each pair of a base and a candidate, in closed form.
        correlations = outputs[:base_count] @ outputs.T
        y_correlations = outputs @ self._unit_target
        base_y_correlations = y_correlations[:base_count, None]
        slopes = (y_correlations - correlations * base_y_correlations) / (1 - correlations**2)
        errors = 1 - base_y_correlations**2 - slopes**2 * (1 - correlations**2)
        size_penalties = 2 * np.log(row_count) / row_count * candidates.sizes
        costs = np.log(np.maximum(errors, 1e-14)) + size_penalties
        sizes = bases.sizes[:, None] + candidates.sizes + SCALED_TERM_EXTRA_NODES
        is_allowed = (sizes <= genetic_operators.max_size) & (correlations**2 < 1 - 1e-9)
        best_indices = np.where(is_allowed & np.isfinite(costs), costs, np.inf).argmin(axis=1)

        best_pairs = (np.arange(base_count), best_indices)
        term_slopes = slopes[best_pairs]
        base_slopes = y_correlations[:base_count] - term_slopes * correlations[best_pairs]
        factors = term_slopes / base_slopes * norms[:base_count] / norms[best_indices]
        best_terms = candidates.take(best_indices)
        return genetic_operators.add_scaled_terms(bases, _zero_nonfinite(factors), best_terms)

    def _compute_constant_steps(self, linearization: np.ndarray, damping: np.ndarray) -> np.ndarray:
        """Return the damped Gauss–Newton step ``(P, MAX_TUNED_CONSTANTS)`` of each formula."""
        columns = _zero_nonfinite(self._center_and_weight(linearization)).clip(-1e99, 1e99)
        norms = np.maximum(np.linalg.norm(columns, axis=2), 1e-150)
        columns /= norms[..., None]
        damping_pattern = np.diag([0] + [1] * MAX_TUNED_CONSTANTS)  # the slope is not damped
        ridge = damping[:, None, None] * damping_pattern + 1e-13 * np.eye(1 + MAX_TUNED_CONSTANTS)
        gram = columns @ columns.mT + ridge
        target_products = columns @ self._unit_target[:, None]
        scaled_solution = np.linalg.solve(gram, target_products)
        solution = scaled_solution[..., 0] / norms
        # The solution is the slope, followed by the product of the slope and each step.
        return _zero_nonfinite(solution[:, 1:] / solution[:, :1])

    def tune_constants(self, programs: Programs, step_count: int) -> ScoredPopulation:
        """Take damped Gauss–Newton steps in the constants, and keep those that reduce the error."""
        constant_masks = programs.build_constant_masks()
        damping = np.full(programs.program_count, INITIAL_DAMPING)
        values = programs.values.copy()
        linearization = self.interpreter.evaluate_with_derivatives(programs)
        errors = self._compute_errors(linearization[:, 0])
        for step in range(step_count):
            constant_steps = self._compute_constant_steps(linearization, damping)
            node_steps = (constant_masks * constant_steps[:, None]).sum(axis=2)
            trial = Programs(programs.opcodes, values + node_steps)
            if step == step_count - 1:  # no later step needs the derivatives
                trial_linearization = self.interpreter.evaluate(trial)[:, None]
            else:
                trial_linearization = self.interpreter.evaluate_with_derivatives(trial)
            trial_errors = self._compute_errors(trial_linearization[:, 0])
            is_better = trial_errors < errors
            values[is_better] = trial.values[is_better]
            errors[is_better] = trial_errors[is_better]
            linearization[is_better] = trial_linearization[is_better]
            damping *= np.where(is_better, 0.01, 100)
        return ScoredPopulation(Programs(programs.opcodes, values), errors)
