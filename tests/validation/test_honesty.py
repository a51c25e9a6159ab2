"""The reported accuracy, on data whose true accuracy is known."""

import numpy as np
import pandas as pd
import pytest

from gee_forest.validation.training import train

TOP_K = {"model": "rf", "selection": "correlation", "parameters": {"n_estimators": 10}}


def r2_on_noise(seed, settings):
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(80, 151))).add_prefix("f")
    target = noise.pop("f0")
    return train(noise, target, seed=seed, folds=2, uncertainty=False, **settings).summary["r2"]


@pytest.mark.parametrize("settings", [{}, TOP_K])
def test_no_skill_is_found_in_noise(settings):
    assert np.mean([r2_on_noise(seed, settings) for seed in range(2)]) <= 0
