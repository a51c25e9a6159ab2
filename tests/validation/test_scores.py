import numpy as np
import pytest
from scipy import stats

from gee_forest.validation.amounts import plots_needed
from gee_forest.validation.comparison import pairwise_p
from gee_forest.validation.scores import Scorer


def scorer(observed, group=None, strata=None, weight=None):
    count = len(observed)
    group = np.arange(count) if group is None else group
    weight = np.ones(count) if weight is None else weight
    return Scorer(observed, weight, group, strata, np.ones(count, bool), 0)


def test_the_interval_of_the_bias_is_the_textbook_one_for_clusters_in_strata():
    random = np.random.default_rng(0)
    group, strata = np.arange(240) // 4, np.arange(240) // 120
    error = random.normal(size=60)[group] + random.normal(size=240) + 10 * strata
    weight, observed = np.where(strata, 3.0, 1.0), random.uniform(50, 90, 240)
    found = scorer(observed, group, strata, weight).with_intervals(observed + error)

    means, shares = error.reshape(2, 30, 4).mean(axis=2), np.array([0.25, 0.75])
    se = np.sqrt(shares**2 @ means.var(axis=1, ddof=1) / 30)
    expected = stats.t.interval(0.95, 58, shares @ means.mean(axis=1), se)
    assert found["intervals"]["bias"] == pytest.approx(expected, abs=0.2 * se)


def test_intervals_cover_the_true_scores():
    truth = {"r2": 0.75, "rmse": 5, "rrmse": 5, "mae": 5 * (2 / np.pi) ** 0.5, "bias": 0}
    random, hits = np.random.default_rng(0), []
    for _ in range(200):
        predicted = random.normal(100, 75**0.5, 80)
        found = scorer(predicted + random.normal(0, 5, 80)).with_intervals(predicted)["intervals"]
        hits.append([low <= truth[name] <= high for name, (low, high) in found.items()])
    assert np.all((np.mean(hits, axis=0) > 0.9) & (np.mean(hits, axis=0) < 0.99))


def test_strata_of_one_plot_still_give_intervals_and_few_groups_give_none():
    observed, predicted = np.random.default_rng(0).uniform(1, 9, (2, 30))
    plain = scorer(observed).with_intervals(predicted)
    assert scorer(observed, strata=np.arange(30)).with_intervals(predicted) == plain
    few = scorer(observed).with_intervals(predicted, np.arange(30) < 4)
    assert set(few["intervals"].values()) == {None}


@pytest.mark.parametrize(("relative_sd", "expected"), [(0.5, 99), (0.2, 18), (0, 2), (1e6, None)])
def test_plots_needed_follow_students_t(relative_sd, expected):
    assert plots_needed(relative_sd, 0.1, 0.95) == expected


def test_two_candidates_get_the_paired_permutation_test():
    losses = np.random.default_rng(1).normal(size=(2, 12)) + np.array([[0.0], [0.7]])
    exact = stats.permutation_test(
        losses, lambda a, b: np.mean(a - b), permutation_type="samples", vectorized=False
    )
    by_plot = pairwise_p(losses, np.arange(12), 0)
    assert by_plot[0, 1] == pytest.approx(exact.pvalue, abs=0.03)
    # Copies of a plot within its group add no evidence.
    assert np.array_equal(pairwise_p(losses.repeat(5, axis=1), np.arange(60) // 5, 0), by_plot)


def test_equal_candidates_rarely_differ_however_many_they_are():
    random = np.random.default_rng(0)
    smallest = [
        pairwise_p(random.normal(size=(8, 60)) ** 2, np.arange(60), 0).min() for _ in range(200)
    ]
    assert 0.01 < np.mean(np.array(smallest) <= 0.05) < 0.09
