"""Rasters as other programs leave them."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS
from rasterio.enums import ColorInterp

import gee_forest as gf
from gee_forest.errors import InputError
from gee_forest.grid import unwrapped
from gee_forest.local.fills import NO_OTHER_FILL
from gee_forest.local.polygons import PolygonLand
from gee_forest.local.raster import Raster
from gee_forest.plots.layers import read_polygons
from tests.makers import NORTH, WEST, SmallStudy, make_grid, read_raster, write_layer, write_raster

NOISE = np.random.default_rng(0).gamma(2, size=(6, 80, 80))
RIM = np.abs(np.indices((80, 80)) - 39.5).sum(axis=0) > 55
HOLE = np.hypot(*(np.indices((80, 80)) - 40)) < 9


def gaps(path, band=1, nodata=None):
    raster = Raster(path)
    return np.isnan(raster.read([band], raster.grid.whole, nodata)[0])


@pytest.mark.parametrize(
    ("values", "name", "fill"),
    [(np.float32(NOISE[0] / 20), "B04", 0), (np.int32(500 * NOISE[0]), "chm", -(2**31))],
)
def test_certain_filling_is_missing_without_a_tag(tmp_path, values, name, fill):
    path = write_raster(tmp_path / f"{name}.tif", np.where(HOLE, fill, values))
    np.testing.assert_array_equal(gaps(path), HOLE)


@pytest.mark.parametrize(
    ("values", "fill", "where"),
    [
        (np.uint16(1 + 300 * NOISE), 0, HOLE),
        (np.float32(20 + NOISE), 0, HOLE),
        (np.uint8(20 + 9 * NOISE[:3]), 255, RIM),
        (np.float32(80 + NOISE[0]), 0, RIM),
        (np.float32(5 * NOISE[0]), -1, RIM),
    ],
    ids=["image or volumes", "heights in closed stands", "photo", "cover", "heights"],
)
def test_doubtful_filling_is_refused_until_the_user_says(tmp_path, values, fill, where):
    path = write_raster(tmp_path / "a.tif", np.where(where, fill, values))
    with pytest.raises(InputError, match=f"`nodata = {fill}`"):
        gaps(path)
    np.testing.assert_array_equal(gaps(path, nodata=fill), where)
    assert not gaps(path, nodata=NO_OTHER_FILL).any()


@pytest.mark.parametrize(("level", "fill"), [(372, None), (0, 0), (-999, -999)])
def test_a_lake_in_the_corner_of_an_elevation_model_is_no_filling(tmp_path, level, fill):
    path = write_raster(tmp_path / "dem.tif", np.where(RIM, level, 800 + 20 * NOISE[0]))
    assert Raster(path).untagged_fill() == fill
    assert gaps(path, nodata=fill).any() == (fill is not None)


def test_a_clear_cut_is_mapped_by_the_study_and_by_its_model(tmp_path):
    study = SmallStudy(tmp_path)
    study.bands[:, :20, :20] = 0
    write_raster(tmp_path / "bands.tif", study.bands + 20 * (study.bands > 0))
    with pytest.raises(InputError, match='`nodata = "none"`'):
        gf.Study.load(study.path).map()
    study.write('nodata = "none"\n[model]\nname = "mlr"\nselection = "none"')
    gf.Study.load(study.path).map()
    gf.predict(study.results / "model.gfm", tmp_path / "bands.tif", tmp_path / "again.tif")
    mapped = read_raster(study.results / "map.tif")
    assert np.isfinite(mapped).all() and (read_raster(tmp_path / "again.tif") == mapped).all()


@pytest.mark.parametrize(
    "values",
    [
        np.float32(5 * NOISE[0]),
        np.float32(5 * NOISE[0] * (NOISE[0] > 1)),
        np.float32(5 * NOISE),
        np.uint8(10 * NOISE * (NOISE > 1)),
        np.uint16(2001 + NOISE[0]),
    ],
    ids=["heights", "heights over 5 m", "lidar metrics", "shares of species", "years of loss"],
)
def test_bare_land_stays_zero(tmp_path, values):
    assert not gaps(write_raster(tmp_path / "chm_B1.tif", values * ~RIM * ~HOLE)).any()


def test_bare_corners_are_noted_unless_the_user_says(tmp_path, caplog):
    chm = write_raster(tmp_path / "chm.tif", NOISE[0] * ~RIM)
    assert (gaps(chm, nodata=0) == RIM).all() and not caplog.text
    assert not gaps(chm).any() and "`nodata = 0`" in caplog.text


@pytest.mark.parametrize(("count", "dtype", "tag"), [(3, "uint8", None), (5, "float32", -1)])
def test_an_alpha_band_is_a_mask(tmp_path, count, dtype, tag):
    values = np.array([*(1 + NOISE[:count]), 255 * ~HOLE], dtype)
    with rasterio.open(write_raster(tmp_path / "a.tif", values, nodata=tag), "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:count], ColorInterp.alpha]
    assert len(Raster(tmp_path / "a.tif").band_names) == count
    np.testing.assert_array_equal(gaps(tmp_path / "a.tif", count), HOLE)


def test_near_infrared_that_gdal_calls_alpha_is_a_band(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.uint8(15 * NOISE[:4]))
    with rasterio.open(path) as dataset:
        assert dataset.colorinterp[3] == ColorInterp.alpha
    assert len(Raster(path).band_names) == 4 and not gaps(path).any()


def mosaic(folder):
    """Three tiles in a row, of which the middle one was never made."""
    sources = ""
    for col in (0, 160):
        write_raster(folder / f"瓦{col}.img", np.float32(900 + 50 * NOISE[0]), driver="ENVI")
        sources += (
            f'<SimpleSource><SourceFilename relativeToVRT="1">瓦{col}.img</SourceFilename>'
            '<SrcRect xOff="0" yOff="0" xSize="80" ySize="80"/>'
            f'<DstRect xOff="{col}" yOff="0" xSize="80" ySize="80"/></SimpleSource>'
        )
    (folder / "dem.vrt").write_text(
        '<VRTDataset rasterXSize="240" rasterYSize="80"><SRS>EPSG:32650</SRS>'
        f"<GeoTransform>{WEST},10,0,{NORTH},0,-10</GeoTransform>"
        f'<VRTRasterBand dataType="Float32" band="1">{sources}</VRTRasterBand></VRTDataset>',
        encoding="utf-8",
    )
    return folder / "dem.vrt"


def test_a_virtual_raster_has_gaps_and_depends_on_all_its_files(tmp_path):
    path = mosaic(tmp_path)
    fill = Raster(path).untagged_fill()
    assert gaps(path, nodata=fill).mean(axis=0).tolist() == [0] * 80 + [1] * 80 + [0] * 80
    assert {"瓦0.hdr", "瓦160.img"} < {file.name for file in Raster(path).files}
    (tmp_path / "瓦160.img").unlink()
    with pytest.raises(InputError, match="瓦160"):
        gaps(path, nodata=fill)


@pytest.mark.parametrize(
    "options",
    [
        {"tiled": True, "blockxsize": 64, "blockysize": 64},
        {"compress": "deflate"},
        {"driver": "COG"},
        {"driver": "ENVI"},
        {"driver": "HFA"},
        {"driver": "EHdr"},
    ],
    ids=str,
)
@pytest.mark.parametrize("count", [1, 3])
def test_a_half_copied_file_is_refused(tmp_path, options, count):
    path = write_raster(tmp_path / "a.img", np.float32(np.tile(NOISE[:count], (3, 3))), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"a\.img (is damaged|cannot be read)"):
        gaps(path, count)


@pytest.mark.parametrize(
    "grid",
    [make_grid(), make_grid(size=0.001, west=179.97, north=-16, crs=4326)],
    ids=["utm", "180"],
)
def test_a_layer_of_the_whole_world_covers_only_where_it_lies(grid):
    far_side = shapely.box([-70, -5], -40, [-55, 5], 40)
    for shapes, share in ((far_side, 0), ([shapely.box(-180, -60, 180, 80)], 1)):
        assert PolygonLand(gpd.GeoSeries(shapes, crs=4326), grid).covers(grid.whole).mean() == share


def test_a_crossed_outline_with_heights_covers_both_its_halves(tmp_path):
    corners = [(0, 0), (600, -600), (600, 0), (0, -600)]
    tie = shapely.Polygon([(WEST + x, NORTH + y, 800) for x, y in corners])
    region, grid = read_polygons(write_layer(tmp_path / "a.shp", [tie])), make_grid()
    assert PolygonLand(region, grid).covers(grid.whole).mean() == pytest.approx(0.5, abs=0.02)


@given(st.floats(-360, 360), st.floats(-360, 360), st.floats(0.01, 10))
def test_a_shape_keeps_its_area_on_any_side_of_the_antimeridian(lon, near, radius):
    disc = shapely.Point(lon, 0).buffer(radius)
    saved = shapely.transform(disc, lambda x, y: ((x + 180) % 360 - 180, y), interleaved=False)
    found = unwrapped(saved, CRS(4326), near)
    assert found.area == pytest.approx(disc.area) and abs(found.centroid.x - near) < 180.001
