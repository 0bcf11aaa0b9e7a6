"""The evolutionary search: select, vary, score, tune constants, and archive the best formulas."""

import itertools
import time
from typing import NamedTuple

import numpy as np

from jaxreg.nonlinear._symbolic.fitness import EXACT_FIT_ERROR, FitnessEvaluator, ScoredPopulation
from jaxreg.nonlinear._symbolic.genetic_operators import GeneticOperators
from jaxreg.nonlinear._symbolic.programs import CONSTANT, Programs

MAX_STALLED_GENERATIONS = 10  # after this many without progress, the population is reinitialized
MIN_PROGRESS = 0.2  # in log error; the progress measure charges the same for each node
# The selection cost of a node, relative to the mean gain in log error per node of the best formula.
PARSIMONY_COEFFICIENT = 0.5
TOURNAMENT_SIZE = 3
MAX_ADDED_TERM_NODES = 9
TUNING_STEPS = 3
GENERATIONS_AFTER_EXACT_FIT = 5  # in which a smaller exact formula can still be found


class SearchResult(NamedTuple):
    """The best formulas of all generations, and the work that was done."""

    archive: ScoredPopulation
    generations: int
    evaluations: int  # of new formulas; tuning steps are not counted


def _compute_log_errors(population: ScoredPopulation) -> np.ndarray:
    return np.log(np.clip(population.errors, EXACT_FIT_ERROR, 1))


def _select_parents(survivors: ScoredPopulation, count: int, rng: np.random.Generator) -> Programs:
    """Select ``count`` parents by tournaments on the log error plus a cost for each node."""
    log_errors, sizes = _compute_log_errors(survivors), survivors.programs.sizes
    node_cost = -PARSIMONY_COEFFICIENT * log_errors.min() / sizes[log_errors.argmin()]
    costs = log_errors + node_cost * sizes
    tournaments = rng.integers(len(costs), size=(count, TOURNAMENT_SIZE))
    winners = tournaments[np.arange(count), costs[tournaments].argmin(axis=1)]
    return survivors.programs.take(winners)


def _extend_formulas(
    evaluator: FitnessEvaluator,
    genetic_operators: GeneticOperators,
    population: ScoredPopulation,
    offspring: ScoredPopulation,
    survivor_sizes: np.ndarray,
    count: int,
) -> Programs:
    """Return ``count`` formulas with an added term, and twice as many with an added constant."""
    rng = genetic_operators.rng
    base_indices = rng.integers(min(len(population.errors), 2 * count), size=count)
    small_offspring = offspring.take(
        np.flatnonzero(offspring.programs.sizes <= MAX_ADDED_TERM_NODES)
    )
    terms = small_offspring.select_best(4 * count).programs
    # Squaring the uniform draws favors small formulas.
    size_ranks = (len(survivor_sizes) * rng.random(2 * count) ** 2).astype(int)
    small_formulas = population.programs.take(np.argsort(survivor_sizes)[size_ranks])
    with_constants = genetic_operators.insert_constants(small_formulas)
    bases = population.programs.take(base_indices)
    return evaluator.add_best_terms(bases, terms, genetic_operators).concatenate(with_constants)


def search_formulas(
    evaluator: FitnessEvaluator,
    genetic_operators: GeneticOperators,
    population_size: int,
    max_generations: int | None,
    time_budget_seconds: float,
) -> SearchResult:
    """Search until a limit is reached, or until shortly after an exact formula is found."""
    survivor_count = population_size // 4
    tuned_count = max(population_size // 64, 2)
    can_extend = {"+", "*"} <= set(genetic_operators.operators)
    population = evaluator.score(genetic_operators.initialize_population(population_size))
    archive = population
    evaluations = len(population.errors)
    best_cost = np.inf
    stalled_generations = 0
    exact_generations = 0
    deadline = np.inf

    for generation in itertools.count(1):
        population = population.select_best(survivor_count)
        survivor_sizes = population.programs.sizes
        cost = (_compute_log_errors(population) + MIN_PROGRESS * survivor_sizes).min()
        if cost < best_cost - MIN_PROGRESS:
            best_cost = cost
            stalled_generations = 0
        else:
            stalled_generations += 1

        parents = _select_parents(population, population_size, genetic_operators.rng)
        if stalled_generations >= MAX_STALLED_GENERATIONS:
            offspring = evaluator.score(genetic_operators.initialize_population(population_size))
            population = offspring
            best_cost = np.inf
            stalled_generations = 0
        else:
            offspring = evaluator.score(genetic_operators.generate_offspring(parents))
        evaluations += len(offspring.errors)

        has_constant = (offspring.programs.opcodes == CONSTANT).any(axis=1)
        to_tune = offspring.take(np.flatnonzero(has_constant)).select_best(tuned_count).programs
        if can_extend:
            extended = _extend_formulas(
                evaluator, genetic_operators, population, offspring, survivor_sizes, tuned_count
            )
            to_tune = to_tune.concatenate(extended)
        if to_tune.program_count:
            offspring = offspring.concatenate(evaluator.tune_constants(to_tune, TUNING_STEPS))
        population = population.concatenate(offspring)
        archive = archive.concatenate(offspring).select_best(2 * genetic_operators.max_size)

        if archive.errors.min() <= EXACT_FIT_ERROR:
            exact_generations += 1
        if generation == 1:  # it compiles, so the time budget starts after it
            deadline = time.perf_counter() + time_budget_seconds
        is_solved = exact_generations > GENERATIONS_AFTER_EXACT_FIT
        if is_solved or generation == max_generations or time.perf_counter() >= deadline:
            break
    return SearchResult(archive, generation, evaluations)
