import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

import gee_forest as gf
from gee_forest.estimation.zonal import read_bands
from gee_forest.grid import Tile
from gee_forest.plots.output import read_written_csv
from gee_forest.study.estimate.table import TEXT_COLUMNS
from tests.makers import NORTH, UTM, WEST, read_raster, write_layer, write_raster
from tests.study.test_earth_engine import write_study

PIXEL_HA = 0.01 / 0.9996**2
MODEL = '[model]\nname = "mlr"\nselection = "none"\n'
REGION = '[region]\npath = "region.gpkg"\nmask = "none"\n'
UNITS = '[units]\npath = "units.gpkg"\nid = "name"\n'
HOLD_OUT = '[validation]\nmethod = "holdout"\ntest_share = 0.4\n'
RANDOM = '[design]\nkind = "random"\n'


def box(left, top, right, bottom):
    """A rectangle given in pixels."""
    return shapely.box(WEST + 10 * left, NORTH - 10 * bottom, WEST + 10 * right, NORTH - 10 * top)


def study(small, more, *, unit="m3/ha", plots="", region=(0, 0, 60, 60)):
    if not (small.folder / "region.gpkg").exists():
        write_layer(small.folder / "region.gpkg", [box(*region)])
    plots += f'path = "plots.csv"\nid = "plot"\ncrs = "{UTM}"\n' + f'unit = "{unit}"\n' * bool(unit)
    return gf.Study.load(small.write(MODEL + more, plots=plots))


def estimates(small):
    table = read_written_csv(small.results / "estimates.csv", text_columns=TEXT_COLUMNS)
    return table.set_index("unit")


def residuals(small):
    held_out = pd.read_csv(small.results / "predictions.csv")
    return held_out["observed"] - held_out["prediction"]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [("", "path.*mask"), ('[region]\npath = "region.gpkg"', "Add the land .* mask")],
)
def test_without_a_population_run_says_what_to_add_and_estimate_refuses(small, text, wanted):
    run = study(small, text).run()
    assert pd.Series(run.notes).str.contains(f"Estimates need.*{wanted}").any()
    assert "estimates.csv" not in small.snapshot()
    with pytest.raises(gf.InputError, match=wanted):
        study(small, text).estimate()


def test_the_total_is_the_maps_sum_corrected_by_the_residuals(small):
    facts = study(small, REGION + RANDOM, unit="m³/亩").estimate().facts["estimate"]
    whole, errors = estimates(small).loc["all"], residuals(small)
    mean = read_raster(small.results / "map.tif").mean() + errors.mean()
    assert whole["area_ha"] == pytest.approx(3600 * PIXEL_HA)
    assert whole["total"] == pytest.approx(mean * 3600 * PIXEL_HA * 15, rel=1e-6)
    assert whole["total_se"] == pytest.approx(errors.sem() * 3600 * PIXEL_HA * 15, rel=1e-6)
    assert whole["field_mean"] == pytest.approx(small.plots["volume"].mean())
    assert whole["gain"] == pytest.approx(small.plots["volume"].var() / errors.var())
    assert facts["whole"][0]["total"] == whole["total"] and facts["total_unit"] == "m³"
    shown = re.match(r"(.+) m³ \((.+) to (.+)\) on 36.0 ha", facts["headline"].replace(",", ""))
    written = whole[["total", "total_lower", "total_upper"]].tolist()
    assert [*map(float, shown.groups())] == pytest.approx(written, abs=whole["total_se"] / 8)
    assert list(gpd.read_file(small.results / "estimates.gpkg")["unit"]) == ["all"]


@pytest.mark.parametrize(("unit", "has_note"), [("m", False), ("bags", True), (None, True)])
def test_other_units_get_means_only(small, unit, has_note):
    run = study(small, REGION + RANDOM, unit=unit).estimate()
    whole = estimates(small).loc["all"]
    assert whole["mean_se"] > 0 and whole.filter(regex="^total($|_[slu][eop])").isna().all()
    assert any("no totals" in note for note in run.notes) == has_note


def test_awkward_units_stay_distinct_and_only_their_step_runs_again(small):
    names = ["<script>", "=1+1", "all", "007", "7", "东山", "东山", "away", "nowhere"]
    bow_tie = shapely.Polygon(np.array(box(20, 40, 40, 60).exterior.coords)[[0, 1, 3, 2]])
    shapes = [box(0, 0, 30, 40), box(20, 0, 60, 40), box(5.2, 50.2, 5.7, 50.7), bow_tie]
    shapes += [box(50, 50, 70, 60), box(0, 40, 4, 44), box(2, 40, 6, 44), box(80, 0, 90, 9), None]
    write_layer(small.folder / "units.gpkg", shapes, to_crs=4326, name=names)
    run = study(small, REGION + RANDOM + UNITS).estimate()
    table, first = estimates(small), small.snapshot()
    expected = ["all", "<script>", "=1+1", "all (unit)", "007", "7", "东山", "away", "nowhere"]
    assert list(table.index) == expected and b"'=1+1" in first["estimates.csv"]
    pixels = [3600, 1200, 1600, 0.25, 200, 100, 24, 0, 0]
    assert list(table["area_ha"] / PIXEL_HA) == pytest.approx(pixels, rel=1e-4)
    assert table["plots"]["=1+1"] == np.sum((small.rows < 40) & (small.cols >= 20))
    assert table["map_mean"]["all (unit)"] == pytest.approx(
        read_raster(small.results / "map.tif")[50, 5]
    )
    assert (table["mean_se"][:-2] > 0).all() and table["mean"][-2:].isna().all()
    assert any("share an id" in note for note in run.notes)
    layer = gpd.read_file(small.results / "estimates.gpkg")
    assert list(layer["unit"]) == expected[1:] and layer.crs == 4326
    assert list(layer["total"]) == list(table["total"][1:])

    write_layer(small.folder / "units.gpkg", shapes[:2], name=names[:2])
    assert study(small, REGION + RANDOM + UNITS).estimate().ran == ("estimate",)
    write_layer(small.folder / "units.gpkg", shapes, to_crs=4326, name=names)
    study(small, REGION + RANDOM + UNITS).estimate()
    assert all(
        small.snapshot()[name] == first[name] for name in ("estimates.csv", "estimates.gpkg")
    )


def test_without_a_region_the_whole_is_the_union_of_the_units(small):
    write_layer(
        small.folder / "units.gpkg", [box(0, 0, 30, 60), box(20, 0, 45, 60)], name=["a", "b"]
    )
    run = study(small, '[region]\nmask = "none"\n' + RANDOM + UNITS).estimate()
    whole, inside = estimates(small).loc["all"], small.cols < 45
    assert whole["area_ha"] == pytest.approx(2700 * PIXEL_HA) and whole["plots"] == inside.sum()
    mean = read_raster(small.results / "map.tif")[:, :45].mean() + residuals(small)[inside].mean()
    assert whole["mean"] == pytest.approx(mean, rel=1e-6)
    assert any("overlap by about 6.00 ha" in note for note in run.notes)


def test_cloud_and_land_beyond_the_rasters_count_and_masked_land_does_not(small):
    small.bands[0, :15] = np.nan
    write_raster(small.folder / "bands.tif", small.bands, names=["height", "cover"])
    forest = np.ones((60, 70), "uint8")
    forest[50:] = 0
    write_raster(small.folder / "forest.tif", forest)
    text = REGION.replace("none", "forest.tif") + RANDOM
    run = study(small, text, region=(0, 0, 75, 60)).estimate()
    assert any("6.7 % of the region lies beyond the edge of the mask" in one for one in run.notes)
    whole, in_forest = estimates(small).loc["all"], small.rows < 50
    assert whole["area_ha"] == pytest.approx(50 * 70 * PIXEL_HA)
    assert whole["unmapped_ha"] == pytest.approx((50 * 70 - 35 * 60) * PIXEL_HA)
    assert whole["plots"] == in_forest.sum() > len(residuals(small))
    assert whole["field_mean"] == pytest.approx(small.plots["volume"][in_forest].mean())
    assert whole["total"] == pytest.approx(whole["mean"] * whole["area_ha"])


def test_the_share_outside_the_area_of_applicability(small):
    small.bands[0, np.setdiff1d(np.arange(60), small.rows)] = 300
    write_raster(small.folder / "bands.tif", small.bands, names=["height", "cover"])
    study(small, REGION + RANDOM).estimate()
    applicable = read_bands(small.results / "uncertainty.tif", Tile(0, 0, 60, 60))[-1]
    assert estimates(small)["outside_aoa"]["all"] == pytest.approx(1 - applicable.mean())
    assert applicable.mean() < 0.7


def test_a_hold_out_validation_still_uses_every_plot(small):
    study(small, REGION + RANDOM + HOLD_OUT).estimate()
    whole = estimates(small).loc["all"]
    assert len(residuals(small)) < 20 and whole["plots"] == 40
    assert whole["mean_se"] == pytest.approx(5 / 40**0.5, rel=0.4)


def test_one_visit_of_a_plot_counts_and_a_plot_without_coordinates_stays(small):
    earlier = small.plots.assign(year=2010, volume=small.plots["volume"] - 3)
    small.plots.loc[0, ["x", "y"]] = np.nan
    latest, small.plots = small.plots, pd.concat([earlier[1:], small.plots.assign(year=2020)])
    run = study(small, REGION + RANDOM, plots='date = "year"\n').estimate()
    whole = estimates(small).loc["all"]
    assert whole["plots"] == 40 and whole["field_mean"] == pytest.approx(latest["volume"].mean())
    assert any("without coordinates (1) count" in note for note in run.notes)


def test_visits_with_new_ids_are_known_by_their_place(small):
    latest = small.plots.assign(year=2020)
    earlier = latest.assign(year=2010, plot=latest["plot"] + "a", volume=latest["volume"] - 30)
    small.plots = pd.concat([earlier, latest])
    run = study(small, REGION + RANDOM, plots='date = "year"\n').estimate()
    whole = estimates(small).loc["all"]
    assert whole["plots"] == 40 and whole["field_mean"] == pytest.approx(latest["volume"].mean())
    assert any("40 others" in note for note in run.notes)
    undated = study(small, REGION + RANDOM).estimate()
    assert any("40 plots (P0, " in note for note in undated.notes)


def test_undeclared_fill_values_give_the_estimates_of_declared_ones(small):
    found = []
    for fill in (np.nan, 9999):
        small.bands[0, 59, 40:58] = fill
        write_raster(small.folder / "bands.tif", small.bands, names=["height", "cover"])
        notes = study(small, REGION + RANDOM).estimate().notes
        found.append(estimates(small).drop(columns="outside_aoa"))
    pd.testing.assert_frame_equal(*found)
    assert any(note.startswith("On 0.180 ha") for note in notes)


def test_extrapolation_that_moves_the_mean_is_named(small):
    write_layer(small.folder / "units.gpkg", [box(0, 0, 30, 60), box(30, 0, 60, 60)], name=[1, 2])
    assert not study(small, REGION + RANDOM + UNITS).estimate().notes
    free = np.setdiff1d(np.arange(60), small.rows)[:10]
    small.bands[0, free, 30:] = 45
    write_raster(small.folder / "bands.tif", small.bands, names=["height", "cover"])
    note = study(small, REGION + RANDOM + UNITS).estimate().notes[0]
    values = read_raster(small.results / "map.tif")
    excess = (values - values.clip(*small.plots["volume"].agg(["min", "max"]))).mean()
    assert f"rows all (by {excess:.1f}), 2 (by" in note


def test_a_unit_of_a_polygon_plots_size_is_as_uncertain_as_that_plot(small):
    circles = shapely.buffer(shapely.points(small.plots[["x", "y"]]), 25)
    write_layer(small.folder / "plots.gpkg", circles, volume=small.plots["volume"])
    write_layer(small.folder / "units.gpkg", [box(20, 20, 24, 25)], name=["stand"])
    text = '[region]\nmask = "none"\n' + MODEL + UNITS
    gf.Study.load(small.write(text, plots='path = "plots.gpkg"')).estimate()
    error = estimates(small).loc["stand", "mean_se"]
    assert error == pytest.approx(residuals(small).std(), rel=0.15)


@pytest.mark.parametrize("validation", ["[validation]\n", HOLD_OUT])
def test_plots_that_the_model_drops_as_outliers_still_correct_the_map(small, validation):
    small.plots.loc[[1, 2], "volume"] += 900
    study(small, REGION + RANDOM + validation + "drop_outliers = true").estimate()
    whole = estimates(small).loc["all"]
    assert whole["mean"] - whole["map_mean"] == pytest.approx(2 * 900 / 40, rel=0.1)


@pytest.mark.parametrize(
    "keys",
    [
        'strata = "strata.gpkg"',
        'strata = "strata.csv"\nstrata_area_ha = "ha"',
        "stratum_areas = { north = 6.005, south = 30.025 }",
    ],
)
def test_stratum_areas_weight_the_plots(small, keys):
    small.plots["zone"] = np.where(small.rows < 10, "North", "South")
    zones = ["north", "south"]
    write_layer(small.folder / "strata.gpkg", [box(0, -9, 60, 10), box(0, 10, 99, 60)], zone=zones)
    pd.DataFrame({"zone": zones, "ha": [6, 30]}).to_csv(small.folder / "strata.csv", index=False)
    text = f'{REGION}{RANDOM}stratum = "zone"\n'
    assert any("count all plots alike" in note for note in study(small, text).fit().notes)
    run = study(small, f"{text}[estimate]\n{keys}").estimate()
    means = small.plots.groupby("zone")["volume"].mean()
    assert estimates(small)["field_mean"]["all"] == pytest.approx(means @ [1 / 6, 5 / 6])
    squares = (residuals(small) ** 2).groupby(small.plots["zone"]).mean()
    assert run.facts["fit"]["rmse"] ** 2 == pytest.approx(squares @ [1 / 6, 5 / 6], rel=1e-4)
    assert not any("count all plots alike" in note for note in run.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('stratum = "zone"', "sizes are unknown"),
        ('stratum = "zone"\n[estimate]\nstratum_areas = { a = 6, b = 9 }', "add up to 15.0 ha"),
        ("[estimate]\nstratum_areas = { a = 6, b = 30 }", "Set .design. stratum"),
        ("[estimate]\narea_ha = 5", "remove .estimate. area_ha"),
        (UNITS, "feature 2.* no id"),
    ],
)
def test_refusals(small, text, message):
    small.plots["zone"] = ["a", "b"] * 20
    write_layer(small.folder / "units.gpkg", [box(0, 0, 9, 9)] * 2, name=["a", None])
    with pytest.raises(gf.InputError, match=message):
        study(small, REGION + RANDOM + text).estimate()


@pytest.mark.parametrize(
    ("design", "method"),
    [(RANDOM, "error-adjusted"), (RANDOM + HOLD_OUT, "error-adjusted"), ("", "pixel count")],
)
def test_class_areas_add_up_with_the_painted_land(small, design, method):
    small.plots["volume"] = np.where(small.plots["volume"] > 200, "高", "=low")
    write_layer(small.folder / "town.gpkg", [box(0, 0, 60, 3)])
    text = REGION + 'exclude = "town.gpkg"\nexclude_class = "town"\n' + design
    write_layer(small.folder / "region.gpkg", [box(0, 0, 60, 60)])
    facts = gf.Study.load(small.write(text)).estimate().facts["estimate"]
    table = estimates(small).set_index("class")
    assert table["total"].sum() == pytest.approx(3600 * PIXEL_HA)
    assert table["total"]["town"] == pytest.approx(180 * PIXEL_HA)
    assert table["mean"]["高"] == pytest.approx(np.mean(small.bands[0, 3:] > 20) * 0.95, abs=0.1)
    assert table["method"]["=low"] == method and (facts["accuracy"] is None) == (not design)


def test_a_blank_target_is_named_and_plots_need_no_coordinates(small):
    small.plots["height"], small.plots["cover"] = small.bands[:, small.rows, small.cols]
    small.plots = small.plots.drop(columns=["x", "y"])
    small.plots.loc[3, "volume"] = np.nan
    run = study(small, REGION + RANDOM, plots='predictors = ["height", "cover"]\n').estimate()
    whole = estimates(small).loc["all"]
    assert whole["plots"] == 39 and whole["mean_se"] == pytest.approx(residuals(small).sem())
    assert any("without a target (P3)" in note for note in run.notes)


def test_plots_correct_only_the_map_of_their_own_year(tmp_path, earth_engine):
    path = write_study(tmp_path, earth_engine, "landsat", RANDOM)[0].path
    text = path.read_text().replace("[region]", '[region]\nmask = "worldcover"')
    rows = []
    for year in (2022, 2021):
        path.write_text(f"{text}[output]\nyear = {year}")
        facts = gf.Study.load(path).estimate().facts
        rows += facts["estimate"]["whole"]
        assert rows[-1]["area_ha"] == pytest.approx(facts["map"]["wanted"] * 0.09, rel=0.01)
    assert [row["method"] for row in rows] == ["model-assisted", "model-based"]
    assert rows[0]["unmapped_ha"] > 0 and rows[1]["mean"] == rows[1]["map_mean"]


def test_the_maps_class_shares_are_of_the_mapped_land(small):
    small.plots["volume"] = np.where(small.plots["volume"] > 200, "high", "low")
    write_layer(small.folder / "region.gpkg", [box(0, 0, 90, 60)])
    run = gf.Study.load(small.write(REGION)).estimate()
    high = np.mean(read_raster(small.results / "map.tif") == 1)
    assert list(estimates(small)["map_mean"]) == pytest.approx([high, 1 - high])
    assert any("include 18.0 ha (33.3 % of the land)" in note for note in run.notes)


@pytest.mark.parametrize(("apart_m", "keys"), [(3, ""), (12, "radius_m = 15\n")])
def test_plots_in_one_pixel_or_on_one_ground_share_a_fold(small, apart_m, keys):
    twins = small.plots.assign(plot=small.plots["plot"] + "b", x=small.plots["x"] - apart_m)
    small.plots = pd.concat([small.plots, twins])
    study(small, RANDOM, plots=keys).fit()
    fold = pd.read_csv(small.results / "predictions.csv").set_index("plot")["fold"]
    pairs = fold.groupby(fold.index.str.rstrip("b"))
    assert (pairs.nunique() == 1).all() and pairs.size().mean() > 1.9


def test_copies_of_plots_do_not_narrow_the_interval(small):
    study(small, REGION + RANDOM).estimate()
    once = estimates(small).loc["all", "field_mean_se"]
    small.plots = pd.concat([small.plots, small.plots.assign(plot=small.plots["plot"] + "b")])
    study(small, REGION + RANDOM).estimate()
    assert estimates(small).loc["all", "field_mean_se"] == pytest.approx(once)


@pytest.mark.parametrize(("unit", "most"), [("%", 100), ("fraction", 1)])
def test_a_share_has_a_ceiling_in_maps_intervals_and_estimates(small, unit, most):
    small.plots["volume"] = most * (small.plots["volume"] / 200).clip(0, 1)
    row, col = np.unravel_index(small.bands[0].argmax(), (60, 60))
    write_layer(small.folder / "units.gpkg", [box(col, row, col + 1, row + 1)], name=["full"])
    study(small, REGION + RANDOM + UNITS, unit=unit).estimate()
    upper = read_bands(small.results / "uncertainty.tif", Tile(0, 0, 60, 60), ["upper"])
    assert read_raster(small.results / "map.tif").max() == upper.max() == most
    assert pd.read_csv(small.results / "predictions.csv")["upper"].max() == most
    assert estimates(small).loc["full", "mean_upper"] == most
