import pandas as pd
import pytest

from gee_forest.study.estimate.measure import ceiling, is_understood, per_hectare

ACRES = 2.4710538


@pytest.mark.parametrize(
    ("unit", "factor", "total_unit"),
    [
        *[(unit, 1, "t") for unit in ("t/ha", " t / ha ", "t/HA", "t·hm⁻²", "t/hm²", "t_per_ha")],
        *[(unit, 1, "Mg") for unit in ("Mg ha-1", "Mg.ha^-1", "Mg ha⁻¹", "Mgha-1", "Mg ha^{−1}")],
        *[(unit, 1, "") for unit in ("/ha", "1/ha", "ha-1", "per hectare")],
        ("m³/ha", 1, "m³"),
        ("m2/ha", 1, "m2"),
        ("stems/ha", 1, "stems"),
        ("Vfm je ha", 1, "Vfm"),
        ("Mg C ha-1", 1, "Mg C"),
        ("t/ha DM", 1, "t DM"),
        ("m3/ha/yr", 1, "m3/yr"),
        ("m3/(hm2·a)", 1, "m3/a"),
        ("t ha-1 yr-1", 1, "t yr-1"),
        ("m3/mu", 15, "m3"),
        ("立方米/亩", 15, "立方米"),
        ("株每公顷", 1, "株"),
        ("m3／667m2", 15, "m3"),
        ("kg/m2", 1e4, "kg"),
        ("kg/㎡", 1e4, "kg"),
        ("g m-2", 1e4, "g"),
        ("g cm-2", 1e8, "g"),
        ("t/km²", 0.01, "t"),
        ("trees/0.1 ha", 10, "trees"),
        ("kg/100m2", 100, "kg"),
        ("kg·667m-2", 1e4 / 667, "kg"),
        ("stems 0.1 ha-1", 10, "stems"),
        ("stems 25 m-2", 400, "stems"),
        ("m 3 ha −1", 1, "m 3"),
        ("t CO2 ha-1", 1, "t CO2"),
        ("0.1 m3/ha", 0.1, "m3"),
        ("1000 stems ha-1", 1000, "stems"),
        *[(f"{ten} kg/hm2", 1000, "kg") for ten in ("10³", "10^3", "×10^{3}", "10**3")],
        ("10⁴m³·km⁻²", 100, "m³"),
        ("10⁻³ t/m2", 10, "t"),
        ("tons per acre", ACRES, "tons"),
        ("ft²/ac", ACRES, "ft²"),
    ],
)
def test_amounts_per_area_have_a_total(unit, factor, total_unit):
    assert per_hectare(unit) == (pytest.approx(factor), total_unit)


@pytest.mark.parametrize("unit", ["m", "%", "m2/m2", "m² m⁻²", "m2 leaf/m2 ground", "ha/ha", "cm"])
def test_sizes_and_shares_have_none(unit):
    assert per_hectare(unit) is None and is_understood(unit)


@pytest.mark.parametrize(
    "unit",
    [
        None,
        "",
        "m3",
        "t",
        "m3/plot",
        "kg/m3",
        "m3 ha",
        "t/hay",
        "gCm-2",
        "t/ha-1",
        "t/0ha",
        "Tg Mha-1",
    ],
)
def test_nothing_is_guessed(unit):
    assert per_hectare(unit) is None and not is_understood(unit)


@pytest.mark.parametrize(
    ("unit", "values", "most"),
    [
        ("%", [0, None, 100], 100),
        ("%", [5, 130], None),
        ("%", [-4, 90], None),
        (None, [0, 1], None),
    ],
)
def test_only_a_share_has_a_ceiling(unit, values, most):
    assert ceiling(unit, pd.Series(values)) == most
