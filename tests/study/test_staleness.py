"""Every setting that a step can depend on is in its key."""

import shutil
import typing
from copy import copy
from pathlib import Path

import pytest
import shapely
from pydantic import BaseModel

import gee_forest as gf
from gee_forest.study import runner
from gee_forest.study.settings import Settings
from gee_forest.study.staleness import input_hashes, step_keys
from gee_forest.study.steps import STEPS
from tests.makers import UTM, make_grid, write_layer

IDLE = {"earthengine.project", "earthengine.key_file", "earthengine.workers", "output.folder"}
# Sampling loads the columns of `by` with the plots. Fitting has its keys of [output].
READ_EARLY = {"sample": {"validation"}, "fit": {"output"}}
NOT_OF_RUNS = {"export", "update"}


def kinds_in(annotation):
    yield annotation
    for part in typing.get_args(annotation):
        yield from kinds_in(part)


def sections():
    """Each top-level name, with its class if it is a section."""
    for name, field in Settings.model_fields.items():
        kinds = (one for one in kinds_in(field.annotation) if isinstance(one, type))
        yield name, next((one for one in kinds if issubclass(one, BaseModel)), None)


def with_value(settings, name, kind, key, value):
    """Unchecked, so that one value serves every key."""
    if kind:
        value = kind.model_construct(**dict.fromkeys(kind.model_fields) | {key: value})
        value = (value,) if isinstance(getattr(settings, name), tuple) else value
    return settings.model_copy(update={name: value})


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_setting_changes_a_key(small, monkeypatch):
    inputs = gf.Study.load(small.path).open()[1]
    assert inputs.features  # They are remembered, so only the settings differ below.
    monkeypatch.setattr(Settings, "makes_map", True)
    monkeypatch.setattr("gee_forest.study.staleness._sampled_shifts", lambda inputs: [0])
    monkeypatch.setattr("gee_forest.study.staleness.map_shift", lambda settings: 0)

    def last_key(*change):
        changed = copy(inputs)
        changed.settings = with_value(inputs.settings, *change)
        return step_keys(changed, {})["report"]

    idle = {
        f"{name}.{key}"
        for name, kind in sections()
        for key in (kind.model_fields if kind else [""])
        if name not in NOT_OF_RUNS
        and last_key(name, kind, key, Path("a")) == last_key(name, kind, key, Path("b"))
    }
    assert idle == IDLE


def test_the_style_that_a_model_file_carries_is_in_the_key_of_the_fit(small):
    def key(output):
        return step_keys(gf.Study.load(small.write(f"[output]\n{output}")).open()[1], {})["fit"]

    assert key("") == key("tile_size = 64") != key("min_area_ha = 1")
    assert key("") != key('colours = { oak = "red" }')


def test_the_order_of_a_table_counts(small):
    def keys(entries):
        study = gf.Study.load(small.write(f"[model]\nfeature_sets = {{ {entries} }}"))
        return step_keys(study.open()[1], {})

    one, other = keys('a = "height", b = "cover"'), keys('b = "cover", a = "height"')
    assert one["sample"] == other["sample"] and one["fit"] != other["fit"]


def test_every_kind_of_file_that_a_study_can_name_is_fingerprinted(small):
    """A new key for a file fails here until it is in this study, and so in `input_hashes`."""
    for name in ("region", "mask", "exclude", "polygons", "units", "strata", "trees", "table"):
        (small.folder / f"{name}.gpkg").write_text(name)
    for name in ("dem", "like"):
        (small.folder / f"{name}.tif").write_bytes((small.folder / "bands.tif").read_bytes())
    more = """
        [region]\npath = "region.gpkg"\nmask = "mask.gpkg"\nexclude = "exclude.gpkg"
        [[polygons]]\npath = "polygons.gpkg"\nfields = "age"
        [terrain]\ndem = "dem.tif"\n[grid]\nlike = "like.tif"
        [units]\npath = "units.gpkg"\n[estimate]\nstrata = "strata.gpkg"
        [trees]\npath = "trees.gpkg"\ntable = "table.gpkg"\nplot = "plot"\ndiameter = "d"
        area_m2 = 400\nunit = "m3"
    """
    small.path.write_text(small.write(more).read_text().replace('"volume"', '"volume_m3_ha"'))
    inputs = gf.Study.load(small.path).open()[1]
    read = set()
    input_hashes(inputs, lambda path: read.add(path.name) or "")
    keys = {
        f"{name}.{key}"
        for name, kind in sections()
        for key, field in (kind.model_fields if kind else {}).items()
        if Path in kinds_in(field.annotation)
    }
    # Folders of scenes have tests of their own.
    assert len(keys - IDLE - {"imagery.folder"}) == len(read) == 12


def test_a_step_reads_no_section_of_a_later_one(small, monkeypatch):
    write_layer(small.folder / "region.gpkg", [shapely.box(*make_grid().bounds)], name=["a"])
    more = '[region]\npath = "region.gpkg"\nmask = "none"\n[units]\npath = "region.gpkg"\n'
    read, get, load = (
        {step: set() for step in STEPS},
        Settings.__getattribute__,
        runner.import_module,
    )

    def watched(name):
        def run(*arguments):
            seen = read[name.rpartition(".")[2]]
            with monkeypatch.context() as patch:
                patch.setattr(Settings, "__getattribute__", lambda s, n: seen.add(n) or get(s, n))
                return load(name).run(*arguments)

        return type("Step", (), {"run": run})

    monkeypatch.setattr(runner, "import_module", watched)
    gf.Study.load(small.write(more + '[model]\nname = "mlr"\nselection = "none"')).run()
    for number, step in enumerate(STEPS):
        later = {name for one in list(STEPS.values())[number + 1 :] for name in one.sections}
        assert "plots" in read[step] or step == "map"
        assert read[step] & later == READ_EARLY.get(step, set()), step


def test_the_columns_that_validation_reads_with_the_plots_change_no_sample(small):
    small.plots["region"] = [None, *range(39)]
    plots = 'path = "plots.csv"\nid = "plot"\npredictors = "*"'
    written = set()
    for more in ("", '[validation]\nby = "region"'):
        shutil.rmtree(small.results, ignore_errors=True)
        gf.Study.load(small.write(more, plots=plots + f'\ncrs = "{UTM}"', sources="")).sample()
        written.add(small.snapshot()["samples.csv"])
    assert len(written) == 1
