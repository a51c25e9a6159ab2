"""Two small models that hold every kind of form between them, made of seeded random numbers."""

import numpy as np

from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Hierarchy, Winner
from gee_forest.frozen.columns import Columns, Indicators, Scale
from gee_forest.frozen.combinators import Blend, Chain, Join
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.posterior import PosteriorMean, PosteriorSpread
from gee_forest.frozen.spline import Spline
from gee_forest.frozen.trees import Trees
from gee_forest.frozen.uncertainty import Uncertainty

FEATURES = ("a", "b", "soil")
SPLITS = np.array([0, -1, 1, -1, -1, 2, -1, -1], np.int32)


def every_form():
    normal = np.random.default_rng(0).normal
    effects = [0, 1], [0.0, 0.5], [3, 0], [0.0, 1.0], [[0, 1, 2], [3, 3, 3]]
    axes = {
        "rows": [0, 1, 2, 2],
        "is_category": [0, 0, 1, 1],
        "centres": [0.1, 0.2, 0.0, 1.0],
        "scales": [1.0, 0.5, 0.3, 0.0],
        "points": normal(size=(30, 4)),
        "threshold": 0.8,
        "lows": [-2.0] * 4,
        "highs": [2.0] * 4,
    }
    curves = {"knots": [0.0, 5], "below": [1.0, 2], "above": [2.0, 3], "factors": [1.0, 1.5]}
    spread = PosteriorSpread(*effects, np.eye(4), 0.5)
    members = (
        Trees(SPLITS, np.array([0.5, 1, -0.25, 2, 3, 0.5, 4, 5]), 1.0, 2.0),
        Spline(np.sort(normal(size=(2, 2))), [0, 1], [0, 0], normal(size=(2, 3, 2)), [1.0]),
        Kernel(normal(size=(3, 2)), normal(size=(1, 3)), [1.0], 0.3),
        Kernel(normal(size=(3, 2)), normal(size=(1, 3)), [1.0], 0.3, "poly", 2, 1.0),
        Neighbours(normal(size=(30, 2)), normal(size=30), 2, "euclidean", 1, normal(size=(30, 2))),
        PosteriorMean(*effects, normal(size=4)),
        Chain(
            (
                Indicators([0, 2], [0.0, 1.0], [1, 0]),
                Scale([0.5, 0.0], [2.0, 1.0]),
                Affine(normal(size=(1, 2)), [2.0]),
            )
        ),
    )
    amounts = FrozenModel(
        Blend(members, np.full(len(members), 0.5), 1.0),
        FEATURES,
        "volume",
        "m3/ha",
        minimum=0.0,
        maximum=100.0,
        categories={"soil": {"clay": 0, "sand": 1}},
        uncertainty=Uncertainty(level=0.9, driver_knots=[0.0, 1], spread=spread, **curves, **axes),
    )
    top = Affine(normal(size=(3, 3)), normal(size=3) + np.arange(3)), Activation("softmax", 3)
    votes = Trees(SPLITS, np.array([0.5, 0, -0.25, 1, 0, 0.5, 1, 0]), 0.0, 2.0, np.eye(2))
    near = Neighbours(normal(size=(4, 2)), np.eye(2)[[0, 1, 0, 1]], 3, "manhattan")
    shares = Join((votes, near)), Columns([0, 3]), Activation("softmax", 2)
    nodes = Chain((*top, Winner(3))), Chain((*shares, Winner(2)))
    classes = FrozenModel(
        Hierarchy(nodes, [[1, 0], [2, 0], [3, 1], [3, 2]]),
        FEATURES,
        "type",
        classes={"oak": 1, "pine": 2, "fir": 3, "larch": 7},
        uncertainty=Uncertainty(**axes),
    )
    return {"amounts": amounts, "classes": classes}
