"""An HTTP listener that answers GET from a table of routes, within fixed limits."""

import os
import socket
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from softsensor.errors import ConfigError, NoAnswer, Refused, StoreError
from softsensor.logs import Throttle
from softsensor.service.web.addresses import host_name, split_address
from softsensor.wire.endpoints import is_loopback

MOST_CONNECTIONS = 64
# Each request holds the interpreter's lock for a moment, so their rate is what protects the frames.
MOST_REQUESTS = 200  # a second; the rest wait their turn
IDLE_SECONDS, LONGEST_SECONDS = 5.0, 60.0  # for one connection
TEXT = "text/plain; charset=utf-8"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Reply(NamedTuple):
    body: bytes
    type: str = "application/json"
    status: int = 200


Query = Mapping[str, str]
Routes = Mapping[str, Callable[[Query], Reply]]


def _words(status: int, text: object) -> Reply:
    return Reply(f"{text}\n".encode(), TEXT, status)


class Listener(ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128
    allow_reuse_address = os.name != "nt"  # there it would let two processes share the port

    def __init__(
        self, address: str, setting: str, routes: Routes, hosts: Collection[str] | None
    ) -> None:
        """`hosts` are the names it answers to besides loopback; with None it answers to any."""
        self._routes, self._hosts, self._throttle = routes, hosts, Throttle()
        self._opened: dict[Any, float] = {}
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ConfigError(
                f"cannot listen on {address} ({error.strerror}); choose another with {setting}"
            ) from None
        self.address = f"{address.rpartition(':')[0]}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.2], name="http", daemon=True).start()

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._opened[request] = time.monotonic()
        return len(self._opened) <= MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._opened.pop(request, None)
        request.close()

    def service_actions(self) -> None:
        """After each new connection, and now and then."""
        for request, opened in self._opened.copy().items():
            if time.monotonic() - opened > LONGEST_SECONDS:
                with suppress(OSError):
                    request.shutdown(socket.SHUT_RDWR)
        time.sleep(1 / MOST_REQUESTS)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A viewer who hangs up is no news."""

    def answer(self, host: str, target: str) -> Reply:
        name = host_name(host)
        if not (self._hosts is None or name in self._hosts or is_loopback(f"{name}:0")):
            return _words(403, f"the host {name!r} is not known; add it to `http_hosts`")
        path, _, query = target.partition("?")
        if path not in self._routes:
            return _words(404, "there is no such page")
        try:
            return self._routes[path](dict(parse_qsl(query)))
        except Refused as error:
            return _words(404, error)
        except (NoAnswer, StoreError) as error:
            return _words(503, error)
        except Exception:
            self._throttle.warn("page_failed", path=path, exc_info=True)
            return _words(500, "internal error; the log has the details")


class _Handler(BaseHTTPRequestHandler):
    server: Listener
    timeout, server_version, sys_version = IDLE_SECONDS, "softsensor", ""

    def do_GET(self) -> None:
        reply = self.server.answer(self.headers.get("Host", ""), self.path)
        self.send_response(reply.status)
        described = {"Content-Type": reply.type, "Content-Length": str(len(reply.body))}
        for name, value in (HEADERS | described).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Each viewer asks every two seconds, which would drown the log."""
