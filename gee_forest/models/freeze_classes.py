"""The classifiers of scikit-learn and XGBoost, as forms that give a choice."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Winner
from gee_forest.frozen.columns import Columns, Indicators, Scale
from gee_forest.frozen.combinators import Blend, Join, chain
from gee_forest.frozen.forms import Form
from gee_forest.models import freeze_smooth as smooth
from gee_forest.models import freeze_trees as trees
from gee_forest.models.refusal import refusal, require_one_target


def choice(probabilities: Form) -> Form:
    """The choice of the most probable class."""
    return chain(probabilities, Winner(probabilities.outputs))


def softmax(scores: Form) -> Form:
    """Probabilities from a score for each class, or from the log-odds of the second of two."""
    if scores.outputs == 1:
        scores = chain(scores, Affine(np.array([[0.0], [1.0]]), np.zeros(2)))
    return chain(scores, Activation("softmax", scores.outputs))


def probabilities_of(chooser: Form) -> Form:
    """Only the probabilities of a choice."""
    form, rows = chooser.narrowed(np.arange(1, chooser.outputs))
    return chain(Columns(rows), form)


def ballot_of(chooser: Form) -> Form:
    """1 for the class that wins a choice, and 0 for the others."""
    form, rows = chooser.narrowed(np.zeros(1, int))
    zeros = np.zeros(chooser.outputs - 1, int)
    return chain(Columns(rows), form, Indicators(zeros, np.arange(len(zeros)), zeros))


def mean_of(forms: Sequence[Form], weights: Any = None) -> Form:
    """The weighted mean, divided last as in numpy, so that the same classes tie."""
    weights = np.ones(len(forms)) if weights is None else np.asarray(weights, float)
    ones = np.ones(forms[0].outputs)
    return chain(Blend(tuple(forms), weights), Scale(0 * ones, weights.sum() * ones))


def gaussian_scores(means: np.ndarray, whiteners: np.ndarray, offset: np.ndarray) -> Form:
    """For each class, `offset` less half the squared length of `whitener @ (inputs - mean)`."""
    classes, size, width = whiteners.shape
    centred = -np.einsum("kij,kj->ki", whiteners, means)
    return chain(
        Affine(whiteners.reshape(-1, width), centred.ravel()),
        Activation("square", classes * size),
        Affine(-0.5 * np.eye(classes).repeat(size, axis=1), offset),
    )


def freeze_tree(model: Any) -> Form:
    return choice(trees.class_shares([model]))


def freeze_forest(model: Any) -> Form:
    return choice(trees.class_shares(model.estimators_))


def freeze_boosting(model: Any) -> Form:
    return choice(softmax(Join(trees.boosted_scores(model))))


def freeze_xgboost(model: Any) -> Form:
    return choice(softmax(Join(trees.xgboost_scores(model))))


def freeze_logistic(model: Any) -> Form:
    # Before scikit-learn 1.8, these settings gave other probabilities.
    style = getattr(model, "multi_class", "auto")
    is_rest = style == "ovr" or getattr(model, "solver", None) == "liblinear"
    if is_rest if len(model.classes_) > 2 else style == "multinomial":
        raise refusal(model, "it needs the default multi_class, and a solver other than liblinear")
    return choice(softmax(smooth.freeze_linear(model)))


def freeze_quadratic(model: Any) -> Form:
    if len({len(variances) for variances in model.scalings_}) > 1:
        raise refusal(model, "some class has fewer samples than there are features")
    variances = np.array(model.scalings_)
    whiteners = np.array(model.rotations_).transpose(0, 2, 1) / np.sqrt(variances)[:, :, None]
    offset = np.log(model.priors_) - np.log(variances).sum(axis=1) / 2
    return choice(softmax(gaussian_scores(model.means_, whiteners, offset)))


def freeze_network(model: Any) -> Form:
    require_one_target(model, model.n_outputs_ if model.out_activation_ == "logistic" else 1)
    if len(model.classes_) < 2:
        raise refusal(model, "it knows only one class")
    steps: list[Form] = []
    for weights, offset in zip(model.coefs_, model.intercepts_, strict=True):
        if steps and model.activation != "identity":
            steps.append(Activation(model.activation, len(weights)))
        steps.append(Affine(weights.T, offset))
    return choice(softmax(chain(*steps)))


def freeze_neighbours(model: Any) -> Form:
    require_one_target(model, model._y[0].size)
    return choice(smooth.neighbours_of(model, np.eye(len(model.classes_))[model._y]))


def pair_members(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Two 0/1 tables of the shape (classes, pairs): each pair's first class, and its second."""
    first, second = np.triu_indices(classes, 1)
    return np.eye(classes)[:, first], np.eye(classes)[:, second]


def pair_margins(model: Any) -> Form:
    """A number for each pair of classes, which is above 0 where the first of them wins."""
    owner = np.arange(len(model.classes_)).repeat(model.n_support_)
    first, second = np.triu_indices(len(model.classes_), 1)
    # A support vector has a weight against each other class. The public ones change sign.
    dual = smooth.dense(model._dual_coef_)
    weights = dual[second - 1] * (owner == first[:, None])
    weights += dual[first] * (owner == second[:, None])
    points = smooth.dense(model.support_vectors_)
    return smooth.kernel_sum(model, points, weights, model._intercept_, model._gamma)


def freeze_svc(model: Any) -> Form:
    """The pairs vote for the label, and the shares of their votes stand in for probabilities."""
    if len(model._probA):
        raise refusal(model, "use CalibratedClassifierCV(SVC()) in place of probability=True")
    classes = len(model.classes_)
    first, second = pair_members(classes)
    pairs = first.shape[1]
    votes = chain(Activation("positive", pairs), Affine(first - second, second.sum(axis=1)))
    ranks = _against_the_rest(classes) if model.break_ties and classes > 2 else votes
    shares = chain(votes, Activation("shares", classes))
    return chain(pair_margins(model), Join((chain(choice(ranks), Columns(np.array([0]))), shares)))


def svc_decisions(model: Any) -> Form:
    """What `decision_function` gives."""
    classes = len(model.classes_)
    if classes == 2:
        return chain(pair_margins(model), Affine(-np.eye(1), np.zeros(1)))
    if model.decision_function_shape == "ovo":
        return pair_margins(model)
    return chain(pair_margins(model), _against_the_rest(classes))


def _against_the_rest(classes: int) -> Form:
    """From margins to each class's votes, plus up to a third of a vote for its summed margins."""
    first, second = pair_members(classes)
    pairs = first.shape[1]
    losses = chain(Scale(np.zeros(pairs), -np.ones(pairs)), Activation("positive", pairs))
    votes = chain(losses, Affine(second - first, first.sum(axis=1)))
    sums = chain(Affine(first - second, np.zeros(classes)), Activation("softsign", classes))
    return Blend((votes, sums), np.array([1, 1 / 3]))
