"""HTTP for the client, whose own transport has no deadline and one session for all threads."""

import threading
from typing import Any

import httplib2
import requests

CONNECT_DEADLINE_S = 20.0
# The service gives up on a computation after five minutes, and its verdict is worth waiting for.
REPLY_DEADLINE_S = 330.0


class Transport:
    """The part of `httplib2.Http` that Google's libraries call, with a session per thread."""

    def __init__(self, *, use_proxy: bool) -> None:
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
        try:
            reply = self.session.request(
                method,
                uri,
                data=body,
                headers=headers,
                timeout=(CONNECT_DEADLINE_S, REPLY_DEADLINE_S),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            # The client retries only built-in errors. The text may hold a proxy's password.
            raise ConnectionError(type(error).__name__) from None
        return httplib2.Response({**reply.headers, "status": reply.status_code}), reply.content
