"""The units that get estimates: their names, their shapes, and their place on the grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
import shapely
from geopandas import GeoSeries

from gee_forest.errors import InputError, listing
from gee_forest.estimation.zonal_zones import Outlines, Zones
from gee_forest.mapping.land import Land
from gee_forest.plots.layers import read_polygons
from gee_forest.plots.table import Table, read_table
from gee_forest.report.numbers import percent
from gee_forest.study.inputs import Inputs
from gee_forest.study.masks import SLIVER
from gee_forest.study.settings.units import UnitSettings

ALL = "all"


@dataclass(frozen=True)
class NamedUnits:
    """`labels` and `shapes` have an entry for each unit. `names` has the whole's in front."""

    labels: list[str]
    shapes: GeoSeries | None = None
    region: GeoSeries | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The labels, but a unit that the user calls "all" must not pass for the whole."""
        other = f"{ALL} (unit)"
        while other in self.labels:
            other += "'"
        return [ALL, *(other if label == ALL else label for label in self.labels)]


def read_units(inputs: Inputs) -> NamedUnits:
    """The polygons of [units]. Those that share an id are one unit."""
    settings = inputs.settings.units
    if settings is None or settings.path is None:
        return NamedUnits([], region=inputs.region)
    polygons = read_polygons(inputs.folder / settings.path, layer=settings.layer)
    table = units_table(inputs, settings, polygons.attrs["layer"])
    labels, notes = unit_labels(table, settings.id), []
    shapes = polygons.reindex(labels.index).to_numpy().copy()
    if lacking := list(labels[shapely.is_missing(shapes)]):
        notes.append(f"{settings.path.name} has no polygon for {listing(lacking)}.")
    if (shared := labels.duplicated(keep=False)).any():
        for rows in labels[shared].groupby(labels).groups.values():
            shapes[rows[0]] = shapely.union_all(shapes[rows])
        notes.append(f"Polygons that share an id are one unit: {listing(labels[shared].unique())}.")
    first = ~labels.duplicated().to_numpy()
    shapes = GeoSeries(shapes[first], crs=polygons.crs)
    return NamedUnits(list(labels[first]), shapes, inputs.region, notes)


def units_table(inputs: Inputs, settings: UnitSettings, layer: str | None) -> Table:
    named = [settings.id, settings.area_ha, settings.size, *settings.means.values()]
    return read_table(
        inputs.folder / str(settings.path),
        wanted=[name for name in named if name],
        layer=layer,
        sheet=settings.sheet,
        encoding=settings.encoding,
    )


def unit_labels(table: Table, column: str | None) -> pd.Series:
    """Each row's id as text or, without a column of ids, its number."""
    if column is None:
        return pd.Series(range(1, len(table) + 1)).astype(str)
    labels = table.text(column)
    if (blank := labels == "").any():
        raise table.fault(column)(blank.idxmax(), "gives this row no id. Fill it in.")
    return labels


def zones_of(inputs: Inputs, units: NamedUnits, masks: Sequence[Land] | None = None) -> Zones:
    """The whole and the units on the study's grid, within its masks unless others are given."""
    if units.region is None and units.shapes is None:
        raise InputError("Estimates need a [region] path or a [units] path.")
    masks = inputs.mask_lands if masks is None else masks
    return Zones(inputs.grid, units.shapes, region=units.region, masks=masks)


def mask_edge_notes(inputs: Inputs, units: NamedUnits) -> list[str]:
    """Beyond the edge of a raster mask there is no land, so totals there would be short."""
    notes = []
    layer = units.shapes if units.region is None else units.region
    for mask in inputs.settings.region.masks:
        if layer is not None and mask.key == "mask" and not (mask.is_layer or mask.land_cover):
            grid = inputs.local.files.raster(mask.path.as_posix()).grid
            outlines = Outlines(layer, grid)
            inside = outlines.within(shapely.box(0, 0, grid.width, grid.height))[0]
            beyond = 1 - shapely.area(inside).sum() / shapely.area(outlines.parts).sum()
            if beyond > SLIVER:
                notes.append(
                    f"{percent(beyond)} of the {'units' if units.region is None else 'region'} "
                    f"lies beyond the edge of the mask {mask.path.name}, and is in no estimate."
                )
    return notes
