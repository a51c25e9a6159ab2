import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer

from gee_forest.errors import InputError
from gee_forest.features.sources import RasterBand
from gee_forest.grid import Tile
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.local.raster import Raster, band_features
from tests.makers import NORTH, UTM, WEST, centres, make_grid, write_raster

GRID = make_grid((300, 280))


def read(path, grid=None, **options):
    raster = Raster(path)
    grid = grid or raster.grid
    expressions = [band.expression for band in band_features(raster, path.name, **options)]
    return LocalEngine(grid, Files(path.parent)).read(expressions, grid.whole)


def grid_around(crs, size, side):
    x, y = Transformer.from_crs(UTM, crs, always_xy=True).transform(WEST + 1400, NORTH - 1500)
    return make_grid((side, side), size, x - side * size / 2, y + side * size / 2, crs)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Noise with holes, on the grid itself and on four others."""
    folder, random, expressions = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0), []
    for number, (grid, resampling) in enumerate(
        [
            (make_grid((200, 200), west=WEST - 50), "auto"),
            (make_grid((90, 90), 30, WEST + 15), "auto"),
            (grid_around("EPSG:4326", 0.0002, 120), "bilinear"),
            (grid_around("EPSG:3857", 3, 900), "auto"),
            (grid_around("EPSG:32649", 11, 300), "auto"),
        ]
    ):
        values = random.normal(size=(grid.height, grid.width)).astype("float32")
        values[values > 2] = np.nan
        write_raster(folder / f"{number}.tif", values, grid)
        expressions.append(RasterBand(f"{number}.tif", 1, resampling))
    engine = LocalEngine(GRID, Files(folder))
    expressions.append(expressions[0] / expressions[2])
    return engine, expressions, engine.read(expressions, GRID.whole)


@given(st.builds(Tile, *[st.integers(0, 200)] * 2, *[st.integers(1, 80)] * 2))
def test_any_tile_equals_the_whole(mixed, tile):
    engine, expressions, whole = mixed
    np.testing.assert_array_equal(
        engine.read(expressions, tile), whole[:, *tile.within(GRID.whole)]
    )


def test_samples_equal_the_whole(mixed):
    engine, expressions, whole = mixed
    rows, cols = np.random.default_rng(1).integers(0, 280, (2, 500))
    assert np.isfinite(whole[:, rows, cols]).sum(axis=1).min() > 100
    np.testing.assert_array_equal(engine.sample(expressions, rows, cols), whole[:, rows, cols])


@pytest.mark.parametrize(
    ("source", "resampling", "tolerance_m"),
    [
        (grid_around("EPSG:4326", 0.0003, 200), "bilinear", 0.5),
        (grid_around("EPSG:4326", 0.0003, 200), "auto", 23),
        (grid_around("EPSG:32649", 4, 1000), "auto", 1.5),
    ],
)
def test_other_grids_land_in_the_right_place(tmp_path, source, resampling, tolerance_m):
    x, y = Transformer.from_crs(source.crs, UTM, always_xy=True).transform(*centres(source))
    path = write_raster(tmp_path / "a.tif", np.float32([x - WEST, y - NORTH]), source)
    x, y = centres(GRID)
    found = read(path, GRID, resampling=resampling)
    np.testing.assert_allclose(found, [x - WEST, y - NORTH], atol=tolerance_m)


def test_finer_pixels_are_averaged_without_their_nodata(tmp_path):
    fine = np.random.default_rng(0).integers(1, 99, (2, 50, 50)).astype("int16")
    fine[0, ::3, ::2] = -1
    path = write_raster(tmp_path / "a.tif", fine, make_grid((50, 50), 2), nodata=-1)
    expected = np.nanmean(np.where(fine < 0, np.nan, fine).reshape(2, 10, 5, 10, 5), axis=(2, 4))
    found = read(path, make_grid((12, 12)))
    np.testing.assert_allclose(found[:, :10, :10], expected, rtol=1e-6)
    assert np.isnan(found[:, 10:]).all() and np.isnan(found[:, :, 10:]).all()


def test_classes_are_never_blended(tmp_path):
    codes = np.random.default_rng(0).choice(np.uint8([10, 80]), (50, 50))
    path = write_raster(tmp_path / "a.tif", codes, make_grid((50, 50), 2))
    assert set(np.unique(read(path, make_grid((90, 90), 1, WEST + 0.3)))) == {10, 80}
    with rasterio.open(path, "r+") as dataset:
        dataset.write_colormap(1, {10: (0, 99, 0), 80: (0, 0, 99)})
    assert set(np.unique(read(path, make_grid((10, 10))))) == {10, 80}


@pytest.mark.parametrize(
    ("dtype", "fill", "tag"),
    [
        ("uint16", 65535, 65535),
        ("uint16", 65535, None),
        ("int16", -9999, None),
        ("float32", -3.4e38, None),
        ("float32", np.inf, None),
        ("float32", -0.1, -0.1),
        ("float64", -1.7e308, -1.7e308),
    ],
)
def test_nodata_is_missing_and_zero_is_data(tmp_path, dtype, fill, tag):
    path = write_raster(tmp_path / "a.tif", np.array([[0, fill, 7]], dtype), nodata=tag)
    np.testing.assert_array_equal(read(path), [[[0, np.nan, 7]]])


def test_a_mask_band_and_the_nodata_setting(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint8([[0, 5, 7]]))
    with rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.array([[True, False, True]]))
    np.testing.assert_array_equal(read(path, nodata=0), [[[np.nan, np.nan, 7]]])


def test_scale_tags_apply_once_and_settings_replace_them(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint16([[2500]]), scales=[1e-4], offsets=[-0.1])
    assert read(path).item() == read(path, scale=1e-4).item() == np.float32(0.15)
    assert read(path, offset=0).item() == np.float32(0.25)


def test_bands_are_named_by_description_or_file(tmp_path):
    one = write_raster(tmp_path / "chm.tif", np.zeros((1, 2, 2)))
    two = write_raster(tmp_path / "影像.tif", np.zeros((2, 2, 2)), names=["红", ""])
    assert Raster(one).band_names == {1: "chm"}
    assert Raster(two).band_names == {1: "红", 2: "影像_2"}


def test_unusable_rasters_are_named(tmp_path):
    with pytest.raises(InputError, match="no coordinate reference system"):
        Raster(write_raster(tmp_path / "a.tif", np.zeros((2, 2)), crs=None))
    (tmp_path / "b.tif").write_text("not a raster")
    with pytest.raises(InputError, match="cannot be read as a raster"):
        Raster(tmp_path / "b.tif")
    cut = write_raster(tmp_path / "c.tif", np.ones((400, 400)))
    cut.write_bytes(cut.read_bytes()[:600_000])
    with pytest.raises(InputError, match="damaged or incomplete"):
        read(cut)
