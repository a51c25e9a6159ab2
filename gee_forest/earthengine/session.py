"""Signing in. The client keeps one sign-in for the whole process."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

import ee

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

_lock = threading.Lock()
# The connection that is signed in, if any, and the transport that it gave the client.
_current: dict[Connection, Transport] = {}
# The connection that was last told of restricted mode. Each run makes its own.
_told: Connection | None = None


@contextmanager
def signed_in(connection: Connection) -> Iterator[None]:
    """A block in which `ee` may be used, and whose failures name a remedy."""
    try:
        with explained_failures():
            with _lock:
                transport = _still_signed_in(connection) or _sign_in(connection)
            try:
                yield
            finally:
                _report_restriction(connection, transport)
    except InputError:
        # In a notebook the user may now sign in anew, so read the credentials again next time.
        _current.clear()
        raise


def ask(connection: Connection, request: Callable[[], Reply]) -> Reply:
    """The reply to a request that cannot be split."""
    return insist(signed_in(connection)(request))


def _report_restriction(connection: Connection, transport: Transport) -> None:
    global _told
    with _lock:
        if transport.was_restricted and connection is not _told:
            logger.warning(RESTRICTED)
            _told = connection
        transport.was_restricted = False


def _still_signed_in(connection: Connection) -> Transport | None:
    # The user's own code may have initialised the client since, which nothing public tells.
    transport = _current.get(connection)
    return transport if transport is ee.data._get_state().http_transport else None


def _sign_in(connection: Connection) -> Transport:
    _current.clear()
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    credentials, project = find_credentials(connection)
    transport = Transport(use_proxy=not connection.is_loopback, workers=connection.workers)
    # The client would fetch a list of deprecated assets from another host, with no deadline.
    with patch.object(ee.deprecation, "InitializeDeprecatedAssets"):
        ee.Initialize(credentials, connection.address, http_transport=transport, project=project)
    _current[connection] = transport
    return transport
