"""The record of batch tasks, the request that starts each, and why one has no result."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gee_forest.errors import EarthEngineError, InputError
from gee_forest.files import atomic, write_json

LEDGER = "tasks.json"

State = Literal[
    "unconfirmed", "pending", "running", "cancelling", "succeeded", "failed", "cancelled", "unknown"
]
ACTIVE = ("pending", "running", "cancelling")
# The service's words, and what the user can do about them. The first match counts.
REMEDIES = {
    "drive|service account": "Free some space in Drive. Service accounts have none: use a bucket.",
    "bucket|permission": "Check that the destination exists, and that you may write to it.",
    "quota|space": "Delete assets that you no longer need.",
    "memory|timed out|too large": "Shorten the period, or export fewer features or less land.",
}


class Task(BaseModel):
    """`unconfirmed` may or may not have reached the service; `unknown` was forgotten by it."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(pattern="^[0-9a-f]{12}$")
    name: str = Field(pattern="^[A-Za-z0-9_-]{1,60}$")
    kind: Literal["image", "table"]
    # An asset, or what the names of the files start with.
    output: str
    project: str
    # A local server's tasks must never pass for the real service's.
    is_loopback: bool
    attempt: int = Field(default=1, ge=1)
    state: State = "unconfirmed"
    operation: str | None = None
    submitted: str | None = None
    error: str | None = None
    eecu_seconds: float | None = None

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE

    @property
    def has_ended(self) -> bool:
        return not self.is_active and self.state != "unconfirmed"

    @property
    def is_asset(self) -> bool:
        return self.output.startswith("projects/")

    @property
    def description(self) -> str:
        """What the service lists the attempt under, and so how a lost one is found."""
        return f"{self.name}_{self.id}_{self.attempt}"

    @property
    def request_id(self) -> str:
        """The service starts at most one task for it, however often it is sent."""
        return f"gee-forest-{self.id}-{self.attempt}"

    def changed(self, **fields: Any) -> "Task":
        return Task(**self.model_dump() | fields)


class _Content(BaseModel):
    version: Literal[1] = 1
    tasks: list[Task]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / LEDGER

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Processes take turns. The lock ends with its process, so a kill leaves none behind."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / f".{LEDGER}.lock"):
            yield

    def read(self) -> dict[str, Task]:
        if not self.path.exists():
            return {}
        try:
            content = _Content.model_validate_json(self.path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{self.path} is damaged, or needs a newer gee-forest. Upgrade, or move it away "
                "and export again: tasks that Earth Engine still lists are found, not repeated."
            ) from None
        return {task.id: task for task in content.tasks}

    def record(self, task: Task) -> Task:
        """Add or replace a task. Call it under the lock."""
        tasks = self.read() | {task.id: task}
        write_json(self.path, _Content(tasks=[*tasks.values()]).model_dump())
        return task

    def keep_request(self, task: Task, build: Callable[[], dict[str, Any]]) -> None:
        if not (path := self._request_path(task)).exists():
            with atomic(path) as scratch:
                scratch.write_bytes(gzip.compress(json.dumps(build()).encode(), compresslevel=1))

    def request(self, task: Task) -> dict[str, Any]:
        path = self._request_path(task)
        try:
            return json.loads(gzip.decompress(path.read_bytes()))
        except (OSError, EOFError, ValueError, zlib.error):
            raise InputError(
                f"{path}, the request of task {task.id}, is absent or damaged. Delete it, and "
                "repeat the command that first started the task."
            ) from None

    def _request_path(self, task: Task) -> Path:
        return self.folder / "requests" / f"{task.id}.json.gz"


def trouble(task: Task) -> str | None:
    """What keeps a task from its result, in words for the user."""
    subject, retry = f"Task {task.id} ({task.name})", f"`gee-forest tasks retry --id {task.id}`"
    said = f" Earth Engine said: {task.error}" if task.error else ""
    if task.is_active:
        return (
            f"{subject} is still {task.state}. It goes on without this program: run the command "
            "again later, or `gee-forest tasks wait`."
        )
    remedies = (text for words, text in REMEDIES.items() if re.search(words, said, re.IGNORECASE))
    remedy = next(remedies, "The fault may pass.")
    return {
        "failed": f"{subject} failed. {remedy} To start it again, run {retry}.{said}",
        "cancelled": f"{subject} was cancelled. Start it again with {retry}.",
        "unconfirmed": f"{subject} never started. Send it with {retry}.{said}",
        "unknown": (
            f"{subject} is no longer known to Earth Engine, or is another account's. If its files "
            f"are in the bucket, run `gee-forest tasks collect`; otherwise {retry}."
        ),
    }.get(task.state)


def require_success(tasks: Sequence[Task]) -> None:
    if troubles := [text for task in tasks if (text := trouble(task))]:
        raise EarthEngineError("\n".join(troubles))
