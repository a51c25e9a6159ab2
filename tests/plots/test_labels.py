import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.plots import status
from gee_forest.plots.labels import class_key
from gee_forest.plots.plots import read_plots


@pytest.fixture
def read(text_file):
    def read(cells, **keys):
        text = "kind,b\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells))
        return read_plots(text_file(text), target="kind", need_location=False, **keys)

    return read


def test_text_in_any_script_means_classes(read):
    plots = read(["阔叶林", "Ель", "Rot-Buche", "", "阔叶林"])
    assert plots.has_classes and not plots.notes
    assert plots.target.dropna().tolist() == ["阔叶林", "Ель", "Rot-Buche", "阔叶林"]
    assert plots.status[3] == status.NO_TARGET


def test_spellings_of_one_class_are_joined_and_named(read):
    plots = read(["mixed forest", "Mixed  Forest", "Mixed Forest ", "Mixed Forest", "MixedForest"])
    assert set(plots.target) == {"Mixed Forest"}
    assert "'mixed forest'" in plots.notes[0] and "'MixedForest'" in plots.notes[0]


def test_a_word_for_missing_is_named_as_it_may_be_a_class(read):
    plots = read(["oak", "NA", "pine", "NA"])
    assert (plots.status == status.NO_TARGET).sum() == 2
    assert "2 plots marked 'NA'" in plots.notes[0]


def test_codes_are_classes_when_declared(read):
    plots = read([3, "3.0", "07", 0, -9999], task="classification")
    assert plots.target.fillna("").tolist() == ["3", "3", "7", "0", ""]


def test_few_whole_numbers_must_be_declared(read):
    with pytest.raises(InputError, match=r'only 3, 7, 12.*task = "classification"'):
        read([3, 7, 12] * 5)
    assert not read([3, 7, 12] * 5, task="regression").has_classes
    assert not read(range(15)).has_classes


def test_whole_numbers_that_repeat_less_get_a_note(read):
    codes = [*range(101, 108)] * 3
    assert "taken as amounts" in read(codes).notes[0]
    assert read(codes, task="regression").notes == read(range(15)).notes == ()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([10.5, "1O.2", 11.5, "lost", 14.5], "line 3: '1O.2'.* not a number"),
        (["10 m", "12 m", "10 m"], "not a number"),
        ([1, 2, "mixed"] * 4, "line 4: 'mixed'.*classification"),
        ([f"plot {number}" for number in range(101)], "101 different labels"),
    ],
)
def test_other_columns_do_not_become_classes(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@given(st.text("abcÄßЕ林 -", min_size=1), st.sampled_from([str.upper, str.title, " ".join]))
def test_case_and_spaces_never_part_a_class(label, respell):
    assert class_key(respell(label)) == class_key(label) != class_key(label + "x")


def test_words_for_nothing_can_be_classes(read, text_file):
    cells = ["None", "无", "NA", "heavy"]
    assert read(cells).target.fillna("").tolist() == ["None", "无", "", "heavy"]
    assert read(cells, keep_labels=["na"]).target.tolist() == cells
    assert read([3, "none", 7], task="classification").target.isna().sum() == 1
    path, keys = text_file("v,f\n1.5,none\n2,NA\n3,dense\n"), {"need_location": False}
    plots = read_plots(path, target="v", predictors=["f"], keep_labels=["NA"], **keys)
    assert plots.predictors["f"].tolist() == ["none", "NA", "dense"]
