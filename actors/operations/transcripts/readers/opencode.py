"""OpenCode's history: one SQLite database, with a row for each part of each message."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote
from zlib import crc32

import apsw
from msgspec.json import Decoder

from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.operations.budget.token_counts import opencode_tokens
from fleetlog.actors.operations.transcripts.readers.batch import TranscriptBatch
from fleetlog.actors.operations.transcripts.readers.content import hunks_between
from fleetlog.actors.operations.transcripts.readers.lines import (
    MAX_LINE_BYTES,
    UnknownLineKind,
    decode_line,
    take_or_count,
)
from fleetlog.actors.operations.transcripts.readers.progress import FileProgress, GroupProgress, SessionCursor
from fleetlog.actors.operations.transcripts.readers.source import HistorySource, OnUnreadable
from fleetlog.actors.operations.transcripts.readers.writer import SessionWriter
from fleetlog.events.errors import Refused
from fleetlog.events.runs import FORK_PREFIX
from fleetlog.events.transcripts import Role

_SESSIONS = """
    with recursive tree(id, root, title, directory, created) as (
        select id, id, title, directory, time_created from session where parent_id is null
        union select session.id, root, tree.title, session.directory, time_created
        from session join tree on parent_id = tree.id
    )
    select id, root, title, directory from tree
    where id in (select session_id from part where time_updated >= ?) order by created, id
"""
# A part is written again until it is finished, and a session is read whole, since its first prompt may be old.
_PARTS = f"""
    select message.data, iif(length(part.data) <= {MAX_LINE_BYTES}, part.data, '')
    from message join part on message_id = message.id
    where message.session_id = ? order by message.time_created, message.id, part.id
"""
_BOOKKEEPING = ("step-start", "reasoning", "snapshot", "patch", "file", "agent", "subtask", "retry", "compaction")
_RUN = re.compile(rf"r\d+(-\d+)?|{FORK_PREFIX}[\w-]+")  # the title of a session that the fleet began
_TABLE = Decoder(dict[str, Any])


class _OpenCodeReader:
    def __init__(self, session: SessionWriter, folder: str) -> None:
        self._session, self._folder = session, folder
        self._message = ""
        self._number = 0

    def take(self, row: tuple[str, str]) -> None:
        self._number = self._number + 1 if row[0] == self._message else 0
        self._message = row[0]
        message, part = (decode_line(each, _TABLE) for each in row)
        session, created = self._session, int(message["time"]["created"])
        # A fork copies its parent's messages under new ids, with their times.
        key = f"{session.cursor.parent and session.cursor.session}/{created}/{message['role']}/{self._number}"
        if not session.cursor.parent:
            session.begins_with(f"{created}/{crc32(row[1].encode()) & 0xFFFF:x}")
        began, ended = (part.get("state", part).get("time", {}).get(name) for name in ("start", "end"))
        self._reach(began or created)
        if part["type"] == "text":
            session.leave_out_if_a_run(part["text"])  # over ACP, a run cannot give it a title
            if ended or message["role"] == "user" or message["time"].get("completed"):
                is_note = part.get("synthetic") or message.get("summary") is True
                role: Role = "user" if message["role"] == "user" else "assistant"
                session.message(
                    f"{key}/{crc32(part['text'].encode()) & 0xFFFF:x}", "system" if is_note else role, part["text"]
                )
        elif part["type"] == "tool":
            if part["state"]["status"] in ("completed", "error"):
                self._tool(f"{key}/{part['callID']}", part, ended or created)
        elif part["type"] == "step-finish":
            self._reach(message["time"].get("completed") or created)
            session.cursor.provider = str(message.get("providerID") or "")
            tokens = opencode_tokens(part)
            session.usage(f"{key}/{tokens.input}", message.get("modelID") or "", tokens, part.get("cost") or None)
        elif part["type"] not in _BOOKKEEPING:
            raise UnknownLineKind(part["type"])

    def _reach(self, milliseconds: float) -> None:
        self._session.move_to(datetime.fromtimestamp(milliseconds / 1000, UTC), self._folder)

    def _tool(self, key: str, part: dict[str, Any], ended: float) -> None:
        session, call, state = self._session, part["callID"], part["state"]
        given, is_error = state.get("input") or {}, state["status"] == "error"
        session.call(key, call, part["tool"], given)
        if not is_error:
            for number, (path, hunks) in enumerate(_edits(part["tool"], given, state.get("metadata") or {})):
                session.edit(f"{key}/{number}", call, path, hunks)
        self._reach(ended)
        session.result(f"{key}/result", call, state.get("error" if is_error else "output"), is_error=is_error)


def _edits(tool: str, given: dict[str, Any], notes: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if tool == "write":
        yield given["filePath"], hunks_between("", given["content"])
    elif tool == "edit":
        yield given["filePath"], hunks_between(given["oldString"], given["newString"])
    elif tool == "apply_patch":
        for file in notes.get("files", ()):
            yield file.get("movePath") or file["filePath"], file.get("patch") or file.get("diff") or ""


def _read(batch: TranscriptBatch, path: str, group: GroupProgress) -> Iterator[None]:
    progress = group[path]
    if Path(f"{path}-wal").exists() and not Path(f"{path}-shm").exists():
        raise Refused("its -shm file is missing, and reading its -wal file would make one. Open it once with OpenCode")
    # Opening a database that has no WAL would make one, and writing to the shared memory of one that has is avoided.
    mode = "readonly_shm=1" if Path(f"{path}-shm").exists() else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(f"file:{quote(path, errors='surrogateescape')}?{mode}", flags)) as database:
            database.set_busy_timeout(2000)
            database.config(
                apsw.SQLITE_DBCONFIG_ENABLE_VIEW, 0
            )  # an agent may have written it, and a view can be endless
            latest = database.execute("select max(time_updated) from part").get or 0
            for name, root, title, folder in database.execute(_SESSIONS, (progress.offset,)).fetchall():
                cursor = SessionCursor(session=str(name), parent=None if root == name else str(root), may_be_a_run=True)
                cursor.left_out = "fleet" if _RUN.fullmatch(str(title)) else None
                own = group[place := f"{path} ({name})"] = FileProgress(cursor=cursor)
                reader = _OpenCodeReader(SessionWriter(batch, "opencode", cursor), str(folder))
                for row in database.execute(_PARTS, (name,)):
                    if cursor.left_out:
                        break
                    take_or_count(reader.take, row, own)
                    if batch.is_full:
                        yield
                if not (own.skipped or cursor.left_out):
                    del group[place]
            progress.offset = min(int(latest), int(batch.now.timestamp() * 1000))
    except (apsw.Error, UnicodeDecodeError) as error:
        raise Refused(f"it is not a database of OpenCode's that can be read ({error})") from None


def _find(folder: Path, _on_unreadable: OnUnreadable) -> dict[str, list[str]]:
    return {str(file): [str(file)] for file in folder.glob("opencode*.db")}


OPENCODE_HISTORY = HistorySource(
    title="OpenCode",
    folder=EnvOverridablePath(".local/share", "opencode", moved_by="XDG_DATA_HOME"),
    find=_find,
    read=_read,
    companion="-wal",
    can_pause=False,
)
