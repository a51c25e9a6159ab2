"""A scene on disk, described in the terms of Earth Engine's catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path


@dataclass(frozen=True)
class BandFile:
    """A band of a file, counted from 1. Stored * gain + bias is what the catalogue would hold."""

    path: Path
    band: int
    gain: float
    bias: float
    # The product's fill, as stored, whether or not the file has a tag for it.
    nodata: float | None
    # Classes or bits, which are never interpolated.
    is_flag: bool


@dataclass(frozen=True)
class Scene:
    """One acquisition of one piece of ground. Bands and properties have the catalogue's names."""

    name: str
    day: date
    bands: Mapping[str, BandFile]
    properties: Mapping[str, float]
    # Every file that the scene depends on, metadata included.
    files: tuple[Path, ...]
