"""Symbolic regression: search for a formula by genetic programming."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxreg._utils.arguments import check_integer, check_positive, make_rng, resolve_choice
from jaxreg._utils.parallel import limit_blas_threads
from jaxreg._utils.types import FeatureNames, MatrixLike
from jaxreg.nonlinear._symbolic.fitness import FitnessEvaluator
from jaxreg.nonlinear._symbolic.genetic_operators import GeneticOperators
from jaxreg.nonlinear._symbolic.interpreter import MAX_TILE_ROWS, Interpreter
from jaxreg.nonlinear._symbolic.programs import OPERATORS
from jaxreg.nonlinear._symbolic.result import SymbolicFit
from jaxreg.nonlinear._symbolic.search import search_formulas
from jaxreg.nonlinear._validation import TrainingArrays, load_training_arrays

DEFAULT_OPERATORS = ("+", "-", "*", "/", "square", "sqrt", "exp", "log", "sin", "cos")
DEFAULT_GENERATIONS = 100  # if there is no time budget either
MIN_ROWS = 4
MAX_FORMULA_NODES = 100
MAX_POPULATION = 100_000
MAX_OUTPUT_ELEMENTS = 10**8  # population × rows
FINAL_TUNING_ROWS = 2_048
FINAL_TUNING_STEPS = 6


def _resolve_operators(operators: str | Sequence[str]) -> tuple[str, ...]:
    """Return the distinct ``operators`` in a canonical order, so that they share compiled code."""
    names = operators.split() if isinstance(operators, str) else list(operators)
    if not names:
        raise ValueError(f"operators is empty: use any of {', '.join(map(repr, OPERATORS))}")
    for name in names:
        resolve_choice("operator", name, OPERATORS)
    return tuple(name for name in OPERATORS if name in names)


def _check_training_data(data: TrainingArrays) -> None:
    if len(data.y) < MIN_ROWS:
        raise ValueError(
            f"too few points: X has {len(data.y)}, and almost any formula fits under {MIN_ROWS}"
        )
    names = data.features.names
    if len(set(names)) < len(names):
        duplicate = next(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"the columns of X need distinct names to appear in a formula, "
            f"but {duplicate!r} is repeated"
        )


def _compute_column_scales(X: np.ndarray) -> np.ndarray:
    """Return powers of ten that bring extreme columns into the useful range of exp and sin."""
    rms = np.sqrt(np.mean(X**2, axis=0))
    exponents = np.log10(np.where(X.any(axis=0), rms, 1))
    is_extreme = np.abs(exponents - 0.5) > 1.5  # outside 0.1 to 100
    return 10.0 ** -np.where(is_extreme, np.round(exponents), 0)


def _shuffle_rows(X: np.ndarray, sample_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random order of the rows, of which the search reads the first ``sample_size``.

    The extremes of each column come first, so that the search rejects a formula that fails there.
    """
    order = rng.permutation(len(X))
    extreme_rows = np.unique([X.argmin(axis=0), X.argmax(axis=0)])[: sample_size // 4]
    return np.concatenate([extreme_rows, order[~np.isin(order, extreme_rows)]])


def symbolic_regression(
    X: MatrixLike,
    y: ArrayLike,
    seed: int | None = 0,
    *,
    time_budget: float | None = None,
    generations: int | None = None,
    population: int = 1_000,
    max_size: int = 30,
    operators: str | Sequence[str] = DEFAULT_OPERATORS,
    rows: int = MAX_TILE_ROWS,
    weights: ArrayLike | None = None,
    feature_names: FeatureNames = None,
) -> SymbolicFit:
    """Search for formulas that give y from the columns of X, trading accuracy against size.

    The search is heuristic: it may return an approximation where an exact formula exists. It ends
    early once it has found an exact one.

    Args:
        X: The features, `(n, p)` or `(n,)`.
        y: The target, `(n,)`.
        seed: The random seed. Without `time_budget`, a seed always gives the same result.
        time_budget: The seconds of search, not counting the first generation, which compiles, or
            the final simplification.
        generations: The maximum number of generations. If neither limit is given, 100.
        population: The number of candidates in each generation, from 20 to 100,000.
        max_size: The maximum number of nodes in a candidate, from 5 to 100, not counting its
            intercept and slope.
        operators: A list, or one space-separated string, of any of
            `+ - * / square sqrt exp log sin cos tanh abs`.
        rows: The size of the random sample that the search reads. The front is scored on all rows.
        weights: A weight for each row.
        feature_names: A distinct name for each column of X.

    Returns:
        The selected formula, and the Pareto front of accuracy against size.

    Raises:
        ValueError: If an argument is invalid, there are fewer than 4 rows, or `population` times
            `rows` exceeds 10⁸.

    Examples:
        >>> from jaxreg.nonlinear import symbolic_regression
        >>> symbolic_regression([1, 2, 3, 4], [2, 8, 18, 32]).formula
        '2*x0**2'
    """
    from jaxreg.nonlinear._symbolic.front import FrontBuilder

    operator_names = _resolve_operators(operators)
    seconds = np.inf if time_budget is None else check_positive("time_budget", time_budget)
    if generations is not None:
        generations = check_integer("generations", generations, 1)
    elif time_budget is None:
        generations = DEFAULT_GENERATIONS
    max_size = check_integer("max_size", max_size, 5, MAX_FORMULA_NODES)
    population = check_integer("population", population, 20, MAX_POPULATION)
    data = load_training_arrays(X, y, weights, feature_names)
    _check_training_data(data)
    sample_size = min(check_integer("rows", rows, MIN_ROWS), len(data.y))
    if sample_size * population > MAX_OUTPUT_ELEMENTS:
        raise ValueError(
            f"population × rows must be at most {MAX_OUTPUT_ELEMENTS:,} to bound memory, "
            f"but is {population:,} × {sample_size:,}"
        )
    if np.ptp(data.y) == 0:  # the constant is exact
        generations = 1

    rng = make_rng(seed)
    column_scales = _compute_column_scales(data.X)
    row_order = _shuffle_rows(data.X, sample_size, rng)

    def make_evaluator(row_count: int) -> FitnessEvaluator:
        indices = row_order[:row_count]
        interpreter = Interpreter(operator_names, data.X[indices] * column_scales)
        return FitnessEvaluator(interpreter, data.y[indices], data.weights[indices])

    search_evaluator = make_evaluator(sample_size)
    final_evaluator = make_evaluator(max(sample_size, FINAL_TUNING_ROWS))
    genetic_operators = GeneticOperators(operator_names, data.X.shape[1], max_size, rng)
    with np.errstate(all="ignore"), limit_blas_threads():
        result = search_formulas(
            search_evaluator, genetic_operators, population, generations, seconds
        )
        untuned = final_evaluator.score(result.archive.programs).select_pareto_front()
        tuned = final_evaluator.tune_constants(untuned.programs, FINAL_TUNING_STEPS)
        builder = FrontBuilder(data)
        programs = tuned.select_pareto_front().programs
        front = builder.build_front(programs, operator_names, column_scales)
    selected = builder.select_by_bic(front)
    return SymbolicFit(
        formula=selected.formula,
        size=selected.size,
        rmse=selected.rmse,
        expression=selected.expression,
        features=selected.features,
        front=front,
        generations=result.generations,
        evaluations=result.evaluations,
        _training_data=(data.X, data.y),
    )
