import pytest

from gee_forest.report.numbers import cell, decimals


@pytest.mark.parametrize(
    ("value", "text"),
    [(3e-12, "3.00e-12"), (-0.01234, "-0.0123"), (12345.6, "12,346"), (7, "7"), (None, "–")],
)
def test_a_cell_keeps_the_size_of_any_number(value, text):
    assert cell(value) == text


def test_a_rounded_zero_has_no_sign():
    assert decimals(-0.001) == "0.00"
