"""The classifiers that work on standardised features."""

import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from gee_forest.errors import InputError
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.columns import Columns, Scale
from gee_forest.frozen.combinators import chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.models import freeze_classes as forms
from gee_forest.models.classifier import TunedClassifier
from gee_forest.models.freeze_classes import choice, softmax
from gee_forest.models.parameters import (
    TUNED,
    estimator_class,
    require_choice,
    require_positive,
    require_whole,
)
from gee_forest.models.tuning import whole_seed

Grid = dict[str, tuple[Any, ...]]
LEAST_VARIANCE = 1e-6  # Within classes, as a share of the whole.
MOST_SVM_CLASSES = 64  # The work grows with the number of pairs.


@estimator_class
class GaussianClassifier(TunedClassifier):
    """Gaussian maximum likelihood, with each class's covariance regularised in two ways.

    Parameters
    ----------
    pooling : the covariance within all classes counts as this many samples of each class.
    shrinkage : the share of the mean variance within classes that is added to every variance.
    priors : "plots" for the classes' shares of the samples, or "equal".
    """

    grid: ClassVar[Grid] = {"pooling": (30, 3, 300, 10_000), "shrinkage": (0.03, 0.003, 0.3)}

    pooling: float | str = TUNED
    shrinkage: float | str = TUNED
    priors: str = "plots"

    def check_parameters(self) -> None:
        require_positive("pooling", self.pooling, TUNED)
        require_positive("shrinkage", self.shrinkage, TUNED)
        require_choice("priors", self.priors, ("plots", "equal"))

    def _forms(self, Z: np.ndarray, y: np.ndarray, grid: Grid) -> Iterator[Form]:
        counts = np.bincount(y)
        members = [Z[y == code] for code in range(len(counts))]
        means = np.array([own.mean(axis=0) for own in members])
        gaps = [own - mean for own, mean in zip(members, means, strict=True)]
        scatter = np.array([gap.T @ gap for gap in gaps])
        pooled = scatter.sum(axis=0) / max(1, len(y) - len(counts))
        typical = max(pooled.diagonal().mean(), LEAST_VARIANCE)
        prior = np.log(counts / len(y)) * (self.priors == "plots")
        for pooling in grid["pooling"]:
            covariance = (scatter + pooling * pooled) / (counts - 1 + pooling)[:, None, None]
            spreads, axes = np.linalg.eigh(covariance)
            for shrinkage in grid["shrinkage"]:
                variances = spreads.clip(0) + shrinkage * typical
                whiteners = axes.transpose(0, 2, 1) / np.sqrt(variances)[:, :, None]
                offset = prior - np.log(variances).sum(axis=1) / 2
                yield choice(softmax(forms.gaussian_scores(means, whiteners, offset)))


@estimator_class
class NetworkClassifier(TunedClassifier):
    """A back-propagation network: scikit-learn's `MLPClassifier`, trained by L-BFGS."""

    grid: ClassVar[Grid] = {"alpha": (1.0, 0.1, 5.0)}
    most_rows = 5000

    hidden_layer_sizes: int | Sequence[int] = 24
    alpha: float | str = TUNED
    activation: str = "relu"
    iterations: int = 100

    def check_parameters(self) -> None:
        sizes = self.hidden_layer_sizes
        for size in sizes if isinstance(sizes, list | tuple) else [sizes]:
            require_whole("hidden_layer_sizes", size)
        require_positive("alpha", self.alpha, TUNED)
        require_choice("activation", self.activation, ("relu", "tanh", "logistic"))
        require_whole("iterations", self.iterations)

    def _forms(self, Z: np.ndarray, y: np.ndarray, grid: Grid) -> Iterator[Form]:
        # The first third of the steps already shows which penalty suits.
        steps = self.iterations if len(grid["alpha"]) == 1 else math.ceil(self.iterations / 3)
        for alpha in grid["alpha"]:
            network = MLPClassifier(
                self.hidden_layer_sizes,
                self.activation,
                solver="lbfgs",
                alpha=alpha,
                max_iter=steps,
                random_state=whole_seed(self.random_state),
            )
            # The steps are limited on purpose: further ones change few labels.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                network.fit(Z, y)
            yield forms.freeze_network(network)


@estimator_class
class SVMClassifier(TunedClassifier):
    """Support vector machines, one for each pair of classes, with probabilities.

    A class wins a pair with the logistic function of `sharpness` times its margin, and its
    probability is proportional to that of winning all its pairs.

    Parameters
    ----------
    kernel : "rbf", "poly" (cubic) or "linear".
    C : the cost of a sample on the wrong side of its margin.
    gamma : the kernel's scale, as a multiple of 1 / the number of features.
    """

    grid: ClassVar[Grid] = {
        "C": (3.0, 0.5, 20.0, 150.0),
        "gamma": (0.5, 0.12, 2.0),
        "sharpness": (2.5, 1.0, 1.6, 4.0, 7.0),
    }
    most_rows = 5000

    kernel: str = "rbf"
    C: float | str = TUNED
    gamma: float | str = TUNED
    sharpness: float | str = TUNED

    def check_parameters(self) -> None:
        require_choice("kernel", self.kernel, ("rbf", "poly", "linear"))
        for name in self.grid:
            require_positive(name, getattr(self, name), TUNED)

    def _forms(self, Z: np.ndarray, y: np.ndarray, grid: Grid) -> Iterator[Form]:
        if (classes := y.max() + 1) > MOST_SVM_CLASSES:
            raise InputError(
                f"An SVM tells at most {MOST_SVM_CLASSES} classes apart, not {classes}. Group them "
                'in a hierarchy, or use the model "rf".'
            )
        # Every margin is taken twice: for the first class of its pair, and for the second.
        members = np.hstack(forms.pair_members(classes))
        side, pair = np.divmod(np.arange(members.shape[1]), members.shape[1] // 2)
        signs = 1.0 - 2 * side
        odds = [chain(Columns(pair), Scale(0 * side, signs / slope)) for slope in grid["sharpness"]]
        wins = chain(Activation("log-logistic", len(pair)), Affine(members, np.zeros(classes)))
        for C, gamma in product(grid["C"], grid["gamma"]):
            machine = SVC(
                kernel=self.kernel, C=C, gamma=gamma / Z.shape[1], coef0=1, random_state=0
            )
            margins = forms.pair_margins(machine.fit(Z, y))
            yield from (choice(softmax(chain(margins, own, wins))) for own in odds)


@estimator_class
class KNNClassifier(TunedClassifier):
    """The classes' shares among the `k` nearest samples.

    Parameters
    ----------
    distance : "euclidean" or "manhattan".
    weights : "distance" weighs a neighbour by 1 / its distance; "uniform" weighs all alike.
    """

    grid: ClassVar[Grid] = {"k": (5, 1, 3, 8, 12, 18, 27)}

    k: int | str = TUNED
    distance: str = "euclidean"
    weights: str = "distance"

    def check_parameters(self) -> None:
        require_whole("k", self.k, TUNED)
        require_choice("distance", self.distance, ("euclidean", "manhattan"))
        require_choice("weights", self.weights, ("distance", "uniform"))

    def _forms(self, Z: np.ndarray, y: np.ndarray, grid: Grid) -> Iterator[Form]:
        ballots, power = np.eye(y.max() + 1)[y], int(self.weights == "distance")
        for k in grid["k"]:
            yield choice(Neighbours(Z, ballots, min(k, len(y)), self.distance, power))
