"""Every kind of feature, from the same scenes, on disk and through Earth Engine's client."""

import numpy as np
import pytest
import rasterio
import shapely

from gee_forest.earthengine.engine import EarthEngine
from gee_forest.features.terrain import FEATURES
from gee_forest.grid import Tile
from gee_forest.mapping.stack import Stack
from gee_forest.tiles import split
from tests.makers import feature_images, inputs_of, write_layer, write_raster
from tests.standin.world import LANDSAT_8, SENTINEL_2, SRTM, World

EVERYTHING = """
[region]
path = "../region.gpkg"
[terrain]
dem = "{dem}"
features = {terrain}
[[imagery]]
start = {start}
end = {end}
count = true
tasseled_cap = true
components = 2
{imagery}
{more}
[features.formulas]
own = "sqrt(abs(NDVI)) + log(max({nir}, 0.01)) * exp(-slope / 45) ^ 2"
[[textures]]
of = ["PC1", "{nir}"]
window = 5
[[windows]]
of = "NDVI"
statistics = ["min", "max", "mean", "sd", "variance", "p10", "p50"]
[[windows]]
of = "{nir}"
window = "plot"
statistics = ["mean", "p90"]
"""
S2 = 'sensor = "sentinel-2"\ncloud_mask = "scl"\nbands = ["B1", "B4", "B8", "B11"]\n'
S2 += 'indices = "NDVI"\n'
CASES = {
    "landsat, corrected": ('sensor = "landsat-8"\ncorrection = "scs+c"\nratios = true', "SR_B5"),
    "landsat, mean": ('sensor = "landsat-8"\ncomposite = "mean"\nindices = ["NDVI"]', "SR_B5"),
    "sentinel-2, sharpened": (S2 + 'resampling = "sharpen"', "B8"),
    "sentinel-2, bilinear": (S2 + 'resampling = "bilinear"', "B8"),
}


def save(raster, path, **tags):
    profile = {"crs": raster.crs, "transform": raster.transform, "nodata": raster.nodata}
    with rasterio.open(write_raster(path, raster.values, **profile), "r+") as dataset:
        dataset.update_tags(**tags)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, earth_engine_server):
    folder, world = tmp_path_factory.mktemp("engines"), earth_engine_server.world
    save(world.images[SRTM].raster("elevation"), folder / "dem.tif")
    for collection, name in ((LANDSAT_8, "landsat"), (SENTINEL_2, "sentinel")):
        for scene in world.scenes(collection, *world.shaded_period):
            place = folder / name / f"{scene.taken:%Y%m%d}"
            place.mkdir(parents=True)
            sun = {
                k: v for k, v in scene.properties.items() if k in ("SUN_AZIMUTH", "SUN_ELEVATION")
            }
            for band in scene.bands:
                if band.startswith(("B", "SR_B", "QA_", "SCL")):
                    save(scene.raster(band), place / f"{band}.tif", **sun)
    # It holds the patch that is always cloudy and the edge of one scene.
    west, south = world.bounds[:2]
    box = shapely.box(west + 1600, south + 450, west + 2280, south + 1300)
    write_layer(folder / "region.gpkg", [box], world.crs)
    return folder


@pytest.fixture(scope="module")
def small_blocks():
    """The stand-in computes whole blocks. These fit the region, which still spans two at 10 m."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("engine", "cache"):
            patch.setattr(f"gee_forest.earthengine.{module}.BLOCK", 112)
        yield


@pytest.fixture(scope="module", params=CASES)
def both(request, folder, earth_engine_server, small_blocks):
    imagery, nir = CASES[request.param]
    start, end = World.shaded_period
    common = {"imagery": imagery, "nir": nir, "start": start, "end": end, "terrain": list(FEATURES)}
    project, url = earth_engine_server.project, earth_engine_server.url
    server = f'[earthengine]\nproject = "{project}"\nurl = "{url}"'
    on_disk = 'folder = "../landsat"' if "SR" in nir else 'folder = "../sentinel"\noffset = 0'
    studies = (
        inputs_of(
            folder / f"local{request.param}",
            EVERYTHING.format(dem="../dem.tif", more=on_disk, **common),
        ),
        inputs_of(
            folder / f"remote{request.param}", EVERYTHING.format(dem="srtm", more=server, **common)
        ),
    )
    return [(inputs, feature_images(inputs)) for inputs in studies]


def test_the_engines_agree(both):
    (local, on_disk), (remote, served) = both
    assert local.grid == remote.grid and list(on_disk) == list(served)
    for name, values in on_disk.items():
        assert np.isfinite(values).mean() > 0.3 and np.nanstd(values) > 0, name
        close = np.isclose(values, served[name], 1e-5, 2e-3 * np.nanstd(values), equal_nan=True)
        np.testing.assert_array_equal(np.isnan(values), np.isnan(served[name]), name)
        # A value within rounding of a grey level's or a class's edge may fall on either side.
        assert close.mean() >= (0.98 if "glcm" in name or name == "aspect_class" else 1), name


def test_tiles_and_samples_equal_the_whole(both):
    for inputs, images in both:
        stack, whole, expected = (
            inputs.stack(inputs.features),
            inputs.grid.whole,
            np.array(list(images.values())),
        )
        for tile in [*split(whole, 23)[::2], Tile(5, 7, 1, 1)]:
            np.testing.assert_array_equal(stack.read(tile), expected[:, *tile.within(whole)])
        rows, cols = np.random.default_rng(0).integers(0, whole.shape, (3, 2)).T
        if inputs.features[0].is_remote:
            # With an empty cache, the pixels are asked for as points.
            stack = Stack(
                stack.features,
                inputs.local,
                EarthEngine(inputs.grid, inputs.earth_engine.connection, inputs.folder / "empty"),
            )
        np.testing.assert_array_equal(stack.sample(rows, cols), expected[:, rows, cols])
