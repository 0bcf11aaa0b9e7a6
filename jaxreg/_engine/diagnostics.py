"""Warn about fits that did not converge, and name the likely cause."""

import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._utils.formatting import warn_at_caller


def warn_if_not_converged(gaps: np.ndarray, steps: np.ndarray, config: SolverConfig) -> np.ndarray:
    """Return a mask of the fits whose gap exceeds ``tol`` or is NaN. Warn if there are any."""
    has_failed = ~(gaps <= config.tol)
    if has_failed.any():
        failed_gaps = gaps[has_failed]
        hint = _suggest_fix(failed_gaps, steps[has_failed], config)
        warning = ConvergenceWarning(
            f"{len(failed_gaps)} of {gaps.size} fits did not converge: the largest gap is "
            f"{failed_gaps.max():.1e}, and tol is {config.tol:g}. {hint}. "
            "The result's `converged` marks them."
        )
        warn_at_caller(warning)
    return has_failed


def _suggest_fix(gaps: np.ndarray, steps: np.ndarray, config: SolverConfig) -> str:
    gram_form = config.loss.gram_form
    if not np.isfinite(gaps).all():
        return "Some diverged: lower learning_rate, or use optimizer='auto'"
    if gram_form is not None and gram_form.homogeneity_degree == 1 and config.allow_exact_start:
        return "RMSE is nonsmooth at a perfect fit: increase lam, or use loss='squared'"
    if steps.max() < config.max_steps:
        return (
            f"Floating-point error prevents reaching tol={config.tol:g}: "
            "increase lam or tol, or remove collinear columns"
        )
    hint = f"They stopped at max_steps={config.max_steps}: increase it"
    return hint if config.allow_exact_start else f"{hint}, or use optimizer='auto'"
