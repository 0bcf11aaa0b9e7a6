"""Chunks and memory-mapped arrays give the same results as the same rows in memory."""

import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
from helpers import fit_sklearn_reference
from scipy.sparse import csr_array
from sklearn.model_selection import KFold
from stream_helpers import (
    FOLDS,
    GRID,
    LABELS,
    WEIGHTS,
    CountingIterable,
    N,
    P,
    assert_close,
    assert_cv_results_equal,
    assert_paths_equal,
    make_frame,
    make_table,
    replace_element,
    save_as_memmap,
    split_into_chunks,
)

from jaxreg import ConvergenceWarning, cross_validate, fit, path, penalties
from jaxreg._engine.lambda_grid import make_next_decade
from jaxreg._streaming import fold_accumulator, fold_assignment
from jaxreg._streaming.fold_assignment import assign_group_folds
from jaxreg._tabular.encoder import TableEncoder
from jaxreg.stream import fold_labels

X, Y = make_table(offset=0)
OFFSET_X, OFFSET_Y = make_table()


@pytest.fixture(autouse=True)
def _use_small_blocks(monkeypatch):
    """Make a few thousand rows accumulate and merge in many blocks."""
    monkeypatch.setattr(fold_accumulator, "STREAM_BLOCK_ELEMENTS", 2000)


@pytest.fixture
def stream_small_inputs(monkeypatch):
    """Lower the row count from which memory maps and data frames are streamed."""
    monkeypatch.setattr("jaxreg._streaming.loading.MIN_COMPRESSED_ROWS", 100)


def split_matrix(matrix):
    return [chunk for (chunk,) in split_into_chunks(matrix)]


def make_collinear_matrix(separation):
    return replace_element(X, np.s_[:, 1], X[:, 0] + separation * X[:, 1])


def test_fit_iterator_matches_sklearn():
    model = fit(iter(split_into_chunks(X, Y)), lam=0.1)
    coef, intercept = fit_sklearn_reference(X, Y, 0.1)
    assert_close(model.coef, coef)
    assert model.intercept == pytest.approx(intercept, rel=1e-9)
    assert model.converged
    predictions = list(model.predict(iter(split_into_chunks(X, Y))))
    assert_close(np.concatenate(predictions), X @ coef + intercept)


@pytest.mark.parametrize("metric", ["mse", "rmse", "rse", "r2"])
def test_cross_validate_large_offsets_match_memory_in_one_pass(metric):
    source = CountingIterable(split_into_chunks(OFFSET_X, OFFSET_Y))
    streamed = cross_validate(source, lambdas=GRID, folds=FOLDS, metric=metric)
    expected = cross_validate(OFFSET_X, OFFSET_Y, GRID, LABELS, metric=metric)
    assert_cv_results_equal(streamed, expected)
    assert source.pass_count == 1

    offsets = (OFFSET_X - X).round()
    without_offsets = cross_validate(
        OFFSET_X - offsets, OFFSET_Y - 1e9, GRID, LABELS, metric=metric
    )
    np.testing.assert_allclose(streamed.scores, without_offsets.scores, rtol=1e-9)
    unpickled = pickle.loads(pickle.dumps(streamed))
    assert_close(unpickled.path.intercepts, streamed.path.intercepts, tolerance=0)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "ridge"},
        {"penalty": None},
        {"penalty": penalties.ElasticNet(0.5), "tol": 1e-14},
        {"relax": True},
        {"intercept": False, "standardize": False},
        {"metric": "mae", "relax": True},
    ],
    ids=str,
)
def test_cross_validate_weighted_chunks_match_memory(options):
    chunks = split_into_chunks(X, Y, WEIGHTS)
    streamed = cross_validate(chunks, lambdas=GRID, folds=FOLDS, **options)
    expected = cross_validate(X, Y, GRID, LABELS, weights=WEIGHTS, **options)
    assert_cv_results_equal(streamed, expected)


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge"}, {"metric": "mae"}], ids=str)
def test_cross_validate_multiple_targets_match_memory(options):
    targets = np.column_stack([Y, 100 + X[:, 4] + np.sin(np.arange(N))])
    streamed = cross_validate(split_into_chunks(X, targets), lambdas=GRID, folds=FOLDS, **options)
    expected = cross_validate(X, targets, GRID, LABELS, **options)
    assert_cv_results_equal(streamed, expected)
    assert_cv_results_equal(streamed.target(1), expected.target(1))


def test_seeded_folds_depend_on_seed_and_not_on_chunk_edges():
    def compute_scores(edges, seed):
        chunks = split_into_chunks(OFFSET_X, OFFSET_Y, edges=edges)
        return cross_validate(chunks, lambdas=GRID, folds=FOLDS, seed=seed).scores

    expected = compute_scores([0, N], seed=3)
    np.testing.assert_allclose(compute_scores(range(0, N + 7, 7), seed=3), expected, rtol=1e-9)
    assert not np.allclose(compute_scores([0, N], seed=4), expected)


def test_fold_labels_are_balanced_and_aperiodic():
    labels = fold_labels(100_000, 10, seed=5)
    assert (np.bincount(labels) == 10_000).all()
    for period in (2, 7, 10):
        assert np.ptp(np.bincount(labels[::period])) < 8 * (10_000 / period) ** 0.5


def test_labels_weights_and_groups_per_chunk_or_as_arguments_match_memory():
    labels = np.array(["north", "south", "east", "west"])[np.arange(N) * FOLDS // N]
    expected = cross_validate(X, Y, GRID, labels, weights=WEIGHTS)
    tuple_chunks = split_into_chunks(X, Y, WEIGHTS, labels)
    dict_chunks = [
        {"X": csr_array(matrix), "y": y, "weights": weights, "folds": folds}
        for matrix, y, weights, folds in tuple_chunks
    ]
    assert_cv_results_equal(cross_validate(dict_chunks, lambdas=GRID), expected)
    assert_cv_results_equal(cross_validate(tuple_chunks, lambdas=GRID), expected)
    grouped = cross_validate(iter(split_matrix(X)), Y, GRID, "loo", labels, weights=WEIGHTS)
    assert_cv_results_equal(grouped, expected)


def test_group_label_of_any_dtype_stays_in_one_fold():
    groups = np.arange(N) % 150
    dtypes = [int, float, str]
    chunks = [
        {"X": matrix, "y": y, "groups": chunk_groups.astype(dtypes[index % 3])}
        for index, (matrix, y, chunk_groups) in enumerate(split_into_chunks(X, Y, groups))
    ]
    labels = assign_group_folds(np.arange(150), FOLDS, 0)[groups]
    streamed = cross_validate(chunks, lambdas=GRID, folds=FOLDS)
    assert_cv_results_equal(streamed, cross_validate(X, Y, GRID, labels))


def test_grid_extension_length_is_independent_of_rounding():
    grids = [np.geomspace(maximum, maximum / 1000, 100) for maximum in np.linspace(1, 2, 50)]
    assert {len(make_next_decade(grid, 100)) for grid in grids} == {33}


def test_path_generator_that_reuses_its_buffer_matches_memory():
    def iter_chunks():
        buffer = np.empty((50, P))
        for matrix, y in split_into_chunks(OFFSET_X, OFFSET_Y, edges=range(0, N + 1, 50)):
            buffer[:] = matrix
            yield buffer, y

    assert_paths_equal(path(iter_chunks(), lambdas=GRID), path(OFFSET_X, OFFSET_Y, GRID))


@pytest.mark.parametrize(("metric", "library"), [("mse", "pandas"), ("mae", "polars")])
def test_frames_with_late_categories_and_missing_values_match_memory(metric, library):
    houses = make_frame()
    chunks = split_matrix(houses)
    if library == "polars":
        chunks = [pl.from_pandas(chunk) for chunk in chunks]
    options = {"metric": metric, "feature_names": ["size", "location"]}
    streamed = cross_validate(chunks, "price", GRID, FOLDS, **options)
    expected = cross_validate(houses[["area", "town"]], houses.price, GRID, LABELS, **options)
    assert_cv_results_equal(streamed, expected)
    assert streamed.model.features.encoder.levels == expected.model.features.encoder.levels
    assert_close(streamed.model.predict(houses), expected.model.predict(houses))
    assert streamed.model.flags(houses) == expected.model.flags(houses)


def test_tall_frame_with_missing_values_is_not_copied_per_fold(monkeypatch, request):
    houses = make_frame()
    arguments = {
        "X": houses[["area", "town"]],
        "y": houses.price,
        "lambdas": GRID,
        "folds": FOLDS,
        "groups": np.arange(N) // 9,
        "weights": WEIGHTS,
        "feature_names": ["size", "location"],
        "seed": 5,
    }
    expected = cross_validate(**arguments)
    request.getfixturevalue("stream_small_inputs")
    monkeypatch.setattr(TableEncoder, "reimpute", None)  # it copies X
    actual = cross_validate(**arguments)
    assert_cv_results_equal(actual, expected)
    assert_close(actual.model.predict(houses), expected.model.predict(houses))


def test_imputation_held_out_outlier_does_not_affect_its_fold():
    def compute_fold_coefs(houses):
        lambdas = np.geomspace(50, 0.1, GRID)
        return cross_validate(split_matrix(houses), "price", lambdas, FOLDS).fold_coefs

    houses = make_frame()
    row_index = 1400
    fold = LABELS[row_index]
    before = compute_fold_coefs(houses)
    houses.loc[row_index, "area"] = 1e9  # it would change any imputed mean that includes it
    after = compute_fold_coefs(houses)
    assert_close(after[fold], before[fold])
    assert not np.allclose(after[fold - 1], before[fold - 1])


def test_column_constant_in_a_fold_has_exactly_zero_coefficient():
    matrix = X.copy()
    matrix[:, 4] = 0.1
    matrix[:, 5] = 1e9 + (np.arange(N) == 900)
    chunks = split_into_chunks(matrix, Y, WEIGHTS + 0.1)
    result = cross_validate(chunks, lambdas=GRID, folds=FOLDS, penalty="ridge")
    assert not result.fold_coefs[..., 4].any()
    assert not result.fold_coefs[LABELS[900], :, 5].any()
    assert result.path.coefs[:, 5].all()


def test_duplicate_rows_give_the_in_memory_grid_and_least_squares():
    indicators = np.eye(P)[np.arange(N) % P]
    y = indicators @ np.arange(P) ** 2 + Y
    chunks = split_into_chunks(indicators, y)
    np.testing.assert_allclose(
        path(chunks, lambdas=GRID).lambdas, path(indicators, y, GRID).lambdas
    )
    assert_close(fit(chunks, penalty=None).coef, fit(indicators, y, penalty=None).coef)


def test_least_squares_in_one_pass_does_not_square_the_condition_number():
    matrix = make_collinear_matrix(1e-8)
    expected = np.linalg.lstsq(matrix - matrix.mean(axis=0), Y - Y.mean())[0]
    model = fit(iter(split_into_chunks(matrix, Y)), penalty=None)
    assert_close(model.coef, expected, tolerance=1e-6)


def test_precision_limited_fit_takes_second_pass_or_warns():
    matrix = make_collinear_matrix(3e-5)
    source = CountingIterable(split_into_chunks(matrix, Y))
    assert fit(matrix, Y, lam=1e-5).converged
    assert fit(source, lam=1e-5).converged
    assert source.pass_count == 2
    with pytest.warns(ConvergenceWarning, match="Floating-point error"):
        assert not fit(iter(source), lam=1e-5).converged


def test_perfect_fit_scores_take_second_pass_or_warn():
    exact_y = 10 + X @ np.arange(P)
    source = CountingIterable(split_into_chunks(X, exact_y))
    streamed = cross_validate(source, lambdas=GRID, folds=FOLDS)
    assert len(streamed.lambdas) > GRID
    assert source.pass_count == 2
    assert_cv_results_equal(streamed, cross_validate(X, exact_y, GRID, LABELS), score_rtol=1e-5)
    with pytest.warns(ConvergenceWarning, match="mostly rounding error") as caught:
        cross_validate(iter(source), lambdas=np.geomspace(1, 1e-7, GRID), folds=FOLDS)
    assert caught[-1].filename == __file__


def test_mae_source_that_reorders_its_rows_raises():
    chunks = split_into_chunks(X, Y)
    passes = iter([chunks, chunks[::-1]])
    with pytest.raises(ValueError, match="same rows in the same order"):
        cross_validate(lambda: next(passes), lambdas=GRID, folds=FOLDS, metric="mae")


@pytest.mark.usefixtures("stream_small_inputs")
@pytest.mark.parametrize("options", [{"seed": 2}, {"weights": WEIGHTS, "metric": "mae"}], ids=list)
def test_memmap_has_the_in_memory_folds_and_results(options, tmp_path):
    mapped_X = save_as_memmap(tmp_path / "X.npy", X)
    mapped_y = save_as_memmap(tmp_path / "y.npy", Y)
    streamed = cross_validate(mapped_X, mapped_y, GRID, FOLDS, **options)
    assert_cv_results_equal(streamed, cross_validate(X, Y, GRID, FOLDS, **options))


def test_memmap_with_splitter_falls_back_to_memory(tmp_path, stream_small_inputs):
    mapped_X = save_as_memmap(tmp_path / "X.npy", X)
    mapped_y = save_as_memmap(tmp_path / "y.npy", Y)
    actual = cross_validate(mapped_X, mapped_y, GRID, KFold(FOLDS))
    assert_cv_results_equal(actual, cross_validate(X, Y, GRID, KFold(FOLDS)))


def test_memmap_error_names_the_row_of_the_entire_array(tmp_path, stream_small_inputs):
    invalid_X = save_as_memmap(tmp_path / "invalid.npy", replace_element(X, (2500, 1), np.nan))
    with pytest.raises(ValueError, match=r"^X has NaN at row 2500, column 1"):
        fit(invalid_X, Y, 1)
    mapped_X = save_as_memmap(tmp_path / "X.npy", X)
    with pytest.raises(ValueError, match=r"^weights must not be negative.* at row 2500$"):
        fit(mapped_X, Y, 1, weights=replace_element(WEIGHTS, 2500, -1))


@pytest.mark.parametrize("source_type", ["memmap", "chunks"])
def test_peak_memory_is_independent_of_row_count(source_type, tmp_path, monkeypatch):
    monkeypatch.setattr(fold_accumulator, "STREAM_BLOCK_ELEMENTS", 2**16)
    monkeypatch.setattr(fold_assignment, "LABEL_BLOCK_ELEMENTS", 2**12)

    def measure_peak_bytes(copy_count):
        if source_type == "memmap":
            tiled_X = np.tile(X.astype(np.float32), (copy_count, 1))
            source = save_as_memmap(tmp_path / f"X-{copy_count}.npy", tiled_X)
            y = save_as_memmap(tmp_path / f"y-{copy_count}.npy", np.tile(Y, copy_count))
        else:
            source = [(X, Y)] * copy_count
            y = None
        tracemalloc.start()
        cross_validate(source, y, GRID, FOLDS)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    measure_peak_bytes(25)  # compiles
    # Allow half a byte per added row, which must exceed the variation due to thread scheduling.
    assert measure_peak_bytes(1525) - measure_peak_bytes(25) < 1500 * N / 2
