"""A proxy on loopback that stands for a newer server, behind a network that loses replies."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

UNKNOWN_CHANGE = {"hibernate": {"workload": "web", "replica": 0, "node": "a"}}


class Proxy(ThreadingHTTPServer):
    """Adds a change of an unknown kind to every event, and drops the reply to every report.

    It also cuts lists of allocations into pages of one.
    """

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream = httpx.Client(base_url=upstream, timeout=None)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.altered_events = 0
        self.lost_replies = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        url = httpx.URL(self.path)
        if url.path == "/v1/allocations":
            url = url.copy_set_param("limit", 1)
        upstream = self.server.upstream.stream("GET", url, headers=self.authorization())
        # Either side may hang up, since the test ends both.
        with contextlib.suppress(httpx.TransportError, ConnectionError), upstream as response:
            self.send_response(response.status_code)
            self.end_headers()
            for line in response.iter_lines():
                if line.startswith("data: "):
                    commit = json.loads(line.removeprefix("data: "))
                    commit["changes"].insert(0, UNKNOWN_CHANGE)
                    line = f"data: {json.dumps(commit)}"
                    self.server.altered_events += 1
                self.wfile.write(f"{line}\n".encode())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.upstream.post(self.path, content=body, headers=self.authorization())
        self.server.lost_replies += 1

    def authorization(self) -> dict[str, str]:
        return {"Authorization": self.headers["Authorization"]}

    def log_message(self, format: str, *arguments: object) -> None:
        """Keeps requests out of the test's output."""
