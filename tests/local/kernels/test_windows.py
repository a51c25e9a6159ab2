import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.local.kernels.windows import window_statistics

NAMES = ["p99", "min", "max", "mean", "p1", "sd", "variance", "p25", "p50"]
SEEDS = st.integers(0, 2**32 - 1)
SIZES = st.integers(0, 12).map(lambda half: 2 * half + 1)
TYPES = st.sampled_from([np.float32, np.float64])


def with_numpy(values, size, round, row, col, needs_centre=True):
    half = size // 2
    down, across = np.mgrid[-half : half + 1, -half : half + 1]
    cells = values[row + down, col + across].astype(np.float64)
    cells = cells[(4 * (down**2 + across**2) <= size**2) | (not round)]
    if np.isnan(values[row, col]) if needs_centre else np.isnan(cells).mean() > 0.5:
        return [np.nan] * len(NAMES)
    cells = cells[~np.isnan(cells)]
    plain = {"min": np.min, "max": np.max, "mean": np.mean, "sd": np.std, "variance": np.var}
    return [plain[n](cells) if n in plain else np.percentile(cells, int(n[1:])) for n in NAMES]


def image(rng, shape, dtype, gaps=0.2):
    values = rng.normal(0, 3, shape).round(1).astype(dtype)  # With ties, and zeros of both signs.
    values[rng.random(shape) < gaps] = np.nan
    return values


@given(SEEDS, SIZES, TYPES, st.booleans(), st.sampled_from([0, 0.2, 0.9]))
@example(0, 101, np.float64, True, 0.2)
@example(0, 101, np.float32, False, 0)
def test_statistics_equal_numpy(seed, size, dtype, round, gaps):
    rng = np.random.default_rng(seed)
    values, half = image(rng, (size + 69, size + 79), dtype, gaps), size // 2
    tops, lefts = np.c_[(0, 0), (69, 79), rng.integers(0, 70, (2, 10))]
    rows, cols = tops + half, lefts + half
    expected = np.transpose([with_numpy(values, size, round, *at) for at in np.c_[rows, cols]])
    everywhere = window_statistics(values, size, NAMES, round=round)
    assert (everywhere.shape, everywhere.dtype) == ((len(NAMES), 70, 80), np.float64)
    np.testing.assert_allclose(everywhere[:, tops, lefts], expected, rtol=1e-11, atol=1e-12)
    chosen = window_statistics(values, size, NAMES, round=round, rows=rows, cols=cols)
    expected = [with_numpy(values, size, round, *at, False) for at in np.c_[rows, cols]]
    np.testing.assert_allclose(chosen.T, expected, rtol=1e-11, atol=1e-12)


@given(SEEDS, SIZES, TYPES, st.booleans(), st.lists(st.sampled_from(NAMES), max_size=5))
def test_a_pixel_depends_on_neither_the_cut_nor_the_other_statistics(
    seed, size, dtype, round, names
):
    rng = np.random.default_rng(seed)
    values = image(rng, (size + 70, size + 500), dtype)
    top, left = rng.integers((70, 490))
    whole = window_statistics(values, size, NAMES, round=round)[[NAMES.index(n) for n in names]]
    cut = values[top : top + size + 1, left : left + size + 10]
    part = window_statistics(cut, size, names, round=round)
    assert part.tobytes() == whole[:, top : top + 2, left : left + 11].tobytes()


@given(SEEDS, SIZES, TYPES, st.booleans(), st.sampled_from([1, 2, 5]), st.booleans())
def test_a_centre_does_not_depend_on_the_others(seed, size, dtype, round, step, shuffle):
    rng = np.random.default_rng(seed)
    values = image(rng, (90, 100), dtype)
    centres = np.mgrid[0:90:step, 0:100:step].reshape(2, -1)
    rows, cols = rng.permutation(centres, axis=1) if shuffle else centres
    many = window_statistics(values, size, NAMES, round=round, rows=rows, cols=cols)
    some = rng.choice(len(rows), 30)
    few = window_statistics(values, size, NAMES, round=round, rows=rows[some], cols=cols[some])
    assert few.tobytes() == many[:, some].tobytes()


@pytest.mark.parametrize("size", [3, 13, 51])
def test_variance_is_accurate_far_from_zero(size):
    values = 3000 + np.random.default_rng(0).normal(0, 0.01, (size, size))
    centre = np.array(size // 2)
    for where in ({}, {"rows": centre, "cols": centre}):
        found = window_statistics(values, size, ["variance"], **where)
        assert found.item() == pytest.approx(np.var(values - 3000), rel=1e-9, abs=0)


def test_a_window_that_leaves_the_array_is_missing():
    values = np.arange(20.0).reshape(4, 5)
    rows, cols = np.mgrid[-3:8, -3:8]
    expected = np.full((1, 11, 11), np.nan)
    expected[0, 4:6, 4:7] = values[1:3, 1:4]
    found = window_statistics(values, 3, ["p50"], rows=rows, cols=cols)
    np.testing.assert_array_equal(found, expected)
    assert np.isnan(window_statistics(values, 7, NAMES, rows=rows, cols=cols)).all()
    assert window_statistics(values, 5, ["mean", "p5"]).shape == (2, 0, 1)


@pytest.mark.filterwarnings("error")
def test_an_array_without_values():
    assert np.isnan(window_statistics(np.full((40, 40), np.nan), 13, NAMES)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": 4}, "window is 4"),
        ({"size": 103}, "window is 103"),
        ({"statistics": ["p100"]}, "no statistic 'p100'"),
        ({"statistics": ["median"]}, "no statistic 'median'"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        window_statistics(
            **{"values": np.zeros((5, 5)), "size": 3, "statistics": ["min"], **change}
        )
