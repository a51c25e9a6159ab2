import numpy as np
import pytest
import shapely
from pyproj import CRS

from gee_forest.errors import InputError
from gee_forest.grid import utm_zone
from gee_forest.local.raster import Raster
from gee_forest.mapping import extent
from tests.makers import NORTH, UTM, WEST, make_grid, write_raster


def raster(path, grid):
    return Raster(write_raster(path, np.zeros((grid.height, grid.width), "uint8"), grid))


@pytest.mark.parametrize(
    ("lon", "lat", "code"),
    [
        (117, 27, 32650),
        (-56, -1, 32721),
        (179, -17, 32760),
        (181, -17, 32701),
    ],
)
def test_utm_zone(lon, lat, code):
    assert utm_zone(lon, lat).to_epsg() == code


def test_landsat_pixels_line_up_in_the_south():
    t = extent.sensor_lattice(CRS(32721), 30, 15).transform
    assert (t.c % 30, (t.f - 10_000_000) % 30) == (15, 15)


def test_the_finest_grid_is_finest_on_the_ground(tmp_path):
    degrees = raster(tmp_path / "a.tif", make_grid((180, 360), 1, -180, 90, "EPSG:4326"))
    metres = raster(tmp_path / "b.tif", make_grid())
    assert extent.finest([degrees.grid, metres.grid]) == metres.grid
    assert extent.common_extent([degrees, metres], CRS(UTM)).bounds == metres.grid.bounds


def test_common_extent(tmp_path):
    first = raster(tmp_path / "a.tif", make_grid())
    second = raster(tmp_path / "b.tif", make_grid((30, 30), 30, WEST + 200, NORTH - 100))
    apart = raster(tmp_path / "c.tif", make_grid(west=WEST + 9000))
    bounds = extent.common_extent([first, second], CRS(UTM)).bounds
    assert bounds == (WEST + 200, NORTH - 600, WEST + 600, NORTH - 100)
    with pytest.raises(InputError, match=r"[ac]\.tif has no area in common with [ac]\.tif"):
        extent.common_extent([first, apart], CRS(UTM))


def test_absurd_grids_are_refused():
    with pytest.raises(InputError, match="the limit is"):
        extent.crop_to(make_grid(size=0.001), shapely.box(0, 0, 9000, 9000))
    with pytest.raises(InputError, match="in degrees"):
        extent.adjusted(make_grid(), CRS(4326), 30)
