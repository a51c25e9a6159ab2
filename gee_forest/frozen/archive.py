"""The model file: a zip of one JSON manifest and raw arrays."""

import json
import zlib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from gee_forest.errors import InputError
from gee_forest.files import atomic
from gee_forest.frozen.forms import FORMS, Form

FORMAT = "gee-forest model"
VERSION = 1
MANIFEST = "model.json"
MAX_BYTES = 2**30
MAX_MANIFEST_BYTES = 2**24
MAX_COMPRESSION = 100

Model = TypeVar("Model")

# What zipfile, zlib, json and numpy raise on bytes that are not what they claim to be.
_DAMAGE = (BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError, zlib.error)


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Array(_Strict):
    dtype: Literal["<i4", "<i8", "<f4", "<f8"]
    shape: list[NonNegativeInt]


class _Form(_Strict):
    kind: str
    numbers: dict[str, float]
    arrays: dict[str, _Array]


class _Manifest(_Strict):
    format: str
    version: int
    features: tuple[str, ...]
    target: str | None
    unit: str | None
    minimum: float | None
    array_width: int | None
    array_columns: tuple[int, ...]
    form: _Form
    recipe: dict[str, Any]
    training: dict[str, Any]


def write_archive(path: Path, model: dict[str, Any]) -> None:
    """Save the fields of a model."""
    form, members = _pack_form(model["form"])
    manifest = {"format": FORMAT, "version": VERSION, **model, "form": form}
    try:
        text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False).encode()
        _parse_manifest(text)  # Never write a file that would not load.
        _check_size(MANIFEST, len(text), MAX_MANIFEST_BYTES)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model cannot be saved to {path}: {error}") from error
    with atomic(path) as scratch, ZipFile(scratch, "w") as archive:
        for name, content in {MANIFEST: text, **members}.items():
            # A fixed date and system and no compression give the same bytes on every machine.
            member = ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o644 << 16
            archive.writestr(member, content)


def read_archive(path: Path, build: Callable[..., Model]) -> Model:
    """Call `build` with the saved fields, blaming the file for anything that is refused."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    try:
        size = path.stat().st_size
        _check_size("the file", size, MAX_BYTES)
        with ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _check_size("its content", unpacked, min(MAX_BYTES, MAX_COMPRESSION * size))
            manifest = _parse_manifest(_read_member(archive, MANIFEST, MAX_MANIFEST_BYTES))
            form = _unpack_form(manifest.form, archive)
        return build(form=form, **manifest.model_dump(exclude={"format", "version", "form"}))
    except InputError as error:
        raise InputError(f"{path} is not a usable model file. {error}") from error
    except PermissionError as error:
        raise InputError(f"There is no permission to read {path}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a gee-forest model file ({error}). "
            "Copy it again, or fit the model again."
        ) from error


def _pack_form(form: Form) -> tuple[dict[str, Any], dict[str, bytes]]:
    numbers, arrays, members = {}, {}, {}
    for part in fields(form):
        content = getattr(form, part.name)
        if isinstance(content, np.ndarray):
            content = content.astype(content.dtype.newbyteorder("<"))
            arrays[part.name] = {"dtype": content.dtype.str, "shape": content.shape}
            members[f"{part.name}.bin"] = content.tobytes()
        else:
            numbers[part.name] = float(content)
    return {"kind": form.kind, "numbers": numbers, "arrays": arrays}, members


def _unpack_form(saved: _Form, archive: ZipFile) -> Form:
    if saved.kind not in FORMS:
        raise InputError(f"Its form '{saved.kind}' is unknown to this version. Upgrade gee-forest.")
    form = FORMS[saved.kind]
    array_names = {part.name for part in fields(form) if part.type is np.ndarray}
    number_names = {part.name for part in fields(form)} - array_names
    if (set(saved.arrays), set(saved.numbers)) != (array_names, number_names):
        raise InputError(f"It does not list the parts of the form '{saved.kind}'.")
    parts: dict[str, Any] = dict(saved.numbers)
    for name, array in saved.arrays.items():
        content = _read_member(archive, f"{name}.bin", MAX_BYTES)
        parts[name] = np.frombuffer(content, array.dtype).reshape(array.shape)
    return form(**parts)


def _parse_manifest(text: bytes) -> _Manifest:
    # The version comes first, because a later version may have other fields.
    head = json.loads(text)
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        raise InputError(f"Its {MANIFEST} was not written by gee-forest.")
    version = head.get("version")
    if version != VERSION:
        is_newer = isinstance(version, int) and version > VERSION
        raise InputError(
            f"It has format version {version}, and this gee-forest reads version {VERSION}."
            + (" A newer gee-forest wrote it: upgrade to read it." if is_newer else "")
        )
    try:
        return _Manifest.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, (MANIFEST, *problem["loc"])))
        raise InputError(f"{place}: {problem['msg']}.") from error


def _read_member(archive: ZipFile, name: str, limit: int) -> bytes:
    if name not in archive.namelist():
        raise InputError(f"It lacks {name}.")
    member = archive.getinfo(name)
    _check_size(name, member.file_size, limit)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"Its {name} is compressed by an unsupported method.")
    with archive.open(member) as stream:
        # Asking for the declared size stops a member that unpacks to more than it admits.
        return stream.read(member.file_size)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"At {size:,} bytes, {what} is too large: the limit is {limit:,}.")
