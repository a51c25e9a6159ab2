import json
import pickle
import subprocess
import sys
from dataclasses import replace
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gee_forest.errors import InputError
from gee_forest.frozen import archive
from gee_forest.frozen.model import load_model
from tests.frozen.reference import random_model, random_stack

MANIFEST = {
    "format": "gee-forest model",
    "version": 1,
    "features": ["ndvi"],
    "target": "volume",
    "unit": "m3/ha",
    "minimum": 0.0,
    "maximum": None,
    "array_width": None,
    "array_columns": [],
    "recipe": {},
    "training": {},
    "categories": {},
    "classes": {},
    "label_type": "text",
    "uncertainty": None,
    "form": {
        "kind": "trees",
        "values": {"offset": 10.0, "divisor": 2.0, "table": None, "single": False},
        "forms": {},
        "arrays": {
            "feature": {"dtype": "<i4", "shape": [3]},
            "value": {"dtype": "<f8", "shape": [3]},
        },
    },
}


def write_by_hand(path, feature=(0, -1, -1), value=(0.5, 2, 4), method=ZIP_DEFLATED, **changes):
    with ZipFile(path, "w", method) as file:
        file.writestr("model.json", json.dumps(MANIFEST | changes))
        file.writestr("form/feature.bin", np.array(feature, "<i4").tobytes())
        file.writestr("form/value.bin", np.array(value, "<f8").tobytes())
    return path


def form_with(**changes):
    return {"form": MANIFEST["form"] | changes}


def values_with(**changes):
    return form_with(values=MANIFEST["form"]["values"] | changes)


def value_as(dtype, shape):
    arrays = MANIFEST["form"]["arrays"] | {"value": {"dtype": dtype, "shape": shape}}
    return form_with(arrays=arrays)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gfm"


def test_the_documented_layout_loads(path):
    assert_array_equal(load_model(write_by_hand(path)).predict({"ndvi": [0.5, 0.6]}), [6, 7])


def test_round_trip_keeps_every_field_and_every_byte(path, tmp_path):
    model = replace(
        random_model(),
        target="蓄积量",
        unit="m³/ha",
        minimum=-0.1,
        recipe={"b": [1, 0.1 + 0.2, None], "a": {"big": 2**70}},
        training={"plots": 3},
        array_width=5,
        array_columns=(0, 2, 4),
    )
    model.save(path)
    loaded = load_model(str(path))
    assert replace(loaded, form=model.form) == model
    stack = random_stack(99)
    assert_array_equal(loaded.predict_pixels(stack), model.predict_pixels(stack))
    loaded.save(tmp_path / "again.gfm")
    assert (tmp_path / "again.gfm").read_bytes() == path.read_bytes()
    with ZipFile(path) as file:
        assert {member.date_time[0] for member in file.infolist()} == {1980}


@pytest.mark.parametrize(
    "change", [{"recipe": {"x": np.nan}}, {"training": {"x": {1}}}, {"unit": 3}]
)
def test_a_failed_save_leaves_the_earlier_file(path, change):
    earlier = write_by_hand(path).read_bytes()
    with pytest.raises(InputError, match="cannot be saved"):
        replace(random_model(), **change).save(path)
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2, "novelty": 1}, "newer gee-forest"),
        ({"version": "1"}, "version"),
        ({"format": "other"}, "not written by gee-forest"),
        ({"features": "ndvi"}, "features"),
        ({"minimum": float("nan")}, "minimum"),
        ({"array_width": 1, "array_columns": [4]}, "positions"),
        ({"feature": [1, -1, -1]}, "reads 2 features"),
        ({"feature": [-2, -1, -1]}, "feature number"),
        ({"feature": [0, 0, -1]}, "lacks some of its leaves"),
        ({"value": [np.nan, 2, 4]}, "threshold"),
        ({"value": [0.1, 2, 4]}, "threshold"),
        ({"value": [0.5, np.inf, 4]}, "finite"),
        ({"value": [0.5, 2]}, "damaged"),
        ({"value": np.zeros(10**6)}, "too large"),
        ({"method": ZIP_BZIP2}, "unsupported method"),
        (form_with(kind="novelty"), "Upgrade"),
        (form_with(values={"offset": 1.0}), "parts"),
        (values_with(divisor=0.0), "divisor"),
        (values_with(offset="1"), "offset has the wrong type"),
        ({"categories": {"ndvi": {"oak": 2**30}}}, "codes"),
        (value_as("|O", [3]), "dtype"),
        (value_as("<i8", [3]), "float64"),
        (value_as("<f8", [3, 1]), "flat"),
        (value_as("<f8", [10**30]), "damaged"),
    ],
)
def test_an_unsound_file_is_named(path, changes, message):
    with pytest.raises(InputError, match=rf"model\.gfm.*{message}"):
        load_model(write_by_hand(path, **changes))


def test_foreign_files(path):
    for absent in (path, path.parent):
        with pytest.raises(InputError, match="no model file"):
            load_model(absent)
    path.write_bytes(pickle.dumps(MANIFEST))
    with pytest.raises(InputError, match="not a gee-forest model"):
        load_model(path)
    for name, text in [("a.txt", "{}"), ("model.json", "[]"), ("model.json", "[" * 10**5)]:
        with ZipFile(path, "w") as file:
            file.writestr(name, text)
        with pytest.raises(InputError):
            load_model(path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_MANIFEST_BYTES"])
def test_size_limits(path, monkeypatch, limit):
    monkeypatch.setattr(archive, limit, 100)
    with pytest.raises(InputError, match="too large"):
        load_model(write_by_hand(path))


def test_every_truncation_is_refused(path):
    whole = write_by_hand(path).read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError):
            load_model(path)


@pytest.mark.parametrize("flip", [0x01, 0xFF])
def test_any_changed_byte_is_refused_or_harmless(path, flip):
    model = load_model(write_by_hand(path))
    compressed = path.read_bytes()
    model.save(path)
    for whole in (compressed, path.read_bytes()):
        for place, byte in enumerate(whole):
            path.write_bytes(whole[:place] + bytes([byte ^ flip]) + whole[place + 1 :])
            try:
                loaded = load_model(path)
            except InputError:
                continue
            assert_array_equal(loaded.predict({"ndvi": [0.5, 0.6]}), [6, 7])


def test_loading_and_predicting_need_no_training_library(path):
    script = (
        "import sys; from gee_forest.frozen.model import load_model;"
        "assert load_model(sys.argv[1]).predict({'ndvi': [1] * 20000})[0] == 7;"
        "assert not {'sklearn', 'xgboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, write_by_hand(path)], check=True)
