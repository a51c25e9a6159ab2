"""What the target's unit implies: an amount per area has a total, and a share a ceiling."""

import re
import unicodedata
from typing import NamedTuple

import pandas as pd

ACRE_HA = 0.40468564224
MU_HA = 1 / 15
# Hectares in one of each.
SQUARES = {"cm": 1e-8, "dm": 1e-6, "m": 1e-4, "м": 1e-4, "hm": 1, "km": 100, "ft": ACRE_HA / 43_560}
AREAS = {
    **dict.fromkeys(("ha", "hectare", "hectares", "hectárea", "hektar", "га", "公顷", "公頃"), 1.0),
    **dict.fromkeys(("mu", "亩", "畝", "667m2"), MU_HA),
    **dict.fromkeys(("ac", "acre", "acres", "英亩"), ACRE_HA),
    **{f"{side}2": size for side, size in SQUARES.items()},
    **{f"sq{side}": size for side, size in SQUARES.items()},
    **dict.fromkeys(("squaremetre", "squaremeter", "平方米"), SQUARES["m"]),
    **dict.fromkeys(("squarekilometre", "squarekilometer", "平方公里", "平方千米"), SQUARES["km"]),
}
SHARES = {
    **dict.fromkeys(("%", "percent", "per cent", "percentage", "pct", "百分比"), 100.0),
    **dict.fromkeys(("fraction", "share", "proportion", "0-1"), 1.0),
}
# Sizes, ages and shares, of which nobody expects a total.
NO_AMOUNTS = {"m", "cm", "dm", "mm", "ft", "in", "1", "-", "米", "厘米", "年", *SHARES}
NO_AMOUNTS |= {"a", "yr", "year", "years", "unitless", "dimensionless"}
NO_AMOUNTS |= {"metre", "metres", "meter", "meters", "feet", "lai"}

_AREA = "|".join(" ?".join(name) for name in sorted(AREAS, key=len, reverse=True))
_PER = r"(?:/|每|\b(?:per|pro|par|por|je)\b)"
_NUMBER = r"\d+(?:\.\d+)?"
# As in "kg·667m-2". A lone 2 or 3 is a power that lost its place, as in "m 3 ha-1".
_COUNT = rf"(?:(?<=\D[ .·⋅•*×])(?![23](?![\d.]))(?P<count>{_NUMBER}) ?)?"
_SPELLINGS = [
    rf"(?P<per>{_PER}) ?(?P<count>{_NUMBER})?? ?(?P<area>{_AREA})(?![a-z\d]| ?-\d)",
    rf"{_COUNT}(?<!\b(?-i:[kM]))(?P<area>{_AREA}) ?-1(?!\d)",  # Not kha-1 or Mha-1.
    rf"{_COUNT}(?<![^\W\d])(?P<side>{'|'.join(SQUARES)}) ?-2(?!\d)",
]
_POWER_OF_TEN = r"(?<![\d.])10(?:(?:\^|\*\*)[{(]?(-?\d)[})]?|(⁻?[¹²³⁴-⁹]))"


class PerArea(NamedTuple):
    """A total in `total_unit` is the mean times the hectares times `factor`."""

    factor: float
    total_unit: str


def per_hectare(unit: str | None) -> PerArea | None:
    """How a unit such as "t/ha", "kg m-2" or "m³/亩" adds up. None if it does not."""
    parts = _split(unit or "")
    if parts is None or _is_share(*parts):
        return None
    amount, area_ha = parts
    if scaled := re.fullmatch(rf"×?({_NUMBER})(?![\d.,])[ ·×*]*(.*)", amount):  # As in 0.1 m3/ha.
        amount, area_ha = scaled[2], area_ha / (float(scaled[1]) or 1)
    for plain, raised in ("3³", "2²"):
        if raised in str(unit):
            amount = re.sub(rf"(?<=m){plain}|(?<=ft){plain}", raised, amount)
    return PerArea(1 / area_ha, amount)


def is_understood(unit: str | None) -> bool:
    """Whether the unit is known either to have a total or to have none."""
    return unit is not None and (_split(unit) is not None or _name(unit) in NO_AMOUNTS)


def ceiling(unit: str | None, observed: pd.Series) -> float | None:
    """The most that a share can be. A plot below 0 or above it shows a rate, such as growth."""
    most = SHARES.get(_name(unit or ""))
    return most if most and observed.dropna().between(0, most).all() else None


def _name(unit: str) -> str:
    return _plain(unit).strip().lower()


def _split(unit: str) -> tuple[str, float] | None:
    """The amount, and the hectares that it is given for."""
    text = _plain(re.sub(_POWER_OF_TEN, _written_out, unit))
    text = " ".join(re.sub(r"\*\*|[\^{}()]", "", text).replace("_", " ").split())
    found = [match for form in _SPELLINGS for match in re.finditer(form, text, re.IGNORECASE)]
    if len(found) != 1:
        return None
    match, named = found[0], found[0].groupdict()
    area = (named.get("area") or f"{named['side']}2").lower().replace(" ", "")
    before, after = text[: match.start()].strip(" .·⋅•*×"), text[match.end() :]
    if "per" in named:  # As in m3/(ha·yr).
        after = re.sub(r"^ ?[.·⋅•*×] ?(?=\w)", "/", after)
    area_ha = AREAS[area] * float(named["count"] or 1)
    return ((before + after).strip(" ."), area_ha) if area_ha and not before.endswith("/") else None


def _plain(text: str) -> str:
    """Without raised digits, wide letters and unusual dashes."""
    return re.sub(r"[−–‐‑]", "-", unicodedata.normalize("NFKC", text))


def _written_out(power: re.Match[str]) -> str:
    return f"{10.0 ** int(_plain(power[1] or power[2])):.9f} "


def _is_share(amount: str, area_ha: float) -> bool:
    """Leaf area per ground area is an index, while basal area per hectare adds up."""
    return "%" in amount or AREAS.get(re.split(r"[ /]", amount.lower())[0]) == area_ha
