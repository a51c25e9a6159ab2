"""A study scripted plainly with rasterio and scikit-learn on all cores: the peer of a whole run.

Usage: python scripts/plain_study.py FOLDER [blend]

It does the least that gives the same products. It prints the seconds that it spent on uncertainty.
"""

import json
import sys
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import rasterio.shutil
from matplotlib.figure import Figure
from rasterio.features import rasterize
from rasterio.windows import Window
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors

ROWS_AT_ONCE = 256
KERNEL_CENTRES = 300


def blend(plots):
    """The kinds of model that gee_forest blends by default, with less tuning."""
    from sklearn.ensemble import (
        ExtraTreesRegressor,
        HistGradientBoostingRegressor,
        StackingRegressor,
    )
    from sklearn.kernel_approximation import Nystroem
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import SplineTransformer, StandardScaler

    def kernel(alpha, gamma):
        if plots <= KERNEL_CENTRES:
            return make_pipeline(StandardScaler(), KernelRidge(alpha, kernel="rbf", gamma=gamma))
        basis = Nystroem(gamma=gamma, n_components=KERNEL_CENTRES, random_state=0)
        return make_pipeline(StandardScaler(), basis, Ridge(alpha))

    members = {
        "linear": make_pipeline(StandardScaler(), RidgeCV()),
        "splines": make_pipeline(SplineTransformer(degree=1), RidgeCV()),
        "wide": kernel(0.01, 0.01),
        "narrow": kernel(0.1, 0.04),
        "trees": ExtraTreesRegressor(120, min_samples_leaf=2, n_jobs=-1, random_state=0),
        "boosting": HistGradientBoostingRegressor(learning_rate=0.05, max_depth=4),
    }
    return StackingRegressor(list(members.items()), LinearRegression(positive=True))


folder = Path(sys.argv[1])
out = folder / "plain"
out.mkdir(exist_ok=True)
plots, units = pd.read_csv(folder / "plots.csv"), gpd.read_file(folder / "units.gpkg")
source = rasterio.open(folder / "bands.tif")
X, y = np.array(list(source.sample(plots[["x", "y"]].to_numpy()))), plots["volume"].to_numpy()

forest = RandomForestRegressor(300, max_features=1 / 3, min_samples_split=5, n_jobs=-1)
model = blend(len(y)) if "blend" in sys.argv[2:] else forest.set_params(random_state=0)
residuals = y - cross_val_predict(model, X, y, cv=KFold(5, shuffle=True, random_state=0))
model.fit(X, y)
trees = getattr(model, "named_estimators_", {}).get("trees", model)

margin = np.quantile(np.abs(residuals), 0.9)
scale = (trees.feature_importances_ / X.std(axis=0)).astype("float32")
nearest = NearestNeighbors(n_neighbors=1, n_jobs=-1).fit(X * scale)
first, third = np.quantile(nearest.kneighbors()[0], [0.25, 0.75])
threshold = third + 1.5 * (third - first)

profile = source.profile | {"dtype": "float32", "nodata": np.nan, "compress": None}
sums, counts, uncertainty_seconds = np.zeros(len(units) + 1), np.zeros(len(units) + 1), 0.0
with (
    rasterio.open(out / "map.part.tif", "w", **profile | {"count": 1}) as volumes,
    rasterio.open(out / "uncertainty.part.tif", "w", **profile | {"count": 4}) as bands,
):
    for row in range(0, source.height, ROWS_AT_ONCE):
        window = Window(0, row, source.width, min(ROWS_AT_ONCE, source.height - row))
        shape = window.height, window.width
        pixels = source.read(window=window).reshape(source.count, -1).T.astype("float32", "C")
        volume = model.predict(pixels)
        volumes.write(volume.reshape(shape).astype("float32"), 1, window=window)

        shapes = zip(units.geometry, range(1, len(units) + 1), strict=True)
        unit = rasterize(shapes, shape, transform=source.window_transform(window), dtype="int32")
        sums += np.bincount(unit.ravel(), volume, len(sums))
        counts += np.bincount(unit.ravel(), minlength=len(sums))

        started = time.perf_counter()
        distance = nearest.kneighbors(pixels * scale)[0][:, 0]
        layers = [volume - margin, volume + margin, distance, distance <= threshold]
        bands.write(np.array(layers, "float32").reshape(4, *shape), window=window)
        uncertainty_seconds += time.perf_counter() - started

options = {"driver": "COG", "compress": "DEFLATE", "level": 1, "num_threads": "ALL_CPUS"}
rasterio.shutil.copy(out / "map.part.tif", out / "map.tif", **options)
started = time.perf_counter()
rasterio.shutil.copy(out / "uncertainty.part.tif", out / "uncertainty.tif", **options)
uncertainty_seconds += time.perf_counter() - started

# The difference estimator: the map's mean, corrected by the plots' held-out residuals.
points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(plots["x"], plots["y"]), crs=units.crs)
by_unit = points.assign(residual=residuals).sjoin(units).groupby("index_right")["residual"]
units["mean"] = pd.Series(sums[1:] / counts[1:]).add(by_unit.mean(), fill_value=0)
units["mean_se"] = by_unit.sem()
units.to_file(out / "estimates.gpkg")

figure = Figure((14, 4))
agreement, picture, stands = figure.subplots(1, 3)
agreement.scatter(y, y - residuals)
with rasterio.open(out / "map.tif") as volumes:
    picture.imshow(volumes.read(1, out_shape=(1000, 1000)))
units.plot("mean", ax=stands)
figure.savefig(out / "report.png")

found = {"rmse": np.sqrt(np.mean(residuals**2)), "uncertainty_seconds": uncertainty_seconds}
print(json.dumps(found | {"mean": sums.sum() / counts.sum() + residuals.mean()}))
