"""Where an expression's numbers come from: positions, rasters, assets, scenes and samples."""

import calendar
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Literal

from gee_forest.features.expression import Expression

# "count" is the number of values, 0 where there is none. "last" is the latest value.
Reducer = Literal["median", "mean", "count", "last"]
# Scenes reach the catalogue up to about this long after they are taken.
INGESTION_DELAY = timedelta(days=30)


@dataclass(frozen=True, eq=False, repr=False)
class Position(Expression):
    """Where a pixel's centre is: x or y in the grid's CRS, or WGS 84 degrees."""

    axis: Literal["x", "y", "longitude", "latitude"]


@dataclass(frozen=True, eq=False, repr=False)
class RasterBand(Expression):
    """A band of a local raster, counted from 1, as stored: before any scale and offset."""

    path: str
    band: int
    resampling: str = "auto"
    nodata: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class PolygonField(Expression):
    """An attribute of the local polygon that holds a pixel's centre.

    A text field gives the position of its value in `labels`, and is missing for any other value.
    """

    path: str
    layer: str | None
    field: str
    labels: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class AssetBand(Expression):
    """A band of an Earth Engine image, or of the mosaic of a collection, as stored."""

    asset: str
    band: str
    is_collection: bool = False
    resampling: Literal["nearest", "bilinear"] = "nearest"
    # When the asset last changed, so that a replaced one has other keys. Not for fixed products.
    updated: str = ""


@dataclass(frozen=True)
class Link:
    """Bands joined to each scene from the image of the same name in another collection."""

    collection: str
    bands: tuple[str, ...]


@dataclass(frozen=True)
class Condition:
    """A test of a scene's property: that it equals the value, or is a list that contains it."""

    property: str
    test: Literal["equals", "contains"]
    value: str | float


@dataclass(frozen=True)
class Folder:
    """Scenes on disk. `scale` and `offset` give reflectance where the files do not say how."""

    path: str
    sensor: str
    scale: float | None = None
    offset: float | None = None


@dataclass(frozen=True)
class Scenes:
    """The scenes between two ISO dates, both included: the catalogue's, or else a folder's."""

    collections: tuple[str, ...]
    start: str
    end: str
    link: Link | None = None
    # Tells states of the catalogue apart in the cache: the day, while a period can gain scenes.
    # Unset in a definition, whose key names its constants and so must outlast the day.
    as_of: str | None = None
    conditions: tuple[Condition, ...] = ()
    folder: Folder | None = None
    # A season, of which plots and map may each see their own year's.
    is_season: bool = False

    def holds(self, day: date) -> bool:
        return self.start <= day.isoformat() <= self.end

    def moved(self, years: int) -> "Scenes":
        """The same season some years later, as an engine gets it. Other periods stay put."""
        start, end = (_moved(day, years * self.is_season) for day in (self.start, self.end))
        today = date.today()
        as_of = str(today) if end > today - INGESTION_DELAY and not self.folder else None
        return replace(self, start=str(start), end=str(end), as_of=as_of, is_season=False)


def _moved(day: str, years: int) -> date:
    old = date.fromisoformat(day)
    year = old.year + years
    # The last of February stays the last of February.
    is_last = old.day == calendar.monthrange(old.year, old.month)[1]
    last = calendar.monthrange(year, old.month)[1]
    return date(year, old.month, last if is_last else min(old.day, last))


@dataclass(frozen=True, eq=False, repr=False)
class SceneBand(Expression):
    """A band of the scene at hand, as the catalogue stores it. Only inside a `Composite`."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class SceneProperty(Expression):
    """A number among the properties of the scene at hand, by the catalogue's name for it."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class SceneConstant(Expression):
    """A number for each scene, by the name that its engine gives the scene, or else `default`."""

    values: tuple[tuple[str, float], ...]
    default: float


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Expression):
    """`per_scene` evaluated on each scene, then reduced over the values that are not missing.

    A pixel has one value a day (UTC), the smallest, as tiles of one overpass overlap. Only "last"
    looks at each scene on its own.

    `per_scene` may hold any node of the same engine but another composite. A neighbourhood in it
    never holds the scene's own bands.
    """

    scenes: Scenes
    reducer: Reducer
    per_scene: Expression


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(Expression):
    """Number `index` of those that `method` estimates from the values of `samples`.

    With `scenes` it is estimated for each scene. No engine sees it: `Calibration` replaces it.
    """

    method: str
    samples: tuple[Expression, ...]
    index: int = 0
    scenes: Scenes | None = None


def engines_of(expression: Expression) -> set[str]:
    """Which engines the expression's sources belong to: "local", "earthengine" or both."""
    engines = set()
    for node in expression.walk():
        if isinstance(node, Composite):
            engines.add("local" if node.scenes.folder else "earthengine")
        elif isinstance(node, AssetBand):
            engines.add("earthengine")
        elif isinstance(node, RasterBand | PolygonField):
            engines.add("local")
    return engines
