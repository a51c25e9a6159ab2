"""Signing in. The client keeps one sign-in for the whole process."""

import io
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ee
import numpy as np
from google_auth_httplib2 import AuthorizedHttp
from numpy.typing import NDArray

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.credentials import find_credentials
from gee_forest.earthengine.failures import Reply, explained_failures, insist
from gee_forest.earthengine.transport import Transport
from gee_forest.errors import InputError

logger = logging.getLogger(__name__)

RESTRICTED = (
    "The project had used up its Earth Engine quota for the month, so requests were served in "
    "restricted mode: more slowly, with the same results. For more quota, see "
    "https://developers.google.com/earth-engine/guides/noncommercial_tiers."
)
# The client serialises a graph by recursion, with up to 20 frames for a node of an expression.
RECURSION_LIMIT = 10_000


class Session:
    """A sign-in, which the client shares."""

    def __init__(self, connection: Connection) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
        credentials, self.project = find_credentials(connection)
        self.transport = Transport(use_proxy=not connection.is_loopback, workers=connection.workers)
        self.http = AuthorizedHttp(credentials, self.transport)
        # The connection that was last told of restricted mode. Each run makes its own.
        self._told: Connection | None = None
        # The client would fetch a list of deprecated assets from another host, with no deadline.
        with patch.object(ee.deprecation, "InitializeDeprecatedAssets"):
            ee.Initialize(
                credentials, connection.address, http_transport=self.transport, project=self.project
            )
        self._images = ee.data._get_cloud_projects_raw().image()

    def pixels(self, graph: str, grid: dict[str, Any]) -> NDArray:
        """`computePixels` of a graph in JSON. The client would serialise it anew for each tile."""
        rest = {"grid": grid, "fileFormat": "NPY"}
        ee.data._maybe_populate_workload_tag(rest)
        # The address, the headers and the retries stay the client's own.
        request = self._images.computePixels(project=f"projects/{self.project}", body=rest)
        request.body = '{"expression": ' + graph + ", " + request.body.removeprefix("{")
        request.body_size = len(request.body)
        return np.load(io.BytesIO(ee.data._execute_cloud_call(request)))

    def report_restriction(self, connection: Connection) -> None:
        with _lock:
            if self.transport.was_restricted and connection is not self._told:
                logger.warning(RESTRICTED)
                self._told = connection
            self.transport.was_restricted = False


_lock = threading.Lock()
# It holds one entry at most.
_current: dict[Connection, Session] = {}


@contextmanager
def signed_in(connection: Connection) -> Iterator[Session]:
    """A block in which `ee` may be used, and whose failures name a remedy."""
    try:
        with explained_failures():
            session = _session(connection)
            try:
                yield session
            finally:
                session.report_restriction(connection)
    except InputError:
        # In a notebook the user may now sign in anew, so read the credentials again next time.
        _current.clear()
        raise


def ask(connection: Connection, request: Callable[[], Reply]) -> Reply:
    """The reply to a request that cannot be split."""
    return insist(signed_in(connection)(request))


def _session(connection: Connection) -> Session:
    with _lock:
        session = _current.get(connection)
        # The user's own code may have initialised the client since, which nothing public tells.
        if not session or session.transport is not ee.data._get_state().http_transport:
            _current.clear()
            session = _current[connection] = Session(connection)
        return session
