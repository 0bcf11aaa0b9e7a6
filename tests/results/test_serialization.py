"""Saving and loading models, and writing output files."""

import json
import os
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_house_columns

from jaxreg import fit, load
from jaxreg._cli.output import format_escaped_csv
from jaxreg._utils.atomic_write import write_atomically

COLUMNS, Y = make_house_columns()
FRAME = pd.DataFrame(COLUMNS)
ARRAY = FRAME[["area", "garage"]].to_numpy(float)
VERSION_1_FILE = Path(__file__).parent / "model_version_1.json"
VERSION_1_TEXT = VERSION_1_FILE.read_text()
INVALID_TEXT_BY_MESSAGE = {
    "version 2 of the format.*upgrade": VERSION_1_TEXT.replace('"version": 1', '"version": 2'),
    "damaged.*not JSON": VERSION_1_TEXT[: len(VERSION_1_TEXT) // 2],
    "damaged.*checksum": VERSION_1_TEXT.replace('"intercept": 1', '"intercept": 2'),
    "damaged: its version is None": VERSION_1_TEXT.replace('"version"', '"v"'),
    "not a jaxreg model": "[1]",
}


@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (FRAME.assign(nothing=np.nan), Y, {}),
        (FRAME[["area", "lot"]], Y, {"degree": 2}),
        (ARRAY, Y, {}),
        (ARRAY, np.column_stack([Y, -Y / 3]), {"degree": 2}),
    ],
)
def test_load_after_save_returns_identical_model(X, y, options, tmp_path):
    file = tmp_path / "model.json"
    model = fit(X, y, 300, **options)
    model = replace(model, blend=model.lam / 900)
    model.save(file)
    loaded = load(str(file))
    assert loaded.predict(X).tobytes() == model.predict(X).tobytes()
    assert str(loaded) == str(model)
    for name in {field.name for field in fields(model)} - {"features"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
        assert type(getattr(loaded, name)) is type(getattr(model, name))
    json.loads(file.read_text(), parse_constant=pytest.fail)  # standard JSON has no NaN


def test_load_version_1_file_predicts_from_its_coefficients():
    body = json.loads(VERSION_1_TEXT)["model"]
    rows = pd.DataFrame({"town": ["Boone"], "lot": [None], "area": [1000]})
    coef = dict(zip(body["names"], body["coef"], strict=True))
    log_price = body["intercept"] + 1000 * coef["area"] + coef["town=Boone"] + coef["lot=(blank)"]
    log_price += coef["lot"] * FRAME.lot.mean()
    np.testing.assert_allclose(load(VERSION_1_FILE).predict(rows), np.exp(log_price), rtol=1e-12)


def test_save_after_loading_version_1_file_writes_identical_text(tmp_path):
    load(VERSION_1_FILE).save(tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text() == VERSION_1_TEXT


@pytest.mark.parametrize("message", INVALID_TEXT_BY_MESSAGE)
def test_load_newer_or_damaged_file_raises(message, tmp_path):
    file = tmp_path / "model.json"
    file.write_text(INVALID_TEXT_BY_MESSAGE[message])
    with pytest.raises(ValueError, match=message):
        load(file)


def test_write_atomically_on_full_disk_keeps_every_existing_file(tmp_path, monkeypatch):
    files = [tmp_path / "a", tmp_path / "b"]
    write_atomically(dict.fromkeys(files, "old"))
    synced_descriptors = []

    def fail_second_sync(descriptor):
        synced_descriptors.append(descriptor)
        if len(synced_descriptors) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_second_sync)
    with pytest.raises(OSError, match="No space"):
        write_atomically(dict.fromkeys(files, "new"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old", "old"]


def test_format_escaped_csv_escapes_formulas_but_not_numbers():
    row = ["=1+1", "@a", "-b", "\t=c", "-1.5", -0.1, 'x,"y"']
    assert format_escaped_csv([row]) == '\'=1+1,\'@a,\'-b,\\t=c,-1.5,-0.1,"x,""y"""\n'
