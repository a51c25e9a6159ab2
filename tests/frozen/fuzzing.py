"""Model files changed part by part, so that they pass the zip's checksums and reach the forms.

For a long run, with every index that numba can check:

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.frozen.fuzzing 20000
"""

import json
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from gee_forest.errors import InputError
from gee_forest.frozen.archive import KINDS
from gee_forest.frozen.model import load_model
from tests.frozen.every_form import every_form

NUMBERS = [0, 1, 2, 3, 5, -1, -2, 255, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
FRACTIONS = [0.5, -0.0, 1e-320, 1e-30, 3e38, 1e300, -1e300, np.inf, np.nan]
ANYTHING = [*NUMBERS, *FRACTIONS, 10**400, None, True, "", "poly", "manhattan", [], {}, [0]]


def places(tree):
    """Each container in some JSON with each of its keys, at any depth."""
    if isinstance(tree, dict | list):
        for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places(tree[key])


def pick(rng, options):
    return options[rng.integers(len(options))]


def change_json(tree, rng):
    """Replace, drop or repeat one part."""
    spots = list(places(tree))
    (owner, key), way = pick(rng, spots), rng.random()
    if way < 0.1:
        del owner[key]
    elif way < 0.2 and isinstance(owner, list):
        owner.append(deepcopy(owner[key]))
    elif way < 0.5:
        other, its = pick(rng, [spot for spot in spots if spot[1] == key])
        owner[key] = pick(rng, list(KINDS)) if key == "kind" else deepcopy(other[its])
    else:
        owner[key] = deepcopy(pick(rng, ANYTHING))


def _change_array(array, rng):
    way = rng.random()
    if way < 0.5 and array.size:
        array, where = array.copy(), rng.integers(array.size) if way < 0.4 else slice(None)
        options = NUMBERS + FRACTIONS * (array.dtype.kind == "f")
        array.ravel()[where] = np.array(pick(rng, options)).astype(array.dtype)
        return array
    if way < 0.6:
        return array.astype(pick(rng, ["<i4", "<i8", "<f4", "<f8"]))
    if way < 0.7:
        return pick(rng, [array.T, array.ravel(), array[None], array[::-1]]).copy()
    return array.take(range(rng.integers(5)), rng.integers(array.ndim), mode="wrap")


def _resize(forms, rng):
    """Change one length in all of a form's arrays, as the checks of their shapes then pass."""
    arrays = pick(rng, [form["arrays"] for form in forms if form["arrays"]])
    old, new = pick(rng, pick(rng, list(arrays.values())).shape), pick(rng, [0, 1, 2, 17, 33, 300])
    for name in arrays:
        for axis in np.flatnonzero(np.equal(arrays[name].shape, old) & (old > 0)):
            arrays[name] = arrays[name].take(range(new), axis, mode="wrap")


def _forms(form, place):
    if isinstance(form, list):
        for at, one in enumerate(form):
            yield from _forms(one, f"{place}/{at}")
    elif isinstance(form, dict):
        yield place, form
        for name, inner in form["forms"].items() if isinstance(form.get("forms"), dict) else ():
            yield from _forms(inner, f"{place}/{name}")


def _all_forms(manifest):
    return dict(pair for top in ("form", "uncertainty") for pair in _forms(manifest.get(top), top))


def _opened(path):
    """The manifest, with the arrays in their places."""
    with ZipFile(path) as file:
        manifest = json.loads(file.read("model.json"))
        for place, form in _all_forms(manifest).items():
            for name, about in form["arrays"].items():
                values = np.frombuffer(file.read(f"{place}/{name}.bin"), about["dtype"])
                form["arrays"][name] = values.reshape(about["shape"])
    return manifest


def _write(manifest, path):
    with ZipFile(path, "w") as file:
        for place, form in _all_forms(manifest).items():
            for name, array in form["arrays"].items() if type(form.get("arrays")) is dict else ():
                if isinstance(array, np.ndarray):
                    file.writestr(f"{place}/{name}.bin", array.tobytes())
        text = json.dumps(manifest, default=lambda a: {"dtype": a.dtype.str, "shape": a.shape})
        file.writestr("model.json", text)


def _changed(manifest, rng):
    manifest, way = deepcopy(manifest), rng.random()
    forms = list(_all_forms(manifest).values())
    for _ in range(pick(rng, [1, 1, 2, 3])):
        if way < 0.4:
            change_json(manifest, rng)
        elif way < 0.6:
            _resize(forms, rng)
        else:
            arrays = pick(rng, [form["arrays"] for form in forms if form["arrays"]])
            name = pick(rng, list(arrays))
            arrays[name] = _change_array(arrays[name], rng) if arrays[name].size else arrays[name]
    return manifest


def fuzz(path, rounds, pixels):
    """How many changed files were refused, and how many predicted. Anything else is raised."""
    rng, originals, refused = np.random.default_rng(0), [], 0
    for model in every_form().values():
        model.save(path)
        originals.append(_opened(path))
    for _ in range(rounds):
        with np.errstate(all="ignore"):
            _write(_changed(pick(rng, originals), rng), path)
        try:
            model = load_model(path)
        except InputError:
            refused += 1
            continue
        stack = rng.normal(size=(len(model.features), pick(rng, pixels))).round(1)
        stack[:, ::5] = rng.choice([0, 1, 3e38, -3e38, 1e-44, np.nan], stack[:, ::5].shape)
        layers = model.predict_layers(stack)
        assert layers.shape == (1 + len(model.bands), stack.shape[1])
        assert not np.isinf(model.predict_pixels(stack)).any()
        model.labels(layers[0])
    return refused, rounds - refused


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        counts = fuzz(Path(folder, "model.gfm"), int(sys.argv[1]), [1, 16, 37, 300, 4500])
    sys.stdout.write("{} files were refused and {} predicted.\n".format(*counts))
