"""The reported accuracy, on data whose true accuracy is known."""

import numpy as np
import pandas as pd

from gee_forest.validation.training import train


def test_conifer_fraction_at_bartlett(data):
    plots = pd.read_csv(data / "bartlett_biomass" / "plots.csv")
    bands = plots.filter(regex="^ELEV$|^SLOPE$|_TC")
    assert bands.shape == (437, 11)
    assert train(bands, plots["conifer_fraction"]).summary["r2"] >= 0.60


def test_clustered_pixels_at_marburg_get_the_lower_score(data):
    pixels = pd.read_csv(data / "marburg_lai" / "pixels.csv")
    bands, lai = pixels.filter(regex=r"^B\w\w$"), pixels["LAI"]
    leaky = train(bands, lai, model="xgboost", selection="none")
    honest = train(bands, lai, groups=pixels["Cluster"].to_numpy())
    assert leaky.summary["r2"] > 0.78
    assert 0.45 < honest.summary["r2"] < 0.70


def train_on_noise(seed, **settings):
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 301))).add_prefix("f")
    target = noise.pop("f0")
    return train(noise, target, seed=seed, folds=2, model="rf", **settings).summary


def test_the_default_selection_finds_no_skill_in_noise():
    summaries = [train_on_noise(seed, parameters={"n_estimators": 30}) for seed in range(4)]
    assert np.mean([summary["r2"] for summary in summaries]) <= 0


def test_top_k_is_fooled_by_noise_but_the_reported_score_is_not():
    settings = {"selection": "correlation", "parameters": {"n_estimators": 50}}
    summaries = [train_on_noise(seed, **settings) for seed in range(3)]
    assert np.mean([max(step["r2"] for step in summary["sweep"]) for summary in summaries]) > 0.1
    assert np.mean([summary["r2"] for summary in summaries]) <= 0
