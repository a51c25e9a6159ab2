import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from sklearn.metrics import accuracy_score

from gee_forest.errors import InputError
from gee_forest.frozen.classes import classes_of
from gee_forest.study.class_notes import class_facts
from gee_forest.validation.classes import Classes
from gee_forest.validation.survey import Survey
from gee_forest.validation.training import train

QUICK = {"task": "classification", "model": "mlc", "selection": "none"}
TREE = {"all": ["open", "forest"], "forest": ["oak", "conifer"], "conifer": ["pine", "fir"]}
CENTRES = {"open": (8, 0, 0), "oak": (0, 5, 0), "pine": (0, 0, 0), "fir": (0, 0, 2)}


def plots(**sizes):
    labels = pd.Series(np.repeat(list(sizes), list(sizes.values())), name="kind")
    values = np.random.default_rng(0).normal([CENTRES[label] + (0,) for label in labels])
    return pd.DataFrame(values, columns=["green", "leaf", "needle", "noise"]), labels


def test_a_hierarchy_is_scored_by_node_and_against_flat_on_the_same_folds():
    X, y = plots(open=20, oak=20, pine=25, fir=25)
    result = train(X, y, hierarchy=TREE, **QUICK)
    found = json.loads(json.dumps(result.summary, allow_nan=False))
    assert found["overall_accuracy"] == pytest.approx(accuracy_score(y, result.predictions))
    assert found["confusion"]["labels"] == ["open", "oak", "pine", "fir"]
    assert [(one["name"], one["depth"]) for one in found["nodes"]] == [
        ("all", 0),
        ("forest", 1),
        ("conifer", 2),
    ]
    top, _, conifer = found["nodes"]
    assert top["overall_accuracy"] == 1 and 0.7 < conifer["overall_accuracy"] < 0.95
    assert conifer["n"] + conifer["missed"] == 50
    mapped, flat = found["alternatives"]
    assert (mapped["kind"], flat["kind"]) == ("mapped", "flat")
    assert flat["overall_accuracy"] == train(X, y, **QUICK).summary["overall_accuracy"]
    assert found["features"][-1]["name"] == "noise"
    far = result.model.uncertainty.table(result.model, X.head(2).add([0, 100], axis=0))
    assert far["applicable"].tolist() == [1, 0] and far["prediction"][0] == "open"


def test_a_vote_is_set_against_its_members_and_a_node_may_have_its_own_model():
    X, y = plots(oak=15, pine=15, fir=15)
    vote = QUICK | {"model": "vote", "parameters": {"members": ["mlc", "knn"]}, "folds": 3}
    _, mlc, knn = train(X, y, **vote).summary["alternatives"]
    assert mlc["kind"] == knn["kind"] == "member"
    assert mlc["kappa"] == train(X, y, folds=3, **QUICK).summary["kappa"]
    found = train(X, y, hierarchy=TREE, node_models={"Conifer": "knn"}, folds=3, **QUICK).summary
    assert [one["model"] for one in found["nodes"]] == [mlc["label"], knn["label"]]
    assert found["without_plots"] == ["open"]


def test_the_members_of_a_vote_may_be_its_only_parameter():
    vote = QUICK | {"model": "vote", "parameters": {"members": {"mlc": {}, "knn": {"k": 3}}}}
    found = train(*plots(open=10, oak=10), folds=2, **vote).summary["alternatives"]
    assert [one["label"] for one in found][2:] == ["k nearest neighbours"]


def test_rare_codes_keep_their_values_in_every_fold():
    X, y = plots(open=1, oak=2, pine=20, fir=20)
    result = train(X, y.map({"open": 0, "oak": 3, "pine": 7, "fir": 12}), **QUICK)
    assert result.model.classes == {"0": 0, "3": 3, "7": 7, "12": 12}
    assert result.summary["untrained"] == ["0"] and result.predictions[0] != "0"
    assert result.fold[1] != result.fold[2]
    alike = result.table[result.fold == result.fold[0]]
    assert (alike["observed"] == alike["prediction"]).mean() > 0.5


def test_a_hold_out_is_seven_to_three_in_each_class_and_weights_count():
    X, y = plots(oak=10, pine=30, fir=40)
    weights = np.where(y == "oak", 20, 1)
    result = train(
        X, y, Survey(weights=weights, by={"half": X.index % 2}), method="hold-out", **QUICK
    )
    held = result.fold > 0
    assert y[held].value_counts().to_dict() == {"fir": 12, "pine": 9, "oak": 3}
    truth = accuracy_score(y[held], result.predictions[held], sample_weight=weights[held])
    assert result.summary["overall_accuracy"] == pytest.approx(truth)
    assert sum(one["n"] for one in result.summary["by"]["half"].values()) == 24


def test_the_best_of_several_candidates_is_mapped():
    X, y = plots(open=15, oak=15)
    found = train(X, y, feature_sets={"blind": ["noise"], "all": ["*"]}, folds=3, **QUICK).summary
    assert [one["feature_set"] for one in found["comparison"]] == ["all", "blind"]
    assert found["overall_accuracy"] == 1 and found["comparison"][1]["p_against_winner"] < 0.05


@pytest.mark.parametrize("model", ["knn", "rf"])
def test_large_polygons_swamp_neither_the_model_nor_the_score(model):
    """Weighed by its pixels, the small class would keep about a third of its land."""
    sizes, random = np.repeat([60, 3], 20), np.random.default_rng(0)
    y, plot = pd.Series(np.repeat(["large", "small"], 20)), np.repeat(np.arange(40), sizes)
    pixels = pd.DataFrame({"b": random.normal(np.where(plot < 20, -1, 1))}, plot)
    result = train(
        pixels.groupby(level=0).mean(), y, pixels=pixels, folds=2, **QUICK | {"model": model}
    )
    assert (result.model.predict({"b": random.normal(1, 1, 999)}) == "small").mean() > 0.5
    assert result.table["pixels"].tolist() == sizes.tolist()
    assert result.summary["overall_accuracy"] == pytest.approx(result.table["correct_share"].mean())
    assert np.sum(result.summary["confusion"]["counts"], axis=1) == pytest.approx([20, 20])


def test_pixels_of_a_polygon_share_a_fold():
    """Labels at random can be predicted only by having seen the polygon."""
    random, plot = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    X, y = pd.DataFrame(random.normal(size=(60, 3)), columns=[*"abc"]), pd.Series([*"xy"] * 30)
    pixels = X.iloc[plot] + random.normal(0, 0.01, (300, 3))
    found = train(X, y, pixels=pixels, **QUICK | {"model": "knn"}).summary
    assert found["overall_accuracy"] < 0.7 and (found["n"], found["pixels"]) == (60, 300)


def test_plots_that_overlap_share_a_fold_and_neighbours_with_slivers_do_not():
    stands = [shapely.box(100 * at, 0, 100 * at + 102, 100) for at in range(10)]
    redrawn = [shapely.box(100 * at + 10, 50, 100 * at + 90, 150) for at in range(10)]
    inside = [shapely.Point(100 * at + 30, 20) for at in range(10)]
    places = gpd.GeoSeries([*stands, *redrawn, *inside], crs=32650)
    found = train(*plots(open=15, oak=15), Survey(places=places), method="k-fold", **QUICK)
    assert found.summary["groups"] == 10
    assert (found.fold.reshape(3, 10) == found.fold[:10]).all()


def test_codes_among_words_keep_their_values():
    values = Classes.of(pd.Series(["water", "10", "2", "-3", "1.5"]), None, None).values
    assert values == {"-3": -3, "2": 2, "10": 10, "1.5": 11, "water": 12}
    assert classes_of(sorted(values)) == (values, "text")  # As for a model frozen in Python.


def test_a_flat_list_is_not_compared_with_itself():
    found = train(*plots(open=15, oak=15), hierarchy={"all": ["open", "oak"]}, **QUICK).summary
    assert found["confusion"]["labels"] == ["open", "oak"]
    assert found["nodes"] == found["alternatives"] == []


def test_a_score_that_luck_could_give_is_called_so():
    features, labels = plots(pine=20, fir=20)
    for columns, is_luck in (["noise", "green"], True), (["needle"], False):
        found = train(features[columns], labels, **QUICK).summary
        facts = {"features": columns, "model": "", "candidates": 0, "method": "", "n": 40}
        assert found["overall_accuracy"] > 0.5
        assert ("than chance" in str(class_facts(found, facts)["notes"])) == is_luck


def test_spatial_folds_keep_every_class_in_training_if_they_can():
    X, y = plots(oak=6, pine=27, fir=27)
    x, north = np.random.default_rng(0).normal(np.arange(60) // 6 * 5000, 50, (2, 60))
    places = gpd.GeoSeries.from_xy(500_000 + x, 3e6 + north % 999, crs=32650)
    found = train(X, y, Survey(places=places), method="knndm", **QUICK).summary
    assert "kNNDM" in found["method"] and not found["untrained"]


@pytest.mark.parametrize(
    ("hierarchy", "models", "message"),
    [
        ({"all": ["oak", "pin"]}, {}, "lacks the plots' 'pine'.* It has pin"),
        ({"a": ["oak", "pine"], "b": ["Oak"]}, {}, "'Oak' appears twice"),
        ({"all": ["oak", "pine"], "pine": ["red", "black"]}, {}, "labelled 'pine'.* splits"),
        ({"all": ["oak", "pine"], "a": ["b"], "b": ["a"]}, {}, "circle through a, b"),
        ({"all": ["oak", "conifer"], "conifers": ["pine"]}, {}, "Did you mean 'conifer'"),
        ({"all": ["oak", "pine"]}, {"oak": "rf"}, "'oak', which is no group"),
        ({}, {"all": "rf"}, "needs a hierarchy"),
    ],
)
def test_faults_of_a_hierarchy_are_named(hierarchy, models, message):
    with pytest.raises(InputError, match=message):
        Classes.of(pd.Series(["oak", "pine"]), hierarchy, models)


def test_a_hierarchy_needs_no_top_and_matches_labels_loosely():
    found = Classes.of(pd.Series([7, 3, 12]), {"Soft": ["07", "12.0", "5"], "hard": [3]}, {})
    assert found.nodes == {
        "all": {"Soft": ["7", "12"], "hard": ["3"]},
        "Soft": {"7": ["7"], "12": ["12"]},
    }
    assert found.without_plots == ("5",)


@pytest.mark.parametrize(
    ("sizes", "keys", "message"),
    [
        ({"oak": 12}, {}, "'oak' at every plot"),
        ({"oak": 12, "fir": 1}, {}, "all plots of fir at once"),
        ({"oak": 9, "fir": 9}, {"drop_outliers": True}, "for amounts"),
        ({"oak": 9, "fir": 9}, {"model": "pls"}, "not for classes"),
    ],
)
def test_plots_that_cannot_train_a_classifier_are_refused(sizes, keys, message):
    with pytest.raises(InputError, match=message):
        train(*plots(**sizes), **QUICK | keys)
