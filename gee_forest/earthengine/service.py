"""The requests that the engine makes. Each names its CRS and transform, never a scale."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ee
import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.checks import Asset
from gee_forest.earthengine.composites import scene_counts, scene_indexes
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.failures import asset_record, insist
from gee_forest.earthengine.graph import Place, band_names, to_image, to_scene_image
from gee_forest.earthengine.manifest import NODATA
from gee_forest.earthengine.masks import finite
from gee_forest.earthengine.pieces import Request, Subject, Values, in_pieces
from gee_forest.earthengine.projection import crs_text
from gee_forest.earthengine.session import ask, signed_in
from gee_forest.errors import EarthEngineError, InputError
from gee_forest.features.expression import Expression, walk
from gee_forest.features.neighbourhoods import reach
from gee_forest.features.sources import Scenes
from gee_forest.files import fingerprint
from gee_forest.grid import Bounds, Grid, Tile

# Footprints are approximate. Scenes are sought this many pixels around a request, so that a
# pixel meets the same scenes whichever request it is part of.
FOOTPRINT_MARGIN = 64
MAX_TILE_SCALE = 16
# Serialising a graph takes longer than a fast reply does. So it is done once, with these numbers,
# which no graph holds for another reason, in place of a tile's bounds.
PLACEHOLDER: Bounds = (1.0123456789e301, 1.0123456789e302, 1.0123456789e303, 1.0123456789e304)
TRANSFORM_KEYS = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")


class Service:
    """Computes expressions at the rows and columns of `lattice`. Threads may share it.

    `pieces` is a folder, of this lattice alone, for the parts of requests that had to be split.
    """

    def __init__(self, connection: Connection, lattice: Grid, pieces: Path) -> None:
        self._pieces = pieces
        self._connection = connection
        self._lattice = lattice
        self._crs = crs_text(lattice)
        self._templates: dict[tuple[Expression, ...], tuple[str, int]] = {}
        self._lock = threading.Lock()

    def sign_in(self) -> None:
        ask(self._connection, lambda: None)

    def download(self, expressions: Sequence[Expression], tile: Tile) -> Values:
        """The pixels of a tile, shaped (expressions, height, width)."""

        def strip(some: Sequence[Expression], rows: NDArray, splits: int) -> Values:
            part = Tile(int(rows[0]), tile.col, len(rows), tile.width)
            graph, margin = self._template(tuple(some))
            bounds = self._lattice.crop(part.padded(margin)).bounds
            for old, new in zip(PLACEHOLDER, bounds, strict=True):
                graph = graph.replace(repr(old), repr(float(new)))
            return self._pixels(graph, len(some), part)

        return self._in_pieces(strip, expressions, tile.row + np.arange(tile.height), tile)

    def download_image(self, build: Callable[[], ee.Image], tile: Tile) -> Values:
        """A few pixels of an image of one band, shaped (height, width)."""
        graph = ask(self._connection, lambda: _serialised(build().rename(band_names(1))))
        return _received(insist(lambda: self._pixels(graph, 1, tile)))[0]

    def sample(self, expressions: Sequence[Expression], pixels: NDArray[np.int64]) -> Values:
        """The values at pairs of row and column, shaped (expressions, pixels)."""

        def points(some: Sequence[Expression], at: NDArray, splits: int) -> Values:
            image = to_image(some, self._place(Tile.around(*at.T), some))
            return self._sample(image, len(some), at, splits)

        return self._in_pieces(points, expressions, pixels)

    def sample_scenes(
        self,
        scenes: Scenes,
        expressions: Sequence[Expression],
        names: Sequence[str],
        pixels: NDArray[np.int64],
    ) -> Values:
        """The values in some of `scene_names`, shaped (scenes, expressions, pixels)."""
        # Every piece needs the whole area, or it would not find all the named scenes.
        tile = Tile.around(*pixels.T)

        def points(some: Sequence[str], at: NDArray, splits: int) -> Values:
            image = to_scene_image(scenes, expressions, some, self._place(tile, expressions))
            return self._sample(image, len(some) * len(expressions), at, splits)

        values = self._in_pieces(points, names, pixels, scenes, list(expressions))
        return values.reshape(len(names), len(expressions), -1)

    def scene_names(self, scenes: Scenes, pixels: NDArray[np.int64]) -> list[str]:
        """The asset ids of the scenes near some pixels, collection by collection."""
        area = Tile.around(*pixels.T).padded(FOOTPRINT_MARGIN)
        indexes = self._value(lambda: scene_indexes(scenes, self._rectangle(area)))
        found = zip(scenes.collections, indexes, strict=True)
        return [f"{collection}/{index}" for collection, part in found for index in sorted(part)]

    def asset(self, name: str) -> Asset:
        record = ask(self._connection, lambda: asset_record(name))
        if (kind := record.get("type")) not in ("IMAGE", "IMAGE_COLLECTION"):
            fault = f"is a {kind.lower()}" if kind else "does not exist or is not shared with you"
            raise InputError(
                f"The Earth Engine asset '{name}' {fault}. Give the id of an image or an image "
                "collection, such as 'USGS/SRTMGL1_003'."
            )
        is_collection = kind == "IMAGE_COLLECTION"

        def first() -> ee.Image:
            return ee.ImageCollection(name).limit(1).mosaic() if is_collection else ee.Image(name)

        if not (bands := self._value(lambda: first().bandNames())):
            raise InputError(f"The Earth Engine asset '{name}' is empty. Name one with images.")
        return Asset(is_collection, bands, record.get("updateTime", ""))

    def count_scenes(self, scenes: Scenes, tile: Tile) -> NDArray[np.int64]:
        """How many scenes touch the tile, and how many of those have their linked bands."""
        return np.sum(self._value(lambda: scene_counts(scenes, self._rectangle(tile))), axis=0)

    def locate(self, x: float, y: float) -> tuple[float, float]:
        """The longitude and latitude at which the service puts a point of the CRS."""
        lon, lat = self._value(
            lambda: ee.Geometry.Point([x, y], self._crs).transform("EPSG:4326", 0.01).coordinates()
        )
        return lon, lat

    def image(self, expressions: Sequence[Expression], tile: Tile) -> ee.Image:
        """The expressions within a tile, a band of doubles for each."""
        with signed_in(self._connection):
            return to_image(expressions, self._place(tile, expressions)).clip(self._rectangle(tile))

    def at_pixels(
        self, image: ee.Image, pixels: NDArray, properties: list[dict[str, Any]], splits: int = 0
    ) -> ee.FeatureCollection:
        """A point for each pixel, with its properties and the image's values or `NODATA`."""
        image, crs = for_transfer(image), ee.Projection(self._crs)
        centres = np.column_stack(self._lattice.to_world(*(pixels.T + 0.5))).tolist()
        points = [ee.Geometry.Point(xy, crs) for xy in centres]
        return image.reduceRegions(
            ee.FeatureCollection([*map(ee.Feature, points, properties)]),
            # Left alone, a single band's output would be named after the reducer.
            ee.Reducer.first().forEachBand(image),
            crs=crs,
            crsTransform=list(self._lattice.transform[:6]),
            # Fewer points save time, but only smaller tiles on the server save memory.
            tileScale=min(2**splits, MAX_TILE_SCALE),
        )

    def _value(self, build: Callable[[], ee.ComputedObject]) -> Any:
        return ask(self._connection, lambda: build().getInfo())

    def _in_pieces(
        self, request: Request[Subject], subjects: Sequence[Subject], places: NDArray, *about: Any
    ) -> Values:
        """`about` is whatever else tells this request from others."""

        def send(some: Sequence[Subject], at: NDArray, splits: int) -> Values:
            with signed_in(self._connection):
                return _received(request(some, at, splits))

        name = fingerprint(repr((list(subjects), about)), places.tolist())
        return in_pieces(send, subjects, places, self._pieces / name)

    def _pixels(self, graph: str, bands: int, tile: Tile) -> Values:
        transform = self._lattice.crop(tile).transform
        grid = {
            "dimensions": {"width": tile.width, "height": tile.height},
            "affineTransform": dict(zip(TRANSFORM_KEYS, transform[:6], strict=True)),
            "crsCode" if self._crs.startswith("EPSG:") else "crsWkt": self._crs,
        }
        with signed_in(self._connection) as session:
            reply, names = session.pixels(graph, grid), band_names(bands)
        if reply.shape != tile.shape or reply.dtype.names != tuple(names):
            raise EarthEngineError("Earth Engine sent other pixels or bands than were asked for.")
        return np.stack([reply[name] for name in names], dtype=np.float32)

    def _template(self, expressions: tuple[Expression, ...]) -> tuple[str, int]:
        """The expressions' graph, and how many pixels around a tile its scenes are sought."""
        with self._lock:
            if expressions not in self._templates:
                image = to_image(expressions, Place(self._lattice, self._area(PLACEHOLDER)))
                self._templates[expressions] = _serialised(image), _margin(expressions)
            return self._templates[expressions]

    def _sample(self, image: ee.Image, bands: int, pixels: NDArray, splits: int) -> Values:
        numbers = [{"n": n} for n in range(len(pixels))]
        table = self.at_pixels(image, pixels, numbers, splits)
        return _in_order(list(_rows(table)), band_names(bands), len(pixels))

    def _place(self, tile: Tile, expressions: Sequence[Expression]) -> Place:
        return Place(self._lattice, self._rectangle(tile.padded(_margin(expressions))))

    def _rectangle(self, tile: Tile) -> ee.Geometry:
        return self._area(self._lattice.crop(tile).bounds)

    def _area(self, bounds: Bounds) -> ee.Geometry:
        return ee.Geometry.Rectangle(list(bounds), self._crs, geodesic=False)


def _margin(expressions: Sequence[Expression]) -> int:
    """How many pixels around a tile to seek scenes: beyond the furthest value that it needs."""
    furthest: dict[Expression, int] = {}
    for node in walk(expressions):
        furthest[node] = reach(node) + max((furthest[each] for each in node.inputs), default=0)
    return max(furthest.values()) + FOOTPRINT_MARGIN


def for_transfer(image: ee.Image) -> ee.Image:
    return finite(image, -NODATA).unmask(NODATA, sameFootprint=False).toFloat()


def _serialised(image: ee.Image) -> str:
    return json.dumps(ee.serializer.encode(for_transfer(image)))


def _received(values: Values) -> Values:
    values[values == NODATA] = np.nan
    return values


def _rows(table: ee.FeatureCollection) -> Iterator[dict[str, Any]]:
    request: dict[str, Any] = {"expression": table}
    while True:
        page = ee.data.computeFeatures(request)
        yield from (feature["properties"] for feature in page.get("features", []))
        if not page.get("nextPageToken"):
            return
        request["pageToken"] = page["nextPageToken"]


def _in_order(rows: list[dict[str, Any]], names: list[str], count: int) -> Values:
    """Every point has a number in every band, if only `NODATA`: a gap means a faulty reply."""
    rows = sorted(rows, key=lambda row: row["n"])
    values = np.array([[row.get(name) for row in rows] for name in names], dtype=np.float32)
    if [row["n"] for row in rows] != list(range(count)) or np.isnan(values).any():
        raise EarthEngineError(f"Earth Engine's reply lacks values for some of {count} pixels.")
    return values
