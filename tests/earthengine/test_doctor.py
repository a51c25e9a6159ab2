"""Each check passes against the stand-in, and fails when the stand-in behaves otherwise."""

import re
from dataclasses import replace
from functools import wraps

import numpy as np
import pytest

import gee_forest as gf
from gee_forest.cli import main
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.doctor import export_probe
from gee_forest.earthengine.doctor.examination import PROBES, probe, probe_export
from tests.standin import access, outputs
from tests.standin.interpreter import IMPLEMENTATIONS

TO = "gs://test-bucket/checks"


@pytest.fixture
def connection(earth_engine):
    return Connection(earth_engine.project, url=earth_engine.url)


@pytest.fixture
def study(earth_engine, tmp_path):
    """The doctor needs none of its data."""
    (tmp_path / "study.toml").write_text(
        '[plots]\npath = "absent.csv"\ntarget = "volume"\npredictors = ["B*"]\n'
        f'[earthengine]\nproject = "{earth_engine.project}"\nurl = "{earth_engine.url}"\n'
        f'[export]\nto = "{TO}"\n'
    )
    return tmp_path


@pytest.fixture
def no_probes(monkeypatch):
    monkeypatch.setattr("gee_forest.earthengine.doctor.examination.PROBES", {})


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["doctor", *map(str, arguments)])
    return stop.value.code, capsys.readouterr().out


def verdicts(diagnosis):
    return {finding.check: finding.verdict for finding in diagnosis.findings}


def test_a_sound_account_passes_cheaply_and_nothing_is_left(earth_engine, study, capsys):
    earth_engine.buckets["test-bucket"]["checks/mine.tif"] = b"mine"
    status, shown = command(capsys, study, "--to", TO)
    assert status == 0 and shown.endswith(f"{len(PROBES) + 6} ok, 0 failed, 0 skipped\n"), shown
    assert len(earth_engine.requests()) < 40 and len(earth_engine.batch.operations) == 1
    assert earth_engine.buckets == {"test-bucket": {"checks/mine.tif": b"mine"}}
    assert [path.name for path in study.iterdir()] == ["study.toml"]


def test_the_studys_bucket_is_checked_but_no_task_is_started(earth_engine, study, no_probes):
    found = verdicts(gf.doctor(study))
    assert (found["bucket"], found["export"]) == ("ok", "skipped")
    assert not earth_engine.requests("exportImage")


def test_without_a_study_or_a_sign_in(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GEE_FOREST_KEY", "secret, but no key")
    status, shown = command(capsys, "--project", "my-project")
    assert status == 2 and re.match("FAILED +sign-in.*GEE_FOREST_KEY", shown)
    assert "secret" not in shown


def test_an_unregistered_project_ends_the_checks(earth_engine, study, capsys):
    status, shown = command(capsys, study, "--project", "another")
    assert status == 2 and re.search("FAILED +project .*Register it", shown)
    assert not earth_engine.requests()


@pytest.mark.parametrize(
    ("status", "message", "exit_status"),
    [(403, "Permission 'earthengine.computations.create' denied", 2), (500, "Broken.", 1)],
)
def test_an_account_that_cannot_compute(earth_engine, study, status, message, exit_status):
    earth_engine.fail(status, message)
    diagnosis = gf.doctor(study)
    assert [finding.check for finding in diagnosis.failures] == ["compute"]
    assert diagnosis.exit_status == exit_status


def test_a_viewer_and_a_read_only_bucket(earth_engine, study, monkeypatch, no_probes):
    monkeypatch.setattr(access, "GRANTED", access.VIEWER)
    earth_engine.read_only_buckets.add("test-bucket")
    role, bucket = (diagnosis := gf.doctor(study, to=TO)).failures
    assert "roles/earthengine.writer" in role.detail and "roles/storage" in bucket.detail
    assert diagnosis.exit_status == 2 and not earth_engine.requests("exportImage")


def test_roles_that_cannot_be_asked_for_are_not_called_right(earth_engine, study, no_probes):
    earth_engine.fail(403, "The API is disabled.", route="permissions")
    assert verdicts(gf.doctor(study))["export role"] == "skipped"


def test_a_destination_that_could_not_be_cleaned_is_refused(earth_engine, study):
    with pytest.raises(gf.InputError, match="gs://"):
        gf.doctor(study, to="drive://maps")
    assert not earth_engine.log


def instead(other):
    return lambda original, **arguments: IMPLEMENTATIONS[other](*arguments.values())


def given(**changes):
    def call(original, **arguments):
        return original(**arguments | {key: f(arguments[key]) for key, f in changes.items()})

    return call


def then(change):
    """Changes the values and mask of each band of the result."""

    def call(original, **arguments):
        image = original(**arguments)
        bands = [replace(b, compute=lambda at, b=b: change(*b.at(at))) for b in image.bands]
        return replace(image, bands=bands)

    return call


def single_precision(values, mask):
    return np.float32(values).astype(float), mask


def six_digits(trees):
    return [re.sub(r"\d\.\d{7,}(?= 1 0)", lambda n: f"{float(n[0]):.6g}", tree) for tree in trees]


ODDITIES = [
    ("positions", "Image.pixelCoordinates", then(lambda v, mask: (v + 0.5, mask))),
    ("positions", "Image.changeProj", lambda original, input, **_: input),
    ("arithmetic", "Image.exp", then(single_precision)),
    ("windows", "Kernel.fixed", given(weights=np.ones_like)),
    ("windows", "Image.arraySort", lambda original, image, **_: image),
    ("windows", "Image.reduceResolution", then(lambda v, mask: (v + 0.01, mask))),
    ("textures", "Image.glcmTexture", then(lambda v, mask: (v / np.log(2), mask))),
    ("textures", "Image.glcmTexture", given(size=lambda size: 1)),
    ("terrain", "Image.pixelLonLat", then(single_precision)),
    ("sampling", "Image.reduceRegions", given(crsTransform=lambda t: [20, 0, t[2], 0, -20, t[5]])),
    ("sampling", "Reducer.forEachBand", lambda original, reducer, image: reducer),
    ("medians", "Reducer.median", given(maxRaw=lambda most: None)),
    ("medians", "Reducer.median", given(maxRaw=lambda most: 100)),
    ("composites", "Collection.limit", given(collection=lambda scenes: scenes[::-1])),
    ("composites", "Image.linkCollection", then(lambda v, mask: (v, 1))),
    ("composites", "reduce.min", instead("ImageCollection.mosaic")),
    ("mosaics", "Image.resample", then(lambda v, mask: (v, np.ceil(mask)))),
    ("catalogue", "Dictionary.get", given(key=lambda key: f"1_{key}")),
    ("catalogue", "Image.linkCollection", given(imageCollection=lambda scores: [])),
    ("sensors", "ImageCollection.reduce", then(lambda v, mask: (v / 10_000, mask))),
    ("products", "ImageCollection.mosaic", then(lambda v, mask: (v / 0.3048, mask))),
    ("trees", "Classifier.decisionTreeEnsemble", given(treeStrings=six_digits)),
    ("models", "Image.arrayFlatten", then(lambda v, mask: (v * 1.00001, mask))),
]


@pytest.mark.parametrize(
    ("name", "algorithm", "oddity"), ODDITIES, ids=[f"{one[0]}-{one[1]}" for one in ODDITIES]
)
def test_a_service_that_answers_otherwise_is_caught(
    connection, monkeypatch, name, algorithm, oddity
):
    original = IMPLEMENTATIONS[algorithm]
    odd = wraps(original)(lambda **arguments: oddity(original, **arguments))
    monkeypatch.setitem(IMPLEMENTATIONS, algorithm, odd)
    finding = probe(name, connection)
    assert finding.verdict == "failed" and not finding.is_input_fault
    # Its numbers are wrong: it has not merely crashed.
    assert re.search("in place of|lacks values|no clear", finding.detail), finding.detail


def test_every_probe_is_shown_to_fail():
    assert {name for name, _, _ in ODDITIES} == set(PROBES)


def other_nodata(body):
    body["fileExportOptions"]["geoTiffOptions"]["noData"] = {"floatValue": 0}


def one_file(body):
    del body["fileExportOptions"]["geoTiffOptions"]["tileDimensions"]


@pytest.mark.parametrize(
    ("oddity", "words"), [(other_nodata, "nodata"), (one_file, "names"), (None, "transform")]
)
def test_an_export_that_differs_is_caught_and_deleted(
    earth_engine, connection, monkeypatch, oddity, words
):
    write, affine = outputs.write_image, outputs.Affine
    if oddity:
        monkeypatch.setattr(outputs, "write_image", lambda s, body: oddity(body) or write(s, body))
    else:
        moved = wraps(affine, updated=())(lambda *t: affine(*t[:2], t[2] + 5, *t[3:]))
        moved.translation = affine.translation
        monkeypatch.setattr(outputs, "Affine", moved)
    finding = probe_export(connection, Destination.parse(TO))
    assert finding.verdict == "failed" and words in finding.detail
    assert earth_engine.buckets == {"test-bucket": {}}


def test_an_export_that_waits_too_long_is_cancelled(earth_engine, connection, monkeypatch):
    monkeypatch.setattr(export_probe, "WAIT_S", 0)
    earth_engine.batch.polls = np.inf
    assert probe_export(connection, Destination.parse(TO)).verdict == "skipped"
    assert [operation.state for operation in earth_engine.batch.operations] == ["CANCELLED"]
