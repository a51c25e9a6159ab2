"""The encoding of text that does not declare one."""

from pathlib import Path

import chardet

from gee_forest.errors import InputError

# A plot file has too few words to choose among all encodings, so others must be named.
USUAL_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
ADVICE = 'Name its encoding, as in encoding = "gbk", or save it as UTF-8.'


def detect_encoding(content: bytes, path: Path) -> str:
    found = chardet.detect(content, include_encodings=USUAL_ENCODINGS, max_bytes=len(content) + 1)
    if found["encoding"] is None:
        raise InputError(f"{path.name} is not text in a usual encoding. {ADVICE}")
    return found["encoding"]


def wrong_encoding(path: Path, encoding: str | None) -> InputError:
    return InputError(f"{path.name} cannot be read as {encoding or 'it declares'}. {ADVICE}")
