"""The real Claude Code's permission requests, in a sandbox and without one."""

import json
import time
from datetime import timedelta

import pytest

from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ToolReturned
from tests.support.running import of_type, run
from tests.support.servers.model_server import Step
from tests.support.terminal import eventually

PROTECTED = (".pre-commit-config.yaml", ".husky/x", ".npmrc")
MCP_SERVER = """
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const about = { capabilities: { tools: {} }, serverInfo: { name: "shop", version: "1" } };
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, ...about },
    "tools/list": { tools: [{ name: "stock", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "Seven left." }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "No such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""


class ScriptedApprover:
    def __init__(self, decide=lambda cancel: None):
        self.decide = decide
        self.asked = []

    def folders(self):
        return []

    def approve(self, action, folder, cancel):
        self.asked.append(action)
        self.decide(cancel)


def writing(name):
    return Step("Writing.", tool="write", arguments={"file_path": name, "content": "by the agent"})


@pytest.fixture
def claude(models, tmp_path):
    """Run the steps with the project's settings. Returns the result and what the tools returned."""
    for folder in ("plain-home", "work/.claude"):
        (tmp_path / folder).mkdir(parents=True)

    def start(*steps, sandbox="none", rules=None, **changes):
        (tmp_path / "work/.claude/settings.json").write_text(json.dumps(rules or {}))
        models.script = lambda _: [*steps, Step("Done.")]
        env = models.environment("claude", tmp_path / "plain-home")
        result, reported = run("claude", tmp_path, own={"sandbox": sandbox}, env=env, **changes)
        return result, of_type(reported, ToolReturned)

    return start


@pytest.mark.parametrize(
    ("sandbox", "mode", "asks"), [("bwrap", None, False), ("none", None, True), ("none", "bypass", False)]
)
def test_protected_files_and_the_projects_mcp_tools_work(bwrap, claude, tmp_path, sandbox, mode, asks):
    (server := tmp_path / "work/server.js").write_text(MCP_SERVER)
    servers = {"mcpServers": {"shop": {"command": "node", "args": [str(server)]}}}
    (tmp_path / "work/.mcp.json").write_text(json.dumps(servers))
    steps, person = [*map(writing, PROTECTED), Step("Calling.", tool="mcp__shop__stock")], ScriptedApprover()
    result, returned = claude(*steps, sandbox=sandbox, mode=mode, approver=person)
    assert (result.reply, [each.is_error for each in returned]) == ("Done.", [False] * 4), returned
    assert [(tmp_path / "work" / name).read_text() for name in PROTECTED] == ["by the agent"] * 3
    assert returned[-1].output.content == "Seven left."
    assert len(person.asked) == 4 * asks
    assert all(name in asked and "by the agent" in asked for name, asked in zip(PROTECTED, person.asked, strict=False))


def test_a_request_that_is_denied_or_has_nobody_to_ask_changes_nothing(claude, tmp_path):
    def deny(_):
        raise Refused("The operator denied that.")

    for approver, words in ((ScriptedApprover(deny), "The operator denied that."), (None, "nobody to ask")):
        result, [returned] = claude(writing(".npmrc"), approver=approver)
        assert (result.reply, returned.is_error, words in returned.output.content) == ("Done.", True, True)
    assert not (tmp_path / "work/.npmrc").exists()


@pytest.mark.parametrize(("sandbox", "mode"), [("bwrap", None), ("none", "bypass"), ("none", "plan")])
def test_deny_rules_and_plan_mode_hold(bwrap, claude, tmp_path, sandbox, mode):
    rules = {} if mode == "plan" else {"permissions": {"deny": ["Bash(touch *)", "Edit(.npmrc)"]}}
    person = ScriptedApprover()
    _, returned = claude(
        Step("So.", "touch a"), writing(".npmrc"), sandbox=sandbox, mode=mode, rules=rules, approver=person
    )
    assert ([each.is_error for each in returned], person.asked) == ([True, True], [])
    assert [each.name for each in (tmp_path / "work").iterdir()] == [".claude"]


def test_in_a_sandbox_ask_rules_hooks_and_a_dangerous_removal_still_reach_a_person(bwrap, claude):
    verdict = json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "ask"}})
    hooks = {"PreToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": f"echo '{verdict}'"}]}]}
    asked = ("touch a", "echo x > .npmrc && touch b", "cd .claude && cd $X && rm -rf ./*")
    unasked = ("echo x > .npmrc", "mkdir .husky; echo x > .husky/x; ls")
    rules, person = {"permissions": {"ask": ["Bash(touch *)"]}, "hooks": hooks}, ScriptedApprover()
    steps = [writing("d"), *(Step("So.", each) for each in (*unasked, *asked))]
    claude(*steps, sandbox="bwrap", rules=rules, approver=person)
    assert person.asked[0].startswith("Use Write.")
    assert tuple(each.partition("command: ")[2].splitlines()[0] for each in person.asked[1:]) == asked


def test_waiting_for_a_person_is_no_silence(claude):
    result, _ = claude(
        writing(".npmrc"), approver=ScriptedApprover(lambda _: time.sleep(6)), silence=timedelta(seconds=5)
    )
    assert result.reply == "Done.", result.error


def test_a_stopped_run_withdraws_its_request(claude):
    cancel = CancelToken()

    def stop(withdrawn):
        cancel("stopped", "By a person.")
        eventually(lambda: withdrawn.reason)

    assert claude(writing(".npmrc"), approver=ScriptedApprover(stop), cancel=cancel)[0].outcome == "stopped"


def test_a_request_is_an_approval_of_the_fleet(fleetlog, models):
    models.create_agent(fleetlog, "ada", "claude")
    fleetlog.set("agents.ada.sandbox", "none")
    models.script = lambda _: [writing(".npmrc"), Step("Done.")]
    fleetlog("up", "--detach")
    asking = fleetlog.start("chat", "ada", "Set the registry.")
    [waiting] = eventually(lambda: fleetlog.json("approval", "list"))
    assert ".npmrc" in json.dumps(waiting)
    fleetlog("approve", waiting["id"])
    assert asking.wait() == 0
    assert "File created" in json.dumps(models.requests[-1])
