"""The fields of a fitted model, which are also the content of its file."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxreg._results.feature_transformer import FeatureTransformer

# A Python scalar, or a (T,) array if there are T targets. With a union type, every caller that
# has one target would have to narrow it.
type PerTarget = Any


class CenteredCoefficients(NamedTuple):
    """A polynomial in the basis in which it was fitted and penalized: products of centered columns.

    Attributes:
        coef: ``(p,)`` coefficients, or ``(L, p)`` on a path.
        intercept: The intercept, or ``(L,)`` intercepts on a path.
    """

    coef: np.ndarray
    intercept: PerTarget


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    """The fields of `Model`, which documents them. Serialization depends only on this class."""

    coef: np.ndarray
    intercept: PerTarget
    lam: PerTarget
    gap: PerTarget
    certificate: str
    converged: PerTarget
    steps: PerTarget
    features: FeatureTransformer
    centred: CenteredCoefficients | None = None
    blend: PerTarget = None
    targets: tuple[str, ...] | None = None
    log_target: bool = False


def unwrap_scalar(array: np.ndarray) -> PerTarget:
    """Return a 0-dimensional ``array`` as a Python scalar, and any other array unchanged."""
    return array if array.ndim else array.item()


def select_optional_entry(values: np.ndarray | None, target_index: int) -> float | None:
    """Return ``values[target_index]`` as a float, or None if ``values`` is None."""
    return None if values is None else values[target_index].item()
