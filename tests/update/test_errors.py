import pandas as pd
import pytest

from gee_forest.study.update.change import _suspects
from gee_forest.study.update.estimate import _widened


def test_a_shift_widens_the_side_of_an_interval_that_the_ceiling_did_not_cut():
    cover = pd.DataFrame({"mean": [98.0], "mean_se": 6.0, "mean_lower": 86.0, "mean_upper": 100.0})
    row = _widened(cover, 5 / 1.959964, (0, 100), "%").iloc[0]
    assert (row["mean_lower"], row["mean_upper"]) == pytest.approx((98 - 13, 100))


def test_units_that_only_stand_out_are_counted_in_a_note():
    flags = {"stands_out": [True, True, False, None], "exceeds_error": [True, False, False, None]}
    units = pd.DataFrame(flags, dtype="boolean").assign(change=[-90, -20, 1, None])
    assert _suspects(units)[0].startswith("1 of 3 units") and not _suspects(units.drop(1))
