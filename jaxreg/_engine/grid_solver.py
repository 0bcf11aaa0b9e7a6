"""The general solver: every training set of one target, at every λ of a grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxreg._core.config import SolverConfig
from jaxreg._core.design_problem import DesignProblem
from jaxreg._core.minimize import SolveResult
from jaxreg._core.problem import Params
from jaxreg._core.standardization import Standardization
from jaxreg._data.folds import FoldPlan
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.batching import get_fold_batch_size, solve_batch
from jaxreg._engine.fit_data import FoldFits
from jaxreg._engine.fold_problems import FoldProblem, FoldProblems
from jaxreg._engine.grid_argument import LambdaGrid
from jaxreg._engine.grid_extension import get_max_added_decades, is_score_improving
from jaxreg._engine.grid_fits import GridFits
from jaxreg._engine.grid_plan import GridPlan
from jaxreg._engine.lambda_grid import make_automatic_grid, make_next_decade
from jaxreg._engine.per_fold_preprocessing import (
    PerFoldPreprocessedProblems,
    needs_per_fold_preprocessing,
)
from jaxreg._engine.score_curve import ScoreCurve
from jaxreg._engine.scoring import score_fold
from jaxreg._engine.working_set_driver import solve_with_working_sets
from jaxreg._results.path_segment import PathSegment
from jaxreg._utils.parallel import limit_blas_threads, parallel_map, show_progress
from jaxreg.losses import Loss

# A `SourceScorer` whose target is already bound.
type TargetSourceScorer = Callable[[Sequence[FoldFits]], np.ndarray]


def build_fold_problems(
    data: TrainingData, folds: FoldPlan, config: SolverConfig, plan: GridPlan | None = None
) -> FoldProblems:
    """Take the pass over the rows, and return the problems of all training sets."""
    with jax.enable_x64(True), limit_blas_threads():
        if needs_per_fold_preprocessing(data, folds):
            return PerFoldPreprocessedProblems(data, folds, config, plan)
        return FoldProblems(data, folds, config, plan)


def solve_grid(
    problems: FoldProblems,
    grid: LambdaGrid,
    metric: Loss | None = None,
    source_scorer: TargetSourceScorer | None = None,
) -> GridFits:
    """Solve ``problems`` on ``grid`` in float64, and score the folds by ``metric``.

    An automatic grid is extended to smaller λ while that improves the held-out score.
    """
    with jax.enable_x64(True), limit_blas_threads():
        lambdas = grid.values
        if lambdas is None:
            problem, _ = problems.full_data_problem
            lambdas = make_automatic_grid(
                problem, problems.config.penalty, problems.data, grid.size
            )
        negated, order = np.unique(-lambdas, return_inverse=True)
        solver = GridSolver(problems, metric, source_scorer)
        solver.extend(0.0 - negated)  # unlike negation, this gives no -0.0
        max_added_decades = 0 if metric is None else get_max_added_decades(grid)
        for _ in range(max_added_decades):
            if not solver.should_extend():
                break
            solver.extend(make_next_decade(solver.lambdas, grid.size))
            order = np.arange(len(solver.lambdas))
    return solver.collect_fits(order)


class GridSolver:
    """Solves and scores all training sets, on a descending grid that can be extended."""

    def __init__(
        self, problems: FoldProblems, metric: Loss | None, source_scorer: TargetSourceScorer | None
    ) -> None:
        self.problems = problems
        self.metric = metric
        self.source_scorer = source_scorer
        self.lambdas = np.empty(0)
        self._segments: list[list[PathSegment]] = [[] for _ in problems.folds.train]
        self._scores = np.empty((0 if metric is None else len(problems.folds), 0))
        self._compiled_length = 0  # shorter grids are padded to it, so they compile nothing
        self._is_precision_limited = False
        self._batch_size = self._get_batch_size()

    def extend(self, lambdas: np.ndarray) -> None:
        """Solve at ``lambdas``, which descend from below the grid so far."""
        problems, set_count = self.problems, len(self._segments)
        self._compiled_length = max(self._compiled_length, int(np.count_nonzero(lambdas)))
        segments: list[list[PathSegment]] = [[] for _ in range(set_count)]
        scores = np.empty((len(self._scores), len(lambdas)))

        def solve_and_score(start: int) -> None:
            folds = range(start, min(start + self._batch_size, set_count))
            for fold, new in zip(folds, self._solve_folds(folds, lambdas, advance), strict=True):
                segments[fold] = new
                if self.metric is not None and self.source_scorer is None and fold < len(scores):
                    statistics = problems.get_scoring_statistics(fold)
                    scores[fold] = score_fold(self.metric, statistics, fold, new)

        # These solves are short, so each thread often waits for the interpreter lock.
        has_gram_form = problems.config.loss.gram_form is not None
        oversubscribe = has_gram_form and not problems.plan.use_sparse_design
        with show_progress(set_count * len(lambdas)) as advance:
            starts = range(0, set_count, self._batch_size)
            parallel_map(solve_and_score, starts, oversubscribe=oversubscribe)
        if self.source_scorer is not None:
            scores = score_on_source(self.source_scorer, problems, segments)
        self.lambdas = np.append(self.lambdas, lambdas)
        self._scores = np.hstack([self._scores, scores])
        for earlier, new in zip(self._segments, segments, strict=True):
            earlier.extend(new)

    def should_extend(self) -> bool:
        """Whether the fits at the smallest λ converged, and the score is still improving."""
        assert self.metric is not None
        problems = self.problems
        if not all(fold[-1].gaps[-1] <= problems.config.tol for fold in self._segments):
            return False
        weights = problems.folds.compute_held_out_weights(problems.data.weights)
        curve = ScoreCurve.from_fold_scores(self.lambdas, self._scores, weights, self.metric)
        return is_score_improving(self.lambdas, curve, self.metric)

    def collect_fits(self, order: np.ndarray) -> GridFits:
        """Return the fits so far, to be presented in ``order``."""
        return GridFits(
            solved_lambdas=self.lambdas,
            order=order,
            segments=self._segments,
            solved_scores=self._scores,
            column_count=self.problems.data.X.shape[1],
            polynomials=self.problems.polynomials,
            is_precision_limited=self._is_precision_limited,
        )

    def _get_batch_size(self) -> int:
        """Return how many training sets go through one compiled call."""
        problems, plan = self.problems, self.problems.plan
        can_batch = plan.use_gram or problems.shares_X  # a batch of design problems has one X
        if plan.use_working_sets or not can_batch:
            return 1
        problem, _ = problems.full_data_problem
        return get_fold_batch_size(problem, problems.config, len(self._segments))

    def _solve_folds(
        self, folds: range, lambdas: np.ndarray, advance: Callable[[int], object]
    ) -> list[list[PathSegment]]:
        """Return the segments of each of ``folds``: those of positive λ, and then that of 0."""
        batch = {fold: self.problems.get_problem(fold) for fold in folds}
        positive_lambdas, start_index = lambdas[lambdas > 0], len(self.lambdas)
        segments: dict[int, list[PathSegment]] = {fold: [] for fold in folds}

        def record_segment(fold: int, segment: PathSegment) -> None:
            segments[fold].append(segment)
            advance(len(segment.gaps))

        if len(positive_lambdas) and self.problems.plan.use_working_sets:
            for fold, (problem, standardization) in batch.items():
                assert isinstance(problem, DesignProblem)
                for segment in solve_with_working_sets(
                    problem, standardization, self.problems.config, positive_lambdas, start_index
                ):
                    record_segment(fold, segment)
        elif len(positive_lambdas):
            for fold, segment in self._solve_batch(batch, positive_lambdas, start_index).items():
                record_segment(fold, segment)
        if lambdas[-1] == 0:
            start_index += len(positive_lambdas)
            starts = self._compute_least_squares_starts(batch)
            for fold, segment in self._solve_batch(batch, np.zeros(1), start_index, starts).items():
                record_segment(fold, segment)
        return list(segments.values())

    def _compute_least_squares_starts(self, batch: dict[int, FoldProblem]) -> list[Params] | None:
        config = self.problems.config
        if not config.allow_exact_start or config.loss.gram_form is None:
            return None
        if self.problems.plan.use_sparse_design:
            return None
        return [
            Params(self.problems.solve_least_squares(fold, standardization)[None])
            for fold, (_, standardization) in batch.items()
        ]

    def _solve_batch(
        self,
        batch: dict[int, FoldProblem],
        lambdas: np.ndarray,
        start_index: int,
        starts: list[Params] | None = None,
    ) -> dict[int, PathSegment]:
        """Solve ``batch`` in one compiled call, padded to the shapes that are already compiled."""
        lambda_padding = self._compiled_length - len(lambdas) if lambdas[0] > 0 else 0
        padded_lambdas = np.append(lambdas, [lambdas[-1]] * lambda_padding)
        fold_padding = self._batch_size - len(batch)
        problems = [problem for problem, _ in batch.values()]
        problems += problems[:1] * fold_padding
        if starts is not None:
            starts = starts + starts[:1] * fold_padding
        results = solve_batch(problems, self.problems.config, padded_lambdas, starts)

        segments = {}
        for (fold, (_, standardization)), result in zip(batch.items(), results, strict=False):
            if result.precision_limited.any():
                result = self._recompute_gaps(fold, standardization, padded_lambdas, result)
            if lambda_padding:
                result = jax.tree.map(lambda leaf: leaf[: len(lambdas)], result)
            segments[fold] = PathSegment.from_result(start_index, result, standardization)
        return segments

    def _recompute_gaps(
        self, fold: int, standardization: Standardization, lambdas: np.ndarray, result: SolveResult
    ) -> SolveResult:
        """Recompute from the rows each gap that only rounding in the Gram matrix failed."""
        if not self.problems.data.has_precise_rows():
            self._is_precision_limited = True
            return result
        problem = self.problems.build_design_problem(fold, standardization)
        config = replace(self.problems.config, max_steps=0)
        [from_rows] = solve_batch([problem], config, lambdas, [result.params])
        return result._replace(gap=np.where(result.precision_limited, from_rows.gap, result.gap))


def score_on_source(
    source_scorer: TargetSourceScorer, problems: FoldProblems, segments: list[list[PathSegment]]
) -> np.ndarray:
    """Return the held-out scores ``(K, L)`` of ``segments``, from one more pass over a stream."""
    folds = range(len(problems.folds))
    return source_scorer([(problems.get_fold_data(fold), segments[fold]) for fold in folds])
