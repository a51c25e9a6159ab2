"""What the names of products, files and folders say about a scene."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

SENTINEL_2 = frozenset({"Sentinel-2"})
EARLY_LANDSAT = frozenset({"Landsat 4", "Landsat 5", "Landsat 7"})
LATE_LANDSAT = frozenset({"Landsat 8", "Landsat 9"})
LANDSAT = EARLY_LANDSAT | LATE_LANDSAT
# Names also come from inside files, and some patterns take quadratic time.
LONGEST_NAME = 1000


def word(pattern: str) -> re.Pattern[str]:
    """A pattern that matches in any case, but not inside a longer run of letters and digits."""
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


RESOLUTION = word(r"R?(\d+)m")
# Sentinel-2's own name for an image. At Level-1 it lacks the resolution.
NATIVE_IMAGE = re.compile(r"T\d\d[A-Z]{3}_\d{8}T\d{6}_(?:B\d[\dA]|SCL)(?:_(?P<metres>[126]0)m)?")
EARTH_SEARCH = word(r"S2[A-D]_\d\d?[A-Z]{3}_\d{8}_\d+_L2A")
# Previews, and the layers of a product that are neither reflectance nor a mask in use.
EXTRA = word(
    "TCI|PVI|AOT|WVP|MSK|visual|preview|thumb|thumbnail|quicklook|browse|QA_AEROSOL|CLOUD_QA"
    "|ATMOS_OPACITY|ST_(?:B10|B6|QA|[ADTU]RAD|ATRAN|CDIST|EMIS|EMSD)"
)
_PRODUCT = word(
    r"S2[A-D]_MSIL(?:1C|2A)_(?P<sentinel>\d{8})T\d{6}(?:_N\d{4})?_R\d{3}_T\w{5}(?:_\d{8}T\d{6})?"
    r"|L[COTEM]0\d_L[12][A-Z]{2}_\d{6}_(?P<landsat>\d{8})_\d{8}_\d\d_(?:T1|T2|RT)"
)
_TILE = word(r"(?:T|(?<=S2[A-D]_))(\d\d[C-X][A-Z]{2})|L[COTE]0\d_(?:L[12][A-Z]{2}_)?(\d{6})")
_LEVEL_1 = word(
    r"(?:MSI)?L1C|S2MSI1C|L1(?:TP|GT|GS)|TOA|\d{8}_\d{8}_01_(?:T1|T2|RT)"
    r"|L[COTE]\d{14}[A-Z]{3}\d\d"
)
_LEVEL_2 = word("(?:MSI)?L2A|S2MSI2A|L2S[PR]")
_DATE = re.compile(
    r"(?<!\d)(19[7-9]\d|20\d\d)(?:(\d\d)(\d\d)(?:\d{6})?|([-_./])(\d\d?)\4(\d\d?)(?!m))(?!\d)"
)
YEAR_LAST = re.compile(r"(?<!\d)[0-3]?\d([-_./]?)[0-3]?\d\1(?:19|20)\d\d(?!\d)")
_NUMBERED_LANDSAT = word(r"(?:L[COTEM]0?|L|Landsat[-_ ]?0?)([45789])(?:\d{13}[A-Z]{3}\d\d)?")
_MISSIONS = {
    word("S2[A-D]?|Sentinel[-_ ]?2[A-D]?|MSIL(?:1C|2A)"): SENTINEL_2,
    word("S1[A-D]|Sentinel[-_ ]?1[A-D]?"): frozenset({"Sentinel-1"}),
    word(r"M[OYC]D\d\d\w\w|MODIS"): frozenset({"MODIS"}),
    word("ETM"): frozenset({"Landsat 7"}),
    word("OLI"): LATE_LANDSAT,
    word("Landsat(?!.*(?:ETM|OLI))"): LANDSAT,
}


@dataclass(frozen=True)
class Identity:
    """What is known of where an image comes from. Whatever is not known is empty."""

    product: str = ""
    missions: frozenset[str] = frozenset()
    # The MGRS tile, or Landsat's path and row.
    tile: str = ""
    # When the pass began, which tells two passes of one day apart.
    time: str = ""
    # Sentinel-2's processing baseline: 400 for 04.00.
    baseline: int = 0
    # A pass may be delivered in two strips, which share the tile where they meet.
    strip: str = ""
    level: int = 0

    def __or__(self, other: "Identity") -> "Identity":
        """This identity, with its gaps filled from the other."""
        known = {key: value for key, value in vars(self).items() if value}
        return Identity(**(vars(other) | known))

    def agrees_with(self, other: "Identity", *fields: str) -> bool:
        """Whether both may be of the same mission, and equal in those fields that both know."""
        if self.missions and other.missions and not self.missions & other.missions:
            return False
        pairs = [(getattr(self, field), getattr(other, field)) for field in fields]
        return all(mine == theirs for mine, theirs in pairs if mine and theirs)


@lru_cache(maxsize=1024)
def identify(name: str) -> Identity:
    name = name[:LONGEST_NAME]
    product = _PRODUCT.search(name)
    baseline = _found(r"_N(\d\d\.?\d\d)(?!\d)", name).replace(".", "")
    return Identity(
        product=product[0].upper() if product else "",
        missions=_missions(name),
        tile=_found(_TILE, name).upper(),
        time=_found(r"(?:MSIL2A|T\d\d[A-Z]{3})_\d{8}T(\d{6})_[NRBS]|^\d{8}T(\d{6})_", name),
        baseline=baseline_number(int(baseline or 0) / 100),
        strip=_found(r"(?:_A\d{6}_|_S)\d{8}T(\d{6})", name),
        level=1 if _LEVEL_1.search(name) else 2 if _LEVEL_2.search(name) else 0,
    )


def baseline_number(value: str | float | None) -> int:
    """400 for 04.00. Sen2Cor run by a user writes 99.99, which says nothing of the offset."""
    if not 0 <= (baseline := float(value or 0)) < 100:
        raise ValueError(f"{baseline:g} is no processing baseline")
    return round(baseline * 100) % 9999


def dates_in(text: str) -> set[date]:
    """The dates written year first. A product's name gives only the day it was taken."""
    if product := _PRODUCT.search(text):
        text = product["sentinel"] or product["landsat"]
    days = set()
    for year, month, day, _, spaced_month, spaced_day in _DATE.findall(text):
        # Not every eight digits are a date.
        with suppress(ValueError):
            days.add(date(int(year), int(month or spaced_month), int(day or spaced_day)))
    return days


def home(path: Path) -> Path:
    """The folder of a file, or the one above if that only sorts files by resolution."""
    return path.parent.parent if RESOLUTION.fullmatch(path.parent.name) else path.parent


def _missions(name: str) -> frozenset[str]:
    if NATIVE_IMAGE.search(name):
        return SENTINEL_2
    numbered = frozenset(f"Landsat {number}" for number in _NUMBERED_LANDSAT.findall(name))
    named = [missions for pattern, missions in _MISSIONS.items() if pattern.search(name)]
    return numbered.union(*(each for each in named if not each & numbered))


def _found(pattern: str | re.Pattern[str], name: str) -> str:
    match = re.search(pattern, name)
    return next(filter(None, match.groups())) if match else ""
