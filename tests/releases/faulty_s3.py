"""A small S3 server on loopback, which gives the answers of a store in trouble when told to."""

import hashlib
import os
import re
import socket
import struct
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlparse
from xml.sax.saxutils import escape

ERRORS = {
    "InternalError": 500,
    "BadGateway": 502,
    "ServiceUnavailable": 503,
    "SlowDown": 503,
    "ExpiredToken": 400,
    "InvalidAccessKeyId": 403,
    "RequestTimeout": 400,
}
FAULTS = (*ERRORS, "reset", "cut off", "silence")


@dataclass
class Bucket:
    """`fault` answers the requests that match `where`: after `spared` of them, `times` more."""

    objects: dict = field(default_factory=dict)
    fault: str = ""
    where: str = ""
    spared: int = 0
    times: float = 0
    faults_given: int = 0
    requests: int = 0

    def fail(self, fault, where="", spared=0, times=float("inf")):
        self.fault, self.where, self.spared, self.times = fault, where, spared, times
        self.faults_given = 0

    def mend(self):
        self.times = 0

    def upload(self, folder, prefix):
        files = (path for path in folder.rglob("*") if path.is_file())
        self.objects |= {f"{prefix}/{x.relative_to(folder)}": x.read_bytes() for x in files}

    def fault_for(self, request):
        self.requests += 1
        if not self.times or not re.search(self.where, request):
            return None
        if self.spared:
            self.spared -= 1
            return None
        self.times -= 1
        self.faults_given += 1
        return self.fault


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        bucket, address = self.server.bucket, urlparse(self.path)
        key, query = unquote(address.path)[1:].partition("/")[2], dict(parse_qsl(address.query))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.fault = bucket.fault_for(f"{self.command} {unquote(self.path)}")
        if self.fault in ERRORS:
            self.refuse(ERRORS[self.fault], self.fault)
        elif self.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
        elif self.fault == "silence":
            self.rfile.read(1)
        elif self.command == "PUT" and key in bucket.objects and self.headers.get("If-None-Match"):
            self.refuse(412, "PreconditionFailed")
        elif self.command == "PUT":
            bucket.objects[key] = body
            self.answer(200, ETag=tag_of(body))
        elif self.command in ("DELETE", "POST"):
            for name in re.findall("<Key>(.*?)</Key>", body.decode()) or [key]:
                bucket.objects.pop(name, None)
            self.answer(200, b"<DeleteResult/>")
        elif not key:
            self.answer(200, listing(bucket.objects, query).encode())
        elif key in bucket.objects:
            self.send_object(bucket.objects[key])
        else:
            self.refuse(404, "NoSuchKey")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve  # noqa: N815

    def send_object(self, data):
        headers = {"ETag": tag_of(data), "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            self.answer(200, data, **headers)
            return
        start, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        headers["Content-Range"] = f"bytes {start}-{last}/{len(data)}"
        self.answer(206, data[start : last + 1], **headers)

    def refuse(self, status, code):
        self.answer(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode())

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Connection": "close", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if self.fault == "cut off" else body)

    def log_message(self, *arguments):
        pass


def tag_of(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def listing(objects, query):
    prefix, after, entries = query.get("prefix", ""), query.get("start-after", ""), {}
    for key, data in sorted(objects.items()):
        if key.startswith(prefix) and key > after:
            name, slash, _ = key.removeprefix(prefix).partition(query.get("delimiter") or "\0")
            entries[name] = (
                f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
                if slash
                else f"<Contents><Key>{escape(key)}</Key><Size>{len(data)}</Size><ETag>"
                f"{tag_of(data)}</ETag><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            )
    # Only a listing without folders comes in pages, and it goes on after a key.
    size = len(entries) if "delimiter" in query else int(query.get("max-keys", len(entries)))
    page, is_truncated = list(entries.values())[:size], str(len(entries) > size).lower()
    found = f"<KeyCount>{len(page)}</KeyCount>{''.join(page)}"
    return f"<ListBucketResult><IsTruncated>{is_truncated}</IsTruncated>{found}</ListBucketResult>"


@contextmanager
def serving():
    """The bucket `robots`, and the settings that lead to it."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bucket, server.handle_error = Bucket(), lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield (
                server.bucket,
                {
                    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
                    "AWS_ACCESS_KEY_ID": "test",
                    "AWS_SECRET_ACCESS_KEY": "test",
                    "AWS_REGION": "us-east-1",
                    "AWS_EC2_METADATA_DISABLED": "true",
                },
            )
        finally:
            server.shutdown()
