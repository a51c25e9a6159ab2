"""Time `gee-forest chm` beside PDAL on a synthetic forest, and report peak memory.

    python scripts/benchmark_chm.py --points 10000000 --pdal /path/to/pdal

Both read one LAZ file, drop classed noise, and write a TIN terrain model, a surface model and
the highest point above the TIN, compressed, at 1 m. PDAL is spared the search for isolated
points and the overviews. Both run as fresh processes, after a small run that fills caches.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np
import rasterio
from pyproj import CRS

POINTS_PER_M2 = 10
WEST, SOUTH = 500_000, 5_200_000
STRIP_M = 50


def side_m(points: int) -> int:
    return round((points / POINTS_PER_M2) ** 0.5)


def terrain(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 500 + 0.1 * x + 20 * np.sin(x / 90) + 15 * np.cos(y / 70)


def write_forest(path: Path, points: int, classified: bool) -> None:
    """Strips of scan lines over cone-shaped crowns; a fifth of the returns are ground."""
    random, side = np.random.default_rng(0), side_m(points)
    header = laspy.LasHeader(point_format=6)
    header.offsets = WEST, SOUTH, 0
    header.add_crs(CRS("EPSG:32610"))
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, side, STRIP_M):
            width = min(STRIP_M, side - start)
            count = width * side * POINTS_PER_M2
            x = start + random.uniform(0.01, width - 0.01, count)
            y = np.sort(random.uniform(0.01, side - 0.01, count))
            is_ground = random.random(count) < 0.2
            crown = (30 - 3 * np.hypot(x % 8 - 4, y % 8 - 4)) * random.beta(5, 1, count)
            strip = laspy.ScaleAwarePointRecord.zeros(count, header=header)
            strip.x, strip.y = WEST + x, SOUTH + y
            strip.z = terrain(x, y) + np.where(is_ground, 0, crown)
            strip.classification[:] = np.where(is_ground, 2, 5) if classified else 1
            strip.return_number[:] = strip.number_of_returns[:] = np.ones(count, np.uint8)
            writer.write_points(strip)


def pdal_pipeline(cloud: Path, side: int, classified: bool) -> Path:
    grid = {"resolution": 1, "origin_x": WEST, "origin_y": SOUTH, "width": side, "height": side}
    tiff = {"data_type": "float32", "gdalopts": "COMPRESS=DEFLATE,ZLEVEL=1,TILED=YES"}
    highest = {"type": "writers.gdal", "output_type": "max", "binmode": True, **grid, **tiff}
    chm, dsm, dtm = (str(cloud.with_name(f"pdal_{name}.tif")) for name in ("chm", "dsm", "dtm"))
    stages = [
        str(cloud),
        {"type": "filters.expression", "expression": "Classification != 7 && Classification != 18"},
        *([] if classified else [{"type": "filters.csf"}]),
        {"type": "filters.hag_delaunay"},
        {**highest, "filename": dsm},
        {**highest, "filename": chm, "dimension": "HeightAboveGround"},
        {"type": "filters.expression", "expression": "Classification == 2"},
        {"type": "filters.delaunay"},
        {"type": "filters.faceraster", **grid},
        {"type": "writers.raster", "filename": dtm, **tiff},
    ]
    path = cloud.with_suffix(".json")
    path.write_text(json.dumps(stages))
    return path


def measure(command: list) -> str:
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed.")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    cpu = usage.ru_utime + usage.ru_stime
    return f"{time.perf_counter() - start:6.1f} s, {cpu:6.1f} s of CPU, peak {peak_mb:5.0f} MB"


def compare(folder: Path, points: int, pdal: str | None, classified: bool) -> dict[str, str]:
    cloud = folder / "forest.laz"
    # In a process of its own, since a child's peak memory starts from its parent's.
    maker = multiprocessing.Process(target=write_forest, args=(cloud, points, classified))
    maker.start()
    maker.join()
    commands = {"gee-forest": [sys.executable, "-m", "gee_forest", "chm", cloud]}
    commands["gee-forest"] += ["-o", folder / "chm.tif"]
    if pdal:
        commands["PDAL"] = [pdal, "pipeline", pdal_pipeline(cloud, side_m(points), classified)]
    return {name: measure(command) for name, command in commands.items()}


def read(path: Path) -> np.ma.MaskedArray:
    with rasterio.open(path) as dataset:
        return dataset.read(1, masked=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=10_000_000)
    parser.add_argument("--pdal", default=shutil.which("pdal"), help="the program; optional")
    parser.add_argument("--unclassified", action="store_true", help="time the ground filters too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compare(folder, 10_000, options.pdal, not options.unclassified)
        results = compare(folder, options.points, options.pdal, not options.unclassified)
        for program, result in results.items():
            print(f"{program:<11}{result}")
        rows, cols = np.indices((side_m(options.points),) * 2) + 0.5
        errors = read(folder / "chm_dtm.tif") - terrain(cols, rows[::-1])
        print(f"Terrain is {np.sqrt(np.mean(errors**2)):.3f} m RMS from the truth.")
        if options.pdal:
            differences = np.abs(read(folder / "chm.tif") - read(folder / "pdal_chm.tif"))
            print(f"Canopy height differs from PDAL's by {differences.mean():.3f} m on average.")


if __name__ == "__main__":
    main()
