"""What every classifier promises, and the single ones against outside references."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from gee_forest.ensembles.hierarchy import HierarchyClassifier
from gee_forest.ensembles.recipes import CLASSIFIERS, build_pipeline
from gee_forest.ensembles.vote import AutoClassifier, VoteClassifier, member
from gee_forest.errors import InputError
from gee_forest.models.class_trials import InnerFolds, fair_sample
from gee_forest.models.freeze import freeze
from gee_forest.models.tuning import fit_copy
from gee_forest.selection.classes import ClassSelector

QUICK = {
    "mlc": {"pooling": 30},
    "network": {"alpha": 1, "hidden_layer_sizes": 6, "iterations": 12},
    "svm": {"C": 3, "gamma": 0.5, "sharpness": 2},
    "rf": {"n_estimators": 3},
    "xgboost": {"n_estimators": 4, "learning_rate": 0.5},
    "knn": {"k": 3},
}
PAIR = {"mlc": {"pooling": 30, "shrinkage": 0.1}, "knn": {"k": 3}}
WINE, KIND = load_wine(return_X_y=True)
WINE = scale(WINE)


class QuickAuto(AutoClassifier):
    def _members(self):
        return {name: member(name, own, 0) for name, own in PAIR.items()}


@pytest.mark.parametrize(
    "model",
    [
        *(member(name, own, 0) for name, own in QUICK.items()),
        VoteClassifier(members=PAIR, voting="hard"),
        QuickAuto(),
        HierarchyClassifier(LinearDiscriminantAnalysis()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass(model):
    check_estimator(model)


@pytest.mark.filterwarnings("ignore")
def test_the_selector_passes_scikit_learns_checks():
    check_estimator(ClassSelector(member("rf", {"n_estimators": 1}, 0)))


def test_gaussian_likelihoods_are_scipys():
    X, y = load_iris(return_X_y=True)
    X, y = X[30:], y[30:]
    densities = [
        multivariate_normal(X[y == k].mean(0), np.cov(X[y == k].T)).pdf(X) for k in range(3)
    ]
    for priors, weights in {"equal": 1, "plots": np.bincount(y)}.items():
        model = member("mlc", {"pooling": 1e-9, "shrinkage": 1e-12, "priors": priors}, 0)
        joint = np.transpose(densities) * weights
        assert_allclose(model.fit(X, y).predict_proba(X), joint / joint.sum(1)[:, None], atol=1e-7)


def test_collinear_bands_change_few_gaussian_labels():
    wide = np.c_[WINE, WINE[:, :6], WINE[:, 0] - WINE[:, 1], np.ones(len(WINE))]
    assert member("mlc", {}, 0).fit(wide[::2], KIND[::2]).score(wide[1::2], KIND[1::2]) > 0.95


def test_the_others_agree_with_their_libraries():
    pixels, two = WINE[::-1] * 0.7 + WINE * 0.4, KIND == 1
    svm = member("svm", QUICK["svm"], 0).fit(WINE, two).predict_proba(pixels)[:, 1]
    margins = SVC(C=3, gamma=0.5 / 13).fit(WINE, two).decision_function(pixels)
    assert_allclose(svm, expit(2 * margins), atol=1e-9)
    knn = member("knn", QUICK["knn"], 0).fit(WINE, KIND).predict_proba(pixels)
    library = KNeighborsClassifier(3, weights="distance").fit(WINE, KIND)
    assert_allclose(knn, library.predict_proba(pixels), atol=1e-9)


@pytest.mark.parametrize("limits", [{}, {"max_depth": 2, "max_features": 1.0}])
def test_the_forest_is_that_of_scikit_learn_but_for_its_random_draws(limits):
    pixels = WINE[::-1] * 0.7 + WINE * 0.4
    ours = member("rf", limits, 0).fit(WINE, KIND)
    library = RandomForestClassifier(200, random_state=0, **limits).fit(WINE, KIND)
    assert np.abs(ours.predict_proba(pixels) - library.predict_proba(pixels)).mean() < 0.03
    assert_allclose(ours.feature_importances_, library.feature_importances_, atol=0.06)


@pytest.mark.parametrize(("priors", "share"), [("plots", 0.1), ("equal", 0.5)])
def test_a_forest_that_cannot_split_gives_its_priors(priors, share):
    forest = member("rf", {"priors": priors}, 0).fit(np.zeros((100, 1)), np.arange(100) < 10)
    assert forest.predict_proba([[0]])[0, 1] == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_defaults_learn_despite_classes_of_one_and_two_samples(name):
    labels = np.array(["杉木", "b", "a"], dtype=object)[KIND]
    labels[[0, 60, 62]] = "lone", "pair", "pair"
    selection = "auto" if name == "auto" else "none"
    pipeline = build_pipeline(name, selection, None, 0, task="classification")
    pipeline = fit_copy(pipeline, WINE[::2], labels[::2], np.arange(89) // 2)
    assert pipeline.score(WINE[1::2], labels[1::2]) > 0.9
    assert_array_equal(freeze(pipeline).predict(WINE), pipeline.predict(WINE))
    assert list(freeze(pipeline).classes) == ["a", "b", "lone", "pair", "杉木"]


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=9))
def test_any_tiny_table_gives_probabilities(rows):
    value, y, groups = np.transpose(rows)
    X = np.c_[value, value % 2]
    for model in (VoteClassifier(members=QUICK), QuickAuto()):
        found = freeze(model.fit(X, y, groups)).predict_proba(X + 0.5)
        assert found.min() >= 0 and found.shape[1] == len(set(y))
        assert_allclose(found.sum(axis=1), 1)


def test_tuning_never_splits_a_polygon():
    """Labels are noise, but a polygon's pixels are alike: only a leak makes one neighbour best."""
    rng, polygon = np.random.default_rng(0), np.arange(60).repeat(6)
    X = rng.normal(size=(60, 4))[polygon] + rng.normal(0, 0.01, (360, 4))
    y = rng.integers(2, size=60)[polygon]
    vote = VoteClassifier(members={"knn": {"weights": "uniform"}, "mlc": {}})
    assert vote.fit(X, y).accuracies_["knn"] > 0.95
    assert vote.fit(X, y, polygon).accuracies_["knn"] < 0.7
    assert vote.voters_["knn"].settings_["k"] > 6


def test_the_three_ways_to_vote():
    members = {name: QUICK[name] for name in ("mlc", "svm", "rf", "knn")}
    X, pixels = WINE[:, 2:5], np.random.default_rng(0).normal(size=(300, 3))
    votes = {
        way: VoteClassifier(members=members, voting=way).fit(X, KIND)
        for way in ("hard", "soft", "weighted")
    }
    own = np.array([one.predict_proba(pixels) for one in votes["soft"].voters_.values()])
    assert_allclose(votes["soft"].predict_proba(pixels), own.mean(axis=0))
    accuracies = list(votes["weighted"].accuracies_.values())
    assert len(set(accuracies)) > 1 and max(accuracies) < 0.9  # On its own samples, kNN has 1.
    assert_allclose(votes["weighted"].predict_proba(pixels), np.average(own, 0, accuracies))
    counts = np.eye(3)[own.argmax(axis=2)].sum(axis=0)
    leads = counts == counts.max(axis=1)[:, None]
    assert (leads.sum(axis=1) > 1).any()
    assert_array_equal(votes["hard"].predict(pixels), np.where(leads, own.mean(0), -1).argmax(1))


def test_auto_drops_a_member_that_cannot_learn_the_classes():
    X = np.random.default_rng(0).uniform(0, 4, (1500, 2))
    assert QuickAuto().fit(X, X.astype(int).sum(axis=1) % 2).weights_["knn"] > 0.8


def test_a_sample_of_a_large_table_keeps_rare_classes():
    y = np.repeat([0, 1, 2], [9000, 998, 2])
    assert np.bincount(y[fair_sample(y, 1000, 0)]).tolist() == [900, 99, 2]


def test_a_class_of_one_polygon_is_not_scored():
    y = np.repeat([0, 0, 0, 1, 1, 1, 2], 2)
    assert_array_equal(InnerFolds(y, np.arange(14) // 2, 0).scored, y < 2)


@pytest.mark.parametrize(
    ("model", "selection", "parameters", "message"),
    [
        ("pls", "auto", None, "model 'pls' is not for classes"),
        ("rf", "stepwise", None, "'stepwise' is not for classes. Choose from: auto, none, imp"),
        ("svm", "auto", {"C": -1}, "C must be a number above 0"),
        ("vote", "auto", {"voting": "soff"}, "Did you mean 'soft'"),
        ("vote", "auto", {"members": "rf"}, "must be a list"),
        ("vote", "auto", {"members": ["rf", "rf"]}, "twice"),
        ("vote", "auto", {"members": {"rf": {"trees": 5}}}, "no parameter 'trees'"),
        ("xgboost", "auto", {"subsample": 2}, "subsample must be at most 1"),
        ("xgboost", "auto", {"reg_lambda": "x"}, "reg_lambda must be"),
        ("rf", "auto", {"priors": "equals"}, "Did you mean 'equal'"),
    ],
)
def test_bad_settings_are_named_before_any_fit(model, selection, parameters, message):
    with pytest.raises(InputError, match=message):
        build_pipeline(model, selection, parameters, 0, task="classification")


def test_too_many_classes_for_an_svm_are_refused():
    with pytest.raises(InputError, match="at most 64 classes"):
        member("svm", QUICK["svm"], 0).fit(WINE, np.arange(len(WINE)) % 65)


def test_a_classifier_is_refused_for_amounts():
    with pytest.raises(InputError, match="'mlc' is not for amounts"):
        build_pipeline("mlc", "auto", None, 0)
