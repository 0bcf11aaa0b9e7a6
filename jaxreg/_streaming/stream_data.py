"""Compress a stream to `FitData`, and tell when the compression was too imprecise."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jaxreg._engine.fit_data import FitData
from jaxreg._engine.request import FitRequest
from jaxreg._engine.score_curve import to_minimization_score
from jaxreg._engine.scoring import MAX_RELATIVE_SCORE_ERROR
from jaxreg._engine.solution import PathSolution
from jaxreg._results.convergence import ConvergenceWarning
from jaxreg._streaming.compressed_data import CompressedData
from jaxreg._streaming.second_pass import SecondPassScorer
from jaxreg._streaming.sources import ChunkSource
from jaxreg._streaming.statistics import StreamStatistics
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._utils.formatting import warn_at_caller
from jaxreg.losses import ResidualStatistics

SCORE_ERROR_WARNING_THRESHOLD = 1e-4  # a bound on a score's rounding error, relative to the score


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamData(FitData):
    """The pseudo-observations of a stream, and what is needed to read it again."""

    training: CompressedData
    source: ChunkSource
    source_encoder: TableEncoder | None  # if it has already encoded the chunks

    @classmethod
    def from_source(
        cls,
        source: ChunkSource,
        request: FitRequest,
        source_encoder: TableEncoder | None = None,
        *,
        use_qr: bool = False,
    ) -> StreamData:
        """Take one pass over ``source``.

        It accumulates cross-products, or else QR factors, which cost several times as much and
        keep twice the digits. Fits with no penalty always get QR factors.
        """
        use_qr = use_qr or _has_unpenalized_fits(request)
        accumulate = partial(
            StreamStatistics.from_chunk, is_factored=use_qr, encoder=source_encoder
        )
        statistics = source.reduce(accumulate, StreamStatistics.merge_all)
        if statistics is None:
            raise ValueError("X is empty: its chunks have no rows. An iterator is read only once")
        names = request.feature_names if source_encoder is None else None  # else it has them
        training = CompressedData.from_statistics(statistics, names, request.config.intercept)
        validation, source_scorer = request.validation, None
        if validation is not None:
            if len(training.fold_labels) < 2:
                raise ValueError(
                    "folds: all the rows that have weight are in one fold. With two groups or a "
                    "few more, use folds='loo'"
                )
            validation = replace(validation, folds=training.fold_ids, groups=None)
            if validation.scorer.metric.gram_form is None:
                source_scorer = SecondPassScorer(validation.scorer.metric, source, training)
        return cls(
            training=training,
            targets=training.targets,
            validation=validation,
            origin=training.origin,
            source_scorer=source_scorer,
            source=source,
            source_encoder=source_encoder,
        )

    def should_reload_with_qr(self, solution: PathSolution) -> bool:
        """Whether cross-products lacked the precision for ``solution``, and a pass can add it."""
        if self.training.is_factored or not self.source.is_reiterable:
            return False
        if solution.diagnostics.is_precision_limited:
            return True
        return self._has_imprecise_scores(solution, MAX_RELATIVE_SCORE_ERROR)

    def reload_with_qr(self, request: FitRequest) -> StreamData:
        """Read the source again, and accumulate QR factors."""
        return StreamData.from_source(self.source, request, self.source_encoder, use_qr=True)

    def warn_if_scores_are_imprecise(self, solution: PathSolution) -> None:
        """Warn if a source that cannot be read again gave scores that are mostly rounding error."""
        if self.training.is_factored or self.source.is_reiterable:
            return
        if self._has_imprecise_scores(solution, SCORE_ERROR_WARNING_THRESHOLD):
            warning = ConvergenceWarning(
                "Some fits are so nearly perfect that their held-out scores are mostly rounding "
                "error. Pass a list of chunks, or a function that returns them, so they can be "
                "read again."
            )
            warn_at_caller(warning)

    def _has_imprecise_scores(self, solution: PathSolution, max_relative_error: float) -> bool:
        """A nearly perfect fit cancels the digits of the cross-products that score it."""
        metric = None if self.validation is None else self.validation.scorer.metric
        if metric is None or metric.gram_form is None:
            return False
        X_stds, y_stds = np.split(self.training.fold_stds.T, [self.training.X.shape[1]])
        y_stds = y_stds[:, :, None]  # (T, K, 1)
        coefs, _ = solution.tables.build_coefficients(None)
        term_sizes = (np.abs(coefs) @ X_stds).swapaxes(1, 2) + y_stds  # (T, K, L)
        min_mse = np.finfo(float).eps * term_sizes**2 / max_relative_error
        min_scores = metric.gram_form.value(ResidualStatistics(min_mse, y_stds**2, 1.0))
        errors = to_minimization_score(solution.tables.build_scores(), metric)
        return bool((errors < to_minimization_score(min_scores, metric)).any())


def _has_unpenalized_fits(request: FitRequest) -> bool:
    """Whether any fit has λ = 0. Cross-products would square its condition number."""
    given_grids = [grid.values for grid in request.grids.grids if grid.values is not None]
    return request.blends is not None or not all(values.all() for values in given_grids)
