"""The folder of one model's periods: its ledger, and the tables that span them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import pandas as pd

from gee_forest import __version__
from gee_forest.files import fingerprint
from gee_forest.mapping.pixel_sample import PixelSample
from gee_forest.plots.output import read_written_csv, write_csv
from gee_forest.study.results import LEDGER, Facts, Outcome, ResultsFolder, Steps
from gee_forest.study.steps import ESTIMATES, PERIODS_FOLDER, PIXELS
from gee_forest.study.update.model import SavedModel

PERIODS, DRIFT, CHANGES, CHANGES_LAYER = "periods.csv", "drift.csv", "changes.csv", "changes.gpkg"
OWN_PIXELS = "own_pixel_sample.npz"
JOINED = {"drift": DRIFT, "estimate": ESTIMATES, "change": CHANGES}


class Series:
    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.path = saved, saved.results.path / PERIODS_FOLDER

    @property
    def is_of_another_model(self) -> bool:
        record = self.folder().records.get("model")
        return record is not None and record.key != self.saved.key

    def start(self) -> list[str]:
        """Claim the folder for the model, and put another model's periods out of the way."""
        notes = []
        if self.is_of_another_model:
            names = (self.path.with_name(f"{PERIODS_FOLDER}-earlier-{n}") for n in count(1))
            kept = self.path.rename(next(name for name in names if not name.exists()))
            notes.append(
                "The model or its land has changed, so every period is mapped again. The earlier "
                f"model's periods are kept in {kept.name}; do not compare them with the new ones."
            )
        self._do("model", self.saved.key, lambda folder: {})
        return notes

    def outdate(self, label: str, is_map: bool) -> list[str]:
        """Remove what was made of a period's results, before those are replaced."""
        notes = self.folder().drop("tables")
        for ledger in self.path.glob(f"*/{LEDGER}") if is_map else ():
            change = (other := self.folder(ledger.parent.name)).records.get("change")
            if change and change.facts.get("since") == label:
                notes += other.drop("change")
        return notes

    def own_pixels(self, like: PixelSample, is_own: bool) -> PixelSample:
        """The features that the model was fitted to, at the pixels of `like`, which may be them."""

        def work(folder: Path) -> Facts:
            if is_own:
                own = like
            elif made := self.saved.studys_map(0):
                own = PixelSample.load(made.folder / PIXELS)
            else:
                own = replace(like, features=self.saved.own_stack().sample(like.rows, like.cols))
            own.save(folder / OWN_PIXELS)
            return {}

        self._do("own", self.saved.key, work)
        return PixelSample.load(self.path / OWN_PIXELS)

    def write_tables(self, done: Sequence[dict[str, Outcome]], summary: pd.DataFrame) -> list[str]:
        def work(folder: Path) -> Facts:
            write_csv(summary, folder / PERIODS)
            for step, name in JOINED.items():
                outcomes = [one[step] for one in done if step in one]
                if parts := [_read(one.folder / name) for one in outcomes if one.record.files]:
                    write_csv(pd.concat(parts), folder / name)
            return {}

        files = [[outcome.record.files for outcome in one.values()] for one in done]
        return self._do("tables", fingerprint(files, summary.to_csv()), work)

    def _do(self, step: str, key: str, work: Callable[[Path], Facts]) -> list[str]:
        """The steps of this folder are independent, so the others stay as they are."""
        (folder := self.folder()).move_in()
        keys = {name: record.key for name, record in folder.records.items()} | {step: key}
        steps = Steps(folder, keys, {"version": __version__})
        steps.do(step, work)
        steps.publish()
        return steps.notes

    def folder(self, name: str = "") -> ResultsFolder:
        results = self.saved.results
        return ResultsFolder(self.path / name, results.study, results.hashes)


def _read(path: Path) -> pd.DataFrame:
    """Every cell as text, so that joining tables changes none."""
    return read_written_csv(path, text_columns=list(pd.read_csv(path, nrows=0)))
