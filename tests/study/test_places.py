"""Whole studies all over the Earth, against a known forest and geodesic areas."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import CRS, Geod, Transformer

import gee_forest as gf
from gee_forest.grid import Grid
from tests.makers import centres, write_layer, write_raster
from tests.standin import values as standin

US_FOOT = 1200 / 3937
# In metres east and north of the site.
REGION = shapely.Polygon([(-900, -700), (800, -900), (950, 850), (-750, 600)])
LAKE = shapely.box(-200, -300, 300, 100)
UNITS = {"west": shapely.box(-1000, -1000, -50, 1000), "east": shapely.box(-50, -1000, 1000, 1000)}


def height(east, north):
    return 20 + 0.008 * east + 6 * np.sin(north / 400)


def elevation(east, north):
    return 700 + 0.2 * east + 1e-5 * (east**2 + north**2)


class Site:
    """Two kilometres of forest around a place, whose volume is ten times its height."""

    def __init__(self, folder, lon, lat):
        self.folder, self.lon = folder, lon
        self.crs = CRS(f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84")

    def to(self, crs, east, north):
        return Transformer.from_crs(self.crs, crs, always_xy=True).transform(east, north)

    def of(self, grid):
        return Transformer.from_crs(grid.crs, self.crs, always_xy=True).transform(*centres(grid))

    def grid(self, crs, size, side=110, *, shift=0, form=Affine.scale(1, -1)):  # noqa: B008
        x, y = self.to(crs, 0, 0)
        corner = Affine.scale(size) @ form @ Affine.translation(-side / 2, -side / 2)
        return Grid(CRS(crs), Affine.translation(x + shift, y) @ corner, side, side)

    def world(self, size, west=-180):
        """A strip right round the Earth."""
        north = self.to(4326, 0, 1400)[1]
        return Grid(CRS(4326), Affine(size, 0, west, 0, -size, north), 100, round(360 / size))

    def raster(self, name, truth, grid, unit=1):
        if not grid.columns_around:
            values = np.float32(truth(*self.of(grid)) / unit)
            return write_raster(self.folder / name, values, grid)
        middle = int(grid.to_pixels(self.lon, 0)[1])
        options = {"tiled": True, "sparse_ok": True, "nodata": np.nan, "dtype": "float32"}
        place = grid.width, grid.height, 1, grid.crs, grid.transform
        with rasterio.open(self.folder / name, "w", "GTiff", *place, **options) as dataset:
            for col in range(middle // 50 * 50 - 100, middle + 100, 50):
                part = grid.crop(grid.whole._replace(col=col, width=50))
                dataset.write(
                    truth(*self.of(part)),
                    1,
                    window=((0, 100), tuple(np.add(col % grid.width, (0, 50)))),
                )

    def in_degrees(self, shape, longitudes):
        """As a GIS saves it: with a jump at 180 degrees, cut in two there, or from 0 to 360."""
        dense = shapely.segmentize(shape, 100)
        moved = shapely.transform(dense, lambda x, y: self.to(4326, x, y), interleaved=False)
        positive = shapely.transform(moved, lambda x, y: (x % 360, y), interleaved=False)
        if longitudes == "cut":
            west, east = (positive & shapely.box(x, -90, x + 180, 90) for x in (0, 180))
            return west | shapely.affinity.translate(east, -360)
        return positive if longitudes == "0-360" else moved

    def run(self, longitudes="usual", step="estimate"):
        east, north = np.random.default_rng(0).uniform(-950, 950, (2, 150))
        lon, lat = self.to(4326, east, north)
        lon = lon % 360 if longitudes == "0-360" else lon
        plots = pd.DataFrame({"lon": lon, "lat": lat, "volume": 10 * height(east, north)})
        plots.to_csv(self.folder / "plots.csv", index=False)
        for name, shapes in {"region": [REGION], "lake": [LAKE], "units": UNITS.values()}.items():
            shapes = [self.in_degrees(one, longitudes) for one in shapes]
            write_layer(self.folder / f"{name}.gpkg", shapes, 4326, name=[*UNITS][: len(shapes)])
        (self.folder / "study.toml").write_text(
            '[plots]\npath = "plots.csv"\ntarget = "volume"\nunit = "m3/ha"\n'
            '[region]\npath = "region.gpkg"\nmask = "none"\nexclude = "lake.gpkg"\n'
            '[units]\npath = "units.gpkg"\nid = "name"\n[design]\nkind = "random"\n'
            '[model]\nname = "mlr"\nselection = "none"\n[[rasters]]\npath = "height.tif"\n'
            '[terrain]\ndem = "dem.tif"\nfeatures = ["elevation", "slope", "aspect"]\n'
        )
        self.result = getattr(gf.Study.load(self.folder), step)()
        self.check(east, north)

    def check(self, east, north):
        results, land = self.folder / "results", REGION - LAKE
        samples = pd.read_csv(results / "samples.csv")
        used = samples.status == "ok"
        assert (used == shapely.contains_xy(land, east, north)).all()
        np.testing.assert_allclose(samples.height[used], height(east, north)[used], atol=0.6)
        rise = 0.2 + 2e-5 * east[used], 2e-5 * north[used]
        slope, aspect = np.degrees([np.arctan(np.hypot(*rise)), np.arctan2(*rise) + np.pi])
        np.testing.assert_allclose(samples.slope[used], slope, atol=0.06)
        np.testing.assert_allclose(samples.aspect[used], aspect, atol=0.5)
        with rasterio.open(results / "map.tif") as dataset:
            mapped = dataset.read(1)
            east, north = self.of(Grid(CRS(dataset.crs), dataset.transform, *dataset.shape))
        assert np.isfinite(mapped[shapely.contains_xy(land.buffer(-1), east, north)]).all()
        assert np.isnan(mapped[~shapely.contains_xy(land.buffer(1), east, north)]).all()
        assert np.nanmax(np.abs(mapped - 10 * height(east, north))) < 8
        estimates = pd.read_csv(results / "estimates.csv").set_index("unit")
        east, north = np.mgrid[-1000:1000:5, -1000:1000:5] + 2.5
        for name, unit in (UNITS | {"all": REGION}).items():
            outline = shapely.orient_polygons(self.in_degrees(unit & land, "usual"))
            area_ha = Geod(ellps="WGS84").geometry_area_perimeter(outline)[0] / 1e4
            mean = 10 * height(east, north)[shapely.contains_xy(unit & land, east, north)].mean()
            assert estimates.area_ha[name] == pytest.approx(area_ha, rel=1e-4)
            assert estimates.unmapped_ha[name] == pytest.approx(0, abs=1e-6)
            assert estimates.total[name] == pytest.approx(mean * area_ha, rel=0.004)
        assert not [note for note in self.result.notes if "beyond the" in note and "edge" in note]


FIJI, CHILE, OREGON, FINLAND = (180, -16.8), (-72, -39), (-122.5, 44.3), (25, 64)
SECOND = 1 / 3600
# A place, how its layers give longitudes, and the grids of its height and its elevation model.
PLACES = {
    "southern, across two zones": (
        (CHILE, "usual"),
        lambda s: (s.grid(32718, 25), s.grid(32719, 30)),
    ),
    "degrees": ((FINLAND, "usual"), lambda s: (s.grid(4326, SECOND, 200), s.grid(3067, 25))),
    "web mercator": ((FINLAND, "usual"), lambda s: (s.grid(3857, 50), s.grid(4326, SECOND, 200))),
    "rotated and south-up": (
        (CHILE, "usual"),
        lambda s: (
            s.grid(32718, 25, 130, form=Affine.rotation(25)),
            s.grid(32718, 30, form=Affine.identity()),
        ),
    ),
    "longitudes to 360": (
        (CHILE, "0-360"),
        lambda s: (s.grid(4326, SECOND, shift=360), s.grid(4326, 1.1 * SECOND)),
    ),
    "180, projected": ((FIJI, "usual"), lambda s: (s.grid(32760, 25), s.world(SECOND))),
    "180, degrees": ((FIJI, "cut"), lambda s: (s.grid(4326, SECOND), s.grid(32701, 30))),
    "180, round the world": (
        (FIJI, "cut"),
        lambda s: (s.world(SECOND), s.grid(4326, 1.1 * SECOND, shift=-360)),
    ),
    "180, web mercator": ((FIJI, "0-360"), lambda s: (s.grid(3857, 25), s.grid(4326, SECOND))),
    "180, from web mercator": ((FIJI, "cut"), lambda s: (s.grid(3460, 25), s.grid(3857, 30))),
    "greenwich, from 0 to 360": (
        ((0, 50), "usual"),
        lambda s: (s.world(SECOND, 0), s.world(SECOND, 0)),
    ),
}


@pytest.mark.parametrize("name", PLACES)
def test_a_whole_study(tmp_path, name):
    (place, longitudes), grids = PLACES[name]
    site = Site(tmp_path, *place)
    for file, truth, grid in zip(
        ("height.tif", "dem.tif"), (height, elevation), grids(site), strict=True
    ):
        site.raster(file, truth, grid)
    site.run(longitudes, "report" if name == "180, degrees" else "estimate")


def test_a_study_in_feet_has_areas_and_slopes_in_metres(tmp_path):
    (folder := tmp_path / "森林 é").mkdir()
    site = Site(folder, *OREGON)
    site.raster("height.tif", height, site.grid(2992, 80))
    site.raster("dem.tif", elevation, site.grid(2992, 100), US_FOOT)
    with pytest.raises(gf.InputError, match="does not state the unit of its heights"):
        site.run()
    site.raster("dem.tif", elevation, site.grid("EPSG:2992+6360", 100), US_FOOT)
    site.run()


@pytest.mark.parametrize("grid", ["", '[grid]\ncrs = "EPSG:4326"\nresolution = 0.0003\n'])
def test_earth_engine_across_the_antimeridian(tmp_path, earth_engine, monkeypatch, grid):
    """The stand-in's land is moved to Fiji, by giving its CRS another meaning."""
    world, site = earth_engine.world, Site(tmp_path, *FIJI)
    x, y = shapely.box(*world.bounds).centroid.coords[0]
    moved = f"{site.crs.srs} +x_0={x} +y_0={y}"

    @cache
    def transformer(*names):
        return Transformer.from_crs(*(n.replace(world.crs, moved) for n in names), always_xy=True)

    monkeypatch.setattr(standin, "_transformer", transformer)
    east, north = np.random.default_rng(0).uniform(-600, 600, (2, 60))
    lon, lat = site.to(4326, east, north)
    plots = pd.DataFrame({"lon": lon, "lat": lat, "volume": world.volume(x + east, y + north)})
    plots.to_csv(tmp_path / "plots.csv", index=False)
    region = site.in_degrees(shapely.box(-600, -600, 600, 600), "cut")
    write_layer(tmp_path / "region.gpkg", [region], 4326)
    (tmp_path / "study.toml").write_text(
        '[plots]\npath = "plots.csv"\ntarget = "volume"\nunit = "m3/ha"\n'
        '[design]\nkind = "random"\n'
        f'[region]\npath = "region.gpkg"\nmask = "none"\n{grid}'
        '[model]\nname = "mlr"\nselection = "none"\n'
        f'[earthengine]\nproject = "{earth_engine.project}"\nurl = "{earth_engine.url}"\n'
        f'[[imagery]]\nsensor = "landsat"\nstart = {world.start}\nend = {world.end}\n'
    )
    gf.Study.load(tmp_path).estimate()
    whole = pd.read_csv(tmp_path / "results" / "estimates.csv").iloc[0]
    east, north = np.mgrid[-600:600:5, -600:600:5] + 2.5
    assert (whole.area_ha, whole.unmapped_ha) == pytest.approx((144, 0), abs=0.01)
    assert whole.total == pytest.approx(144 * world.volume(x + east, y + north).mean(), rel=0.01)
