"""Results are whole or absent, whatever stops a run or changes under it."""

import errno
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import shapely
from geopandas import GeoSeries
from hypothesis import given
from hypothesis import strategies as st

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.files import together, unchanged
from gee_forest.study import fit, hashes
from gee_forest.study.estimate.table import write_layer as write_layer_of
from gee_forest.study.results import ResultsFolder, Steps
from tests.makers import UTM, SmallStudy, make_grid, write_layer, write_raster
from tests.update.conftest import STUDY, Forest

LINEAR = '[model]\nname = "mlr"\nselection = "none"\n'
FILES = {"one": ("a", "a.aux.xml", "b"), "two": ("c",), "three": ("d", "e")}


class Killed(BaseException):
    pass


def toy_run(root, key, worked):
    """Three steps, whose files hold their key."""
    folder = ResultsFolder(root / "results", root / "study.toml")
    steps = Steps(folder, dict.fromkeys(FILES, key), {})
    with folder.locked():
        for step, names in FILES.items():

            def work(scratch, step=step, names=names):
                worked.append(step)
                return {name: (scratch / name).write_text(key) for name in names}

            steps.do(step, work)
        steps.publish()


def contents(folder):
    files = (path for path in folder.glob("[!.]*") if path.name != "run.json")
    return {path.name: path.read_text() for path in files}


def stop_at(patch, number):
    """From that change to the disk on, each fails, so that no handler can tidy up."""
    calls = []

    def change(real, *arguments, **options):
        calls.append(arguments)
        if len(calls) > number:
            raise Killed
        return real(*arguments, **options)

    for name in ("replace", "rename", "unlink", "fsync"):
        patch.setattr(os, name, partial(change, getattr(os, name)))


@pytest.mark.parametrize("then", ["old", "new"])
def test_a_kill_at_any_change_to_the_disk_mixes_nothing_and_loses_no_work(tmp_path, then):
    for number in range(100):
        root, worked = tmp_path / str(number), []
        toy_run(root, "old", [])
        with pytest.MonkeyPatch.context() as patch:
            stop_at(patch, number)
            try:
                toy_run(root, "new", worked)
                break
            except Killed:
                pass
        left = set(contents(root / "results").values())
        assert left <= {json.loads((root / "results/run.json").read_text())["steps"]["one"]["key"]}
        toy_run(root, then, worked)
        assert contents(root / "results") == dict.fromkeys(sum(FILES.values(), ()), then)
        assert then == "old" or len(worked) <= len(FILES) + 1
    assert 20 < number < 99


def test_a_disk_that_fills_at_the_ledger_leaves_the_old_results(tmp_path, monkeypatch):
    toy_run(tmp_path, "old", [])
    before, publish = contents(tmp_path / "results"), Steps.publish

    def on_full_disk(steps):
        def full(descriptor):
            raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", full)
        publish(steps)

    monkeypatch.setattr(Steps, "publish", on_full_disk)
    with pytest.raises(OSError, match=r"No space.*run\.json"):
        toy_run(tmp_path, "new", [])
    assert contents(tmp_path / "results") == before


@given(
    st.sampled_from(["run.json", ".cache/hashes.json", ".cache/steps/two.json"]), st.floats(0, 0.99)
)
def test_a_cut_ledger_is_named_and_a_cut_cache_costs_only_time(tmp_path_factory, name, share):
    toy_run(root := tmp_path_factory.mktemp("cut"), "old", [])
    whole = (root / "results/run.json").read_bytes()
    (root / "results" / name).write_bytes(whole[: int(share * len(whole))])
    if name == "run.json":
        with pytest.raises(gf.InputError, match=r"run\.json is damaged"):
            toy_run(root, "new", [])
    else:
        toy_run(root, "new", [])
    assert set(contents(root / "results").values()) == {"old" if name == "run.json" else "new"}


def test_a_newer_ledger_is_refused_whatever_it_holds(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/run.json").write_text('{"format": 2}')
    with pytest.raises(gf.InputError, match="newer gee_forest"):
        toy_run(tmp_path, "new", [])


def test_files_written_together_are_never_mixed(tmp_path):
    def write(text, during=lambda: None):
        with together(tmp_path / "out/chm.tif") as scratch, unchanged([source]):
            for name in ("chm.tif", "chm_dtm.tif"):
                (scratch / name).write_text(text)
            during()

    (source := tmp_path / "source").write_text("1")
    for number in range(4):
        write("old")
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            stop_at(patch, number)
            write("new")
        assert len(set(contents(tmp_path / "out").values())) <= 1
    write("old")
    with pytest.raises(gf.InputError, match="source changed during the run"):
        write("new", lambda: source.write_text("22"))
    assert set(contents(tmp_path / "out").values()) == {"old"}


def test_an_output_takes_one_run_at_a_time_and_what_a_killed_one_left_goes(tmp_path):
    with together(output := tmp_path / "map.tif") as scratch:
        (scratch / "map.tif").write_text("first")
        with pytest.raises(gf.GeeForestError, match="Another run"), together(output):
            pass
        with together(tmp_path / "other.tif"):
            pass
    assert output.read_text() == "first"
    scratch.mkdir(parents=True)
    (scratch / "half.tif").touch()
    with together(output):
        pass
    assert list(tmp_path.iterdir()) == [output]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = SmallStudy(tmp_path_factory.mktemp("finished"))
    write_layer(study.folder / "region.shp", [shapely.box(*make_grid().bounds)])
    gf.Study.load(study.write(LINEAR + '[region]\npath = "region.shp"\n')).map()
    return study.folder


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """A mapped study, whose files count as old enough for their fingerprints to be remembered."""
    monkeypatch.setattr(hashes, "SETTLED_NS", -1)
    study = gf.Study.load(shutil.copytree(finished, tmp_path / "study"))
    assert study.map().ran == ()
    return study


def test_a_step_that_comes_out_otherwise_outdates_the_later_ones(study, monkeypatch):
    (study.results / "model.gfm").unlink()
    monkeypatch.setattr(fit, "ceiling", lambda *_: 1e6)  # As with another version of a library.
    (study.results / "periods").mkdir()
    found = study.fit()
    assert "map.tif was out of date" in str(found) and "maps of an earlier fit" in str(found)
    assert study.map().ran == ("map",)


def overwrite_in_place(path):
    status, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


SCALED = '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
CHANGES = {
    "same size and time": lambda folder: overwrite_in_place(folder / "bands.tif"),
    "a raster's sidecar": lambda folder: (folder / "bands.tif.aux.xml").write_text(SCALED),
    "a shapefile's sidecar": lambda folder: (folder / "region.cpg").unlink(),
    "the study file": lambda folder: (path := folder / "study.toml").write_text(
        path.read_text() + 'mask = "none"'
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_is_remembered_hides_no_change(study, change):
    CHANGES[change](study.path.parent)
    assert study.sample().ran == ("sample",)


def test_a_mask_that_appears_beside_the_source_of_a_virtual_raster_counts(small):
    rasterio.shutil.copy(small.folder / "bands.tif", small.folder / "all.vrt", driver="VRT")
    study = gf.Study.load(small.write(sources='[[rasters]]\npath = "all.vrt"'))
    assert study.sample().ran and not study.sample().ran
    write_raster(small.folder / "bands.tif.msk", small.bands[:1].astype("uint8"))
    assert study.sample().ran


def test_an_edit_in_the_journal_of_a_linked_geopackage_counts(small):
    write_layer(real := small.folder / "real.gpkg", [shapely.box(*make_grid().bounds)], age=[1])
    (small.folder / "link.gpkg").symlink_to(real)
    study = gf.Study.load(small.write('[region]\npath = "link.gpkg"'))
    with closing(sqlite3.connect(real, isolation_level=None)) as gis:
        gis.execute("PRAGMA journal_mode = WAL")
        assert study.sample().ran
        gis.execute("CREATE TABLE edited (id INTEGER)")
        assert study.sample().ran


def test_a_scale_in_the_sidecar_of_a_scene_counts(tmp_path):
    study, found = Forest(tmp_path).create().write(), []
    for scale in "0.0001", "0.0002":
        scaled = SCALED.replace(">2<", f">{scale}<")
        (tmp_path / "scenes/S2_20200701.tif.aux.xml").write_text(scaled)
        found.append(study.sample().samples["B4"][0])
    assert found[1] == pytest.approx(2 * found[0])


def test_metadata_that_appears_beside_a_single_scene_counts(tmp_path):
    one = STUDY.replace('"scenes"', '"scenes/S2_20200701.tif"')
    study = Forest(tmp_path).create().write(study=one)
    assert study.sample().ran
    item = {"type": "Feature", "stac_version": "1.0.0", "id": "S2_20200701", "assets": {}}
    item["properties"] = {"datetime": "2020-07-01T03:00:00Z", "eo:cloud_cover": 1}
    (tmp_path / "scenes/item.json").write_text(json.dumps(item))
    assert study.sample().ran


def test_a_sidecar_that_changes_midway_stops_the_run(study, monkeypatch):
    (study.results / "model.gfm").unlink()
    monkeypatch.setattr(fit, "run", lambda *_: CHANGES["a shapefile's sidecar"](folder) or {})
    folder = study.path.parent
    with pytest.raises(gf.InputError, match=r"region\.shp changed during the run"):
        study.fit()


def test_renamed_results_stay_current(study):
    study.results.rename(study.path.with_name("other"))
    study.path.write_text(study.path.read_text() + '[output]\nfolder = "other"')
    assert study.map().ran == ()


def test_read_only_results_can_be_read_and_are_named_when_stale(study, monkeypatch, capsys):
    def read_only(path, *arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(Path, "mkdir", read_only)
    assert study.map().ran == ()
    with pytest.raises(SystemExit, match="2"):
        main(["run", str(study.path)])
    assert f"Read-only file system: {study.results}" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize("share", [0.02, 0.75, 0.99])
def test_a_geopackage_that_does_not_fit_is_not_passed_off_as_whole(tmp_path, share):
    import resource

    shapes = GeoSeries([shapely.box(0, 0, 1, 1)], crs=UTM)
    units, table = SimpleNamespace(names=["all", "a"], shapes=shapes), pd.DataFrame({"unit": ["a"]})
    write_layer_of(table, units, whole := tmp_path / "whole.gpkg")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"too large.*cut\.gpkg"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * whole.stat().st_size), limits[1]))
        try:
            write_layer_of(table, units, tmp_path / "cut.gpkg")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [whole]


def test_a_scene_that_is_added_at_any_depth_counts(tmp_path):
    forest = Forest(tmp_path).create()
    (tmp_path / "scenes/later").mkdir()
    study = gf.Study.load(forest.path)
    assert study.sample().ran and not study.sample().ran
    forest.add_scene("2020-08-01")
    (tmp_path / "scenes/S2_20200801.tif").rename(tmp_path / "scenes/later/S2_20200801.tif")
    assert study.sample().ran
    forest.add_scene("2021-08-01")
    assert not study.sample().ran


def test_a_rerun_with_nothing_to_do_loads_no_heavy_library(study):
    command = [sys.executable, "-X", "importtime", "-m", "gee_forest", "map", study.path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout.count("up to date") == 3
    assert not re.findall(r"\| +(pandas|shapely|rasterio|joblib|numba|ee)$", result.stderr, re.M)


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_leaves_no_scratch_file_and_no_traceback(tmp_path, stop):
    script = (
        "import pathlib, signal, gee_forest as gf, gee_forest.cli, gee_forest.files\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def predict(*arguments, **options):\n"
        "    with gf.files.together(pathlib.Path('out.tif')):\n"
        f"        signal.raise_signal({int(stop)})\n"
        "gf.predict = predict\n"
        "gf.cli.main(['predict', 'model.gfm', 'in.tif', '-o', 'out.tif'])"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 128 + stop and b"Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())
