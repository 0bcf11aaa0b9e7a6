"""Run one optimizer at all its learning rates, λ values and seeds, and build its `Trace`."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from jaxreg._comparison.kernels import (
    RunInputs,
    RunSettings,
    StepRecord,
    compute_reference_objectives,
    run_with_records,
    run_without_records,
)
from jaxreg._comparison.optimizer_specs import OptimizerEntry
from jaxreg._comparison.timing import measure_time_model
from jaxreg._comparison.traces import Trace
from jaxreg._core.problem import Params
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._results.path import Path
from jaxreg._utils.parallel import get_worker_count, parallel_map

MAX_CHUNK_ELEMENTS = 2**20  # in one array of the runs that are vectorized together


class ComparisonRunner:
    """The problem and its optimum, against which each optimizer is run in turn."""

    def __init__(
        self,
        problems: FoldProblems,
        optimum: Path,
        *,
        step_count: int,
        seed_count: int,
        record_iterates: bool,
        target: float,
    ) -> None:
        self.problems = problems
        self.lambdas = optimum.lambdas
        self.step_count = step_count
        self.seed_count = seed_count
        self.record_iterates = record_iterates
        self.target = target
        problem, self.standardization = problems.full_data_problem
        self.problem = jax.device_put(problem)  # otherwise the timings would include the transfer

        # A polynomial is solved in its centered terms.
        coefs, intercepts = optimum.centred or (optimum.coefs, optimum.intercepts)
        coef, offset = self.standardization.to_solver_units(coefs, intercepts)
        has_offset = not self.problem.is_gram and self.problem.fit_intercept
        optimal_params = Params(coef, offset if has_offset else None)
        optimal_objectives, objective_scale = compute_reference_objectives(
            self.problem, problems.config, self.lambdas, optimal_params
        )
        self.optimal_objectives = np.asarray(optimal_objectives)
        self.objective_scale = abs(float(objective_scale)) or 1.0

    def run_optimizer(
        self, entry: OptimizerEntry, rates: np.ndarray, advance_progress: Callable[[int], object]
    ) -> Trace:
        """Record every run at the ``rates`` ``(R, L)``, then time the best run at each λ."""
        inputs = self._build_inputs(entry)
        seeds = np.arange(entry.count_seeds(self.seed_count))
        grid = RunSettings(*np.broadcast_arrays(rates[..., None], self.lambdas[:, None], seeds))
        chunk_size = self._compute_chunk_size(grid.rate.size, entry.batch_size)

        start_time = time.perf_counter()
        run_recorded = run_with_records.lower(
            inputs,
            _take_chunk(grid, 0, chunk_size),
            batch_size=entry.batch_size,
            step_count=self.step_count,
            record_iterates=self.record_iterates,
        ).compile()
        run_unrecorded = run_without_records.lower(
            inputs,
            RunSettings(rate=1.0, lam=1.0, seed=0),
            0,  # step_count
            1,  # repeat_count
            batch_size=entry.batch_size,
        ).compile()
        compile_seconds = time.perf_counter() - start_time

        records = _run_in_chunks(partial(run_recorded, inputs), grid, chunk_size, advance_progress)
        trace = self._build_trace(entry, rates, records, compile_seconds)
        self._fill_seconds(trace, partial(run_unrecorded, inputs))
        return trace

    def _build_inputs(self, entry: OptimizerEntry) -> RunInputs:
        minibatch_source = None
        if entry.batch_size is not None:
            design_problem = self.problems.build_design_problem(0, self.standardization)
            minibatch_source = jax.device_put(design_problem)
        optimum_config = self.problems.config
        config = replace(entry.config, loss=optimum_config.loss, penalty=optimum_config.penalty)
        return RunInputs(self.problem, minibatch_source, jax.device_put(config))

    def _compute_chunk_size(self, run_count: int, batch_size: int | None) -> int:
        """Return the runs per chunk, such that every worker gets the same number of chunks."""
        row_count, feature_count = self.problems.data.X.shape
        elements_per_run = feature_count * (batch_size or 1)
        if not self.problem.is_gram:
            elements_per_run += row_count
        worker_count = get_worker_count()
        chunks_per_worker = math.ceil(
            run_count * elements_per_run / MAX_CHUNK_ELEMENTS / worker_count
        )
        return math.ceil(run_count / (worker_count * chunks_per_worker))

    def _build_trace(
        self, entry: OptimizerEntry, rates: np.ndarray, records: StepRecord, compile_seconds: float
    ) -> Trace:
        """Convert the records to a trace whose ``seconds`` is still zero."""
        passes_per_evaluation = 1.0
        if entry.batch_size is not None:
            passes_per_evaluation = entry.batch_size / self.problems.data.X.shape[0]
        evaluations = np.cumsum(records.evaluations, axis=-1) * passes_per_evaluation
        with np.errstate(over="ignore", invalid="ignore"):  # `Trace.diverged` reports these runs
            coefs, intercepts = self._convert_iterates(records.params)
            excess = np.maximum(records.objective - self.optimal_objectives[:, None, None], 0)
            suboptimality = excess / self.objective_scale
        return Trace(
            name=entry.name,
            subgradient=entry.uses_subgradient and bool(self.lambdas.any()),
            rates=rates,
            objective=records.objective,
            suboptimality=suboptimality,
            gap=records.gap,
            nonzeros=records.nonzeros,
            evaluations=evaluations,
            seconds=np.zeros_like(evaluations),
            coefs=coefs,
            intercepts=intercepts,
            compile_seconds=compile_seconds,
        )

    def _convert_iterates(
        self, params: Params | None
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Return the coefficients and intercepts in the units of the data, if they are recorded."""
        if params is None:
            return None, None
        coefs, intercepts = self.standardization.to_original_units(params.coef, params.offset)
        polynomial = self.problems.data.polynomial
        if polynomial:
            return polynomial.to_monomial_basis(coefs, intercepts)
        return coefs, intercepts

    def _fill_seconds(self, trace: Trace, run: Callable[[RunSettings, int, int], object]) -> None:
        """Time the best run at each λ, and estimate the others' seconds from their evaluations."""
        for lambda_index, rate_index in enumerate(trace.find_best_rate_indices(self.target)):
            settings = RunSettings(
                rate=float(trace.rates[rate_index, lambda_index]),
                lam=float(self.lambdas[lambda_index]),
                seed=0,
            )
            evaluations = trace.evaluations[:, lambda_index]
            time_model = measure_time_model(partial(run, settings), evaluations[rate_index, 0])
            trace.seconds[:, lambda_index] = time_model.estimate_seconds(evaluations)


def _take_chunk(grid: RunSettings, start: int, chunk_size: int) -> RunSettings:
    """Return ``chunk_size`` runs of the flattened grid. The last chunk is padded with repeats."""
    return jax.tree.map(lambda values: np.resize(values.ravel()[start:], chunk_size), grid)


def _run_in_chunks(
    run: Callable[[RunSettings], StepRecord],
    grid: RunSettings,
    chunk_size: int,
    advance_progress: Callable[[int], object],
) -> StepRecord:
    """Run the grid ``(R, L, seeds)`` on all workers, and return records with those leading axes."""
    run_count = grid.rate.size

    def run_chunk(start: int) -> StepRecord:
        records = jax.tree.map(np.asarray, run(_take_chunk(grid, start, chunk_size)))
        advance_progress(min(chunk_size, run_count - start))
        return records

    def join_chunks(*chunks: np.ndarray) -> np.ndarray:
        joined = np.concatenate(chunks)[:run_count]
        return joined.reshape(*grid.rate.shape, *joined.shape[1:])

    return jax.tree.map(join_chunks, *parallel_map(run_chunk, range(0, run_count, chunk_size)))
