"""``jaxreg fit``, ``predict`` and ``compare``, from an input file to their outputs."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_helpers import ParsedHTML, disable_charts, read_report, run_command
from helpers import make_house_columns
from sklearn import metrics

import jaxreg
from jaxreg import losses, penalties
from jaxreg._cli.options import Objective
from jaxreg._data.training_data import TrainingData

COLUMNS, Y = make_house_columns()
FRAME = pd.DataFrame(COLUMNS)
PERMUTATION = np.random.default_rng(0).permutation(len(Y))
TEST_INDICES = np.sort(PERMUTATION[:12])
TRAIN_INDICES = np.sort(PERMUTATION[12:])


def run_fit(directory, *arguments, frame=FRAME, exit_code=0):
    """Write `frame` and `Y` to houses.csv in `directory`, and fit with the outputs beside it."""
    path = directory / "houses.csv"
    frame.assign(price=Y).to_csv(path, index=False)
    return run_command(
        "fit", path, "--target", "price", "--out", directory, *arguments, exit_code=exit_code
    )


@pytest.fixture(scope="module")
def fit_directory(tmp_path_factory):
    """The input and outputs of a fit with the default options. record.json has what it printed."""
    directory = tmp_path_factory.mktemp("fit")
    (directory / "record.json").write_text(run_fit(directory, "--json").stdout)
    return directory


def test_fit_default_options_match_cross_validate(fit_directory):
    record = json.loads((fit_directory / "record.json").read_text())
    expected_model = jaxreg.cross_validate(FRAME.iloc[TRAIN_INDICES], Y[TRAIN_INDICES]).model
    X_test = FRAME.iloc[TEST_INDICES]
    y_test = Y[TEST_INDICES]
    y_pred = jaxreg.load(fit_directory / "model.json").predict(X_test)
    np.testing.assert_allclose(y_pred, expected_model.predict(X_test))

    assert record["certified"]
    assert list(record["test"]) == ["mse", "rmse", "rse", "r2", "mae"]
    assert record["test"]["r2"] == pytest.approx(metrics.r2_score(y_test, y_pred))
    baseline_mae = np.abs(y_test - Y[TRAIN_INDICES].mean()).mean()
    assert record["baseline"]["mae"] == pytest.approx(baseline_mae)
    worst_index = TEST_INDICES[np.abs(y_pred - y_test).argmax()]
    assert record["worst_rows"][0]["line"] == worst_index + 2

    table = pd.read_csv(fit_directory / "coefficients.csv", index_col="feature")
    assert table.coefficient["area"] == pytest.approx(120, rel=0.05)
    assert table.coefficient["(intercept)"] == pytest.approx(expected_model.intercept)
    assert table.rows["town=Boone"] == (FRAME.town[TRAIN_INDICES] == "Boone").sum()


def test_fit_repeated_writes_identical_report(fit_directory, tmp_path):
    run_fit(tmp_path)
    assert read_report(tmp_path) == read_report(fit_directory)


def test_fit_changed_test_row_does_not_affect_model(fit_directory, tmp_path, monkeypatch):
    disable_charts(monkeypatch)
    frame = FRAME.copy()
    frame.loc[TEST_INDICES[0], ["lot", "town", "area"]] = 1e9, "Perry", np.nan
    run_fit(tmp_path, frame=frame)
    assert (tmp_path / "model.json").read_text() == (fit_directory / "model.json").read_text()


def test_fit_log_target_weights_groups_and_rule_match_cross_validate(tmp_path):
    weights = 1.0 + np.arange(len(Y)) % 3
    groups = np.arange(len(Y)) // 2
    arguments = ["--log-target", "--weights", "w", "--groups", "g", "--rule", "1se", "--seed", 3]
    result = run_fit(tmp_path, *arguments, "--json", frame=FRAME.assign(w=weights, g=groups))
    record = json.loads(result.stdout)

    train, test = jaxreg.train_test_split(np.arange(len(Y)), groups=groups, seed=3)
    cv = jaxreg.cross_validate(
        FRAME.iloc[train],
        np.log(Y[train]),
        groups=groups[train],
        weights=weights[train],
        rule="1se",
        seed=3,
    )
    log_predictions = cv.model.predict(FRAME)
    predictions = np.exp(log_predictions)
    np.testing.assert_allclose(jaxreg.load(tmp_path / "model.json").predict(FRAME), predictions)
    for key, errors in [("test", predictions - Y), ("test_log", log_predictions - np.log(Y))]:
        expected_mse = np.average(errors[test] ** 2, weights=weights[test])
        assert record[key]["mse"] == pytest.approx(expected_mse)
    assert "transformed back by exp" in read_report(tmp_path)


def test_fit_no_penalty_and_no_test_rows_matches_ols(tmp_path):
    assert "not tested" in run_fit(tmp_path, "--penalty", "none", "--test", 0).stdout
    predictions = jaxreg.load(tmp_path / "model.json").predict(FRAME)
    np.testing.assert_allclose(predictions, jaxreg.ols(FRAME, Y).fitted)


@pytest.mark.filterwarnings("error::UserWarning")
def test_fit_markup_in_names_and_values_is_escaped(tmp_path):
    names = {"area": "<script>x</script>", "town": "=A1", "lot": r"_$\bad{$ 面积"}
    frame = FRAME.rename(columns=names).replace("Boone", "\x1b[31m<img src=x>")
    printed = run_fit(tmp_path, frame=frame).stdout
    assert "\x1b" not in printed
    assert r"=A1=\x1b[31m" in printed
    assert "mean only" in printed
    assert "'=A1=" in (tmp_path / "coefficients.csv").read_text(encoding="utf-8")

    report = read_report(tmp_path)
    page = ParsedHTML(report)
    assert page.tags.count("svg") == 3
    assert not {"script", "img", "link"} & set(page.tags)
    assert not page.get_attribute_values("src", "href")
    assert all(link.startswith("#") for link in page.get_attribute_values("xlink:href"))
    element_ids = page.get_attribute_values("id")
    assert len(set(element_ids)) == len(element_ids)
    path_chart = ParsedHTML(report[report.index("<svg") : report.index("</svg>")])
    assert {names["area"], names["lot"]} <= set(path_chart.texts)


INVALID_ARGUMENTS_BY_MESSAGE = {
    "no column named 'aera'. Near matches: 'area'": ["--drop", "aera"],
    "unknown penalty 'l1'": ["--penalty", "l1"],
    "unknown loss 'l2'": ["--loss", "l2"],
    "--quantile and --loss quantile": ["--loss", "quantile"],
    "--test must be a fraction": ["--test", 20],
    "a missing value at line 6, column 'lot': a weight": ["--weights", "lot"],
    "line 6, column 'town': each row needs a group": ["--groups", "town"],
    "cannot be both": ["--weights", "price"],
    "not a known encoding": ["--encoding", "klingon"],
    "only 48 rows": ["--folds", 50],
}


@pytest.mark.parametrize("message", INVALID_ARGUMENTS_BY_MESSAGE)
def test_fit_invalid_argument_reports_cause_and_keeps_old_model(message, tmp_path):
    (tmp_path / "model.json").write_text("old")
    result = run_fit(tmp_path, *INVALID_ARGUMENTS_BY_MESSAGE[message], exit_code=1)
    assert message in result.stderr
    assert (tmp_path / "model.json").read_text() == "old"


@pytest.mark.parametrize(
    "file_name, arguments, expected_rmse, expected_log_rmse",
    [
        (
            "ames.csv",
            ["--target", "SalePrice", "--drop", "Order,PID", "--categorical", "MS SubClass"],
            26_696,
            0.1151,
        ),
        ("kc_house.csv", ["--target", "price", "--drop", "id"], 162_486, 0.1848),
    ],
)
def test_fit_real_file_reaches_sklearn_error(
    file_name, arguments, expected_rmse, expected_log_rmse, data_directory, tmp_path
):
    command = ["fit", Path(data_directory) / file_name, "--out", tmp_path, "--folds", 5, "--json"]
    record = json.loads(run_command(*command, *arguments).stdout)
    assert record["test"]["rmse"] == pytest.approx(expected_rmse, rel=0.03)
    log_record = json.loads(run_command(*command, *arguments, "--log-target").stdout)
    assert log_record["test_log"]["rmse"] == pytest.approx(expected_log_rmse, rel=0.03)


def test_objective_names_resolve_to_penalties_and_losses():
    encoder = TrainingData.from_arrays(FRAME, Y, None, None).encoder

    def make_penalty(name, **options):
        return Objective(name, **options).to_options(encoder)["penalty"]

    assert make_penalty("elastic-net", l1_ratio=0.2).l1_ratio == 0.2
    assert isinstance(make_penalty("mcp"), penalties.MCP)
    assert isinstance(make_penalty("scad"), penalties.SCAD)
    _, group_sizes = np.unique(make_penalty("group-lasso").groups, return_counts=True)
    assert group_sizes.tolist() == [1, 2, 4, 1, 1]
    quantile_metric = Objective(loss="quantile", quantile=0.9).select_metric()
    assert quantile_metric([1.0], [0.0]) == pytest.approx(0.9)
    assert Objective(loss="huber").to_options(encoder)["loss"] is losses.LOSSES_BY_NAME["huber"]


NEW_ROWS_CSV = """SOLD;Town;ref;garage;lot;area
31.01.2021;Ames;a;yes;2.000,5;1.500
31.01.2021;Perry;=b;no;2.000,5;1.500
31.01.2021;Ames;c;no;;1.500
31.01.2021;Ames;d;no;2.000,5;15.000
31.01.2021;;e;no;2.000,5;1.500
"""


@pytest.fixture
def new_rows_path(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text(NEW_ROWS_CSV)
    return path


def test_predict_new_rows_match_model_and_are_flagged(fit_directory, new_rows_path):
    model_path = fit_directory / "model.json"
    result = run_command("predict", model_path, new_rows_path, "--keep", "ref")
    output = pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)
    rows = pd.read_csv(new_rows_path, sep=";", decimal=",", thousands=".", dtype={"SOLD": str})
    rows = rows.assign(garage=rows.garage == "yes", SOLD=pd.Timestamp("2021-01-31"))
    np.testing.assert_allclose(output.prediction, jaxreg.load(model_path).predict(rows), rtol=1e-14)
    flag_types = [flag.partition(":")[0] for flag in output["flags"]]
    assert flag_types == ["", "unseen category", "filled in", "far outside the training range", ""]
    assert output.ref[1] == "'=b"
    assert "3 of 5 rows have flags" in result.stderr


def test_predict_output_file_replaces_standard_output(fit_directory, new_rows_path, tmp_path):
    command = ["predict", fit_directory, new_rows_path, "--keep", "ref"]
    assert not run_command(*command, "--out", tmp_path / "out.csv").stdout
    assert (tmp_path / "out.csv").read_text() == run_command(*command).stdout


def test_predict_output_path_equal_to_input_fails(fit_directory, new_rows_path):
    result = run_command(
        "predict", fit_directory, new_rows_path, "--out", new_rows_path, exit_code=1
    )
    assert "would overwrite the input" in result.stderr


def test_predict_unnamed_model_requires_header(tmp_path):
    X = np.random.default_rng(0).normal(size=(len(Y), 9))
    jaxreg.fit(X, Y, 1).save(tmp_path / "model.json")
    path = tmp_path / "new.csv"
    pd.DataFrame(X).to_csv(path, index=False)
    output = run_command("predict", tmp_path, path).stdout
    assert len(pd.read_csv(io.StringIO(output))) == len(Y)
    np.savetxt(path, X, delimiter=",")
    result = run_command("predict", tmp_path, path, exit_code=1)
    assert "no header, as line 1 holds numbers" in result.stderr


@pytest.mark.parametrize("command", ["--help", "predict"])
def test_help_and_predict_do_not_import_heavy_packages(command, fit_directory):
    arguments = [sys.executable, "-X", "importtime", "-m", "jaxreg", command]
    if command == "predict":
        arguments += [fit_directory, fit_directory / "houses.csv"]
    result = subprocess.run(arguments, check=True, capture_output=True, text=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "jaxreg._cli.app" in modules
    assert not {"jax", "sklearn", "matplotlib", "pandas"} & modules


def test_compare_prints_table_and_writes_plot(fit_directory, tmp_path):
    plot_path = tmp_path / "comparison.png"
    arguments = ["--target", "price", "--optimizers", "ista,fista", "--steps", 200]
    result = run_command("compare", fit_directory / "houses.csv", *arguments, "--plot", plot_path)
    assert "converged optimum" in result.stdout
    assert result.stdout.count("ista ") == 2
    assert plot_path.read_bytes().startswith(b"\x89PNG")


def test_compare_nonsmooth_loss_defaults_to_primal_dual(fit_directory):
    arguments = ["--target", "price", "--loss", "mae", "--lam", 0.05, "--steps", 20]
    assert "primal_dual" in run_command("compare", fit_directory / "houses.csv", *arguments).stdout
