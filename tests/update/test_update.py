import json
import shutil
import subprocess
import sys
from datetime import date, timedelta

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import gee_forest as gf
from gee_forest.mapping.pixel_sample import PixelSample
from gee_forest.study.update import update, work
from tests.makers import make_grid, read_raster, write_raster
from tests.study.test_earth_engine import write_study
from tests.update.conftest import SIDE, STUDY, UNITS, Forest

# Without a stated population there are no estimates, which most of these tests do not need.
MAPS_ONLY = STUDY.replace('mask = "none"', "")


@pytest.fixture(scope="module")
def fitted_for_maps(tmp_path_factory):
    forest = Forest(tmp_path_factory.mktemp("maps")).create()
    forest.write(study=MAPS_ONLY).map()
    return forest


@pytest.fixture
def maps(fitted_for_maps, tmp_path):
    return Forest(shutil.copytree(fitted_for_maps.folder, tmp_path / "study"))


@pytest.fixture
def mapped(monkeypatch):
    """The labels of the periods for which a map is computed."""
    labels, make_map = [], work.make_map

    def noting(inputs, done, folder, stack):
        labels.append(folder.parents[2].name)
        return make_map(inputs, done, folder, stack)

    monkeypatch.setattr(work, "make_map", noting)
    return labels


def states(found):
    return dict(zip(found.periods.period, found.periods.state, strict=True))


def test_a_period_is_mapped_once_when_due_with_the_saved_model(maps, mapped):
    maps.add_scene("2021-07-01", felled=[5])
    model = (maps.results / "model.gfm").read_bytes()
    assert "2021  not due until 2021-10-01" in str(maps.update("2021-09-30"))
    before = maps.stamps()
    plan = maps.update("2021-10-01", dry_run=True)
    assert states(plan) == {"2020": "mapped [up to date]", "2021": "will be mapped"}
    assert maps.stamps() == before and not mapped  # The study's own map was copied.

    assert maps.update("2021-10-01").ran == ("2021",)
    truth = np.where(maps.stands == 5, 5, maps.volume)
    assert np.abs(read_raster(maps.periods / "2021/map.tif") - truth).mean() < 12
    before = maps.stamps()
    assert maps.update().ran == () and maps.stamps() == before and mapped == ["2021"]
    assert (maps.results / "model.gfm").read_bytes() == model


def test_calibration_is_the_models_even_when_its_own_period_gains_scenes(maps):
    study = MAPS_ONLY.replace("indices", "components = 1\nindices")
    maps.write('[features]\ndrop = ["B4", "B8"]', study).map()
    shutil.copy(maps.folder / "scenes/S2_20200701.tif", maps.folder / "scenes/S2_20210701.tif")
    maps.add_scene("2020-08-01", nir=900, grid=make_grid((SIDE, SIDE), size=5))
    maps.update()
    own, later = (
        PixelSample.load(f / "pixel_sample.npz") for f in (maps.results, maps.periods / "2021")
    )
    assert "PC1" in own.names
    np.testing.assert_array_equal(own.features, later.features)
    assert (maps.periods / "2020/map.tif").read_bytes() != (maps.results / "map.tif").read_bytes()


@pytest.mark.parametrize("step", ["fit", "map"])
def test_plots_do_not_correct_a_map_of_other_scenes_than_they_met(forest, step):
    getattr(gf.Study.load(forest.path), step)()
    forest.add_scene("2020-08-01", nir=500)
    found = forest.update("2021-01-01")
    assert found.periods.has_drifted[0] and "cannot correct its map" in str(found)
    row = pd.read_csv(forest.periods / "estimates.csv").iloc[0]
    assert row.mean_lower < forest.volume.mean() < row["mean"] - 20


def test_the_studys_map_is_not_copied_once_one_of_its_scenes_is_removed(maps, mapped):
    maps.add_scene("2020-08-01", nir=500)
    gf.Study.load(maps.path).map()
    (maps.folder / "scenes/S2_20200801.tif").unlink()
    assert maps.update("2021-01-01").periods.has_drifted[0] and mapped == ["2020"]


def test_a_map_outlives_its_scenes(maps):
    maps.add_scene("2021-07-01")
    maps.update()
    before = maps.stamps()
    (maps.folder / "scenes/S2_20210701.tif").unlink()
    assert states(maps.update(dry_run=True))["2021"] == "mapped [up to date]"
    assert "2021: Its scenes are gone" in str(maps.update()) and maps.stamps() == before


def test_fixed_imagery_must_stay_as_it_was(maps):
    maps.add_scene("2018-07-01")
    entry = STUDY[STUDY.index("[[imagery]]") : STUDY.index("[model]")].replace("2020", "2018")
    maps.write(entry + 'fixed = true\nname = "old"', MAPS_ONLY).fit()
    maps.add_scene("2019-07-01")
    assert states(maps.update("2021-01-01")) == {"2020": "mapped"}
    maps.add_scene("2018-08-01")
    with pytest.raises(gf.InputError, match="fitted: the scenes of sentinel-2, 2018-06-01"):
        maps.update()


def test_a_period_whose_units_are_all_clouded_stops_no_other(forest):
    stands = forest.folder / "stands.gpkg"
    gpd.read_file(stands)[:50].to_file(stands)
    forest.write(UNITS, STUDY.replace('path = "region.gpkg"', "")).fit()
    forest.add_scene("2021-07-01", cloud=forest.stands < 50)
    forest.add_scene("2022-07-01", cloud=forest.stands < 30)
    said = str(forest.update("2023-01-01"))
    assert "2021: No pixel of the units" in said and "2022: The estimates include" in said
    assert set(pd.read_csv(forest.periods / "changes.csv").since) == {2020}


def test_periods_without_imagery_are_named_and_looked_at_again(maps, mapped):
    maps.add_scene("2022-07-01", cloud=True)
    maps.add_scene("2023-07-01")
    expected = {"2020": "mapped", "2021": "no imagery", "2022": "clouded", "2023": "mapped"}
    assert states(maps.update("2024-01-01")) == expected
    assert list(pd.read_csv(maps.periods / "periods.csv").state) == list(expected.values())
    assert not list((maps.periods / "2022").glob("*.tif"))
    assert maps.update("2024-01-01").ran == ()
    maps.add_scene("2021-08-31")
    maps.add_scene("2022-06-01")
    assert set(states(maps.update("2024-01-01")).values()) == {"mapped"}
    assert mapped == ["2022", "2023", "2021", "2022"]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("study.toml", "mlr", "rf", r"fitted: \[model\]"),
        ("study.toml", "08-31", "09-30", r"fitted: \[imagery\]"),
        ("plots.csv", "5", "6", r"fitted: plots\.csv"),
        ("results/samples.csv", "5", "6", "missing or altered"),
    ],
)
def test_a_changed_study_is_named_and_never_refitted(maps, file, old, new, named):
    path = maps.folder / file
    path.write_text(path.read_text().replace(old, new))
    before = maps.stamps()
    with pytest.raises(gf.InputError, match=named):
        maps.update()
    assert maps.stamps() == before


def test_without_a_model_nothing_is_fitted(maps):
    shutil.rmtree(maps.results)
    with pytest.raises(gf.InputError, match="no saved model"):
        maps.update()


def test_a_new_model_starts_a_new_series_but_the_same_model_does_not(maps):
    maps.add_scene("2021-07-01")
    maps.update()
    old = (maps.periods / "2021/map.tif").read_bytes()
    assert gf.Study.load(maps.path).fit().ran == ()  # No plot meets the new scene.
    (maps.results / "model.gfm").unlink()
    assert gf.Study.load(maps.path).fit().ran == ("fit",)
    assert maps.update().ran == ()
    maps.write(study=MAPS_ONLY.replace("indices", 'bands = ["B8"]\nindices')).fit()
    assert "has changed" in maps.update(dry_run=True).notes[0]
    found = maps.update()
    assert found.ran == ("2020", "2021") and "periods-earlier-1" in found.notes[0]
    assert (maps.results / "periods-earlier-1/2021/map.tif").read_bytes() == old
    assert (maps.periods / "2021/map.tif").read_bytes() != old


def test_a_new_title_or_style_trains_nothing_and_keeps_the_series(maps, monkeypatch):
    plots = pd.read_csv(maps.folder / "plots.csv")
    plots.assign(volume=np.where(plots.volume > 200, "old", "young")).to_csv(
        maps.folder / "plots.csv"
    )
    classes = MAPS_ONLY.replace('unit = "m3/ha"', "").replace("mlr", "mlc")
    maps.write(study=classes).fit()
    maps.update()
    style = '[output]\ncolours = { old = "red" }\nmin_area_ha = 1\n'
    study = maps.write(style, f'title = "New"\n{classes}')
    with monkeypatch.context() as patch:
        patch.delattr("gee_forest.study.fit.train")
        restyled = study.fit()
    assert restyled.validation["title"] == "New" and "earlier fit" not in str(restyled)
    assert restyled.model.training["style"]["min_area_ha"] == 1
    (maps.results / "model.gfm").unlink()
    assert study.fit().done["fit"].record.files == restyled.done["fit"].record.files
    maps.update()
    assert not (maps.results / "periods-earlier-1").exists()


def test_a_killed_run_resumes_and_a_second_run_is_kept_out(maps, mapped):
    maps.add_scene("2021-07-01")
    maps.add_scene("2022-07-01")
    maps.write("[update]\nlast = 2022", MAPS_ONLY)
    # It stops between computing the map of 2021 and publishing it.
    script = (
        "import sys; from gee_forest.cli import main\n"
        "from gee_forest.study.results import Steps as S; publish = S.publish\n"
        "S.publish = lambda s: input('held\\n') if s.folder.path.name == '2021' else publish(s)\n"
        "main(sys.argv[1:])"
    )
    command, pipe = [sys.executable, "-c", script, "update", maps.path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as first:
        assert first.stdout.readline() == "held\n"
        with pytest.raises(gf.GeeForestError, match="Another run"):
            maps.update()
        first.kill()
    assert not (maps.periods / "2021/map.tif").exists()
    assert set(states(maps.update("2030-01-01")).values()) == {"mapped"} and mapped == ["2022"]


def test_a_stopped_update_leaves_nothing_that_was_made_of_a_replaced_map(forest, monkeypatch):
    forest.add_scene("2021-07-01")
    forest.add_scene("2022-07-01")
    forest.update("2023-01-01")
    made_of_2021 = ["periods.csv", "estimates.csv", "2021/estimates.csv", "2022/changes.csv"]
    assert all((forest.periods / name).exists() for name in made_of_2021)
    forest.add_scene("2021-08-01", felled=[5])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(work, "drift", lambda *arguments: 1 / 0)
        forest.update("2023-01-01")
    assert not any((forest.periods / name).exists() for name in made_of_2021)
    assert forest.update("2023-01-01").ran == ()
    assert list(pd.read_csv(forest.periods / "changes.csv").since) == [2020, 2021]


def test_a_scene_that_changes_while_its_period_is_mapped_stops_the_update(maps, monkeypatch):
    maps.add_scene("2021-07-01")
    make_map = work.make_map
    monkeypatch.setattr(
        work, "make_map", lambda *given: (make_map(*given), maps.add_scene("2021-07-01", nir=9))[0]
    )
    with pytest.raises(gf.InputError, match=r"20210701\.tif changed during the run"):
        maps.update()
    assert not (maps.periods / "2021/map.tif").exists()


def test_other_peoples_files_and_newer_ledgers_are_left_alone(maps):
    (maps.periods / "2020").mkdir(parents=True)
    (maps.periods / "2020/map.tif").write_text("mine")
    with pytest.raises(gf.InputError, match="in the way"):
        maps.update()
    assert (maps.periods / "2020/map.tif").read_text() == "mine"
    ledger = maps.periods / "run.json"
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"format": 99}))
    with pytest.raises(gf.InputError, match="newer"):
        maps.update()


def test_drift_names_the_feature_that_moved_and_ignores_clouds_and_harvests(maps):
    maps.add_scene("2021-07-01", cloud=maps.volume > 200, felled=[1, 2])
    maps.add_scene("2022-07-01", nir=1000)
    found = maps.update("2023-01-01")
    assert list(found.periods.has_drifted) == [False, False, True]
    assert found.periods.outside_aoa[2] > 0.9 and found.periods.own_outside_aoa[2] < 0.3
    moves = pd.read_csv(maps.periods / "drift.csv").set_index(["period", "feature"]).shift_sd
    assert moves[2022, "B8"] == pytest.approx(1000 / (4 * maps.volume.std()), rel=0.05)
    assert abs(moves[2022, "B4"]) < 0.1
    assert any(note.startswith("2022: Drift") and "B8" in note for note in found.notes)


def test_months_out_of_season_and_unmoving_sources_are_named(maps):
    write_raster(maps.folder / "chm.tif", maps.volume / 10)
    more = '[[rasters]]\npath = "chm.tif"\n[update]\nevery = "month"\nmonths = [1, 7]'
    maps.write(more, MAPS_ONLY).fit()
    maps.add_scene("2021-01-31")
    maps.add_scene("2021-02-01", nir=3000)
    found = maps.update("2021-06-01")
    assert states(found) == {"2020-07": "mapped", "2021-01": "mapped"}
    assert list(found.periods.in_season) == [True, False] and not found.periods.has_drifted.any()
    assert not pd.read_csv(maps.periods / "2021-01/drift.csv").in_season.any()
    assert "2021-01: out of season" in str(found) and "same in every period: chm.tif" in str(found)


def test_before_any_period_is_due_there_is_nothing_to_do(maps):
    found = maps.update("2020-09-01")
    assert found.periods.empty and found.summary[0] == "2020  not due until 2020-10-01"


def test_a_model_without_moving_imagery_is_refused(small):
    gf.Study.load(small.path).fit()
    with pytest.raises(gf.InputError, match="no imagery that moves"):
        update(gf.Study.load(small.path))


def test_estimates_and_change_find_a_harvest_under_shift_and_cloud(forest):
    felled = np.unique(forest.stands[forest.volume > 250])[-5:]
    hidden = forest.stands == 1
    hidden[:, :4] = True
    forest.add_scene("2021-07-01", cloud=forest.stands > 9)
    forest.add_scene("2022-07-01", felled=felled, nir=100, cloud=hidden)
    forest.write(UNITS)
    found = forest.update("2023-01-01")
    assert "since 2020" in str(found)

    estimates = pd.read_csv(forest.periods / "estimates.csv")
    whole = estimates[estimates.unit == "all"].set_index("period")
    assert whole.method[2020].startswith("model-assisted")
    assert estimates[estimates.period == 2022].method.str.match("model-based|regional mean").all()
    assert whole.mean_lower[2020] < forest.volume.mean() < whole.mean_upper[2020]

    # The brighter scene raises the whole map, and the interval must allow for that.
    now = np.where(np.isin(forest.stands, felled), 5, forest.volume).mean()
    assert whole.map_shift[2022] > 5 and whole.mean_lower[2022] < now < whole["mean"][2022]
    assert whole.total_lower[2022] == pytest.approx((whole.mean_lower * whole.area_ha)[2022])

    table = pd.read_csv(forest.periods / "changes.csv").query("period == 2022")
    assert list(table.unit[:3]) == ["all", "'=1+1", "1"]
    assert set(table.since) == {2020}  # 2021 is mostly clouded.
    stands = table[1:].reset_index(drop=True)
    assert stands.compared_ha[0] == pytest.approx(stands.area_ha[0] / 2, rel=1e-3)
    assert stands.compared_ha[1] == 0 and stands.loc[1, ["change", "exceeds_error"]].isna().all()
    assert stands.exceeds_error[felled].all() and stands.drop(felled).exceeds_error.mean() <= 0.1
    for stand in felled:
        row, true = stands.loc[stand], 5 - forest.volume[forest.stands == stand].mean()
        assert row.change_lower < true < row.change_upper < 0
        assert row.total_change == pytest.approx(row.change * row.compared_ha)
    layer = gpd.read_file(forest.periods / "2022/changes.gpkg")
    assert layer.unit[0] == "=1+1" and set(layer.period) == {"2022"} and len(layer) == 100
    assert pd.isna(layer.exceeds_error[1])

    forest.write()  # Other units need new estimates, but no new map.
    assert forest.update("2023-01-01").ran == ()
    assert list(pd.read_csv(forest.periods / "changes.csv").unit) == ["all", "all"]


def test_classes_get_the_change_in_counted_areas(forest):
    plots = pd.read_csv(forest.folder / "plots.csv")
    plots["volume"] = np.where(plots.volume > 200, "old", "young")
    plots.to_csv(forest.folder / "plots.csv")
    study = STUDY.replace('unit = "m3/ha"', "").replace("mlr", "mlc")
    forest.write(UNITS, study).fit()
    felled = forest.stands[forest.volume > 300].max()
    forest.add_scene("2021-07-01", felled=[felled], cloud=forest.stands == 1)
    assert "no estimate of change" in str(forest.update())
    table = pd.read_csv(forest.periods / "changes.csv").set_index(["unit", "class"])
    assert list(table.mapped_change_ha[str(felled)]) == pytest.approx([-0.64, 0.64], rel=2e-3)
    assert (
        table.mapped_change_ha["1"].isna().all()
        and table.method.str.startswith("pixel count").all()
    )
    np.testing.assert_allclose(
        table.mapped_gained_ha - table.mapped_lost_ha, table.mapped_change_ha, atol=1e-6
    )
    assert table.mapped_before_ha["all"].sum() == pytest.approx(99 * 0.64, rel=2e-3)


def test_earth_engine_periods_equal_the_studys_maps_and_are_fetched_once(tmp_path, earth_engine):
    more = "[update]\nfirst = 2021\nlast = 2022"
    study, _ = write_study(tmp_path, earth_engine, "landsat", more)
    study.map()
    earth_engine.reset()
    assert "Download of" in str(update(study, dry_run=True)) and not earth_engine.log
    assert update(study).ran == ("2021", "2022")
    earth_engine.reset()
    study.path.write_text(study.path.read_text() + "[output]\nyear = 2021")
    assert gf.Study.load(study.path).map().ran[-1] == "map"
    assert not any("computePixels" in request.path for request in earth_engine.log)
    earth_engine.reset()
    shutil.rmtree(study.results / ".cache")  # As on a new machine.
    assert update(study).ran == () and not earth_engine.log
    expected = read_raster(study.results / "map.tif")
    np.testing.assert_array_equal(read_raster(study.results / "periods/2021/map.tif"), expected)


def test_the_catalogue_is_asked_again_until_a_period_is_whole(tmp_path, earth_engine, monkeypatch):
    more = "[update]\nlast = 2022\nwait_days = 0\nevery = 'season'\nfirst = 2022-08-01"
    study, _ = write_study(tmp_path, earth_engine, "landsat", more)
    study.fit()
    collections = earth_engine.catalogue
    with monkeypatch.context() as patch:
        for name in collections:
            patch.setitem(collections, name, [])
        assert states(update(study, today=date(2022, 9, 1))) == {"2022-06-to-08": "no imagery"}
    assert states(update(study, today=date(2022, 9, 2))) == {"2022-06-to-08": "mapped"}
    earth_engine.reset()
    assert update(study, today=date(2022, 9, 3)).ran == () and len(earth_engine.log) == 1


def test_downloads_do_not_hide_scenes_that_came_late(tmp_path, earth_engine, monkeypatch):
    more = "[update]\nfirst = 2022\nlast = 2022\nwait_days = 0"
    study, _ = write_study(tmp_path, earth_engine, "landsat", more)
    study.fit()
    end = earth_engine.world.end
    with monkeypatch.context() as patch:
        for name, scenes in earth_engine.catalogue.items():
            patch.setitem(earth_engine.catalogue, name, scenes[::2])
        update(study, today=date.fromisoformat(str(end)).replace(year=2022) + timedelta(1))
    early = read_raster(study.results / "periods/2022/map.tif")
    assert update(study).ran == ("2022",)
    late = read_raster(study.results / "periods/2022/map.tif")
    shutil.rmtree(study.results / ".cache")
    write_study(tmp_path, earth_engine, "landsat", "[output]\nyear = 2022")[0].map()
    np.testing.assert_array_equal(late, read_raster(study.results / "map.tif"))
    assert not np.array_equal(early, late, equal_nan=True)
