"""The model file: a zip of one JSON manifest and raw arrays."""

import json
import zlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from gee_forest.errors import InputError, listing
from gee_forest.files import atomic
from gee_forest.frozen.activation import Activation
from gee_forest.frozen.affine import Affine
from gee_forest.frozen.choices import Hierarchy, Winner
from gee_forest.frozen.columns import Columns, Indicators, Scale
from gee_forest.frozen.combinators import Blend, Chain, Join
from gee_forest.frozen.forms import MAX_ROWS, Form
from gee_forest.frozen.kernel import Kernel
from gee_forest.frozen.neighbours import Neighbours
from gee_forest.frozen.posterior import PosteriorMean, PosteriorSpread
from gee_forest.frozen.spline import Spline
from gee_forest.frozen.trees import Trees
from gee_forest.frozen.uncertainty import Uncertainty

FORMAT = "gee-forest model"
VERSION = 1
MANIFEST = "model.json"
MAX_BYTES = 2**30
MAX_MANIFEST_BYTES = 2**24
MAX_COMPRESSION = 100
MAX_DEPTH = 16
MAX_FORMS = 2**14

# The dataclasses that a file may hold. Each checks its own fields when it is built.
_FORMS = (Affine, Blend, Chain, Columns, Indicators, Kernel, Neighbours, Scale, Spline, Trees)
_POSTERIOR = (PosteriorMean, PosteriorSpread)
_CLASSES = (Activation, Hierarchy, Join, Winner)
KINDS: dict[str, Any] = {
    stored.kind: stored for stored in (*_FORMS, *_POSTERIOR, *_CLASSES, Uncertainty)
}
_NESTED = ("form", "uncertainty")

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
    values: dict[str, bool | int | float | str | None]
    arrays: dict[str, _Array]
    forms: dict[str, "_Form | list[_Form]"]


class _Manifest(_Strict):
    format: str
    version: int
    features: tuple[str, ...]
    target: str | None
    unit: str | None
    minimum: float | None
    maximum: float | None
    array_width: int | None
    array_columns: tuple[int, ...]
    categories: dict[str, dict[str, int]]
    classes: dict[str, int]
    label_type: str
    form: _Form
    uncertainty: _Form | None
    recipe: dict[str, Any]
    training: dict[str, Any]


def write_archive(path: Path, model: dict[str, Any]) -> None:
    """Save the fields of a model."""
    members: dict[str, bytes] = {}
    try:
        nested = {name: _pack(model[name], name, members) for name in _NESTED}
        manifest = {"format": FORMAT, "version": VERSION, **model, **nested}
        text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False).encode()
        _parse_manifest(text)  # Never write a file that would not load.
        _check_size(MANIFEST, len(text), MAX_MANIFEST_BYTES)
        _check_size("its content", sum(map(len, members.values())), MAX_BYTES - MAX_MANIFEST_BYTES)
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
            nested = {name: _unpack(getattr(manifest, name), name, archive) for name in _NESTED}
        return build(**nested, **manifest.model_dump(exclude={"format", "version", *_NESTED}))
    except InputError as error:
        raise InputError(f"{path} is not a usable model file. {error}") from error
    except PermissionError as error:
        raise InputError(f"There is no permission to read {path}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a gee-forest model file ({error}). "
            "Copy it again, or fit the model again."
        ) from error


def _pack(form: Any, place: str, members: dict[str, bytes]) -> Any:
    """A form, a tuple of forms or None as JSON. Its arrays are added to `members`."""
    if form is None:
        return None
    if isinstance(form, tuple):
        return [_pack(one, f"{place}/{at}", members) for at, one in enumerate(form)]
    if type(form) not in KINDS.values():
        raise InputError(f"A model file cannot hold a {type(form).__name__}.")
    _check_rows(form)
    saved: dict[str, Any] = {"kind": form.kind, "values": {}, "arrays": {}, "forms": {}}
    for name in (part.name for part in fields(form)):
        content = getattr(form, name)
        if isinstance(content, np.ndarray):
            content = content.astype(content.dtype.newbyteorder("<"))
            saved["arrays"][name] = {"dtype": content.dtype.str, "shape": content.shape}
            members[f"{place}/{name}.bin"] = content.tobytes()
        elif isinstance(content, tuple) or is_dataclass(content):
            saved["forms"][name] = _pack(content, f"{place}/{name}", members)
        else:
            saved["values"][name] = content.item() if isinstance(content, np.generic) else content
    return saved


def _unpack(saved: _Form | list[_Form] | None, place: str, archive: ZipFile) -> Any:
    if saved is None:
        return None
    if isinstance(saved, list):
        return tuple(_unpack(one, f"{place}/{at}", archive) for at, one in enumerate(saved))
    if saved.kind not in KINDS:
        raise InputError(f"Its form '{saved.kind}' is unknown to this version. Upgrade gee-forest.")
    form = KINDS[saved.kind]
    if sorted([*saved.values, *saved.arrays, *saved.forms]) != sorted(f.name for f in fields(form)):
        raise InputError(f"It does not list the parts of the form '{saved.kind}'.")
    parts: dict[str, Any] = dict(saved.values)
    for name, array in saved.arrays.items():
        content = _read_member(archive, f"{place}/{name}.bin", MAX_BYTES)
        parts[name] = np.frombuffer(content, array.dtype).reshape(array.shape)
    for name, inner in saved.forms.items():
        parts[name] = _unpack(inner, f"{place}/{name}", archive)
    hints = {part.name: part.type for part in fields(form)}
    if wrong := [name for name, part in parts.items() if not _has_type(part, hints[name])]:
        raise InputError(f"In the form '{saved.kind}', {listing(wrong)} has the wrong type.")
    _check_rows(built := form(**parts))
    return built


def _has_type(part: Any, hint: Any) -> bool:
    if get_origin(hint) is tuple:
        return isinstance(part, tuple) and all(_has_type(one, get_args(hint)[0]) for one in part)
    if get_origin(hint) is UnionType:
        return any(_has_type(part, option) for option in get_args(hint))
    if isinstance(part, bool):  # Python counts it among the whole numbers.
        return hint is bool
    return isinstance(part, (int, float) if hint is float else hint)


def _check_rows(form: Any) -> None:
    """A few forms in a chain could otherwise double their rows until memory ran out."""
    if isinstance(form, Form) and max(form.width, form.outputs) > MAX_ROWS:
        raise InputError(f"Its form '{form.kind}' has over {MAX_ROWS:,} inputs or outputs.")


def _check_nesting(manifest: _Manifest) -> None:
    level, count = [form for form in (manifest.form, manifest.uncertainty) if form], 0
    for _ in range(MAX_DEPTH):
        count += len(level)
        parts = [part for form in level for part in form.forms.values()]
        level = [form for part in parts for form in (part if isinstance(part, list) else [part])]
    if level:
        raise InputError(f"Its forms are nested more than {MAX_DEPTH} deep.")
    if count > MAX_FORMS:
        raise InputError(f"It has {count:,} forms, but the limit is {MAX_FORMS:,}.")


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
        manifest = _Manifest.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, (MANIFEST, *problem["loc"])))
        raise InputError(f"{place}: {problem['msg']}.") from error
    _check_nesting(manifest)
    return manifest


def _read_member(archive: ZipFile, name: str, limit: int) -> bytes:
    try:
        member = archive.getinfo(name)
    except KeyError as error:
        raise InputError(f"It lacks {name}.") from error
    _check_size(name, member.file_size, limit)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InputError(f"Its {name} is compressed by an unsupported method.")
    with archive.open(member) as stream:
        # Asking for the declared size stops a member that unpacks to more than it admits.
        return stream.read(member.file_size)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"At {size:,} bytes, {what} is too large: the limit is {limit:,}.")
