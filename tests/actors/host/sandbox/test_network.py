"""What a sandboxed run can connect to, under real bubblewrap, pasta and Podman."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from base64 import b64encode
from contextlib import suppress
from socketserver import StreamRequestHandler
from uuid import uuid4

import psutil
import pytest

from fleetlog.actors.agent.environment.network import NetworkPolicy
from fleetlog.actors.agent.runners.program import launch_command
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.host.processes import end_marked, is_alive
from fleetlog.actors.host.sandbox import relays
from fleetlog.actors.host.sandbox.path_policy import PathPolicy
from fleetlog.actors.instance.folder import FLEET_MARK
from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ReplyNoticeAdded
from fleetlog.events.settings import AgentSettings, Settings
from tests.support.networks import HOST, HOST6, OUTSIDE, OUTSIDE6, Site, in_own_namespaces, outside_machine
from tests.support.podman import fetching
from tests.support.programs import program
from tests.support.running import of_type, prepared_request, run
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("sandbox")


def answers(folder, *requests, env=None, **own):
    """What curl gets in a sandbox for each line of arguments, or "-", and the run's notes."""
    program("curl")
    script = "\n".join(f"curl -gfsm 9 {each} || printf -- -; echo" for each in requests)
    changes = {"own": {"sandbox": "bwrap", **own}, "env": {"PATH": os.defpath, **(env or {})}}
    result, steps = run("command", folder, command=("sh", "-c", script), **changes)
    assert result.outcome == "ok", result.error
    return result.reply.split(), [note.text.content for note in of_type(steps, ReplyNoticeAdded)]


@pytest.fixture
def without_pasta(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for name in ("bwrap", "nsenter", "unshare", "mount", "curl", "git", "true"):
        (folder / name).symlink_to(program(name))
    return lambda: monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize("network", [True, False])
def test_of_the_hosts_loopback_it_reaches_only_what_it_was_given(inside, network):
    with Site("fleet") as fleet, Site("model") as model, Site("db") as db, Site("other") as other:
        script = "".join(
            f"{fetching(f'127.0.0.1:{each.port}')} | tail -n 1; echo;" for each in (fleet, model, db, other)
        )
        env = {"PATH": os.defpath, "FLEETLOG_MCP_URL": f"http://127.0.0.1:{fleet.port}/mcp"}
        env["OPENAI_BASE_URL"] = f"http://localhost:{model.port}/v1"
        own = {"network": network, "allow_hosts": (f"localhost:{db.port}",)}
        assert inside(script, own, env=env).split() == ["fleet", "model", "db"]


@in_own_namespaces
def test_a_clouds_metadata_service_is_an_address_of_the_sandbox_itself(bwrap, tmp_path):
    """This only reads the routes, and sends nothing."""
    program("pasta")
    script = "".join(
        f"{program('ip')} route get {ip} | head -n 1;" for ip in ("169.254.169.254", "100.100.100.200", OUTSIDE)
    )
    result, _ = run(
        "command", tmp_path, command=("sh", "-c", script), own={"sandbox": "bwrap"}, env={"PATH": os.defpath}
    )
    assert [line.split()[0] for line in result.reply.splitlines()] == ["local", "local", OUTSIDE]


def test_it_can_listen_on_a_port_that_is_taken_and_keeps_the_operators_uid(inside):
    with Site("host") as taken:
        serve = f"socat TCP-LISTEN:{taken.port},bind=127.0.0.1 'EXEC:id -u' &"
        script = f"{serve} socat -u TCP:127.0.0.1:{taken.port},retry=200,interval=0.05 -"
        assert inside(script) == str(os.getuid())


@in_own_namespaces
def test_through_pasta_it_reaches_the_outside_and_no_address_of_the_host(bwrap, tmp_path):
    program("pasta")
    with (
        outside_machine(tmp_path),
        Site("closed", "::", 81),
        Site("low", "::", 82),
        Site("six", "::1", 83),
        Site("named", HOST, 84),
    ):
        reached = (OUTSIDE, f"[{OUTSIDE6}]", "outside.test", "127.0.0.1:82", "[::1]:83", "host.test:84")
        hosts = f"127.0.0.1 0.0.0.0 [::1] [::ffff:127.0.0.1] {HOST} [{HOST6}]".split()
        gateways = ("192.0.0.5", "[fe80::1%25eth0]")
        closed = [f"{host}:81" for host in (*hosts, "127.0.0.9", "loopback.test")]
        closed += [f"--connect-timeout 0.3 --interface if!eth0 {host}:81" for host in (*hosts, *gateways)]
        closed += ["--abstract-unix-socket abstract localhost"]
        with socket.create_server("\0abstract", family=socket.AF_UNIX) as abstract:
            got, notes = answers(tmp_path, *reached, *closed, allow_hosts=("localhost:82", "[::1]:83", "host.test:84"))
            abstract.setblocking(False)
            with pytest.raises(BlockingIOError):
                abstract.accept()
    assert got == ["outside", "outside", "outside", "low", "six", "named"] + ["-"] * len(closed)
    assert notes == []


@in_own_namespaces
def test_it_starts_with_no_route_publishes_no_port_and_leaves_no_process(bwrap, tmp_path):
    program("pasta")
    serve = "import socket; s = socket.create_server(('', 8000)); print(flush=True); print(input())"
    steps = []
    with (
        prepared_request("command", tmp_path, steps.append, CancelToken(), own={"sandbox": "bwrap"}) as request,
        launch_command(request, ["python3", "-c", serve]) as launch,
        subprocess.Popen(launch.argv, env=launch.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        child.stdout.readline()
        assert any("pas" in each.name() for each in psutil.Process().children(recursive=True))
        with Site("host", "::", 8000):
            assert child.communicate(b"fed\n")[0] == b"fed\n"
    eventually(lambda: not psutil.Process().children())
    assert of_type(steps, ReplyNoticeAdded) == []


@pytest.mark.parametrize("killed", ["the owner", "all but pasta"])
def test_pasta_ends_when_fleetlog_is_killed(bwrap, killed):
    program("pasta")
    script = (
        "from fleetlog.actors.host.sandbox.network import NetworkGrants, SandboxNetworkManager\n"
        "with SandboxNetworkManager(NetworkGrants(is_open=True)) as network:\n"
        "    print(network.access().without_pasta, flush=True); input()"
    )
    mark, pipe = {FLEET_MARK: uuid4().hex}, subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], stdin=pipe, stdout=pipe, env=os.environ | mark) as owner:
        assert owner.stdout.readline() == b"None\n"
        helpers = psutil.Process(owner.pid).children(recursive=True)
        if killed == "all but pasta":
            for each in [each for each in helpers if each.name() == "sh"]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        owner.kill()
    if killed == "all but pasta":
        end_marked(mark)  # as the next `up` or `down` does
        assert not any(map(is_alive, helpers))
    while any(map(is_alive, helpers)):
        psutil.wait_procs(helpers, 0.05)
    assert helpers


@in_own_namespaces
def test_without_pasta_http_goes_through_the_proxy_and_the_run_says_so(bwrap, tmp_path, without_pasta):
    with outside_machine(tmp_path), Site("closed", "::", 81), Site("granted", "::", 82):
        without_pasta()
        reached = ("outside.test", "--proxytunnel outside.test", f"[{OUTSIDE6}]", "localhost:82")
        hosts = ("127.0.0.1", "localhost", "0.0.0.0", "[::1]", "[::ffff:127.0.0.1]", "loopback.test", "host.test")
        closed = [f"--noproxy '' {how} {host}:81" for host in hosts for how in ("", "--proxytunnel")]
        got, notes = answers(tmp_path, *reached, *closed, f"--noproxy '*' {OUTSIDE}", allow_hosts=("localhost:82",))
        assert got == ["outside"] * 3 + ["granted"] + ["-"] * (len(closed) + 1)
        assert ["pasta is not installed" in note for note in notes] == [True]

        (broken := tmp_path / "bin/pasta").write_text("#!/bin/sh\necho 'Failed to open tun socket' >&2; exit 1\n")
        broken.chmod(0o755)
        got, notes = answers(tmp_path, "outside.test")
        assert (got, ["Failed to open tun socket" in note for note in notes]) == (["outside"], [True])

        asked = ("outside.test", "--proxytunnel outside.test", OUTSIDE, f"--proxytunnel {OUTSIDE}")
        assert (
            answers(tmp_path, *asked, network=False, allow_hosts=("outside.test:80",))[0] == ["outside"] * 2 + ["-"] * 2
        )


class PasswordProxy(StreamRequestHandler):
    """A proxy, for HTTP and for SOCKS 5, that wants a password and alone knows the name intranet.test."""

    rbufsize = 0

    def handle(self):
        read, write = self.rfile.read, self.wfile.write
        if (first := read(1)) == b"\5":
            assert 2 in read(read(1)[0])
            write(b"\5\2")
            assert (read(1), read(read(1)[0]), read(read(1)[0])) == (b"\1", b"ada", b"p@ss")
            write(b"\1\0")
            assert (read(4), read(read(1)[0]), read(2)) == (b"\5\1\0\3", b"intranet.test", b"\0\x50")
            write(b"\5\0\0\1" + bytes(6))
            head = b""
        else:
            head = first + b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n"
            assert b"intranet.test" in head.split()[1]
            assert b"Proxy-Authorization: Basic " + b64encode(b"ada:p@ss") in head
            if head.startswith(b"CONNECT"):
                write(b"HTTP/1.1 200 OK\r\n\r\n")
                head = b""
        with socket.create_connection((OUTSIDE, 80)) as outer:
            outer.sendall(head)
            relays.join(self.request, outer)


@in_own_namespaces
def test_the_operators_proxy_is_used_with_pasta_and_without(bwrap, tmp_path, without_pasta):
    program("pasta")
    with outside_machine(tmp_path), Site("office", handler=PasswordProxy) as office:
        place = f"ada:p%40ss@127.0.0.1:{office.port}"
        for prepare in (lambda: None, without_pasta):
            prepare()
            for env in ({"http_proxy": f"http://{place}", "HTTPS_PROXY": place}, {"ALL_PROXY": f"socks5h://{place}"}):
                asked = ("intranet.test", "--proxytunnel intranet.test", "outside.test")
                assert answers(tmp_path, *asked, env=env | {"no_proxy": "outside.test"})[0] == ["outside"] * 3


def granted_ports(tmp_path, runner, env=None, layered=None, **own):
    env = {"HOME": str(tmp_path / "home"), **(env or {})}
    servers, path_policy = [McpServerConfig("notes", "http://localhost:7009/mcp")], PathPolicy((tmp_path / "work",))
    policy = NetworkPolicy(Settings(), AgentSettings(**own), RUNNERS[runner], env, servers, layered or {}, path_policy)
    grants = policy.grants()
    return {port for host, port in grants.addresses if host == "localhost"}


def test_the_operators_settings_grant_a_model_a_proxy_a_server_and_a_registry(tmp_path, define):
    define("home/.codex/config.toml", '[model_providers.own]\nbase_url = "http://localhost:7001/v1"\n')
    define("home/.claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://localhost:7002"}}))
    define(
        "home/.config/opencode/opencode.jsonc",
        '{"provider": {"own": {"options": {"baseURL": "http://localhost:7003"},}}} // "http://localhost:1"',
    )
    define("home/.npmrc", "registry=http://localhost:7004/\n# registry=http://localhost:2/\n")
    define("home/.m2/settings.xml", "<mirror><url>http://localhost:7006</url></mirror>")
    env = {"PIP_INDEX_URL": "http://localhost:7005/simple", "ALL_PROXY": "socks5://localhost"}
    env |= {"DATABASE_URL": "postgres://localhost:5432/shop", "OTHER_BASE_URL": "http://[broken"}
    for runner, model in (("codex", 7001), ("claude", 7002), ("opencode", 7003)):
        assert granted_ports(tmp_path, runner, env) == {model, 7004, 7005, 7006, 1080, 7009}
        assert granted_ports(tmp_path, runner, env, network=False) == {model}
    assert granted_ports(tmp_path, "codex", layered={"model_provider": "ollama"}, network=False) == {7001, 11434}


def test_a_file_that_the_agent_can_write_grants_nothing(tmp_path, define):
    for folder in ("home/.codex", "work/codex"):
        define(f"{folder}/config.toml", 'openai_base_url = "http://localhost:5432"\n')
    assert granted_ports(tmp_path, "codex", network=False) == {5432}
    assert granted_ports(tmp_path, "codex", network=False, login_dir="home") == set()
    assert granted_ports(tmp_path, "codex", {"CODEX_HOME": str(tmp_path / "work/codex")}, network=False) == set()


@pytest.mark.parametrize("entry", ["localhost:port", "::1:80", ""])
def test_an_entry_of_allow_hosts_that_is_no_address_is_refused(tmp_path, entry):
    with pytest.raises(Refused, match="HOST:PORT"):
        granted_ports(tmp_path, "command", allow_hosts=(entry,))


def test_doctor_lists_a_closed_port_with_the_command_that_grants_it(bwrap, fleetlog):
    program("pasta")

    def told():
        checks = fleetlog.json("doctor", exit=None)["checks"]
        return next(each["detail"] for each in checks if each["check"] == "bo: network")

    fleetlog("agent", "create", "bo")
    fleetlog.set("agents.bo.sandbox", "bwrap")
    with Site("db") as db, Site("cache") as cache:
        fleetlog.set("agents.bo.allow_hosts", f'["127.0.0.1:{cache.port}"]')
        first = told()
        assert first.startswith("It reaches the outside through pasta.")
        assert f"localhost:{db.port} ({psutil.Process().name()})" in first
        fleetlog(*shlex.split(first.split("`")[1])[1:])
        example, closed = (
            first.split("To grant ")[1].split(",")[0],
            re.findall(r"[\w.]+:\d+", told().split("To grant")[0]),
        )
        assert not {example, f"localhost:{cache.port}"} & set(closed)
