"""Time and peak memory of `gee-forest map` on a large raster, and whether tile size matters.

Usage: python scripts/benchmark_mapping.py [--side 10000] [--bands 10] [--striped] [--uncertainty]
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter

PATCH = 1000
STUDY = """
[plots]
path = "plots.csv"
target = "volume"
crs = "EPSG:32650"
[[rasters]]
path = "bands.tif"
[model]
name = "rf"
selection = "none"
[validation]
uncertainty = {uncertainty}
[output]
tile_size = {tile_size}
"""


def write_inputs(folder: Path, side: int, bands: int, striped: bool) -> None:
    """Smooth float32 bands, repeated with a drift, and 200 plots in the first patch."""
    random = np.random.default_rng(0)
    patch = gaussian_filter(random.normal(size=(bands, PATCH, PATCH)), (0, 6, 6), mode="wrap")
    patch = (patch / patch.std() + 0.2 * random.normal(size=patch.shape)).astype("float32")
    transform = from_origin(500_000, 3_000_000, 10, 10)
    with rasterio.open(
        folder / "bands.tif", "w", "GTiff", side, side, bands, "EPSG:32650", transform, "float32",
        tiled=not striped, bigtiff="YES",
    ) as dataset:  # fmt: skip
        for row in range(0, side, PATCH):
            strip = np.tile(patch[:, : side - row], -(-side // PATCH))[..., :side] + row / side
            dataset.write(strip, window=Window(0, row, side, strip.shape[1]))
    rows, cols = random.integers(0, min(side, PATCH), (2, 200))
    x, y = rasterio.transform.xy(transform, rows, cols)
    volume = 200 + 30 * patch[:3, rows, cols].sum(axis=0) + random.normal(0, 20, 200)
    pd.DataFrame({"x": x, "y": y, "volume": volume}).to_csv(folder / "plots.csv", index=False)


def measure(step: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak resident megabytes of one command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "gee_forest", step, str(folder)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"gee-forest {step} failed")
    return time.perf_counter() - started, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 977
    )


def pixel_digest(path: Path) -> str:
    with rasterio.open(path) as dataset:
        return hashlib.sha256(dataset.read(1)).hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--bands", type=int, default=10)
    parser.add_argument("--striped", action="store_true")
    parser.add_argument("--uncertainty", action="store_true")
    parser.add_argument("--tile-sizes", type=int, nargs="+", default=[512, 300])
    options = parser.parse_args()
    # Heavy work goes to another process, since a child starts with its parent's peak memory.
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as aside:
        folder, digests = Path(name), set()
        aside.submit(write_inputs, folder, options.side, options.bands, options.striped).result()
        for tile_size in options.tile_sizes:
            (folder / "study.toml").write_text(
                STUDY.format(tile_size=tile_size, uncertainty=str(options.uncertainty).lower())
            )
            measure("fit", folder)
            seconds, megabytes = measure("map", folder)
            digests.add(aside.submit(pixel_digest, folder / "results" / "map.tif").result())
            print(f"tile size {tile_size}: {seconds:.1f} s, peak {megabytes:.0f} MB")
    if len(digests) > 1:
        sys.exit("The maps differ.")
    if len(options.tile_sizes) > 1:
        print("Every pixel is the same.")


if __name__ == "__main__":
    main()
