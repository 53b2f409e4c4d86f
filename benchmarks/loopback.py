"""A JSON server on loopback, for stand-ins of services that need a GPU or a key."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypeVar

Routes = TypeVar("Routes", bound=Any)


class Refusal(Exception):
    def __init__(self, error: Any, status: int = 400) -> None:
        self.error, self.status = error, status


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving_routes(routes: Routes, port: int = 0) -> Iterator[Routes]:
    """`routes.answer(path, body)` gets one request at a time. It is given a `url`, and the last `authorization`."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            try:
                with lock:
                    routes.authorization = self.headers["Authorization"]
                    status, reply = 200, routes.answer(self.path, body)
            except Refusal as refusal:
                status, reply = refusal.status, {"error": refusal.error}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST

        def log_message(self, *args: Any) -> None:
            pass

    with _Server(("127.0.0.1", port), Handler) as server:
        routes.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield routes
        finally:
            server.shutdown()
