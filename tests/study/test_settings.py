import re
from datetime import date
from pathlib import Path

import pytest

import gee_forest as gf

PLOTS = '[plots]\npath = "p.csv"\ntarget = "v"\n'
IMAGERY = '[[imagery]]\nsensor = "sentinel-2"\nstart = 2020-04-01\nend = 2020-09-30\n'


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.toml").write_text(text, encoding=encoding)
    return gf.Study.load(tmp_path).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLOTS + 'predicters = "a"', r"\[plots\]: unknown key 'predicters'. Did you mean 'predic"),
        (PLOTS + IMAGERY + "[modle]", "Did you mean 'model'"),
        (PLOTS + IMAGERY + '[model]\nname = "xgbost"', r"\[model\] name: .* 'xgboost'"),
        (PLOTS + IMAGERY + "[validation]\nfolds = 1", r"\[validation\] folds: .* 2, not 1"),
        (PLOTS + IMAGERY.replace("2020-09", "2019-09"), r"imagery\]\] number 1: the period ends"),
        (PLOTS + IMAGERY.replace("2020", "2012"), "no scenes in the period"),
        (PLOTS + IMAGERY.replace("2020-04-01", '"01/04/2020"'), "year-month-day"),
        (PLOTS + IMAGERY.replace("2020-04-01", "2020"), "year-month-day"),
        (PLOTS + IMAGERY + 'cloud_mask = "qa60"', "no cloud mask 'qa60'"),
        (PLOTS + '[[rasters]]\npath = "data\\trees.tif"', "write paths with /"),
        (PLOTS + 'predictors = ["B*"]\n[region]\npath = "a.gpkg"', r"\(B\*\) have no source"),
        (PLOTS, "no features"),
        ("version = 2\nnovelty = 1\n" + PLOTS, "version 2. Upgrade"),
        ('[plots]\npath = "p.csv"', r"\[plots\] target is missing"),
        (PLOTS + "unit = m3", "not valid TOML.*line 4"),
        (PLOTS + 'mask = "none"', r"unknown key 'mask'.* key of \[region\]"),
        (PLOTS + "radius_m = true", "`radius_m` cannot be true"),
        (PLOTS + 'target = "w"', "given twice"),
        ("a = " + "9" * 5000, "not valid TOML"),
        ("a" + ".a" * 100_000 + " = 1", "more than 100 levels deep"),
        ("#" * 1_000_001, "up to 1 MB"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("a = " + ("{a" + ".a" * 90 + " = ") * 90 + "1" + "}" * 90, "not valid TOML"),
    ],
    ids=lambda value: value[-24:],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(gf.InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_as_people_type_and_save_it(tmp_path, encoding):
    text = (
        "[Plots]\nPath = '数据\\样地调查.csv'\ntarget = '每公顷蓄积量'\ncrs = 32650\n"
        '[imagery]\nsensor = "Sentinel 2"\nstart = "2020/4/1"\nend = 2020-09-30\nindices = "ndvi"\n'
    )
    settings = load(tmp_path, text, encoding)
    (imagery,) = settings.imagery
    assert (settings.plots.path, settings.plots.target) == (
        Path("数据/样地调查.csv"),
        "每公顷蓄积量",
    )
    assert (imagery.sensor, imagery.start) == ("sentinel-2", date(2020, 4, 1))
    assert imagery.indices == ("ndvi",)


@pytest.mark.parametrize(
    ("line", "mended"),
    [
        ('path = "C:\\Users\\me\\p.csv"', 'path = "C:/Users/me/p.csv"'),
        ('path = "data\\new\\plots.csv"', 'path = "data/new/plots.csv"'),
        ("unit = “m3/ha”", 'unit = "m3/ha"'),
        ("crs: EPSG:32650  # UTM", 'crs = "EPSG:32650"'),
        ('predictors ＝ ["B2"，"B3"]', 'predictors = ["B2","B3"]'),
        ("radius_m = 12,5", "radius_m = 12.5"),
        ("ratios = True", "ratios = true"),
    ],
)
def test_a_slip_is_shown_mended(tmp_path, line, mended):
    with pytest.raises(gf.InputError, match=f"line 2.*{re.escape(mended)}$"):
        load(tmp_path, f"[plots]\n{line}\n")


def test_a_path_may_be_copied_from_windows_or_start_with_a_tilde(tmp_path):
    rasters = """[[rasters]]\npath = ['"a\\b.tif"', "~c.tif"]"""
    assert load(tmp_path, PLOTS + rasters).raster_files == [Path("a/b.tif"), Path("~c.tif")]
