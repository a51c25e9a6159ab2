"""The classes of a map: their values, their colours, and the files that name them."""

import colorsys
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.files import atomic
from gee_forest.frozen.categories import MAX_CODE
from gee_forest.plots.cells import class_key

# Paul Tol's muted scheme, which colour-blind readers can tell apart, with the greens early.
COLOURS = (
    *("#117733", "#ddcc77", "#cc6677", "#88ccee", "#332288"),
    *("#999933", "#44aa99", "#882255", "#aa4499"),
)
# Readers take green for forest and blue for water, whatever the legend says.
USUAL_COLOURS = {"forest": "#117733", "water": "#88ccee"}
EXCLUDED_COLOUR = "#999999"
# Colours whose red, green and blue lie this near each other are easily confused.
ALIKE = 60
# A GeoTIFF's colour table has an entry for every value of 8 or 16 bits. The last is for nodata.
PALETTE_SIZES = {"uint8": 2**8, "uint16": 2**16}
# The columns of a GDAL attribute table, with their GDALRATFieldType and GDALRATFieldUsage.
COLUMNS = (("value", 0, 5), ("label", 2, 2), ("red", 0, 6), ("green", 0, 7), ("blue", 0, 8))


@dataclass(frozen=True)
class Legend:
    values: dict[str, int]
    colours: dict[str, str]  # As "#rrggbb".
    excluded: str | None = None  # The label of land that the model is not asked about.

    @classmethod
    def of(
        cls,
        classes: Mapping[str, int],
        colours: Mapping[str, str] | None = None,
        excluded: str | None = None,
    ) -> Self:
        """A model's classes, and `excluded` as one more unless it is among them."""
        values = dict(sorted(classes.items(), key=lambda item: item[1]))
        # Tiles carry their values as float32.
        if large := [label for label, value in values.items() if abs(value) > MAX_CODE]:
            raise InputError(
                f"A map's classes must lie within ±{MAX_CODE:,}, unlike {listing(large)}."
            )
        spelling, chosen = {class_key(label): label for label in values}, {}
        if excluded is not None:
            excluded = spelling.setdefault(class_key(excluded), excluded)
        if excluded is not None and excluded not in values:
            values[excluded], chosen[excluded] = _free_value(excluded, values), EXCLUDED_COLOUR
        for label, colour in (colours or {}).items():
            if class_key(label) not in spelling:
                hint = suggestion(label, values)
                raise InputError(f"[output] colours names '{label}', which is no class. {hint}")
            chosen[spelling[class_key(label)]] = _as_hex(colour, label)
        for key, colour in USUAL_COLOURS.items():
            if key in spelling and _is_unlike(colour, chosen.values()):
                chosen.setdefault(spelling[key], colour)
        free = _colours_unlike(chosen.values())
        return cls(values, {label: chosen.get(label) or next(free) for label in values}, excluded)

    @property
    def storage(self) -> tuple[str, int]:
        """The smallest data type that holds the classes, and a nodata value that is none."""
        for dtype, size in PALETTE_SIZES.items():
            if all(0 <= value < size - 1 for value in self.values.values()):
                return dtype, size - 1
        return "int32", -(2**31)

    @property
    def palette(self) -> dict[int, tuple[int, ...]]:
        return {value: _rgb(self.colours[label]) for label, value in self.values.items()}

    def write_csv(self, path: Path) -> None:
        import pandas as pd  # Slow to import, and `predict` maps rasters without it.

        from gee_forest.plots.output import write_csv

        write_csv(pd.DataFrame({"value": self.values.values(), "label": list(self.values)}), path)

    def write_sidecar(self, raster: Path) -> None:
        """GDAL keeps a GeoTIFF's class names beside it, and QGIS takes its legend from there."""
        root = Element("PAMDataset")
        band = SubElement(root, "PAMRasterBand", band="1")
        labels = {value: label for label, value in self.values.items()}
        if self.storage[0] in PALETTE_SIZES:
            names = SubElement(band, "CategoryNames")
            for value in range(max(labels) + 1):
                SubElement(names, "Category").text = labels.get(value, "")
        table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
        for index, column in enumerate(COLUMNS):
            definition = SubElement(table, "FieldDefn", index=str(index))
            for tag, text in zip(("Name", "Type", "Usage"), column, strict=True):
                SubElement(definition, tag).text = str(text)
        for index, (value, colour) in enumerate(self.palette.items()):
            row = SubElement(table, "Row", index=str(index))
            for cell in (value, labels[value], *colour):
                SubElement(row, "F").text = str(cell)
        indent(root)
        with atomic(raster.with_name(f"{raster.name}.aux.xml")) as scratch:
            ElementTree(root).write(scratch, encoding="utf-8", xml_declaration=False)


def _free_value(label: str, values: Mapping[str, int]) -> int:
    is_code = label.isdecimal() and len(label) < 8 and int(label) not in values.values()
    return int(label) if is_code else max(values.values()) + 1


def _is_unlike(colour: str, taken: Collection[str]) -> bool:
    return all(math.dist(_rgb(colour), _rgb(other)) > ALIKE for other in taken)


def _colours_unlike(taken: Collection[str]) -> Iterator[str]:
    yield from (colour for colour in COLOURS if _is_unlike(colour, taken))
    # Steps of the golden angle keep any number of hues apart.
    for step in count():
        shade = colorsys.hls_to_rgb((0.07 + 0.382 * step) % 1, (0.5, 0.75, 0.3)[step % 3], 0.8)
        yield "#" + bytes(round(255 * part) for part in shade).hex()


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(colour[1:]))


def _as_hex(colour: str, label: str) -> str:
    from matplotlib.colors import to_hex  # Slow to import, and most maps name no colour.

    try:
        return to_hex(colour.replace(" ", "").lower())
    except ValueError as error:
        raise InputError(
            f"[output] colours gives '{label}' the colour '{colour}'. Write it as \"#228b22\", or "
            'by its CSS name, such as "forestgreen".'
        ) from error
