"""A server on loopback that keeps what is posted to `REGRASP_WEBHOOK_URL`."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

HOST = "127.0.0.1"


@contextmanager
def listening():
    heard = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer((HOST, 0), Listener) as server, pytest.MonkeyPatch.context() as monkeypatch:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("REGRASP_WEBHOOK_URL", f"http://{HOST}:{server.server_port}")
        try:
            yield heard
        finally:
            server.shutdown()


@pytest.fixture
def webhook():
    with listening() as heard:
        yield heard
