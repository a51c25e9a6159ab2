"""Starts batch tasks, each at most once, and follows them.

A task is recorded before it is sent. Until its operation is recorded too, it is first sought
among the service's operations, and is sent only under a request id that its content decides.
"""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import ee

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.credentials import find_credentials
from gee_forest.earthengine.destinations import ASSET, Destination
from gee_forest.earthengine.failures import NoAnswerError, asset_record, or_nothing
from gee_forest.earthengine.jobs import Job
from gee_forest.earthengine.ledger import Ledger, Task, require_success
from gee_forest.earthengine.session import signed_in
from gee_forest.earthengine.transport import attempts
from gee_forest.errors import InputError, suggestion
from gee_forest.files import fingerprint

logger = logging.getLogger(__name__)

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 30.0

Operation = dict[str, Any]


class Tasks:
    """The tasks of one project in the ledger in `folder`."""

    def __init__(self, connection: Connection, folder: Path) -> None:
        self._connection, self._ledger = connection, Ledger(folder)
        self._listed = cache(ee.data.listOperations)

    @cached_property
    def project(self) -> str:
        return find_credentials(self._connection)[1]

    @property
    def is_service_account(self) -> bool:
        credentials = find_credentials(self._connection)[0]
        return bool(getattr(credentials, "service_account_email", None))

    def recorded(self, ids: Sequence[str] = ()) -> list[Task]:
        """The named tasks, or all, as last seen. Needs no network."""
        tasks = {
            task.id: task
            for task in self._ledger.read().values()
            if (task.project, task.is_loopback) == (self.project, self._connection.is_loopback)
        }
        for unknown in set(ids) - set(tasks):
            hint = suggestion(unknown, tasks) if tasks else "It has none of this project."
            raise InputError(f"{self._ledger.path} has no task '{unknown}'. {hint}")
        return [tasks[one] for one in dict.fromkeys(ids or tasks)]

    def known(self, job: Job) -> Task | None:
        """The job's task as last seen, if it has one. Needs no network."""
        return self._ledger.read().get(self._new(job).id)

    def submit(self, jobs: Iterable[Job]) -> list[Task]:
        """Start the jobs that were never started. One that failed is left for `retry`."""
        with self._turn():
            return [self._submit(job) for job in jobs]

    def refresh(self, tasks: Sequence[Task]) -> list[Task]:
        if all(task.state in ("succeeded", "failed", "cancelled") for task in tasks):
            return self._current(tasks)
        with self._turn():
            return [self._refresh(task) for task in self._current(tasks)]

    def wait(self, tasks: Sequence[Task], timeout_s: float) -> list[Task]:
        """The tasks once none is active, or as they are at the deadline."""
        deadline, pause = time.monotonic() + timeout_s, FIRST_PAUSE_S
        tasks = self.refresh(tasks)
        if timeout_s and (count := sum(task.is_active for task in tasks)):
            logger.info("Waiting for %d of Earth Engine's tasks.", count)
        while any(task.is_active for task in tasks) and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            tasks, pause = self.refresh(tasks), min(1.5 * pause, LONGEST_PAUSE_S)
        return tasks

    def finish(self, tasks: Sequence[Task], timeout_s: float) -> list[Task]:
        """`wait`, and an error unless all have succeeded."""
        tasks = self.wait(tasks, timeout_s)
        require_success(tasks)
        return tasks

    def cancel(self, tasks: Sequence[Task]) -> list[Task]:
        with self._turn():
            return [self._cancel(self._refresh(t)) for t in self._current(tasks)]

    def retry(self, tasks: Sequence[Task]) -> list[Task]:
        """Start the tasks again, but for those whose state has moved on since they were seen."""
        with self._turn():
            now = [self._refresh(task) for task in self._current(tasks)]
            return [
                self._again(task)
                if not task.is_active and (task.state, task.attempt) == (seen.state, seen.attempt)
                else task
                for seen, task in zip(tasks, now, strict=True)
            ]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Sole use of the ledger. In a turn, the service's operations are listed at most once."""
        with self._ledger.locked(), signed_in(self._connection):
            self._listed.cache_clear()
            yield

    def _current(self, tasks: Sequence[Task]) -> list[Task]:
        recorded = self._ledger.read()
        return [recorded.get(task.id, task) for task in tasks]

    def _new(self, job: Job) -> Task:
        output, is_loopback = str(job.to / job.name), self._connection.is_loopback
        return Task(
            id=fingerprint(job.kind, output, self.project, is_loopback)[:12],
            name=job.name,
            kind=job.kind,
            output=output,
            project=self.project,
            is_loopback=is_loopback,
        )

    def _submit(self, job: Job) -> Task:
        task = self.known(job) or self._new(job)
        self._ledger.keep_request(task, job.request)
        task = self._refresh(task)
        was_deleted = task.state == "succeeded" and task.is_asset and not asset_record(task.output)
        return self._again(task) if task.state == "unconfirmed" or was_deleted else task

    def _again(self, task: Task) -> Task:
        """Send an unconfirmed attempt, or else the next one."""
        if task.state != "unconfirmed":
            blank = dict.fromkeys(["operation", "submitted", "error", "eecu_seconds"])
            task = task.changed(attempt=task.attempt + 1, state="unconfirmed", **blank)
        request = self._ledger.request(task) | {"description": task.description}
        task = self._refresh(self._ledger.record(task))
        if task.state != "unconfirmed":
            return task
        if (output := Destination.parse(task.output.rpartition("/")[0])).kind == ASSET:
            _make_folders(output)
        return self._send(task, request)

    def _send(self, task: Task, request: dict[str, Any]) -> Task:
        send = ee.data.exportImage if task.kind == "image" else ee.data.exportTable
        for _ in attempts():
            try:
                return self._ledger.record(_updated(task, send(task.request_id, request)))
            except (NoAnswerError, ee.EEException) as error:
                failure = error
            # The reply may have been lost, or the refusal be that of a repeated request.
            self._listed.cache_clear()
            if (task := self._refresh(task)).state != "unconfirmed":
                return task
            if isinstance(failure, ee.EEException):
                self._ledger.record(task.changed(error=str(failure)))
                break
        raise failure

    def _refresh(self, task: Task) -> Task:
        if task.state == "unconfirmed":
            fresh = _found(task, self._listed())
        elif task.is_active or task.state == "unknown":
            operation = or_nothing(lambda: ee.data.getOperation(str(task.operation)))
            fresh = _updated(task, operation) if operation else task.changed(state="unknown")
        else:
            return task
        is_lost = fresh.state in ("unconfirmed", "unknown")
        if is_lost and task.is_asset and asset_record(task.output):
            # An asset appears whole, and its name says what it holds.
            fresh = fresh.changed(state="succeeded", error=None)
        return fresh if fresh == task else self._ledger.record(fresh)

    def _cancel(self, task: Task) -> Task:
        if task.state == "unconfirmed":
            return self._ledger.record(task.changed(state="cancelled"))
        if task.operation and task.state in ("pending", "running"):
            ee.data.cancelOperation(task.operation)
        return self._refresh(task)


def _found(task: Task, operations: list[Operation]) -> Task:
    """The task with its latest attempt, which may have been made from another ledger."""
    attempts = {}
    for operation in operations:
        description = operation.get("metadata", {}).get("description", "")
        if match := re.fullmatch(f"{task.name}_{task.id}_([0-9]+)", description):
            attempts[int(match[1])] = operation
    latest = max(attempts, default=0)
    if latest < task.attempt:
        return task
    return _updated(task.changed(attempt=latest), attempts[latest])


def _updated(task: Task, operation: Operation) -> Task:
    facts = operation.get("metadata", {})
    return task.changed(
        operation=operation["name"],
        state=facts.get("state", "PENDING").lower(),
        submitted=facts.get("createTime"),
        error=operation.get("error", {}).get("message"),
        eecu_seconds=facts.get("batchEecuUsageSeconds"),
    )


def _make_folders(folder: Destination) -> None:
    for depth in range(1, len(folder.parts) + 1):
        name = "/".join([folder.root, *folder.parts[:depth]])
        try:
            if not asset_record(name):
                ee.data.createFolder(name)
        except ee.EEException:
            # The request was repeated after its reply was lost, or another process came first.
            if not asset_record(name):
                raise
