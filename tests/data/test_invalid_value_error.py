"""An invalid element is located by the fields of its error."""

import pickle

import numpy as np
import pytest

from jaxreg import fit
from jaxreg._data.errors import InvalidValueError, annotate_chunk_errors, offset_error_rows
from jaxreg._data.folds import encode_labels
from jaxreg._data.validation import check_matrix, check_vector, check_weights


def test_invalid_value_error_pickled_keeps_fields_message_and_notes():
    with pytest.raises(InvalidValueError) as caught, annotate_chunk_errors(3, 100):
        check_matrix([[1, 2], [3, np.nan]], ["a", "b"])
    caught.value.add_note("a note")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row_index, error.column_index, error.column_name) == (1, 1, "b")
    assert error.hint == "impute it or drop the row"
    assert error.__notes__ == ["a note"]
    assert str(error) == (
        "chunk 3, which starts at row 100: X has NaN at row 1, column 1 ('b'): "
        "impute it or drop the row"
    )


@pytest.mark.parametrize(
    ("validate", "message"),
    [
        (lambda: check_matrix([[1], [np.inf]], ["a row 7"]), r"row 101, column 0 \('a row 7'\)"),
        (lambda: check_vector("y", [1, "in row 7"], 2), "'in row 7' at row 101$"),
        (lambda: check_weights([1, -1], 2), "has -1.0 at row 101$"),
        (lambda: encode_labels("folds", [1, np.nan], 2), "missing label at row 101$"),
    ],
)
def test_offset_error_rows_changes_only_the_row_index(validate, message):
    with pytest.raises(InvalidValueError, match=message), offset_error_rows(100):
        validate()


def test_polynomial_overflow_hint_suggests_lower_degree():
    X = np.array([[1.0], [2.0], [1e60]])
    with pytest.raises(InvalidValueError, match=r"column 1 .*: rescale X, or lower the degree$"):
        fit(X, [1, 2, 3], 1, degree=2)
