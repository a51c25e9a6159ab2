import numpy as np
import pytest
import shapely
from affine import Affine
from exactextract import exact_extract
from geopandas import GeoDataFrame, GeoSeries
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS, Geod

from gee_forest.errors import InputError
from gee_forest.estimation.zonal import read_bands, zonal_sums
from gee_forest.estimation.zonal_cover import cover
from gee_forest.estimation.zonal_zones import Zones
from gee_forest.grid import Grid, Tile
from gee_forest.local.polygons import PolygonLand
from gee_forest.mapping.land import OtherLand, covered
from tests.makers import NORTH, UTM, WEST, make_grid, write_raster

GRID = make_grid()
# On its central meridian, UTM shrinks lengths by this factor.
PIXEL_HA = 0.01 / 0.9996**2


def layer(*shapes):
    """Shapes given in pixels of the grid."""
    return GeoSeries(shapes, crs=UTM).affine_transform([10, 0, 0, -10, WEST, NORTH])


def reader(values):
    def read(tile):
        found = np.full((1, *tile.shape), np.nan)
        if part := tile.overlap(Tile(0, 0, *values.shape)):
            found[0][part.within(tile)] = values[part.within(Tile(0, 0, *values.shape))]
        return found

    return read


ONES = reader(np.ones((60, 60)))
corners = st.tuples(*[st.integers(0, 24).map(lambda n: n / 4) | st.floats(0, 6, width=16)] * 2)


@given(st.lists(corners, min_size=3, max_size=9))
def test_each_pixels_share_is_that_of_its_intersection(points):
    shape = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    rows, cols = np.indices((6, 6)).reshape(2, -1)
    expected = shapely.area(
        shapely.intersection(shape, shapely.box(cols, rows, cols + 1, rows + 1))
    )
    if shape.area:
        numbers, weights = np.arange(36.0), np.ones((6, 6))
        found = cover(
            np.array([shape] * 2), Tile(0, 0, 6, 6), weights, numbers.reshape(1, 6, 6), numbers
        )
        assert found.pixels.ravel() == pytest.approx(2 * expected, abs=1e-8)
        assert found.sums[:, 4:] == pytest.approx(np.array([expected] * 2), abs=1e-8)


@pytest.mark.parametrize("tile_size", [16, 1024])
def test_sums_agree_with_exactextract(tmp_path, tile_size):
    random = np.random.default_rng(0)
    values = random.uniform(0, 100, (60, 60)).astype("float32")
    values[random.random((60, 60)) < 0.1] = np.nan
    path = write_raster(tmp_path / "map.tif", values, nodata=np.nan)
    discs = shapely.buffer(
        shapely.points(random.uniform(5, 55, (20, 2))), random.uniform(0.2, 9, 20)
    )
    holed = shapely.box(3.3, 4.4, 50.5, 40.1).difference(shapely.union_all(discs[:5]))
    units = layer(*discs, holed, shapely.union_all(discs[5:9]))
    zones = Zones(GRID, units, tile_size=tile_size)
    sums = zonal_sums(zones, lambda tile: read_bands(path, tile))

    shapes = GeoDataFrame(geometry=[units.union_all(), *units], crs=UTM)
    truth = exact_extract(path, shapes, ["count", "sum"], output="pandas")
    assert sums.known_ha[:, 0] == pytest.approx(truth["count"] * PIXEL_HA, rel=1e-5)
    assert sums.totals[:, 0] == pytest.approx(truth["sum"] * PIXEL_HA, rel=1e-5)
    assert sums.area_ha == pytest.approx(shapes.area / 100 * PIXEL_HA, rel=1e-6)


@pytest.mark.parametrize(
    ("crs", "lon", "lat", "size"),
    [(4326, 20, 62, 0.02), (3857, 20, 62, 3000), (2263, -74, 41, 5000), (27572, 2, 46, 1500)],
)
def test_areas_are_those_on_the_ground_in_any_crs(crs, lon, lat, size):
    halves = [shapely.box(lon, lat + step, lon + 0.5, lat + step + 0.4) for step in (0, 0.4)]
    units = GeoSeries(halves, crs=4326)
    west, _, _, north = units.to_crs(crs).total_bounds
    grid = Grid(CRS(crs), Affine(size, 0, west, 0, -size, north), 80, 80)
    areas = zonal_sums(Zones(grid, units), ONES).area_ha
    geod = Geod(ellps="WGS84")
    truth = [geod.geometry_area_perimeter(one.segmentize(0.01))[0] / 1e4 for one in halves]
    assert areas == pytest.approx([sum(truth), *truth], rel=2e-4)


def test_a_rotated_grid_has_the_same_areas():
    grid = Grid(CRS(UTM), Affine(8, 6, WEST, 6, -8, NORTH), 60, 60)
    areas = zonal_sums(Zones(grid, layer(shapely.box(5, 20, 15, 30))), ONES).area_ha
    assert areas == pytest.approx([100 * PIXEL_HA] * 2)


@pytest.mark.parametrize("tile_size", [7, 1024])
def test_the_regions_edge_is_mapped_but_a_cloud_is_not(tile_size):
    disc = shapely.Point(30, 30).buffer(20.3)
    on_land = PolygonLand(layer(disc), GRID).covers(GRID.whole)
    values = np.where(on_land, 5.0, np.nan)
    values[20:24, 20:25] = np.nan
    sums = zonal_sums(Zones(GRID, region=layer(disc), tile_size=tile_size), reader(values))
    assert sums.area_ha == pytest.approx([disc.area * PIXEL_HA])
    assert sums.area_ha - sums.known_ha[:, 0] == pytest.approx([20 * PIXEL_HA])
    assert sums.means == pytest.approx(5)


def test_units_are_cut_to_the_region_and_to_masks_that_share_their_edges():
    region, stand = shapely.box(0.4, 0.4, 70.2, 50), shapely.box(10.3, 10.3, 20.6, 20.6)
    forest, lake = stand | shapely.box(40.5, 0, 80, 9.7), shapely.box(10.3, 10.3, 12.2, 12.2)
    masks = [PolygonLand(layer(forest, stand), GRID), OtherLand(PolygonLand(layer(lake), GRID))]
    others = [
        shapely.box(20.6, 10.3, 30, 20.6),
        shapely.box(55, 5, 65, 9),
        shapely.box(0, 55, 5, 58),
    ]
    values = np.where(covered([PolygonLand(layer(region), GRID), *masks], GRID.whole), 1, np.nan)
    zones = Zones(GRID, layer(stand, *others, None), region=layer(region), masks=masks)
    sums = zonal_sums(zones, reader(values))
    whole = (region & forest).area - lake.area
    expected = [whole, stand.area - lake.area, 0, 40, 0, 0]
    assert sums.area_ha / PIXEL_HA == pytest.approx(expected, abs=1e-4)
    beyond_rasters = [10.2 * 9.3, 0, 0, 20, 0, 0]
    assert (sums.area_ha - sums.known_ha[:, 0]) / PIXEL_HA == pytest.approx(
        beyond_rasters, abs=1e-4
    )


def test_class_areas():
    values = np.repeat([7.0, 3.0, np.nan], 20)[None].repeat(60, axis=0)
    zones = Zones(GRID, layer(shapely.box(15.5, 0, 45, 2)))
    sums = zonal_sums(zones, reader(values), classes=[7, 5, 3])
    assert sums.class_ha[1] / PIXEL_HA == pytest.approx([9, 0, 40])


def test_places_are_distinct_spread_and_the_same_for_any_tiles():
    units = layer(
        shapely.box(8, 8, 40, 40), shapely.box(50, 3, 53, 4), shapely.box(1.1, 1.1, 1.2, 1.2)
    )
    whole, tiled = (
        zonal_sums(Zones(GRID, units, tile_size=size), ONES, places=16) for size in (1024, 13)
    )
    assert np.array_equal(whole.places, tiled.places, equal_nan=True)
    assert len(np.unique((whole.places[1] - 8) // 8, axis=0)) == 16
    assert np.isfinite(whole.places[1:, :, 0]).sum(axis=1).tolist() == [16, 3, 1]
    assert whole.pixels[1:] == pytest.approx([1024, 3, 1])


def test_a_plot_on_a_border_counts_once_and_one_in_an_overlap_twice():
    units = layer(shapely.box(0, 0, 10, 10), shapely.box(10, 0, 20, 10), shapely.box(15, 0, 40, 10))
    zones = Zones(GRID, units, region=layer(shapely.box(0, 0, 30, 30)))
    rows, cols = np.array([5, 5, 5, 20, np.nan, np.inf]), np.array([10, 17, 35, 5, np.nan, np.inf])
    pairs = list(zip(*zones.holding(rows, cols).nonzero(), strict=True))
    assert pairs == [(0, 0), (0, 1), (0, 3), (1, 0), (2, 1), (3, 1)]


def test_land_far_beyond_the_rasters_is_refused():
    with pytest.raises(InputError, match="nearly all beyond the rasters"):
        zonal_sums(Zones(GRID, layer(shapely.box(-20_000, 0, 20_000, 40_000))), ONES)
