import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gee_forest.local.kernels.median import MISSING, mask_into, median

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN slice")
SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(1, 140), st.integers(1, 300), st.floats(0, 1))
@example(0, 1500, 130, 0.3)
def test_the_median_equals_numpy(seed, scenes, pixels, cloud):
    rng = np.random.default_rng(seed)
    hidden = rng.random((scenes, pixels)) < cloud
    whole = rng.integers(0, MISSING, hidden.shape, np.uint16)
    expected = np.nanmedian(np.where(hidden, np.nan, whole), axis=0)
    np.testing.assert_array_equal(median(np.where(hidden, MISSING, whole)), expected, strict=True)
    floats = np.where(hidden, np.nan, rng.standard_normal(hidden.shape, np.float32))
    np.testing.assert_array_equal(median(floats), np.nanmedian(floats.astype(float), axis=0))


@pytest.mark.parametrize("scenes", range(1, 14))
def test_every_order_of_low_high_and_missing_values(scenes):
    stack = np.indices((3,) * min(scenes, 8) + (2,) * max(scenes - 8, 0)).reshape(scenes, -1)
    expected = np.nanmedian(np.where(stack == 2, np.nan, stack + MISSING - 2), axis=0)
    np.testing.assert_array_equal(median((stack + MISSING - 2).astype(np.uint16)), expected)


def test_infinity_is_a_value():
    stack = np.array([[np.inf, np.nan, 1], [np.nan, np.inf, np.inf], [-np.inf, 1, 2]], np.float32)
    assert median(stack.T).tolist() == [np.inf, np.inf, 1]


def test_empty_stacks():
    assert np.isnan(median(np.empty((0, 3), np.uint16))).tolist() == [True] * 3
    assert median(np.empty((3, 0), np.uint16)).shape == (0,)


@given(SEEDS, st.sampled_from([0, 1, 1000, 40000]))
def test_masking(seed, bias):
    rng = np.random.default_rng(seed)
    stored = rng.choice(np.array([0, 1, 999, 1000, 30000, 65534, 65535], np.uint16), (7, 45))
    clear, out = rng.random(stored.shape) < 0.7, np.zeros_like(stored)
    shifted = np.minimum(stored.astype(int) + bias, MISSING - 1)
    mask_into(out, stored, clear, bias)
    np.testing.assert_array_equal(out, np.where(clear & (stored != 0), shifted, MISSING))
    with pytest.raises(AssertionError):
        mask_into(out[1:], stored, clear, bias)
