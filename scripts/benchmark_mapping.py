"""Time and peak memory of `gee-forest map` on a large raster, and whether tile size matters.

Usage: python scripts/benchmark_mapping.py [--side 10000] [--bands 10] [--striped] [--uncertainty]
"""

import argparse
import hashlib
import sys
import tempfile
from pathlib import Path

import rasterio
from harness import FOREST, STUDY, measure, write_inputs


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
    with tempfile.TemporaryDirectory() as name:
        folder, digests = Path(name), set()
        size = {"side": options.side, "bands": options.bands, "plots": 200, "units": 2}
        write_inputs(folder, **size, tiled=not options.striped)
        study = f"{STUDY}{FOREST}[validation]\nuncertainty = {str(options.uncertainty).lower()}\n"
        for tile_size in options.tile_sizes:
            (folder / "study.toml").write_text(f"{study}[output]\ntile_size = {tile_size}")
            measure("-m", "gee_forest", "fit", folder)
            print(f"tile size {tile_size}: {measure('-m', 'gee_forest', 'map', folder)}")
            digests.add(pixel_digest(folder / "results" / "map.tif"))
    if len(digests) > 1:
        sys.exit("The maps differ.")
    if len(options.tile_sizes) > 1:
        print("Every pixel is the same.")


if __name__ == "__main__":
    main()
