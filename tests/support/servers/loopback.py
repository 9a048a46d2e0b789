"""What every stand-in for a remote service has: a port on loopback, and a thread that serves it."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class LoopbackServer(ThreadingHTTPServer):
    """An HTTP server on a free port of loopback, served by a thread."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # as from a client that is killed
            super().handle_error(request, client_address)


class QuietHandler(BaseHTTPRequestHandler):
    """A request handler that logs nothing."""

    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def body(self):
        length = int(self.headers["content-length"] or 0)
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError
        return body

    def reply(self, status, body, headers=()):
        is_json = not isinstance(body, bytes)
        body = json.dumps(body).encode() if is_json else body
        self.send_response(status)
        for name, value in {**({"content-type": "application/json"} if is_json else {}), **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)
