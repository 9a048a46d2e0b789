"""A loopback proxy that itself answers every HTTPS request as Claude's login server, and passes none on."""

import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import trustme

CODE = "the-one-time-code-of-the-stand-in"


class LoginProxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(certificate := str(folder / "authority.pem"))
        self.environment = {"HTTPS_PROXY": f"http://127.0.0.1:{self.server_port}", "NODE_EXTRA_CA_CERTS": certificate}
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.answer(200, None)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def do_GET(self):
        account = {"uuid": "a", "email": "kim@example.invalid"}
        self.answer(200, {"account": account, "organization": {"uuid": "o", "organization_type": "claude_max"}})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if not self.path.endswith("/oauth/token") or CODE.encode() not in body or b"code_verifier" not in body:
            return self.answer(400, {"error": "invalid_grant"})
        tokens = {"access_token": "dummy-access", "refresh_token": "dummy-refresh", "expires_in": 3600}
        return self.answer(200, tokens | {"scope": "user:inference user:profile"})

    def answer(self, status, body):
        self.send_response(status)
        if body:
            self.send_header("content-type", "application/json")
            self.send_header("content-length", len(json.dumps(body)))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")
