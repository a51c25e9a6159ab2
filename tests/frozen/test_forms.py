import json
import os
import subprocess
import sys
from dataclasses import fields, replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from gee_forest.errors import InputError
from gee_forest.frozen import archive
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Columns, Indicators, Scale
from gee_forest.frozen.combinators import Blend, Chain
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.model import FrozenModel, load_model
from gee_forest.frozen.nearest import Nearest
from gee_forest.frozen.neighbour_means import ROUGH_PIXELS
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.spline import Spline
from tests.frozen.reference import random_model, random_stack

normal = np.random.default_rng(0).normal
AFFINE = Affine(normal(size=(1, 3)), [2.0])
SPLINE = Spline(np.sort(normal(size=(3, 4))), [0, 2], [0, 0], normal(size=(2, 5, 4)), [1.0])
RADIAL = Kernel(normal(size=(9, 3)), normal(size=(1, 9)), [1.0], 0.3)
NEIGHBOURS = Neighbours(
    normal(size=(90, 3)), normal(size=90), 4, "euclidean", 2, normal(size=(90, 4))
)
SCALE = Scale(normal(size=3), [1.0, 2.0, 3.0])
INDICATORS = Indicators([0, 1, 2], [0.0, 1.0, 0.0], [1, 0, 1])
MEMBERS = (
    AFFINE,
    SPLINE,
    RADIAL,
    replace(RADIAL, function="poly", degree=3, shift=1.0),
    NEIGHBOURS,
    Chain((Columns([2, 0, 1]), SCALE, INDICATORS, random_model().form)),
)
BLEND = Blend(MEMBERS, normal(size=len(MEMBERS)), 3.0)
MODEL = FrozenModel(BLEND, ("a", "b", "c"))


@given(form=st.sampled_from([*MEMBERS, BLEND]), seed=st.integers(0, 999), count=st.integers(1, 70))
def test_a_pixel_does_not_depend_on_its_company(form, seed, count):
    stack = random_stack(500)
    some = np.random.default_rng(seed).choice(500, count)
    assert_array_equal(form.predict(stack[:, some]), form.predict(stack)[some])


def test_blocks_join_without_a_seam():
    stack = random_stack(1001)
    assert_array_equal(BLEND.predict(np.tile(stack, 530)), np.tile(BLEND.predict(stack), 530))


def test_the_exponential_is_accurate_over_its_whole_range():
    values = np.concatenate([np.linspace(0, 22, 5000), [30, 1e38]])[None]
    found = Kernel([[0.0]], [[1.0]], [0.0], 1.0).predict(values)
    assert_allclose(found, np.exp(-(values[0] ** 2)), rtol=1e-13, atol=1e-210)


@given(
    plots=st.integers(1, 300),
    width=st.integers(1, 6),
    k=st.integers(1, 40),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    power=st.integers(0, 2),
    has_ties=st.booleans(),
)
def test_neighbours_are_those_of_a_stable_sort(plots, width, k, metric, power, has_ties):
    rng, k = np.random.default_rng(plots), min(k, plots)
    points, pixels = (rng.normal(0, 2, (count, width)) for count in (plots, 150))
    if has_ties:
        points, pixels = points.round(), pixels.round()
    values = rng.normal(size=plots)
    distances = cdist(pixels, points, metric.replace("manhattan", "cityblock"))
    near = distances.argsort(axis=1, kind="stable")[:, :k]
    weights = np.maximum(np.take_along_axis(distances, near, axis=1), 1e-30) ** -power
    found = Neighbours(points, values, k, metric, power).predict(pixels.T)
    assert_allclose(found, np.average(values[near], axis=1, weights=weights), atol=1e-11)


def test_each_pixel_takes_the_k_that_suits_its_neighbours():
    losses = [[0.0, 1], [0, 1], [1, 0], [1, 0]]
    form = Neighbours([[0.0], [1], [10], [11]], [2.0, 4, 10, 20], 2, losses=losses)
    assert_array_equal(form.predict(np.array([[0.1, 10.1]])), [2, 15])


def test_distances_too_large_for_a_number_still_find_neighbours():
    form = Neighbours(np.full((40, 1), 1e200), np.arange(40.0), 3)
    assert_array_equal(form.predict(np.zeros((1, 1))), [1])


@given(
    plots=st.integers(1, 500),
    width=st.sampled_from([1, 2, 7, 8, 9, 30, 300]),
    pixels=st.integers(1, 200),
    has_ties=st.booleans(),
)
def test_the_nearest_distance_is_scipys(plots, width, pixels, has_ties):
    rng = np.random.default_rng(plots)
    both = rng.normal(size=(plots + pixels, 3)) @ rng.normal(size=(3, width))
    both = (both + rng.normal(0, 0.3, both.shape)).round(0 if has_ties else 9).astype(np.float32)
    search = Nearest(both[:plots].astype(float))
    found = search.distances(both.T)
    assert not found[:plots].any()
    assert_allclose(found, cdist(both, both[:plots]).min(axis=1), atol=2e-6 * width**0.5)
    assert_array_equal(search.distances(both[::-3].T), found[::-3])


@given(
    plots=st.integers(2, 200),
    k=st.integers(1, 9),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    power=st.integers(0, 2),
    spread=st.sampled_from([0, 1e-9, 1e-7, 1e-5, 1]),
    shift=st.sampled_from([0, 1e4]),
    unit=st.sampled_from([1e-30, 1, 1e10, 1e25]),
)
def test_the_rough_search_changes_no_result(plots, k, metric, power, spread, shift, unit):
    rng = np.random.default_rng(plots)
    points, pixels = (
        unit * (shift + rng.integers(0, 4, (count, 3)) + spread * rng.normal(size=(count, 3)))
        for count in (plots, ROUGH_PIXELS)
    )
    k = min(k, plots)
    form = Neighbours(points, rng.normal(size=plots), k, metric, power, rng.random((plots, k)))
    exact = np.hstack([form.predict(half) for half in np.hsplit(pixels.T, 2)])
    assert_array_equal(form.predict(pixels.T), exact)


@pytest.mark.parametrize(
    ("form", "change"),
    [
        (AFFINE, {"offset": [1.0, 2.0]}),
        (AFFINE, {"weights": [[np.nan]]}),
        (AFFINE, {"weights": np.zeros((1, 0))}),
        (SCALE, {"scale": [1.0, 0.0, 1.0]}),
        (INDICATORS, {"column": [0, -1, 2]}),
        (INDICATORS, {"column": [0.5, 1, 2]}),
        (SPLINE, {"column": [0, 3]}),
        (SPLINE, {"output": [0, 1]}),
        (SPLINE, {"breaks": SPLINE.breaks[:, ::-1]}),
        (SPLINE, {"coefficients": SPLINE.coefficients[:, 1:]}),
        (RADIAL, {"weights": np.ones((1, 8))}),
        (RADIAL, {"gamma": -1.0}),
        (RADIAL, {"function": "sigmoid"}),
        (RADIAL, {"degree": 10**9}),
        (NEIGHBOURS, {"k": 91, "losses": None}),
        (NEIGHBOURS, {"k": 5}),
        (NEIGHBOURS, {"values": np.ones(89)}),
        (Chain((AFFINE,)), {"steps": (AFFINE, AFFINE)}),
        (Chain((AFFINE,)), {"steps": ()}),
        (BLEND, {"weights": [1.0]}),
        (BLEND, {"members": (SCALE, *MEMBERS[1:])}),
    ],
)
def test_an_unsound_form_is_refused(form, change):
    with pytest.raises(InputError, match="unsound"):
        replace(form, **change)


@pytest.mark.parametrize("form", [*MEMBERS, BLEND])
def test_a_stack_with_too_few_rows_is_refused(form):
    with pytest.raises(InputError, match="reads 3 features"):
        form.predict(random_stack(5, width=2))


def test_nested_forms_survive_the_file(tmp_path):
    model = replace(MODEL, categories={"b": {"杉木": 1}})
    model.save(tmp_path / "model.gfm")
    loaded, stack = load_model(tmp_path / "model.gfm"), random_stack(99)
    assert loaded.categories == model.categories
    assert_array_equal(loaded.predict_pixels(stack), model.predict_pixels(stack))
    for part in fields(NEIGHBOURS):
        assert_array_equal(
            getattr(loaded.form.members[4], part.name), getattr(NEIGHBOURS, part.name)
        )


def test_a_processor_without_wide_vectors_agrees(tmp_path):
    model = replace(MODEL, form=Blend(MEMBERS[:5], np.ones(5)))
    model.save(tmp_path / "model.gfm")
    np.save(tmp_path / "stack.npy", stack := random_stack(99))
    script = (
        "import numpy as np; from gee_forest.frozen.model import load_model;"
        "np.save('out.npy', load_model('model.gfm').predict_pixels(np.load('stack.npy')))"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": "cache"}
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=tmp_path, env=os.environ | settings, check=True)
    assert_allclose(np.load(tmp_path / "out.npy"), model.predict_pixels(stack), atol=1e-10)


def test_nesting_has_a_limit(tmp_path, monkeypatch):
    MODEL.save(tmp_path / "model.gfm")
    monkeypatch.setattr(archive, "MAX_DEPTH", 2)
    for action in (MODEL.save, load_model):
        with pytest.raises(InputError, match="nested"):
            action(tmp_path / "model.gfm")


@pytest.mark.parametrize("k", [2.0, "4", None, 0, 10**30])
def test_a_nested_value_is_checked_on_loading(tmp_path, k):
    MODEL.save(path := tmp_path / "model.gfm")
    with ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    manifest = json.loads(members["model.json"])
    manifest["form"]["forms"]["members"][4]["values"]["k"] = k
    with ZipFile(path, "w") as file:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            file.writestr(name, content)
    with pytest.raises(InputError, match="'neighbours'"):
        load_model(path)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["oak", " oak ", "10", "10.0", "elm", "", " ", None], [5, 5, 7, 7, 0, *[np.nan] * 3]),
        ([10, 10.0, 0, 1, np.nan, np.inf], [7, 7, 0, 0, np.nan, np.nan]),
        (pd.Series([10, None], dtype="Int64"), [7, np.nan]),
        (pd.Categorical(["oak", None]), [5, np.nan]),
        (np.ma.masked_equal([10, -9], -9), [7, np.nan]),
    ],
)
def test_a_table_holds_labels_and_a_stack_codes(labels, expected):
    form = Chain((Indicators([0, 0], [0.0, 1.0], [0, 0]), Affine([[5.0, 7.0]], [0.0])))
    model = FrozenModel(form, ("type",), categories={"type": {"oak": 0, "10": 1}, "unread": {}})
    assert_array_equal(model.predict({"type": labels}), expected)
    assert_array_equal(model.predict_pixels([[0, 1, 10]]), [5, 7, 0])
