"""The loopback server: it logs requests, injects faults, and hands the rest to the routes."""

import json
import random
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import numpy as np

from tests.standin.batch import Batch
from tests.standin.routes import ROUTES
from tests.standin.storage import File
from tests.standin.tables import scene_image
from tests.standin.values import Refusal
from tests.standin.world import World

MAX_PAYLOAD_BYTES = 10_485_760
MAX_CONCURRENT = 40
COMPUTE_ROUTES = ("computeValue", "computeFeatures", "computePixels")
# In place of a status: close the connection without a reply.
DROP = 0


@dataclass
class Request:
    route: str | None
    project: str | None
    authorization: str | None
    text: str
    path: str
    query: dict = field(default_factory=dict)
    # What the route's pattern found in the path.
    parts: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    status: int | None = None

    @property
    def body(self):
        return json.loads(self.text, parse_constant=_refuse_constant)


@dataclass
class _Fault:
    status: int
    message: str
    routes: tuple
    times: float
    after: int
    late: bool = False
    # Decides whether a request is hit.
    chance: Callable = lambda: True


class StandIn:
    """Use as a context manager. `reset` lists the settings that a test may change."""

    project = "test-project"
    bucket = "test-bucket"
    access_token = "secret-access-token"

    def __init__(self):
        # Graphs are evaluated by recursion.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
        self.world = World()
        self.catalogue = {
            name: [scene_image(scene) for scene in scenes]
            for name, scenes in self.world.collections.items()
        }
        self._lock = threading.Lock()
        self._active = 0
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.stand_in = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.reset()

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()

    def reset(self):
        self.log = []
        self.latency_s = 0
        self.page_size = 1000
        # -1 mirrors kernels along the rows or the columns, which the service might do.
        self.kernel_axes = 1, 1
        # A request for more values than this (pixels times bands) runs out of memory.
        self.memory_limit = np.inf
        self.max_concurrent = MAX_CONCURRENT
        self.most_concurrent = 0
        self.batch = Batch()
        self.buckets, self.read_only_buckets = {self.bucket: {}}, set()
        self.damages_downloads = False
        self.update_time = "2024-01-01T00:00:00Z"  # Of every asset.
        # Sent with every reply.
        self.headers = {}
        # Called when a request's work is done, before the reply is sent.
        self.on_request = lambda request: None
        self._faults = []

    def requests(self, *routes):
        """The logged requests to some routes; by default, to those that compute."""
        return [request for request in self.log if request.route in (routes or COMPUTE_ROUTES)]

    def fail(self, status, message="", *, route=None, times=np.inf, after=0, late=False):
        """Fail `times` requests to some routes, or any that computes, once `after` have passed.

        A `late` fault comes when the work is done, so that only the reply is lost.
        """
        routes = (route,) if isinstance(route, str) else route or COMPUTE_ROUTES
        self._faults.append(_Fault(status, message, routes, times, after, late))

    def fail_randomly(self, share, faults, *, seed=0, routes=COMPUTE_ROUTES, late=False):
        """Fail a share of the requests, with any of some pairs of status and message."""
        draws = random.Random(seed)
        for n, (status, message) in enumerate(faults):
            # Of the requests that the earlier faults have spared.
            odds = share / (len(faults) - n * share)
            fault = _Fault(status, message, routes, np.inf, 0, late)
            fault.chance = lambda odds=odds: draws.random() < odds
            self._faults.append(fault)

    def clear_faults(self):
        self._faults = []

    def spend_memory(self, values):
        if values > self.memory_limit:
            raise Refusal("User memory limit exceeded.")

    def answer(self, request):
        """The reply to a request: bytes, or something that JSON can hold."""
        with self._lock:
            self.log.append(request)
            self._active += 1
            active = self._active
            self.most_concurrent = max(self.most_concurrent, active)
        try:
            time.sleep(self.latency_s)
            self._inject_fault(request, late=False)
            self._admit(request, active)
            body = request.body if request.route in COMPUTE_ROUTES else request
            with np.errstate(all="ignore"):
                reply = ROUTES[request.route][2](self, body)
            self.on_request(request)
            self._inject_fault(request, late=True)
            return reply
        finally:
            with self._lock:
                self._active -= 1

    def _inject_fault(self, request, late):
        with self._lock:
            for fault in self._faults:
                if request.route in fault.routes and fault.times > 0 and fault.late == late:
                    fault.after -= 1
                    if fault.after < 0 and fault.chance():
                        fault.times -= 1
                        raise Refusal(fault.message, fault.status)

    def _admit(self, request, active):
        if request.route is None:
            raise Refusal("The stand-in has no such route.", 404)
        if request.authorization not in (None, f"Bearer {self.access_token}"):
            raise Refusal("Request had invalid authentication credentials.", 401)
        if request.project not in (None, self.project):
            raise Refusal(f"Project {request.project} is not registered to use Earth Engine.", 403)
        if len(request.text) > MAX_PAYLOAD_BYTES:
            raise Refusal(f"Request payload size exceeds the limit: {MAX_PAYLOAD_BYTES} bytes.")
        if active > self.max_concurrent:
            raise Refusal("Too Many Requests: Exceeded Earth Engine concurrency limit.", 429)


def _refuse_constant(name):
    raise Refusal(f"Invalid JSON payload received. Unexpected token {name}.")


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client that is killed or gives up is part of several tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        request, headers = self._parse(), self.server.stand_in.headers
        request.headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            reply = self.server.stand_in.answer(request)
            if isinstance(reply, File):
                reply, headers = reply.content, headers | reply.headers
            content = reply if isinstance(reply, bytes) else json.dumps(reply, allow_nan=False)
            request.status = 200
        except Refusal as refusal:
            request.status, content = refusal.status, _error(request, refusal.status, refusal)
        except Exception:  # noqa: BLE001 (a bug here must reach the test, and not be retried)
            request.status, content = 400, _error(request, 400, traceback.format_exc())
        if request.status == DROP:
            self.close_connection = True
        else:
            content = content.encode() if isinstance(content, str) else content
            self._send(request.status, content, headers)

    do_POST = do_DELETE = do_GET

    def _parse(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path, authorization = unquote(urlsplit(self.path).path), self.headers["Authorization"]
        for route, (method, pattern, _) in ROUTES.items():
            if method == self.command and (match := re.fullmatch(pattern, path)):
                parts, query = match.groupdict(), dict(parse_qsl(urlsplit(self.path).query))
                return Request(route, parts.get("project"), authorization, text, path, query, parts)
        return Request(None, None, authorization, text, path)

    def _send(self, status, content, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        is_array = content.startswith(b"\x93NUMPY")
        self.send_header("Content-Type", f"application/{'octet-stream' if is_array else 'json'}")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def _error(request, status, message):
    if request.route == "token":
        return json.dumps({"error": str(message), "error_description": "Refused."})
    return json.dumps({"error": {"code": status, "message": str(message), "status": "FAILED"}})
