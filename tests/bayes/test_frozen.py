from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gee_forest as gf
from gee_forest.errors import InputError
from gee_forest.frozen.model import FrozenModel
from tests.bayes.conftest import TYPES, make_plots


def test_a_saved_model_reads_only_its_terms_and_takes_labels(fitted, tmp_path):
    X, _ = make_plots(seed=1)
    replace(gf.freeze(fitted), categories={"type": TYPES}).save(tmp_path / "model.gfm")
    model = gf.load_model(tmp_path / "model.gfm")
    assert model.features == ("height", "type", "red", "aspect")
    X.loc[0, "type"] = 99
    labels = X["type"].map({99: "larch"} | {code: label for label, code in TYPES.items()})
    assert np.array_equal(model.predict(X.assign(type=labels)), fitted.predict(X))


def test_the_spread_survives_saving(fitted, tmp_path):
    X, _ = make_plots(seed=1)
    FrozenModel(fitted.frozen_spread(), tuple(X)).save(tmp_path / "spread.gfm")
    found = gf.load_model(tmp_path / "spread.gfm").predict(X)
    assert np.array_equal(found, fitted.predict(X, return_std=True)[1])


STACK = make_plots(20_000)[0].to_numpy("float32").T


@given(start=st.integers(0, 19_999), size=st.integers(1, 12_000))
def test_a_pixel_is_the_same_in_any_tile(fitted, start, size):
    for form in (fitted.frozen_form(), fitted.frozen_spread()):
        tile = slice(start, start + size)
        assert np.array_equal(form.predict(STACK[:, tile]), form.predict(STACK)[tile])


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [
        ("place", lambda old: old + 1, "no coefficient"),
        ("place", lambda old: old[:, 1:], "cannot have the shape"),
        ("term", lambda old: old - 1, "must not be negative"),
        ("codes", lambda old: old[::-1], "must rise"),
        ("covariance", lambda old: old[:, 1:], "not a covariance"),
        ("covariance", lambda old: 2 * old - np.diag(old.diagonal()), "not a covariance"),
        ("noise", lambda old: -old, "above 0"),
        ("centre", lambda old: old * np.nan, "must be finite"),
    ],
)
def test_unsound_numbers_are_refused(fitted, part, damage, message):
    form = fitted.frozen_spread()
    with pytest.raises(InputError, match=message):
        replace(form, **{part: damage(getattr(form, part))})
