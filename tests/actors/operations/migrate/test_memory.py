import json

import pytest

from fleetlog.actors.operations.memory import knowledge
from fleetlog.actors.operations.migrate.afk import find_memory, import_afk
from fleetlog.events.errors import Refused
from tests.actors.operations.migrate.sources import contents, execute, migrate

AT = "2026-03-01T10:00:00.000Z"


def facts(caller):
    return {
        each.content: each.current for each in knowledge.search_knowledge(caller, None, 20, ("fact",), superseded=True)
    }


@pytest.fixture
def afk(tmp_path):
    memory = tmp_path / ".afk/state/memory"
    rows = [(1, "Use npm.", 2), (2, "Use pnpm.", None), (3, "Swept away.", 3), (4, " ", None)]
    execute(
        memory / "memory.db",
        "create table facts (id integer primary key, content, superseded_by, category, created_at)",
        (f"insert into facts values (?, ?, ?, 'decision', '{AT}')", rows),
    )
    (memory / "HOT.md").write_text("Call me Sam.\n<!-- HOT TRUNCATED to fit -->\n")
    (memory / "procedures").mkdir()
    (memory / "procedures/deploy.md").write_text("---\nname: deploy\n---\nTag, then push.\n")
    return memory


def test_a_fact_that_changes_in_agentforge_is_superseded_or_retracted_here(caller, forge):
    forge.know("Port 80.", agent="ada", tags="web, Hosts")
    forge.know("Use FTP.")
    migrate(caller, forge.root)
    edits = ("content = 'Port 443.' where id = 1", "is_active = 0 where id = 2")
    execute(forge.entries, *(f"update vault_entries set {edit}" for edit in edits))
    migrate(caller, forge.root)
    assert facts(caller) == {"Port 80.": False, "Port 443.": True, "Use FTP.": False}
    [found] = knowledge.search_knowledge(caller, "port", 9)
    assert (found.agent, found.tags, found.category) == ("ada", ["web", "hosts"], "memory")
    assert found.time.isoformat() == "2026-01-02T10:00:00+00:00"


def test_afk_brings_hot_memory_facts_and_procedures_once(caller, afk, tmp_path):
    entries = ({"content": text, "category": "decision", "created_at": AT} for text in ("Use npm.", "Unsaved."))
    lines = [json.dumps({"type": "fact", "data": data}) for data in entries]
    (afk / "memory-wal.jsonl").write_text("\n".join([*lines, '{"type": "fa']))
    (hot := caller.instance.agent_vault("_team") / "memory.md").write_text("We ship on Fridays.\n")
    before, found = contents(afk), find_memory(tmp_path / ".afk", caller.instance.root)
    told = import_afk(caller, found, dry_run=True)
    assert (report := import_afk(caller, found)) == told
    assert [line.rpartition("/")[2][:24] for line in report.left_out] == [
        "memory-wal.jsonl, line 3",
        "memory.db, fact 4 is emp",
    ]
    assert facts(caller) == {"Use npm.": False, "Use pnpm.": True, "Swept away.": False, "Unsaved.": True}
    assert [each.id for each in knowledge.search_knowledge(caller, "push", 9, ("procedure",))] == [
        "Procedures/deploy.md"
    ]
    head = caller.log.head_seq()
    assert not import_afk(caller, found).added
    assert (caller.log.head_seq(), contents(afk)) == (head, before)
    (afk / "HOT.md").write_text("Call me Sam.\nI like tea.\n")
    import_afk(caller, found)
    assert hot.read_text() == "We ship on Fridays.\n\nCall me Sam.\n\nI like tea.\n"


def test_a_key_that_afk_remembered_stays_masked(command, fleetlog, afk):
    fleetlog.command_agent("ada", "true")
    (env := afk.parents[1] / "config/afk.env").parent.mkdir()
    env.write_text("ANTHROPIC_API_KEY=sesame-quoted\nOPENAI_API_KEY=sesame-unquoted\n")
    (afk / "HOT.md").write_text("The key is sesame-quoted.")
    assert "1 hot memory line" in command(fleetlog.root, "afk", env.parents[1], "--agent", "ada").stdout
    with fleetlog.caller() as caller:
        [note] = knowledge.search_knowledge(caller, "key", 9, agent="ada")
    assert (note.id, note.content) == ("Agents/ada/memory.md", "The key is [secret].\n")
    assert "sesame-unquoted" not in fleetlog.instance.env_file.read_text()


def test_a_folder_that_is_not_afks_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"has no HOT\.md"):
        find_memory(tmp_path, tmp_path / "fleet")
