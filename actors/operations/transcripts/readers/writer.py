"""How a session's steps become events, whichever CLI they come from."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.host.worktrees.secret_files import is_secret_file
from fleetlog.actors.operations.budget.prices import RequestPrice, Tariff, price_of, tariff_at
from fleetlog.actors.operations.budget.token_counts import RequestTokens, bounded
from fleetlog.actors.operations.transcripts.readers.batch import LONGEST_NAME, TranscriptBatch, bounded_name
from fleetlog.actors.operations.transcripts.readers.content import plain_text
from fleetlog.actors.operations.transcripts.readers.progress import SessionCursor
from fleetlog.actors.operations.transcripts.readers.secrets import WITHHELD, without_assigned_secrets
from fleetlog.events import transcripts
from fleetlog.events.runs import Usage
from fleetlog.events.text import Text

_MOST_OPEN_CALLS = 20
# Runs over ACP, and those of format 1 on Codex, differ from the operator's own sessions only by their prompts.
_FLEETS_PROMPT = re.compile(r"(?m)^# (The message to answer, from |Your task, T-\d|Your issue, \w+-\d)")


class SessionWriter:
    """Adds one session's steps to a batch, each with the time and the place that the session has reached."""

    def __init__(self, batch: TranscriptBatch, cli: str, cursor: SessionCursor) -> None:
        self.batch = batch
        self.cursor = cursor
        self._cli = cli

    def move_to(self, time: datetime, folder: str | None = None) -> None:
        """Note when the next steps happen, and where. Once in an excluded folder, a session is left out for good."""
        if not 2020 <= time.year <= self.batch.now.year + 1 or not time.tzinfo:
            raise ValueError(time)
        cursor = self.cursor
        cursor.time = time
        if folder and folder != cursor.folder:
            cursor.folder = folder[:4096]
            cursor.first_folder = cursor.first_folder or cursor.folder
            if self.batch.locate(cursor.folder)[1]:
                cursor.left_out = cursor.left_out or "excluded"

    def begins_with(self, step: str) -> None:
        """Note the name of a session's first step. Another session that had it earlier is the one that this forks."""
        if not self.cursor.time and not self.cursor.left_out:
            first = self.batch.remembered(f"{self._cli}/first/{step}", self.cursor.session)
            self.cursor.forked_from = None if first == self.cursor.session else first

    def leave_out_if_a_run(self, prompt: str) -> None:
        """Leave the session out if this is its first prompt, and one of the fleet's own."""
        if self.cursor.may_be_a_run and _FLEETS_PROMPT.search(prompt):
            self.cursor.left_out = "fleet"
        self.cursor.may_be_a_run = False

    def message(self, key: str, role: transcripts.Role, text: str) -> None:
        if text.strip():
            role = "system" if role == "user" and self.cursor.parent else role  # a model prompts a subagent
            self.cursor.has_prompt |= role == "user"
            self._add(key, transcripts.TranscriptMessage, role=role, text=self._text(text))

    def call(self, key: str, call: str, name: str, arguments: object) -> None:
        written = arguments.encode() if isinstance(arguments, str) else msgspec.json.encode(arguments)
        if self.batch.names_excluded(written):
            self.cursor.left_out = self.cursor.left_out or "excluded"
        path = arguments.get("file_path") or arguments.get("filePath") if isinstance(arguments, dict) else None
        if isinstance(path, str) and is_secret_file(path, bytes):
            written = msgspec.json.encode({"file_path": path})
            self.cursor.withheld = [*self.cursor.withheld[-_MOST_OPEN_CALLS:], bounded_name(call)]
        self._add(
            key,
            transcripts.TranscriptToolCalled,
            call=bounded_name(call),
            name=bounded_name(name),
            arguments=self._text(written),
        )

    def result(self, key: str, call: str, output: object, *, is_error: bool = False) -> None:
        text = self._text(WITHHELD if call in self.cursor.withheld else plain_text(output))
        self._add(key, transcripts.TranscriptToolReturned, call=bounded_name(call), output=text, is_error=is_error)

    def edit(self, key: str, call: str, path: str, hunks: str) -> None:
        """Add an edit of a file, given as a unified diff."""
        file = Path(self.cursor.folder, path)
        if self.batch.locate(str(file.parent))[1]:
            self.cursor.left_out = self.cursor.left_out or "excluded"
        start = 0 if hunks.startswith("@@") else hunks.find("\n@@") + 1
        diff = self._text(transcripts.DIFF_HEADER + (WITHHELD if is_secret_file(path, bytes) else hunks[start:]))
        self._add(key, transcripts.TranscriptFileEdited, call=bounded_name(call), path=self._text(str(file)), diff=diff)

    def usage(
        self, request: str, model: str, tokens: RequestTokens, own_usd: object = None, *, unlisted: bool = False
    ) -> None:
        """Add a request's usage at the price of its day or, where the list has none, at the CLI's own."""
        cursor = self.cursor
        tokens = bounded(tokens)
        if cursor.left_out or not (tokens.input or tokens.output):
            return
        tariff = tariff_at(cursor.provider, None, model, has_key=True) if cursor.provider else Tariff()
        price = price_of(tokens, model, tariff, self.batch.caller.settings.providers, cursor.time)
        if price.source == "estimate" and isinstance(own_usd, int | float) and 0 <= own_usd < price.usd * 100:
            price = RequestPrice(own_usd, "runner")
        usd = round(price.usd, 9)
        usage = Usage(
            input_tokens=tokens.input,
            cached_tokens=tokens.cached,
            output_tokens=tokens.output,
            cost_usd=usd,
            billed_usd={None: None, True: 0.0, False: usd}[cursor.is_subscription],
            estimated_usd=usd if price.source == "estimate" else None,
        )
        self._add(
            f"{request}/{tokens.input}/{tokens.output}",
            transcripts.TranscriptUsageCounted,
            request=bounded_name(request),
            model=bounded_name(model) or "unknown",
            usage=usage,
            cache_write_tokens=tokens.written,
            follows_prompt=cursor.has_prompt and not unlisted,
            unlisted=unlisted,
        )
        cursor.has_prompt &= unlisted

    def _text(self, content: str | bytes) -> Text:
        text = Text.of(
            without_assigned_secrets(content.encode(errors="replace") if isinstance(content, str) else content)
        )
        self.batch.size += text.size
        return text

    def _add(self, key: str, kind: type[transcripts.TranscriptStep], **fields: Any) -> None:
        cursor = self.cursor
        if cursor.left_out:
            return
        if not cursor.time or not cursor.session.isprintable():
            raise ValueError(key)
        # A folder that is gone has no repository to find.
        below_first = f"{cursor.folder}/".startswith(f"{cursor.first_folder}/")
        project = self.batch.locate(cursor.folder)[0] or (cursor.first_folder if below_first else cursor.folder)
        step = kind(
            cli=self._cli,
            session=bounded_name(cursor.session),
            forked_from=cursor.forked_from and bounded_name(cursor.forked_from),
            parent=cursor.parent and bounded_name(cursor.parent),
            occurred_at=cursor.time,
            project=project or "unknown",
            branch=cursor.branch and bounded_name(cursor.branch),
            **fields,
        )
        self.batch.add(f"{self._cli}/{key[: 2 * LONGEST_NAME]}", step)
