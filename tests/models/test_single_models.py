"""What every model in the catalogue promises."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator

from gee_forest.errors import InputError
from gee_forest.models.catalogue import SINGLE_MODELS
from gee_forest.models.freeze import freeze

VARIANTS = [
    *((name, {}) for name in SINGLE_MODELS),
    ("svm", {"kernel": "linear"}),
    ("svm", {"kernel": "poly"}),
    ("knn", {"distance": "manhattan", "k": "per-pixel", "weights": "squared-distance"}),
    ("knn", {"distance": "mahalanobis", "k": 3, "weights": "uniform"}),
]


def build(name, settings):
    model = SINGLE_MODELS[name].build(0).set_params(**settings)
    fewer = {"n_estimators": 12, "learning_rate": 0.3}
    return model.set_params(**{key: fewer[key] for key in fewer if key in model.get_params()})


def each(having="fit"):
    models = {f"{name} {settings}": build(name, settings) for name, settings in VARIANTS}
    chosen = [pytest.param(clone(m), id=key) for key, m in models.items() if hasattr(m, having)]
    return pytest.mark.parametrize("model", chosen)


def plots(count=80, seed=0):
    """A constant, two features, a copy, their sum in float32, a category and a lone indicator."""
    rng = np.random.default_rng(seed)
    a, b, kind = rng.normal(5, 1, count), rng.normal(900, 50, count), rng.integers(2, size=count)
    columns = [np.full(count, 0.1), a, b, a, 50 * a + b, kind, 1 - kind, np.arange(count) == 3]
    y = 3 * a + b / 25 + 2 * kind + rng.normal(0, 0.5, count)
    return np.column_stack(columns).astype(np.float32).astype(float), y


@each()
@pytest.mark.filterwarnings("ignore::UserWarning")  # XGBoost remarks on the odd inputs.
def test_scikit_learns_checks(model):
    check_estimator(model, on_skip=None)


@each()
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-5, 0), (1e-12, 0), (1e9, 0), (1, 1e5)])
def test_awkward_columns_and_any_scale_of_target(model, unit, offset):
    (X, y), (pixels, truth) = plots(), plots(200, seed=1)
    model.fit(X, y * unit + offset, groups=np.arange(80) // 2 if offset else None)
    frozen = freeze(model)
    assert "x0" not in frozen.features
    assert_allclose(frozen.predict(pixels), model.predict(pixels), rtol=0, atol=1e-5 * unit)
    assert r2_score(truth, (frozen.predict(pixels) - offset) / unit) > 0.7


@each()
def test_nothing_to_learn_gives_the_mean(model):
    X, y = plots(30)
    assert_allclose(freeze(model.fit(X, np.full(30, 0.1))).predict(X), 0.1)
    predicted = freeze(model.fit(X[:, :1], y)).predict(X[:, 1:2])
    assert_allclose(predicted, model.predict(X[:, 1:2]), rtol=1e-6)
    assert np.ptp(predicted) == 0


@each()
def test_more_features_than_plots(model):
    rng = np.random.default_rng(0)
    y = rng.normal(size=130)
    X = y[:, None] + rng.normal(size=(130, 60))
    if "Linear" in repr(model) or "mahalanobis" in repr(model):
        with pytest.raises(InputError, match=r"30 plots.*60 features"):
            model.fit(X[:30], y[:30])
    else:
        assert r2_score(y[30:], freeze(model.fit(X[:30], y[:30])).predict(X[30:])) > 0.5
    if hasattr(model, "sweep_predictions"):
        assert np.isfinite(model.sweep_predictions(X[:30], y[:30], None, range(60), [5, 60])).all()


@each("sweep_predictions")
def test_a_plots_twin_never_predicts_it(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 12)).repeat(3, axis=0), rng.normal(size=40).repeat(3)
    (held_out,) = model.sweep_predictions(X, y, np.arange(120) // 3, range(12), [12])
    assert r2_score(y, held_out) < 0.15
    assert not hasattr(model, "n_features_in_")


@each("sweep_predictions")
@pytest.mark.parametrize("groups", [None, np.arange(80) // 4], ids=["plots", "groups"])
def test_a_sweep_equals_a_loop(model, groups):
    X, y = plots()
    order, sizes = np.array([0, 2, 7, 1, 3, 5, 4, 6]), [8, 1, 2, 3, 4, 5, 6, 7]
    expected = [model.sweep_predictions(X, y, groups, order[:size], [size])[0] for size in sizes]
    assert_allclose(model.sweep_predictions(X, y, groups, order, sizes), expected, rtol=1e-8)


@each("details")
@pytest.mark.parametrize("slope", [0, 1])
def test_details_are_strict_json(model, slope):
    X, y = plots()
    tables = model.fit(X, slope * y).details(list("abcdefgh"))
    assert tables == json.loads(json.dumps(tables, allow_nan=False))
    for table in tables:
        assert list(table)[:4] == ["title", "columns", "rows", "note"]
        assert_array_equal([len(row) for row in table["rows"]], len(table["columns"]))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("knn", {"distance": "mahalanobi"}, "Did you mean 'mahalanobis'"),
        ("knn", {"weights": 2}, "no weights 2"),
        ("knn", {"k": 2.5}, 'whole number.*"per-pixel"'),
        ("knn", {"k": 81}, "only 80 plots"),
        ("svm", {"kernel": "sigmoid"}, "no kernel"),
        ("svm", {"C": -1}, "C must be"),
        ("ridge", {"alpha": "best"}, "alpha must be"),
        ("pls", {"n_components": 0}, "n_components must be"),
        ("spline-pls", {"segments": True}, "segments must be"),
    ],
)
def test_a_bad_setting_is_named(name, settings, message):
    with pytest.raises(InputError, match=message):
        build(name, settings).fit(*plots())


def test_one_group_cannot_tune():
    with pytest.raises(InputError, match="2 or more groups"):
        build("ridge", {}).fit(*plots(), groups=np.zeros(80))


def test_the_catalogue_loads_no_training_library():
    script = "import sys, gee_forest.models.catalogue; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
