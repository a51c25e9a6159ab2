"""The `[earthengine]` settings: where requests go, and as whom."""

import re
from dataclasses import dataclass
from pathlib import Path

from gee_forest.errors import InputError

DEFAULT_URL = "https://earthengine.googleapis.com"
# The service serves this many requests of one project at a time.
MAX_WORKERS = 40

# Not every googleapis.com host will do: storage.googleapis.com serves anybody's files.
SERVICE_URL = re.compile(r"https://earthengine(-[a-z]+)?\.googleapis\.com/?")
LOOPBACK_URL = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):[0-9]{1,5}/?")
PROJECT_ID = re.compile(r"[a-z0-9][a-z0-9.:-]*")


@dataclass(frozen=True)
class Connection:
    project: str | None = None
    key_file: Path | None = None
    url: str | None = None
    workers: int = 16

    def __post_init__(self) -> None:
        if not (SERVICE_URL.fullmatch(self.address) or self.is_loopback):
            # The address is not repeated, as it may hold a password.
            raise InputError(
                f"[earthengine] url must be an Earth Engine address such as {DEFAULT_URL}, or "
                "http://127.0.0.1:PORT, because credentials are sent to it."
            )
        if self.project is not None and not PROJECT_ID.fullmatch(self.project):
            raise InputError(
                "[earthengine] project must be the ID of a Google Cloud project, not its name: "
                "lower-case letters, digits and hyphens, such as 'my-project-123'."
            )
        if not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(
                f"[earthengine] workers is {self.workers}. Choose from 1 to {MAX_WORKERS}."
            )

    @property
    def address(self) -> str:
        return (self.url or DEFAULT_URL).removesuffix("/")

    @property
    def is_loopback(self) -> bool:
        return LOOPBACK_URL.fullmatch(self.address) is not None
