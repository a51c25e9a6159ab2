"""Finds credentials in files. Google's own search would also probe the cloud metadata address.

Errors from parsing are not chained, because they may quote a secret.
"""

import os
from pathlib import Path
from typing import Any

import ee
from google.auth import _cloud_sdk
from google.auth.credentials import AnonymousCredentials, Credentials
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from gee_forest.earthengine.connection import Connection
from gee_forest.errors import InputError
from gee_forest.files import read_json

HOW_TO_SIGN_IN = (
    "Run `earthengine authenticate`, or set key_file under [earthengine] to the JSON key of a "
    "service account."
)
GOOGLE_TOKEN_URLS = (ee.oauth.TOKEN_URI, "https://accounts.google.com/o/oauth2/token")


def find_credentials(connection: Connection) -> tuple[Credentials, str]:
    """The credentials to use, and the project that pays for the requests."""
    credentials, own_project = _first_found(connection)
    project = connection.project or own_project
    if not project:
        raise InputError(
            'Earth Engine needs a Google Cloud project. Add project = "my-project" under '
            "[earthengine], or run `earthengine set_project my-project`."
        )
    return credentials, project


def _first_found(connection: Connection) -> tuple[Credentials, str | None]:
    if connection.key_file:
        return _service_account(connection.key_file, connection)
    if connection.is_loopback:
        return AnonymousCredentials(), None
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return _application_default(Path(named), connection)
    stored = _stored_sign_in()
    stored_project = stored.get("quota_project_id")
    if stored.get("refresh_token"):
        return user.Credentials(None, **stored), stored_project
    gcloud = Path(_cloud_sdk.get_application_default_credentials_path())
    if not gcloud.exists():
        raise InputError(f"You are not signed in to Earth Engine. {HOW_TO_SIGN_IN}")
    credentials, gcloud_project = _application_default(gcloud, connection)
    return credentials, stored_project or gcloud_project


def _stored_sign_in() -> dict[str, Any]:
    """What `earthengine authenticate` and `earthengine set_project` have saved."""
    path = Path(ee.oauth.get_credentials_path())
    return ee.oauth.get_credentials_arguments() if path.exists() and _read(path) else {}


def _application_default(path: Path, connection: Connection) -> tuple[Credentials, str | None]:
    content = _read(path)
    if content.get("type") != "authorized_user":
        return _service_account(path, connection)
    try:
        credentials = user.Credentials.from_authorized_user_info(content)
    except ValueError:
        raise _unusable(path, "are incomplete") from None
    return credentials, credentials.quota_project_id


def _service_account(path: Path, connection: Connection) -> tuple[Credentials, str | None]:
    # Other kinds of credential file can name a program to run or a file to send.
    content = _read(path)
    if content.get("type") != "service_account":
        raise _unusable(path, "are not the key of a service account")
    # A real key must not earn a token for a local server, nor any key talk to a stranger.
    token_urls = (f"{connection.address}/token",) if connection.is_loopback else GOOGLE_TOKEN_URLS
    if content.get("token_uri") not in token_urls:
        raise _unusable(path, f"have a token_uri other than {token_urls[0]}")
    try:
        credentials = service_account.Credentials.from_service_account_info(
            content, scopes=ee.oauth.SCOPES
        )
    except (ValueError, TypeError):
        raise _unusable(path, "are incomplete or damaged") from None
    return credentials, credentials.project_id


def _read(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except OSError as error:
        # People paste a key where its path belongs.
        if "PRIVATE KEY" in str(path) or "{" in str(path):
            raise InputError("Give the path of the key file, not its content.") from None
        raise _unusable(path, f"cannot be read ({error.strerror})") from None
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise _unusable(path, "are not a JSON object")
    return content


def _unusable(path: Path, fault: str) -> InputError:
    return InputError(f"The credentials in {path} {fault}. {HOW_TO_SIGN_IN}")
