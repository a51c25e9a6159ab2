"""Going through the periods that are due, in earnest or as a dry run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from gee_forest.features.calibration import moved
from gee_forest.study.display import summary_html
from gee_forest.study.plan import download_size, map_size
from gee_forest.study.update.model import SavedModel, saved_model
from gee_forest.study.update.periods import Period, counterpart
from gee_forest.study.update.series import Series
from gee_forest.study.update.summary import describe, period_notes, series_notes, summary_table
from gee_forest.study.update.work import PeriodWork

if TYPE_CHECKING:
    from gee_forest.study.study import Study


@dataclass(frozen=True)
class Update:
    """What a call did, or would do. Printing it gives the summary that the command shows."""

    folder: Path
    # A row for each period that is due, with its `state`.
    periods: pd.DataFrame
    # The periods that got a new map or a new state.
    ran: tuple[str, ...]
    notes: tuple[str, ...]
    summary: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([*self.summary, *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return summary_html(self.summary, self.notes)


def update(study: "Study", *, dry_run: bool = False, today: date | None = None) -> Update:
    """Map each period that is due with the saved model, and estimate it and its change.

    Nothing is fitted. A dry run writes nothing and fetches no pixel. `today` replaces the clock.
    """
    (results, inputs), today = study.open(), today or date.today()
    if dry_run:
        return _plan(saved_model(results, inputs), today)
    with results.locked():
        return _carry_out(saved_model(results, inputs), today)


def _carry_out(saved: SavedModel, today: date) -> Update:
    due, closing = _due(saved, today)
    series = Series(saved)
    notes = series.start() + series_notes(saved, due)
    results: list[PeriodWork] = []
    for period in due:
        work = PeriodWork(series, period, today, is_dry=False)
        work.run(_earlier(period, results, saved.inputs.settings.update.compare))
        results.append(work)
    table = summary_table(saved, results)
    notes += period_notes(results) + series.write_tables([one.steps.done for one in results], table)
    lines = [line for one in results for line in describe(one)]
    ran = tuple(one.period.label for one in results if "map" in one.steps.ran)
    summary = (*lines, *closing, f"Results are in {series.path}")
    return Update(series.path, table, ran, tuple(notes), summary)


def _earlier(period: Period, done: Sequence[PeriodWork], compare: str) -> PeriodWork | None:
    """The period to measure change from. A mostly clouded one serves only if there is no other."""
    found = {one.period: one for one in done if one.has_files("estimate")}
    for least in (0.5, 0):
        usable = [one for one in found if found[one].mapped_share > least]
        if chosen := counterpart(period, usable, compare):
            return found[chosen]
    return None


def _due(saved: SavedModel, today: date) -> tuple[list[Period], list[str]]:
    """The periods that are due, and a line on the next one."""
    periods = saved.periods(today)
    if (day := periods[-1].due_on(saved.inputs.settings.update)) <= today:
        return periods, []
    return periods[:-1], [f"{periods[-1].label}  not due until {day}"]


def _plan(saved: SavedModel, today: date) -> Update:
    due, closing = _due(saved, today)
    series, notes = Series(saved), series_notes(saved, due)
    if series.is_of_another_model:
        notes.insert(0, "The model or its land has changed, so every period will be mapped again.")
    states = {one: PeriodWork(series, one, today, is_dry=True).planned_state() for one in due}
    pending = [period for period, state in states.items() if state.startswith("will be mapped")]
    lines = [f"{period.label}  {state}" for period, state in states.items()]
    table = pd.DataFrame({"period": [one.label for one in due], "state": list(states.values())})
    return Update(series.path, table, (), tuple(notes), (*lines, *closing, *_size(saved, pending)))


def _size(saved: SavedModel, pending: Sequence[Period]) -> list[str]:
    if not pending:
        return []
    lines = [f"{len(pending)} to map. {map_size(saved.inputs)}"]
    if remote := [one.expression for one in saved.features if one.is_remote]:
        lines.append(download_size(saved.inputs, *(moved(remote, one.scenes) for one in pending)))
    return lines
