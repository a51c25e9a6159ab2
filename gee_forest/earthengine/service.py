"""The requests that the engine makes. Each names its CRS and transform, never a scale."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ee
import numpy as np
from numpy.typing import NDArray

from gee_forest.earthengine.assets import asset_kind, band_list
from gee_forest.earthengine.catalogue import scene_counts, scene_indexes
from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.failures import TooLargeError
from gee_forest.earthengine.graph import Place, band_names, reach, to_image, to_scene_image
from gee_forest.earthengine.masks import finite
from gee_forest.earthengine.projection import crs_text
from gee_forest.earthengine.session import signed_in
from gee_forest.errors import EarthEngineError, InputError
from gee_forest.features.expression import Expression
from gee_forest.features.sources import Scenes
from gee_forest.grid import Grid, Tile

# Replies carry neither a mask nor NaN, so this number stands for a missing value on the way.
MISSING = float(np.finfo(np.float32).min)
# Footprints are approximate. Scenes are sought this many pixels around a request, so that a
# pixel meets the same scenes whichever request it is part of.
FOOTPRINT_MARGIN = 64
MAX_TILE_SCALE = 16
TRANSFORM_KEYS = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
IS_COLLECTION = {"IMAGE": False, "IMAGE_COLLECTION": True}

Values = NDArray[np.float32]
# What a request is for: expressions, or the names of scenes.
Subject = TypeVar("Subject")


class Service:
    """Computes expressions at the rows and columns of `lattice`. Threads may share it."""

    def __init__(self, connection: Connection, lattice: Grid) -> None:
        self._connection = connection
        self._lattice = lattice
        self._crs = crs_text(lattice)
        self._crs_key = "crsCode" if self._crs.startswith("EPSG:") else "crsWkt"

    def sign_in(self) -> None:
        with signed_in(self._connection):
            pass

    def download(self, expressions: Sequence[Expression], tile: Tile) -> Values:
        """The pixels of a tile, shaped (expressions, height, width)."""

        def strip(some: Sequence[Expression], rows: NDArray, splits: int) -> Values:
            return self._download(some, Tile(int(rows[0]), tile.col, len(rows), tile.width))

        return self._in_pieces(strip, expressions, tile.row + np.arange(tile.height))

    def sample(self, expressions: Sequence[Expression], pixels: NDArray[np.int64]) -> Values:
        """The values at pairs of row and column, shaped (expressions, pixels)."""

        def points(some: Sequence[Expression], at: NDArray, splits: int) -> Values:
            image = to_image(some, self._place(_around(at), some))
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
        tile = _around(pixels)

        def points(some: Sequence[str], at: NDArray, splits: int) -> Values:
            image = to_scene_image(scenes, expressions, some, self._place(tile, expressions))
            return self._sample(image, len(some) * len(expressions), at, splits)

        return self._in_pieces(points, names, pixels).reshape(len(names), len(expressions), -1)

    def scene_names(self, scenes: Scenes, pixels: NDArray[np.int64]) -> list[str]:
        """The asset ids of the scenes near some pixels, collection by collection."""
        with signed_in(self._connection):
            area = self._rectangle(_around(pixels).padded(FOOTPRINT_MARGIN))
            found = zip(
                scenes.collections, ee.data.computeValue(scene_indexes(scenes, area)), strict=True
            )
        return [f"{collection}/{index}" for collection, part in found for index in sorted(part)]

    def asset_bands(self, asset: str) -> tuple[bool, list[str]]:
        """Whether the asset is a collection, and the names of its bands."""
        with signed_in(self._connection):
            kind = asset_kind(asset)
            if kind in IS_COLLECTION:
                bands = band_list(asset, is_collection=IS_COLLECTION[kind])
                return IS_COLLECTION[kind], ee.data.computeValue(bands)
        fault = f"is a {kind.lower()}" if kind else "does not exist or is not shared with you"
        raise InputError(
            f"The Earth Engine asset '{asset}' {fault}. Give the id of an image or an image "
            "collection, such as 'USGS/SRTMGL1_003'."
        )

    def count_scenes(self, scenes: Scenes, tile: Tile) -> NDArray[np.int64]:
        """How many scenes touch the tile, and how many of those have their linked bands."""
        with signed_in(self._connection):
            counts = ee.data.computeValue(scene_counts(scenes, self._rectangle(tile)))
        return np.sum(counts, axis=0)

    def locate(self, x: float, y: float) -> tuple[float, float]:
        """The longitude and latitude at which the service puts a point of the CRS."""
        with signed_in(self._connection):
            point = ee.Geometry.Point([x, y], self._crs).transform("EPSG:4326", 0.01)
            lon, lat = ee.data.computeValue(point.coordinates())
        return lon, lat

    def _in_pieces(
        self,
        request: Callable[[Sequence[Subject], NDArray, int], Values],
        subjects: Sequence[Subject],
        places: NDArray,
        splits: int = 0,
    ) -> Values:
        """While a request is too large, halve its places, and at last its subjects."""
        try:
            with signed_in(self._connection):
                values = request(subjects, places, splits)
            return np.where(values == MISSING, np.float32("nan"), values)
        except TooLargeError:
            if len(places) > 1:
                axis, halves = 1, [(subjects, half) for half in np.array_split(places, 2)]
            elif middle := len(subjects) // 2:
                axis, halves = 0, [(subjects[:middle], places), (subjects[middle:], places)]
            else:
                raise
        pieces = [self._in_pieces(request, *half, splits + 1) for half in halves]
        return np.concatenate(pieces, axis)

    def _download(self, expressions: Sequence[Expression], tile: Tile) -> Values:
        transform = self._lattice.crop(tile).transform
        grid = {
            "dimensions": {"width": tile.width, "height": tile.height},
            "affineTransform": dict(zip(TRANSFORM_KEYS, transform[:6], strict=True)),
            self._crs_key: self._crs,
        }
        image = _for_transfer(to_image(expressions, self._place(tile, expressions)))
        reply = ee.data.computePixels(
            {"expression": image, "grid": grid, "fileFormat": "NUMPY_NDARRAY"}
        )
        names = band_names(len(expressions))
        if reply.shape != tile.shape or reply.dtype.names != tuple(names):
            raise EarthEngineError("Earth Engine sent other pixels or bands than were asked for.")
        return np.stack([reply[name] for name in names], dtype=np.float32)

    def _sample(self, image: ee.Image, bands: int, pixels: NDArray, splits: int) -> Values:
        image = _for_transfer(image)
        centres = np.column_stack(self._lattice.to_world(*(pixels.T + 0.5))).tolist()
        crs = ee.Projection(self._crs)
        points = [ee.Feature(ee.Geometry.Point(xy, crs), {"n": n}) for n, xy in enumerate(centres)]
        table = image.reduceRegions(
            ee.FeatureCollection(points),
            # Left alone, a single band's output would be named after the reducer.
            ee.Reducer.first().forEachBand(image),
            crs=crs,
            crsTransform=list(self._lattice.transform[:6]),
            # Fewer points save time, but only smaller tiles on the server save memory.
            tileScale=min(2**splits, MAX_TILE_SCALE),
        )
        return _in_order(list(_rows(table)), band_names(bands), len(pixels))

    def _place(self, tile: Tile, expressions: Sequence[Expression]) -> Place:
        seen = tile.padded(reach(expressions) + FOOTPRINT_MARGIN)
        return Place(self._lattice, self._rectangle(seen))

    def _rectangle(self, tile: Tile) -> ee.Geometry:
        bounds = list(self._lattice.crop(tile).bounds)
        return ee.Geometry.Rectangle(bounds, self._crs, geodesic=False)


def _around(pixels: NDArray[np.int64]) -> Tile:
    return Tile(*pixels.min(axis=0).tolist(), *(np.ptp(pixels, axis=0) + 1).tolist())


def _for_transfer(image: ee.Image) -> ee.Image:
    return finite(image, -MISSING).unmask(MISSING, sameFootprint=False).toFloat()


def _rows(table: ee.FeatureCollection) -> Iterator[dict[str, Any]]:
    request: dict[str, Any] = {"expression": table}
    while True:
        page = ee.data.computeFeatures(request)
        yield from (feature["properties"] for feature in page.get("features", []))
        if not page.get("nextPageToken"):
            return
        request["pageToken"] = page["nextPageToken"]


def _in_order(rows: list[dict[str, Any]], names: list[str], count: int) -> Values:
    """Every point has a number in every band, if only `MISSING`: a gap means a faulty reply."""
    rows = sorted(rows, key=lambda row: row["n"])
    values = np.array([[row.get(name) for row in rows] for name in names], dtype=np.float32)
    if [row["n"] for row in rows] != list(range(count)) or np.isnan(values).any():
        raise EarthEngineError(f"Earth Engine's reply lacks values for some of {count} pixels.")
    return values
