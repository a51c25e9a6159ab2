"""Trees as classifiers, written into each request or read from table assets."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any
from weakref import WeakKeyDictionary

import ee
import numpy as np

from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.jobs import table_job
from gee_forest.earthengine.lattice import batched
from gee_forest.earthengine.tasks import Tasks
from gee_forest.earthengine.translation.arrays import input_names, joined
from gee_forest.earthengine.translation.nodes import parts_of
from gee_forest.earthengine.translation.tree_text import leaves_of, tree_texts, with_leaves
from gee_forest.files import fingerprint
from gee_forest.frozen.model import FrozenModel
from gee_forest.frozen.trees import Trees

# In a table asset these stand for a line break, and part one tree from the next.
NEW_LINE, NEW_TREE = "#", ";"
# A string in a table asset holds 100,000 characters, which is less than one large tree.
ROW_CHARACTERS = 90_000
# An upload is itself a request.
TABLE_ROWS = 100
# Below this, a sum of whole numbers can be told from its mean in single precision.
EXACT_SUM = 2**21

Row = dict[str, Any]
# Gives, for each output of some trees, the mean of their leaves from the bands of `input_names`.
Classifiers = Callable[[Trees], list[ee.Classifier]]

# Writing a large forest takes a second, and a map makes thousands of requests.
_written: WeakKeyDictionary[Trees, list[list[str]]] = WeakKeyDictionary()


def trees(form: Trees, stack: ee.Image, classifiers: Sequence[ee.Classifier]) -> ee.Image:
    means = joined([stack.toFloat().classify(one) for one in classifiers], form.outputs)
    leaves, count = leaves_of(form), len(form.roots())
    sums = means.multiply(count)
    if (leaves % 1 == 0).all() and np.abs(leaves).max() * count < EXACT_SUM:
        # Votes stay whole numbers, and ties stay ties, however the service rounds the mean.
        sums = sums.round().toDouble()
    return sums.add(form.offset).divide(form.divisor)


def ensemble(texts: Sequence[str] | ee.List, mode: str = "REGRESSION") -> ee.Classifier:
    return ee.Classifier.decisionTreeEnsemble(texts).setOutputMode(mode)


def texts_of(form: Trees) -> list[list[str]]:
    """The trees of each output."""
    if form not in _written:
        names = input_names(max(form.width, 1))
        _written[form] = [tree_texts(with_leaves(form, own), names) for own in leaves_of(form).T]
    return _written[form]


def forests_of(model: FrozenModel) -> list[Trees]:
    return [part for part in parts_of(model) if isinstance(part, Trees)]


def classifiers_of(model: FrozenModel, tables: Sequence[str]) -> Classifiers:
    """`tables` are what `upload` made of the model. Without any, requests carry the trees."""

    def written(form: Trees) -> list[ee.Classifier]:
        return [ensemble(texts) for texts in texts_of(form)]

    def stored(form: Trees) -> list[ee.Classifier]:
        forest = forests_of(model).index(form)
        return [ensemble(_stored_texts(tables, f"{forest}/{at}")) for at in range(form.outputs)]

    return stored if tables else written


def upload_trees(
    model: FrozenModel, folder: Destination, tasks: Tasks, timeout_s: float
) -> list[str]:
    """The ids of the tables, once they exist. Their names come from their content."""
    jobs = [table_job(n, folder, partial(_table, rows)) for n, rows in pieces_of(model).items()]
    return [task.output for task in tasks.finish(tasks.submit(jobs), timeout_s)]


def pieces_of(model: FrozenModel) -> dict[str, Sequence[Row]]:
    """The name and the rows of each table."""
    rows = list(_rows(model))
    name = f"trees-{fingerprint(rows)}"
    return {f"{name}-{piece}": some for piece, some in enumerate(batched(rows, TABLE_ROWS))}


def _rows(model: FrozenModel) -> Iterator[Row]:
    for forest, form in enumerate(forests_of(model)):
        for output, texts in enumerate(texts_of(form)):
            text = NEW_TREE.join(texts).replace("\n", NEW_LINE)
            for n, part in enumerate(batched(text, ROW_CHARACTERS)):
                yield {"ensemble": f"{forest}/{output}", "n": n, "text": part}


def _table(rows: Sequence[Row]) -> ee.FeatureCollection:
    # An asset's rows need a geometry.
    return ee.FeatureCollection([ee.Feature(ee.Geometry.Point([0, 0]), row) for row in rows])


def _stored_texts(tables: Sequence[str], name: str) -> ee.List:
    rows = reduce(ee.FeatureCollection.merge, map(ee.FeatureCollection, tables))
    texts = rows.filter(ee.Filter.eq("ensemble", name)).sort("n").aggregate_array("text")
    return texts.join("").replace(NEW_LINE, "\n", "g").split(NEW_TREE)
