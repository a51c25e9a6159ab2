"""Random trees, and a plain walk that shares no code with the kernel."""

import numpy as np

from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.trees import LEAF, Trees


def random_tree(rng, leaves, width, thresholds):
    """A leaf is a number, and a split is (feature, threshold, left, right)."""
    if leaves == 1:
        return rng.normal()
    on_left = rng.integers(1, leaves)
    sides = [random_tree(rng, n, width, thresholds) for n in (on_left, leaves - on_left)]
    return (rng.integers(width), float(rng.choice(thresholds)), *sides)


def staircase(thresholds, first=0):
    """A balanced tree that counts the thresholds below feature 0."""
    if not len(thresholds):
        return float(first)
    middle = len(thresholds) // 2
    left = staircase(thresholds[:middle], first)
    return (0, thresholds[middle], left, staircase(thresholds[middle + 1 :], first + middle + 1))


def walk(tree, pixel):
    while isinstance(tree, tuple):
        feature, threshold, left, right = tree
        tree = left if float(pixel[feature]) <= threshold else right
    return tree


def model_of(trees, width, **form):
    nodes, waiting = [], list(reversed(trees))
    while waiting:
        node = waiting.pop()
        if isinstance(node, tuple):
            nodes.append(node[:2])
            waiting += [node[3], node[2]]
        else:
            nodes.append((LEAF, node))
    feature, value = zip(*nodes, strict=True)
    trees = Trees(np.array(feature, np.int32), np.array(value, np.float64), **form)
    return FrozenModel(trees, tuple(f"band{number}" for number in range(width)))


def random_model(seed=0, trees=11, leaves=40, width=3):
    rng = np.random.default_rng(seed)
    thresholds = rng.normal(size=200).astype(np.float32)
    return model_of([random_tree(rng, leaves, width, thresholds) for _ in range(trees)], width)


def random_stack(pixels, width=3, seed=1):
    return np.random.default_rng(seed).normal(size=(width, pixels)).astype(np.float32)


def with_neighbours(values):
    """The values, and the finite float32 numbers one step either side."""
    values = np.asarray(values, np.float32)
    with np.errstate(over="ignore"):
        steps = [np.nextafter(values, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([values, *steps])
    return values[np.isfinite(values)]
