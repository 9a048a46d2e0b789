"""How far each file of a history has been read. This is disposable, and holds no text."""

from datetime import datetime
from typing import Literal

from msgspec import Struct, field

from fleetlog.actors.operations.budget.token_counts import RequestTokens


class SessionCursor(Struct, omit_defaults=True):
    """What a reader must remember of a session in order to go on in the middle of it."""

    session: str = ""
    parent: str | None = None
    forked_from: str | None = None
    first_folder: str = ""
    folder: str = ""
    branch: str | None = None
    time: datetime | None = None  # of its latest step
    left_out: Literal["fleet", "excluded"] | None = None
    may_be_a_run: bool = False  # of the fleet's, which its first prompt will tell
    has_prompt: bool = False  # one that no request has followed yet
    withheld: list[str] = field(default_factory=list)  # the latest calls on files that hold secrets
    is_subscription: bool | None = None
    model: str = ""
    provider: str = ""
    request: str = ""  # the latest
    # Claude Code's: that request's tokens, and the sum of all by model.
    tokens: RequestTokens | None = None
    counted: dict[str, RequestTokens] = field(default_factory=dict)
    subagents: int = 0  # that it has called for
    # Codex's.
    family: str = ""  # the first of the sessions that have copied each other's lines
    lines: int = 0
    own_from: int = 0  # the ordinal before which its lines are its parent's
    has_usage_records: bool = False


class FileProgress(Struct, omit_defaults=True):
    """One file's state when it was last read."""

    stamp: tuple[int, int] | None = None  # its size and time, if it was read to the end
    offset: int = 0  # in bytes or, for a database, the time of its latest row
    checksum: int = 0  # of the bytes just before that, by which a file that was rewritten is known
    cursor: SessionCursor = field(default_factory=SessionCursor)
    skipped: dict[str, int] = field(default_factory=dict)  # how many lines, by reason


# A group is files that are read together, such as a session's and its subagents'.
GroupProgress = dict[str, FileProgress]


class ImportProgress(Struct):
    """The progress of every group of files, under one choice of projects to exclude."""

    excluded: list[str] = field(default_factory=list)
    groups: dict[str, GroupProgress] = field(default_factory=dict)
