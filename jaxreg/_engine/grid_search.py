"""The general strategy: run the grid solver for each target and ``l1_ratio``, and keep the best."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxreg._core.convergence import has_duality_gap
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.fold_problems import FoldProblems
from jaxreg._engine.grid_fits import GridFits, GridTables, stack_targets
from jaxreg._engine.grid_plan import GridPlan
from jaxreg._engine.grid_solver import build_fold_problems, solve_grid
from jaxreg._engine.multi_target import MultiTargetCache
from jaxreg._engine.per_fold_preprocessing import needs_per_fold_preprocessing
from jaxreg._engine.relaxed_lasso import Relaxation
from jaxreg._engine.request import FitRequest
from jaxreg._engine.score_curve import ScoreCurve, Scorer, to_minimization_score
from jaxreg._engine.solution import Diagnostics, PathSolution, Selection
from jaxreg._results.cross_validation import Candidate
from jaxreg._results.feature_transformer import FeatureTransformer
from jaxreg._utils.parallel import limit_blas_threads


@dataclass(frozen=True)
class GridSearch:
    """The `Strategy` that solves every request."""

    plans: dict[float | None, GridPlan]  # by l1_ratio, as `FitRequest.configs`

    def solve(self, request: FitRequest, data: FitData) -> PathSolution:
        runner = _TrialRunner(request, data, self.plans)
        best_trials, candidates = [], []
        for target_index in range(data.target_count):
            try:
                trials = runner.iter_trials(target_index)
                if request.validation is None:
                    [best_trial] = trials
                else:
                    best_trial, tried = _select_best_trial(trials, request.validation.scorer)
                    candidates.append(tried)
            except ValueError as error:
                if data.targets.names:
                    name = data.targets.names[target_index]
                    error.add_note(f"It was raised while fitting the target {name!r}.")
                raise
            best_trials.append(best_trial)
        solution = build_solution(best_trials, runner.collect_diagnostics())
        if request.validation is None:
            return solution
        selection = _build_selection(best_trials, candidates, len(data.folds))
        return replace(solution, selection=selection)


class Trial(NamedTuple):
    """The fits of one target at one ``l1_ratio`` and blend. Either is None if it is not used."""

    fits: GridFits
    features: FeatureTransformer
    has_duality_gap: bool
    l1_ratio: float | None = None
    blend: float | None = None
    curve: ScoreCurve | None = None  # None without cross-validation

    @classmethod
    def from_fits(cls, fits: GridFits, problems: FoldProblems) -> Trial:
        """Describe the ``fits`` of ``problems``."""
        _, standardization = problems.full_data_problem
        scale = np.sqrt(standardization.mean_square[:-1])
        features = FeatureTransformer.from_training_data(problems.data, scale)
        return cls(fits, features, has_duality_gap(problems.config.loss, problems.config.penalty))


def build_solution(trials: Sequence[Trial], diagnostics: Diagnostics) -> PathSolution:
    """Stack the chosen trial of each target."""
    all_fits = [trial.fits for trial in trials]
    lambdas = stack_targets([fits.lambdas for fits in all_fits])
    return PathSolution(
        lambdas=lambdas,
        gaps=stack_targets([fits.gaps for fits in all_fits]),
        steps=stack_targets([fits.steps for fits in all_fits]),
        has_duality_gap=np.array([trial.has_duality_gap for trial in trials]),
        tables=GridTables(all_fits, lambdas.shape[1]),
        features=trials[0].features,
        diagnostics=diagnostics,
        blends=None if trials[0].blend is None else np.array([trial.blend for trial in trials]),
    )


class _TrialRunner:
    """Runs the trials of one request, and records the outcome of all their fits."""

    def __init__(
        self, request: FitRequest, data: FitData, plans: dict[float | None, GridPlan]
    ) -> None:
        self._request = request
        self._data = data
        self._plans = plans
        self._diagnostics: list[Diagnostics] = []
        self._blends_by_target = self._get_blends_by_target()
        self._cache = None
        has_several_runs = data.target_count > 1 or len(plans) > 1
        if has_several_runs and not needs_per_fold_preprocessing(data.training, data.folds):
            intercept = request.config.intercept
            self._cache = MultiTargetCache(data.training, data.targets.Y, data.folds, intercept)

    def iter_trials(self, target_index: int) -> Iterator[Trial]:
        """Solve one target at each ``l1_ratio``, and yield its fits at each blend."""
        validation, source_scorer = self._request.validation, None
        metric = None if validation is None else validation.scorer.fold_metric
        if self._data.source_scorer is not None:
            source_scorer = partial(self._data.source_scorer, target_index)
        grid, blends = (
            self._request.grids.get_grid(target_index),
            self._blends_by_target[target_index],
        )
        for l1_ratio in self._plans:
            problems = self._build_problems(target_index, l1_ratio)
            penalized = solve_grid(problems, grid, metric, source_scorer)
            relaxation = Relaxation(problems, penalized, metric, source_scorer)
            for blend in blends:
                fits = penalized if blend is None else relaxation.blend_fits(blend)
                trial = Trial.from_fits(fits, problems)._replace(l1_ratio=l1_ratio, blend=blend)
                if validation is not None:
                    curve = validation.scorer.compute_curve(
                        fits.lambdas, fits.scores, problems.folds, problems.data
                    )
                    trial = trial._replace(curve=curve)
                yield trial
            # The last blend is the smallest, so its gaps cover the refits if any were made.
            self._diagnostics.append(Diagnostics(fits.gaps, fits.steps, fits.is_precision_limited))

    def collect_diagnostics(self) -> Diagnostics:
        """Return the outcome of all fits so far."""
        return Diagnostics(
            np.hstack([record.gaps for record in self._diagnostics]),
            np.hstack([record.steps for record in self._diagnostics]),
            any(record.is_precision_limited for record in self._diagnostics),
        )

    def _get_blends_by_target(self) -> list[list[float | None]]:
        blends, data = self._request.blends, self._data
        if blends is None:
            return [[None]] * data.target_count
        if self._request.validation is not None:
            return [blends.tolist()] * data.target_count
        return data.targets.broadcast_per_target("blend", blends)[:, None].tolist()

    def _build_problems(self, target_index: int, l1_ratio: float | None) -> FoldProblems:
        config, plan = self._request.configs[l1_ratio], self._plans[l1_ratio]
        if self._cache is not None:
            with jax.enable_x64(True), limit_blas_threads():
                return self._cache.build_problems(target_index, config, plan)
        training = self._data.training
        if target_index > 0:
            y = np.ascontiguousarray(self._data.targets.Y[:, target_index])
            training = replace(training, y=y)
        return build_fold_problems(training, self._data.folds, config, plan)


def _select_best_trial(trials: Iterator[Trial], scorer: Scorer) -> tuple[Trial, list[Candidate]]:
    """Return the trial with the best mean score, or the first on a tie, and the curves of all."""
    best_trial, best_error, candidates = None, np.inf, []
    for trial in trials:
        curve = trial.curve
        assert curve is not None
        lambdas = trial.fits.lambdas
        candidates.append(Candidate(trial.l1_ratio, trial.blend, lambdas, curve.mean, curve.se))
        error = to_minimization_score(curve.mean, scorer.metric)[curve.best_index]
        if best_trial is None or error < best_error:
            best_trial, best_error = trial, np.inf if np.isnan(error) else error
    assert best_trial is not None
    return best_trial, candidates


def _build_selection(
    best_trials: Sequence[Trial], candidates_by_target: list[list[Candidate]], fold_count: int
) -> Selection:
    curves = [trial.curve for trial in best_trials if trial.curve is not None]
    l1_ratios = None
    if best_trials[0].l1_ratio is not None:
        l1_ratios = np.array([trial.l1_ratio for trial in best_trials])
    candidates: tuple[Candidate, ...] = ()
    if l1_ratios is not None or best_trials[0].blend is not None:
        candidates = tuple(map(_stack_candidates, zip(*candidates_by_target, strict=True)))
    return Selection.from_curves(curves, fold_count)._replace(
        l1_ratios=l1_ratios, candidates=candidates
    )


def _stack_candidates(candidates: Sequence[Candidate]) -> Candidate:
    """Stack the curves that one ``l1_ratio`` and blend have for each target."""
    return candidates[0]._replace(
        lambdas=stack_targets([candidate.lambdas for candidate in candidates]),
        mean=stack_targets([candidate.mean for candidate in candidates]),
        se=stack_targets([candidate.se for candidate in candidates]),
    )
