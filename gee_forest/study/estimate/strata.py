"""The areas of the design's strata: as written, from a table, or measured on a layer."""

import numpy as np
import pandas as pd
from geopandas import GeoSeries

from gee_forest.errors import InputError, listing
from gee_forest.estimation.zonal import zonal_sums
from gee_forest.estimation.zonal_zones import Zones
from gee_forest.plots.cells import label_key
from gee_forest.plots.layers import LAYER_SUFFIXES, read_polygons
from gee_forest.plots.table import Table, read_table
from gee_forest.report.numbers import figure
from gee_forest.study.estimate.units import NamedUnits, unit_labels
from gee_forest.study.inputs import Inputs

# Official areas and drawn outlines seldom agree more closely.
TOLERANCE = 0.02


def stratum_areas(inputs: Inputs, units: NamedUnits, area_ha: float) -> dict[str, float] | None:
    """The hectares of each stratum, which must add up to the whole's `area_ha`."""
    if not inputs.settings.estimate.has_strata:
        return None
    areas = _areas(inputs, units.shapes if units.region is None else units.region)
    if abs(areas.sum() / area_ha - 1) > TOLERANCE:
        raise InputError(
            f"The strata ({listing(areas.index)}) add up to {figure(areas.sum())} ha, but the "
            f"estimated land has {figure(area_ha)} ha. They must cover it once: give their "
            "hectares within the region and its mask, or polygons without gaps and overlaps."
        )
    return areas.to_dict()


def score_weights(inputs: Inputs, used: np.ndarray) -> pd.Series | None:
    """The `used` plots' weights, scaled so that each stratum counts by its area if it has one."""
    plots, settings = inputs.plots, inputs.settings
    weight = None if plots.weight is None else plots.weight[used]
    if settings.design.kind == "purposive" or not settings.estimate.has_strata:
        return weight
    areas = _areas(inputs, inputs.region)
    assert plots.stratum is not None
    stratum = plots.stratum[used]
    weight = pd.Series(1.0 if weight is None else weight, stratum.index)
    weight = weight * stratum.map(areas) / weight.groupby(stratum).transform("sum")
    # A stratum without an area lies beyond the land, or else the estimates will refuse it.
    return weight.fillna(weight.min() if weight.notna().any() else 1)


def _areas(inputs: Inputs, land: GeoSeries | None) -> pd.Series:
    """The hectares of each stratum, spelled as in the plot file. Polygons are cut to the `land`."""
    settings, stratum = inputs.settings.estimate, inputs.plots.stratum
    if stratum is None:
        raise InputError("The strata have areas, but no plots. Set [design] stratum to a column.")
    given = _read(inputs, land) if settings.strata else pd.Series(settings.stratum_areas)
    spellings = {label_key(label): label for label in stratum.unique()}
    areas = given.groupby(lambda label: spellings.get(label_key(label), label)).sum()
    return areas[areas > 0]


def _read(inputs: Inputs, land: GeoSeries | None) -> pd.Series:
    settings = inputs.settings.estimate
    path = inputs.folder / str(settings.strata)
    name, area = settings.strata_id or str(inputs.settings.design.stratum), settings.strata_area_ha
    if area:
        table = read_table(path, wanted=[name, area], layer=settings.strata_layer)
        return pd.Series(positive_numbers(table, area), unit_labels(table, name))
    if path.suffix.lower() not in LAYER_SUFFIXES or not inputs.settings.makes_map:
        raise InputError(f"Set [estimate] strata_area_ha to the column of areas in {path.name}.")
    polygons = read_polygons(path, layer=settings.strata_layer)
    table = read_table(path, wanted=[name], layer=polygons.attrs["layer"])
    zones = Zones(inputs.grid, polygons, region=land, masks=inputs.mask_lands)
    sums = zonal_sums(zones, lambda tile: np.zeros((1, *tile.shape), np.float32))
    return pd.Series(sums.area_ha[1:], unit_labels(table, name)[polygons.index])


def positive_numbers(table: Table, column: str) -> np.ndarray:
    values = table.numbers(column)
    if (wrong := ~(values > 0)).any():
        raise table.fault(column)(int(wrong.argmax()), "is not a size. Give a number above zero.")
    return values
