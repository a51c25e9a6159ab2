"""What running a study returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gee_forest.errors import InputError
from gee_forest.files import read_json
from gee_forest.study.hashes import FileHashes
from gee_forest.study.results import Outcome
from gee_forest.study.steps import ESTIMATES, MODEL, REPORT, SAMPLES, STEPS, VALIDATION

# A rerun with nothing to do must not wait for these, so each property imports its own.
if TYPE_CHECKING:
    import pandas as pd

    from gee_forest.frozen.model import FrozenModel
    from gee_forest.study.display import Page


@dataclass(frozen=True)
class Run:
    """What a call did. Printing it gives the summary that the commands show."""

    folder: Path
    ran: tuple[str, ...]
    done: dict[str, Outcome]
    notes: tuple[str, ...]
    summary: tuple[str, ...]
    hashes: FileHashes

    @property
    def facts(self) -> dict[str, dict[str, Any]]:
        return {step: outcome.facts for step, outcome in self.done.items()}

    @property
    def samples(self) -> "pd.DataFrame":
        from gee_forest.study.sample import read_samples

        self._file(SAMPLES)
        return read_samples(self.done["sample"])

    @property
    def validation(self) -> dict[str, Any]:
        return read_json(self._file(VALIDATION))

    @property
    def model(self) -> "FrozenModel":
        from gee_forest.frozen.model import load_model

        return load_model(self._file(MODEL))

    @property
    def estimates(self) -> "pd.DataFrame":
        from gee_forest.plots.output import read_written_csv
        from gee_forest.study.estimate.table import TEXT_COLUMNS

        return read_written_csv(self._file(ESTIMATES), text_columns=TEXT_COLUMNS)

    @property
    def report(self) -> "Page":
        """The report, which shows itself in Jupyter."""
        from gee_forest.study.display import Page

        return Page(self._file(REPORT))

    def __repr__(self) -> str:
        notes = (f"Note: {note}" for note in self.notes)
        return "\n".join([*self.summary, *notes, f"Results are in {self.folder}"])

    def _repr_html_(self) -> str:
        from gee_forest.study.display import estimates_html, summary_html

        table = "" if self._why_no(ESTIMATES) else estimates_html(self.estimates)
        return summary_html([*self.summary, f"Results are in {self.folder}"], self.notes, table)

    def _file(self, name: str) -> Path:
        if reason := self._why_no(name):
            raise InputError(reason)
        return self.folder / name

    def _why_no(self, name: str) -> str | None:
        """A later run's file must not pass for this one's."""
        step, path = next(step for step in STEPS if name in STEPS[step].files), self.folder / name
        if step not in self.done:
            return f"This run stopped before the step {step}. Call study.run()."
        if name not in self.done[step].record.files:
            return " ".join([f"This run wrote no {name}.", *self.facts[step]["notes"]])
        if not self.hashes.holds(path, self.done[step].record.files[name]):
            return f"{name} has changed since this run. Call study.run() again."
        return None
