import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gee_forest.errors import InputError
from tests.frozen.reference import model_of, random_model, random_stack

# -1 where band0 is at most 0, else 7. It names band1 but never splits on it.
STUMP = model_of([(0, 0.0, -1.0, 7.0)], 2)


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_columns_are_matched_by_name(container):
    table = container({"note": ["a", "b"], "band1": [5, -5], "band0": [-1, 1]})
    predictions = STUMP.predict(table)
    assert predictions.dtype == np.float64
    assert_array_equal(predictions, [-1, 7])


@pytest.mark.parametrize(
    "column",
    [
        [0, np.nan],
        [0, np.inf],
        [0, -np.inf],
        [0, 1e300],
        [0, None],
        pd.Series([0, None], dtype="Int64"),
        pd.Series([0, pd.NA], dtype=object),
        np.ma.masked_equal([0, -9999], -9999),
    ],
)
def test_a_row_that_lacks_any_feature_is_nan(column):
    model = replace(STUMP, minimum=0.0)
    assert_array_equal(model.predict({"band0": [1, 1], "band1": column}), [7, np.nan])


def test_minimum_clips():
    assert_array_equal(replace(STUMP, minimum=0.0).predict_pixels([[-1, 1], [0, 0]]), [0, 7])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"band0": [1]}, "lacks.*band1"),
        (pd.DataFrame([[1, 2, 3]], columns=["band0", "band1", "band1"]), "more than one.*band1"),
        ({"band0": [1], "band1": ["oak"]}, "band1.*numbers"),
        (pd.DataFrame({"band0": [1], "band1": pd.to_datetime(["2020"])}), "band1.*numbers"),
        ({"band0": [1], "band1": [1, 2]}, "band1.*each row"),
        ({"band0": 1, "band1": 1}, "band0.*each row"),
        (np.zeros((3, 2)), "by name"),
    ],
)
def test_a_bad_table_is_named(table, message):
    with pytest.raises(InputError, match=message):
        STUMP.predict(table)


def test_a_bare_array_has_its_original_width():
    model = replace(STUMP, array_width=3, array_columns=(2, 0))
    rows = np.array([[0, np.nan, 1], [1, np.nan, -1]])
    for table in (rows, rows.tolist(), pd.DataFrame(rows)):
        assert_array_equal(model.predict(table), [7, -1])
    for table in (rows[:, :2], rows[0], [[1, 2, 3], [1]]):
        with pytest.raises(InputError):
            model.predict(table)


def test_a_stack_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match=r"\(2, pixels\)"):
        STUMP.predict_pixels(random_stack(2, width=5))


def test_no_rows_and_no_usable_rows():
    assert STUMP.predict({"band0": [], "band1": []}).shape == (0,)
    assert np.isnan(STUMP.predict_pixels(np.full((2, 300), np.nan, np.float32))).all()


def test_a_large_table_equals_its_pixels():
    model, stack = random_model(), random_stack(30_001)
    table = dict(zip(model.features, stack, strict=True))
    assert_array_equal(model.predict(table), model.predict_pixels(stack))


@pytest.mark.parametrize(
    "change", [{"features": ()}, {"features": ("a", "a")}, {"minimum": np.nan}, {"array_width": 1}]
)
def test_unsound_fields_are_refused(change):
    with pytest.raises(InputError):
        replace(STUMP, **change)


def test_a_model_in_use_can_be_sent_to_another_process():
    model, stack = random_model(), random_stack(50)
    expected = model.predict_pixels(stack)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_pixels(stack), expected)
