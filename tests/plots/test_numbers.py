from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.plots.numbers import LONG_COLUMN, NINES, Notation, parse_numbers


def parse(cells, *other_columns, **options):
    cells, *others = (np.array(column, object) for column in (cells, *other_columns))
    notation = Notation([cells, *others], **options)
    return parse_numbers(cells, notation, lambda row, why: InputError(f"{cells[row]} {why}"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0", "-0.5", "1e3", "+2", ".5"], [0, -0.5, 1000, 2, 0.5]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1.234", "0.125"], [1.234, 0.125]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 000,000"], [1000]),
        (["1\u00a0234,5", "1\u202f000"], [1234.5, 1000]),
        (["1'234.5", "−3", "１２．５"], [1234.5, -3, 12.5]),
        ([1.234, 0.0, "2,5"], [1.234, 0, 2.5]),
        (["", "NA", "n/a", "#DIV/0!", "-", "NULL", "无"], [np.nan] * 7),
        (["-9999", "-9999.0", "-3.4028235e38", "-1"], [np.nan, np.nan, np.nan, -1]),
        (["-999", "5"], [np.nan, 5]),
        (["-999", "-5"], [-999, -5]),
        (["999", "640"], [999, 640]),
        (["9999.01", "5"], [9999.01, 5]),
    ],
)
def test_spellings(cells, expected):
    np.testing.assert_array_equal(parse(cells), expected)


@pytest.mark.parametrize(
    "junk", ["12a", "<5", "12%", "1_000", "inf", "1e999", "12²", "1,23,4", "1 2", "1\n2", "3-4"]
)
def test_junk_is_named(junk):
    with pytest.raises(InputError) as caught:
        parse(["1", junk])
    assert str(caught.value).startswith(junk)


@pytest.mark.parametrize(
    "columns",
    [
        [["1,234", "856"]],
        [["1.234", "856"]],
        [["1.234", "12,5"]],
        [["117.250"], ["12,5"]],
        [["1,234"], ["12,5"], ["0.5"]],
    ],
)
def test_a_factor_of_a_thousand_is_never_guessed(columns):
    with pytest.raises(InputError, match=r"could mean .* Set decimal"):
        parse(*columns)


@pytest.mark.parametrize("code", ["999", "9999", "9999,9", "99999.0"])
def test_nines_far_above_the_rest_are_no_measurement(code):
    with pytest.raises(InputError, match=f"{code} looks like a code .* reach only 310"):
        parse(["120", code, "", "310", code])


def test_what_settles_a_doubtful_mark():
    assert parse(["1,234"], declared=",")[0] == 1.234
    assert parse(["1,234"], declared=".")[0] == 1234
    assert parse(["1.234"], declared=",")[0] == 1234
    assert parse(["1,234"], ["12,5"])[0] == 1.234
    assert parse(["1.234"], comma_separated=True)[0] == 1.234
    assert parse(["1,234", "8.5"], comma_separated=True)[0] == 1234


def test_two_decimal_marks_in_one_column():
    with pytest.raises(InputError, match="12,5 has another decimal mark"):
        parse(["1.5", "12,5"])


@given(
    st.lists(st.floats(0, allow_infinity=False).filter(lambda v: v not in NINES), min_size=1),
    st.sampled_from(".,"),
)
def test_every_digit_survives(values, mark):
    cells = [repr(value).replace(".", mark) for value in values]
    assert parse(cells, declared=mark).tolist() == values


@given(
    values=st.lists(st.floats(0, 1e7), min_size=1, max_size=5),
    digits=st.integers(0, 4),
    marks=st.sampled_from([(",", "."), (".", ","), (" ", ","), ("", ","), ("", ".")]),
)
def test_a_column_is_right_or_refused(values, digits, marks):
    respell = str.maketrans({",": marks[0], ".": marks[1]})
    try:
        parsed = parse([f"{value:,.{digits}f}".translate(respell) for value in values])
    except InputError:
        assert digits in (0, 3)
    else:
        assert parsed.tolist() == [round(value, digits) for value in values]


@given(seed=st.integers(0, 1000), digits=st.integers(0, 12), mark=st.sampled_from(".,"))
def test_a_long_column_is_read_exactly(seed, digits, mark):
    values = np.random.default_rng(seed).uniform(-10, 90, LONG_COLUMN) * 10.0 ** (seed % 8)
    texts = [f"{value:.{digits}f}" for value in values]
    stored = [0.25] * (seed % 2)
    cells = ["", *(text.replace(".", mark) for text in texts), *stored, "NA", ""]
    expected = [np.nan, *map(float, texts), *stored, np.nan, np.nan]
    np.testing.assert_array_equal(parse(cells, declared=mark), expected)


@given(st.lists(st.text("0123.,-eNA '\n", max_size=6), min_size=1, max_size=3))
@settings(max_examples=300)
def test_padding_never_changes_a_column(cells):
    """A space in front sends any column the slow way."""

    def outcome(column):
        with suppress(InputError):
            return str(parse(column).tolist())

    assert outcome(cells) == outcome([f" {cell}" for cell in cells])
