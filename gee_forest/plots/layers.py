"""GeoPackages, shapefiles and GeoJSON. The GIS libraries are slow to load, so they load on use."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gee_forest.errors import InputError
from gee_forest.plots.cells import Cell, count_names, to_cell
from gee_forest.plots.choice import choose_best, choose_named
from gee_forest.plots.encodings import detect_encoding, wrong_encoding
from gee_forest.plots.limits import require_file, require_shape
from gee_forest.plots.shapes import is_on_earth, require_possible, valid_polygons

if TYPE_CHECKING:
    from geopandas import GeoSeries

LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".zip")
# A .dbf file's 30th byte names its code page, but programs write these two whatever they use.
_UNTRUSTED_CODE_PAGES = (b"\x00", b"\x57")


def read_polygons(path: Path | str, *, layer: str | None = None) -> GeoSeries:
    """The valid, flat polygons of a region or a mask, with their CRS, indexed by row."""
    path = Path(path)
    require_file(path)
    if path.suffix.lower() not in LAYER_SUFFIXES:
        raise InputError(f"{path.name} is not a GeoPackage, shapefile or GeoJSON. Save it as one.")
    with _gdal_errors(path):
        layers = _describe_layers(path, layer)
        scores = {name: (_may_hold_polygons(info),) for name, info in layers.items()}
        layer = choose_best(scores, "layer", path)
        geometry = _read(path, layer, columns=[])[1]
    if geometry is not None:
        require_possible(geometry, lambda row: f"{path.name}, feature {row + 1}")
        geometry = valid_polygons(geometry).dropna()
    if geometry is None or geometry.empty:
        raise InputError(f"{path.name} has no polygons. Give areas, not points or lines.")
    if geometry.crs is None:
        raise InputError(
            f"{path.name} has no CRS. Assign it in a GIS and save the layer again; "
            "a shapefile keeps its CRS in the .prj file beside it."
        )
    geometry.attrs["layer"] = layer
    return geometry


def read_layer(
    path: Path, wanted: Sequence[str], layer: str | None, encoding: str | None
) -> tuple[dict[str, Sequence[Cell]], GeoSeries | None, int]:
    """The fields, the geometry and the length of the layer with the most wanted fields."""
    with _gdal_errors(path, encoding):
        layers = _describe_layers(path, layer)
        scores = {
            name: (count_names(wanted, info["fields"]), info["geometry_type"] is not None)
            for name, info in layers.items()
        }
        name = choose_best(scores, "layer", path)
        if path.suffix.lower() in (".shp", ".zip"):
            encoding = encoding or _undeclared_encoding(path, name)
        else:
            encoding = None  # these formats are always UTF-8
        fields, geometry, keys = _read(path, name, encoding=encoding)
    if path.suffix.lower() in (".geojson", ".json"):
        _require_every_feature(path, len(keys))
    # A GIS shows a GeoPackage's primary key as a column, and it may be the plot's id.
    if count_names(wanted, [layers[name]["fid_column"]]):
        fields.setdefault(layers[name]["fid_column"], list(map(str, keys)))
    return fields, geometry, len(keys)


def _require_every_feature(path: Path, count: int) -> None:
    """GDAL passes over a GeoJSON feature with a mistyped "type" in silence."""
    written = len(re.findall(rb'"geometry"\s*:\s*\{', path.read_bytes()))
    if written > count:
        raise InputError(
            f"{path.name} has {written} shapes, but only {count} features can be read. "
            'Give each one "type": "Feature", or export the file again from a GIS.'
        )


@contextmanager
def _gdal_errors(path: Path, encoding: str | None = None) -> Iterator[None]:
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        yield
    except UnicodeError as error:
        raise wrong_encoding(path, encoding) from error
    except (DataLayerError, DataSourceError, shapely.errors.GEOSException) as error:
        raise InputError(
            f"{path.name} cannot be read ({str(error).split(';')[0]}). Export it again from a "
            "GIS; a shapefile needs its .shx, .dbf and .prj files beside it."
        ) from error


def _describe_layers(path: Path, layer: str | None) -> dict[str, dict[str, Any]]:
    """GDAL's description of the named layer, or else of every layer with features."""
    import pyogrio

    names = [name for name, _ in pyogrio.list_layers(path)]
    if layer is not None:
        names = [choose_named(layer, names, "layer", path)]
    layers = {name: pyogrio.read_info(path, layer=name, force_feature_count=True) for name in names}
    for info in layers.values():
        require_shape(path, info["features"], len(info["fields"]))
    return {name: info for name, info in layers.items() if info["features"]}


def _may_hold_polygons(info: dict[str, Any]) -> bool:
    kind = info["geometry_type"]
    return kind is not None and "Point" not in kind and "Line" not in kind


def _read(
    path: Path, layer: str, **options: Any
) -> tuple[dict[str, Sequence[Cell]], GeoSeries | None, np.ndarray]:
    """A layer's fields, geometry and primary keys."""
    from geopandas import GeoSeries
    from pyogrio import raw

    info, keys, shapes, values = raw.read(
        path, layer=layer, force_2d=True, return_fids=True, datetime_as_string=True, **options
    )
    fields: dict[str, Sequence[Cell]] = {
        name: _to_cells(column) for name, column in zip(info["fields"], values, strict=True)
    }
    if shapes is None:
        return fields, None, keys
    geometry = GeoSeries(shapely.from_wkb(shapes, on_invalid="fix"), crs=info["crs"])
    if geometry.crs is not None and not is_on_earth(geometry.crs):
        geometry = geometry.set_crs(None, allow_override=True)
    return fields, geometry, keys


def _to_cells(values: np.ndarray) -> list[Cell]:
    # tolist() gives dates and None for NaT, but would spell a float32 with false digits.
    return list(map(to_cell, values if values.dtype == np.float32 else values.tolist()))


def _undeclared_encoding(path: Path, layer: str) -> str | None:
    """The encoding of a shapefile that does not state its own."""
    if path.suffix.lower() != ".shp":
        return None
    parts = {part.suffix.lower(): part for part in path.parent.iterdir() if part.stem == path.stem}
    if ".cpg" in parts or ".dbf" not in parts:
        return None
    with parts[".dbf"].open("rb") as file:
        if file.read(30)[29:] not in _UNTRUSTED_CODE_PAGES:
            return None
    # Latin-1 maps each byte to one character, so this recovers the bytes of the text alone.
    fields = _read(path, layer, encoding="ISO-8859-1", read_geometry=False)[0]
    texts = [*fields, *(cell for cells in fields.values() for cell in cells)]
    content = " ".join(dict.fromkeys(text for text in texts if isinstance(text, str)))
    if content.isascii():
        return None
    return detect_encoding(content.encode("latin-1"), path)
