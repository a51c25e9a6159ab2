"""Checks of the sign-in, the project and what the account may do. None shows a secret."""

import json
from http import HTTPStatus

import ee
from google.auth.credentials import AnonymousCredentials
from google_auth_httplib2 import Request

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.credentials import find_credentials
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.doctor.findings import NotCheckedError
from gee_forest.earthengine.failures import explained_failures
from gee_forest.earthengine.session import ask, signed_in
from gee_forest.earthengine.storage import Storage
from gee_forest.earthengine.transport import Transport
from gee_forest.errors import InputError

RESOURCE_MANAGER_URL = "https://cloudresourcemanager.googleapis.com"
EXPORT_PERMISSIONS = [
    "earthengine.exports.create",
    "earthengine.assets.create",
    "earthengine.operations.list",
]


def sign_in(connection: Connection) -> str:
    credentials, _ = find_credentials(connection)
    if isinstance(credentials, AnonymousCredentials):
        return "A local server needs none."
    with explained_failures():
        credentials.refresh(Request(Transport(use_proxy=not connection.is_loopback)))
    account = getattr(credentials, "service_account_email", None)
    return f"Signed in as {account}." if account else "Signed in, not as a service account."


def project(connection: Connection) -> str:
    with signed_in(connection) as session:
        # Asked even of a client that has signed in before.
        ee.data.getAlgorithms()
    return f"{session.project} is registered, and its API is enabled."


def compute(connection: Connection) -> str:
    ask(connection, lambda: ee.Image.constant(0).bandNames().getInfo())
    return "This account may compute."


def export_role(connection: Connection) -> str:
    """Asked of Cloud IAM, since Earth Engine would tell only by starting a task."""
    address = connection.address if connection.is_loopback else RESOURCE_MANAGER_URL
    with signed_in(connection) as session:
        reply, content = session.http.request(
            f"{address}/v1/projects/{session.project}:testIamPermissions",
            "POST",
            json.dumps({"permissions": EXPORT_PERMISSIONS}),
            {"content-type": "application/json"},
        )
    if reply.status != HTTPStatus.OK:
        raise NotCheckedError(
            f"Google would not list this account's permissions (HTTP {reply.status}). Enable the "
            "project's Cloud Resource Manager API, or try an export with --to."
        )
    granted = json.loads(content).get("permissions", [])
    if lacking := [one for one in EXPORT_PERMISSIONS if one not in granted]:
        raise InputError(
            f"This account lacks {', '.join(lacking)}, so it can neither export nor upload large "
            f"models. Have the owner of {session.project} grant it roles/earthengine.writer."
        )
    return "This account may export."


def bucket(connection: Connection, place: Destination) -> str:
    Storage(connection).check_writable(str(place))
    return f"This account may write, list and read in gs://{place.root}."
