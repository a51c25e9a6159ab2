import numpy as np
import pandas as pd
import pytest

from gee_forest.bayes import regressor
from gee_forest.errors import InputError
from gee_forest.validation import fitting
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import train
from tests.bayes.conftest import TYPES, make_plots

CATEGORIES = {"type": TYPES, "aspect": dict(zip("NESW", range(4), strict=True))}
GIVEN = {"terms": ["red"], "varying": ["height"]}


@pytest.fixture
def fits(monkeypatch):
    """The number of plots of each fit. A fixed cloud of scales stands in for the sampler."""
    sizes = []

    def sample_points(problem, draws, seed):
        sizes.append(problem.plots)
        return np.random.default_rng(0).normal(-1, 0.01, (100, problem.dimensions)), []

    monkeypatch.setattr(regressor, "sample_points", sample_points)
    monkeypatch.setattr(fitting, "cpu_count", lambda: 1)
    return sizes


def run(X, y, parameters=GIVEN, **options):
    options = {"model": "bayes", "categories": CATEGORIES, "method": "leave-one-out"} | options
    return train(X, pd.Series(y), parameters=parameters, **options)


def test_given_terms_take_one_fit_and_refits_only_where_the_weights_fail(fits, monkeypatch):
    X, y = make_plots(20)
    fast = run(X, y)
    assert fits == [20]
    assert "For 20 plots" in fast.summary["explanation"]

    limit = np.where(np.arange(20) % 2, -np.inf, np.inf)
    monkeypatch.setattr(regressor, "MOST_PARETO_K", limit)
    mixed = run(X, y)
    assert fits[1:] == [20] + [19] * 10
    assert "For 10 plots" in mixed.summary["explanation"]
    assert np.array_equal(mixed.predictions[::2], fast.predictions[::2])
    assert np.abs(mixed.predictions - fast.predictions).mean() < 0.1 * fast.summary["rmse"]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"parameters": {}}, 12),
        ({"parameters": GIVEN | {"varying": "stepwise"}}, 12),
        ({"selection": "pearson"}, 12),
        ({"survey": Survey(groups=[0, *range(11)])}, 11),
        ({"drop_outliers": True}, 77),
    ],
)
def test_whatever_could_leak_is_refitted(fits, options, count):
    training = run(*make_plots(12), **options)
    assert len(fits) == count + 1
    assert "importance sampling" not in training.summary["explanation"]


def test_a_feature_set_loses_the_terms_it_lacks_and_keeps_the_factors(fits):
    sets = {"height": ["height"], "idle": ["idle"]}
    training = run(*make_plots(), feature_sets=sets, method="k-fold")
    assert set(training.model.features) == {"height", "type", "aspect"}
    assert [row["feature_set"] for row in training.summary["comparison"]] == ["height", "idle"]
    assert set(training.summary["by"]["type"]) == set(TYPES)
    assert training.summary["by"]["type"]["yew"]["n"] == 2


def test_every_plot_has_an_interval_when_other_models_compete(fits):
    training = run(*make_plots(), {"bayes": GIVEN}, model=["bayes", "mlr"], method="k-fold")
    assert training.summary["uncertainty"]["source"] == "posterior"
    assert training.table.eval("lower <= prediction < upper").all()


def test_a_named_term_is_kept_though_it_copies_another_column(fits):
    X, y = make_plots()
    training = run(X.assign(top=X["height"]), y, {"terms": ["top"], "factors": []})
    assert training.model.features == ("top",)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"terms": ["hieght"]}, "Did you mean 'height'"),
        ({"factors": ["idle"]}, "'idle' holds amounts"),
        ({"optional": ["hieght"]}, "cannot set 'optional'"),
    ],
)
def test_mistakes_are_named_before_any_fit(fits, parameters, message):
    with pytest.raises(InputError, match=message):
        run(*make_plots(), parameters, feature_sets={"optical": ["red"]})
    assert not fits
