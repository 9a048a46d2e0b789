"""A loopback proxy that itself answers every HTTPS request as Claude's login server, and passes none on."""

import ssl

import trustme

from tests.support.loopback import Loopback, Quiet

CODE = "the-one-time-code-of-the-stand-in"


class LoginProxy(Loopback):
    def __init__(self, folder):
        super().__init__(Handler)
        self.authority = trustme.CA()
        self.authority.cert_pem.write_to_path(certificate := str(folder / "authority.pem"))
        self.environment = {"HTTPS_PROXY": self.url, "NODE_EXTRA_CA_CERTS": certificate}


class Handler(Quiet):
    def do_CONNECT(self):
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(self.path.partition(":")[0]).configure_cert(context)
        with context.wrap_socket(self.connection, server_side=True) as secured:
            Handler(secured, self.client_address, self.server)

    def do_GET(self):
        account = {"uuid": "a", "email": "kim@example.invalid"}
        self.reply(200, {"account": account, "organization": {"uuid": "o", "organization_type": "claude_max"}})

    def do_POST(self):
        body = self.body()
        if not self.path.endswith("/oauth/token") or CODE.encode() not in body or b"code_verifier" not in body:
            return self.reply(400, {"error": "invalid_grant"})
        tokens = {"access_token": "dummy-access", "refresh_token": "dummy-refresh", "expires_in": 3600}
        return self.reply(200, tokens | {"scope": "user:inference user:profile"})
