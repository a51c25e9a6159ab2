"""Finds credentials in files and variables.

Google's own search would also probe the cloud metadata address. Errors from parsing are not
chained, because they may quote a secret.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

import ee
from google.auth import _cloud_sdk, identity_pool
from google.auth.credentials import AnonymousCredentials, Credentials, CredentialsWithQuotaProject
from google.oauth2 import credentials as user
from google.oauth2 import service_account

from gee_forest.earthengine.connection import LOOPBACK_URL, Connection
from gee_forest.errors import InputError

HOW_TO_SIGN_IN = (
    "Run `earthengine authenticate`, or set key_file under [earthengine] to the JSON key of a "
    "service account."
)
GOOGLE_TOKEN_URLS = (ee.oauth.TOKEN_URI, "https://accounts.google.com/o/oauth2/token")
KEY_VARIABLE = "GEE_FOREST_KEY"
# Where a federated identity is exchanged for a token, and that token for a service account's.
EXCHANGE_HOSTS = r"https://(sts|iamcredentials)\.googleapis\.com"
FEDERATION_SCOPES = [
    f"https://www.googleapis.com/auth/{s}" for s in ("cloud-platform", "earthengine")
]

# Credentials, and the project that they name.
Found = tuple[Credentials, str | None]


def find_credentials(connection: Connection) -> tuple[Credentials, str]:
    """The credentials to use, and the project that pays for the requests."""
    credentials, own_project = _first_found(connection)
    project = connection.project or own_project
    if not project:
        raise InputError(
            'Earth Engine needs a Google Cloud project. Add project = "my-project" under '
            "[earthengine], or run `earthengine set_project my-project`."
        )
    if isinstance(credentials, CredentialsWithQuotaProject) and credentials.quota_project_id:
        # Their own would go into each request's headers, and its quota be spent.
        credentials = credentials.with_quota_project(project)
    return credentials, project


def _first_found(connection: Connection) -> Found:
    if connection.key_file:
        # Other kinds of credentials can name a file to send, which a study must not choose.
        return _service_account(_read(connection.key_file), connection.key_file, connection)
    content, origin = _in_environment()
    token_url = content.get("token_uri") or content.get("token_url")
    if connection.is_loopback and token_url != f"{connection.address}/token":
        return AnonymousCredentials(), None
    if origin:
        return _of_any_kind(content, origin, connection)
    stored = _stored_sign_in()
    stored_project = stored.get("quota_project_id")
    if stored.get("refresh_token"):
        return user.Credentials(None, **stored), stored_project
    gcloud = Path(_cloud_sdk.get_application_default_credentials_path())
    if not gcloud.exists():
        raise InputError(f"You are not signed in to Earth Engine. {HOW_TO_SIGN_IN}")
    credentials, gcloud_project = _of_any_kind(_read(gcloud), gcloud, connection)
    return credentials, stored_project or gcloud_project


def _in_environment() -> tuple[dict[str, Any], Path | str | None]:
    if text := os.environ.get(KEY_VARIABLE):
        return _parse(text, KEY_VARIABLE), KEY_VARIABLE
    if named := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
        return _read(Path(named)), named
    return {}, None


def _stored_sign_in() -> dict[str, Any]:
    """What `earthengine authenticate` and `earthengine set_project` have saved."""
    path = Path(ee.oauth.get_credentials_path())
    return ee.oauth.get_credentials_arguments() if path.exists() and _read(path) else {}


def _of_any_kind(content: dict[str, Any], origin: Path | str, connection: Connection) -> Found:
    if content.get("type") == "external_account":
        return _federated(content, origin, connection)
    if content.get("type") != "authorized_user" or connection.is_loopback:
        return _service_account(content, origin, connection)
    try:
        credentials = user.Credentials.from_authorized_user_info(content)
    except ValueError:
        raise _unusable(origin, "are incomplete") from None
    return credentials, credentials.quota_project_id


def _federated(content: dict[str, Any], origin: Path | str, connection: Connection) -> Found:
    """Workload identity federation, for a token that is in a file or behind an HTTPS address."""
    hosts = re.escape(connection.address) if connection.is_loopback else EXCHANGE_HOSTS
    token_url = content.get("token_url")
    for url in token_url, content.get("service_account_impersonation_url") or token_url:
        if not re.match(f"{hosts}/", str(url)):
            raise _unusable(origin, "would send your identity elsewhere than to Google")
    match content.get("credential_source"):
        case {"url": str(url)} if url.startswith("https://") or _is_on_loopback(url):
            pass
        case {"file": str()}:
            pass
        case _:
            raise _unusable(origin, "take their token from neither a file nor an HTTPS address")
    try:
        credentials = identity_pool.Credentials.from_info(content, scopes=FEDERATION_SCOPES)
    except (ValueError, TypeError, AttributeError):
        raise _unusable(origin, "are incomplete or damaged") from None
    return credentials, credentials.quota_project_id or os.environ.get("GOOGLE_CLOUD_PROJECT")


def _is_on_loopback(url: str) -> bool:
    return LOOPBACK_URL.fullmatch("/".join(url.split("/")[:3])) is not None


def _service_account(content: dict[str, Any], origin: Path | str, connection: Connection) -> Found:
    if content.get("type") != "service_account":
        raise _unusable(origin, "are not the key of a service account")
    # A real key must not earn a token for a local server, nor any key talk to a stranger.
    token_urls = (f"{connection.address}/token",) if connection.is_loopback else GOOGLE_TOKEN_URLS
    if content.get("token_uri") not in token_urls:
        raise _unusable(origin, f"have a token_uri other than {token_urls[0]}")
    try:
        credentials = service_account.Credentials.from_service_account_info(
            content, scopes=ee.oauth.SCOPES
        )
    except (ValueError, TypeError):
        raise _unusable(origin, "are incomplete or damaged") from None
    return credentials, credentials.project_id


def _read(path: Path) -> dict[str, Any]:
    try:
        return _parse(path.read_bytes(), path)
    except OSError as error:
        # People paste a key where its path belongs.
        if "PRIVATE KEY" in str(path) or "{" in str(path):
            raise InputError("Give the path of the key file, not its content.") from None
        raise _unusable(path, f"cannot be read ({error.strerror})") from None


def _parse(text: str | bytes, origin: Path | str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise _unusable(origin, "are not a JSON object")
    return content


def _unusable(origin: Path | str, fault: str) -> InputError:
    return InputError(f"The credentials in {origin} {fault}. {HOW_TO_SIGN_IN}")
