"""When cross-validation extends an automatic grid to smaller values of λ."""

import numpy as np

from jaxreg._engine.grid_argument import LambdaGrid
from jaxreg._engine.score_curve import ScoreCurve, to_minimization_score
from jaxreg.losses import Loss

MAX_ADDED_DECADES = 6
MIN_RELATIVE_IMPROVEMENT = 1e-3  # of the error, over the last decade of λ


def get_max_added_decades(grid: LambdaGrid) -> int:
    """Return how many decades may be added. A grid that the user gave is used as it is."""
    return MAX_ADDED_DECADES if grid.values is None and grid.size > 1 else 0


def is_score_improving(lambdas: np.ndarray, curve: ScoreCurve, metric: Loss) -> bool:
    """Whether the smallest of the descending ``lambdas`` is the best, by a useful margin."""
    if curve.best_index != len(lambdas) - 1:
        return False
    errors = to_minimization_score(curve.mean, metric)
    decade_above_count = int(np.count_nonzero(lambdas >= 9.99 * lambdas[-1]))
    decade_above_index = max(decade_above_count - 1, 0)
    earlier_error = errors[decade_above_index]
    return bool(earlier_error - errors[-1] > MIN_RELATIVE_IMPROVEMENT * abs(earlier_error))
