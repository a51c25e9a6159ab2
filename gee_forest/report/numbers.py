"""Numbers as a reader wants them."""

import math
import re
from collections.abc import Mapping
from typing import Any


def figure(value: float | None) -> str:
    """Three significant digits or the whole number, never an exponent."""
    if value is None:
        return "–"
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{min(decimals, 8)}f}"


def decimals(value: float | None) -> str:
    return "–" if value is None else f"{value:z.2f}"


def cell(value: object) -> str:
    """An entry of a model's table, which may be text, a count or a number of any size."""
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-4 else figure(value)
    return "–" if value is None else str(value)


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    return "under 0.1 %" if 0 < share < 0.001 else f"{100 * share:.1f} %"


def raised(unit: str) -> str:
    """A unit with its squares and cubes raised, as in m³/ha."""
    return re.sub(
        r"(?:(?<=m)|(?<=ft))\^?([23])\b", lambda found: {"2": "²", "3": "³"}[found[1]], unit
    )


def labelled(target: str, unit: str | None) -> str:
    """As in "volume (m³/ha)"."""
    return f"{target} ({raised(unit)})" if unit else target


def unmapped(row: Mapping[str, Any]) -> str:
    """A row's unmapped hectares, unless they are only crumbs along its edge."""
    is_much = row["unmapped_ha"] and row["unmapped_ha"] >= 0.001 * row["area_ha"]
    return figure(row["unmapped_ha"]) if is_much else ""


def estimate(row: Mapping[str, Any], name: str) -> str:
    """A row's mean or total, in no more digits than its interval bears out."""
    return _within_margin(row, name, row[name])


def limits(row: Mapping[str, Any], name: str) -> str:
    """Its interval, as "38,100 to 44,300"."""
    ends = row[f"{name}_lower"], row[f"{name}_upper"]
    return " to ".join(_within_margin(row, name, end) for end in ends) if _margin(row, name) else ""


def with_limits(row: Mapping[str, Any], name: str, unit: str) -> str:
    """Both, as "41,200 t (38,100 to 44,900)". One margin would misstate a lopsided interval."""
    ends = limits(row, name)
    return " ".join(filter(None, [estimate(row, name), unit, ends and f"({ends})"]))


def _margin(row: Mapping[str, Any], name: str) -> float:
    value, lower, upper = row[name], row[f"{name}_lower"], row[f"{name}_upper"]
    return 0 if None in (value, lower, upper) else max(upper - value, value - lower)


def _within_margin(row: Mapping[str, Any], name: str, value: float) -> str:
    if not (margin := _margin(row, name)):
        return figure(value)
    digits = min(1 - math.floor(math.log10(margin)), 8)
    return f"{round(value, digits):z,.{max(digits, 0)}f}"
