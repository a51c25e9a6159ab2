"""The selectors that test each feature: Pearson, stepwise and bootstrap."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import f_oneway, pearsonr
from sklearn.cross_decomposition import PLSRegression
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.api import OLS, add_constant
from statsmodels.stats.outliers_influence import variance_inflation_factor

from gee_forest.errors import InputError
from gee_forest.models.pls import PLSRegressor
from gee_forest.selection.bootstrap import BootstrapSelector
from gee_forest.selection.pearson import PearsonSelector
from gee_forest.selection.stepwise import StepwiseSelector

SCREENS = [PearsonSelector, StepwiseSelector, BootstrapSelector]


def correlated_plots(seed, plots=50, features=6):
    random = np.random.default_rng(seed)
    causes = random.normal(size=(plots, 3))
    X = causes @ random.normal(size=(3, features)) + random.normal(0, 0.4, (plots, features))
    return X, causes[:, 0] + random.normal(0, 0.5, plots)


@parametrize_with_checks([PearsonSelector(), StepwiseSelector(), BootstrapSelector(resamples=10)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(st.integers(0, 10_000), st.integers(4, 60))
def test_pearson_equals_scipy(seed, plots):
    X, y = correlated_plots(seed, plots)
    p = np.array([pearsonr(x, y).pvalue for x in X.T])
    selector = PearsonSelector().fit(X, y)
    assert selector.p_values_ == pytest.approx(p)
    assert np.array_equal(selector.get_support(), (p < 0.05) | (p == p.min()))


def test_a_category_gets_an_analysis_of_variance_and_a_block_an_f_test():
    X, y = correlated_plots(0)
    X[:, 0] = np.arange(len(y)) % 4
    selector = PearsonSelector(categorical=[0], blocks=[[1, 4]]).fit(X, y)
    category = f_oneway(*(y[X[:, 0] == code] for code in range(4))).pvalue
    block = OLS(y, add_constant(X[:, [1, 4]])).fit().f_pvalue
    assert selector.p_values_[:2] == pytest.approx([category, block])


def vifs(X):
    return [variance_inflation_factor(add_constant(X), at + 1) for at in range(X.shape[1])]


def plain_stepwise(X, y, max_vif):
    """The textbook procedure, with a statsmodels fit for every test."""

    def p_values(columns):
        return OLS(y, add_constant(X[:, columns])).fit().pvalues[1:]

    kept, steps = [], []
    while True:
        if kept and (p := p_values(kept)).max() > 0.1:
            steps.append(("removed", kept.pop(p.argmax()), p.max()))
            continue
        trials = sorted((p_values([*kept, c])[-1], c) for c in range(X.shape[1]) if c not in kept)
        fit = [(p, c) for p, c in trials if p < 0.05 and max(vifs(X[:, [*kept, c]])) < max_vif]
        if not fit:
            return kept, steps
        kept.append(fit[0][1])
        steps.append(("entered", fit[0][1], fit[0][0]))


def assert_equals_statsmodels(X, y, max_vif):
    kept, steps = plain_stepwise(X, y, max_vif)
    selector = StepwiseSelector(max_vif=max_vif).fit(X, y)
    assert [step[:2] for step in selector.steps_] == [step[:2] for step in steps]
    assert [step.p for step in selector.steps_] == pytest.approx([step[2] for step in steps])
    if kept:
        assert selector.get_support(indices=True).tolist() == sorted(kept)
        assert selector.vif_ == pytest.approx(vifs(X[:, kept]))
        r2 = OLS(y, add_constant(X[:, kept])).fit().rsquared
        assert selector.steps_[-1].r2 == pytest.approx(r2)
    return selector


@given(st.integers(0, 10_000), st.sampled_from([2, 10]))
def test_stepwise_equals_statsmodels(seed, max_vif):
    assert_equals_statsmodels(*correlated_plots(seed), max_vif)


@pytest.mark.parametrize("max_vif", [2, 10])
def test_stepwise_equals_statsmodels_on_lidar_metrics(data, max_vif):
    plots = pd.read_csv(data / "quatre_montagnes" / "plots.csv")
    X, y = plots.loc[:, "zmax":].to_numpy(), plots["G_m2_ha"].to_numpy()
    assert assert_equals_statsmodels(scale(X), y, max_vif).k_ > 2


def test_stepwise_removes_a_proxy_once_its_causes_are_in():
    a, b, blur, noise = np.random.default_rng(0).normal(size=(4, 100))
    selector = assert_equals_statsmodels(np.c_[a + b + blur / 2, a, b], a + b + noise / 3, 100)
    assert selector.steps_[-1][:2] == ("removed", 0)


def test_stepwise_tests_a_category_as_a_whole():
    random = np.random.default_rng(0)
    x, code, noise = random.normal(size=60), np.arange(60) % 3, random.normal(size=60)
    y = 3 * x + (code == 1) + noise
    selector = StepwiseSelector(categorical=[1]).fit(np.c_[x, code], y)
    small, large = (OLS(y, add_constant(X)).fit() for X in (x, np.c_[x, code == 1, code == 2]))
    assert selector.steps_[1].p == pytest.approx(large.compare_f_test(small)[1])


def test_the_screen_keeps_out_a_feature_that_helps_only_beside_another():
    signal, haze, noise = np.random.default_rng(0).normal(size=(3, 100))
    X, y = np.c_[signal + haze, haze], signal + noise / 3
    assert StepwiseSelector().fit(X, y).get_support().tolist() == [True, True]
    assert StepwiseSelector(screen=0.05).fit(X, y).get_support().tolist() == [True, False]


def test_stepwise_stops_at_a_perfect_fit_and_skips_copies():
    X = np.random.default_rng(0).normal(size=(20, 40))
    X[:, 39] = 2 * X[:, 0]
    assert StepwiseSelector().fit(X, 3 * X[:, 0] + X[:, 1]).k_ == 2


def test_the_bootstrap_ratios_equal_a_plain_loop_over_scikit_learns_pls():
    X, y = correlated_plots(0)
    selector = BootstrapSelector(resamples=30).fit(X, y)
    kept = selector.get_support()
    pls = PLSRegression(PLSRegressor().fit(X[:, kept], y).n_components_)

    def slopes(rows):
        return pls.fit(scale(X[rows][:, kept]), scale(y[rows])).coef_[0]

    beta, draws = slopes(np.arange(50)), np.random.default_rng(0).integers(50, size=(30, 38))
    noise = np.quantile([abs(slopes(rows) - beta) for rows in draws], 0.7, axis=0)
    assert selector.ratios_[kept] == pytest.approx(abs(beta) / noise)
    assert selector.ratios_[kept].min() > 1


def test_the_bootstrap_drops_noise_and_is_not_fooled_by_copies_of_plots():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 40))
    y = X[:, 3] - X[:, 9] + random.normal(size=60)
    single = BootstrapSelector().fit(X, y)
    assert set(single.order_[:2]) == {3, 9}
    assert single.k_ <= 20
    groups = np.arange(60).repeat(8)
    grouped = BootstrapSelector().fit(X[groups], y[groups], groups)
    assert grouped.ratios_[3] == pytest.approx(single.ratios_[3], rel=0.3)
    assert BootstrapSelector().fit(X[groups], y[groups]).ratios_[3] > 2 * single.ratios_[3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("y", [np.resize([1, 1, -1, -1], 40), np.full(40, 0.3)])
def test_if_nothing_passes_one_feature_is_kept_and_the_report_says_so(screen, y):
    X = np.c_[np.resize([1, -1], 40), np.resize([1, -1, -1, 1], 40), np.ones(40)]
    selector = screen().fit(X, y)
    assert selector.get_support().sum() == 1
    assert "closest" in selector.details(["a", "b", "c"])[0]["note"]


@pytest.mark.parametrize("screen", SCREENS)
def test_a_block_wider_than_the_plots_can_pass_and_is_kept_whole(screen):
    X, y = correlated_plots(0, plots=40, features=65)
    X[:, 64] = np.resize([1, -1], 40)
    selector = screen(blocks=[range(64)]).fit(X, y)
    assert selector.get_support()[:64].all()
    table = selector.details([f"A{band}" for band in range(65)])[0]
    assert "A0, A1 and 62 more" in table["rows"][0]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (PearsonSelector(alpha=5), "alpha must lie between 0 and 1"),
        (StepwiseSelector(enter=0.2), "at least enter"),
        (StepwiseSelector(max_vif=1), "above 1"),
        (BootstrapSelector(share=75), "at most 1, not 75"),
        (BootstrapSelector(resamples=0), "resamples"),
    ],
)
def test_impossible_settings_are_named(selector, message):
    with pytest.raises(InputError, match=message):
        selector.fit(*correlated_plots(0))
