"""Images and mosaics of the catalogue, or of a user."""

from typing import Any

import ee

from gee_forest.earthengine.failures import or_nothing
from gee_forest.earthengine.masks import blank, filled, or_blank, present, solid
from gee_forest.features.sources import AssetBand


def asset_band(node: AssetBand, area: ee.Geometry) -> ee.Image:
    def stored(image: ee.Image) -> ee.Image:
        return image.select([node.band]).toDouble()

    def interpolated(image: ee.Image) -> ee.Image:
        return stored(image).resample("bilinear")

    if node.is_collection:
        tiles = ee.ImageCollection(node.asset).filterBounds(area)
        nearest, smooth = mosaic(tiles.map(stored)), seamless(tiles.map(interpolated))
    else:
        nearest, smooth = stored(ee.Image(node.asset)), interpolated(ee.Image(node.asset))
    # Interpolation would reach half a pixel into what is missing.
    image = nearest if node.resampling == "nearest" else smooth.updateMask(present(nearest))
    # A stack of bands has the footprint of its first, which must not cut the others short.
    return image.unmask(blank(), sameFootprint=False)


def mosaic(images: ee.ImageCollection, bands: int = 1) -> ee.Image:
    """The last value that is not missing."""
    return or_blank(images.map(solid).mosaic(), bands)


def seamless(tiles: ee.ImageCollection) -> ee.Image:
    """The mosaic of tiles that were each interpolated alone.

    Near its edge a tile's mask is its share of the weights, so the weighted mean of the tiles
    that meet there is the interpolation across them. A plain mosaic would have a step.
    """
    inner = tiles.map(lambda tile: tile.updateMask(tile.mask().gte(1)))
    return filled(mosaic(inner), or_blank(tiles.reduce(ee.Reducer.mean())))


def asset_record(asset: str) -> dict[str, Any]:
    """Its `type` and `updateTime`, or nothing if the service does not know the asset."""
    return or_nothing(lambda: ee.data.getAsset(asset))
