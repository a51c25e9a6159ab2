"""Probes of translated models, as images, against what the same models predict here."""

from collections.abc import Mapping, Sequence

import numpy as np

from gee_forest.earthengine.doctor.feature_probes import COL, GREY, GRID, HOLED, ROW, computed_here
from gee_forest.earthengine.doctor.findings import require_close
from gee_forest.earthengine.service import Service
from gee_forest.earthengine.translation.nodes import layers_of
from gee_forest.earthengine.translation.tree_text import MAX_DEPTH
from gee_forest.features.expression import Expression, apply
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Winner
from gee_forest.frozen.combinators import Chain
from gee_forest.frozen.forms import Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.spline import Spline
from gee_forest.frozen.trees import LEAF, Trees

THRESHOLD = float(np.float32(0.1))
# From one float32 to the next, at the threshold.
STEP = float(np.spacing(np.float32(THRESHOLD)))


def trees(service: Service) -> str:
    # The threshold, the float32 numbers around it, and doubles that round to each.
    near = (COL - 6) * (STEP / 3) + THRESHOLD
    stump = [(0, THRESHOLD), (LEAF, 1 / 3), (LEAF, 2e-7)]
    ladder = [node for n in range(MAX_DEPTH) for node in ((1, n), (LEAF, n / 7))] + [(LEAF, -1)]
    forms = {
        "a split at a threshold": _trees(stump),
        "a forest with a lone leaf": _trees([*stump, (LEAF, 0.7), (1, 5), (LEAF, -2), (LEAF, 3)]),
        "the deepest tree": _trees(ladder),
    }
    _require_as_frozen(service, forms, [near, ROW * 7 + HOLED])
    return "Trees give the same values, also on their thresholds and at full depth."


def models(service: Service) -> str:
    random = np.random.default_rng(0)
    # Whole numbers, so that some neighbours are equally near and some at no distance.
    points = random.integers(0, 12, (20, 2)).astype(float)
    breaks, curves = np.array([[3.0, 8.0], [2.0, 5.0]]), np.arange(2)
    scores = Affine(random.normal(0, 0.1, (3, 2)), random.normal(0, 0.3, 3))
    activations = [Activation(function, 3) for function in ("tanh", "softmax")]
    forms = {
        "a linear model": Affine(random.normal(size=(1, 2)), np.ones(1)),
        "a spline": Spline(breaks, curves, curves * 0, random.normal(size=(2, 3, 4)), np.ones(1)),
        "a kernel model": Kernel(points, random.normal(size=(1, 20)), np.ones(1), 0.05),
        "nearest neighbours": Neighbours(points, random.normal(size=20), k=3, power=1),
        "the earlier of equal neighbours": Neighbours(points[[0, 1, 0, 1]], np.arange(4.0), k=1),
        "a network's classes": Chain((scores, *activations, Winner(3))),
    }
    _require_as_frozen(service, forms, [GREY, apply("mask", COL, HOLED + 1)])
    return "Linear, spline, kernel, neighbour and network models give the same values."


def _trees(nodes: Sequence[tuple[int, float]]) -> Trees:
    features, values = zip(*nodes, strict=True)
    return Trees(np.array(features, np.int32), np.array(values, np.float64))


def _require_as_frozen(
    service: Service, forms: Mapping[str, Form], features: Sequence[Expression]
) -> None:
    stack = computed_here(features).reshape(len(features), -1)
    for name, form in forms.items():
        classes = {f"class {n}": n for n in range(1, form.outputs)}
        model = FrozenModel(form, ("first", "second"), classes=classes)
        found = service.download(layers_of(model, features), GRID.whole)
        require_close(name, found.reshape(len(found), -1), model.predict_layers(stack))
