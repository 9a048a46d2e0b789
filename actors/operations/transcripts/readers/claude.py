"""Claude Code's history: a file of JSON lines for each session, and one for each of its subagents."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.json import Decoder
from msgspec.structs import asdict, astuple

from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath
from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.actors.operations.budget.token_counts import RequestTokens, claude_tokens, claude_total
from fleetlog.actors.operations.transcripts.readers.batch import TranscriptBatch
from fleetlog.actors.operations.transcripts.readers.content import hunks_between, plain_text
from fleetlog.actors.operations.transcripts.readers.lines import (
    MAX_LINE_BYTES,
    UnknownLineKind,
    decode_line,
    read_new_lines,
    with_counts,
)
from fleetlog.actors.operations.transcripts.readers.progress import GroupProgress
from fleetlog.actors.operations.transcripts.readers.source import HistorySource, OnUnreadable, json_line_files
from fleetlog.actors.operations.transcripts.readers.writer import SessionWriter
from fleetlog.events.errors import Refused
from fleetlog.events.sessions import FLEET_SESSION_PREFIX

# These say nothing that the conversation lacks.
_BOOKKEEPING = frozenset(
    """
    agent-color agent-evicted agent-live agent-name agent-setting ai-title api-request api-request-blob
    api-request-shape atis-latch attribution-snapshot call-started content-replacement custom-title file-history-delta
    file-history-snapshot last-prompt mode permission-mode pr-link progress queue-operation session-owner summary
    system tag tools-used worktree-state
    """.split()  # noqa: SIM905 - a list would take a page
)
_NOT_TYPED = ("<local-command-", "<bash-stdout>", "<bash-stderr>", "<task-notification>", "[Request interrupted")
_ADDED_TO_A_PROMPT = ("<system-reminder>", "<ide_")
_LINES_BEFORE_A_TIME = 50
_NOTHING = RequestTokens(input=0)


class _AttachmentKind(Struct):
    type: str = ""


class _ClaudeLineKind(Struct):
    type: str
    attachment: _AttachmentKind | None = None


class _ClaudeMessage(Struct):
    content: str | list[dict[str, Any]] = ""
    id: str = ""
    model: str = ""
    usage: dict[str, Any] | None = None


class _ClaudeStep(Struct, rename="camel"):
    uuid: str
    timestamp: datetime
    cwd: str | None = None
    git_branch: str | None = None
    session_id: str | None = None
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    message: _ClaudeMessage = field(default_factory=_ClaudeMessage)
    attachment: dict[str, Any] = field(default_factory=dict)


_KIND, _STEP, _TABLE = Decoder(_ClaudeLineKind), Decoder(_ClaudeStep), Decoder(dict[str, Any])


class _ClaudeReader:
    def __init__(self, batch: TranscriptBatch, path: str, group: GroupProgress) -> None:
        self._batch, self._path, self._group = batch, path, group
        self._total: dict[str, Any] | None = None  # its own, if no request has followed that
        self._uncounted = False

    def begin(self) -> Callable[[bytes], None]:
        cursor = self._group[self._path].cursor
        cursor.session, cursor.provider = Path(self._path).stem, "anthropic"
        if "/subagents/" in self._path:
            cursor.parent = Path(self._path.partition("/subagents/")[0]).name
        if f"/{FLEET_SESSION_PREFIX}" in self._path:
            cursor.left_out = "fleet"
        self._session = SessionWriter(self._batch, "claude", cursor)
        return self._take

    def _take(self, line: bytes) -> None:
        kind = decode_line(line, _KIND)
        if kind.type == "assistant":
            self._answer(decode_line(line, _STEP))
        elif kind.type == "user" or (kind.attachment and kind.attachment.type == "queued_command"):
            self._prompt(decode_line(line, _STEP))
        elif kind.type == "cost-state":
            self._total = decode_line(line, _TABLE)
        elif kind.type == "api-request-route":
            self._session.cursor.is_subscription = decode_line(line, _TABLE).get("credential") == "login"
        elif kind.type not in _BOOKKEEPING and kind.type != "attachment":
            raise UnknownLineKind(kind.type)

    def _reach(self, step: _ClaudeStep) -> None:
        cursor = self._session.cursor
        if step.message.id != cursor.request:
            self.count_request()
        self._session.begins_with(step.uuid)
        self._session.move_to(step.timestamp, step.cwd)
        cursor.branch = step.git_branch or None
        if step.is_sidechain and step.session_id != cursor.session:
            cursor.parent = step.session_id

    def _prompt(self, step: _ClaudeStep) -> None:
        self._reach(step)
        content = step.attachment.get("prompt", step.message.content)
        said = []
        for number, block in enumerate([{"type": "text", "text": content}] if isinstance(content, str) else content):
            if block["type"] == "tool_result":
                key, is_error = f"{step.uuid}/{number}", bool(block.get("is_error"))
                self._session.result(key, block["tool_use_id"], block.get("content"), is_error=is_error)
            elif not block.get("text", "").startswith(_ADDED_TO_A_PROMPT) or isinstance(content, str):
                said.append(block)
        if (text := plain_text(said)) and not step.is_meta:
            is_typed = not (step.is_compact_summary or text.startswith(_NOT_TYPED))
            self._session.message(step.uuid, "user" if is_typed else "system", _as_typed(text))

    def _answer(self, step: _ClaudeStep) -> None:
        self._reach(step)
        message, session = step.message, self._session
        blocks = message.content if isinstance(message.content, list) else [{"type": "text", "text": message.content}]
        is_the_clis = message.model == "<synthetic>"
        for number, block in enumerate(blocks):
            key = f"{step.uuid}/{number}"
            if block["type"] == "text":
                session.message(key, "system" if is_the_clis else "assistant", block["text"])
            elif block["type"] in ("tool_use", "server_tool_use"):
                session.call(key, block["id"], block["name"], block["input"])
                session.cursor.subagents += block["name"] in ("Agent", "Task")
                if edit := _edit_in(block["name"], block["input"]):
                    session.edit(f"{key}/edit", block["id"], *edit)
        if message.usage and not is_the_clis:
            self._note_usage(message.id or step.uuid, message.model, claude_tokens(with_counts(message.usage)))

    def _note_usage(self, request: str, model: str, tokens: RequestTokens) -> None:
        """Keep a request's largest counts: each of its blocks has a line, and the early ones lack its output."""
        cursor = self._session.cursor
        before = cursor.tokens if cursor.request == request and cursor.tokens else _NOTHING
        if before is not _NOTHING and tokens != before:
            tokens = RequestTokens(**{name: max(n, getattr(before, name)) for name, n in asdict(tokens).items()})
        if tokens != before:
            cursor.counted[model] = cursor.counted.get(model, _NOTHING).plus(tokens).plus(before, -1)
            cursor.request, cursor.model, cursor.tokens = request, model, tokens
            self._uncounted, self._total = True, None

    def count_request(self) -> None:
        if self._uncounted and (cursor := self._session.cursor).tokens:
            self._uncounted = False
            self._session.usage(cursor.request, cursor.model, cursor.tokens)

    def count_rest(self) -> None:
        """Count what only the session's closing total has, such as its title and its compactions.

        A fork inherits its parent's total and its `startTime`, so only the first session with that time is trusted,
        and only if the file of each of its subagents is there to be taken off.
        """
        cursor = self._session.cursor
        if not (self._total and cursor.time and isinstance(totals := self._total.get("modelUsage"), dict)):
            return
        rest: dict[str, RequestTokens] = {}
        parts = [(model, claude_total(usage), 1) for model, usage in totals.items() if isinstance(usage, dict)]
        parts += ((model, each, -1) for file in self._group.values() for model, each in file.cursor.counted.items())
        for model, tokens, sign in parts:
            model = model.partition("[")[0]
            rest[model] = rest.get(model, _NOTHING).plus(tokens, sign)
        first = self._batch.remembered(f"claude/began/{self._total.get('startTime')}", cursor.session)
        is_whole = first == cursor.session and cursor.subagents < len(self._group)
        if is_whole and all(min(astuple(each)) >= 0 for each in rest.values()):
            for model, tokens in rest.items():
                self._session.usage(f"{cursor.session}/rest/{model}", model, tokens, unlisted=True)


def _as_typed(text: str) -> str:
    """Return a slash command or a shell command without the tags in which it is stored."""
    if text.startswith("<bash-input>"):
        return "!" + text.removeprefix("<bash-input>").removesuffix("</bash-input>")
    if text.startswith("<command-") and (name := re.search(r"<command-name>(.{1,200}?)</", text)):
        return f"{name[1]} {text.partition('<command-args>')[2].rpartition('</command-args>')[0]}".strip()
    return text


def _edit_in(tool: str, given: dict[str, Any]) -> tuple[str, str] | None:
    with suppress(LookupError, TypeError, AttributeError):  # a model's bad call, which failed
        if tool == "Write":
            return str(given["file_path"]), hunks_between("", given["content"])
        if tool in ("Edit", "MultiEdit"):
            edits = given.get("edits", [given])
            return str(given["file_path"]), "".join(hunks_between(e["old_string"], e["new_string"]) for e in edits)
    return None


def _read(batch: TranscriptBatch, path: str, group: GroupProgress) -> Iterator[None]:
    reader = _ClaudeReader(batch, path, group)
    for _ in read_new_lines(Path(path), group[path], reader.begin):
        reader.count_request()
        yield
    reader.count_request()
    reader.count_rest()


def _find(folder: Path, on_unreadable: OnUnreadable) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    top = f"{folder}/projects/"
    for file in json_line_files(Path(top), on_unreadable):
        parts = file.removeprefix(top).split("/")
        if len(parts) == 2:
            groups.setdefault(file, []).append(file)
        elif len(parts) > 3 and parts[-1].startswith("agent-"):
            groups.setdefault(f"{top}{parts[0]}/{parts[1]}.jsonl", []).insert(0, file)
    return groups


def _first_time(path: str) -> str:
    """Return when a session began. A fork's first step may be a copy, and then it follows the original."""
    with suppress(OSError, Refused), open_regular_file(Path(path)) as file:
        for _ in range(_LINES_BEFORE_A_TIME):
            if found := re.search(rb'"timestamp":"([^"]{1,40})', line := file.readline(MAX_LINE_BYTES)):
                return found[1].decode(errors="replace") + "+" * (b'"forkedFrom"' in line)
    return "unknown"


CLAUDE_HISTORY = HistorySource(
    title="Claude Code",
    folder=EnvOverridablePath(".claude", "", moved_by="CLAUDE_CONFIG_DIR"),
    find=_find,
    read=_read,
    order=_first_time,
)
