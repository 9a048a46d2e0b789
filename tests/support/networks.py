"""A host and an outside machine, each a network namespace of a test's own, joined by a veth pair."""

import functools
import os
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer, ThreadingUDPServer
from threading import Thread

import pytest

from tests.support.programs import program
from tests.support.servers.loopback import QuietHandler

HOST, OUTSIDE = "198.51.100.2", "198.51.100.1"
HOST6, OUTSIDE6 = "2001:db8::2", "2001:db8::1"
STUB = "127.0.0.53"
NAMES = {"outside.test": OUTSIDE, "host.test": HOST, "loopback.test": "127.0.0.1"}
_MARK = "FLEETLOG_TEST_NAMESPACE"
_ROOT = Path(__file__).parents[2]


def in_own_namespaces(test):
    """Run a test again in a process that has only a loopback, and may change its network and its mounts."""

    @functools.wraps(test)
    def wrapper(*arguments, **fixtures):
        if _MARK in os.environ:
            ip("link set lo up")
            return test(*arguments, **fixtures)
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0].partition("@")[0]
        apart = [program("unshare"), "--map-root-user", "--net", "--mount", sys.executable, "-m", "pytest", "-n0", "-q"]
        argv = [*apart, "-p", "no:cacheprovider", f"--basetemp={fixtures['tmp_path']}/inner", name]
        done = subprocess.run(argv, cwd=_ROOT, env=os.environ | {_MARK: "1"}, capture_output=True, text=True)
        if "1 skipped" in done.stdout:
            pytest.skip(done.stdout)
        assert "1 passed" in done.stdout, done.stdout + done.stderr
        return None

    return wrapper


def ip(*commands, pid=None):
    there = [program("nsenter"), f"--net=/proc/{pid}/ns/net"] if pid else []
    found = next(filter(os.path.exists, ("/usr/sbin/ip", "/sbin/ip")), None) or program("ip")
    subprocess.run([*there, found, "-batch", "-"], input="\n".join(commands), text=True, check=True)


class SiteHandler(QuietHandler):
    def do_GET(self):
        self.reply(200, self.server.name.encode())


class Site(ThreadingTCPServer):
    """A web server that answers with its name, on one address or, given `::`, on all."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, name, host="127.0.0.1", port=0, handler=SiteHandler):
        self.name, self.address_family = name, socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), handler)
        self.port = self.server_address[1]
        Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _NameServer(BaseRequestHandler):
    def handle(self):
        query, server = self.request
        end = query.index(b"\0", 12)
        name = bytes(byte if byte > 32 else ord(".") for byte in query[13:end]).decode()
        answers = [NAMES[name]] if name in NAMES and query[end + 2] == 1 else []
        head = query[:2] + struct.pack("!5H", 0x8180 if name in NAMES else 0x8183, 1, len(answers), 0, 0)
        records = b"".join(struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(each) for each in answers)
        server.sendto(head + query[12 : end + 5] + records, self.client_address)


@contextmanager
def outside_machine(folder):
    """Give the host a route to a machine that answers "outside" on port 80, and a stub resolver on its loopback."""
    assert _MARK in os.environ
    serve = "from tests.support.networks import Site; Site('outside', '::', 80); print(flush=True); open(0).read()"
    argv = [program("unshare"), "--net", sys.executable, "-c", serve]
    with ExitStack() as stack:
        other = stack.enter_context(subprocess.Popen(argv, cwd=_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        other.stdout.readline()
        ip(f"link add near type veth peer name far netns {other.pid}")
        for device, four, six, pid in (("far", OUTSIDE, OUTSIDE6, other.pid), ("near", HOST, HOST6, None)):
            addresses = (f"address add {four}/24 dev {device}", f"address add {six}/64 dev {device} nodad")
            link_local = f"address add fe80::{six[-1]}:1/64 dev {device} nodad"  # which pasta wants, and at once
            ip(*addresses, link_local, f"link set {device} up", pid=pid)
        ip(f"route add default via {OUTSIDE}", f"route add ::/0 via {OUTSIDE6}")
        (resolvers := folder / "resolv.conf").write_text(f"nameserver {STUB}\n")
        subprocess.run([program("mount"), "--bind", resolvers, "/etc/resolv.conf"], check=True)
        stub = stack.enter_context(ThreadingUDPServer((STUB, 53), _NameServer))
        Thread(target=stub.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(stub.shutdown)
        yield
