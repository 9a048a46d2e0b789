"""The shape of Fleetlog's own wording in a prompt, and what all kinds of prompt spell the same way."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from msgspec import Struct

from fleetlog.events.text import Text


class PromptTemplates(Struct, frozen=True, forbid_unknown_fields=True):
    """The sentences that Fleetlog itself puts in a prompt."""

    identity: str
    history: str
    trimmed: str
    older: str
    missed: str
    pasted: str
    theirs: str
    unanswered: str
    begun: str
    yours: str
    cut_off: str
    posted: str
    interrupted: str
    failed_over: str
    message: str
    steer: str
    remark: str
    asked: str
    telegram: str
    teammates: str
    quote: str
    attached: str
    signals: str
    files: str
    reports: str
    trouble: str
    task: str
    issue_signals: str
    worktree: str
    issue: str
    comments: str
    guide: str
    command: str
    plan: str
    contained: str
    duties: dict[str, str]
    briefing: dict[str, str]
    day: dict[str, str]
    session: dict[str, str]


def clock_time(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z")


def attachment_path(seq: int, name: str) -> str:
    """Return where a run finds a message's file, relative to its work directory."""
    return f".fleetlog/{seq}/{name}"


def attached_files(templates: PromptTemplates, seq: int, names: Sequence[str]) -> list[Text]:
    paths = ", ".join(attachment_path(seq, name) for name in names)
    return [Text.of(templates.attached.format(paths=paths))] if names else []


def size_of(parts: Sequence[Text]) -> int:
    return sum(part.size for part in parts)
