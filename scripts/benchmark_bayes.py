"""Time the Bayesian model beside PyMC on one core, and score it beside least squares.

python scripts/benchmark_bayes.py --pymc PYTHON   # an interpreter that has pymc and nutpie
python scripts/benchmark_bayes.py --idaho plots.csv

PyMC gets an environment of its own, as it pins numba and numpy. The Idaho file has the plots of
MoscowMtStJoe in the R package yaImpute, with the columns dominant_species and aspect_class added.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

TERMS, FACTORS = ["height", "cover", "swir"], {"type": 3, "aspect": 4}
IDAHO_SETS = {"optical": ["B8MEAN"], "height": ["HTMEAN", "CCMEAN"]}
IDAHO_SETS["both"] = [*IDAHO_SETS["height"], *IDAHO_SETS["optical"]]
IDAHO_FACTORS = ["dominant_species", "aspect_class"]


def plots(count: int = 71) -> tuple[pd.DataFrame, pd.Series]:
    """Standardised plots whose intercept and height slope vary by two crossed factors."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(count, 3)), columns=TERMS)
    y = X @ [0.7, 0.2, -0.1] + random.normal(0, 0.5, count)
    X = (X - X.mean()) / X.std()
    for name, groups in FACTORS.items():
        X[name] = random.integers(groups, size=count)
        intercept, slope = random.normal(0, 0.25, (2, groups))[:, X[name]]
        y += intercept + slope * X["height"]
    return X, (y - y.mean()) / y.std()


def summary(draws: np.ndarray, seconds: float, divergences: int) -> dict[str, Any]:
    """`draws` has a row for each parameter, which holds four chains."""
    import arviz

    ess = min(arviz.ess(row.reshape(4, -1)) for row in draws)
    moments = {"mean": draws.mean(axis=1).tolist(), "sd": draws.std(axis=1).tolist()}
    return {"ess": ess, "seconds": seconds, "divergences": divergences, **moments}


def sample_ours() -> dict[str, Any]:
    from gee_forest.bayes.regressor import BayesRegressor
    from gee_forest.bayes.tables import parameters

    X, y = plots()
    model = BayesRegressor(terms=TERMS, varying=["height"], factors=list(FACTORS))
    model.fit(X, y).predict(X, return_std=True)  # Compiles.
    start = process_time()
    model.fit(X, y)
    seconds = process_time() - start
    found = parameters(model.design_, model.draws_, list(X))
    order = sorted(found, key=lambda name: ("by" in name, "aspect" in name))
    divergences = sum(attempt.divergences for attempt in model.diagnostics_)
    return summary(np.array([found[name] for name in order]), seconds, divergences)


def sample_pymc() -> dict[str, Any]:
    """The same model and priors as it is usually written: non-centred, with every coefficient."""
    import nutpie
    import pymc as pm

    X, y = plots()
    names = ["beta", "sigma"]
    with pm.Model() as model:
        beta, sigma = pm.Normal("beta", 0, 2.5, shape=4), pm.HalfStudentT("sigma", 3, 2.5)
        mean = beta[0] + X[TERMS].to_numpy() @ beta[1:]
        for name, groups in FACTORS.items():
            prior = pm.HalfStudentT.dist(3, 2.5, shape=2)
            root, correlation, _ = pm.LKJCholeskyCov(name, n=2, eta=2, sd_dist=prior)
            pm.Deterministic(f"{name}_r", correlation[0, 1])
            effects = (pm.Normal(f"{name}_z", shape=(groups, 2)) @ root.T)[X[name].to_numpy()]
            mean += effects[:, 0] + effects[:, 1] * X["height"].to_numpy()
            names += [f"{name}_stds", f"{name}_r"]
        pm.Normal("y", mean, sigma, observed=y.to_numpy())
    compiled = nutpie.compile_pymc_model(model)
    start = process_time()
    # The target acceptance is our first, and nutpie's warm-up is as long as ours.
    settings = {"draws": 1000, "tune": 300, "chains": 4, "target_accept": 0.9}
    trace = nutpie.sample(compiled, cores=1, seed=0, progress_bar=False, **settings)
    seconds = process_time() - start
    draws = np.hstack([trace.posterior[name].to_numpy().reshape(4000, -1) for name in names]).T
    return summary(draws, seconds, int(trace.sample_stats["diverging"].sum()))


def compare_samplers(python: str | None) -> None:
    rows = {"gee_forest": sample_ours()}
    if python:
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = [python, __file__, "--as-peer"]
        printed = subprocess.check_output(command, env=environment, text=True)
        rows["PyMC with nutpie"] = json.loads(printed.splitlines()[-1])
    print("71 plots, two crossed factors; CPU time without compiling; the worst parameter")
    for name, row in rows.items():
        row["rate"] = row["ess"] / row["seconds"]
        print(
            f"  {name:18}{row['ess']:6.0f} effective draws in {row['seconds']:5.2f} s ="
            f"{row['rate']:6.0f} a second, {row['divergences']} divergences"
        )
    if python:
        ours, peer = rows.values()
        apart = np.abs(np.subtract(ours["mean"], peer["mean"]) / ours["sd"]).max()
        print(f"  {ours['rate'] / peer['rate']:.1f} times; means differ by up to {apart:.2f} SD")


def time_leave_one_out() -> None:
    from gee_forest.validation.training import train

    categories = {name: {str(code): code for code in range(n)} for name, n in FACTORS.items()}
    settings = {"parameters": {"terms": TERMS, "varying": ["height"]}, "categories": categories}
    for _ in range(2):  # The first run compiles.
        start = process_time()
        train(*plots(), model="bayes", method="leave-one-out", **settings)
    print(f"Fit, leave-one-out and uncertainty for 71 plots: {process_time() - start:.1f} s of CPU")


def least_squares(table: pd.DataFrame, terms: list[str], by: str | None) -> np.ndarray:
    """Each plot from the others of its group, or from all if those are under 3 a coefficient."""
    X, y = np.c_[np.ones(len(table)), table[terms]], table["Total_BA"].to_numpy()
    group, predicted = table[by].to_numpy() if by else np.zeros(len(y)), []
    for plot in range(len(y)):
        others = np.arange(len(y)) != plot
        own = others & (group == group[plot])
        rows = own if own.sum() >= 3 * X.shape[1] else others
        predicted.append(X[plot] @ np.linalg.lstsq(X[rows], y[rows])[0])
    return np.maximum(predicted, 0)  # As the study does.


def compare_on_idaho(path: Path) -> None:
    import gee_forest as gf

    sets = "\n".join(f"{name} = {terms}" for name, terms in IDAHO_SETS.items())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(
            f"[plots]\npath = '{path.resolve()}'\ntarget = 'Total_BA'\nid = 'plot_id'\n"
            f"predictors = {IDAHO_SETS['both'] + IDAHO_FACTORS}\n"
            f"[model]\nname = 'bayes'\n"
            f"parameters = {{ terms = {IDAHO_SETS['both']}, varying = ['HTMEAN'] }}\n"
            f"[model.feature_sets]\n{sets}\n[validation]\nmethod = 'leave-one-out'\n"
        )
        gf.Study.load(folder).fit()
        found = json.loads(Path(folder, "results/validation.json").read_text())
    table, rows = pd.read_csv(path), {}
    for row in found["comparison"]:
        rows[row["feature_set"]] = scores = {"bayes": row["rmse"]}
        for by in (None, *IDAHO_FACTORS):
            error = least_squares(table, IDAHO_SETS[row["feature_set"]], by) - table["Total_BA"]
            scores[f"per {by}" if by else "pooled"] = np.sqrt(np.mean(error**2))
    print(f"Leave-one-out RMSE of basal area (m2/ha) on {found['n']} plots, beside least squares")
    print(pd.DataFrame(rows).T.round(2))
    print(f"With the choice of features inside the folds: {found['rmse']:.2f}")
    print(f"Held-out plots in their 90 % interval: {found['uncertainty']['covered']:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pymc", metavar="PYTHON", help="an interpreter with pymc and nutpie")
    parser.add_argument("--idaho", type=Path, metavar="CSV", help="score on these plots instead")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.as_peer:
            json.dump(sample_pymc(), sys.stdout)
        elif arguments.idaho:
            compare_on_idaho(arguments.idaho)
        else:
            compare_samplers(arguments.pymc)
            time_leave_one_out()


if __name__ == "__main__":
    main()
