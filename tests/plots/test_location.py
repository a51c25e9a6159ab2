import pytest
from geopandas import GeoSeries
from shapely import box

from gee_forest.errors import InputError
from gee_forest.plots.location import require_overlap
from gee_forest.plots.plots import read_plots

REGION = GeoSeries([box(-72, 43, -71, 45)], crs=4326).to_crs(32619)


@pytest.fixture
def check(text_file):
    def check(points, crs="EPSG:4326", area=REGION):
        path = text_file("x,y,v\n" + "".join(f"{x},{y},1\n" for x, y in points))
        require_overlap(read_plots(path, target="v", crs=crs, need_location=True), area, "the park")

    return check


def test_some_plots_may_lie_outside(check):
    check([(-71.5, 44), ("", ""), *[(-60, 40)] * 10])


@pytest.mark.parametrize(
    ("points", "crs", "message"),
    [
        ([(44, -71.5)] * 9 + [(-71.5, 44)], 4326, "swapped: 1 of 10 .* but 9"),
        ([(4_875_000, 300_000)], 32619, "swapped"),
        ([(71.5, 44)], 4326, r"longitude 71\.5000 .* the park spans longitude -72.* sign of x"),
        ([(-71.5, -44)], 4326, "sign of y"),
        ([(300_000, 4_875_000)], 32618, "CRS is really EPSG:32618"),
    ],
)
def test_the_likely_cause_is_named(check, points, crs, message):
    with pytest.raises(InputError, match=message):
        check(points, crs)


def test_plots_that_fit_either_way_are_not_called_swapped(check):
    check([(30.2, 30.8), (30.6, 30.1)], area=GeoSeries([box(30, 30, 31, 31)], crs=4326))
