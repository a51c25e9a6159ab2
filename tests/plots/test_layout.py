import io
import re
import zipfile

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gee_forest.errors import InputError
from gee_forest.plots import formats
from gee_forest.plots.packed import survey
from gee_forest.plots.table import read_table

SPANNED = [["plot", "Position", None, "v"], [None, "lon", "lat", None]]
BODY = [["P1", 117.1, 30.1, 10.5], ["P2", 117.2, 30.2, 20.5]]


@pytest.mark.parametrize("wanted", [(), ["v"], ["lon", "lat"]])
@pytest.mark.parametrize(
    "header",
    [
        "plot,Position,,v\n,lon,lat,\n",
        "Survey,,,\nplot,Position,,v\n,lon,lat,m3/ha\n",
        "plot,lon,lat,v\n样地号,经度,纬度,蓄积量\n",
        "plot,lon,lat,v\n1,2,3,4\n",
        "plot,lon,lat,v\n,°,°,m3/ha\n(1),(2),(3),(4)\n",
    ],
)
def test_a_header_of_several_rows_on_each_page(text_file, header, wanted):
    pages = [header + "P1,117.1,30.1,10.5\n", header.removeprefix("Survey,,,\n")]
    table = read_table(text_file("".join(pages) + "P2,117.2,30.2,20.5\n"), wanted=wanted)
    assert table.columns == ["plot", "lon", "lat", "v"]
    assert table.numbers("v").tolist() == [10.5, 20.5]


@pytest.mark.parametrize("merge", [(), ("A1:A2", "B1:C1", "D1:D2")])
def test_merged_headers(workbook, merge):
    table = read_table(workbook(merge, data=SPANNED + BODY), wanted=["v"])
    assert (table.columns, len(table)) == (["plot", "lon", "lat", "v"], 2)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("plot,v,,h,\n,2015,2020,2015,2020", ["v 2015", "v 2020", "h 2015", "h 2020"]),
        (",pine,,oak,\nplot,v,n,v,n", ["pine v", "pine n", "oak v", "oak n"]),
        ("Volumes,,,,\nplot,10,12,14,16", ["10", "12", "14", "16"]),
    ],
)
def test_a_lower_name_that_is_unclear_gets_the_upper_one(text_file, header, names):
    table = read_table(text_file(header + "\nA,1.5,2,3,4\nB,5,6,7,8\n"), wanted=["plot"])
    assert table.columns == ["plot", *names] and table.numbers(names[0]).tolist() == [1.5, 5]


def test_a_record_two_rows_high_counts_once(workbook):
    path = workbook(("A2:A3", "B2:B3"), data=[["plot", "v"], ["A", 1], [], ["B", 2]])
    assert read_table(path).numbers("v").tolist() == [1, 2]


@pytest.mark.parametrize(
    "form",
    [
        "{0},Total,4\n{1},Total,8\n",
        "{0}North total,,4\n{1}South total,,8\nGrand Total,,12\n",
        "{0},一区小计,4\n{1},二区小计,8\n合計,,12\n",
        "{0}Mean,,2\n{1}Mean,,4\n",
        "{0}{1}Mean,all,3.0\n",
        "{0}{1}Yhteensä,,12\n",
        "{0}{1}Mean,,3\nStd. dev.,,1.29\nCV,,43\nN,,4\n",
        "{0}{1},,3.0\n",
        ",,12\n{0}{1}",
    ],
)
def test_summaries_are_no_plots(text_file, form):
    rows = form.format("1,a,1.5\n2,a,2.5\n", "3,b,3.5\n4,b,4.5\n")
    table = read_table(text_file("plot,block,v\n" + rows))
    assert table.numbers("v").tolist() == [1.5, 2.5, 3.5, 4.5]
    assert table.notes[0].startswith("Not read as data")


@given(
    st.lists(
        st.tuples(st.sampled_from(["good", "average", "total", "max"]), st.integers(0, 3)),
        min_size=1,
        max_size=12,
    )
)
@example([("good", 1), ("good", 1), ("average", 2), ("good", 0)])
@example([("good", 1), ("good", 1), ("total", 2)])
def test_classes_named_like_summaries_stay(tmp_path_factory, plots):
    path = tmp_path_factory.mktemp("classes") / "plots.csv"
    rows = (f"{n + 1},{site},{code}\n" for n, (site, code) in enumerate(plots))
    path.write_text("plot,site,code\n" + "".join(rows))
    assert read_table(path, wanted=["site"]).text("site").tolist() == [site for site, _ in plots]


@pytest.mark.parametrize(
    "text",
    [
        "type,lon,lat\npine,117°5′E,30°5′N\nfir,117°6′E,30°6′N\noak,117.2,30.1",
        "site,plot,day\nNorth,N1,2020-05-01\nSouth,2,2020-05-02\nSouth,3,2020-05-03",
        "plot,x,v,dead\nP1,5.1,80,1\nP2,5.6,90,0\nP3,5.2,70,1\nControl,5.9,60,2",
        "plot,species,tree,dbh,h\n1,PA,1,10,9\n1,PA,2,12,11\n1,SD,3,22,\n1,PA,4,30,20",
        "site,x,dead\ngood,5.1,1\npoor,5.6,1\naverage,5.9,2\ngood,5.2,0",
        "cut,x,v\npartial,5.1,80\ntotal,5.6,3\npartial,5.2,70\ntotal,5.9,0",
    ],
)
def test_a_coincidence_drops_no_plot(text_file, text):
    table = read_table(text_file(text))
    assert (len(table), table.notes) == (text.count("\n"), ())


@pytest.mark.parametrize("label", ["Block A total", "Subtotal"])
def test_named_plots_below_a_subtotal_stay(text_file, label):
    text = f"plot,x,v\nP1,5.1,1\nP2,5.6,2\nP3,5.2,4\n{label},,7\nRidge,5.3,9\nValley,5.4,8\n"
    assert read_table(text_file(text)).numbers("v").tolist() == [1, 2, 4, 9, 8]


def test_a_large_sum_is_known_beside_weighted_means(text_file):
    text = "plot,v,h,d\n1,80,9,11\n2,70,20,25\n3,90,14,16\nRazem,240,17.5,21.5\n"
    assert read_table(text_file(text)).numbers("v").tolist() == [80, 70, 90]


def test_totals_among_words_are_known_by_their_sums(text_file):
    text = "species,v\npine,1\noak,2\nTotal,3\npine,4\noak,5\nTotal,9\nTotal,12\n"
    assert read_table(text_file(text)).numbers("v").tolist() == [1, 2, 4, 5]


@pytest.mark.parametrize(
    "rows",
    ["total,5.6,3,a\nnone,5.9,7,b", "none,5.9,7,b\nTotale,5.6,3,", "total,5.6,3,\nnone,5.9,7,b"],
)
def test_a_lone_total_that_adds_nothing_up_is_never_dropped(text_file, rows):
    text = f"cut,x,v,remark\npartial,5.1,80,a\npartial,5.2,70,b\n{rows}"
    with pytest.raises(InputError, match=r"line [45]: '[tT]otale?' may be a summary or a class"):
        read_table(text_file(text))
    with_ids = "\n".join(f"{n or 'plot'},{line}" for n, line in enumerate(text.splitlines()))
    assert len(read_table(text_file(with_ids))) == 4


def test_a_grand_total_among_words_is_known_by_its_sum(text_file):
    text = "site;v\nRidge;900,5\nDale;600\nNorth total;1.500,5\nMoor;7\nTotal;1 507,5\n"
    assert read_table(text_file(text)).numbers("v").tolist() == [900.5, 600, 7]


def test_a_short_row_is_noted_as_its_values_may_have_slid(text_file):
    (note,) = read_table(text_file("plot,h,v\nA,1,2\nB,3\nC,4,5\n")).notes
    assert "fewer values" in note and "line 3." in note


def test_spaces_separate_a_text_file_without_gaps(text_file):
    text = '"plot"   v\n"A 1"    1.5 \n B  2.5\n'
    assert read_table(text_file(text, name="a.txt")).numbers("v").tolist() == [1.5, 2.5]
    with pytest.raises(InputError, match="line 3 has 2 values"):
        read_table(text_file("p h v\nA 1 2\nB   3\n", name="a.txt"))


def rewritten(path, change):
    old = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    with old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return path


def test_a_sheet_is_as_large_as_its_values_whatever_it_declares(workbook):
    def with_far_cell(cell, extent):
        def change(xml):
            xml = re.sub(rb'dimension ref="[\w:]+"', b'dimension ref="%s"' % extent, xml)
            row = b'<row r="1048576"><c r="XFD1048576"%s</row></sheetData>' % cell
            return xml.replace(b"</sheetData>", row)

        return read_table(rewritten(workbook(data=[["v"], [1]]), change))

    assert len(with_far_cell(b' s="0"/>', b"A1:XFD1048576")) == 1
    with pytest.raises(InputError, match="1,048,576 rows and 16,384 columns"):
        with_far_cell(b"><v>1</v></c>", b"A1:A2")


def test_a_workbook_that_unpacks_too_large_is_refused(workbook, monkeypatch):
    path = rewritten(workbook(data=[["v"], [1]]), lambda xml: xml + b" " * 100_000)
    monkeypatch.setattr(formats, "MAX_BYTES", 10 * path.stat().st_size)
    with pytest.raises(InputError, match="the limit is"):
        read_table(path)


def test_a_long_text_counts_once_for_each_of_its_cells(workbook, monkeypatch):
    def shared(cells):
        def change(xml):
            if b"<sheetData>" not in xml:
                return xml
            rows = b'<row><c t="s"><v>0</v></c></row>' * cells
            return re.sub(rb"(?<=<sheetData>).*(?=</sheetData>)", rows, xml)

        path = rewritten(workbook(data=[[1]]), change)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'a' * 9000}</t></si></sst>")
        return path

    monkeypatch.setattr(formats, "MAX_BYTES", 200_000)
    assert survey(shared(20)) == {}
    with pytest.raises(InputError, match="the limit is"):
        read_table(shared(30))


def ods(folder, rows):
    """`rows` are XML in a short form, and are padded with empty cells as LibreOffice pads them."""
    rows += "<row><cell columns-repeated='9'/></row><row rows-repeated='1048000'><cell/></row>"
    rows = rows.replace("</row>", "<cell columns-repeated='16000'/></row>")
    rows = re.sub(r">(\d+)<", r" office:value-type='float' office:value='\1'><", rows)
    rows = re.sub(r">(\w+)<", r" office:value-type='string'><text:p>\1</text:p><", rows)
    rows = re.sub(r"(</?)(row|cell)", r"\1table:table-\2", rows)
    rows = re.sub(r" (rows|columns)-", r" table:number-\1-", rows)
    names = " ".join(
        f"xmlns:{name}='urn:oasis:names:tc:opendocument:xmlns:{name}:1.0'"
        for name in ("office", "table", "text")
    )
    sheet = f"<table:table table:name='data'>{rows}</table:table>"
    with zipfile.ZipFile(folder / "plots.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:body {names}>{sheet}</office:body>")
    return folder / "plots.ods"


def test_an_ods_with_repeated_and_merged_cells(tmp_path):
    path = ods(
        tmp_path,
        "<row rows-repeated='2'><cell/></row>"
        "<row><cell columns-repeated='2'/><cell>tract</cell><cell>v</cell></row>"
        "<row><cell columns-repeated='2'/><cell rows-spanned='3'>T1</cell><cell>5</cell></row>"
        "<row rows-repeated='3'><cell columns-repeated='3'/><cell>7</cell></row>",
    )
    table = read_table(path)
    assert table.text("tract").tolist() == ["T1", "T1", "T1", ""]
    assert (table.numbers("v").tolist(), table.lines.tolist()) == ([5, 7, 7, 7], [4, 5, 6, 7])


@pytest.mark.parametrize(
    ("rows", "columns", "text", "message"),
    [
        (1_000_000, 1000, "1", "1,000,000 rows and 1,000 columns"),
        (100_000, 1, "a" * 9000, "900 MB"),
        ("x", 1, "1", "cannot be read as a workbook"),
    ],
    ids=["cells", "text", "damaged"],
)
def test_a_small_ods_cannot_fill_the_memory(tmp_path, rows, columns, text, message):
    row = f"<row rows-repeated='{rows}'><cell columns-repeated='{columns}'>{text}</cell></row>"
    with pytest.raises(InputError, match=message):
        read_table(ods(tmp_path, row))
