import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.estimation.change import response_of
from gee_forest.estimation.change_noise import WINDOW, image_noise
from tests.estimation import pairs
from tests.estimation.pairs import Pair

FLAGS = ["exceeds_error", "stands_out"]


@pytest.mark.parametrize("kind", [*pairs.NOISES, pairs.stripes, pairs.haze])
def test_noise_alone_flags_few_units_and_a_harvest_is_found(kind):
    # A forest type's shift is meant to stand out, as the maps cannot tell it from damage.
    large, flags = [], FLAGS[:1] if kind is pairs.by_type else FLAGS
    for seed in (500, 501, 502):
        pair = Pair(seed).noisy(kind).clouded()
        noise = image_noise(pair.before, pair.after)
        assert (pair.change(pair.stands, noise)[flags].mean() <= 0.1).all()
        assert not pair.change(np.zeros_like(pair.stands), noise)[FLAGS].any(axis=None)
        large.append(pair.change(pair.cells(16), noise)[FLAGS].mean())
        felled = pair.harvested(0.15)
        table = pair.change(pair.stands)[FLAGS]
        assert table.loc[felled].all(axis=None) and (table[flags].drop(felled).mean() <= 0.1).all()
    assert np.mean(large) <= 0.1


def test_white_noise_averages_out_as_theory_says_with_or_without_harvests():
    pair, pixels = Pair(1).noisy(pairs.pixel), np.array([1, 16, 100])
    for share in (0, 0.3):
        pair.harvested(share)
        noise = image_noise(pair.before, pair.after)
        np.testing.assert_allclose(noise.sd(pixels, 200), 15 * np.sqrt(2 / pixels), rtol=0.2)
        assert abs(noise.shift(200)) < 1


def test_a_shift_hides_a_thinning_from_the_one_test_but_not_from_the_other():
    pair = Pair(2).noisy(pairs.pixel)
    thinned = pair.harvested(0.05, taken=0.15)
    pair.after += 40
    table = pair.change(pair.stands)
    assert not table.exceeds_error.any() and table.stands_out[thinned].all()


def test_open_land_at_the_models_least_value_does_not_hide_the_forests_noise():
    pair = Pair(6).noisy(pairs.scene)
    is_open = pair.stands % 10 > 0
    forest = np.unique(pair.stands[~is_open])
    pair.before[is_open] = pair.after[is_open] = 0
    table = pair.change(pair.stands)[FLAGS]
    assert (table.loc[forest].mean() <= 0.1).all() and not table.drop(forest).any(axis=None)


def test_windows_of_a_large_map_do_not_understate_its_noise():
    pair = Pair(3, side=512).noisy(pairs.broad)
    kept = np.ix_(*2 * [np.arange(512) // WINDOW % 2 == 0])
    whole = image_noise(pair.before, pair.after)
    part = image_noise(pair.before[kept], pair.after[kept], thinned=2)
    pixels = np.array([1, 100, 3_000, 30_000])
    assert (part.sd(pixels, 200) > 0.8 * whole.sd(pixels, 200)).all()


def test_intervals_cover_real_changes_that_a_weak_model_shrinks():
    pair = Pair(4, stands=600)
    felled = pair.harvested(0.2)
    true = pair.change(pair.stands).change
    errors = pair.random.normal(0, 40, (2, 600))
    errors[1] = np.where(np.isin(np.arange(600), felled), errors[1], errors[0])
    pair.before, pair.after = (
        100 + 0.5 * truth + error[pair.stands]
        for truth, error in zip((pair.before, pair.after), errors, strict=True)
    )
    model = {"model_se": np.full(600, 60.0), "map_sd": pair.before.std(), "response": 0.5}
    table = pair.noisy(pairs.patch).change(pair.stands, **model)
    covered = (table.change_lower <= true) & (true <= table.change_upper)
    assert covered[felled].mean() >= 0.9 and covered.drop(felled).mean() >= 0.9
    # Where nothing changed, the shared error has cancelled.
    assert table.change_se.drop(felled).median() < 0.3 * np.sqrt(2) * 60


@given(st.integers(0, 1000), st.sampled_from([1e-3, 1, 1e4]))
def test_the_interval_agrees_with_the_flag_in_any_unit_and_either_order(seed, scale):
    pair = Pair(seed, side=48, stands=40).noisy(pairs.scene)
    pair.harvested(0.1)
    table = pair.change(pair.stands).dropna()
    assert (table.exceeds_error == (table.change_lower * table.change_upper > 0)).all()
    assert ((table.change_lower < table.change) & (table.change < table.change_upper)).all()
    pair.before, pair.after = scale * pair.after, scale * pair.before
    back = pair.change(pair.stands).dropna()
    np.testing.assert_allclose(back.detectable, scale * table.detectable, rtol=0.1)


def test_degenerate_maps():
    pair = Pair(5, side=48, stands=20)
    assert not pair.change(pair.stands)[FLAGS].any(axis=None)
    pair.before, pair.after = np.zeros((2, 48, 48))
    assert not pair.change(pair.stands, map_sd=0.0)[FLAGS].any(axis=None)
    assert image_noise(pair.before[:6, :6], pair.after[:6, :6]) is None
    assert image_noise(pair.before, pair.after * np.nan) is None


def test_the_response_is_the_slope_on_the_observed_values():
    observed, noise = np.random.default_rng(0).normal(size=(2, 50))
    predicted = 0.6 * observed + noise
    assert response_of(observed, predicted) == pytest.approx(np.polyfit(observed, predicted, 1)[0])


@pytest.mark.parametrize("difference", [25, -25])
def test_a_faint_difference_in_many_stands_only_stands_out_and_hides_no_harvest(difference):
    pair = Pair(7).noisy(pairs.pixel)
    pair.after += difference * (pair.stands % 5 == 0)
    table = pair.change(pair.stands)
    assert table.exceeds_error.mean() <= 0.1 and table.stands_out[::5].mean() >= 0.8
    felled = pair.harvested(0.1)
    assert pair.change(pair.stands)[FLAGS].loc[felled].all(axis=None)
