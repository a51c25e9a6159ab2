"""Time top-k selection inside five folds against a plain scikit-learn loop, both on all cores.

The loop scores every k on five inner folds, with the model that is finally fitted. It is also
timed with 100 trees, as many as our trial models have. `--defaults` times `train` as it comes.
"""

import argparse
import time

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from gee_forest.ensembles.recipes import MODELS
from gee_forest.models.tuning import draft
from gee_forest.validation.training import train

FOLDS = KFold(5, shuffle=True, random_state=0)


def synthetic_plots(plots, features):
    """Correlated features, like bands and their indices, and a target that saturates."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(plots, 4))
    table = causes @ random.normal(size=(4, features)) + random.normal(size=(plots, features))
    target = 5 + 2 * np.tanh(causes[:, 0]) + causes[:, 1] + random.normal(0, 0.5, plots)
    return pd.DataFrame(table).add_prefix("band"), pd.Series(target)


def plain_loop(model, features, target):
    X, y = features.to_numpy(), target.to_numpy()
    pipeline = Pipeline([("top", SelectKBest(f_regression)), ("model", model)])
    search = GridSearchCV(pipeline, {"top__k": range(2, X.shape[1] + 1)}, cv=FOLDS)
    training, held_out = zip(*FOLDS.split(X), strict=True)
    fits = Parallel(-1)(
        delayed(clone(search).fit)(X[rows], y[rows]) for rows in [*training, np.arange(len(y))]
    )
    predicted = np.empty(len(y))
    for fitted, rows in zip(fits[:-1], held_out, strict=True):
        predicted[rows] = fitted.predict(X[rows])
    return r2_score(y, predicted)


def ours(features, target, **settings):
    return train(features, target, **settings).summary["r2"]


def timed(label, work, *arguments, **settings):
    start = time.perf_counter()
    r2 = work(*arguments, **settings)
    seconds = time.perf_counter() - start
    print(f"{label:<32}{seconds:7.1f} s   R² {r2:.3f}", flush=True)
    return seconds


def compare(name):
    plots, model = synthetic_plots(99, 22), MODELS[name].build(0)
    fast = timed(f"{name}: gee_forest", ours, *plots, model=name, selection="correlation")
    full = timed(f"{name}: plain loop", plain_loop, model, *plots)
    small = timed(f"{name}: plain loop, 100 trees", plain_loop, draft(model), *plots)
    print(f"{name}: {full / fast:.1f}× the loop, {small / fast:.1f}× the loop with 100 trees\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["rf", "gbrt", "xgboost"])
    parser.add_argument("--defaults", action="store_true")
    options = parser.parse_args()
    if options.defaults:
        for shape in [(200, 25), (437, 11), (100, 300), (3000, 60)]:
            timed("{} plots × {} features".format(*shape), ours, *synthetic_plots(*shape))
        return
    timed("warm-up", ours, *synthetic_plots(20, 3), model="xgboost", selection="none")
    for name in options.models:
        compare(name)


if __name__ == "__main__":
    main()
