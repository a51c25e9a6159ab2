"""A study, and what can be done with it. Each method loads only the libraries that it needs."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gee_forest.errors import InputError
from gee_forest.study.results import ResultsFolder
from gee_forest.study.run import Run
from gee_forest.study.runner import Finished, Runner
from gee_forest.study.settings import Settings
from gee_forest.study.settings.units import why_no_estimates
from gee_forest.study.study_file import read_settings

if TYPE_CHECKING:
    from gee_forest.study.export.tasks import TaskList
    from gee_forest.study.inputs import Inputs
    from gee_forest.study.schedule import Schedule
    from gee_forest.study.update import Update


@dataclass(frozen=True)
class Study:
    """A study file. Each method first runs any stale step before its own."""

    path: Path

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Check a study file, or the study.toml of a folder."""
        path = Path(path).absolute()
        path = path / "study.toml" if path.is_dir() else path
        read_settings(path)
        return cls(path)

    @property
    def settings(self) -> Settings:
        """The file as it is now, since it may be edited between two cells of a notebook."""
        return read_settings(self.path)

    @property
    def results(self) -> Path:
        return self.path.parent / self.settings.output.folder

    def sample(self) -> Run:
        return Runner(self.path).run("sample")

    def fit(self) -> Run:
        return Runner(self.path).run("fit")

    def map(self) -> Run:
        if not self.settings.makes_map:
            lacking = "a [region]" if self.settings.has_sources else "[[imagery]] or [[rasters]]"
            raise InputError(f"{self.path.name} needs {lacking} to make a map.")
        return Runner(self.path).run("map")

    def estimate(self) -> Run:
        if reason := why_no_estimates(self.settings):
            raise InputError(reason)
        return Runner(self.path).run("estimate")

    def report(self) -> Run:
        return Runner(self.path).run("report")

    def run(self) -> Run:
        """Run every step that is stale."""
        return self.report()

    def plan(self) -> list[str]:
        """What `run` would do and how large it is. No step runs and no pixel is fetched."""
        from gee_forest.study.plan import plan

        return plan(*self.open())

    def export(self, what: str = "prediction", **options: Any) -> "TaskList":
        """Start a batch export of the prediction, the features or the samples, once."""
        from gee_forest.study.export.run import export

        return export(self, what, **options)

    def tasks(self, action: str = "list", ids: Sequence[str] = (), **options: Any) -> "TaskList":
        """List, wait for, cancel, retry or collect the study's batch tasks."""
        from gee_forest.study.export.tasks import tasks

        return tasks(self, action, ids, **options)

    def update(self, **options: Any) -> "Update":
        """Map and estimate each period that is due, with the saved model."""
        from gee_forest.study.update import update

        return update(self, **options)

    def schedule(self, kind: str, **options: Any) -> "Schedule":
        """Write a GitHub Actions workflow, a cron line or a systemd timer for `update`."""
        from gee_forest.study.schedule import schedule

        return schedule(self, kind, **options)

    def show(self, **options: Any) -> Any:
        """A `geemap.Map` of the composite, region, plots and prediction, as far as they exist."""
        from gee_forest.study.show import show

        return show(self, **options)

    def feature_image(self) -> Any:
        """The features from Earth Engine, as an `ee.Image`."""
        from gee_forest.study.remote_layers import feature_image

        return feature_image(self)

    def prediction_image(self) -> Any:
        """The prediction and its uncertainty as an `ee.Image`, after the parity check."""
        from gee_forest.study.remote_layers import prediction_image

        return prediction_image(self)

    def open(self) -> tuple[ResultsFolder, "Inputs"]:
        """The results as they are and the inputs, without running a step."""
        runner = Runner(self.path)
        return runner.results, runner.inputs

    def through(self, last: str) -> AbstractContextManager[Finished]:
        """Run the stale steps up to `last`, and keep other runs out of their results meanwhile."""
        return Runner(self.path).through(last)
