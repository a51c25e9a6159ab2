"""HTTP for the client: deadlines, retries and a session per thread.

The client's own transport has no deadline, and its five retries are too few for thousands of
requests, yet too many for one that starts a task. It retries nothing that is raised here.
"""

import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import httplib2
import requests
from googleapiclient.errors import HttpError

from gee_forest.earthengine.failures import SIGN_IN_FAILED, TooLargeError, explain, unreachable
from gee_forest.errors import EarthEngineError

CONNECT_DEADLINE_S = 20.0
# The service gives up on a computation after five minutes, and its verdict is worth waiting for.
REPLY_DEADLINE_S = 330.0
# For a call with all its attempts.
CALL_DEADLINE_S = 1200.0
# If a third of all attempts fail, one call in a hundred million uses these up.
MAX_ATTEMPTS = 17
# A server that has never answered is more likely absent than busy.
MAX_FIRST_ATTEMPTS = 6
FIRST_PAUSE_S = 0.5
MAX_PAUSE_DOUBLINGS = 5
CHUNK_BYTES = 1 << 20
# One more request at a time is allowed after this many in a row were accepted.
REPLIES_PER_STEP = 10

# Other requests are for tokens, and their replies are never quoted.
SERVICE_PATH = re.compile(r"/v1/projects/(?!-/)|/\$discovery/")
STARTS_TASK = re.compile(r".*:(export|import)")
QUOTA_HEADER = "x-earth-engine-quota-status"


def attempts() -> Iterator[int]:
    """Count attempts from 1, with growing pauses between them, until the call's deadline."""
    deadline = time.monotonic() + CALL_DEADLINE_S
    yield 1
    for failures in range(1, MAX_ATTEMPTS):
        if time.monotonic() > deadline:
            return
        # Unseeded, so that processes do not come back in step. No result depends on it.
        longest_s = FIRST_PAUSE_S * 2 ** min(failures - 1, MAX_PAUSE_DOUBLINGS)
        time.sleep(random.uniform(0, longest_s))
        yield failures + 1


class Throttle:
    """How many requests may be under way: halved when the service is busy, and regained slowly."""

    def __init__(self, most: int) -> None:
        self.limit = self._most = most
        self._active = self._accepted = self._cuts = 0
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[Callable[[bool], None]]:
        """Wait for room. Yields a function that is told whether the service was too busy."""
        with self._changed:
            self._changed.wait_for(lambda: self._active < self.limit)
            self._active += 1
            cuts = self._cuts
        try:
            yield lambda was_busy: self._adjust(was_busy, cuts)
        finally:
            with self._changed:
                self._active -= 1
                self._changed.notify_all()

    def _adjust(self, was_busy: bool, cuts_at_start: int) -> None:
        with self._changed:
            # A request that began before the last cut says nothing about the present limit.
            if cuts_at_start != self._cuts:
                return
            if was_busy:
                self.limit = max(1, self.limit // 2)
                self._accepted, self._cuts = 0, self._cuts + 1
            else:
                self._accepted += 1
                if self._accepted % REPLIES_PER_STEP == 0:
                    self.limit = min(self.limit + 1, self._most)


class Transport:
    """The part of `httplib2.Http` that Google's libraries call. Threads may share it."""

    def __init__(self, *, use_proxy: bool, workers: int = 1) -> None:
        self.throttle = Throttle(workers)
        # Set by a reply that says the project has used up its quota.
        self.was_restricted = False
        self._has_answered = False
        self._use_proxy = use_proxy
        self._per_thread = threading.local()

    @property
    def session(self) -> requests.Session:
        if not hasattr(self._per_thread, "session"):
            self._per_thread.session = requests.Session()
            self._per_thread.session.trust_env = self._use_proxy
        return self._per_thread.session

    def request(
        self, uri: str, method: str = "GET", body: Any = None, headers: Any = None, **_: Any
    ) -> tuple[httplib2.Response, bytes]:
        # Unless it was turned away, such a request may have worked although its reply was lost.
        starts_task = STARTS_TASK.fullmatch(path := urlsplit(uri).path)
        deadline = time.monotonic() + CALL_DEADLINE_S
        for attempt in attempts():
            try:
                reply, content = self._send(method, uri, body, headers, deadline)
            except requests.RequestException as error:
                # The error's text may hold a proxy's password.
                failure = unreachable(type(error).__name__)
                if starts_task or (attempt >= MAX_FIRST_ATTEMPTS and not self._has_answered):
                    break
                continue
            is_busy = reply.status == HTTPStatus.TOO_MANY_REQUESTS
            if not is_busy and reply.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                return reply, content
            if SERVICE_PATH.match(path):
                failure = explain(HttpError(reply, content).reason, reply.status)
            else:
                failure = EarthEngineError(SIGN_IN_FAILED)
            if isinstance(failure, TooLargeError) or (starts_task and not is_busy):
                break
        raise failure

    def _send(
        self, method: str, uri: str, body: Any, headers: Any, deadline: float
    ) -> tuple[httplib2.Response, bytes]:
        with (
            self.throttle.turn() as report,
            self.session.request(
                method,
                uri,
                data=body,
                headers=headers,
                timeout=(CONNECT_DEADLINE_S, REPLY_DEADLINE_S),
                allow_redirects=False,
                stream=True,
            ) as reply,
        ):
            self._has_answered = True
            report(reply.status_code == HTTPStatus.TOO_MANY_REQUESTS)
            # Taken out, or the client would warn of it in its own way.
            if "parallelism_restricted=true" in reply.headers.pop(QUOTA_HEADER, ""):
                self.was_restricted = True
            content = b"".join(_until(deadline, reply.iter_content(CHUNK_BYTES)))
        return httplib2.Response({**reply.headers, "status": reply.status_code}), content


def _until(deadline: float, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The library's own time-out measures silence, and so never ends a reply that trickles."""
    for chunk in chunks:
        if time.monotonic() > deadline:
            raise requests.Timeout
        yield chunk
