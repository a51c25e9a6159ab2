"""Frozen classifiers against their libraries."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, NuSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRFClassifier

from gee_forest.errors import InputError
from gee_forest.frozen.model import load_model
from gee_forest.models.freeze import freeze

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:The `probability`:FutureWarning"
)

FOREST = RandomForestClassifier(6, random_state=0)
NETWORK = MLPClassifier((6, 5), solver="lbfgs", max_iter=20, random_state=0)
MEMBERS = [
    ("mlc", QuadraticDiscriminantAnalysis(reg_param=0.1)),
    ("network", make_pipeline(StandardScaler(), NETWORK)),
    ("svm", CalibratedClassifierCV(SVC(), cv=2, ensemble=False)),
    ("rf", FOREST),
]
TYING = [("forest", FOREST), ("knn", KNeighborsClassifier(6)), ("none", "drop")]
MODELS = [
    DecisionTreeClassifier(max_depth=3, random_state=0),
    FOREST,
    ExtraTreesClassifier(5, min_samples_leaf=3, random_state=0),
    GradientBoostingClassifier(n_estimators=5, random_state=0),
    LogisticRegression(),
    LinearDiscriminantAnalysis(),
    QuadraticDiscriminantAnalysis(reg_param=0.1),
    *(clone(NETWORK).set_params(activation=a) for a in ("relu", "tanh", "logistic", "identity")),
    *(SVC(kernel=kernel) for kernel in ("rbf", "poly", "linear")),
    SVC(break_ties=True, gamma=2),
    NuSVC(nu=0.05),
    KNeighborsClassifier(4),
    KNeighborsClassifier(5, weights="distance", p=1),
    CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), cv=2, ensemble=False),
    CalibratedClassifierCV(SVC(), cv=2),
    GridSearchCV(SVC(), {"C": [1, 10]}, cv=2),
    VotingClassifier(MEMBERS, voting="hard"),
    VotingClassifier(MEMBERS, voting="hard", weights=[0.1, 0.2, 0.3, 0.6]),
    VotingClassifier(MEMBERS, voting="soft", weights=[1, 2, 3, 4]),
    VotingClassifier(TYING, voting="soft", weights=[0.3, 0.3, 5]),
]
LABELS = {
    "codes": np.array([12, 3, -4, 7]),
    "text": np.array(["杉木", "Fichte ä", "7", "бук"], dtype=object),
    "two": np.array([True, False, False, True]),
}


def samples(labels, count=120):
    """Overlapping classes, of which the last is rare, and pixels on and around them."""
    rng = np.random.default_rng(0)
    kind = np.r_[rng.integers(len(labels) - 1, size=count - 5), [len(labels) - 1] * 5]
    X = rng.normal(size=(len(labels), 3))[kind] + rng.normal(size=(count, 3))
    pixels = np.r_[X, 2 * rng.normal(size=(1500, 3))]
    return X.astype(np.float32).astype(float), labels[kind], pixels.astype(np.float32).astype(float)


def assert_agrees(model, pixels, frozen=None, tolerance=1e-9):
    frozen = frozen or freeze(model)
    found, expected = frozen.predict(pixels).tolist(), model.predict(pixels).tolist()
    assert found == expected and type(found[0]) is type(expected[0])
    if hasattr(model, "predict_proba"):
        assert_allclose(frozen.predict_proba(pixels), model.predict_proba(pixels), atol=tolerance)
    assert_allclose(frozen.predict_proba(pixels).sum(axis=1), 1)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_saved_classifier_gives_its_librarys_answers(model, labels, tmp_path):
    X, y, pixels = samples(LABELS[labels])
    model = clone(model).fit(X, y)
    freeze(model).save(tmp_path / "model.gfm")
    assert_agrees(model, pixels, load_model(tmp_path / "model.gfm"))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_estimators=20, n_jobs=1),
        XGBClassifier(n_estimators=4, booster="dart", rate_drop=0.3, n_jobs=1),
        XGBRFClassifier(n_estimators=5, n_jobs=1),
    ],
)
def test_xgboost_agrees(model, classes):
    X, y, pixels = samples(np.arange(4) % classes)
    assert_agrees(clone(model).fit(X, y), pixels, tolerance=1e-6)


def test_xgboosts_margins_agree_to_the_last_bit():
    X, y, pixels = samples(np.arange(4))
    model = XGBClassifier(n_estimators=30, n_jobs=1).fit(X, y)
    margins = freeze(model).form.steps[0].apply(pixels.T).T
    assert_array_equal(margins, model.predict(pixels, output_margin=True))


def test_exponential_boosting_agrees():
    X, y, pixels = samples(LABELS["two"])
    assert_agrees(GradientBoostingClassifier(loss="exponential", n_estimators=5).fit(X, y), pixels)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 20), st.sampled_from([1, 2, 7, 8]), st.booleans())
def test_forests_agree_on_thresholds_and_ties(seed, classes, trees, has_copies):
    rng = np.random.default_rng(seed)
    X = rng.integers(4 if has_copies else 999, size=(60, 2)) * 2.0
    model = RandomForestClassifier(trees, random_state=seed).fit(X, rng.integers(classes, size=60))
    cuts = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    pixels = np.r_[X, rng.choice(cuts, (300, 2))]
    assert_agrees(model, pixels)
    assert_array_equal(freeze(model).predict_proba(pixels), model.predict_proba(pixels))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS["codes"], {"-4": -4, "3": 3, "7": 7, "12": 12}),
        (np.array([3.0, 7, 12]), {"3": 3, "7": 7, "12": 12}),
        (LABELS["text"], {"7": 7, "Fichte ä": 8, "бук": 9, "杉木": 10}),
    ],
)
def test_map_values_and_missing_labels(labels, classes):
    X, y, _ = samples(labels)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    frozen = freeze(DecisionTreeClassifier().fit(table, y))
    table.loc[0, "b"] = np.nan
    assert frozen.classes == classes
    assert frozen.predict(table).tolist() == [None, *y[1:]]
    values = dict(zip(np.unique(y), classes.values(), strict=True))
    assert_array_equal(frozen.predict_pixels(table.T), [np.nan, *map(values.get, y[1:])])


@pytest.mark.parametrize(
    ("model", "targets", "reason"),
    [
        (HistGradientBoostingClassifier(max_iter=1), 1, "supported models are .*SVC"),
        (SVC(kernel="sigmoid"), 1, "its kernel"),
        (SVC(probability=True), 1, "use CalibratedClassifierCV"),
        (CalibratedClassifierCV(SVC(), method="isotonic", cv=2), 1, "sigmoid"),
        (CalibratedClassifierCV(FOREST, cv=2), 1, "a calibrated model must"),
        (XGBClassifier(n_estimators=1, objective="binary:hinge"), 1, "objective"),
        (XGBClassifier(n_estimators=1), 2, "targets"),
        *((one, 2, "targets") for one in (FOREST, NETWORK, TYING[1][1])),
    ],
)
def test_what_cannot_be_reproduced_is_refused(model, targets, reason):
    X, y, _ = samples(np.array([0, 1, 1]))
    model = clone(model).fit(X, y if targets == 1 else np.c_[y, X[:, 0] > 0])
    with pytest.raises(InputError, match=reason):
        freeze(model)
