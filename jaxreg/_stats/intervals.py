"""Confidence and prediction intervals from Student's t distribution."""

import numbers

import numpy as np

from jaxreg._utils.arguments import resolve_choice

INCLUDES_NOISE_BY_KIND = {"prediction": True, "confidence": False}


def compute_t_interval(
    center: np.ndarray | float,
    stderr: np.ndarray | float,
    degrees_of_freedom: np.ndarray | float,
    alpha: float,
) -> np.ndarray:
    """Return intervals at the level 1 − ``alpha``, with the two limits on a new last axis."""
    from scipy.special import stdtrit

    if not (isinstance(alpha, numbers.Real) and 0 < float(alpha) <= 0.5):
        raise ValueError(f"alpha must be in (0, 0.5], not {alpha!r}: 0.05 gives 95% intervals")
    half_width = -stdtrit(degrees_of_freedom, alpha / 2) * stderr
    return np.stack([center - half_width, center + half_width], axis=-1)


def format_interval_headers(alpha: float) -> list[str]:
    """Return the column headers of an interval's two limits, such as ``["2.5%", "97.5%"]``."""
    return [f"{100 * probability:g}%" for probability in (alpha / 2, 1 - alpha / 2)]


def is_prediction_interval(kind: str) -> bool:
    """Return whether the argument ``kind`` requests an interval for a new y, not for its mean."""
    return resolve_choice("kind", kind, INCLUDES_NOISE_BY_KIND)
