"""The lattice as the service knows it."""

import ee

from gee_forest.grid import Grid, Tile


def crs_text(grid: Grid) -> str:
    code = grid.crs.to_epsg(min_confidence=100)
    return f"EPSG:{code}" if code else grid.crs.to_wkt("WKT1_GDAL")


def projection(lattice: Grid, row: int = 0, col: int = 0, factor: int = 1) -> ee.Projection:
    """Cells of `factor` pixels a side, counted from the corner of one pixel."""
    a, b, x, d, e, y = lattice.crop(Tile(row, col, 1, 1)).transform[:6]
    return ee.Projection(crs_text(lattice), [a * factor, b * factor, x, d * factor, e * factor, y])


def pinned(image: ee.Image, lattice: Grid) -> ee.Image:
    """The image in the lattice's pixels, which a neighbourhood would otherwise have to guess."""
    return image.reproject(projection(lattice))


def position(axis: str, lattice: Grid) -> ee.Image:
    if axis in ("longitude", "latitude"):
        return ee.Image.pixelLonLat().select([axis]).toDouble()
    # Whole numbers are exact in any precision, and mean the same for any order of a CRS's axes.
    centres = ee.Image.pixelCoordinates(projection(lattice)).floor().toDouble().add(0.5)
    across, down, origin = lattice.transform[:3] if axis == "x" else lattice.transform[3:6]
    col, row = centres.select(["x"]), centres.select(["y"])
    return col.multiply(across).add(origin).add(row.multiply(down))
