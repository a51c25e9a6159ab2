import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import graycomatrix, graycoprops

from gee_forest.features.expression import Constant, apply
from gee_forest.features.neighbourhoods import TEXTURES, CellMean, Shift, Texture, Window
from gee_forest.features.sources import AssetBand, Composite, Position, SceneBand
from tests.earthengine import truth
from tests.earthengine.truth import NORTH, SOUTH, WEST, bands_of, grid_of, some_pixels
from tests.standin.world import ETH_HEIGHT, META_HEIGHT

HEIGHT = AssetBand(ETH_HEIGHT, "b1")
# It holds a corner of the lake, where heights are missing, and an edge between two blocks.
GRID = grid_of(10, WEST + 760, SOUTH + 880, (36, 24))
GRID_BLOCKS = 2
NUMPY = {
    "min": np.nanmin,
    "max": np.nanmax,
    "mean": np.nanmean,
    "sd": np.nanstd,
    "variance": np.nanvar,
}


def heights(server, margin=0, grid=GRID):
    return truth.mosaic(
        [server.world.images[ETH_HEIGHT]], "b1", grid.crop(grid.whole.padded(margin))
    )


def test_the_grid_has_a_hole_and_a_seam(earth_engine, new_engine):
    assert 0.05 < np.isnan(heights(earth_engine)).mean() < 0.5
    assert new_engine(GRID).pending_download([HEIGHT], [GRID.whole])[0] == GRID_BLOCKS


def test_shifts_see_past_the_grid(earth_engine, evaluate):
    steps, around = [(0, 1), (1, 0), (-2, 3), (0, 0)], heights(earth_engine, 3)
    values = evaluate([Shift(HEIGHT, *step) for step in steps], GRID)
    for band, (down, across) in zip(values, steps, strict=True):
        assert_array_equal(band, np.roll(around, (-down, -across), (0, 1))[3:-3, 3:-3])


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=3))
def test_shifts_add_up_and_down_is_south(new_engine, steps):
    x, y = Position("x"), Position("y")
    for step in steps:
        x, y = Shift(x, *step), Shift(y, *step)
    down, across = np.sum(steps, axis=0)
    values = new_engine(GRID).sample([x, y], np.array([0]), np.array([0]))
    assert values[:, 0].tolist() == [WEST + 765 + 10 * across, SOUTH + 875 - 10 * down]


def test_scenes_and_tiles_are_sought_as_far_as_an_expression_reaches(earth_engine, new_engine):
    grid, red = grid_of(10, WEST - 3000, NORTH - 500, (1, 1)), bands_of("sentinel-2")["B4"]
    far = [
        Shift(Shift(each, 0, 200), 0, 110)
        for each in (red, AssetBand(META_HEIGHT, "cover_code", True))
    ]
    wide = grid_of(10, WEST - 3000, NORTH - 500, (1, 400))
    values = new_engine(wide).sample(far, np.array([0]), np.array([0]))
    there = grid.crop(grid.whole._replace(col=310))
    expected = [
        truth.sentinel_2(earth_engine.world, "B4", there),
        truth.mosaic(earth_engine.world.collections[META_HEIGHT], "cover_code", there),
    ]
    assert np.isfinite(values).all()
    assert_array_equal(values.ravel(), np.float32(expected).ravel())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("size", "is_round"), [(1, False), (3, False), (7, True)])
def test_window_statistics_equal_numpy(earth_engine, evaluate, size, is_round):
    names = [*NUMPY, "p1", "p25", "p50", "p99"]
    values = evaluate([Window(HEIGHT / 7, size, name, is_round) for name in names], GRID)
    windows = sliding_window_view(heights(earth_engine, size // 2) / 7, (size, size))
    windows = windows.reshape(*values.shape[1:], -1)
    if is_round:
        steps = np.arange(size) - size // 2
        windows = windows[..., (steps**2 + steps[:, None] ** 2).ravel() <= size**2 / 4]
    for name, band in zip(names, values, strict=True):
        if name in NUMPY:
            expected = NUMPY[name](windows, axis=-1)
        else:
            expected = np.nanpercentile(windows, int(name[1:]), axis=-1)
        expected[np.isnan(heights(earth_engine))] = np.nan
        assert_allclose(band, expected, rtol=1e-6, err_msg=name)


def test_equal_values_have_no_variance(new_engine):
    flat = [Window(Constant(value), 5, "sd") for value in (0.1, 1234.567, 8848.86)]
    assert not new_engine().sample(flat, np.array([0]), np.array([0])).any()


def by_scikit_image(window, levels):
    if np.isnan(window).any():
        return [np.nan] * len(TEXTURES)
    angles = np.arange(4) * np.pi / 4
    matrix = graycomatrix(window.astype(int), [1], angles, levels, symmetric=True, normed=True)
    return [graycoprops(matrix, name.replace("second_moment", "ASM")).mean() for name in TEXTURES]


# Coarse levels give windows and directions without variance.
@pytest.mark.parametrize(("size", "step"), [(3, 4), (5, 1)])
def test_textures_equal_scikit_image(earth_engine, evaluate, size, step):
    grey, levels = apply("floor", HEIGHT / step), 40 // step
    values = evaluate([Texture(grey, size, levels, name) for name in TEXTURES], GRID)
    windows = sliding_window_view(heights(earth_engine, size // 2) // step, (size, size))
    rows, cols = some_pixels(GRID, 250)
    expected = np.transpose([by_scikit_image(window, levels) for window in windows[rows, cols]])
    assert_allclose(values[:, rows, cols], expected, rtol=1e-6, atol=1e-9)
    assert (expected[TEXTURES.index("variance")] == 0).any() == (step > 1)


@pytest.mark.parametrize("axes", [(-1, 1), (1, -1), (-1, -1)])
def test_textures_do_not_depend_on_how_the_service_lays_a_kernel(earth_engine, new_engine, axes):
    textures, pixels = [Texture(HEIGHT, 5, 40, name) for name in TEXTURES], some_pixels(GRID, 20)
    plain = new_engine(GRID).sample(textures, *pixels)
    earth_engine.kernel_axes = axes
    assert_allclose(new_engine(GRID, "other").sample(textures, *pixels), plain, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("factor", [2, 3, 6])
def test_cell_means_equal_numpy(earth_engine, evaluate, factor):
    # The corner given is far away, and the cells straddle the lake's edge.
    node = CellMean(HEIGHT, factor, WEST + 770 - 6000, SOUTH + 870 + 1200)
    cells = GRID.crop(GRID.whole._replace(row=-5, col=-5, height=48, width=36))
    fine = heights(earth_engine, grid=cells)
    means = np.nanmean(fine.reshape(48 // factor, factor, -1, factor), axis=(1, 3))
    expected = np.kron(means, np.ones((factor, factor)))[5:41, 5:29]
    (values,) = evaluate([node], GRID)
    assert_allclose(values, expected, rtol=1e-6)
    assert np.isnan(values).any() and np.isfinite(values[np.isnan(heights(earth_engine))]).any()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_neighbourhoods_nest_over_and_inside_a_composite(earth_engine, evaluate):
    world, scenes = earth_engine.world, bands_of("landsat")["SR_B4"].scenes
    rise = Shift(HEIGHT, -1, 0) - Shift(HEIGHT, 1, 0)
    composite = Composite(scenes, "mean", SceneBand("SR_B4") * rise)
    (values,) = evaluate([Window(Shift(composite, 0, 2), 3, "max")], GRID)

    wide, around = GRID.crop(GRID.whole.padded(3)), heights(earth_engine, 4)
    found = [scene for name in scenes.collections for scene in world.scenes(name, *truth.PERIOD)]
    red = np.nanmean([truth.mosaic([scene], "SR_B4", wide) for scene in found], axis=0)
    shifted = (red * (around[:-2] - around[2:])[:, 1:-1])[2:-2, 4:]
    expected = np.nanmax(sliding_window_view(shifted, (3, 3)), axis=(2, 3))
    expected[np.isnan(shifted[1:-1, 1:-1])] = np.nan
    assert_allclose(values, expected, rtol=1e-6)
