import json
import shutil

import pytest
import rasterio.shutil
from filelock import FileLock

import gee_forest as gf
from gee_forest.study import map as map_step
from tests.makers import QUICK_MODEL, write_raster

ALL = ("sample", "fit", "map", "estimate", "report")


def run(path):
    return gf.Study.load(path).run()


def test_only_stale_steps_run(small):
    assert run(small.path).ran == ALL
    assert run(small.write()).ran == ()
    assert run(small.write(QUICK_MODEL + "seed = 1")).ran == ALL[1:]
    (small.results / "map.tif").unlink()
    assert run(small.path).ran == ("map",)
    write_raster(small.folder / "bands.tif", small.bands + 1, names=["height", "cover"])
    assert run(small.path).ran == ALL
    small.plots.loc[0, "volume"] += 1
    assert run(small.write(QUICK_MODEL + "seed = 1")).ran == ALL


def test_a_change_behind_a_virtual_raster_counts(small):
    rasterio.shutil.copy(small.folder / "bands.tif", small.folder / "a.vrt", driver="VRT")
    run(small.write(sources='[[rasters]]\npath = "a.vrt"'))
    write_raster(small.folder / "bands.tif", small.bands + 1, names=["height", "cover"])
    assert run(small.path).ran == ALL


def test_so_does_one_in_an_archive(small):
    path, archive = small.write(sources='[[rasters]]\npath = "a.vrt"'), small.folder / "a.zip"
    for more in (0, 1):
        write_raster(small.folder / "bands.tif", small.bands + more, names=["height", "cover"])
        shutil.make_archive(small.folder / "a", "zip", small.folder, "bands.tif")
        rasterio.shutil.copy(f"/vsizip/{archive}/bands.tif", small.folder / "a.vrt", driver="VRT")
        assert gf.Study.load(path).sample().ran == ("sample",)


def test_a_moved_study_is_still_current_and_a_rerun_is_identical(small, tmp_path_factory):
    run(small.path)
    copy = shutil.copytree(small.folder, tmp_path_factory.mktemp("x") / "林 a")
    assert run(copy).ran == ()
    before = small.snapshot()
    shutil.rmtree(small.results)
    run(small.path)
    assert {name for name, now in small.snapshot().items() if now != before[name]} <= {"run.json"}


def test_a_failed_run_leaves_old_results_whole_and_resumes(small, monkeypatch):
    run(small.path)
    before = small.snapshot()
    small.plots["volume"] *= 2
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(map_step, "write_map", lambda *a, **k: 1 / 0)
        run(small.write())
    assert small.snapshot() == before
    model = (small.results / ".cache/steps/fit/model.gfm").stat()
    run(small.path)
    same = {name for name, now in small.snapshot().items() if now == before[name]}
    assert same == {"pixel_sample.npz"}
    assert (small.results / "model.gfm").stat().st_mtime_ns == model.st_mtime_ns


def test_one_step_never_leaves_outdated_results_beside_its_own(small):
    run(small.path)
    result = gf.Study.load(small.write(QUICK_MODEL + "seed = 1")).fit()
    assert not {"map.tif", "report.html"} & set(small.snapshot())
    assert "map.tif was out of date" in str(result)
    assert list(json.loads(small.snapshot()["run.json"])["steps"]) == ["sample", "fit"]


def test_an_input_that_changes_midway_stops_the_run(small, monkeypatch):
    real = map_step.write_map

    def changing(*arguments, **options):
        (small.folder / "plots.csv").write_text("other")
        return real(*arguments, **options)

    monkeypatch.setattr(map_step, "write_map", changing)
    with pytest.raises(gf.InputError, match="changed during the run"):
        run(small.path)
    assert "map.tif" not in small.snapshot()


def test_other_people_s_files_and_edits_survive(small):
    small.results.mkdir()
    (small.results / "report.html").write_text("mine")
    with pytest.raises(gf.InputError, match="in the way"):
        run(small.path)
    (small.results / "report.html").rename(small.results / "mine.html")
    run(small.path)
    (small.results / "samples.csv").write_text("edited")
    assert run(small.path).ran == ("sample",)
    files = small.snapshot()
    assert (files["mine.html"], files["samples.edited-1.csv"]) == (b"mine", b"edited")


def test_two_studies_do_not_share_results(small):
    run(small.path)
    other = shutil.copy(small.path, small.folder / "other.toml")
    with pytest.raises(gf.InputError, match=r"results of .*study\.toml"):
        run(other)


def test_two_runs_do_not_share_a_folder(small):
    (small.results / ".cache").mkdir(parents=True)
    with FileLock(small.results / ".cache/lock"), pytest.raises(gf.GeeForestError, match="Another"):
        run(small.path)


def test_a_plan_writes_nothing(small):
    plan = gf.Study.load(small.path).plan()
    assert "map      will run" in plan and "60 x 60 pixels" in plan[-1]
    assert not small.results.exists()
