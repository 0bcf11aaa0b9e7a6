"""Errors name the invalid chunk, and unsupported options are rejected before any data is read."""

import numpy as np
import pytest
from sklearn.model_selection import KFold
from stream_helpers import (
    GRID,
    N,
    assert_cv_results_equal,
    make_table,
    replace_element,
    split_into_chunks,
)

from jaxreg import cross_validate, fit
from jaxreg._streaming.fold_assignment import assign_group_folds

X, Y = make_table(offset=0)
CHUNKS = split_into_chunks(X, Y)


def fail_on_read():
    raise AssertionError("the data was read")


@pytest.mark.parametrize(
    ("corrupt_chunk", "message"),
    [
        (lambda X, y: (replace_element(X, (5, 2), np.nan), y), "X has NaN at row 5, column 2"),
        (lambda X, y: (X, replace_element(y, 9, np.inf)), "y has inf at row 9"),
        (lambda X, y: (X[:, 1:], y), "X has 5 columns, but previous chunks have 6"),
        (lambda X, y: (X, np.c_[y, y]), "y has 2 columns, but previous chunks have 1"),
        (lambda X, y: (X, y[1:]), "y has 1094 rows, but X has 1095"),
        (lambda X, y: (X, y, -abs(y)), "weights must not be negative, but has .* at row 0"),
        (lambda X, y: (X, y, None, y > 0), "folds must be in all of the chunks"),
        (lambda X, y: X, "it has no y"),
    ],
)
def test_invalid_late_chunk_error_names_the_chunk(corrupt_chunk, message):
    chunks = CHUNKS.copy()
    chunks[6] = corrupt_chunk(*chunks[6])
    with pytest.raises(ValueError, match=f"chunk 6, which starts at row 1900: {message}"):
        cross_validate(chunks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "huber"}, "the loss 'huber' needs the rows"),
        ({"degree": 2}, "degree needs the rows"),
        ({"folds": KFold(3)}, "splitter or as pairs needs the rows"),
        ({"folds": [([0], [1])]}, "splitter or as pairs needs the rows"),
        ({"folds": "loo"}, "'loo' without groups needs the rows"),
        ({"metric": lambda y, y_pred, weights: 0}, "the metric '<lambda>' needs the rows"),
        ({"penalty": "laso"}, "laso"),
        ({"rule": "worst"}, "worst"),
        ({"lambdas": [-1]}, "not negative"),
    ],
)
def test_invalid_option_raises_before_data_is_read(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(fail_on_read, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(CHUNKS, 0.1), "leave y out and name lam"),
        (lambda: fit(X, lam=1), "y is missing"),
        (lambda: fit("houses.csv", lam=1), "y is missing"),
    ],
)
def test_misplaced_y_raises_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call()


# Each key is a pattern for the error message of its call.
INVALID_CALLS = {
    "an iterator has only one": lambda: cross_validate(iter(fail_on_read, None), metric="mae"),
    "lam is required": lambda: fit(fail_on_read),
    "no rows": lambda: fit([([], [])], lam=1),
    "weights has 3001 rows, but X has 3000": lambda: fit(CHUNKS, lam=1, weights=np.ones(N + 1)),
    "y is both in the chunk and an argument": lambda: fit(CHUNKS, Y, lam=1),
    "fold 0 has no held-out rows": lambda: cross_validate([(X[:3], Y[:3])], folds=4),
    "are in one fold": lambda: cross_validate(CHUNKS, groups=np.zeros(N)),
    "either folds labels or groups": lambda: cross_validate([(X, Y, None, Y > 0, Y > 0)]),
    "only values below 1e-100 in column 0": lambda: fit(split_into_chunks(X * 1e-170, Y), lam=1),
    "y has only values below 1e-100": lambda: fit(split_into_chunks(X, Y * 1e-170), lam=0.1),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_stream_error_names_the_cause(message):
    with pytest.raises(ValueError, match=message):
        INVALID_CALLS[message]()


def test_tiny_weights_are_checked_over_all_chunks():
    decaying_weights = 0.8 ** np.arange(N)
    streamed = fit(split_into_chunks(X, Y, decaying_weights), lam=0.1)
    expected = fit(X, Y, 0.1, weights=decaying_weights)
    np.testing.assert_allclose(streamed.coef, expected.coef, rtol=1e-9)
    with pytest.raises(ValueError, match="weights has only values below 1e-100"):
        fit(split_into_chunks(X, Y, decaying_weights * 1e-120), lam=0.1)


def test_folds_without_a_weighted_group_are_omitted():
    groups = np.arange(N) % 5
    labels = assign_group_folds(np.arange(5), 10, 0)[groups]
    streamed = cross_validate(CHUNKS, lambdas=GRID, groups=groups)
    assert_cv_results_equal(streamed, cross_validate(X, Y, GRID, labels))
    options = {"lambdas": GRID, "folds": "loo", "groups": groups, "weights": groups != 2}
    assert_cv_results_equal(cross_validate(CHUNKS, **options), cross_validate(X, Y, **options))


def test_statistics_too_large_for_memory_raise_at_first_chunk():
    def iter_chunks():
        yield np.zeros((1, 999_999)), [1.0]
        fail_on_read()

    with pytest.raises(ValueError, match="1,000,000 columns in 10 folds need 384,000 GB"):
        cross_validate(iter_chunks)
