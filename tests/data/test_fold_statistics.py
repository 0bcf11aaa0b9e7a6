"""The statistics of folds, compared with sums in extended precision."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from jaxreg import cross_validate, fit
from jaxreg._data import accumulator, fold_statistics
from jaxreg._data.accumulator import StatisticsAccumulator
from jaxreg._data.fold_statistics import FoldStatistics
from jaxreg._data.folds import make_folds
from jaxreg._data.training_data import TrainingData

ROW_COUNT = 1200
CONSTANT_COLUMN = 5


@pytest.fixture(autouse=True)
def _use_small_blocks(monkeypatch):
    monkeypatch.setattr(fold_statistics, "CACHE_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(accumulator, "MAX_PENDING_MEANS", 8)


def make_ill_scaled_data():
    rng = np.random.default_rng(0)
    indices = np.arange(ROW_COUNT)
    noise = rng.normal(size=(3, ROW_COUNT))
    timestamps = 1.7e9 + noise[1]
    step = indices < 9
    rare_indicator = indices % 500 == 400
    constant = np.full(ROW_COUNT, 0.1)
    X = np.column_stack([noise[0], timestamps, indices, step, rare_indicator, constant, noise[2]])
    X[3, -1] = 1e12  # an outlier
    return X, noise.sum(axis=0), rng.uniform(0.5, 2, ROW_COUNT)


def make_noncontiguous(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


def assert_scatter_is_accurate(statistics, table, weights):
    centered = table.astype(np.longdouble)
    centered -= centered[-1]
    centered -= weights @ centered / weights.sum()
    expected = (centered.T * weights) @ centered
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    if not statistics.has_cross_products:
        expected = expected.diagonal()
        scale = scale.diagonal()
    assert (abs(statistics.scatter - expected) <= 1e-14 * scale).all()
    assert statistics.variance[CONSTANT_COLUMN] == 0


@pytest.mark.parametrize("with_cross_products", [True, False])
@pytest.mark.parametrize("to_layout", [np.asarray, np.asfortranarray, make_noncontiguous])
@pytest.mark.parametrize("weighting", ["none", "uneven", "negligible first rows"])
def test_fold_statistics_ill_scaled_columns_keep_precision(
    with_cross_products, to_layout, weighting
):
    X, y, weights = make_ill_scaled_data()
    if weighting == "negligible first rows":
        weights[:150] = 1e-40
        X[:150, 0] = 1e14
    data = TrainingData.from_arrays(to_layout(X), y, None if weighting == "none" else weights)
    plan = make_folds(np.arange(ROW_COUNT) % 3, None, 0, data)
    statistics = FoldStatistics(data, plan, with_cross_products)
    stacked = statistics.compute_union(plan.train)
    table = np.column_stack([X, y])
    for index, counts in enumerate(plan.train):
        row_weights = statistics.compute_row_weights(counts)
        assert_scatter_is_accurate(statistics.compute_union(counts), table, row_weights)
        assert_scatter_is_accurate(stacked.get_slice(index), table, row_weights)


@pytest.mark.parametrize("with_cross_products", [True, False])
def test_accumulator_dense_sparse_and_precomputed_blocks_merge_accurately(with_cross_products):
    table, _, weights = make_ill_scaled_data()
    first = StatisticsAccumulator(with_cross_products=with_cross_products)
    first.add_block(table[:400].copy(), weights[:400])
    precomputed = first.get_statistics()
    original_scatter = precomputed.scatter.copy()

    total = StatisticsAccumulator(with_cross_products=with_cross_products)
    total.add_statistics(precomputed)
    total.add_block(csr_array(table[400:500]), weights[400:500])
    total.add_block(table[500:].copy(), weights[500:])

    assert_scatter_is_accurate(total.get_statistics(), table, weights)
    np.testing.assert_allclose(total.get_statistics().mean, np.average(table, 0, weights))
    np.testing.assert_array_equal(precomputed.scatter, original_scatter)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200, 1e100])
@pytest.mark.parametrize("shape", [(ROW_COUNT, 7), (6, 400)])
def test_deferred_range_check_invalid_value_is_located(value, shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[-2, 4] = value
    y = X[:, 0]
    calls = [
        lambda: fit(X, y, 0.1),
        lambda: fit(X, y, penalty=None),
        lambda: fit(X, y, 0.1, weights=np.arange(len(X)) < 3),
        lambda: cross_validate(X, y, folds=3),
        lambda: cross_validate(X, y, folds=3, penalty="ridge"),
        lambda: cross_validate(X, y, folds="loo", penalty="ridge"),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=f"X has .* at row {len(X) - 2}, column 4"):
            call()
