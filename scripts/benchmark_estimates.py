"""Time and peak memory of `gee-forest estimate` for many units, beside plain exactextract.

Usage: python scripts/benchmark_estimates.py [--side 10000] [--units 50000]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
from exactextract import exact_extract
from harness import STUDY, measure, write_inputs

from gee_forest.estimation.zonal import read_bands, zonal_sums
from gee_forest.estimation.zonal_zones import Zones
from gee_forest.study.study import Study


def compare_means(folder: Path) -> None:
    """Our own code sums the units' union as well."""
    units, map_path = gpd.read_file(folder / "units.gpkg"), folder / "results" / "map.tif"
    grid, started = Study.load(folder).open()[1].grid, time.perf_counter()
    zonal_sums(Zones(grid, units.geometry), partial(read_bands, map_path))
    print(f"zonal_sums, the map's means alone: {time.perf_counter() - started:.1f} s")
    started = time.perf_counter()
    means = exact_extract(map_path, units, "mean", output="pandas", strategy="raster-sequential")
    print(f"exactextract, the map's means alone: {time.perf_counter() - started:.1f} s")
    ours = pd.read_csv(folder / "results" / "estimates.csv", usecols=["map_mean"])["map_mean"]
    gap = np.abs(ours[1:].to_numpy() / means["mean"] - 1).max()
    print(f"The largest relative difference between the two's means is {gap:.1e}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--units", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, side=options.side, bands=2, plots=200, units=options.units)
        (folder / "study.toml").write_text(f'{STUDY}[model]\nname = "mlr"\nselection = "none"\n')
        measure("-m", "gee_forest", "map", folder)
        print(f"The whole step: {measure('-m', 'gee_forest', 'estimate', folder)}")
        compare_means(folder)


if __name__ == "__main__":
    main()
