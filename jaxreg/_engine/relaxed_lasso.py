"""The relaxed lasso: each fit is blended with an unpenalized refit on the columns that it uses."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxreg._core.gram_problem import GramProblem
from jaxreg._core.least_squares import compute_rank_cutoff
from jaxreg._core.standardization import Standardization
from jaxreg._core.statistics import SufficientStatistics
from jaxreg._data.fold_statistics import CACHE_BLOCK_ELEMENTS, compute_data_statistics
from jaxreg._data.folds import FoldPlan
from jaxreg._data.sparse_utils import is_sparse
from jaxreg._data.training_data import TrainingData
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._engine.grid_argument import LambdaGrid
from jaxreg._engine.grid_fits import GridFits
from jaxreg._engine.grid_solver import (
    TargetSourceScorer,
    build_fold_problems,
    score_on_source,
    solve_grid,
)
from jaxreg._engine.request import replace_penalty
from jaxreg._engine.scoring import score_fold
from jaxreg._linalg import qr
from jaxreg._linalg.cholesky_update import solve_nested_supports
from jaxreg._linalg.least_squares import solve_min_norm
from jaxreg._results.path_segment import PathSegment
from jaxreg._utils.arrays import safe_divide
from jaxreg._utils.parallel import limit_blas_threads, parallel_map
from jaxreg.losses import Loss, squared
from jaxreg.penalties import get_bounds, get_structure

MAX_REFIT_GRAM_FEATURES = 4096  # in use, up to which a Gram matrix is formed only for the refits
REFIT_WIDTH_MULTIPLE = 32  # refits by the solver loop are padded to it, to share compiled code


class _Refits(NamedTuple):
    """The unpenalized fit on each of several supports."""

    coefs: np.ndarray
    intercepts: np.ndarray
    gaps: np.ndarray
    steps: np.ndarray


class Relaxation:
    """Blends ``penalized`` fits with their refits, which it computes on first use."""

    def __init__(
        self,
        problems: FoldProblems,
        penalized: GridFits,
        metric: Loss | None,
        source_scorer: TargetSourceScorer | None,
    ) -> None:
        self._problems = problems
        self._penalized = penalized
        self._metric = metric
        self._source_scorer = source_scorer

    def blend_fits(self, blend: float) -> GridFits:
        """Return ``blend`` times the penalized fits plus ``1 - blend`` times the refits."""
        if blend == 1:
            return self._penalized
        segments = []
        for fit, refit in zip(self._joined_fits, self._refits, strict=True):
            with np.errstate(over="ignore", invalid="ignore"):  # a diverged fit is already flagged
                blended = fit._replace(
                    coefs=blend * fit.coefs + (1 - blend) * refit.coefs,
                    intercepts=blend * fit.intercepts + (1 - blend) * refit.intercepts,
                    gaps=np.maximum(fit.gaps, refit.gaps),
                    steps=fit.steps + refit.steps,
                )
            segments.append([blended])
        return replace(self._penalized, segments=segments, solved_scores=self._score(segments))

    @cached_property
    def _joined_fits(self) -> list[PathSegment]:
        """One segment for each training set."""
        column_count, use_gram = self._penalized.column_count, self._problems.plan.use_gram
        return [
            _join_segments(segments, column_count, keep_all_columns=use_gram)
            for segments in self._penalized.segments
        ]

    @cached_property
    def _use_threads(self) -> bool:
        return sum(fit.coefs.size for fit in self._joined_fits) > CACHE_BLOCK_ELEMENTS // 4

    @cached_property
    def _refits(self) -> list[_Refits]:
        with limit_blas_threads():
            folds = range(len(self._joined_fits))
            return parallel_map(self._refit_fold, folds, use_threads=self._use_threads)

    def _score(self, segments: list[list[PathSegment]]) -> np.ndarray:
        problems, metric = self._problems, self._metric
        if metric is None:
            return self._penalized.solved_scores
        if self._source_scorer is not None:
            return score_on_source(self._source_scorer, problems, segments)

        def score_held_out(fold: int) -> np.ndarray:
            return score_fold(metric, problems.get_scoring_statistics(fold), fold, segments[fold])

        with limit_blas_threads():
            folds = range(len(problems.folds))
            return np.array(parallel_map(score_held_out, folds, use_threads=self._use_threads))

    def _refit_fold(self, fold: int) -> _Refits:
        """Refit one training set at each λ. Consecutive λ with one support share a refit."""
        problems, config, fit = self._problems, self._problems.config, self._joined_fits[fold]
        supports = (fit.coefs != 0) & np.isfinite(fit.gaps)[:, None]
        is_new_support = np.append(True, (supports[1:] != supports[:-1]).any(axis=1))
        supports = supports[is_new_support]
        data = replace(problems.get_fold_data(fold), weights=problems.compute_row_weights(fold))

        is_least_squares = config.loss.gram_form is not None and get_bounds(config.penalty) is None
        has_gram = problems.plan.use_gram and problems.shares_X
        gram_fits = has_gram or supports.shape[1] <= MAX_REFIT_GRAM_FEATURES
        if config.allow_exact_start and is_least_squares and gram_fits:
            if has_gram:
                statistics = problems.statistics.compute_union(problems.folds.train[fold])
            else:
                data = replace(data, X=data.X[:, fit.columns])
                statistics = compute_data_statistics(data, with_cross_products=True)
            refits = self._solve_normal_equations(data, statistics, supports)
        else:
            refits = self._run_solver_loop(data, np.arange(data.X.shape[1])[fit.columns], supports)
        support_indices = np.cumsum(is_new_support) - 1
        return _Refits(*(table[support_indices] for table in refits))

    def _solve_normal_equations(
        self, data: TrainingData, statistics: SufficientStatistics, supports: np.ndarray
    ) -> _Refits:
        """Refit from the Gram matrix, and from a QR factor where that is too imprecise."""
        config = self._problems.config
        standardization = Standardization.from_statistics(
            statistics, standardize=True, intercept=config.intercept
        )
        problem = GramProblem.from_statistics(statistics, standardization, squared)
        gram, xty = np.asarray(problem.gram), np.asarray(problem.xty)
        y_scale = standardization.mean_square[-1] ** 0.5

        def compute_gaps(coefs: np.ndarray) -> np.ndarray:
            """Return the optimality residuals, plus a bound on the rounding in the Gram matrix."""
            rounding_error = 4 * np.finfo(float).eps * (y_scale + np.abs(coefs).sum(axis=1))
            largest_gradient = (np.abs(xty - coefs @ gram) * supports).max(axis=1)
            return safe_divide(largest_gradient + rounding_error, y_scale)

        coefs = solve_nested_supports(gram, xty, supports)
        gaps = compute_gaps(coefs)
        has_failed = ~(gaps <= config.tol)
        if has_failed.any():
            factor = qr.compute_r_factor(
                data, data.weights, standardization.center, intercept=False
            )
            design, target = factor[:, :-1] * standardization.inverse_scale, factor[:, -1]
            row_count = data.count_rows(data.weights)
            coefs[has_failed] = 0
            for index in np.flatnonzero(has_failed & supports.any(axis=1)):
                support = supports[index]
                cutoff = compute_rank_cutoff(row_count, int(support.sum()))
                columns = design[:, support]
                norms = np.linalg.norm(columns, axis=0)
                solution = solve_min_norm(columns, target, cutoff, column_scale=norms)
                coefs[index, support] = solution.coef
            gaps = compute_gaps(coefs)
        coefs, intercepts = standardization.to_original_units(coefs)
        return _Refits(coefs, intercepts, gaps, np.zeros(len(gaps), np.int32))

    def _run_solver_loop(
        self, data: TrainingData, columns: np.ndarray, supports: np.ndarray
    ) -> _Refits:
        """Refit at λ = 0, with the other columns of X set to zero, so all have one shape."""
        config, column_count = self._problems.requested_config, data.X.shape[1]
        penalty: Any = config.penalty
        max_support = max(np.count_nonzero(fit.coefs, axis=1).max() for fit in self._joined_fits)
        width = REFIT_WIDTH_MULTIPLE * (max_support // REFIT_WIDTH_MULTIPLE + 1)
        no_folds, zero = FoldPlan.without_folds(len(data.y)), LambdaGrid(np.zeros(1), 1)
        coefs, segments = np.zeros(supports.shape), []
        for index, support in enumerate(supports):
            is_used = np.zeros(column_count, bool)
            is_used[columns[support]] = True
            kept_columns = np.arange(column_count)
            if get_structure(penalty).is_separable:  # it can lose columns and keep its bounds
                kept_columns = np.sort(np.argsort(~is_used, kind="stable")[:width])
                config = replace_penalty(config, penalty.take_columns(kept_columns))
            X = data.X[:, kept_columns] * is_used[kept_columns]
            masked = TrainingData(X.tocsr() if is_sparse(X) else X, data.y, data.weights, None)
            [[segment]] = solve_grid(build_fold_problems(masked, no_folds, config), zero).segments
            coef = np.zeros(column_count)
            coef[kept_columns[segment.columns]] = segment.coefs[0]
            coefs[index] = coef[columns]
            segments.append(segment)
        return _Refits(coefs, *_concatenate_outcomes(segments))


def _concatenate_outcomes(segments: list[PathSegment]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the intercepts, gaps and steps of all ``segments``."""
    return (
        np.concatenate([segment.intercepts for segment in segments]),
        np.concatenate([segment.gaps for segment in segments]),
        np.concatenate([segment.steps for segment in segments]),
    )


def _join_segments(
    segments: list[PathSegment], column_count: int, keep_all_columns: bool
) -> PathSegment:
    """Return one segment: on all columns, or on those that are non-zero at any λ."""
    columns: np.ndarray | slice = slice(None)
    if not keep_all_columns:
        is_used = np.zeros(column_count, bool)
        is_used[0] = True  # so that the set is never empty
        for segment in segments:
            is_used[segment.columns] |= segment.coefs.any(axis=0)
        columns = np.flatnonzero(is_used)

    def reindex_coefs(segment: PathSegment) -> np.ndarray:
        sources = np.full(column_count, -1)  # -1 selects the column of zeros that is appended
        sources[segment.columns] = np.arange(segment.coefs.shape[1])
        return np.pad(segment.coefs, [(0, 0), (0, 1)])[:, sources[columns]]

    coefs = np.vstack([reindex_coefs(segment) for segment in segments])
    return PathSegment(0, columns, coefs, *_concatenate_outcomes(segments))
