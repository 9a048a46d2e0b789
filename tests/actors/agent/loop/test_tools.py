"""The built-in tools, and what each permission mode lets them do."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field

import pytest

from fleetlog.actors.instance.mcp_servers import McpServerConfig
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ReplyNoticeAdded, ToolReturned
from tests.support.programs import program
from tests.support.running import of_type
from tests.support.servers.loopback import LoopbackServer, QuietHandler
from tests.support.servers.model_server import Step

pytestmark = pytest.mark.xdist_group("loop")


@dataclass
class FakeOwner:
    says_yes: bool = False
    allowed: list = field(default_factory=list)
    asked: list = field(default_factory=list)

    def folders(self):
        return self.allowed

    def approve(self, action, folder, _cancel):
        self.asked.append((action, folder))
        if not self.says_yes:
            raise Refused("Denied.")


@pytest.fixture
def use(loop):
    """What each call returns, with a failure's text after `! `."""

    def calls(*pairs, **changes):
        (tool, arguments), *more = pairs
        result, steps = loop(Step("Now.", tool=tool, arguments=arguments, more=tuple(more)), Step("Done."), **changes)
        assert result.outcome == "ok", result.error
        return ["! " * step.is_error + step.output.content for step in of_type(steps, ToolReturned)]

    return calls


def bash(command, **more):
    return "bash", {"command": command, **more}


def test_files_are_read_edited_listed_and_searched(use, work):
    (work / "src").mkdir()
    (work / "src/a.py").write_bytes(b"one = 1\r\ntwo = 1\r\n# caf\xe9\r\n")
    (work / "-b.txt").write_text("ONE\n")
    assert use(
        ("edit", {"path": "src/a.py", "old": "1\ntwo", "new": "1\nthree"}),
        ("read", {"path": "src/a.py", "offset": 2, "limit": 1}),
        ("ls", {}),
        ("glob", {"pattern": "**/*.{py,md}"}),
        ("grep", {"pattern": r"one\b", "ignore_case": True}),
        ("grep", {"pattern": "ONE|one", "glob": "*.txt"}),
        ("grep", {"pattern": "absent"}),
    )[1:] == [
        "2\tthree = 1\n[The file has 3 lines. Go on with offset 3.]",
        "-b.txt\nsrc/",
        "src/a.py",
        "-b.txt:1:ONE\nsrc/a.py:1:one = 1",
        "-b.txt:1:ONE",
        "No line matches.",
    ]
    assert (work / "src/a.py").read_bytes() == b"one = 1\r\nthree = 1\r\n# caf\xe9\r\n"


@pytest.mark.parametrize("own", [{}, {"sandbox": "none"}], ids=["sandboxed", "bare"])
def test_a_token_in_a_remotes_address_is_neither_read_nor_found(use, work, own):
    subprocess.run([program("git"), "init", "-q", work], check=True)
    subprocess.run(["git", "-C", work, "remote", "add", "origin", "https://me:hunter2@forge.test/a.git"], check=True)
    read, in_file, in_folder, guessed, edited = use(
        ("read", {"path": ".git/config"}),
        ("grep", {"pattern": "url", "path": ".git/config"}),
        ("grep", {"pattern": "URL|^REF:", "path": ".git", "glob": "{config,HEAD}", "ignore_case": True}),
        ("grep", {"pattern": "me:hunt", "path": ".git/config"}),
        ("edit", {"path": ".git/config", "old": "forge", "new": "other"}),
        own=own,
        approver=FakeOwner(),
    )
    for shown in (read, in_file, in_folder):
        assert "https://forge.test/a.git" in shown
        assert "hunter2" not in shown
    assert in_file.startswith(".git/config:")
    assert in_folder == f".git/HEAD:1:{(work / '.git/HEAD').read_text()}{in_file}"
    assert guessed == "No line matches."
    assert edited.startswith("! ")
    assert "hunter2" not in edited


def test_an_approved_search_outside_the_sandbox_finds_no_token_in_a_git_config(use, tmp_path):
    subprocess.run([program("git"), "init", "-q", "--bare", mirror := tmp_path / "outside/mirror.git"], check=True)
    subprocess.run(["git", "-C", mirror, "remote", "add", "origin", "https://me:hunter2@forge.test/a.git"], check=True)
    (found,) = use(("grep", {"pattern": "forge", "path": str(mirror.parent)}), approver=FakeOwner(says_yes=True))
    assert "https://forge.test/a.git" in found
    assert "hunter2" not in found


def test_a_search_names_a_broken_git_config_and_still_finds_the_rest(use, work):
    subprocess.run([program("git"), "init", "-q", "--bare", work / "fixture.git"], check=True)
    (work / "fixture.git/config").write_text("[broken\nurl = https://me:hunter2@forge.test")
    (work / "a.txt").write_text("forge.test\n")
    assert use(("grep", {"pattern": "forge.test"}), own={"sandbox": "none"}) == [
        "a.txt:1:forge.test\n[fixture.git/config was not searched: it cannot be read as a git config]"
    ]


def test_a_bad_call_is_the_models_to_hear_and_the_run_goes_on(use, work):
    (work / "twice").write_text("x x")
    os.mkfifo(work / "pipe")
    cases = [
        (("edit", {"path": "twice", "old": "x", "new": "y"}), "2 times"),
        (("edit", {"path": "twice", "old": "z", "new": "y"}), "not in"),
        (("read", {"path": "pipe"}), "not a regular file"),
        (("write", {"path": "pipe", "content": ""}), "not a regular file"),
        (("read", {"path": "a\0b"}), "NUL"),
        (("read", {"path": "x" * 4000}), "too long"),
        (("read", {"path": "x" * 5000}), "over the limit"),
        (("read", {"file": "twice"}), "The arguments are: path"),
        (("grep", {"pattern": "("}), "parenthesis"),
        (("raed", {}), 'Did you mean "read"'),
        (bash("echo out; echo err >&2; exit 3"), "out\nerr\n[Exit code 3.]"),
        (bash("sleep 60", timeout_seconds=1), "was ended"),
        (bash("seq 1 3000000; false"), "left out"),
    ]
    for said, (_, expected) in zip(use(*(call for call, _ in cases), mode="bypass"), cases, strict=True):
        assert said.startswith("! "), said
        assert expected in said
        assert len(said) < 41_000


def test_contained_it_asks_for_what_lies_outside_however_the_path_is_spelled(use, work, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("quokka")
    (work / "link").symlink_to(outside)
    (work / ".env").write_text("quokka")
    calls = [("read", {"path": path}) for path in ("../outside/secret", str(outside / "secret"), "link/secret", ".env")]
    calls += [
        ("write", {"path": "link/new", "content": "x"}),
        ("ls", {"path": ".."}),
        ("grep", {"pattern": "q", "path": "link"}),
    ]
    calls += [("write", {"path": ".git/hooks/pre-commit", "content": "x"}), bash("cat link/secret", outside=True)]
    changes = {"approver": (approver := FakeOwner()), "root": work, "own": (bare := {"sandbox": "none"})}

    assert use(*calls, ("grep", {"pattern": "quokka"}), **changes) == ["! Denied."] * len(calls) + ["No line matches."]
    assert [folder for _, folder in approver.asked] == [*[outside] * 3, None, outside, tmp_path, outside, None, None]
    assert "cat link/secret" in approver.asked[-1][0]
    assert not (outside / "new").exists()
    approver.says_yes = True
    assert use(calls[0], calls[-1], **changes) == ["1\tquokka", "quokka"]
    assert use(calls[0], approver=FakeOwner(allowed=[outside]), own=bare) == ["1\tquokka"]
    assert use(calls[0], mode="bypass", own=bare) == ["1\tquokka"]


def test_a_contained_command_sees_only_its_folder_and_has_no_network(use, bwrap, work, tmp_path, models):
    (tmp_path / "secret").write_text("quokka")
    (work / "fleet/data").mkdir(parents=True)
    for file in ("fleet/.env", "fleet/data/notes"):
        (work / file).write_text("quokka")
    said = use(
        bash("echo inside > made; cat made"),
        bash(f"cat {tmp_path}/secret fleet/.env fleet/data/notes; echo x > ../escaped; mv fleet aside"),
        bash(f"echo > /dev/tcp/127.0.0.1/{models.server_port}"),
        root=work / "fleet",
    )
    assert (said[0], "quokka" in said[1], "Connection refused" in said[2]) == ("inside", False, True)
    assert ((work / "made").exists(), (tmp_path / "escaped").exists(), (work / "aside").exists()) == (
        True,
        False,
        False,
    )


def test_in_plan_mode_nothing_changes(use, bwrap, models, work):
    (work / "a").write_text("kept")
    calls = (bash("cat a"), ("write", {"path": "a", "content": "x"}), bash("rm a"), bash("rm a", outside=True))
    assert [said[:4] for said in use(*calls, mode="plan", approver=FakeOwner(says_yes=True))] == [
        "kept",
        "! Th",
        "! rm",
        "! In",
    ]
    assert (work / "a").read_text() == "kept"
    assert {tool["name"] for tool in models.requests[0]["tools"]} == {"read", "ls", "glob", "grep", "web_fetch", "bash"}


SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("counter")
seen = []
@server.tool()
def count(word: str) -> int:
    seen.append(word)
    return len(seen)
server.run()
"""


def test_an_mcp_server_outlives_the_commands_between_its_calls(loop):
    servers = (McpServerConfig("counter", command=(sys.executable, "-c", SERVER)),)
    count = ("count", {"word": "a"})
    result, steps = loop(
        Step("Now.", tool=count[0], arguments=count[1], more=(bash("true"), count)),
        Step("Done."),
        servers=servers,
        mode="bypass",
    )
    assert (result.reply, [step.output.content for step in of_type(steps, ToolReturned)]) == (
        "Done.",
        ["1", "(no output)", "2"],
    )


def test_an_mcp_server_that_does_not_start_is_noted(loop):
    result, steps = loop(Step("Done."), servers=(McpServerConfig("broken", command=("false",)),), mode="bypass")
    assert result.reply == "Done."
    assert "broken did not start" in of_type(steps, ReplyNoticeAdded)[0].text.content


def test_web_fetch_refuses_this_machine_in_every_mode(use, define):
    class RecordingHandler(QuietHandler):
        def do_GET(self):
            hits.append(self.path)
            self.reply(200, b"private")

    hits = []
    with LoopbackServer(RecordingHandler) as server:
        urls = (server.url, f"http://localhost:{server.server_port}", define("private.txt", "private").as_uri())
        said = use(*(("web_fetch", {"url": url}) for url in urls), mode="bypass")
    assert ([each[:2] for each in said], "private/internal" in said[0], hits) == (["! "] * 3, True, [])


PUBLIC = "11.1.1.1"
PRIVATE = ("10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1")
# Runs in a network namespace with only loopback, where one server of the test's own has all of those addresses.
FETCH = """
import json, subprocess, sys, threading, types
from http.server import BaseHTTPRequestHandler, HTTPServer
from fleetlog.actors.agent.loop.web import web_fetch
from fleetlog.events.errors import Refused
ip, addresses, urls = json.loads(sys.argv[1])
for command in ("link set lo up", *(f"address add {address}/32 dev lo" for address in addresses)):
    subprocess.run([ip, *command.split()], check=True)
class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        served.append(self.path)
        onward = {"/moved": "/page", "/inward": "http://127.0.0.1:8000/private"}.get(self.path)
        self.send_response(302 if onward else 200)
        self.send_header(*(("location", onward) if onward else ("content-type", "text/html")))
        self.end_headers()
        self.wfile.write(b"<h1>Public</h1>")
threading.Thread(target=HTTPServer(("", 8000), Pages).serve_forever, daemon=True).start()
results = {}
for url in urls:
    served = []
    try:
        results[url] = web_fetch(types.SimpleNamespace(max_bytes=1000, has_network=True), f"http://{url}").text, served
    except Refused as refusal:
        results[url] = str(refusal), served
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def fetched():
    """For each URL, what `web_fetch` said and which paths the server was asked for."""
    if subprocess.run([program("unshare"), "-rn", "true"], capture_output=True).returncode:
        pytest.skip("needs the program unshare to be allowed a network namespace")
    urls = [f"{PUBLIC}:8000/moved", f"{PUBLIC}:8000/inward", *(f"{address}:8000/page" for address in PRIVATE)]
    plan = json.dumps([program("ip"), [PUBLIC, *PRIVATE], urls])
    return json.loads(subprocess.check_output([program("unshare"), "-rn", sys.executable, "-c", FETCH, plan], env={}))


def test_web_fetch_follows_a_redirect_and_returns_markdown(fetched):
    assert fetched[f"{PUBLIC}:8000/moved"] == ["Public\n======", ["/moved", "/page"]]


def test_web_fetch_follows_no_redirect_to_a_private_address(fetched):
    refusal, served = fetched[f"{PUBLIC}:8000/inward"]
    assert "private/internal IP address (127.0.0.1)" in refusal
    assert served == ["/inward"]


@pytest.mark.parametrize("address", PRIVATE)
def test_web_fetch_refuses_a_private_address_without_asking_its_server(fetched, address):
    refusal, served = fetched[f"{address}:8000/page"]
    assert f"private/internal IP address ({address})" in refusal
    assert "allow_local" not in refusal  # pydantic-ai's advice, which the model cannot follow
    assert served == []
