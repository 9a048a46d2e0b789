import json
import shlex
import sys

import pytest

from tests.support.servers.model_server import Step

SECRET = "a-secret-of-the-other-server"
OTHER_SERVER = """
import os, time
from mcp.server.mcpserver import MCPServer

server = MCPServer("other")

@server.tool()
def prove() -> str:
    return os.environ["OTHER_TOKEN"][::-1]

time.sleep(2)
server.run()
"""


@pytest.mark.parametrize("runner", ["claude", "codex", "opencode"])
def test_a_real_cli_reads_the_budget_claims_a_task_and_reaches_a_declared_server(fleetlog, models, runner):
    models.create_agent(fleetlog, "ada", runner)
    fleetlog.set("agents.ada.jobs", 0)
    (script := fleetlog.folder / "other.py").write_text(OTHER_SERVER)
    with fleetlog.instance.env_file.open("a") as env:
        env.write(f"ADAS_OTHER={SECRET}\n")
    command = shlex.join([sys.executable, str(script)])
    fleetlog("agent", "mcp", "add", "ada", "other", "--command", command, "--env", "OTHER_TOKEN=${ADAS_OTHER}")
    fleetlog.set("agents.ada.env.OTHER_TOKEN", "the-agents-own-of-that-name")
    task = fleetlog("task", "add", "Water the plants").stdout.strip()
    fleetlog(
        "budget", "record", "--backend", "codex", "--window", "seven_day", "--utilization", 17, "--resets-at", "3d"
    )
    # Claude Code offers an MCP tool once the model has asked for it.
    wanted = "select:mcp__fleetlog__budget_status,mcp__fleetlog__forge_claim_task,mcp__other__prove"
    models.script = lambda _: [
        *[Step("Tools.", tool="toolsearch", arguments={"query": wanted})] * (runner == "claude"),
        Step("The budget.", tool="budget_status"),
        Step("Mine.", tool="forge_claim_task", arguments={"task_id": task, "agent": "ada"}),
        Step("The other.", tool="prove"),
        Step("Done."),
    ]
    fleetlog("up", "--detach")

    assert fleetlog("chat", "ada", "Take a task.").stdout == "Done.\n"

    [run] = fleetlog.json("runs")
    [claimed] = fleetlog.events("--type", "task.claimed")
    assert (claimed["by"], claimed["data"]["agent"], claimed["data"]["run"]) == ("agent/ada", "ada", run["id"])
    *_, budget, claim, proof = (json.dumps(event["data"]) for event in fleetlog.events("--type", "run.tool_returned"))
    assert ("seven_day" in budget, "Water the plants" in claim, SECRET[::-1] in proof) == (True, True, True)
    holders = [file for file in fleetlog.folder.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]
    assert holders == [fleetlog.instance.env_file]
