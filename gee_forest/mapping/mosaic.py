"""The pieces of a split export as one raster, once it is sure that none is missing."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

import rasterio
from rasterio.dtypes import dtype_rev, typename_fwd

from gee_forest.earthengine.manifest import Corner, Manifest, piece_name, piece_of
from gee_forest.errors import InputError, listing
from gee_forest.grid import Grid, Tile
from gee_forest.local.raster import Raster

logger = logging.getLogger(__name__)

IF_SKIPPED = "If the export has no such piece, having skipped it as empty, pass --allow-gaps."
# More than any export has. A name with a wild offset would make the list of gaps endless.
MAX_PIECES = 1_000_000


class Piece(NamedTuple):
    path: Path
    tile: Tile
    grid: Grid
    # What all pieces of one export share.
    names: tuple[str | None, ...]
    dtypes: tuple[str, ...]
    nodata: str
    scales: tuple[float, ...]
    offsets: tuple[float, ...]


class Span(NamedTuple):
    """A piece along one axis."""

    start: int
    length: int
    path: Path


def write_mosaic(
    export: str,
    files: Sequence[Path],
    manifest: Manifest | None,
    folder: Path,
    *,
    allow_gaps: bool = False,
) -> Path:
    """Write a virtual raster of an export's files into `folder`, and give its path."""
    pieces = _pieces(files)
    grid = manifest.grid if manifest else _extent(pieces)
    for piece in pieces:
        _require_fit(piece, pieces[0], grid, manifest)
    present = {(piece.tile.row, piece.tile.col) for piece in pieces}
    expected = manifest.pieces if manifest else _expected(export, pieces)
    if (missing := sorted(expected - present)) and not allow_gaps:
        raise InputError(
            f"The export {export} lacks {listing(piece_name(export, one) for one in missing)}. "
            f"Download what is missing, once the task has ended. {'' if manifest else IF_SKIPPED}"
        )
    names = [band.name for band in manifest.bands] if manifest else pieces[0].names
    path = folder / f"{export}.vrt"
    area = sum(piece.tile.height * piece.tile.width for piece in pieces)
    root = _virtual(pieces, grid, names, has_gaps=area < grid.height * grid.width)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=False)
    return path


def _pieces(files: Sequence[Path]) -> list[Piece]:
    pieces: dict[Corner, Piece] = {}
    for path in sorted(files):
        grid, (_, corner) = Raster(path).grid, piece_of(path.name) or ("", (0, 0))
        if corner in pieces:
            raise _mixed(path, pieces[corner].path)
        with rasterio.open(path) as file:
            shared = file.descriptions, file.dtypes, str(file.nodata), file.scales, file.offsets
        pieces[corner] = Piece(path, Tile(*corner, grid.height, grid.width), grid, *shared)
    return list(pieces.values())


def _extent(pieces: list[Piece]) -> Grid:
    """The grid from the export's corner to the far edges of the pieces."""
    height = max(piece.tile.row + piece.tile.height for piece in pieces)
    width = max(piece.tile.col + piece.tile.width for piece in pieces)
    first = pieces[0]
    return first.grid.crop(Tile(-first.tile.row, -first.tile.col, height, width))


def _require_fit(piece: Piece, first: Piece, grid: Grid, manifest: Manifest | None) -> None:
    # A GeoTIFF may spell a CRS without a code otherwise than the manifest does.
    own = replace(piece.grid, crs=grid.crs) if manifest and not grid.crs.to_epsg() else piece.grid
    if own.place_in(grid) != piece.tile or piece[3:] != first[3:]:
        raise _mixed(piece.path, manifest.path_in(Path()) if manifest else first.path)
    if manifest:
        stored = tuple(band.stored_as for band in manifest.bands)
        square = Tile(piece.tile.row, piece.tile.col, manifest.piece, manifest.piece)
        if piece.names != stored or square.overlap(grid.whole) != piece.tile:
            raise _mixed(piece.path, manifest.path_in(Path()))


def _expected(export: str, pieces: list[Piece]) -> set[Corner]:
    """The corners that an export must have, as far as its pieces show."""
    if len(pieces) == 1 and pieces[0].path.stem == export:
        return {(0, 0)}
    down = [Span(piece.tile.row, piece.tile.height, piece.path) for piece in pieces]
    across = [Span(piece.tile.col, piece.tile.width, piece.path) for piece in pieces]
    # With one row or column of pieces at hand, they are taken to be square.
    rows = _starts(down, _full_length(down) or _full_length(across))
    cols = _starts(across, _full_length(across) or _full_length(down))
    if len(rows) * len(cols) > MAX_PIECES:
        raise InputError(f"The names of the pieces of {export} do not fit their sizes.")
    if len(rows) * len(cols) == 1:
        # The service numbers files only if there are several.
        height, width = pieces[0].tile.shape
        return {(0, 0), (0, width) if width >= height else (height, 0)}
    if min(len(rows), len(cols)) > 2 and {one.tile.shape for one in pieces} == {
        (rows.step, cols.step)
    }:
        # A last row and a last column are hardly lost together, so the export was cut to fit.
        logger.warning(
            "All pieces of %s are of full size, so it is taken to end where they do.", export
        )
        return set(product(rows[:-1], cols[:-1]))
    return set(product(rows, cols))


def _full_length(spans: list[Span]) -> int | None:
    """Only the last piece of a row or column may be short."""
    last = max(spans).start
    return max((span.length for span in spans if span.start < last), default=None)


def _starts(spans: list[Span], side: int | None) -> range:
    """Where pieces start along one axis."""
    last = max(spans)
    if not side or (not _full_length(spans) and (last.start % side or last.length > side)):
        side = last.start or last.length + 1
    for start, length, path in spans:
        if start % side or length > side or length != (side if start < last.start else last.length):
            raise _mixed(path, last.path)
    # An export seldom ends exactly where a piece does, so a full last piece implies another.
    return range(0, last.start + side * (last.length == side) + 1, side)


def _mixed(one: Path, other: Path) -> InputError:
    return InputError(
        f"{one.name} does not fit {other.name}: their grids or bands differ, so they are of two "
        "exports. Keep each export in a folder of its own."
    )


def _virtual(
    pieces: list[Piece], grid: Grid, names: Sequence[str | None], has_gaps: bool
) -> Element:
    first = pieces[0]
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    SubElement(root, "SRS").text = grid.crs.to_wkt()
    SubElement(root, "GeoTransform").text = ", ".join(map(repr, grid.transform.to_gdal()))
    for at, name in enumerate(names):
        dtype, nodata = first.dtypes[at], first.nodata
        if has_gaps and nodata == "None":
            # A gap would otherwise read as zeros.
            dtype, nodata = "float32", "nan"
        band = SubElement(root, "VRTRasterBand", dataType=typename_fwd[dtype_rev[dtype]])
        tags = {"Description": name, "Scale": first.scales[at], "Offset": first.offsets[at]}
        for tag, value in (tags | {"NoDataValue": None if nodata == "None" else nodata}).items():
            if value is not None:
                SubElement(band, tag).text = str(value)
        for piece in pieces:
            source = SubElement(band, "SimpleSource")
            SubElement(source, "SourceFilename").text = str(piece.path.resolve())
            SubElement(source, "SourceBand").text = str(at + 1)
            row, col, height, width = map(str, piece.tile)
            SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
            SubElement(source, "DstRect", xOff=col, yOff=row, xSize=width, ySize=height)
    return root
