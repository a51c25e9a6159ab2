import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gee_forest.errors import InputError
from gee_forest.frozen import tree_kernel, tree_plan
from gee_forest.frozen.trees import Trees
from tests.frozen.reference import (
    model_of,
    random_model,
    random_stack,
    random_tree,
    staircase,
    walk,
    with_neighbours,
)


@given(
    seed=st.integers(0, 2**32 - 1),
    thresholds=st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=30),
    sizes=st.lists(st.integers(1, 60), min_size=1, max_size=20),
    width=st.integers(1, 6),
    pixels=st.integers(1, 600),
)
def test_kernel_equals_a_plain_walk(seed, thresholds, sizes, width, pixels):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, size, width, thresholds) for size in sizes]
    stack = rng.choice(with_neighbours([*thresholds, 0.0, -0.0]), (width, pixels))
    expected = np.full(pixels, 2.5)
    for tree in trees:
        expected += [walk(tree, pixel) for pixel in stack.T]
    model = model_of(trees, width, offset=2.5, divisor=3.0)
    assert_array_equal(model.predict_pixels(stack), expected / 3)


@pytest.mark.parametrize("count", [65_534, 65_535, 65_536, 140_000])
def test_more_thresholds_than_a_rank_can_count(count):
    thresholds = np.arange(count, dtype=np.float32) - 1000
    values = with_neighbours(thresholds)
    model = model_of([staircase(thresholds.tolist())], 1)
    assert_array_equal(model.predict_pixels(values[None]), np.searchsorted(thresholds, values))


def test_every_lane_of_a_packet_in_a_leaf_of_its_own():
    model = model_of([staircase([float(step) for step in range(1023)])] * 17, 1)
    values = np.arange(0, 1024, 4, dtype=np.float32)
    assert_array_equal(model.predict_pixels(values[None]), 17 * values)


def test_a_tree_thousands_of_levels_deep():
    tree = 5000.0
    for step in reversed(range(5000)):
        tree = (0, float(step), float(step), tree)
    values = np.arange(5001, dtype=np.float32)
    assert_array_equal(model_of([tree], 1).predict_pixels(values[None]), values)


@given(seed=st.integers(0, 2**32 - 1), size=st.integers(0, 9000))
def test_a_pixel_does_not_depend_on_its_company(seed, size):
    model, stack = random_model(), random_stack(9000)
    stack[1, ::7] = np.nan
    chosen = np.random.default_rng(seed).permutation(9000)[:size]
    alone = model.predict_pixels(stack[:, chosen])
    assert alone.tobytes() == model.predict_pixels(stack)[chosen].tobytes()


def test_blocks_do_not_change_a_pixel(monkeypatch):
    model, stack = random_model(), random_stack(3001)
    whole = model.predict_pixels(stack)
    monkeypatch.setattr(tree_plan, "BLOCK_PIXELS", 300)
    assert_array_equal(model.predict_pixels(stack), whole)


def test_first_calls_may_race():
    model, stack = random_model(), random_stack(20_000)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(model.predict_pixels, [stack] * 12))
    assert_array_equal(results, [random_model().predict_pixels(stack)] * 12)


def test_any_layout_of_stack_uses_the_same_compiled_kernels():
    model, stack = random_model(), random_stack(500)
    expected = model.predict_pixels(stack)
    kernels = tree_plan.rank_pixels, tree_kernel._walk
    compiled = [kernel.signatures for kernel in kernels]
    sealed = np.frombuffer(stack.tobytes(), np.float32).reshape(stack.shape)
    strided = stack.repeat(2, axis=1)[:, ::2]
    for variant in (sealed, strided, np.asfortranarray(stack), stack.astype(">f8")):
        assert_array_equal(model.predict_pixels(variant), expected)
    assert [kernel.signatures for kernel in kernels] == compiled


def test_a_processor_without_wide_vectors_agrees_and_stays_in_bounds(tmp_path):
    """The cache is empty and the table is large, so threads also race to compile."""
    model, stack = random_model(leaves=400), random_stack(20_000)
    model.save(tmp_path / "model.gfm")
    np.save(tmp_path / "stack.npy", stack)
    script = (
        "import numpy as np; from gee_forest.frozen.model import load_model;"
        "model = load_model('model.gfm');"
        "np.save('out.npy', model.predict(dict(zip(model.features, np.load('stack.npy')))))"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": "cache"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True
    )
    assert_array_equal(np.load(tmp_path / "out.npy"), model.predict_pixels(stack))


@given(st.lists(st.integers(-1, 0), max_size=12))
def test_nodes_are_accepted_only_if_they_make_whole_trees(feature):
    roots, open_places = [], 0
    for node, number in enumerate(feature):
        if not open_places:
            roots.append(node)
            open_places = 1
        open_places += -1 if number < 0 else 1
    arrays = np.array(feature, np.int32), np.zeros(len(feature))
    if roots and not open_places:
        assert Trees(*arrays).roots().tolist() == roots
    else:
        with pytest.raises(InputError):
            Trees(*arrays)


def test_checked_trees_cannot_be_changed_or_read_beyond_the_stack():
    feature = np.array([1, -1, -1], np.int32)
    trees = Trees(feature, np.zeros(3))
    feature[0] = 99
    assert trees.width == 2
    assert not trees.feature.flags.writeable
    with pytest.raises(InputError, match="reads 2 features"):
        trees.predict(random_stack(5, width=1))
