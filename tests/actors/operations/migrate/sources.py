"""Small instances of the systems that are imported from."""

import gzip
import json
import plistlib
import sqlite3
from contextlib import closing

from fleetlog.actors.operations.migrate.agentforge.folder import find_folder
from fleetlog.actors.operations.migrate.agentforge.importer import import_agentforge

GROUP = -1005
BOT = {
    "telegram": {"allowed_chat_ids": [7, GROUP], "owner_user_ids": [7], "group_chat_id": GROUP},
    "threads": {"11": {"name": "ada"}, "12": {"name": "bo"}},
}
_MESSAGES = """create table if not exists conversations (
    id integer primary key, session_id, timestamp, role, content, agent_name)"""
_ENTRIES = """create table if not exists vault_entries (
    id integer primary key, agent, category, title, content, tags, created_at, is_active)"""


def execute(file, *statements):
    """A statement is SQL, or SQL with its rows."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("pragma synchronous = off")
        for each in statements:
            db.execute(each) if isinstance(each, str) else db.executemany(*each)


def contents(folder):
    return {file: file.is_file() and (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*")}


class AgentForgeSource:
    """An AgentForge instance to migrate from, written piece by piece."""

    def __init__(self, root):
        self.root = root
        self.conversations, self.entries = root / "data/conversations.db", root / "data/agent_vault.db"
        self.write("bot/config.json", BOT)

    def write(self, path, content):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return file

    def say(self, text, at="2026-01-10 09:00:00", session=f"tg-{GROUP}-t11", role="user", agent=None):
        self.say_all([(session, at, role, text, agent)])

    def say_all(self, rows):
        execute(self.conversations, _MESSAGES, ("insert into conversations values (null, ?, ?, ?, ?, ?)", rows))

    def know(self, content, agent="shared", tags=""):
        sql = "insert into vault_entries values (null, ?, 'memory', '', ?, ?, '2026-01-02T10:00:00Z', 1)"
        execute(self.entries, _ENTRIES, (sql, [(agent, content, tags)]))

    def task(self, title, listed="ada", **fields):
        self._archive(f"col/{listed}.col", {"uid": listed, "title": listed})
        return self._archive(f"tod/{listed}-{title}.tod", {"uid": title, "caluid": listed, "title": title, **fields})

    def _archive(self, path, fields):
        keys, values = ([plistlib.UID(2 + n + start) for n in range(len(fields))] for start in (0, len(fields)))
        objects = ["$null", {"NS.keys": keys, "NS.objects": values}, *fields, *fields.values()]
        archive = {"$top": {"data": plistlib.UID(1)}, "$objects": objects}
        return self.write(f"data/2do/{path}", gzip.compress(plistlib.dumps(archive, fmt=plistlib.FMT_BINARY)))


def migrate(caller, root, **options):
    return import_agentforge(caller, find_folder(root, caller.instance.root), **options)
