"""How often the 90 % prediction intervals hold the truth, on lidar heights and on synthetic data.

    python scripts/check_intervals.py DATA/bc_landsat_lidar --model rf --selection none

Each sample of 100 pixels trains a model, whose intervals are checked on all other pixels.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.warp import Resampling, reproject

from gee_forest.validation.training import train

MISS = 0.1


def lidar_pixels(folder):
    """The 2008 bands and terrain of each Landsat pixel that lidar covers, and its mean height."""
    columns = {}
    for name in ("landsat_2008", "dem", "slope"):
        with rasterio.open(folder / f"{name}.tif") as raster:
            bands = raster.read(masked=True).astype(float).filled(np.nan)
            grid = {"dst_transform": raster.transform, "dst_crs": raster.crs}
        columns |= {f"{name}_{at}": band.ravel() for at, band in enumerate(bands, start=1)}
    height = np.full(bands.shape[1:], np.nan)
    with rasterio.open(folder / "lidar_p95_20m.tif") as lidar:
        source = rasterio.band(lidar, 1)
        reproject(source, height, dst_nodata=np.nan, resampling=Resampling.average, **grid)
    places = pd.MultiIndex.from_product(map(range, height.shape), names=["row", "column"])
    return pd.DataFrame(columns | {"target": height.ravel()}, places).dropna()


def synthetic_pixels(count=6000):
    """The error's standard deviation triples from the lowest values to the highest."""
    random = np.random.default_rng(0)
    pixels = pd.DataFrame(random.random((count, 4))).add_prefix("band")
    sd = 10 + 20 * pixels.band0
    return pixels.assign(target=100 + 200 * pixels.band0 + random.normal(0, sd))


def interval_score(lower, upper, truth):
    """Width plus a penalty for each miss; lower is better (Gneiting and Raftery 2007)."""
    return np.mean(upper - lower + 2 / MISS * np.abs(truth - np.clip(truth, lower, upper)))


def check(pixels, plots, seed, **settings):
    sample = pixels.sample(plots, random_state=seed)
    others = pixels.drop(sample.index)
    training = train(sample.drop(columns="target"), sample.target, seed=seed, **settings)
    found = training.model.uncertainty.table(training.model, others)
    covered = others.target.between(found.lower, found.upper)
    thirds = covered.groupby(pd.qcut(found.prediction.rank(method="first"), 3, labels=False)).mean()
    errors = np.sort(np.abs(training.predictions - sample.target))
    half = errors[int(np.ceil((plots + 1) * (1 - MISS))) - 1]
    constant = np.maximum(found.prediction - half, 0), found.prediction + half
    return {
        "covered": covered.mean(),
        **dict(zip(("low", "middle", "high"), thirds, strict=True)),
        "score": interval_score(found.lower, found.upper, others.target),
        "constant_score": interval_score(*constant, others.target),
        "applicable": found.applicable.mean(),
    }


def repeat(pixels, plots, samples, **settings):
    pixels = pixels.reset_index(drop=True)
    return pd.DataFrame([check(pixels, plots, seed, **settings) for seed in range(samples)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data set bc_landsat_lidar")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--selection", default="auto")
    parser.add_argument("--samples", type=int, default=50)
    parser.add_argument("--plots", type=int, default=100)
    settings = vars(parser.parse_args())
    sets = {"lidar": lidar_pixels(settings.pop("folder")), "synthetic": synthetic_pixels()}
    for name, pixels in sets.items():
        print(f"{name}: {len(pixels):,} pixels, {settings}")
        print(repeat(pixels, **settings).agg(["mean", "std", "min"]).round(3), end="\n\n")


if __name__ == "__main__":
    main()
