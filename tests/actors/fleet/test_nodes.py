"""Two machines, as network namespaces with one cable between them. The second sees no file of the first."""

import json
import subprocess
from uuid import uuid4

import pytest

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.nodes import NODE_TOKEN
from fleetlog.actors.instance.roll import read_roll
from fleetlog.actors.instance.secrets import read_env_file
from tests.support.live import ask, closing, records, said, send
from tests.support.programs import program
from tests.support.terminal import Terminal, eventually

HEAD, NODE = "10.77.0.1", "10.77.0.2"
AGENT = """
import os, sys, time, urllib.request
prompt = sys.stdin.read()
if prompt.endswith("Wait.") and "was interrupted" not in prompt:
    open("began", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.1)
    open("ended", "w").close()
headers = {"authorization": os.environ["FLEETLOG_MCP_AUTHORIZATION"], "content-type": "application/json"}
body = b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}'
request = urllib.request.Request(os.environ["FLEETLOG_MCP_URL"], body, headers | {"accept": "*/*"})
has_tools = prompt.endswith("Wait.") or b"why" in urllib.request.urlopen(request).read()
print(os.getcwd(), os.environ["HOME"], os.environ["WORD"][::-1], "Team handbook" in prompt, has_tools, sep="|")
"""


@pytest.fixture
def machines():
    def ip(*arguments):
        return subprocess.run([program("ip"), *arguments], capture_output=True).returncode == 0

    head, node = names = [f"fleetlog-{uuid4().hex[:8]}" for _ in range(2)]
    try:
        if not all(ip("netns", "add", name) for name in names):
            pytest.skip("needs the program ip to be allowed its namespaces")
        assert ip("link", "add", "cable", "netns", head, "type", "veth", "peer", "name", "cable", "netns", node)
        for name, address in ((head, HEAD), (node, NODE)):
            assert ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            assert all(ip("-n", name, "link", "set", device, "up") for device in ("lo", "cable"))
        yield head, node, lambda state: ip("-n", node, "link", "set", "cable", state)
    finally:
        for name in names:
            ip("netns", "delete", name)


@pytest.mark.xdist_group("waiting")
def test_an_agent_answers_from_a_node_and_once_when_that_is_cut_off_and_comes_back(machines, tmp_path):
    heads_net, nodes_net, set_cable = machines
    with Terminal(tmp_path / "head") as head, Terminal(tmp_path / "node") as node:
        head.within = ("ip", "netns", "exec", heads_net)
        head.init()
        (providers := head.root / ".swarmforge/secret-providers.yaml").parent.mkdir()
        providers.write_text('providers: {safe: [echo, "a secret of {ref}"]}')
        head.command_agent("ada", "python3", "-S", "-c", AGENT, node="gpu", env={"WORD": "${secret:safe:ada}"})
        head.set("cluster.patience", "8s")
        assert "Give an address of this machine" in head.refused("up", "--listen", NODE)
        head("up", "--detach", "--listen", HEAD)

        hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
        node.within = ("ip", "netns", "exec", nodes_net, "sh", "-c", hide, "sh", head.folder, head.instance.runtime)
        join = ("join", HEAD, "--label", "GPU", "--name", "barn", "--dir", node.root)
        assert "refuses the token" in node.refused(*join, env={NODE_TOKEN: "wrong"})
        token = node.env[NODE_TOKEN] = read_env_file(head.instance.env_file)[NODE_TOKEN]
        joined = node.start(*join, stderr=subprocess.PIPE)

        def node_ids():
            return [each.id for each in read_roll(head.instance).nodes if each.name == "barn"]

        def from_(machine):
            return f"{machine.root}/work/ada|{machine.home}|ada fo terces a|True|True"

        first_stay = eventually(node_ids)
        assert ask(head, "ada", "Where are you?").strip() == from_(node)
        assert ["barn", NODE, "gpu", "ada"] in [line.split() for line in head("status").stdout.splitlines()]

        seq, work = send(head, "ada", "Wait."), node.root / "work/ada"
        eventually((work / "began").exists)
        assert set_cable("down")
        (work / "go").touch()  # so the old actor has an answer too, and tries to record it
        eventually((work / "ended").exists)
        assert said(head, closing(head, seq).text).strip() == from_(head)
        assert set_cable("up")
        eventually(lambda: node_ids() not in ([], first_stay), 120)
        assert ask(head, "ada", "And now?").strip() == from_(node)

        assert [record.event.reply_to for record in records(head, "message.replied", "message.failed")].count(seq) == 1
        assert [record.event.outcome for record in records(head, "run.finished")] == ["ok", "interrupted", "ok", "ok"]
        joined.terminate()
        lines = joined.communicate(timeout=60)[1].decode()
        assert (joined.returncode, Instance(node.root).runtime.exists()) == (0, False)
        assert [json.loads(line)["event"] for line in lines.splitlines()].count("joined") == 2
        assert not any(secret in lines + head("log", "--format", "json").stdout for secret in (token, "a secret of"))
