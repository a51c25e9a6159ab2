"""Files in `version_1` must open in every later release, and give the same answers.

They hold synthetic numbers. Never write them again: a new format gets a new folder beside them.
"""

import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gee_forest.errors import InputError
from gee_forest.frozen import archive
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Columns, Indicators
from gee_forest.frozen.combinators import Chain, Join
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.frozen.trees import LEAF, Trees
from tests.frozen.fuzzing import fuzz

STORED = Path(__file__).with_name("version_1")
STACK = np.array([[-1.5, 0, 0.25, 0.75, 3], [0.5, -1, 1.25, 0, -0.5], [0, 1, 1, 0, 2]])


@pytest.mark.parametrize("name", ["amounts", "classes"])
def test_a_stored_model_gives_its_answers(name):
    expected = json.loads((STORED / "answers.json").read_text())[name]
    assert_allclose(load_model(STORED / f"{name}.gfm").predict_layers(STACK), expected, 1e-5)


def test_every_kind_of_form_is_stored():
    manifests = "".join(ZipFile(path).read("model.json").decode() for path in STORED.glob("*.gfm"))
    assert [kind for kind in archive.KINDS if f'"kind": "{kind}"' not in manifests] == []


def test_a_changed_file_is_refused_or_predicts(tmp_path):
    assert min(fuzz(tmp_path / "model.gfm", 400, [1, 16, 37])) > 50


def test_the_largest_index_does_not_wrap_round_to_a_width_that_passes():
    stump = Trees(np.array([2**31 - 1, LEAF, LEAF], np.int32), np.zeros(3))
    for form in (stump, Columns([2**63 - 1]), Indicators([2**63 - 1], [0.0], [0])):
        with pytest.raises(InputError, match=r"reads \d+ features, but names 1"):
            FrozenModel(form, ("a",))


def test_a_small_file_cannot_ask_for_all_memory(tmp_path, monkeypatch):
    doubling = [Join((Activation("relu", 2**n),) * 2) for n in range(40)]
    model = FrozenModel(Chain((*doubling, Columns([0]))), ("a",))
    with pytest.raises(InputError, match="over 65,536 inputs or outputs"):
        model.save(tmp_path / "model.gfm")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "MAX_ROWS", 2**40)
        model.save(tmp_path / "model.gfm")
    with pytest.raises(InputError, match="over 65,536 inputs or outputs"):
        load_model(tmp_path / "model.gfm")
    assert Chain((Columns(np.zeros(2**16, int)), Columns([0]))).bounded_block() == 256


def test_forms_and_classes_have_limits(monkeypatch):
    monkeypatch.setattr(archive, "MAX_FORMS", 5)
    with pytest.raises(InputError, match="forms, but the limit is 5"):
        load_model(STORED / "amounts.gfm")
    with pytest.raises(InputError, match="limit is 1,024"):
        FrozenModel(Columns(np.zeros(1026, int)), ("a",), classes={f"{n}": n for n in range(1025)})


def test_predictions_and_intervals_keep_within_the_limits():
    model = replace(load_model(STORED / "amounts.gfm"), minimum=None, maximum=None)
    free = model.predict_layers(STACK)
    low, high = np.sort(free[0])[[1, 3]]
    found = replace(model, minimum=low, maximum=high).predict_layers(STACK)
    assert_array_equal(found[0], free[0].clip(low, high))
    assert (found[1].min(), found[2].max()) == (low, high)
    with pytest.raises(InputError, match="minimum and maximum"):
        replace(model, minimum=1.0, maximum=0.0)


def test_an_overflow_is_no_answer():
    model = FrozenModel(Affine([[-1e300]], [0.0]), ("a",), minimum=0.0)
    assert_array_equal(model.predict({"a": [1, 1e30]}), [0, np.nan])
