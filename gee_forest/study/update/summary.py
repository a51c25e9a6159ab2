"""What an update found, in words and as periods.csv."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from gee_forest.errors import listing
from gee_forest.report.numbers import percent
from gee_forest.study.settings.units import why_no_estimates
from gee_forest.study.update.model import SavedModel, seasons_in
from gee_forest.study.update.periods import Period
from gee_forest.study.update.work import CLOUDED, MAPPED, PeriodWork

COLUMNS = ["period", "start", "end", "state", "scenes", "mapped_share", "in_season"]
COLUMNS += ["outside_aoa", "own_outside_aoa", "has_drifted", "moved_features", "notes"]


def describe(found: PeriodWork) -> list[str]:
    label, mapped = found.period.label, found.facts("map")
    if mapped["state"] == CLOUDED:
        return [f"{label}  clouded: no pixel is clear in {_scenes(found)}; will be looked at again"]
    if mapped["state"] != MAPPED:
        lacking = listing(name for name, count in mapped["scenes"].items() if not count)
        return [f"{label}  no imagery in {lacking}; will be looked at again"]
    line = f"{label}  mapped {percent(found.mapped_share)} of the land"
    line += f" from {_scenes(found)}"
    if (outside := found.facts("drift").get("outside_aoa")) is not None:
        line += f", {percent(outside)} outside the area of applicability"
    lines, indent = [line + ("" if found.steps.ran else " [up to date]")], " " * len(label)
    if headline := found.facts("estimate").get("headline"):
        lines.append(f"{indent}  estimate: {headline}")
    if headline := found.facts("change").get("headline"):
        lines.append(f"{indent}  since {found.facts('change')['since']}: {headline}")
    return lines


def summary_table(saved: SavedModel, results: Sequence[PeriodWork]) -> pd.DataFrame:
    rows = [
        {
            "period": found.period.label,
            "start": str(found.period.start),
            "end": str(found.period.end),
            "state": found.facts("map")["state"],
            "scenes": sum(found.facts("map")["scenes"].values()),
            "mapped_share": found.mapped_share,
            "in_season": found.period.is_in_season(saved.seasons),
            **found.facts("drift"),
            "moved_features": ", ".join(found.facts("drift").get("moved_features", ())),
            "notes": " ".join(_cautions(found)),
        }
        for found in results
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def period_notes(results: Sequence[PeriodWork]) -> list[str]:
    """Each caution once, after the periods that it concerns."""
    concerned = defaultdict(list)
    for found in results:
        for note in (*_cautions(found), *found.steps.notes):
            concerned[note].append(found.period.label)
    return [f"{listing(labels)}: {note}" for note, labels in concerned.items()]


def series_notes(saved: SavedModel, periods: Sequence[Period]) -> list[str]:
    notes, sources = [], defaultdict(list)
    for feature in saved.features:
        if not seasons_in(feature):
            sources[feature.source].append(feature.name)
    if sources:
        named = "; ".join(f"{source} ({listing(names, 3)})" for source, names in sources.items())
        notes.append(
            f"These sources are the same in every period: {named}. Change in them is unseen, and "
            "the more the model leans on them, the less of a harvest the maps show."
        )
    if reason := why_no_estimates(saved.inputs.settings):
        notes.append(f"There are no estimates or changes. {reason}")
    return notes + _season_notes(saved, periods)


def _season_notes(saved: SavedModel, periods: Sequence[Period]) -> list[str]:
    every, season = saved.inputs.settings.update.every, saved.seasons[0]
    learned = f"The model learned from imagery of {season.start} to {season.end}"
    if outside := [one.label for one in periods if not one.is_in_season(saved.seasons)]:
        return [
            f"{listing(outside)}: out of season. {learned}, and will take leaf fall, snow or a low "
            "sun for a different forest. Do not rely on such maps; [update] months skips them."
        ]
    if every != "year":
        return [f"{learned}. Its accuracy on the composite of another {every} is not known."]
    return []


def _cautions(found: PeriodWork) -> list[str]:
    return [note for step in found.steps.done for note in found.facts(step).get("notes", ())]


def _scenes(found: PeriodWork) -> str:
    count = sum(found.facts("map")["scenes"].values())
    return f"{count:,} scene" + "s" * (count != 1)
