"""Stock volume from trees, lidar and Sentinel-2, as in doi:10.11834/jrs.20221545."""

import json

import laspy
import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import CRS
from shapely import box

import gee_forest as gf
from tests.makers import centres, make_grid, values_at, write_layer, write_raster
from tests.standin import land

WEST, NORTH, SIDE = land.WEST + 600, land.NORTH - 600, 600
# Strips of 180 m from the west, with the m3/ha of each metre of height. The last 60 m are bare.
STOCK = {"fir": 8, "oak": 11, "pine": 14}
STRIP, PLOTS, PLOT_HA, NOISE = 180, 71, 25.82**2 / 10_000, 10

STUDY = """
[plots]
path = "plots.csv"
id = "plot"
target = "volume_m3_ha"
crs = "{crs}"
side_m = 25.82

[trees]
path = "trees.csv"
diameter = "dbh"
height = "h"
min_diameter_cm = 5
formula = "0.00004 * D^2 * H"
unit = "m3"

[region]
path = "region.gpkg"

[earthengine]
project = "{server.project}"
url = "{server.url}"

[[imagery]]
sensor = "sentinel-2"
start = {server.world.start}
end = {server.world.end}
bands = ["B4", "B8"]
indices = ["NDVI"]

[[rasters]]
path = "chm.tif"

[[windows]]
of = ["chm"]
window = 13
statistics = ["mean", "p90"]

[[polygons]]
path = "stands.gpkg"
fields = ["forest"]

[terrain]
features = ["aspect_class"]

[model]
name = "bayes"
parameters = {{ terms = ["NDVI"], varying = ["chm_mean_13x13"] }}

[validation]
method = "leave-one-out"
"""


def height(x, y):
    return 18 + 8 * np.sin((x - WEST) / 40) * np.cos((y - NORTH) / 50)


def volume(x, y):
    """Only the imagery knows the second part."""
    stock = np.take(list(STOCK.values()), ((x - WEST) // STRIP).astype(int), mode="clip")
    return stock * height(x, y) + 0.5 * land.volume(x, y)


def write_canopy_height(folder, random):
    """A stereo surface model less the terrain of lidar ground returns."""
    grid = make_grid((SIDE // 2 + 20,) * 2, 2, WEST - 20, NORTH + 20, land.CRS)
    x, y = centres(grid)
    header = laspy.LasHeader(point_format=6)
    header.offsets = WEST, NORTH, 0
    header.add_crs(CRS(land.CRS))
    cloud = laspy.LasData(header)
    east, north = (one.ravel() + random.uniform(-1, 1, one.size) for one in (x, y))
    cloud.x, cloud.y, cloud.z = east, north, land.elevation(east, north)
    cloud.classification = np.full(x.size, 2, np.uint8)
    cloud.write(folder / "ground.las")
    gf.chm(folder / "ground.las", folder / "lidar.tif", resolution_m=2)
    surface = land.elevation(x, y) + height(x, y) * (x < WEST + 3 * STRIP + 20)
    write_raster(folder / "stereo.tif", surface.astype("float32"), grid)
    gf.chm(folder / "stereo.tif", folder / "chm.tif", terrain=folder / "lidar_dtm.tif")


def write_plots(folder, random):
    """Forty trees share each plot's volume, and a sapling is too thin to count."""
    # Plots that overlap would share a fold, and each fold would then need a fit of its own.
    rows, cols = np.divmod(random.choice(13 * 13, PLOTS, replace=False), 13)
    x, y = WEST + 25.0 + 40 * cols, NORTH - 55.0 - 40 * rows
    plots = pd.DataFrame({"plot": [f"P{at}" for at in range(PLOTS)], "x": x, "y": y})
    plots.to_csv(folder / "plots.csv", index=False)
    measured = volume(x, y) + random.normal(0, NOISE, PLOTS)
    each = measured[:, None] * PLOT_HA * random.dirichlet([8] * 40, PLOTS)
    h = height(x, y).repeat(40)
    trees = {"plot": plots["plot"].repeat(40), "dbh": np.sqrt(each.ravel() / 0.00004 / h), "h": h}
    saplings = plots[["plot"]].assign(dbh=4.9, h=5)
    pd.concat([pd.DataFrame(trees), saplings]).to_csv(folder / "trees.csv", index=False)
    return x, y, measured


def test_one_study_goes_from_trees_lidar_and_imagery_to_a_volume_map(tmp_path, earth_engine):
    random, results = np.random.default_rng(0), tmp_path / "results"
    write_canopy_height(tmp_path, random)
    x, y, measured = write_plots(tmp_path, random)
    edges = WEST + STRIP * np.arange(4)
    strips = box(edges[:-1], NORTH - SIDE, edges[1:], NORTH)
    write_layer(tmp_path / "stands.gpkg", strips, land.CRS, forest=list(STOCK))
    write_layer(tmp_path / "region.gpkg", [box(WEST, NORTH - SIDE, WEST + SIDE, NORTH)], land.CRS)
    (tmp_path / "study.toml").write_text(STUDY.format(crs=land.CRS, server=earth_engine))
    gf.Study.load(tmp_path).run()

    samples, model = pd.read_csv(results / "samples.csv"), gf.load_model(results / "model.gfm")
    np.testing.assert_allclose(samples.volume_m3_ha, measured, rtol=1e-6)
    np.testing.assert_allclose(samples.chm_mean_13x13, height(x, y), atol=0.5)
    assert set(model.features) == {"NDVI", "chm_mean_13x13", "forest", "aspect_class"}
    predicted = model.predict(samples).astype("float32")
    np.testing.assert_array_equal(values_at(results / "map.tif", x, y), predicted)

    found = json.loads((results / "validation.json").read_text())
    assert found["n"] == PLOTS and 0.8 * NOISE < found["rmse"] < 1.5 * NOISE
    assert set(found["by"]["forest"]) == set(STOCK) and len(found["by"]["aspect_class"]) == 4

    with rasterio.open(results / "map.tif") as dataset:
        mapped = dataset.read(1, masked=True)
        x, y = dataset.transform @ (np.indices(dataset.shape)[::-1] + 0.5)
    is_forest = land.is_inside((WEST, NORTH - SIDE, edges[-1], NORTH), x, y)
    assert np.array_equal(~mapped.mask, is_forest) and (x > edges[-1]).any()
    # The map is nearer to the truth than a plot is, and the score does not flatter it.
    error = np.sqrt(np.mean((mapped - volume(x, y)) ** 2))
    assert error < NOISE
    assert found["rmse"] == pytest.approx(np.hypot(error, NOISE), rel=0.25)
