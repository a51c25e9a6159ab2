"""Dates as people write them. One order of day, month and year holds for a whole column."""

import re
from contextlib import suppress
from datetime import datetime

import pandas as pd

from gee_forest.errors import InputError
from gee_forest.plots.cells import each, is_missing, name_key
from gee_forest.plots.table import Table

EARLIEST_YEAR, LATEST_YEAR = 1800, 2200
# Formats apply to a date's words and numbers, with one space between them.
ORDERS = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y")
_WEEKDAY_OR_TIME = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(t|,? +|(?<=[a-z]\d{4}):| ?[上下]午 ?)\d\d?:\d\d.*",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(\d{4})([.,]0|年)?")
_WORD = re.compile(r"\d+|[^\W\d]+")
_NO_DATE = ("-9999", "nat", "0000-00-00")


def read_dates(table: Table, name: str, order: str | None = None) -> pd.Series:
    """A column as ISO dates or years, with "" for a missing one."""
    if order is not None and order not in ORDERS:
        raise InputError(f'date_order must be "dmy", "mdy" or "ymd", not "{order}".')
    days = each(lambda text: _WEEKDAY_OR_TIME.sub("", text) or text, table.texts(name))
    texts, fault = pd.Series(days, name=table.find(name), dtype=str), table.fault(name)
    orders = [order] if order else list(ORDERS)
    readings = {}
    for row, text in texts.drop_duplicates().items():
        readings[text] = {candidate: _to_iso(text, candidate) for candidate in orders}
        if all(reading is None for reading in readings[text].values()):
            raise fault(row, _why_unreadable(text, order))
        orders = [candidate for candidate in orders if readings[text][candidate] is not None]
    for row, text in texts.drop_duplicates().items():
        if len({readings[text][candidate] for candidate in orders}) > 1:
            options = (f'date_order = "{each}" if it is {readings[text][each]}' for each in orders)
            raise fault(row, f"can be read in several ways. Set {', or '.join(options)}.")
    return texts.map({text: reading[orders[0]] for text, reading in readings.items()})


def _to_iso(text: str, order: str) -> str | None:
    if is_missing(text) or name_key(text) in _NO_DATE:
        return ""
    text = name_key(text)
    if year := _YEAR.fullmatch(text):
        return year[1] if EARLIEST_YEAR <= int(year[1]) <= LATEST_YEAR else None
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1 \2 \3", text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[年月日号]", " ", text)
    words = " ".join(word[:3] if word.isalpha() else word for word in _WORD.findall(text))
    for pattern in (*CLEAR_FORMATS, *ORDERS[order]):
        with suppress(ValueError):
            date = datetime.strptime(words, pattern).date()
            return date.isoformat() if EARLIEST_YEAR <= date.year <= LATEST_YEAR else None
    return None


def _why_unreadable(text: str, order: str | None) -> str:
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        return "looks like a spreadsheet's day count. Format the column as dates and save again."
    if any(_to_iso(text, other) for other in ORDERS):
        rule = f'date_order = "{order}"' if order else "the dates above it"
        return f"has day and month in another order than {rule}. Write it as in 2024-01-31."
    return "is not a date. Write a date as in 2024-01-31, or a year as in 2024."
