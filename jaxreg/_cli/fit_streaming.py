"""``jaxreg fit`` on a Parquet file that is read in batches, with the results of `fit_in_memory`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxreg._api import solve_request
from jaxreg._cli.column_analysis import MAX_LISTED_UNLABELED_ROWS, ColumnAnalysis
from jaxreg._cli.evaluation import ModelEvaluator
from jaxreg._cli.fit import LAMBDA_COUNT, FitReport, FitSettings, fit_in_memory
from jaxreg._cli.labeled_rows import ColumnRoles, LabeledRows
from jaxreg._cli.options import Objective
from jaxreg._data.validation import MAX_INPUT_MAGNITUDE
from jaxreg._engine.grid_argument import TargetGrids
from jaxreg._engine.request import FitRequest, ValidationSettings
from jaxreg._engine.result_builders import build_cross_validation
from jaxreg._stats.holdout import count_test_rows
from jaxreg._streaming.chunks import Chunk
from jaxreg._streaming.fold_assignment import make_shuffled_fold_labels, make_temporary_memmap
from jaxreg._streaming.requirements import find_unsupported_option
from jaxreg._streaming.sources import SequentialSource
from jaxreg._streaming.stream_data import StreamData
from jaxreg._tabular.encoder import TableEncoder
from jaxreg._tabular.parquet import ParquetFile
from jaxreg._tabular.readers import MAX_IN_MEMORY_BYTES, FileReader
from jaxreg._tabular.type_inference import sort_category_labels
from jaxreg._utils.memory import get_memory_limit
from jaxreg._utils.slices import iter_slices

IN_MEMORY_BYTES_PER_VALUE = 6 * 8  # a fit in memory holds up to six float64 copies
LABEL_BLOCK_ELEMENTS = 2**20  # of a memory-mapped array of labels, processed at a time


def fit_large_file(
    reader: FileReader, roles: ColumnRoles, objective: Objective, settings: FitSettings
) -> FitReport:
    """Fit from sufficient statistics if `objective` allows it, and otherwise in memory."""
    if not find_unsupported_option(_make_request(objective, settings)):
        return _fit_in_batches(_BatchedFile(reader, roles), objective, settings)
    parquet_file = ParquetFile(reader.path)
    required_bytes = IN_MEMORY_BYTES_PER_VALUE * parquet_file.row_count * len(parquet_file.names)
    if required_bytes > get_memory_limit() or reader.path.stat().st_size > MAX_IN_MEMORY_BYTES:
        option = "--degree" if objective.degree > 1 else f"--loss {objective.loss}"
        raise ValueError(
            f"{option} needs all the rows in memory, about {required_bytes / 1e9:,.0f} GB, and "
            f"{reader.path} is too large for that: omit the option, or use fewer rows"
        )
    return fit_in_memory(ColumnAnalysis.from_file(reader, roles), objective, settings)


def _make_request(
    objective: Objective, settings: FitSettings, encoder: TableEncoder | None = None
) -> FitRequest:
    """Return the request. A group lasso gets its groups from `encoder`, once the rows are read."""
    options = objective.to_options(encoder)
    # The chunks carry their own fold labels.
    validation = ValidationSettings.from_arguments(
        folds=None, groups=None, metric="mse", rule=settings.rule, seed=None
    )
    grids = TargetGrids.from_lambdas(LAMBDA_COUNT, options)
    return FitRequest.from_arguments(options, grids, validation=validation)


class _Batch(NamedTuple):
    analysis: ColumnAnalysis
    usable_indices: np.ndarray  # of the rows with a positive weight
    partition_ids: np.ndarray  # of those rows


class _TrainingSums(NamedTuple):
    target_sums: np.ndarray  # see `LabeledRows.compute_target_sums`
    weight_sum: float
    row_count: int


class _BatchedFile:
    """A file whose columns were analyzed on a sample, and whose rows were counted in one pass.

    A row is usable if it has a target and a positive weight.
    """

    def __init__(self, reader: FileReader, roles: ColumnRoles) -> None:
        self._reader = reader
        self._roles = roles
        sample = reader.read_sample()
        self._parse_options = sample.parse_options
        sample_fraction = sample.row_count / ParquetFile(reader.path).row_count
        self.analysis = ColumnAnalysis.from_table(sample, roles, sample_fraction=sample_fraction)
        self.usable_row_count = 0
        self.zero_weight_row_count = 0
        self.group_sizes: Counter[str] = Counter()  # in usable rows
        self._count_rows()

    def iter_batches(
        self, partition_ids: np.ndarray, extra_names: Sequence[str] = ()
    ) -> Iterator[_Batch]:
        """Yield the batches that have usable rows, with the feature columns and `extra_names`.

        `partition_ids` has one entry per group in sorted order, or else one per usable row.
        """
        group_labels = sort_category_labels(self.group_sizes)
        index_by_group = {label: index for index, label in enumerate(group_labels)}
        row_offset = 0
        for rows in self._iter_labeled_rows([*self.analysis.X.names, *extra_names]):
            usable_indices = np.flatnonzero(rows.weights)
            if not len(usable_indices):
                continue
            if rows.groups is None:
                batch_ids = partition_ids[row_offset : row_offset + len(usable_indices)]
                row_offset += len(usable_indices)
            else:
                # A group that has only zero weights has no index, and none of its rows is selected.
                group_indices = [index_by_group.get(label, 0) for label in rows.groups.labels]
                batch_ids = partition_ids[group_indices][rows.groups.codes[usable_indices]]
            yield _Batch(self.analysis.with_rows(rows), usable_indices, batch_ids)

    def _iter_labeled_rows(self, extra_names: Sequence[str]) -> Iterator[LabeledRows]:
        names = list(dict.fromkeys([*self.analysis.column_roles, *extra_names]))
        for table in self._reader.iter_batches(names, self._parse_options):
            yield LabeledRows.from_table(table, self._roles, is_batch=True)

    def _count_rows(self) -> None:
        """Set the counts, and replace the sample's unlabeled rows in `analysis` with the file's."""
        unlabeled_count = 0
        unlabeled_numbers: list[int] = []
        for rows in self._iter_labeled_rows([]):
            unlabeled_count += len(rows.unlabeled_row_numbers)
            remaining_count = MAX_LISTED_UNLABELED_ROWS - len(unlabeled_numbers)
            unlabeled_numbers += rows.unlabeled_row_numbers[:remaining_count].tolist()
            is_usable = rows.weights > 0
            self.usable_row_count += int(is_usable.sum())
            self.zero_weight_row_count += int((~is_usable).sum())
            if rows.groups is not None:
                labels = rows.groups.labels
                sizes = np.bincount(rows.groups.codes[is_usable], minlength=len(labels)).tolist()
                label_sizes = zip(labels, sizes, strict=True)
                self.group_sizes.update({label: size for label, size in label_sizes if size})
        self.analysis = replace(
            self.analysis,
            unlabeled_row_count=unlabeled_count,
            first_unlabeled_row_numbers=unlabeled_numbers,
        )


def _fit_in_batches(file: _BatchedFile, objective: Objective, settings: FitSettings) -> FitReport:
    """Accumulate the statistics of the training rows in one pass, and test in another."""
    analysis = file.analysis
    settings.validate(analysis.rows.table.source_name, file.usable_row_count)
    partition_ids, fold_count = _assign_partitions(file, settings)
    sums_by_batch: dict[int, _TrainingSums] = {}  # keyed, because the source may be read again

    def iter_training_chunks() -> Iterator[Chunk]:
        for batch_index, batch in enumerate(file.iter_batches(partition_ids)):
            is_training = batch.partition_ids < fold_count
            if not is_training.any():
                continue
            indices = batch.usable_indices[is_training]
            rows = batch.analysis.rows
            X = batch.analysis.X[indices]
            y = rows.fitted_y[indices]
            weights = rows.weights[indices]
            _check_magnitudes(batch.analysis, indices, X.values, y, weights)
            target_sums = rows.compute_target_sums(indices)
            sums_by_batch[batch_index] = _TrainingSums(target_sums, weights.sum(), len(indices))
            fold_labels = batch.partition_ids[is_training]
            yield Chunk(X, y[:, None], weights, fold_labels, ("y",), fold_count)

    source = SequentialSource(iter_training_chunks)
    data = StreamData.from_source(source, _make_request(objective, settings))
    request = _make_request(objective, settings, data.training.encoder)
    cv = build_cross_validation(solve_request(request, data), request)

    batch_sums = sums_by_batch.values()
    target_sums = np.sum([sums.target_sums for sums in batch_sums], axis=0)
    training_means = target_sums / sum(sums.weight_sum for sums in batch_sums)
    evaluator = ModelEvaluator(replace(cv.model, log_target=analysis.log_target), training_means)
    for batch in file.iter_batches(partition_ids, analysis.likely_ids[:1]):
        indices = batch.usable_indices
        if settings.test_fraction:
            indices = indices[batch.partition_ids == fold_count]
        evaluator.add_batch(batch.analysis, indices)

    train_row_count = sum(sums.row_count for sums in batch_sums)
    return FitReport(
        analysis=analysis,
        objective=objective,
        settings=settings,
        fold_count=fold_count,
        cv=cv,
        evaluator=evaluator,
        train_row_count=train_row_count,
        test_row_count=file.usable_row_count - train_row_count,
        zero_weight_row_count=file.zero_weight_row_count,
    )


def _assign_partitions(file: _BatchedFile, settings: FitSettings) -> tuple[np.ndarray, int]:
    """Assign each unit (a group, or else a usable row) as `fit_in_memory` does.

    Returns:
        The partition id of each unit, and the number of folds. The id of a training unit is its
        fold, and that of a test unit is the number of folds.
    """
    unit_count = len(file.group_sizes) or file.usable_row_count
    test_units = _select_test_units(file, unit_count, settings)
    train_count = unit_count - len(test_units)
    fold_count = settings.resolve_fold_count(train_count)
    if fold_count > train_count:
        unit_name = "groups" if file.group_sizes else "rows"
        raise ValueError(f"folds is {fold_count}, but there are only {train_count} {unit_name}")

    partition_ids = make_temporary_memmap(unit_count, fold_count)
    for block in iter_slices(len(test_units), LABEL_BLOCK_ELEMENTS):
        partition_ids[test_units[block]] = fold_count
    fold_labels = make_shuffled_fold_labels(train_count, fold_count, settings.seed)
    label_offset = 0
    for block in iter_slices(unit_count, LABEL_BLOCK_ELEMENTS):
        block_ids = partition_ids[block]
        train_indices = np.flatnonzero(block_ids == 0)
        block_ids[train_indices] = fold_labels[label_offset : label_offset + len(train_indices)]
        label_offset += len(train_indices)
    return partition_ids, fold_count


def _select_test_units(file: _BatchedFile, unit_count: int, settings: FitSettings) -> np.ndarray:
    """Return the indices of the units that `train_test_split` would put in the test set."""
    if not settings.test_fraction:
        return np.zeros(0, int)
    # With one fold per unit, the shuffled labels are a memory-mapped permutation.
    permutation = make_shuffled_fold_labels(unit_count, unit_count, settings.seed)
    test_row_count = count_test_rows(settings.test_fraction, file.usable_row_count)
    if not file.group_sizes:
        return permutation[:test_row_count]
    if unit_count < 2:
        raise ValueError("the rows cannot be split: groups has only one group")
    sizes = np.array([file.group_sizes[label] for label in sort_category_labels(file.group_sizes)])
    cumulative_sizes = np.cumsum(sizes[permutation])[:-1]  # one group always remains for training
    test_group_count = int(np.abs(cumulative_sizes - test_row_count).argmin()) + 1
    return permutation[:test_group_count]


def _check_magnitudes(
    analysis: ColumnAnalysis,
    row_indices: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Raise for a value of `MAX_INPUT_MAGNITUDE` or more. The arrays hold `row_indices`."""
    columns = dict(zip(analysis.X.names, X.T, strict=True))
    columns[analysis.target] = y
    for name, role in analysis.column_roles.items():
        if role == "weights":
            columns[name] = weights
    table = analysis.rows.table
    for name, values in columns.items():
        is_too_large = np.abs(values) >= MAX_INPUT_MAGNITUDE
        if is_too_large.any():
            index = is_too_large.argmax()
            location = table.format_location(row_indices[index], name)
            raise ValueError(f"{table.source_name} has {values[index]} at {location}: rescale it")
