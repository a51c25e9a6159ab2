"""`predict` with a stored model, whose recipe has every kind of node that it can compute."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gee_forest as gf
from gee_forest.files import fingerprint
from gee_forest.mapping.recipe_schema import NODES
from tests.frozen.fuzzing import ANYTHING, change_json, pick
from tests.frozen.test_stored import STORED
from tests.makers import make_grid, read_raster, write_raster


def write_inputs(folder):
    rows, cols = np.indices((60, 60))
    wave = np.sin(rows * 0.7 + cols**2 * 0.13), np.cos(rows**2 * 0.11 - cols * 0.5)
    bands = np.uint16(3000 + 1500 * np.array(wave)[:, :30, :30])
    return [
        write_raster(folder / "bands.tif", bands, names=["nir", "red"]),
        write_raster(folder / "dem.tif", np.float32(500 + 9 * wave[0][30:, 30:])),
        write_raster(folder / "chm.tif", np.float32(20 + 9 * wave[1]), make_grid((60, 60), 5)),
    ]


@pytest.fixture
def model():
    return gf.load_model(STORED / "study.gfm")


def test_a_stored_recipe_gives_its_study_s_map(model, tmp_path):
    assert {node["node"] for node in model.recipe["nodes"].values()} >= set(NODES)
    gf.predict(model, write_inputs(tmp_path), tmp_path / "out.tif")
    expected = json.loads((STORED / "answers.json").read_text())["study"]
    assert_allclose(read_raster(tmp_path / "out.tif").diagonal()[3:27:4], expected, 1e-5)


def with_node(recipe, key, node):
    """The recipe with one node replaced, and all that read it under their new keys."""
    recipe, changes = deepcopy(recipe), {key: fingerprint(node)}
    recipe["nodes"][changes[key]] = node
    for old, other in list(recipe["nodes"].items())[:-1]:
        text = json.dumps(other)
        for before, after in changes.items():
            text = text.replace(before, after)
        if (renewed := json.loads(text)) != other:
            changes[old] = fingerprint(renewed)
            recipe["nodes"][changes[old]] = renewed
    for feature in recipe["features"]:
        feature["expression"] = changes.get(feature["expression"], feature["expression"])
    return recipe


def changed(model, rng):
    if rng.random() < 0.3:
        whole = deepcopy({"recipe": model.recipe | {"nodes": {}}, "training": model.training})
        change_json(whole[pick(rng, list(whole))], rng)
        return replace(
            model, **whole | {"recipe": whole["recipe"] | {"nodes": model.recipe["nodes"]}}
        )
    nodes, kind = model.recipe["nodes"], pick(rng, list(NODES))
    key = pick(rng, [key for key, node in nodes.items() if node["node"] == kind])
    field = pick(rng, list(nodes[key]))
    some = [pick(rng, list(nodes)) for _ in range(3)]
    alike = [node[field] for node in nodes.values() if field in node]
    options = pick(rng, [ANYTHING, alike, [*some, some[:1], some[:2], some, 7, 101]])
    return replace(
        model, recipe=with_node(model.recipe, key, nodes[key] | {field: pick(rng, options)})
    )


def fuzz(model, folder, rounds):
    rng, inputs, refused = np.random.default_rng(0), write_inputs(folder), 0
    for _ in range(rounds):
        try:
            gf.predict(changed(model, rng), inputs, folder / "out.tif")
        except gf.InputError:
            refused += 1
    return refused, rounds - refused


def test_a_changed_recipe_is_refused_or_maps(model, tmp_path):
    assert min(fuzz(model, tmp_path, 40)) > 3


def test_a_recipe_reads_only_the_rasters_that_the_user_gave(model, tmp_path):
    *given, chm = write_inputs(tmp_path)
    key = next(key for key, node in model.recipe["nodes"].items() if node["node"] == "FineWindow")
    node = {"node": "RasterBand", "path": str(chm), "band": 1, "resampling": "auto", "nodata": None}
    with pytest.raises(gf.InputError, match="The model needs chm"):
        gf.predict(
            replace(model, recipe=with_node(model.recipe, key, node)), given, tmp_path / "o.tif"
        )


@pytest.mark.parametrize(("size", "message"), [(1e-9, "damaged"), (0.01, "Check their CRS")])
def test_a_recipe_cannot_ask_for_an_endless_map(model, tmp_path, size, message):
    model = replace(model, recipe=model.recipe | {"pixel_size_m": size})
    with pytest.raises(gf.InputError, match=message):
        gf.predict(model, write_inputs(tmp_path), tmp_path / "out.tif")
