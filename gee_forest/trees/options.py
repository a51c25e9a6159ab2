"""How to read a tree list: the keys of `[trees]`, and the options of `volume`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

VOLUME, BIOMASS = "volume_m3_ha", "biomass_t_ha"
BASAL_AREA, STEMS, HEIGHT = "basal_area_m2_ha", "stems_ha", "mean_height_m"
DOMINANT = "dominant_species"
TARGET_UNITS = {VOLUME: "m3/ha", BIOMASS: "t/ha", BASAL_AREA: "m2/ha", STEMS: "stems/ha"}
TARGET_UNITS[HEIGHT] = "m"
# One of each unit, in m3 or t, in cm, and in m.
AMOUNT_UNITS = {"m3": 1.0, "dm3": 1e-3, "t": 1.0, "kg": 1e-3, "g": 1e-6}
DIAMETER_UNITS = {"cm": 1.0, "mm": 0.1, "m": 100.0, "in": 2.54}
HEIGHT_UNITS = {"m": 1.0, "dm": 0.1, "cm": 0.01, "ft": 0.3048}
HECTARE_M2, ACRE_M2 = 10_000, 4046.8564224
# The keys that give a plot's size, and how each becomes an area.
SQUARE_METRES: dict[str, Callable[[Any], Any]] = {
    "area_m2": lambda area: area,
    "area_ha": lambda area: area * HECTARE_M2,
    "area_mu": lambda area: area * HECTARE_M2 / 15,
    "radius_m": lambda radius: math.pi * radius**2,
    "side_m": lambda side: side**2,
    "expansion_ha": lambda trees: HECTARE_M2 / trees,
    "expansion_acre": lambda trees: ACRE_M2 / trees,
}
NONE = "none"


def unit_spelling(unit: Any) -> Any:
    """One spelling for m³, m^3 and M3, and for Mg and t."""
    if not isinstance(unit, str):
        return unit
    return unit.replace("Mg", "t").translate(str.maketrans("²³", "23", "^ ")).lower()


Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
Unit = BeforeValidator(unit_spelling)
NumberOrColumn = Annotated[float | str | None, Field(union_mode="left_to_right")]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    plot: Texts | None = None
    date: str | None = None
    species: str | None = None
    diameter: str | None = None
    height: str | None = None
    count: str | None = None
    diameter_unit: Annotated[Literal["cm", "mm", "m", "in"] | None, Unit] = None
    height_unit: Annotated[Literal["m", "dm", "cm", "ft"] | None, Unit] = None
    min_diameter_cm: Annotated[float, Field(ge=0)] = 0
    only: dict[str, Texts] = Field(default_factory=dict)

    values: str | None = None
    table: Path | dict[str, Path] | None = None
    formula: str | dict[str, str] | None = None
    fallback: str | None = None
    unit: Annotated[Literal["m3", "dm3", "t", "kg", "g"] | None, Unit] = None
    lookup: Literal["linear", "nearest"] = "linear"

    area_m2: NumberOrColumn = None
    area_ha: NumberOrColumn = None
    area_mu: NumberOrColumn = None
    radius_m: NumberOrColumn = None
    side_m: NumberOrColumn = None
    expansion_ha: NumberOrColumn = None
    expansion_acre: NumberOrColumn = None
    skip_unlisted: bool = False

    sheet: str | None = None
    layer: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: str | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        has_rules = bool(self.table or self.formula or self.fallback)
        if self.values and has_rules:
            raise ValueError("give either `values`, or tables and formulas")
        if not self.diameter and (not self.values or self.min_diameter_cm):
            raise ValueError("set `diameter` to the column of diameters")
        if bool(self.values or has_rules) != bool(self.unit):
            raise ValueError(
                "`values`, `table` or `formula` goes with `unit`, the unit of one tree's volume or "
                f"biomass ({', '.join(AMOUNT_UNITS)}); give both"
            )
        if len(self.areas) > 1:
            raise ValueError(f"give only one of {' and '.join(self.areas)}")
        return self

    @property
    def areas(self) -> dict[str, float | str]:
        return {key: size for key in SQUARE_METRES if (size := getattr(self, key)) is not None}

    @property
    def table_files(self) -> dict[str, Path]:
        """Each table, by the species that it is given for, or else by ""."""
        return {"": self.table} if isinstance(self.table, Path) else self.table or {}

    @property
    def tree_columns(self) -> list[str]:
        """The named columns that describe a tree, and not its plot."""
        named = (self.species, self.diameter, self.height, self.count, self.values, *self.only)
        return [name for name in named if name]

    @property
    def amount(self) -> str | None:
        """The column that the trees' volume or biomass adds up to."""
        return self.unit and (VOLUME if self.unit.endswith("m3") else BIOMASS)

    @property
    def results(self) -> list[str]:
        """The columns that can be computed."""
        possible = (self.amount, self.diameter and BASAL_AREA, STEMS, self.height and HEIGHT)
        return [name for name in (*possible, self.species and DOMINANT) if name]
