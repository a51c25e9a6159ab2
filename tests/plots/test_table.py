import csv
import io
import subprocess
import sys
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.plots import formats
from gee_forest.plots.table import read_table

HEADER = "plot,volume,species\n"
ROWS = "007,1234.5,pine\nNA,0,oak\nP3,88.25,fir\nP4,,fir\n"
CLEAN = HEADER + ROWS
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Inventory 2020, north block\n\nPlots,4\n" + CLEAN,
    "legend above": "volume,m3/ha\n" + CLEAN,
    "groups above": "Site,Stand,\n" + CLEAN,
    "header case": " PLOT ,Volume,SPECIES\n" + ROWS,
    "empty rows": CLEAN.replace("oak\n", "oak\n,,\n  \n\n") + ",,\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "trailing commas": HEADER + ROWS.replace("\n", ",\n"),
    "units": HEADER + ",m³/ha,\n" + ROWS,
    "dashes for units": HEADER + "-,-,-\n" + ROWS,
    "repeated header": CLEAN.replace("oak\n", "oak\n" + HEADER),
    "total": CLEAN + "Total,1322.75,\n",
    "chinese total": CLEAN + "合计,1322.75,\n",
    "unlabelled total": CLEAN + ",1322.75,\n",
    "subtotal": CLEAN.replace("oak\n", "oak\nSubtotal,1234.5,\n"),
    "statistics": CLEAN + "Mean,440.9,\nSD,689,\n",
    "notes": CLEAN + "\nNote: dead, fallen, cut, or lost\nMeasured by the second crew\n",
}


@pytest.mark.parametrize("wanted", [(), ["volume"]])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(text_file, form, wanted):
    table = read_table(text_file(FORMS[form]), wanted=wanted)
    assert [name.lower() for name in table.columns] == ["plot", "volume", "species"]
    assert table.text("plot").tolist() == ["007", "NA", "P3", "P4"]
    np.testing.assert_array_equal(table.numbers("volume"), [1234.5, 0, 88.25, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        "plot,volume\nP1,5\nP2,6\nP3,\n",
        "plot,volume\nP1,n/a\nP2,6\nP3,7\n",
        "plot,volume\nP1,lost\nP2,6\nP3,7\n",
        "site,volume\ngood,5\npoor,6\naverage,9\n",
        "area,volume\nSomme,5\nSomme,6\nOise,11\n",
        "plot,volume,remark\nP1,5,\nP2,6,\nP3,,could not be reached\n",
        "plot,volume\nUpper Bear Creek 1,5\nUpper Bear Creek 2,6\nUpper Bear Creek 3,\n",
    ],
)
def test_a_plot_is_not_taken_for_a_note_or_a_summary(text_file, text):
    assert len(read_table(text_file(text), wanted=["volume"])) == 3


def test_a_mean_among_classes_is_known_by_its_value_and_noted(text_file):
    table = read_table(text_file("site,volume\ngood,5\npoor,6\ngood,9\nAverage,6.67\n"))
    assert table.numbers("volume").tolist() == [5, 6, 9]
    assert "line 5 (Average 6.67)" in table.notes[0]


@pytest.mark.parametrize(
    ("encoding", "name", "value"),
    [
        *((code, "蓄积量", "落叶松") for code in ("gbk", "utf-8", "utf-16", "utf-16-le")),
        *((code, "Vorrat m³", "Hêtre-Föhre") for code in ("cp1252", "utf-8", "utf-8-sig")),
    ],
)
def test_usual_encodings(text_file, encoding, name, value):
    table = read_table(text_file(f"{name},kind\n12.5,{value}\n3,oak\n", encoding))
    assert table.columns[0] == name
    assert table.text("kind")[0] == value


def test_a_named_encoding(text_file):
    path = text_file("порода,v\nсосна,1\n", "cp1251")
    assert read_table(path, encoding="cp1251").text("порода")[0] == "сосна"
    for wrong in ("utf-8", "no-such-code"):
        with pytest.raises(InputError, match="Name its encoding"):
            read_table(path, encoding=wrong)


@pytest.mark.parametrize(
    ("word", "encoding", "shown"),
    [
        ("Świerk", "cp1250", "1252, which gives Œwierk"),
        ("сосна", "cp1251", "1251, which gives сосна"),
        ("Föhre", "cp1252", "1252, which gives Föhre"),
    ],
)
def test_a_guessed_code_page_shows_its_words(text_file, caplog, word, encoding, shown):
    read_table(text_file(CLEAN))
    read_table(text_file(CLEAN.replace("oak", word)))
    path = text_file(CLEAN.replace("oak", word), encoding)
    assert read_table(path, encoding=encoding).text("species")[1] == word
    assert not caplog.text
    read_table(path)
    assert f"Windows-{shown}." in caplog.text and 'encoding = "cp1250"' in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no data"),
        (HEADER + "P1,12,5,pine\nP2,7,oak\n", "line 2 has 4 values"),
        (HEADER + "P1,12,5,\nP2,7,\n", "line 2 has 4 values"),
        (HEADER + 'P1,12,"pine\nP2,7,oak\n', "line 2 .* stray quote"),
        (HEADER + 'P1,1,oak\nP2,2,"\nP3,3,"\n', "line 3 .* stray quote"),
        ("plot,volume,volume\nP1,1,2\n", "2 columns named 'volume'"),
        ("plot,volumen\nP1,1\n", "Did you mean 'volumen'"),
        ('Title\n\nplot,volume\n"P\n1",1\n\nP2,12a\n', "line 7: '12a' in column 'volume'"),
    ],
)
def test_faults_are_named(text_file, text, message):
    with pytest.raises(InputError, match=message):
        read_table(text_file(text), wanted=["volume"]).numbers("volume")


@pytest.mark.parametrize("rows", [199, 200, 399, 650])
def test_a_long_file_with_short_rows_stays_aligned(text_file, rows):
    lines = (f"P{n},{n}" + (f",{n}.5" if n % 450 < 2 else "") for n in range(rows))
    table = read_table(text_file("plot,v,h\n" + "\n".join(lines)))
    assert table.numbers("v").tolist() == list(range(rows))
    expected = [n + 0.5 if n % 450 < 2 else np.nan for n in range(rows)]
    np.testing.assert_array_equal(table.numbers("h"), expected)


def test_names_that_differ_in_case_alone_stay_apart(text_file):
    table = read_table(text_file("d,D\n1,2\n"))
    assert (table.numbers("d")[0], table.numbers("D")[0]) == (1, 2)


def test_the_frame_keeps_what_was_written(text_file):
    path = text_file("id;v;note;\n007;1.234,50;a, b;x\n010;NA;1,5 m;\n011;-2,5;;\n")
    assert read_table(path).to_frame().to_dict("list") == {
        "id": ["007", "010", "011"],
        "v": ["1234.50", "NA", "-2.5"],
        "note": ["a, b", "1,5 m", ""],
        "column 4": ["x", "", ""],
    }


def test_a_workbook_with_a_legend_a_title_and_mixed_cells(workbook):
    rows = [["Survey"], [], [None, "plot", "volume", "day"]]
    rows += [[None, 1, 1.234, datetime(2020, 5, 3)], [None, "007", "12,5", "soon"]]
    table = read_table(workbook(key=[["volume", "Stock"]], data=rows), wanted=["volume"])
    assert table.text("plot").tolist() == ["1", "007"]
    assert table.numbers("volume").tolist() == [1.234, 12.5]
    assert table.text("day")[0] == "2020-05-03"
    with pytest.raises(InputError, match="sheet 'data', row 4"):
        table.numbers("day")


def test_several_sheets_need_a_name(workbook):
    path = workbook(north=[["volume"], [1]], south=[["volume"], [2]], empty=[])
    with pytest.raises(InputError, match=r"north, south\. .*sheet ="):
        read_table(path, wanted=["volume"])
    assert read_table(path, sheet="South").numbers("volume").tolist() == [2]
    with pytest.raises(InputError, match="Did you mean 'south'"):
        read_table(path, sheet="souht")


def test_a_merged_cell_applies_to_all_its_rows(workbook):
    path = workbook(merge=["A2:A3"], data=[["tract", "v"], ["T1", 1], [None, 2], ["T2", 3]])
    assert read_table(path).text("tract").tolist() == ["T1", "T1", "T2"]


@pytest.mark.parametrize("name", ["plots.xlsx", "plots.xls", "plots.gpkg", "plots.shp", "a.pdf"])
def test_a_file_that_is_not_what_it_claims(text_file, name):
    with pytest.raises(InputError, match=name):
        read_table(text_file("nonsense", name=name))


@pytest.mark.parametrize(
    ("cell", "message"),
    [("XFD5000", "5,000 rows and 16,384 columns"), ("Z1048576", "empty down to row 1,048,576")],
)
def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(tmp_path, cell, message):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[cell] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "far.xlsx")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(text_file, monkeypatch, limit):
    monkeypatch.setattr(formats, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_table(text_file(CLEAN))


def test_a_text_file_loads_no_gis_library(text_file):
    code = (
        "import sys; from gee_forest.plots.plots import read_plots;"
        "read_plots(sys.argv[1], target='volume', need_location=False);"
        "assert not {'geopandas', 'pyogrio', 'pyproj'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, text_file(CLEAN)], check=True)


@given(
    notes=st.lists(st.text('ab ,;\t"\né松'), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
)
def test_no_row_is_lost_whatever_its_text(tmp_path_factory, notes, separator):
    text = io.StringIO()
    rows = [("id", "v", "note"), *((f"P{i}", i, note) for i, note in enumerate(notes))]
    csv.writer(text, delimiter=separator).writerows(rows)
    path = tmp_path_factory.mktemp("table") / "plots.csv"
    path.write_bytes(text.getvalue().encode())
    table = read_table(path)
    assert table.numbers("v").tolist() == list(range(len(notes)))
    assert table.text("note").tolist() == [note.strip() for note in notes]


@given(text=st.text('v1.,;-"\n \tTotal', max_size=40))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "plots.csv"
    path.write_text(text)
    try:
        table = read_table(path, wanted=["v"])
        assert len(table.to_frame()) == len(table)
    except InputError as error:
        assert "plots.csv" in str(error)


@pytest.mark.parametrize(
    ("name", "column", "rows", "first"),
    [
        ("china_trees_gbk_headers.csv", "树种名", 800, "枫桦"),
        ("china_larch_trees_gbk.csv", "age group", 4538, "幼龄林"),
        ("china_multi_sheet.xlsx", "V(m3)", 462, "0.0019212244171195423"),
        ("alaska_trees.xlsx", "Plot no", 1043, "1"),
        ("alaska_plots.geojson", "plot_id", 46, "1"),
        ("nepal/Plot.shp", "plotids", 47, "1001-1-2"),
    ],
)
def test_published_files(data, name, column, rows, first):
    table = read_table(data / "field_files" / name, wanted=[column])
    assert (len(table), table.text(column)[0]) == (rows, first)


def test_another_table_above_the_header_is_mentioned(text_file):
    table = read_table(text_file("a,b\n1,2\n\nplot,volume\n3,4\n"), wanted=["volume"])
    assert table.numbers("volume").tolist() == [4]
    assert "line 2 (1 2)" in table.notes[0]
