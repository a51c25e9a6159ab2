"""A study's batch tasks: list, wait, cancel, retry and collect."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gee_forest.earthengine.destinations import DRIVE, STORAGE, Destination
from gee_forest.earthengine.exports import Export
from gee_forest.earthengine.ledger import LEDGER, Task, require_success, trouble
from gee_forest.earthengine.manifest import SUFFIX
from gee_forest.earthengine.storage import Storage
from gee_forest.errors import EarthEngineError, GeeForestError, InputError, listing, suggestion
from gee_forest.study.display import summary_html
from gee_forest.study.export.collect import collect, manifest_of
from gee_forest.study.inputs import Inputs

if TYPE_CHECKING:
    from gee_forest.study.study import Study

ACTIONS = ("list", "wait", "cancel", "retry", "collect")
APPLIES_TO = {
    "cancel": ("unconfirmed", "pending", "running"),
    "retry": ("unconfirmed", "failed", "cancelled"),
}


@dataclass(frozen=True)
class TaskList:
    """Tasks as a call left them. Printing it gives what the commands show."""

    tasks: tuple[Task, ...]
    collected: tuple[Path, ...] = ()
    heading: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines, notes = self._words()
        return "\n".join(lines + [f"Note: {note}" for note in notes])

    def _repr_html_(self) -> str:
        return summary_html(*self._words())

    def _words(self) -> tuple[list[str], list[str]]:
        lines = [*self.heading, *map(_line, self.tasks)] or ["There are no tasks to show."]
        lines += [f"Collected in {folder}" for folder in self.collected]
        troubles = [trouble(task) for task in self.tasks if not task.is_active]
        return lines, [note for note in (*self.notes, *troubles) if note]


def tasks(
    study: "Study",
    action: str = "list",
    ids: Sequence[str] = (),
    *,
    every: bool = False,
    wait_minutes: float | None = None,
) -> TaskList:
    """Act on the named tasks or, without names, on all that the action applies to.

    `cancel` and `retry` cost quota, so they want names, or `every`.
    """
    if action not in ACTIONS:
        raise InputError(f"'{action}' is nothing to do with tasks. {suggestion(action, ACTIONS)}")
    inputs = study.open()[1]
    if not ids and not (inputs.exports / LEDGER).exists():
        return TaskList(())
    before = inputs.tasks.recorded([ids] if isinstance(ids, str) else ids)
    now = inputs.tasks.refresh(before)
    if action == "wait":
        # A task that a killed process did not record as started is awaited too.
        awaited = [new for new, old in zip(now, before, strict=True) if ids or not old.has_ended]
        minutes = inputs.settings.export.wait_minutes if wait_minutes is None else wait_minutes
        return TaskList(tuple(inputs.tasks.finish(awaited, 60 * minutes)))
    if action == "collect":
        require_success([task for task in now if ids and task.state != "unknown"])
        return collect_all(inputs, now, anew=bool(ids))
    if action == "list":
        return TaskList(tuple(now))
    now = [task for task in now if ids or task.state in APPLIES_TO[action]]
    if now and not (ids or every):
        named = listing(f"{task.id} ({task.name})" for task in now)
        raise InputError(f"Say which tasks to {action}, with --id or --all: {named}.")
    return _retry(inputs, now) if action == "retry" else TaskList(tuple(inputs.tasks.cancel(now)))


def start(inputs: Inputs, exports: Sequence[Export], to: Destination) -> list[Task]:
    """Describe each export beside its files-to-be, and start those that were never started."""
    tasks, jobs = inputs.tasks, [export.job(to) for export in exports]
    new = [one.manifest for one, job in zip(exports, jobs, strict=True) if not tasks.known(job)]
    if new and to.kind == STORAGE:
        (storage := Storage(inputs.connection)).check_writable(str(to))
        for manifest in new:
            storage.write(str(to / f"{manifest.name}{SUFFIX}"), manifest.model_dump_json())
    if to.kind == DRIVE and tasks.is_service_account:
        raise InputError("A service account has no Drive. Export to Cloud Storage or an asset.")
    for manifest in (export.manifest for export in exports):
        if not manifest.path_in(folder := inputs.exports / manifest.name).exists():
            manifest.save(folder)
    return tasks.submit(jobs)


def _retry(inputs: Inputs, found: Sequence[Task]) -> TaskList:
    """What was collected of an earlier attempt stays on disk, but no longer counts."""
    for task in found:
        if task.state in ("succeeded", "unknown") and (manifest := manifest_of(inputs, task)):
            manifest.model_copy(update={"files": {}}).save(inputs.exports / task.name)
    return TaskList(tuple(inputs.tasks.retry(found)))


def collect_all(inputs: Inputs, found: Sequence[Task], *, anew: bool) -> TaskList:
    """Collect each task that has ended. One that cannot be collected does not hold up the rest."""
    folders, failures = [], []
    for task in found:
        if task.state in ("succeeded", "unknown"):
            try:
                folders.append(collect(inputs, task, anew=anew))
            except GeeForestError as failure:
                failures.append(failure)
    gone = [task.name for task in found if not task.is_asset and not manifest_of(inputs, task)]
    notes = (
        [f"To collect {listing(gone)}, whose folder is gone, repeat the export."] if gone else []
    )
    result = TaskList(tuple(found), tuple(dict.fromkeys(filter(None, folders))), notes=tuple(notes))
    if failures:
        kind = InputError if all(isinstance(f, InputError) for f in failures) else EarthEngineError
        done = [f"Collected in {folder}" for folder in result.collected]
        raise kind("\n".join([*map(str, failures), *done]))
    return result


def _line(task: Task) -> str:
    cost = f"  {task.eecu_seconds:,.0f} EECU-s" if task.eecu_seconds else ""
    when = (task.submitted or "")[:16].replace("T", " ")
    return f"{task.id}  {task.state:<11}  {when:<16}  {task.output}{cost}"
