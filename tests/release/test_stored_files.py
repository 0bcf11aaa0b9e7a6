"""The models and pickles that release 0.1.0 wrote still load, with the same contents."""

import json
import pickle
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from stored_attributes import (
    EXPECTED_FILE,
    NEW_INPUTS,
    STORED_DIRECTORY,
    convert_to_json,
    describe_result,
)

import jaxreg
from jaxreg._cli.migrate import migrate_pickle

RECORDS = json.loads(EXPECTED_FILE.read_text())
MODEL_FILE_NAMES = [name for name in RECORDS if name.endswith(".json")]
PICKLE_FILE_NAMES = [name for name in RECORDS if name.endswith(".pickle")]


@cache  # each new `CurveFit` object compiles its function again
def load_released_pickle(file_name):
    """Return the object in a stored pickle. A scikit-learn estimator needs no migration."""
    stored_path = STORED_DIRECTORY / file_name
    if file_name.startswith("sklearn"):
        return pickle.loads(stored_path.read_bytes())
    with tempfile.TemporaryDirectory() as output_directory:
        migrated_path = Path(output_directory, file_name)
        migrate_pickle(stored_path, migrated_path)
        return pickle.loads(migrated_path.read_bytes())


def assert_matches(actual, expected, location):
    """Compare JSON values recursively. ``actual`` may have keys that were added since."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), location
        for key, element in expected.items():
            assert_matches(actual[key], element, f"{location}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), location
        assert len(actual) == len(expected), location
        for index, element in enumerate(expected):
            assert_matches(actual[index], element, f"{location}[{index}]")
    elif isinstance(expected, float):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, err_msg=location)
    else:
        assert actual == expected, location


def assert_matches_record(result, file_name):
    record = RECORDS[file_name]
    actual = convert_to_json(describe_result(result, NEW_INPUTS.get(record["input"])))
    assert_matches(actual, record["attributes"], file_name)


def test_stored_directory_as_recorded_has_record_for_every_file():
    file_names = {file.name for file in STORED_DIRECTORY.iterdir()}
    assert file_names == {EXPECTED_FILE.name, *MODEL_FILE_NAMES, *PICKLE_FILE_NAMES}


@pytest.mark.parametrize("file_name", MODEL_FILE_NAMES)
def test_load_version_1_file_returns_recorded_model(file_name):
    assert_matches_record(jaxreg.load(STORED_DIRECTORY / file_name), file_name)


@pytest.mark.parametrize("file_name", MODEL_FILE_NAMES)
def test_save_loaded_version_1_model_writes_identical_text(file_name, tmp_path):
    jaxreg.load(STORED_DIRECTORY / file_name).save(tmp_path / file_name)
    assert (tmp_path / file_name).read_text() == (STORED_DIRECTORY / file_name).read_text()


@pytest.mark.parametrize("file_name", PICKLE_FILE_NAMES)
def test_pickle_from_release_has_recorded_attributes(file_name):
    assert_matches_record(load_released_pickle(file_name), file_name)


@pytest.mark.parametrize("file_name", PICKLE_FILE_NAMES)
def test_pickle_from_release_prints_and_plots(file_name):
    """These methods read the training data in the pickle, which no attribute exposes."""
    result = load_released_pickle(file_name)
    assert repr(result)
    if isinstance(result, jaxreg.nonlinear.CurveFit):
        assert all(name in result.summary() for name in result.names)
    if isinstance(result, jaxreg.nonlinear.SymbolicFit):
        assert result.plot("fit").has_data()
    if hasattr(result, "plot"):
        assert result.plot().has_data()
