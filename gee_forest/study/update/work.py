"""One period of an update: its map, drift, estimates and change."""

import shutil
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gee_forest import __version__
from gee_forest.files import fingerprint, require_same_files
from gee_forest.mapping.maps import EmptyMapError
from gee_forest.mapping.pixel_sample import PixelSample
from gee_forest.plots.output import write_csv
from gee_forest.study.estimate.facts import describe
from gee_forest.study.estimate.table import rounded, write_estimates, write_layer
from gee_forest.study.map import make_map
from gee_forest.study.results import Facts, Outcome, Steps
from gee_forest.study.settings.units import why_no_estimates
from gee_forest.study.staleness import input_hashes
from gee_forest.study.steps import MAP_STYLE, PIXELS, STEPS
from gee_forest.study.update.change import changes
from gee_forest.study.update.drift import drift
from gee_forest.study.update.estimate import SHIFT, period_estimates
from gee_forest.study.update.imagery import PeriodImagery
from gee_forest.study.update.periods import Period
from gee_forest.study.update.series import CHANGES, CHANGES_LAYER, DRIFT, Series

MAPPED, NO_IMAGERY, CLOUDED = "mapped", "no imagery", "clouded"
FILES = (*STEPS["map"].files, DRIFT, *STEPS["estimate"].files, CHANGES, CHANGES_LAYER)
NO_UNITS = "No pixel of the units is mapped, so there is no estimate or change."
SCENES_GONE = "Its scenes are gone, so its map stays as it was. To drop it, delete its folder."


class PeriodWork:
    def __init__(self, series: Series, period: Period, today: date, *, is_dry: bool) -> None:
        self.series, self.saved, self.period = series, series.saved, period
        self.folder = series.folder(period.label)
        record = None if series.is_of_another_model else self.folder.records.get("map")
        self.last = record.facts if record else {}  # Of its map from an earlier update.
        # A period that was mapped once all its scenes had arrived needs no request.
        known = self.last.get("scenes", {}) if is_dry or self.last.get("is_final") else {}
        self.imagery = PeriodImagery(self.saved, period, today, known, may_ask=not is_dry)
        about = {"version": __version__, "period": period.label, "model": self.saved.key}
        self.steps = Steps(self.folder, {}, about)

    def facts(self, step: str) -> Facts:
        return self.steps.done[step].facts if step in self.steps.done else {}

    def has_files(self, step: str) -> bool:
        return step in self.steps.done and bool(self.steps.done[step].record.files)

    @property
    def mapped_share(self) -> float:
        return self.facts("map").get("mapped", 0) / self.facts("map").get("wanted", 1)

    def planned_state(self) -> str:
        last, is_remote = self.last, self.imagery.is_remote
        if last and self.folder.current("map", self._map_key()):
            is_open = is_remote and not last["is_final"]
            return last["state"] + ("; will be looked at again" if is_open else " [up to date]")
        if 0 in self.imagery.counts.values():
            return NO_IMAGERY
        if self._studys_map():
            return "will be copied"
        return "will be mapped" + (", if it has scenes" if is_remote and not last else "")

    def _kept_map(self) -> Outcome | None:
        """A map outlives its scenes, which people archive to free the disk."""
        if 0 in self.imagery.counts.values() and self.last.get("state") == MAPPED:
            return self.folder.current("map")
        return None

    def _map_key(self) -> str:
        if kept := self._kept_map():
            return kept.record.key
        style = self.saved.inputs.settings.output.model_dump_json(include=MAP_STYLE)
        scenes = self.imagery.counts, self.imagery.at_first, self.imagery.is_as_sampled
        return fingerprint(self.saved.key, scenes, style)

    def run(self, earlier: "PeriodWork | None") -> None:
        """Do what is not done yet. Change is measured from `earlier`."""
        self.folder.move_in()
        self.folder.require_free(FILES)
        self.steps.keys = dict.fromkeys(("map", "drift"), self._map_key()) | {
            "estimate": self.saved.estimate_key,
            "change": fingerprint(earlier and earlier.steps.done["map"].record.mark),
        }
        self.steps.notes += [SCENES_GONE] if self._kept_map() else []
        self._do("map", self._map)
        if self.has_files("map"):
            self._do("drift", self._drift)
            self._do("estimate", self._estimate)
        if self.has_files("estimate"):
            self._do("change", partial(self._change, earlier))

    def _do(self, step: str, work: Callable[[Path], Facts]) -> None:
        def checked(folder: Path) -> Facts:
            facts = work(folder)
            now = input_hashes(self.saved.inputs, self.folder.hashes) | self.imagery.on_disk()
            require_same_files({**self.saved.hashes, **self.imagery.at_first}, now)
            return facts

        self.steps.do(step, checked)
        if step in self.steps.ran and step in self.folder.records:
            self.steps.notes += self.series.outdate(self.period.label, is_map=step == "map")
        self.steps.publish()

    def _studys_map(self) -> Outcome | None:
        """The study's own map, if it is the one that this period would get."""
        then = self.saved.results.about["settings"]["output"]
        style = self.saved.inputs.settings.output.model_dump(mode="json", include=MAP_STYLE)
        if style.items() <= then.items() and self.imagery.is_as_sampled:
            return self.saved.studys_map(self.period.years_later)
        return None

    def _marked(self) -> list[str]:
        """The seasons that may still gain scenes, or have done so since they were downloaded."""
        return [
            name
            for name, count in self.imagery.counts.items()
            if not self.imagery.is_settled
            or name in self.last.get("marked", ())
            or self.last.get("scenes", {}).get(name) not in (None, 0, count)
        ]

    def _map(self, folder: Path) -> Facts:
        facts: Facts = {"scenes": self.imagery.counts, "is_final": False, "marked": self._marked()}
        facts["is_as_sampled"] = self.imagery.is_as_sampled
        if 0 in self.imagery.counts.values():
            return facts | {"state": NO_IMAGERY}
        if made := self._studys_map():
            for path in (made.folder / name for name in made.record.files):
                if path.exists():  # A GIS may have removed a sidecar.
                    shutil.copyfile(path, folder / path.name)
            facts |= made.facts
        else:
            stack = self.imagery.stack(facts["marked"])
            try:
                facts |= make_map(self.saved.inputs, self.saved.done, folder, stack)
            except EmptyMapError:
                for path in folder.iterdir():
                    path.unlink()
                return facts | {"state": CLOUDED}
        return facts | {"state": MAPPED, "is_final": self.imagery.is_settled}

    def _drift(self, folder: Path) -> Facts:
        now = PixelSample.load(self.folder.path / PIXELS)
        is_own = self.period.years_later == 0 and self.facts("map")["is_as_sampled"]
        own = self.series.own_pixels(now, is_own)
        width = self.saved.inputs.grid.width
        earlier, later = (one.rows * width + one.cols for one in (own, now))
        _, then, here = np.intersect1d(earlier, later, return_indices=True)
        table, facts = drift(self.saved.model, own.features[:, then], now.features[:, here])
        if len(table):
            write_csv(self._labelled(table), folder / DRIFT)
        return facts

    def _estimate(self, folder: Path) -> Facts:
        if why_no_estimates(self.saved.inputs.settings):
            return {}
        mapped, shift = self.steps.done["map"], self.facts("drift").get(SHIFT, 0.0)
        try:
            found = period_estimates(self.saved, self.period, mapped, shift)
        except EmptyMapError:
            return {"notes": [NO_UNITS]}
        write_estimates(self._labelled(found.table), self.saved.units, folder)
        return describe(self.saved.inputs.settings, found)

    def _change(self, earlier: "PeriodWork | None", folder: Path) -> Facts:
        if earlier is None:
            return {}
        table, facts = changes(self.saved, earlier.folder.path, self.folder.path)
        if table is not None:
            table.insert(0, "since", earlier.period.label)
            table = self._labelled(table)
            write_csv(table, folder / CHANGES)
            write_layer(table, self.saved.units, folder / CHANGES_LAYER)
        if earlier.period.end.month != self.period.end.month:
            facts["notes"].append(
                "It is compared with another time of year, so leaf-out or snow may pass for change."
            )
        return facts | {"since": earlier.period.label}

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        table = rounded(table)
        if self.period.years_later is None:
            table["in_season"] = self.period.is_in_season(self.saved.seasons)
        table.insert(0, "period", self.period.label)
        return table
