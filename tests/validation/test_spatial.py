import numpy as np
import pytest
import shapely
from geopandas import GeoSeries
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

from gee_forest.errors import InputError
from gee_forest.folds import k_fold
from gee_forest.validation import spatial
from gee_forest.validation.methods import split_plots
from gee_forest.validation.options import Options
from gee_forest.validation.places import ground_points, surroundings


def on_ground(xy):
    return ground_points(GeoSeries.from_xy(*(xy + np.array([500_000, 3e6])).T, crs=32650))


def clumps(seed, count=20, size=6, sd=40):
    random = np.random.default_rng(seed)
    centres = random.uniform(0, 10_000, (count, 2)).repeat(size, axis=0)
    return on_ground(centres + random.normal(0, sd, centres.shape))


AREA = on_ground(np.mgrid[150:10_000:320, 150:10_000:320].reshape(2, -1).T)


def split(points, group=None, design="purposive", area=AREA, **options):
    group = np.arange(len(points)) if group is None else group
    return split_plots(Options(**options), group, 0, design, points, area)


@pytest.mark.parametrize("crs", [4326, 3857, 3995])
def test_distances_are_those_on_the_ground_even_across_the_antimeridian(crs):
    lon, lat = [179.7, -179.6], [66.0, 66.4]
    points = ground_points(GeoSeries.from_xy(lon, lat, crs=4326).to_crs(crs))
    expected = Geod(ellps="WGS84").line_length(lon, lat)
    assert np.linalg.norm(points[0] - points[1]) == pytest.approx(expected, rel=1e-4)
    # The surroundings of two plots are the line between them, typically a quarter of it away.
    distances = spatial.distances_to(points, surroundings(points))
    assert np.median(distances) == pytest.approx(expected / 4, rel=0.02)


def test_a_small_example_has_the_three_clusters_that_cast_finds():
    lon, lat = np.array([[1, 1, 2, 2, 1, 5], [1, 2, 2, 3, 4, 4]])
    points = ground_points(GeoSeries.from_xy(lon, lat, crs=4326))
    area = ground_points(GeoSeries.from_xy(*np.mgrid[1:10:2, 1:10:2].reshape(2, -1), crs=4326))
    fold, clump = spatial.knndm(points, np.arange(6), spatial.distances_to(points, area), 2)
    assert clump.max() + 1 == 3 and len(set(clump[:3])) == 1 and set(fold) == {1, 2}


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(3, 8), st.sampled_from([1, 2, 3]))
def test_knndm_keeps_groups_whole_and_matches_the_map_better_than_chance(seed, folds, size):
    points, group = clumps(seed), np.arange(120) // size
    found = split(points, group, folds=folds)
    apart, wanted = cdist(points, points), cdist(AREA, points).min(axis=1)

    def mismatch(fold):
        held_out = np.where(fold[:, None] != fold, apart, np.inf).min(axis=1)
        return wasserstein_distance(held_out, wanted)

    assert "kNNDM" in found.method and set(found.fold) == set(range(1, folds + 1))
    assert len(set(zip(group, found.group, found.fold, strict=True))) == len(set(group))
    assert np.bincount(found.fold).max() <= 60
    assert mismatch(found.fold) < mismatch(k_fold(120, group, folds, 0)) / 2


@pytest.mark.parametrize(
    ("points", "settings", "reason"),
    [
        (AREA[::7] + 100, {}, "no nearer"),
        (clumps(0), {"group": np.arange(120) // 6}, "groups of plots lie no nearer"),
        (clumps(0), {"design": "systematic"}, "systematic sample"),
        (clumps(0), {"method": "k-fold"}, "asks for"),
        (np.vstack([clumps(0), [np.nan] * 3]), {}, "not all have coordinates"),
        (clumps(0, 1, 120), {"group": np.arange(120).clip(min=69) - 69}, "too uneven"),
    ],
)
def test_when_folds_are_random(points, settings, reason):
    found = split(points, **settings)
    assert reason in found.reason
    assert np.array_equal(found.fold, k_fold(len(points), settings.get("group"), 5, 0))


def test_without_a_map_the_land_between_the_plots_stands_in():
    found = split(clumps(1), area=None)
    assert "kNNDM" in found.method and "between them" in found.reason


def test_blocks_are_squares_on_the_ground():
    corners = np.mgrid[0:3000:1000, 0:3000:1000].reshape(2, -1).T
    points = on_ground(np.vstack([corners * 1.05, corners * 1.05 + 300]))
    found = split(points, method="spatial-blocks", block_size_m=1000)
    assert found.group.tolist() == [*range(9)] * 2
    assert np.array_equal(found.fold[:9], found.fold[9:])
    assert split(AREA, method="spatial-blocks").group.max() + 1 in range(20, 37)
    with pytest.raises(InputError, match="lie in 1 of 9,000 m"):
        split(points, method="spatial-blocks", block_size_m=9000)


def test_spatial_folds_name_the_plots_without_a_place():
    places = GeoSeries([shapely.box(0, 0, 1, 1), None, shapely.Point()] * 4, crs=4326)
    with pytest.raises(InputError, match="8 of the plots lack"):
        split(ground_points(places), method="knndm")


def test_leave_one_out_on_thousands_of_plots_is_explained():
    with pytest.raises(InputError, match="each of 3,000 plots"):
        split_plots(Options(method="leave-one-out"), np.arange(3000), 0)


def test_plots_beyond_those_that_are_clustered_join_their_neighbours(monkeypatch):
    monkeypatch.setattr(spatial, "MOST_CLUSTERED", 100)
    random, site = np.random.default_rng(0), np.arange(400) % 10
    points = random.uniform(0, 1e5, (10, 3))[site] + random.normal(0, 10, (400, 3))
    fold, _ = spatial.knndm(points, np.arange(400), np.full(500, 1e5), 5)
    assert set(fold) == {1, 2, 3, 4, 5} and len(set(zip(site, fold, strict=True))) == 10
