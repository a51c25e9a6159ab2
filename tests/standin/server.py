"""The loopback server: it logs requests, injects faults, and hands the rest to the routes."""

import json
import re
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np

from tests.standin.routes import ROUTES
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


class StandIn:
    """Use as a context manager. `reset` lists the settings that a test may change."""

    project = "test-project"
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
        self._faults = []

    def requests(self, *routes):
        """The logged requests to some routes; by default, to those that compute."""
        return [request for request in self.log if request.route in (routes or COMPUTE_ROUTES)]

    def fail(self, status, message="", *, route=None, times=np.inf, after=0):
        """Fail `times` requests to a route, or to any that computes, once `after` have passed."""
        routes = (route,) if route else COMPUTE_ROUTES
        self._faults.append(_Fault(status, message, routes, times, after))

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
            self._inject_fault(request)
            self._admit(request, active)
            body = request.body if request.route in COMPUTE_ROUTES else request.path
            with np.errstate(all="ignore"):
                return ROUTES[request.route][2](self, body)
        finally:
            with self._lock:
                self._active -= 1

    def _inject_fault(self, request):
        with self._lock:
            for fault in self._faults:
                if request.route in fault.routes and fault.times > 0:
                    fault.after -= 1
                    if fault.after < 0:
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
        request = self._parse()
        try:
            reply = self.server.stand_in.answer(request)
            content = reply if isinstance(reply, bytes) else json.dumps(reply, allow_nan=False)
            request.status = 200
        except Refusal as refusal:
            request.status, content = refusal.status, _error(request, refusal.status, refusal)
        except Exception:  # noqa: BLE001 (a bug here must reach the test, and not be retried)
            request.status, content = 400, _error(request, 400, traceback.format_exc())
        if request.status == DROP:
            self.close_connection = True
        else:
            self._send(request.status, content.encode() if isinstance(content, str) else content)

    do_POST = do_GET

    def _parse(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path, authorization = unquote(urlsplit(self.path).path), self.headers["Authorization"]
        for route, (method, pattern, _) in ROUTES.items():
            if method == self.command and (match := re.fullmatch(pattern, path)):
                return Request(route, match.groupdict().get("project"), authorization, text, path)
        return Request(None, None, authorization, text, path)

    def _send(self, status, content):
        self.send_response(status)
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
