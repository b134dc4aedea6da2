"""A reverse proxy on loopback that serves one service under a path prefix."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PREFIX = "/tools/unbraid"


@contextlib.contextmanager
def behind_prefix(url):
    """Gives the service's address through the proxy."""
    client = httpx.HTTPTransport()

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            target = url + self.path.removeprefix(PREFIX)
            answer = client.handle_request(
                httpx.Request(self.command, target, headers=self.headers.items(), content=body)
            )
            content = answer.read()
            with contextlib.suppress(ConnectionError):  # the page has gone
                self.send_response_only(answer.status_code)
                for name, value in answer.headers.multi_items():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)
            return None

        do_GET = do_POST = do_PUT = do_DELETE = forward

    with client, ThreadingHTTPServer(("127.0.0.1", 0), Forward, bind_and_activate=False) as server:
        server.request_queue_size = 64  # a browser asks for all its scripts at once
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.shutdown()
