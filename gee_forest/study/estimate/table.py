"""estimates.csv and its layer."""

from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
from geopandas import GeoDataFrame

from gee_forest.files import atomic
from gee_forest.plots.output import write_csv
from gee_forest.study.estimate.units import ALL, NamedUnits
from gee_forest.study.steps import ESTIMATES, ESTIMATES_LAYER

MEANS = ["mean", "mean_se", "mean_lower", "mean_upper"]
TOTALS = ["total", "total_se", "total_lower", "total_upper"]
COLUMNS = ["unit", "class", "area_ha", "unmapped_ha", "outside_aoa", "plots", *MEANS, *TOTALS]
COLUMNS += ["target_unit", "method"]
COLUMNS += ["total_unit", "map_mean", "field_mean", "field_mean_se", "gain"]
TEXT_COLUMNS = ("unit", "class", "target_unit", "method", "total_unit")
# Digits beyond these are rounding noise, which may differ between computers.
DIGITS = 9
# A GeoPackage records when it was written, which would make equal results differ.
FIXED_DATE = "2000-01-01T00:00:00.000Z"


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """The columns in their order, with an empty cell for whatever is not given."""
    table = table.reindex(columns=[name for name in COLUMNS if name != "class" or name in table])
    for name in table.columns.intersection(TEXT_COLUMNS):
        table[name] = table[name].astype(object).fillna("").astype(str)
    return rounded(table).reset_index(drop=True)


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    numbers = table.select_dtypes("floating").map(lambda value: float(f"{value:.{DIGITS}g}"))
    return table.assign(**numbers.where(np.isfinite(numbers)) + 0.0)  # This turns -0 into 0.


def write_estimates(table: pd.DataFrame, units: NamedUnits, folder: Path) -> None:
    write_csv(table, folder / ESTIMATES)
    write_layer(table, units, folder / ESTIMATES_LAYER)


def write_layer(table: pd.DataFrame, units: NamedUnits, path: Path) -> None:
    """The rows of any table with a column `unit`, on the units' shapes or else the region's."""
    if units.shapes is not None:
        shapes, crs = dict(zip(units.names[1:], units.shapes, strict=True)), units.shapes.crs
    elif units.region is not None:
        shapes, crs = {ALL: units.region.union_all()}, units.region.crs
    else:
        return
    rows = table[table["unit"].isin(list(shapes))]
    layer = GeoDataFrame(rows, geometry=[shapes[name] for name in rows["unit"]], crs=crs)
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": FIXED_DATE})
    # In memory, since GDAL does not raise when the disk fills as it closes a GeoPackage.
    content = BytesIO()
    try:
        pyogrio.write_dataframe(layer, content, path.stem, "GPKG", promote_to_multi=True)
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})
    with atomic(path) as scratch:
        scratch.write_bytes(content.getbuffer())
