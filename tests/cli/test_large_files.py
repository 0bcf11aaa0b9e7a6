"""A Parquet file that is read in batches gives the same results as one that is read at once."""

import datetime
import json
import re

import numpy as np
import polars as pl
import pytest
from cli_helpers import disable_charts, read_report, run_command
from stream_helpers import FOLDS, N, assert_close, make_frame

import jaxreg
from jaxreg._cli import fit_streaming
from jaxreg._tabular import parquet, readers

RNG = np.random.default_rng(2)
DATES = [datetime.date(2020, 1, 1) + datetime.timedelta(row // 60) for row in range(N)]
IS_BETWEEN_SAMPLE_SEGMENTS = pl.int_range(N).is_between(1610, 1640)
HOUSES = pl.from_pandas(make_frame()).with_columns(
    price=pl.when(pl.int_range(N) % 401 != 400).then("price"),
    sold=pl.Series([f"{date:%d/%m/%Y}" for date in DATES]),  # ambiguous within most batches
    listed=pl.Series(DATES).shuffle(0),
    pool=pl.when(IS_BETWEEN_SAMPLE_SEGMENTS).then(pl.lit("yes")),
    id=pl.int_range(N),
    street=pl.Series(RNG.integers(0, 200, N)),
    weight=pl.Series(RNG.integers(0, 4, N) / 2),
    empty=pl.lit(None, pl.Float64),
)
INPUT_FILE_NAME = "[houses].parquet"  # a glob pattern, which must be taken literally


def enable_batches(monkeypatch):
    """Make every Parquet file be read in batches of about 200 rows, and never at once."""
    monkeypatch.setattr(readers, "MAX_IN_MEMORY_ROWS", 100)
    monkeypatch.setattr(parquet, "BATCH_ELEMENTS", 1600)
    monkeypatch.setattr(readers.FileReader, "read_table", None)


def run_fit(output_directory, *arguments, houses=HOUSES, exit_code=0):
    """Write `houses` beside `output_directory`, and fit with ``--json``."""
    output_directory.mkdir(exist_ok=True)
    path = output_directory.parent / INPUT_FILE_NAME
    houses.write_parquet(path, row_group_size=700)
    options = ["--target", "price", "--out", output_directory, "--folds", FOLDS, "--json"]
    return run_command("fit", path, *options, *arguments, exit_code=exit_code)


def fit_record(output_directory, *arguments, houses=HOUSES):
    return json.loads(run_fit(output_directory, *arguments, houses=houses).stdout)


def assert_json_close(actual, expected):
    """Compare JSON values recursively, except for the key "gap", which is rounding error."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected.keys() - {"gap"}:
            assert_json_close(actual[key], expected[key])
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_json_close(actual_item, expected_item)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-8)
    else:
        assert actual == expected


def remove_unidentified_coefficients(record):
    """Remove what depends on how the fit divides one effect between the indicators of "pool"."""
    coefficients = [row for row in record["coefficients"] if "pool" not in row["feature"]]
    coefficients.sort(key=lambda row: row["feature"])
    return record | {"coefficients": coefficients, "intercept": None}


def read_residual_chart(output_directory):
    """Return the chart without the id of its clip path, which is a hash of unrounded floats."""
    chart = re.search(r"Residuals</h2>.*?</svg>", read_report(output_directory), re.DOTALL)[0]
    return re.sub(r"\bp[0-9a-f]{10}\b", "", chart)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--drop", "street,weight"],
        ["--groups", "street", "--weights", "weight", "--log-target", "--seed", 3, "--rule", "1se"],
        ["--drop", "street,weight", "--test", 0],
    ],
    ids=["default", "groups", "no test rows"],
)
def test_fit_in_batches_gives_same_record_model_and_report(arguments, tmp_path, monkeypatch):
    in_memory_directory = tmp_path / "in_memory"
    batched_directory = tmp_path / "batched"
    expected = fit_record(in_memory_directory, *arguments)
    enable_batches(monkeypatch)
    actual = fit_record(batched_directory, *arguments)
    assert_json_close(
        remove_unidentified_coefficients(actual), remove_unidentified_coefficients(expected)
    )
    assert expected["likely_ids"] == ["id"]
    assert expected["rows"]["no_target"] == 7

    houses = HOUSES.with_columns(sold=pl.Series(DATES))
    assert_close(
        jaxreg.load(batched_directory / "model.json").predict(houses),
        jaxreg.load(in_memory_directory / "model.json").predict(houses),
    )
    assert read_residual_chart(batched_directory) == read_residual_chart(in_memory_directory)


def test_fit_in_batches_supports_all_column_types(tmp_path, monkeypatch):
    disable_charts(monkeypatch)
    houses = HOUSES.select("area", "price").with_columns(
        (HOUSES["listed"] - DATES[0]).alias("age"),
        HOUSES["town"].cast(pl.Categorical),
        HOUSES["weight"].cast(pl.Decimal(4, 2)).alias("^weight$"),
        (HOUSES["street"] > 90).alias("*"),
        tags=pl.concat_list("area"),
    )
    expected = fit_record(tmp_path / "in_memory", "--drop", "tags", houses=houses)
    enable_batches(monkeypatch)
    assert_json_close(fit_record(tmp_path / "batched", "--drop", "tags", houses=houses), expected)
    result = run_fit(tmp_path / "out", houses=houses, exit_code=1)
    assert "'tags' holds values of type List" in result.output


def test_sample_rare_numbers_among_dashes_are_numeric(tmp_path, monkeypatch):
    rare_numbers = pl.when(IS_BETWEEN_SAMPLE_SEGMENTS).then(pl.col("area").cast(pl.String))
    path = tmp_path / "lots.parquet"
    HOUSES.select("price", lot=rare_numbers.fill_null("-")).write_parquet(path)
    enable_batches(monkeypatch)
    assert readers.FileReader(path).read_sample().get_column("lot").infer_type() == "number"


def test_fit_in_batches_changed_test_row_does_not_affect_model(tmp_path, monkeypatch):
    disable_charts(monkeypatch)
    enable_batches(monkeypatch)
    houses = HOUSES.drop("street", "weight").drop_nulls("price")
    run_fit(tmp_path / "original", houses=houses)
    test_index = int(np.random.default_rng(0).permutation(len(houses))[0])
    houses[test_index, "area"] = 1e9
    houses[test_index, "town"] = "Nevada"
    houses[test_index, "price"] = 1e4
    run_fit(tmp_path / "changed", houses=houses)
    original_model = (tmp_path / "original" / "model.json").read_text()
    assert (tmp_path / "changed" / "model.json").read_text() == original_model


def test_predict_in_batches_gives_same_output(tmp_path, monkeypatch):
    disable_charts(monkeypatch)
    run_fit(tmp_path / "model", "--drop", "street,weight")
    command = ["predict", tmp_path / "model", tmp_path / INPUT_FILE_NAME, "--keep", "id"]
    in_memory = run_command(*command)
    enable_batches(monkeypatch)
    batched = run_command(*command, "--out", tmp_path / "out.csv")
    actual = pl.read_csv(tmp_path / "out.csv")
    expected = pl.read_csv(in_memory.stdout.encode())
    assert_close(actual["prediction"].to_numpy(), expected["prediction"].to_numpy(), 1e-13)
    assert actual.drop("prediction").equals(expected.drop("prediction"))
    assert batched.stderr == in_memory.stderr != ""


def replace_value(column_name, row_index, value):
    houses = HOUSES.clone()
    houses[row_index, column_name] = value
    return houses


INVALID_INPUTS_BY_MESSAGE = {
    "'soon' at row 1651, column 'sold'": (replace_value("sold", 1650, "soon"), []),
    "1e+200 at row 1651, column 'area'": (replace_value("area", 1650, 1e200), ["--test", 0]),
    "column 'weight'": (HOUSES.with_columns(weight=pl.lit(1e200)), ["--weights", "weight"]),
    "y has only values below": (HOUSES.with_columns(pl.col("price") * 1e-170), []),
    "--loss huber needs all the rows": (HOUSES, ["--loss", "huber"]),
}


@pytest.mark.parametrize("message", INVALID_INPUTS_BY_MESSAGE)
def test_fit_in_batches_invalid_input_reports_cause(message, tmp_path, monkeypatch):
    enable_batches(monkeypatch)
    monkeypatch.setattr(fit_streaming, "get_memory_limit", lambda: 1000)
    houses, arguments = INVALID_INPUTS_BY_MESSAGE[message]
    assert message in run_fit(tmp_path / "out", *arguments, houses=houses, exit_code=1).output
    assert not list((tmp_path / "out").iterdir())
