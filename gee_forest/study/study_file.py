"""Reading study.toml, with errors in the file's own terms."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import tomlkit
from pydantic import ValidationError
from pydantic_core import ErrorDetails
from tomlkit.exceptions import TOMLKitError

from gee_forest.errors import InputError
from gee_forest.plots.formats import decode, require_file
from gee_forest.study.recipes import require_filled_in
from gee_forest.study.settings import Settings

VERSION = 1
MAX_BYTES = 1_000_000
_TOML_ERRORS = (TOMLKitError, ValueError, RecursionError)
_SIGNS = str.maketrans("“”„‘’＝，、［］【】＃\xa0\u3000\\", '"""\'\'=,,[][]#  /')


def read_settings(path: Path) -> Settings:
    content = _read_toml(path)
    # Checked first, since a later version may have keys that this one does not know.
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise InputError(f"{path.name} has version {version}. Upgrade gee_forest to read it.")
    require_filled_in(content, path.name)
    try:
        return Settings.model_validate(content)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors()[:20])
        raise InputError(f"{path.name} needs mending:\n{problems}") from error


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no study file {path}. `gee-forest init` writes one.")
    if path.suffix.lower() not in (".toml", ".txt", "") or path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path.name} is no study file, which is a .toml of up to 1 MB. "
            "`gee-forest init` writes one."
        )
    require_file(path)
    text = re.sub("\r\n?", "\n", decode(path.read_bytes(), path))
    try:
        return tomlkit.parse(text).unwrap()
    except _TOML_ERRORS as error:
        # The parser reports a repeat at the line where it ends, which would mislead.
        if key := re.match(r'Key (".*") already exists', str(error)):
            problem = f"{key[1]} is given twice. A section that may repeat has [[double brackets]]."
        else:
            problem = f"{error}. {_advice(text, str(error))}"
        raise InputError(f"{path.name} is not valid TOML: {problem}") from error


def _advice(text: str, error: str) -> str:
    """The line at fault and, if one of the usual slips explains it, the line as it should be."""
    number = re.search(r"at line (\d+)", error)
    line = text.splitlines()[int(number[1]) - 1 if number else -1].strip()[:200]
    plain = re.sub(r"^(\w+) ?[:：]", r"\1=", line).translate(_SIGNS)
    key, _, value = map(str.strip, re.sub(r"\s+#.*", "", plain).partition("="))
    number_or_truth = re.sub(r"^(\d+),(\d+)$", r"\1.\2", value.lower())
    values = [value] if value[:1] in "[{\"'" else [number_or_truth, f'"{value}"']
    for mended in (f"{key} = {one}" for one in values):
        with suppress(*_TOML_ERRORS):
            if tomlkit.parse(mended) and mended != line:
                return f"Write that line as: {mended}"
    return f"Put text in straight quotes, and write paths with / and dates as 2020-06-30: {line}"


def _explain(problem: ErrorDetails) -> str:
    section, *keys = problem["loc"] or ("",)
    if keys and isinstance(keys[0], int):
        place = f"[[{section}]] number {int(keys.pop(0)) + 1}"
    else:
        place = f"[{section}]" if section else ""
    # pydantic also names the types that it tried.
    place = " ".join([place, *(k for k in keys if isinstance(k, str) and "[" not in k)]).strip()
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "unknown_key":
        message = problem["msg"] + _home_of(problem["ctx"]["key"])
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "model_type":
        message = "it must be a section, with its name in single square brackets"
    else:
        message = f"{problem['msg']}, not {problem['input']!r:.200}"
    return f"{place}: {message}" if place else message


def _home_of(key: str) -> str:
    """A key lands in the wrong section when the line above it still has its #."""
    homes = [
        f"[{name}]"
        for name, field in Settings.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if key in getattr(kind, "model_fields", ())
    ]
    return f" It is a key of {' and '.join(homes)}." if homes else ""
