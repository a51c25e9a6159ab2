"""GeoPackages, shapefiles and GeoJSON. The GIS libraries are slow to load, so they load on use."""

from __future__ import annotations

import re
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from gee_forest.errors import InputError
from gee_forest.plots.cells import Cells, count_names, to_cells
from gee_forest.plots.choice import choose_best, choose_named
from gee_forest.plots.formats import (
    LAYER_SUFFIXES,
    ZIP_ERRORS,
    detect_encoding,
    require_file,
    require_shape,
    require_size,
    wrong_encoding,
)
from gee_forest.plots.shapes import is_on_earth, require_possible, valid_polygons

if TYPE_CHECKING:
    from geopandas import GeoSeries

_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg")
# A .dbf file's 30th byte names its code page, but programs write these two whatever they use.
_UNTRUSTED_CODE_PAGES = (b"\x00", b"\x57")


def read_polygons(path: Path | str, *, layer: str | None = None) -> GeoSeries:
    """The valid, flat polygons of a region or a mask, with their CRS, indexed by row."""
    path = Path(path)
    require_file(path)
    if path.suffix.lower() not in LAYER_SUFFIXES:
        raise InputError(f"{path.name} is not a GeoPackage, shapefile or GeoJSON. Save it as one.")
    with _opened(path, layer) as layers:
        # A layer of mixed or unknown shapes may hold polygons too.
        kinds = {name: info["geometry_type"] or "Point" for name, info in layers.items()}
        scores = {name: (not re.search("Point|Line", kind),) for name, kind in kinds.items()}
        layer = choose_best(scores, "layer", path)
        geometry = _read(layers[layer], columns=[])[1]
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
) -> tuple[dict[str, Cells], GeoSeries | None, int]:
    """The fields, the geometry and the length of the layer with the most wanted fields."""
    with _opened(path, layer, encoding) as layers:
        scores = {
            name: (count_names(wanted, info["fields"]), info["geometry_type"] is not None)
            for name, info in layers.items()
        }
        info = layers[choose_best(scores, "layer", path)]
        if info["driver"] == "ESRI Shapefile":
            encoding = encoding or _undeclared_encoding(info)
        else:
            encoding = None  # these formats are always UTF-8
        fields, geometry, keys = _read(info, encoding=encoding)
    # A GIS shows a GeoPackage's primary key as a column, and it may be the plot's id.
    if count_names(wanted, [info["fid_column"]]):
        fields.setdefault(info["fid_column"], to_cells(keys))
    return fields, geometry, len(keys)


@contextmanager
def _opened(
    path: Path, layer: str | None, encoding: str | None = None
) -> Iterator[dict[str, dict[str, Any]]]:
    """GDAL's description of the named layer, or else of every layer with features."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        with TemporaryDirectory() as scratch:
            files = _plain_files(path, Path(scratch))
            homes = {name: file for file in files for name, _ in pyogrio.list_layers(file)}
            names = homes if layer is None else [choose_named(layer, list(homes), "layer", path)]
            layers = {}
            for name in names:
                info = pyogrio.read_info(homes[name], layer=name, force_feature_count=True)
                require_shape(path, info["features"], len(info["fields"]))
                _require_every_feature(homes[name], info["features"])
                if info["features"]:
                    layers[name] = info | {"file": homes[name]}
            yield layers
    except UnicodeError as error:
        raise wrong_encoding(path, f"cannot be read as {encoding or 'it declares'}") from error
    except (DataLayerError, DataSourceError, shapely.errors.GEOSException) as error:
        raise InputError(
            f"{path.name} cannot be read ({str(error).split(';')[0]}). Export it again from a "
            "GIS; a shapefile needs its .shx, .dbf and .prj files beside it."
        ) from error


def _plain_files(path: Path, scratch: Path) -> list[Path]:
    """The file itself, or copies of an archive's layers, whichever folder they are in."""
    if path.suffix.lower() == ".zip":
        return _unzipped(path, scratch)
    # pyogrio reads a path as a URL, and cuts it at these.
    if not re.search("[!;]", str(path)):
        return [path]
    for part in _parts(path).values():
        shutil.copyfile(part, scratch / re.sub("[!;]", "_", part.name))
    return [scratch / re.sub("[!;]", "_", path.name)]


def _unzipped(path: Path, scratch: Path) -> list[Path]:
    try:
        with zipfile.ZipFile(path) as archive:
            require_size(path, sum(part.file_size for part in archive.infolist()))
            for name in archive.namelist():
                copy = scratch / re.sub("[!;:]", "_", re.split(r"[/\\]", name)[-1])
                is_part = copy.suffix.lower() in (*_SHAPEFILE_PARTS, ".gpkg", ".geojson")
                if is_part and not copy.name.startswith("._"):  # macOS adds those
                    if copy.exists():
                        raise InputError(f"{path.name} holds {copy.name} twice. Unpack it.")
                    copy.write_bytes(archive.read(name))
    except ZIP_ERRORS as error:
        raise InputError(f"{path.name} cannot be unpacked ({error}). Unpack it first.") from error
    return sorted(file for file in scratch.iterdir() if file.suffix.lower() in LAYER_SUFFIXES)


def _parts(path: Path) -> dict[str, Path]:
    """A file and, if it is a shapefile, the others that belong to it, by their suffix."""
    suffixes = (
        _SHAPEFILE_PARTS if path.suffix.lower() in _SHAPEFILE_PARTS else [path.suffix.lower()]
    )
    found = {part.suffix.lower(): part for part in path.parent.iterdir() if part.stem == path.stem}
    return {suffix: part for suffix, part in found.items() if suffix in suffixes}


def _require_every_feature(file: Path, count: int) -> None:
    """GDAL silently drops a mistyped GeoJSON feature, and the shapes that a cut .shp lacks."""
    if file.suffix.lower() == ".shp":
        # The header gives the file's length, in words of two bytes.
        if file.stat().st_size < 2 * np.fromfile(file, ">u4", 7)[-1].item():
            raise InputError(f"{file.name} is cut short. Copy or export it again.")
    elif file.suffix.lower().endswith("json"):
        written = len(re.findall(rb'"geometry"\s*:\s*\{', file.read_bytes()))
        if written > count:
            raise InputError(
                f"{file.name} has {written} shapes, but only {count} features can be read. "
                'Give each one "type": "Feature", or export the file again from a GIS.'
            )


def _read(
    layer: dict[str, Any], **options: Any
) -> tuple[dict[str, Cells], GeoSeries | None, np.ndarray]:
    """A layer's fields, geometry and primary keys."""
    from geopandas import GeoSeries
    from pyogrio import raw

    options |= {"force_2d": True, "return_fids": True, "datetime_as_string": True}
    info, keys, shapes, values = raw.read(layer["file"], layer=layer["layer_name"], **options)
    fields = dict(zip(info["fields"], map(to_cells, values), strict=True))
    if shapes is None:
        return fields, None, keys
    geometry = GeoSeries(shapely.from_wkb(shapes, on_invalid="fix"), crs=info["crs"])
    if geometry.crs is not None and not is_on_earth(geometry.crs):
        geometry = geometry.set_crs(None, allow_override=True)
    return fields, geometry, keys


def _undeclared_encoding(layer: dict[str, Any]) -> str | None:
    """The encoding of a shapefile that does not state its own."""
    parts = _parts(layer["file"])
    if ".cpg" in parts or ".dbf" not in parts:
        return None
    with parts[".dbf"].open("rb") as file:
        if file.read(30)[29:] not in _UNTRUSTED_CODE_PAGES:
            return None
    # Latin-1 maps each byte to one character, so this recovers the bytes of the text alone.
    fields = _read(layer, encoding="ISO-8859-1", read_geometry=False)[0]
    texts = [*fields, *(cell for cells in fields.values() for cell in cells)]
    content = " ".join(dict.fromkeys(text for text in texts if isinstance(text, str)))
    if content.isascii():
        return None
    return detect_encoding(content.encode("latin-1"), layer["file"])
