"""Serves Rerun's own web viewer and its data on loopback, and keeps the page from calling out.

Rerun's page asks Google for a font, and has analytics. So it is passed on with a content security
policy, under which a browser fetches nothing but the viewer and the data.
"""

import socket
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler
from shutil import copyfileobj
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import urlencode

import rerun as rr

from regrasp.core.errors import RegraspError

LOOPBACK = "127.0.0.1"
PORTS = 3
"""The page's, the data's, and that of the page as Rerun has it."""
USUAL_PORTS = range(9090, 9190, PORTS)
HISTORY = "64MiB"
"""What Rerun keeps for a viewer that opens later."""
OPTIONS = {"analytics": "off", "hide_welcome_screen": "", "persist": 0, "theme": "dark"}
PASSED_HEADERS = ("Content-Type", "Content-Length", "Content-Encoding", "rerun-final-length")


def serve(stream: Any, port: int | None) -> str:
    """The page's address. It is served until the process ends."""
    port = port or next(filter(_are_free, USUAL_PORTS), USUAL_PORTS[0])
    try:
        relay = stream.serve_relay(
            bind_ip=LOOPBACK, grpc_port=port + 1, server_memory_limit=HISTORY, newest_first=True
        )
        rr.serve_web_viewer(bind_ip=LOOPBACK, web_port=port + 2, open_browser=False)
        server = _Server((LOOPBACK, port), partial(_Page, relay, port))
    except (RuntimeError, OSError, OverflowError) as error:
        raise RegraspError(
            f"the ports {port} to {port + PORTS - 1} cannot be opened ({error}). Give another "
            "--view-port."
        ) from error
    threading.Thread(target=server.serve_forever, name="page", daemon=True).start()
    return f"http://{LOOPBACK}:{port}"


class _Server(ThreadingTCPServer):
    """`HTTPServer` would look up its own name, perhaps at a name server."""

    allow_reuse_address = daemon_threads = True


class _Page(BaseHTTPRequestHandler):
    def __init__(self, relay: str, port: int, *request: Any) -> None:
        self._relay, self._port = relay, port
        with suppress(ConnectionError):
            super().__init__(*request)

    def do_GET(self) -> None:
        if self.path == "/":
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", f"/?{urlencode({'url': self._relay, **OPTIONS})}")
            self.end_headers()
            return
        with closing(HTTPConnection(LOOPBACK, self._port + 2)) as connection:
            connection.request("GET", self.path)
            answer = connection.getresponse()
            self.send_response(answer.status)
            for name in filter(answer.getheader, PASSED_HEADERS):
                self.send_header(name, answer.getheader(name, ""))
            allowed = f"'self' http://{LOOPBACK}:{self._port + 1} data: blob:"
            policy = f"default-src {allowed} 'unsafe-inline' 'unsafe-eval'"
            self.send_header("Content-Security-Policy", policy)
            self.end_headers()
            copyfileobj(answer, self.wfile)

    def log_message(self, *_: Any) -> None:
        """The terminal is the node's."""


def _are_free(first: int) -> bool:
    with suppress(OSError), ExitStack() as held:
        for port in range(first, first + PORTS):
            held.enter_context(socket.create_server((LOOPBACK, port)))
        return True
    return False
