"""What each kind of schedule needs of a study, and the steps that start it."""

import os
import re
import shlex
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from gee_forest.errors import InputError, listing, suggestion
from gee_forest.files import atomic, fingerprint
from gee_forest.study.results import LEDGER
from gee_forest.study.schedule import forms
from gee_forest.study.schedule.package import requirement
from gee_forest.study.settings.units import estimate_files
from gee_forest.study.update.model import SavedModel, model_files, saved_model

if TYPE_CHECKING:
    from gee_forest.study.study import Study

KINDS = ("github", "cron", "systemd")
SIGN_INS = {
    "keyless": "Set the repository's variables GCP_WORKLOAD_IDENTITY_PROVIDER and "
    "GCP_SERVICE_ACCOUNT, as docs/earth-engine.md describes.",
    "key": "Put the service account's JSON key in the repository's secret GEE_FOREST_KEY.",
}

Texts = dict[str, str]


@dataclass(frozen=True)
class Schedule:
    """The files that were written, and what is left to do with them."""

    files: tuple[Path, ...]
    steps: tuple[str, ...]

    def __repr__(self) -> str:
        steps = (f"{number}. {step}" for number, step in enumerate(self.steps, 1))
        return "\n".join([*(f"Wrote {path}" for path in self.files), "To start it:", *steps])


def schedule(
    study: "Study",
    kind: str,
    *,
    folder: str | PathLike[str] | None = None,
    key_file: str | PathLike[str] | None = None,
    sign_in: str | None = None,
    install: str | None = None,
) -> Schedule:
    """Write a "github" workflow, a "cron" line or "systemd" units into `folder`.

    `key_file` is the service account's key for cron and systemd. For GitHub, `sign_in` is
    "keyless" or "key", and `install` says where the package comes from.
    """
    _check_options(kind, key_file, sign_in, install)
    saved = saved_model(*study.open())
    saved.periods(date.today())  # What would fail every week fails now.
    if kind == "github":
        root = _repository(study.path)
        target = Path(folder or root / ".github" / "workflows").absolute()
        texts, steps = _for_github(study, saved, root, sign_in or "keyless", install)
    else:
        target = Path(folder or study.path.parent).absolute()
        key = _key(study, saved, key_file)
        texts, steps = (_for_cron if kind == "cron" else _for_systemd)(study, key, target)
    return Schedule(_write(texts, target), tuple(steps))


def _check_options(kind: str, key_file: object, sign_in: str | None, install: str | None) -> None:
    if kind not in KINDS:
        raise InputError(f"'{kind}' is not a kind of schedule. {suggestion(kind, KINDS)}")
    if sign_in and sign_in not in SIGN_INS:
        raise InputError(f"'{sign_in}' is not a way to sign in. {suggestion(sign_in, SIGN_INS)}")
    if kind == "github" and key_file:
        raise InputError("A key file must not be in a repository. Use --sign-in key instead.")
    if kind != "github" and (sign_in or install):
        raise InputError(f"--sign-in and --install are for github, not {kind}. Remove them.")


def _for_github(
    study: "Study", saved: SavedModel, root: Path, sign_in: str, install: str | None
) -> tuple[Texts, list[str]]:
    settings, steps = study.settings, []
    if settings.earthengine.key_file:
        raise InputError(
            "[earthengine] key_file would be looked for on GitHub, where a key must not lie. "
            "Remove it, and set GOOGLE_APPLICATION_CREDENTIALS on this computer."
        )
    needed = [Path(study.path.name), settings.output.folder, *_input_paths(saved)]
    if beyond := [path for path in needed if not _travels(path, study.path.parent, root)]:
        raise InputError(
            f"GitHub will have only the repository {root}, and so not {listing(beyond)}. Move "
            "that into it, under a relative path, or use cron or systemd."
        )
    path, results = (f"./{_within(root, one)}" for one in (study.path, study.results))
    # Estimates refit the model, for its error.
    package = requirement(install, root, "[bayes]" if "bayes" in settings.model.name else "")
    name, is_remote = _name(study, path), _uses_earth_engine(saved)
    text = forms.workflow(name, path, results, package, sign_in if is_remote else None)
    kept = [LEDGER, *(file for outcome in saved.done.values() for file in outcome.record.files)]
    if is_remote:
        steps.append(SIGN_INS[sign_in])
    steps += [
        "Add the line `* -text` to .gitattributes, so that Git changes no file's line ends.",
        f"Commit the workflow, the study, its input files, and from {results}: {listing(kept)}.",
        f"Commit the rest of {results} too, but for its .cache folders. A map that is not there is "
        "computed again.",
        "Push to a private repository. In a public one the workflow stops, as its log shows the "
        "estimates.",
        f"Run it once from the Actions tab. The periods appear in the draft release {name}.",
    ]
    return {f"{name}.yml": text}, steps


def _for_cron(study: "Study", key: Path | None, folder: Path) -> tuple[Texts, list[str]]:
    name, log = f"{_name(study, str(study.path))}.cron", study.results / "update.log"
    steps = [f"Run `crontab -e` and add the line in {folder / name}.", f"Its output goes to {log}."]
    return {name: forms.cron_line(study.path, key, log)}, steps


def _for_systemd(study: "Study", key: Path | None, folder: Path) -> tuple[Texts, list[str]]:
    name = _name(study, str(study.path))
    texts = {
        f"{name}.service": forms.systemd_service(name, study.path, key),
        f"{name}.timer": forms.systemd_timer(name),
    }
    units = shlex.join(str(folder / unit) for unit in texts)
    return texts, [
        f"mkdir -p ~/.config/systemd/user && cp {units} ~/.config/systemd/user/",
        f"systemctl --user enable --now {name}.timer",
        "loginctl enable-linger  # to run while you are logged out",
        f"journalctl --user -u {name}  # shows its output",
    ]


def _key(study: "Study", saved: SavedModel, given: str | PathLike[str] | None) -> Path | None:
    """The key's path for the command line, unless the study names one or needs none."""
    if study.settings.earthengine.key_file:
        if given:
            raise InputError("[earthengine] key_file would win over --key-file. Remove either.")
        return None
    if given is None:
        if _uses_earth_engine(saved):
            raise InputError(
                "An unattended run signs in as a service account. Give the path of its JSON key "
                "as --key-file, or as key_file under [earthengine]."
            )
        return None
    # It is not repeated, as people paste a key where its path belongs.
    if not os.path.isfile(given):  # noqa: PTH113  (Path.is_file raises for so long a name)
        raise InputError("--key-file names no file. Give the path of the key, not its content.")
    return Path(given).absolute()


def _uses_earth_engine(saved: SavedModel) -> bool:
    masks = saved.inputs.settings.region.masks
    return any(one.is_remote for one in saved.inputs.features) or any(m.land_cover for m in masks)


def _input_paths(saved: SavedModel) -> list[Path]:
    settings = saved.inputs.settings
    folders = [one.folder for one in settings.imagery if one.folder]
    return [*folders, *map(Path, model_files(settings, saved.hashes)), *estimate_files(settings)]


def _repository(study: Path) -> Path:
    """The Git repository that holds the study, or else the study's folder, which may become one."""
    folder = study.parent.resolve()
    return next((one for one in (folder, *folder.parents) if (one / ".git").exists()), folder)


def _travels(path: Path, folder: Path, root: Path) -> bool:
    return not path.is_absolute() and (folder / path).resolve().is_relative_to(root)


def _within(root: Path, path: Path) -> str:
    return path.resolve().relative_to(root).as_posix()


def _name(study: "Study", path: str) -> str:
    """Fit for a file, a unit and a tag, and different for each study."""
    words = re.findall(r"[a-z0-9]+", study.path.stem.lower()[:40])
    return "-".join(["gee-forest", *words, fingerprint(path)[:6]])


def _write(texts: Texts, folder: Path) -> tuple[Path, ...]:
    contents = {folder / name: text.encode() for name, text in texts.items()}
    for path, content in contents.items():
        if path.is_symlink() or (path.exists() and path.read_bytes() != content):
            raise InputError(f"{path} exists and differs. Move it, or name another folder with -o.")
    for path, content in contents.items():
        with atomic(path) as scratch:
            scratch.write_bytes(content)
    return tuple(contents)
