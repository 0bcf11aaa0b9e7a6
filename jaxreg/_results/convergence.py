"""How results report convergence."""

from collections.abc import Iterable

import numpy as np

from jaxreg._utils.public import set_module


@set_module("jaxreg")
class ConvergenceWarning(UserWarning):
    """Warns that at least one fit did not converge to ``tol``.

    The result is still returned, and its ``converged`` is false for each such fit. The message
    gives the likely cause, and what to change.

    Examples:
        Turn the warning into an exception:

        >>> import warnings
        >>> import jaxreg
        >>> X, y = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-2, -2, 2, 2]
        >>> with warnings.catch_warnings(action="error", category=jaxreg.ConvergenceWarning):
        ...     jaxreg.fit(X, y, lam=0.5).converged
        True
    """


def join_certificate_names(certificates: Iterable[str]) -> str:
    """Join the distinct names in ``certificates`` with "or". An entry may itself be joined."""
    names = {name for certificate in set(certificates) for name in certificate.split(" or ")}
    return " or ".join(sorted(names))


def format_convergence_flag(converged: bool | np.ndarray) -> str:
    """Return ``"converged"`` if every entry of ``converged`` is true, else ``"NOT converged"``."""
    return "converged" if np.all(converged) else "NOT converged"


def format_convergence_summary(converged: np.ndarray, gaps: np.ndarray, certificate: str) -> str:
    """Describe how many fits converged, and the largest of ``gaps``."""
    failure_count = np.count_nonzero(~converged)
    count = f"{failure_count} of {converged.size}" if failure_count else f"all {converged.size}"
    status = format_convergence_flag(converged)
    return f"{count} fits {status} ({certificate} up to {gaps.max():.1e})"
