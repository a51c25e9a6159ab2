"""Time of `gee-forest sample` for 1,000 plots with textures and terrain, as the raster grows.

Usage: python scripts/benchmark_sampling.py [--sides 6400 20000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from rasterio.transform import from_origin, xy
from rasterio.windows import Window

import gee_forest as gf

STUDY = """
[plots]
path = "plots.csv"
target = "volume"
crs = "EPSG:32650"
[[rasters]]
path = "band.tif"
[terrain]
dem = "band.tif"
[[textures]]
of = "band"
window = 5
[[windows]]
of = "band"
"""


def write_study(folder: Path, side: int) -> None:
    random, transform = np.random.default_rng(0), from_origin(400_000, 3_000_000, 10, 10)
    strip = random.integers(100, 200, (1, 256, side), dtype="uint16")
    with rasterio.open(
        folder / "band.tif", "w", "GTiff", side, side, 1, "EPSG:32650", transform, "uint16",
        tiled=True, compress="deflate", zlevel=1,
    ) as dataset:  # fmt: skip
        for row in range(0, side, 256):
            dataset.write(strip[:, : side - row], window=Window(0, row, side, min(256, side - row)))
    x, y = xy(transform, *random.integers(5, side - 5, (2, 1000)))
    plots = pd.DataFrame({"x": x, "y": y, "volume": random.uniform(0, 400, 1000)})
    plots.to_csv(folder / "plots.csv", index=False)
    (folder / "study.toml").write_text(STUDY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[6400, 20_240])
    # The first, small run compiles the kernels.
    for number, side in enumerate([300, *parser.parse_args().sides]):
        with tempfile.TemporaryDirectory() as name:
            write_study(Path(name), side)
            # A file's hash is remembered only once the file is two seconds old.
            time.sleep(2)
            started = time.perf_counter()
            gf.Study.load(name).sample()
            if number:
                print(f"{side**2 / 1e6:.0f} million pixels: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
