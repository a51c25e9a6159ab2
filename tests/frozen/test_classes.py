from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gee_forest.errors import InputError
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Hierarchy, Winner
from gee_forest.frozen.columns import Columns
from gee_forest.frozen.combinators import Blend, Join, chain
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.trees import Trees
from gee_forest.frozen.uncertainty import Uncertainty

normal = np.random.default_rng(0).normal
STUMP = Trees(np.int32([1, -1, -1]), np.array([0.0, 1, 0]), table=[[0.2, 0.8], [1, 0]])
SOFT = chain(Affine(normal(size=(9, 3)), normal(size=9)), Activation("softmax", 9), Winner(9))
NEAR = Neighbours(normal(size=(20, 3)), np.eye(2)[np.arange(20) % 2], 3)
MIXED = chain(Blend((STUMP, NEAR), [0.5, 0.5]), Winner(2))
TREE = Hierarchy((MIXED, SOFT), [[1, 0], *([2, branch] for branch in range(1, 10))])
SHARES = chain(Activation("logistic", 3), Activation("shares", 3))
AREA = Uncertainty(
    rows=[0],
    is_category=[0],
    centres=[0],
    scales=[1],
    points=[[0], [1]],
    threshold=2,
    lows=[-9],
    highs=[9],
)
MODEL = FrozenModel(
    chain(STUMP, Winner(2)), ("a", "b"), classes={"杉木": 7, "oak": 3}, uncertainty=AREA
)


def test_layers_of_a_saved_model(tmp_path):
    MODEL.save(tmp_path / "model.gfm")
    model, stack = load_model(tmp_path / "model.gfm"), np.array([[0.25, 5, 0], [0, 1, np.nan]])
    assert model.bands == ("probability", "dissimilarity", "applicable")
    expected = [[7, 1, 0.25, 1], [3, 0.8, 4, 0], [np.nan] * 4]
    assert_allclose(model.predict_layers(stack).T, expected)
    table = model.uncertainty.table(model, dict(zip("ab", stack, strict=True)))
    assert table.prediction[:2].tolist() == ["杉木", "oak"] and table.probability[1] == 0.8
    plain = replace(model, uncertainty=None)
    assert plain.bands == () and plain.predict_layers(stack).shape == (1, 3)
    assert model.predict({"a": [], "b": []}).shape == (0,)


def test_layers_of_amounts():
    intervals = replace(AREA, level=0.9, below=[3], above=[4])
    model = FrozenModel(Affine([[2.0]], [0.0]), ("a",), minimum=0, uncertainty=intervals)
    assert model.bands == ("lower", "upper", "dissimilarity", "applicable")
    assert_allclose(model.predict_layers([[1, 4]]).T, [[2, 0, 6, 0, 1], [8, 5, 12, 3, 0]])
    assert replace(model, uncertainty=AREA).bands == ("dissimilarity", "applicable")


def test_activations_are_scipys_at_any_size():
    values = np.array([[-1e30, -800, -1, 0, 2, 800, 1e30]] * 2) * [[1], [0.5]]
    truths = {"logistic": special.expit, "log-logistic": special.log_expit}
    for name, truth in (truths | {"softmax": lambda x: special.softmax(x, axis=0)}).items():
        assert_allclose(Activation(name, 2).apply(values), truth(values), atol=1e-15)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 39))
def test_no_pixel_depends_on_the_others(cut):
    form, stack = Join((TREE, SHARES)), np.random.default_rng(cut).normal(size=(3, 40))
    parts = [form.apply(part) for part in np.split(stack, [1, cut], axis=1) if part.size]
    assert_array_equal(np.hstack(parts), form.apply(stack))


@pytest.mark.parametrize("form", [STUMP, NEAR, SOFT, MIXED, TREE, Join((SHARES, STUMP))])
def test_a_narrowed_form_gives_the_wanted_outputs(form):
    stack = np.random.default_rng(0).normal(size=(3, 30))
    for size in (1, 2):
        for wanted in map(np.array, combinations(range(form.outputs), size)):
            narrow, rows = form.narrowed(wanted)
            assert_array_equal(narrow.apply(stack[rows]), form.apply(stack)[wanted])


def test_a_winner_that_is_no_class_gives_no_label():
    model = FrozenModel(Columns([0, 1, 1]), ("a", "b"), classes={"x": 1, "y": 2})
    assert model.predict({"a": [-1, 1, 2, 1e30], "b": [1] * 4}).tolist() == [None, "y", None, None]


@pytest.mark.parametrize(
    ("part", "change"),
    [
        *((STUMP, {"value": np.array([0.0, row, 0])}) for row in (2, -1, 0.5)),
        (STUMP, {"table": np.zeros((2, 0))}),
        (STUMP, {"single": True}),
        (NEAR, {"values": np.zeros((19, 2))}),
        (TREE, {"paths": [[3, 0]]}),
        (TREE, {"paths": [[-1, 0]]}),
        (TREE, {"paths": [[1]]}),
        (Winner(2), {"size": 0}),
        (Activation("relu", 1), {"function": "eval"}),
        (Join((STUMP,)), {"members": ()}),
        (MODEL, {"classes": {"oak": 1}}),
        (MODEL, {"classes": {"oak": 1, "ash": 1}}),
        (MODEL, {"classes": {"oak": 1, "ash": 10**400}}),
        (MODEL, {"label_type": "object"}),
        (MODEL, {"minimum": 0.0}),
        (MODEL, {"uncertainty": replace(AREA, level=0.9)}),
    ],
)
def test_unsound_parts_are_refused(part, change):
    with pytest.raises(InputError):
        replace(part, **change)
