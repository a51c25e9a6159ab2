"""The demo: a synthetic study, written to disk and run."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely
from geopandas import GeoDataFrame, GeoSeries

from gee_forest.errors import InputError
from gee_forest.estimation.survey import WHOLE
from gee_forest.estimation.zonal import read_bands, zonal_sums
from gee_forest.estimation.zonal_zones import Zones
from gee_forest.grid import Grid
from gee_forest.metrics import regression_scores
from gee_forest.plots.output import write_csv
from gee_forest.study.run import Run
from gee_forest.study.steps import MAP
from gee_forest.study.study import Study
from gee_forest.study.synthetic import GRID, SyntheticForest, compartments, synthetic_forest

PLOTS = 200
TRUTH = "synthetic_true_volume.tif"
STUDY = """\
version = 1
title = "Synthetic mountain forest"
note = "Synthetic data: the plots, imagery and terrain are computer-made and show no real place."

[plots]
path = "synthetic_plots.csv"
target = "volume"
unit = "m3/ha"
id = "plot_id"
x = "x"
y = "y"
crs = "EPSG:32650"

[region]
path = "synthetic_region.geojson"
mask = "synthetic_forest_mask.tif"

[[rasters]]
path = "synthetic_reflectance.tif"
scale = 0.0001
indices = ["NDVI", "EVI", "NDMI"]

[[rasters]]
path = "synthetic_canopy_height.tif"

[[rasters]]
path = "synthetic_elevation.tif"

[design]
kind = "random"

[units]
path = "synthetic_units.geojson"
id = "name"
"""


def demo(folder: str | PathLike[str] = "gee-forest-demo") -> Run:
    """Write the synthetic study, run it, and compare its map and its total with the known truth."""
    folder = Path(folder)
    write_demo(folder)
    study = Study.load(folder)
    run = study.run()
    with rasterio.open(run.folder / MAP) as mapped, rasterio.open(folder / TRUTH) as truth:
        predicted = mapped.read(1)
        true = truth.read(1, window=truth.window(*mapped.bounds), out_shape=mapped.shape)
    known = ~np.isnan(predicted)
    scores = regression_scores(true[known], predicted[known])
    whole, true_m3 = run.facts["estimate"]["whole"][0], _true_total_m3(study)
    verdict = "within" if whole["total_lower"] <= true_m3 <= whole["total_upper"] else "outside"
    lines = (
        f"truth    against the synthetic volume of every mapped pixel: R² {scores['r2']:.2f}, "
        f"RMSE {scores['rmse']:.1f} m3/ha",
        f"total    estimated {whole['total']:,.0f} m3, 95 % interval {whole['total_lower']:,.0f} "
        f"to {whole['total_upper']:,.0f}; the true total is {true_m3:,.0f} m3, {verdict} it",
    )
    return replace(run, summary=(*run.summary, *lines))


def _true_total_m3(study: Study) -> float:
    """The synthetic volume is known under the cloud too, and is zero outside the forest."""
    zones = Zones(GRID, region=study.open()[1].region)
    return zonal_sums(zones, partial(read_bands, study.path.parent / TRUTH)).totals[WHOLE, 0]


@contextmanager
def adding_files(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files join `folder`. One that is there must be the same."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the demo a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        yield Path(scratch)
        moves = {path: folder / path.name for path in Path(scratch).iterdir()}
        for new, old in moves.items():
            if old.exists() and old.read_bytes() != new.read_bytes():
                raise InputError(
                    f"{old} exists and is not the demo's own. Give the demo a new folder, or run "
                    f"what is there with: gee-forest run {folder}"
                )
        for new, old in moves.items():
            new.replace(old)


def write_demo(folder: Path) -> None:
    random = np.random.default_rng(0)
    forest = synthetic_forest(random)
    stored = {name: np.nan_to_num(band * 10_000) for name, band in forest.reflectance.items()}
    with adding_files(folder) as new:
        write_raster(new / "synthetic_reflectance.tif", stored, "uint16", nodata=0)
        write_raster(new / "synthetic_forest_mask.tif", {"forest": forest.is_forest}, "uint8")
        height = {"height": forest.canopy_height_m}
        write_raster(new / "synthetic_canopy_height.tif", height, nodata=np.nan)
        write_raster(new / "synthetic_elevation.tif", {"elevation": forest.elevation_m}, step=3)
        write_raster(new / TRUTH, {"volume": forest.volume_m3_ha})
        write_layer(new / "synthetic_region.geojson", {"synthetic": forest.outline})
        write_layer(new / "synthetic_units.geojson", compartments(forest.outline))
        write_csv(_plots(forest, random), new / "synthetic_plots.csv")
        (new / "study.toml").write_text(STUDY, encoding="utf-8")


def _plots(forest: SyntheticForest, random: np.random.Generator) -> pd.DataFrame:
    """A simple random sample of the forest, with measurement error and one lost field sheet."""
    rows, cols = np.nonzero(forest.is_forest)
    x, y = GRID.to_world(rows + 0.5, cols + 0.5)
    inside = np.flatnonzero(shapely.contains_xy(forest.outline, x, y))
    drawn = random.choice(inside, PLOTS, replace=False)
    volume = forest.volume_m3_ha[rows[drawn], cols[drawn]] * random.normal(1, 0.05, PLOTS)
    volume[PLOTS // 2] = np.nan
    ids = [f"synthetic-{number:03}" for number in range(1, PLOTS + 1)]
    return pd.DataFrame({"plot_id": ids, "x": x[drawn], "y": y[drawn], "volume": volume.round(1)})


def write_layer(path: Path, shapes: Mapping[str, shapely.Geometry], column: str = "name") -> None:
    in_degrees = GeoSeries(list(shapes.values()), crs=GRID.crs).segmentize(100).to_crs(4326)
    layer = GeoDataFrame({column: list(shapes)}, geometry=in_degrees)
    path.write_text(layer.to_json(drop_id=True), encoding="utf-8")


def write_raster(
    path: Path,
    bands: Mapping[str, np.ndarray],
    dtype: str = "float32",
    *,
    nodata: float | None = None,
    step: int = 1,
    grid: Grid = GRID,
) -> None:
    values = np.stack(list(bands.values()))[:, step // 2 :: step, step // 2 :: step]
    count, height, width = values.shape
    t = grid.transform
    transform = rasterio.Affine(t.a * step, 0, t.c, 0, t.e * step, t.f)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, grid.crs, transform, dtype, nodata
    ) as dataset:
        dataset.write(values.astype(dtype))
        dataset.descriptions = tuple(bands)
        dataset.update_tags(TIFFTAG_IMAGEDESCRIPTION="Synthetic data of the gee_forest demo")
