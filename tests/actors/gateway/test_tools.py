"""The tools, through the SDK's client and `mcp --stdio`, with the fleet down."""

from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetlog.actors.gateway.tools import team
from tests.support.clients import over_stdio
from tests.support.terminal import eventually


@pytest.fixture
def tools(fleetlog):
    for name in ("ada", "bo"):
        fleetlog.command_agent(name, "cat")
    with over_stdio(fleetlog) as session:
        yield session


def test_the_shortest_call_of_each_of_agentforges_tools_is_complete(tools):
    """A migrated agent's prompts name these tools. tests/surface/mcp.txt guards their other arguments."""
    shortest_calls = {
        (): "agent_status budget_chart budget_status twodo_due twodo_health twodo_list twodo_list_lists vault_health",
        ("agent",): "telegram_history_recent",
        ("agent", "content", "path"): "vault_append vault_overwrite",
        ("agent", "message"): "telegram_send",
        ("agent", "title"): "twodo_add",
        ("name",): "twodo_create_list",
        ("path",): "vault_read",
        ("query",): "telegram_history_search vault_search",
        ("task_id",): "twodo_complete twodo_defer twodo_delete twodo_update",
    }
    listed = tools.listed()
    for arguments, names in shortest_calls.items():
        for name in names.split():
            schema = listed[name].input_schema
            assert set(schema["required"]) <= set(arguments) <= set(schema["properties"]), name


def test_a_tool_that_is_marked_read_only_appends_nothing(fleetlog, tools):
    tools("twodo_add", title="One", agent="ada")
    tools("vault_search", query="notes")  # records the vault's files as they were found
    given = {"agent": "ada", "query": "tea", "path": "Agents/ada/soul.md", "run": "r1", "id": "A-1", "ref": "T-1"}
    given["file"] = "absent.py"
    before = fleetlog.json("status")["seq"]
    reading = {name: tool for name, tool in tools.listed().items() if tool.annotations.read_only_hint}
    results = {
        n: tools.result(n, **{key: given[key] for key in t.input_schema["required"]}) for n, t in reading.items()
    }
    failed = {name for name, result in results.items() if result.is_error}
    assert failed == {
        "blame",
        "push_status",
        "run_receipt",
        "approval_status",
        "forge_check_drift",
        "forge_get_plan",
        "forge_get_health",
    }
    assert fleetlog.json("status")["seq"] == before


def test_the_board_is_the_terminals(fleetlog, tools):
    low = tools("twodo_add", title="Later", agent="Ada", priority=2, tags="a, b")["id"]
    high = tools("twodo_add", title="Sooner", agent="ada", priority="HIGH", files=["a.py"])["id"]
    assert tools("twodo_list") == fleetlog.json("task", "list")
    assert tools("twodo_due", agent="ada")["task"]["id"] == high
    assert tools("twodo_due", agent="bo") == {"task": None}

    tools("forge_claim_task", task_id=high, agent="ada")
    assert "ada" in tools.refused("forge_claim_task", task_id=high, agent="bo")
    assert [lock["task"] for lock in tools("forge_get_state")["locks"]] == [high]
    assert [task["id"] for task in tools("forge_get_tasks", status="in_progress")] == [high]
    assert tools("forge_complete_task", task_id=high, result_summary="Fine.")["status"] == "done"
    kinds = [event["type"] for event in tools("forge_get_events", task_id=high)]
    assert kinds == ["task.added", "task.claimed", "task.completed"]

    changed = tools("twodo_update", task_id=low, title="Much later", recurrence_rule="weekly")
    assert (changed["title"], changed["repeat"], changed["priority"]) == ("Much later", "weekly", "low")
    tools("twodo_defer", task_id=low, until="2h")
    assert tools("twodo_health", list_name="ada") == {"ok": True, "list_name": "ada", "open": 1, "actionable": 0}
    tools("twodo_delete", task_id=low)
    tools("twodo_create_list", name="errands")
    assert {"name": "errands", "open": 0} in tools("twodo_list_lists")
    assert fleetlog.json("task", "list") == []


def test_a_wrong_call_names_its_cause(tools):
    assert "Did you mean" in tools.refused("twodo_lst")
    assert "title" in tools.refused("twodo_add", agent="ada")
    assert "colour" in tools.refused("twodo_add", title="A", agent="ada", colour="red")
    assert "high, medium" in tools.refused("twodo_add", title="A", agent="ada", priority="urgent!")
    assert "limit" in tools.refused("memory_search", query="a", limit=10**30)
    assert tools.refused("twodo_add", title="A", agent="ada", due_at="whenever")
    assert tools("twodo_list") == []


def test_the_chart_is_a_picture_once_there_is_a_dated_week(fleetlog, tools, monkeypatch):
    assert "no backend has a dated week" in tools("budget_chart")["picture"]
    fleetlog(
        "budget", "record", "--backend", "claude", "--window", "seven_day", "--utilization", 40, "--resets-at", "3d"
    )
    image, _ = tools.result("budget_chart").content
    assert (image.mime_type, b64decode(image.data)[:4]) == ("image/png", b"\x89PNG")
    claude, codex = tools("budget_status")["backends"]
    assert ([window["utilization"] for window in claude["windows"]], codex["backend"]) == ([40], "codex")

    monkeypatch.setattr(team, "MAX_PICTURE_BYTES", 1000)
    with fleetlog.caller() as caller:
        series = team.budget_chart(caller)
    assert ("too large" in series["picture"], len(series["readings"])) == (True, 1)


def test_an_agent_messages_another_and_asks_the_owner(fleetlog, tools):
    with over_stdio(fleetlog, "ada") as ada, over_stdio(fleetlog, "bo") as bo:
        seq = ada("message_agent", agent="bo", message="Mind the heron.")["seq"]
        assert [hit["seq"] for hit in tools("telegram_history_search", query="heron")] == [seq]
        assert [hit["text"] for hit in tools("telegram_history_recent", agent="bo")] == ["Mind the heron."]
        assert fleetlog.events("--type", "message.received")[0]["by"] == "agent/ada"

        ada("ask_owner", question="Tea or coffee?")
        assert "ada asks: Tea or coffee?" in fleetlog("status").stdout
        assert "no topic" in ada.refused("telegram_send", agent="ada", message="Hello")

        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(ada, "request_approval", action="Drop the table")
            [request] = eventually(lambda: fleetlog.json("approval", "list"))
            assert bo("approval_status", id=request["id"], wait_seconds=0)["answer"] == "pending"
            fleetlog("approve", request["id"])
            assert waiting.result() == {"id": request["id"], "answer": "approved"}


def test_a_declared_server_keeps_its_references(fleetlog):
    fleetlog("agent", "create", "ada")
    fleetlog.instance.env_file.write_text("DOCS_KEY=a-long-secret-value\n")
    header = "Authorization: Bearer ${DOCS_KEY}"
    fleetlog("agent", "mcp", "add", "ada", "Docs", "--url", "https://docs.example/mcp", "--header", header)
    listed = {server["name"]: server["headers"] for server in fleetlog.json("agent", "mcp", "list")}
    assert listed == {"fleetlog": {}, "docs": {"Authorization": "Bearer ${DOCS_KEY}"}}
    assert "a-long-secret-value" not in (fleetlog.root / "fleet.toml").read_text()
    assert "url" in fleetlog.refused("agent", "mcp", "add", "ada", "empty", "--env", "A=b")
    for where in (
        ("--url", "https://a.example/?api_key=typed-in-the-clear"),
        ("--command", "a --token=typed-in-the-clear"),
    ):
        assert "has a secret" in fleetlog.refused("agent", "mcp", "add", "ada", "leaky", *where)
    assert "Did you mean" in fleetlog.refused("agent", "mcp", "remove", "ada", "doc")
    fleetlog("agent", "mcp", "remove", "ada", "docs")
    assert [server["name"] for server in fleetlog.json("agent", "mcp", "list")] == ["fleetlog"]


def test_a_client_that_passes_a_secret_is_told(tools):
    added = tools("twodo_add", agent="ada", title=f"Rotate ghp_{'a1B2' * 9}")
    assert added["title"] == "Rotate [secret]"
    assert "config set agents." in added["notice"]
