"""What each route of the REST API replies, and the limits that it enforces."""

import io
import json
import re

import numpy as np
import shapely

# Importing them registers their algorithms.
from tests.standin import (  # noqa: F401
    arrays,
    classifiers,
    images,
    neighbourhoods,
    projections,
    reducers,
    tables,
)
from tests.standin.access import ACCESS_ROUTES
from tests.standin.batch import BATCH_ROUTES, PROJECT
from tests.standin.interpreter import Interpreter, algorithm, client_file
from tests.standin.storage import STORAGE_ROUTES
from tests.standin.values import Pixels, Refusal, parse_crs

MAX_PIXEL_BYTES = 50_331_648
MAX_SIDE = 32_768
MAX_BANDS = 1024
MAX_ELEMENTS = 5000
TRANSFORM_KEYS = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")


def _only(body, *keys):
    if unknown := set(body) - {*keys, "workloadTag"}:
        raise Refusal(f'Invalid JSON payload received. Unknown name "{unknown.pop()}".')


def discovery(server, request):
    document = json.loads(client_file("cloud_api_discovery_document.json").replace("v1alpha", "v1"))
    return document | {"rootUrl": f"{server.url}/", "baseUrl": f"{server.url}/"}


def algorithms(server, request):
    return client_file("algorithms.json").encode()


def token(server, request):
    return {"access_token": server.access_token, "expires_in": 3600, "token_type": "Bearer"}


def get_asset(server, request):
    name = request.path.removeprefix("/v1/")
    if kind := server.batch.kind_of(name):
        return {"type": kind, "name": name, "id": name}
    asset = re.sub("^projects/earthengine-(public|legacy)/assets/", "", name)
    world = server.world
    kinds = {"IMAGE": world.images, "IMAGE_COLLECTION": server.catalogue, "TABLE": world.tables}
    for kind, ids in kinds.items():
        if asset in ids:
            return {"type": kind, "name": name, "id": asset, "updateTime": server.update_time}
    raise Refusal(f"Asset '{name}' not found.", 404)


def compute_value(server, body):
    _only(body, "expression")
    result = Interpreter(body["expression"], server).result()
    if isinstance(result, list) and result and hasattr(result[0], "properties"):
        if len(result) > MAX_ELEMENTS:
            raise Refusal("Collection query aborted after accumulating over 5000 elements.")
        result = {"type": "FeatureCollection", "features": [_geojson(each) for each in result]}
    return {"result": result}


def compute_features(server, body):
    _only(body, "expression", "pageSize", "pageToken")
    # Nothing promises that rows come back in the order sent.
    features = Interpreter(body["expression"], server).result()[::-1]
    start = int(body.get("pageToken", 0))
    end = start + min(body.get("pageSize", server.page_size), server.page_size)
    page = {"type": "FeatureCollection", "features": [_geojson(f) for f in features[start:end]]}
    return page | ({"nextPageToken": str(end)} if end < len(features) else {})


def _geojson(feature):
    properties = dict(feature.properties)
    return {
        "type": "Feature",
        "id": properties.pop("system:index"),
        "geometry": feature.geometry and shapely.geometry.mapping(feature.geometry.to("EPSG:4326")),
        "properties": properties,
    }


def compute_pixels(server, body):
    _only(body, "expression", "fileFormat", "grid")
    if body["fileFormat"] != "NPY":
        raise Refusal("The stand-in sends pixels only as NPY.")
    grid = body["grid"]
    _only(grid, "dimensions", "affineTransform", "crsCode", "crsWkt")
    _only(grid["affineTransform"], *TRANSFORM_KEYS)
    crs = grid.get("crsCode") or grid["crsWkt"]
    parse_crs(crs)
    shape = grid["dimensions"]["height"], grid["dimensions"]["width"]
    image = Interpreter(body["expression"], server).result()
    _check_size(image, *shape)
    server.spend_memory(shape[0] * shape[1] * len(image.bands))
    transform = tuple(grid["affineTransform"].get(key, 0) for key in TRANSFORM_KEYS)
    pixels = Pixels(crs, transform, *np.indices(shape).reshape(2, -1))
    array = np.zeros(shape[0] * shape[1], [(band.name, band.dtype) for band in image.bands])
    for band in image.bands:
        values, mask = band.at(pixels)
        # The format has no mask, so a missing value looks like any other.
        array[band.name] = np.where(mask > 0, values, 0)
    content = io.BytesIO()
    np.save(content, array.reshape(shape))
    return content.getvalue()


def create_map(server, request):
    """Tiles are not drawn, but the image must be one that could be."""
    _only(request.body, "expression", "fileFormat", "bandIds")
    Interpreter(request.body["expression"], server).result()
    return {"name": f"projects/{request.project}/maps/{len(server.requests('createMap'))}"}


@algorithm("Image.visualize")
def visualize(image, min, max, bands=None, gamma=None, palette=None):
    count = len(image.bands) if bands is None else len(np.atleast_1d(bands))
    if bands is not None and not set(np.atleast_1d(bands)) <= set(image.names):
        raise Refusal(f"Image.visualize: No band named {bands}.")
    if count not in (1, 3) or (palette and (count > 1 or gamma)):
        raise Refusal("Image.visualize: Expected 1 or 3 bands, and 1 with a palette.")
    return image


def _check_size(image, height, width):
    if not 0 < len(image.bands) <= MAX_BANDS:
        raise Refusal(f"Number of bands ({len(image.bands)}) must be from 1 to {MAX_BANDS}.")
    if max(height, width) > MAX_SIDE:
        raise Refusal(f"Pixel grid dimensions must be less than or equal to {MAX_SIDE}.")
    # Each value costs one more byte, for its mask.
    size = height * width * sum(band.dtype.itemsize + 1 for band in image.bands)
    if size > MAX_PIXEL_BYTES:
        raise Refusal(
            f"Total request size ({size} bytes) must be less than or equal to "
            f"{MAX_PIXEL_BYTES} bytes."
        )


# Each route's name in the log, and its method, path and handler.
ROUTES = {
    "discovery": ("GET", r"/\$discovery/rest", discovery),
    "token": ("POST", "/token", token),
    "algorithms": ("GET", f"{PROJECT}/algorithms", algorithms),
    "getAsset": ("GET", "/v1/projects/[^/]+/assets/.+", get_asset),
    "computeValue": ("POST", f"{PROJECT}/value:compute", compute_value),
    "computeFeatures": ("POST", f"{PROJECT}/table:computeFeatures", compute_features),
    "computePixels": ("POST", f"{PROJECT}/image:computePixels", compute_pixels),
    "createMap": ("POST", f"{PROJECT}/maps", create_map),
    **ACCESS_ROUTES,
    **BATCH_ROUTES,
    **STORAGE_ROUTES,
}
