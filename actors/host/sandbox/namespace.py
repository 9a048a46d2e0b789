"""A network namespace that all the programs of a run share, and pasta, which connects it to the outside."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from fleetlog.actors.host.processes import marked_folder_prefix
from fleetlog.actors.host.sandbox.addresses import IP, METADATA_NETWORKS, Address, host_ips
from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap
from fleetlog.events.errors import Refused

_DEVICE = "eth0"
_START_S = 10
_POLL_S = 0.002
# Its own addresses, from ranges that no network routes, let pasta start on a machine that has no route to copy.
_IPV4 = ("--address", "192.0.0.6", "--netmask", "30", "--gateway", "192.0.0.5")
_IPV6 = ("--address", "fd66:6c65:6574::2", "--gateway", "fe80::1")
# By default pasta would join the two loopbacks port by port, and pass the gateway's address to the host's.
_CLOSED = ("--no-map-gw", "-t", "none", "-u", "none", "-T", "none", "-U", "none")
_PLAIN = ("--foreground", "--quiet", "--config-net", "--no-netns-quit", "--no-dhcp", "--no-dhcpv6", "--no-ra")
# The shell ends pasta when its input closes, which it also does when this process is killed.
_WHILE_INPUT_IS_OPEN = """
exec 3<&0
"$@" & pasta=$!
{ read -r _ <&3; kill -9 $pasta; } & reader=$!
wait $pasta 2>/dev/null; kill $reader 2>/dev/null; wait
"""


class PastaUnavailable(Exception):
    """Raised with the reason when pasta cannot connect a namespace on this machine."""


@dataclass(frozen=True)
class NetworkNamespace:
    """A network namespace with only a loopback, and the user namespace that owns it."""

    holder: int  # a process in both
    user: int  # the descriptors of both
    network: int

    def command_inside(self, argv: Sequence[str]) -> list[str]:
        """Return a command line that runs `argv` in the namespace, as the same user."""
        if not (nsenter := shutil.which("nsenter") or shutil.which("nsenter", path=os.defpath)):
            raise Refused("A sandbox's network needs nsenter. Install util-linux.")
        fd_folder = f"/proc/{os.getpid()}/fd"
        return [
            nsenter,
            f"--user={fd_folder}/{self.user}",
            f"--net={fd_folder}/{self.network}",
            "--preserve-credentials",
            *argv,
        ]

    def bind(
        self, tcp: Sequence[Address], udp: Sequence[Address] = (), *, hides_host: bool = False
    ) -> Iterator[tuple[Address, socket.socket]]:
        """Bind sockets inside the namespace, for this process to serve.

        `hides_host` first makes each of the host's addresses the namespace's own, so that pasta is never asked for one.
        The routes are on pasta's device, where they also catch a socket that is bound to that device.
        """
        routes = [f"local,{_DEVICE},{network},{bits}" for network, bits in (_host_networks() if hides_host else ())]
        addresses = {f"tcp,{host},{port}": (host, port) for host, port in tcp}
        addresses |= {f"udp,{host},{port}": (host, port) for host, port in udp}
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with near, far:
            descriptors = (self.user, self.network, far.fileno())
            script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("namespace_setup.py"))]
            argv = [*script, *map(str, descriptors), *routes, *addresses]
            helper = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, pass_fds=descriptors)
            with helper:
                far.close()
                while (received := socket.recv_fds(near, 1024, 1))[1]:
                    (bound := socket.socket(fileno=received[1][0])).set_inheritable(False)
                    yield addresses[received[0].decode()], bound
                stderr = helper.communicate()[1]
        if helper.returncode:
            raise Refused(f"The sandbox's network cannot be set up ({_last_line(stderr)}). Run `fleetlog doctor`.")

    @contextmanager
    def with_pasta(self) -> Iterator[None]:
        """Connect the namespace to the outside through pasta, for the length of the block. Raises PastaUnavailable."""
        if not (pasta := shutil.which("pasta")):
            raise PastaUnavailable("pasta is not installed")
        template = _ipv6_interface()
        options = [*_PLAIN, *_CLOSED, "--runas", f"{os.getuid()}:{os.getgid()}", "--ns-ifname", _DEVICE, *_IPV4]
        options += ["--mac-addr", "02:66:6c:65:65:74", "--interface", template or "lo"]
        options += _IPV6 if template else ["--ipv4-only"]
        # Under /tmp, where the AppArmor profile of pasta lets it write.
        prefix = marked_folder_prefix("FLEETLOG_FLEET", os.environ.get("FLEETLOG_FLEET", ""))
        with TemporaryDirectory(prefix=prefix, dir="/tmp") as folder, ExitStack() as stack:
            (ready := Path(folder, "pid")).touch()
            argv = ["/bin/sh", "-c", _WHILE_INPUT_IS_OPEN, "sh", pasta, *options, "--pid", str(ready), str(self.holder)]
            with (errors := Path(folder, "errors")).open("wb") as file:
                shell = subprocess.Popen(
                    argv, stdin=subprocess.PIPE, stdout=file, stderr=file, cwd="/", process_group=0
                )
            stack.callback(_let_end, shell)
            deadline = time.monotonic() + _START_S
            while not ready.stat().st_size:
                if shell.poll() is not None or time.monotonic() > deadline:
                    reason = _last_line(errors.read_bytes()) or "it says nothing"
                    raise PastaUnavailable(f"pasta does not start ({reason})")
                time.sleep(_POLL_S)
            attached = stack.pop_all()
        with attached:
            yield


@contextmanager
def new_namespace() -> Iterator[NetworkNamespace]:
    """Create a network namespace. This uses bubblewrap, which AppArmor may allow where it allows no other program."""
    argv = [str(bubblewrap()), "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "/bin/sh", "-c"]
    pipe = subprocess.PIPE
    with ExitStack() as stack:
        holder = subprocess.Popen([*argv, "echo $$; read -r _"], 0, None, pipe, pipe, pipe, cwd="/", process_group=0)
        stack.enter_context(holder)
        assert holder.stdout
        if not (pid := holder.stdout.readline().strip()).isdigit():
            reason = _last_line(holder.communicate()[1])
            raise Refused(f"bwrap cannot make a network namespace ({reason}). Run `fleetlog doctor`.")
        descriptors = [os.open(f"/proc/{int(pid)}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")]
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        yield NetworkNamespace(int(pid), *descriptors)


def _let_end(shell: "subprocess.Popen[bytes]") -> None:
    """Have pasta killed, and do not wait: the kernel takes some 50 ms to close its device."""
    Thread(target=shell.communicate, daemon=True).start()


def _host_networks() -> list[tuple[str, int]]:
    """Return the networks that lead to the host or its metadata service, each with the length of its prefix."""
    others: list[IP] = [ip for ip in host_ips() if not ip.is_loopback and str(ip) != _IPV6[-1]]
    found = [("127.0.0.0", 8), *((str(ip), ip.max_prefixlen) for ip in others)]
    found += [(str(each.network_address), each.prefixlen) for each in METADATA_NETWORKS]
    # ::/80 holds ::1 and each IPv4-mapped address.
    return [*found, ("::", 80)] if _ipv6_interface() else [each for each in found if ":" not in each[0]]


def _ipv6_interface() -> str | None:
    """Return the interface of the host's default IPv6 route, if it has one."""
    with suppress(OSError):
        routes = map(str.split, Path("/proc/net/ipv6_route").read_text().splitlines())
        return next((words[-1] for words in routes if words[1] == "00" and words[-1] != "lo"), None)
    return None


def _last_line(printed: bytes) -> str:
    lines = [line for line in printed.decode(errors="replace").splitlines() if line and "syslog" not in line]
    return lines[-1].strip()[:200] if lines else ""
