"""Load X and y as `FitData`: as they are in memory, or compressed by one pass over a stream."""

import logging
import numbers
import secrets
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxreg._data.folds import check_fold_count
from jaxreg._data.input_kinds import is_chunked, is_dask, is_memmap
from jaxreg._engine.fit_data import FitData
from jaxreg._engine.request import FitRequest
from jaxreg._streaming.chunks import (
    CHUNK_FORMS_MESSAGE,
    Chunk,
    ChunkLayout,
    ChunkReader,
    count_rows,
    is_column_name,
)
from jaxreg._streaming.requirements import find_unsupported_option, is_fold_count, is_leave_one_out
from jaxreg._streaming.sources import (
    ChunkSource,
    SequentialSource,
    make_iterable_source,
    make_memmap_source,
)
from jaxreg._streaming.statistics import MemoryLimitError, check_memory
from jaxreg._streaming.stream_data import StreamData
from jaxreg._utils.arguments import check_integer

# Rows that are at hand are compressed only above both of these sizes.
MIN_COMPRESSED_ROWS = 2**16
MIN_ROWS_PER_FOLD_AND_COLUMN = 16
ASSUMED_FOLD_COUNT = 10  # where labels will give the true one

logger = logging.getLogger("jaxreg")


def load_training_data(X: Any, y: Any, request: FitRequest) -> FitData:
    """Validate and load the data of ``request``. A stream is read once."""
    names_target_column = isinstance(y, str) and not hasattr(X, "shape")
    if y is None or names_target_column or is_chunked(X) or is_dask(X) or is_memmap(X):
        data = _load_out_of_core(X, y, request)
    else:
        data = FitData.from_arrays(X, y, request)
        if _should_compress_for_imputation(data, request):
            data = _compress_encoded_rows(data, request)
    logger.debug("loaded X as %s", type(data).__name__)
    return data


def _load_out_of_core(X: Any, y: Any, request: FitRequest) -> FitData:
    _check_target_argument(X, y)
    if not is_dask(X):  # rows are then taken by index, which a Dask frame does not support
        y, request = _compute_dask_frame(y), _compute_dask_frame_arguments(request)
    unsupported_option = find_unsupported_option(request)
    if is_memmap(X):
        if unsupported_option is None and _should_stream_memmap(X, y, request):
            try:
                return StreamData.from_source(_open_source(X, y, request), request)
            except MemoryLimitError:
                logger.debug("the statistics of the memory map do not fit in memory")
        return FitData.from_arrays(X, y, request)
    if unsupported_option is not None:
        raise ValueError(
            f"{unsupported_option} needs the rows themselves, and chunks and Dask collections are "
            "read only for their sufficient statistics: leave it out, or load X and y into memory"
        )
    _check_second_pass(X, request)
    return StreamData.from_source(_open_source(X, y, request), request)


def _check_target_argument(X: Any, y: Any) -> None:
    can_hold_chunks = callable(X) or (hasattr(X, "__iter__") and not isinstance(X, str | dict))
    if y is None and (hasattr(X, "shape") or not can_hold_chunks):
        raise TypeError(
            f"y is missing. It is left out only if X holds chunks, each {CHUNK_FORMS_MESSAGE}"
        )
    reject_scalar_target(X, y)


def reject_scalar_target(X: Any, y: Any) -> None:
    """Raise a TypeError for a call such as ``fit(chunks, 0.1)``, which passes λ as y."""
    if isinstance(y, numbers.Number) and (is_chunked(X) or is_dask(X) or is_memmap(X)):
        raise TypeError(f"y is {y}: with chunks, leave y out and name lam or lambdas")


def _check_second_pass(X: Any, request: FitRequest) -> None:
    if request.validation is None or not hasattr(X, "__next__"):
        return
    metric = request.validation.scorer.metric
    if metric.gram_form is None:
        raise ValueError(
            f"metric {metric.name!r} takes a second pass over the rows, and an iterator has only "
            "one: pass a list of chunks or a function that returns them, or use 'mse'"
        )


def _compute_dask_frame(values: Any) -> Any:
    return values.compute() if hasattr(type(values), "divisions") else values


def _compute_dask_frame_arguments(request: FitRequest) -> FitRequest:
    options, validation = request.options.copy(), request.validation
    options["weights"] = _compute_dask_frame(options.get("weights"))
    if validation is not None:
        folds, groups = map(_compute_dask_frame, (validation.folds, validation.groups))
        validation = replace(validation, folds=folds, groups=groups)
    return replace(request, options=options, validation=validation)


def _collect_row_arguments(y: Any, request: FitRequest) -> dict[str, Any]:
    """Return the given arguments that have an entry for each row, or that name a column."""
    arguments = {"y": y, "weights": request.options.get("weights")}
    if (validation := request.validation) is not None:
        if not (is_fold_count(validation.folds) or is_leave_one_out(validation.folds)):
            arguments["folds"] = validation.folds
        arguments["groups"] = validation.groups
    return {name: values for name, values in arguments.items() if values is not None}


def _open_source(X: Any, y: Any, request: FitRequest) -> ChunkSource:
    column_names, arrays = {}, {}
    for name, values in _collect_row_arguments(y, request).items():
        if is_column_name(values if name == "y" else [values]):  # only y may name several columns
            column_names[name] = values
        elif hasattr(values, "__len__"):
            arrays[name] = values
        else:
            raise TypeError(
                f"{name} must have an entry for each row or name a column, not {values!r:.60}"
            )
    reader, fold_count = _make_chunk_reader(column_names, request)
    check_layout = partial(_check_layout, request, fold_count)
    if is_dask(X):
        from jaxreg._streaming.dask_source import DaskSource  # Dask is optional

        return DaskSource({"X": X, **arrays}, reader, check_layout)
    if is_memmap(X):
        check_layout(ChunkLayout(X.size // len(X), None))
        return make_memmap_source({"X": X, **arrays}, reader, reader.seed)
    return make_iterable_source(X, arrays, reader, check_layout)


def _make_chunk_reader(
    column_names: dict[str, Any], request: FitRequest
) -> tuple[ChunkReader, int]:
    """Return the reader, and the least number of folds that the stream will have."""
    validation = request.validation
    if validation is None:
        return ChunkReader(column_names), 1
    fold_count = 2  # labels or groups will show how many there are
    if is_fold_count(validation.folds):
        fold_count = check_integer("folds", validation.folds, 2)
        check_fold_count(fold_count)
    seed = validation.seed
    seed = secrets.randbits(64) if seed is None else check_integer("seed", seed, 0)
    has_fold_per_group = is_leave_one_out(validation.folds)
    return ChunkReader(column_names, fold_count, seed, has_fold_per_group), fold_count


def _check_layout(request: FitRequest, fold_count: int, layout: ChunkLayout) -> None:
    """Raise an error for what does not suit the width of X, as soon as that is known."""
    column_count, names = layout.column_count, request.feature_names
    check_memory(column_count + max(len(layout.targets), 1), fold_count)
    if names is not None and len(names) != column_count:
        raise ValueError(f"feature_names has {len(names)} names, but X has {column_count} columns")
    if layout.names is None:  # a frame may have more features than columns
        request.check_column_count(column_count)
    if layout.targets:
        request.grids.check_target_count(len(layout.targets))


def _is_tall(row_count: int, column_count: int, fold_count: int) -> bool:
    min_rows = MIN_ROWS_PER_FOLD_AND_COLUMN * fold_count * column_count
    return row_count > max(MIN_COMPRESSED_ROWS, min_rows)


def _should_stream_memmap(X: np.memmap, y: Any, request: FitRequest) -> bool:
    """Whether a memory map gains from streaming, and can have the folds that it has in memory."""
    arguments = _collect_row_arguments(y, request)
    if X.ndim not in (1, 2) or "groups" in arguments:
        return False
    if not all(
        np.iterable(values) and count_rows(values) == len(X) for values in arguments.values()
    ):
        return False
    folds = 1 if request.validation is None else request.validation.folds
    fold_count = int(folds) if isinstance(folds, numbers.Integral) else ASSUMED_FOLD_COUNT
    return _is_tall(len(X), X.size // max(len(X), 1), fold_count)


def _should_compress_for_imputation(data: FitData, request: FitRequest) -> bool:
    """Whether this is a tall frame with missing values. In memory, each fold would copy it."""
    validation = request.validation
    if validation is None or not data.training.has_imputed_values:
        return False
    if find_unsupported_option(request) is not None or validation.scorer.metric.gram_form is None:
        return False
    row_count, column_count = data.training.X.shape
    is_count = isinstance(validation.folds, numbers.Integral)
    return is_count and _is_tall(row_count, column_count, int(validation.folds))


def _compress_encoded_rows(data: FitData, request: FitRequest) -> StreamData:
    training, targets = data.training, data.targets
    fold_ids = data.folds.partition_ids
    chunk = Chunk(
        np.asarray(training.X), targets.Y, training.weights, fold_ids, targets.names or ("y",)
    )
    return StreamData.from_source(
        SequentialSource(lambda: iter([chunk])), request, training.encoder
    )
