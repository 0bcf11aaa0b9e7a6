"""Resolve the arguments ``degrees``, ``lambdas``, ``lam`` and ``penalty="auto"`` of the curves."""

import numbers
from collections.abc import Iterable
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._core.config import Options, SolverConfig, check_lambda
from jaxreg._core.polynomial_features import count_terms
from jaxreg._data.validation import check_nonnegative_vector
from jaxreg._utils.arguments import check_integer


def _resolve_auto_penalty(options: Options, *, has_lambda: bool) -> Options:
    """Replace ``penalty="auto"`` by the lasso if there is a λ, and otherwise by no penalty."""
    penalty = options["penalty"]
    if isinstance(penalty, str) and penalty == "auto":
        return options | {"penalty": "lasso" if has_lambda else None}
    return options


def resolve_single_lambda(lam: float | None, options: Options) -> tuple[np.ndarray, Options]:
    """Return ``lam`` as a grid of length 1, and ``options`` with the penalty resolved."""
    options = _resolve_auto_penalty(options, has_lambda=lam is not None)
    return check_nonnegative_vector("lam", check_lambda(lam, options)), options


def can_solve_by_qr(config: SolverConfig, lambdas: ArrayLike) -> bool:
    """Return whether the fits at ``lambdas`` are least squares, with no optimizer requested."""
    return config.allow_exact_start and config.loss.gram_form is not None and not np.any(lambdas)


class ParameterGrid(NamedTuple):
    """Several degrees at one λ, or several λ at one degree."""

    degrees: np.ndarray | None  # None if λ varies
    lambdas: ArrayLike  # a count, or an array
    options: Options  # with the penalty resolved, and the highest degree

    @classmethod
    def from_arguments(
        cls,
        degrees: int | Iterable[int] | None,
        lambdas: ArrayLike | None,
        lam: float | None,
        options: Options,
        default_lambda_count: int,
    ) -> Self:
        """Validate the arguments of `complexity_curve` or `bias_variance`."""
        if degrees is None:
            if lam is not None:
                raise ValueError(f"lam={lam} requires degrees: for a curve against λ, pass lambdas")
            if options["penalty"] is None:
                raise ValueError("penalty=None has no λ to vary: pass degrees")
            lambdas = default_lambda_count if lambdas is None else lambdas
            return cls(None, lambdas, _resolve_auto_penalty(options, has_lambda=True))

        if lambdas is not None:
            raise ValueError("degrees and lambdas were both given: vary one, with lam or degree")
        if check_integer("degree", options["degree"], 1) != 1:
            raise ValueError(f"degrees and degree={options['degree']} were both given: pass one")
        degree_array = _parse_degrees(degrees)
        lambdas, options = resolve_single_lambda(lam, options)
        return cls(degree_array, lambdas, options | {"degree": int(degree_array.max())})

    @property
    def against(self) -> str:
        """The name of the parameter that varies."""
        return "lambda" if self.degrees is None else "degree"

    def count_features_per_model(self, column_count: int) -> list[int]:
        """Count the polynomial features of ``column_count`` columns at each degree.

        The features are ordered by degree, so each model uses a prefix of them.
        """
        degrees = [self.options["degree"]] if self.degrees is None else self.degrees.tolist()
        return [count_terms(1, column_count, degree) for degree in degrees]


def _parse_degrees(degrees: int | Iterable[int]) -> np.ndarray:
    if isinstance(degrees, numbers.Number | str):
        max_degree = check_integer("degrees", degrees, 1)
        count_terms(1, 1, max_degree)  # raises above the degree limit, before any allocation
        return np.arange(1, max_degree + 1)
    listed_degrees = cast(Iterable[int], degrees)
    checked_degrees = [check_integer("each of degrees", degree, 1) for degree in listed_degrees]
    if not checked_degrees:
        raise ValueError("degrees is empty")
    return np.array(checked_degrees)
