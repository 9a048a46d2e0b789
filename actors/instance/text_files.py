"""Reading a text file that the operator wrote."""

from pathlib import Path

from fleetlog.events.errors import Refused

MAX_FILE_BYTES = 2**20


def read_text_file(file: Path, name: object) -> str | None:
    """Return a file's text with plain line ends, or None if there is no such file. Errors call it `name`."""
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_FILE_BYTES + 1)  # a device or a pipe gives its size as 0
        if (size := max(file.stat().st_size, len(text))) > MAX_FILE_BYTES:
            raise Refused(f"{name} has {size:,} bytes, over the limit of 1 MiB. Shorten it.")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, UnicodeDecodeError) as error:
        raise Refused(f"Cannot read {name}: {error}. Save it as UTF-8, readable by you.") from error
    return text
