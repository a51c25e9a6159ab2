"""What an export holds, in a file that travels with its pieces."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError
from pyproj import CRS

from gee_forest.errors import InputError
from gee_forest.files import fingerprint, write_json
from gee_forest.grid import Grid, Tile
from gee_forest.tiles import blocks

SUFFIX = ".export.json"
# Replies carry neither a mask nor NaN, so the lowest float32, which no feature can be, stands in.
NODATA = float(np.finfo(np.float32).min)
PLACE_COLUMNS = ("pixel_row", "pixel_col", "pixel_x", "pixel_y")
PIECE_NAME = re.compile(r"(.+?)(?:-([0-9]{10})-([0-9]{10}))?\.tiff?", re.IGNORECASE)

Corner = tuple[int, int]


class Band(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    # The service allows few characters in the name of a band or a column.
    stored_as: str
    # The key of its expression.
    key: str


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: Literal[1] = 1
    what: Literal["prediction", "features", "samples"]
    bands: list[Band] = Field(min_length=1)
    crs: str
    transform: tuple[float, float, float, float, float, float]
    height: PositiveInt
    width: PositiveInt
    # The engine's name for the lattice, and the row and column of the grid's corner in it.
    lattice: str
    origin: Corner
    # Of an image: the side of a file, and the side and corners of the squares that are computed.
    piece: PositiveInt = 1
    square: PositiveInt = 1
    squares: list[Corner] = []
    # Of a table: the fingerprint of its pixels.
    pixels: str = ""
    # Once the export is collected and checked, the size of each of its files.
    files: dict[str, int] = {}

    @classmethod
    def load(cls, path: Path) -> Self:
        with suppress(ValidationError):
            manifest = cls.model_validate_json(path.read_bytes())
            # The name is a fingerprint of the content, and so shows any change.
            if manifest.path_in(path.parent) == path:
                return manifest
        raise InputError(
            f"{path} is damaged, edited or renamed, or needs a newer gee-forest. Upgrade, or "
            "delete it and repeat the export: its task is not started again."
        )

    def save(self, folder: Path) -> None:
        write_json(self.path_in(folder), self.model_dump(mode="json"))

    def path_in(self, folder: Path) -> Path:
        return folder / f"{self.name}{SUFFIX}"

    @cached_property
    def name(self) -> str:
        return f"{self.what}-{fingerprint(self.model_dump(mode='json', exclude={'files'}))[:16]}"

    @cached_property
    def grid(self) -> Grid:
        return Grid(CRS(self.crs), Affine(*self.transform), self.height, self.width)

    @cached_property
    def tiles(self) -> dict[Corner, Tile]:
        """The computed squares, as far as they are on the grid."""
        whole = Tile(0, 0, self.height, self.width)
        parts = (Tile(*corner, self.square, self.square).overlap(whole) for corner in self.squares)
        return {(tile.row, tile.col): tile for tile in parts if tile}

    @property
    def pieces(self) -> set[Corner]:
        """The files that the service writes. It skips the others as empty."""
        return {(b.row, b.col) for tile in self.tiles.values() for b in blocks(tile, self.piece)}

    def holds(self, tile: Tile) -> bool:
        on_grid = tile.overlap(Tile(0, 0, self.height, self.width)) == tile
        return on_grid and all((b.row, b.col) in self.tiles for b in blocks(tile, self.square))

    def touches(self, tile: Tile) -> bool:
        return any((b.row, b.col) in self.tiles for b in blocks(tile, self.square))

    def is_collected_in(self, folder: Path) -> bool:
        paths = {folder / name: size for name, size in self.files.items()}
        return bool(paths) and all(p.exists() and p.stat().st_size == n for p, n in paths.items())


def band_name(name: str) -> str:
    """The name itself if it is plain. Else its plain part, and a code that keeps it distinct."""
    if re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,99}", name):
        return name
    plain = "_".join(re.findall("[A-Za-z][A-Za-z0-9]*", name))[:80] or "band"
    return f"{plain}_{fingerprint(name)[:6]}"


def bands_for(names: Sequence[str], keys: Sequence[str]) -> list[Band]:
    """Bands under their own names, where the service allows those."""
    bands = []
    for number, (name, key) in enumerate(zip(names, keys, strict=True), start=1):
        is_free = name not in (*PLACE_COLUMNS, *names[: number - 1])
        stored_as = band_name(name if is_free else f"{name} {number}")
        bands.append(Band(name=name, stored_as=stored_as, key=key))
    return bands


def pixels_key(pixels: NDArray[np.int64]) -> str:
    """Pairs of row and column, in any order."""
    return fingerprint(sorted(pixels.tolist()))


def piece_of(file: str) -> tuple[str, Corner] | None:
    """The export that a GeoTIFF belongs to by its name, and the row and column of its corner."""
    match = PIECE_NAME.fullmatch(file)
    return (match[1], (int(match[2] or 0), int(match[3] or 0))) if match else None


def piece_name(export: str, corner: Corner) -> str:
    return f"{export}-{corner[0]:010d}-{corner[1]:010d}.tif"
