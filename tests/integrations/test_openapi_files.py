"""A web API's answer that is not text comes as its very bytes."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.integrations.test_openapi import execute, pytestmark  # noqa: F401


@pytest.mark.parametrize(
    ("kind", "body", "result"),
    [
        ("text/plain", b"\x89PNG\r\n\x1a\n\xff", b"\x89PNG\r\n\x1a\n\xff"),
        ("application/pdf", b"%PDF-1.4 hunter2", b"%PDF-1.4 [redacted]"),
        ("application/zip", b"PK\x03\x04\xff", b"PK\x03\x04\xff"),
        ("application/octet-stream", b"a,b", "a,b"),
        ("text/plain; charset=latin-1", b"caf\xe9", "caf\xe9"),
    ],
)
def test_an_answer_is_text_or_bytes_by_its_content(kind, body, result):
    class File(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), File) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert execute(server, "print(repr(get('1')))", credentials={"bearer": "hunter2"}).output == f"{result!r}\n"
