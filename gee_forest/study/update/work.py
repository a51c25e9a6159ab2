"""One period of an update: its map, drift, estimates and change."""

import shutil
from collections.abc import Callable, Mapping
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
from gee_forest.study.estimate.table import DIGITS, write_estimates, write_layer
from gee_forest.study.estimate.units import read_units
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
    def __init__(self, series: Series, period: Period, today: date) -> None:
        self.series, self.saved, self.period = series, series.saved, period
        self.imagery = PeriodImagery(self.saved, period, today)
        self.folder = series.folder(period.label)
        self.last = None if series.is_of_another_model else self.folder.records.get("map")
        about = {"version": __version__, "period": period.label, "model": self.saved.key}
        self.steps = Steps(self.folder, {}, about)

    def facts(self, step: str) -> Facts:
        return self.steps.done[step].facts if step in self.steps.done else {}

    def has_files(self, step: str) -> bool:
        return step in self.steps.done and bool(self.steps.done[step].record.files)

    @property
    def mapped_share(self) -> float:
        return self.facts("map").get("mapped", 0) / self.facts("map").get("wanted", 1)

    def kept_map(self, counts: Mapping[str, int]) -> Outcome | None:
        """A map outlives its scenes, which people archive to free the disk."""
        if 0 in counts.values() and self.last and self.last.facts["state"] == MAPPED:
            return self.folder.current("map")
        return None

    def map_key(self, counts: Mapping[str, int]) -> str:
        if kept := self.kept_map(counts):
            return kept.record.key
        style = self.saved.inputs.settings.output.model_dump_json(include=MAP_STYLE)
        scenes = counts, self.imagery.at_first, self.imagery.is_as_sampled(counts)
        return fingerprint(self.saved.key, scenes, style)

    def run(self, earlier: "PeriodWork | None") -> None:
        """Do what is not done yet. Change is measured from `earlier`."""
        self.folder.move_in()
        self.folder.require_free(FILES)
        # A period that was mapped once all its scenes had arrived needs no request.
        last, steps = self.last.facts if self.last else {}, self.steps
        counts = self.imagery.counts(last["scenes"] if last.get("is_final") else {})
        steps.keys = dict.fromkeys(("map", "drift"), self.map_key(counts)) | {
            "estimate": self.saved.estimate_key,
            "change": fingerprint(earlier and earlier.steps.done["map"].record.mark),
        }
        steps.notes += [SCENES_GONE] if self.kept_map(counts) else []
        self._do("map", partial(self._map, counts))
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

    def studys_map(self, counts: Mapping[str, int]) -> Outcome | None:
        """The study's own map, if it is the one that this period would get."""
        then = self.saved.results.about["settings"]["output"]
        style = self.saved.inputs.settings.output.model_dump(mode="json", include=MAP_STYLE)
        if style.items() <= then.items() and self.imagery.is_as_sampled(counts):
            return self.saved.studys_map(self.period.years_later)
        return None

    def _marked(self, counts: Mapping[str, int]) -> list[str]:
        """The seasons that may still gain scenes, or have done so since they were downloaded."""
        last = self.last.facts if self.last else {"marked": [], "scenes": {}}
        return [
            name
            for name, count in counts.items()
            if not self.imagery.is_settled
            or name in last["marked"]
            or last["scenes"].get(name) not in (None, 0, count)
        ]

    def _map(self, counts: dict[str, int], folder: Path) -> Facts:
        facts: Facts = {"scenes": counts, "is_final": False, "marked": self._marked(counts)}
        facts["is_as_sampled"] = self.imagery.is_as_sampled(counts)
        if 0 in counts.values():
            return facts | {"state": NO_IMAGERY}
        if made := self.studys_map(counts):
            for path in (made.folder / name for name in made.record.files):
                if path.exists():  # A GIS may have removed a sidecar.
                    shutil.copyfile(path, folder / path.name)
            facts |= made.facts
        else:
            stack = self.imagery.stack(counts, facts["marked"])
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
            table, facts = period_estimates(self.saved, self.period, mapped, shift, folder)
        except EmptyMapError:
            return {"notes": [NO_UNITS]}
        write_estimates(self._labelled(table), read_units(self.saved.inputs), folder)
        return facts

    def _change(self, earlier: "PeriodWork | None", folder: Path) -> Facts:
        if earlier is None:
            return {}
        units = read_units(self.saved.inputs)
        table, facts = changes(self.saved, units, earlier.folder.path, self.folder.path)
        if table is not None:
            table.insert(0, "since", earlier.period.label)
            table = self._labelled(table)
            write_csv(table, folder / CHANGES)
            write_layer(table, units, folder / CHANGES_LAYER)
        if earlier.period.end.month != self.period.end.month:
            facts["notes"].append(
                "It is compared with another time of year, so leaf-out or snow may pass for change."
            )
        return facts | {"since": earlier.period.label}

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.copy()
        for name in table.select_dtypes("floating"):
            table[name] = [float(f"{value:.{DIGITS}g}") for value in table[name]]
        if self.period.years_later is None:
            table["in_season"] = self.period.is_in_season(self.saved.seasons)
        table.insert(0, "period", self.period.label)
        return table
