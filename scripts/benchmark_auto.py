"""Measure the automatic model: its accuracy, the time of a fit, and the cost of a prediction.

Accuracy is the pooled RMSE over five folds, relative to scikit-learn's forest of 200 trees on the
same folds, averaged over fold seeds. It needs the folder of public data sets.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark_selection import synthetic_plots
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, cross_val_predict

import gee_forest as gf
from gee_forest.validation.training import train

# Each folder's target, a pattern for its features, and which plots count.
SETS = {
    "idaho_basal_area": ("Total_BA", r"^(B\dMEAN|HT|CC)", "Total_BA >= 0"),
    "quatre_montagnes": (
        "G_m2_ha",
        r"^(?!(plot_id|X|Y|cluster_id|G_m2_ha|N_ha|D_mean_cm|stratum)$)",
        "G_m2_ha >= 0",
    ),
    "grisons_volume": ("tvol", r"^(mean|stddev|max|q75)$", "tvol >= 0"),
    "norway_biomass": ("biomass.ha", r"^mean\.canopy\.ht$", "`biomass.ha` >= 0"),
    "bartlett_biomass": ("biomass_2002_t_ha", r"^(ELEV|SLOPE)$|_TC\d$", "biomass_2002_t_ha > 0"),
}
SHAPES = [(100, 30), (3000, 60)]
PIXELS = 100_000


def rmse(model, X, y, seed):
    folds = KFold(5, shuffle=True, random_state=seed)
    return root_mean_squared_error(y, cross_val_predict(model, X, y, cv=folds, n_jobs=-1))


def accuracy(options):
    if not options.data:
        raise SystemExit("Name the folder of data sets with --data or GEE_FOREST_TEST_DATA.")
    print(f"{'set':<20}{'shape':>12}{'forest':>9}{'auto':>9}{'ratio':>8}   by seed")
    ratios = []
    for name, (target, pattern, condition) in SETS.items():
        plots = pd.read_csv(Path(options.data, name, "plots.csv")).query(condition)
        X, y = plots.filter(regex=pattern), plots[target]
        forest, auto = (
            np.array([rmse(model, X, y, seed) for seed in range(options.seeds)])
            for model in (RandomForestRegressor(200, random_state=0), gf.AutoRegressor())
        )
        ratios.append(auto.mean() / forest.mean())
        scores = f"{forest.mean():9.2f}{auto.mean():9.2f}{ratios[-1]:8.3f}"
        print(f"{name:<20}{X.shape!s:>12}{scores}   {(auto / forest).round(3)}", flush=True)
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.3f}")


def fit(options):
    """Five outer folds and the final fit, on all cores. The first includes starting the workers."""
    for shape in SHAPES:
        start = time.perf_counter()
        r2 = train(*synthetic_plots(*shape)).summary["r2"]
        print(f"fit {shape}: {time.perf_counter() - start:.1f} s, R² {r2:.3f}", flush=True)


def cpu_seconds(work, argument):
    times = []
    for _ in range(3):
        start = time.process_time()
        work(argument)
        times.append(time.process_time() - start)
    return min(times)


def predict(options):
    """CPU time on one core. The second figure is for a blend that kept every member."""
    from gee_forest.ensembles.members import members

    for plots, features in SHAPES:
        table, target = (part.to_numpy() for part in synthetic_plots(plots + PIXELS, features))
        X, y, pixels = table[:plots], target[:plots], table[plots:].astype(np.float32)
        forest = RandomForestRegressor(300, random_state=0, n_jobs=-1).fit(X, y)
        peer = cpu_seconds(forest.set_params(n_jobs=1).predict, pixels)
        auto = gf.AutoRegressor().fit(X, y)
        actual = frozen_seconds(auto, pixels)
        auto.members_ = [member.model.fit(X, y) for member in members(plots, features, seed=0)]
        auto.weights_ = np.ones(len(auto.members_))
        print(
            f"predict {X.shape}: the forest takes {peer * 1e6 / PIXELS:.1f} s per million pixels; "
            f"auto {actual / peer:.2f} of that, at most {frozen_seconds(auto, pixels) / peer:.2f}",
            flush=True,
        )


def frozen_seconds(model, pixels):
    frozen = gf.freeze(model)
    return cpu_seconds(frozen.predict_pixels, pixels.T[list(frozen.array_columns)])


def main():
    parts = {part.__name__: part for part in (accuracy, fit, predict)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--data", default=os.environ.get("GEE_FOREST_TEST_DATA"))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
