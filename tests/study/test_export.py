"""A study's exports, through the real clients and the stand-in."""

import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from numpy.testing import assert_array_equal

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.earthengine.collected import SPOT_CHECKS
from gee_forest.earthengine.ledger import Ledger
from gee_forest.earthengine.manifest import band_name
from gee_forest.local.raster import Raster
from gee_forest.study.export.run import export
from gee_forest.study.export.tasks import tasks
from tests.makers import make_grid, read_raster, write_layer, write_raster

STUDY = """
[plots]
path = "plots.csv"
target = "{target}"
crs = "{world.crs}"
[region]
path = "region.gpkg"
mask = "forest.gpkg"
[[imagery]]
sensor = "landsat"
start = {world.start}
end = {end}
bands = ["SR_B4", "SR_B5"]
indices = []
[features]
formulas = {{ "比值" = "SR_B5 / SR_B4" }}
[grid]
resolution = 10
[model]
name = "rf"
selection = "none"
parameters = {{ n_estimators = 5 }}
[earthengine]
project = "{server.project}"
url = "{server.url}"
[output]
tile_size = 128
{output}
[export]
to = "gs://test-bucket/out"
piece = 256
{more}
"""
ASSETS = "projects/test-project/assets/maps"


@pytest.fixture
def new_study(tmp_path, earth_engine, monkeypatch):
    """Studies of a region of 295 x 295 pixels, whose fourth piece is empty."""
    monkeypatch.setattr("gee_forest.earthengine.tasks.FIRST_PAUSE_S", 0.001)
    world, random = earth_engine.world, np.random.default_rng(0)
    west, south, east, north = shapely.box(*world.bounds).buffer(-25).bounds
    x, y = random.uniform((west, north - 1400), (west + 1400, north), (50, 2)).T
    x[0], y[0] = shapely.box(*world.always_cloudy).centroid.coords[0]
    volume = world.volume(x, y)
    plots = {"x": x, "y": y, "volume": volume, "kind": np.where(volume > volume.mean(), "a", "b")}

    def make(name="study", more="", output="", end=world.end, target="volume"):
        (folder := tmp_path / name).mkdir(exist_ok=True)
        if not (folder / "plots.csv").exists():
            pd.DataFrame(plots).to_csv(folder / "plots.csv", index=False)
            corners = [(west, north), (east, north), (east - 500, south + 500), (west, south)]
            write_layer(folder / "region.gpkg", [shapely.Polygon(corners)], world.crs)
            forest = shapely.box(west, south, east, north - 100)
            write_layer(folder / "forest.gpkg", [forest], world.crs)
        options = {"more": more, "output": output, "end": end, "target": target}
        text = STUDY.format(world=world, server=earth_engine, **options)
        (folder / "study.toml").write_text(text, encoding="utf-8")
        return gf.Study.load(folder)

    return make


def run(capsys, *words):
    with pytest.raises(SystemExit) as ended:
        main([str(word) for word in words])
    shown = capsys.readouterr()
    return ended.value.code, shown.out + shown.err


def points_sampled(server):
    requests = server.requests("computeFeatures")
    return sum(request.text.count("GeometryConstructors.Point") for request in requests)


def test_collected_features_serve_the_map_and_predict(new_study, earth_engine, tmp_path):
    plain, study = new_study("plain"), new_study()
    plain.map()
    expected = read_raster(plain.results / "map.tif")
    (folder,) = export(study, "features", wait=True).collected
    pieces = sorted(folder.glob("*.tif"))
    assert len(pieces) == 3

    earth_engine.log.clear()
    study.map()
    assert not earth_engine.requests("computePixels")
    assert_array_equal(read_raster(study.results / "map.tif"), expected)
    assert export(study, "features", wait=True).collected == (folder,)
    assert not earth_engine.requests("exportImage", "storageDownload")

    model, output = study.results / "model.gfm", tmp_path / "out.tif"
    gf.predict(model, "gs://test-bucket/out", output, connection=study.open()[1].connection)
    assert Raster(output).grid.place_in(Raster(plain.results / "map.tif").grid) == (0, 0, 295, 295)
    assert_array_equal(np.where(np.isnan(expected), np.nan, read_raster(output)), expected)
    pieces[-1].unlink()
    with pytest.raises(gf.InputError, match=f"lacks {pieces[-1].name}"):
        gf.predict(model, folder, output)

    # Other imagery is another feature, whatever its name.
    new_study(end="2022-08-31").map()
    assert earth_engine.requests("computePixels")


@pytest.mark.parametrize(("target", "output"), [("volume", ""), ("kind", "min_area_ha = 0.3")])
def test_a_collected_prediction_is_the_study_s_map(new_study, earth_engine, target, output):
    plain, study = (new_study(name, output=output, target=target) for name in ("plain", "study"))
    plain.map()
    (folder,) = export(study, wait=True).collected
    earth_engine.log.clear()
    assert "inside Earth Engine" in study.map().facts["map"]["route"]
    for name in "map.tif", "uncertainty.tif":
        with rasterio.open(folder / name) as found, rasterio.open(plain.results / name) as local:
            assert (found.transform, found.dtypes) == (local.transform, local.dtypes)
            assert found.descriptions == local.descriptions
            np.testing.assert_allclose(found.read(), local.read(), rtol=1e-5, atol=1e-5)
        assert_array_equal(read_raster(study.results / name), read_raster(folder / name))
    assert not any("decisionTree" in one.text for one in earth_engine.requests("computePixels"))


def test_many_plots_are_sampled_through_tables(new_study, earth_engine, monkeypatch):
    monkeypatch.setattr("gee_forest.study.export.samples.PIXELS_PER_TASK", 20)
    plain, study = new_study("plain"), new_study(more="sample_above = 10\nwait_minutes = 0")
    plain.sample()
    assert not earth_engine.batch.operations
    earth_engine.log.clear()
    earth_engine.batch.polls = 2
    with pytest.raises(gf.EarthEngineError, match="still running"):
        study.sample()
    study.sample()
    assert study.sample().ran == ()
    expected = (plain.results / "samples.csv").read_bytes()
    assert b"masked pixel" in expected
    assert (study.results / "samples.csv").read_bytes() == expected
    shutil.rmtree(study.results)
    study.sample()
    assert len(earth_engine.batch.operations) == 3
    assert points_sampled(earth_engine) <= 2 * SPOT_CHECKS
    table = next(study.path.with_name("exports").glob("*/*.csv"))
    table.write_bytes(table.read_bytes() + b"\n")
    assert study.sample().ran == ("sample",)


def test_a_table_serves_only_its_own_pixels_and_features(new_study, earth_engine):
    export(new_study(), "samples", wait=True)
    studies = [new_study("plain"), new_study()]
    for study in studies:
        plots = pd.read_csv(study.path.with_name("plots.csv"))
        plots.loc[3, "x"] += 60
        plots.to_csv(study.path.with_name("plots.csv"), index=False)
        # The grid's corner moves, and with it every row and column.
        outline = shapely.box(*earth_engine.world.bounds).buffer(300)
        study.path.with_name("region.gpkg").unlink()
        write_layer(study.path.with_name("region.gpkg"), [outline], earth_engine.world.crs)
        earth_engine.log.clear()
        study.sample()
    assert 1 < points_sampled(earth_engine) <= 1 + SPOT_CHECKS
    assert len({(study.results / "samples.csv").read_bytes() for study in studies}) == 1
    shorter = [new_study(name, end="2022-07-15") for name in ("plain", "study")]
    assert len({(one.sample().folder / "samples.csv").read_bytes() for one in shorter}) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-3],
        lambda text: text[: text.rindex(b"\n", 0, -1) + 1],
        lambda text: text + text.splitlines(keepends=True)[1],
        lambda text: text[: text.rindex(b",") + 1] + b"\n",
        lambda text: text.replace(b"SR_B4", b"other"),
        lambda text: b"",
    ],
)
def test_an_incomplete_table_is_refused(new_study, earth_engine, damage):
    (task,) = export(study := new_study(), "samples", to="drive://forest", wait=True).tasks
    table = earth_engine.batch.drive[f"forest/{task.name}.csv"]
    (study.path.parent / "exports" / task.name / f"{task.name}.csv").write_bytes(damage(table))
    with pytest.raises(gf.InputError, match="lacks some rows or values"):
        tasks(study, "collect")


def test_a_rounded_table_is_refused(new_study, earth_engine):
    (task,) = export(study := new_study(), "samples", to="drive://forest", wait=True).tasks
    table = pd.read_csv(io.BytesIO(earth_engine.batch.drive[f"forest/{task.name}.csv"]))
    path = study.path.parent / "exports" / task.name / f"{task.name}.csv"
    table.to_csv(path, float_format="%.4g")
    tasks(study, "collect")
    with pytest.raises(gf.InputError, match="differs from what Earth Engine gives"):
        study.sample()


def test_files_from_drive_are_checked_and_collected(new_study, earth_engine):
    (task,) = export(study := new_study(), "all-features", to="drive://forest", wait=True).tasks
    folder = study.path.parent / "exports" / task.name
    for name, content in earth_engine.batch.drive.items():
        with pytest.raises(gf.InputError, match=f"Download {name.removeprefix('forest/')}"):
            tasks(study, "collect")
        (path := folder / name.removeprefix("forest/")).write_bytes(content)
    with rasterio.open(path) as dataset:
        assert dataset.descriptions == ("SR_B4", "SR_B5", band_name("比值"))
        assert set(dataset.dtypes) == {"float32"} and dataset.nodata == np.finfo("float32").min
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(gf.InputError, match=path.name):
        tasks(study, "collect")
    path.write_bytes(content)
    assert tasks(study, "collect").collected == (folder,)

    (manifest,) = folder.glob("*.json")
    edited = json.loads(manifest.read_bytes())
    edited["bands"].reverse()
    manifest.write_text(json.dumps(edited))
    with pytest.raises(gf.InputError, match="damaged, edited or renamed"):
        study.map()


def test_an_asset_keeps_its_mask_and_can_be_a_source(new_study, earth_engine):
    study, band = new_study(), band_name("比值")
    (task,) = export(study, "all-features", to=ASSETS, wait=True).tasks
    text = study.path.read_text(encoding="utf-8")
    text += f'[[assets]]\nid = "{task.output}"\nbands = ["{band}"]\nresampling = "nearest"\n'
    study.path.write_text(text, encoding="utf-8")
    samples = pd.read_csv(gf.Study.load(study.path).sample().folder / "samples.csv")
    assert_array_equal(samples.filter(like=band).iloc[:, 0], samples["比值"])


def test_a_dry_run_asks_nothing(new_study, earth_engine, capsys):
    study = new_study()
    _, features = run(capsys, "export", study.path, "--what", "all-features", "--dry-run")
    _, samples = run(capsys, "export", study.path, "--what", "samples", "--dry-run")
    assert not earth_engine.log and not (study.path.parent / "exports").exists()
    pixels = 295**2 - 39**2
    assert f"pixels    {pixels:,} of" in features and f"{pixels * 3 * 4 / 1e6:.1f} MB" in features
    assert "3 to download" in features and "tasks     1" in features
    assert "pixels    50 of" in samples


def test_sources_on_disk_are_named(new_study, earth_engine, small):
    with pytest.raises(gf.InputError, match=r"height \(bands.tif\), cover"):
        export(gf.Study.load(small.path), "features", to=ASSETS)
    study = new_study(more='[[rasters]]\npath = "chm.tif"')
    west, _, _, north = earth_engine.world.bounds
    heights = np.random.default_rng(0).random((300, 300))
    write_raster(study.path.with_name("chm.tif"), heights, make_grid((300, 300), 10, west, north))
    with pytest.raises(gf.InputError, match=r"cannot run in Earth Engine.*chm \(chm.tif\)"):
        export(study)
    assert "Left out, as their sources are on this computer: chm" in str(export(study, "features"))


def test_a_wrong_bucket_costs_no_task(new_study, earth_engine):
    with pytest.raises(gf.InputError, match="has no gs://misspelt"):
        export(new_study(), "samples", to="gs://misspelt")
    assert not earth_engine.batch.operations


def test_the_life_of_a_task_on_the_command_line(new_study, earth_engine, capsys, monkeypatch):
    monkeypatch.chdir(new_study().path.parent)
    assert run(capsys, "tasks") == (0, "There are no tasks to show.\n")
    earth_engine.batch.polls = 1000
    task = run(capsys, "export", "--what", "samples")[1].split()[0]
    code, text = run(capsys, "tasks", "wait", "--minutes", 0)
    assert code == 1 and "still running" in text
    assert run(capsys, "tasks", "cancel")[0] == run(capsys, "tasks", "retry", "--id", "x")[0] == 2
    assert "cancelled" in run(capsys, "tasks", "cancel", "--id", task)[1]
    code, text = run(capsys, "export", "--what", "samples")
    assert code == 1 and f"tasks retry --id {task}" in text

    earth_engine.batch.polls = 1
    earth_engine.batch.fail_next("Computation timed out.")
    run(capsys, "tasks", "retry", "--all")
    code, text = run(capsys, "tasks", "wait")
    assert code == 1 and "Computation timed out." in text
    run(capsys, "tasks", "retry", "--id", task)
    assert "succeeded" in run(capsys, "tasks", "study.toml")[1]

    earth_engine.buckets["test-bucket"].clear()
    code, text = run(capsys, "tasks", "collect")
    assert code == 1 and ".csv. If that was deleted" in text
    run(capsys, "tasks", "retry", "--id", task)
    assert "Collected in" in run(capsys, "tasks", "collect")[1]
    assert len(earth_engine.batch.operations) == 4


def test_waiting_covers_a_task_that_a_kill_left_unconfirmed(new_study, earth_engine):
    earth_engine.batch.polls = 3
    export(study := new_study(), "samples")
    ledger = Ledger(study.path.with_name("exports"))
    for task in ledger.read().values():
        ledger.record(task.changed(state="unconfirmed", operation=None))
    assert [task.state for task in tasks(study, "wait").tasks] == ["succeeded"]
    assert len(earth_engine.batch.operations) == 1


def test_a_repeated_task_replaces_what_was_collected(new_study, earth_engine):
    first = export(study := new_study(), wait=True)
    (task,), (folder,) = first.tasks, first.collected
    before = read_raster(folder / "map.tif")
    assert study.map().ran == ("map",) and study.map().ran == ()
    tasks(study, "retry", task.id)
    tasks(study, "wait")
    # As if its sources had changed meanwhile. The file keeps its size.
    bucket, name = earth_engine.buckets["test-bucket"], f"{task.name}-{0:010d}-{0:010d}.tif"
    values, counts = np.unique(before[:256, :256][before[:256, :256] > 0], return_counts=True)
    rare = values[counts.argmin()]
    at, new = tuple(np.argwhere(before == rare)[0]), np.float32(123).tobytes()
    bucket[f"out/{name}"] = bucket[f"out/{name}"].replace(rare.tobytes(), new)
    earth_engine.log.clear()
    tasks(study, "collect")
    assert read_raster(folder / "map.tif")[at] == 123 != before[at]
    assert len(earth_engine.requests("storageDownload")) == 1
    (sidecar := folder / f"{name}.aux.xml").write_text("<PAMDataset/>")
    assert study.map().ran == ("map",)
    assert read_raster(study.results / "map.tif")[at] == 123
    sidecar.write_text("<PAMDataset></PAMDataset>")
    assert study.map().ran == ()

    # Replaced by hand, as from Drive.
    content = (folder / name).read_bytes()
    for value in values:
        content = content.replace(value.tobytes(), new)
    (folder / name).write_bytes(content)
    for make_map in (lambda: tasks(study, "collect"), study.map, study.map):
        with pytest.raises(gf.InputError, match="differ from the values sampled"):
            make_map()
    assert read_raster(folder / "map.tif")[90, 90] == before[90, 90]
    shutil.rmtree(folder)
    assert study.map().ran == ()


def test_imagery_that_changed_since_the_fit_gives_no_map(new_study, earth_engine, monkeypatch):
    (study := new_study()).fit()
    monkeypatch.setitem(earth_engine.catalogue, "LANDSAT/LC09/C02/T1_L2", [])
    for cache_is_deleted in (False, True, False):
        if cache_is_deleted:
            shutil.rmtree(study.results / ".cache")
        with pytest.raises(gf.InputError, match="differ from the values sampled"):
            study.map()
    assert not (study.results / "map.tif").exists()
    shutil.rmtree(study.results)
    assert study.map().ran == ("sample", "fit", "map")
