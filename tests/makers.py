"""Small rasters, layers and studies for tests."""

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from pyproj import CRS

from gee_forest.grid import Grid
from gee_forest.study.inputs import Inputs
from gee_forest.study.study_file import read_settings

UTM = "EPSG:32650"
WEST, NORTH = 500_000, 3_000_000
QUICK_MODEL = '[model]\nname = "rf"\nselection = "none"\nparameters = { n_estimators = 20 }\n'


def make_grid(shape=(60, 60), size=10, west=WEST, north=NORTH, crs=UTM):
    return Grid(CRS(crs), Affine(size, 0, west, 0, -size, north), *shape)


def centres(grid):
    return grid.to_world(*(np.indices((grid.height, grid.width)) + 0.5))


def write_raster(path, values, grid=None, *, names=None, scales=None, offsets=None, **profile):
    values = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
    grid = grid or make_grid(values.shape[1:])
    profile = {"driver": "GTiff", "crs": grid.crs, "transform": grid.transform} | profile
    shape = dict(zip(("count", "height", "width"), values.shape, strict=True))
    with rasterio.open(path, "w", dtype=values.dtype, **shape, **profile) as dataset:
        dataset.write(values)
        for name, tags in {"descriptions": names, "scales": scales, "offsets": offsets}.items():
            if tags:
                setattr(dataset, name, tags)
    return path


def read_raster(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def values_at(path, x, y):
    with rasterio.open(path) as dataset:
        return np.array([value[0] for value in dataset.sample(zip(x, y, strict=True))])


def write_layer(path, shapes, crs=UTM, to_crs=None, **columns):
    layer = gpd.GeoDataFrame(columns, geometry=list(shapes), crs=crs)
    (layer.to_crs(to_crs) if to_crs else layer).to_file(path)
    return path


class SmallStudy:
    """Two bands of 60 x 60 pixels, and 40 plots whose volume follows the first."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        self.folder, self.results, self.path = folder, folder / "results", folder / "study.toml"
        self.bands = random.uniform(10, 30, (2, 60, 60)).astype("float32")
        write_raster(folder / "bands.tif", self.bands, names=["height", "cover"])
        self.rows, self.cols = np.divmod(random.choice(3600, 40, replace=False), 60)
        x, y = make_grid().to_world(self.rows + 0.5, self.cols + 0.5)
        volume = 10 * self.bands[0, self.rows, self.cols] + random.normal(0, 5, 40)
        ids = [f"P{number}" for number in range(40)]
        self.plots = pd.DataFrame({"plot": ids, "x": x, "y": y, "volume": volume.round(1)})
        self.write()

    def write(self, more="", *, plots=None, sources='[[rasters]]\npath = "bands.tif"\n'):
        self.plots.to_csv(self.folder / "plots.csv", index=False)
        plots = plots or f'path = "plots.csv"\nid = "plot"\nx = "x"\ny = "y"\ncrs = "{UTM}"\n'
        model = "" if "[model]" in more else QUICK_MODEL
        text = f'[plots]\ntarget = "volume"\n{plots}\n{sources}\n{model}\n{more}\n'
        self.path.write_text(text, encoding="utf-8")
        return self.path

    def samples(self):
        return pd.read_csv(self.results / "samples.csv")

    def snapshot(self):
        return {path.name: path.read_bytes() for path in self.results.iterdir() if path.is_file()}


def inputs_of(folder, text):
    """The inputs of a study whose plots are never read."""
    folder.mkdir(exist_ok=True)
    plots = '[plots]\npath = "plots.csv"\ntarget = "volume"\nradius_m = 45\n'
    (folder / "study.toml").write_text(plots + text, encoding="utf-8")
    return Inputs(read_settings(folder / "study.toml"), folder, folder / "cache")


def feature_images(inputs):
    """Every feature on the whole grid, by name."""
    stack, whole = inputs.stack(inputs.features), inputs.grid.whole
    stack.prepare([whole])
    return dict(zip((one.name for one in inputs.features), stack.read(whole), strict=True))


def require_cloud_optimised(path):
    """Tiled, with every directory before the pixels, and those from the smallest overview up.

    GDAL 3.10 gives its tag LAYOUT only to files whose bands are interleaved by pixel.
    """
    with rasterio.open(path) as dataset:
        assert set(dataset.block_shapes) == {(512, 512)}
        levels = [None, *range(len(dataset.overviews(1)))]
        directories, pixels = (
            [int(dataset.get_tag_item(name, "TIFF", 1, level)) for level in levels]
            for name in ("IFD_OFFSET", "BLOCK_OFFSET_0_0")
        )
        assert max(dataset.shape) <= 512 * 2 ** (len(levels) - 1)
    places = [*directories, *reversed(pixels)]
    assert places[0] < 300 and places == sorted(places)
