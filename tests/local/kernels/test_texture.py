import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

from gee_forest.errors import InputError
from gee_forest.features.neighbourhoods import TEXTURES
from gee_forest.local.kernels.texture import glcm, textures

SEEDS = st.integers(0, 2**32 - 1)
SIZES = st.integers(1, 15).map(lambda half: 2 * half + 1)


def scikit_image(window, levels):
    angles = np.arange(4) * np.pi / 4
    matrices = graycomatrix(window, [1], angles, levels, symmetric=True, normed=True)
    names = ["ASM" if name == "second_moment" else name for name in TEXTURES]
    return [graycoprops(matrices, name).mean() for name in names]


def assert_equals_scikit_image(found, window, levels):
    np.testing.assert_allclose(found, scikit_image(window, levels), rtol=1e-6, atol=5e-7)


@given(SEEDS, SIZES, st.sampled_from([2, 3, 8, 32, 100, 256]), st.integers(1, 256))
def test_textures_equal_scikit_image(seed, size, levels, spread):
    rng = np.random.default_rng(seed)
    grey = rng.integers(max(levels - spread, 0), levels, (size + 4, size + 40), np.int16)
    found = textures(grey, size, levels, TEXTURES)
    assert (found.shape, found.dtype) == ((8, 5, 41), np.float32)
    for row, col in ((0, 0), (4, 40), rng.integers((5, 41))):
        window = grey[row : row + size, col : col + size]
        assert_equals_scikit_image(found[:, row, col], window, levels)


@pytest.mark.parametrize("size", [3, 31])
def test_the_largest_sums_do_not_overflow(size):
    rows, cols = np.indices((size, size))
    for pattern in (rows >= 0, rows % 2, (rows + cols) % 2, rows + cols > 0):
        grey = (255 * pattern).astype(np.int16)
        assert_equals_scikit_image(textures(grey, size, 256, TEXTURES)[:, 0, 0], grey, 256)


@pytest.mark.parametrize("size", [3, 5, 7, 31])
def test_a_flat_window_is_exact(size):
    found = textures(np.full((size, size), 7, np.int16), size, 32, TEXTURES)
    assert found.ravel().tolist() == [7, 0, 1, 0, 0, 0, 1, 1]


@given(SEEDS, SIZES, st.lists(st.sampled_from(TEXTURES), max_size=4))
def test_a_pixel_depends_on_neither_the_cut_nor_the_other_measures(seed, size, measures):
    rng = np.random.default_rng(seed)
    grey = rng.integers(0, 16, (size + 20, size + 90), np.int16)
    grey[tuple(rng.integers(grey.shape))] = -1
    top, left = rng.integers((21, 91))
    whole = textures(grey, size, 16, TEXTURES)[[TEXTURES.index(name) for name in measures]]
    part = textures(grey[top:, left:], size, 16, measures)
    assert part.tobytes() == whole[:, top:, left:].tobytes()


@given(SEEDS, st.sampled_from([3, 5, 9]))
def test_only_windows_with_a_missing_pixel_are_missing(seed, size):
    rng = np.random.default_rng(seed)
    grey = rng.integers(0, 8, (20, 30), np.int16)
    missing = rng.random(grey.shape) < 0.02
    expected = textures(grey, size, 8, TEXTURES)
    windows = np.lib.stride_tricks.sliding_window_view(missing, (size, size))
    expected[:, windows.any(axis=(2, 3))] = np.nan
    grey[missing] = -32768
    np.testing.assert_array_equal(textures(grey, size, 8, TEXTURES), expected)


def test_an_array_smaller_than_the_window_has_no_textures():
    assert textures(np.zeros((2, 9), np.int16), 5, 8, ["mean"]).shape == (1, 0, 5)


def test_bad_grey_levels_and_names_are_refused():
    with pytest.raises(InputError, match="grey level is 8"):
        textures(np.full((3, 3), 8, np.int16), 3, 8, ["entropy"])
    with pytest.raises(InputError, match="Did you mean 'entropy'"):
        textures(np.zeros((3, 3), np.int16), 3, 8, ["entropie"])


@pytest.mark.parametrize("dtype", ["uint16", "int16", ">i2", "int64", "float32", "float64"])
def test_glcm_spreads_any_type_over_its_own_range(dtype):
    steps = np.random.default_rng(0).integers(0, 65536, (300, 12))
    steps[0, :2] = 0, 65535
    found = glcm((steps - (0 if dtype == "uint16" else 32768)).astype(dtype))
    assert tuple(found) == TEXTURES
    layers, grey = np.stack(list(found.values())), np.minimum(steps * 32 // 65535, 31)
    assert_equals_scikit_image(layers[:, 2, 2], grey[:5, :5], 32)
    expected = np.pad(
        textures(grey, 5, 32, TEXTURES), [(0, 0), (2, 2), (2, 2)], constant_values=np.nan
    )
    np.testing.assert_array_equal(layers, expected)


@pytest.mark.parametrize(
    ("values", "value_range", "grey"),
    [
        ([3, 4, 7], None, [3, 4, 7]),
        ([3.0, 4.0, 7.0], None, [0, 2, 7]),
        ([3, 4, 8], None, [0, 1, 7]),
        ([3, 4, 7], (0, 16), [1, 2, 3]),
        ([-50, 49, 900], (0, 100), [0, 3, 7]),
        ([True, False, True], None, [1, 0, 1]),
        ([2.5, 2.5, 2.5], None, [0, 0, 0]),
    ],
)
def test_glcm_grey_levels(values, value_range, grey):
    found = glcm([values] * 3, 3, 8, value_range=value_range)
    assert_equals_scikit_image([layer[1, 1] for layer in found.values()], np.array([grey] * 3), 8)


def test_glcm_leaves_missing_values_out_of_the_range():
    image = np.random.default_rng(0).integers(100, 200, (9, 9))
    image[4, 4] = 150
    expected = glcm(image, 3)["mean"]
    expected[3:6, 3:6] = np.nan
    hole = np.pad([[True]], 4)
    masked = np.ma.array(np.where(hole, -9999, image), mask=hole)
    for holed in (masked, np.where(hole, np.nan, image), np.where(hole, np.inf, image)):
        np.testing.assert_array_equal(glcm(holed, 3)["mean"], expected)
    assert np.isnan(glcm(np.full((5, 5), np.nan))["mean"]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": 4}, "window is 4"),
        ({"window": 33}, "window is 33"),
        ({"window": 11}, "no window of 11 fits"),
        ({"levels": 257}, "levels is 257"),
        ({"levels": "8"}, "levels is '8'"),
        ({"value_range": (1, 1)}, "value_range is"),
        ({"value_range": (0, np.inf)}, "value_range is"),
        ({"value_range": 5}, "value_range is 5"),
        ({"array": np.zeros((3, 9, 9))}, "one band"),
        ({"array": np.zeros((9, 9), complex)}, "real numbers"),
    ],
)
def test_glcm_refuses_bad_input(change, message):
    with pytest.raises(InputError, match=message):
        glcm(**{"array": np.zeros((9, 9)), **change})
