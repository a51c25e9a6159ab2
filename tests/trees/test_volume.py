import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.trees.rules import Formula

CONE = {"formula": "0.00004 * D^2 * H", "unit": "m3"}
TREES = "A,pine,20,15\nA,oak,30,20\nA,pine,10,10\nA,pine,4.9,\nB,oak,5,4\nC,,,\nD,oak,3,2\n"
DATED = "plot,species,dbh,h,year\n"


def test_a_worked_example(add_up, caplog):
    formulas = {"Pine": "0.00004 * D^2 * H", "oak": "0.0005 * dbh^2"}
    result = add_up(TREES, formula=formulas, unit="m³", min_diameter_cm=5)
    # Plot A has 0.24 + 0.45 + 0.04 m3 and 350 pi cm2 on a 25th of a hectare.
    assert result.to_dict("list") == {
        "plot": ["A", "B", "C", "D"],
        "volume_m3_ha": pytest.approx([18.25, 0.3125, 0, 0]),
        "basal_area_m2_ha": pytest.approx([2.748894, 0.049087, 0, 0], abs=1e-6),
        "stems_ha": [75, 25, 0, 0],
        "mean_height_m": [15, 4, 0, 0],
        "dominant_species": ["oak", "oak", "", ""],
    }
    assert "count as zero: C, D." in caplog.text


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["1", "NA", "样地"]),
            st.sampled_from(["落叶松", "сосна", "Épicéa"]),
            st.integers(30, 600),
            st.sampled_from([100, 500]),
        ),
        min_size=1,
        max_size=25,
    ),
    st.integers(0, 30),
)
def test_totals_equal_a_plain_loop(tmp_path_factory, trees, minimum):
    factors = {"落叶松": 0.3, "сосна": 0.4, "Épicéa": 0.5}
    path = tmp_path_factory.mktemp("trees") / "trees.csv"
    pd.DataFrame(trees, columns=["p", "s", "d", "a"]).to_csv(path, index=False)
    expected = {plot: np.zeros(3) for plot, *_ in trees}
    for plot, species, mm, area in trees:
        if mm >= 10 * minimum:
            tree = [factors[species] * (mm / 10) ** 2 / 1000, math.pi * (mm / 2000) ** 2, 1]
            expected[plot] += np.array(tree) * 10_000 / area
    keys = {"plot": "p", "species": "s", "diameter": "d", "diameter_unit": "mm", "area_m2": "a"}
    formulas = {name: f"{factor} * D^2" for name, factor in factors.items()}
    result = gf.volume(path, **keys, formula=formulas, unit="kg", min_diameter_cm=minimum)
    assert list(result["p"]) == list(expected)
    found = result[["biomass_t_ha", "basal_area_m2_ha", "stems_ha"]]
    np.testing.assert_allclose(found, list(expected.values()))


def test_alaska_gives_the_sums_of_its_own_column(data):
    path = data / "field_files" / "alaska_trees.xlsx"
    own = pd.read_excel(path, engine="calamine").groupby("Plot no", sort=False)["Biomass_Mg/ha"]
    keys = {"plot": "Plot no", "values": "Biomass", "area_m2": "Area_plot_m2"}
    np.testing.assert_allclose(gf.volume(path, **keys, unit="g")["biomass_t_ha"], own.sum())
    for more in ({}, {"diameter": "Diameter (cm)"}):
        with pytest.raises(gf.InputError, match="Check `unit`"):
            gf.volume(path, **keys, **more, unit="kg")


@pytest.mark.parametrize(
    ("size", "stems"),
    [
        ({"area_ha": 0.05}, 20),
        ({"area_mu": "1"}, 15),
        ({"radius_m": 10}, 100 / math.pi),
        ({"side_m": 25}, 16),
        ({"expansion_ha": "n"}, 8),
        ({"area_ha": 0.05, "count": "n"}, 160),
    ],
)
def test_plot_sizes(add_up, size, stems):
    result = add_up("A,oak,20,15,8\n", "plot,species,dbh,h,n\n", area_m2=None, **size)
    assert result["stems_ha"][0] == pytest.approx(stems)


def test_mean_height_is_weighted_and_of_the_measured_trees(add_up, caplog):
    rows = "A,oak,10,10,100\nA,oak,30,20,400\nA,oak,30,0,400\nB,oak,20,,400\n"
    result = add_up(rows, "plot,species,dbh,h,area\n", area_m2="area")
    np.testing.assert_allclose(result["mean_height_m"], [12, np.nan])
    assert "nested plots, since that varies within: A." in caplog.text


def test_a_fallback_is_used_only_for_other_species_and_is_reported(add_up, caplog):
    keys = {"formula": {"oak": "D^2"}, "fallback": "D^2 / 2", "unit": "dm3"}
    assert add_up("A,Oak ,20,\nA,elm,20,\n", **keys)["volume_m3_ha"][0] == pytest.approx(15)
    assert "fallback formula is used for 'elm' (1, first on line 3)" in caplog.text


def test_only_living_trees(add_up, caplog):
    rows, header = "A,oak,20,15,活\nA,oak,,,枯\nB,oak,30,20,枯\n", "plot,species,dbh,h,life\n"
    assert list(add_up(rows, header, only={"life": "活"})["stems_ha"]) == [25, 0]
    assert "枯 (2)" in caplog.text
    with pytest.raises(gf.InputError, match="keeps no tree"):
        add_up(rows, header, only={"life": "alive"})


def test_a_diameter_s_unit_is_read_from_its_name(add_up):
    keys = {"header": "plot,species,D (mm),h\n", "diameter": "D (mm)", **CONE}
    assert add_up("A,oak,200,15\n", **keys)["volume_m3_ha"][0] == pytest.approx(6)
    with pytest.raises(gf.InputError, match="in mm by its name"):
        add_up("A,oak,200,15\n", **keys, diameter_unit="cm")


@pytest.mark.parametrize(
    ("rows", "keys", "message"),
    [
        ("A,oak,20,15\nA,oka,20,15\n", {"formula": {"oak": "D/99"}}, "'oka' .1, first on line 3"),
        ("A,oak,20,15\nA,oak,,15\nB,oak,0,9\n", {}, "line 3.*no diameter.*line 4"),
        ("A,oak,20,15\nA,,,\n", {}, "line 3.*no diameter"),
        ("A,oak,,\n", {}, "line 2.*no diameter"),
        ("A,oak,20,15\nA,oak,20,\n", {}, "line 3.*no height"),
        ("A,oak,20,15\n" * 2 + "A,oak,20,150\n", {}, "line 4.*no tree's height"),
        ("A,oak,20,15\n,oak,20,15\n", {}, "line 3.*names no plot"),
        ("7,oak,20,15\n007,oak,20,15\n", {}, "line 3.*nearly '7'"),
        ("A,oak,20,15\nA,合计,20,15\nB,oak,9,9\n", {}, "line 3.*summary"),
        ("A,oak,20,15\nA,oak,6,5\n", {"formula": "D / 50 - 0.2"}, "line 3.*gets -0.08"),
        ("A,oak,20,15\nA,oak,6,5\n", {"formula": "ln(D - 6) / 9"}, "line 3.*no result"),
        ("A,oak,20,15\n", {"formula": "log(D)"}, "base 10"),
        ("A,oak,20,15\n", {"formula": "a * D"}, "uses a"),
        ("A,oak,20,15\n", {"formula": "0.3 * D^2"}, "cannot have 120 m3"),
        ("A,oak,20,15\n", {"height": None}, "needs heights"),
        ("A,oak,200,15\n", {}, 'diameter_unit = "mm"'),
        ("A,oak,0.2,15\n", {}, 'diameter_unit = "m"'),
        ("A,oak,80,7\n", {}, "typically be 1.75 m tall"),
        ("A,oak,80,\n" * 30, {"formula": "D / 50"}, "basal area of 377"),
        ("A,oak,20,15\n", {"area_m2": 0.04}, "no plot area"),
        ("A,oak,20,15\n", {"area_m2": None}, "plots' size"),
        ("A,oak,20,15\n", {"side_m": 20}, "only one of"),
        ("A,oak,20,15\n", {"unit": None}, "goes with `unit`"),
        ("A,oak,20,15\n", {"hieght": "h"}, "Did you mean 'height'"),
    ],
)
def test_faults_are_named(add_up, rows, keys, message):
    with pytest.raises(gf.InputError, match=message):
        add_up(rows, **CONE | keys)


def test_a_plot_file_gives_empty_plots_and_areas(add_up):
    files = {"plots.csv": "name,ha\nC,\nB,0.1\nA,0.05\n"}
    keys = {"plots": "plots.csv", "plots_id": "name", "area_m2": None, "area_ha": "ha"}
    result = add_up("A,oak,20,15\nB,oak,20,15\n", files=files, **keys)
    assert result[["name", "stems_ha"]].to_numpy().tolist() == [["C", 0], ["B", 10], ["A", 20]]


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(("listed", "id"), [("007", "7"), ("p1", "P1"), ("P 1", "P1"), ("P7", "7")])
def test_an_id_that_fails_to_match_never_becomes_zero(add_up, listed, id, skip):
    files = {"plots.csv": f"plot,x\nA,1\n{listed},2\n"}
    with pytest.raises(gf.InputError, match=f"line 3: the plot '{id}'.*mean '{listed}'"):
        add_up(f"A,oak,9,9\n{id},oak,9,9\n", files=files, plots="plots.csv", skip_unlisted=skip)


def test_unlisted_plots_are_skipped_only_on_request(add_up):
    rows, keys = "A,oak,9,9\nB,oak,,9\n", {"files": {"p.csv": "plot,x\nA,1\n"}, "plots": "p.csv"}
    assert list(add_up(rows, **keys, skip_unlisted=True)["stems_ha"]) == [25]
    with pytest.raises(gf.InputError, match="skip_unlisted"):
        add_up(rows, **keys)


@pytest.mark.parametrize(
    ("plots", "last"),
    [
        (None, []),
        ("plot,x\nA,1\nB,2\n", [["B", "", 0]]),
        ("plot,year\nA,2015\nA,2020\nA,2025\n", [["A", "2025", 0]]),
    ],
)
def test_visits_stay_apart(add_up, plots, last):
    rows = "A,oak,9,9,2015\nA,oak,9,9,2020\nA,elm,9,9,2020\n"
    result = add_up(rows, DATED, {"p.csv": plots or ""}, date="year", plots=plots and "p.csv")
    found = result[["plot", "year", "stems_ha"]].to_numpy().tolist()
    assert found == [["A", "2015", 25], ["A", "2020", 50], *last]


@pytest.mark.parametrize(
    ("second", "date", "message"),
    [
        ("2025-06-01", None, "second date"),
        ("2020-06-02", "year", "may or may not"),
        ("2020", "year", "may or may not"),
        ("", "year", "no date"),
    ],
)
def test_doubtful_visits_are_refused(add_up, second, date, message):
    with pytest.raises(gf.InputError, match=message):
        add_up(f"A,oak,9,9,2020-06-01\nA,oak,9,9,{second}\n", DATED, date=date)


def test_plot_numbers_that_restart_at_each_site(add_up, caplog):
    rows = "".join(f"{plot},oak,9,9,{site}\n" * 3 for site in "NS" for plot in (1, 2))
    header = "plot,species,dbh,h,site\n"
    add_up(rows, header)
    assert "added up as one plot: 1, 2." in caplog.text
    result = add_up(rows, header, plot=["site", "plot"])
    assert list(result["site/plot"]) == ["N/1", "N/2", "S/1", "S/2"]
    assert set(result["stems_ha"]) == {75}
    with pytest.raises(gf.InputError, match=r"line 4.*listed twice"):
        add_up(rows, header, {"p.csv": "plot,site\n1,N\n2,N\n1,S\n"}, plots="p.csv")


def test_the_command_writes_over_nothing_unasked(add_up):
    def status(*more):
        words = "volume trees.csv --plot plot --diameter dbh --species species --side-m 20"
        with pytest.raises(SystemExit) as exit:
            main([*words.split(), "--formula", "松=D^2", "--unit", "kg", *more])
        return exit.value.code

    add_up("A,松,20,15\nA,柏,20,15\n", files={"mine.csv": "mine"})
    only = ("--only", "species=松")
    assert status(*only, "-o", "mine.csv") == status(*only, "-o", "trees.csv", "--overwrite") == 2
    assert Path("mine.csv").read_text() == "mine"
    assert status(*only, "-o", "mine.csv", "--overwrite") == 0
    assert pd.read_csv("mine.csv")["biomass_t_ha"][0] == pytest.approx(10)


def test_a_list_in_which_no_tree_counts(add_up):
    result = add_up("A,oak,4,4\nB,,,\n", **CONE, min_diameter_cm=5)
    assert list(result["volume_m3_ha"]) == [0, 0]


def test_a_lone_tree_without_its_value_is_no_empty_plot(add_up):
    keys = {"species": None, "diameter": None, "height": None, "values": "v", "unit": "m3"}
    header = "plot,DBH (cm),v\n"
    assert list(add_up("1,20,0.2\n2,0,\n3,,\n", header, **keys)["volume_m3_ha"]) == [5, 0, 0]
    with pytest.raises(gf.InputError, match=r"line 3.*no volume"):
        add_up("1,20,0.2\n2,60,\n", header, **keys)


@pytest.mark.parametrize(
    ("key", "column", "others", "message"),
    [
        ("expansion_ha", "trees_per_acre", {"area_m2": None}, "in acre"),
        ("expansion_ha", "株/亩", {"area_m2": None}, "in mu"),
        ("area_ha", "Area (acres)", {"area_m2": None}, "in acre"),
        ("values", "vol_ft3", {"unit": "dm3"}, "in ft3"),
        ("values", "Biomass (lbs)", {"unit": "kg"}, "in lb"),
        ("values", "AGB (t ha-1)", {"unit": "t"}, "per area"),
        ("diameter", "GBH (cm)", {}, "girth"),
    ],
)
def test_a_name_that_shows_another_measure_is_refused(add_up, key, column, others, message):
    with pytest.raises(gf.InputError, match=message):
        add_up("1,Oak,20,15,30\n", f"plot,species,dbh,h,{column}\n", **{key: column}, **others)


def test_units_may_be_spelled_out(add_up):
    keys = {"diameter": "DBH (inches)", "height": "Height (Feet)"}
    plot = add_up("1,Oak,10,50\n", "plot,species,DBH (inches),Height (Feet)\n", **keys).iloc[0]
    assert plot["basal_area_m2_ha"] == pytest.approx(25 * math.pi * 0.127**2)
    assert plot["mean_height_m"] == pytest.approx(15.24)


def test_rows_without_a_species_are_named_as_they_may_be_subtotals(add_up, caplog):
    keys = {"diameter": None, "height": None, "values": "v", "unit": "m3"}
    add_up("1,Oak,0.2\n1,Oak,0.3\n1,,0.5\n2,,\n", "plot,species,v\n", **keys)
    assert "Rows without a species count as trees: line 4." in caplog.text


@pytest.mark.parametrize(("second", "taken"), [("2020-08-09", "2020-08-09"), ("2021-08-09", "")])
def test_a_plot_without_trees_takes_a_date_of_the_survey(add_up, caplog, second, taken):
    rows = f"1,Oak,20,15,2020-06-01\n2,Oak,20,15,{second}\n"
    files = {"plots.csv": "plot\n1\n2\n3\n"}
    plots = add_up(rows, "plot,species,dbh,h,day\n", files, plots="plots.csv", date="day")
    assert list(plots["day"]) == ["2020-06-01", second, taken]
    assert ("have no date" in caplog.text) == (not taken)


def test_a_row_of_units_counts_as_much_as_a_name(add_up):
    plot = add_up(",,in,ft\n1,Oak,10,50\n").iloc[0]
    assert plot["basal_area_m2_ha"] == pytest.approx(25 * math.pi * 0.127**2)
    assert plot["mean_height_m"] == pytest.approx(15.24)


def test_factors_per_acre(add_up):
    rows, keys = "1,Oak,10,,6.018\n", {"header": "plot,species,dbh,h,TPA_UNADJ\n", "area_m2": None}
    with pytest.raises(gf.InputError, match="in acre"):
        add_up(rows, **keys, expansion_ha="tpa_unadj")
    with pytest.raises(gf.InputError, match="may be in inches"):
        add_up(rows, **keys, expansion_acre="tpa_unadj")
    plots = add_up(rows, **keys, expansion_acre="tpa_unadj", diameter_unit="in")
    assert plots["stems_ha"][0] == pytest.approx(6.018 * 2.471054)


def test_plots_whose_ids_a_spreadsheet_rounded_are_not_added_up(add_up):
    with pytest.raises(gf.InputError, match=r"line 2.*rounded"):
        add_up("3.41002E+11,oak,20,15\n" * 2)


@pytest.mark.parametrize(
    "formula", ["V = 4×10⁻⁵·D²·H", "0.00004＊（Ｄ^2）*H", "exp(−10.126631)*[D²*H]"]
)
def test_formulas_as_they_are_printed(add_up, formula):
    assert add_up("A,oak,20,15\n", formula=formula, unit="m3")["volume_m3_ha"][0] == pytest.approx(
        6
    )


@given(st.lists(st.sampled_from([*"DH09+-*/^(),²×=%", "1e308", "ln(", "min(", " "]), max_size=7))
@settings(max_examples=300)
def test_any_formula_gives_a_number_for_each_tree_or_is_refused(parts):
    with suppress(gf.InputError):
        results = Formula("".join(parts))(np.array([20.0, 5]), np.array([15.0, 4]))
        assert results.shape == (2,) and results.dtype == np.float64
