"""The scenes of a period and a place, as Earth Engine collections."""

from datetime import date, timedelta
from functools import reduce

import ee

from gee_forest.features.sources import Scenes

SCENE_NAME = "system:index"


def load_scenes(scenes: Scenes, area: ee.Geometry) -> ee.ImageCollection:
    """The scenes that touch `area`, with their linked bands."""
    parts = [_filtered(name, scenes, area) for name in scenes.collections]
    if link := scenes.link:
        # Links go by the scene's name, which merging changes.
        linked = ee.ImageCollection(link.collection)
        parts = [part.linkCollection(linked, list(link.bands)) for part in parts]
    return reduce(ee.ImageCollection.merge, parts)


def scene_counts(scenes: Scenes, area: ee.Geometry) -> ee.List:
    """For each collection, how many scenes there are and how many have their linked bands."""
    found = usable = [_filtered(name, scenes, area) for name in scenes.collections]
    if scenes.link:
        linked = _filtered(scenes.link.collection, scenes, area, spare_days=1)
        has_match = ee.Filter.inList(SCENE_NAME, linked.aggregate_array(SCENE_NAME))
        usable = [part.filter(has_match) for part in found]
    return ee.List([[a.size(), b.size()] for a, b in zip(found, usable, strict=True)])


def day_count(scenes: Scenes) -> int:
    return (date.fromisoformat(scenes.end) - date.fromisoformat(scenes.start)).days + 1


def _filtered(
    collection: str, scenes: Scenes, area: ee.Geometry, spare_days: int = 0
) -> ee.ImageCollection:
    first = date.fromisoformat(scenes.start) - timedelta(spare_days)
    # The service leaves out the end of a range.
    after = date.fromisoformat(scenes.end) + timedelta(spare_days + 1)
    return ee.ImageCollection(collection).filterDate(str(first), str(after)).filterBounds(area)
