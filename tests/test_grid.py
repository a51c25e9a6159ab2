import numpy as np
import pytest
import rasterio.transform
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS

from gee_forest.grid import Grid, Tile
from gee_forest.tiles import run_parallel, split
from tests.makers import make_grid

tiles = st.builds(Tile, *[st.integers(-50, 50)] * 2, *[st.integers(1, 60)] * 2)


@given(tiles, st.integers(1, 70))
def test_split_covers_every_pixel_once(area, size):
    count = np.zeros(area.shape, int)
    for tile in split(area, size):
        count[tile.within(area)] += 1
    assert (count == 1).all()


@given(tiles)
def test_a_crop_knows_its_place(tile):
    grid = make_grid(size=0.3, west=12.1, north=77.7)
    assert grid.crop(tile).place_in(grid) == tile
    assert grid.under(grid.crop(tile)) == tile


def test_shifted_or_other_pixels_have_no_place():
    for other in (make_grid(west=500_005), make_grid(size=20), make_grid(crs="EPSG:32651")):
        assert other.place_in(make_grid()) is None


def test_positions_match_rasterio_on_a_rotated_grid():
    grid = Grid(CRS(32650), Affine(8, 6, 500_000, 6, -8, 3_000_000), 9, 9)
    x, y = rasterio.transform.xy(grid.transform, [2, 7], [5, 1])
    np.testing.assert_allclose(grid.to_world([2.5, 7.5], [5.5, 1.5]), [x, y])
    np.testing.assert_allclose(grid.to_pixels(x, y), [[2.5, 7.5], [5.5, 1.5]])


@pytest.mark.parametrize(
    ("grid", "metres"),
    [
        (make_grid(size=100, west=6_500_000, north=1_900_000, crs="EPSG:2229"), 30.48),
        (make_grid(size=0.001, west=10, north=0.03, crs="EPSG:4326"), 110.95),
        (make_grid(size=20, west=0, north=8_399_738, crs="EPSG:3857"), 10.01),
    ],
)
def test_pixel_size_is_on_the_ground(grid, metres):
    assert grid.pixel_size_m == pytest.approx(metres, rel=2e-3)


def test_parallel_results_keep_their_order_and_a_failure_stops_the_rest():
    assert list(run_parallel(abs, range(0, -99, -1), "", workers=4)) == list(range(99))
    started = []
    with pytest.raises(ZeroDivisionError):
        list(run_parallel(lambda job: started.append(job) or 1 / job, range(999), "", workers=2))
    assert len(started) < 10
