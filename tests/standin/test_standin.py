"""The stand-in is worth only as much as it can refuse, and as odd as it is where the service is."""

import ee
import numpy as np
import pytest
import requests

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.session import signed_in
from tests.standin.land import CRS, NORTH, WEST
from tests.standin.world import CLOUD_SCORE, LANDSAT_8, SENTINEL_2

TRANSFORM = [10, 0, WEST, 0, -10, NORTH]


@pytest.fixture(autouse=True)
def client(earth_engine):
    with signed_in(Connection(earth_engine.project, url=earth_engine.url)):
        pass


def pixels(image, width=4, height=4):
    transform = {"scaleX": 10, "scaleY": -10, "translateX": WEST, "translateY": NORTH}
    dimensions = {"width": width, "height": height}
    grid = {"crsCode": CRS, "affineTransform": transform, "dimensions": dimensions}
    return ee.data.computePixels({"expression": image, "grid": grid, "fileFormat": "NUMPY_NDARRAY"})


def first_value(image):
    return pixels(image)[0, 0][0]


def summer(collection=SENTINEL_2):
    return ee.ImageCollection(collection).filterDate("2022-05-01", "2022-10-01")


def mean_of(collection, band):
    return collection.map(lambda scene: scene.select(band)).reduce(ee.Reducer.mean())


def post(server, text):
    url = f"{server.url}/v1/projects/{server.project}/value:compute"
    return requests.post(url, data=text, timeout=30)


def graph(node):
    return '{"expression": {"result": "0", "values": {"0": NODE}}}'.replace("NODE", node)


def call(name, arguments="{}"):
    text = '{"functionInvocationValue": {"functionName": "NAME", "arguments": ARGUMENTS}}'
    return graph(text.replace("NAME", name).replace("ARGUMENTS", arguments))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (call("Image.invented"), "Unknown algorithm"),
        (call("Image.random"), "does not implement Image.random"),
        (call("Reducer.mean", '{"x": {"constantValue": 1}}'), "Unknown argument"),
        (call("Reducer.median", '{"maxBuckets": {"constantValue": 4}}'), "not implement"),
        (call("Image.constant"), "is required"),
        (graph('{"constantValue": NaN}'), "Invalid JSON"),
        (graph('{"argumentReference": "x"}'), "Invalid value node"),
        ('{"expression": {}, "scale": 30}', "Unknown name"),
        (" " * 10_485_761, "payload size exceeds"),
    ],
    ids=range(9),
)
def test_bad_requests_are_refused(earth_engine, text, complaint):
    reply = post(earth_engine, text)
    assert reply.status_code == 400
    assert complaint in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda: pixels(ee.Image(0).toFloat(), 3200, 3200), "Total request size"),
        (lambda: pixels(ee.Image(0), 32769, 1), "grid dimensions"),
        (lambda: pixels(ee.Image.constant([0] * 1025)), "Number of bands"),
        (lambda: pixels(summer().reduce(ee.Reducer.mean())), "homogeneous"),
        (lambda: pixels(mean_of(summer(), "B10")), "did not match any bands"),
        (lambda: pixels(mean_of(summer("NO/SUCH"), "B4")), "not found"),
        (
            lambda: pixels(mean_of(summer().filterDate("2001-01-01", "2001-02-01"), "B4").add(1)),
            "Got 0",
        ),
        (lambda: pixels(ee.Image(1.5).bitwiseAnd(1)), "integer only"),
    ],
)
def test_limits_and_mistakes_are_refused(attempt, complaint):
    with pytest.raises(ee.EEException, match=complaint):
        attempt()


def test_too_many_requests_at_once_are_refused(earth_engine):
    text = graph('{"constantValue": 1}')
    assert post(earth_engine, text).json() == {"result": 1}
    earth_engine.max_concurrent = 0
    assert post(earth_engine, text).status_code == 429
    assert [request.status for request in earth_engine.requests()] == [200, 429]


def test_odd_arithmetic():
    assert first_value(ee.Image(1.5).divide(0).unmask(-1)) == 0
    assert first_value(ee.Image(7).divide(2)) == 3
    assert first_value(ee.Image(5).updateMask(0)) == 0
    assert first_value(ee.Image(1e30).toInt64()) > 9e18


def test_the_end_of_a_date_range_is_left_out():
    assert summer().size().getInfo() == 10
    assert summer().filterDate("2022-05-01", "2022-09-30").size().getInfo() == 9


def test_a_median_of_more_than_64_values_is_approximate_by_default(earth_engine):
    scenes = earth_engine.world.scenes(SENTINEL_2, *earth_engine.world.crowded_period)
    exact = np.median([scene.raster("B8").values[:4, :4] for scene in scenes], axis=0)
    crowded = ee.ImageCollection(SENTINEL_2).filterDate("2023-01-01", "2024-01-01")
    nir = crowded.map(lambda scene: scene.select("B8"))
    assert (pixels(nir.reduce(ee.Reducer.median(maxRaw=100)))["B8_median"] == exact).all()
    rough = pixels(nir.reduce(ee.Reducer.median()))["B8_median"]
    assert 0 < np.abs(rough - exact).max() < 32


def test_merging_first_breaks_a_link():
    def score(scenes):
        linked = scenes.linkCollection(ee.ImageCollection(CLOUD_SCORE), ["cs"])
        cast = linked.map(lambda scene: scene.toDouble())
        return first_value(mean_of(cast, "cs").unmask(-1))

    assert score(summer()) > 0
    assert score(summer().merge(summer(LANDSAT_8))) == -1


def test_a_single_band_takes_the_reducers_name_and_a_masked_value_is_absent():
    points = ee.FeatureCollection([ee.Feature(ee.Geometry.Point([WEST + 5, NORTH - 5], CRS))])

    def properties(image):
        table = image.reduceRegions(points, ee.Reducer.first(), crs=CRS, crsTransform=TRANSFORM)
        return table.getInfo()["features"][0]["properties"]

    assert properties(ee.Image(3)) == {"first": 3}
    assert properties(ee.Image(3).updateMask(0)) == {}
