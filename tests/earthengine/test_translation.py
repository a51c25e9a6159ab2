"""Every kind of model gives the same layers in Earth Engine as on this computer."""

import pickle
from dataclasses import replace

import ee
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.svm import SVR
from xgboost import XGBRegressor

import gee_forest as gf
from gee_forest.earthengine.manifest import band_name
from gee_forest.earthengine.translation.nodes import layers_of
from gee_forest.earthengine.translation.parity import ParityError, check_parity
from gee_forest.ensembles.recipes import CLASSIFIER_NAMES, MODEL_NAMES, build_pipeline
from gee_forest.features.expression import Constant
from gee_forest.frozen.activation import FUNCTIONS, Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.posterior import PosteriorMean, PosteriorSpread
from gee_forest.frozen.trees import LEAF, Trees
from gee_forest.frozen.uncertainty import Uncertainty, positions
from tests.earthengine.models import make_pixels, make_plots

X, Y = make_plots()
NAMES, STACK = tuple(X), make_pixels()
LABELS = np.array([3, 7, 12, 40])[np.searchsorted(np.quantile(Y, [0.25, 0.5, 0.75]), Y)]
FEW_TREES = {"n_estimators": 12}
SHARED_SERVER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def of_features(model, stack=STACK):
    return stack[[NAMES.index(name) for name in model.features]]


def uncertainty(**intervals):
    axes = {
        "rows": np.array([0, 1, 2, 3, 3, 3]),
        "is_category": np.array([0, 0, 0, 1, 1, 1]),
        "centres": np.array([20, 5e-5, 1505, 3, 7, 12]),
        "scales": np.array([0.2, 4e4, 0, 0.5, 0.3, 0]),
    }
    plots = X.to_numpy("float32").T
    lows, highs = plots.min(axis=1)[axes["rows"]], plots.max(axis=1)[axes["rows"]]
    points = positions(plots, *axes.values()).T
    return Uncertainty(**axes, points=points, threshold=0.2, lows=lows, highs=highs, **intervals)


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name != "bayes"])
def test_each_regression_model(pixels, name):
    parameters = FEW_TREES if name in ("rf", "gbrt", "xgboost") else {}
    model = gf.freeze(build_pipeline(name, "none", parameters, 0, categorical=[3]).fit(X, Y))
    pixels.assert_same(replace(model, minimum=20, maximum=np.quantile(Y, 0.8)), of_features(model))


NODES = {
    "all": {"open": ["7"], "forest": ["3", "40", "12"]},
    "forest": {"young": ["3"], "old": ["40", "12"]},
    "old": {"40": ["40"], "12": ["12"]},
}


@pytest.mark.parametrize(
    ("name", "parameters", "hierarchy"),
    [
        *((n, {}, None) for n in CLASSIFIER_NAMES if n not in ("auto", "vote", "rf", "xgboost")),
        ("rf", FEW_TREES, None),
        ("xgboost", FEW_TREES, None),
        ("vote", {"members": ["mlc", "knn", "rf"], "voting": "soft"}, None),
        ("vote", {"members": ["mlc", "knn", "svm"], "voting": "hard"}, None),
        ("mlc", {}, NODES),
    ],
)
def test_each_classifier(pixels, name, parameters, hierarchy):
    options = {"categorical": [3], "task": "classification", "hierarchy": hierarchy}
    model = gf.freeze(build_pipeline(name, "none", parameters, 0, **options).fit(X, LABELS))
    model = replace(model, uncertainty=uncertainty())
    assert set(pixels.assert_same(model, STACK)[0, :100]) == {3, 7, 12, 40}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_activation(pixels, function):
    stack = np.random.default_rng(0).choice([-900, -3, -0.5, 0, 1e-9, 0.5, 2, 900], (3, 200))
    form = chain(Activation(function, 3), Affine([[1, 2, 4]], [0]))
    pixels.assert_same(FrozenModel(form, NAMES[:3]), stack.astype("float32"))


def test_a_polynomial_kernel(pixels):
    fitted = SVR(kernel="poly", degree=3, coef0=1, max_iter=-1, gamma=1e-3).fit(X[["树高"]], Y)
    pixels.assert_same(gf.freeze(fitted), STACK[:1])


def test_many_plots_are_taken_a_few_at_a_time(pixels, monkeypatch):
    monkeypatch.setattr("gee_forest.earthengine.translation.distances.PLOTS_AT_ONCE", 23)
    model = gf.freeze(build_pipeline("svm", "none", {}, 0, categorical=[3]).fit(X, Y))
    pixels.assert_same(replace(model, uncertainty=uncertainty()), STACK)


@pytest.mark.parametrize("driver", [-1, 2])
def test_a_hierarchical_model_and_its_intervals(pixels, driver):
    random = np.random.default_rng(0)
    effects = {
        "term": [0, 1, 2, 0],
        "centre": [0, 20, 5e-5, 0],
        "factor": [4, 4, 0, 3],
        "codes": [3, 7, 12, 1500, 1501],
        "place": [[0, 1, 2, 3, 3, 3], [4, 5, 6, 6, 6, 6], [7] * 6, [8, 8, 8, 9, 10, 8]],
    }
    root = random.integers(-3, 4, (11, 11))
    about = uncertainty(
        level=0.9,
        knots=[-50, 0, 80],
        below=[1, 3, 2],
        above=[2, 1, 5],
        driver=driver,
        driver_knots=[0.1, 0.3] if driver < 0 else [1503, 1508],
        factors=[1, 1.5],
        spread=PosteriorSpread(**effects, covariance=root @ root.T, noise=4),
    )
    form = PosteriorMean(**effects, coefficients=random.normal(10, 5, 11))
    found = pixels.assert_same(FrozenModel(form, NAMES, minimum=-40, uncertainty=about), STACK)
    assert (found[3, :70] == 0).all() and found[4, :70].all() and not found[4, 100:114].any()
    assert np.isnan(found[:, 120:124]).all() and np.isfinite(found[:, 124:]).all()


@SHARED_SERVER
@given(
    seed=st.integers(0, 999),
    k=st.integers(1, 6),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    power=st.integers(0, 2),
    has_losses=st.booleans(),
)
def test_neighbours_take_the_same_plots_among_equals(pixels, seed, k, metric, power, has_losses):
    random = np.random.default_rng(seed)
    points, stack = random.integers(0, 4, (20, 2)), random.integers(-2, 10, (2, 100)) / 2
    losses = random.integers(0, 3, (20, k)) if has_losses else None
    # Rounded squares are summed with other last bits on this computer, which fuses the steps.
    step = 0.3 if metric == "manhattan" else 0.75
    nearest = Neighbours(points * step, random.normal(100, 30, 20), k, metric, power, losses)
    model = FrozenModel(chain(Affine(np.eye(2) * step, [0, 0]), nearest), NAMES[:2])
    pixels.assert_same(model, stack.astype("float32"))


def on_thresholds(model):
    """For each split, pixels on its threshold and one float32 to either side."""
    trees = getattr(model.form, "steps", [model.form])[-1]
    assert len(model.features) == len(NAMES)
    splits = np.flatnonzero(trees.feature != LEAF)
    limits = trees.value[splits].astype("float32")
    values = [np.nextafter(limits, np.float32(side)) for side in (-np.inf, np.inf)]
    stack = np.tile(STACK[:, 200:], 9)[:, : 3 * len(splits)].copy()
    stack[np.tile(trees.feature[splits], 3), np.arange(3 * len(splits))] = np.r_[limits, *values]
    return stack


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(5, random_state=0),
        RandomForestRegressor(20, max_leaf_nodes=9, random_state=0),
        GradientBoostingRegressor(n_estimators=30, random_state=0),
        XGBRegressor(n_estimators=20, n_jobs=1),
    ],
    ids=["forest", "max_leaf_nodes", "boosting", "xgboost"],
)
def test_a_classifier_equals_its_library_on_thresholds(pixels, estimator):
    model = gf.freeze(estimator.fit(X, Y))
    stack = on_thresholds(model)
    expected = estimator.predict(X.iloc[:0].reindex(range(stack.shape[1])).fillna(0) + stack.T)
    assert_allclose(pixels.assert_same(model, stack)[0], expected, rtol=1e-5, atol=1e-4)
    # A user's image may hold doubles, which must be rounded as the library rounds them.
    image = gf.earthengine.inputs(model, pixels.image(NAMES, stack.astype(float) * (1 + 1e-9)))
    found = pixels.read(image.classify(gf.earthengine.classifier(model)))
    assert_allclose(found[0], model.predict_pixels(stack), rtol=1e-7)


def test_a_classifier_of_classes_keeps_their_codes_and_its_ties(pixels):
    forest = RandomForestClassifier(4, random_state=0).fit(X, LABELS)
    model, (others, _) = gf.freeze(forest), make_plots(500, seed=2)
    assert (np.sort(forest.predict_proba(others))[:, -2] == 0.5).any()
    image = gf.earthengine.inputs(model, pixels.image(NAMES, others.to_numpy("float32").T))
    found = pixels.read(image.classify(gf.earthengine.classifier(model)))
    assert_array_equal(found[0], forest.predict(others))


def test_a_classifier_that_would_differ_is_refused_or_flagged(pixels, caplog):
    forest = gf.freeze(RandomForestClassifier(3, random_state=0).fit(X, LABELS))
    mixed = gf.freeze(RandomForestClassifier(3, min_samples_leaf=9, random_state=0).fit(X, LABELS))
    falling = replace(forest, classes=dict(zip(forest.classes, [4, 3, 2, 1], strict=True)))
    linear = FrozenModel(Affine([[1.0]], [0]), ["a"])
    refusals = {"several classes": mixed, "rise": falling, "not one": linear, "freeze": SVR()}
    for words, model in refusals.items():
        with pytest.raises(gf.InputError, match=words):
            gf.earthengine.classifier(model)
    pixels.assert_same(mixed, of_features(mixed))
    gf.earthengine.classifier(FrozenModel(stump(0.5, -1, 1), ["a"], minimum=0))
    assert ".max(0)" in caplog.text


def stump(threshold, low, high):
    return Trees(np.array([0, LEAF, LEAF], np.int32), np.array([threshold, low, high], float))


def test_trees_of_one_leaf(pixels):
    feature = np.array([LEAF, LEAF, 1, LEAF, LEAF, LEAF], np.int32)
    mixed = Trees(feature, np.array([1e-7, 2e22, 2.0**-14, 1e21, 3e21, -5]), 7, 3)
    for form in (mixed, Trees(feature[:1], np.array([4.25])), stump(np.inf, 1, 2)):
        found = pixels.assert_same(FrozenModel(form, NAMES), STACK)
        assert np.isnan(found[0, 120:124]).all()


@pytest.mark.parametrize("depth", [62, 63])
def test_the_deepest_tree(pixels, depth):
    feature = np.array([0, LEAF] * depth + [LEAF], np.int32)
    model = FrozenModel(Trees(feature, np.arange(2.0 * depth + 1)), ["a"])
    stack = np.arange(130, dtype="float32")[None]
    if depth == 62:
        assert len(set(pixels.assert_same(model, stack)[0])) == 63
    else:
        with pytest.raises(gf.InputError, match="more than 62 splits deep"):
            pixels.assert_same(model, stack)


def test_a_forest_of_14_megabytes_goes_up_once_in_pieces(pixels, earth_engine, tmp_path):
    random = np.random.default_rng(0)
    table = random.normal(size=(2000, 20))
    forest = RandomForestRegressor(100, max_features=1, random_state=0)
    model = gf.freeze(forest.fit(table, 200 + 50 * table[:, 0] + random.normal(0, 30, 2000)))
    stack = random.normal(size=(20, 500)).astype("float32")
    with pytest.raises(gf.InputError, match=r"takes 1[4-9]\.\d MB.*upload"):
        pixels.assert_same(model, stack)

    folder = "projects/test-project/assets/models"
    options = {"ledger": tmp_path, "project": earth_engine.project, "url": earth_engine.url}
    tables = gf.earthengine.upload(model, folder, **options)
    assert gf.earthengine.upload(model, folder, **options) == tables
    assert len(earth_engine.requests("exportTable")) == len(tables) == 2
    found = pixels.assert_same(model, stack, tables=tables)
    assert_allclose(found[0], forest.predict(stack.T), rtol=1e-7)
    assert len(earth_engine.requests("computePixels")[0].text) < 20_000
    for other, ids in [(model, tables[:1]), (replace(model, form=stump(0, 1, 2)), tables)]:
        with pytest.raises(gf.InputError, match="not this model's"):
            pixels.assert_same(other, stack, tables=ids)


def test_the_stand_in_refuses_a_large_request(pixels):
    with pytest.raises(ee.EEException, match="payload size exceeds"):
        ee.String("x" * 10 * 2**20).replace("x", "y").getInfo()


@given(st.lists(st.text(), unique=True))
def test_any_names_become_distinct_plain_ones(names):
    safe = [band_name(name) for name in names]
    assert len(set(safe)) == len(names) and safe == [band_name(name) for name in safe]
    assert all(name.isascii() and name.isidentifier() and name[0] != "_" for name in safe)


def test_a_name_is_no_pattern(pixels):
    model = FrozenModel(Affine([[1, 10, 100]], [0]), ["a.b", "a_b", "a|.*"])
    stack = np.array([[1], [2], [3]], "float32")
    for names in (model.features, [band_name(name) for name in model.features]):
        assert pixels.read(gf.earthengine.predict(model, pixels.image(names, stack))) == [[321]]


def test_layers_are_cached_under_all_that_decides_their_numbers():
    def key(model, value=1.0, tables=()):
        return pickle.loads(pickle.dumps(layers_of(model, [Constant(value)], tables)[0])).key

    model = FrozenModel(stump(0.5, 1, 2), ["a"])
    assert key(model) == key(replace(model, features=["b"], unit="m"), tables=["trees"])
    forms = stump(0.5, 1, np.nextafter(2, 3)), replace(model.form, offset=1e-17)
    others = [replace(model, minimum=0), *(replace(model, form=form) for form in forms)]
    assert len({key(model), key(model, 2.0), *map(key, others)}) == 5


def test_a_form_without_a_translation_is_named(pixels):
    class Novel(Form):
        kind, width, outputs, _apply, narrowed = "novel", 1, 1, None, None

    model = FrozenModel(Novel(), ["a"])
    with pytest.raises(gf.InputError, match="'novel' has no translation"):
        gf.earthengine.predict(model, ee.Image(1))


@pytest.mark.parametrize(("band", "value"), [(0, 1e-3), (0, np.nan), (1, 1e-3), (3, 1e-3), (4, -1)])
def test_the_parity_check_sees_one_wrong_number(band, value):
    form = Affine([[9, 0, 0, 1]], [0])
    model = FrozenModel(form, NAMES, uncertainty=uncertainty(level=0.9))
    found = model.predict_layers(STACK[:, :100]).astype("float32")
    check_parity(model, STACK[:, :100], found)
    found[band, 5] += value
    with pytest.raises(ParityError, match="differs at 1 of 100"):
        check_parity(model, STACK[:, :100], found)


def test_the_parity_check_allows_for_distances_rounded_to_float32():
    about = uncertainty(level=0.9, driver_knots=[0, 0.05], factors=[1, 3], below=[90], above=[90])
    model, stack = FrozenModel(Affine([[9, 0, 0, 1]], [0]), NAMES, uncertainty=about), STACK[:, :70]
    found = model.predict_layers(stack).astype(float)
    found[1:4] += np.array([[-90 * 40], [90 * 40], [1]]) * 1e-6
    check_parity(model, stack, found)


@pytest.mark.parametrize(("band", "name"), [(2, "upper"), (3, "dissimilarity")])
def test_a_steep_curve_or_a_wild_pixel_excuses_no_other_pixel(band, name):
    about = uncertainty(level=0.9, driver_knots=[0, 1e-6], factors=[1, 3], below=[90], above=[90])
    model = FrozenModel(Affine([[0, 0, 0, 1]], [0]), NAMES, uncertainty=about)
    stack = STACK[:, 110:120]
    found = model.predict_layers(stack).astype(float)
    assert found[3].max() > 1e9
    found[band, -1] += 0.001
    with pytest.raises(ParityError, match=f"'{name}' differs at 1 of 10"):
        check_parity(model, stack, found)
