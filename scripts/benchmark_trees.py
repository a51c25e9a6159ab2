"""Time frozen trees beside their peers on a synthetic landscape, and check that results agree.

    python scripts/benchmark_trees.py                     # every row, at full size
    python scripts/benchmark_trees.py forest --plots 100 --side 500 --threads 1 --cpu-time

The geotiff row needs `pip install sklearn-raster rioxarray "dask[array]"`.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from joblib import cpu_count
from scipy.ndimage import gaussian_filter
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from xgboost import XGBRegressor

from gee_forest.models.freeze import freeze

TREES = 300
CHUNKS = {"band": -1, "y": 512, "x": 512}
PATCH_SIZES = (3, 6, 12, 24)  # Pixels over which each hidden property of the land varies.
BAND_NOISE = 0.5


class Landscape:
    """Bands that mix a few smooth fields with noise of their own, and a target to learn."""

    def __init__(self, side: int, bands: int) -> None:
        self.rng, self.side = np.random.default_rng(0), side
        self.names = [f"band{number}" for number in range(bands)]
        hidden = np.stack([self._field(size) for size in PATCH_SIZES])
        self.stack = self.rng.standard_normal((bands, len(hidden)), np.float32) @ hidden
        for band in self.stack:
            band += BAND_NOISE * self._field(1.5)
        self.target = 100 + 30 * hidden[0] + 20 * np.sin(2 * hidden[1]) + 10 * hidden[2] * hidden[3]

    def table(self, pixels: Any = slice(None)) -> pd.DataFrame:
        return pd.DataFrame(self.stack[:, pixels].T, columns=self.names)

    def plots(self, count: int) -> tuple[pd.DataFrame, np.ndarray]:
        rng = np.random.default_rng(count)
        pixels = rng.choice(len(self.target), count, replace=False)
        return self.table(pixels), self.target[pixels] + rng.normal(0, 15, count)

    def write(self, path: Path) -> None:
        grid = {"crs": "EPSG:32650", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 3e6)}
        shape = {"width": self.side, "height": self.side, "count": len(self.names)}
        with rasterio.open(path, "w", dtype="float32", tiled=True, **grid, **shape) as raster:
            raster.write(self.stack.reshape(-1, self.side, self.side))
            raster.descriptions = self.names

    def _field(self, patch_size: float) -> np.ndarray:
        field = gaussian_filter(self.rng.standard_normal((self.side,) * 2, np.float32), patch_size)
        return (field / field.std()).ravel()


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


def compare(job: str, estimator: Any, land: Landscape, options: argparse.Namespace) -> None:
    table, model = land.table(), freeze(estimator)
    model.predict(table[:1])  # Compile, or read the cache.
    theirs = best_time(lambda: predict_on_threads(estimator, table, options.threads), options)
    if options.threads == 1:
        ours = best_time(lambda: model.predict_pixels(land.stack), options)
    else:
        ours = best_time(lambda: model.predict(table), options)
    show(job, type(estimator).__name__, theirs, ours)


def predict_on_threads(estimator: Any, table: pd.DataFrame, threads: int) -> np.ndarray:
    if "n_jobs" in estimator.get_params():
        return estimator.set_params(n_jobs=threads).predict(table)
    # scikit-learn's boosting has no threads of its own, so it is lent as many as we use.
    parts = [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), threads)]
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(estimator.predict, parts)))


def forest(options: argparse.Namespace) -> None:
    land = Landscape(options.side, options.bands)
    for count in options.plots:
        estimator = RandomForestRegressor(TREES, n_jobs=options.threads, random_state=0)
        compare(f"Forest, {count:,} plots", estimator.fit(*land.plots(count)), land, options)


def boosted(options: argparse.Namespace) -> None:
    land = Landscape(options.side, options.bands)
    plots = land.plots(options.boosted_plots)
    for depth in options.depths:
        for library in (GradientBoostingRegressor, XGBRegressor):
            estimator = library(
                n_estimators=TREES, max_depth=depth, learning_rate=0.05, random_state=0
            )
            compare(f"Boosted, depth {depth}", estimator.fit(*plots), land, options)


def geotiff(options: argparse.Namespace) -> None:
    """Our time includes starting Python and every import. The peer's does not."""
    from sklearn_raster import FeatureArrayEstimator

    land = Landscape(options.raster_side, options.bands)
    peer = FeatureArrayEstimator(RandomForestRegressor(TREES, random_state=0))
    table, target = land.plots(100)
    model = freeze(peer.fit(table, target).wrapped_estimator)
    model.predict(table)  # Fill the cache of compiled kernels.
    with TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "model.gfm")
        land.write(folder / "features.tif")
        del land
        their_seconds, _ = best_time(lambda: map_with_peer(peer, folder), options)
        our_seconds, _ = best_time(lambda: map_with_command(folder), options)
        theirs = their_seconds, read_pixels(folder / "peer.tif")
        ours = our_seconds, read_pixels(folder / "out.tif")
    show("GeoTIFF to GeoTIFF, 100 plots", "sklearn-raster", theirs, ours)


def map_with_peer(peer: Any, folder: Path) -> None:
    import dask
    import rioxarray

    with (
        dask.config.set(scheduler="threads", num_workers=cpu_count()),
        rioxarray.open_rasterio(folder / "features.tif", chunks=CHUNKS) as bands,
    ):
        answer = peer.predict(bands.assign_coords(band=list(bands.attrs["long_name"])))
        answer.astype("float32").rio.to_raster(folder / "peer.tif", tiled=True, lock=True)


def map_with_command(folder: Path) -> None:
    (folder / "out.tif").unlink(missing_ok=True)
    command = ["predict", "model.gfm", "features.tif", "-o", "out.tif"]
    subprocess.run(
        [sys.executable, "-m", "gee_forest", *command],
        cwd=folder,
        check=True,
        stdout=subprocess.DEVNULL,
    )


def read_pixels(path: Path) -> np.ndarray:
    with rasterio.open(path) as raster:
        return raster.read(1).ravel()


ROWS = {"forest": forest, "boosted": boosted, "geotiff": geotiff}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", default=list(ROWS), help=f"any of {', '.join(ROWS)}; all by default")
    add("--side", type=int, default=1000, help="side of the image in memory, in pixels")
    add("--raster-side", type=int, default=5000, help="side of the GeoTIFF, in pixels")
    add("--bands", type=int, default=10)
    add("--plots", type=int, nargs="+", default=[100, 500, 3000], help="for the forests")
    add("--boosted-plots", type=int, default=1000)
    add("--depths", type=int, nargs="+", default=[4, 6], help="for the boosted trees")
    add("--threads", type=int, choices=sorted({1, cpu_count()}), default=cpu_count())
    add("--repeats", type=int, default=3, help="the best of these runs counts")
    add("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    if "geotiff" in options.rows and (options.cpu_time or options.threads != cpu_count()):
        parser.error("the geotiff row is always timed on all cores, in wall time")
    return options


def main() -> None:
    options = parse_arguments()
    print(f"Synthetic data, {options.bands} bands, {TREES} trees, threads: {options.threads}\n")
    print("| Job | Pixels | Peer | Peer (s) | gee-forest (s) | Speed-up | Largest difference |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for row in options.rows:
        ROWS[row](options)


if __name__ == "__main__":
    main()
