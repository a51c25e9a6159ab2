import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from geopandas import GeoSeries
from pydantic import ValidationError

from gee_forest.errors import InputError
from gee_forest.study.settings.modelling import ValidationSettings
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import train

QUICK = {"model": "mlr", "selection": "none"}


def plots(count=60):
    random = np.random.default_rng(0)
    features = pd.DataFrame(random.normal(size=(count, 4)), columns=list("abcd"))
    return features, 10 + 3 * features.a + random.normal(size=count)


def test_a_wild_value_of_an_unimportant_feature_is_not_applicable():
    features, target = plots()
    training = train(features, target, **QUICK)
    weakest = min(training.summary["features"], key=lambda one: one["importance"])
    assert weakest["importance"] == 0
    rows = features.iloc[[0, 0]].assign(**{weakest["name"]: [0, 50]})
    assert training.model.uncertainty.table(training.model, rows).applicable.tolist() == [1, 0]


def test_plots_at_one_place_share_a_fold():
    spot = np.arange(60) // 3
    places = GeoSeries.from_xy(500_000 + 900 * spot, 3e6 + 700 * (spot % 5), crs=32650)
    fold = train(*plots(), Survey(places=places, design="random"), **QUICK).fold.reshape(20, 3)
    assert (fold == fold[:, :1]).all()


def test_a_few_clumps_still_let_a_plain_difference_show():
    random, site = np.random.default_rng(1), np.arange(100) % 5
    x, y = random.normal(0, 100, (2, 100)) + 20_000 * np.array([site, site**2 % 5])
    places = GeoSeries.from_xy(500_000 + x, 3e6 + y, crs=32650)
    sets = {"good": ["a"], "bad": ["b"]}
    summary = train(*plots(100), Survey(places=places), feature_sets=sets, **QUICK).summary
    assert "kNNDM" in summary["method"] and summary["groups"] == 25
    assert summary["comparison"][1]["clearly_worse_than"] == [1]


def test_the_default_folds_suit_four_clusters():
    assert train(*plots(), Survey(groups=np.arange(60) % 4), **QUICK).fold.max() == 4


@pytest.mark.parametrize("option", [{"test_share": 0.3}, {"block_size_m": 99}, {"confidence": 95}])
def test_an_option_that_cannot_work_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        train(*plots(), **QUICK, **option)


def test_a_study_refuses_a_key_of_another_method_before_it_samples():
    with pytest.raises(ValidationError, match='`test_share` needs method = "hold-out"'):
        ValidationSettings(method="K fold", test_share=0.3)


def test_random_folds_load_no_library_of_models_or_clusters():
    code = (
        "import sys, gee_forest.validation.survey; "
        "assert not {'sklearn', 'scipy.cluster'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
