"""Turns the client's exceptions into errors that name a remedy."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import ee
from google.auth.exceptions import GoogleAuthError, TransportError
from googleapiclient import errors as http

from gee_forest.earthengine.credentials import HOW_TO_SIGN_IN
from gee_forest.errors import EarthEngineError, GeeForestError, InputError

Reply = TypeVar("Reply")

# How often a request that cannot be made smaller is sent before it counts as too large.
MAX_TRIES_WHOLE = 6

RESUME = "Run the command again later: it resumes from what has arrived."
SIGN_IN_FAILED = f"Google's sign-in service failed. {RESUME}"
SIGN_IN_REFUSED = (
    f"Your Earth Engine sign-in has expired or was refused. {HOW_TO_SIGN_IN} A federated "
    "identity needs roles/iam.workloadIdentityUser on its service account."
)

TOO_LARGE = re.compile(
    "memory limit exceeded|memory capacity exceeded|out of memory|computation timed out"
    "|deadline exceeded|total request size|payload size exceeds"
    "|(computation|value|object|output) (is )?too large",
    re.IGNORECASE,
)
# The service's words, and what the user can do about them. The first match counts.
REMEDIES = {
    "asset ['\"].*(not found|does not exist)": (
        "Earth Engine has no such asset, or this account may not read it. Check its id, and that "
        "it is shared with you."
    ),
    "not registered to use Earth Engine|not signed up for Earth Engine": (
        "The project is not registered for Earth Engine. Register it at "
        "https://console.cloud.google.com/earth-engine, or name another under [earthengine]."
    ),
    "API has not been used in project|API .*is disabled": (
        "The Earth Engine API is not enabled in the project. Enable it at "
        "https://console.cloud.google.com/apis/library/earthengine.googleapis.com."
    ),
    "no project found|project .*(not found|has been deleted)": (
        "Earth Engine does not know the project. Set project under [earthengine] to the ID of "
        "your Google Cloud project."
    ),
    "insufficient authentication scopes|invalid authentication credentials": SIGN_IN_REFUSED,
    "does not have required permission|permission .*denied": (
        "This account may not use the project. Check project under [earthengine], and have its "
        "owner grant the roles roles/serviceusage.serviceUsageConsumer and "
        "roles/earthengine.writer."
    ),
    "CRS .*could not be parsed": (
        "Earth Engine does not know the CRS of the study's grid. Use a WGS 84 UTM zone."
    ),
}


class TooLargeError(EarthEngineError):
    """A smaller request may succeed."""


class NoAnswerError(EarthEngineError):
    """The service failed or the connection broke, so the request may or may not have worked."""


def insist(call: Callable[[], Reply]) -> Reply:
    """Repeat a request that cannot be split, as a busy server also runs out of memory."""
    for _ in range(MAX_TRIES_WHOLE - 1):
        with suppress(TooLargeError):
            return call()
    return call()


def or_nothing(look_up: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The record of an asset or an operation, which is empty if the service has none."""
    try:
        return look_up()
    except ee.EEException as error:
        if getattr(error.__context__, "status_code", None) != 404:
            raise
    return {}


def asset_record(asset: str) -> dict[str, Any]:
    """Its `type` and `updateTime`, or nothing if the service does not know the asset."""
    return or_nothing(lambda: ee.data.getAsset(asset))


@contextmanager
def explained_failures() -> Iterator[None]:
    """The transport has already retried whatever fault might pass."""
    try:
        yield
    except ee.EEException as error:
        raise explain(str(error), getattr(error.__context__, "status_code", None)) from error
    except http.HttpError as error:
        raise explain(error.reason, error.status_code) from error
    except (TransportError, http.Error) as error:
        raise unreachable(type(error).__name__) from None
    except GoogleAuthError as error:
        # Neither quoted nor chained: it holds the token server's whole reply.
        if error.retryable:
            raise EarthEngineError(SIGN_IN_FAILED) from None
        raise InputError(SIGN_IN_REFUSED) from None


def unreachable(fault: str) -> GeeForestError:
    return NoAnswerError(
        f"Earth Engine could not be reached ({fault}). Check the network, and set HTTPS_PROXY if "
        f"you need a proxy. {RESUME}"
    )


def explain(message: str, status: int | None) -> GeeForestError:
    said = f"Earth Engine said: {message}"
    if TOO_LARGE.search(message):
        return TooLargeError(
            f"Even the smallest request is too much for Earth Engine. Shorten the period, or try "
            f"again later. {said}"
        )
    for words, remedy in REMEDIES.items():
        if re.search(words, message, re.IGNORECASE):
            return InputError(f"{remedy} {said}")
    if status == 401:
        return InputError(SIGN_IN_REFUSED)
    if status == 429:
        return EarthEngineError(
            f"The project is over a quota. Stop other work in it, or wait. {RESUME} {said}"
        )
    if status is not None and status >= 500:
        return NoAnswerError(f"Earth Engine failed. {RESUME} {said}")
    return EarthEngineError(f"Earth Engine refused a request. {said}")
