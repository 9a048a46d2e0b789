"""Writing a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from fleetlog.events.errors import StorageFailed


def replace_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write. A link is followed, and a file keeps its mode. A new file is its owner's alone."""
    target, draft = path.resolve(), None
    try:
        with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name[:100]}.", delete=False) as file:
            yield (draft := Path(file.name))
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise StorageFailed(f"Cannot write {path}: {error.strerror}. Mend that; the file is as it was.") from error
    finally:
        if draft:
            draft.unlink(missing_ok=True)
