"""The records of one optimizer at each learning rate, λ and seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

DIVERGED_SUBOPTIMALITY = 10  # a run that ends at or above this has diverged

# The fields of `Trace` that hold one value for each step of each run.
RECORD_NAMES = ("objective", "suboptimality", "gap", "nonzeros", "evaluations", "seconds")


class Cost(NamedTuple):
    """The work ``(R, L)`` to reach a target, as the median over seeds. Infinite if not reached."""

    steps: np.ndarray
    evaluations: np.ndarray
    seconds: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """The runs of one optimizer, as returned by ``comparison[name]``.

    The records have shape ``(R, L, seeds, steps + 1)``, for R learning rates and L values of λ.
    Step 0 is the intercept-only model.

    Attributes:
        name: The name of the optimizer.
        subgradient: Whether it used a subgradient, because it has no prox for a nonsmooth term.
        rates: The ascending learning rates ``(R, L)``. NaN for a prebuilt transformation.
        objective: The record of the loss plus λ times the penalty.
        suboptimality: The record of the objective minus the optimum, divided by the objective of
            the intercept-only model. For a custom loss, the divisor is that model's squared slope
            over twice its curvature.
        gap: The record of the duality gap or the optimality residual.
        nonzeros: The record of the number of non-zero coefficients.
        evaluations: The record of the cumulative gradient evaluations, in passes over all rows.
        seconds: The record of the cumulative run time, without compilation.
        coefs: With ``iterates=True``, the coefficients ``(R, L, seeds, steps + 1, p)`` in the units
            of the data. Otherwise ``None``.
        intercepts: With ``iterates=True``, the record of the intercept. Otherwise ``None``.
        compile_seconds: The time that compilation took.

    Examples:
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> jaxreg.compare(X, y, ["ista"], 0.5, [0.5, 1.0], steps=5)["ista"].objective.shape
        (2, 1, 1, 6)
    """

    name: str
    subgradient: bool
    rates: np.ndarray
    objective: np.ndarray
    suboptimality: np.ndarray
    gap: np.ndarray
    nonzeros: np.ndarray
    evaluations: np.ndarray
    seconds: np.ndarray
    coefs: np.ndarray | None
    intercepts: np.ndarray | None
    compile_seconds: float

    @property
    def label(self) -> str:
        """The name in tables and legends, with the suffix "(subgradient)" where it applies."""
        return f"{self.name} (subgradient)" if self.subgradient else self.name

    @property
    def diverged(self) -> np.ndarray:
        """Whether each run ``(R, L, seeds)`` ends at NaN, or at a suboptimality of 10 or more."""
        return ~(self.suboptimality[..., -1] < DIVERGED_SUBOPTIMALITY)

    @property
    def final_suboptimality(self) -> np.ndarray:
        """The median over seeds ``(R, L)`` at the last step. A diverged run counts as infinite."""
        final_values = self.suboptimality[..., -1]
        final_values = np.where(self.diverged, np.inf, final_values)
        return np.median(final_values, axis=-1)

    def compute_cost(self, target: float) -> Cost:
        """Return the work until the suboptimality first reaches ``target``, without divergence."""
        is_within_target = self.suboptimality <= target
        first_steps = is_within_target.argmax(axis=-1)
        has_reached = is_within_target.any(axis=-1) & ~self.diverged

        def take_at_first_step(record: np.ndarray) -> np.ndarray:
            return np.take_along_axis(record, first_steps[..., None], axis=-1)[..., 0]

        def compute_median(work: np.ndarray) -> np.ndarray:
            return np.median(np.where(has_reached, work, np.inf), axis=-1)

        return Cost(
            steps=compute_median(first_steps),
            evaluations=compute_median(take_at_first_step(self.evaluations)),
            seconds=compute_median(take_at_first_step(self.seconds)),
        )

    def find_best_rate_indices(self, target: float) -> np.ndarray:
        """Return the index ``(L,)`` of the rate with the fewest evaluations to reach ``target``.

        If no rate reaches it, the best rate has the smallest final suboptimality.
        """
        evaluations = self.compute_cost(target).evaluations
        shortfall = np.where(np.isfinite(evaluations), 0, self.final_suboptimality)
        # Ties go to the most central rate, so that a plateau is not reported as an edge.
        rate_indices = np.indices(self.rates.shape)[0]
        distance_from_center = np.abs(rate_indices - (len(self.rates) - 1) / 2)
        return np.lexsort([distance_from_center, shortfall, evaluations], axis=0)[0]

    def is_best_rate_on_edge(self, target: float) -> np.ndarray:
        """Return whether the best rate at each λ is the first or the last of several."""
        is_first_or_last = np.isin(self.find_best_rate_indices(target), [0, len(self.rates) - 1])
        return is_first_or_last & (len(self.rates) > 1)

    def __repr__(self) -> str:
        rate_count, lambda_count, seed_count, record_count = self.objective.shape
        return (
            f"Trace of {self.label!r}: "
            f"{rate_count} rates × {lambda_count} λ × {seed_count} seeds × {record_count} records"
        )
