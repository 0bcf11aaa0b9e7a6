"""Every strategy and warm start returns the results that release 0.1.0 returned."""

import numpy as np
import pytest
from golden_cases import CASES, GOLDEN_FILE, extract_arrays

# These span orders of magnitude and are positive, so each element is compared to its own size.
RELATIVE_ATTRIBUTES = {"lambdas", "lam", "model.lam", "best_lambda", "lambda_1se", "scores", "mean"}


@pytest.fixture(scope="module")
def golden_results():
    """The recorded arrays, as ``{case: {attribute: array}}``."""
    results = {}
    with np.load(GOLDEN_FILE) as archive:
        for key, array in archive.items():
            case_name, attribute = key.split("/")
            results.setdefault(case_name, {})[attribute] = array
    return results


def test_golden_file_as_recorded_has_every_case(golden_results):
    assert golden_results.keys() == CASES.keys()


@pytest.mark.parametrize("case_name", CASES)
def test_result_of_seeded_case_matches_release(case_name, golden_results):
    case, expected_arrays = CASES[case_name], golden_results[case_name]
    actual_arrays = extract_arrays(case.compute_result())
    assert actual_arrays.keys() == expected_arrays.keys()
    for name, expected in expected_arrays.items():
        actual = actual_arrays[name]
        assert actual.shape == expected.shape, name
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(actual, expected, err_msg=name)
        elif name in RELATIVE_ATTRIBUTES:
            np.testing.assert_allclose(actual, expected, rtol=case.tolerance, err_msg=name)
        else:
            atol = case.tolerance * np.abs(expected).max()
            np.testing.assert_allclose(actual, expected, rtol=0, atol=atol, err_msg=name)
