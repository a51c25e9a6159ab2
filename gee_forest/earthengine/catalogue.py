"""The scenes of a period and a place, as Earth Engine collections."""

from datetime import date, timedelta

import ee

from gee_forest.features.sources import Scenes

# Unique within a collection. A scene's name is its asset id: the collection's, a slash, and this.
SCENE_INDEX = "system:index"
SCENE_TIME = "system:time_start"


def load_scenes(collection: str, scenes: Scenes, area: ee.Geometry) -> ee.ImageCollection:
    """One collection's scenes that touch `area`, with their linked bands."""
    found = _found(collection, scenes, area)
    if link := scenes.link:
        return found.linkCollection(ee.ImageCollection(link.collection), list(link.bands))
    return found


def scene_counts(scenes: Scenes, area: ee.Geometry) -> ee.List:
    """For each collection, how many scenes there are and how many have their linked bands."""
    found = usable = [_found(name, scenes, area) for name in scenes.collections]
    if scenes.link:
        linked = _filtered(scenes.link.collection, scenes, area, spare_days=1)
        has_match = ee.Filter.inList(SCENE_INDEX, linked.aggregate_array(SCENE_INDEX))
        usable = [part.filter(has_match) for part in found]
    return ee.List([[a.size(), b.size()] for a, b in zip(found, usable, strict=True)])


def scene_indexes(scenes: Scenes, area: ee.Geometry) -> ee.List:
    """For each collection, a list of the scenes that touch `area`."""
    parts = [_found(name, scenes, area) for name in scenes.collections]
    return ee.List([part.aggregate_array(SCENE_INDEX) for part in parts])


def day_count(scenes: Scenes) -> int:
    return (date.fromisoformat(scenes.end) - date.fromisoformat(scenes.start)).days + 1


def _found(collection: str, scenes: Scenes, area: ee.Geometry) -> ee.ImageCollection:
    found = _filtered(collection, scenes, area)
    for condition in scenes.conditions:
        test = ee.Filter.eq if condition.test == "equals" else ee.Filter.listContains
        found = found.filter(test(condition.property, condition.value))
    return found


def _filtered(
    collection: str, scenes: Scenes, area: ee.Geometry, spare_days: int = 0
) -> ee.ImageCollection:
    first = date.fromisoformat(scenes.start) - timedelta(spare_days)
    # The service leaves out the end of a range.
    after = date.fromisoformat(scenes.end) + timedelta(spare_days + 1)
    return ee.ImageCollection(collection).filterDate(str(first), str(after)).filterBounds(area)
