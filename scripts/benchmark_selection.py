"""Time top-k selection, inside five folds and on all plots, against a plain scikit-learn loop.

The loop scores every k on five inner folds with the model that is finally fitted. The times are
CPU seconds, summed over the six fits.
"""

import argparse
import time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from gee_forest.ensembles.recipes import MODELS, build_pipeline
from gee_forest.models.tuning import fit_copy

FOLDS = KFold(5, shuffle=True, random_state=0)
PARAMETERS = {"knn": {"k": 5}}  # The loop would need 30 times as long to tune k as well.
PEERS = {
    "mlr": [("model", LinearRegression())],
    "ridge": [("scale", StandardScaler()), ("model", RidgeCV(np.logspace(-3, 4, 29)))],
    "knn": [("scale", StandardScaler()), ("model", KNeighborsRegressor(5, weights="distance"))],
}
FOREST = RandomForestRegressor(300, max_features=1 / 3, min_samples_split=5, random_state=0)


def synthetic_plots(plots, features):
    """Correlated features, like bands and their indices, and a target that saturates."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(plots, 4))
    table = causes @ random.normal(size=(4, features)) + random.normal(size=(plots, features))
    target = 5 + 2 * np.tanh(causes[:, 0]) + causes[:, 1] + random.normal(0, 0.5, plots)
    return pd.DataFrame(table).add_prefix("band"), pd.Series(target)


def plain_loop(name, features):
    steps = PEERS.get(name) or [("model", FOREST if name == "rf" else MODELS[name].build(0))]
    pipeline = Pipeline([("top", SelectKBest(f_regression)), *steps])
    return GridSearchCV(pipeline, {"top__k": range(2, features + 1)}, cv=FOLDS)


def timed_fit(model, X, y):
    start = time.process_time()
    return fit_copy(model, X, y, None), time.process_time() - start


def nested(model, X, y, repeats):
    """The least CPU time of the six fits, and their held-out R²."""
    training, held_out = zip(*FOLDS.split(X), strict=True)
    times = []
    for _ in range(repeats):
        jobs = (delayed(timed_fit)(model, X[rows], y[rows]) for rows in [*training, slice(None)])
        with parallel_config("loky", inner_max_num_threads=1):
            fits, seconds = zip(*Parallel(-1)(jobs), strict=True)
        times.append(sum(seconds))
    predicted = np.empty(len(y))
    for fitted, rows in zip(fits, held_out, strict=False):
        predicted[rows] = fitted.predict(X[rows])
    return min(times), r2_score(y, predicted)


def compare(name):
    X, y = (part.to_numpy() for part in synthetic_plots(99, 22))
    pipeline = build_pipeline(name, "correlation", PARAMETERS.get(name), seed=0)
    ours, our_r2 = nested(pipeline, X, y, repeats=3 if name in PEERS else 1)
    loop, loop_r2 = nested(plain_loop(name, X.shape[1]), X, y, repeats=1)
    print(
        f"{name:<8}{loop / ours:6.1f}×   gee_forest {ours:7.3f} s, R² {our_r2:.3f};   "
        f"loop {loop:6.1f} s, R² {loop_r2:.3f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[*PEERS, "xgboost", "gbrt", "rf"])
    for name in parser.parse_args().models:
        compare(name)


if __name__ == "__main__":
    main()
