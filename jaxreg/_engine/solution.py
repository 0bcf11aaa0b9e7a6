"""What every strategy returns, and what the public results are built from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from jaxreg._engine.grid_fits import stack_targets
from jaxreg._engine.score_curve import ScoreCurve
from jaxreg._results.cross_validation import Candidate
from jaxreg._results.feature_transformer import FeatureTransformer


class SolutionTables(Protocol):
    """The large arrays of a solution. They may exceed X in size, so they are built on request."""

    def build_coefficients(self, indices: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients ``(T, M, p)`` and intercepts ``(T, M)`` of the fits on all rows.

        ``indices`` ``(T, M)`` selects values of λ, and None selects all. The columns are the
        training data's, so a polynomial is still in its centered terms.
        """

    def build_fold_coefs(self) -> np.ndarray:
        """Return the coefficients ``(T, K, L, p)`` of each fold, in the user's columns."""

    def build_scores(self) -> np.ndarray:
        """Return the held-out scores ``(T, K, L)``."""

    def select_target(self, target_index: int) -> SolutionTables:
        """Return the tables of one target, with T = 1."""


class Selection(NamedTuple):
    """What cross-validation measured and chose."""

    fold_count: int
    mean: np.ndarray  # (T, L)
    se: np.ndarray  # (T, L)
    best_indices: np.ndarray  # (T,)
    one_se_indices: np.ndarray  # (T,)
    l1_ratios: np.ndarray | None = None  # (T,) or None if not tuned
    candidates: tuple[Candidate, ...] = ()  # their arrays are (T, L)

    @classmethod
    def from_curves(cls, curves: Sequence[ScoreCurve], fold_count: int) -> Selection:
        """Stack the score curve of each target."""
        return cls(
            fold_count=fold_count,
            mean=stack_targets([curve.mean for curve in curves]),
            se=stack_targets([curve.se for curve in curves]),
            best_indices=np.array([curve.best_index for curve in curves]),
            one_se_indices=np.array([curve.one_se_index for curve in curves]),
        )


class Diagnostics(NamedTuple):
    """The outcome of every fit that was made, including those of rejected candidates."""

    gaps: np.ndarray
    steps: np.ndarray
    is_precision_limited: bool = False  # whether rounding in compressed rows failed some gap


@dataclass(frozen=True, eq=False, kw_only=True)
class PathSolution:
    """Fits of T targets at L values of λ. Every array has the target axis, even if T is 1.

    There are S training sets: the K folds and then all rows, or only all rows. A target with a
    shorter grid than the others repeats its last value.
    """

    lambdas: np.ndarray  # (T, L)
    gaps: np.ndarray  # (T, S, L)
    steps: np.ndarray  # (T, S, L)
    has_duality_gap: np.ndarray  # (T,) whether a gap at λ > 0 is a duality gap
    tables: SolutionTables
    features: FeatureTransformer
    diagnostics: Diagnostics
    blends: np.ndarray | None = None  # (T,) or None if not relaxed
    selection: Selection | None = None  # None without cross-validation
    target_names: tuple[str, ...] | None = None  # None if y has one column
    origin: np.ndarray | None = None  # (p + T,) as in `FitData`
