"""Measure the classifiers: their accuracy, the time of a fit, and the speed of a frozen vote.

    python scripts/benchmark_classes.py mapping fitting
    python scripts/benchmark_classes.py accuracy --sets japan --seeds 5

Accuracy is pooled over five shuffled folds, and averaged over seeds. The forest that it is
compared with is scikit-learn's, of 200 trees. Japan and Bartlett need the public data sets.
"""

import argparse
import os
import sys
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from benchmark_trees import predict_on_threads
from harness import Landscape, best_time
from joblib import Parallel, cpu_count, delayed
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from gee_forest.ensembles.findings import member_predictions
from gee_forest.ensembles.recipes import build_pipeline
from gee_forest.models.freeze import freeze
from gee_forest.validation.classes import Classes

# Each set's file, label, a pattern for its features, and its hierarchy.
FILES = {
    "japan": (
        "japan_forest_types/samples.csv",
        "class",
        r"^b\d$",
        {"all": ["o", "forest"], "forest": ["d", "conifer"], "conifer": ["s", "h"]},
    ),
    "bartlett": ("bartlett_biomass/plots.csv", "forest_type", r"^(ELEV|SLOPE)$|_TC\d$", None),
}
BUNDLED = ("wine", "breast_cancer", "iris", "digits")
auto = partial(build_pipeline, "auto", "auto", None, task="classification")


def read(name, options):
    if name in BUNDLED:
        return *getattr(datasets, f"load_{name}")(return_X_y=True), None
    if not options.data:
        sys.exit("Name the folder of data sets with --data or GEE_FOREST_TEST_DATA.")
    path, label, pattern, hierarchy = FILES[name]
    table = pd.read_csv(Path(options.data, path)).dropna(subset=label)
    return table.filter(regex=pattern).to_numpy(float), table[label].to_numpy(), hierarchy


def right_answers(X, y, hierarchy, seed, train, test):
    models = {"forest": RandomForestClassifier(200, random_state=seed), "auto": auto(seed)}
    if hierarchy:
        models["hierarchy"] = auto(seed, hierarchy=Classes.of(pd.Series(y), hierarchy, None).nodes)
    labels = {name: one.fit(X[train], y[train]).predict(X[test]) for name, one in models.items()}
    labels |= member_predictions(models["auto"], X[test])
    return {name: (own == y[test]).sum() for name, own in labels.items()}


def accuracy(options):
    columns = ["forest", "auto", "hierarchy", "mlc", "network", "svm", "rf"]
    print(f"| Set | Shape | {' | '.join(columns)} |\n|---|---|" + "--:|" * len(columns))
    for name in options.sets:
        X, y, hierarchy = read(name, options)
        jobs = (
            delayed(right_answers)(X, y, hierarchy, seed, *rows)
            for seed in range(options.seeds)
            for rows in KFold(5, shuffle=True, random_state=seed).split(X)
        )
        shares = pd.DataFrame(Parallel(options.threads)(jobs)).sum() / (len(y) * options.seeds)
        cells = defaultdict(str, shares.map("{:.3f}".format))
        print(f"| {name} | {X.shape} | {' | '.join(cells[one] for one in columns)} |", flush=True)


def forest_types(land, count):
    """Four classes: the quartiles of the landscape's noisy target."""
    table, target = land.plots(count)
    return table, np.digitize(target, np.quantile(target, [0.25, 0.5, 0.75]))


def fitting(options):
    land = Landscape(300, options.bands)
    auto(0).fit(*forest_types(land, 50))  # Compile, or read the cache.
    for count in (500, 2000, 20_000):
        samples, start = forest_types(land, count), time.process_time()
        auto(0).fit(*samples)
        print(f"Fitting auto on {count:,} rows: {time.process_time() - start:.1f} s of CPU")


def library_vote(voting):
    svm = SVC() if voting == "hard" else CalibratedClassifierCV(SVC(), ensemble=False)
    members = [
        ("mlc", QuadraticDiscriminantAnalysis(reg_param=0.01)),
        ("network", make_pipeline(StandardScaler(), MLPClassifier(random_state=0))),
        ("svm", make_pipeline(StandardScaler(), svm)),
        ("rf", RandomForestClassifier(200, random_state=0)),
    ]
    return VotingClassifier(members, voting=voting)


def mapping(options):
    land = Landscape(options.side, options.bands)
    table = land.table().astype(float)
    print("| Vote | Samples | Pixels | VotingClassifier (s) | gee-forest (s) | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for voting, count in [("soft", 500), ("hard", 500), ("soft", 1500)]:
        X, y = forest_types(land, count)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            vote = library_vote(voting).fit(X.astype(float), y)
        model = freeze(vote)
        model.predict(table[:1])  # Compile, or read the cache.
        ours, found = best_time(partial(model.predict, table), options)
        # A vote's n_jobs serves only its fit. In a pipeline, it is lent a thread for each core.
        peer = partial(predict_on_threads, Pipeline([("vote", vote)]), table, options.threads)
        with threadpool_limits(1):
            theirs, expected = best_time(peer, options)
        if wrong := (found != expected).sum():
            sys.exit(f"The frozen {voting} vote gives {wrong} pixels another label.")
        times = f"{theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}×"
        print(f"| {voting} | {count:,} | {len(table):,} | {times} |", flush=True)


def main():
    parts = {part.__name__: part for part in (accuracy, fitting, mapping)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}; all by default")
    add("--data", default=os.environ.get("GEE_FOREST_TEST_DATA"))
    add("--sets", nargs="+", choices=[*FILES, *BUNDLED], default=list(FILES))
    add("--seeds", type=int, default=5)
    add("--side", type=int, default=400, help="side of the image, in pixels")
    add("--bands", type=int, default=12)
    add("--threads", type=int, default=cpu_count(), help="for the folds, and for the peer")
    add("--repeats", type=int, default=2, help="the best of these runs counts")
    add("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
