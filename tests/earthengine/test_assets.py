import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS, Transformer
from scipy.ndimage import map_coordinates

from gee_forest.errors import InputError
from gee_forest.features.expression import apply
from gee_forest.features.products import PRODUCTS
from gee_forest.features.sources import AssetBand, Position
from gee_forest.grid import Grid
from tests.earthengine import truth
from tests.earthengine.truth import EAST, NORTH, WEST, grid_of
from tests.standin.world import COPERNICUS_DEM, META_HEIGHT, USER_IMAGE, USER_TABLE

GRID = grid_of()
PIXEL = np.array([3]), np.array([4])


def tiles_of(world, band):
    return world.collections[band.asset] if band.is_collection else [world.images[band.asset]]


@pytest.mark.parametrize("name", PRODUCTS)
def test_each_product_equals_its_raw_tiles(earth_engine, evaluate, name):
    band, grid = PRODUCTS[name].band, grid_of(10, WEST + 1000, NORTH - 300, (40, 150))
    tiles = tiles_of(earth_engine.world, band)
    (values,) = evaluate([band], grid)
    if band.resampling == "nearest":
        assert_array_equal(values, truth.mosaic(tiles, band.band, grid))
        return
    rasters = [tile.raster(band.band) for tile in tiles]
    joined, first = np.hstack([raster.values for raster in rasters]).astype(float), rasters[0]
    x, y = Transformer.from_crs(grid.crs, first.crs, always_xy=True).transform(*truth.centres(grid))
    places = np.array([first.north - y, x - first.west]) / first.size - 0.5
    assert places[1].min() < first.values.shape[1] < places[1].max() or len(tiles) == 1
    # Between tiles the weights are rounded to 255ths.
    tolerance = 0.05 if len(tiles) > 1 else 1e-4
    assert_allclose(values, map_coordinates(joined, places, order=1), rtol=0, atol=tolerance)
    assert_allclose(values, earth_engine.world.elevation(*truth.centres(grid)), rtol=0, atol=2)


def test_an_asset_ends_where_its_pixels_do_and_can_be_filled_beyond(earth_engine, evaluate):
    grid = grid_of(20, WEST + 400, NORTH - 2300, (30, 150))
    depth, smooth = (AssetBand(USER_IMAGE, "depth", False, how) for how in ("nearest", "bilinear"))
    expected = truth.mosaic([earth_engine.world.images[USER_IMAGE]], "depth", grid)
    values = evaluate([depth, apply("fill", depth, -1), smooth], grid)
    assert np.isnan(expected[:, -1]).all() and np.isnan(expected[:, :100]).any()
    assert_array_equal(values[:2], [expected, np.nan_to_num(expected, nan=-1)])
    assert_array_equal(np.isnan(values[2]), np.isnan(expected))


def test_a_small_asset_does_not_cut_the_other_features_short(evaluate):
    grid = grid_of(30, EAST - 300, NORTH - 300, (5, 20))
    depth, x = evaluate([AssetBand(USER_IMAGE, "depth"), Position("x")], grid)
    assert np.isnan(depth[:, 10:]).all() and np.isfinite(depth[:, :10]).all()
    assert_array_equal(x, truth.centres(grid)[0])


def test_a_mosaic_is_missing_far_from_its_tiles(new_engine):
    bands = [PRODUCTS["copernicus"].band, AssetBand(META_HEIGHT, "cover_code", True)]
    assert np.isnan(new_engine(grid_of(west=EAST + 90_000)).sample(bands, *PIXEL)).all()


@pytest.mark.parametrize(
    "grid",
    [
        grid_of(shape=(9, 9)),
        Grid(CRS(4326), Affine(0.0003, 0, 118.0201, 0, -0.0002, 27.1107), 9, 9),
        Grid(CRS(2272), Affine(100, 0, 2_000_033, 0, -100, -200_017), 9, 9),
    ],
    ids=["metres", "degrees", "feet"],
)
def test_positions_are_the_centres_of_pixels(evaluate, grid):
    x, y = grid.to_world(*np.indices((9, 9)) + 0.5)
    expected = [x, y, *Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(x, y)]
    # Taking off the first pixel's value shows the digits that float32 would hide.
    axes = zip(("x", "y", "longitude", "latitude"), expected, strict=True)
    values = evaluate([Position(axis) - each[0, 0] for axis, each in axes], grid)
    assert_allclose(values, [each - each[0, 0] for each in expected], rtol=1e-6, atol=1e-9)


def test_an_asset_is_asked_about_once_in_a_run(earth_engine, new_engine):
    engine, time = new_engine(), earth_engine.update_time
    expected = {
        USER_IMAGE: (False, ["depth", "kind"], time),
        COPERNICUS_DEM: (True, ["DEM", "WBM"], time),
    }
    assert {asset: engine.asset(asset) for asset in expected} == expected
    earth_engine.reset()
    assert {asset: engine.asset(asset) for asset in expected} == expected
    assert earth_engine.log == []


@pytest.mark.parametrize(
    ("band", "complaint"),
    [
        (AssetBand("users/me/nothing", "b1"), "'users/me/nothing' does not exist"),
        (AssetBand("a file.tif", "b1"), "'a file.tif' is not the id"),
        (AssetBand(USER_TABLE, "b1"), "stands' is a table"),
        (AssetBand(USER_IMAGE, "dept"), "soil' has no band 'dept'. Did you mean 'depth'"),
        (AssetBand(COPERNICUS_DEM, "DEM"), "is now a collection"),
    ],
)
def test_a_wrong_asset_is_named_before_any_pixel_is_asked_for(
    earth_engine, new_engine, band, complaint
):
    with pytest.raises(InputError, match=complaint):
        new_engine().sample([band + 1], *PIXEL)
    assert not earth_engine.requests("computeFeatures")


def test_an_empty_collection_and_an_asset_that_is_not_shared(earth_engine, new_engine, monkeypatch):
    monkeypatch.setitem(earth_engine.catalogue, "users/me/empty", [])
    with pytest.raises(InputError, match="'users/me/empty' is empty"):
        new_engine().asset("users/me/empty")
    said = "Asset 'users/you/x' does not exist or doesn't allow this operation."
    earth_engine.fail(403, said, route="getAsset")
    with pytest.raises(InputError, match=r"shared with you.*users/you/x"):
        new_engine().asset("users/you/x")
