"""The day on which an image was taken, and the metadata that is about it."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

from gee_forest.errors import InputError, listing
from gee_forest.local.scenes.listing import Listing
from gee_forest.local.scenes.metadata import Metadata
from gee_forest.local.scenes.names import YEAR_LAST, Identity, dates_in, home

# Not TIFFTAG_DATETIME, which is when the file was written.
DATE_TAGS = ("DATE_ACQUIRED", "ACQUISITION_DATE", "SENSING_TIME", "PRODUCT_START_TIME", "DATE")
REMEDY = (
    "Put the day it was taken in its name, as in S2_20200131.tif, or move it out of the folder."
)


def is_dated(path: Path) -> bool:
    """Whether the name of the file, or of the folder that it is in, has a date in any form."""
    names = path.stem, home(path).name
    return any(dates_in(name) or YEAR_LAST.search(name) for name in names)


def date_and_metadata(
    path: Path, files: Listing, identity: Identity, tags: Mapping[str, str]
) -> tuple[date, tuple[Metadata, ...]]:
    """The date is the file's own, or else that of the metadata beside it, or else a folder's."""
    folders = files.folders(path)
    around = [each for folder in folders for each in files.metadata(folder, identity)]
    beside = [each for each in around if each.path.parent in (path.parent, home(path))]
    day = _own_day(path, tags) or _described_day(path, beside) or _folder_day(path, folders)
    about = [each for each in around if _is_about(each, day, identity)]
    products = {each.identity.product for each in about} - {""}
    if len(products) > 1:
        raise InputError(
            f"The metadata around {path} is of several products ({listing(sorted(products))}). "
            "Give each product a folder of its own."
        )
    return day, tuple(about)


def _is_about(metadata: Metadata, day: date, identity: Identity) -> bool:
    if metadata.day is None or day in dates_in(metadata.identity.product):
        return True
    # A pass that began before midnight UTC may reach a tile after it.
    is_same_strip = bool(identity.strip) and identity.tile == metadata.identity.tile
    return _are_close(day, metadata.day) if is_same_strip else day == metadata.day


def _are_close(one: date, other: date) -> bool:
    return abs((one - other).days) <= 1


def _own_day(path: Path, tags: Mapping[str, str]) -> date | None:
    named = dates_in(path.stem)
    key = next((key for key in DATE_TAGS if key in tags), None)
    tagged = dates_in(tags[key]) if key else set()
    if len(tagged) == 1:
        day = tagged.pop()
        if named and not any(_are_close(day, each) for each in named):
            raise InputError(
                f"The name of {path} says {listing(sorted(named))}, but its tag {key} says {day}. "
                "Correct the one that is wrong."
            )
        return named.pop() if len(named) == 1 else day
    if not named:
        _refuse_year_last(path, f"{path.stem} {tags[key] if key else ''}")
    return _only(path, named, "name")


def _described_day(path: Path, beside: list[Metadata]) -> date | None:
    days = {each.day for each in beside if each.day}
    if days and _are_close(min(days), max(days)):
        return min(days)
    return _only(path, days, "metadata")


def _folder_day(path: Path, folders: list[Path]) -> date:
    # Outwards, so that the nearest date counts, be it one folder's name or 2020/01/31.
    text = ""
    for folder in folders:
        text = f"{folder.name}/{text}"
        if day := _only(path, dates_in(text), "folder"):
            return day
        _refuse_year_last(path, folder.name)
    raise InputError(f"{path} has the bands of a scene, but no date. {REMEDY}")


def _only(path: Path, days: set[date], place: str) -> date | None:
    if len(days) > 1:
        raise InputError(
            f"The date of {path} is ambiguous: its {place} has {listing(sorted(days))}. {REMEDY}"
        )
    return min(days, default=None)


def _refuse_year_last(path: Path, text: str) -> None:
    if match := YEAR_LAST.search(text):
        raise InputError(
            f"The date '{match[0]}' of {path} is ambiguous: only dates that begin with the year "
            f"are read. {REMEDY}"
        )
