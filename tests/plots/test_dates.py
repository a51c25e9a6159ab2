from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.plots.dates import read_dates
from gee_forest.plots.table import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("dates") / "plots.csv"

    def read(*texts, order=None):
        path.write_bytes(("id;day\n" + "".join(f"1;{text}\n" for text in texts)).encode())
        return read_dates(read_table(path, wanted=["day"]), "day", order).tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        *("2024-01-31", "2024/1/31", "20240131", "2024年1月31日", "2024-01-31T23:30:00-05:00"),
        *("31.01.2024", "1/31/2024 9:15 AM", "1/31/24", "31-JAN-24", "January 31st, 2024"),
        *("Wednesday, January 31, 2024", "2024/1/31 上午10:00", "31JAN2024:00:00:00"),
    ],
)
def test_spellings(read, text):
    assert read(text) == ["2024-01-31"]


def test_years_and_gaps(read):
    assert read("2020", "2021.0", "2022年", "", "NA") == ["2020", "2021", "2022", "", ""]


def test_the_order_comes_from_the_column_or_the_user(read):
    assert read("01/02/2024", "13/02/2024") == ["2024-02-01", "2024-02-13"]
    assert read("01/02/2024", "02/13/2024") == ["2024-01-02", "2024-02-13"]
    assert read("01/02/2024", order="mdy") == ["2024-01-02"]
    assert read("03/03/2024") == ["2024-03-03"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["2024-01-05", "01/02/2024"], "line 3: '01/02/2024' .* date_order = \"dmy\" if"),
        (["20/04/15"], 'date_order = "ymd" if it is 2020-04-15'),
        (["13/02/2024", "02/13/2024"], "line 3.* another order"),
        (["43936"], "day count"),
        (["2024-02-30"], "not a date"),
        (["2024-05"], "not a date"),
        (["12"], "not a date"),
    ],
)
def test_doubts_are_named(read, texts, message):
    with pytest.raises(InputError, match=message):
        read(*texts)


@given(
    days=st.lists(st.dates(date(1970, 1, 1), date(2060, 1, 1)), min_size=1, max_size=4),
    pattern=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%d %B %Y"]),
)
def test_a_column_is_right_or_asks_for_its_order(read, days, pattern):
    try:
        assert read(*(day.strftime(pattern) for day in days)) == list(map(str, days))
    except InputError as error:
        assert "date_order" in str(error)
