import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from gee_forest.ensembles import findings
from gee_forest.ensembles.hierarchy import HierarchyClassifier
from gee_forest.ensembles.recipes import build_pipeline
from gee_forest.errors import InputError
from gee_forest.frozen.model import load_model
from gee_forest.models.freeze import freeze
from gee_forest.models.tuning import fit_copy
from gee_forest.validation.classes import Classes


def nodes_of(labels, **groups):
    return Classes.of(pd.Series(list(labels)), groups, None).nodes


TREE = nodes_of("odsh", all=["o", "forest"], forest=["d", "conifer"], conifer=["s", "h"])
MEMBERS = {"mlc": {"pooling": 30, "shrinkage": 0.1}, "knn": {"k": 5}}


def samples(count=300, seed=0):
    """Each level is decided by a feature of its own. Nine others are noise."""
    names = ["n0", "cover", "n1", "leaf", "tone", *(f"n{at}" for at in range(2, 9))]
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 12)), columns=names)
    y = np.select([X.cover < -0.7, X.leaf > 0.4, X.tone > 0], ["o", "d", "s"], "h")
    return X.astype(np.float32), y


def build(model="knn", selection="auto", parameters=None, **more):
    parameters = parameters or MEMBERS.get(model)
    return build_pipeline(model, selection, parameters, 0, task="classification", **more)


@pytest.fixture(scope="module")
def fitted():
    vote = build("vote", parameters={"members": MEMBERS}, hierarchy=TREE)
    return vote.fit(*samples())


def test_it_decides_from_the_root_down():
    (X, y), (pixels, _) = samples(), samples(2000, 1)
    top, middle, last = (
        LogisticRegression(C=0.05)
        .fit(X[rows].astype(float), y[rows] == label)
        .predict_proba(pixels)
        for rows, label in [(y != "", "o"), (y != "o", "d"), (np.isin(y, ["s", "h"]), "s")]
    )
    model = HierarchyClassifier(LogisticRegression(C=0.05), hierarchy=TREE).fit(X, y)
    expected = np.select([top[:, 1] > 0.5, middle[:, 1] > 0.5, last[:, 1] > 0.5], list("ods"), "h")
    assert_array_equal(model.predict(pixels), expected)
    found = model.predict_proba(pixels)
    assert_allclose(found[:, 3], top[:, 0] * middle[:, 0] * last[:, 1], atol=1e-6)
    assert (model.classes_[found.argmax(axis=1)] != expected).any()


def test_each_node_finds_its_own_feature(fitted):
    nodes = json.loads(json.dumps(findings.nodes(fitted), allow_nan=False))
    found = {name: node["features"][0] for name, node in nodes.items()}
    assert found == {"all": "cover", "forest": "leaf", "conifer": "tone"}
    assert findings.ranked_features(fitted)[:3] == ["cover", "leaf", "tone"]
    for node in nodes.values():
        assert node["model"] == "vote"
        assert node["sweep"][0]["k"] == 2 and node["sweep"][0]["accuracy"] > 0.85
    for node in fitted["model"].nodes_:
        assert list(node.model["model"].weights_) == list(MEMBERS)
    assert "Members of the vote: conifer" in [table["title"] for table in findings.tables(fitted)]


def test_the_saved_model_reads_only_what_some_node_kept(fitted, tmp_path):
    freeze(fitted).save(tmp_path / "model.gfm")
    model, (X, y) = load_model(tmp_path / "model.gfm"), samples(500, 1)
    kept = {name for node in findings.nodes(fitted).values() for name in node["features"]}
    assert set(model.features) == kept and len(kept) < 9
    assert_array_equal(model.predict(X[list(kept)]), fitted.predict(X))
    assert fitted.score(X, y) > 0.85


@pytest.mark.parametrize("hierarchy", [None, TREE])
def test_members_predict_as_if_fitted_alone(hierarchy):
    (X, y), (pixels, _) = samples(), samples(200, 1)
    vote = build("vote", "none", {"members": MEMBERS}, hierarchy=hierarchy).fit(X, y)
    found = findings.member_predictions(vote, pixels)
    for name in MEMBERS:
        alone = build(name, "none", hierarchy=hierarchy).fit(X, y)
        assert_array_equal(found[name], alone.predict(pixels))
        assert findings.member_predictions(alone, pixels) == {}


def test_a_flat_list_is_the_plain_classifier():
    X, y = samples()
    flat = build(selection="none", hierarchy={"all": {one: [one] for one in "sohd"}}).fit(
        X[:200], y[:200]
    )
    plain = build(selection="none").fit(X[:200], y[:200])
    assert_allclose(flat.predict_proba(X), plain.predict_proba(X))


def test_absent_classes_lone_samples_and_a_nodes_own_model():
    X, y = samples(90)
    codes = np.select([y == "o", y == "d"], [3, 7], 12)
    codes[0] = 40
    groups = {"open": [3, 4], "forest": [7, "conifer"], "conifer": ["12", 40.0]}
    tree = nodes_of([3, 4, 7, 12, 40], land=["open", "forest"], **groups)
    pipeline = build(selection="none", hierarchy=tree, node_models={"conifer": "mlc"})
    pipeline = fit_copy(pipeline, X, codes, np.arange(90) // 3)
    found = [(name, node["model"]) for name, node in findings.nodes(pipeline).items()]
    knn, mlc = "k nearest neighbours", "Gaussian maximum likelihood"
    assert found == [("land", knn), ("forest", knn), ("conifer", mlc)]
    assert freeze(pipeline).classes == {"3": 3, "7": 7, "12": 12, "40": 40}
    assert pipeline.score(X, codes) > 0.95


@pytest.mark.parametrize("hierarchy", [None, nodes_of("abc", all=["a", "rest"], rest=["b", "c"])])
def test_categories_and_blocks_reach_every_node(hierarchy):
    rng = np.random.default_rng(0)
    soil, X = rng.integers(9, size=240), rng.normal(size=(240, 9))
    X[:, 0], X[:, 1] = 5, soil
    y = np.where(X[:, 2] > 0.5, "a", np.where(soil % 2, "b", "c"))
    layout = {"categorical": [1], "blocks": [[2, 7, 8]], "hierarchy": hierarchy}
    model = freeze(build("svm", "importance", {"C": 3, "gamma": 1}, **layout).fit(X, y))
    assert {"x1", "x2", "x7", "x8"} <= set(model.features)
    assert (model.predict(X) == y).mean() > 0.9


def test_auto_selection_drops_features_only_for_a_clear_gain():
    X, y = samples()
    assert {"cover", "leaf", "tone"} < set(kept := freeze(build().fit(X, y)).features)
    assert len(kept) == 4
    assert len(freeze(build().fit(X, X.sum(axis=1) > 0)).features) == 12


def test_a_label_that_the_hierarchy_lacks_is_named():
    with pytest.raises(InputError, match="lacks the label 'h'"):
        build(hierarchy=nodes_of("ods", all=["o", "rest"], rest=["d", "s"])).fit(*samples(30))
    with pytest.raises(InputError, match="Did you mean 'conifer'"):
        build(hierarchy=TREE, node_models={"conifers": "rf"})
