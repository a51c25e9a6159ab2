"""The results folder: which files are current, and how new ones replace them.

A step writes into a hidden folder of its own. Its files move into the results folder only after
all that they outdate has left it, so old and new results are never mixed.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any

from pydantic import TypeAdapter

from gee_forest.errors import InputError, listing
from gee_forest.files import (
    atomic,
    fingerprint,
    read_json,
    set_sidecars_aside,
    sole_run,
    write_json,
)
from gee_forest.study.hashes import FileHashes

FORMAT = 1
LEDGER = "run.json"
# It holds a map's class names. A GIS adds statistics to it, which outdates nothing.
SIDECAR = ".aux.xml"
# The collected files that a step may read in place of asking Earth Engine, and their sidecars.
EXPORTED = {"sample": "exports/samples-*/samples-*.csv", "map": "exports/*/*-*.tif*"}
REMOVED = "was out of date and is removed."

Facts = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """What run.json holds of one step."""

    key: str
    files: dict[str, str]
    seconds: float
    facts: Facts
    # The marks of the steps before it. With other libraries or imagery, a step that is repeated
    # may write other files under the same key.
    built_on: dict[str, str]
    # No key holds them, as a step may collect them itself, and they may be deleted afterwards.
    exports: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if any(Path(name).name != name for name in self.files):
            raise ValueError("a file lies outside the folder")

    @property
    def mark(self) -> str:
        return fingerprint(self.key, self.files)

    def follows(self, records: Mapping[str, "Record"]) -> bool:
        return self.built_on.items() <= {step: one.mark for step, one in records.items()}.items()


_RECORD = TypeAdapter(Record)


@dataclass(frozen=True)
class Outcome:
    """A finished step, and the folder that holds its files just now."""

    record: Record
    folder: Path

    @property
    def facts(self) -> Facts:
        return self.record.facts


class ResultsFolder:
    """`records` are its steps, and `about` is what else its ledger says."""

    def __init__(self, path: Path, study: Path, hashes: FileHashes | None = None) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Name another [output] folder.")
        self.path, self.study, self.cache = path, study, path / ".cache"
        self.hashes = hashes or FileHashes(self.cache / "hashes.json")
        self.staging = self.cache / "steps"
        self.records, self.about = self._read_ledger()

    @contextmanager
    def locked(self) -> Iterator[None]:
        with sole_run(self.cache / "lock", self.path):
            self.records, self.about = self._read_ledger()
            self.move_in()
            try:
                yield
            finally:
                self.hashes.save()

    def current(self, step: str, key: str | None = None) -> Outcome | None:
        """The step's files if they are as we left them and, given a `key`, of those inputs."""
        record = self.records.get(step)
        return self.if_whole(record, self.path) if record and key in (None, record.key) else None

    def if_whole(self, record: Record, folder: Path) -> Outcome | None:
        files = {n: one for n, one in record.files.items() if not n.endswith(SIDECAR)}
        is_whole = all(self.hashes.holds(folder / name, one) for name, one in files.items())
        exports = {self.study.parent / name: one for name, one in record.exports.items()}
        is_outdated = any(path.exists() and self.hashes(path) != exports[path] for path in exports)
        return Outcome(record, folder) if is_whole and not is_outdated else None

    def exports(self, step: str) -> dict[str, str]:
        top = self.study.parent
        found = sorted(top.glob(EXPORTED[step])) if step in EXPORTED else []
        paths = (path for path in found if path.suffix in (".csv", ".tif", ".tiff"))
        return {path.relative_to(top).as_posix(): self.hashes(path) for path in paths}

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to write where a file of someone else's lies."""
        ours = {name for record in self.records.values() for name in record.files}
        others = [name for name in names if name not in ours and not name.endswith(SIDECAR)]
        if others := [name for name in others if (self.path / name).exists()]:
            raise InputError(
                f"Files are in the way in {self.path}, and this study has no record of writing "
                f"them: {listing(others, 20)}. Move them, or name another [output] folder."
            )

    def replace(self, gone: Collection[str], records: dict[str, Record], about: Facts) -> list[str]:
        """Remove the steps that are `gone` and enter `records`. Returns notes on what went."""
        notes: list[str] = []
        steps = {step: asdict(record) for step, record in records.items()}
        ledger = {"format": FORMAT, "study": self._owner(), **about, "steps": steps}
        # A full disk fails here, before anything is removed. And the ledger goes before the new
        # files, so that none of ours is ever taken for someone else's.
        with atomic(self.path / LEDGER) as scratch:
            write_json(scratch, ledger)
            for step in reversed([step for step in self.records if step in gone]):
                notes += self._remove(self.records[step], is_replaced=step in records)
        self.records, self.about = records, about
        self.move_in()
        return notes

    def drop(self, step: str) -> list[str]:
        """Remove a step that others have outdated. Returns notes on files that were edited."""
        rest = {name: record for name, record in self.records.items() if name != step}
        notes = self.replace([step], rest, self.about) if step in self.records else []
        return [note for note in notes if not note.endswith(REMOVED)]

    def move_in(self) -> None:
        """Move the staged files that the ledger lists, also those that a killed run left."""
        for step, record in self.records.items():
            if (staged := self.staged(step)) and staged.mark == record.mark:
                for name in sorted(record.files, reverse=True):  # Sidecars come first.
                    with suppress(FileNotFoundError):
                        (self.staging / step / name).replace(self.path / name)
                (self.staging / f"{step}.json").unlink()

    def staged(self, step: str) -> Record | None:
        """The record of a step that has finished, and whose files have not all moved in."""
        with suppress(FileNotFoundError, ValueError):
            return _RECORD.validate_json((self.staging / f"{step}.json").read_bytes())
        return None

    def _owner(self) -> str:
        """The study file as seen from here, which stays true when both move together."""
        study, here = self.study.resolve(), self.path.resolve()
        return Path(os.path.relpath(study, here) if study.drive == here.drive else study).as_posix()

    def _remove(self, record: Record, *, is_replaced: bool) -> Iterator[str]:
        for name, digest in sorted(record.files.items(), reverse=True):  # Sidecars come first.
            path = self.path / name
            set_sidecars_aside(path)
            if self.hashes.holds(path, digest):
                path.unlink()
                if not is_replaced and not name.endswith(SIDECAR):
                    yield f"{name} {REMOVED}"
            elif path.exists() and not name.endswith(SIDECAR):
                names = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
                kept = path.rename(next(other for other in names if not other.exists()))
                yield f"{name} had been changed since it was written; it is kept as {kept.name}."

    def _read_ledger(self) -> tuple[dict[str, Record], Facts]:
        if not (path := self.path / LEDGER).exists():
            return {}, {}
        try:
            about, records = read_json(path), {}
            if not (is_newer := about.pop("format") > FORMAT):
                owner, steps = self.path.resolve() / about.pop("study"), about.pop("steps")
                records = {step: _RECORD.validate_python(one) for step, one in steps.items()}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged, or is another program's. Restore it, move the folder's files "
                "away (its .cache may stay), or name another [output] folder."
            ) from error
        if is_newer:
            raise InputError(f"{self.path} was written by a newer gee_forest. Upgrade to use it.")
        if owner.exists() and not owner.samefile(self.study):
            raise InputError(
                f"{self.path} holds the results of {owner.resolve()}. Give this study a folder "
                f'of its own, as in:\n[output]\nfolder = "results-{self.study.stem}"'
            )
        return records, about


@dataclass
class Steps:
    """Does in one folder what is not done yet. `keys` name what each step depends on, in order."""

    folder: ResultsFolder
    keys: Mapping[str, str]
    about: Facts
    done: dict[str, Outcome] = field(default_factory=dict)
    ran: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def do(self, step: str, work: Callable[[Path], Facts]) -> Outcome:
        """The step's published files, or else staged ones, which `work` writes if need be."""
        folder, key = self.folder, self.keys[step]
        earlier = {name: one.record for name, one in self.done.items()}
        outcome = folder.current(step, key)
        if not (outcome and outcome.record.follows(earlier)):
            self.ran.append(step)
            record, outcome = folder.staged(step), None
            if record and record.key == key and record.follows(earlier):
                outcome = folder.if_whole(record, folder.staging / step)
        self.done[step] = outcome or self._stage(step, work)
        return self.done[step]

    def publish(self) -> None:
        """Make the staged steps the results, and drop what they outdate."""
        folder = self.folder
        new = {step: one.record for step, one in self.done.items() if one.folder != folder.path}
        if not new:
            return
        folder.require_free(name for record in new.values() for name in record.files)
        records: dict[str, Record] = {}
        for step, key in self.keys.items():
            record = new.get(step) or folder.records.get(step)
            if record and record.key == key and record.follows(records):
                records[step] = record
        gone = [step for step in folder.records if step in new or step not in records]
        self.notes += folder.replace(gone, records, self.about)
        self.done |= {step: Outcome(record, folder.path) for step, record in new.items()}

    def _stage(self, step: str, work: Callable[[Path], Facts]) -> Outcome:
        folder, started = self.folder.staging / step, perf_counter()
        folder.with_suffix(".json").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        before, facts = self.folder.exports(step), work(folder)
        exports = self.folder.exports(step) | before
        files = {path.name: self.folder.hashes(path) for path in sorted(folder.iterdir())}
        marks = {name: one.record.mark for name, one in self.done.items()}
        seconds = round(perf_counter() - started, 2)
        record = Record(self.keys[step], files, seconds, facts, marks, exports)
        write_json(folder.with_suffix(".json"), asdict(record))
        return Outcome(record, folder)
