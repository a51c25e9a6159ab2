"""The encoding of text that does not declare one."""

from pathlib import Path

from charset_normalizer import from_bytes

from gee_forest.errors import InputError

# A plot file has too few words to choose among all encodings, so others must be named.
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
ADVICE = 'Name its encoding, as in encoding = "gbk", or save it as UTF-8.'


def detect_encoding(content: bytes, path: Path) -> str:
    match = from_bytes(content, cp_isolation=USUAL_ENCODINGS).best()
    if match is None:
        raise InputError(f"{path.name} is not text in a usual encoding. {ADVICE}")
    return match.encoding


def wrong_encoding(path: Path, encoding: str | None) -> InputError:
    return InputError(f"{path.name} cannot be read as {encoding or 'it declares'}. {ADVICE}")
