"""Each format of a file gives the values of the canonical file, or an error with the cause."""

import csv
import io
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import make_house_columns

from jaxreg._cli.column_analysis import ColumnAnalysis
from jaxreg._cli.labeled_rows import ColumnRoles
from jaxreg._tabular.readers import FileReader
from jaxreg._tabular.value_parsers import parse_number

COLUMNS, PRICES = make_house_columns()
COLUMNS["town"] = ["Böone" if town == "Boone" else town for town in COLUMNS["town"]]
COLUMNS["price"] = PRICES.tolist()
ROLES = ColumnRoles("price")


def format_csv(separator=",", na_value="", quoting=csv.QUOTE_MINIMAL, header=COLUMNS, **formatters):
    """Format `COLUMNS`. `formatters` maps a column name to a function that formats its values."""
    columns = []
    for name, values in COLUMNS.items():
        format_field = formatters.get(name, str)
        columns.append([na_value if value is None else format_field(value) for value in values])
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n", quoting=quoting)
    writer.writerows([header, *zip(*columns, strict=True)])
    return stream.getvalue()


def format_csv_numbers(formatter, separator=","):
    return format_csv(separator, area=formatter, lot=formatter, price=formatter)


def format_csv_dates(date_format):
    return format_csv(sold=lambda date: date.strftime(date_format))


def format_with_decimal_comma(value, thousands_mark="."):
    return f"{value:,}".translate({ord(","): thousands_mark, ord("."): ","})


CANONICAL_CSV = format_csv()


def replace_field(column_name, value, row_index=3, content=CANONICAL_CSV):
    """Return `content` with one field replaced. The default `row_index` is on line 5."""
    header, *rows = csv.reader(io.StringIO(content))
    rows[row_index][header.index(column_name)] = value
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows([header, *rows])
    return stream.getvalue()


@pytest.fixture
def analyze_csv(tmp_path):
    def analyze_content(content, roles=ROLES, **reader_options):
        path = tmp_path / "houses.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ColumnAnalysis.from_file(FileReader(path, **reader_options), roles)

    return analyze_content


def assert_canonical_values(analysis):
    """Compare `analysis` with the values from which the file was written."""
    area, lot, town, garage, sold = analysis.X.values.T
    assert analysis.X.kinds == ("number", "number", "category", "boolean", "date")
    np.testing.assert_equal(area, np.array(COLUMNS["area"], float))
    np.testing.assert_equal(lot, np.array(COLUMNS["lot"], float))
    np.testing.assert_equal(garage, np.array(COLUMNS["garage"], float))
    np.testing.assert_equal(sold, np.array(COLUMNS["sold"], "datetime64[D]").astype(float))
    labels = analysis.X.labels[analysis.X.names[2]]
    assert [labels[int(code)] or None for code in town] == COLUMNS["town"]
    assert analysis.rows.y.tolist() == COLUMNS["price"]


NA_VALUES = ["NA", "n/a", "#N/A", "NaN", "NULL"]
DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y"]
CURRENCY_CSV = format_csv(price="${:,}".format)
EQUIVALENT_FILES = {
    "canonical": CANONICAL_CSV,
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "pipes": format_csv("|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "spaces": CANONICAL_CSV.replace(",", " , "),
    "decimal commas": format_csv_numbers(lambda value: format_with_decimal_comma(value, ""), ";"),
    "quoted decimal commas": format_csv_numbers(lambda value: format_with_decimal_comma(value, "")),
    "thousands commas": format_csv_numbers("{:,}".format),
    "thousands points": format_csv_numbers(format_with_decimal_comma, ";"),
    "thousands spaces": format_csv_numbers(
        lambda value: format_with_decimal_comma(value, "\u202f"), ";"
    ),
    "currency": CURRENCY_CSV,
    "exponents": format_csv_numbers("{:.12E}".format),
    "byte-order mark": "\ufeff" + CANONICAL_CSV,
    "decomposed accents": unicodedata.normalize("NFD", CANONICAL_CSV),
    "crlf": CANONICAL_CSV.replace("\n", "\r\n"),
    "cr": CANONICAL_CSV.replace("\n", "\r"),
    "title": "House sales,,,,,\nExported,today\n\n" + CANONICAL_CSV,
    "sep line": "sep=;\n" + format_csv(";"),
    "empty rows": CANONICAL_CSV.replace("\n", "\n\n,,,,,\n  \n", 3) + ",,,,,\n",
    "trailing separator": CANONICAL_CSV.replace("\n", ",\n"),
    "header case": format_csv(header=[f" {name.upper()} " for name in COLUMNS]),
    "boolean case": format_csv(garage=lambda value: str(value).upper()),
    **{f"missing as {na_value}": format_csv(na_value=na_value) for na_value in NA_VALUES},
    **{f"date as {date_format}": format_csv_dates(date_format) for date_format in DATE_FORMATS},
    "weekdays": format_csv_dates("%A, %B %d, %Y"),
    "ordinals": format_csv_dates("%B %dth, %Y"),
    "compact dates": format_csv_dates("%Y%m%d"),
    "timestamps": format_csv_dates("%Y%m%dT000000"),
    "12-hour times": format_csv_dates("%m/%d/%Y 12:00 AM"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_reader_equivalent_format_gives_canonical_values(name, analyze_csv):
    assert_canonical_values(analyze_csv(EQUIVALENT_FILES[name]))


AMBIGUOUS_COMMA_CSV = format_csv(";", lot=int, price=lambda value: f"{int(value):,}")
TOTAL = PRICES.sum()
MEAN = PRICES.mean()
INVALID_FILES_BY_MESSAGE = {
    "'about 90' at line 5, column 'area', which is not a number": replace_field("area", "about 90"),
    "'#DIV/0!' at line 5, column 'lot'": replace_field("lot", "#DIV/0!"),
    "'inf' at line 5": replace_field("lot", "inf"),
    "'1_000' at line 5": replace_field("area", "1_000"),
    "'2,5' at line 5, column 'lot'": replace_field("lot", "2,5"),
    "'1,35' at line 5, column 'area'": replace_field(
        "area", "1,35", content=format_csv(area="{:,}".format)
    ),
    "'sold' at line 5, column 'price'": replace_field("price", "sold"),
    "m²' at line 2, column 'area'": format_csv(area="{} m²".format),
    "sqft' at line 2, column 'area'": format_csv(area="{}sqft".format),
    r"\)' at line 2, column 'area'": format_csv(area="({})".format),
    "'€5' at line 5, column 'price', which is not in": replace_field(
        "price", "€5", content=CURRENCY_CSV
    ),
    "column 'price', which can be read in two ways: pass --decimal": AMBIGUOUS_COMMA_CSV,
    "column 'sold', which can be read in two ways: pass --dates": format_csv_dates("01/%m/%Y"),
    "'2020-02-30' at line 5, column 'sold', which is not a date": replace_field(
        "sold", "2020-02-30"
    ),
    "four-digit year": format_csv_dates("%m/%d/%y"),
    "not utf-8 text: .* --encoding cp1252": CANONICAL_CSV.encode("cp1252"),
    "--encoding utf-16": CANONICAL_CSV.encode("utf-16"),
    "line 62: the header on line 1 has 6 fields, but this has 1": (
        CANONICAL_CSV + "Source: the county\n"
    ),
    "line 62: the header on line 1 has 6 fields, but this has 7": (
        CANONICAL_CSV + "1,200,1,,True,,5\n"
    ),
    "line 62: check its quotes": CANONICAL_CSV + '1,2,"Ames,True,,5\n',
    r"row of totals \(line 62": CANONICAL_CSV + f",,,,,{TOTAL:.2f}\n",
    r"totals \(line 62,": CANONICAL_CSV + f",,Total,,,{TOTAL:.0f}\n,,Mean,,,{MEAN}\n",
    r"row of totals \(line 62,": CANONICAL_CSV + f",,Total,,,{1.2 * TOTAL:.0f}\n",
    r"totals \(line 2,": CANONICAL_CSV.replace("\n", f"\n,,Total,,,{TOTAL}\n", 1),
    r"averages \(line 62": CANONICAL_CSV + f"1,1,Mean,True,2020-01-01,{MEAN:.0f}\n",
    r"averages \(line 62,": CANONICAL_CSV + f",,,,,{MEAN}\n",
    "no column named 'price'. Near matches: 'SalePrice'": (
        CANONICAL_CSV.replace("price", "SalePrice")
    ),
    "more than one column named 'lot'": CANONICAL_CSV.replace("area", "lot"),
    "no rows with a value of 'price'": CANONICAL_CSV.partition("\n")[0],
    "is empty": "",
}


@pytest.mark.parametrize("message", INVALID_FILES_BY_MESSAGE)
def test_reader_invalid_file_raises_with_cause(message, analyze_csv):
    with pytest.raises(ValueError, match=message):
        analyze_csv(INVALID_FILES_BY_MESSAGE[message])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_reader_explicit_encoding_gives_canonical_values(encoding, analyze_csv):
    assert_canonical_values(analyze_csv(CANONICAL_CSV.encode(encoding), encoding=encoding))


@pytest.mark.parametrize("decimal_mark, divisor", [(".", 1), (",", 1000)])
def test_reader_explicit_decimal_mark_resolves_ambiguity(decimal_mark, divisor, analyze_csv):
    analysis = analyze_csv(AMBIGUOUS_COMMA_CSV, decimal_mark=decimal_mark)
    assert analysis.rows.y[0] == int(PRICES[0]) / divisor


@pytest.mark.parametrize("date_order, expected_days", [("dmy", 31), ("mdy", 1)])
def test_reader_explicit_date_order_resolves_ambiguity(date_order, expected_days, analyze_csv):
    analysis = analyze_csv(format_csv_dates("01/02/1970"), date_order=date_order)
    assert analysis.X.values[0, -1] == expected_days


def test_analysis_categorical_or_dropped_column_accepts_invalid_number(analyze_csv):
    content = replace_field("area", "about 90")
    as_category = analyze_csv(content, ColumnRoles("price", categorical=["area"]))
    assert as_category.X.kinds[0] == "category"
    dropped = analyze_csv(content, ColumnRoles("price", drop=["AREA, lot"]))
    assert dropped.X.names[0] == "town"


@pytest.fixture(scope="module")
def binary_files(tmp_path_factory):
    """A directory with houses.parquet, and houses.xlsx, which has three sheets."""
    directory = tmp_path_factory.mktemp("binary_files")
    frame = pl.DataFrame(COLUMNS)
    frame.write_parquet(directory / "houses.parquet")
    with xlsxwriter.Workbook(directory / "houses.xlsx") as workbook:
        workbook.add_worksheet("Cover").write("A1", "House sales")
        frame.write_excel(workbook, "Sales", position="B3")
        pl.DataFrame({"x": [1.234, 2.0], "price": [1, 2]}).write_excel(workbook, "Small")
    return directory


@pytest.mark.parametrize("name", ["houses.parquet", "houses.xlsx"])
def test_reader_binary_file_gives_canonical_values(name, binary_files):
    assert_canonical_values(ColumnAnalysis.from_file(FileReader(binary_files / name), ROLES))


@pytest.mark.parametrize("name", ["houses.parquet", "houses.xlsx"])
def test_reader_truncated_binary_file_raises(name, binary_files, tmp_path):
    (tmp_path / name).write_bytes((binary_files / name).read_bytes()[:200])
    with pytest.raises(ValueError, match="cannot be read as"):
        FileReader(tmp_path / name).read_table([])


def test_reader_workbook_number_ignores_decimal_mark(binary_files):
    reader = FileReader(binary_files / "houses.xlsx", sheet_name="Small", decimal_mark=",")
    assert ColumnAnalysis.from_file(reader, ROLES).X.values[:, 0].tolist() == [1.234, 2]


def test_analysis_unlabeled_rows_and_ids_are_reported(analyze_csv):
    frame = pl.DataFrame(COLUMNS).with_row_index("row")
    frame = frame.with_columns(
        address=pl.format("{} Elm Street North", "row"), zip=pl.col("row") % 3
    )
    analysis = analyze_csv(replace_field("price", "NA", content=frame.write_csv()))
    assert len(analysis.rows.y) == 59
    assert "1 row has no price" in analysis.notes[0]
    assert "line 5" in analysis.notes[0]
    assert analysis.likely_ids == ["row", "address"]
    assert "address" not in analysis.X.names
    assert analysis.X.kinds[-1] == "category"


def test_parse_number_random_values_round_trip_with_both_decimal_marks():
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-3, 12, 300)
    for value in values.tolist():
        assert parse_number(f"{value:,}", ".") == value
        assert parse_number(format_with_decimal_comma(value), ",") == value


@pytest.mark.parametrize(
    "template", ["'{}", "kr {}", "Rs. {}", "CHF{}", "{}kr", "{} square metres", "{}m²", "{}sqft"]
)
def test_type_inference_few_numbers_with_units_raise(template, analyze_csv):
    with pytest.raises(ValueError, match="line 2, column 'area', which is not a number"):
        analyze_csv(format_csv(area=lambda value: template.format(150 + value % 3)))


@pytest.mark.parametrize(
    "template", ["{}Fam", "{}Story", "{}fmCon", "FR{}", "Zone {}", "Lot 202{}"]
)
def test_type_inference_codes_with_digits_are_categories(template, analyze_csv):
    analysis = analyze_csv(format_csv(area=lambda value: template.format(value % 3)))
    assert analysis.X.kinds[0] == "category"


@pytest.mark.parametrize("date_format", ["%Y-%m", "%m/%Y", "%b %Y", "%B %Y"])
def test_reader_date_without_day_is_first_of_month(date_format, analyze_csv):
    expected = np.array(COLUMNS["sold"], "datetime64[M]").astype("datetime64[D]").astype(float)
    np.testing.assert_equal(analyze_csv(format_csv_dates(date_format)).X.values[:, -1], expected)


@pytest.mark.parametrize("floors_mark, other_mark", [(",", "."), (".", ",")])
def test_reader_one_decimal_column_does_not_imply_thousands_mark(
    floors_mark, other_mark, analyze_csv
):
    def read_latitudes(latitude_mark):
        lines = [f"1{floors_mark}{i};47{latitude_mark}38{i};{100 + i}\n" for i in range(9)]
        return analyze_csv("floors;lat;price\n" + "".join(lines)).X.values[:, 1]

    assert read_latitudes(floors_mark)[6] == 47.386
    with pytest.raises(ValueError, match="column 'lat', which can be read in two ways"):
        read_latitudes(other_mark)


def test_total_rows_category_named_average_is_kept(analyze_csv):
    assert len(analyze_csv(replace_field("town", "Average", row_index=59)).rows.y) == 60
    ratings = "state,price\n" + "Good,4\nPoor,2\nAverage,3\n,3\n" * 9
    assert len(analyze_csv(ratings).rows.y) == 36


def test_total_rows_grand_total_after_subtotals_raises(analyze_csv):
    towns = "".join(f"{town},10\n" * 9 + f"{town} Total,90\n" for town in "ABC")
    with pytest.raises(ValueError, match=r"totals \(line 32"):
        analyze_csv(f"town,price\n{towns}Grand Total,270\n")
