"""Maximize the marginal likelihood by Optax's L-BFGS, preconditioned by the information matrix."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import numpy as np
import optax

from jaxreg.nonlinear._gaussian_process.kernel_matrix import KernelLayout
from jaxreg.nonlinear._gaussian_process.marginal_likelihood import (
    RELATIVE_JITTER,
    LikelihoodDerivatives,
    MarginalLikelihood,
)

STEPS_PER_PRECONDITIONER = 8
MAX_COORDINATE_STEP = 1.5  # in θ
MAX_BACKTRACKS = 12
ARMIJO_FRACTION = 1e-4
SCREENING_ROWS = 256  # the size of the sample on which the starts are compared
SCREENING_TOLERANCE = 0.03
SCREENING_MAX_STEPS = 40
COARSE_TOLERANCE = 1e-3

_LBFGS = optax.scale_by_lbfgs(STEPS_PER_PRECONDITIONER)
_init_lbfgs = jax.jit(_LBFGS.init)
_update_lbfgs = jax.jit(_LBFGS.update)


@dataclass(frozen=True, eq=False)
class Reparameterization:
    """Unconstrained coordinates θ, with hyperparameter = initial · (sinh θ / scale) ** exponent.

    This is a log scale except at small θ. So an irrelevant term or column has an ordinary maximum
    at θ = 0, where on a log scale the search would diverge slowly.
    """

    initial_values: np.ndarray  # of all hyperparameters
    is_fitted: np.ndarray  # a mask over `initial_values`; θ has an element for each true one
    exponents: np.ndarray  # −1 for a length scale, so that θ = 0 is an infinite length
    scales: np.ndarray

    @classmethod
    def from_layout(
        cls, layout: KernelLayout, initial_values: np.ndarray, *, fit_noise: bool
    ) -> Self:
        """Create the coordinates for the hyperparameters of ``layout`` and the noise."""
        names, fitted_flags = [], []
        for part in layout.kernel.parts:
            for name in part._HYPERPARAMETER_NAMES:
                names.append(name)
                fitted_flags.append(part._is_fitted(name))
        sizes = [*layout.sizes, 1]
        is_fitted = np.repeat([*fitted_flags, fit_noise], sizes)
        fitted_names = np.repeat([*names, "noise"], sizes)[is_fitted]
        exponents = np.where(fitted_names == "length_scale", -1.0, 1.0)
        scales = np.where(fitted_names == "noise", 0.1 / RELATIVE_JITTER**0.5, 10.0)
        return cls(initial_values, is_fitted, exponents, scales)

    def to_theta(self, hyperparameters: np.ndarray) -> np.ndarray:
        """Return the coordinates of ``hyperparameters``."""
        ratios = hyperparameters[self.is_fitted] / self.initial_values[self.is_fitted]
        return np.arcsinh(self.scales * ratios**self.exponents)

    def to_hyperparameters(self, theta: np.ndarray) -> np.ndarray:
        """Return all hyperparameters, fitted and fixed, at ``theta``."""
        hyperparameters = self.initial_values.copy()
        ratios = np.abs(np.sinh(_clip_theta(theta))) / self.scales
        hyperparameters[self.is_fitted] *= ratios**self.exponents
        return hyperparameters

    def compute_jacobian(self, theta: np.ndarray, hyperparameters: np.ndarray) -> np.ndarray:
        """Return the derivative of each fitted hyperparameter in its own coordinate."""
        return hyperparameters[self.is_fitted] * self.exponents / np.tanh(_clip_theta(theta))


def _clip_theta(theta: np.ndarray) -> np.ndarray:
    """Bound the magnitude of ``theta``, so that no hyperparameter is 0 or infinite."""
    return np.copysign(np.clip(np.abs(theta), 1e-12, 60), theta)


class OptimizationResult(NamedTuple):
    """A local maximum, or the last point of a search that did not reach one."""

    theta: np.ndarray
    log_likelihood: float
    gap: float  # the gain in log-likelihood that a Newton step predicts, minus the rounding error
    steps: int


class _Iterate(NamedTuple):
    theta: np.ndarray
    hyperparameters: np.ndarray
    log_likelihood: float
    gradient: np.ndarray  # in θ
    derivatives: LikelihoodDerivatives


@dataclass(frozen=True, eq=False)
class LikelihoodObjective:
    """The log marginal likelihood as a function of θ."""

    likelihood: MarginalLikelihood
    reparameterization: Reparameterization

    def compute_log_likelihood(self, theta: np.ndarray) -> float:
        """Return the value at ``theta``, which is −∞ if K cannot be factorized."""
        factorization = self.likelihood.factorize(self.reparameterization.to_hyperparameters(theta))
        return -np.inf if factorization is None else factorization.log_likelihood

    def _evaluate_if_above(self, theta: np.ndarray, threshold: float) -> _Iterate | None:
        """Return the iterate at ``theta`` if its log-likelihood exceeds ``threshold``."""
        hyperparameters = self.reparameterization.to_hyperparameters(theta)
        factorization = self.likelihood.factorize(hyperparameters)
        if factorization is None or not factorization.log_likelihood > threshold:
            return None
        derivatives = self.likelihood.compute_derivatives(hyperparameters, factorization)
        jacobian = self.reparameterization.compute_jacobian(theta, hyperparameters)
        gradient = derivatives.gradient[self.reparameterization.is_fitted] * jacobian
        if not np.isfinite(gradient).all():
            return None
        return _Iterate(theta, hyperparameters, factorization.log_likelihood, gradient, derivatives)

    def _compute_preconditioner(self, point: _Iterate) -> np.ndarray:
        """Return a matrix whose columns are steps in θ of about one standard error."""
        is_fitted = self.reparameterization.is_fitted
        jacobian = self.reparameterization.compute_jacobian(point.theta, point.hyperparameters)
        information = self.likelihood.compute_information(point.hyperparameters, point.derivatives)
        information = information[np.ix_(is_fitted, is_fitted)] * np.outer(jacobian, jacobian)
        # The information omits the curvature of sinh² θ, which dominates near θ = 0.
        transform_curvature = np.maximum(-point.gradient / np.tanh(point.theta), 0)
        eigenvalues, eigenvectors = np.linalg.eigh(information + np.diag(transform_curvature))
        return eigenvectors / np.sqrt(np.maximum(eigenvalues, 0) + 0.1)

    def _search_line(self, point: _Iterate, direction: np.ndarray) -> tuple[_Iterate, float] | None:
        """Backtrack until Armijo's condition holds. Return the new iterate and the step size."""
        step_size = min(1, MAX_COORDINATE_STEP / np.abs(direction).max())
        for _ in range(MAX_BACKTRACKS):
            predicted_gain = step_size * (point.gradient @ direction)
            if predicted_gain <= point.derivatives.rounding_error / 100:
                break
            threshold = point.log_likelihood + ARMIJO_FRACTION * predicted_gain
            trial = self._evaluate_if_above(point.theta + step_size * direction, threshold)
            if trial is not None:
                return trial, step_size
            step_size /= 3
        return None

    def maximize(self, theta: np.ndarray, tol: float, max_steps: int) -> OptimizationResult:
        """Ascend from ``theta`` until a new preconditioner predicts a gain of at most ``tol``."""
        point = self._evaluate_if_above(theta, -np.inf)
        if point is None:
            return OptimizationResult(theta, log_likelihood=-np.inf, gap=np.inf, steps=0)
        steps = 0
        while True:
            # L-BFGS restarts with each preconditioner, and works in the preconditioned coordinates.
            # The two loops share one frame, so that only one iterate's n × n inverse stays alive.
            preconditioner = self._compute_preconditioner(point)
            restart_step = steps
            position = np.zeros(len(theta))
            gradient = point.gradient @ preconditioner
            gap = max(gradient @ gradient / 2 - point.derivatives.rounding_error, 0)
            lbfgs_state = _init_lbfgs(position)
            while gap > tol and steps < min(restart_step + STEPS_PER_PRECONDITIONER, max_steps):
                update, lbfgs_state = _update_lbfgs(-gradient, lbfgs_state, position)
                direction = gradient if steps == restart_step else -np.asarray(update)
                if gradient @ direction <= tol:
                    break
                accepted = self._search_line(point, preconditioner @ direction)
                if accepted is None:
                    break
                point, step_size = accepted
                position = position + step_size * direction
                steps += 1
                previous_gradient = gradient
                gradient = point.gradient @ preconditioner
                if (previous_gradient - gradient) @ direction <= 0:  # L-BFGS requires concavity
                    break
            if steps == restart_step:
                return OptimizationResult(point.theta, point.log_likelihood, float(gap), steps)


def _screen_starts(
    objective: LikelihoodObjective, starts: list[np.ndarray]
) -> list[OptimizationResult]:
    """Maximize coarsely from each start on a sample of the rows. Return the results, best first."""
    full = objective.likelihood
    rows = np.random.default_rng(0).permutation(len(full.y))[:SCREENING_ROWS]
    sample = replace(full, X=full.X[rows], y=full.y[rows], weights=full.weights[rows])
    sample_objective = replace(objective, likelihood=sample)
    results = [
        sample_objective.maximize(start, SCREENING_TOLERANCE, SCREENING_MAX_STEPS)
        for start in starts
    ]
    return sorted(results, key=lambda result: -result.log_likelihood)


def maximize_from_starts(
    objective: LikelihoodObjective, starts: list[np.ndarray], tol: float, max_steps: int
) -> OptimizationResult:
    """Screen ``starts``, and continue from the best on all rows.

    The last of ``starts`` must be the one with the shortest length scales.
    """
    screened = _screen_starts(objective, starts)
    # The gradient is 0 at θ = 0, so no search may start there.
    candidates = [np.maximum(np.abs(result.theta), 0.05) for result in screened]
    log_likelihoods = np.array([result.log_likelihood for result in screened])

    if len(objective.likelihood.y) > SCREENING_ROWS:
        is_distinct = np.diff(-log_likelihoods, prepend=-np.inf) > 0.5
        # A sample can miss short length scales, so the last start remains a candidate.
        finalists = [*itertools.compress(candidates, is_distinct), starts[-1]]
        best_start = max(finalists, key=objective.compute_log_likelihood)
        return objective.maximize(best_start, tol, max_steps)

    # With few rows a search is inexpensive, and there are often several local maxima, which differ
    # in the weak columns that they include.
    is_competitive = log_likelihoods[1:] > log_likelihoods[0] - 2
    finalists = [candidates[0], *itertools.compress(candidates[1:], is_competitive)]
    if candidates[0].min() < 0.5:
        finalists.append(np.maximum(candidates[0], 1))  # with the excluded columns included again
    results = [objective.maximize(start, COARSE_TOLERANCE, max_steps) for start in finalists]
    best = max(results, key=lambda result: result.log_likelihood)
    return objective.maximize(best.theta, tol, max_steps)
