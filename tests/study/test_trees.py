import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import gee_forest as gf
from tests.makers import UTM, make_grid, write_raster

PLOTS = f'id = "plot"\nx = "x"\ny = "y"\ncrs = "{UTM}"\nside_m = 20\n'
TREES = '[trees]\ndiameter = "dbh"\ntable = "table.csv"\nunit = "m3"\n'


def write_study(small, plots, trees="", target="volume_m3_ha"):
    """Every plot but the first has two trees, and so 25 * 2 * 0.3 m3/ha."""
    rows = small.plots.drop(columns="volume")[1:].assign(dbh=20, cover=0.5)
    pd.concat([rows, rows]).to_csv(small.folder / "trees.csv", index=False)
    (small.folder / "table.csv").write_text("dbh,volume\n10,0.1\n30,0.5\n")
    small.write(TREES + trees, plots=plots + PLOTS)
    small.path.write_text(small.path.read_text().replace('"volume"', f'"{target}"'))
    return gf.Study.load(small.path)


def test_a_plot_file_gives_the_positions_and_the_empty_plots(small):
    study = write_study(small, 'path = "plots.csv"\n', 'path = "trees.csv"\n')
    assert "Plots without trees, which count as zero: P0." in study.sample().notes
    samples = small.samples()
    np.testing.assert_allclose(samples["volume_m3_ha"], [0] + [15] * 39)
    np.testing.assert_allclose(samples["height"], small.bands[0, small.rows, small.cols], 1e-6)
    assert set(samples["status"]) == {"ok"} and study.settings.plots.unit == "m3/ha"


def test_the_tree_list_its_table_and_its_keys_are_inputs(small):
    study = write_study(small, 'path = "plots.csv"\n', 'path = "trees.csv"\n')
    assert study.sample().ran and not study.sample().ran
    for name, old, new, volume in [
        ("table.csv", "0.5", "0.7", 20),
        ("trees.csv", ",20,", ",30,", 35),
        ("study.toml", '"m3"', '"m3"\narea_m2 = 200', 70),
    ]:
        path = small.folder / name
        path.write_text(path.read_text().replace(old, new))
        gf.Study.load(small.path).sample()
        assert small.samples()["volume_m3_ha"][1] == pytest.approx(volume)


def test_the_tree_list_may_carry_the_positions(small):
    study = write_study(small, 'path = "trees.csv"\npredictors = "[cbs]*"\n')
    assert "The predictors are: cover." in study.sample().notes
    samples = small.samples()
    np.testing.assert_allclose(samples["volume_m3_ha"], [15] * 39)
    np.testing.assert_allclose(samples["height"], small.bands[0, small.rows, small.cols][1:], 1e-6)
    with (small.folder / "trees.csv").open("a") as file:
        file.write("P1,500001,2999999,20,0.5\n")
    with pytest.raises(gf.InputError, match=r"line 80.*differs from the first tree"):
        study.sample()


@pytest.mark.parametrize(
    ("unit", "target", "message"),
    [("m3/mu", "volume_m3_ha", "not m3/mu"), ("m3/ha", "volume", "mean 'volume_m3_ha'")],
)
def test_the_target_is_a_computed_column_in_its_own_unit(small, unit, target, message):
    with pytest.raises(gf.InputError, match=message):
        write_study(small, f'path = "trees.csv"\nunit = "{unit}"\n', target=target)


def test_alaska_as_a_study(data, tmp_path):
    trees, plots = (data / "field_files" / f"alaska_{x}" for x in ("trees.xlsx", "plots.geojson"))
    west, south, east, north = gpd.read_file(plots).total_bounds
    shape = (int(north - south) // 100 + 3, int(east - west) // 100 + 3)
    grid = make_grid(shape, 100, west - 100, north + 100, "EPSG:32606")
    write_raster(tmp_path / "cover.tif", np.ones(shape, "float32"), grid)
    (tmp_path / "study.toml").write_text(
        f"[plots]\npath = '{plots}'\nid = 'Plot_ID'\ntarget = 'biomass_t_ha'\n"
        f"[trees]\npath = '{trees}'\nplot = 'Plot no'\nvalues = 'Biomass'\nunit = 'g'\n"
        "area_m2 = 'Area_plot_m2'\n[[rasters]]\npath = 'cover.tif'\n"
    )
    samples = pd.read_csv(gf.Study.load(tmp_path).sample().folder / "samples.csv")
    own = pd.read_excel(trees, engine="calamine").groupby("Plot no")["Biomass_Mg/ha"].sum()
    np.testing.assert_allclose(samples["biomass_t_ha"], own[samples["Plot_ID"]])
    assert list(samples["status"]) == ["ok"] * 46


@pytest.mark.parametrize("own_file", [False, True])
def test_each_visit_is_a_sample(small, own_file):
    if own_file:
        study = write_study(small, 'path = "plots.csv"\n', 'path = "trees.csv"\ndate = "year"\n')
    else:
        study = write_study(small, 'path = "trees.csv"\ndate = "year"\n')
    trees = pd.read_csv(small.folder / "trees.csv").assign(year=np.repeat([2015, 2020], 39))
    trees.assign(dbh=np.repeat([10, 30], 39)).to_csv(small.folder / "trees.csv", index=False)
    study.sample()
    visits = small.samples().query("plot == 'P1'")
    np.testing.assert_allclose(visits[["year", "volume_m3_ha"]], [[2015, 2.5], [2020, 12.5]])
