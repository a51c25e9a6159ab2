"""Columns found by name: the usual names of ids, dates and coordinates, and users' patterns."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from gee_forest.errors import InputError, listing
from gee_forest.plots.cells import name_key
from gee_forest.plots.choice import matching_names
from gee_forest.plots.table import Table

_DEGREES = "(dd|deg|degrees?|wgs84|84|度)?"
_OF_PLOT = "(gps|plot|point|cent(er|re)|decimal|wgs84|样地|中心点?)?"
# Each role's usual names, likeliest first, without their spaces, punctuation and units.
USUAL_NAMES = {
    "id": [
        "(plot|sample|site|point)(ids?|no|nr|num|number|code|name)|(样地|样方|标准地)(编?号|名称)",
        "plot|样地|parcela|placette",
        "id|编号",
    ],
    "date": [
        "(survey|measure(ment)?|inventory|visit|sampl(e|ing))?date|surveyed|datum|fecha"
        "|(调查)?日期|调查时间",
        "(survey|measure(ment)?|meas|inventory|inv)?year|jahr|(调查)?年[份度]",
    ],
    "cluster": ["(cluster|tract|trakt|conglomerado|grappe)(id|no|nr|code)?|群团?(编?号)?"],
    "stratum": ["strat(um|a|e)(id|no|nr|code)?|estrato|层"],
    "weight": ["(sampl(e|ing)|design|plot)?weights?|权重"],
    "lon": [f"{_OF_PLOT}(lon|long|lng|longitude?|längengrad|经度|經度|东经){_DEGREES}"],
    "lat": [f"{_OF_PLOT}(lat|latitude?|breitengrad|纬度|緯度|北纬){_DEGREES}"],
    "x": ["(utm)?easting|utme|rechtswert|横坐标", "(utm|point|coord|坐标)?x(utm|coord|坐标)?"],
    "y": ["(utm)?northing|utmn|hochwert|纵坐标", "(utm|point|coord|坐标)?y(utm|coord|坐标)?"],
}


def is_lon_lat(x: str, y: str) -> bool:
    """Whether these are names of longitude and latitude, which need no `crs`."""
    return _is_named(x, USUAL_NAMES["lon"][0]) and _is_named(y, USUAL_NAMES["lat"][0])


def select_predictors(table: Table, entries: Sequence[str], taken: Collection[str]) -> list[str]:
    """The columns that names and patterns stand for. Patterns pass over the `taken` ones."""
    free = [name for name in table.columns if name not in taken]
    selected = []
    for entry in entries:
        is_pattern = re.search(r"[*?\[]", entry) and not matching_names(entry, table.columns)
        selected += _expand(entry, free, table) if is_pattern else [table.find(entry)]
    return list(dict.fromkeys(selected))


def _expand(pattern: str, names: list[str], table: Table) -> list[str]:
    # Letter case counts if it can, or "B*" for the bands would also pick up "basal_area".
    matches = [name for name in names if fnmatchcase(name, pattern)] or [
        name for name in names if fnmatchcase(name_key(name), name_key(pattern))
    ]
    if not matches:
        raise InputError(
            f"The pattern '{pattern}' in predictors matches no column of {table.path.name}. "
            f"The columns without another role are: {listing(names, 20) or 'none'}."
        )
    return matches


def usual_column(table: Table, role: str) -> str | None:
    """The column with the likeliest name for a role, unless two are equally likely."""
    for pattern in USUAL_NAMES[role]:
        if matches := [name for name in table.columns if _is_named(name, pattern)]:
            return matches[0] if len(matches) == 1 else None
    return None


def _is_named(name: str, pattern: str) -> bool:
    # A bracket holds a unit, but "(W)" or "(°S)" changes the sign and is not ours to drop.
    bare = re.sub(r"[(\[](?!°? ?(w|s|west|south)[)\]]).*[)\]]|[\W_]", "", name_key(name))
    return re.fullmatch(pattern, bare) is not None
