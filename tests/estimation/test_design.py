"""Model-assisted estimates under strata, clusters, weights and cloud."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from gee_forest.errors import InputError
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.methods import METHODS
from gee_forest.estimation.survey import Design, Points, Sample, Units
from tests.estimation.surveys import covers, everywhere, members_of

DRAWS = 400


def whole(observed, predicted, map_mean=0.0, unmapped_ha=0.0, **design):
    units = Units(
        area_ha=np.array([100.0]),
        map_mean=np.array([map_mean]),
        unmapped_ha=np.array([unmapped_ha]),
    )
    sample = Sample(
        observed=np.asarray(observed),
        predicted=np.asarray(predicted),
        members=everywhere(len(observed)),
        design=Design(kind="random", **design),
    )
    return estimate_means(units, sample)


def many(observed, predicted, map_mean, unmapped_ha=0.0):
    """The estimates of random samples, which are the arrays' rows, each as a unit of 100 ha."""
    draws, count = observed.shape
    rows, plots = np.repeat(np.arange(1, draws + 1), count), np.arange(observed.size)
    members = csr_array((np.ones(2 * observed.size), (np.r_[0 * rows, rows], np.r_[plots, plots])))
    same = np.ones(draws + 1)
    units = Units(area_ha=100 * same, map_mean=map_mean * same, unmapped_ha=unmapped_ha * same)
    design = Design(kind="random")
    sample = Sample(
        observed=observed.ravel(), predicted=predicted.ravel(), members=members, design=design
    )
    return estimate_means(units, sample).table[1:]


class Population:
    """Clusters of one to six plots in three strata, where the map errs in different ways."""

    def __init__(self):
        random = np.random.default_rng(1)
        self.stratum = np.repeat([0, 1, 2], [3000, 1500, 500])
        self.cluster = np.repeat(np.arange(5000), random.integers(1, 7, 5000))
        self.size = random.uniform(1, 4, 5000)
        stratum, count = self.stratum[self.cluster], len(self.cluster)
        self.predicted = 100 + 60 * stratum + random.normal(0, 25, count)
        shared = (random.normal(0, 15, 5000) + 8 * self.size)[self.cluster]
        self.truth = self.predicted + 20 * stratum + shared + random.normal(0, 15, count)
        self.plots = np.split(np.arange(count), np.flatnonzero(np.diff(self.cluster)) + 1)

    def draw(self, random, stratified, clustered, weighted):
        of = np.arange(5000) if clustered else self.cluster
        stratum, chosen, weights = self.stratum[of] * stratified, [], []
        for one in np.unique(stratum):
            frame, count = np.flatnonzero(stratum == one), 15 if stratified else 45
            chance = self.size[of[frame]] ** weighted
            picks = random.choice(len(frame), count, p=chance / chance.sum())
            chosen.extend(frame[picks])
            weights.extend(chance.sum() / chance[picks] / count)
        groups = [self.plots[one] if clustered else [one] for one in chosen]
        plots, cluster = np.concatenate(groups), np.repeat(np.arange(45), list(map(len, groups)))
        return whole(
            self.truth[plots],
            self.predicted[plots],
            self.predicted.mean(),
            stratum=self.stratum[self.cluster[plots]] if stratified else None,
            cluster=cluster if clustered else None,
            weight=np.array(weights)[cluster],
        ).table


@pytest.mark.parametrize("design", [(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)])
def test_coverage_with_strata_clusters_and_weights(design):
    population, random = Population(), np.random.default_rng(0)
    table = pd.concat([population.draw(random, *design) for _ in range(DRAWS)])
    errors = table["mean"] - population.truth.mean()
    assert 0.92 <= covers(table, population.truth.mean()).mean() <= 0.98
    assert (errors**2).mean() / (table["mean_se"] ** 2).mean() == pytest.approx(1, abs=0.2)
    assert abs(errors.mean()) < 0.2 * errors.std()


def test_stratified_mean_as_in_the_textbook():
    observed, stratum = np.array([1.0, 2, 6, 10, 14, 30, 18]), np.array([*"aaabbbb"])
    a, b = observed[:3], observed[3:]
    parts = np.array([0.75**2 * a.var(ddof=1) / 3, 0.25**2 * b.var(ddof=1) / 4])
    expected = (
        0.75 * 3 + 0.25 * 18,
        parts.sum() ** 0.5,
        parts.sum() ** 2 / (parts**2 @ [1 / 2, 1 / 3]),
    )
    for sizes in ({"stratum_areas": {"a": 75, "b": 25}}, {"weight": np.repeat([4, 1], [3, 4])}):
        table = whole(observed, np.zeros(7), stratum=stratum, **sizes).table
        assert_allclose(table[["mean", "mean_se", "df"]].iloc[0], expected)


@pytest.mark.parametrize(
    ("areas", "message"),
    [
        (None, "sizes are unknown"),
        ({"a": 1}, "b have plots, but no area"),
        ({"a": 1, "b": 1, "c": 1}, "c have an area, but no plot"),
    ],
)
def test_strata_need_sizes(areas, message):
    with pytest.raises(InputError, match=message):
        whole([1, 2, 3, 4], [0, 0, 0, 0], stratum=np.array([*"aabb"]), stratum_areas=areas)


def test_strata_of_one_plot_still_add_variance():
    observed = np.array([3.0, 5, 4, 12, 9])
    lonely = whole(observed, np.zeros(5), stratum=np.arange(5), weight=np.ones(5))
    assert lonely.table["mean_se"][0] == pytest.approx(observed.std(ddof=1) / 5**0.5)
    assert "single plot or cluster: 5" in lonely.notes[0]
    one = whole([4, 4, 4, 4, 9], np.zeros(5), stratum=np.array([*"aaaab"]), weight=np.ones(5))
    assert one.table["mean_se"][0] == pytest.approx((9 - 5) / 5)


def test_cloud_over_the_richest_forest_does_not_shorten_the_total():
    random = np.random.default_rng(0)
    truth = random.normal(200, 50, 20_000) + np.repeat([100, 0], [6000, 14_000])
    predicted = np.where(np.arange(20_000) < 6000, np.nan, truth + random.normal(0, 20, 20_000))
    at = random.integers(20_000, size=(2000, 80))
    table = many(truth[at], predicted[at], np.nanmean(predicted), 30)
    assert table["total"].mean() == pytest.approx(100 * truth.mean(), rel=0.005)
    assert 0.92 <= covers(table, truth.mean()).mean() <= 0.98
    assert (table["plots"] == 80).all()


@pytest.mark.parametrize(("count", "shape", "side"), [(30, 1, 1), (30, 1, -1), (30, 1000, 1)])
def test_coverage_with_skewed_residuals(count, shape, side):
    errors = np.random.default_rng(count).gamma(shape, 1, (4000, count))
    table = many(2000 + side * errors, np.full_like(errors, 2000), 2000)
    assert 0.94 <= covers(table, 2000 + side * shape).mean() <= 0.96


@pytest.mark.parametrize("heavy", [40, 1e6])
def test_a_plot_with_most_of_the_weight_does_not_make_the_mean_exact(heavy):
    samples = np.random.default_rng(0).normal(size=(60, 20))
    weight = np.r_[heavy, np.ones(19)]
    table = pd.concat([whole(one, np.zeros(20), weight=weight).table for one in samples])
    true = (weight**2).sum() / weight.sum() ** 2
    assert (table["mean_se"] ** 2).mean() == pytest.approx(true, rel=0.35)


def test_cloud_without_plots_adds_error():
    observed, predicted = np.arange(20.0) * 10, np.arange(20.0) * 10 + np.tile([-5, 5], 10)
    clear, cloudy = (whole(observed, predicted, 90, gap).table.iloc[0] for gap in (0, 20))
    assert cloudy["total"] == clear["total"]
    assert cloudy["mean_se"] > 0.2 * predicted.std() > clear["mean_se"]


def test_two_phase_coverage_with_clusters():
    population, random = Population(), np.random.default_rng(0)
    tables = []
    for _ in range(DRAWS):
        groups = [population.plots[one] for one in random.integers(5000, size=120)]
        points, cluster = np.concatenate(groups), np.repeat(np.arange(120), list(map(len, groups)))
        plots = points[cluster < 40]
        sample = Sample(
            observed=population.truth[plots],
            predicted=1.3 * population.predicted[plots],
            members=everywhere(len(plots)),
            design=Design(kind="random", cluster=cluster[cluster < 40]),
        )
        first = Points(
            predicted=1.3 * population.predicted[points],
            members=everywhere(len(points)),
            design=Design(kind="random", cluster=cluster),
        )
        tables.append(estimate_means(Units(area_ha=np.ones(1)), sample, first).table)
    assert 0.92 <= covers(pd.concat(tables), population.truth.mean()).mean() <= 0.98


def test_limits_are_negative_only_if_the_target_can_be():
    assert whole([0, 0, 0, 0, 50], np.zeros(5)).table["total_lower"][0] == 0
    assert whole([0, 0, 0, -1, 50], np.zeros(5)).table["total_lower"][0] < 0


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(12, 60), st.integers(1, 8), st.booleans())
def test_any_sample_gives_ordered_limits_that_ignore_order_and_scale(seed, count, strata, forced):
    random = np.random.default_rng(seed)
    predicted = np.where(np.arange(count) % 7 == 6, np.nan, random.uniform(50, 150, count))
    observed, unit = random.uniform(0, 200, count), random.integers(3, size=count) ** 2
    cluster, weight = random.permutation(count) // 2, random.uniform(1, 9, count)
    units = Units(
        area_ha=np.array([90.0, 40, 30, 20, 0]), map_mean=np.r_[99, 80, np.nan, 5, np.nan]
    )

    def estimate(order, scale):
        design = Design(
            kind="random",
            cluster=cluster[order],
            stratum=cluster[order] % strata,
            weight=scale * weight[order],
        )
        members = members_of(unit[order], range(4))
        sample = Sample(
            observed=observed[order], predicted=predicted[order], members=members, design=design
        )
        return estimate_means(units, sample, model_based=forced, min_plots=5).table

    table = estimate(np.arange(count), 1)
    pd.testing.assert_frame_equal(table, estimate(random.permutation(count), 1e4), rtol=1e-4)
    assert (np.diff(table[["total_lower", "total", "total_upper"]]) >= 0).all()
    assert (table["total_se"][:4] > 0).all()
    assert table["total"][4] == 0
    assert set(table["method"]) <= set(METHODS)


def test_plots_outside_the_region_do_not_correct_it():
    observed = np.r_[np.arange(12.0), np.full(8, 500)]
    sample = Sample(
        observed=observed,
        predicted=np.zeros(20),
        members=csr_array([observed < 100]),
        design=Design(kind="random"),
    )
    units = Units(area_ha=np.ones(1), map_mean=np.zeros(1))
    row = estimate_means(units, sample).table.iloc[0]
    assert (row["mean"], row["mean_se"]) == pytest.approx(
        (5.5, observed[:12].std(ddof=1) / 12**0.5)
    )
    few = estimate_means(units, replace(sample, members=csr_array([observed < 3])))
    assert few.table["method"][0] == "model-based"
    assert "lie in the region (3)" in few.notes[0]
    with pytest.raises(InputError, match="20 plots, but predicted has 3"):
        estimate_means(units, replace(sample, predicted=np.zeros(3)))
