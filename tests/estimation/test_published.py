"""Published estimates, given the in-sample least-squares residuals that their authors used."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gee_forest.errors import InputError
from gee_forest.estimation.linear import linear_estimate
from gee_forest.estimation.means import estimate_means
from gee_forest.estimation.nested import NestedModel
from gee_forest.estimation.survey import Design, Points, Sample, Units
from tests.estimation.surveys import everywhere, members_of

RANDOM = Design(kind="random")
METRICS = ["mean", "stddev", "max", "q75"]
KNOWN_MEANS = [11.39, 8.84, 32.68, 18.03]


@pytest.fixture
def grisons(data):
    return pd.read_csv(data / "grisons_volume" / "plots.csv")


def least_squares(points):
    """The coefficients, and the prediction at every point."""
    columns = np.column_stack([np.ones(len(points)), points[METRICS]])
    measured = points["tvol"].notna()
    coefficients = np.linalg.lstsq(columns[measured], points["tvol"][measured])[0]
    return coefficients, columns @ coefficients


def two_phase(points, *, weighted=True):
    predicted, plots = least_squares(points)[1], np.flatnonzero(points["tvol"].notna())
    members = members_of(points["smallarea"], "ABCD")
    weight = points["boundary_weights"].to_numpy() if weighted else None
    return estimate_means(
        Units(area_ha=np.full(5, np.nan)),
        Sample(
            observed=points["tvol"].to_numpy()[plots],
            predicted=predicted[plots],
            members=members[:, plots],
            design=RANDOM,
        ),
        Points(predicted=predicted, members=members, design=Design(kind="random", weight=weight)),
    ).table


@pytest.mark.parametrize(
    ("area", "estimator", "weighted", "published"),
    [
        (None, "extended", True, (383.5354, 271.5057, 279.954)),
        ("A", "synthetic", True, (421.8863, 546.8651, np.nan)),
        ("B", "synthetic", True, (418.7399, 566.3361, np.nan)),
        ("A", "residual", True, (393.9713, 1308.117, 1009.034)),
        ("B", "residual", True, (419.6416, 1259.472, 1214.035)),
        ("A", "extended", True, (391.9356, 1017.633, 995.5602)),
        ("B", "extended", True, (419.7231, 1019.191, 1214.6053)),
        ("A", "extended", False, (391.1605, 1016.956)),
        ("B", "extended", False, (419.6746, 1019.270)),
        ("C", "extended", False, (328.0117, 1035.091)),
        ("D", "extended", False, (371.0596, 1112.735)),
    ],
)
def test_grisons_with_g_weights(grisons, area, estimator, weighted, published):
    found = linear_estimate(
        grisons[METRICS],
        grisons["tvol"],
        area=area and grisons["smallarea"] == area,
        estimator=estimator,
        boundary_weights=grisons["boundary_weights"] if weighted else None,
    )
    assert_allclose(found[: len(published)], published, rtol=5e-7)


def test_grisons_g_weights_with_known_means(grisons):
    plots = grisons.dropna(subset="tvol")
    found = linear_estimate(plots[METRICS], plots["tvol"], known_means=KNOWN_MEANS)
    assert_allclose(found, (376.7426, 187.2787, 202.5602), rtol=5e-7)
    with pytest.raises(InputError, match="67 plots, 0 in the area"):
        linear_estimate(plots[METRICS], plots["tvol"], area=plots["smallarea"] == "E")


def test_grisons_with_boundary_weights(grisons):
    table = two_phase(grisons)
    assert set(table["method"]) == {"two-phase"}
    assert table["total"].isna().all()
    assert_allclose(table["mean"][:3], [383.5354, 393.9713, 419.6416], atol=1e-4)
    assert_allclose(table["mean_se"][1:3] ** 2, [1009.034, 1214.035], atol=1e-3)
    assert_allclose(table["map_mean"][1:3], [421.8863, 418.7399], atol=1e-4)  # Pseudo-synthetic.
    # The authors leave the weights out of the first phase's variance, and we keep them in.
    assert table["mean_se"][0] ** 2 == pytest.approx(279.954, abs=0.3)
    assert two_phase(grisons, weighted=False)["mean_se"][0] ** 2 == pytest.approx(279.954, abs=1e-3)


def test_grisons_field_only(grisons):
    table = two_phase(grisons)
    means, variances = table["field_mean"], table["field_mean_se"] ** 2
    assert_allclose(means, [399.4321, 410.4047, 461.4429, 318.0091, 396.8496], atol=1e-4)
    assert_allclose(variances, [567.2001, 1987.117, 3175.068, 1180.853, 2290.652], atol=1e-3)
    assert_allclose(table["df"], [66, 18, 16, 14, 15])


def test_grisons_with_known_means(grisons):
    plots = grisons.dropna(subset="tvol")
    coefficients, predicted = least_squares(plots)
    mean = coefficients @ [1, *KNOWN_MEANS]
    sample = Sample(
        observed=plots["tvol"].to_numpy(),
        predicted=predicted,
        members=everywhere(67),
        design=RANDOM,
    )
    (row,) = estimate_means(
        Units(area_ha=np.array([10.0]), map_mean=np.array([mean])), sample
    ).table.itertuples()
    assert (row.mean, row.mean_se**2) == pytest.approx((376.7426, 202.5602), abs=1e-4)
    residuals, margin = plots["tvol"] - predicted, 1.996564 * 10 * 202.5602**0.5
    stretch = 10 * (residuals**3).sum() / 67**3 / 202.5602 * (2 * 1.996564**2 + 1) / 6
    limits = 3767.426 - margin + min(stretch, 0), 3767.426 + margin + max(stretch, 0)
    assert (row.total_lower, row.total_upper) == pytest.approx(limits, abs=0.01)
    assert row.gain == pytest.approx(567.2001 / 202.5602, rel=1e-6)


@pytest.fixture
def norway(data):
    plots, places, published = (
        pd.read_csv(data / "norway_biomass" / f"{name}.csv")
        for name in ("plots", "municipalities", "published_estimates")
    )
    line = np.polynomial.Polynomial.fit(plots["mean.canopy.ht"], plots["biomass.ha"], 1)
    sizes, means = places["N.i"].to_numpy(float), line(places["mean.canopy.ht.bar"].to_numpy())
    units = Units(
        area_ha=np.r_[sizes.sum(), sizes], map_mean=np.r_[np.average(means, weights=sizes), means]
    )
    sample = Sample(
        observed=plots["biomass.ha"].to_numpy(),
        predicted=line(plots["mean.canopy.ht"].to_numpy()),
        members=members_of(plots["domain.ID"], places["domain.ID"]),
        design=RANDOM,
    )
    return units, sample, published


def test_norway_greg(norway):
    units, sample, published = norway
    table = estimate_means(units, sample, min_plots=1).table[1:]
    ours = table[["mean", "mean_se", "field_mean", "field_mean_se", "map_mean"]]
    theirs = published[["GREG", "GREG_se", "sample_mean", "sample_se", "synthetic"]]
    assert_allclose(ours, theirs, atol=0.0051)


def test_norway_eblup(norway):
    units, sample, published = norway
    table = estimate_means(units, sample, min_plots=100).table[1:]
    assert set(table["method"]) == {"EBLUP"}
    assert_allclose(table["mean"], published["EBLUP"], atol=0.0051)

    members = sample.members[1:]
    n, covariates = members.sum(axis=1), np.column_stack([np.ones(145), sample.predicted])
    model = NestedModel(covariates, sample.observed, members.argmax(axis=0))
    assert np.sqrt(model.fit[2:4]) == pytest.approx([10.30361, 49.85829], abs=1e-3)
    _, error, _ = model.eblup(
        np.column_stack([np.ones(14), units.map_mean[1:]]),
        members @ covariates / n[:, None],
        members @ sample.observed / n,
        n,
    )
    assert_allclose(np.sqrt(error), published["EBLUP_se2"], atol=0.0051)
    # The table's errors also allow for a variance between units that is larger than the best fit.
    assert (table["mean_se"] / np.sqrt(error)).between(0.9999, 1.25).all()
