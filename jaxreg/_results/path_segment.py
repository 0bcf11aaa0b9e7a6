"""Solutions on the host, stored only on the columns that can be non-zero."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jaxreg._core.minimize import SolveResult
from jaxreg._core.standardization import Standardization


class PathSegment(NamedTuple):
    """The solutions for one training set at m consecutive values of λ, in the units of the data.

    Attributes:
        start_index: The index in the λ grid of the first solution.
        columns: The columns of X that ``coefs`` refers to. All other coefficients are 0.
        coefs: ``(m, columns)`` coefficients.
        intercepts: ``(m,)`` intercepts.
        gaps: ``(m,)`` values of the certificate.
        steps: ``(m,)`` numbers of optimizer steps.
    """

    start_index: int
    columns: np.ndarray | slice
    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray
    steps: np.ndarray

    @classmethod
    def from_result(
        cls,
        start_index: int,
        result: SolveResult,
        standardization: Standardization,
        columns: np.ndarray | slice = slice(None),
    ) -> PathSegment:
        """Convert ``result``, which holds NumPy arrays in solver units on ``columns``."""
        if not isinstance(columns, slice):
            standardization = standardization.take_columns(columns)
        with np.errstate(over="ignore", invalid="ignore"):  # the gap already reports divergence
            coefs, intercepts = standardization.to_original_units(*result.params)
        coefs = coefs + 0.0  # turns -0.0 into 0.0
        return cls(start_index, columns, coefs, intercepts, result.gap, result.steps)

    @property
    def lambda_slice(self) -> slice:
        """The part of the λ grid that this segment covers."""
        return slice(self.start_index, self.start_index + len(self.gaps))


def to_dense_coefficients(
    segments: Iterable[PathSegment], lambda_count: int, feature_count: int
) -> np.ndarray:
    """Return the ``(lambda_count, feature_count)`` coefficients of one training set."""
    coefs = np.zeros((lambda_count, feature_count))
    for segment in segments:
        coefs[segment.lambda_slice, segment.columns] = segment.coefs
    return coefs
