import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_rel
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge

from gee_forest.models.tuning import cautious_choice, draft


@given(st.integers(0, 10_000), st.integers(3, 40), st.integers(1, 4), st.floats(0.3, 1.2))
def test_the_choice_is_a_paired_t_test_on_groups(seed, groups, size, scale):
    losses = np.random.default_rng(seed).chisquare(1, (2, groups * size)) * [[1], [scale]]
    totals = losses.reshape(2, groups, size).sum(axis=2)
    significant = ttest_rel(*totals, alternative="greater").pvalue < 0.05
    assert cautious_choice(losses, 0, np.repeat(np.arange(groups), size)) == significant


def test_many_equal_challengers_seldom_win():
    trials = np.random.default_rng(0).normal(10, 1, (400, 9, 30))
    assert np.mean([cautious_choice(losses, 0, np.arange(30)) > 0 for losses in trials]) < 0.07


def test_a_steady_gain_beats_a_larger_lucky_one():
    default = np.r_[500.0, np.ones(19)]
    lucky, steady = np.ones(20), default - 0.5
    assert cautious_choice(np.array([lucky, default, steady]), 1, np.arange(20)) == 2


def test_a_tie_keeps_the_default():
    assert cautious_choice(np.ones((3, 10)), 2, np.arange(10)) == 2


@given(st.integers(1, 5000), st.floats(0.001, 1))
def test_a_boosted_draft_goes_as_far_in_steps_that_stay_small(trees, rate):
    quick = draft(GradientBoostingRegressor(n_estimators=trees, learning_rate=rate))
    assert quick.n_estimators <= trees
    assert quick.n_estimators * quick.learning_rate == pytest.approx(trees * rate)
    assert quick.learning_rate <= max(rate, 0.1) * 1.01


def test_a_draft_keeps_other_settings_and_leaves_the_original_alone():
    forest = RandomForestRegressor(500, max_depth=4)
    assert (draft(forest).n_estimators, draft(forest).max_depth) == (100, 4)
    assert forest.n_estimators == 500
    assert draft(Ridge(alpha=3)).alpha == 3
