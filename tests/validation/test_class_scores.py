import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from gee_forest.validation.class_scores import ClassScorer

CLASSES = {"open": 0, "oak": 7, "pine": 12}
VALUES = list(CLASSES.values())


def scorer_of(observed, weight=None, group=None):
    rows = np.arange(len(observed))
    weight, group = (
        np.ones(len(rows)) if weight is None else weight,
        rows if group is None else group,
    )
    return ClassScorer(CLASSES, rows, observed, weight, group, None, rows >= 0, 0)


def guesses(random, count, wrong=0.3):
    observed = np.resize(VALUES, count)
    return observed, np.where(random.random(count) < wrong, random.choice(VALUES, count), observed)


@given(st.integers(0, 999))
def test_weighted_scores_are_those_of_scikit_learn(seed):
    random = np.random.default_rng(seed)
    (observed, predicted), weight = guesses(random, 45), random.uniform(1, 5, 45)
    scorer, pair, how = (
        scorer_of(observed, weight),
        (observed, predicted),
        {"sample_weight": weight},
    )
    found = scorer.scores(predicted)
    assert found["overall_accuracy"] == pytest.approx(metrics.accuracy_score(*pair, **how))
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(*pair, **how))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro", **how))
    names = "users_accuracy", "producers_accuracy", "f1"
    by_class = [[one[name] for one in scorer.per_class(predicted)] for name in names]
    assert np.allclose(by_class, metrics.precision_recall_fscore_support(*pair, **how)[:3])
    confusion = scorer.confusion(predicted)
    assert (confusion["rows"], confusion["columns"]) == ("observed", "predicted")
    assert confusion["counts"] == metrics.confusion_matrix(*pair).tolist()
    assert np.allclose(confusion["shares"], metrics.confusion_matrix(*pair, normalize="all", **how))


@pytest.mark.parametrize("wrong", [0, 0.3])
def test_independent_plots_get_the_exact_binomial_interval(wrong):
    observed, predicted = guesses(np.random.default_rng(0), 90, wrong)
    found = scorer_of(observed).with_intervals(predicted)["intervals"]
    exact = binomtest(int((observed == predicted).sum()), 90).proportion_ci()
    assert found["overall_accuracy"] == pytest.approx(tuple(exact), abs=0.005)
    assert found["kappa"][0] < found["overall_accuracy"][0] < 1


def test_intervals_cover_when_errors_come_in_clusters():
    random, observed, group = np.random.default_rng(0), np.resize(VALUES, 120), np.arange(120) // 6
    scorer, covered = scorer_of(observed, group=group), []
    for _ in range(150):
        is_wrong = random.random(120) < random.beta(0.2, 0.8, 20)[group]
        limits = scorer.with_intervals(np.where(is_wrong, np.roll(observed, 1), observed))
        pairs = zip(limits["intervals"].values(), (0.8, 0.7), strict=False)
        covered.append([low <= truth <= high for (low, high), truth in pairs])
    assert np.mean(covered, axis=0).min() >= 0.91


def test_a_node_is_scored_on_the_plots_that_belong_there_and_reached_it():
    observed, predicted = np.array([0, 0, 7, 7, 12, 12, 12]), np.array([0, 7, 7, 12, 12, 12, 0])
    node, reached = scorer_of(observed).regrouped({"oak": ["oak"], "pine": ["pine"]}, predicted)
    assert node.confusion(reached)["counts"] == [[1, 1], [0, 2]]
    assert node.scores(reached)["overall_accuracy"] == 0.75


def test_a_class_that_is_never_predicted_keeps_its_row_and_column_of_the_matrix():
    observed = np.resize(VALUES, 30)
    predicted, scorer = np.where(observed == 7, 12, observed), scorer_of(observed)
    expected = metrics.confusion_matrix(observed, predicted, labels=VALUES)
    assert scorer.confusion(predicted)["counts"] == expected.tolist()
    oak = scorer.per_class(predicted)[1]
    assert (oak["label"], oak["producers_accuracy"], oak["users_accuracy"]) == ("oak", 0, None)
