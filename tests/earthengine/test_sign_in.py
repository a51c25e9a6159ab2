"""Credentials meant for Google are only looked up here, and never sent."""

import json
import logging
import traceback
from types import SimpleNamespace
from unittest.mock import patch

import ee
import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth.credentials import AnonymousCredentials

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.credentials import find_credentials
from gee_forest.earthengine.doctor import access
from gee_forest.errors import EarthEngineError, InputError
from tests.earthengine.truth import bands_of
from tests.standin.access import IDENTITY

RED = bands_of("landsat")["SR_B4"]
PIXEL = np.array([3]), np.array([4])
STORED = ".config/earthengine/credentials"
GCLOUD = "gcloud/application_default_credentials.json"
GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
USER = {"type": "authorized_user", "client_id": "id", "client_secret": "s", "refresh_token": "g"}


@pytest.fixture(autouse=True)
def save(tmp_path, monkeypatch):
    """Writes JSON into an empty home folder."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "gcloud"))
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_PROJECT", "GEE_FOREST_KEY"):
        monkeypatch.delenv(name, raising=False)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write


@pytest.fixture(scope="module")
def key(earth_engine_server):
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "type": "service_account",
        "project_id": earth_engine_server.project,
        "client_email": "robot@example.invalid",
        "private_key": private_key.decode(),
        "token_uri": f"{earth_engine_server.url}/token",
    }


def test_a_service_account_signs_in_and_leaves_no_secret(
    earth_engine, new_engine, save, key, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG)
    new_engine(project=None, key_file=save("key.json", key)).sample([RED], *PIXEL)
    assert earth_engine.requests("token")
    sent = {request.authorization for request in earth_engine.requests()}
    assert sent == {f"Bearer {earth_engine.access_token}"}
    written = [path.read_bytes() for path in (tmp_path / "cache").rglob("*.*")]
    for secret in (earth_engine.access_token, key["private_key"][40:80]):
        assert secret not in caplog.text
        assert not any(secret.encode() in content for content in written)


def test_a_revoked_key_and_then_a_renewed_one(earth_engine, new_engine, save, key):
    engine = new_engine(key_file=save("key.json", key))
    earth_engine.fail(400, "invalid_grant", route="token")
    with pytest.raises(InputError, match="expired or was refused"):
        engine.sample([RED], *PIXEL)
    earth_engine.reset()
    assert engine.sample([RED], *PIXEL) > 0


def test_a_failing_token_server_is_not_the_users_fault(
    earth_engine, new_engine, save, key, monkeypatch
):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    earth_engine.fail(503, "temporarily_unavailable", route="token")
    with pytest.raises(EarthEngineError, match="sign-in service"):
        new_engine(key_file=save("key.json", key)).sample([RED], *PIXEL)


def test_stored_credentials_never_go_to_loopback(earth_engine, new_engine, save, key, monkeypatch):
    save(STORED, {"refresh_token": "mine"})
    real = save("key.json", key | {"token_uri": GOOGLE_TOKEN_URL})
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(real))
    ee.Reset()
    new_engine().sample([RED], *PIXEL)
    assert earth_engine.requests("algorithms") and not earth_engine.requests("token")
    assert {request.authorization for request in earth_engine.log} == {None}


def test_a_key_is_used_only_with_its_own_kind_of_server(earth_engine, save, key):
    real = save("real.json", key | {"token_uri": GOOGLE_TOKEN_URL})
    for connection in (
        Connection(key_file=real, url=earth_engine.url),
        Connection(key_file=save("local.json", key)),
    ):
        with pytest.raises(InputError, match="token_uri"):
            find_credentials(connection)


def test_the_order_in_which_credentials_and_projects_are_found(save, key, monkeypatch):
    def found(**settings):
        credentials, project = find_credentials(Connection(**settings))
        return getattr(credentials, "refresh_token", "key"), project

    with pytest.raises(InputError, match=r"not signed in.*earthengine authenticate"):
        found()
    save(GCLOUD, USER)
    with pytest.raises(InputError, match="needs a Google Cloud project"):
        found()
    save(GCLOUD, USER | {"quota_project_id": "of-gcloud"})
    assert found() == ("g", "of-gcloud")
    save(STORED, {"project": "stored"})
    assert found() == ("g", "stored")
    save(STORED, {"project": "stored", "refresh_token": "e"})
    assert found() == ("e", "stored")
    assert found(project="of-study") == ("e", "of-study")
    real = key | {"token_uri": GOOGLE_TOKEN_URL}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(save("a.json", real)))
    assert found() == ("key", key["project_id"])
    assert found(key_file=save("b.json", real | {"project_id": "of-b"})) == ("key", "of-b")


def test_a_client_that_the_user_initialised_since_is_signed_in_again(earth_engine, new_engine):
    new_engine().sample([RED], *PIXEL)
    with patch.object(ee.deprecation, "InitializeDeprecatedAssets"):
        ee.Initialize(AnonymousCredentials(), earth_engine.url, project="the-users-own")
    earth_engine.reset()
    assert new_engine(cache="other").sample([RED], *PIXEL) > 0
    assert {request.project for request in earth_engine.requests()} == {earth_engine.project}


def test_the_studys_project_pays_and_not_that_of_the_sign_in(save):
    save(STORED, {"project": "stored", "refresh_token": "e"})
    credentials, headers = find_credentials(Connection("of-study"))[0], {}
    credentials.apply(headers, token="any")
    assert headers["x-goog-user-project"] == "of-study"


@pytest.mark.parametrize(
    "change",
    [
        lambda key: json.dumps(key)[:-9],
        lambda key: [key],
        lambda key: key | {"type": "external_account"},
        lambda key: key | {"private_key": key["private_key"][:200]},
        lambda key: key | {"private_key": 5},
        lambda key: {name: value for name, value in key.items() if name != "client_email"},
    ],
)
def test_a_bad_key_is_named_but_not_quoted(earth_engine, save, key, change):
    with pytest.raises(InputError, match=r"key\.json") as caught:
        find_credentials(Connection(key_file=save("key.json", change(key)), url=earth_engine.url))
    assert key["private_key"][40:80] not in "".join(traceback.format_exception(caught.value))


def test_a_key_file_that_is_absent_or_pasted_in(tmp_path, key):
    with pytest.raises(InputError, match=r"absent\.json cannot be read"):
        find_credentials(Connection(key_file=tmp_path / "absent.json"))
    with pytest.raises(InputError, match=r"^Give the path of the key file, not its content\.$"):
        find_credentials(Connection(key_file=tmp_path / json.dumps(key)))


@pytest.mark.parametrize(
    "url",
    [
        "https://example.invalid",
        "http://earthengine.googleapis.com",
        "https://earthengine.googleapis.com.example.invalid",
        "https://earthengine.googleapis.com@example.invalid",
        "https://storage.googleapis.com/bucket",
        "https://earthengine-x.storage.googleapis.com",
        "http://127.0.0.1.example.invalid:80",
        "http://127.0.0.1:80@example.invalid",
    ],
)
def test_settings_refuse_a_strangers_address(url):
    with pytest.raises(InputError, match="url must be"):
        Connection(url=url)


def test_other_settings():
    assert not Connection(url="https://earthengine-highvolume.googleapis.com/").is_loopback
    for settings in ({"workers": 0}, {"workers": 41}, {"project": "My Project"}):
        with pytest.raises(InputError, match=next(iter(settings))):
            Connection(**settings)


@pytest.fixture
def federation(earth_engine):
    """As google-github-actions/auth writes it, but for the addresses."""
    return {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{earth_engine.url}/token",
        "credential_source": {
            "url": f"{earth_engine.url}/identity?audience=a",
            "headers": {"Authorization": f"Bearer {earth_engine.access_token}"},
            "format": {"type": "json", "subject_token_field_name": "value"},
        },
    }


@pytest.mark.parametrize("way", ["key text", "key file", "federation"])
def test_a_scheduled_run_signs_in_from_the_environment(
    earth_engine, new_engine, save, key, federation, monkeypatch, way
):
    if way == "key text":
        monkeypatch.setenv("GEE_FOREST_KEY", json.dumps(key))
    else:
        path = save("named.json", key if way == "key file" else federation)
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
        monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", earth_engine.project)
    engine = new_engine(project=None)
    ee.Reset()
    earth_engine.fail(503, "temporarily_unavailable", route="token", times=4)
    assert engine.sample([RED], *PIXEL) > 0
    sent = {request.authorization for request in earth_engine.requests()}
    assert sent == {f"Bearer {earth_engine.access_token}"}
    assert (IDENTITY in earth_engine.requests("token")[-1].text) == (way == "federation")
    said = access.sign_in(engine.connection)
    assert ("robot@example.invalid" in said) == (way != "federation")
    assert "secret" not in said


def test_a_refused_identity_is_not_quoted(earth_engine, save, federation, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(save("a.json", federation)))
    earth_engine.fail(400, f"Not for {IDENTITY}.", route="token")
    with pytest.raises(InputError, match="refused") as caught:
        access.sign_in(Connection(earth_engine.project, url=earth_engine.url))
    assert IDENTITY not in "".join(traceback.format_exception(caught.value))


def replies_without_a_network(url, **_):
    reply = {"value": IDENTITY, "access_token": "of the pool", "expires_in": 60}
    if url.endswith(":generateAccessToken"):
        reply = {"accessToken": "of the account", "expireTime": "2999-01-01T00:00:00Z"}
    return SimpleNamespace(status=200, data=json.dumps(reply).encode(), headers={})


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"credential_source": {"file": "token.txt"}}, None),
        ({"token_url": "https://sts.googleapis.com.example.invalid/token"}, "elsewhere"),
        ({"service_account_impersonation_url": "https://example.invalid/a"}, "elsewhere"),
        ({"credential_source": {"executable": {"command": "true"}}}, "neither"),
        ({"credential_source": {"url": "http://example.invalid/identity"}}, "neither"),
        ({"credential_source": {"file": "token.txt", "format": 3}}, "damaged"),
    ],
)
def test_which_federations_are_accepted_for_google(save, federation, monkeypatch, change, fault):
    account = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/a@b.invalid"
    federation["token_url"] = "https://sts.googleapis.com/v1/token"
    federation["service_account_impersonation_url"] = f"{account}:generateAccessToken"
    federation["credential_source"]["url"] = "https://example.invalid/identity"
    path = save("a.json", federation | change)
    monkeypatch.chdir(save("token.txt", IDENTITY).parent)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    if fault:
        with pytest.raises(InputError, match=fault):
            find_credentials(Connection("p"))
    else:
        credentials, _ = find_credentials(Connection("p"))
        credentials.refresh(replies_without_a_network)
        assert credentials.token == "of the account"
        with pytest.raises(InputError, match="not the key of a service account"):
            find_credentials(Connection("p", key_file=path))
