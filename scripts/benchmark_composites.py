"""Time of a median composite of Sentinel-2 scenes: the local engine, and rasterio with numpy.

Usage: python scripts/benchmark_composites.py [--side 1536] [--workers 2]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from pyproj import CRS
from rasterio.transform import from_origin
from rasterio.windows import Window

from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Composite, Folder
from gee_forest.grid import Grid, Tile
from gee_forest.local.engine import LocalEngine
from gee_forest.local.files import Files
from gee_forest.tiles import run_parallel, split

# Pixel sizes in metres.
BANDS = {"B2": 10, "B3": 10, "B4": 10, "B8": 10, "B11": 20, "B12": 20}
DAYS = [date(2022, 6, day) for day in range(1, 25)]
CORNER, EPSG, TILE = (400_000, 3_000_000), "EPSG:32650", 512


def write_band(path: Path, values: np.ndarray, size: int) -> None:
    with rasterio.open(
        path, "w", "GTiff", *values.shape, 1, EPSG, from_origin(*CORNER, size, size), values.dtype,
        nodata=0, tiled=True, compress="deflate", zlevel=1,
    ) as dataset:  # fmt: skip
        dataset.write(values, 1)


def write_scene(folder: Path, side: int, day: date) -> None:
    """Noisy bands, a third of them under square clouds."""
    random, scene = np.random.default_rng(day.toordinal()), folder / f"{day:%Y%m%d}"
    scene.mkdir()
    for band, size in BANDS.items():
        shape = (side * 10 // size,) * 2
        write_band(scene / f"{band}.tif", random.integers(500, 1500, shape, "uint16"), size)
    classes = random.choice([4, 5, 9], (side // 64 + 1,) * 2).astype("uint8")
    sky = classes.repeat(32, 0).repeat(32, 1)
    write_band(scene / "SCL.tif", sky[: side // 2, : side // 2], 20)


def by_engine(folder: Path, grid: Grid, workers: int) -> list[np.ndarray]:
    sensor = SENSORS["sentinel-2"]
    rule = sensor.cloud_mask("scl")
    scenes = sensor.scenes(DAYS[0], DAYS[-1], rule, Folder(".", "sentinel-2", offset=0))
    nodes = [Composite(scenes, "median", sensor.clear_value(band, rule)) for band in BANDS]
    engine, tiles = LocalEngine(grid, Files(folder)), split(grid.whole, TILE)
    engine.prepare(nodes, tiles)
    return list(run_parallel(partial(engine.read, nodes), tiles, "Compositing", workers))


def by_numpy(folder: Path, grid: Grid, workers: int) -> list[np.ndarray]:
    def read(band: str, size: int, tile: Tile) -> np.ndarray:
        factor, layers = size // 10, []
        window = Window(*(n // factor for n in (tile.col, tile.row, tile.width, tile.height)))
        for path in sorted(folder.glob(f"*/{band}.tif")):
            with rasterio.open(path) as dataset:
                layers.append(dataset.read(1, window=window))
        stack = np.array(layers)
        return stack if factor == 1 else stack.repeat(factor, 1).repeat(factor, 2)

    def composite(tile: Tile) -> np.ndarray:
        clear, medians = np.isin(read("SCL", 20, tile), [4, 5, 6]), []
        for band, size in BANDS.items():
            stored = read(band, size, tile)
            values = np.where(clear & (stored > 0), stored, np.float32("nan"))
            medians.append(np.nanmedian(values, axis=0).astype(np.float64) * 0.0001)
        return np.array(medians, np.float32)

    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(composite, split(grid.whole, TILE)))


def timed(name: str, work: Callable[[], list[np.ndarray]]) -> tuple[list[np.ndarray], float]:
    started, cpu = time.perf_counter(), time.process_time()
    tiles = work()
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.1f} s, {time.process_time() - cpu:.1f} s of CPU time")
    return tiles, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1536, help="pixels of 10 m, an even number")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    side, workers = options.side // 2 * 2, options.workers
    warnings.filterwarnings("ignore", "All-NaN slice")
    grid = Grid(CRS(EPSG), from_origin(*CORNER, 10, 10), side, side)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(partial(write_scene, folder, side), DAYS))
        # A first, small run compiles the kernels.
        by_engine(folder, grid.crop(Tile(0, 0, 8, 8)), workers)
        print(f"{len(DAYS)} scenes of {side} x {side} pixels and {len(BANDS)} bands")
        found, ours = timed("gee_forest", partial(by_engine, folder, grid, workers))
        expected, plain = timed("rasterio and numpy", partial(by_numpy, folder, grid, workers))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)
    print(f"The results are equal, and gee_forest is {plain / ours:.1f} times as fast.")


if __name__ == "__main__":
    main()
