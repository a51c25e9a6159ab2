"""The reported accuracy, on data whose true accuracy is known."""

import numpy as np
import pandas as pd
import pytest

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


@pytest.mark.parametrize(
    "settings",
    [
        {"folds": 2},
        {"model": "rf", "selection": "correlation", "parameters": {"n_estimators": 3}, "folds": 3},
    ],
    ids=["defaults", "top-k"],
)
def test_selection_finds_no_skill_in_noise(settings):
    scores = []
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 301))).add_prefix("f")
        target = noise.pop("f0")
        scores.append(train(noise, target, seed=seed, **settings).summary["r2"])
    assert np.mean(scores) <= 0
