"""Time the single models beside their peers on one core, and check that results agree.

python scripts/benchmark_models.py              # every row
python scripts/benchmark_models.py knn svm --side 200
"""

import argparse
from functools import partial
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import Landscape, best_time, show
from scipy.spatial import cKDTree
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer, StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from gee_forest.frozen.combinators import Blend
from gee_forest.models.freeze import form_of, freeze
from gee_forest.models.knn import KNNRegressor
from gee_forest.models.linear import LinearRegressor
from gee_forest.models.ridge import RidgeRegressor

K = 5
POWERS = {"Euclidean": 2, "Manhattan": 1}


def plots(land: Landscape, count: int) -> tuple[np.ndarray, np.ndarray]:
    table, target = land.plots(count)
    return table.to_numpy(float), target


def frozen_time(estimator: Any, stack: np.ndarray, options: Any) -> tuple[float, Any]:
    model = freeze(estimator)
    model.predict_pixels(stack[:, :1])  # Compile, or read the cache.
    return best_time(partial(model.predict_pixels, stack), options)


def knn(land: Landscape, options: Any) -> None:
    """Each row shows the fastest of scikit-learn's brute force, its k-d tree, and cKDTree."""
    pixels = np.ascontiguousarray(land.stack.T, float)
    for count, (metric, p) in product((100, 3000), POWERS.items()):
        X, y = plots(land, count)
        models = {
            f"scikit-learn {way}": KNeighborsRegressor(K, p=p, algorithm=way).fit(X, y)
            for way in ("brute", "kd_tree")
        }
        peers = {name: model.predict for name, model in models.items()}
        peers["cKDTree"] = partial(tree_means, cKDTree(X), y, p)
        trial = pixels[:: max(1, len(pixels) // 4000)]
        peer = min(peers, key=lambda name: best_time(partial(peers[name], trial), options)[0])
        theirs = best_time(partial(peers[peer], pixels), options)
        ours = frozen_time(models["scikit-learn brute"], land.stack, options)
        show(f"kNN, {metric}, {count:,} plots", peer, theirs, ours)


def tree_means(tree: cKDTree, y: np.ndarray, p: int, pixels: np.ndarray) -> np.ndarray:
    return y[tree.query(pixels, K, p=p)[1]].mean(axis=1)


def svm(land: Landscape, options: Any) -> None:
    for kernel, count in [("rbf", 100), ("rbf", 3000), ("poly", 100)]:
        stack = land.stack[:, : land.stack.shape[1] * 100 // count]
        model = make_pipeline(StandardScaler(), SVR(kernel=kernel, C=10)).fit(*plots(land, count))
        theirs = best_time(partial(model.predict, stack.T.astype(float)), options)
        ours = frozen_time(model, stack, options)
        show(f"SVM, {kernel}, {count:,} plots", "SVR", theirs, ours)


def blend(land: Landscape, options: Any) -> None:
    """A blend's cost as a share of a forest's. They are different models."""
    X, y = plots(land, 100)
    members = [
        make_pipeline(StandardScaler(), Ridge()),
        make_pipeline(SplineTransformer(), Ridge()),
        make_pipeline(StandardScaler(), Nystroem(random_state=0), Ridge()),
        GradientBoostingRegressor(random_state=0),
    ]
    form = Blend(tuple(form_of(member.fit(X, y)) for member in members), np.full(4, 0.25))
    form.predict(land.stack[:, :1])
    pixels = land.stack.T.astype(float)
    theirs = best_time(lambda: sum(member.predict(pixels) for member in members) / 4, options)
    ours = best_time(partial(form.predict, land.stack), options)
    show("Linear + spline + kernel + 100 trees", "the same in scikit-learn", theirs, ours)
    forest = RandomForestRegressor(300, random_state=0).fit(X, y)
    seconds, _ = best_time(partial(forest.predict, pixels), options)
    print(
        f"| That blend | {len(pixels):,} | a 300-tree forest | {seconds:.2f} | {ours[0]:.2f} "
        f"| {seconds / ours[0]:.1f}× | |"
    )


def sweep(_: Landscape, options: Any) -> None:
    """Leave-one-out predictions from the first 2 to 22 features of 99 plots."""
    X, y = plots(Landscape(100, 22), 99)
    Z, order, sizes = StandardScaler().fit_transform(X), np.arange(22), range(2, 23)
    once = SimpleNamespace(cpu_time=True, repeats=1)
    for name, model, peer in [
        ("linear", LinearRegressor(), LinearRegression()),
        ("ridge", RidgeRegressor(alpha=1.0), Ridge()),
        ("kNN", KNNRegressor(k=K), KNeighborsRegressor(K, weights="distance")),
    ]:
        theirs = best_time(partial(plain_loop, peer, Z, y, sizes), once)
        seconds, found = best_time(
            partial(model.sweep_predictions, X, y, None, order, sizes), options
        )
        show(f"Top-k sweep, {name}", "a scikit-learn loop", theirs, (seconds, found.ravel()))


def plain_loop(model: Any, X: np.ndarray, y: np.ndarray, sizes: range) -> np.ndarray:
    return np.ravel([cross_val_predict(model, X[:, :k], y, cv=LeaveOneOut()) for k in sizes])


def main() -> None:
    jobs = {job.__name__: job for job in (knn, svm, blend, sweep)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)}")
    parser.add_argument("--side", type=int, default=500, help="the landscape's width in pixels")
    parser.add_argument("--bands", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.set_defaults(cpu_time=True)
    options = parser.parse_args()
    land = Landscape(options.side, options.bands)
    print("| Job | Predictions | Peer | Peer (CPU s) | Ours (CPU s) | Gain | Largest difference |")
    print("|---|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for name in options.jobs or jobs:
            jobs[name](land, options)


if __name__ == "__main__":
    main()
