"""Exports that could be started: what to compute, and where to put it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

import ee

from gee_forest.earthengine.destinations import ASSET, DRIVE, STORAGE, Destination
from gee_forest.earthengine.projection import crs_text
from gee_forest.grid import Grid

METHODS = {STORAGE: "toCloudStorage", DRIVE: "toDrive", ASSET: "toAsset"}


@dataclass(frozen=True)
class Job:
    """The name must change whenever the content does: under one name, one task is started."""

    name: str
    kind: Literal["image", "table"]
    to: Destination
    # Gives the arguments of the client's export function, but for the destination.
    arguments: Callable[[], dict[str, Any]]

    def request(self) -> dict[str, Any]:
        """The body of the export request. Call it signed in."""
        export = getattr(getattr(ee.batch.Export, self.kind), METHODS[self.to.kind])
        config = export(**self.arguments(), **self._place()).config
        return config | {"expression": ee.serializer.encode(config["expression"])}

    def _place(self) -> dict[str, Any]:
        output = self.to / self.name
        if output.kind == ASSET:
            return {"assetId": str(output)}
        root = "bucket" if output.kind == STORAGE else "folder"
        return {root: output.root, "fileNamePrefix": output.path}


def table_job(
    name: str,
    to: Destination,
    table: Callable[[], ee.FeatureCollection],
    columns: Sequence[str] | None = None,
) -> Job:
    """A table asset, whose every row needs a geometry, or a CSV file of some columns."""
    options = {} if to.kind == ASSET else {"fileFormat": "CSV", "selectors": columns}
    return Job(name, "table", to, lambda: {"collection": table(), **options})


def image_job(
    name: str,
    to: Destination,
    image: Callable[[], ee.Image],
    grid: Grid,
    *,
    nodata: float,
    piece: int = 4096,
) -> Job:
    """An image asset, or GeoTIFFs of `piece` pixels a side, of which empty ones are left out."""
    options: dict[str, Any] = {
        "crs": crs_text(grid),
        "crsTransform": list(grid.transform[:6]),
        "dimensions": f"{grid.width}x{grid.height}",
        # The most that is allowed, as the service counts pixels in its own way.
        "maxPixels": 10**13,
    }
    if to.kind == ASSET:
        # The mean of class codes is no class.
        options["pyramidingPolicy"] = {".default": "sample"}
    else:
        options |= {
            "fileDimensions": piece,
            "skipEmptyTiles": True,
            "formatOptions": {"noData": nodata},
        }
    # The client empties the dictionaries that it is given.
    return Job(name, "image", to, lambda: {"image": image(), **deepcopy(options)})
