"""Parse a single string as a number, date, boolean or category label.

Each `parse_*` function returns ``None`` for a string that is not of its type.

>>> parse_number("$1,234.5", "."), parse_number("1.234,5 €", ","), parse_number("1,23", ".")
(1234.5, 1234.5, None)
>>> parse_date("03/01/1970", "dmy"), parse_date("Jan 3, 1970 12:00", "dmy")
(2.0, 2.5)
"""

import re
import unicodedata
from datetime import UTC, datetime

SECONDS_PER_DAY = 86_400
DECIMAL_MARKS = (".", ",")
THOUSANDS_MARK_BY_DECIMAL_MARK = {".": ",", ",": "."}
DATE_ORDERS = ("dmy", "mdy")

# Lowercase strings that denote a missing value in a column of any type.
NA_VALUES = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null"])
# The additional strings are valid labels in a categorical column: a house's veneer can be "None".
NON_CATEGORICAL_NA_VALUES = NA_VALUES | {"none", "missing", "n.a.", "-", "--", "–", "—", "?", "."}

# Only these imply that a column is boolean. The extended set applies once the type is known.
BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
_EXTENDED_BOOLEAN_VALUES = BOOLEAN_VALUES | {"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}

CURRENCY_SIGN_PATTERN = re.compile(r"[$€£¥₹]")
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{thousands_mark} '’])\d{{3}}(\3\d{{3}})*)"
        rf"([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][-+]?\d+)?"
    )
    for decimal_mark, thousands_mark in THOUSANDS_MARK_BY_DECIMAL_MARK.items()
}
_DIGITS_REGEX = r"[-+(<>~≈]?\s*\d[\d.,'’ ]*"
_ANNOTATED_NUMBER_PATTERN = re.compile(
    rf"([A-Z]{{3}} |[A-Z]{{1,2}}(?=\W))?{_DIGITS_REGEX}([-+)%*]|(?<= )\D{{1,12}}\d?)?"
)
# Only known currencies and units match, or codes such as 1Fam, Gar2 and "Zone 4" would match too.
_CURRENCY_REGEX = (
    r"(?i:kr|rs|rp|rm|fr\.|zł|kč|chf|usd|eur|gbp|jpy|cny|inr|aud|cad|nzd|sek|nok|dkk|pln|brl)"
)
_UNIT_REGEX = (
    r"(?i:(square|cubic|sq\.?) ?)?"
    r"([kcm]?m|(?i:(kilo|centi)?met(er|re)s?|f(ee|oo)?t|yards?|miles?|acres?|ha|qm|kg|lbs?))[²³23]?"
)
_KNOWN_UNIT_PATTERN = re.compile(
    rf"('|{_CURRENCY_REGEX}\.? ?){_DIGITS_REGEX}"
    rf"|{_DIGITS_REGEX}({_UNIT_REGEX}|{_CURRENCY_REGEX})\.?"
)
_ANY_SUFFIX_PATTERN = re.compile(rf"{_DIGITS_REGEX}\D{{1,12}}\d?")
_INTEGER_PATTERN = re.compile(r"(?P<sign>-?)0*(?P<digits>\d+)(\.0*)?")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_BY_NAME = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, 9)
}
_MONTH_NAME_REGEX = rf"({'|'.join(_MONTH_BY_NAME)})\b"
_WEEKDAY_PATTERN = re.compile(
    r"^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\.?,? ", re.IGNORECASE
)
_ORDINAL_SUFFIX_PATTERN = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", re.IGNORECASE)
_TIME_REGEX = r"([ T,]+(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d))? ?(?P<meridiem>[ap]m)?)?"
_DATE_PATTERNS = [
    re.compile(date_regex + _TIME_REGEX, re.IGNORECASE)
    for date_regex in [
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)",
        r"(?P<leading>\d\d?)[-/](?P<middle>\d\d?)[-/](?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)\.?[- ](?P<month>[^\W\d]{3,9})\.?[- ,]+(?P<year>\d{4}|\d\d)",
        r"(?P<month>[^\W\d]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
        r"(?P<year>(19|20)\d\d)[-/](?P<month>0[1-9]|1[0-2])$",
        r"(?P<month>0?[1-9]|1[0-2])/(?P<year>(19|20)\d\d)$",
        rf"(?P<month>{_MONTH_NAME_REGEX})\.?[- ,]+(?P<year>\d{{4}}|\d\d)$",
    ]
]
_ISO_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d|(19|20)\d{6}(T|$)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Parse a number with the given `decimal_mark`, and any thousands marks or currency sign."""
    text = _normalize_number(text)
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return None
    without_thousands_marks = re.sub(rf"[^-+\deE{decimal_mark}]", "", text)
    return float(without_thousands_marks.replace(",", "."))


def resembles_number(text: str, *, allow_any_suffix: bool) -> bool:
    """Return whether `text` is a number, possibly annotated as in ``(12)`` or ``kr 12``.

    With `allow_any_suffix`, an unknown unit such as that of ``12pcs`` matches too.
    """
    text = _normalize_number(text)
    patterns = [*_NUMBER_PATTERNS.values(), _ANNOTATED_NUMBER_PATTERN, _KNOWN_UNIT_PATTERN]
    if allow_any_suffix:
        patterns.append(_ANY_SUFFIX_PATTERN)
    return any(pattern.fullmatch(text) for pattern in patterns)


def _normalize_number(text: str) -> str:
    """Remove one currency sign, and replace Unicode spaces and minus signs with ASCII ones."""
    text = CURRENCY_SIGN_PATTERN.sub("", text.replace("−", "-"), count=1)
    return " ".join(text.split())


def parse_date(text: str, date_order: str) -> float | None:
    """Parse a date as days since 1970 in UTC.

    `date_order`, ``"dmy"`` or ``"mdy"``, disambiguates a date such as 01/02/2024.
    """
    text = _normalize_date(text)
    try:
        if _ISO_DATE_PATTERN.match(text):
            timestamp = datetime.fromisoformat(text)
        else:
            timestamp = _parse_non_iso_date(text, date_order)
    except ValueError, KeyError:
        return None
    if timestamp.tzinfo is None:
        timestamp = timestamp.replace(tzinfo=UTC)
    return (timestamp - _EPOCH).total_seconds() / SECONDS_PER_DAY


def resembles_date(text: str) -> bool:
    """Return whether `text` starts with a date format, whether or not the date is valid."""
    text = _normalize_date(text)
    if _ISO_DATE_PATTERN.match(text) and not text.isdigit():
        return True
    return any(pattern.match(text) for pattern in _DATE_PATTERNS)


def _normalize_date(text: str) -> str:
    """Remove the weekday, and rewrite "5th of May" as "5 May"."""
    text = _WEEKDAY_PATTERN.sub("", text)
    without_ordinal = _ORDINAL_SUFFIX_PATTERN.sub("", text)
    if without_ordinal != text and re.search(_MONTH_NAME_REGEX, text, re.IGNORECASE):
        return without_ordinal
    return text


def _parse_non_iso_date(text: str, date_order: str) -> datetime:
    """Raise ValueError for an invalid date, and KeyError for an unknown month name."""
    matches = (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)
    match = next(filter(None, matches), None)
    # A two-digit year has no century, and cannot be distinguished from the day.
    if match is None or len(match["year"]) < 4:
        raise ValueError(f"{text!r} is not a date with a four-digit year")

    parts = match.groupdict()
    if "leading" not in parts:
        day, month_text = parts.get("day", "1"), parts["month"]
    elif date_order == "dmy":
        day, month_text = parts["leading"], parts["middle"]
    else:
        day, month_text = parts["middle"], parts["leading"]
    month = int(month_text) if month_text.isdigit() else _MONTH_BY_NAME[month_text.lower()]

    hour = int(parts["hour"] or 0)
    if parts["meridiem"]:
        hour %= 12
        if parts["meridiem"].lower() == "pm":
            hour += 12
    minute = int(parts["minute"] or 0)
    second = int(parts["second"] or 0)
    return datetime(int(parts["year"]), month, int(day), hour, minute, second)


def parse_boolean(text: str) -> float | None:
    """Parse true/false, yes/no or 1/0 as 1.0 or 0.0."""
    return _EXTENDED_BOOLEAN_VALUES.get(normalize_category(text).lower())


def normalize_category(text: str) -> str:
    """Return the canonical label of a category, so that 020, 20 and 20.0 are the same code."""
    if integer := _INTEGER_PATTERN.fullmatch(text):
        return integer["sign"] + integer["digits"]
    return unicodedata.normalize("NFC", text)


def normalize_column_name(name: str) -> str:
    """Return `name` casefolded and without spaces and underscores, for inexact matching."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
