from dataclasses import replace
from datetime import date, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Scenes
from gee_forest.study.imagery import scenes_of
from gee_forest.study.settings.output import UpdateSettings
from gee_forest.study.settings.sources import ImagerySettings
from gee_forest.study.update.periods import counterpart, periods_of

SUMMER = Scenes(("optical",), "2020-06-01", "2020-08-31", is_season=True)
WINTER = replace(SUMMER, start="2019-12-01", end="2020-02-29")


def periods(today, seasons=(SUMMER,), **settings):
    return periods_of(UpdateSettings(**settings), seasons, 2020, today)


@given(
    st.sampled_from(["season", "month"]),
    st.dates(date(2020, 1, 1), date(2030, 1, 1)),
    st.integers(0, 400),
)
def test_periods_leave_no_gap_and_only_the_last_is_not_due(every, today, wait):
    found = periods(today, every=every, wait_days=wait)
    assert found[0].start == date(2020, 6, 1)
    assert all(b.start - a.end == timedelta(1) and a.label < b.label for a, b in pairwise(found))
    waited = [(today - one.end).days > wait for one in found]
    assert all(waited[:-1]) and not waited[-1]


def test_a_year_moves_its_seasons_together_and_is_due_after_the_last():
    found = periods(date(2021, 7, 1), (WINTER, SUMMER), first=2019)
    assert [one.label for one in found] == ["2019", "2020", "2021"]
    winter = found[2].scenes(WINTER)
    assert (winter.start, winter.end, found[2].end) == (
        "2020-12-01",
        "2021-02-28",
        date(2021, 8, 31),
    )


def test_fixed_imagery_stays_put():
    fixed = replace(WINTER, is_season=False)
    for every in ("year", "month"):
        assert periods(date(2023, 1, 1), every=every)[-2].scenes(fixed) == fixed


def test_a_season_across_new_year_is_recognised():
    found = periods(date(2020, 12, 15), (WINTER,), every="month")
    in_season = [one.label for one in found if one.is_in_season([WINTER])]
    assert in_season == ["2019-12", "2020-01", "2020-02"]


def test_change_is_measured_from_the_same_time_of_year():
    *earlier, july = periods(date(2022, 8, 15), every="month")
    chosen = {
        how: counterpart(july, earlier, how).label for how in ("year-before", "first", "previous")
    }
    assert chosen == {"year-before": "2021-07", "first": "2020-07", "previous": "2022-06"}
    assert counterpart(earlier[1], earlier[:1], "year-before") is None


@pytest.mark.parametrize(
    ("seasons", "settings", "message"),
    [
        ((SUMMER, WINTER), {"every": "month"}, "several periods"),
        (
            (replace(SUMMER, collections=SENSORS["palsar"].collections),),
            {"every": "season"},
            "a year",
        ),
        ((SUMMER,), {"last": 2019}, "No period ends"),
    ],
)
def test_impossible_periods_are_refused(seasons, settings, message):
    with pytest.raises(InputError, match=message):
        periods(date(2022, 1, 1), seasons, **settings)


def test_a_features_definition_does_not_depend_on_the_day_of_the_fit():
    recent = ImagerySettings(sensor="landsat", start=date.today(), end=date.today())
    assert scenes_of(recent).as_of is None and scenes_of(recent).moved(0).as_of
