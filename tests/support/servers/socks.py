"""A real SOCKS5 server on loopback. It alone knows the name of the services, so no request gets around it."""

import socket
import subprocess
from contextlib import contextmanager

import psutil

from tests.support.programs import program
from tests.support.terminal import eventually

HOST = "service.test"


@contextmanager
def socks_server(folder):
    """Yield the server's login and address, as they follow a proxy's scheme."""
    (hosts := folder / "hosts").write_text(f"127.0.0.1 {HOST}\n")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program("bwrap"), "--die-with-parent", "--dev-bind", "/", "/", "--ro-bind", hosts, "/etc/hosts"]
    command += [program("microsocks"), "-i", "127.0.0.1", "-p", str(port), "-u", "kim", "-P", "s0cks-pass"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(
                lambda: any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections("tcp"))
            )
            yield f"kim:s0cks-pass@127.0.0.1:{port}"
        finally:
            server.kill()
