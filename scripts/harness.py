"""What the benchmarks share: synthetic land, and clocks."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import rasterio
import shapely
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

CRS, WEST, NORTH, PIXEL_M = "EPSG:32650", 500_000, 3_000_000, 10
TRANSFORM = rasterio.Affine(PIXEL_M, 0, WEST, 0, -PIXEL_M, NORTH)
PATCH_SIZES = (3, 6, 12, 24)  # Pixels over which each hidden property of the land varies.
BAND_NOISE = 0.5
PLOT_NOISE = 15
LARGEST_PATCH = 1000
STUDY = """
[plots]
path = "plots.csv"
target = "volume"
unit = "m3/ha"
crs = "EPSG:32650"
[[rasters]]
path = "bands.tif"
[region]
mask = "none"
[design]
kind = "random"
[units]
path = "units.gpkg"
"""
FOREST = '[model]\nname = "rf"\nselection = "none"\n'


class Landscape:
    """Bands that mix a few smooth fields with noise of their own, and a target to learn."""

    def __init__(self, side: int, bands: int, seed: int = 0) -> None:
        self.rng, self.side = np.random.default_rng(seed), side
        self.names = [f"band{number}" for number in range(bands)]
        hidden = np.stack([self._field(size) for size in PATCH_SIZES])
        self.stack = self.rng.standard_normal((bands, len(hidden)), np.float32) @ hidden
        for band in self.stack:
            band += BAND_NOISE * self._field(1.5)
        self.target = 100 + 30 * hidden[0] + 20 * np.sin(2 * hidden[1]) + 10 * hidden[2] * hidden[3]

    def table(self, pixels: Any = slice(None)) -> pd.DataFrame:
        return pd.DataFrame(self.stack[:, pixels].T, columns=self.names)

    def plots(self, number: int) -> tuple[pd.DataFrame, np.ndarray]:
        rng = np.random.default_rng(number)
        pixels = rng.choice(len(self.target), number, replace=False)
        return self.table(pixels), self.target[pixels] + rng.normal(0, PLOT_NOISE, number)

    def write(self, path: Path, side: int | None = None, tiled: bool = True) -> None:
        """As a GeoTIFF, repeated until it has `side` pixels each way."""
        side, patch = side or self.side, self.stack.reshape(-1, self.side, self.side)
        grid = side, side, len(patch), CRS, TRANSFORM, "float32"
        with rasterio.open(path, "w", "GTiff", *grid, tiled=tiled, bigtiff="IF_NEEDED") as raster:
            raster.descriptions = self.names
            strip = np.tile(patch, -(-side // self.side))[..., :side]
            for row in range(0, side, self.side):
                rows = min(self.side, side - row)
                raster.write(strip[:, :rows], window=Window(0, row, side, rows))

    def _field(self, patch_size: float) -> np.ndarray:
        field = gaussian_filter(self.rng.standard_normal((self.side,) * 2, np.float32), patch_size)
        return (field / field.std()).ravel()


def write_inputs(
    folder: Path,
    *,
    side: int,
    bands: int,
    plots: int,
    units: int,
    seed: int = 0,
    tiled: bool = True,
) -> None:
    """The files of `STUDY`: the plots are a random sample, the units have about 40 vertices."""
    land, rng = Landscape(min(side, LARGEST_PATCH), bands, seed), np.random.default_rng(seed)
    land.write(folder / "bands.tif", side, tiled)

    rows, cols = np.divmod(rng.choice(side**2, plots, replace=False), side)
    x, y = rasterio.transform.xy(TRANSFORM, rows, cols)
    volume = 100 + land.target[rows % land.side * land.side + cols % land.side]
    table = pd.DataFrame({"x": x, "y": y, "volume": volume + rng.normal(0, PLOT_NOISE, plots)})
    table.to_csv(folder / "plots.csv", index=False)

    side_m = side * PIXEL_M
    area = shapely.box(WEST, NORTH - side_m, WEST + side_m, NORTH)
    seeds = shapely.multipoints(rng.uniform(area.bounds[:2], area.bounds[2:], (units, 2)))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=area, ordered=True))
    stands = shapely.segmentize(shapely.intersection(cells, area), side_m / units**0.5 / 10)
    gpd.GeoSeries(stands, crs=CRS).to_file(folder / "units.gpkg")


def best_time(work: Callable[[], Any], options: argparse.Namespace) -> tuple[float, Any]:
    clock = time.process_time if options.cpu_time else time.perf_counter
    seconds = []
    for _ in range(options.repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return min(seconds), result


def show(job: str, peer: str, theirs: tuple[float, Any], ours: tuple[float, Any]) -> None:
    (their_seconds, expected), (our_seconds, found) = theirs, ours
    # XGBoost adds its leaves in float32, and maps are stored in float32.
    difference = np.abs(found - expected).max()
    if not difference <= 1e-5 * np.abs(expected).max():
        sys.exit(f"{job}: the results differ from those of {peer} by up to {difference}.")
    print(
        f"| {job} | {len(found):,} | {peer} | {their_seconds:.2f} | {our_seconds:.2f} "
        f"| {their_seconds / our_seconds:.1f}× | {difference:.0e} |",
        flush=True,
    )


class Measured(NamedTuple):
    seconds: float
    gigabytes: float  # The peak of all its processes together, looked at ten times a second.
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure(*arguments: str | Path) -> Measured:
    """One run of Python with these arguments, from its start."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True)
    for look in count():
        with suppress(psutil.NoSuchProcess):
            if look % 10 == 0:
                family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_info().rss for one in family if one.is_running()))
        with suppress(subprocess.TimeoutExpired):
            output, _ = process.communicate(timeout=0.1)
            break
    if process.returncode:
        sys.exit(f"{arguments} failed.")
    return Measured(time.perf_counter() - started, peak / 1e9, output)
