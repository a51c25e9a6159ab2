"""The files and variables that the examples take for granted, on the stand-in's land."""

import numpy as np
import pandas as pd
import shapely
import tomlkit
from geopandas import GeoSeries

from tests.lidar.land import hills, scan, write_cloud, write_model
from tests.makers import centres, make_grid, write_layer, write_raster

PLOTS = 40
QUICK_MODEL = {"name": "rf", "selection": "none", "parameters": {"n_estimators": 5}}
SHARED = """
plots = { path = "plots.csv", target = "volume", unit = "m3/ha" }
region = { path = "county.gpkg", mask = "forest.gpkg" }
design = { kind = "random" }
units = { path = "stands.gpkg", id = "stand" }
"""
ON_DISK = SHARED + 'rasters = [{ path = "bands.tif" }, { path = "canopy_height.tif" }]'
ON_EARTH_ENGINE = f"""{SHARED}
update = {{ last = 2022 }}
export = {{ to = "gs://test-bucket/forest" }}
[[imagery]]
sensor = "sentinel-2"
start = 2021-05-01
end = 2021-09-30
bands = ["B4", "B8"]
indices = []
"""


def save_study(text, folder, server):
    """As written, but with a quick model and the stand-in for a service."""
    connection = {"project": server.project, "url": server.url}
    study = tomlkit.parse(text).unwrap() | {"model": QUICK_MODEL, "earthengine": connection}
    (folder / "study.toml").write_text(tomlkit.dumps(study), encoding="utf-8")


def write_inputs(folder, world):
    random = np.random.default_rng(0)
    grid = make_grid((60, 60), west=world.bounds[0] + 300, north=world.bounds[3] - 300)
    volume = world.volume(*centres(grid))
    bands = random.normal([0.1 - volume / 10_000, 0.2 + volume / 5000], 0.002)
    height = np.sqrt(volume) + random.uniform(0, 2, volume.shape)
    write_raster(folder / "bands.tif", bands.astype("float32"), grid, names=["B4", "B8"])
    write_raster(folder / "canopy_height.tif", height.astype("float32"), grid)

    west, south, east, north = grid.bounds
    halves = shapely.box([west, west + 300], south, [west + 300, east], north)
    write_layer(folder / "county.gpkg", [grid.outline])
    write_layer(folder / "forest.gpkg", [grid.outline.buffer(-20)])
    write_layer(folder / "stands.gpkg", halves, stand=["west", "east"])

    rows, cols = np.add(np.divmod(random.choice(50 * 50, PLOTS, replace=False), 50), 5)
    places = GeoSeries.from_xy(*grid.to_world(rows + 0.5, cols + 0.5), crs=grid.crs).to_crs(4326)
    plots = pd.DataFrame({"lon": places.x, "lat": places.y, "volume": volume[rows, cols]})
    plots.assign(lai=plots["volume"] / 60).to_csv(folder / "plots.csv", index=False)
    at_plots = {"B4": bands[0], "B8": bands[1], "canopy_height": height}
    stands = pd.DataFrame({name: values[rows, cols] for name, values in at_plots.items()})
    stands.to_csv(folder / "stands.csv", index=False)
    (folder / "key.json").write_text("{}")
    _write_trees(folder)
    write_cloud(folder / "tiles" / "tile.las", scan(60, density=3))
    write_model(folder / "stereo.tif", lambda x, y: hills(x, y) + 10 * (x % 20 > 10))


def _write_trees(folder):
    trees = pd.DataFrame({"plot": [1, 1, 2], "species": "Pine", "dbh": [18, 24, 30], "h": 18})
    trees.to_csv(folder / "trees.csv", index=False)
    (folder / "volumes.csv").write_text("diameter,Pine\n10,0.05\n20,0.25\n40,1.3\n")
    weighed = {"Plot no": [1, 1, 2], "Biomass": [2e5, 3e5, 4e5], "Area": 100}
    pd.DataFrame(weighed).to_excel(folder / "trees.xlsx", index=False)


def variables():
    """What the text around a Python example says that the reader has."""
    from sklearn.linear_model import Ridge

    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0.1, 1, (PLOTS, 3)), columns=["height", "NDVI", "cover"])
    X["type"] = np.arange(PLOTS) % 4
    y = (300 * X["height"] + 50 * X["NDVI"] + random.normal(0, 5, PLOTS)).rename("volume")
    groups = np.arange(PLOTS) // 2
    return {
        "X": X,
        "X_test": X,
        "table": X,
        "y": y,
        "labels": np.array(list("odsh"))[X["type"]],
        "cluster": groups,
        "polygon_ids": groups,
        "points": X.assign(
            volume=y.where(groups % 2 == 0), district=np.where(groups < 10, "A", "B")
        ),
        "stands": pd.read_csv("stands.csv"),
        "fitted_estimator": Ridge().fit(X, y),
    }
