"""One run of a study's stale steps."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from functools import cached_property, partial
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gee_forest.features.products import PRODUCTS
from gee_forest.files import fingerprint, require_same_files
from gee_forest.study.hashes import Hasher, named_paths, stamps_around
from gee_forest.study.results import Facts, Outcome, ResultsFolder, Steps
from gee_forest.study.run import Run
from gee_forest.study.settings import Settings
from gee_forest.study.steps import IDENTITY, PERIODS_FOLDER, STEPS, versions
from gee_forest.study.study_file import read_settings
from gee_forest.study.summary import cautions, headline

if TYPE_CHECKING:
    from gee_forest.study.inputs import Inputs

OLD_PERIODS = (
    f"The folder {PERIODS_FOLDER} holds the maps of an earlier fit. If the model has changed, "
    "`update` sets them aside."
)


class Finished(NamedTuple):
    """What work that follows a study's steps builds on."""

    inputs: "Inputs"
    done: dict[str, Outcome]
    run: Run


class Runner:
    """Libraries take seconds to import, so with nothing to do it loads none of them."""

    def __init__(self, study: Path) -> None:
        self.settings, self.folder = read_settings(study), study.parent
        self.results = ResultsFolder(self.folder / self.settings.output.folder, study)

    @cached_property
    def inputs(self) -> "Inputs":
        from gee_forest.study.inputs import Inputs

        return Inputs(self.settings, self.folder, self.results.cache / "earthengine")

    def run(self, last: str) -> Run:
        keys = self._survey["keys"]
        found = {step: self.results.current(step, keys[step]) for step in _up_to(last, keys)}
        if all(found.values()):
            # This needs no lock, so it works on results that are read-only.
            self.results.hashes.save()
            done = {step: outcome for step, outcome in found.items() if outcome}
            return self._summary(Steps(self.results, keys, {}, done))
        with self.through(last) as finished:
            return finished.run

    @contextmanager
    def through(self, last: str) -> Iterator[Finished]:
        results, keys, files = self.results, self._survey["keys"], self._survey["files"]
        about = {"versions": versions(), "settings": recorded(self.settings), "inputs": files}
        steps, wanted = Steps(results, keys, about), _up_to(last, keys)
        with results.locked():
            results.hashes.save()  # A run that is killed need not read the inputs again.
            results.require_free(name for step in wanted for name in STEPS[step].files)
            fitted = _identity(results)
            # With no earlier results to keep whole, each step's files appear as it ends.
            outdates = any(one.key != keys.get(step) for step, one in results.records.items())
            for step in wanted:
                steps.do(step, partial(self._work, step, steps.done))
                if not outdates or step == last:
                    steps.publish()
            is_new_model = _identity(results) not in (fitted, None)
            if is_new_model and (results.path / PERIODS_FOLDER).exists():
                steps.notes.append(OLD_PERIODS)
            yield Finished(self.inputs, steps.done, self._summary(steps))

    @cached_property
    def _survey(self) -> dict[str, dict[str, str]]:
        """The inputs' fingerprints and the steps' keys. It is quick while no file has changed."""

        def work(hashes: Hasher) -> dict[str, dict[str, str]]:
            from gee_forest.study.staleness import input_hashes, step_keys

            files = input_hashes(self.inputs, hashes)
            return {"files": files, "keys": step_keys(self.inputs, files)}

        settings = self.settings
        if any(one.id.lower() not in PRODUCTS for one in settings.assets):
            return work(self.results.hashes)  # Only the service knows if one was replaced.
        stamps = stamps_around(named_paths(settings, self.folder))
        # The keys of imagery that may still gain scenes hold the day.
        day = any(not one.folder for one in settings.imagery) and str(date.today())
        question = fingerprint(settings.model_dump_json(), stamps, versions(), day)
        return self.results.hashes.recall(question, work)

    def _work(self, step: str, done: dict[str, Outcome], folder: Path) -> Facts:
        from gee_forest.study.staleness import input_hashes

        if step == "fit" and (earlier := self.results.current(step)):
            done = done | {step: earlier}  # It may only need a new title or style.
        with _logged_warnings() as warnings:
            facts = import_module(f"gee_forest.study.{step}").run(self.inputs, done, folder)
        require_same_files(self._survey["files"], input_hashes(self.inputs, self.results.hashes))
        return {"warnings": list(dict.fromkeys(one.getMessage() for one in warnings))} | facts

    def _summary(self, steps: Steps) -> Run:
        settings, results = self.settings, self.results
        facts = {step: outcome.facts for step, outcome in steps.done.items()}
        lines = [settings.title] if settings.title else []
        for step in _up_to(list(facts)[-1], STEPS):
            if (found := facts.get(step)) is None:
                lines.append(f"{step:<9}skipped")
                continue
            state = "" if step in steps.ran else " [up to date]"
            lines.append(f"{step:<9}{headline(step, found, settings.plots.unit)}{state}")
            if found.get("route"):
                lines.append(f"{'route':<9}{found['route']}")
        notes = (*cautions(settings, facts), *steps.notes)
        return Run(results.path, tuple(steps.ran), steps.done, notes, tuple(lines), results.hashes)


def recorded(settings: Settings) -> Facts:
    """The settings as run.json holds them."""
    return json.loads(settings.model_dump_json(exclude={"earthengine": {"key_file"}}))


def _identity(results: ResultsFolder) -> str | None:
    return results.records["fit"].facts[IDENTITY] if "fit" in results.records else None


def _up_to(last: str, steps: Iterable[str]) -> list[str]:
    names = list(steps)
    return names[: names.index(last) + 1]


@contextmanager
def _logged_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collect the package's warnings, for the summary and the report. A failure logs them."""
    handler, logger = BufferingHandler(sys.maxsize), logging.getLogger("gee_forest")
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    logger.propagate, is_done = False, False
    try:
        yield handler.buffer
        is_done = True
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
        for record in [] if is_done else handler.buffer:
            logger.handle(record)
