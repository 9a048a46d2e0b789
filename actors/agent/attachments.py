"""The files that come with a message, and the files and mentions that leave with a reply."""

import re
from collections.abc import Sequence
from pathlib import Path

from fleetlog.actors.host.sandbox.path_policy import open_regular_file
from fleetlog.events.errors import Refused
from fleetlog.events.log.protocol import EventLog
from fleetlog.events.rules.chat.replies import ReplyContent
from fleetlog.events.rules.parsing.control_words import lines_of, mentions_in
from fleetlog.events.rules.runs.wording import attachment_path
from fleetlog.events.text import IMAGE_TYPES, MAX_ATTACHED_BYTES, Attachment, Text

_SEND_FILE = re.compile(r" {0,3}(?:\*\*|`)*SEND_FILE(?:\*\*|`|:)*[ \t]+(?P<path>\S.*)")
_MOST_FILES = 10


def write_attachments(log: EventLog, workdir: Path, seq: int, attachments: Sequence[Attachment]) -> None:
    """Write a message's attachments into the work directory, in a folder that git ignores."""
    for attachment in attachments:
        file = workdir.resolve() / attachment_path(seq, attachment.name)
        ignore = file.parent.parent / ".gitignore"
        if not all(path.resolve().is_relative_to(workdir.resolve()) for path in (file, ignore)):
            raise Refused(f"{ignore.parent} has a link that leads out of the work directory. Remove that folder.")
        file.parent.mkdir(parents=True, exist_ok=True)
        for path, body in ((ignore, b"*\n"), (file, log.bodies([attachment.body])[0] or b"")):
            with open_regular_file(path, writes=True) as sink:
                sink.write(body)


def images_among(workdir: Path, seq: int, attachments: Sequence[Attachment]) -> tuple[Path, ...]:
    """Return the paths in the work directory of those attachments that are images."""
    files = (workdir.resolve() / attachment_path(seq, attachment.name) for attachment in attachments)
    return tuple(file for file in files if file.suffix.lower() in IMAGE_TYPES)


def parse_reply(reply: str, workdir: Path) -> ReplyContent:
    """Split a reply into its text, the files that its SEND_FILE lines name, and its mentions."""
    kept: list[str] = []
    files: dict[Path, Attachment] = {}
    for line, is_code in lines_of(reply):
        if is_code or not (found := _SEND_FILE.match(line)):
            kept.append(line)
            continue
        try:
            file = (workdir / found["path"].strip("*`\"' \t")).resolve()
            files[file] = files.get(file) or _read_attachment(file, workdir, list(files.values()))
        except (Refused, OSError, ValueError, RuntimeError) as error:
            kept.append(f"{line} (Not attached: {getattr(error, 'strerror', None) or error}.)")
    text = reply if not files and "SEND_FILE" not in reply else "\n".join(kept).rstrip()
    return ReplyContent(Text.of(text), tuple(files.values()), tuple(mentions_in(reply)))


def _read_attachment(file: Path, workdir: Path, others: list[Attachment]) -> Attachment:
    """Read a file as an attachment. Raises Refused, with the reason, if a reply cannot carry it."""
    if not file.is_relative_to(workdir.resolve()):
        raise Refused("it is outside the work directory")
    if not file.is_file():
        raise Refused("there is no such file")
    if len(others) >= _MOST_FILES or file.stat().st_size + sum(o.body.size for o in others) > MAX_ATTACHED_BYTES:
        raise Refused(f"a reply can carry {_MOST_FILES} files and 50 MB")
    with open_regular_file(file) as source:
        body = source.read(MAX_ATTACHED_BYTES)
    if not body:
        raise Refused("it is empty")
    return Attachment.of(file.name, body)
