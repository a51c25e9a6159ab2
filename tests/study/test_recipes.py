"""What `init` writes. tests/notebooks runs each recipe."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.plots.plots import read_plots
from gee_forest.study.recipes import RECIPES
from gee_forest.study.recipes.synthetic_inputs import synthetic_inputs
from gee_forest.study.template import _quoted, _relative
from tests.makers import NORTH, WEST, make_grid, write_layer, write_raster

ODD = 'a "b" $plots {c} \\ #'
FILLED = {
    "region": {"path": Path("stands.gpkg"), "mask": "none"},
    "imagery": {"start": "2022-05-01", "end": "2022-09-30"},
    "earthengine": {"project": "none", "url": "http://127.0.0.1:9"},
}


@pytest.fixture
def plots(tmp_path):
    rows = range(24)
    columns = {
        "lon": [117 + n / 1e4 for n in rows],
        "lat": 27.12,
        ODD: [50.5 + n for n in rows],
        "type": ["水", 'x"\ny = 1'] * 12,
        "code": [1, 2, 3] * 8,
    }
    pd.DataFrame(columns).to_csv(tmp_path / "$plots #1.csv", index=False)
    write_layer(tmp_path / "stands.gpkg", [box(WEST, NORTH - 90, WEST + 90, NORTH)], kind=["oak"])
    return tmp_path / "$plots #1.csv"


def written(plots, target, recipe=None, **options):
    path = gf.init(plots, target=target, recipe=recipe, output=plots.parent / "a.toml", **options)
    return path, tomllib.loads(path.read_text(encoding="utf-8"))


def filled(plots, recipe, **more):
    settings = {"plots": {"unit": "m3/ha"}} | FILLED | more
    study = gf.Study.load(written(plots, ODD, recipe, settings=settings)[0])
    return study.settings, [one.name for one in study.open()[1].features]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_names_what_is_left_to_do(plots, recipe):
    target = ODD if RECIPES[recipe] == "regression" else "type"
    path, content = written(plots, target, recipe)
    assert (content["plots"]["path"], content["plots"]["target"]) == (plots.name, target)
    lines = path.read_text(encoding="utf-8").splitlines()
    assert "y = 1" not in lines and "# [design]" in lines and "# [model]" not in lines
    with pytest.raises(gf.InputError, match=r"(?s)TO DO.*\[imagery\] start.*\] project"):
        gf.Study.load(path)


def test_the_bayesian_recipe_has_its_paper_s_features(plots):
    heights = make_grid((45, 45), size=2)
    write_raster(plots.parent / "h.tif", heights.pixel_areas_m2(heights.whole), heights)
    layers = {"rasters": {"path": "h.tif"}, "polygons": {"path": "stands.gpkg"}}
    layers["polygons"]["categories"] = "kind"
    settings, names = filled(plots, "hierarchical-bayes", **layers)
    assert len(names) == (10 + 4) * 5 + (4 + 9) + 2
    assert {"B8A_sd_3x3", "RVI_max_3x3", "chm_p90_13x13", "kind", "aspect_class"} < set(names)
    assert list(settings.model.feature_sets) == ["optical", "height", "both"]
    assert (settings.validation.method, settings.validation.folds) == ("k-fold", 10)


def test_the_knn_recipe_has_its_paper_s_features_and_models(plots):
    settings, names = filled(plots, "mahalanobis-knn")
    assert len(names) == 10 + 10 * 9 + 6 + 10 * 8
    assert set(settings.model.name) == {"knn", "mlr", "svm", "rf"}
    assert (settings.validation.method, settings.validation.folds) == ("k-fold", 10)


def test_the_boosting_recipe_has_its_paper_s_features(plots):
    settings, names = filled(plots, "greedy-boosting")
    assert len(names) == 6 + 11 and settings.imagery[0].composite == "mean"


@pytest.mark.parametrize(
    ("target", "recipe", "message"),
    [
        ("type", "spline-pls", "maps amounts, but 'type' holds classes.*hierarchical-vote"),
        (ODD, "hierarchical-vote", "maps classes, but .* holds amounts.*spline-pls"),
        (ODD, "spline_pls", "Did you mean 'spline-pls'"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(plots, target, recipe, message):
    with pytest.raises(gf.InputError, match=message):
        written(plots, target, recipe)
    assert not (plots.parent / "a.toml").exists()


def test_few_whole_numbers_are_asked_about_unless_a_recipe_or_the_task_tells(plots):
    with pytest.raises(gf.InputError, match=r"\[plots\] task"):
        gf.Study.load(written(plots, "code")[0])
    for options, task in [
        ({"recipe": "hierarchical-vote"}, "classification"),
        ({"recipe": "spline-pls"}, "regression"),
        ({"settings": {"plots": {"task": "classification"}}}, "classification"),
    ]:
        assert written(plots, "code", overwrite=True, **options)[1]["plots"]["task"] == task


def test_every_line_offered_for_labels_is_a_valid_setting(plots):
    path, _ = written(plots, "type")
    text = re.sub(r"^# (\[|\w+ = )", r"\1", path.read_text(encoding="utf-8"), flags=re.M)
    path.write_text(text, encoding="utf-8")
    settings = gf.Study.load(path).settings
    assert settings.classes.hierarchy and settings.units and not settings.plots.unit


def test_settings_add_change_and_remove_keys_and_keep_the_comments(plots):
    settings = {"title": ODD, "terrain": None, "validation": {"test_share": 0.5}, "design": {}}
    path, content = written(plots, ODD, "spline-pls", settings=settings)
    assert content["title"] == ODD and "terrain" not in content
    assert content["validation"]["test_share"] == 0.5 and content["validation"]["outlier_sd"] == 2
    assert "Yang" in path.read_text(encoding="utf-8")
    with pytest.raises(gf.InputError, match="already exists"):
        gf.init(plots, target=ODD, output=plots, overwrite=True)


def test_the_command_takes_a_recipe(plots, monkeypatch):
    monkeypatch.chdir(plots.parent)
    with pytest.raises(SystemExit, match="0"):
        main(["init", plots.name, "--target", "code", "--recipe", "greedy-boosting"])
    assert "landsat-8" in Path("study.toml").read_text(encoding="utf-8")


def test_the_command_can_be_told_how_to_read_a_doubtful_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{n};{n + 1},{n:03}\n" for n in range(24))
    Path("p.csv").write_text(f"plot;објем\n{rows}", encoding="iso8859-5")
    how = ["--encoding", "iso8859-5", "--decimal", ","]
    with pytest.raises(SystemExit, match="0"):
        main(["init", "p.csv", "--target", "објем", *how])
    keys = tomllib.loads(Path("study.toml").read_text(encoding="utf-8"))["plots"]
    assert read_plots(keys.pop("path"), **keys, need_location=False).target[1] == 2.001


def test_a_recipe_asks_for_the_places_that_the_file_leaves_open(tmp_path):
    plots = tmp_path / "p.csv"
    plots.write_text("x,y,year\n" + "".join(f"{n}.5,{n}.5,{n}.5\n" for n in range(24)))

    def asked(target, **given):
        options = {"settings": {"plots": given}, "overwrite": True}
        keys = written(plots, target, "spline-pls", **options)[1]["plots"]
        assert list(keys.values()).count(target) == 1
        return {key for key, value in keys.items() if value == "TO DO"} - {"unit"}

    assert asked("year") == {"crs"}
    assert asked("year", crs="EPSG:32650") == set()
    assert asked("y") == {"x", "y", "crs"}


def test_settings_come_before_the_examples_and_replace_theirs(plots):
    settings = FILLED | {"plots": {"unit": "t/ha"}, "model": {"seed": np.int64(3)}}
    settings["design"] = {"kind": "random"}
    path, _ = written(plots, ODD, settings=settings)
    text = path.read_text(encoding="utf-8")
    content = tomllib.loads(re.sub(r"^# (\[|\w+ = )", r"\1", text, flags=re.M))
    assert (content["plots"]["unit"], content["model"]) == ("t/ha", {"seed": 3})
    assert "TO DO" not in text and "units" in content


def test_a_name_that_is_not_unicode_is_refused():
    with pytest.raises(gf.InputError, match="Rename it"):
        _relative(Path("p\udcff.csv"), Path())


def test_a_notebook_without_a_project_says_so(tmp_path):
    with pytest.raises(gf.InputError, match="run that cell again"):
        synthetic_inputs(tmp_path, {"project": "TO DO", "url": "http://127.0.0.1:9"})


@given(st.text())
def test_any_name_stays_text_as_a_value_and_in_a_comment(name):
    assert tomllib.loads(f"# {_quoted(name)}\na = {_quoted(name)}") == {"a": name}
