"""Polynomial features: products of centered columns, in NumPy or under a JAX trace.

The powers of a column with a large mean, such as a year, are nearly collinear, and the powers of
its distance from the mean are not. So models are fitted on the centered terms, and their
coefficients are converted to those of plain monomials afterwards.

>>> years = np.array([[2001.0], [2002], [2003]])
>>> polynomial, table = PolynomialFeatures.from_training_rows(years, np.ones(3), degree=2)
>>> polynomial.get_names(["year"]), table.tolist()
(('year', 'year^2'), [[-1.0, 1.0], [0.0, 0.0], [1.0, 1.0]])
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from jaxreg._utils.arguments import check_integer
from jaxreg._utils.arrays import AnyArray, get_array_namespace
from jaxreg._utils.memory import get_memory_limit

MAX_DEGREE = 100
MAX_TERMS = 200_000
TERM_TABLE_COPIES = 4  # the copies of the table of terms that a fit may hold at once
CONSTANT_TERM_RELATIVE_TOLERANCE = 1e-10  # A term that varies less is constant up to rounding.


def count_terms(row_count: int, column_count: int, degree: int) -> int:
    """Count the terms up to ``degree``. Raise if there are too many, before any is built."""
    if check_integer("degree", degree, 1) == 1:
        return column_count
    if degree > MAX_DEGREE:
        raise ValueError(f"degree is {degree}, and the limit is {MAX_DEGREE}")
    term_count = math.comb(column_count + int(degree), column_count) - 1
    formatted_count = f"{term_count:,}" if term_count < 10**15 else "more than 10^15"
    description = f"degree {degree} on {column_count:,} columns makes {formatted_count} terms"
    hint = "lower the degree, or use fewer columns"
    if term_count > MAX_TERMS:
        raise ValueError(
            f"{description}, and the limit that bounds memory is {MAX_TERMS:,}: {hint}"
        )
    required_bytes = 8 * TERM_TABLE_COPIES * row_count * term_count
    if required_bytes > get_memory_limit():
        raise ValueError(
            f"{description}, which for {row_count:,} rows need {required_bytes / 1e9:,.0f} GB of "
            f"memory, and there are {get_memory_limit() / 1e9:.0f} GB: {hint}"
        )
    return term_count


def _iter_monomials(column_count: int, degree: int) -> Iterator[tuple[int, ...]]:
    """Yield the sorted column indices of the factors of each term, lowest degree first."""
    for factor_count in range(1, degree + 1):
        yield from itertools.combinations_with_replacement(range(column_count), factor_count)


class MonomialIndex(NamedTuple):
    """Parallel arrays, with one entry for each column in each term. Term 0 is the constant."""

    term: np.ndarray
    column: np.ndarray
    power: np.ndarray  # of the column in the term
    lower: np.ndarray  # the term in which that power is lower by one


class _ProductStep(NamedTuple):
    """Each term of one degree, as the product of a term of the previous degree and a column."""

    previous_term: np.ndarray  # an index among the terms of the previous degree
    column: np.ndarray


@lru_cache(maxsize=32)
def _build_monomial_index(column_count: int, degree: int) -> MonomialIndex:
    term_by_factors: dict[tuple[int, ...], int] = {(): 0}
    entries = []
    for term, factors in enumerate(_iter_monomials(column_count, degree), start=1):
        term_by_factors[factors] = term
        for column, power in Counter(factors).items():
            index = factors.index(column)
            lower_term = term_by_factors[factors[:index] + factors[index + 1 :]]
            entries.append((term, column, power, lower_term))
    # JAX caches the dtype that it first gave an array, so use one that x64 mode does not change.
    return MonomialIndex(*np.array(entries, np.int32).T)


@lru_cache(maxsize=32)
def _build_product_steps(column_count: int, degree: int) -> list[_ProductStep]:
    """Return one step for each degree from 2 to ``degree``."""
    index = _build_monomial_index(column_count, degree)
    _, first_entries = np.unique(index.term, return_index=True)  # of terms 1, 2, ...

    def get_first_term(term_degree: int) -> int:
        return math.comb(column_count + term_degree - 1, term_degree - 1)

    steps = []
    for term_degree in range(2, degree + 1):
        start, end = get_first_term(term_degree), get_first_term(term_degree + 1)
        entries = first_entries[start - 1 : end - 1]
        previous_term = index.lower[entries] - get_first_term(term_degree - 1)
        steps.append(_ProductStep(previous_term, index.column[entries]))
    return steps


def _sum_rows_by_index(values: AnyArray, indices: np.ndarray, row_count: int) -> AnyArray:
    """Add row i of ``values`` to row ``indices[i]`` of an array of ``row_count`` rows of zeros."""
    xp = get_array_namespace(values)
    sums = xp.zeros((row_count, *values.shape[1:]), values.dtype)
    if xp is not np:
        return sums.at[indices].add(values)
    np.add.at(sums, indices, values)
    return sums


@dataclass(frozen=True, eq=False)
class PolynomialFeatures:
    """The products of 1 to ``degree`` columns of ``X - centre``."""

    degree: int
    # The public `model.features.terms.centre` fixes the spelling.
    centre: AnyArray  # (p,) the weighted means of the training rows; zeros without an intercept
    used: AnyArray  # (terms,) false for redundant terms, which are set to 0

    @classmethod
    def from_training_rows(
        cls, X: AnyArray, weights: AnyArray, degree: int, intercept: bool = True
    ) -> tuple[PolynomialFeatures, AnyArray]:
        """Fit the features to the rows with non-zero weight. Also return their table for ``X``."""
        xp = get_array_namespace(X, weights)
        row_count, column_count = X.shape
        all_used = np.ones(count_terms(row_count, column_count, degree), bool)
        if not intercept:  # Centering would reintroduce a constant term.
            features = cls(degree, xp.zeros(column_count, X.dtype), all_used)
            return features, features._compute_all_terms(X)

        # Differences from one training row are exactly 0 in a constant column.
        reference_row = weights.argmax()
        has_zero_weight = weights[:, None] == 0
        differences = xp.where(has_zero_weight, 0, X - X[reference_row])
        features = cls(degree, X[reference_row] + weights @ differences / weights.sum(), all_used)
        table = features._compute_all_terms(X)

        # Standardizing a term that is constant up to rounding would amplify its rounding error.
        is_constant = _find_constant_terms(table, reference_row, has_zero_weight)
        is_duplicate = _find_binary_powers(differences, features.monomial_index, len(all_used))
        is_linear = np.arange(len(all_used)) < column_count
        used = is_linear | (~is_constant & ~is_duplicate)
        table *= used
        return replace(features, used=used), table

    @property
    def monomial_index(self) -> MonomialIndex:
        return _build_monomial_index(len(self.centre), self.degree)

    def _compute_all_terms(self, X: AnyArray) -> AnyArray:
        centered_columns = (X - self.centre).T
        terms_by_degree = [centered_columns]
        for step in _build_product_steps(len(self.centre), self.degree):
            previous_terms = terms_by_degree[-1]
            terms_by_degree.append(
                previous_terms[step.previous_term] * centered_columns[step.column]
            )
        return get_array_namespace(centered_columns).concatenate(terms_by_degree).T

    def expand(self, X: AnyArray) -> AnyArray:
        """Compute the table (n, terms) of the centered terms."""
        return self._compute_all_terms(X) * self.used

    def to_monomial_basis(self, coef: AnyArray, intercept: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Convert ``coef`` (..., terms) and ``intercept`` from centered terms to monomials."""
        xp = get_array_namespace(coef, self.centre)
        index = self.monomial_index
        # Shifting the polynomial by -center is a Taylor series, which ends at the degree.
        taylor_term = xp.concatenate([xp.asarray(intercept)[..., None], coef], axis=-1).T
        derivative_factors = -self.centre[index.column] * index.power.astype(taylor_term.dtype)
        total = taylor_term
        for order in range(1, self.degree + 1):
            contributions = (taylor_term[index.term].T * derivative_factors).T
            taylor_term = _sum_rows_by_index(contributions, index.lower, len(total)) / order
            total = total + taylor_term
        return total[1:].T, total[0].T

    def get_names(self, columns: Sequence[str]) -> tuple[str, ...]:
        """Name the terms after ``columns``, as in ``area``, ``area^2`` and ``area*rooms``."""

        def format_factor(column: int, power: int) -> str:
            return columns[column] if power == 1 else f"{columns[column]}^{power}"

        return tuple(
            "*".join(itertools.starmap(format_factor, Counter(factors).items()))
            for factors in _iter_monomials(len(columns), self.degree)
        )


def _find_constant_terms(
    table: AnyArray, reference_row: AnyArray, has_zero_weight: AnyArray
) -> AnyArray:
    """Flag the terms that are constant up to rounding in the rows with non-zero weight."""
    xp = get_array_namespace(table)
    reference = table[reference_row]
    relative_tolerance = max(CONSTANT_TERM_RELATIVE_TOLERANCE, 16 * xp.finfo(table.dtype).eps)
    tolerance = relative_tolerance * xp.abs(reference)
    is_close = (table <= reference + tolerance) & (table >= reference - tolerance)
    return (has_zero_weight | is_close).all(axis=0)


def _find_binary_powers(differences: AnyArray, index: MonomialIndex, term_count: int) -> AnyArray:
    """Flag the terms with a power of a two-valued column, which lower terms already span.

    ``differences`` is X minus one of its rows.
    """
    xp = get_array_namespace(differences)
    second_values = differences[xp.abs(differences).argmax(axis=0), xp.arange(differences.shape[1])]
    is_binary = ((differences == 0) | (differences == second_values)).all(axis=0)
    is_binary_power = (is_binary[index.column] & (index.power > 1)).astype(int)
    return _sum_rows_by_index(is_binary_power, index.term - 1, term_count) > 0
