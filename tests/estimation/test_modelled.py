"""Estimates for small units and purposive plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, vstack
from scipy.spatial.distance import cdist

from gee_forest.errors import InputError
from gee_forest.estimation.blocks import Blocks, block_variance
from gee_forest.estimation.jackknife import deviations, subsamples
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.stands import find_stands
from gee_forest.estimation.survey import Design, Points, Sample, Units
from gee_forest.estimation.variogram import Variogram, fit_variogram
from tests.estimation.surveys import Squares, covers, field, members_of

LAND = Squares(60, 6)
RANDOM = Design(kind="random")


def survey(seed, design=RANDOM, *, by_stand=False, scale=1, placed=True, count=150):
    """The inputs of an estimate, and the truth. Residuals grow with the prediction."""
    random = np.random.default_rng(seed)
    predicted = 200 + 50 * field(random, 60, 4).clip(-3, 3)
    shared = random.normal(size=100)[LAND.unit] if by_stand else field(random, 60, 3)
    noise = scale * (0.7 * shared + 0.7 * random.normal(size=3600))
    truth, plots = predicted * (1 + 0.15 * noise), random.choice(3600, count, replace=False)
    sample = Sample(
        observed=truth[plots],
        predicted=predicted[plots],
        members=LAND.members[:, plots],
        positions=LAND.positions[plots],
        design=design,
    )
    points = Points(predicted=predicted, members=LAND.members, positions=LAND.positions)
    return LAND.units(predicted, placed=placed), sample, points, LAND.means(truth)


@pytest.mark.parametrize(
    ("design", "placed", "method"),
    [
        (RANDOM, True, "small-area"),
        (RANDOM, False, "EBLUP"),
        (Design(), True, "model-based (bias from selection unknown)"),
        (Design(), False, "model-based (bias from selection unknown)"),
    ],
)
def test_coverage_of_small_units(design, placed, method):
    table = surveyed(design, placed=placed)
    assert set(table["method"]) == {method}
    for rows in (table[table["plots"] == 0], table[table["plots"] > 1]):
        assert 0.91 <= covers(rows, rows["truth"]).mean() <= 0.985
    if placed:
        low, high = table[table["map_mean"] < 160], table[table["map_mean"] > 240]
        assert high["mean_se"].mean() > 1.2 * low["mean_se"].mean()


def surveyed(design=RANDOM, **options):
    surveys = [survey(seed, design, **options) for seed in range(25)]
    return pd.concat(
        [estimate_means(*given).table.assign(truth=truth)[1:] for *given, truth in surveys]
    )


def test_coverage_where_errors_follow_the_units_borders():
    table = surveyed(by_stand=True)
    covered = covers(table, table["truth"]).reshape(25, 100).mean(axis=1)
    assert 0.93 <= covered.mean() <= 0.97
    assert covered.min() > 0.8


def test_errors_are_larger_where_the_plots_nearby_show_it():
    is_west = LAND.positions[:, 0] < 900
    table = surveyed(scale=np.where(is_west, 1, 1 / 3))
    west, east = (table[LAND.means(is_west)[table.index] == side] for side in (1, 0))
    assert west["mean_se"].mean() > 1.2 * east["mean_se"].mean()


def test_a_unit_that_mixes_young_and_old_has_the_errors_of_both():
    random = np.random.default_rng(0)
    _, sample, points, _ = survey(0, Design(), count=1000)
    # Only tall forest is in doubt. Unit 0 has none, and unit 1 has the same mean and some.
    noise = np.where(sample.predicted > 240, 50, 1) * random.normal(size=1000)
    predicted = np.where(LAND.unit == 0, 170, points.predicted)
    predicted[LAND.unit == 1] = np.tile([40, 300], 18)
    sample = replace(sample, observed=sample.predicted + noise)
    table = estimate_means(
        LAND.units(predicted), sample, replace(points, predicted=predicted)
    ).table
    assert table["mean_se"][2] > 3 * table["mean_se"][1]


def test_stands_effects_average_out_in_a_district_and_cancel_in_the_whole():
    stand = np.repeat(np.arange(4), 5)
    # The whole, four stands, one without points, a district of two, and an estate of all four.
    land = vstack([members_of(stand, range(5)), csr_array([stand < 2, stand < 4])], format="csr")
    area = np.array([4, 1, 1, 1, 1, 0.01, 2, 4])
    found = find_stands(land[:, ::5], np.arange(4), land, area)
    assert_allclose(found.variance, [0, *[3 / 4] * 4, 1 + 1 / 4, 1 / 4, 0], atol=1e-12)
    assert found.of_plots.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("placed", [True, False])
def test_a_unit_as_large_as_the_region_leaves_the_others_as_they_are(placed):
    units, sample, points, _ = survey(0, Design(), by_stand=True, placed=placed)
    rows = np.r_[np.arange(101), 0]
    table = estimate_means(
        Units(**{name: None if one is None else one[rows] for name, one in vars(units).items()}),
        replace(sample, members=sample.members[rows]),
        replace(points, members=points.members[rows]),
    ).table
    assert_allclose(table["mean_se"][:-1], estimate_means(units, sample, points).table["mean_se"])
    assert table["mean_se"][101] == pytest.approx(table["mean_se"][0], rel=0.3)


def test_pixels_smaller_than_plots_make_no_unit_surer():
    units, sample, points, _ = survey(0)
    as_plots, as_metres = (
        estimate_means(replace(units, pixels=units.area_ha / pixel_ha), sample, points).table
        for pixel_ha in (0.04, 0.0001)
    )
    assert_allclose(as_metres["mean_se"], as_plots["mean_se"])


def test_plots_on_bare_land_do_not_make_their_unit_exact():
    units, sample, points, _ = survey(0, count=1200)
    is_bare = sample.members[[1]].toarray()[0] > 0
    bare = {name: getattr(sample, name) * ~is_bare for name in ("observed", "predicted")}
    row = estimate_means(units, replace(sample, **bare), points, min_plots=5).table.iloc[1]
    assert row["plots"] >= 5
    assert row["method"] == "small-area"
    assert row["mean_se"] > 1


def test_block_variance_matches_the_sum_over_all_pixels():
    ranges, shares = np.array([480.0, 240, 120, 60]), np.array([0.3, 0, 0.2, 0, 0, 0.5])
    land, plots = Squares(24, 6), np.random.default_rng(0).choice(576, 20, replace=False)
    distance = cdist(land.positions, land.positions)
    correlation = 0.3 * np.eye(576) + 0.2 * np.exp(-distance / 480) + 0.5 * np.exp(-distance / 60)
    on_plots = np.isin(np.arange(576), plots) / 20
    contrast = land.members[1:].toarray() / 36 - on_plots
    exact = np.vecdot(contrast @ correlation, contrast) / (1 - on_plots @ correlation @ on_plots)
    blocks = Blocks(land.spread[1:], np.full(16, 36 * 900.0), np.full(16, 36.0), np.zeros(16))
    found, _ = block_variance(
        [blocks], land.positions[plots], 0, Variogram(ranges, shares, np.zeros((6, 6)))
    )
    assert_allclose(found, exact, rtol=0.1)


def test_close_plots_reveal_the_correlation_and_distant_ones_leave_it_open():
    random = np.random.default_rng(0)

    def at_60_m(positions, residuals):
        variogram = fit_variogram(positions, np.arange(len(residuals)), residuals, 30, 30_000)
        curve = np.r_[0, 0, np.exp(-60 / variogram.ranges_m)]
        return curve @ variogram.shares, np.sqrt(curve @ variogram.covariance @ curve)

    close, noise = LAND.positions[:1200], random.normal(size=1200)
    assert at_60_m(close, noise)[0] < 0.1
    assert at_60_m(close, field(random, 60, 3)[:1200])[0] > 0.7
    mean, doubt = at_60_m(close * 100, noise)
    assert mean > 0.2
    assert doubt > 0.15


def test_model_based_units_are_the_map_and_add_up():
    units, sample, points, _ = survey(0)
    found = estimate_means(units, sample, points, model_based=True)
    assert set(found.table["method"]) == {"model-based"}
    assert_allclose(found.table["mean"], units.map_mean)
    assert found.table["total"][1:].sum() == pytest.approx(found.table["total"][0])
    assert found.table["mean_se"][0] >= estimate_means(units, sample, points).table["mean_se"][0]
    purposive = estimate_means(units, replace(sample, design=Design()), points)
    assert "cannot include any bias" in purposive.notes[0]
    assert purposive.table[["field_mean", "gain"]].isna().all(axis=None)


def test_refits_add_error_where_they_disagree():
    units, sample, points, _ = survey(0, Design())
    spread = np.outer(np.tile([-1, 1], 6), np.where(LAND.unit == 7, 40, 0))
    plain = estimate_means(units, sample, points).table
    table = estimate_means(units, sample, replace(points, deviations=lambda: spread)).table
    added = table["mean_se"] ** 2 - plain["mean_se"] ** 2
    assert_allclose(added[[0, 8, 50]], [0.4**2, 40**2, 0], atol=1e-9)


def test_jackknife_gives_the_variance_of_a_slope():
    random = np.random.default_rng(0)
    x, found = np.linspace(-1, 1, 90), []
    for seed in range(150):
        y, is_kept = random.normal(size=90), subsamples(np.arange(90), seed)
        lines = np.array([np.polyfit(x[kept], y[kept], 1) for kept in is_kept])
        found.append(deviations(lines @ [[3], [1]], lines @ [x, np.ones(90)], is_kept) ** 2)
        assert not is_kept.all(axis=0).any()
    assert np.mean(found) == pytest.approx(9 / (x @ x), rel=0.15)


def test_hidden_units_keep_their_area_and_lose_precision():
    units, sample, points, truth = survey(0, Design())
    is_hidden = (LAND.unit == 0) | (LAND.unit == 1) & (np.arange(3600) % 2 == 0)
    cloudy = LAND.units(np.where(is_hidden, np.nan, points.predicted))
    clear, table = (estimate_means(one, sample, points).table for one in (units, cloudy))
    assert table["method"][1] == "regional mean (unmapped)"
    assert table["mean"][1] == table["mean"][0]
    assert table["total"][2] == pytest.approx(clear["total"][2], rel=0.05)
    assert table["mean_se"][1] > table["mean_se"][2] > 1.3 * clear["mean_se"][2]
    assert covers(table, truth)[:3].all()


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("design", [RANDOM, Design()])
def test_plots_under_cloud_show_that_it_hides_the_richest_land(design, placed):
    _, sample, points, truth = survey(0, design)
    predicted, at_plots = (
        np.where(one.predicted > 230, np.nan, one.predicted) for one in (points, sample)
    )
    table = estimate_means(
        LAND.units(predicted, placed=placed),
        replace(sample, predicted=at_plots),
        replace(points, predicted=predicted),
    ).table
    is_hidden = table["map_mean"].isna()
    assert is_hidden.any()
    assert covers(table, truth)[is_hidden | (table.index == 0)].all()
    if design == RANDOM:
        assert table["total"][1:].sum() == pytest.approx(table["total"][0], rel=0.025)


@pytest.mark.parametrize("placed", [True, False])
def test_units_follow_the_weights_of_the_plots(placed):
    units, sample, points, _ = survey(0, placed=placed)
    is_dense = np.arange(150) < 100  # A small stratum, where the map is 60 too low.
    design = Design(kind="random", weight=np.where(is_dense, 1, 18))
    sample = replace(sample, observed=sample.observed + 60 * is_dense, design=design)
    table = estimate_means(units, sample, points).table
    assert table["total"][1:].sum() == pytest.approx(table["total"][0], rel=0.04)


def test_light_plots_do_not_speak_for_the_land_of_heavy_ones():
    ratios, covered = [], []
    for seed in range(10):
        random = np.random.default_rng(seed)
        predicted, is_dense = 200 + 50 * field(random, 60, 4), random.random(3600) < 0.1
        truth = predicted + 20 * field(random, 60, 3) + random.normal(60 * is_dense, 20)
        chance = 1 + 17.0 * is_dense
        at = random.choice(3600, 150, p=chance / chance.sum())
        sample = Sample(
            observed=truth[at],
            predicted=predicted[at],
            members=LAND.members[:, at],
            positions=LAND.positions[at],
            design=Design(kind="random", weight=1 / chance[at]),
        )
        table = estimate_means(LAND.units(predicted), sample).table
        ratios.append(table["total"][1:].sum() / table["total"][0])
        covered.append(covers(table, LAND.means(truth)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.012)
    assert np.mean(covered) > 0.92


@pytest.mark.parametrize("placed", [True, False])
@pytest.mark.parametrize("design", [RANDOM, Design()])
def test_degenerate_models_and_places(design, placed):
    units, sample, points, _ = survey(0, design, placed=placed, count=12)
    for changes in (
        {"predicted": sample.observed},
        {"predicted": np.full(12, 200.0)},
        {"positions": np.zeros((12, 2))},
        {"positions": np.r_[sample.positions[:3], np.full((9, 2), np.nan)]},
    ):
        table = estimate_means(units, replace(sample, **changes), points).table
        assert np.isfinite(table[["mean", "mean_lower", "mean_upper"]]).all(axis=None)
    with pytest.raises(InputError, match="5 or more plots"):
        estimate_means(units, replace(sample, predicted=np.r_[1.0, 2, [np.nan] * 10]), points)
