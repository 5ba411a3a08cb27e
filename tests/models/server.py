"""A scripted chat completions server on loopback, to drive the real SDK.

with FakeServer(error(429), completion("hello")) as server:
    OpenAIModel("m", base_url=server.url).complete(...)
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()
"""A reply that never comes."""
DISCONNECT = object()


@dataclass
class Response:
    body: dict | str
    status: int = 200


def completion(content, *, finish_reason="stop", refusal=None, tokens=(10, 5)):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return Response(
        {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
        }
    )


def error(status, message="scripted failure"):
    return Response({"error": {"message": message}}, status)


class FakeServer(ThreadingHTTPServer):
    """Gives each reply in turn, and repeats the last.

    A reply is a `Response`, the text of a completion, or a function from the request's body to either.
    `requests` and `headers` record what arrived at `path`.
    """

    def __init__(self, *replies, path="/v1/chat/completions"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.path = path
        self.requests = []
        self.headers = []
        self.closing = threading.Event()
        self._replies = replies
        self._lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request, headers):
        with self._lock:
            reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
            self.requests.append(request)
            self.headers.append(headers)
        reply = reply(request) if callable(reply) else reply
        return completion(reply) if isinstance(reply, str) else reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(request, self.headers) if self.path == self.server.path else error(404)
        if reply is HANG:
            self.server.closing.wait()
        elif reply is not DISCONNECT:
            is_json = isinstance(reply.body, dict)
            body = (json.dumps(reply.body) if is_json else reply.body).encode()
            self.send_response(reply.status)
            self.send_header("Content-Type", "application/json" if is_json else "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
