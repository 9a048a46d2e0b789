"""The Markdown files of the vault."""

from pathlib import Path

from fleetlog.events.errors import Refused

MAX_NOTE_BYTES = 2**20


def read_note(root: Path, path: str) -> str | None:
    """A note's text with plain line ends, or None if there is no such file."""
    file = root / path
    try:
        if (size := file.stat().st_size) > MAX_NOTE_BYTES:
            raise Refused(f"{path} has {size:,} bytes, and a prompt file may have 1 MiB. Shorten it.")
        return file.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise Refused(f"Cannot read {path}: {error}. Save it as UTF-8, readable by you.") from error
