import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from gee_forest.bayes import regressor, sampler
from gee_forest.bayes.regressor import BayesRegressor
from gee_forest.bayes.sampler import ConvergenceError, Diagnostics
from gee_forest.bayes.terms import Formula
from gee_forest.errors import InputError
from tests.bayes.conftest import make_model, make_plots


def test_the_posterior_matches_brms(data):
    plots = pd.read_csv(data / "idaho_basal_area/plots.csv")
    columns = {"Total_BA": "y", "HTMEAN": "height", "CCMEAN": "cover", "B8MEAN": "swir"}
    X = plots[list(columns)].rename(columns=columns)
    X, species, categories = (X - X.mean()) / X.std(), plots["dominant_species"], {}
    pooled = species.where(species.isin(["ABGR", "PSME", "THPL"]), "other")
    for name, labels in {"type": pooled, "aspect": plots["aspect_class"]}.items():
        X[name], found = pd.factorize(labels)
        categories[name] = {label: code for code, label in enumerate(found)}
    y = X.pop("y")
    # The SD of a long-tailed scale needs many draws to settle.
    model = BayesRegressor(terms="all", varying=["height"], categories=categories)
    model.set_params(lkj=1, draws=15_000)
    posterior, *groups, _ = model.fit(X, y).details(list(X))

    def brms(effect):
        return effect.replace(" slope", "").replace("intercept", "Intercept")

    ours = {}
    for name, mean, sd, *_ in posterior["rows"]:
        match brms(name).split():
            case ["SD", "of", effect, "by", factor]:
                ours[f"sd_{factor}__{effect}"] = mean, sd
            case ["correlation", "of", one, "and", other, "by", factor]:
                ours[f"cor_{factor}__{one}__{other}"] = mean, sd
            case [effect]:
                ours[f"b_{effect}"] = mean, sd
            case ["residual", "SD"]:
                ours["sigma"] = mean, sd
    for table in groups:
        for effect, group, _, mean, sd, *_ in table["rows"]:
            ours[f"r_{table['title'].split()[-1]}[{group},{brms(effect)}]"] = mean, sd
    reference = pd.read_csv(data / "idaho_basal_area/brms_reference.csv", index_col="variable")
    assert sorted(ours) == sorted(reference.index)
    mean, sd = np.array([ours[name] for name in reference.index]).T
    assert (np.abs(mean - reference["mean"]) / reference["sd"]).max() < 0.1
    assert np.abs(sd / reference["sd"] - 1).max() < 0.15


def test_the_tables_recover_planted_effects_in_their_own_units(fitted):
    tables = json.loads(json.dumps(fitted.details(list(make_plots()[0])), allow_nan=False))
    by_title = {table["title"]: table for table in tables}
    posterior = {row[0]: row[1:] for row in by_title["Posterior"]["rows"]}
    for name, truth in {"red slope": -1500, "height slope": 10, "residual SD": 10}.items():
        assert posterior[name][2] < truth < posterior[name][3]
    groups = by_title["Group effects of type"]
    slopes = [row[3] + posterior["height slope"][0] for row in groups["rows"][5:8]]
    assert slopes == pytest.approx([6, 10, 14], abs=1.2)
    fir, _, pine, *_ = groups["intervals"]["height slope"]
    assert fir[0] == "fir (15)" and fir[3] < 0 < pine[2]
    assert by_title["Sampler diagnostics"]["rows"][-1][0] == "used"


def test_the_closed_form_is_the_distribution_of_simulated_plots(fitted):
    X = make_plots(20, seed=1)[0].assign(aspect=np.resize([0, 1, 2, 3, 9], 20))
    design, draws = fitted.design_, fitted.draws_
    expected = draws.coefficients @ design.matrix(X.to_numpy(), fitted.min_plots).T
    expected += draws.sigma[:, None] * np.random.default_rng(0).normal(size=expected.shape)
    expected = design.target.mean + design.target.scale * expected
    mean, sd = fitted.predict(X, return_std=True)
    assert np.abs((mean - expected.mean(axis=0)) / sd).max() < 0.06
    assert sd == pytest.approx(expected.std(axis=0), rel=0.04)


def test_tiny_and_unseen_groups_fall_back_on_the_population(fitted):
    X, _ = make_plots()
    at_means = X.mean().to_frame().T.iloc[[0] * 4].assign(type=[40, 99, 50, 30], aspect=-1)
    population = {row[0]: row[1] for row in fitted.details(list(X))[0]["rows"]}
    mean, sd = fitted.predict(at_means.assign(height=at_means["height"] + 10), return_std=True)
    assert (mean[0], sd[0]) == (mean[1], sd[1])
    assert mean[0] == pytest.approx(population["intercept"] + 10 * population["height slope"], 0.01)
    assert mean[2] != mean[0]
    assert sd[0] > 2 * sd[3]


def test_fast_leave_one_out_agrees_with_refits(fitted):
    X, y = make_plots()
    fast = dict(fitted.leave_each_out(X, y))
    assert len(fast) >= 45
    # A plot of a tiny group, of one that becomes tiny without it, and the worst fitted other.
    worst = max(set(fast) - set(range(5)), key=lambda row: abs(y - fitted.predict(X))[row])
    for row in (min(fast.keys() & {0, 1}), min(fast.keys() & {2, 3, 4}), worst):
        refit = make_model().fit(X.drop(row), np.delete(y, row))
        (mean,), (sd,) = refit.predict(X.loc[[row]], return_std=True)
        (found,), (found_sd,) = fast[row].predict(X.loc[[row]], return_std=True)
        assert found == pytest.approx(mean, abs=0.05 * sd)
        assert found_sd == pytest.approx(sd, rel=0.1)
    assert abs(fitted.predict(X)[worst] - mean) > 0.15 * sd  # Leaving it out does matter.


def test_a_plot_that_sways_the_scales_is_left_for_a_refit():
    X, y = make_plots(20)
    y[7] += 2000
    model = make_model(varying=None, terms=["height"]).fit(X, y)
    rows = [row for row, _ in model.leave_each_out(X, y)]
    assert 7 not in rows and len(rows) > 15


@pytest.mark.parametrize("key", ["terms", "factors"])
def test_the_only_plot_that_differs_in_a_feature_is_left_for_a_refit(key):
    X, y = make_plots(20)
    X["burnt"] = np.arange(20.0) == 7
    given = {"terms": ["height"], "factors": []}
    model = BayesRegressor(**given | {key: [*given[key], "burnt"]}).fit(X, y)
    rows = [row for row, _ in model.leave_each_out(X, y)]
    assert 7 not in rows and len(rows) > 15


def test_all_varying_slopes_are_those_of_the_terms():
    X, y = make_plots()
    formula = Formula(["red", "height"], "all", ["type"], ["aspect"], 2)
    assert formula.columns(X.to_numpy(), y, list(X)) == ([3, 0], {2: [3, 0]})


def test_the_report_names_constant_terms_and_factors(fitted):
    X, y = make_plots()
    model = make_model(varying=None, terms=["height", "red"]).fit(X.assign(red=1, aspect=2), y)
    assert "in another set: red, aspect." in model.details(list(X))[0]["note"]
    assert "Left out" not in fitted.details(list(X))[0]["note"]


def test_predictions_match_those_from_the_covariance_between_plots(fitted):
    """The same model as a Gaussian process, which needs no coefficients."""
    X, y = make_plots()
    new = make_plots(8, seed=1)[0].assign(type=[10, 20, 30, 50, 40, 99, 10, 20])
    plots = pd.concat([X, new.replace({"type": {40: 99}})])  # Yew has too few plots.
    z = np.c_[np.ones(58), ((plots - X.mean()) / X.std())[["height", "red"]]]
    means, variances = [], []
    for sigma, roots in zip(fitted.draws_.sigma, fitted.draws_.roots, strict=True):
        shared = 2.5**2 * z @ z.T + sigma**2 * np.eye(58)
        for codes, root in zip(plots[list(fitted.factors_)].to_numpy().T, roots, strict=True):
            shared += (codes[:, None] == codes) * (z[:, :2] @ root @ root.T @ z[:, :2].T)
        weights = np.linalg.solve(shared[:50, :50], shared[:50, 50:])
        means.append(y.mean() + (y - y.mean()) @ weights)
        variances.append(np.diag(shared[50:, 50:] - shared[50:, :50] @ weights) * y.var(ddof=1))
    mean, sd = fitted.predict(new, return_std=True)
    assert mean == pytest.approx(np.mean(means, axis=0), abs=1e-3)
    assert sd == pytest.approx(np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0)), 0.04)


def test_a_seed_fixes_the_draws(fitted):
    again = clone(fitted).fit(*make_plots())
    assert np.array_equal(again.draws_.coefficients, fitted.draws_.coefficients)


@pytest.mark.parametrize("fault", ["divergence", "stuck chain", "slow drift"])
def test_bad_draws_are_retried_and_then_refused(fault, monkeypatch):
    calls = []

    def chains(problem, draws, acceptance, effort, seed):
        calls.append((acceptance, effort))
        points = np.random.default_rng(seed).normal(size=(4, 1000, problem.dimensions))
        if len(calls) <= failures:
            points[0, :, -1] += fault == "stuck chain"
            points = points[:, :40].repeat(25, axis=1) if fault == "slow drift" else points
        return points.reshape(4000, -1), int(fault == "divergence" and len(calls) <= failures)

    monkeypatch.setattr(sampler, "_run_chains", chains)
    failures, model = 1, make_model(varying=None)
    assert [one.converged for one in model.fit(*make_plots()).diagnostics_] == [False, True]
    assert np.greater(calls[1], calls[0]).tolist() == [True, fault != "divergence"]
    failures = 99
    with pytest.raises(ConvergenceError, match="did not converge in 4 attempts"):
        model.fit(*make_plots())


def test_undefined_diagnostics_are_not_convergence():
    assert not Diagnostics(0.9, 4000, np.nan, 4000, 4000, 0).converged
    assert not Diagnostics(0.9, 4000, 1.0, 4000, np.nan, 0).converged


def test_the_second_pass_finds_a_slope_that_cancels_over_all_plots():
    random = np.random.default_rng(0)
    table = np.c_[np.tile(random.normal(size=(40, 4)), (2, 1)), np.repeat([0, 1], 40)]
    y = table[:, 0] + (2 * table[:, 4] - 1) * 2 * table[:, 2] + random.normal(0, 0.3, 80)
    names = [*"abcd", "type"]
    assert Formula("stepwise", (), ["type"], [], 1).columns(table, y, names) == ([0], {4: []})
    found = Formula("stepwise", "stepwise", ["type"], [], 1).columns(table, y, names)
    assert found == ([0, 2], {4: [2]})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": ["hieght"]}, "'hieght' in terms is not a feature. Did you mean 'height'"),
        ({"terms": "height"}, "terms must be a list of feature names or"),
        ({"factors": "type"}, "factors must be a list"),
        ({"varying": ["aspect"]}, "'aspect' is categorical"),
        ({"factors": []}, "no factor for slopes to vary by"),
        ({"factors": None, "categories": None, "varying": "all"}, "no factor for slopes"),
        ({"lkj": 0}, "lkj must be a number above 0"),
        ({"draws": 10}, "draws must be 100 or more"),
        ({"min_plots": 0}, "min_plots must be a whole number"),
    ],
)
def test_bad_parameters_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        make_model(**settings).fit(*make_plots())


def test_a_perfect_fit_has_a_posterior():
    X, _ = make_plots()
    model = make_model(terms=["height"], varying=None).fit(X, 3 * X["height"])
    assert model.predict(X) == pytest.approx(3 * X["height"], abs=0.01)


def test_it_passes_scikit_learns_checks(monkeypatch):
    """They fit a hundred times, so a short line of scales stands in for the sampler."""
    points = np.linspace(-1, 0, 8)[:, None]
    monkeypatch.setattr(regressor, "sample_points", lambda *_: (points, []))
    check_estimator(BayesRegressor(), on_skip=None)


def test_a_missing_extra_names_the_install_command():
    code = "import sys; sys.modules['arviz'] = None; import gee_forest.bayes.sampler"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert failed.stderr.splitlines()[-1].endswith('pip install "arviz>=0.20,<1" "nutpie>=0.16"')
