"""The periods that `update` maps, and the dates of their scenes."""

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import count

from gee_forest.errors import InputError, listing
from gee_forest.features.sensors import SENSORS
from gee_forest.features.sources import Scenes
from gee_forest.study.settings.output import UpdateSettings

MONTHS = {"season": 3, "month": 1}


@dataclass(frozen=True)
class Period:
    """The study's seasons `years_later`, or else some whole months."""

    label: str
    start: date
    end: date
    years_later: int | None = None

    def scenes(self, written: Scenes) -> Scenes:
        """What stands in this period for imagery of the study."""
        if self.years_later is None and written.is_season:
            written = replace(written, start=str(self.start), end=str(self.end))
        return written.moved(self.years_later or 0)

    def due_on(self, settings: UpdateSettings) -> date:
        return self.end + timedelta(settings.wait_days + 1)

    def is_in_season(self, seasons: Sequence[Scenes]) -> bool:
        """Whether most of it lies at the time of year that the model has seen."""
        if self.years_later is not None:
            return True
        seen = {(day.month, day.day) for day in _days(*_span(seasons))}
        days = _days(self.start, self.end)
        return 2 * sum((day.month, day.day) in seen for day in days) >= min(len(days), len(seen))


def periods_of(
    settings: UpdateSettings, seasons: Sequence[Scenes], written_year: int, today: date
) -> list[Period]:
    """Every period that is due, and then the next one. `seasons` is the imagery that moves."""
    first = settings.first or _span(seasons)[0]
    if settings.every == "year":
        candidates = _years(seasons, written_year, first.year)
    else:
        _require_one_season(seasons, settings.every)
        candidates = _months(MONTHS[settings.every], first.year, settings.months)
    periods = []
    for period in candidates:
        if settings.last and period.end > settings.last:
            break
        if period.end >= first:
            periods.append(period)
            if period.due_on(settings) > today:
                break
    if not periods:
        raise InputError(
            f"No period ends between {first} and {settings.last}. Change [update] first or last."
        )
    return periods


def counterpart(period: Period, mapped: Sequence[Period], compare: str) -> Period | None:
    """The one of the earlier `mapped` periods against which change is measured."""
    if compare != "previous":
        mapped = [one for one in mapped if one.end.month == period.end.month]
    return mapped[0 if compare == "first" else -1] if mapped else None


def _years(seasons: Sequence[Scenes], written_year: int, first_year: int) -> Iterator[Period]:
    for shift in count(first_year - _span(seasons)[1].year):
        start, end = _span([season.moved(shift) for season in seasons])
        yield Period(str(written_year + shift), start, end, shift)


def _months(length: int, first_year: int, wanted: Sequence[int]) -> Iterator[Period]:
    """Seasons are the meteorological ones, of which the first starts in December."""
    for number in count(12 * first_year - 1, length):
        months = [(one // 12, one % 12 + 1) for one in range(number, number + length)]
        start, end = date(*months[0], 1), date(*months[-1], calendar.monthrange(*months[-1])[1])
        if not wanted or any(month in wanted for _, month in months):
            yield Period(f"{start:%Y-%m}" + f"-to-{end:%m}" * (length > 1), start, end)


def _require_one_season(seasons: Sequence[Scenes], every: str) -> None:
    remedy = 'Use every = "year", or set `fixed = true` on {} and fit again.'
    for sensor in SENSORS.values():
        if sensor.is_yearly and any(one.collections == sensor.collections for one in seasons):
            raise InputError(
                f"{sensor.title} has one image a year, not one a {every}. {remedy.format('it')}"
            )
    if len(dates := sorted({f"{one.start} to {one.end}" for one in seasons})) > 1:
        raise InputError(
            f"The model reads imagery of several periods ({listing(dates)}), for which one "
            f"{every} cannot stand. {remedy.format('all but one')}"
        )


def _span(seasons: Sequence[Scenes]) -> tuple[date, date]:
    start, end = min(one.start for one in seasons), max(one.end for one in seasons)
    return date.fromisoformat(start), date.fromisoformat(end)


def _days(start: date, end: date) -> list[date]:
    return [start + timedelta(days) for days in range((end - start).days + 1)]
