"""Time frozen trees beside their peers on a synthetic landscape, and check that results agree.

    python scripts/benchmark_trees.py                     # every row, at full size
    python scripts/benchmark_trees.py forest --plots 100 --side 500 --threads 1 --cpu-time

The geotiff row needs the extra `benchmarks`.
"""

import argparse
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from harness import Landscape, best_time, measure, show
from joblib import cpu_count
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from xgboost import XGBRegressor

from gee_forest.models.freeze import freeze

TREES = 300
ONCE = {"cpu_time": False, "repeats": 1}
CHUNKS = {"band": -1, "y": 512, "x": 512}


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
    # Its threads can empty the warning filters, at which every tree prints a warning.
    with warnings.catch_warnings(record=True), ThreadPoolExecutor(threads) as pool:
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
        # On a large raster the peer takes minutes, and runs once.
        runs = options if options.raster_side <= 1000 else argparse.Namespace(**ONCE)
        their_seconds, _ = best_time(lambda: map_with_peer(peer, folder), runs)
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
    files = folder / "model.gfm", folder / "features.tif"
    measure("-m", "gee_forest", "predict", *files, "-o", folder / "out.tif")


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
